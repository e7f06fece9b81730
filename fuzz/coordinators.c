/* The input is a series of steps in the life of a whole node, each | int8 kind | rest |: batches
 * that are in its two internal topics at the start, and then requests, pauses and restarts. Every
 * request must be answered, what the coordinators write they must be able to load, and every
 * transaction must end once its time is up. */
#include "coordinator/group/records.h"
#include "coordinator/txn/status.h"
#include "fuzz/support/batches.h"
#include "fuzz/support/live.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "metadata/topic_name.h"
#include "net/rpc.h"
#include "node/api.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"
#include "record/txn_marker.h"

enum step {
    /* The rest is | int32 size | key | value |, where no value is a tombstone. */
    STEP_STATUS,
    STEP_OFFSET,
    STEP_PENDING_OFFSET,
    STEP_REQUEST,
    /* These have no rest. The first two are markers among the offsets. */
    STEP_COMMIT,
    STEP_ABORT,
    STEP_PAUSE,
    STEP_RESTART,
    STEP_COUNT,
};

enum { PRODUCER = 7, TIMEOUT_MS = 500, PAUSE_MS = 300, SETTLE_MS = 100, ANSWER_MS = 6000 };
enum { VARIED_SEED_COUNT = 24, VARIED_STEP_COUNT = 10 };

static const struct api_schema *const served[] = {&init_producer_id_api,
                                                  &add_partitions_to_txn_api,
                                                  &add_offsets_to_txn_api,
                                                  &produce_api,
                                                  &txn_offset_commit_api,
                                                  &offset_fetch_api,
                                                  &describe_producers_api,
                                                  &describe_transactions_api,
                                                  &list_transactions_api,
                                                  &end_txn_api,
                                                  &write_txn_markers_api,
                                                  &list_offsets_api,
                                                  &fetch_api,
                                                  &offset_delete_api,
                                                  &delete_groups_api};

/* Seeds */

static void add_hints(struct workshop *workshop) {
    static const char *const texts[][4] = {
        {"transactional_id transactional_ids v3_and_below_transactional_id", "x", "y"},
        {"topic topic.name", "t", OFFSETS_TOPIC_NAME},
        {"group_id groups_names", "g"},
        {"state_filters", "Ongoing", "Other"},
        {"transactional_id_pattern", "x|y", "("},
    };
    static const struct hint numbers[] = {
        {"producer_id v3_and_below_producer_id producer_id_filters", PRODUCER},
        {"producer_epoch v3_and_below_producer_epoch", 0},
        {"producer_epoch v3_and_below_producer_epoch", 1},
        {"producer_epoch", PRODUCER_EPOCH_LAST},
        {"transaction_timeout_ms timeout_ms max_bytes partition_max_bytes", TIMEOUT_MS},
        {"acks replica_id timestamp", -1},
        {"committed transaction_result require_stable isolation_level", 1},
        {"committed transaction_result verify_only client_transaction_version", 0},
        {"verify_only transaction_status", 1},
        {"transaction_version client_transaction_version", TXN_VERSION_BUMPING},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        for (size_t j = 1; j < COUNT_OF(texts[i]) && texts[i][j] != NULL; j++)
            hint_text(workshop, texts[i][0], texts[i][j]);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        hint_number(workshop, numbers[i].fields, numbers[i].number);
    for (int state = 0; state < TXN_STATE_COUNT; state++)
        hint_number(workshop, "transaction_status", state);
    hint_number(workshop, "transaction_start_timestamp_ms transaction_last_update_timestamp_ms",
                INT64_MAX);
    struct batch_fields fields = {0, -1, BATCH_TRANSACTIONAL, PRODUCER};
    for (; fields.producer_epoch <= 1; fields.producer_epoch++)
        hint_bytes(workshop, "records", batch_sample(workshop, fields, CODEC_NONE));
    workshop->rare_fields = "forgotten_topics_data";
}

static void add_step(struct workshop *workshop, struct writer *series, enum step step,
                     struct bytes rest) {
    struct writer piece = {.env = workshop->env};
    write_int8(&piece, (int8_t)step);
    write_bytes(&piece, rest);
    piece_write(series, workshop_take(workshop, &piece));
}

static const struct schema *value_schema(enum step step) {
    return step == STEP_STATUS ? &transaction_log_value_schema : &offset_commit_value_schema;
}

static void add_record(struct workshop *workshop, struct writer *series, enum step step,
                       enum sample_kind sample) {
    struct writer key = {.env = workshop->env}, record = {.env = workshop->env};
    if (step == STEP_STATUS) {
        txn_key_encode(bytes_of_string("x"), &key);
    } else {
        group_key_encode(
            &(struct group_key){RECORD_OFFSET, bytes_of_string("g"), bytes_of_string("t")}, &key);
    }
    piece_write(&record, workshop_take(workshop, &key));
    const struct schema *schema = value_schema(step);
    write_int16(&record, schema->version_max);
    message_encode(schema, schema->version_max,
                   message_sample(workshop, schema, schema->version_max, sample), &record);
    add_step(workshop, series, step, workshop_take(workshop, &record));
}

static void add_request(struct workshop *workshop, struct writer *series,
                        const struct api_schema *schema, bool is_newest, enum sample_kind sample) {
    const struct api *api = apis;
    while (api->schema != schema) api++;
    int16_t version = (int16_t)(is_newest ? api_version_max(api) : schema->version_min);
    if (schema == &produce_api || schema == &fetch_api) version = MIN(version, 12); /* By name. */
    add_step(workshop, series, STEP_REQUEST, request_sample(workshop, schema, version, sample));
}

static void add_varied_step(struct workshop *workshop, struct writer *series) {
    add_request(workshop, series, served[pick(workshop, COUNT_OF(served))], one_in(workshop, 2),
                one_in(workshop, 2) ? SAMPLE_PLAIN : SAMPLE_VARIED);
    if (one_in(workshop, 3))
        add_step(workshop, series,
                 (enum step)(STEP_COMMIT + pick(workshop, STEP_COUNT - STEP_COMMIT)),
                 (struct bytes){0});
}

static void seed(struct workshop *workshop) {
    live_prepare(workshop);
    add_hints(workshop);
    for (size_t i = 0; i < 4 + VARIED_SEED_COUNT; i++) {
        enum sample_kind sample = i < 4 ? SAMPLE_PLAIN : SAMPLE_VARIED;
        struct writer series = {.env = workshop->env};
        for (enum step step = STEP_STATUS; step <= STEP_PENDING_OFFSET; step++)
            add_record(workshop, &series, step, sample);
        /* The first would abort the transaction that the rest need, so only some seeds have it. */
        for (size_t j = i / 2 % 2; sample == SAMPLE_PLAIN && j < COUNT_OF(served); j++)
            add_request(workshop, &series, served[j], i % 2 == 0, sample);
        for (int j = 0; sample == SAMPLE_VARIED && j < VARIED_STEP_COUNT; j++)
            add_varied_step(workshop, &series);
        workshop_add_seed(workshop, workshop_take(workshop, &series));
    }
}

/* Mutations */

static struct bytes mutate_step(struct workshop *workshop, struct bytes input) {
    if (input.size == 0 || input.data[0] > STEP_REQUEST) return mutate_raw(workshop, input);
    struct bytes rest = bytes_skip(input, 1), key;
    if (input.data[0] == STEP_REQUEST)
        return workshop_replace(workshop, input, rest, mutate_request(workshop, rest));
    if (!piece_next(&rest, &key) || rest.size < sizeof(int16_t) || one_in(workshop, 4))
        return mutate_raw(workshop, input);
    size_t value_at = input.size - rest.size;
    if (one_in(workshop, 8)) return bytes_make(input.data, value_at);
    return mutate_message(workshop, input, value_at + sizeof(int16_t), value_schema(input.data[0]),
                          (int16_t)load_u16(rest.data));
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    do input = mutate_pieces(workshop, input, mutate_step);
    while (one_in(workshop, 2));
    return input;
}

/* The logs at the start */

struct planted {
    struct writer log;
    int64_t end_offset;
};

static void plant_step(struct planted *planted, enum step step, struct bytes value) {
    size_t start = planted->log.size;
    struct bytes key;
    if (step == STEP_COMMIT || step == STEP_ABORT) {
        txn_marker_build(&planted->log,
                         (struct txn_marker){PRODUCER, .commits = step == STEP_COMMIT},
                         SAMPLE_TIMESTAMP);
    } else if (step <= STEP_PENDING_OFFSET && piece_next(&value, &key)) {
        struct batch_fields pending = {0, 0, BATCH_TRANSACTIONAL, PRODUCER};
        struct batch_builder builder;
        batch_builder_begin(&builder, &planted->log,
                            step == STEP_PENDING_OFFSET ? pending : batch_fields_default());
        batch_builder_add(&builder, SAMPLE_TIMESTAMP, key,
                          value.size > 0 ? value : (struct bytes){0});
        batch_builder_finish(&builder);
    } else {
        return;
    }
    batch_stamp(planted->log.data + start, planted->end_offset++, 0);
}

static void plant(struct live *live, struct bytes input) {
    struct planted statuses = {.log.env = live->client->env}, offsets = statuses;
    for (struct bytes piece; piece_next(&input, &piece);)
        if (piece.size > 0)
            plant_step(piece.data[0] == STEP_STATUS ? &statuses : &offsets, piece.data[0],
                       bytes_skip(piece, 1));
#define FIRST_SEGMENT(topic) "/data/" topic "-0/00000000000000000000.log"
    struct host *host = live->sandbox->host;
    disk_write(host, FIRST_SEGMENT(TRANSACTIONS_TOPIC_NAME), writer_bytes(&statuses.log));
    disk_write(host, FIRST_SEGMENT(OFFSETS_TOPIC_NAME), writer_bytes(&offsets.log));
    writer_free(&statuses.log);
    writer_free(&offsets.log);
}

/* Running */

struct play {
    struct live live;
    struct rpc_client client;
    struct rpc rpc;
    bool may_hang; /* The input has written markers of its own, which can fence the coordinator. */
};

static void call_in_task(struct task *task, void *argument) {
    struct play *play = argument;
    rpc_client_aim(&play->client, host_name(play->live.sandbox->host), LIVE_BROKER_PORT);
    enum status status = rpc_call(task, &play->client, &play->rpc);
    /* A Produce may ask for no answer, and a Fetch for a long wait. */
    require(status != STATUS_TIMED_OUT || play->rpc.api == &produce_api ||
                play->rpc.api == &fetch_api,
            "%s is not answered", play->rpc.api->name);
}

/* The response lasts until the next call. NULL if the node hangs up. */
static const void *call(struct play *play, const struct api_schema *api, int16_t version,
                        const void *request) {
    rpc_release(&play->rpc);
    play->rpc = (struct rpc){api, version, request, ANSWER_MS};
    sandbox_run(play->live.client, call_in_task, play);
    require(!sandbox_has_halted(play->live.sandbox), "the node halted: %s",
            play->live.sandbox->last_error);
    return play->rpc.response;
}

static void pause_for(struct play *play, int64_t duration_ms) {
    sandbox_wait(play->live.sandbox, &play->live.stopped, duration_ms);
}

static void send_frame(struct play *play, struct bytes frame) {
    struct reader reader = reader_make(frame);
    struct request_header header;
    if (frame_read_request_header(&reader, &header) != STATUS_OK) return;
    for (size_t i = 0; i < COUNT_OF(served); i++) {
        if (served[i]->key != header.request_api_key) continue;
        struct arena arena = {.env = play->client.env};
        void *body = arena_allocate(&arena, served[i]->request->size);
        int16_t version = header.request_api_version;
        if (message_decode(served[i]->request, version, &reader, &arena, body) == STATUS_OK)
            call(play, served[i], version, body);
        play->may_hang |= served[i] == &write_txn_markers_api;
        arena_free(&arena);
    }
}

/* One bit for each coordinator that serves. */
static int start_again(struct play *play) {
    rpc_client_close(&play->client);
    require(live_start_again(&play->live), "the node does not start: %s",
            play->live.sandbox->last_error);
    pause_for(play, SETTLE_MS);
    const struct offset_fetch_response *offsets =
        call(play, &offset_fetch_api, 7, &(struct offset_fetch_request){bytes_of_string("g")});
    bool has_groups = offsets->error_code == KAFKA_NONE;
    const struct end_txn_response *ended = call(
        play, &end_txn_api, 0, &(struct end_txn_request){bytes_of_string("x"), NO_PRODUCER_ID});
    return has_groups | (ended->error_code == KAFKA_INVALID_PRODUCER_ID_MAPPING) << 1;
}

static void restart(struct play *play, int serving) {
    live_stop(&play->live);
    require(start_again(play) == serving, "a coordinator cannot load what it wrote");
}

static void require_ended(struct play *play) {
    struct bytes id = bytes_of_string("x");
    const struct describe_transactions_response *response = call(
        play, &describe_transactions_api, 0, &(struct describe_transactions_request){{&id, 1}});
    const struct describe_transactions_response_state *state = response->transaction_states.items;
    require(state->topics.count == 0 || play->may_hang ||
                state->transaction_timeout_ms > TIMEOUT_MS,
            "a transaction stays in the state %.*s", BYTES_ARG(state->transaction_state));
}

static void create_topics(struct play *play) {
    struct metadata_request_topic topics[] = {{.name = bytes_of_string("t")},
                                              {.name = bytes_of_string(OFFSETS_TOPIC_NAME)},
                                              {.name = bytes_of_string(TRANSACTIONS_TOPIC_NAME)}};
    call(play, &metadata_api, 12, &(struct metadata_request){{topics, COUNT_OF(topics)}, true});
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct play play = {0};
    live_format(sandbox);
    require(live_start(&play.live, sandbox), "the node does not start: %s", sandbox->last_error);
    play.client = (struct rpc_client){.env = play.live.client->env, .client_id = "fuzz"};
    create_topics(&play);
    live_stop(&play.live);
    plant(&play.live, input);

    int serving = start_again(&play);
    for (struct bytes piece; piece_next(&input, &piece);) {
        enum step step = piece.size > 0 ? piece.data[0] : STEP_COUNT;
        if (step == STEP_REQUEST) send_frame(&play, bytes_skip(piece, 1));
        if (step == STEP_PAUSE) pause_for(&play, PAUSE_MS);
        if (step == STEP_RESTART) restart(&play, serving);
    }
    restart(&play, serving);
    pause_for(&play, TIMEOUT_MS + SETTLE_MS);
    require_ended(&play);

    rpc_release(&play.rpc);
    rpc_client_close(&play.client);
    live_stop(&play.live);
    live_free(&play.live);
}

const struct fuzz_target fuzz_target = {.aims =
                                            "core/coordinator/txn core/coordinator/group/pending.c "
                                            "core/coordinator/group/txn_offset_commit.c",
                                        seed,
                                        mutate,
                                        cross_pieces,
                                        run};
