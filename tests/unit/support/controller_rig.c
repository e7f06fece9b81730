#include "tests/unit/support/controller_rig.h"

#include "base/fs.h"
#include "metadata/features.h"
#include "protocol/frame.h"
#include "raft/raft.h"

#include <stdlib.h>

enum { PATIENCE_MS = 20000 };

static enum status on_record(void *context, int64_t offset, struct bytes record) {
    (void)offset;
    struct rig *rig = context;
    struct image_change change;
    return image_replay(rig->image, record, &change);
}

static void on_applied(void *context, int64_t end_offset) {
    struct rig *rig = context;
    rig->applied_end = end_offset;
    if (!rig->hides_commits) controller_on_commit(rig->controller, end_offset);
}

static void on_snapshot_write(void *context, void (*emit)(void *sink, struct bytes record),
                              void *sink) {
    const struct rig *rig = context;
    image_write(rig->image, emit, sink);
}

static void on_leader_changed(void *context, int32_t leader_id, int32_t epoch) {
    struct rig *rig = context;
    if (leader_id == RIG_NODE_ID)
        controller_activate(rig->controller, rig->image, epoch);
    else
        controller_deactivate(rig->controller);
}

static void start(struct task *task, void *argument) {
    struct rig *rig = argument;
    const struct raft_listener listener = {.context = rig,
                                           .apply = on_record,
                                           .applied = on_applied,
                                           .snapshot_write = on_snapshot_write,
                                           .leader_changed = on_leader_changed};
    assert_int_equal(fs_make_directories(task, rig->config->metadata_log_dir), STATUS_OK);
    rig->raft = raft_open(task, rig->config, RIG_CLUSTER_ID, test_uuid(100), &listener);
    assert_non_null(rig->raft);
    rig->controller = controller_create(task->env, rig->config, RIG_CLUSTER_ID, rig->raft);
}

static void stop(struct task *task, void *argument) {
    struct rig *rig = argument;
    controller_deactivate(rig->controller);
    raft_close(task, rig->raft);
    controller_free(rig->controller);
}

static void settle(struct rig *rig) {
    for (int waited_ms = 0; rig->applied_end < raft_end_offset(rig->raft); waited_ms++) {
        assert_true(waited_ms < PATIENCE_MS);
        fixture_advance(rig->fixture, 1);
    }
}

struct rig *rig_create(const char *settings) {
    struct rig *rig = calloc(1, sizeof *rig);
    rig->fixture = fixture_create(1);
    struct env *env = rig->fixture->env;
    rig->arena.env = env;
    rig->image = image_create(env);
    const struct config_source source = {
        .file_name = "rig",
        .text = arena_format(&rig->arena, "node.id=%d\nlog.dirs=/data\nmin.insync.replicas=2\n%s",
                             RIG_NODE_ID, settings)};
    struct config_error error;
    rig->config = config_load(env, &source, &error);
    if (rig->config == NULL) fail_msg("%s", error.text);

    fixture_run(rig->fixture, start, rig);
    for (int waited_ms = 0; !controller_is_active(rig->controller); waited_ms++) {
        assert_true(waited_ms < PATIENCE_MS);
        fixture_advance(rig->fixture, 1);
    }
    settle(rig);
    return rig;
}

void rig_free(struct rig *rig) {
    assert_false(rig->fixture->halted);
    fixture_run(rig->fixture, stop, rig);
    image_free(rig->image);
    config_free(rig->config);
    arena_free(&rig->arena);
    fixture_free(rig->fixture);
    free(rig);
}

void rig_fail_over(struct rig *rig) {
    controller_deactivate(rig->controller);
    settle(rig);
    controller_activate(rig->controller, rig->image, raft_epoch(rig->raft));
}

static void on_ended(struct request *request) {
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    struct arena *arena = &exchange->rig->arena;
    assert_null(exchange->response);
    struct bytes frame = arena_copy(arena, writer_bytes(&request->reply));
    void *response = arena_allocate(arena, request->api->response->size);
    int32_t correlation_id;
    assert_int_equal(frame_read_response(bytes_skip(frame, FRAME_PREFIX_SIZE), request->api,
                                         request->version, arena, &correlation_id, response),
                     STATUS_OK);
    exchange->response = response;
    writer_free(&request->reply);
    arena_free(&request->arena);
}

static void dispatch(struct controller *controller, struct request *request) {
    static const struct {
        const struct api_schema *api;
        void (*handle)(struct controller *controller, struct request *request);
    } routes[] = {
        {&broker_registration_api, controller_handle_broker_registration},
        {&broker_heartbeat_api, controller_handle_broker_heartbeat},
        {&alter_partition_api, controller_handle_alter_partition},
        {&allocate_producer_ids_api, controller_handle_allocate_producer_ids},
        {&assign_replicas_to_dirs_api, controller_handle_assign_replicas_to_dirs},
        {&create_topics_api, controller_handle_create_topics},
        {&delete_topics_api, controller_handle_delete_topics},
        {&create_partitions_api, controller_handle_create_partitions},
        {&alter_configs_api, controller_handle_alter_configs},
        {&incremental_alter_configs_api, controller_handle_alter_configs},
        {&elect_leaders_api, controller_handle_elect_leaders},
        {&alter_partition_reassignments_api, controller_handle_alter_reassignments},
        {&list_partition_reassignments_api, controller_handle_list_reassignments},
        {&unregister_broker_api, controller_handle_unregister_broker},
        {&controller_registration_api, controller_handle_controller_registration},
        {&unregister_controller_api, controller_handle_unregister_controller},
        {&update_features_api, controller_handle_update_features},
    };
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (routes[i].api == request->api) routes[i].handle(controller, request);
}

struct exchange *rig_send(struct rig *rig, const struct api_schema *api, int16_t version,
                          const void *body) {
    struct env *env = rig->fixture->env;
    struct exchange *exchange = ARENA_NEW(&rig->arena, struct exchange);
    struct request *request = &exchange->request;
    exchange->rig = rig;
    *request = (struct request){.env = env,
                                .arena = {.env = env},
                                .api = api,
                                .version = version,
                                .on_ended = on_ended,
                                .reply = {.env = env}};

    struct writer encoded = {.env = env};
    message_encode(api->request, version, body, &encoded);
    struct reader reader = reader_make(arena_copy(&request->arena, writer_bytes(&encoded)));
    writer_free(&encoded);
    request->body = arena_allocate(&request->arena, api->request->size);
    assert_int_equal(message_decode(api->request, version, &reader, &request->arena, request->body),
                     STATUS_OK);
    dispatch(rig->controller, request);
    return exchange;
}

const void *rig_await(struct exchange *exchange) {
    for (int waited_ms = 0; exchange->response == NULL; waited_ms++) {
        assert_true(waited_ms < PATIENCE_MS);
        fixture_advance(exchange->rig->fixture, 1);
    }
    return exchange->response;
}

const void *rig_call(struct rig *rig, const struct api_schema *api, const void *body) {
    return rig_await(rig_send(rig, api, api->version_max, body));
}

struct broker_registration_request rig_registration(struct rig *rig, int32_t id) {
    struct broker_registration_request body = broker_registration_request_default();
    body.broker_id = id;
    body.cluster_id = bytes_of_string(RIG_CLUSTER_ID);
    body.incarnation_id = test_uuid(++rig->incarnations);
    *ARENA_PUSH(&rig->arena, body.log_dirs) = test_uuid(id);
    *ARENA_PUSH(&rig->arena, body.listeners) = (struct broker_registration_request_listener){
        bytes_of_string("PLAINTEXT"), bytes_of_string("broker"), 9092, 0};
    for (size_t i = 0; i < FEATURE_COUNT; i++) {
        const struct feature *feature = &features_supported[i];
        *ARENA_PUSH(&rig->arena, body.features) = (struct broker_registration_request_feature){
            bytes_of_string(feature->name), feature->level_min, feature->level_max};
    }
    return body;
}

enum kafka_error rig_register(struct rig *rig, const struct broker_registration_request *body) {
    const struct broker_registration_response *response =
        rig_call(rig, &broker_registration_api, body);
    if (response->error_code == KAFKA_NONE) rig->epochs[body->broker_id] = response->broker_epoch;
    return response->error_code;
}

struct broker_heartbeat_request rig_heartbeat(const struct rig *rig, int32_t id) {
    return (struct broker_heartbeat_request){.broker_id = id,
                                             .broker_epoch = rig->epochs[id],
                                             .current_metadata_offset = rig->applied_end - 1};
}

static void beat(struct rig *rig, int32_t id) {
    const struct broker_heartbeat_request body = rig_heartbeat(rig, id);
    const struct broker_heartbeat_response *response = rig_call(rig, &broker_heartbeat_api, &body);
    assert_int_equal(response->error_code, KAFKA_NONE);
    assert_false(response->is_fenced);
}

void rig_start_brokers(struct rig *rig, const char *digits) {
    for (; *digits != '\0'; digits++) {
        const struct broker_registration_request body = rig_registration(rig, *digits - '0');
        assert_int_equal(rig_register(rig, &body), KAFKA_NONE);
        beat(rig, body.broker_id);
    }
}

void rig_pass_time(struct rig *rig, int64_t duration_ms, const char *digits) {
    for (;; duration_ms -= 1000) {
        for (const char *digit = digits; *digit != '\0'; digit++) beat(rig, *digit - '0');
        if (duration_ms <= 0) break;
        fixture_advance(rig->fixture, MIN(duration_ms, 1000));
    }
    settle(rig);
}

void rig_create_topic(struct rig *rig, const char *digits, int32_t partition_count) {
    struct create_topics_request_topic topic = {bytes_of_string("t"), -1, -1};
    const struct int32_array replicas = test_ids(&rig->arena, digits);
    for (int32_t index = 0; index < partition_count; index++)
        *ARENA_PUSH(&rig->arena, topic.assignments) =
            (struct create_topics_request_assignment){index, replicas};
    const struct create_topics_request body = {.topics = {&topic, 1}};
    const struct create_topics_response *response = rig_call(rig, &create_topics_api, &body);
    assert_int_equal(response->topics.items[0].error_code, KAFKA_NONE);
}

const struct image_topic *rig_topic(const struct rig *rig, const char *name) {
    return image_topic_by_name(rig->image, bytes_of_string(name));
}

const char *rig_state(struct rig *rig, int32_t index) {
    const struct image_partition *partition = image_partition(rig_topic(rig, "t"), index);
    return (const char *)arena_format(&rig->arena, "%c/%s/%s/%s",
                                      partition->leader == NO_LEADER ? '-'
                                                                     : '0' + partition->leader,
                                      test_digits(&partition->isr), test_digits(&partition->elr),
                                      test_digits(&partition->last_known_elr))
        .data;
}

enum kafka_error rig_assign(struct rig *rig, int32_t id, int32_t index, struct uuid directory) {
    struct assign_replicas_to_dirs_request body = {id, rig->epochs[id]};
    struct assign_replicas_to_dirs_request_directory *listed =
        ARENA_PUSH(&rig->arena, body.directories);
    listed->id = directory;
    struct assign_replicas_to_dirs_request_topic *topic = ARENA_PUSH(&rig->arena, listed->topics);
    topic->topic_id = rig_topic(rig, "t")->id;
    ARENA_PUSH(&rig->arena, topic->partitions)->partition_index = index;
    const struct assign_replicas_to_dirs_response *response =
        rig_call(rig, &assign_replicas_to_dirs_api, &body);
    if (response->error_code != KAFKA_NONE) return response->error_code;
    return response->directories.items[0].topics.items[0].partitions.items[0].error_code;
}
