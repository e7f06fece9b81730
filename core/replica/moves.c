#include "replica/moves.h"

#include "base/probe.h"

enum { COPY_SIZE = MIB, AWKWARD_COPY_SIZE = 200, RETRY_MS = 250 };

struct move {
    struct partition_key key;
    struct log_dir *target;
    struct log *future; /* Or NULL. It may be in an earlier target. */
    bool is_flushed;    /* It has caught up once, and has been synced since. */
};

static struct move *moves_ensure(struct replicas *replicas, struct partition_key key) {
    struct move *move = map_get(&replicas->moves, BYTES_OF(key));
    if (move == NULL) {
        move = MEMORY_NEW(replicas->env, struct move);
        move->key = key;
        map_put(&replicas->moves, BYTES_OF(key), move);
    }
    return move;
}

void moves_request(struct replicas *replicas, struct partition_key key, struct log_dir *target) {
    moves_ensure(replicas, key)->target = target;
    replicas->moves_have_changed = true;
    replicas_request_housekeeping(replicas);
}

struct log_dir *moves_target(const struct replicas *replicas, struct partition_key key) {
    const struct move *move = map_get(&replicas->moves, BYTES_OF(key));
    return move != NULL ? move->target : NULL;
}

bool moves_resume(struct replicas *replicas, struct log *future) {
    struct partition_key key = {future->topic_id, future->partition};
    if (replicas_find(replicas, key) == NULL || moves_target(replicas, key) != NULL) return false;
    PROBE(replicas->env, "directory-move-resumed");
    moves_request(replicas, key, log_dir_of(future));
    moves_ensure(replicas, key)->future = future;
    future->owner = replicas;
    return true;
}

static void move_drop_future(struct task *task, struct move *move) {
    if (move->future != NULL) log_dir_delete(task, log_dir_of(move->future), move->future);
    move->future = NULL;
    move->is_flushed = false;
}

static void move_end(struct replicas *replicas, struct move *move) {
    assert(move->future == NULL);
    struct partition *partition = replicas_find(replicas, move->key);
    if (partition != NULL) partition->log->is_moving = false;
    map_remove(&replicas->moves, BYTES_OF(move->key));
    memory_free(replicas->env, move);
}

static void move_begin(struct task *task, struct replicas *replicas, struct move *move,
                       struct log *source) {
    struct log_dir *target = move->target;
    if (log_dir_find(target, source->topic, source->partition) != NULL) {
        replicas->may_have_strays = true;
        return;
    }
    if (!log_dir_takes_writes(target)) return;
    log_info(task->env, "%s-%d: moving this replica to %s", source->topic, source->partition,
             target->volume.path);
    move->future = log_dir_create_future(task, target, source);
    if (move->future != NULL) move->future->owner = replicas;
}

/* False if the move has ended. A log stays until housekeeping deletes it, so `source` outlasts the
 * waits here even if its replica does not. */
static bool move_prepare(struct task *task, struct replicas *replicas, struct move *move) {
    struct partition *partition = replicas_find(replicas, move->key);
    /* A repair may replace all that has been copied, so the move starts again after it. */
    if (move->future != NULL && (partition == NULL || partition->is_being_repaired ||
                                 log_dir_of(move->future) != move->target ||
                                 log_has_failed(move->future) || move->future->is_damaged)) {
        PROBE(task->env, "future-log-dropped");
        move_drop_future(task, move);
        partition = replicas_find(replicas, move->key);
    }
    const struct image_topic *topic = image_topic_by_id(replicas->image, move->key.topic_id);
    bool is_home = partition != NULL && log_dir_of(partition->log) == move->target;
    if (move->future == NULL && (topic == NULL || is_home || move->target->volume.is_offline)) {
        move_end(replicas, move);
        return false;
    }
    if (partition == NULL) return true;
    partition->log->is_moving = move->future != NULL || !partition->is_being_repaired;
    if (move->future == NULL && partition->log->is_moving)
        move_begin(task, replicas, move, partition->log);
    return true;
}

void moves_prepare(struct task *task, struct replicas *replicas) {
    MAP_FOR_EACH (struct move, move, &replicas->moves)
        if (!task_is_cancelled(task)) move_prepare(task, replicas, move);
}

/* A leader that takes its role again knows only the ISR in the image. So it must not have asked for
 * another, or heard of one. */
static bool partition_may_pause(const struct partition *partition) {
    if (partition->retired || partition->truncating || partition->is_being_repaired) return false;
    if (partition->role != ROLE_LEADER) return true;
    const struct image_partition *state =
        image_partition(image_topic_by_id(partition->replicas->image, partition->key.topic_id),
                        partition->key.index);
    return !partition->proposal.pending && partition->partition_epoch == state->partition_epoch;
}

/* Both logs are whole and synced before the future is renamed, and the old one goes last. */
static void move_switch(struct task *task, struct replicas *replicas, struct move *move,
                        struct partition *partition) {
    struct log *source = partition->log, *future = move->future;
    struct partition_key key = move->key;
    PROBE(task->env, "directory-move-switches");
    map_remove(&replicas->partitions, BYTES_OF(key));
    partition_retire(partition);
    partition_free(task, partition);
    log_drain(task, source);

    enum status status = STATUS_CANCELLED;
    while (status == STATUS_CANCELLED && !task_is_cancelled(task))
        status = BUG(task->env, "move-without-the-tail")
                     ? STATUS_OK
                     : log_copy(task, future, source, &(size_t){COPY_SIZE});
    future->high_watermark = MIN(source->high_watermark, future->written_end);
    future->keeps_tombstones_until_ms = source->keeps_tombstones_until_ms;
    if (status != STATUS_OK || !log_dir_promote(task, future)) {
        future->high_watermark = future->start_offset;
        move->is_flushed = false;
        replicas_take_back(task, replicas, source);
        return;
    }
    PROBE(task->env, "directory-move-done");
    log_info(task->env, "%s-%d: this replica is now in %s", future->topic, future->partition,
             log_dir_of(future)->volume.path);
    log_dir_delete(task, log_dir_of(source), source);
    move->future = NULL;
    move->is_flushed = false;
    replicas_take_back(task, replicas, future);
}

/* Gives the time until its next step. */
static int64_t move_step(struct task *task, struct replicas *replicas, struct move *move,
                         struct partition *partition) {
    int64_t rate = replicas->config->replica_alter_log_dirs_io_max_bytes_per_second;
    int64_t wait_ms = throttle_wait_ms(&replicas->move_throttle, env_now_ms(task->env), rate);
    if (wait_ms > 0) return wait_ms;

    struct log *source = partition->log, *future = move->future;
    int64_t end = source->written_end;
    size_t size = (size_t)MIN(throttle_portion(rate), COPY_SIZE);
    if (BUGGIFY(task->env, "directory-move-small-steps")) size = AWKWARD_COPY_SIZE;
    enum status status = log_copy(task, future, source, &size);
    throttle_charge(&replicas->move_throttle, env_now_ms(task->env), rate, size);
    if (status == STATUS_NO_SPACE || status == STATUS_IO_ERROR || source->is_damaged)
        return RETRY_MS;
    if (status != STATUS_OK && status != STATUS_CANCELLED) {
        log_error(task->env,
                  "%s-%d: cannot copy the batch at offset %" PRId64 " (%s), so this replica stays "
                  "where it is. Check it with `klamm check`.",
                  source->topic, source->partition, future->assigned_end, status_text(status));
        move->target = log_dir_of(source);
        return 0;
    }
    if (future->assigned_end < end) return 0;
    if (BUGGIFY(task->env, "directory-move-falls-behind")) task_sleep(task, RETRY_MS);
    if (!move->is_flushed) {
        /* Most of the syncing is done while the replica still serves. */
        log_flush(task, future);
        move->is_flushed = true;
    } else if (log_dir_of(future) == move->target) {
        if (!partition_may_pause(partition)) return RETRY_MS;
        move_switch(task, replicas, move, partition);
    }
    return 0;
}

int64_t moves_advance(struct task *task, struct replicas *replicas) {
    int64_t wait_ms = FOREVER;
    MAP_FOR_EACH (struct move, move, &replicas->moves) {
        if (!replicas_are_settled(replicas) || task_is_cancelled(task)) return 0;
        if (!move_prepare(task, replicas, move)) continue;
        struct partition *partition = replicas_find(replicas, move->key);
        if (partition == NULL) continue;
        int64_t next_ms =
            move->future != NULL ? move_step(task, replicas, move, partition) : RETRY_MS;
        wait_ms = MIN(wait_ms, next_ms);
    }
    return wait_ms;
}

void moves_free(struct replicas *replicas) {
    MAP_FOR_EACH (struct move, move, &replicas->moves) memory_free(replicas->env, move);
    map_free(&replicas->moves);
}
