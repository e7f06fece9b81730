/* features.h: the cluster features (KIP-584) that klamm implements. Any other counts as 0..0. */
#pragma once

#include "base/arena.h"

struct image;

#define FEATURE_METADATA_VERSION "metadata.version"
#define FEATURE_ELR_VERSION "eligible.leader.replicas.version"
#define FEATURE_GROUP_VERSION "group.version"
#define FEATURE_TRANSACTION_VERSION "transaction.version"

/* The levels of metadata.version at which something changes for klamm. It runs at OLDEST to NEWEST,
 * and reads the earlier ones in the history of a cluster that has been upgraded. */
enum metadata_level {
    METADATA_MIGRATING_BROKERS = 8,
    METADATA_DIRECTORIES = 17, /* KIP-858 */
    METADATA_OLDEST = 22,      /* 4.0-IV0 */
    METADATA_ELR = 23,         /* KIP-966 */
    METADATA_KAFKA_4_1 = 27,
    METADATA_KAFKA_4_2 = 29,
    METADATA_CORDONS = 30, /* KIP-1066 */
    METADATA_CIDR_ACLS = 32,
    METADATA_CONTROLLER_REMOVAL = 33,
    METADATA_NEWEST = 33, /* 4.4-IV2 */
    METADATA_DEFAULT = METADATA_KAFKA_4_2,
};

struct feature {
    const char *name;
    int16_t level_min, level_max;
    int16_t default_from; /* The metadata.version from which a new cluster gets `level_max`. */
    int16_t needs;        /* The metadata.version without which it cannot be on. */
};

enum { FEATURE_COUNT = 4 };
/* metadata.version is the first. */
extern const struct feature features_supported[FEATURE_COUNT];

/* NULL if klamm does not implement it. */
const struct feature *feature_find(struct bytes name);
bool feature_is_supported(struct bytes name, int64_t level);
/* Whether Kafka has a feature of this name, so that asking for it to be off is no mistake. */
bool feature_exists(struct bytes name);

/* In the order of `features_supported`. */
struct feature_levels {
    int16_t of[FEATURE_COUNT];
};

/* What a cluster starts with if it is formatted at this metadata.version. */
struct feature_levels feature_levels_default(int16_t metadata_level);

/* NULL if klamm can run at all of the image's levels. Otherwise sentences, in the arena, that name
 * one that it cannot and say what to do. */
const char *features_problem(const struct image *image, struct arena *arena);

/* The level of a release ("4.1", "4.1.2") or of a step towards one ("4.1-IV0"). 0 unless klamm
 * supports it. */
int16_t metadata_level_parse(struct bytes release);
/* Of a supported level, like "4.1-IV0". */
const char *metadata_level_name(int16_t level);
/* Whether records written at `high` may hold what `low` cannot. Both are supported. */
bool metadata_levels_differ_in_format(int16_t low, int16_t high);
