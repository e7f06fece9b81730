#include "net/rpc_local.h"

#include "protocol/frame.h"

struct local_call {
    struct request request;
    bool has_ended;
    struct signal ended;
};

static void local_call_on_ended(struct request *request) {
    struct local_call *call = CONTAINER_OF(request, struct local_call, request);
    call->has_ended = true;
    signal_raise(&call->ended);
}

/* Moves a frame, without its size, to a buffer that it fills. */
static struct buffer *buffer_of_frame(struct writer *frame) {
    struct bytes body = bytes_skip(writer_bytes(frame), FRAME_PREFIX_SIZE);
    struct buffer *buffer = buffer_create(frame->env, body.size);
    memcpy(buffer->data, body.data, body.size);
    writer_free(frame);
    return buffer;
}

static struct bytes buffer_bytes(const struct buffer *buffer) {
    return bytes_make(buffer->data, buffer->capacity);
}

enum status rpc_call_local(struct task *task, const struct service *service, const char *listener,
                           struct rpc *rpc) {
    static const struct io_peer self = {{127, 0, 0, 1}, 4, "this broker"};
    rpc->response = NULL;
    rpc->buffer = NULL;
    rpc->arena = (struct arena){.env = task->env};
    if (task_is_cancelled(task)) return STATUS_CANCELLED;

    struct writer frame = {.env = task->env};
    frame_write_request(&frame, rpc->api, rpc->version, 0, bytes_of_string("klamm"), rpc->request);
    struct buffer *buffer = buffer_of_frame(&frame);
    struct local_call call = {.request = {.env = task->env,
                                          .buffer = buffer,
                                          .frame = buffer_bytes(buffer),
                                          .listener = listener,
                                          .peer = &self,
                                          .on_ended = local_call_on_ended}};
    if (request_decode(&call.request, service)) {
        service->handle(service->context, &call.request);
        while (!call.has_ended) signal_wait_surely(task, &call.ended);
    }
    request_release(&call.request);
    if (call.request.reply.size == 0) return STATUS_CLOSED;

    int32_t correlation_id;
    rpc->buffer = buffer_of_frame(&call.request.reply);
    rpc->response = arena_allocate(&rpc->arena, rpc->api->response->size);
    enum status status = frame_read_response(buffer_bytes(rpc->buffer), rpc->api, rpc->version,
                                             &rpc->arena, &correlation_id, rpc->response);
    if (status != STATUS_OK) rpc_release(rpc);
    return status;
}
