#include "replica/assignment.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "protocol/messages/assign_replicas_to_dirs.h"
#include "replica/homes.h"

enum { ASSIGNMENTS_PER_REQUEST_MAX = 2000 };

/* What `misassigned` holds. */
struct assignment {
    struct partition_key key;
    bool ends_loss; /* It was last sent while the metadata showed the replica as lost. */
};

static const struct image_partition *assignment_state(const struct replicas *replicas,
                                                      struct partition_key key) {
    return image_partition(image_topic_by_id(replicas->image, key.topic_id), key.index);
}

static bool state_shows_lost(const struct replicas *replicas, const struct image_partition *state) {
    return uuid_equal(image_replica_directory(state, replicas->config->node_id), DIRECTORY_LOST);
}

/* False if there is nothing to tell. */
static bool assignment_is_due(const struct replicas *replicas, struct partition_key key,
                              struct uuid *directory) {
    const struct image_partition *state = assignment_state(replicas, key);
    if (state == NULL || !ids_contain(&state->replicas, replicas->config->node_id)) return false;
    *directory = homes_directory(replicas, key);
    /* The controller may have ended the loss that the metadata shows. So a replica that is lost
     * again first sees its return through, or it would take the old loss for the new one. */
    const struct assignment *sent = map_get(&replicas->misassigned, BYTES_OF(key));
    const struct partition *partition = replicas_find(replicas, key);
    if (sent != NULL && sent->ends_loss && partition != NULL && state_shows_lost(replicas, state)) {
        if (partition->is_lost) PROBE(replicas->env, "replica-lost-again");
        *directory = log_dir_of(partition->log)->id;
    }
    return !uuid_equal(*directory, image_replica_directory(state, replicas->config->node_id));
}

void assignment_check(struct replicas *replicas, struct partition_key key) {
    struct uuid directory;
    if (!assignment_is_due(replicas, key, &directory) ||
        map_get(&replicas->misassigned, BYTES_OF(key)) != NULL)
        return;
    struct assignment *assignment = MEMORY_NEW(replicas->env, struct assignment);
    *assignment = (struct assignment){.key = key};
    map_put(&replicas->misassigned, BYTES_OF(key), assignment);
    signal_raise(&replicas->assignment_due);
}

void assignment_set_lost(struct partition *partition, bool is_lost) {
    partition->is_lost = is_lost;
    assignment_check(partition->replicas, partition->key);
}

bool assignment_is_committed(const struct partition *partition) {
    struct uuid directory;
    /* Until it shows our registration, it may lack what an earlier process asked for. */
    return partition->replicas->broker_epoch >= 0 &&
           !assignment_is_due(partition->replicas, partition->key, &directory);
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
        struct assignment *assignment = map_cursor_value(replicas->misassigned.entries.first);
        struct partition_key key = assignment->key;
        struct uuid directory;
        bool is_due = assignment_is_due(replicas, key, &directory);
        map_remove(&replicas->misassigned, BYTES_OF(key));
        if (is_due) {
            assignment->ends_loss = state_shows_lost(replicas, assignment_state(replicas, key));
            request_add(&request, &arena, directory, key);
            map_put(&replicas->misassigned, BYTES_OF(key), assignment);
        } else {
            memory_free(task->env, assignment);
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
