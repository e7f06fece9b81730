/* DescribeLogDirs and AlterReplicaLogDirs: the broker's directories, and the replicas in them. */
#include "node/parts.h"

#include "config/cordon.h"
#include "log/names.h"
#include "protocol/messages/alter_replica_log_dirs.h"
#include "protocol/messages/describe_log_dirs.h"
#include "replica/moves.h"

/* Describing */

struct listing {
    const struct node *node;
    struct arena *arena;
    struct log_dir *dir;
    struct describe_log_dirs_response_result *result;
    struct map listed; /* By struct partition_key. */
};

static void list_replica(struct listing *listing, const struct image_topic *topic, int32_t index) {
    const struct partition_key key = {topic->id, index};
    struct partition *partition = replicas_find(&listing->node->replicas, key);
    struct log *log = log_dir_find(listing->dir, topic->name, index);
    if (log == NULL || !uuid_equal(log->topic_id, topic->id) ||
        map_put(&listing->listed, BYTES_OF(key), log) != NULL)
        return;

    struct describe_log_dirs_response_topic_array *topics = &listing->result->topics;
    struct bytes name = bytes_of_string(topic->name);
    if (topics->count == 0 || !bytes_equal(ARRAY_LAST(*topics).name, name))
        describe_log_dirs_response_topic_add(listing->arena, topics)->name = name;
    struct describe_log_dirs_response_partition *out =
        describe_log_dirs_response_partition_add(listing->arena, &ARRAY_LAST(*topics).partitions);
    out->partition_index = index;
    out->partition_size = (int64_t)log_size(log);
    /* A tool takes a move for done when the replica is in its target alone, and serves there. */
    out->is_future_key =
        log->is_future ||
        (partition == NULL && moves_target(&listing->node->replicas, key) == listing->dir);
    if (log->is_future && partition != NULL)
        out->offset_lag = MAX(partition->log->written_end - log->written_end, 0);
}

static void list_replicas(const struct node *node, struct request *request, struct log_dir *dir,
                          struct describe_log_dirs_response_result *result) {
    const struct describe_log_dirs_request *body = request->body;
    struct listing listing = {node, &request->arena, dir, result, {.env = node->env}};
    FOR_EACH (asked, body->topics) {
        const struct image_topic *topic = image_topic_by_name(node->image, asked->topic);
        if (topic == NULL) continue;
        FOR_EACH (index, asked->partitions) list_replica(&listing, topic, *index);
    }
    if (body->topics.is_null) {
        MAP_FOR_EACH (const struct image_topic, topic, &node->image->topics)
            for (size_t i = 0; i < topic->partitions.count; i++)
                list_replica(&listing, topic, (int32_t)i);
    }
    map_free(&listing.listed);
}

static void describe_space(struct task *task, const struct log_dir *dir,
                           struct describe_log_dirs_response_result *result) {
    result->log_dir = bytes_of_string(dir->volume.path);
    if (dir->volume.is_offline) return;
    struct io_result space =
        task_await(task, (struct io_op){.kind = IO_FREE_SPACE, .path = {dir->volume.path}});
    if (space.status != STATUS_OK) return;
    result->total_bytes = (int64_t)MIN(space.capacity, (uint64_t)INT64_MAX);
    result->usable_bytes = (int64_t)MIN(space.size, (uint64_t)INT64_MAX);
}

static void describe_in_task(struct task *task, struct node *node, struct request *request) {
    struct describe_log_dirs_response response = describe_log_dirs_response_default();
    FOR_EACH (dir, node->log_dirs)
        describe_space(task, *dir,
                       describe_log_dirs_response_result_add(&request->arena, &response.results));
    /* With no wait between them, so that a replica that moves is not missed. */
    for (size_t i = 0; i < node->log_dirs.count; i++) {
        struct describe_log_dirs_response_result *result = &response.results.items[i];
        result->is_cordoned =
            config_is_cordoned(node->config, node->log_dirs.items[i]->volume.path);
        if (node->log_dirs.items[i]->volume.is_offline) {
            result->error_code = KAFKA_KAFKA_STORAGE_ERROR;
        } else {
            list_replicas(node, request, node->log_dirs.items[i], result);
        }
    }
    request_reply(request, &response);
}

void node_handle_describe_log_dirs(struct node *node, struct request *request) {
    node_handle_in_task(node, request, describe_in_task);
}

/* Altering */

/* The checks come in Kafka's order. */
static enum kafka_error alter_replica(struct node *node, struct bytes path, struct bytes name,
                                      int32_t index) {
    if (!future_name_fits(name, index)) return KAFKA_INVALID_TOPIC_EXCEPTION;
    struct log_dir *dir = log_dirs_by_path(&node->log_dirs, path);
    if (dir == NULL) return KAFKA_LOG_DIR_NOT_FOUND;
    if (dir->volume.is_offline) return KAFKA_KAFKA_STORAGE_ERROR;
    if (config_is_cordoned(node->config, dir->volume.path)) return KAFKA_INVALID_REPLICA_ASSIGNMENT;
    const struct image_topic *topic = image_topic_by_name(node->image, name);
    if (image_partition(topic, index) == NULL) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    struct partition_key key = {topic->id, index};
    if (map_get(&node->replicas.stranded, BYTES_OF(key)) != NULL) return KAFKA_KAFKA_STORAGE_ERROR;

    /* A replica that a reassignment has yet to bring will be made there. */
    moves_request(&node->replicas, key, dir);
    return replicas_find(&node->replicas, key) != NULL ? KAFKA_NONE : KAFKA_REPLICA_NOT_AVAILABLE;
}

static void alter_in_task(struct task *task, struct node *node, struct request *request) {
    const struct alter_replica_log_dirs_request *body = request->body;
    struct arena *arena = &request->arena;
    struct alter_replica_log_dirs_response response = alter_replica_log_dirs_response_default();
    FOR_EACH (dir, body->dirs) {
        FOR_EACH (topic, dir->topics) {
            if (topic->partitions.count == 0) continue;
            struct alter_replica_log_dirs_response_result *result =
                alter_replica_log_dirs_response_result_add(arena, &response.results);
            result->topic_name = topic->name;
            FOR_EACH (index, topic->partitions) {
                enum kafka_error error = alter_replica(node, dir->path, topic->name, *index);
                *ARENA_PUSH(arena, result->partitions) =
                    (struct alter_replica_log_dirs_response_partition){*index, (int16_t)error};
            }
        }
    }
    /* Once its future log exists, a move shows in DescribeLogDirs and outlasts a restart. */
    if (!replicas_are_settled(&node->replicas))
        signal_wait(task, &node->replicas.settled, node->config->request_timeout_ms);
    request_reply(request, &response);
}

void node_handle_alter_replica_log_dirs(struct node *node, struct request *request) {
    const struct alter_replica_log_dirs_request *body = request->body;
    size_t count = 0;
    FOR_EACH (dir, body->dirs)
        FOR_EACH (topic, dir->topics) count += topic->partitions.count;
    if (!replicas_refuse_if_too_wide(request, count))
        node_handle_in_task(node, request, alter_in_task);
}
