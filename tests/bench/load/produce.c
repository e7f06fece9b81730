#include "produce.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kafka.h"

enum {
    PRODUCE_VERSION = 7,
    TIMEOUT_MS = 30000,
    SLOT_HEADER_BYTES = 8, /* The partition, and the size of its batch. */
};

static int64_t partition_of(const struct writers *writers, const struct link *link, int64_t slot) {
    return plan_partition(writers->plan, link->index, writers->plan->request_batches, slot);
}

static void encode(const struct writers *writers, struct link *link) {
    struct buffer *request = &link->request;
    link_begin_request(link, API_PRODUCE, PRODUCE_VERSION);
    buffer_put_int(request, 2, -1); /* transactional id */
    buffer_put_int(request, 2, -1); /* acks */
    buffer_put_int(request, 4, TIMEOUT_MS);
    buffer_put_int(request, 4, 1);
    buffer_put_string(request, writers->plan->topic);
    buffer_put_int(request, 4, writers->plan->request_batches);
    for (int64_t slot = 0; slot < writers->plan->request_batches; slot++) {
        buffer_put_int(request, 4, partition_of(writers, link, slot));
        buffer_put_int(request, 4, (int64_t)writers->batch.bytes.size);
        buffer_put(request, writers->batch.bytes.data, writers->batch.bytes.size);
    }
}

static void stamp_request(struct writers *writers, struct link *link) {
    size_t batch_bytes = writers->batch.bytes.size;
    uint8_t *end = link->request.data + link->request.size;
    for (int64_t slot = writers->plan->request_batches - 1; slot >= 0; slot--) {
        struct stamp stamp = {link->index, partition_of(writers, link, slot), link->requests};
        batch_stamp(&writers->batch, end - batch_bytes, stamp_pack(stamp));
        end -= batch_bytes + SLOT_HEADER_BYTES;
        writers->unspent_bytes -= (int64_t)batch_bytes;
    }
}

bool writers_prepare(void *context, struct link *link) {
    struct writers *writers = context;
    if (writers->unspent_bytes <= 0) return false;
    stamp_request(writers, link);
    return true;
}

static void ledger_claim(struct buffer *ledger, int64_t place, int64_t stamp) {
    size_t end = (size_t)(place + 1) * BATCH_STAMP_BYTES;
    if (end > ledger->size) buffer_extend(ledger, end - ledger->size);
    uint8_t *entry = ledger->data + end - BATCH_STAMP_BYTES;
    if (int_load(entry, BATCH_STAMP_BYTES) != 0) fail("two batches were given the same offset");
    int_store(entry, BATCH_STAMP_BYTES, stamp);
}

static int64_t slot_of(const struct writers *writers, const struct link *link, int64_t partition) {
    for (int64_t slot = 0; slot < writers->plan->request_batches; slot++)
        if (partition_of(writers, link, slot) == partition) return slot;
    fail("a reply is about partition %" PRId64 ", which its request did not name", partition);
}

static void take_acknowledgement(struct writers *writers, struct link *link, struct reader *reply) {
    const struct plan *plan = writers->plan;
    int64_t partition = reader_int(reply, 4);
    int64_t error = reader_int(reply, 2);
    int64_t offset = reader_int(reply, 8) - plan->first_offset;
    reader_take(reply, 8 + 8); /* append time, log start offset */
    if (error != 0) fail("partition %" PRId64 " refused a write: error %" PRId64, partition, error);

    int64_t slot = slot_of(writers, link, partition);
    int64_t *next = &writers->next_offsets[link->index * plan->request_batches + slot];
    int64_t place = offset / plan->batch_records;
    int64_t most_sent = writers->acknowledged + plan->connections * plan->in_flight;
    if (offset < *next || offset % plan->batch_records != 0 || place >= most_sent)
        fail("partition %" PRId64 " gave out offset %" PRId64 "; was it empty?", partition,
             offset + plan->first_offset);
    *next = offset + plan->batch_records;
    struct stamp stamp = {link->index, partition, link->replies};
    ledger_claim(&writers->ledgers[partition], place, stamp_pack(stamp));
    writers->acknowledged++;
}

void writers_on_reply(void *context, struct link *link, struct reader reply) {
    struct writers *writers = context;
    reader_take(&reply, 4); /* one topic */
    reader_sized(&reply, 2);
    if (reader_int(&reply, 4) != writers->plan->request_batches)
        fail("a reply has other partitions than its request");
    for (int64_t i = 0; i < writers->plan->request_batches; i++)
        take_acknowledgement(writers, link, &reply);
}

static bool prepare_first(void *context, struct link *link) {
    if (link->requests > 0) return false;
    stamp_request(context, link);
    return true;
}

struct writers *writers_open(const struct plan *plan) {
    struct writers *writers = allocate(1, sizeof *writers);
    writers->plan = plan;
    writers->batch = batch_make(plan);
    writers->links = links_open(plan, plan->connections);
    writers->next_offsets =
        allocate((size_t)(plan->connections * plan->request_batches), sizeof(int64_t));
    for (int64_t i = 0; i < plan->connections; i++) encode(writers, &writers->links[i]);
    links_run(writers->links, plan->connections,
              &(struct driver){writers, 1, prepare_first, writers_on_reply});
    writers->unspent_bytes = plan->max_bytes;
    return writers;
}

void writers_close(struct writers *writers) {
    links_close(writers->links, writers->plan->connections);
    for (int64_t i = 0; i < writers->plan->partitions; i++) buffer_free(&writers->ledgers[i]);
    buffer_free(&writers->batch.bytes);
    free(writers->next_offsets);
    free(writers);
}

int64_t writers_count(const struct writers *writers, int64_t partition) {
    return (int64_t)(writers->ledgers[partition].size / BATCH_STAMP_BYTES);
}

int64_t writers_stamp(const struct writers *writers, int64_t partition, int64_t place) {
    const uint8_t *entry = writers->ledgers[partition].data + place * BATCH_STAMP_BYTES;
    return int_load(entry, BATCH_STAMP_BYTES);
}
