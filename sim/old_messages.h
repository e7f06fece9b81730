/* old_messages.h: how a client from before Kafka 0.11 writes and reads, and what the model holds it
 * to. Such a consumer sees single records, and must pass over nothing but markers and what
 * compaction has taken. */
#pragma once

#include "protocol/messages/fetch.h"
#include "sim/client.h"

enum { OLD_PRODUCE_VERSION_MAX = 2, OLD_FETCH_VERSION_MAX = 3 };
/* The first version of both APIs whose messages have timestamps. */
enum { TIMESTAMPS_VERSION = 2 };

/* The same records, as a client sends them in that version of Produce. */
struct bytes old_messages_write(struct client *client, int16_t version, struct bytes batch,
                                struct arena *arena);

/* Checks an answer without an error to a fetch at `position`, and returns the new position.
 * `was_crowded` if other partitions may have taken its room in the reply. */
int64_t old_messages_read(struct client *client, int16_t version, int64_t position,
                          const struct fetch_response_partition *answer, bool was_crowded);
