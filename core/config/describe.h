/* describe.h: settings as DescribeConfigs shows them: the value in force, and every value that
 * competes for it. The numbers in these enums are the protocol's. */
#pragma once

#include "config/dynamic.h"

enum config_origin {
    ORIGIN_TOPIC = 1,
    ORIGIN_BROKER = 2,
    ORIGIN_CLUSTER = 3,
    ORIGIN_STATIC = 4,
    ORIGIN_DEFAULT = 5,
    ORIGIN_LOGGER = 6,
};

enum config_type {
    CONFIG_UNKNOWN,
    CONFIG_BOOLEAN,
    CONFIG_STRING,
    CONFIG_INT,
    CONFIG_SHORT,
    CONFIG_LONG,
    CONFIG_DOUBLE,
    CONFIG_LIST,
    CONFIG_CLASS,
    CONFIG_PASSWORD,
};

/* Only `topic` may be NULL. */
struct config_layers {
    const struct map *topic, *broker, *cluster;
    const struct config *config;
};

struct config_candidate {
    struct bytes name, value;
    enum config_origin origin;
};

struct config_entry {
    struct bytes name, value; /* The value may be null. */
    enum config_origin origin;
    enum config_type type;
    bool is_read_only, is_sensitive;
    ARRAY(struct config_candidate) synonyms; /* The strongest first. */
};

struct config_entries {
    ARRAY_FIELDS(struct config_entry);
};

/* What these give lives in the arena, and borrows nothing from the maps. */

/* Every topic setting that Kafka has, in order of name. */
struct config_entries config_describe_topic(const struct config_layers *layers,
                                            struct arena *arena);
/* Every setting that klamm reads. */
struct config_entries config_describe_broker(const struct config_layers *layers,
                                             struct arena *arena);
/* Only those that are set for the whole cluster. */
struct config_entries config_describe_cluster(const struct map *cluster, struct arena *arena);
