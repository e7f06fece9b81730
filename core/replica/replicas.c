#include "replica/replicas.h"

#include "base/probe.h"
#include "metadata/topic_name.h"
#include "replica/assignment.h"
#include "replica/fetcher.h"
#include "replica/homes.h"
#include "replica/isr.h"
#include "replica/moves.h"
#include "replica/syncing.h"

enum { CREATIONS_AT_ONCE_MAX = 16 };

void replicas_init(struct replicas *replicas) {
    replicas->broker_epoch = -1;
    replicas->traffic.env = replicas->env;
    replicas->partitions.env = replicas->fetchers.env = replicas->misassigned.env = replicas->env;
    replicas->stranded.env = replicas->moves.env = replicas->synced_topics.env = replicas->env;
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

void replicas_request_housekeeping(struct replicas *replicas) {
    replicas->housekeeping = true;
    signal_raise(&replicas->housekeeping_due);
}

static void replicas_retire(struct replicas *replicas, struct partition *partition) {
    map_remove(&replicas->partitions, BYTES_OF(partition->key));
    partition_retire(partition);
    list_push(&replicas->retired, &partition->retired_link);
    replicas->moves_have_changed |= moves_target(replicas, partition->key) != NULL;
    replicas_request_housekeeping(replicas);
}

/* NULL if the replica has no log that it can use, yet or at all. */
static struct partition *replicas_adopt(struct replicas *replicas, const struct image_topic *topic,
                                        struct partition_key key) {
    if (map_get(&replicas->stranded, BYTES_OF(key)) != NULL) return NULL;
    struct log *log = log_dirs_find(replicas->log_dirs, topic->name, key.index, key.topic_id);
    if (log == NULL || log->owner != NULL) {
        if (log == NULL && !homes_may_create(replicas, key)) return NULL;
        *ARRAY_PUSH(replicas->env, replicas->missing) = key;
        replicas_request_housekeeping(replicas);
        return NULL;
    }
    if (log_dir_of(log)->volume.is_offline) {
        homes_strand(replicas, key, log_dir_of(log)->id);
        return NULL;
    }
    struct partition *partition = partition_create(replicas, log);
    map_put(&replicas->partitions, BYTES_OF(key), partition);
    return partition;
}

/* Changes of role happen here and now. Only what needs the disk is left to housekeeping. */
static void replicas_reconcile(struct replicas *replicas, struct partition_key key) {
    const struct image_topic *topic = replicas_assigned(replicas, key);
    struct partition *partition = replicas_find(replicas, key);
    if (topic == NULL) {
        if (partition != NULL) replicas_retire(replicas, partition);
        homes_forget(replicas, key);
        return;
    }
    if (partition == NULL) partition = replicas_adopt(replicas, topic, key);
    if (partition != NULL) partition_apply_metadata(partition);
    assignment_check(replicas, key);
}

static void replicas_reconcile_topic(struct replicas *replicas, const struct image_topic *topic) {
    for (size_t i = 0; topic != NULL && i < topic->partitions.count; i++)
        replicas_reconcile(replicas, (struct partition_key){topic->id, (int32_t)i});
}

static void replicas_note_topic(struct replicas *replicas, struct uuid topic_id) {
    if (!syncing_note_topic(replicas, topic_id)) return;
    MAP_FOR_EACH (const struct image_topic, topic, &replicas->image->topics)
        if (topic_is_internal(bytes_of_string(topic->name)))
            replicas_reconcile_topic(replicas, topic);
}

static void replicas_reconcile_all(struct replicas *replicas) {
    syncing_note_all_topics(replicas);
    MAP_FOR_EACH (struct partition, partition, &replicas->partitions)
        if (replicas_assigned(replicas, partition->key) == NULL)
            replicas_retire(replicas, partition);
    MAP_FOR_EACH (const struct image_topic, topic, &replicas->image->topics)
        replicas_reconcile_topic(replicas, topic);
}

void replicas_on_change(struct replicas *replicas, const struct image_change *change) {
    if (replicas->broker_epoch < 0 || replicas->stopped) return;
    switch (change->kind) {
    case IMAGE_OTHER: replicas->sessions.rules_version += change->touches_acls; break;
    case IMAGE_PARTITION:
        replicas_reconcile(replicas, (struct partition_key){change->topic_id, change->partition});
        break;
    case IMAGE_TOPIC_CONFIG:
        replicas_note_topic(replicas, change->topic_id);
        replicas_reconcile_topic(replicas, image_topic_by_id(replicas->image, change->topic_id));
        break;
    case IMAGE_TOPIC_REMOVED:
        for (int32_t i = 0; i < change->partition_count; i++) {
            struct partition *partition =
                replicas_find(replicas, (struct partition_key){change->topic_id, i});
            if (partition != NULL) replicas_retire(replicas, partition);
        }
        replicas_note_topic(replicas, change->topic_id);
        break;
    case IMAGE_BROKER_CONFIG:
        if (change->broker_id == replicas->config->node_id) replicas_reconcile_all(replicas);
        break;
    case IMAGE_EVERYTHING: replicas_reconcile_all(replicas); break;
    }
}

/* Gives up the replicas in a directory that has failed, and makes those that waited for room. */
static void replicas_watch_directories(struct task *task, void *argument) {
    struct replicas *replicas = argument;
    replicas->log_dirs->changed = &replicas->directories_changed;
    for (uint64_t seen = 0; !task_is_cancelled(task);) {
        if (seen == replicas->log_dirs->changes) {
            signal_wait(task, &replicas->directories_changed, FOREVER);
            continue;
        }
        seen = replicas->log_dirs->changes;
        MAP_FOR_EACH (struct partition, partition, &replicas->partitions) {
            const struct log_dir *dir = log_dir_of(partition->log);
            if (!dir->volume.is_offline) continue;
            if (partition->role == ROLE_LEADER) PROBE(task->env, "leader-lost-its-directory");
            if (!BUG(task->env, "recreate-offline-replica"))
                homes_strand(replicas, partition->key, dir->id);
            replicas_retire(replicas, partition);
        }
        replicas_reconcile_all(replicas);
        if (replicas->observer.directories_changed != NULL)
            replicas->observer.directories_changed(replicas->observer.context);
    }
}

/* Housekeeping: one task, so that two operations on one directory name never overlap. */

/* A log of one of our replicas that the replica does not use: the trace of a move. */
static void replicas_settle_spare(struct task *task, struct replicas *replicas, struct log *log) {
    struct partition_key key = {log->topic_id, log->partition};
    bool has_other = replicas_find(replicas, key) != NULL;
    if (log->is_future ? moves_resume(replicas, log) : !has_other) return;
    PROBE(task->env, "spare-log");
    if (log->is_future && has_other) {
        log_dir_delete(task, log_dir_of(log), log);
    } else {
        log_dir_set_aside(task, log_dir_of(log), log);
    }
}

/* A log that the metadata does not know is kept: it could be the last copy of something. */
static void replicas_set_strays_aside(struct task *task, struct replicas *replicas,
                                      struct log_dir *dir) {
    LIST_FOR_EACH (struct log, log, &dir->logs, link) {
        if (log->owner != NULL || dir->volume.is_offline || replicas->stopped) continue;
        struct partition_key key = {log->topic_id, log->partition};
        const struct image_topic *topic = replicas_assigned(replicas, key);
        if (topic != NULL && strcmp(topic->name, log->topic) == 0) {
            replicas_settle_spare(task, replicas, log);
            continue;
        }
        if (image_partition(image_topic_by_id(replicas->image, key.topic_id), key.index) != NULL &&
            topic == NULL) {
            PROBE(task->env, "replica-moved-while-away");
            log_info(task->env, "%s-%d: deleting this replica, which has moved to other brokers",
                     log->topic, log->partition);
            log_dir_delete(task, dir, log);
            continue;
        }
        PROBE(task->env, "stray-log");
        log_warn(task->env,
                 "%s-%d (topic id %s) does not belong on this broker; most likely its topic was "
                 "deleted while the broker was away. Its directory gets the suffix -stray, and "
                 "you may remove it.",
                 log->topic, log->partition, uuid_format(log->topic_id).text);
        log_dir_set_aside(task, dir, log);
    }
}

static void replicas_delete_log(struct task *task, struct partition *partition) {
    struct log *log = partition->log;
    partition_free(task, partition);
    if (!log_dir_of(log)->volume.is_offline)
        log_info(task->env, "%s-%d: deleting this replica", log->topic, log->partition);
    log_dir_delete(task, log_dir_of(log), log);
}

void replicas_take_back(struct task *task, struct replicas *replicas, struct log *log) {
    struct partition_key key = {log->topic_id, log->partition};
    if (replicas_assigned(replicas, key) == NULL) {
        log_dir_delete(task, log_dir_of(log), log);
        return;
    }
    log->owner = NULL;
    if (!replicas->stopped) replicas_reconcile(replicas, key);
}

static void replicas_create_log(struct task *task, struct replicas *replicas,
                                struct partition_key key) {
    const struct image_topic *topic = replicas_assigned(replicas, key);
    if (topic == NULL || replicas_find(replicas, key) != NULL) return;

    if (log_dirs_find(replicas->log_dirs, topic->name, key.index, key.topic_id) == NULL &&
        homes_may_create(replicas, key)) {
        struct log_dir *dir = homes_pick(replicas, key);
        if (dir == NULL) return; /* Until one has room again. */
        if (log_dir_find(dir, topic->name, key.index) != NULL) {
            replicas->may_have_strays = replicas->moves_have_changed = true;
        } else {
            struct topic_config config =
                image_topic_config(replicas->image, topic, replicas->config);
            char *name = string_copy(task->env, bytes_of_string(topic->name));
            struct log *log = log_dir_create(task, dir, name, key.index, key.topic_id, &config);
            memory_free(task->env, name);
            if (log != NULL) {
                replicas_take_back(task, replicas, log);
                return;
            }
        }
    }
    if (!replicas->stopped) replicas_reconcile(replicas, key);
}

struct creation {
    struct replicas *replicas;
    struct partition_key key;
};

static void creation_run(struct task *task, void *argument) {
    const struct creation *creation = argument;
    if (!creation->replicas->stopped) replicas_create_log(task, creation->replicas, creation->key);
}

/* Creates the missing logs from `first` on, as many as can share their waits for the disk, and
 * returns how many. A key that takes over a name was listed after the last holder was deleted, so
 * no two of them work on one name. The choice among several directories goes by what each holds. */
static size_t replicas_create_logs(struct task *task, struct replicas *replicas, size_t first) {
    struct creation creations[CREATIONS_AT_ONCE_MAX];
    struct task_group tasks = {0};
    size_t count_max = replicas->log_dirs->count == 1 ? CREATIONS_AT_ONCE_MAX : 1, count = 0;
    for (; count < count_max && first + count < replicas->missing.count; count++) {
        struct partition_key key = replicas->missing.items[first + count];
        bool is_repeat = false;
        for (size_t i = 0; i < count; i++)
            is_repeat |= bytes_equal(BYTES_OF(creations[i].key), BYTES_OF(key));
        creations[count] = (struct creation){replicas, key};
        if (!is_repeat) task_spawn(task->env, &tasks, creation_run, &creations[count]);
    }
    task_group_join(task, &tasks);
    return count;
}

static void replicas_keep_house(struct task *task, void *argument) {
    struct replicas *replicas = argument;
    size_t next_missing = 0;
    while (!task_is_cancelled(task)) {
        /* A new log may need the name of one that is on its way out, so those go first. */
        if (replicas->retired.count > 0) {
            replicas_delete_log(task, LIST_POP(&replicas->retired, struct partition, retired_link));
        } else if (replicas->pledge == PLEDGE_DUE || replicas->pledge == PLEDGE_ENDING) {
            if (syncing_keep_pledge(task, replicas) && !replicas->stopped)
                replicas_reconcile_all(replicas);
        } else if (replicas->moves_have_changed) {
            replicas->moves_have_changed = false;
            moves_prepare(task, replicas);
        } else if (replicas->may_have_strays) {
            replicas->may_have_strays = false;
            FOR_EACH (dir, *replicas->log_dirs) replicas_set_strays_aside(task, replicas, *dir);
        } else if (next_missing < replicas->missing.count) {
            next_missing += replicas_create_logs(task, replicas, next_missing);
        } else {
            ARRAY_FREE(task->env, replicas->missing);
            next_missing = 0;
            replicas->housekeeping = false;
            signal_raise(&replicas->settled);
            int64_t wait_ms = moves_advance(task, replicas);
            if (wait_ms > 0 && replicas_are_settled(replicas))
                signal_wait(task, &replicas->housekeeping_due, wait_ms);
        }
        task_yield(task);
    }
}

void replicas_start(struct replicas *replicas, int64_t broker_epoch) {
    syncing_start(replicas, replicas->broker_epoch < 0);
    if (replicas->broker_epoch < 0) {
        replicas->may_have_strays = replicas->housekeeping = true;
        task_spawn(replicas->env, &replicas->tasks, replicas_keep_house, replicas);
        task_spawn(replicas->env, &replicas->tasks, isr_send_proposals, replicas);
        task_spawn(replicas->env, &replicas->tasks, assignment_send, replicas);
        task_spawn(replicas->env, &replicas->tasks, replicas_watch_directories, replicas);
        FOR_EACH (dir, *replicas->log_dirs) log_dir_start_upkeep(*dir);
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
        replicas_delete_log(task, LIST_POP(&replicas->retired, struct partition, retired_link));
    map_free(&replicas->partitions);
    map_free(&replicas->traffic);
    map_free(&replicas->fetchers);
    MAP_FOR_EACH (void, assignment, &replicas->misassigned) memory_free(task->env, assignment);
    map_free(&replicas->misassigned);
    map_free(&replicas->synced_topics);
    moves_free(replicas);
    homes_free(replicas);
    ARRAY_FREE(replicas->env, replicas->missing);
    fetch_sessions_free(&replicas->sessions);
}

bool replicas_refuse_if_too_wide(struct request *request, size_t partition_count) {
    if (partition_count <= REQUEST_PARTITIONS_MAX) return false;
    request_refuse(request, "its %s names more than %d partitions", request->api->name,
                   REQUEST_PARTITIONS_MAX);
    return true;
}
