/* Requests fall due at even intervals, on the writers' links in turn. One that cannot be sent on
 * time is sent as soon as it can, and still counts from when it was due. */
#include <inttypes.h>
#include <stdlib.h>

#include "fetch.h"
#include "loads.h"
#include "readers.h"

enum { FETCH_WAIT_MS = 500 };

static const int64_t delivery_max_ns = 60 * INT64_C(1000000000);

struct run {
    const struct plan *plan;
    struct meter *meter;
    struct writers *writers;
    int64_t due;      /* Requests that have fallen due. */
    int64_t consumed; /* Batches. */
    int64_t consumed_at_ns;
    int64_t places[PLAN_PARTITIONS_MAX];
    struct buffer latencies_ns;
};

/* Request 0 of each link was sent by writers_open. */
static int64_t turn_of(const struct run *run, int64_t connection, int64_t request_number) {
    return (request_number - 1) * run->plan->connections + connection;
}

static int64_t due_ns(const struct run *run, int64_t turn) {
    return run->meter->start_ns + (int64_t)((double)turn * 1e9 / (double)run->plan->rate);
}

static bool write_prepare(void *context, struct link *link) {
    struct run *run = context;
    bool wanted = run->plan->rate == 0 ? meter_is_running(run->meter)
                                       : turn_of(run, link->index, link->requests) < run->due;
    return wanted && writers_prepare(run->writers, link);
}

static void write_on_reply(void *context, struct link *link, struct reader reply) {
    writers_on_reply(((struct run *)context)->writers, link, reply);
}

static bool consume_prepare(void *context, struct link *link) {
    struct run *run = context;
    const struct plan *plan = run->plan;
    int64_t width = plan->partitions / plan->brokers;
    fetch_begin(link, (struct fetch){plan->topic, width, FETCH_WAIT_MS});
    for (int64_t slot = 0; slot < width; slot++) {
        int64_t partition = plan_partition(plan, link->index, width, slot);
        int64_t offset = plan->first_offset + run->places[partition] * plan->batch_records;
        fetch_add(link, partition, offset, run->writers->batch.bytes.size);
    }
    fetch_end(link);
    return true;
}

static void consume_batch(struct run *run, int64_t partition, const uint8_t *fetched) {
    const struct batch *batch = &run->writers->batch;
    int64_t offset = run->plan->first_offset + run->places[partition]++ * run->plan->batch_records;
    struct stamp stamp = batch_stamp_of(batch, fetched);
    if (!batch_is_at(batch, fetched, offset) || stamp.partition != partition)
        fail("partition %" PRId64 " has an unexpected batch at offset %" PRId64, partition, offset);
    run->consumed++;
    run->consumed_at_ns = meter_now_ns();
    if (run->plan->rate == 0) return;
    int64_t turn = turn_of(run, stamp.connection, stamp.number);
    int64_t latency_ns = run->consumed_at_ns - due_ns(run, turn);
    buffer_put(&run->latencies_ns, &latency_ns, sizeof latency_ns);
}

static void consume_on_reply(void *context, struct link *link, struct reader reply) {
    (void)link;
    struct run *run = context;
    size_t batch_bytes = run->writers->batch.bytes.size;
    for (int64_t left = fetch_read_head(&reply); left > 0; left--) {
        struct fetched fetched = fetch_read_partition(&reply, run->plan);
        while (fetched.records.size >= batch_bytes)
            consume_batch(run, fetched.partition, reader_take(&fetched.records, batch_bytes));
    }
}

/* Returns when the next request falls due, or 0 if there will be none. */
static int64_t send_what_is_due(struct run *run, struct loop *loop) {
    if (run->plan->rate == 0) return 0;
    while (meter_is_running(run->meter) && run->writers->unspent_bytes > 0) {
        int64_t next_ns = due_ns(run, run->due);
        if (next_ns > meter_now_ns()) return next_ns;
        loop_offer(loop, &run->writers->links[run->due++ % run->plan->connections]);
    }
    return 0;
}

static int compare_int64(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void note_percentiles(struct meter *meter, struct buffer samples) {
    static const struct {
        const char *name;
        size_t per_mille;
    } ranks[] = {{"p50_ms", 500}, {"p99_ms", 990}, {"p999_ms", 999}, {"max_ms", 1000}};
    size_t count = samples.size / sizeof(int64_t);
    if (count == 0) return;
    int64_t *sorted = (int64_t *)samples.data;
    qsort(sorted, count, sizeof *sorted, compare_int64);
    for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++) {
        size_t rank = (count * ranks[i].per_mille + 999) / 1000;
        meter_note(meter, ranks[i].name, (double)sorted[rank - 1] / 1e6);
    }
}

void load_latency(const struct plan *plan, struct meter *meter) {
    struct writers *writers = writers_open(plan);
    struct run run = {plan, meter, writers};
    int64_t untimed = writers->acknowledged;
    for (int64_t i = 0; i < plan->partitions; i++) run.places[i] = writers_count(writers, i);
    struct driver consumer = {&run, 1, consume_prepare, consume_on_reply};
    struct driver writer = {&run, plan->in_flight, write_prepare, write_on_reply};
    struct link *consumers = links_open(plan, plan->brokers);
    struct loop loop = loop_open();
    loop_add(&loop, consumers, plan->brokers, &consumer);

    meter_start(meter);
    run.consumed_at_ns = meter->start_ns;
    loop_add(&loop, writers->links, plan->connections, &writer);
    for (;;) {
        int64_t next_ns = send_what_is_due(&run, &loop);
        bool writing = loop.in_flight > plan->brokers; /* Each consumer always has a fetch out. */
        if (next_ns == 0 && !writing && run.consumed == writers->acknowledged - untimed) break;
        if (meter_now_ns() > run.consumed_at_ns + delivery_max_ns) fail("batches do not arrive");
        loop_turn(&loop, next_ns);
    }
    meter_stop(meter, run.consumed * plan->batch_records);

    loop_close(&loop);
    links_close(consumers, plan->brokers);
    note_percentiles(meter, run.latencies_ns);
    buffer_free(&run.latencies_ns);
    readers_verify(writers, meter);
    writers_close(writers);
}
