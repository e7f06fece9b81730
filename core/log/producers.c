#include "log/producers.h"

#include "base/map.h"
#include "base/probe.h"

enum {
    SNAPSHOT_VERSION = 1,
    SNAPSHOT_CRC_AT = 2,
    SNAPSHOT_COUNT_AT = 6,
    SNAPSHOT_ENTRY_SIZE = 46,
};

struct producer_batch {
    int64_t last_offset, timestamp;
    int32_t last_sequence, offset_delta;
};

struct producer {
    struct list_link link;
    int64_t id, active_ms;
    int16_t epoch;
    size_t batch_count;                              /* At least one. */
    struct producer_batch batches[PRODUCER_BATCHES]; /* Oldest first. */
};

struct producers {
    struct env *env;
    struct map by_id;
    struct list by_activity; /* Longest idle first. */
};

struct producers *producers_create(struct env *env) {
    struct producers *producers = MEMORY_NEW(env, struct producers);
    producers->env = env;
    producers->by_id.env = env;
    return producers;
}

void producers_free(struct producers *producers) {
    if (producers == NULL) return;
    LIST_FOR_EACH (struct producer, producer, &producers->by_activity, link)
        memory_free(producers->env, producer);
    map_free(&producers->by_id);
    memory_free(producers->env, producers);
}

static struct producer *producers_find(const struct producers *producers, int64_t id) {
    struct producer *latest = LIST_ELEMENT(producers->by_activity.last, struct producer, link);
    return latest != NULL && latest->id == id ? latest : map_get(&producers->by_id, BYTES_OF(id));
}

static void producers_forget(struct producers *producers, struct producer *producer) {
    list_remove(&producer->link);
    map_remove(&producers->by_id, BYTES_OF(producer->id));
    memory_free(producers->env, producer);
}

static bool batch_has_sequence(const struct batch *batch) {
    return batch->producer_id >= 0 && batch->base_sequence >= 0 && !batch_is_control(batch);
}

static struct producer_batch producer_batch_of(const struct batch *batch) {
    return (struct producer_batch){
        .last_offset = batch->last_offset,
        .timestamp = batch->max_timestamp,
        .last_sequence = batch_last_sequence(batch),
        .offset_delta = (int32_t)(batch->last_offset - batch->base_offset),
    };
}

static bool producer_recalls(const struct producer *producer, const struct batch *batch,
                             struct log_appended *original) {
    struct producer_batch retry = producer_batch_of(batch);
    for (size_t i = 0; i < producer->batch_count; i++) {
        const struct producer_batch *known = &producer->batches[i];
        if (known->last_sequence != retry.last_sequence) continue;
        if (known->offset_delta != retry.offset_delta) continue;
        *original = (struct log_appended){.base_offset = known->last_offset - known->offset_delta,
                                          .last_offset = known->last_offset,
                                          .timestamp = known->timestamp,
                                          .duplicate = true};
        return true;
    }
    return false;
}

static enum kafka_error expect_sequence(const struct batch *batch, int32_t sequence) {
    return batch->base_sequence == sequence ? KAFKA_NONE : KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
}

enum kafka_error producers_check(const struct producers *producers, const struct batch *batch,
                                 int64_t log_end, struct log_appended *original) {
    if (!batch_has_sequence(batch)) return KAFKA_NONE;
    const struct producer *producer = producers_find(producers, batch->producer_id);

    /* A stranger may be a producer that expired, unless the log has never held a record: then its
     * first batch has been overtaken (KAFKA-15591). */
    if (producer == NULL) return log_end > 0 ? KAFKA_NONE : expect_sequence(batch, 0);
    if (batch->producer_epoch < producer->epoch) return KAFKA_INVALID_PRODUCER_EPOCH;
    if (batch->producer_epoch > producer->epoch) return expect_sequence(batch, 0);

    if (!BUG(producers->env, "forget-recent-batches") &&
        producer_recalls(producer, batch, original)) {
        PROBE(producers->env, "log-duplicate-batch");
        return KAFKA_NONE;
    }
    int32_t last = producer->batches[producer->batch_count - 1].last_sequence;
    return expect_sequence(batch, last == INT32_MAX ? 0 : last + 1);
}

static void producers_note(struct producers *producers, int64_t id, int16_t epoch,
                           struct producer_batch batch, bool replayed) {
    struct producer *producer = producers_find(producers, id);
    if (producer == NULL) {
        if (producers->by_activity.count == PRODUCERS_MAX)
            producers_forget(producers, LIST_FIRST(&producers->by_activity, struct producer, link));
        producer = MEMORY_NEW(producers->env, struct producer);
        producer->id = id;
        map_put(&producers->by_id, BYTES_OF(id), producer);
    }
    if (producer->epoch != epoch) producer->batch_count = 0;
    if (producer->batch_count == PRODUCER_BATCHES)
        memmove(producer->batches, producer->batches + 1, --producer->batch_count * sizeof batch);
    producer->epoch = epoch;
    producer->batches[producer->batch_count++] = batch;

    int64_t now_ms = env_wall_ms(producers->env);
    producer->active_ms = replayed ? MIN(batch.timestamp, now_ms) : now_ms;
    list_remove(&producer->link);
    list_push(&producers->by_activity, &producer->link);
}

void producers_apply(struct producers *producers, const struct batch *batch, bool replayed) {
    if (!batch_has_sequence(batch)) return;
    producers_note(producers, batch->producer_id, batch->producer_epoch, producer_batch_of(batch),
                   replayed);
}

bool producers_recall(const struct producers *producers, const struct batch *batch) {
    const struct producer *producer =
        batch_has_sequence(batch) ? producers_find(producers, batch->producer_id) : NULL;
    return producer != NULL && batch->last_offset >= producer->batches[0].last_offset;
}

void producers_expire(struct producers *producers, int64_t before_ms) {
    LIST_FOR_EACH (struct producer, producer, &producers->by_activity, link) {
        if (producer->active_ms >= before_ms) break;
        producers_forget(producers, producer);
    }
}

void producers_encode(const struct producers *producers, struct writer *snapshot) {
    assert(snapshot->size == 0);
    write_int16(snapshot, SNAPSHOT_VERSION);
    write_int64(snapshot, 0); /* The CRC and the count. */
    uint32_t count = 0;
    LIST_FOR_EACH (struct producer, producer, &producers->by_activity, link) {
        for (size_t i = 0; i < producer->batch_count; i++, count++) {
            write_int64(snapshot, producer->id);
            write_int16(snapshot, producer->epoch);
            write_int32(snapshot, producer->batches[i].last_sequence);
            write_int64(snapshot, producer->batches[i].last_offset);
            write_int32(snapshot, producer->batches[i].offset_delta);
            write_int64(snapshot, producer->batches[i].timestamp);
            write_int32(snapshot, -1); /* No coordinator epoch. */
            write_int64(snapshot, -1); /* No open transaction. */
        }
    }
    store_u32(snapshot->data + SNAPSHOT_COUNT_AT, count);
    store_u32(snapshot->data + SNAPSHOT_CRC_AT,
              crc32c(bytes_skip(writer_bytes(snapshot), SNAPSHOT_COUNT_AT)));
}

static void producers_decode_entry(struct producers *producers, struct reader *reader,
                                   int64_t end_offset) {
    int64_t id = read_int64(reader);
    int16_t epoch = read_int16(reader);
    struct producer_batch batch;
    batch.last_sequence = read_int32(reader);
    batch.last_offset = read_int64(reader);
    batch.offset_delta = read_int32(reader);
    batch.timestamp = read_int64(reader);
    read_bytes(reader, sizeof(int32_t) + sizeof(int64_t));

    /* Kafka also lists producers of which it has seen only a transaction marker. */
    if (batch.last_offset < 0 || batch.last_sequence < 0) return;
    if (batch.last_offset >= end_offset || batch.offset_delta < 0 ||
        batch.offset_delta > batch.last_offset)
        reader_fail(reader);
    producers_note(producers, id, epoch, batch, true);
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
    while (reader.remaining > 0) producers_decode_entry(producers, &reader, end_offset);
    if (!reader.failed) return producers;
    producers_free(producers);
    return NULL;
}
