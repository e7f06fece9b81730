#include "load.h"

#include <inttypes.h>
#include <time.h>

#include "link.h"

/* The versions that librdkafka 2.0 sends. */
enum { PRODUCE_KEY = 0, PRODUCE_VERSION = 7, FETCH_KEY = 1, FETCH_VERSION = 11 };

enum { TIMEOUT_MS = 30000, FETCH_MAX_BYTES = 1 << 20 };

/* One pass of a driver over the topic. */
struct phase {
    struct load *load;
    int64_t deadline_ns;
    int64_t batches;
    int64_t unspent_bytes;
    size_t fetch_offset_at; /* Where a Fetch request has its offset. */
    bool verifies;
};

void load_init(struct load *load, struct load_plan plan) {
    *load = (struct load){.plan = plan, .batch = batch_make(plan.batch_records, plan.value_bytes)};
}

void load_free(struct load *load) {
    buffer_free(&load->batch.bytes);
    for (uint32_t i = 0; i < load->plan.partitions; i++) buffer_free(&load->ledgers[i]);
}

int64_t load_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void put_partition(struct link *link, const char *topic) {
    buffer_put_int(&link->request, 4, 1); /* topics */
    buffer_put_string(&link->request, topic);
    buffer_put_int(&link->request, 4, 1); /* partitions */
    buffer_put_int(&link->request, 4, link->partition);
}

/* Both replies name their one partition in the same way, and then give its error code. */
static void expect_partition(struct reader *reply, const struct link *link) {
    if (reader_int(reply, 4) != 1) fail("a reply is not about one topic");
    reader_take(reply, (size_t)reader_int(reply, 2));
    int64_t count = reader_int(reply, 4);
    if (count != 1 || reader_int(reply, 4) != link->partition)
        fail("a reply is not about partition %u alone", link->partition);
    int64_t error = reader_int(reply, 2);
    if (error != 0) fail("partition %u answered with error %" PRId64, link->partition, error);
}

/* Never 0, which marks a place in a ledger that no reply has claimed. */
static int64_t stamp_of(const struct link *link, int64_t request_number) {
    return (int64_t)(link->index + 1) << 40 | request_number;
}

static void produce_encode(const struct load *load, struct link *link) {
    link_begin_request(link, PRODUCE_KEY, PRODUCE_VERSION);
    buffer_put_int(&link->request, 2, -1); /* transactional id */
    buffer_put_int(&link->request, 2, -1); /* acks */
    buffer_put_int(&link->request, 4, TIMEOUT_MS);
    put_partition(link, load->plan.topic);
    buffer_put_int(&link->request, 4, (int64_t)load->batch.bytes.size);
    buffer_put(&link->request, load->batch.bytes.data, load->batch.bytes.size);
}

static bool produce_prepare(void *context, struct link *link) {
    struct phase *phase = context;
    const struct batch *batch = &phase->load->batch;
    if (phase->unspent_bytes <= 0 || load_now_ns() >= phase->deadline_ns) return false;
    phase->unspent_bytes -= (int64_t)batch->bytes.size;
    uint8_t *copy = link->request.data + link->request.size - batch->bytes.size;
    batch_stamp(batch, copy, stamp_of(link, link->requests));
    return true;
}

static void ledger_claim(struct buffer *ledger, int64_t place, int64_t stamp) {
    size_t end = (size_t)(place + 1) * BATCH_STAMP_BYTES;
    if (end > ledger->size) buffer_extend(ledger, end - ledger->size);
    uint8_t *entry = ledger->data + end - BATCH_STAMP_BYTES;
    if (int_load(entry, BATCH_STAMP_BYTES) != 0) fail("two batches were given the same offset");
    int_store(entry, BATCH_STAMP_BYTES, stamp);
}

/* link->position is the lowest offset that keeps this connection's batches in order. */
static void produce_on_reply(void *context, struct link *link, struct reader reply) {
    struct phase *phase = context;
    const struct load_plan *plan = &phase->load->plan;
    expect_partition(&reply, link);
    int64_t offset = reader_int(&reply, 8);
    int64_t place = offset / plan->batch_records;
    int64_t most_sent = phase->batches + (int64_t)plan->connections * plan->in_flight;
    if (offset < link->position || offset % plan->batch_records != 0 || place >= most_sent)
        fail("partition %u gave out offset %" PRId64 "; was it empty?", link->partition, offset);
    link->position = offset + plan->batch_records;
    ledger_claim(&phase->load->ledgers[link->partition], place, stamp_of(link, link->replies));
    phase->batches++;
}

int64_t load_produce(struct load *load, int64_t deadline_ns) {
    const struct load_plan *plan = &load->plan;
    struct phase phase = {load, deadline_ns, .unspent_bytes = plan->max_bytes};
    struct driver driver = {&phase, plan->in_flight, produce_prepare, produce_on_reply};
    struct link *links = links_open(plan->connections, plan->partitions, plan->port);
    for (uint32_t i = 0; i < plan->connections; i++) produce_encode(load, &links[i]);
    links_run(links, plan->connections, &driver);
    links_close(links, plan->connections);
    return phase.batches;
}

static void fetch_encode(struct phase *phase, struct link *link) {
    /* Whole batches, so that no broker spends time on part of one that the reader must drop. */
    int64_t batch_bytes = (int64_t)phase->load->batch.bytes.size;
    int64_t max_bytes = FETCH_MAX_BYTES - FETCH_MAX_BYTES % batch_bytes;
    struct buffer *request = &link->request;
    link_begin_request(link, FETCH_KEY, FETCH_VERSION);
    buffer_put_int(request, 4, -1); /* replica id */
    buffer_put_int(request, 4, 0);  /* longest wait */
    buffer_put_int(request, 4, 1);  /* fewest bytes */
    buffer_put_int(request, 4, max_bytes);
    buffer_put_int(request, 1, 0);  /* isolation level */
    buffer_put_int(request, 4, 0);  /* session id */
    buffer_put_int(request, 4, -1); /* session epoch */
    put_partition(link, phase->load->plan.topic);
    buffer_put_int(request, 4, -1); /* leader epoch */
    phase->fetch_offset_at = request->size;
    buffer_put_int(request, 8, 0);
    buffer_put_int(request, 8, -1); /* log start offset */
    buffer_put_int(request, 4, max_bytes);
    buffer_put_int(request, 4, 0);  /* forgotten topics */
    buffer_put_string(request, ""); /* rack */
}

static int64_t acknowledged_batches(const struct load *load, const struct link *link) {
    return (int64_t)(load->ledgers[link->partition].size / BATCH_STAMP_BYTES);
}

/* link->position counts the batches that have been read. */
static bool fetch_prepare(void *context, struct link *link) {
    struct phase *phase = context;
    if (link->position == acknowledged_batches(phase->load, link)) {
        if (phase->verifies && link->requests > 0) return false;
        link->position = 0;
    }
    int64_t offset = link->position * phase->load->plan.batch_records;
    int_store(link->request.data + phase->fetch_offset_at, 8, offset);
    return load_now_ns() < phase->deadline_ns;
}

static void fetch_take_batch(struct phase *phase, struct link *link, const uint8_t *fetched) {
    struct load *load = phase->load;
    int64_t offset = link->position * load->plan.batch_records;
    if (link->position == acknowledged_batches(load, link) ||
        !batch_is_at(&load->batch, fetched, offset))
        fail("partition %u has an unexpected batch at offset %" PRId64, link->partition, offset);
    const uint8_t *entry = load->ledgers[link->partition].data + link->position * BATCH_STAMP_BYTES;
    if (phase->verifies && !batch_equals(&load->batch, fetched, int_load(entry, BATCH_STAMP_BYTES)))
        fail("partition %u differs at offset %" PRId64 " from what was acknowledged",
             link->partition, offset);
    link->position++;
    phase->batches++;
}

static void fetch_on_reply(void *context, struct link *link, struct reader reply) {
    struct phase *phase = context;
    const struct load *load = phase->load;
    reader_take(&reply, 4 + 2 + 4); /* throttle time, session error, session id */
    expect_partition(&reply, link);
    int64_t end = reader_int(&reply, 8);
    int64_t acknowledged = acknowledged_batches(load, link) * load->plan.batch_records;
    if (end != acknowledged)
        fail("partition %u ends at %" PRId64 ", but %" PRId64 " records were acknowledged",
             link->partition, end, acknowledged);
    reader_take(&reply, 8 + 8 + 4 + 4); /* stable and start offsets, no aborts, read replica */
    int64_t records_bytes = reader_int(&reply, 4);
    if (records_bytes != (int64_t)reply.size) fail("a fetch reply has the wrong layout");

    size_t batch_bytes = load->batch.bytes.size;
    if (reply.size < batch_bytes && end > 0) fail("partition %u withholds data", link->partition);
    while (reply.size >= batch_bytes)
        fetch_take_batch(phase, link, reader_take(&reply, batch_bytes));
}

static int64_t fetch_run(struct phase phase) {
    const struct load_plan *plan = &phase.load->plan;
    struct driver driver = {&phase, 1, fetch_prepare, fetch_on_reply};
    struct link *links = links_open(plan->partitions, plan->partitions, plan->port);
    for (uint32_t i = 0; i < plan->partitions; i++) fetch_encode(&phase, &links[i]);
    links_run(links, plan->partitions, &driver);
    links_close(links, plan->partitions);
    return phase.batches;
}

int64_t load_fetch(struct load *load, int64_t deadline_ns) {
    return fetch_run((struct phase){load, deadline_ns, .verifies = false});
}

int64_t load_verify(struct load *load) {
    return fetch_run((struct phase){load, INT64_MAX, .verifies = true});
}
