/* image.h: the cluster's metadata, as replaying the metadata log builds it.
 *
 * Only image_replay changes an image, and equal records give equal images. Any replay may move or
 * free what a lookup returned, so keep ids across a wait, never pointers. These hold even if the
 * records were hostile:
 *   - topic names are legal, and names and ids are unique;
 *   - a topic's partitions are numbered from 0 without gaps;
 *   - a partition has 1 to REPLICAS_MAX replicas, which include its ISR, and no list repeats an id;
 *   - its leader is NO_LEADER or in the ISR, and its epochs are not negative.
 * A replica need not be a registered broker.
 *
 * Records and tagged fields that klamm does not know or use are kept, and image_write repeats them.
 */
#pragma once

#include "base/map.h"
#include "config/describe.h"
#include "metadata/ids.h"
#include "metadata/topic_name.h"
#include "protocol/messages/metadata_records.h"

enum { NO_LEADER = -1, LEADER_UNCHANGED = -2 };
enum { LEADER_RECOVERED = 0, LEADER_RECOVERING = 1 }; /* KIP-704. */

/* What can have settings. The metadata holds none for loggers. */
enum {
    RESOURCE_TOPIC = 2,
    RESOURCE_BROKER = 4,
    RESOURCE_LOGGER = 8,
    RESOURCE_CLIENT_METRICS = 16,
    RESOURCE_GROUP = 32,
};
enum { WHOLE_CLUSTER = -1 }; /* In place of a broker's id. */

#define MIN_INSYNC_REPLICAS "min.insync.replicas"

struct image_broker {
    int32_t id;
    int64_t epoch; /* The offset of the record that registered this incarnation. */
    struct uuid incarnation_id;
    bool fenced, in_controlled_shutdown;
    const char *rack; /* Or NULL. */
    ARRAY(struct endpoint) endpoints;
    struct uuid_array directories;
    struct uuid_array cordoned; /* Those that take no new replicas. Null until it has said. */

    /* Private. */
    struct register_broker_record registration;
    struct arena arena;
};

struct image_controller {
    struct register_controller_record registration;
    struct arena arena;
};

struct image_partition {
    struct int32_array replicas, isr;
    struct int32_array elr;            /* Out of the ISR, but holding all that is committed. */
    struct int32_array last_known_elr; /* The last leader, while there is none. */
    struct int32_array adding_replicas, removing_replicas;
    struct uuid_array directories; /* One for each replica, or none. */
    int32_t leader, leader_epoch, partition_epoch;
    int8_t leader_recovery_state;
};

struct image_topic {
    const char *name;
    struct uuid id;
    ARRAY(struct image_partition) partitions;
    struct map overrides; /* struct override, by name. */
};

struct image_feature {
    struct bytes name; /* Terminated. */
    int16_t level;     /* Above 0. */
};

/* The maps are for MAP_FOR_EACH, which goes in order of creation. */
struct image {
    struct env *env;
    struct map features;    /* struct image_feature */
    struct map brokers;     /* struct image_broker */
    struct map controllers; /* struct image_controller */
    struct map topics;      /* struct image_topic */
    struct map users;       /* struct image_user (users.h), by name. */
    struct map quotas;      /* struct image_quota (quotas.h) */
    struct acls *acls;      /* See acls.h. */
    size_t partition_count;
    int64_t next_producer_id;
    int16_t metadata_level; /* metadata.version, or 0 before the cluster has started. */
    size_t unknown_record_count;
    bool is_in_transaction; /* Records since its beginning are held back (KIP-868). */

    /* Private. */
    struct map topics_by_id, topics_by_folded_name;
    struct map resources;      /* The settings of everything but topics. */
    struct map unused, tagged; /* See kept.c. */
    size_t kept_size;
    struct writer held_back; /* Each record after its size. */
};

/* What a record touched. */
struct image_change {
    enum image_change_kind {
        IMAGE_OTHER,         /* Nothing that a partition depends on. */
        IMAGE_PARTITION,     /* `topic_id` and `partition`: created or changed. */
        IMAGE_TOPIC_CONFIG,  /* `topic_id` */
        IMAGE_TOPIC_REMOVED, /* `topic_id`, which had `partition_count` partitions. */
        IMAGE_BROKER_CONFIG, /* `broker_id` */
        IMAGE_EVERYTHING,    /* A cluster-wide setting, a ClearElrRecord, a transaction. */
    } kind;
    struct uuid topic_id;
    int32_t partition, broker_id;
    bool touches_acls; /* With IMAGE_OTHER or IMAGE_EVERYTHING. */
    int32_t partition_count;
};

struct image *image_create(struct env *env);
struct image *image_clone(const struct image *image);
/* Ignores NULL. */
void image_free(struct image *image);

/* Applies the value of one record of the metadata log or of a snapshot. Any bytes are safe.
 * STATUS_MALFORMED means that they do not parse or do not fit the image, and STATUS_UNSUPPORTED
 * that they are of a later version, or set a later feature level, than klamm has. After any failure
 * the image is unchanged. */
enum status image_replay(struct image *image, struct bytes record, struct image_change *change);

/* Emits the records that rebuild the image, features first, but none that a transaction holds
 * back. `record` lasts only for the call. */
void image_write(const struct image *image, void (*emit)(void *sink, struct bytes record),
                 void *sink);

/* Each lookup gives NULL if there is no such thing, and accepts a NULL topic or broker. */
const struct image_broker *image_broker(const struct image *image, int32_t id);
const struct endpoint *image_broker_endpoint(const struct image_broker *broker,
                                             const char *listener);
const struct image_topic *image_topic_by_name(const struct image *image, struct bytes name);
const struct image_topic *image_topic_by_id(const struct image *image, struct uuid id);
/* A topic whose name is this legal one when '.' and '_' count as the same, as in metric names. */
const struct image_topic *image_topic_colliding(const struct image *image, struct bytes name);
const struct image_partition *image_partition(const struct image_topic *topic, int32_t index);

/* Registered, unfenced and not shutting down: fit to lead or to join an ISR (KIP-841). */
bool image_broker_is_active(const struct image *image, int32_t id);

bool image_broker_supports(const struct image_broker *broker, struct bytes feature, int16_t level);

/* Whether it has a directory that is not cordoned. */
bool image_broker_takes_replicas(const struct image_broker *broker);

const struct image_controller *image_controller(const struct image *image, int32_t id);
bool image_controller_supports(const struct image_controller *controller, struct bytes feature,
                               int16_t level);

/* How many records of this type the image keeps without using them, as it does delegation tokens.
 */
size_t image_count_unused(const struct image *image, int16_t type_id);

/* 0 if the feature is off. */
int16_t image_feature_level(const struct image *image, const char *name);

/* The dynamic settings of a broker, or of the WHOLE_CLUSTER. Never NULL. */
const struct map *image_broker_overrides(const struct image *image, int32_t id);
/* The id that a RESOURCE_BROKER's name stands for. False if it is neither empty nor an id. */
bool image_parse_broker_name(struct bytes name, int32_t *id);

/* The cluster-wide value of a broker setting, or the null view. */
struct bytes image_cluster_setting(const struct image *image, const char *name);

/* The topic's own min.insync.replicas, or else the cluster-wide one, or else 1. The controller
 * keeps the ELR by this number, which is the same on every node. `topic` may be NULL. */
int64_t image_min_insync_replicas(const struct image *image, const struct image_topic *topic);

/* The settings in force on the node that `config` belongs to. `topic` may be NULL. */
struct config_layers image_config_layers(const struct image *image, const struct image_topic *topic,
                                         const struct config *config);
struct topic_config image_topic_config(const struct image *image, const struct image_topic *topic,
                                       const struct config *config);
