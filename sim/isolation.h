/* isolation.h: reads the answer to a read_committed Fetch as Kafka's consumers do. The broker sends
 * aborted batches too, with a list that lets the client drop them. */
#pragma once

#include "protocol/messages/fetch.h"
#include "sim/client.h"

enum { READ_COMMITTED = 1 };

struct isolated_read {
    int64_t position;
    int32_t last_epoch;  /* Of the batch before the position. */
    size_t record_count; /* That the application got. */
};

/* Moves `read` past the answer's batches, and reports them to the models. */
void isolation_read(struct client *client, const struct fetch_response_partition *answer,
                    struct isolated_read *read);
