/* producer_snapshot.c: Kafka's .snapshot file.
 *     version = 1 (2) | CRC32C of the rest (4) | count (4) | entries */
#include "base/probe.h"
#include "base/sort.h"
#include "log/producer.h"

enum {
    SNAPSHOT_VERSION = 1,
    SNAPSHOT_CRC_AT = 2,
    SNAPSHOT_COUNT_AT = 6,
    SNAPSHOT_HEADER_SIZE = 10,
    SNAPSHOT_ENTRY_SIZE = 46,
};

static void entry_encode(const struct producer *producer, struct producer_batch batch,
                         struct writer *snapshot) {
    write_int64(snapshot, producer->id);
    write_int16(snapshot, producer->epoch);
    write_int32(snapshot, batch.last_sequence);
    write_int64(snapshot, batch.last_offset);
    write_int32(snapshot, batch.offset_delta);
    write_int64(snapshot, batch.timestamp);
    write_int32(snapshot, producer->coordinator_epoch);
    write_int64(snapshot, producer->txn_first_offset);
}

static void list_encode(const struct list *list, struct writer *snapshot) {
    LIST_FOR_EACH (struct producer, producer, list, link) {
        struct producer_batch none = {-1, producer->last_timestamp, NO_SEQUENCE, 0};
        if (producer->is_in_log && producer->batch_count == 0)
            entry_encode(producer, none, snapshot);
        for (size_t i = 0; i < producer->batch_count; i++)
            entry_encode(producer, producer->batches[i], snapshot);
    }
}

void producers_encode(const struct producers *producers, struct writer *snapshot) {
    assert(snapshot->size == 0);
    write_int16(snapshot, SNAPSHOT_VERSION);
    write_int64(snapshot, 0); /* The CRC and the count. */
    list_encode(&producers->idle, snapshot);
    list_encode(&producers->open, snapshot);
    store_u32(snapshot->data + SNAPSHOT_COUNT_AT,
              (uint32_t)((snapshot->size - SNAPSHOT_HEADER_SIZE) / SNAPSHOT_ENTRY_SIZE));
    store_u32(snapshot->data + SNAPSHOT_CRC_AT,
              crc32c(bytes_skip(writer_bytes(snapshot), SNAPSHOT_COUNT_AT)));
}

static void entry_decode(struct producers *producers, struct reader *reader, int64_t end_offset) {
    int64_t id = read_int64(reader);
    int16_t epoch = read_int16(reader);
    struct producer_batch batch;
    batch.last_sequence = read_int32(reader);
    batch.last_offset = read_int64(reader);
    batch.offset_delta = read_int32(reader);
    batch.timestamp = read_int64(reader);
    int32_t coordinator_epoch = read_int32(reader);
    int64_t txn_first_offset = read_int64(reader);

    /* All that is known of some producers is a marker. */
    bool has_batch = batch.last_offset >= 0 && batch.last_sequence >= 0;
    if (BUG(producers->env, "snapshot-ahead-of-log")) end_offset = INT64_MAX;
    if (id < 0 || batch.last_offset >= end_offset || txn_first_offset >= end_offset ||
        (has_batch && (batch.offset_delta < 0 || batch.offset_delta > batch.last_offset))) {
        reader_fail(reader);
        return;
    }
    struct producer *producer = producers_note(producers, id, epoch, batch.timestamp, true);
    producer->coordinator_epoch = coordinator_epoch;
    if (has_batch) producer_add_batch(producer, batch);
    if (txn_first_offset >= 0) producers_open(producers, producer, txn_first_offset);
}

struct opening {
    int64_t first_offset;
    struct producer *producer;
};

static int opening_compare(const void *left, const void *right) {
    const struct opening *a = left, *b = right;
    return (a->first_offset > b->first_offset) - (a->first_offset < b->first_offset);
}

/* Kafka lists producers in any order. */
static void producers_sort_open(struct producers *producers) {
    ARRAY(struct opening) openings = {0};
    LIST_FOR_EACH (struct producer, producer, &producers->open, link)
        *ARRAY_PUSH(producers->env, openings) =
            (struct opening){producer->txn_first_offset, producer};
    ARRAY_SORT(openings, opening_compare);
    FOR_EACH (opening, openings)
        producers_open(producers, opening->producer, opening->first_offset);
    ARRAY_FREE(producers->env, openings);
}

struct producers *producers_decode(struct env *env, struct bytes snapshot, int64_t end_offset) {
    struct reader reader = reader_make(snapshot);
    int16_t version = read_int16(&reader);
    uint32_t crc = (uint32_t)read_int32(&reader);
    size_t count = (uint32_t)read_int32(&reader);
    if (reader.failed || version != SNAPSHOT_VERSION ||
        reader.remaining != count * SNAPSHOT_ENTRY_SIZE ||
        crc != crc32c(bytes_skip(snapshot, SNAPSHOT_COUNT_AT)))
        return NULL;

    struct producers *producers = producers_create(env);
    while (reader.remaining > 0) entry_decode(producers, &reader, end_offset);
    producers_sort_open(producers);
    if (!reader.failed) return producers;
    producers_free(producers);
    return NULL;
}
