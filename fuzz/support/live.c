#include "fuzz/support/live.h"

#include <stdlib.h>

#include "fuzz/support/batches.h"
#include "metadata/features.h"
#include "metadata/image.h"
#include "net/rpc.h"
#include "protocol/errors.h"
#include "protocol/messages/all.h"
#include "raft/snapshot.h"

#define CLUSTER_ID "fuzzfuzzfuzzfuzzfuzzfA"

enum { PEER = 2, START_TIMEOUT_MS = 5000, CALL_TIMEOUT_MS = 5000, STOP_TIMEOUT_MS = 60000 };
enum { SETTLE_MS = 50 };

static const char settings[] = "process.roles=broker,controller\n"
                               "node.id=1\n"
                               "controller.quorum.voters=1@node:9093\n"
                               "controller.listener.names=CONTROLLER\n"
                               "listeners=PLAINTEXT://node:9092,CONTROLLER://node:9093\n"
                               "log.dirs=/data\n"
                               "metadata.log.dir=" LIVE_METADATA_DIRECTORY "\n"
                               "klamm.allow.small.segments=true\n"
                               "log.segment.bytes=400\n"
                               "log.index.interval.bytes=100\n"
                               "metadata.log.segment.bytes=1000\n"
                               "metadata.log.max.record.bytes.between.snapshots=800\n"
                               "metadata.max.idle.interval.ms=0\n"
                               "broker.heartbeat.interval.ms=300\n"
                               "broker.session.timeout.ms=900\n"
                               "replica.lag.time.max.ms=500\n"
                               "replica.fetch.wait.max.ms=200\n"
                               "offsets.topic.num.partitions=1\n"
                               "transaction.state.log.num.partitions=1\n"
                               "max.incremental.fetch.session.cache.slots=2\n";

static const struct config *config;
static struct bytes batches[CODEC_COUNT];

void live_prepare(struct workshop *workshop) {
    live_prepare_with(workshop, NULL);
}

void live_prepare_with(struct workshop *workshop, const char *setting) {
    static struct arena kept;
    struct config_error error;
    struct config_source source = {.text = bytes_of_string(settings),
                                   .overrides = &setting,
                                   .override_count = setting != NULL};
    config = config_load(workshop->env, &source, &error);
    require(config != NULL, "%s", error.text);

    kept.env = workshop->env;
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++) {
        struct batch_fields fields = batch_fields_idempotent((int32_t)codec * SAMPLE_RECORD_COUNT);
        batches[codec] = arena_copy(&kept, batch_sample(workshop, fields, codec));
    }
}

/* Starting and stopping */

void live_format(struct sandbox *sandbox) {
#define META_PROPERTIES "version=1\nnode.id=1\ncluster.id=" CLUSTER_ID "\ndirectory.id="
    disk_write(sandbox->host, "/data/meta.properties",
               bytes_of_string(META_PROPERTIES "datadatadatadatadatadA\n"));
    disk_write(sandbox->host, LIVE_METADATA_DIRECTORY "/meta.properties",
               bytes_of_string(META_PROPERTIES LIVE_METADATA_DIRECTORY_ID "\n"));
}

static void live_on_ready(void *context) {
    ((struct live *)context)->ready = true;
}

static void live_on_stopped(void *context) {
    ((struct live *)context)->stopped = true;
}

bool live_start(struct live *live, struct sandbox *sandbox) {
    *live = (struct live){sandbox, sandbox_create_beside(sandbox, "peer")};
    return live_start_again(live);
}

bool live_start_again(struct live *live) {
    struct sandbox *sandbox = live->sandbox;
    live->ready = live->stopped = false;
    live->node =
        node_start(sandbox->env, config,
                   &(struct node_hooks){live, .ready = live_on_ready, .stopped = live_on_stopped});
    return sandbox_wait(sandbox, &live->ready, START_TIMEOUT_MS);
}

void live_stop(struct live *live) {
    if (sandbox_has_halted(live->sandbox)) return;
    node_shutdown(live->node);
    require(sandbox_wait(live->sandbox, &live->stopped, STOP_TIMEOUT_MS) ||
                sandbox_has_halted(live->sandbox),
            "the node does not stop");
}

void live_free(struct live *live) {
    sandbox_free(live->client);
}

/* Calls */

struct caller {
    struct task *task;
    struct live *live;
    struct rpc_client client;
    struct rpc rpc;
};

static struct caller caller_make(struct task *task, struct live *live) {
    return (struct caller){task, live, {.env = task->env, .client_id = "fuzz"}};
}

/* The response lasts until the next call. NULL only if the node has halted. */
static const void *call(struct caller *caller, uint16_t port, const struct api_schema *api,
                        int16_t version, const void *request) {
    rpc_release(&caller->rpc);
    rpc_client_aim(&caller->client, host_name(caller->live->sandbox->host), port);
    caller->rpc = (struct rpc){api, version, request, CALL_TIMEOUT_MS};
    enum status status = rpc_call(caller->task, &caller->client, &caller->rpc);
    require(status == STATUS_OK || sandbox_has_halted(caller->live->sandbox),
            "the node does not answer %s on port %d: %s", api->name, port, status_text(status));
    return caller->rpc.response;
}

static void caller_close(struct caller *caller) {
    rpc_release(&caller->rpc);
    rpc_client_close(&caller->client);
}

static void ask_both_listeners(struct task *task, void *live) {
    struct caller caller = caller_make(task, live);
    struct metadata_request every_topic = {.topics.is_null = true};
    struct describe_cluster_request cluster = describe_cluster_request_default();
    call(&caller, LIVE_BROKER_PORT, &metadata_api, metadata_api.version_max, &every_topic);
    call(&caller, LIVE_CONTROLLER_PORT, &describe_cluster_api, 1, &cluster);
    caller_close(&caller);
}

void live_require_answers(struct live *live) {
    sandbox_run(live->client, ask_both_listeners, live);
}

/* Furnishing */

#define ARRAY_OF(array)                                                                            \
    { .items = (array), .count = COUNT_OF(array) }

static void require_success(const struct caller *caller, int16_t error) {
    require(error == KAFKA_NONE, "%s failed: %s", caller->rpc.api->name, kafka_error_name(error));
}

static void register_peer(struct caller *caller) {
    struct broker_registration_request_listener listeners[] = {
        {bytes_of_string("PLAINTEXT"), bytes_of_string("peer"), LIVE_BROKER_PORT}};
    struct broker_registration_request_feature features[FEATURE_COUNT + 1] = {
        [FEATURE_COUNT] = {bytes_of_string(RAFT_FEATURE), 0, RAFT_VERSION_DYNAMIC}};
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        features[i] = (struct broker_registration_request_feature){
            bytes_of_string(features_supported[i].name), features_supported[i].level_min,
            features_supported[i].level_max};
    struct uuid directories[] = {{LIVE_PEER_ID}};
    struct broker_registration_request registration = {.broker_id = PEER,
                                                       .cluster_id = bytes_of_string(CLUSTER_ID),
                                                       .incarnation_id = {LIVE_PEER_ID},
                                                       .listeners = ARRAY_OF(listeners),
                                                       .features = ARRAY_OF(features),
                                                       .log_dirs = ARRAY_OF(directories)};
    const struct broker_registration_response *registered =
        call(caller, LIVE_CONTROLLER_PORT, &broker_registration_api, 4, &registration);
    require_success(caller, registered->error_code);

    struct broker_heartbeat_request heartbeat = {PEER, registered->broker_epoch,
                                                 registered->broker_epoch};
    call(caller, LIVE_CONTROLLER_PORT, &broker_heartbeat_api, 0, &heartbeat);
}

static void create_topics(struct caller *caller) {
    int32_t alone[] = {1}, leading[] = {1, PEER}, following[] = {PEER, 1};
    struct create_topics_request_assignment solo[] = {{0, ARRAY_OF(alone)}};
    struct create_topics_request_assignment pair[] = {{0, ARRAY_OF(leading)},
                                                      {1, ARRAY_OF(following)}};
    struct create_topics_request_topic topics[] = {
        {bytes_of_string("solo"), -1, -1, ARRAY_OF(solo)},
        {bytes_of_string("pair"), -1, -1, ARRAY_OF(pair)}};
    struct create_topics_request request = {ARRAY_OF(topics), CALL_TIMEOUT_MS};
    const struct create_topics_response *response =
        call(caller, LIVE_CONTROLLER_PORT, &create_topics_api, 7, &request);
    require_success(caller, response->topics.items[1].error_code);
}

static int16_t produce(struct caller *caller, const char *topic, int32_t index,
                       struct bytes batch) {
    struct produce_request_partition partitions[] = {{index, {batch}}};
    struct produce_request_topic topics[] = {
        {.name = bytes_of_string(topic), .partition_data = ARRAY_OF(partitions)}};
    struct produce_request request = {.acks = 1, CALL_TIMEOUT_MS, ARRAY_OF(topics)};
    const struct produce_response *response =
        call(caller, LIVE_BROKER_PORT, &produce_api, 12, &request);
    require(response != NULL, "the node halted: %s", caller->live->sandbox->last_error);
    return response->responses.items[0].partition_responses.items[0].error_code;
}

static struct uuid pair_id(const struct live *live) {
    return image_topic_by_name(node_image(live->node), bytes_of_string("pair"))->id;
}

static void open_fetch_session(struct caller *caller) {
    struct fetch_request_partition partitions[] = {fetch_request_partition_default()};
    struct fetch_request_topic topics[] = {
        {.topic_id = pair_id(caller->live), .partitions = ARRAY_OF(partitions)}};
    struct fetch_request request = fetch_request_default();
    request.session_epoch = 0;
    request.topics = (struct fetch_request_topic_array)ARRAY_OF(topics);
    const struct fetch_response *response =
        call(caller, LIVE_BROKER_PORT, &fetch_api, fetch_api.version_max, &request);
    require_success(caller, response->error_code);
    caller->live->session_id = response->session_id;
}

static void furnish(struct task *task, void *live) {
    struct caller caller = caller_make(task, live);
    register_peer(&caller);
    create_topics(&caller);
    task_sleep(task, SETTLE_MS);
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        require_success(&caller, produce(&caller, "solo", 0, batches[i]));
    require_success(&caller, produce(&caller, "pair", 0, batches[CODEC_NONE]));
    open_fetch_session(&caller);
    caller_close(&caller);
}

void live_start_furnished(struct live *live, struct sandbox *sandbox) {
    live_format(sandbox);
    require(live_start(live, sandbox), "the node does not start: %s", sandbox->last_error);
    sandbox_run(live->client, furnish, live);
}

static void make_dynamic(struct task *task, void *live) {
    struct caller caller = caller_make(task, live);
    struct update_features_request_update updates[] = {
        {bytes_of_string(RAFT_FEATURE), RAFT_VERSION_DYNAMIC, .upgrade_type = 1}};
    struct update_features_request request = {CALL_TIMEOUT_MS, ARRAY_OF(updates)};
    const struct update_features_response *response =
        call(&caller, LIVE_CONTROLLER_PORT, &update_features_api, 2, &request);
    require_success(&caller, response->error_code);
    caller_close(&caller);
}

void live_make_dynamic(struct live *live) {
    sandbox_run(live->client, make_dynamic, live);
}

static void produce_to_pair(struct task *task, void *live) {
    struct caller caller = caller_make(task, live);
    produce(&caller, "pair", 1, batches[CODEC_NONE]);
    caller_close(&caller);
}

void live_produce_to_pair(struct live *live) {
    sandbox_run(live->client, produce_to_pair, live);
}

/* Hints */

static void add_snapshot_hints(struct live *live, struct workshop *workshop) {
    struct io_listing *listing =
        disk_list(live->sandbox->host, LIVE_METADATA_DIRECTORY "/__cluster_metadata-0");
    for (size_t i = 0; i < listing->count; i++) {
        struct log_end id;
        if (!snapshot_parse_name(listing->entries[i].name, &id)) continue;
        hint_number(workshop, "end_offset fetch_offset last_offset", id.offset);
        hint_number(workshop, "epoch last_fetched_epoch last_offset_epoch", id.epoch);
    }
    free(listing);
}

static void add_node_hints(struct live *live, struct workshop *workshop) {
    const struct image *image = node_image(live->node);
    MAP_FOR_EACH (const struct image_topic, topic, &image->topics) {
        hint_text(workshop, "topic topic.name topic_name topic_names resource_name", topic->name);
        hint_bytes(workshop, "topic_id", BYTES_OF(topic->id));
    }
    for (int32_t id = PEER; id >= 1; id--) {
        hint_number(workshop, "broker_id broker_ids new_isr", id);
        hint_number(workshop, "broker_epoch replica_state.replica_epoch current_metadata_offset",
                    image_broker(image, id)->epoch);
    }
    for (size_t i = 0; i < FEATURE_COUNT; i++) {
        hint_text(workshop, "feature.name", features_supported[i].name);
        hint_number(workshop, "max_supported_version", features_supported[i].level_max);
    }
    hint_number(workshop, "session_id", 0);
    hint_number(workshop, "session_id", live->session_id);
    hint_text(workshop, "cluster_id", CLUSTER_ID);
    hint_text(workshop, "incarnation_id log_dirs replica_directory_id", LIVE_PEER_ID);
    hint_text(workshop, "listener.name", "PLAINTEXT");
    hint_text(workshop, "host", "peer");
    add_snapshot_hints(live, workshop);
}

struct uuid live_add_hints(struct workshop *workshop) {
    struct sandbox *sandbox = sandbox_create();
    struct live live;
    live_start_furnished(&live, sandbox);
    add_node_hints(&live, workshop);
    struct uuid id = pair_id(&live);
    live_stop(&live);
    live_free(&live);
    sandbox_free(sandbox);
    return id;
}
