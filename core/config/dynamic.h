/* dynamic.h: settings that change while a node runs (KIP-226). From the strongest down:
 *
 *     a topic's own | one broker's | the cluster's | server.properties | the default
 *
 * The first three live in the metadata, each as a map of `struct override` by name. */
#pragma once

#include "base/map.h"
#include "config/config.h"

struct override {
    struct bytes name, value;
};

/* The null view if there is none. `overrides` may be NULL. */
struct bytes override_find(const struct map *overrides, struct bytes name);

/* Whether a broker, or the cluster, may be given this setting while it runs. As in Kafka, a name
 * that means nothing is let through. */
bool config_check_override(const struct config *config, struct bytes key, struct bytes value,
                           struct config_error *error);
/* NULL, or a clause that says why an override which passed that check changes nothing. */
const char *config_override_futility(struct bytes key);
/* Whether a broker setting only tunes how Kafka does its work, so that no client can tell whether
 * it is applied. */
bool config_key_only_tunes(struct bytes key);
/* The same for a topic setting that klamm does not have. */
bool topic_key_is_harmless(struct bytes key);

/* Applies those of a broker's or the cluster's overrides that are not defaults for topics. */
void config_apply_overrides(struct config *config, const struct map *overrides);

/* Adds `items` to a list, or takes them out. `*value` is the list before, null for its default,
 * and afterwards lives in the arena. False if the setting is no list. */
bool config_edit_list(bool is_topic, struct bytes key, bool adds, struct bytes items,
                      struct arena *arena, struct bytes *value);

/* Whether the value of a *.replication.throttled.replicas setting covers this replica. */
bool throttled_replicas_contain(struct bytes value, int32_t partition, int32_t broker_id);
