#include "replica/assignment.h"

#include "metadata/directories.h"
#include "protocol/messages/assign_replicas_to_dirs.h"
#include "replica/homes.h"

enum { ASSIGNMENTS_PER_REQUEST_MAX = 2000 };

/* False if there is nothing to tell. */
static bool assignment_is_due(const struct replicas *replicas, struct partition_key key,
                              struct uuid *directory) {
    const struct image_partition *state =
        image_partition(image_topic_by_id(replicas->image, key.topic_id), key.index);
    if (state == NULL || !ids_contain(&state->replicas, replicas->config->node_id)) return false;
    *directory = homes_directory(replicas, key);
    return !uuid_equal(*directory, image_replica_directory(state, replicas->config->node_id));
}

void assignment_check(struct replicas *replicas, struct partition_key key) {
    struct uuid directory;
    if (!assignment_is_due(replicas, key, &directory) ||
        map_get(&replicas->misassigned, BYTES_OF(key)) != NULL)
        return;
    struct partition_key *copy = MEMORY_NEW(replicas->env, struct partition_key);
    *copy = key;
    map_put(&replicas->misassigned, BYTES_OF(key), copy);
    signal_raise(&replicas->assignment_due);
}

void assignment_set_lost(struct partition *partition, bool is_lost) {
    partition->is_lost = is_lost;
    assignment_check(partition->replicas, partition->key);
}

bool assignment_is_committed(const struct partition *partition) {
    struct uuid directory;
    return !assignment_is_due(partition->replicas, partition->key, &directory);
}

static void request_add(struct assign_replicas_to_dirs_request *request, struct arena *arena,
                        struct uuid directory, struct partition_key key) {
    struct assign_replicas_to_dirs_request_topic_array *topics = NULL;
    FOR_EACH (listed, request->directories)
        if (uuid_equal(listed->id, directory)) topics = &listed->topics;
    if (topics == NULL) {
        assign_replicas_to_dirs_request_directory_add(arena, &request->directories)->id = directory;
        topics = &ARRAY_LAST(request->directories).topics;
    }
    if (topics->count == 0 || !uuid_equal(ARRAY_LAST(*topics).topic_id, key.topic_id))
        assign_replicas_to_dirs_request_topic_add(arena, topics)->topic_id = key.topic_id;
    ARENA_PUSH(arena, ARRAY_LAST(*topics).partitions)->partition_index = key.index;
}

/* The answer is of no interest: a replica stays on the list until the metadata is right. Those that
 * are sent go to its end, so that none can hold up the others. */
static void assignments_exchange(struct task *task, struct replicas *replicas,
                                 struct controller_channel *channel) {
    struct arena arena = {.env = task->env};
    struct assign_replicas_to_dirs_request request = {replicas->config->node_id,
                                                      replicas->broker_epoch};
    size_t left = MIN(map_count(&replicas->misassigned), (size_t)ASSIGNMENTS_PER_REQUEST_MAX);
    for (; left > 0; left--) {
        struct partition_key *key = map_cursor_value(replicas->misassigned.entries.first);
        map_remove(&replicas->misassigned, BYTES_OF(*key));
        struct uuid directory;
        if (assignment_is_due(replicas, *key, &directory)) {
            request_add(&request, &arena, directory, *key);
            map_put(&replicas->misassigned, BYTES_OF(*key), key);
        } else {
            memory_free(task->env, key);
        }
    }
    struct rpc rpc = {&assign_replicas_to_dirs_api, 0, &request,
                      replicas->config->broker_session_timeout_ms};
    if (request.directories.count > 0) controller_call(task, channel, &rpc);
    rpc_release(&rpc);
    arena_free(&arena);
}

void assignment_send(struct task *task, void *argument) {
    struct replicas *replicas = argument;
    struct controller_channel channel = {.link = replicas->controller};
    while (!task_is_cancelled(task)) {
        if (map_count(&replicas->misassigned) == 0) {
            controller_channel_close(&channel); /* An idle connection could die unnoticed. */
            signal_wait(task, &replicas->assignment_due, FOREVER);
        } else {
            assignments_exchange(task, replicas, &channel);
            controller_back_off(task, &channel);
        }
    }
    controller_channel_close(&channel);
}
