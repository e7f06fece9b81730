/* quotas.h: the client quotas of the image (KIP-546). Each belongs to an entity, which names a
 * user, a client id, both, or an address; a null name stands for any that has no quota of its own.
 */
#pragma once

#include "metadata/image.h"
#include "protocol/messages/security_records.h"

enum quota_part { QUOTA_USER, QUOTA_CLIENT_ID, QUOTA_ADDRESS, QUOTA_PART_COUNT };
enum quota_kind {
    QUOTA_PRODUCE,
    QUOTA_FETCH,
    QUOTA_MUTATIONS,
    QUOTA_REQUEST_TIME,
    QUOTA_CONNECTIONS,
    QUOTA_KIND_COUNT,
};

/* As on the wire. */
extern const char *const quota_part_names[QUOTA_PART_COUNT];
extern const char *const quota_kind_names[QUOTA_KIND_COUNT];
/* Each gives its COUNT if there is none. */
enum quota_part quota_part_find(struct bytes name);
enum quota_kind quota_kind_find(struct bytes name);

struct quota_entity {
    bool has[QUOTA_PART_COUNT];
    struct bytes names[QUOTA_PART_COUNT];
};

/* False if the type is unknown or the entity has it already. */
bool quota_entity_add(struct quota_entity *entity, struct bytes type, struct bytes name);
/* Replaces what `key` holds with bytes that only this entity gives. */
void quota_entity_key(const struct quota_entity *entity, struct writer *key);

/* It has at least one rate. */
struct image_quota {
    struct quota_entity entity;
    double rates[QUOTA_KIND_COUNT]; /* Per second, finite; 0 for none. */
    struct arena arena;
};

static inline double float_of_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t bits_of_float(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline bool quota_rate_is_valid(double rate) {
    return rate > 0 && __builtin_isfinite(rate);
}
