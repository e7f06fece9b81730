/* features.h: the cluster features (KIP-584) that klamm implements. Any other counts as 0..0. */
#pragma once

#include "base/bytes.h"

#define FEATURE_METADATA_VERSION "metadata.version"
#define FEATURE_ELR_VERSION "eligible.leader.replicas.version"
#define FEATURE_GROUP_VERSION "group.version"
#define FEATURE_TRANSACTION_VERSION "transaction.version"

/* A new cluster starts at `level_max`. */
struct feature {
    const char *name;
    int16_t level_min, level_max;
};

enum { FEATURE_COUNT = 4 };
extern const struct feature features_supported[FEATURE_COUNT];

/* NULL if klamm does not implement it. */
const struct feature *feature_find(struct bytes name);
