#include "security/quota.h"

#include "base/probe.h"
#include "metadata/quotas.h"
#include "protocol/messages/create_partitions.h"
#include "protocol/messages/create_topics.h"
#include "protocol/messages/delete_topics.h"
#include "protocol/messages/describe_client_quotas.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/produce.h"
#include "security/rules.h"

enum {
    FETCHED_PARTITION_SIZE = 40, /* Roughly, on the wire, without its records. */
    METER_CLIENT_ID_MAX = 255,   /* Longer ones share a meter if they begin alike. */
};

/* Meters */

struct meter {
    struct list_link link; /* In order of use. */
    double credit, rate;   /* As of `updated_ms`. */
    int64_t updated_ms, window_ms;
    size_t key_size;
    uint8_t key[];
};

struct toll {
    struct security *security;
    enum quota_kind kind;
    double rate;
    struct bytes key; /* Of its meter. */
    const void *(*amend_first)(struct request *request, const void *response);
};

static double meter_capacity(const struct meter *meter) {
    return meter->rate * (double)meter->window_ms / 1000;
}

static double meter_credit(const struct meter *meter, int64_t now_ms) {
    double earned = meter->rate * (double)(now_ms - meter->updated_ms) / 1000;
    return MIN(meter->credit + earned, meter_capacity(meter));
}

static void meter_free(struct security *security, struct meter *meter) {
    map_remove(&security->meters, bytes_make(meter->key, meter->key_size));
    list_remove(&meter->link);
    memory_free(security->env, meter);
}

void quota_free_meters(struct security *security) {
    LIST_FOR_EACH (struct meter, meter, &security->meters_by_use, link) meter_free(security, meter);
    map_free(&security->meters);
}

/* A full meter is the same as none. Each new one looks at two, so the idle ones dwindle. */
static void meters_make_room(struct security *security, int64_t now_ms) {
    for (int i = 0; i < 2; i++) {
        struct meter *oldest = LIST_FIRST(&security->meters_by_use, struct meter, link);
        if (oldest != NULL && (security->meters_by_use.count >= QUOTA_METERS_MAX ||
                               meter_credit(oldest, now_ms) >= meter_capacity(oldest)))
            meter_free(security, oldest);
    }
}

static int64_t window_ms(const struct config *config, enum quota_kind kind) {
    return 1000 *
           (kind == QUOTA_MUTATIONS
                ? config->controller_quota_window_num * config->controller_quota_window_size_seconds
                : config->quota_window_num * config->quota_window_size_seconds);
}

/* Returns how long the meter now is in debt. */
static int32_t toll_charge(const struct toll *toll, size_t amount) {
    struct security *security = toll->security;
    int64_t now_ms = env_now_ms(security->env);
    struct meter *meter = map_get(&security->meters, toll->key);
    if (meter == NULL) {
        meters_make_room(security, now_ms);
        meter = memory_zeroed(security->env, sizeof *meter + toll->key.size);
        *meter = (struct meter){.rate = toll->rate,
                                .updated_ms = now_ms,
                                .window_ms = window_ms(security->config, toll->kind),
                                .key_size = toll->key.size};
        meter->credit = meter_capacity(meter);
        memcpy(meter->key, toll->key.data, toll->key.size);
        map_put(&security->meters, toll->key, meter);
    }
    list_remove(&meter->link);
    list_push(&security->meters_by_use, &meter->link);
    meter->rate = toll->rate;
    meter->credit = meter_credit(meter, now_ms) - (double)amount;
    meter->updated_ms = now_ms;
    double debt_ms = -meter->credit * 1000 / meter->rate;
    return debt_ms <= 0 ? 0 : debt_ms >= INT32_MAX - 1 ? INT32_MAX : (int32_t)debt_ms + 1;
}

/* Requests */

static size_t fetched_size(const struct fetch_response *response) {
    size_t size = 0;
    FOR_EACH (topic, response->responses)
        FOR_EACH (partition, topic->partitions)
            size += FETCHED_PARTITION_SIZE + partition->records.bytes.size +
                    (partition->records.range != NULL ? partition->records.range->size : 0);
    return size;
}

static const void *toll_amend(struct request *request, const void *response) {
    const struct toll *toll = request->toll;
    if (toll->amend_first != NULL) response = toll->amend_first(request, response);
    int32_t throttle_ms = toll_charge(toll, toll->kind == QUOTA_FETCH ? fetched_size(response) : 0);
    request->mute_ms = throttle_ms;
    if (throttle_ms == 0) return response;
    PROBE(request->env, "client-throttled");
    const struct schema *schema = request->api->response;
    uint8_t *copy = memcpy(arena_allocate(&request->arena, schema->size), response, schema->size);
    memcpy(copy + response_field(request->api, "throttle_time_ms")->offset, &throttle_ms,
           sizeof throttle_ms);
    return copy;
}

/* QUOTA_KIND_COUNT if none applies. Followers have throttles of their own. */
static enum quota_kind kind_of(const struct request *request) {
    const struct fetch_request *fetch = request->body;
    switch (request->api->key) {
    case API_PRODUCE: return QUOTA_PRODUCE;
    case API_FETCH:
        return fetch->replica_id < 0 && fetch->replica_state.replica_id < 0 ? QUOTA_FETCH
                                                                            : QUOTA_KIND_COUNT;
    case API_CREATE_TOPICS:
    case API_DELETE_TOPICS:
    case API_CREATE_PARTITIONS: return QUOTA_MUTATIONS;
    default: return QUOTA_KIND_COUNT;
    }
}

/* The narrowest entity that has this kind counts, by user first: named, default, absent. Clients
 * share a meter if they are the same in the parts which that entity has. 0 if there is none. */
static double rate_find(const struct image *image, enum quota_kind kind, struct bytes user,
                        struct bytes client_id, struct writer *meter_key) {
    enum { NAMED, DEFAULT, ABSENT, WAYS };
    const struct bytes any = {0};
    for (int way = 0; way < WAYS * WAYS - 1; way++) {
        int of_user = way / WAYS, of_client = way % WAYS;
        struct quota_entity entity = {
            {of_user != ABSENT, of_client != ABSENT},
            {of_user == NAMED ? user : any, of_client == NAMED ? client_id : any}};
        quota_entity_key(&entity, meter_key);
        const struct image_quota *quota = map_get(&image->quotas, writer_bytes(meter_key));
        if (quota == NULL || quota->rates[kind] == 0) continue;
        entity.names[QUOTA_USER] = user;
        entity.names[QUOTA_CLIENT_ID] =
            bytes_make(client_id.data, MIN(client_id.size, (size_t)METER_CLIENT_ID_MAX));
        quota_entity_key(&entity, meter_key);
        write_int8(meter_key, (int8_t)kind);
        return quota->rates[kind];
    }
    return 0;
}

void quota_attach(struct security *security, struct request *request) {
    enum quota_kind kind = kind_of(request);
    if (kind == QUOTA_KIND_COUNT) return;
    struct bytes principal =
        request->principal.data != NULL ? request->principal : bytes_of_string(PRINCIPAL_ANONYMOUS);
    struct bytes user = bytes_skip(principal, strcspn((const char *)principal.data, ":") + 1);
    struct bytes client_id =
        request->client_id.data != NULL ? request->client_id : bytes_of_string("");
    struct writer key = {.env = request->env};
    double rate = rate_find(*security->image, kind, user, client_id, &key);
    if (rate > 0) {
        request->toll = ARENA_NEW(&request->arena, struct toll);
        *request->toll = (struct toll){
            security, kind, rate, arena_copy(&request->arena, writer_bytes(&key)), request->amend};
        request->amend = toll_amend;
        /* With acks=0 there is no reply to amend. */
        if (kind == QUOTA_PRODUCE)
            request->mute_ms = toll_charge(request->toll, request->frame.size);
    }
    writer_free(&key);
}

bool quota_admits_mutation(struct request *request, size_t partition_count) {
    if (request->toll == NULL) return true;
    int16_t key = request->api->key;
    int strict_from = key == API_CREATE_TOPICS ? 6 : key == API_DELETE_TOPICS ? 5 : 3;
    if (request->version >= strict_from && toll_charge(request->toll, 0) > 0) return false;
    toll_charge(request->toll, partition_count);
    return true;
}

/* DescribeClientQuotas */

enum { MATCH_EXACT, MATCH_DEFAULT, MATCH_ANY };

struct quota_filter {
    struct quota_entity wanted;
    bool takes_any[QUOTA_PART_COUNT];
    bool is_strict;
};

static enum kafka_error filter_read(const struct describe_client_quotas_request *body,
                                    struct quota_filter *filter) {
    *filter = (struct quota_filter){.is_strict = body->strict};
    FOR_EACH (component, body->components) {
        enum quota_part part = quota_part_find(component->entity_type);
        if (part == QUOTA_PART_COUNT && component->entity_type.size > 0)
            return KAFKA_UNSUPPORTED_VERSION;
        if (!quota_entity_add(&filter->wanted, component->entity_type, component->match) ||
            component->match_type < MATCH_EXACT || component->match_type > MATCH_ANY ||
            (component->match_type == MATCH_EXACT) != (component->match.data != NULL))
            return KAFKA_INVALID_REQUEST;
        filter->takes_any[part] = component->match_type == MATCH_ANY;
    }
    return filter->wanted.has[QUOTA_ADDRESS] && body->components.count > 1 ? KAFKA_INVALID_REQUEST
                                                                           : KAFKA_NONE;
}

static bool filter_matches(const struct quota_filter *filter, const struct quota_entity *entity) {
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++) {
        struct bytes wanted = filter->wanted.names[part], name = entity->names[part];
        bool is_same = wanted.data != NULL && name.data != NULL ? bytes_equal(wanted, name)
                                                                : wanted.data == name.data;
        if (filter->wanted.has[part] ? !entity->has[part] || !(is_same || filter->takes_any[part])
                                     : entity->has[part] && filter->is_strict)
            return false;
    }
    return true;
}

static void quota_describe(const struct image_quota *quota, struct arena *arena,
                           struct describe_client_quotas_response_entry *entry) {
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++)
        if (quota->entity.has[part])
            *ARENA_PUSH(arena, entry->entity) = (struct describe_client_quotas_response_entity){
                bytes_of_string(quota_part_names[part]), quota->entity.names[part]};
    for (size_t kind = 0; kind < QUOTA_KIND_COUNT; kind++)
        if (quota->rates[kind] > 0)
            *ARENA_PUSH(arena, entry->values) = (struct describe_client_quotas_response_value){
                bytes_of_string(quota_kind_names[kind]), bits_of_float(quota->rates[kind])};
}

void security_handle_describe_quotas(struct security *security, struct request *request) {
    struct describe_client_quotas_response response = {0};
    struct quota_filter filter;
    response.error_code = (int16_t)filter_read(request->body, &filter);
    if (response.error_code != KAFKA_NONE) {
        response.entries.is_null = true;
        response.error_message = bytes_of_string("A filter may have a user and a client-id, or an "
                                                 "ip, and a name only to match exactly.");
    } else {
        MAP_FOR_EACH (const struct image_quota, quota, &(*security->image)->quotas)
            if (filter_matches(&filter, &quota->entity))
                quota_describe(quota, &request->arena,
                               ARENA_PUSH(&request->arena, response.entries));
    }
    request_reply(request, &response);
}
