#include "replica/replicas.h"

#include "base/probe.h"
#include "replica/assignment.h"
#include "replica/fetcher.h"
#include "replica/isr.h"

void replicas_init(struct replicas *replicas) {
    replicas->broker_epoch = -1;
    replicas->partitions.env = replicas->fetchers.env = replicas->misassigned.env = replicas->env;
    fetch_sessions_init(&replicas->sessions, replicas->env,
                        (size_t)replicas->config->max_incremental_fetch_session_cache_slots);
}

struct partition *replicas_find(const struct replicas *replicas, struct partition_key key) {
    return map_get(&replicas->partitions, BYTES_OF(key));
}

/* The partition's topic, if the image puts one of its replicas here. */
static const struct image_topic *replicas_assigned(const struct replicas *replicas,
                                                   struct partition_key key) {
    const struct image_topic *topic = image_topic_by_id(replicas->image, key.topic_id);
    const struct image_partition *state = image_partition(topic, key.index);
    return state != NULL && ids_contain(&state->replicas, replicas->config->node_id) ? topic : NULL;
}

static void replicas_request_housekeeping(struct replicas *replicas) {
    replicas->housekeeping = true;
    signal_raise(&replicas->housekeeping_due);
}

static void replicas_retire(struct replicas *replicas, struct partition *partition) {
    map_remove(&replicas->partitions, BYTES_OF(partition->key));
    partition_retire(partition);
    list_push(&replicas->retired, &partition->retired_link);
    replicas_request_housekeeping(replicas);
}

/* Changes of role happen here and now. Only what needs the disk is left to housekeeping. */
static void replicas_reconcile(struct replicas *replicas, struct partition_key key) {
    const struct image_topic *topic = replicas_assigned(replicas, key);
    struct partition *partition = replicas_find(replicas, key);
    if (topic == NULL) {
        if (partition != NULL) replicas_retire(replicas, partition);
        return;
    }
    if (partition == NULL) {
        struct log *log = log_dir_find(replicas->log_dir, topic->name, key.index);
        if (log == NULL || log->owner != NULL || !uuid_equal(log->topic_id, key.topic_id)) {
            *ARRAY_PUSH(replicas->env, replicas->missing) = key;
            replicas_request_housekeeping(replicas);
            return;
        }
        partition = partition_create(replicas, log);
        map_put(&replicas->partitions, BYTES_OF(key), partition);
    }
    partition_apply_metadata(partition);
    assignment_check(replicas, key);
}

static void replicas_reconcile_topic(struct replicas *replicas, const struct image_topic *topic) {
    for (size_t i = 0; topic != NULL && i < topic->partitions.count; i++)
        replicas_reconcile(replicas, (struct partition_key){topic->id, (int32_t)i});
}

static void replicas_reconcile_all(struct replicas *replicas) {
    MAP_FOR_EACH (struct partition, partition, &replicas->partitions)
        if (replicas_assigned(replicas, partition->key) == NULL)
            replicas_retire(replicas, partition);
    MAP_FOR_EACH (const struct image_topic, topic, &replicas->image->topics)
        replicas_reconcile_topic(replicas, topic);
}

void replicas_on_change(struct replicas *replicas, const struct image_change *change) {
    if (replicas->broker_epoch < 0 || replicas->stopped) return;
    switch (change->kind) {
    case IMAGE_OTHER: break;
    case IMAGE_PARTITION:
        replicas_reconcile(replicas, (struct partition_key){change->topic_id, change->partition});
        break;
    case IMAGE_TOPIC_CONFIG:
        replicas_reconcile_topic(replicas, image_topic_by_id(replicas->image, change->topic_id));
        break;
    case IMAGE_TOPIC_REMOVED:
        MAP_FOR_EACH (struct partition, partition, &replicas->partitions)
            if (uuid_equal(partition->key.topic_id, change->topic_id))
                replicas_retire(replicas, partition);
        break;
    case IMAGE_BROKER_CONFIG:
        if (change->broker_id == replicas->config->node_id) replicas_reconcile_all(replicas);
        break;
    case IMAGE_EVERYTHING: replicas_reconcile_all(replicas); break;
    }
}

/* Housekeeping: one task, so that two operations on one directory name never overlap. */

/* A log that the metadata does not know is kept: it could be the last copy of something. */
static void replicas_set_strays_aside(struct task *task, struct replicas *replicas) {
    LIST_FOR_EACH (struct log, log, &replicas->log_dir->logs, link) {
        struct partition_key key = {log->topic_id, log->partition};
        const struct image_topic *topic = replicas_assigned(replicas, key);
        if (log->owner != NULL || (topic != NULL && strcmp(topic->name, log->topic) == 0)) continue;
        if (image_partition(image_topic_by_id(replicas->image, key.topic_id), key.index) != NULL &&
            topic == NULL) {
            PROBE(task->env, "replica-moved-while-away");
            log_info(task->env, "%s-%d: deleting this replica, which has moved to other brokers",
                     log->topic, log->partition);
            log_dir_delete(task, replicas->log_dir, log);
            continue;
        }
        PROBE(task->env, "stray-log");
        log_warn(task->env,
                 "%s-%d (topic id %s) does not belong on this broker; most likely its topic was "
                 "deleted while the broker was away. Its directory gets the suffix -stray, and "
                 "you may remove it.",
                 log->topic, log->partition, uuid_format(log->topic_id).text);
        log_dir_set_aside(task, replicas->log_dir, log);
    }
}

static void replicas_delete_log(struct task *task, struct replicas *replicas,
                                struct partition *partition) {
    struct log *log = partition->log;
    partition_free(task, partition);
    log_info(task->env, "%s-%d: deleting this replica", log->topic, log->partition);
    log_dir_delete(task, replicas->log_dir, log);
}

static void replicas_create_log(struct task *task, struct replicas *replicas,
                                struct partition_key key) {
    const struct image_topic *topic = replicas_assigned(replicas, key);
    if (topic == NULL || replicas_find(replicas, key) != NULL) return;

    struct log *log = log_dir_find(replicas->log_dir, topic->name, key.index);
    if (log == NULL) {
        struct topic_config config = image_topic_config(replicas->image, topic, replicas->config);
        char *name = string_copy(task->env, bytes_of_string(topic->name));
        log = log_dir_create(task, replicas->log_dir, name, key.index, key.topic_id, &config);
        memory_free(task->env, name);
        if (log == NULL || replicas->stopped) return;
        if (replicas_assigned(replicas, key) == NULL) {
            log_dir_delete(task, replicas->log_dir, log);
            return;
        }
    } else if (!uuid_equal(log->topic_id, key.topic_id)) {
        replicas->may_have_strays = true;
    }
    replicas_reconcile(replicas, key);
}

static void replicas_keep_house(struct task *task, void *argument) {
    struct replicas *replicas = argument;
    size_t next_missing = 0;
    while (!task_is_cancelled(task)) {
        /* A new log may need the name of one that is on its way out, so those go first. */
        if (replicas->retired.count > 0) {
            replicas_delete_log(task, replicas,
                                LIST_POP(&replicas->retired, struct partition, retired_link));
        } else if (replicas->may_have_strays) {
            replicas->may_have_strays = false;
            replicas_set_strays_aside(task, replicas);
        } else if (next_missing < replicas->missing.count) {
            replicas_create_log(task, replicas, replicas->missing.items[next_missing++]);
        } else {
            ARRAY_FREE(task->env, replicas->missing);
            next_missing = 0;
            replicas->housekeeping = false;
            signal_raise(&replicas->settled);
            signal_wait(task, &replicas->housekeeping_due, FOREVER);
            continue;
        }
        task_yield(task);
    }
}

void replicas_start(struct replicas *replicas, int64_t broker_epoch) {
    if (replicas->broker_epoch < 0) {
        replicas->may_have_strays = replicas->housekeeping = true;
        task_spawn(replicas->env, &replicas->tasks, replicas_keep_house, replicas);
        task_spawn(replicas->env, &replicas->tasks, isr_send_proposals, replicas);
        task_spawn(replicas->env, &replicas->tasks, assignment_send, replicas);
        log_dir_start_upkeep(replicas->log_dir);
    }
    replicas->broker_epoch = broker_epoch;
    replicas_reconcile_all(replicas);
}

void replicas_stop(struct replicas *replicas) {
    replicas->stopped = true;
    task_group_cancel(&replicas->tasks);
    MAP_FOR_EACH (struct partition, partition, &replicas->partitions) partition_retire(partition);
}

void replicas_free(struct task *task, struct replicas *replicas) {
    task_group_join(task, &replicas->tasks);
    MAP_FOR_EACH (struct partition, partition, &replicas->partitions)
        partition_free(task, partition);
    while (replicas->retired.count > 0)
        replicas_delete_log(task, replicas,
                            LIST_POP(&replicas->retired, struct partition, retired_link));
    map_free(&replicas->partitions);
    map_free(&replicas->fetchers);
    MAP_FOR_EACH (struct partition_key, key, &replicas->misassigned) memory_free(task->env, key);
    map_free(&replicas->misassigned);
    ARRAY_FREE(replicas->env, replicas->missing);
    fetch_sessions_free(&replicas->sessions);
}

bool replicas_refuse_if_too_wide(struct request *request, size_t partition_count) {
    if (partition_count <= REQUEST_PARTITIONS_MAX) return false;
    request_refuse(request, "its %s names more than %d partitions", request->api->name,
                   REQUEST_PARTITIONS_MAX);
    return true;
}
