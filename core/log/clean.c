/* clean.c: one cleaning of one log. It notes the keys of the dirty records, and then rewrites the
 * segments up to there, several small ones into one.
 *
 * They go oldest first and each exchange is durable before the next begins, so wherever a crash
 * strikes, a tombstone has outlasted the values that it deletes. A step gives STATUS_CANCELLED if
 * the log is being closed or has been truncated, and what has been exchanged by then stays. */
#include "base/probe.h"
#include "log/checkpoints.h"
#include "log/scan.h"
#include "log/txn_walk.h"
#include "log/upkeep.h"

/* How much more a byte may cost to sieve than to copy, roughly. */
enum { SIEVE_COST_FACTOR = 16 };

struct cleaning {
    struct task *task;
    struct store *store;
    uint64_t truncations;
    struct sieve sieve;
    ARRAY(struct sieve_hint) hints;
    struct txn_walk walk, walk_before; /* The second is as of the start of the group. */

    int64_t group_end;       /* Of the segments in hand. */
    struct segment *cleaned; /* Pinned. What they become, or NULL during a trial. */
    int64_t size_before, size_after;
};

static bool cleaning_may_go_on(const struct cleaning *cleaning) {
    const struct store *store = cleaning->store;
    return upkeep_may_go_on(cleaning->task, store) && store->truncations == cleaning->truncations &&
           !store->log.is_moving && (store->log.config.cleanup_policy & CLEANUP_COMPACT) != 0;
}

static void job_note(void *sieve, struct io_scratch *scratch) {
    sieve_note(sieve, scratch);
}

static void job_filter(void *sieve, struct io_scratch *scratch) {
    sieve_filter(sieve, scratch);
}

static void job_free(void *sieve, struct io_scratch *scratch) {
    sieve_free(sieve, scratch);
}

/* One pass over some of the sieve's input, which ends where the scan stands. */
static enum status cleaning_sieve(struct cleaning *cleaning, struct scan *scan, io_job_fn *pass) {
    struct sieve *sieve = &cleaning->sieve;
    size_t cost = sieve->input.size * SIEVE_COST_FACTOR + sieve->map.capacity * KEY_MAP_SLOT_SIZE;
    task_await(cleaning->task, (struct io_op){.kind = IO_JOB, .job = {pass, sieve, cost}});
    if (!cleaning_may_go_on(cleaning)) return STATUS_CANCELLED;
    if (sieve->status == STATUS_OK) return STATUS_OK;
    scan->position -= (uint32_t)sieve->input.size;
    scan->offset = (int64_t)load_u64(sieve->input.data);
    return sieve->status;
}

static enum status cleaning_end_scan(struct scan *scan, enum status status) {
    if (status == STATUS_UNSUPPORTED) {
        scan->store->is_uncleanable = true;
        log_error(scan->store->env,
                  "%s: the records of the batch at offset %" PRId64 " cannot be read, so this log "
                  "is not compacted again until a restart. Deleting the records up to there gets "
                  "past it.",
                  scan->segment->path, scan->offset);
    }
    status = scan_require(scan, status);
    scan_end(scan);
    return status;
}

static struct scan cleaning_begin_scan(const struct cleaning *cleaning, int64_t offset) {
    size_t read_size =
        BUGGIFY(cleaning->store->env, "cleaner-small-window") ? 200 : SCAN_WINDOW_LARGE;
    return scan_begin(cleaning->task, cleaning->store, store_segment(cleaning->store, offset),
                      read_size);
}

/* The headers that stay for what they tell whoever reads or copies the log: where a segment ends,
 * where a leader epoch starts, and what an active producer sent last. */
static bool batch_is_anchor(const struct cleaning *cleaning, const struct batch *batch) {
    const struct store *store = cleaning->store;
    return batch->last_offset + 1 == cleaning->group_end ||
           epochs_at(&store->epochs, batch->base_offset - 1) != batch->leader_epoch ||
           (producers_recall(store->producers, batch) && !BUG(store->env, "clean-last-batch"));
}

static void cleaning_find_hints(struct cleaning *cleaning, bool filters) {
    struct store *store = cleaning->store;
    txn_walk_release(&cleaning->walk);
    cleaning->hints.count = 0;
    struct bytes rest = cleaning->sieve.input;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;) {
        struct sieve_hint hint = {filters && batch_is_anchor(cleaning, &batch),
                                  txn_walk_step(&cleaning->walk, &batch)};
        *ARRAY_PUSH(store->env, cleaning->hints) = hint;
        if (!filters || hint.txn == NULL || !batch_is_control(&batch)) continue;

        /* An abort with no batches hides nothing. It must be forgotten before its marker goes, or a
         * consumer would skip that producer's next transaction. */
        bool is_unmapped = batch.base_offset >= cleaning->sieve.end_offset;
        if (!hint.txn->had_batches) PROBE(store->env, "cleaner-marker-without-batches");
        if (is_unmapped) PROBE(store->env, "cleaner-marker-beyond-map");
        if (!hint.txn->had_batches || (is_unmapped && BUG(store->env, "abort-lost-beyond-map")))
            outcomes_disown(&store->outcomes, batch.base_offset, batch.last_offset + 1);
    }
    cleaning->sieve.hints = cleaning->hints.items;
}

/* Noting */

static enum status cleaning_note_segment(struct cleaning *cleaning, struct scan *scan) {
    struct sieve *sieve = &cleaning->sieve;
    enum status status = scan_open_file(scan);
    while (status == STATUS_OK &&
           scan->offset < MIN(sieve->end_offset, scan->segment->end_offset)) {
        status = scan_take_run(scan, &sieve->input);
        if (status == STATUS_OK) cleaning_find_hints(cleaning, false);
        while (status == STATUS_OK && sieve->input.size > 0)
            status = cleaning_sieve(cleaning, scan, job_note);
    }
    return status;
}

static enum status cleaning_note(struct cleaning *cleaning) {
    enum status status = STATUS_OK;
    for (int64_t offset = cleaning->sieve.start_offset;
         status == STATUS_OK && offset < cleaning->sieve.end_offset;) {
        struct scan scan = cleaning_begin_scan(cleaning, offset);
        offset = scan.segment->end_offset;
        status = cleaning_end_scan(&scan, cleaning_note_segment(cleaning, &scan));
    }
    return status;
}

/* Filtering */

static struct path cleaning_path(const struct cleaning *cleaning) {
    return store_path(cleaning->store, cleaning->cleaned->base_offset, ".log.cleaned");
}

/* A full disk ends only the cleaning, whose file can simply go. */
static enum status cleaning_check(struct cleaning *cleaning, enum status status) {
    struct path path = cleaning_path(cleaning);
    if (status != STATUS_NO_SPACE)
        return store_check(cleaning->store, status, "write", path.text) ? STATUS_OK
                                                                        : STATUS_IO_ERROR;
    log_warn(cleaning->store->env, "No room for %s. Free some space; the cleaner will try again.",
             path.text);
    return status;
}

static enum status cleaning_write(struct cleaning *cleaning) {
    struct store *store = cleaning->store;
    struct segment *cleaned = cleaning->cleaned;
    struct bytes output = job_bytes_view(&cleaning->sieve.output), rest = output;
    uint32_t position = cleaned->size;
    if (output.size == 0) return STATUS_OK;
    if (output.size > SEGMENT_SIZE_MAX - position) return STATUS_UNSUPPORTED;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;
         cleaned->size += (uint32_t)batch.size)
        index_add(store->env, &cleaned->index, &batch, cleaned->size,
                  store->log.config.index_interval_bytes);
    return cleaning_check(cleaning, fs_write(cleaning->task, cleaned->file, position, output));
}

/* A trial writes nothing, and ends at the first change. */
static enum status cleaning_filter_segment(struct cleaning *cleaning, struct scan *scan) {
    struct sieve *sieve = &cleaning->sieve;
    enum status status = scan_open_file(scan);
    while (status == STATUS_OK && scan->offset < scan->segment->end_offset) {
        status = scan_take_run(scan, &sieve->input);
        if (status == STATUS_OK) cleaning_find_hints(cleaning, true);
        while (status == STATUS_OK && sieve->input.size > 0) {
            status = cleaning_sieve(cleaning, scan, job_filter);
            if (cleaning->cleaned == NULL && sieve->changed) return status;
            if (cleaning->cleaned != NULL && status == STATUS_OK) status = cleaning_write(cleaning);
        }
    }
    return status;
}

static enum status cleaning_filter(struct cleaning *cleaning, int64_t offset) {
    cleaning->sieve.changed = false;
    cleaning->sieve.next_horizon_ms = FOREVER;
    txn_walk_copy(&cleaning->walk, &cleaning->walk_before);
    enum status status = STATUS_OK;
    while (status == STATUS_OK && offset < cleaning->group_end) {
        if (!cleaning_may_go_on(cleaning)) return STATUS_CANCELLED;
        struct scan scan = cleaning_begin_scan(cleaning, offset);
        offset = scan.segment->end_offset;
        status = cleaning_end_scan(&scan, cleaning_filter_segment(cleaning, &scan));
    }
    return status == STATUS_OK && !cleaning_may_go_on(cleaning) ? STATUS_CANCELLED : status;
}

/* Notes what a later cleaning needs in order to skip the segment that has just been filtered. */
static void cleaning_describe(const struct cleaning *cleaning, struct segment *segment) {
    segment->horizon_ms = cleaning->sieve.next_horizon_ms;
    segment->splits_transaction = map_count(&cleaning->walk.open) > 0;
    if (segment->splits_transaction) PROBE(segment->env, "cleaner-transaction-spans-groups");
}

/* Exchanging */

static enum status cleaning_fill_file(struct cleaning *cleaning) {
    struct segment *cleaned = cleaning->cleaned;
    enum status status = cleaning_check(
        cleaning, fs_open(cleaning->task, cleaning_path(cleaning).text,
                          IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_TRUNCATE, &cleaned->file, NULL));
    if (status == STATUS_OK) status = cleaning_filter(cleaning, cleaned->base_offset);
    if (status == STATUS_OK && !BUG(cleaning->store->env, "swap-without-sync"))
        status = cleaning_check(cleaning, fs_sync(cleaning->task, cleaned->file));
    cleaned->end_offset = cleaning->group_end;
    cleaning_describe(cleaning, cleaned);
    return status;
}

static enum status cleaning_commit(struct cleaning *cleaning) {
    struct store *store = cleaning->store;
    task_lock(cleaning->task, &store->files_lock);
    enum status status = STATUS_CANCELLED;
    if (cleaning_may_go_on(cleaning))
        status =
            swap_commit(cleaning->task, store, cleaning->cleaned) ? STATUS_OK : STATUS_IO_ERROR;
    task_unlock(&store->files_lock);
    return status;
}

static enum status cleaning_rewrite(struct cleaning *cleaning, int64_t base_offset) {
    struct store *store = cleaning->store;
    /* It has no cache until it joins the log, so until then the last unpin frees it. */
    cleaning->cleaned = segment_create(store->env, NULL, store->directory, base_offset);
    segment_pin(cleaning->cleaned);
    enum status status = cleaning_fill_file(cleaning);
    if (status == STATUS_OK) status = cleaning_commit(cleaning);
    if (status != STATUS_OK && !store->failed)
        store_unlink(cleaning->task, store, cleaning_path(cleaning).text);
    cleaning->size_after += cleaning->cleaned->size;
    segment_unpin(cleaning->cleaned);
    cleaning->cleaned = NULL;
    return status;
}

/* Takes the segments from `first` on that fit in one, and returns how many. */
static size_t cleaning_take_group(struct cleaning *cleaning, size_t first, int64_t *size) {
    const struct store *store = cleaning->store;
    struct segment *const *segments = store->segments.items + first;
    size_t count = 1;
    *size = segments[0]->size;
    while (segments[count]->base_offset < cleaning->sieve.end_offset &&
           *size + segments[count]->size <= store->log.config.segment_bytes &&
           segments[count]->end_offset - 1 - segments[0]->base_offset <= INT32_MAX)
        *size += segments[count++]->size;
    cleaning->group_end = segments[count]->base_offset;
    return count;
}

static enum status cleaning_clean_group(struct cleaning *cleaning, size_t first) {
    struct sieve *sieve = &cleaning->sieve;
    struct segment *segment = cleaning->store->segments.items[first];
    int64_t base_offset = segment->base_offset, size;
    if (!BUG(segment->env, "transaction-forgotten-between-groups"))
        txn_walk_copy(&cleaning->walk_before, &cleaning->walk);
    txn_walk_clear(&cleaning->walk);
    if (cleaning_take_group(cleaning, first, &size) == 1) {
        /* A segment is rewritten only if something in it changes. */
        bool has_no_dirt = sieve->start_offset >= sieve->end_offset;
        bool stands_alone =
            !segment->splits_transaction && map_count(&cleaning->walk_before.open) == 0;
        if (has_no_dirt && stands_alone && segment->horizon_ms > sieve->now_ms) return STATUS_OK;
        enum status status = cleaning_filter(cleaning, base_offset);
        if (status != STATUS_OK) return status;
        if (!sieve->changed) {
            cleaning_describe(cleaning, segment);
            return STATUS_OK;
        }
    } else {
        PROBE(cleaning->store->env, "cleaner-merges-segments");
    }
    cleaning->size_before += size;
    return cleaning_rewrite(cleaning, base_offset);
}

static enum status cleaning_run(struct cleaning *cleaning) {
    struct store *store = cleaning->store;
    struct sieve *sieve = &cleaning->sieve;
    /* A power loss must not take a marker that has decided what goes. */
    if (producers_know_of_markers(store->producers)) log_flush(cleaning->task, &store->log);
    /* Recovery must not have to replay from a producer snapshot that a merge has removed. */
    if (!checkpoints_save(cleaning->task, store->checkpoints)) return STATUS_IO_ERROR;
    enum status status = cleaning_may_go_on(cleaning) ? cleaning_note(cleaning) : STATUS_CANCELLED;

    txn_walk_clear(&cleaning->walk);
    sieve->markers_have_keys = BUG(store->env, "marker-compacted-by-key");
    sieve->now_ms = env_wall_ms(store->env);
    sieve->horizon_ms = saturating_add(sieve->now_ms, store->log.config.delete_retention_ms);
    if (BUG(store->env, "early-delete-horizon")) sieve->horizon_ms = sieve->now_ms;
    if (store_keeps_tombstones(store)) sieve->now_ms = 0; /* No horizon has come. */
    for (int64_t offset = store->segments.items[0]->base_offset;
         status == STATUS_OK && offset < sieve->end_offset; offset = cleaning->group_end) {
        if (!cleaning_may_go_on(cleaning)) return STATUS_CANCELLED;
        status = cleaning_clean_group(cleaning, store_segment_number(store, offset));
    }
    return status == STATUS_OK && !cleaning_may_go_on(cleaning) ? STATUS_CANCELLED : status;
}

bool store_clean(struct task *task, struct store *store, int64_t end_offset, size_t map_size_max) {
    struct env *env = store->env;
    int64_t start_offset = MAX(store->clean_end, store->log.start_offset);
    size_t map_size = key_map_size_for(end_offset - start_offset);
    struct cleaning cleaning = {
        .task = task,
        .store = store,
        .truncations = store->truncations,
        .sieve = {.map = key_map_make(env, MIN(map_size, map_size_max)),
                  .start_offset = start_offset,
                  .end_offset = end_offset},
    };
    struct sieve *sieve = &cleaning.sieve;
    txn_walk_init(&cleaning.walk, env, &store->outcomes);
    txn_walk_init(&cleaning.walk_before, env, &store->outcomes);
    int64_t began_ms = env_now_ms(env);
    store->is_being_cleaned = true;
    enum status status = cleaning_run(&cleaning);
    store->is_being_cleaned = false;
    outcomes_trim(&store->outcomes, 0, INT64_MAX);
    if (store_segment_number(store, store->log.start_offset) > 0) store_trim_soon(store);

    if (status == STATUS_OK) store->clean_end = MAX(store->clean_end, sieve->end_offset);
    if (status == STATUS_CANCELLED) PROBE(env, "cleaner-interrupted");
    if (sieve->end_offset < end_offset) PROBE(env, "cleaner-map-full");
    if (status == STATUS_OK && cleaning.size_before > 0)
        log_info(env,
                 "%s: compacted up to offset %" PRId64 " with %zu keys%s, rewriting %" PRId64
                 " bytes as %" PRId64 " in %" PRId64 " ms",
                 store->directory, sieve->end_offset, sieve->map.count,
                 sieve->end_offset < end_offset ? " (log.cleaner.dedupe.buffer.size is full)" : "",
                 cleaning.size_before, cleaning.size_after, env_now_ms(env) - began_ms);
    size_t cost = sieve->map.capacity * KEY_MAP_SLOT_SIZE;
    task_await(task, (struct io_op){.kind = IO_JOB, .job = {job_free, sieve, cost}});
    ARRAY_FREE(env, cleaning.hints);
    txn_walk_clear(&cleaning.walk);
    txn_walk_clear(&cleaning.walk_before);
    return status == STATUS_OK;
}
