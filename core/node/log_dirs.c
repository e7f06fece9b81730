/* DescribeLogDirs: the broker's one directory, and the size of the replicas in it. */
#include "node/parts.h"

#include "protocol/messages/describe_log_dirs.h"
#include "replica/partition.h"

struct listing {
    const struct replicas *replicas;
    struct arena *arena;
    struct describe_log_dirs_response_result *result;
    struct map listed; /* By struct partition_key. */
};

static void list_replica(struct listing *listing, const struct image_topic *topic, int32_t index) {
    const struct partition_key key = {topic->id, index};
    struct partition *partition = replicas_find(listing->replicas, key);
    if (partition == NULL || map_put(&listing->listed, BYTES_OF(key), partition) != NULL) return;

    struct describe_log_dirs_response_topic_array *topics = &listing->result->topics;
    struct bytes name = bytes_of_string(topic->name);
    if (topics->count == 0 || !bytes_equal(ARRAY_LAST(*topics).name, name))
        describe_log_dirs_response_topic_add(listing->arena, topics)->name = name;
    struct describe_log_dirs_response_partition *out =
        describe_log_dirs_response_partition_add(listing->arena, &ARRAY_LAST(*topics).partitions);
    out->partition_index = index;
    out->partition_size = (int64_t)log_size(partition->log);
}

static void list_replicas(const struct node *node, struct request *request,
                          struct describe_log_dirs_response_result *result) {
    const struct describe_log_dirs_request *body = request->body;
    struct listing listing = {&node->replicas, &request->arena, result, {.env = node->env}};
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

static void describe_in_task(struct task *task, struct node *node, struct request *request) {
    const char *directory = node->config->log_dir;
    struct describe_log_dirs_response response = describe_log_dirs_response_default();
    struct describe_log_dirs_response_result *result =
        describe_log_dirs_response_result_add(&request->arena, &response.results);
    result->log_dir = bytes_of_string(directory);

    struct io_result space =
        task_await(task, (struct io_op){.kind = IO_FREE_SPACE, .path = {directory}});
    if (space.status == STATUS_OK) {
        result->total_bytes = (int64_t)MIN(space.capacity, (uint64_t)INT64_MAX);
        result->usable_bytes = (int64_t)MIN(space.size, (uint64_t)INT64_MAX);
    }
    list_replicas(node, request, result);
    request_reply(request, &response);
}

void node_handle_describe_log_dirs(struct node *node, struct request *request) {
    node_handle_in_task(node, request, describe_in_task);
}
