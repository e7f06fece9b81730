#include "tests/unit/support/group_rig.h"

#include "metadata/features.h"
#include "metadata/record.h"
#include "node/api.h"
#include "protocol/frame.h"

#define OFFSETS_TOPIC_ID "sixteen bytes: o"

enum { SETTLE_MS = 100, FOLLOWER_ID = 99 };

/* Metadata */

static void replay(struct group_rig *rig, const struct schema *schema, const void *record) {
    struct writer writer = {.env = rig->task->env};
    struct image_change change;
    metadata_record_encode(schema, record, &writer);
    enum status status = image_replay(rig->image, writer_bytes(&writer), &change);
    assert(status == STATUS_OK);
    writer_free(&writer);
    group_coordinator_on_change(&rig->coordinator, &change);
}

void group_rig_add_topic(struct group_rig *rig, const char *name, const char *id,
                         int32_t partition_count) {
    struct topic_record topic = {bytes_of_string(name)};
    memcpy(&topic.topic_id, id, sizeof topic.topic_id);
    replay(rig, &topic_record_schema, &topic);
    struct partition_record partition = partition_record_default();
    partition.topic_id = topic.topic_id;
    partition.leader = rig->config->node_id;
    partition.replicas = partition.isr = (struct int32_array){&partition.leader, 1};
    partition.leader_epoch = partition.partition_epoch = 0;
    while (++partition.partition_id < partition_count)
        replay(rig, &partition_record_schema, &partition);
}

void group_rig_remove_topic(struct group_rig *rig, const char *name) {
    const struct image_topic *topic = image_topic_by_name(rig->image, bytes_of_string(name));
    replay(rig, &remove_topic_record_schema, &(struct remove_topic_record){topic->id});
}

/* The partition */

void group_rig_settle(struct group_rig *rig) {
    task_sleep(rig->task, SETTLE_MS);
}

void group_rig_lead(struct group_rig *rig) {
    struct partition *partition = rig->partition;
    partition->role = ROLE_LEADER;
    log_start_epoch(partition->log, ++partition->leader_epoch);
    coordinator_on_led(&rig->coordinator, partition);
    partition_advance_watermark(partition);
    purgatory_check(&partition->waiters);
}

void group_rig_resign(struct group_rig *rig) {
    rig->partition->role = ROLE_NONE;
    purgatory_check(&rig->partition->waiters);
}

void group_rig_set_lagging(struct group_rig *rig, bool is_lagging) {
    struct partition *partition = rig->partition;
    partition->members.count = 0;
    if (is_lagging)
        *ARRAY_PUSH(rig->task->env, partition->members) =
            (struct member){.id = FOLLOWER_ID, .in_isr = true, .end_offset = -1};
    partition_advance_watermark(partition);
}

void group_rig_append(struct group_rig *rig, struct bytes key, struct bytes value) {
    struct env *env = rig->task->env;
    struct writer writer = {.env = env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, batch_fields_default());
    batch_builder_add(&builder, env_wall_ms(env), key, value);
    struct batch batch = batch_builder_finish(&builder);
    struct buffer *buffer = buffer_create(env, batch.size);
    batch.bytes.data = memcpy(buffer->data, batch.bytes.data, batch.size);
    struct log_appended appended;
    log_append_as_leader(rig->partition->log, buffer, &batch, rig->partition->leader_epoch,
                         &appended);
    buffer_unref(buffer);
    writer_free(&writer);
}

void group_rig_open(struct group_rig *rig, struct task *task, const char *settings) {
    struct env *env = task->env;
    struct config_error error;
    *rig = (struct group_rig){.task = task, .arena.env = env, .image = image_create(env)};
    rig->config =
        config_load(env, &(struct config_source){.text = bytes_of_string(settings)}, &error);
    assert(rig->config != NULL);
    rig->replicas = (struct replicas){
        .env = env, .config = rig->config, .image = rig->image, .partitions.env = env};
    group_coordinator_init(&rig->coordinator, &rig->replicas);
    replay(rig, &feature_level_record_schema,
           &(struct feature_level_record){bytes_of_string(FEATURE_GROUP_VERSION), 1});
    group_rig_add_topic(rig, OFFSETS_TOPIC_NAME, OFFSETS_TOPIC_ID, 1);
    group_rig_add_topic(rig, "a", GROUP_RIG_TOPIC_A, 4);
    group_rig_add_topic(rig, "b", GROUP_RIG_TOPIC_B, 2);

    struct log *log = log_open_alone(task, "/data", OFFSETS_TOPIC_NAME, 0,
                                     (struct uuid){OFFSETS_TOPIC_ID}, &rig->config->topic_defaults);
    rig->partition = partition_create(&rig->replicas, log);
    rig->partition->leader_epoch = 0;
    map_put(&rig->replicas.partitions, BYTES_OF(rig->partition->key), rig->partition);
}

void group_rig_close(struct group_rig *rig) {
    struct log *log = rig->partition->log;
    partition_retire(rig->partition);
    coordinator_free(rig->task, &rig->coordinator);
    assert(rig->unanswered_count == 0);
    partition_free(rig->task, rig->partition);
    log_close(rig->task, log);
    map_free(&rig->replicas.partitions);
    image_free(rig->image);
    config_free(rig->config);
    arena_free(&rig->arena);
}

/* Requests */

static const struct api_schema *find_group_api(void *context, int16_t key, int16_t version) {
    (void)context;
    for (const struct api *api = apis; api < apis + api_count; api++)
        if (api->schema->key == key && api->on_broker.groups != NULL &&
            schema_has_version(api->schema->request, version))
            return api->schema;
    return NULL;
}

static void exchange_on_ended(struct request *request) {
    struct group_exchange *exchange = CONTAINER_OF(request, struct group_exchange, request);
    struct arena *arena = &exchange->rig->arena;
    exchange->rig->unanswered_count--;
    if (!request->refused) {
        struct bytes frame = arena_copy(arena, writer_bytes(&request->reply));
        void *response = arena_allocate(arena, request->api->response->size);
        int32_t correlation_id;
        enum status status =
            frame_read_response(bytes_skip(frame, FRAME_PREFIX_SIZE), request->api,
                                request->version, arena, &correlation_id, response);
        assert(status == STATUS_OK);
        exchange->response = response;
    }
    writer_free(&request->reply);
    request_release(request);
}

struct group_exchange *group_rig_send_frame(struct group_rig *rig, struct bytes frame) {
    static const struct io_peer peer = {{10, 0, 0, 1}, 4, "10.0.0.1:1"};
    struct group_exchange *exchange = ARENA_NEW(&rig->arena, struct group_exchange);
    struct request *request = &exchange->request;
    exchange->rig = rig;
    *request = (struct request){.env = rig->task->env,
                                .buffer = buffer_create(rig->task->env, frame.size),
                                .listener = "PLAINTEXT",
                                .peer = &peer,
                                .on_ended = exchange_on_ended};
    request->frame = bytes_make(memcpy(request->buffer->data, frame.data, frame.size), frame.size);
    if (!request_decode(request, &(struct service){.find = find_group_api})) {
        request_release(request);
        return NULL;
    }
    rig->unanswered_count++;
    api_of(request)->on_broker.groups(&rig->coordinator, request);
    return exchange;
}

struct group_exchange *group_rig_send(struct group_rig *rig, const struct api_schema *api,
                                      int16_t version, const void *body) {
    struct writer frame = {.env = rig->task->env};
    frame_write_request(&frame, api, version, 0, bytes_of_string("client"), body);
    struct group_exchange *exchange =
        group_rig_send_frame(rig, bytes_skip(writer_bytes(&frame), FRAME_PREFIX_SIZE));
    writer_free(&frame);
    return exchange;
}

const void *group_rig_call(struct group_rig *rig, const struct api_schema *api, int16_t version,
                           const void *body) {
    const struct group_exchange *exchange = group_rig_send(rig, api, version, body);
    group_rig_settle(rig);
    return exchange->response;
}
