/* key.h: the two ways to name a partition. */
#pragma once

#include "base/uuid.h"

/* In one request, and in one fetch session. */
enum { REQUEST_PARTITIONS_MAX = 100000 };

/* It has no padding, so its bytes can key a map. */
struct partition_key {
    struct uuid topic_id;
    int32_t index;
};

/* As a request has it: older versions give the topic's name, and newer ones leave that null. */
struct partition_name {
    struct bytes topic;
    struct partition_key key;
};
