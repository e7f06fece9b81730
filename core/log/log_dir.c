#include "log/log_dir.h"

#include "base/probe.h"
#include "log/checkpoints.h"
#include "log/holes.h"
#include "log/marker.h"
#include "log/names.h"
#include "log/progress.h"
#include "log/upkeep.h"

#define METADATA_LOG_NAME "__cluster_metadata-0"

enum {
    WORKERS = 8, /* Logs opened or closed at once. */
};

struct directory {
    struct log_dir public;
    struct env *env;
    const struct config *config;
    struct map by_name; /* "topic-partition" to struct log */
    struct segment_cache cache;
    struct checkpoints checkpoints;
    uint64_t departure_ticket; /* The checkpoints name no log that has gone, once they show this. */
    struct task_group chores;
    struct upkeep upkeep;
    ARRAY(char *) doomed; /* Paths of "-delete" directories. */
    bool sweeping;
};

static struct directory *directory_of(struct log_dir *dir) {
    return CONTAINER_OF(dir, struct directory, public);
}

struct log_dir *log_dir_of(const struct log *log) {
    return CONTAINER_OF(store_of(log)->volume, struct log_dir, volume);
}

/* Health */

static bool directory_on_failure(struct volume *volume) {
    struct log_dir *dir = CONTAINER_OF(volume, struct log_dir, volume);
    LIST_FOR_EACH (struct log, log, &dir->logs, link) store_fail(store_of(log));
    return dir->on_change != NULL && dir->on_change(dir);
}

static void directory_resume_work(struct log_dir *dir) {
    dir->volume.is_starved = false;
    LIST_FOR_EACH (struct log, log, &dir->logs, link) {
        struct store *store = store_of(log);
        if (store->is_starved || log->synced_start < log->start_offset) store_trim_soon(store);
        store->is_starved = false;
        seal_soon(store);
    }
}

static void directory_watch_space(struct task *task, void *argument) {
    struct directory *own = argument;
    struct log_dir *dir = &own->public;
    while (volume_await_look(task, &dir->volume)) {
        bool has_room = volume_look(task, &dir->volume, own->config->klamm_disk_reserve_bytes);
        if (dir->volume.is_starved) directory_resume_work(dir);
        /* The checkpoints first: opening may have had to leave them ahead of a log. */
        if (!has_room || !dir->volume.is_full || !checkpoints_save(task, &own->checkpoints))
            continue;
        volume_reopen(&dir->volume);
        if (dir->on_change != NULL) dir->on_change(dir);
    }
}

/* Chores */

static void directory_sweep(struct task *task, void *argument) {
    struct directory *dir = argument;
    while (dir->doomed.count > 0 && !task_is_cancelled(task) && !dir->public.volume.is_offline) {
        char *path = dir->doomed.items[--dir->doomed.count];
        enum status status = fs_remove_directory(task, path);
        if (status != STATUS_NOT_FOUND) volume_check(&dir->public.volume, status, "remove", path);
        memory_free(dir->env, path);
    }
    dir->sweeping = false;
}

static void directory_doom(struct directory *dir, const char *path) {
    *ARRAY_PUSH(dir->env, dir->doomed) = string_copy(dir->env, bytes_of_string(path));
    if (!dir->sweeping) task_spawn(dir->env, &dir->chores, directory_sweep, dir);
    dir->sweeping = true;
}

/* A file is written only if it has changed, so all go at the pace of the most eager. */
static void directory_checkpoint(struct task *task, void *argument) {
    struct directory *dir = argument;
    int64_t interval_ms = MIN(dir->config->replica_high_watermark_checkpoint_interval_ms,
                              dir->config->log_flush_offset_checkpoint_interval_ms);
    struct upkeep upkeep = {dir->config, &dir->public.logs};
    while (task_sleep(task, interval_ms) == STATUS_OK) {
        upkeep_visit_all(task, &upkeep, store_secure_epochs);
        checkpoints_save(task, &dir->checkpoints);
    }
}

static void directory_expire_producers(struct task *task, void *argument) {
    struct directory *dir = argument;
    while (task_sleep(task, dir->config->producer_id_expiration_check_interval_ms) == STATUS_OK) {
        int64_t before_ms =
            saturating_add(env_wall_ms(dir->env), -dir->config->producer_id_expiration_ms);
        LIST_FOR_EACH (struct log, log, &dir->public.logs, link)
            producers_expire(store_of(log)->producers, before_ms);
    }
}

void log_dir_start_upkeep(struct log_dir *dir) {
    struct directory *own = directory_of(dir);
    own->upkeep = (struct upkeep){.config = own->config, .logs = &dir->logs};
    task_spawn(own->env, &own->chores, retention_run, &own->upkeep);
    task_spawn(own->env, &own->chores, scrubber_run, &own->upkeep);
    if (own->config->log_cleaner_enable)
        task_spawn(own->env, &own->chores, cleaner_run, &own->upkeep);
}

/* Logs come and go */

static struct store *directory_new_store(struct task *task, struct directory *dir,
                                         struct bytes topic, int32_t partition,
                                         const struct topic_config *config) {
    struct store *store =
        store_create(task, &dir->cache, dir->public.volume.path, topic, partition, config);
    store->checkpoints = &dir->checkpoints;
    store->volume = &dir->public.volume;
    return store;
}

/* No operation that names one of its files may be in flight. */
static void store_rename_in_memory(struct store *store, const char *path) {
    memory_free(store->env, store->directory);
    store->directory = string_copy(store->env, bytes_of_string(path));
    FOR_EACH (slot, store->segments) {
        memory_free(store->env, (*slot)->path);
        (*slot)->path = string_copy(
            store->env, bytes_of_string(store_path(store, (*slot)->base_offset, ".log").text));
    }
}

static void directory_add(struct directory *dir, struct log *log) {
    map_put(&dir->by_name, bytes_of_string(partition_name(log->topic, log->partition).text), log);
    list_push(&dir->public.logs, &log->link);
    if (dir->public.volume.is_offline) store_fail(store_of(log));
}

struct log *log_dir_find(struct log_dir *dir, const char *topic, int32_t partition) {
    return map_get(&directory_of(dir)->by_name,
                   bytes_of_string(partition_name(topic, partition).text));
}

static bool directory_sync(struct task *task, struct directory *dir) {
    const char *path = dir->public.volume.path;
    return volume_check(&dir->public.volume, fs_sync_directory(task, path), "sync", path);
}

static bool store_make_directory(struct task *task, struct store *store) {
    struct io_op op = {.kind = IO_MAKE_DIRECTORY, .path.name = store->directory};
    return volume_check_write(store->volume, task_await(task, op).status, store->directory);
}

/* Frees the store if it gives NULL. */
static struct log *directory_create(struct task *task, struct directory *dir, struct store *store,
                                    struct uuid topic_id) {
    assert(log_dir_find(&dir->public, store->log.topic, store->log.partition) == NULL);
    /* The checkpoints go by name, and must not lend this log the offsets of a namesake. */
    bool has_directory = !store->volume->is_offline &&
                         checkpoints_await(task, &dir->checkpoints, dir->departure_ticket) &&
                         store_make_directory(task, store);
    if (has_directory && store_save_topic_id(task, store, topic_id) &&
        store_recover(task, store, (struct recovery_hints){0}) && directory_sync(task, dir)) {
        directory_add(dir, &store->log);
        PROBE(dir->env, "log-created");
        return &store->log;
    }
    if (has_directory && !store->volume->is_offline)
        store_check(store, fs_remove_directory(task, store->directory), "remove", store->directory);
    store_free(task, store);
    return NULL;
}

struct log *log_dir_create(struct task *task, struct log_dir *dir, const char *topic,
                           int32_t partition, struct uuid topic_id,
                           const struct topic_config *config) {
    struct directory *own = directory_of(dir);
    return directory_create(
        task, own, directory_new_store(task, own, bytes_of_string(topic), partition, config),
        topic_id);
}

struct log *log_dir_create_future(struct task *task, struct log_dir *dir,
                                  const struct log *source) {
    struct directory *own = directory_of(dir);
    struct store *store = directory_new_store(task, own, bytes_of_string(source->topic),
                                              source->partition, &source->config);
    store->log.is_future = true;
    store_rename_in_memory(store, tagged_path(&dir->volume, source, "-future").text);
    return directory_create(task, own, store, source->topic_id);
}

static bool directory_rename(struct task *task, struct directory *dir, const char *source,
                             const char *target) {
    if (dir->public.volume.is_offline) return false;
    enum status status;
    do status = fs_rename(task, source, target);
    while (fs_await_space(task, status, target));
    return volume_check(&dir->public.volume, status, "rename", source) && directory_sync(task, dir);
}

bool log_dir_promote(struct task *task, struct log *future) {
    struct directory *dir = directory_of(log_dir_of(future));
    struct store *store = store_of(future);
    struct path target = path_format("%s/%s", dir->public.volume.path,
                                     partition_name(future->topic, future->partition).text);
    log_flush(task, future);
    if (store->failed || !checkpoints_save(task, &dir->checkpoints)) return false;
    task_lock(task, &store->files_lock);
    future->is_future = !directory_rename(task, dir, store->directory, target.text);
    if (!future->is_future) store_rename_in_memory(store, target.text);
    task_unlock(&store->files_lock);
    return !future->is_future;
}

static bool directory_retire(struct task *task, struct directory *dir, struct log *log,
                             const char *target) {
    struct path source = path_format("%s", store_of(log)->directory);
    upkeep_stop(task, store_of(log));
    map_remove(&dir->by_name, bytes_of_string(partition_name(log->topic, log->partition).text));
    list_remove(&log->link);
    dir->departure_ticket = checkpoints_request(&dir->checkpoints);
    store_free(task, store_of(log));
    return directory_rename(task, dir, source.text, target);
}

void log_dir_delete(struct task *task, struct log_dir *dir, struct log *log) {
    struct directory *own = directory_of(dir);
    struct path target = tagged_path(&dir->volume, log, "-delete");
    if (directory_retire(task, own, log, target.text)) directory_doom(own, target.text);
}

void log_dir_set_aside(struct task *task, struct log_dir *dir, struct log *log) {
    struct directory *own = directory_of(dir);
    struct path target = tagged_path(&dir->volume, log, "-stray");
    log_warn(own->env,
             "%s is no replica of this broker's; keeping it as %s. Delete that once you are sure "
             "that its records are not needed.",
             store_of(log)->directory, target.text);
    log->on_progress = NULL;
    log_flush(task, log);
    directory_retire(task, own, log, target.text);
}

/* Opening and closing */

static void run_workers(struct task *task, size_t work_count, task_fn *run, void *argument) {
    struct task_group workers = {0};
    for (size_t i = 0; i < MIN(work_count, (size_t)WORKERS); i++)
        task_spawn(task->env, &workers, run, argument);
    task_group_join(task, &workers);
}

struct opening {
    struct directory *dir;
    const struct task *owner;
    struct marker marker;
    struct map hints, names;
    struct io_listing *listing;
    size_t next;
    bool abandoned;
};

static void opening_load_log(struct task *task, struct opening *opening, const char *name,
                             struct store *store) {
    struct directory *dir = opening->dir;
    struct recovery_hints *known = map_remove(&opening->hints, bytes_of_string(name));
    struct recovery_hints hints = known != NULL ? *known : (struct recovery_hints){0};
    memory_free(dir->env, known);
    hints.clean = opening->marker.present;
    store->checkpointed_max = MAX(MAX(hints.recovery_point, hints.high_watermark),
                                  MAX(hints.start_offset, hints.clean_end));
    hints.trusts_snapshots = dir->checkpoints.was_damaged[CHECKPOINT_RECOVERY_POINT];
    if (!store_load_topic_id(task, store) || !store_recover(task, store, hints)) {
        opening->abandoned = true;
        store_free(task, store);
        return;
    }
    struct log *log = &store->log;
    directory_add(dir, log);
    /* What looks like a torn write could be damage to a batch that was acknowledged. */
    bool may_be_cut = store->was_cut_short || (log->is_unrecovered && !hints.clean);
    if (may_be_cut && !store->was_cut_short) PROBE(dir->env, "crashed-log-awaits-repair");
    if ((log->assigned_end < hints.high_watermark || may_be_cut) && !log->is_future)
        dir->public.previous_broker_epoch = -1;
    if (!uuid_is_zero(log->topic_id)) return;
    if (log->assigned_end == 0) {
        log_dir_delete(task, &dir->public, log); /* Its creation was cut short. */
    } else {
        dir->public.previous_broker_epoch = -1;
    }
}

/* False if another of the directory's logs has that name. */
static bool opening_claim(struct opening *opening, const char *name) {
    return map_put(&opening->names, bytes_of_string(name), opening) == NULL;
}

static void opening_visit(struct task *task, struct opening *opening, const char *name) {
    struct directory *dir = opening->dir;
    struct path path = path_format("%s/%s", dir->public.volume.path, name);
    struct bytes topic;
    int32_t partition;
    struct path plain;
    if (strcmp(name, METADATA_LOG_NAME) == 0 || name_has_suffix(name, "-stray")) return;
    if (name_has_suffix(name, "-delete")) {
        directory_doom(dir, path.text);
    } else if (partition_name_parse(name, &topic, &partition)) {
        opening_load_log(
            task, opening, name,
            directory_new_store(task, dir, topic, partition, &dir->config->topic_defaults));
    } else if (future_name_parse(name, &plain) &&
               partition_name_parse(plain.text, &topic, &partition)) {
        if (!opening_claim(opening, plain.text)) {
            directory_doom(dir, path.text);
            return;
        }
        struct store *store =
            directory_new_store(task, dir, topic, partition, &dir->config->topic_defaults);
        store->log.is_future = true;
        store_rename_in_memory(store, path.text);
        opening_load_log(task, opening, plain.text, store);
    } else {
        log_warn(dir->env, "Ignoring %s, which is not the directory of a partition.", path.text);
    }
}

static bool entry_may_be_log(const struct io_entry *entry) {
    return entry->is_directory && strcmp(entry->name, METADATA_LOG_NAME) != 0;
}

static void opening_work(struct task *task, void *argument) {
    struct opening *opening = argument;
    while (!opening->abandoned && opening->next < opening->listing->count) {
        const struct io_entry *entry = &opening->listing->entries[opening->next++];
        /* A clean load is quick, and finishing it lets the caller put the marker back. */
        if (!opening->marker.present && task_is_cancelled(opening->owner)) {
            opening->abandoned = true;
        } else if (entry->is_directory) {
            opening_visit(task, opening, entry->name);
            if (entry_may_be_log(entry)) progress_note_log(task->env);
        }
    }
}

static bool opening_run(struct task *task, struct opening *opening) {
    struct directory *dir = opening->dir;
    const char *path = dir->public.volume.path;
    if (!checkpoints_load(task, &dir->checkpoints, &opening->hints) ||
        !marker_take(task, &dir->public.volume, &opening->marker) ||
        !volume_check(&dir->public.volume, fs_list(task, path, &opening->listing), "list", path))
        return false;
    dir->public.previous_broker_epoch = opening->marker.broker_epoch;
    /* It could serve deleted records, so it has to learn the start offsets before it may lead. */
    if (dir->checkpoints.was_damaged[CHECKPOINT_START_OFFSET])
        dir->public.previous_broker_epoch = -1;
    for (size_t i = 0; i < opening->listing->count; i++)
        opening_claim(opening, opening->listing->entries[i].name);
    for (size_t i = 0; i < opening->listing->count; i++)
        if (entry_may_be_log(&opening->listing->entries[i])) progress_expect_log(dir->env);
    run_workers(task, opening->listing->count, opening_work, opening);
    if (opening->abandoned) PROBE(dir->env, "log-recovery-abandoned");
    if (opening->abandoned && BUG(dir->env, "false-clean-marker"))
        marker_write(task, &dir->public.volume, -1);
    if (opening->abandoned) return false;

    /* The epoch tells the controller that we still hold every record that we held before. */
    if (opening->marker.broker_epoch >= 0 && map_count(&opening->hints) > 0) {
        log_warn(dir->env, "%zu partitions have gone from %s since its last checkpoint.",
                 map_count(&opening->hints), path);
        dir->public.previous_broker_epoch = -1;
    }
    if (dir->public.logs.count > 0)
        log_info(dir->env, "%s %zu logs in %s", opening->marker.present ? "Loaded" : "Recovered",
                 dir->public.logs.count, path);
    /* Before any append, since a watermark may have outlived the records below it. A full disk
     * takes no appends until this has been made up for. */
    dir->departure_ticket = checkpoints_request(&dir->checkpoints);
    checkpoints_await(task, &dir->checkpoints, dir->departure_ticket);
    volume_look(task, &dir->public.volume, dir->config->klamm_disk_reserve_bytes);
    return !dir->public.volume.is_offline;
}

static void directory_unload(struct task *task, struct directory *dir) {
    task_group_stop(task, &dir->chores);
    while (dir->public.logs.count > 0)
        store_free(task, store_of(LIST_POP(&dir->public.logs, struct log, link)));
    map_free(&dir->by_name);
}

struct log_dir *log_dir_make(struct env *env, const struct config *config, const char *path) {
    /* Files that nobody is using get at most a quarter of the handles. */
    int64_t handle_share = env->io->handles_max / 4 / (int64_t)MAX(config->log_dirs.count, 1);
    struct directory *dir = MEMORY_NEW(env, struct directory);
    *dir = (struct directory){
        .public = {.volume = {env, path, directory_on_failure}, .previous_broker_epoch = -1},
        .env = env,
        .config = config,
        .by_name.env = env,
        .cache.count_max = (size_t)MIN(config->klamm_open_files_max, MAX(handle_share, 1)),
        .checkpoints = {.env = env, .volume = &dir->public.volume, .logs = &dir->public.logs},
    };
    return &dir->public;
}

void log_dir_load(struct task *task, struct log_dir *dir, const struct task *owner) {
    struct env *env = task->env;
    struct directory *own = directory_of(dir);
    struct opening opening = {.dir = own, .owner = owner, .hints.env = env, .names.env = env};
    dir->is_loaded = opening_run(task, &opening);
    MAP_FOR_EACH (struct recovery_hints, hints, &opening.hints) memory_free(env, hints);
    map_free(&opening.hints);
    map_free(&opening.names);
    memory_free(env, opening.listing);
    if (!dir->is_loaded) {
        directory_unload(task, own);
        return;
    }
    task_spawn(env, &own->chores, directory_checkpoint, own);
    task_spawn(env, &own->chores, directory_expire_producers, own);
    task_spawn(env, &own->chores, directory_watch_space, own);
}

struct log_dir *log_dir_open(struct task *task, const struct config *config) {
    struct log_dir *dir = log_dir_make(task->env, config, config->log_dir);
    log_dir_load(task, dir, task);
    if (dir->is_loaded) return dir;
    log_dir_close(task, dir, -1);
    return NULL;
}

struct closing {
    struct list_link *next;
    bool failed;
};

static void closing_work(struct task *task, void *argument) {
    struct closing *closing = argument;
    while (closing->next != NULL) {
        struct log *log = LIST_ELEMENT(closing->next, struct log, link);
        closing->next = closing->next->next;
        upkeep_stop(task, store_of(log));
        if (!seal_for_close(task, store_of(log))) closing->failed = true;
    }
}

void log_dir_close(struct task *task, struct log_dir *dir, int64_t broker_epoch) {
    struct directory *own = directory_of(dir);
    LIST_FOR_EACH (struct log, log, &dir->logs, link) log->on_progress = NULL;
    task_group_stop(task, &own->chores);
    struct closing closing = {.next = dir->logs.first};
    run_workers(task, dir->logs.count, closing_work, &closing);
    bool is_marked = dir->is_loaded && !closing.failed &&
                     checkpoints_save(task, &own->checkpoints) &&
                     marker_write(task, &dir->volume,
                                  broker_epoch >= 0 ? broker_epoch : dir->previous_broker_epoch);
    if (!is_marked && dir->is_loaded && !dir->volume.is_offline) {
        PROBE(own->env, "clean-stop-unmarked");
        log_warn(own->env,
                 "%s has no room to note a clean stop. Its records are synced, and the next start "
                 "will check them.",
                 dir->volume.path);
    }
    directory_unload(task, own);
    FOR_EACH (path, own->doomed) memory_free(own->env, *path);
    ARRAY_FREE(own->env, own->doomed);
    checkpoints_free(&own->checkpoints);
    memory_free(own->env, own);
}
