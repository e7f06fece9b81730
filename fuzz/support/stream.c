#include "fuzz/support/stream.h"

#include "base/fs.h"
#include "config/setting.h"
#include "fuzz/support/batches.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "metadata/features.h"
#include "metadata/image.h"
#include "node/api.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"
#include "raft/raft.h"

enum {
    SILENCE_MS = 1000, /* Outlasts the session of broker 2, and its place in an ISR. */
    RECEIVE_SIZE = 4 * KIB,
    VARIED_REQUEST_COUNT = 4, /* In one seed. */
};

/* Seeds */

static void add_administration_hints(struct workshop *workshop) {
    static const struct hint numbers[] = {
        {"resource_type resource_types count upgrade_type", RESOURCE_TOPIC},
        {"resource_type resource_types count", RESOURCE_BROKER},
        {"resource_type resource_types", RESOURCE_LOGGER},
        {"config_operation election_type max_version_level partition_indexes", 0},
        {"config_operation election_type max_version_level replicas broker_ids", 1},
        {"config_operation replicas broker_ids", 2},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        hint_number(workshop, numbers[i].fields, numbers[i].number);
    hint_text(workshop, "resource_name", "1");
    hint_text(workshop, "resource_name", "");
    hint_text(workshop, "update.feature", FEATURE_ELR_VERSION);
    hint_text(workshop, "config.name configuration_keys", "leader.replication.throttled.rate");
    hint_text(workshop, "config.name configuration_keys", "root");
    hint_text(workshop, "value", "0:1,0:2");
    hint_text(workshop, "value", "DEBUG");
}

static void add_plain_hints(struct workshop *workshop) {
    static const struct hint numbers[] = {
        {"acks num_partitions replication_factor", 1},
        {"acks num_partitions replication_factor replica_id session_epoch timestamp", -1},
        {"acks session_epoch current_leader_epoch leader_epoch partition_epoch", 0},
        {"session_epoch current_leader_epoch leader_epoch replica_epoch leader_id min_bytes", 1},
        {"replica_id", 2},
        {"index partition partition_index fetch_offset", 0},
        {"index partition partition_index fetch_offset endpoint_type", 1},
        {"fetch_offset", SAMPLE_RECORD_COUNT},
        {"fetch_offset", SAMPLE_RECORD_COUNT * CODEC_COUNT},
        {"timestamp", SAMPLE_TIMESTAMP + SAMPLE_RECORD_COUNT},
        {"timestamp", -3},
        {"max_bytes partition_max_bytes min_bytes", 1000},
        {"timeout_ms max_wait_ms", 100},
    };
    workshop->rare_fields = "forgotten_topics_data assignments configs offline_log_dirs min_bytes";
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        hint_number(workshop, numbers[i].fields, numbers[i].number);
    hint_text(workshop, "client_software_name client_software_version request_principal", "fuzz");
    hint_text(workshop, "client_host_address", "host");
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++)
        if (setting->topic_key != NULL) hint_text(workshop, "config.name", setting->topic_key);
    hint_text(workshop, "value", "1");
    hint_text(workshop, "value", "LogAppendTime");
    add_administration_hints(workshop);

    struct batch_fields next = batch_fields_idempotent(SAMPLE_RECORD_COUNT * CODEC_COUNT);
    hint_bytes(workshop, "records", batch_sample(workshop, next, CODEC_NONE));
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++)
        hint_bytes(workshop, "records", batch_sample(workshop, batch_fields_default(), codec));
}

/* Node 2 can be added at the node's own address, once it has fetched. */
static void add_voter_hints(struct workshop *workshop) {
    struct uuid own_disk;
    uuid_parse(bytes_of_string(LIVE_METADATA_DIRECTORY_ID), &own_disk);
    hint_number(workshop, "voter_id", 1);
    hint_number(workshop, "voter_id", 2);
    hint_bytes(workshop, "voter_directory_id", BYTES_OF(own_disk));
    hint_text(workshop, "voter_directory_id", LIVE_PEER_ID);
    hint_text(workshop, "add_raft_voter_request_listener.name", "CONTROLLER");
    hint_text(workshop, "update_raft_voter_request_listener.name", "CONTROLLER");
    hint_text(workshop, "add_raft_voter_request_listener.host", "node");
    hint_number(workshop, "add_raft_voter_request_listener.port", LIVE_CONTROLLER_PORT);
    hint_number(workshop, "update_raft_voter_request_listener.port", LIVE_CONTROLLER_PORT);
    hint_number(workshop, "kraft_version.max_supported_version", RAFT_VERSION_DYNAMIC);
}

/* The first hint for a field counts most, so the order differs between the listeners. */
static void add_hints(struct workshop *workshop, uint16_t port) {
    if (port == LIVE_CONTROLLER_PORT) {
        struct uuid metadata_topic_id = {{[15] = 1}};
        hint_text(workshop, "topic topic_name fetch_snapshot_request_topic.name",
                  "__cluster_metadata");
        hint_bytes(workshop, "fetch_request_topic.topic_id", BYTES_OF(metadata_topic_id));
        hint_number(workshop, "current_leader_epoch", 1);
    }
    add_voter_hints(workshop);
    hint_text(workshop, "create_topics_request_topic.name", "new");
    live_add_hints(workshop);
    add_plain_hints(workshop);
    hint_text(workshop, "topic.name", "new");
    for (const struct api *api = apis; api < apis + api_count; api++)
        if (api_handler_is_set(&api->on_broker) && api_handler_is_set(&api->on_controller))
            hint_bytes(workshop, "request_data",
                       request_sample(workshop, api->schema, api_version_max(api), SAMPLE_PLAIN));
}

static void add_seed(struct workshop *workshop, const struct api *api, int16_t version,
                     size_t varied_count) {
    struct writer input = {.env = workshop->env};
    piece_write(&input, request_sample(workshop, api->schema, version, SAMPLE_PLAIN));
    for (size_t i = 0; i < varied_count; i++)
        piece_write(&input, request_sample(workshop, api->schema, version, SAMPLE_VARIED));
    workshop_add_seed(workshop, workshop_take(workshop, &input));
}

/* The codecs have targets of their own, so a version in between is left to the mutations. */
void stream_seed(struct workshop *workshop, uint16_t port) {
    live_prepare_with(workshop, "klamm.log.requests=true"); /* That reads each request too. */
    add_hints(workshop, port);
    for (const struct api *api = apis; api < apis + api_count; api++) {
        if (!api_handler_is_set(port == LIVE_BROKER_PORT ? &api->on_broker : &api->on_controller))
            continue;
        add_seed(workshop, api, api->schema->version_min, VARIED_REQUEST_COUNT);
        add_seed(workshop, api, api_version_max(api), VARIED_REQUEST_COUNT);
        add_seed(workshop, api, api_version_max(api), 0);
    }
}

/* A run costs far more than a mutation, so it is given several. */
struct bytes stream_mutate(struct workshop *workshop, struct bytes input) {
    do input = mutate_pieces(workshop, input, mutate_request);
    while (one_in(workshop, 2));
    return input;
}

/* Running */

struct stream {
    const char *host;
    uint16_t port;
    struct bytes input;
    io_handle socket;
};

static void stream_send(struct task *task, void *argument) {
    const struct stream *stream = argument;
    for (struct bytes rest = stream->input; rest.size > 0;) {
        struct io_part part = {.data = rest.data, .size = rest.size};
        struct io_result result = task_await(
            task, (struct io_op){.kind = IO_SEND, .handle = stream->socket, .send = {&part, 1}});
        if (result.status != STATUS_OK) return;
        rest = bytes_skip(rest, result.size);
    }
}

static void stream_receive(struct task *task, const struct stream *stream, struct writer *replies) {
    for (struct io_result result = {0}; result.status == STATUS_OK;) {
        struct io_op op = {.kind = IO_RECEIVE,
                           .handle = stream->socket,
                           .read = {writer_extend(replies, RECEIVE_SIZE), RECEIVE_SIZE}};
        result = task_await_until(task, op, env_now_ms(task->env) + SILENCE_MS);
        replies->size -= RECEIVE_SIZE - (result.status == STATUS_OK ? result.size : 0);
    }
}

static bool reply_answers(struct env *env, struct bytes reply, struct bytes request) {
    struct reader reader = reader_make(request);
    const struct api_schema *api = api_schema_find(read_int16(&reader));
    int16_t version = read_int16(&reader);
    int32_t expected_id = read_int32(&reader), id;
    if (api == NULL) return false;

    struct arena arena = {.env = env};
    void *body = arena_allocate(&arena, api->response->size);
    enum status status = frame_read_response(reply, api, version, &arena, &id, body);
    arena_free(&arena);
    return status == STATUS_OK && id == expected_id;
}

/* Only a Produce may go unanswered, when it asks for no acknowledgement. */
static void require_answers_in_order(struct env *env, struct bytes requests, struct bytes replies) {
    for (struct bytes reply, request; piece_next(&replies, &reply);) {
        for (;;) {
            require(piece_next(&requests, &request), "a reply answers no request");
            if (reply_answers(env, reply, request)) break;
            require(request.size >= sizeof(int16_t) && load_u16(request.data) == API_PRODUCE,
                    "a reply is malformed or out of order");
        }
    }
}

static void stream_talk(struct task *task, void *argument) {
    struct stream *stream = argument;
    struct io_result connected = task_await(
        task, (struct io_op){.kind = IO_CONNECT, .address = {stream->host, stream->port}});
    require(connected.status == STATUS_OK, "cannot connect: %s", status_text(connected.status));
    stream->socket = connected.handle;

    struct task_group sender = {0};
    struct writer replies = {.env = task->env};
    task_spawn(task->env, &sender, stream_send, stream);
    stream_receive(task, stream, &replies);
    task_group_stop(task, &sender);
    require_answers_in_order(task->env, stream->input, writer_bytes(&replies));
    writer_free(&replies);
}

void stream_run(struct sandbox *sandbox, uint16_t port, struct bytes input) {
    struct live live;
    live_start_furnished(&live, sandbox);

    /* The size of the input also picks the quorum's kind, how the input arrives, and which side
     * hangs up first. */
    if (port == LIVE_CONTROLLER_PORT && input.size % 5 < 3) live_make_dynamic(&live);
    struct stream stream = {host_name(sandbox->host), port, input};
    if (input.size % 3 == 0) network_settings(sandbox->world)->short_receive_chance = 50 * PERCENT;
    sandbox_run(live.client, stream_talk, &stream);
    if (input.size % 2 == 0) fs_close(live.client->env, &stream.socket);

    live_require_answers(&live);
    live_stop(&live);
    require(!sandbox_has_halted(sandbox), "the node halted: %s", sandbox->last_error);
    fs_close(live.client->env, &stream.socket);
    live_free(&live);
}
