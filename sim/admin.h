/* admin.h: making a topic, for the two clients that do. */
#pragma once

#include "protocol/messages/create_topics.h"
#include "sim/client.h"

/* Asks until the topic exists, whether or not an earlier try made it. */
void admin_create_topic(struct task *task, struct client *client,
                        struct create_topics_request_topic *topic);
