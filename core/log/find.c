/* find.c: looks records up by their timestamps. */
#include "log/scan.h"
#include "record/check.h"
#include "record/compression.h"

struct search {
    int64_t start_offset, end_offset;
    int64_t timestamp; /* The least that is wanted. */
    bool for_largest;  /* Then each record that is found raises what is wanted. */
    struct log_found found;

    struct batch batch; /* For the job. */
};

/* A batch that cannot be decompressed holds nothing to find. */
static void search_records(void *argument, struct io_scratch *scratch) {
    struct search *search = argument;
    struct bytes records;
    if (batch_decompress(&search->batch, scratch, &records) != STATUS_OK) return;
    struct record_cursor cursor = record_cursor_make(&search->batch, records);
    for (struct record record; record_next(&cursor, &record);) {
        if (record.offset < search->start_offset || record.offset >= search->end_offset ||
            record.timestamp < search->timestamp)
            continue;
        search->found =
            (struct log_found){record.offset, record.timestamp, search->batch.leader_epoch};
        if (!search->for_largest || record.timestamp == INT64_MAX) return;
        search->timestamp = record.timestamp + 1;
    }
}

static bool search_is_over(const struct search *search) {
    return search->found.offset >= 0 &&
           (!search->for_largest || search->found.timestamp == INT64_MAX);
}

/* When looking for the largest, a batch's header will do, and `found` names only the batch. */
static enum status search_batch(struct search *search, struct scan *scan,
                                const struct batch *batch) {
    if (batch->max_timestamp < search->timestamp || batch->record_count == 0) return STATUS_OK;
    if (search->for_largest && batch->base_offset >= search->start_offset &&
        batch->last_offset < search->end_offset) {
        search->found = (struct log_found){batch->base_offset, batch->max_timestamp, -1};
        search->timestamp = saturating_add(batch->max_timestamp, 1);
        return STATUS_OK;
    }
    enum status status = scan_peek_whole(scan, &search->batch);
    if (status != STATUS_OK) return status;
    struct io_op job = {.kind = IO_JOB,
                        .job = {search_records, search, batch_check_cost(search->batch.bytes)}};
    task_await(scan->task, job);
    return scan->generation == scan->store->generation ? STATUS_OK : STATUS_CANCELLED;
}

static enum status search_segment(struct search *search, struct scan *scan) {
    const struct segment *segment = scan->segment;
    int64_t end = MIN(search->end_offset, segment->end_offset);
    enum status status = scan_prepare(scan);
    if (status != STATUS_OK) return status;
    if (segment->holes.count > 0) return STATUS_CANCELLED;
    if (segment->index.peak.timestamp < search->timestamp) return scan_save_index(scan);

    /* The time index tells nothing of the largest if that may be among the deleted records. */
    bool trusts_peak = search->for_largest && search->start_offset <= segment->base_offset;
    if (!search->for_largest) {
        status = scan_seek_time(scan, search->timestamp, end);
    } else if (trusts_peak) {
        status = scan_seek_time(scan, INT64_MAX, end);
        end = MIN(end, segment->base_offset + segment->index.peak.delta + 1);
    }
    while (status == STATUS_OK && scan->offset < end && !search_is_over(search)) {
        struct batch batch;
        status = scan->offset < search->start_offset ? scan_seek(scan, search->start_offset, &batch)
                                                     : scan_peek(scan, &batch);
        if (status == STATUS_OK && trusts_peak && batch.record_count == 0) {
            /* Nor if it may be of a batch that compaction has emptied. */
            trusts_peak = false;
            end = MIN(search->end_offset, segment->end_offset);
            scan_rewind(scan);
            continue;
        }
        if (status == STATUS_OK) status = search_batch(search, scan, &batch);
        if (status == STATUS_OK) scan_skip(scan, &batch);
    }
    return status == STATUS_OK ? scan_save_index(scan) : status;
}

static enum status search_log(struct task *task, struct store *store, struct search *search) {
    /* Any timestamp could be in a hole. */
    enum status status = store->log.is_damaged ? STATUS_MALFORMED : STATUS_OK;
    int64_t offset = search->start_offset;
    while (status == STATUS_OK && offset < search->end_offset && !search_is_over(search)) {
        struct segment *segment = store_segment(store, offset);
        offset = segment->end_offset;
        if (segment->peak_is_known && segment->index.peak.timestamp < search->timestamp) continue;
        struct scan scan = scan_begin(task, store, segment, SCAN_WINDOW_SMALL);
        status = scan_require(&scan, search_segment(search, &scan));
        scan_end(&scan);
    }
    return status;
}

static struct search search_make(const struct log *log, int64_t timestamp, int64_t end_offset) {
    return (struct search){.start_offset = log->start_offset,
                           .end_offset = MIN(end_offset, log->written_end),
                           .timestamp = MAX(timestamp, 0),
                           .found = {-1, NO_TIMESTAMP, -1}};
}

enum status log_find_timestamp(struct task *task, struct log *log, int64_t timestamp,
                               int64_t end_offset, struct log_found *found) {
    struct search search = search_make(log, timestamp, end_offset);
    enum status status = search_log(task, store_of(log), &search);
    *found = search.found;
    return status;
}

enum status log_find_max_timestamp(struct task *task, struct log *log, int64_t end_offset,
                                   struct log_found *found) {
    struct search largest = search_make(log, 0, end_offset);
    largest.for_largest = true;
    enum status status = search_log(task, store_of(log), &largest);
    *found = largest.found;
    if (status != STATUS_OK || found->offset < 0) return status;
    return log_find_timestamp(task, log, found->timestamp, largest.end_offset, found);
}
