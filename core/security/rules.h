/* rules.h: what each API demands of its client, and the tools that rules are written with. An API
 * without a rule is served to super users only. */
#pragma once

#include "security/screen.h"

struct rule {
    int16_t key;
    /* What all of the request needs on the cluster, or 0. */
    enum acl_operation on_cluster;
    /* False if `denials` is the whole answer. May be NULL. */
    bool (*check)(struct screen *screen);
    /* Changes the handler's response in place. May be NULL. */
    void (*filter)(struct screen *screen, void *response);
    bool is_open;            /* It is served to anyone, even while the metadata loads. */
    bool is_for_controllers; /* The API has another rule on a broker's listener. */
};

/* The rules, by subject. Each table ends with a row whose key is -1. */
extern const struct rule rules_for_records[], rules_for_topics[], rules_for_groups[],
    rules_for_transactions[], rules_for_cluster[];

/* NULL if there is none. */
const struct rule *rule_find(int16_t key, bool on_controller);

/* One at the top of the API's response, or NULL. */
const struct field *response_field(const struct api_schema *api, const char *name);
/* Sets the error code that speaks for all of `denials`. Always false. */
bool screen_refuse(struct screen *screen, enum kafka_error error);

/* True for KAFKA_NONE. Any other error is set as that code. */
static inline bool screen_admit(struct screen *screen, enum kafka_error error) {
    return error == KAFKA_NONE || screen_refuse(screen, error);
}

static inline enum kafka_error screen_group(struct screen *screen, enum acl_operation operation,
                                            struct bytes id) {
    return screen_allows(screen, operation, ACL_GROUP, id) ? KAFKA_NONE
                                                           : KAFKA_GROUP_AUTHORIZATION_FAILED;
}

static inline enum kafka_error screen_transaction(struct screen *screen,
                                                  enum acl_operation operation, struct bytes id) {
    return screen_allows(screen, operation, ACL_TRANSACTIONAL_ID, id)
               ? KAFKA_NONE
               : KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
}

/* Of a response's bits for authorized operations, those that hold. INT32_MIN, for "not asked",
 * stays. */
int32_t screen_operations(const struct screen *screen, int32_t bits, enum acl_resource type,
                          struct bytes name);
/* The same for the cluster, of which a client that may not describe it learns nothing. */
int32_t screen_cluster_operations(const struct screen *screen, int32_t bits);

/* Removes the items for which `condition` holds, and runs the body for each of them. */
#define TAKE_OUT(item, array, condition)                                                           \
    for (size_t item##_at = 0, item##_kept = 0;                                                    \
         item##_at < (array).count || ((array).count = item##_kept, false); item##_at++)           \
        for (__typeof__(*(array).items) *item = &(array).items[item##_at]; (item) != NULL;         \
             (item) = NULL)                                                                        \
            if (!(condition))                                                                      \
                (array).items[item##_kept++] = *(item);                                            \
            else

/* Appends an element with its defaults to an array of a response, given its generated name. */
#define ANSWER(screen, type, array) type##_add(&(screen)->request->arena, &(array))
