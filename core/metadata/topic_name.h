/* topic_name.h: what a topic may be called. A legal name is safe as part of a path. */
#pragma once

#include "base/bytes.h"

enum { TOPIC_NAME_SIZE_MAX = 249 };

#define METADATA_TOPIC_NAME "__cluster_metadata"
#define OFFSETS_TOPIC_NAME "__consumer_offsets"
#define TRANSACTIONS_TOPIC_NAME "__transaction_state"

/* The brokers' own topics, which clients may read. */
bool topic_is_internal(struct bytes name);

/* NULL if the name is legal, or else a sentence for the client. */
const char *topic_name_problem(struct bytes name);
