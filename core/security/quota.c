#include "security/quota.h"

#include "base/probe.h"
#include "config/address.h"
#include "metadata/quotas.h"
#include "net/bucket.h"
#include "protocol/messages/all.h"
#include "security/rules.h"

enum {
    FETCHED_PARTITION_SIZE = 40, /* Roughly, on the wire, without its records. */
    METER_CLIENT_ID_MAX = 255,   /* Longer ones share a meter if they begin alike. */
    NS_PER_PERCENT = 10 * 1000 * 1000,
    BROKERS_ADD_PARTITIONS_VERSION = 4,
};

/* Meters */

struct meter {
    struct list_link link; /* In order of use. */
    struct bucket bucket;
    size_t stints; /* That are running, and point to it. */
    size_t key_size;
    uint8_t key[];
};

/* A quota that applies. With a rate of 0, none does. */
struct tariff {
    double rate;
    int64_t window_ms;
    struct bytes key; /* Of its meter. */
};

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
        if (oldest != NULL && oldest->stints == 0 &&
            (security->meters_by_use.count >= QUOTA_METERS_MAX ||
             bucket_spent(&oldest->bucket, now_ms) == 0))
            meter_free(security, oldest);
    }
}

static struct meter *meter_find(struct security *security, const struct tariff *tariff) {
    struct meter *meter = map_get(&security->meters, tariff->key);
    if (meter == NULL) {
        meters_make_room(security, env_now_ms(security->env));
        meter = memory_zeroed(security->env, sizeof *meter + tariff->key.size);
        meter->key_size = tariff->key.size;
        memcpy(meter->key, tariff->key.data, tariff->key.size);
        map_put(&security->meters, tariff->key, meter);
    }
    list_remove(&meter->link);
    list_push(&security->meters_by_use, &meter->link);
    meter->bucket.rate = tariff->rate;
    meter->bucket.window_ms = tariff->window_ms;
    return meter;
}

/* Returns how long the meter now is in debt. */
static int32_t tariff_charge(struct security *security, const struct tariff *tariff,
                             double amount) {
    if (tariff->rate == 0) return 0;
    return bucket_spend(&meter_find(security, tariff)->bucket, env_now_ms(security->env), amount);
}

int64_t quota_window_ms(const struct config *config) {
    return 1000 * config->quota_window_num * config->quota_window_size_seconds;
}

static double entity_rate(const struct image *image, const struct quota_entity *entity,
                          enum quota_kind kind, struct writer *scratch) {
    quota_entity_key(entity, scratch);
    const struct image_quota *quota = map_get(&image->quotas, writer_bytes(scratch));
    return quota != NULL ? quota->rates[kind] : 0;
}

/* Connections */

int64_t quota_admit_connection(struct security *security, const struct io_peer *peer, int tally) {
    if (map_count(&(*security->image)->quotas) == 0) return 0;
    struct bytes address = bytes_make(peer->address, peer->address_size);
    const struct address_text full = address_print_long(address);
    const struct address_text brief = address_print_short(address);
    const char *const names[] = {full.text, brief.text, NULL};
    struct quota_entity entity = {.has[QUOTA_ADDRESS] = true};
    struct writer key = {.env = security->env};
    struct tariff tariff = {.window_ms = quota_window_ms(security->config)};
    for (size_t i = 0; i < COUNT_OF(names) && tariff.rate == 0; i++) {
        entity.names[QUOTA_ADDRESS] = bytes_of_string(names[i]);
        tariff.rate = entity_rate(*security->image, &entity, QUOTA_CONNECTIONS, &key);
    }
    entity.names[QUOTA_ADDRESS] = address;
    quota_entity_key(&entity, &key);
    write_int8(&key, (int8_t)tally);
    tariff.key = writer_bytes(&key);

    int32_t delay_ms = tariff_charge(security, &tariff, 1);
    if (delay_ms > 0) tariff_charge(security, &tariff, -1);
    writer_free(&key);
    return BUG(security->env, "address-quota-ignored") ? 0 : delay_ms;
}

/* Requests */

struct toll {
    struct security *security;
    enum quota_kind kind; /* Of `volume`. */
    struct tariff volume, time;
};

static size_t fetched_size(const struct fetch_response *response) {
    size_t size = 0;
    FOR_EACH (topic, response->responses)
        FOR_EACH (partition, topic->partitions)
            size += FETCHED_PARTITION_SIZE + partition->records.bytes.size +
                    (partition->records.range != NULL ? partition->records.range->size : 0);
    return size;
}

/* One slow request, which may be the node's own fault, must not silence a client for long. So
 * each throttle for time is short, though the debt stays. */
static int32_t toll_charge(const struct toll *toll, size_t amount) {
    struct security *security = toll->security;
    int64_t time_max_ms = 1000 * security->config->quota_window_size_seconds;
    int32_t for_volume_ms = tariff_charge(security, &toll->volume, (double)amount);
    int32_t for_time_ms = tariff_charge(security, &toll->time, 0);
    if (for_time_ms > 0) PROBE(security->env, "client-throttled-for-time");
    return (int32_t)MAX(for_volume_ms, MIN(for_time_ms, time_max_ms));
}

const void *quota_amend(struct request *request, const void *response) {
    const struct toll *toll = request->toll;
    if (toll == NULL) return response;
    int32_t throttle_ms = toll_charge(toll, toll->kind == QUOTA_FETCH ? fetched_size(response) : 0);
    request->mute_ms = throttle_ms;
    const struct field *field =
        throttle_ms > 0 ? response_field(request->api, "throttle_time_ms") : NULL;
    if (field == NULL) return response;
    PROBE(request->env, "client-throttled");
    const struct schema *schema = request->api->response;
    uint8_t *copy = memcpy(arena_allocate(&request->arena, schema->size), response, schema->size);
    int32_t told_ms; /* By the controller, if the request was forwarded. */
    memcpy(&told_ms, copy + field->offset, sizeof told_ms);
    told_ms = MAX(told_ms, throttle_ms);
    memcpy(copy + field->offset, &told_ms, sizeof told_ms);
    return copy;
}

/* What brokers ask of each other, and the login that comes before it. */
static bool is_exempt(const struct request *request) {
    const struct fetch_request *fetch = request->body;
    switch (request->api->key) {
    case API_FETCH: return fetch->replica_id >= 0 || fetch->replica_state.replica_id >= 0;
    case API_ADD_PARTITIONS_TO_TXN: return request->version >= BROKERS_ADD_PARTITIONS_VERSION;
    case API_WRITE_TXN_MARKERS:
    case API_SASL_HANDSHAKE:
    case API_SASL_AUTHENTICATE: return true;
    default: return false;
    }
}

/* QUOTA_KIND_COUNT if there is none. */
static enum quota_kind volume_kind(int16_t key, bool on_controller) {
    if (on_controller)
        return key == API_CREATE_TOPICS || key == API_DELETE_TOPICS || key == API_CREATE_PARTITIONS
                   ? QUOTA_MUTATIONS
                   : QUOTA_KIND_COUNT;
    return key == API_PRODUCE ? QUOTA_PRODUCE : key == API_FETCH ? QUOTA_FETCH : QUOTA_KIND_COUNT;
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
        double rate = entity_rate(image, &entity, kind, meter_key);
        if (rate == 0) continue;
        entity.names[QUOTA_USER] = user;
        entity.names[QUOTA_CLIENT_ID] =
            bytes_make(client_id.data, MIN(client_id.size, (size_t)METER_CLIENT_ID_MAX));
        quota_entity_key(&entity, meter_key);
        write_int8(meter_key, (int8_t)kind);
        return rate;
    }
    return 0;
}

static struct tariff tariff_find(const struct security *security, struct request *request,
                                 enum quota_kind kind, struct writer *key) {
    const struct config *config = security->config;
    struct bytes principal =
        request->principal.data != NULL ? request->principal : bytes_of_string(PRINCIPAL_ANONYMOUS);
    struct bytes user = bytes_skip(principal, strcspn((const char *)principal.data, ":") + 1);
    struct bytes client_id =
        request->client_id.data != NULL ? request->client_id : bytes_of_string("");
    double rate = rate_find(*security->image, kind, user, client_id, key);
    if (rate == 0) return (struct tariff){0};
    struct tariff tariff = {rate, quota_window_ms(config),
                            arena_copy(&request->arena, writer_bytes(key))};
    if (kind == QUOTA_REQUEST_TIME) tariff.rate = MIN(rate, (double)INT32_MAX) * NS_PER_PERCENT;
    if (kind == QUOTA_MUTATIONS)
        tariff.window_ms = 1000 * config->controller_quota_window_num *
                           config->controller_quota_window_size_seconds;
    return tariff;
}

/* A throttle silences one connection. A client that leaves it and makes another must not get a
 * further helping each time. */
static bool fetch_is_far_in_debt(const struct toll *toll) {
    return toll->kind == QUOTA_FETCH &&
           tariff_charge(toll->security, &toll->volume, 0) > toll->volume.window_ms;
}

bool quota_attach(struct security *security, struct request *request, bool on_controller) {
    if (is_exempt(request)) return true;
    struct toll toll = {security, volume_kind(request->api->key, on_controller)};
    struct writer key = {.env = request->env};
    if (toll.kind != QUOTA_KIND_COUNT)
        toll.volume = tariff_find(security, request, toll.kind, &key);
    if (!on_controller) toll.time = tariff_find(security, request, QUOTA_REQUEST_TIME, &key);
    writer_free(&key);
    if (toll.volume.rate == 0 && toll.time.rate == 0) return true;

    request->toll = ARENA_NEW(&request->arena, struct toll);
    *request->toll = toll;
    request->amend = quota_amend;
    /* With acks=0 there is no reply to amend. */
    if (toll.kind == QUOTA_PRODUCE) request->mute_ms = toll_charge(&toll, request->frame.size);
    if (!fetch_is_far_in_debt(&toll)) return true;
    const struct fetch_response nothing = fetch_response_default();
    request_reply(request, &nothing);
    return false;
}

bool quota_admits_mutation(struct request *request, size_t partition_count) {
    if (request->toll == NULL) return true;
    int16_t key = request->api->key;
    int strict_from = key == API_CREATE_TOPICS ? 6 : key == API_DELETE_TOPICS ? 5 : 3;
    if (request->version >= strict_from && toll_charge(request->toll, 0) > 0) return false;
    toll_charge(request->toll, partition_count);
    return true;
}

/* Time */

struct stint stint_begin_timed(const struct request *request, uint64_t earlier_ns) {
    const struct toll *toll = request->toll;
    if (toll->time.rate == 0 || BUG(request->env, "request-time-unmetered"))
        return (struct stint){0};
    struct meter *meter = meter_find(toll->security, &toll->time);
    meter->stints++;
    return (struct stint){meter, request->env,
                          env_stopwatch_ns(request->env) - (int64_t)earlier_ns};
}

void stint_end_timed(struct stint stint) {
    stint.meter->stints--;
    bucket_spend(&stint.meter->bucket, env_now_ms(stint.env),
                 (double)(env_stopwatch_ns(stint.env) - stint.began_ns));
}
