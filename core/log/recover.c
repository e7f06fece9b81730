/* recover.c: opens a log's directory in whatever state a stop, a crash or a power loss left it.
 * It reads first, and changes files only once it knows that no synced data is damaged.
 * Otherwise quarantine.c takes over. */
#include "base/probe.h"
#include "log/guarded.h"
#include "log/holes.h"
#include "log/lines.h"
#include "log/newer.h"
#include "log/old_formats.h"

enum { OFFSET_DIGITS = 20 };

struct recovery {
    struct task *task;
    struct store *store;
    struct recovery_hints hints;
    struct io_listing *listing;
    int64_t snapshot_offset; /* The producers were loaded as of this. */
    size_t first;            /* The first segment that is not taken on trust. */
    size_t last;             /* The last that is kept. */
    bool torn;               /* The last one's file goes on past its batches. */
    int64_t break_offset;    /* Of damage inside synced data, or -1. */
};

enum file_kind file_kind_of(const struct io_entry *entry, int64_t *offset) {
    static const struct {
        char suffix[12];
        enum file_kind kind;
    } kinds[] = {{".log", FILE_SEGMENT},    {".index", FILE_INDEX},  {".timeindex", FILE_INDEX},
                 {".txnindex", FILE_INDEX}, {".txncrc", FILE_INDEX}, {".snapshot", FILE_SNAPSHOT},
                 {GAPS_SUFFIX, FILE_GAPS}};

    if (entry->is_directory || strspn(entry->name, "0123456789") != OFFSET_DIGITS ||
        !bytes_parse_int64(bytes_make(entry->name, OFFSET_DIGITS), offset))
        return FILE_FOREIGN;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t size = strlen(kinds[i].suffix);
        if (strncmp(entry->name + OFFSET_DIGITS, kinds[i].suffix, size) != 0) continue;
        const char *rest = entry->name + OFFSET_DIGITS + size;
        if (*rest == '\0') return kinds[i].kind;
        bool is_segment = kinds[i].kind == FILE_SEGMENT;
        if (strcmp(rest, ".swap") == 0) return is_segment ? FILE_SWAP : FILE_LEFTOVER;
        if (strcmp(rest, ".cleaned") == 0) return is_segment ? FILE_CLEANED : FILE_LEFTOVER;
        if (strcmp(rest, ".tmp") == 0 || strcmp(rest, ".deleted") == 0) return FILE_LEFTOVER;
    }
    return FILE_FOREIGN;
}

static struct segment *recovery_add_segment(struct store *store, int64_t base_offset,
                                            uint32_t size) {
    if (store->segments.count > 0) store_active(store)->end_offset = base_offset;
    struct segment *segment = store_add_segment(store, base_offset);
    segment->size = segment->written_size = segment->own_position = size;
    segment->exists = segment->name_is_durable = segment->sealed = true;
    segment->index_is_loaded = segment->peak_is_known = false;
    return segment;
}

/* Names sort as their offsets do. A segment whose file has gone keeps its place. */
static void recovery_add_segments(struct recovery *recovery) {
    struct store *store = recovery->store;
    const struct recovery_hints *hints = &recovery->hints;
    for (size_t i = 0; i < recovery->listing->count; i++) {
        const struct io_entry *entry = &recovery->listing->entries[i];
        int64_t offset = 0;
        if (file_kind_of(entry, &offset) == FILE_SEGMENT) {
            recovery_add_segment(store, offset, (uint32_t)MIN(entry->size, SEGMENT_SIZE_MAX));
        } else if (listing_misses_segment(store, recovery->listing, i, hints)) {
            if (store->checkpoints == NULL && store->segments.count == 0)
                PROBE(store->env, "first-metadata-segment-missing");
            recovery_add_segment(store, offset, 0)->exists = false;
        }
        struct segment *last = store->segments.count > 0 ? store_active(store) : NULL;
        if (last != NULL && last->base_offset == offset && last->size == 0 &&
            offset < hints->recovery_point && file_kind_of(entry, &offset) == FILE_INDEX)
            last->is_lost |= !last->exists || entry->size > 0;
    }
    if (store->segments.count == 0 && hints->recovery_point > hints->start_offset)
        recovery_add_segment(store, hints->start_offset, 0)->exists = false;
}

static bool recovery_read_names(struct recovery *recovery) {
    struct store *store = recovery->store;
    memory_free(store->env, recovery->listing);
    recovery->listing = NULL;
    enum status status = fs_list(recovery->task, store->directory, &recovery->listing);
    return store_check(store, status, "list", store->directory);
}

static bool recovery_finish_swaps(struct recovery *recovery) {
    int64_t offset;
    for (size_t i = 0; i < recovery->listing->count; i++)
        if (file_kind_of(&recovery->listing->entries[i], &offset) == FILE_SWAP)
            return swap_recover(recovery->task, recovery->store, recovery->listing) &&
                   recovery_read_names(recovery);
    return true;
}

static bool recovery_list(struct recovery *recovery) {
    struct store *store = recovery->store;
    if (!recovery_read_names(recovery) || !recovery_finish_swaps(recovery)) return false;
    for (size_t i = 0; i < recovery->listing->count; i++) {
        const struct io_entry *entry = &recovery->listing->entries[i];
        int64_t offset = 0;
        enum file_kind kind = file_kind_of(entry, &offset);
        if (kind == FILE_SEGMENT && entry->size > SEGMENT_SIZE_MAX) {
            store_report_damage(store, store_path(store, offset, ".log").text, 0, offset);
            return false;
        }
        if (kind == FILE_SNAPSHOT) *ARRAY_PUSH(store->env, store->snapshots) = offset;
        if (kind == FILE_GAPS) store->gaps_end = offset;
    }
    /* A snapshot also proves that all below it is synced. */
    if (recovery->hints.trusts_snapshots && store->snapshots.count > 0)
        recovery->hints.recovery_point =
            MAX(recovery->hints.recovery_point, ARRAY_LAST(store->snapshots));
    recovery_add_segments(recovery);
    return true;
}

static bool recovery_remove_leftovers(struct recovery *recovery) {
    struct store *store = recovery->store;
    for (size_t i = 0; i < recovery->listing->count; i++) {
        const struct io_entry *entry = &recovery->listing->entries[i];
        int64_t offset = 0;
        enum file_kind kind = file_kind_of(entry, &offset);
        bool orphan = kind == FILE_INDEX && store_segment(store, offset)->base_offset != offset;
        if (kind != FILE_LEFTOVER && kind != FILE_CLEANED && !orphan) continue;
        struct path path = path_format("%s/%s", store->directory, entry->name);
        if (!store_unlink(recovery->task, store, path.text)) return false;
    }
    return true;
}

/* Messages in the old formats have no epoch, so a log that has them is replayed, which refuses them
 * (old_formats.h). That misses those below its start, which a seek would still meet. */
static void recovery_peek_at_first(struct recovery *recovery) {
    struct store *store = recovery->store;
    struct scan scan = scan_begin(recovery->task, store, store->segments.items[0], 0);
    if (scan_open_file(&scan) == STATUS_OK) scan_refuse_old_message(&scan);
    scan_end(&scan);
}

/* A file that fits its checksum speaks for all below the recovery point, and so exposes a batch
 * whose epoch is damaged. Any other is believed only for the segments that need no replay. False if
 * it is needed for those but no good. */
static bool recovery_load_epochs(struct recovery *recovery) {
    struct store *store = recovery->store;
    int64_t first = store->segments.items[0]->base_offset;
    if (store->doubtful_offset <= first) return true;
    struct writer text = {.env = store->env};
    enum guard_verdict verdict;
    enum status status = guarded_read(recovery->task, store->directory, EPOCHS_FILE,
                                      CHECKPOINT_SIZE_MAX, &text, &verdict);
    if (status != STATUS_NOT_FOUND && status != STATUS_TOO_LARGE)
        store_check(store, status, "read " EPOCHS_FILE " in", store->directory);
    bool sound = status == STATUS_OK &&
                 epochs_decode(store->env, &store->epochs, writer_bytes(&text)) &&
                 epochs_at(&store->epochs, MAX(first, recovery->hints.start_offset)) >= 0;
    if (!sound && status == STATUS_OK &&
        newer_refuses_text(recovery->task, path_format("%s/" EPOCHS_FILE, store->directory).text,
                           writer_bytes(&text), ""))
        store_fail(store);
    writer_free(&text);
    if (store->failed) return false;
    if (sound && epochs_at(&store->epochs, first) < 0 && verdict == GUARD_FOREIGN)
        recovery_peek_at_first(recovery);
    store->epochs.dirty |= verdict == GUARD_FOREIGN;
    if (sound)
        store->epochs_known_end =
            verdict != GUARD_FOREIGN ? store->doubtful_offset
                                     : store_segment(store, recovery->snapshot_offset)->base_offset;
    if (sound || recovery->snapshot_offset == first) return true;
    PROBE(store->env, "log-epochs-rebuilt");
    if (BUG(store->env, "unsynced-side-files")) return true;
    log_warn(store->env, "%s/" EPOCHS_FILE " is missing or damaged; rebuilding it.",
             store->directory);
    return false;
}

/* After a clean stop the active segment's files tell all, if its first and last batches agree. */
static bool recovery_resume(struct recovery *recovery) {
    struct store *store = recovery->store;
    struct segment *active = store_active(store);
    int64_t end = recovery->hints.recovery_point;
    if (!recovery->hints.clean) return false;
    if (active->size == 0) {
        if (end != active->base_offset || end > recovery->snapshot_offset) return false;
        active->index_is_loaded = active->peak_is_known = true;
        active->sealed = false;
        return true;
    }
    if (end != recovery->snapshot_offset || end <= active->base_offset) return false;

    active->end_offset = end;
    struct scan scan = scan_begin(recovery->task, store, active, SCAN_WINDOW_SMALL);
    struct batch batch;
    bool sound = scan_load_index(&scan) == STATUS_OK && scan_peek(&scan, &batch) == STATUS_OK;
    if (sound) active->index.first_timestamp = batch.max_timestamp;
    sound = sound && scan_seek(&scan, end - 1, &batch) == STATUS_OK &&
            batch.leader_epoch == epochs_at(&store->epochs, end - 1);
    active->sealed = false;
    scan_end(&scan);
    return sound;
}

/* Cuts the segment, in memory, to its sound batches. */
static enum status recovery_replay_segment(struct recovery *recovery, struct segment *segment,
                                           struct replay *replay) {
    struct index index = index_make(segment->base_offset);
    replay->index = &index;
    struct scan scan = scan_begin(recovery->task, recovery->store, segment, SCAN_WINDOW_LARGE);
    enum status status = scan_replay(&scan, replay);
    replay->index = NULL;
    recovery->torn = scan.position < segment->size;
    segment->size = segment->written_size = scan.position;
    segment->end_offset = scan.offset;
    segment->sealed = false;
    segment_adopt_index(segment, index, true);
    scan_end(&scan);
    return status == STATUS_MALFORMED ? STATUS_OK : status;
}

/* Readies a whole segment that another follows for its seal. */
static bool recovery_pass_segment(struct recovery *recovery, struct segment *segment) {
    struct store *store = recovery->store;
    if (segment->end_offset > recovery->snapshot_offset) {
        producers_encode(store->producers, &segment->snapshot);
    } else {
        segment->sealed = true;
    }
    if (segment->sealed || segment->end_offset < recovery->hints.recovery_point) {
        /* It has been sealed before, and a long replay must not hold every index. */
        index_unload(store->env, &segment->index);
        segment->index_is_loaded = segment->index_is_dirty = false;
        return true;
    }
    /* After a crash of the process alone, what we have just read may be only in memory. */
    struct scan scan = scan_begin(recovery->task, store, segment, 0);
    bool synced = scan_open_file(&scan) == STATUS_OK &&
                  store_check(store, fs_sync(recovery->task, segment->file), "sync", segment->path);
    scan_end(&scan);
    return synced;
}

/* Segments sync in the background, so a power loss can tear or lose one and spare a later one. The
 * log ends at the first such break. */
static bool recovery_replay(struct recovery *recovery) {
    struct store *store = recovery->store;
    if (store->epochs_known_end <= store->segments.items[0]->base_offset)
        store->epochs_known_end = 0;
    epochs_trim_end(&store->epochs, store->epochs_known_end);
    store->epochs.dirty = true;
    struct replay replay = {.end_offset = INT64_MAX,
                            .epochs = &store->epochs,
                            .epoch = -1,
                            .producers = store->producers,
                            .producers_offset = recovery->snapshot_offset,
                            .outcomes = &store->outcomes};
    for (size_t i = recovery->first;; i++) {
        struct segment *segment = store->segments.items[i];
        if (!recovery->hints.clean && !store->is_recovering_again &&
            task_is_cancelled(recovery->task))
            return false;
        if (recovery_replay_segment(recovery, segment, &replay) != STATUS_OK) return false;
        recovery->last = i;
        if (recovery->torn || i + 1 == store->segments.count ||
            store->segments.items[i + 1]->base_offset != segment->end_offset)
            return true;
        if (!recovery_pass_segment(recovery, segment)) return false;
    }
}

static bool recovery_cut(struct recovery *recovery) {
    struct store *store = recovery->store;
    const struct segment *last = store->segments.items[recovery->last];
    if (last->end_offset < store->doubtful_offset) {
        recovery->break_offset = last->end_offset;
        return false;
    }
    struct segments removed = store_detach_from(store, recovery->last + 1);
    if (recovery->torn) PROBE(store->env, "log-torn-tail");
    if (removed.count > 0) PROBE(store->env, "log-segments-after-break");
    store->was_cut_short = recovery->torn || removed.count > 0;
    if (store->was_cut_short)
        log_warn(store->env,
                 "%s: unsynced data was lost in a crash. The log now ends at byte %" PRIu32
                 ", offset %" PRId64 "; %zu later segments are dropped.",
                 last->path, last->size, last->end_offset, removed.count);
    return store_cut_files(recovery->task, store, recovery->snapshot_offset, &removed);
}

static bool recovery_load(struct recovery *recovery) {
    struct store *store = recovery->store;
    int64_t first = store->segments.items[0]->base_offset;
    recovery->snapshot_offset = store->doubtful_offset = MAX(recovery->hints.recovery_point, first);
    struct producers *producers =
        store_load_producers(recovery->task, store, &recovery->snapshot_offset);
    producers_free(store->producers);
    store->producers = producers;
    bool has_epochs = recovery_load_epochs(recovery);
    if (store->failed) return false;

    recovery->first = has_epochs ? store_segment_number(store, recovery->snapshot_offset) : 0;
    if (has_epochs && recovery_resume(recovery))
        return store_prune_snapshots(recovery->task, store, first, recovery->snapshot_offset);
    return !store->failed && recovery_replay(recovery) && recovery_cut(recovery);
}

static bool recovery_start_empty(struct recovery *recovery) {
    struct store *store = recovery->store;
    recovery->snapshot_offset = recovery->hints.start_offset;
    producers_free(store->producers);
    store->producers = producers_create(store->env);
    store->epochs.dirty = true;
    store_add_segment(store, recovery->hints.start_offset);
    return store_prune_snapshots(recovery->task, store, 0, -1) &&
           store_create_active_file(recovery->task, store);
}

static bool recovery_finish(struct recovery *recovery) {
    struct store *store = recovery->store;
    int64_t first = store->segments.items[0]->base_offset;
    store->log.start_offset = store->log.synced_start = MAX(recovery->hints.start_offset, first);
    store->log.high_watermark = recovery->hints.high_watermark;
    store->sealed_end = store_segment(store, recovery->snapshot_offset)->base_offset;
    store_set_end(store, store_active(store)->end_offset);
    epochs_trim_start(&store->epochs, first);
    epochs_trim_end(&store->epochs, store->log.assigned_end);
    store->epochs_known_end = INT64_MAX;
    if (!store_load_outcomes(recovery->task, store, recovery->listing, recovery->snapshot_offset))
        return false;

    task_lock(recovery->task, &store->files_lock);
    bool sealed = seal_below(recovery->task, store, INT64_MAX);
    task_unlock(&store->files_lock);
    store_secure_epochs(recovery->task, store);
    return sealed && !store->failed;
}

/* Starts again from the names, since the replay has cut segments in memory. */
static bool recovery_quarantine(struct recovery *recovery) {
    struct store *store = recovery->store;
    struct log_hole hole;
    int64_t offset = log_first_hole(&store->log, &hole) ? hole.offset : recovery->break_offset;
    store_drop_segments(store);
    store->is_recovering_again = true;
    if (!recovery_read_names(recovery)) return false;
    recovery_add_segments(recovery);
    if (store_quarantine(recovery->task, store, &recovery->hints, offset)) return true;
    if (!store->failed) store_report_damage(store, store->directory, 0, offset);
    return false;
}

/* Other damage among the segments that were taken on trust is left to reads and the scrubber. */
static bool recovery_survey_missing(struct recovery *recovery) {
    struct store *store = recovery->store;
    store->doubtful_offset = INT64_MAX;
    store->log.is_unrecovered = false;
    for (size_t i = 0; i < store->segments.count; i++)
        if (store->segments.items[i]->is_lost &&
            segment_survey(recovery->task, store, store->segments.items[i]) != STATUS_OK)
            return false;
    return true;
}

bool store_recover(struct task *task, struct store *store, struct recovery_hints hints) {
    struct recovery recovery = {.task = task, .store = store, .hints = hints, .break_offset = -1};
    store->epochs_known_end = 0;
    store->clean_end = hints.clean_end;
    bool recovered =
        recovery_list(&recovery) &&
        (store->segments.count > 0 ? recovery_load(&recovery) : recovery_start_empty(&recovery)) &&
        recovery_remove_leftovers(&recovery) && recovery_finish(&recovery);
    struct log_hole hole;
    if (!store->failed && (recovery.break_offset >= 0 || log_first_hole(&store->log, &hole))) {
        recovered = recovery_quarantine(&recovery);
    } else if (recovered) {
        recovered = recovery_survey_missing(&recovery);
    }
    store->is_recovering_again = false;
    memory_free(store->env, recovery.listing);
    return recovered;
}
