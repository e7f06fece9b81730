/* admin.h: making a topic, for the two clients that do. */
#pragma once

#include "protocol/messages/create_topics.h"
#include "sim/client.h"

/* A topic that a client makes for itself is outside the budget, so a wipe can take its last
 * complete replica. It is then right that the partition waits for an operator, and the client gives
 * it up. */
bool admin_sees_last_copy_wiped(const struct client *client, int32_t leader,
                                const struct int32_array *offline_replicas);

/* Asks until the topic exists, whether or not an earlier try made it. */
void admin_create_topic(struct task *task, struct client *client,
                        struct create_topics_request_topic *topic);
