/* The input is a series of Fetch response bodies, with which broker 2 answers a live node that
 * follows it. Then broker 2 is fenced, and the node is sent records as the new leader. */
#include "base/fs.h"
#include "fuzz/support/batches.h"
#include "fuzz/support/live.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "protocol/errors.h"
#include "protocol/frame.h"
#include "protocol/messages/fetch.h"

enum { PATIENCE_MS = 500, TAKEOVER_MS = 1000, REQUEST_SIZE_MAX = KIB };

/* Seeds */

static struct uuid pair_id;

static void write_reply(struct workshop *workshop, struct writer *input,
                        struct fetch_response_partition answer) {
    struct fetch_response *response =
        message_sample(workshop, &fetch_response_schema, fetch_api.version_max, SAMPLE_PLAIN);
    answer.partition_index = 1;
    response->responses.items[0].topic_id = pair_id;
    response->responses.items[0].partitions.items[0] = answer;
    struct writer body = {.env = workshop->env};
    message_encode(&fetch_response_schema, fetch_api.version_max, response, &body);
    piece_write(input, workshop_take(workshop, &body));
}

static struct fetch_response_partition answer_with_batch(struct workshop *workshop,
                                                         int32_t offset) {
    struct batch_fields fields = batch_fields_idempotent(offset);
    fields.base_offset = offset;
    fields.leader_epoch = 0;
    struct fetch_response_partition answer = fetch_response_partition_default();
    answer.high_watermark = offset;
    answer.records.bytes = batch_sample(workshop, fields, CODEC_NONE);
    return answer;
}

/* Two batches, a reply that moves the end of the log, and a batch for the new end. */
static void add_seed(struct workshop *workshop, struct fetch_response_partition move, int32_t end) {
    struct writer input = {.env = workshop->env};
    write_reply(workshop, &input, answer_with_batch(workshop, 0));
    write_reply(workshop, &input, answer_with_batch(workshop, SAMPLE_RECORD_COUNT));
    write_reply(workshop, &input, move);
    write_reply(workshop, &input, answer_with_batch(workshop, end));
    workshop_add_seed(workshop, workshop_take(workshop, &input));
}

static void seed(struct workshop *workshop) {
    live_prepare(workshop);
    pair_id = live_add_hints(workshop);

    struct fetch_response_partition diverged = fetch_response_partition_default();
    diverged.diverging_epoch = (struct fetch_response_diverging_epoch){0, SAMPLE_RECORD_COUNT};
    add_seed(workshop, diverged, SAMPLE_RECORD_COUNT);

    struct fetch_response_partition out_of_range = fetch_response_partition_default();
    out_of_range.error_code = KAFKA_OFFSET_OUT_OF_RANGE;
    out_of_range.log_start_offset = 10;
    add_seed(workshop, out_of_range, 10);
    out_of_range.log_start_offset = INT64_MAX - 1; /* No room for the records that follow. */
    add_seed(workshop, out_of_range, 0);
}

static struct bytes mutate_reply(struct workshop *workshop, struct bytes body) {
    return mutate_message(workshop, body, 0, &fetch_response_schema, fetch_api.version_max);
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    do input = mutate_pieces(workshop, input, mutate_reply);
    while (one_in(workshop, 2));
    return input;
}

/* Running */

static struct io_result await_follower(struct task *task, struct io_op op) {
    return task_await_until(task, op, env_now_ms(task->env) + PATIENCE_MS);
}

/* On a network without faults, a small frame is sent and received in one piece. */
static bool answer_fetch(struct task *task, io_handle socket, struct bytes body) {
    uint8_t request[REQUEST_SIZE_MAX] = {0};
    struct io_result received = await_follower(
        task,
        (struct io_op){.kind = IO_RECEIVE, .handle = socket, .read = {request, sizeof request}});
    if (received.status != STATUS_OK) return false;
    struct reader reader = reader_make(bytes_make(request, received.size));
    struct request_header header;
    read_int32(&reader);
    require(frame_read_request_header(&reader, &header) == STATUS_OK &&
                header.request_api_version == fetch_api.version_max,
            "the follower does not send the latest Fetch");

    struct writer reply = {.env = task->env};
    write_int32(&reply, 0);
    write_int32(&reply, header.correlation_id);
    write_uvarint(&reply, 0); /* No tagged fields. */
    write_bytes(&reply, body);
    store_u32(reply.data, (uint32_t)(reply.size - FRAME_PREFIX_SIZE));
    struct io_part part = {.data = reply.data, .size = reply.size};
    await_follower(task, (struct io_op){.kind = IO_SEND, .handle = socket, .send = {&part, 1}});
    writer_free(&reply);
    return true;
}

static void lead(struct task *task, void *argument) {
    struct bytes rest = *(struct bytes *)argument, body;
    struct io_op listen = {.kind = IO_LISTEN, .address = {"", LIVE_BROKER_PORT}};
    io_handle listener = task_await(task, listen).handle;
    for (bool more = piece_next(&rest, &body); more;) {
        struct io_result accepted =
            await_follower(task, (struct io_op){.kind = IO_ACCEPT, .handle = listener});
        if (accepted.status != STATUS_OK) break;
        while (more && answer_fetch(task, accepted.handle, body)) more = piece_next(&rest, &body);
        fs_close(task->env, &accepted.handle);
    }
    fs_close(task->env, &listener);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct live live;
    live_start_furnished(&live, sandbox);
    sandbox_run(live.client, lead, &input);
    world_run_until(sandbox->world, world_now_ms(sandbox->world) + TAKEOVER_MS);
    live_produce_to_pair(&live);
    live_stop(&live);
    require(!sandbox_has_halted(sandbox), "the node halted: %s", sandbox->last_error);
    live_free(&live);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/replica/fetcher.c core/log/append.c core/log/truncate.c",
    seed,
    mutate,
    cross_pieces,
    run};
