/* txn_index.c: saves the aborted transactions of each segment, and finds them again at a start.
 *
 * A wrong index would pass aborted records off as committed, and Kafka's .txnindex has no checksum,
 * so ours is believed only if it matches the .txncrc beside it. A segment with no aborts has
 * neither file. That is believed only if it has its .index, which is written after them and removed
 * before. In any other case the segment is replayed. */
#include "base/probe.h"
#include "log/newer.h"
#include "log/scan.h"

enum { CHECKSUM_SIZE = sizeof(uint32_t) };

bool txn_index_save(struct task *task, struct store *store, const struct segment *segment) {
    int64_t base = segment->base_offset;
    struct writer file = {.env = store->env};
    outcomes_encode(&store->outcomes, base, segment->end_offset, &file);
    if (file.size == 0) return true;
    uint8_t checksum[CHECKSUM_SIZE];
    store_u32(checksum, crc32c(writer_bytes(&file)));
    bool saved =
        store_write_file(task, store, store_path(store, base, ".txnindex").text,
                         writer_bytes(&file)) &&
        store_write_file(task, store, store_path(store, base, ".txncrc").text, BYTES_OF(checksum));
    writer_free(&file);
    return saved && store_sync_directory(task, store);
}

bool txn_index_unlink(struct task *task, struct store *store, int64_t base_offset) {
    struct path path = store_path(store, base_offset, ".txncrc");
    enum status status = fs_unlink(task, path.text);
    if (status != STATUS_NOT_FOUND &&
        !(store_check(store, status, "remove", path.text) && store_sync_directory(task, store)))
        return false;
    return store_unlink(task, store, store_path(store, base_offset, ".txnindex").text);
}

struct producers *store_load_producers(struct task *task, struct store *store, int64_t *offset) {
    for (;; --*offset) {
        struct producers *producers = store_load_snapshot(task, store, offset);
        if (*offset >= store->clean_end || producers_first_open_offset(producers) == INT64_MAX)
            return producers;
        PROBE(store->env, "log-snapshot-outdated-by-compaction");
        producers_free(producers);
    }
}

/* Replays the batches below `end_offset` on producers that are as of `offset`, and frees those. */
static bool replay_outcomes(struct task *task, struct store *store, struct producers *producers,
                            int64_t offset, int64_t end_offset, struct outcomes *outcomes) {
    enum status status = STATUS_OK;
    while (status == STATUS_OK && offset < end_offset) {
        struct segment *segment = store_segment(store, offset);
        struct index index = index_make(segment->base_offset);
        struct replay replay = {.end_offset = MIN(end_offset, segment->end_offset),
                                .index = &index,
                                .epoch = -1,
                                .producers = producers,
                                .producers_offset = offset,
                                .outcomes = outcomes};
        struct scan scan = scan_begin(task, store, segment, SCAN_WINDOW_LARGE);
        status = scan_replay(&scan, &replay);
        if (status == STATUS_OK && scan.offset < replay.end_offset &&
            scan.position == scan.end_position)
            status = STATUS_CLOSED;
        status = scan_require(&scan, status);
        scan_end(&scan);
        index_unload(store->env, &index);
        offset = replay.end_offset;
    }
    producers_free(producers);
    return status == STATUS_OK && !store->failed;
}

static void spans_append(struct env *env, struct txn_spans *spans, const struct txn_spans *more) {
    FOR_EACH (span, *more) *ARRAY_PUSH(env, *spans) = *span;
}

/* A snapshot that compaction has outdated does no harm here: a transaction that it wrongly leaves
 * open has no records any more. */
static bool txn_index_rebuild(struct task *task, struct store *store, const struct segment *segment,
                              int64_t end_offset) {
    int64_t offset = segment->base_offset;
    struct producers *producers = store_load_snapshot(task, store, &offset);
    struct outcomes found = {0};
    bool replayed = replay_outcomes(task, store, producers, offset, end_offset, &found);
    outcomes_trim(&found, segment->base_offset, end_offset);
    if (found.aborted.count > 0) PROBE(store->env, "log-txn-index-rebuilt");
    spans_append(store->env, &store->outcomes.aborted, &found.aborted);
    outcomes_free(store->env, &found);
    return replayed;
}

static bool txn_index_read(struct task *task, struct store *store, const struct segment *segment,
                           int64_t end_offset) {
    int64_t base = segment->base_offset;
    struct writer file = {.env = store->env}, checksum = {.env = store->env};
    /* Every entry is smaller than the marker that it stands for. */
    bool sound =
        store_read_file(task, store, store_path(store, base, ".txnindex").text, segment->size,
                        &file) &&
        store_read_file(task, store, store_path(store, base, ".txncrc").text, CHECKSUM_SIZE,
                        &checksum) &&
        checksum.size == CHECKSUM_SIZE && file.size > 0 &&
        load_u32(checksum.data) == crc32c(writer_bytes(&file)) &&
        outcomes_decode(store->env, &store->outcomes, writer_bytes(&file), base, end_offset);
    if (!sound && !store->failed &&
        newer_refuses_txn_index(store->env, store_path(store, base, ".txnindex").text,
                                writer_bytes(&file), writer_bytes(&checksum)))
        store_fail(store);
    writer_free(&file);
    writer_free(&checksum);
    return sound;
}

struct index_files {
    bool has_index, has_txn_file;
};

/* Names sort as their offsets do, so `next` only ever moves on. */
static struct index_files listing_take(const struct io_listing *listing, size_t *next,
                                       int64_t base_offset) {
    struct index_files files = {0};
    for (; *next < listing->count; ++*next) {
        int64_t offset = 0;
        if (file_kind_of(&listing->entries[*next], &offset) != FILE_INDEX) continue;
        if (offset > base_offset) break;
        const char *suffix = strchr(listing->entries[*next].name, '.');
        files.has_index |= offset == base_offset && strcmp(suffix, ".index") == 0;
        files.has_txn_file |= offset == base_offset && strncmp(suffix, ".txn", 4) == 0;
    }
    return files;
}

static bool txn_index_load(struct task *task, struct store *store, struct segment *segment,
                           struct index_files files, int64_t end_offset) {
    if (!files.has_txn_file)
        return files.has_index || txn_index_rebuild(task, store, segment, end_offset);
    if (files.has_index && txn_index_read(task, store, segment, end_offset)) return true;
    if (store->failed) return false;
    /* Of a segment that was open at a crash, the files may be half replaced, or just removed. */
    if (segment->index_is_dirty) {
        PROBE(store->env, "open-segment-lacks-txn-index");
    } else {
        log_warn(store->env,
                 "The transaction index of %s is damaged or has no checksum; rebuilding it.",
                 segment->path);
    }
    size_t count = store->outcomes.aborted.count;
    if (!txn_index_rebuild(task, store, segment, end_offset)) return false;
    return store->outcomes.aborted.count > count
               ? txn_index_save(task, store, segment) || !store->failed
               : txn_index_unlink(task, store, segment->base_offset);
}

static bool store_has_marker(struct task *task, struct store *store, int64_t offset,
                             int64_t end_offset) {
    enum status status = STATUS_OK;
    struct batch batch = {0};
    while (status == STATUS_OK && offset < end_offset && !batch_is_control(&batch)) {
        struct scan scan = scan_begin(task, store, store_segment(store, offset), SCAN_WINDOW_SMALL);
        int64_t end = MIN(end_offset, scan.segment->end_offset);
        status = scan_prepare(&scan);
        if (status == STATUS_OK) status = scan_seek(&scan, offset, &batch);
        while (status == STATUS_OK && !batch_is_control(&batch) && batch.last_offset + 1 < end) {
            scan_skip(&scan, &batch);
            status = scan_peek(&scan, &batch);
        }
        status = scan_require(&scan, status);
        scan_end(&scan);
        offset = end;
    }
    return status == STATUS_OK && batch_is_control(&batch);
}

/* A snapshot does not tell of the transactions that ended between the watermark and itself. */
static bool store_load_holding(struct task *task, struct store *store, int64_t snapshot_offset) {
    int64_t offset = store->log.high_watermark;
    if (offset >= snapshot_offset || !producers_know_of_markers(store->producers) ||
        !store_has_marker(task, store, offset, snapshot_offset))
        return !store->failed;
    PROBE(store->env, "log-marker-above-saved-watermark");
    struct producers *producers = store_load_producers(task, store, &offset);
    struct outcomes found = {0};
    bool replayed = replay_outcomes(task, store, producers, offset, snapshot_offset, &found);
    spans_append(store->env, &store->outcomes.holding, &found.holding);
    outcomes_free(store->env, &found);
    return replayed;
}

bool store_load_outcomes(struct task *task, struct store *store, const struct io_listing *listing,
                         int64_t snapshot_offset) {
    if (store->checkpoints == NULL) return true;
    struct outcomes replayed = store->outcomes;
    store->outcomes = (struct outcomes){0};
    bool loaded = true;
    size_t next = 0;
    for (size_t i = store_segment_number(store, store->log.start_offset);
         loaded && i < store->segments.count; i++) {
        struct segment *segment = store->segments.items[i];
        if (segment->base_offset >= snapshot_offset) break;
        loaded =
            txn_index_load(task, store, segment, listing_take(listing, &next, segment->base_offset),
                           MIN(segment->end_offset, snapshot_offset));
    }
    loaded = loaded && store_load_holding(task, store, snapshot_offset);
    spans_append(store->env, &store->outcomes.aborted, &replayed.aborted);
    spans_append(store->env, &store->outcomes.holding, &replayed.holding);
    outcomes_free(store->env, &replayed);
    return loaded;
}
