#include "readers.h"

#include <inttypes.h>

#include "fetch.h"

struct readers {
    struct writers *writers;
    struct meter *meter; /* NULL while verifying. */
    int64_t batches;
    int64_t deleted;
    struct cursor {
        int64_t place;
        bool overtaken; /* By retention. A fetch at the end tells where the log starts now. */
    } cursors[PLAN_PARTITIONS_MAX];
};

static int64_t offset_of(const struct plan *plan, int64_t place) {
    return plan->first_offset + place * plan->batch_records;
}

static bool prepare(void *context, struct link *link) {
    struct readers *readers = context;
    const struct writers *writers = readers->writers;
    struct cursor *cursor = &readers->cursors[link->index];
    int64_t end = writers_count(writers, link->index);
    if (cursor->place == end) {
        if (readers->meter == NULL && link->requests > 0) return false;
        cursor->place = 0;
    }
    int64_t offset = offset_of(writers->plan, cursor->overtaken ? end : cursor->place);
    fetch_begin(link, (struct fetch){writers->plan->topic, .partitions = 1});
    fetch_add(link, link->index, offset, writers->batch.bytes.size);
    fetch_end(link);
    return readers->meter == NULL || meter_is_running(readers->meter);
}

static void take_batch(struct readers *readers, int64_t partition, const uint8_t *fetched) {
    struct writers *writers = readers->writers;
    int64_t place = readers->cursors[partition].place++;
    int64_t offset = offset_of(writers->plan, place);
    if (place == writers_count(writers, partition) ||
        !batch_is_at(&writers->batch, fetched, offset))
        fail("partition %" PRId64 " has an unexpected batch at offset %" PRId64, partition, offset);
    if (readers->meter == NULL &&
        !batch_equals(&writers->batch, fetched, writers_stamp(writers, partition, place)))
        fail("partition %" PRId64 " differs at offset %" PRId64 " from what was acknowledged",
             partition, offset);
    readers->batches++;
}

static void skip_deleted(struct readers *readers, struct cursor *cursor, int64_t start_offset) {
    const struct plan *plan = readers->writers->plan;
    int64_t start = (start_offset - plan->first_offset) / plan->batch_records;
    if (start <= cursor->place) fail("a partition withholds data that it has not deleted");
    readers->deleted += start - cursor->place;
    *cursor = (struct cursor){.place = start};
}

static void on_reply(void *context, struct link *link, struct reader reply) {
    struct readers *readers = context;
    const struct writers *writers = readers->writers;
    struct cursor *cursor = &readers->cursors[link->index];
    fetch_read_head(&reply);
    struct fetched fetched = fetch_read_partition(&reply, writers->plan);
    if (fetched.out_of_range && !cursor->overtaken) {
        cursor->overtaken = true;
        return;
    }
    int64_t count = writers_count(writers, link->index);
    if (fetched.high_watermark != offset_of(writers->plan, count))
        fail("partition %" PRId64 " ends at %" PRId64 ", but was acknowledged up to %" PRId64,
             link->index, fetched.high_watermark, offset_of(writers->plan, count));
    if (cursor->overtaken) {
        skip_deleted(readers, cursor, fetched.start_offset);
        return;
    }
    size_t batch_bytes = writers->batch.bytes.size;
    if (fetched.records.size < batch_bytes && count > 0)
        fail("partition %" PRId64 " withholds data", link->index);
    while (fetched.records.size >= batch_bytes)
        take_batch(readers, link->index, reader_take(&fetched.records, batch_bytes));
}

void readers_circle(struct writers *writers, struct meter *meter) {
    const struct plan *plan = writers->plan;
    struct readers readers = {writers, meter};
    struct link *links = links_open(plan, plan->partitions);
    meter_start(meter);
    links_run(links, plan->partitions, &(struct driver){&readers, 1, prepare, on_reply});
    meter_stop(meter, readers.batches * plan->batch_records);
    links_close(links, plan->partitions);
}

void readers_verify(struct writers *writers, struct meter *meter) {
    const struct plan *plan = writers->plan;
    struct readers readers = {writers};
    struct link *links = links_open(plan, plan->partitions);
    links_run(links, plan->partitions, &(struct driver){&readers, 1, prepare, on_reply});
    links_close(links, plan->partitions);
    if (readers.batches + readers.deleted != writers->acknowledged)
        fail("wrote %" PRId64 " batches, but read %" PRId64, writers->acknowledged,
             readers.batches);
    meter_note(meter, "verified_records", (double)(readers.batches * plan->batch_records));
    meter_note(meter, "deleted_records", (double)(readers.deleted * plan->batch_records));
    meter_note(meter, "verified_bytes",
               (double)readers.batches * (double)writers->batch.bytes.size);
}
