/* alter_configs.c: changes the dynamic settings of topics, brokers and the cluster. Each resource
 * changes in one batch, or not at all. */
#include "controller/state.h"

#include "config/cordon.h"
#include "config/listener.h"
#include "controller/config_edits.h"
#include "metadata/features.h"
#include "raft/raft.h"

/* Of one resource, so that replacing them all fits in a batch. */
enum { SETTINGS_MAX = 256, SETTINGS_SIZE_MAX = MIB };

/* One resource on its way through the checks. */
struct revision {
    struct controller *controller;
    struct config_edit *edit;
    struct arena *reply_arena;

    struct arena arena;
    const struct image_topic *topic; /* NULL for a broker or the cluster. */
    int32_t broker_id;
    const struct map *current;
    ARRAY(struct config_record) records; /* Of what differs from `current`. */
};

#define REFUSE(revision, ...)                                                                      \
    (config_edit_refuse((revision)->edit, (revision)->reply_arena, __VA_ARGS__), false)

static bool find_topic(struct revision *revision) {
    struct bytes name = revision->edit->name;
    if (name.size == 0)
        return REFUSE(revision, KAFKA_INVALID_REQUEST, "Defaults for topics are broker settings.");
    const char *problem = topic_name_problem(name);
    if (problem != NULL) return REFUSE(revision, KAFKA_INVALID_TOPIC_EXCEPTION, "%s", problem);
    revision->topic = image_topic_by_name(revision->controller->image, name);
    if (revision->topic == NULL)
        return REFUSE(revision, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic.");
    revision->current = &revision->topic->overrides;
    return true;
}

static bool find_broker(struct revision *revision) {
    const struct controller *controller = revision->controller;
    int32_t id;
    if (!image_parse_broker_name(revision->edit->name, &id))
        return REFUSE(revision, KAFKA_INVALID_REQUEST,
                      "The name must be a node's id, or empty for the whole cluster.");
    if (id != WHOLE_CLUSTER && image_broker(controller->image, id) == NULL &&
        !raft_locate(controller->raft, id, NULL, &(struct contact){0}))
        return REFUSE(revision, KAFKA_BROKER_ID_NOT_REGISTERED, "There is no node %" PRId32 ".",
                      id);
    revision->broker_id = id;
    revision->current = image_broker_overrides(controller->image, id);
    return true;
}

static bool find_resource(struct revision *revision) {
    if (revision->edit->type == RESOURCE_TOPIC) return find_topic(revision);
    if (revision->edit->type == RESOURCE_BROKER) return find_broker(revision);
    return REFUSE(revision, KAFKA_UNSUPPORTED_VERSION,
                  "The metadata holds no settings for resources of type %d.", revision->edit->type);
}

static bool check_value(struct revision *revision, struct bytes key, struct bytes value) {
    const struct config *config = revision->controller->config;
    if (value.size > MESSAGE_STRING_SIZE_MAX)
        return REFUSE(revision, KAFKA_INVALID_CONFIG, "%.*s would be longer than %d bytes.",
                      BYTES_ARG(key), MESSAGE_STRING_SIZE_MAX);
    struct config_error error;
    if (revision->topic == NULL)
        return config_check_override(config, key, value, &error) ||
               REFUSE(revision, KAFKA_INVALID_REQUEST, "%s", error.text);
    struct topic_config trial = config->topic_defaults;
    return topic_config_set(&trial, key, value, &error) ||
           REFUSE(revision, KAFKA_INVALID_CONFIG, "%s", error.text);
}

/* The ELR is sound only if all nodes agree on min.insync.replicas (KIP-966). */
static bool check_min_isr(struct revision *revision, struct bytes key, struct bytes value) {
    if (revision->topic != NULL || !bytes_equal_string(key, MIN_INSYNC_REPLICAS) ||
        image_feature_level(revision->controller->image, FEATURE_ELR_VERSION) == 0 ||
        (revision->broker_id == WHOLE_CLUSTER && value.data != NULL))
        return true;
    return REFUSE(revision, KAFKA_INVALID_CONFIG,
                  "While %s is on, %s must be set for the whole cluster and for no single broker.",
                  FEATURE_ELR_VERSION, MIN_INSYNC_REPLICAS);
}

static bool check_cordons(struct revision *revision, struct bytes key, struct bytes value) {
    if (revision->topic != NULL || !bytes_equal_string(key, CORDONED_LOG_DIRS)) return true;
    if (revision->broker_id == WHOLE_CLUSTER && value.data != NULL)
        return REFUSE(revision, KAFKA_INVALID_REQUEST, "%s can be set only for one broker.",
                      CORDONED_LOG_DIRS);
    return revision->controller->image->metadata_level >= METADATA_CORDONS ||
           REFUSE(revision, KAFKA_INVALID_CONFIG, "%s needs metadata.version %s or later.",
                  CORDONED_LOG_DIRS, metadata_level_name(METADATA_CORDONS));
}

/* A null value deletes the setting. */
static bool propose(struct revision *revision, struct bytes key, struct bytes value) {
    if (value.data != NULL && !check_value(revision, key, value)) return false;
    if (!check_min_isr(revision, key, value) || !check_cordons(revision, key, value)) return false;
    struct bytes old = override_find(revision->current, key);
    if (old.data == NULL || value.data == NULL ? old.data != value.data : !bytes_equal(old, value))
        *ARENA_PUSH(&revision->arena, revision->records) =
            (struct config_record){revision->edit->type, revision->edit->name, key, value};
    return true;
}

static bool propose_change(struct revision *revision,
                           const struct incremental_alter_configs_request_config *change) {
    if (change->config_operation == EDIT_SET) return propose(revision, change->name, change->value);
    if (change->config_operation == EDIT_DELETE)
        return propose(revision, change->name, (struct bytes){0});
    struct bytes list = override_find(revision->current, change->name);
    if (!config_edit_list(revision->topic != NULL, change->name,
                          change->config_operation == EDIT_APPEND, change->value, &revision->arena,
                          &list))
        return REFUSE(revision, KAFKA_INVALID_CONFIG, "%.*s is not a list.",
                      BYTES_ARG(change->name));
    return propose(revision, change->name, list);
}

static bool is_named(const struct config_edit *edit, struct bytes key) {
    FOR_EACH (change, edit->changes)
        if (bytes_equal(change->name, key)) return true;
    return false;
}

static bool propose_all(struct revision *revision, bool replaces) {
    if (revision->edit->changes.count > SETTINGS_MAX)
        return REFUSE(revision, KAFKA_POLICY_VIOLATION, "At most %d settings can change at once.",
                      SETTINGS_MAX);
    FOR_EACH (change, revision->edit->changes)
        if (!propose_change(revision, change)) return false;
    MAP_FOR_EACH (const struct override, old, revision->current)
        if (replaces && !is_named(revision->edit, old->name) &&
            !propose(revision, old->name, (struct bytes){0}))
            return false;
    return true;
}

static bool changes_setting(const struct revision *revision, struct bytes key) {
    FOR_EACH (record, revision->records)
        if (bytes_equal(record->name, key)) return true;
    return false;
}

static bool check_together(struct revision *revision) {
    if (revision->topic == NULL) return true;
    struct topic_config trial = revision->controller->config->topic_defaults;
    struct config_error error;
    MAP_FOR_EACH (const struct override, old, revision->current)
        if (!changes_setting(revision, old->name))
            topic_config_set(&trial, old->name, old->value, &error);
    FOR_EACH (record, revision->records)
        if (record->value.data != NULL)
            topic_config_set(&trial, record->name, record->value, &error);
    return topic_config_check(&trial, &error) ||
           REFUSE(revision, KAFKA_INVALID_CONFIG, "%s", error.text);
}

static bool check_room(struct revision *revision) {
    size_t count = map_count(revision->current), size = 0;
    MAP_FOR_EACH (const struct override, old, revision->current)
        size += old->name.size + old->value.size;
    FOR_EACH (record, revision->records) {
        struct bytes old = override_find(revision->current, record->name);
        count = count + (record->value.data != NULL) - (old.data != NULL);
        if (record->value.data != NULL) size += record->name.size + record->value.size;
        if (old.data != NULL) size -= record->name.size + old.size;
    }
    return (count <= SETTINGS_MAX && size <= SETTINGS_SIZE_MAX) ||
           REFUSE(revision, KAFKA_POLICY_VIOLATION,
                  "A resource can have at most %d settings, of %d bytes in all.", SETTINGS_MAX,
                  SETTINGS_SIZE_MAX);
}

/* Under another min.insync.replicas a leader's watermark may move again, and leave the ELR behind.
 * Without a leader it cannot, and there the ELR is kept: it is the only way back that loses
 * nothing. These records are safe on their own, so they may take several batches. */
static void clear_elr(struct controller *controller, const struct image_topic *topic) {
    for (size_t i = 0; i < topic->partitions.count; i++) {
        const struct image_partition *partition = &topic->partitions.items[i];
        if (partition->leader == NO_LEADER || partition->elr.count == 0) continue;
        struct partition_change_record record = partition_change_record_default();
        record.topic_id = topic->id;
        record.partition_id = (int32_t)i;
        record.eligible_leader_replicas.is_null = false;
        journal_write(controller, &partition_change_record_schema, &record);
        journal_flush_if_full(controller);
    }
}

static void clear_affected_elrs(const struct revision *revision) {
    struct controller *controller = revision->controller;
    if (revision->topic != NULL) {
        clear_elr(controller, revision->topic);
        return;
    }
    MAP_FOR_EACH (const struct image_topic, topic, &controller->image->topics)
        if (override_find(&topic->overrides, bytes_of_string(MIN_INSYNC_REPLICAS)).data == NULL)
            clear_elr(controller, topic);
}

/* A value that klamm does not know could be a password. */
static void log_record(const struct revision *revision, const struct config_record *record) {
    struct env *env = revision->controller->env;
    const char *kind = revision->topic != NULL                ? "topic "
                       : revision->broker_id != WHOLE_CLUSTER ? "node "
                                                              : "the cluster";
    const char *futility = revision->topic == NULL ? config_override_futility(record->name) : NULL;
    if (record->value.data == NULL)
        log_info(env, "Deleting %.*s of %s%.*s.", BYTES_ARG(record->name), kind,
                 BYTES_ARG(record->resource_name));
    else if (futility != NULL)
        log_warn(env, "Setting %.*s for %s%.*s, which has no effect: %s.", BYTES_ARG(record->name),
                 kind, BYTES_ARG(record->resource_name), futility);
    else
        log_info(env, "Setting %.*s of %s%.*s to %.*s.", BYTES_ARG(record->name), kind,
                 BYTES_ARG(record->resource_name),
                 BYTES_ARG(config_key_is_secret(record->name) ? bytes_of_string("[hidden]")
                                                              : record->value));
}

/* True if an election may have become possible. */
static bool write_records(const struct revision *revision) {
    if (changes_setting(revision, bytes_of_string(MIN_INSYNC_REPLICAS)))
        clear_affected_elrs(revision);
    FOR_EACH (record, revision->records) {
        log_record(revision, record);
        journal_write(revision->controller, &config_record_schema, record);
    }
    journal_flush_if_full(revision->controller);
    return changes_setting(revision, bytes_of_string("unclean.leader.election.enable"));
}

const void *controller_fail_alter_configs(struct request *request, enum kafka_error error) {
    struct config_edits edits = config_edits_read(request);
    FOR_EACH (edit, edits)
        *edit = (struct config_edit){edit->type, edit->name, .error = (int16_t)error};
    return config_edits_response(&edits, &request->arena);
}

static const void *decide(struct controller *controller, struct call *call) {
    struct config_edits edits = config_edits_read(call->request);
    bool needs_sweep = false;
    FOR_EACH (edit, edits) {
        struct revision revision = {controller, edit, &call->request->arena,
                                    .arena = {.env = controller->env}};
        if (edit->error == KAFKA_NONE && find_resource(&revision) &&
            propose_all(&revision, edits.replaces) && check_together(&revision) &&
            check_room(&revision) && !edits.validate_only)
            needs_sweep |= write_records(&revision);
        arena_free(&revision.arena);
    }
    if (needs_sweep) sweep_start(controller, -1, "unclean.leader.election.enable has changed");
    return config_edits_response(&edits, &call->request->arena);
}

void controller_handle_alter_configs(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_alter_configs};
    controller_submit(controller, request, &handler, 0);
}
