#include "log/sieve.h"

/* Decompressed bytes after which a call returns, so that a worker is never held for long. */
enum { WORK_SIZE_MAX = 4 * MIB };

static bool hint_is_aborted(const struct sieve_hint *hint) {
    return hint->txn != NULL && hint->txn->is_aborted;
}

static void sieve_take(struct sieve *sieve, const struct batch *batch) {
    sieve->input = bytes_skip(sieve->input, batch->size);
    sieve->hints++;
}

/* The next batch, without taking it. False at the end of the input, and on failure. */
static bool sieve_peek(struct sieve *sieve, struct batch *batch) {
    struct bytes rest = sieve->input;
    if (rest.size == 0 || sieve->status != STATUS_OK) return false;
    if (batch_next(&rest, batch) == STATUS_OK && batch_crc_matches(batch)) return true;
    sieve->status = STATUS_MALFORMED;
    return false;
}

/* An empty batch may name a codec and yet have no payload. */
static bool sieve_open(struct sieve *sieve, const struct batch *batch, struct io_scratch *scratch,
                       struct bytes *records) {
    *records = (struct bytes){0};
    if (batch->record_count == 0 || batch_decompress(batch, scratch, records) == STATUS_OK)
        return true;
    sieve->status = STATUS_UNSUPPORTED;
    return false;
}

static void sieve_note_records(struct sieve *sieve, const struct batch *batch, struct bytes records,
                               struct io_scratch *scratch) {
    struct record_cursor cursor = record_cursor_make(batch, records);
    int64_t next = batch->base_offset;
    for (struct record record; record_next(&cursor, &record); next = record.offset + 1) {
        cursor.failed |= record.offset < next;
        if (cursor.failed || record.key.data == NULL || record.offset < sieve->start_offset ||
            record.offset >= sieve->end_offset)
            continue;
        if (!key_map_put(&sieve->map, record.key, record.offset, scratch))
            sieve->end_offset = record.offset;
    }
    if (cursor.failed) sieve->status = STATUS_UNSUPPORTED;
}

void sieve_note(struct sieve *sieve, struct io_scratch *scratch) {
    struct batch batch;
    for (size_t work = 0; work < WORK_SIZE_MAX && sieve_peek(sieve, &batch);) {
        struct bytes records = {0};
        if (!batch_is_control(&batch) && !hint_is_aborted(sieve->hints) &&
            batch.last_offset >= sieve->start_offset && batch.base_offset < sieve->end_offset &&
            sieve_open(sieve, &batch, scratch, &records))
            sieve_note_records(sieve, &batch, records, scratch);
        if (sieve->status != STATUS_OK) return;
        sieve_take(sieve, &batch);
        work += records.size;
    }
}

/* What becomes of one batch. */
struct verdict {
    int32_t kept_count;
    bool keeps_tombstone;
    int64_t max_timestamp;
};

/* A horizon in a dirty batch was set by the replica that it was copied from. Here the older values
 * are only now going, and a reader that has just seen one must still find the tombstone. */
static bool sieve_heeds_horizon(const struct sieve *sieve, const struct batch *batch) {
    return batch_has_delete_horizon(batch) && batch->last_offset < sieve->start_offset;
}

static bool sieve_keeps(const struct sieve *sieve, const struct batch *batch,
                        const struct record *record) {
    if (hint_is_aborted(sieve->hints)) return false;
    if (record->offset >= sieve->end_offset) return true;
    if (record->key.data == NULL || key_map_get(&sieve->map, record->key) > record->offset)
        return false;
    return record->value.data != NULL || !sieve_heeds_horizon(sieve, batch) ||
           sieve->now_ms < batch->base_timestamp;
}

/* Gathers the records that stay in sieve->records, as they are. */
static struct verdict sieve_judge(struct sieve *sieve, const struct batch *batch,
                                  struct bytes records, struct io_scratch *scratch) {
    struct verdict verdict = {.max_timestamp = NO_TIMESTAMP};
    struct record_cursor cursor = record_cursor_make(batch, records);
    sieve->records.size = 0;
    for (struct record record; record_next(&cursor, &record);) {
        if (!sieve_keeps(sieve, batch, &record)) continue;
        job_bytes_append(&sieve->records, record.bytes, scratch);
        verdict.kept_count++;
        verdict.keeps_tombstone |= record.value.data == NULL && record.offset < sieve->end_offset;
        verdict.max_timestamp = MAX(verdict.max_timestamp, record.timestamp);
    }
    if (cursor.failed) sieve->status = STATUS_UNSUPPORTED;
    return verdict;
}

static void sieve_filter_batch(struct sieve *sieve, const struct batch *batch, struct bytes records,
                               struct io_scratch *scratch) {
    struct verdict verdict = sieve_judge(sieve, batch, records, scratch);
    if (sieve->status != STATUS_OK) return;
    struct batch_remains remains = {.records = job_bytes_view(&sieve->records),
                                    .record_count = verdict.kept_count,
                                    .max_timestamp = verdict.max_timestamp,
                                    .horizon_ms = sieve->horizon_ms};

    /* A horizon is for the whole batch, and must not start to run for a tombstone whose older
     * values are still there. */
    remains.sets_horizon = verdict.keeps_tombstone && !sieve_heeds_horizon(sieve, batch) &&
                           batch->last_offset < sieve->end_offset &&
                           batch_remains_can_take_horizon(&remains);
    if (remains.sets_horizon) {
        sieve->next_horizon_ms = MIN(sieve->next_horizon_ms, sieve->horizon_ms);
    } else if (verdict.keeps_tombstone && sieve_heeds_horizon(sieve, batch)) {
        sieve->next_horizon_ms = MIN(sieve->next_horizon_ms, batch->base_timestamp);
    }

    if (verdict.kept_count == 0 && !sieve->hints->is_anchor) {
        sieve->changed = true;
    } else if (verdict.kept_count == batch->record_count && !remains.sets_horizon) {
        job_bytes_append(&sieve->output, batch->bytes, scratch);
    } else {
        batch_rewrite(batch, &remains, &sieve->output, scratch);
        sieve->changed = true;
    }
}

static bool marker_is_displaced(const struct sieve *sieve, const struct batch *batch) {
    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    struct record record;
    return record_next(&cursor, &record) && key_map_get(&sieve->map, record.key) > record.offset;
}

/* A marker has a horizon only while its transaction has no batches on this replica, so whoever has
 * seen one of them gets delete.retention.ms to find the marker. */
static void sieve_filter_marker(struct sieve *sieve, const struct batch *batch,
                                struct io_scratch *scratch) {
    const struct sieve_txn *txn = sieve->hints->txn;
    bool is_running = sieve_heeds_horizon(sieve, batch) && !txn->had_batches;
    bool is_due = is_running && sieve->now_ms >= batch->base_timestamp;
    if ((is_due && !sieve->hints->is_anchor) ||
        (sieve->markers_have_keys && !sieve->hints->is_anchor &&
         marker_is_displaced(sieve, batch))) {
        sieve->changed = true;
        return;
    }
    struct batch_remains remains = {
        .records = batch_payload(batch),
        .record_count = 1,
        .max_timestamp = batch->max_timestamp,
        .sets_horizon = !txn->has_remains && !is_running,
        .horizon_ms = sieve->horizon_ms,
        .clears_horizon = txn->has_remains && batch_has_delete_horizon(batch),
    };
    int64_t horizon_ms = is_running ? batch->base_timestamp : sieve->horizon_ms;
    if (!txn->has_remains && !is_due)
        sieve->next_horizon_ms = MIN(sieve->next_horizon_ms, horizon_ms);
    if (remains.sets_horizon || remains.clears_horizon) {
        batch_rewrite(batch, &remains, &sieve->output, scratch);
        sieve->changed = true;
    } else {
        job_bytes_append(&sieve->output, batch->bytes, scratch);
    }
}

void sieve_filter(struct sieve *sieve, struct io_scratch *scratch) {
    struct batch batch;
    sieve->output.size = 0;
    for (size_t work = 0; work < WORK_SIZE_MAX && sieve_peek(sieve, &batch);) {
        struct bytes records = {0};
        struct sieve_txn *txn = sieve->hints->txn;
        size_t size_before = sieve->output.size;
        if (batch.base_offset >= sieve->end_offset || (batch_is_control(&batch) && txn == NULL)) {
            job_bytes_append(&sieve->output, batch.bytes, scratch);
        } else if (batch_is_control(&batch)) {
            sieve_filter_marker(sieve, &batch, scratch);
        } else if (sieve_open(sieve, &batch, scratch, &records)) {
            sieve_filter_batch(sieve, &batch, records, scratch);
        }
        if (txn != NULL && sieve->output.size > size_before) txn->has_remains = true;
        if (sieve->status != STATUS_OK) return;
        sieve_take(sieve, &batch);
        work += records.size;
    }
}

void sieve_free(struct sieve *sieve, struct io_scratch *scratch) {
    key_map_free(&sieve->map, scratch);
    job_bytes_free(&sieve->output, scratch);
    job_bytes_free(&sieve->records, scratch);
}
