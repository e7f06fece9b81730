#include "sim/straggler.h"

enum { DELAY_DOUBLINGS = 7, DELAY_SCALE_MS = 16, PATIENCE_MS = 10 * 1000, ANSWER_SIZE_MAX = KIB };

struct straggler {
    struct client *client;
    int32_t broker;
    struct exchange exchange;
    struct writer frame;
    struct straggler_watch watch;
};

static bool straggler_write(struct task *task, struct straggler *self, io_handle socket) {
    struct io_part part = {.data = self->frame.data, .size = self->frame.size};
    while (part.size > 0) {
        struct io_result result =
            task_await(task, (struct io_op){.kind = IO_SEND, .handle = socket, .send = {&part, 1}});
        if (result.status != STATUS_OK) return false;
        part.data += result.size;
        part.size -= result.size;
    }
    return true;
}

static void straggler_listen(struct task *task, struct straggler *self, io_handle socket) {
    uint8_t answer[ANSWER_SIZE_MAX] = {0};
    int64_t deadline_ms = env_now_ms(task->env) + PATIENCE_MS;
    size_t size = 0;
    while (size < FRAME_PREFIX_SIZE || size - FRAME_PREFIX_SIZE < load_u32(answer)) {
        if (size == sizeof answer) return;
        struct io_op receive = {
            .kind = IO_RECEIVE, .handle = socket, .read = {answer + size, sizeof answer - size}};
        struct io_result result = task_await_until(task, receive, deadline_ms);
        if (result.status != STATUS_OK) return;
        size += result.size;
    }
    struct arena arena = {.env = task->env};
    const void *response =
        wire_decode(self->client, &self->exchange,
                    bytes_skip(bytes_make(answer, size), FRAME_PREFIX_SIZE), &arena);
    if (response != NULL && self->watch.on_answer != NULL)
        self->watch.on_answer(self->client, &self->watch, response);
    arena_free(&arena);
}

static void straggler_run(struct task *task, void *argument) {
    struct straggler *self = argument;
    struct client *client = self->client;
    struct name host = node_host_name(self->broker);
    struct io_result connected =
        task_await(task, (struct io_op){.kind = IO_CONNECT, .address = {host.text, BROKER_PORT}});
    if (connected.status == STATUS_OK) {
        /* Some meet their own retry, some the next transaction, and some the next process. */
        int64_t scale_ms = (int64_t)DELAY_SCALE_MS << rng_between(&client->rng, 0, DELAY_DOUBLINGS);
        task_sleep(task, rng_between(&client->rng, scale_ms / 2, scale_ms));
        CLIENT_TRACE(client, "a late %s goes on to node %d", self->exchange.api->name,
                     self->broker);
        if (self->watch.on_sent != NULL) self->watch.on_sent(client, &self->watch);
        if (straggler_write(task, self, connected.handle))
            straggler_listen(task, self, connected.handle);
        task->env->io->close(task->env->io, connected.handle);
    }
    writer_free(&self->frame);
    memory_free(task->env, self);
}

void straggler_send(struct client *client, int32_t broker, const struct api_schema *api,
                    int16_t version, const void *request, struct straggler_watch watch) {
    CLIENT_TRACE(client, "%s to node %d is held up, and given up", api->name, broker);
    struct straggler *self = MEMORY_NEW(&client->env, struct straggler);
    *self = (struct straggler){client, broker, {api, version}, {.env = &client->env}, watch};
    frame_write_request(&self->frame, api, version, self->exchange.correlation_id,
                        bytes_of_string(client->name.text), request);
    task_spawn(&client->env, &client->tasks, straggler_run, self);
}
