/* Transactions in the protocol of KIP-890: a Produce joins its partition to the transaction, and
 * EndTxn gives the producer its next epoch. A producer writes to a partition that its coordinator
 * leads, and so needs one connection. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "batch.h"
#include "coordinator.h"
#include "fetch.h"
#include "kafka.h"
#include "loads.h"

enum {
    INIT_PRODUCER_ID_VERSION = 1,
    PRODUCE_VERSION = 12,
    END_TXN_VERSION = 5,
    TIMEOUT_MS = 60000,
    MARKER_WAIT_MS = 30000,
    MARKER_TYPE_AT = BATCH_RECORDS_AT + 7, /* In the key of the only record. */
    MARKER_COMMIT = 1,
};

struct producer {
    struct coordinated id;
    int64_t partition;
    int64_t producer_id;
    int64_t epoch;
    bool has_written;
    int64_t committed;
    int64_t verified;
};

struct run {
    const struct plan *plan;
    struct meter *meter;
    struct batch batch;
    struct producer *producers;
    int64_t committed;
    int64_t retries;
};

static void init_producer(struct producer *producer, struct link *link) {
    link_begin_request(link, API_INIT_PRODUCER_ID, INIT_PRODUCER_ID_VERSION);
    buffer_put_string(&link->request, producer->id.name);
    buffer_put_int(&link->request, 4, TIMEOUT_MS);
    struct reader reply;
    int attempt = 0;
    do {
        reply = link_call(link);
        reader_take(&reply, 4); /* throttle time */
    } while (coordinator_is_starting(reader_int(&reply, 2), attempt++));
    producer->producer_id = reader_int(&reply, 8);
    producer->epoch = reader_int(&reply, 2);
}

static void begin_flexible(struct link *link, int16_t api_key, int16_t version, const char *id) {
    link_begin_request(link, api_key, version);
    buffer_extend(&link->request, 1); /* the header's tags */
    buffer_put_compact(&link->request, id, strlen(id));
}

static void encode_produce(struct run *run, const struct producer *producer, struct link *link) {
    struct batch *batch = &run->batch;
    struct stamp stamp = {link->index, producer->partition, producer->committed};
    batch_set_transaction(batch, producer->producer_id, producer->epoch);
    batch_stamp(batch, batch->bytes.data, stamp_pack(stamp));

    struct buffer *request = &link->request;
    begin_flexible(link, API_PRODUCE, PRODUCE_VERSION, producer->id.name);
    buffer_put_int(request, 2, -1); /* acks */
    buffer_put_int(request, 4, TIMEOUT_MS);
    buffer_put_unsigned_varint(request, 1 + 1);
    buffer_put_compact(request, run->plan->topic, strlen(run->plan->topic));
    buffer_put_unsigned_varint(request, 1 + 1);
    buffer_put_int(request, 4, producer->partition);
    buffer_put_compact(request, batch->bytes.data, batch->bytes.size);
    buffer_extend(request, 3); /* the tags of the partition, the topic and the request */
}

static void encode_commit(const struct producer *producer, struct link *link) {
    begin_flexible(link, API_END_TXN, END_TXN_VERSION, producer->id.name);
    buffer_put_int(&link->request, 8, producer->producer_id);
    buffer_put_int(&link->request, 2, producer->epoch);
    buffer_put_int(&link->request, 1, true);
    buffer_extend(&link->request, 1); /* tags */
}

/* A producer's first transaction needs no running meter, and comes before the timed part. */
static bool prepare(void *context, struct link *link) {
    struct run *run = context;
    const struct producer *producer = &run->producers[link->index];
    if (producer->has_written) {
        encode_commit(producer, link);
        return true;
    }
    if (producer->committed > 0 && !meter_is_running(run->meter)) return false;
    encode_produce(run, producer, link);
    return true;
}

static void on_reply(void *context, struct link *link, struct reader reply) {
    struct run *run = context;
    struct producer *producer = &run->producers[link->index];
    size_t name_bytes = strlen(run->plan->topic);
    size_t topic_bytes = 1 + (name_bytes < 127 ? 1U : 2U) + name_bytes + 1 + 4;
    reader_take(&reply, 1); /* the header's tags */
    reader_take(&reply, producer->has_written ? 4 /* throttle time */ : topic_bytes);
    int64_t error = reader_int(&reply, 2);
    if (error == ERROR_CONCURRENT_TRANSACTIONS) { /* The last one's marker is on its way. */
        run->retries++;
        return;
    }
    if (error != 0) fail("a transaction of %s failed: error %" PRId64, producer->id.name, error);
    if (producer->has_written) {
        producer->producer_id = reader_int(&reply, 8);
        producer->epoch = reader_int(&reply, 2);
        producer->committed++;
        run->committed++;
    }
    producer->has_written = !producer->has_written;
}

static void verify_data(struct run *run, int64_t partition, const uint8_t *fetched, size_t size) {
    struct batch *batch = &run->batch;
    if (size != batch->bytes.size) fail("partition %" PRId64 " has a stray batch", partition);
    int64_t index = batch_stamp_of(batch, fetched).connection;
    if (index < 0 || index >= run->plan->connections) fail("a batch has a foreign stamp");
    struct producer *producer = &run->producers[index];
    batch_set_transaction(batch, int_load(fetched + BATCH_PRODUCER_ID_AT, 8),
                          int_load(fetched + BATCH_PRODUCER_EPOCH_AT, 2));
    struct stamp expected = {index, partition, producer->verified++};
    if (!batch_equals(batch, fetched, stamp_pack(expected)))
        fail("transaction %" PRId64 " of %s is missing or differs", expected.number,
             producer->id.name);
}

/* A reader of committed data must find each transaction's batch, in order, and as many markers. */
static void verify_partition(struct run *run, int64_t partition) {
    const struct plan *plan = run->plan;
    int64_t end = 0;
    for (int64_t i = 0; i < plan->connections; i++)
        if (run->producers[i].partition == partition)
            end += run->producers[i].committed * (plan->batch_records + 1);
    struct link link;
    link_open(&link, plan, 0, partition % plan->brokers);
    for (int64_t offset = 0; offset < end;) {
        fetch_begin(&link, (struct fetch){plan->topic, 1, MARKER_WAIT_MS, .committed_only = true});
        fetch_add(&link, partition, offset, 1);
        fetch_end(&link);
        struct reader reply = link_call(&link);
        fetch_read_head(&reply);
        struct fetched fetched = fetch_read_partition(&reply, plan);
        if (fetched.high_watermark > end) fail("partition %" PRId64 " has too much", partition);
        int64_t asked = offset;
        while (fetched.records.size >= BATCH_RECORDS_AT) {
            size_t size =
                BATCH_LEADER_EPOCH_AT + (size_t)int_load(fetched.records.data + BATCH_LENGTH_AT, 4);
            if (size > fetched.records.size) break;
            const uint8_t *batch = reader_take(&fetched.records, size);
            if (size < MARKER_TYPE_AT + 2 || int_load(batch, 8) != offset)
                fail("partition %" PRId64 " has no batch at offset %" PRId64, partition, offset);
            if ((batch[BATCH_ATTRIBUTES_AT + 1] & BATCH_CONTROL) == 0)
                verify_data(run, partition, batch, size);
            else if (int_load(batch + MARKER_TYPE_AT, 2) != MARKER_COMMIT)
                fail("the marker at offset %" PRId64 " does not commit", offset);
            offset += int_load(batch + BATCH_RECORD_COUNT_AT, 4);
        }
        if (offset == asked) fail("partition %" PRId64 " is stuck at %" PRId64, partition, offset);
    }
    link_close(&link);
}

static void verify(struct run *run) {
    for (int64_t i = 0; i < run->plan->partitions; i++) verify_partition(run, i);
    for (int64_t i = 0; i < run->plan->connections; i++)
        if (run->producers[i].verified != run->producers[i].committed)
            fail("%s lacks transactions", run->producers[i].id.name);
}

void load_transact(const struct plan *plan, struct meter *meter) {
    struct link *links = allocate((size_t)plan->connections, sizeof *links);
    struct producer *producers = allocate((size_t)plan->connections, sizeof *producers);
    struct run run = {plan, meter, batch_make(plan), producers};
    for (int64_t i = 0; i < plan->connections; i++) {
        producers[i].id = coordinator_connect(&links[i], plan, i, COORDINATOR_TRANSACTION);
        producers[i].partition = (i * plan->brokers + producers[i].id.broker) % plan->partitions;
        init_producer(&producers[i], &links[i]);
    }
    struct driver driver = {&run, 1, prepare, on_reply};
    links_run(links, plan->connections, &driver);
    run.retries = 0;

    meter_start(meter);
    links_run(links, plan->connections, &driver);
    meter_stop(meter, (run.committed - plan->connections) * plan->batch_records);

    verify(&run);
    meter_note(meter, "verified_records", (double)(run.committed * plan->batch_records));
    meter_note(meter, "retries", (double)run.retries);
    links_close(links, plan->connections);
    buffer_free(&run.batch.bytes);
    free(producers);
}
