#include "log/log_dirs.h"

#include "config/cordon.h"
#include "log/marker.h"

static void dirs_note_change(struct log_dirs *dirs) {
    dirs->changes++;
    if (dirs->changed != NULL) signal_raise(dirs->changed);
}

static bool dirs_on_change(struct log_dir *changed) {
    struct log_dirs *dirs = changed->owner;
    dirs_note_change(dirs);
    if (strcmp(changed->volume.path, dirs->config->metadata_log_dir) == 0) return false;
    FOR_EACH (dir, *dirs)
        if (!(*dir)->volume.is_offline) return true;
    return false;
}

struct loading {
    struct log_dirs *dirs;
    const struct task *owner;
    size_t next;
};

static void dirs_load_next(struct task *task, void *argument) {
    struct loading *loading = argument;
    struct log_dir *dir = loading->dirs->items[loading->next++];
    if (uuid_is_zero(dir->id)) {
        volume_check(&dir->volume, STATUS_IO_ERROR, "open", dir->volume.path);
    } else {
        log_dir_load(task, dir, loading->owner);
    }
}

bool log_dirs_open(struct task *task, const struct config *config, const struct uuid *ids,
                   struct log_dirs *dirs) {
    dirs->config = config;
    struct loading loading = {dirs, task};
    struct task_group loaders = {0};
    for (size_t i = 0; i < config->log_dirs.count; i++) {
        struct log_dir *dir = log_dir_make(task->env, config, config->log_dirs.items[i]);
        dir->id = ids[i];
        dir->owner = dirs;
        dir->on_change = dirs_on_change;
        *ARRAY_PUSH(task->env, *dirs) = dir;
        task_spawn(task->env, &loaders, dirs_load_next, &loading);
    }
    task_group_join(task, &loaders);
    FOR_EACH (dir, *dirs)
        if (!(*dir)->is_loaded && !(*dir)->volume.is_offline) return false;
    return true;
}

void log_dirs_close(struct task *task, struct log_dirs *dirs, int64_t broker_epoch) {
    /* The operator may now drop a failed directory from log.dirs. The rest must not pass for all
     * that the broker had. */
    bool is_whole = true;
    FOR_EACH (dir, *dirs) is_whole &= !(*dir)->volume.is_offline;
    dirs->changed = NULL;
    while (dirs->count > 0) {
        struct log_dir *dir = ARRAY_LAST(*dirs);
        if (!is_whole) dir->previous_broker_epoch = -1;
        log_dir_close(task, dir, is_whole ? broker_epoch : -1);
        dirs->count--;
    }
    ARRAY_FREE(task->env, *dirs);
}

void log_dirs_pledge(struct task *task, struct log_dirs *dirs, int64_t broker_epoch) {
    FOR_EACH (dir, *dirs) {
        if (broker_epoch >= 0) {
            pledge_write(task, &(*dir)->volume, broker_epoch);
        } else {
            pledge_remove(task, &(*dir)->volume);
        }
    }
}

int64_t log_dirs_previous_epoch(const struct log_dirs *dirs) {
    int64_t epoch = dirs->items[0]->previous_broker_epoch;
    FOR_EACH (dir, *dirs)
        if ((*dir)->volume.is_offline || (*dir)->previous_broker_epoch != epoch) return -1;
    return epoch;
}

bool log_dirs_hide_logs(const struct log_dirs *dirs) {
    FOR_EACH (dir, *dirs)
        if (!(*dir)->is_loaded) return true;
    return false;
}

struct log_dir *log_dirs_by_id(const struct log_dirs *dirs, struct uuid id) {
    FOR_EACH (dir, *dirs)
        if (!uuid_is_zero(id) && uuid_equal((*dir)->id, id)) return *dir;
    return NULL;
}

struct log_dir *log_dirs_by_path(const struct log_dirs *dirs, struct bytes path) {
    FOR_EACH (dir, *dirs)
        if (bytes_equal_string(path, (*dir)->volume.path)) return *dir;
    return NULL;
}

static bool suits_better(const struct config *config, const struct log_dir *dir,
                         const struct log_dir *other) {
    bool is_cordoned = config_is_cordoned(config, dir->volume.path);
    if (is_cordoned != config_is_cordoned(config, other->volume.path)) return !is_cordoned;
    return dir->logs.count < other->logs.count;
}

struct log_dir *log_dirs_pick(const struct log_dirs *dirs, const struct config *config) {
    struct log_dir *best = NULL;
    FOR_EACH (dir, *dirs)
        if (log_dir_takes_writes(*dir) && (best == NULL || suits_better(config, *dir, best)))
            best = *dir;
    return best;
}

static bool log_is_later(const struct log *log, const struct log *other) {
    int32_t epoch = log_epoch_at(log, log->assigned_end - 1);
    int32_t other_epoch = log_epoch_at(other, other->assigned_end - 1);
    if (epoch != other_epoch && epoch >= 0 && other_epoch >= 0) return epoch > other_epoch;
    if (log->assigned_end != other->assigned_end) return log->assigned_end > other->assigned_end;
    return log->start_offset > other->start_offset;
}

struct log *log_dirs_find(const struct log_dirs *dirs, const char *topic, int32_t partition,
                          struct uuid topic_id) {
    struct log *best = NULL;
    FOR_EACH (dir, *dirs) {
        struct log *log = log_dir_find(*dir, topic, partition);
        if (log == NULL || log->is_future || !uuid_equal(log->topic_id, topic_id)) continue;
        if (best == NULL || log_is_later(log, best)) best = log;
    }
    return best;
}
