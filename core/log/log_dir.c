#include "log/log_dir.h"

#include "log/checkpoints.h"
#include "log/marker.h"
#include "log/upkeep.h"

#define METADATA_LOG_NAME "__cluster_metadata-0"

enum {
    WORKERS = 8, /* Logs opened or closed at once. */
    FILE_NAME_MAX = 255,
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

static struct path partition_name(const char *topic, int32_t partition) {
    return path_format("%s-%" PRId32, topic, partition);
}

static bool partition_name_parse(const char *name, struct bytes *topic, int32_t *partition) {
    static const char legal[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const char *dash = strrchr(name, '-');
    int64_t number;
    if (dash == NULL || dash == name || name[strspn(name, legal)] != '\0' ||
        !bytes_parse_int64(bytes_of_string(dash + 1), &number) || number > INT32_MAX ||
        (dash[1] == '0' && dash[2] != '\0'))
        return false;
    *topic = bytes_make(name, (size_t)(dash - name));
    *partition = (int32_t)number;
    return true;
}

static bool has_suffix(const char *name, const char *suffix) {
    size_t size = strlen(name), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(name + size - suffix_size, suffix) == 0;
}

/* Chores */

static void directory_sweep(struct task *task, void *argument) {
    struct directory *dir = argument;
    while (dir->doomed.count > 0 && !task_is_cancelled(task)) {
        char *path = dir->doomed.items[--dir->doomed.count];
        enum status status = fs_remove_directory(task, path);
        if (status != STATUS_NOT_FOUND) disk_check(dir->env, status, "remove", path);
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
    while (task_sleep(task, interval_ms) == STATUS_OK)
        if (!checkpoints_save(task, &dir->checkpoints)) return;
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
    if (own->config->log_cleaner_enable)
        task_spawn(own->env, &own->chores, cleaner_run, &own->upkeep);
}

/* Logs come and go */

static struct store *directory_new_store(struct task *task, struct directory *dir,
                                         struct bytes topic, int32_t partition,
                                         const struct topic_config *config) {
    struct store *store =
        store_create(task, &dir->cache, dir->config->log_dir, topic, partition, config);
    store->checkpoints = &dir->checkpoints;
    return store;
}

static void directory_add(struct directory *dir, struct log *log) {
    map_put(&dir->by_name, bytes_of_string(partition_name(log->topic, log->partition).text), log);
    list_push(&dir->public.logs, &log->link);
}

struct log *log_dir_find(struct log_dir *dir, const char *topic, int32_t partition) {
    return map_get(&directory_of(dir)->by_name,
                   bytes_of_string(partition_name(topic, partition).text));
}

static bool directory_sync(struct task *task, struct directory *dir) {
    const char *path = dir->config->log_dir;
    return disk_check(dir->env, fs_sync_directory(task, path), "sync", path);
}

static bool store_make_directory(struct task *task, struct store *store) {
    struct io_op op = {.kind = IO_MAKE_DIRECTORY, .path.name = store->directory};
    return store_check(store, task_await(task, op).status, "create", store->directory);
}

struct log *log_dir_create(struct task *task, struct log_dir *dir, const char *topic,
                           int32_t partition, struct uuid topic_id,
                           const struct topic_config *config) {
    struct directory *own = directory_of(dir);
    assert(log_dir_find(dir, topic, partition) == NULL);
    struct store *store = directory_new_store(task, own, bytes_of_string(topic), partition, config);

    /* The checkpoints go by name, and must not lend this log the offsets of a namesake. */
    if (checkpoints_await(task, &own->checkpoints, own->departure_ticket) &&
        store_make_directory(task, store) && store_save_topic_id(task, store, topic_id) &&
        store_recover(task, store, (struct recovery_hints){0}) && directory_sync(task, own)) {
        directory_add(own, &store->log);
        return &store->log;
    }
    store_free(task, store);
    return NULL;
}

/* As Kafka names them: "topic-N.<32 hex digits>-delete", with the topic cut to fit. */
static struct path directory_retired_path(struct directory *dir, const struct log *log,
                                          const char *suffix) {
    struct uuid id = uuid_random(dir->env);
    struct path tail = path_format("-%" PRId32 ".%016" PRIx64 "%016" PRIx64 "%s", log->partition,
                                   load_u64(id.bytes), load_u64(id.bytes + 8), suffix);
    int room = FILE_NAME_MAX - (int)strlen(tail.text);
    return path_format("%s/%.*s%s", dir->config->log_dir, room, log->topic, tail.text);
}

static bool directory_retire(struct task *task, struct directory *dir, struct log *log,
                             const char *target) {
    struct path source = path_format("%s", store_of(log)->directory);
    upkeep_stop(task, store_of(log));
    map_remove(&dir->by_name, bytes_of_string(partition_name(log->topic, log->partition).text));
    list_remove(&log->link);
    dir->departure_ticket = checkpoints_request(&dir->checkpoints);
    store_free(task, store_of(log));
    return disk_check(dir->env, fs_rename(task, source.text, target), "rename", source.text) &&
           directory_sync(task, dir);
}

void log_dir_delete(struct task *task, struct log_dir *dir, struct log *log) {
    struct directory *own = directory_of(dir);
    struct path target = directory_retired_path(own, log, "-delete");
    if (directory_retire(task, own, log, target.text)) directory_doom(own, target.text);
}

void log_dir_set_aside(struct task *task, struct log_dir *dir, struct log *log) {
    struct directory *own = directory_of(dir);
    struct path target = directory_retired_path(own, log, "-stray");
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
    struct map hints;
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
    if (!store_load_topic_id(task, store) || !store_recover(task, store, hints)) {
        opening->abandoned = true;
        store_free(task, store);
        return;
    }
    struct log *log = &store->log;
    directory_add(dir, log);
    if (log->assigned_end < hints.high_watermark) dir->public.previous_broker_epoch = -1;
    if (!uuid_is_zero(log->topic_id)) return;
    if (log->assigned_end == 0) {
        log_dir_delete(task, &dir->public, log); /* Its creation was cut short. */
    } else {
        dir->public.previous_broker_epoch = -1;
    }
}

static void opening_visit(struct task *task, struct opening *opening, const char *name) {
    struct directory *dir = opening->dir;
    struct path path = path_format("%s/%s", dir->config->log_dir, name);
    struct bytes topic;
    int32_t partition;
    if (strcmp(name, METADATA_LOG_NAME) == 0 || has_suffix(name, "-stray")) return;
    if (has_suffix(name, "-delete")) {
        directory_doom(dir, path.text);
    } else if (partition_name_parse(name, &topic, &partition)) {
        opening_load_log(
            task, opening, name,
            directory_new_store(task, dir, topic, partition, &dir->config->topic_defaults));
    } else {
        log_warn(dir->env, "Ignoring %s, which is not the directory of a partition.", path.text);
    }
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
        }
    }
}

static bool opening_run(struct task *task, struct opening *opening) {
    struct directory *dir = opening->dir;
    const char *path = dir->config->log_dir;
    if (!marker_take(task, path, &opening->marker) ||
        !checkpoints_load(task, &dir->checkpoints, &opening->hints) ||
        !disk_check(dir->env, fs_list(task, path, &opening->listing), "list", path))
        return false;
    dir->public.previous_broker_epoch = opening->marker.broker_epoch;
    run_workers(task, opening->listing->count, opening_work, opening);
    if (opening->abandoned) return false;

    /* The epoch tells the controller that we still hold every record that we held before. */
    if (opening->marker.present && map_count(&opening->hints) > 0) {
        log_warn(dir->env, "%zu partitions have gone from %s since the last shutdown.",
                 map_count(&opening->hints), path);
        dir->public.previous_broker_epoch = -1;
    }
    if (dir->public.logs.count > 0)
        log_info(dir->env, "%s %zu logs in %s", opening->marker.present ? "Loaded" : "Recovered",
                 dir->public.logs.count, path);
    /* Before any append, since a watermark may have outlived the records below it. */
    return checkpoints_save(task, &dir->checkpoints);
}

static void directory_free(struct task *task, struct directory *dir) {
    task_group_stop(task, &dir->chores);
    LIST_FOR_EACH (struct log, log, &dir->public.logs, link) store_free(task, store_of(log));
    FOR_EACH (path, dir->doomed) memory_free(dir->env, *path);
    ARRAY_FREE(dir->env, dir->doomed);
    map_free(&dir->by_name);
    checkpoints_free(&dir->checkpoints);
    memory_free(dir->env, dir);
}

struct log_dir *log_dir_open(struct task *task, const struct config *config) {
    struct env *env = task->env;
    struct directory *dir = MEMORY_NEW(env, struct directory);
    *dir = (struct directory){
        .env = env,
        .config = config,
        .by_name.env = env,
        .cache.count_max = (size_t)config->klamm_open_files_max,
        .checkpoints = {.env = env, .directory = config->log_dir, .logs = &dir->public.logs},
    };
    struct opening opening = {.dir = dir, .owner = task, .hints.env = env};
    bool opened = opening_run(task, &opening);
    MAP_FOR_EACH (struct recovery_hints, hints, &opening.hints) memory_free(env, hints);
    map_free(&opening.hints);
    memory_free(env, opening.listing);
    if (!opened) {
        directory_free(task, dir);
        return NULL;
    }
    task_spawn(env, &dir->chores, directory_checkpoint, dir);
    task_spawn(env, &dir->chores, directory_expire_producers, dir);
    return &dir->public;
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
    if (!closing.failed && checkpoints_save(task, &own->checkpoints))
        marker_write(task, own->config->log_dir,
                     broker_epoch >= 0 ? broker_epoch : dir->previous_broker_epoch);
    directory_free(task, own);
}
