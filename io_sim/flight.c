/* The life of a simulated operation, from its submission to its completion, and the checks that its
 * owner keeps to the contract meanwhile. */
#include "io_sim/socket.h"

enum { JOB_BYTES_PER_US = 1000 };

static const struct kind {
    const char *name;
    enum handle_kind handle; /* HANDLE_FREE if it takes none. */
    bool cancellable;
} kinds[KIND_COUNT] = {
    [IO_POST] = {"post"},
    [IO_JOB] = {"job"},
    [IO_LISTEN] = {"listen"},
    [IO_ACCEPT] = {"accept", HANDLE_LISTENER, true},
    [IO_CONNECT] = {"connect", HANDLE_FREE, true},
    [IO_RECEIVE] = {"receive", HANDLE_SOCKET, true},
    [IO_SEND] = {"send", HANDLE_SOCKET, true},
    [IO_OPEN] = {"open"},
    [IO_READ] = {"read", HANDLE_FILE},
    [IO_WRITE] = {"write", HANDLE_FILE},
    [IO_SYNC] = {"sync", HANDLE_FILE},
    [IO_TRUNCATE] = {"truncate", HANDLE_FILE},
    [IO_STAT] = {"stat"},
    [IO_RENAME] = {"rename"},
    [IO_UNLINK] = {"unlink"},
    [IO_MAKE_DIRECTORY] = {"make-directory"},
    [IO_REMOVE_DIRECTORY] = {"remove-directory"},
    [IO_LIST_DIRECTORY] = {"list-directory"},
    [IO_SYNC_DIRECTORY] = {"sync-directory"},
    [IO_LOCK] = {"lock"},
    [IO_FREE_SPACE] = {"free-space"},
};

const char *world_kind_name(enum io_kind kind) {
    return kinds[kind].name;
}

static inline uint64_t fingerprint_word(uint64_t sum, uint64_t word) {
    return (sum << 7 | sum >> 57) + word * 0x9e3779b97f4a7c15;
}

static inline uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Reads four words spread over the buffer, its first and last among them. */
static inline uint64_t fingerprint_bytes(uint64_t sum, const uint8_t *data, size_t size) {
    uint64_t word = 0;
    sum = fingerprint_word(sum, size);
    if (size < sizeof word) {
        for (size_t i = 0; i < size; i++) word = word << 8 | data[i];
        return fingerprint_word(sum, word);
    }
    size_t last = size - sizeof word;
    sum = fingerprint_word(sum, load_word(data) + 3 * load_word(data + last / 4));
    return fingerprint_word(sum, load_word(data + last / 2) + 3 * load_word(data + last));
}

static uint64_t fingerprint_string(uint64_t sum, const char *string) {
    return fingerprint_bytes(sum, (const uint8_t *)string, string != NULL ? strlen(string) : 0);
}

static uint64_t fingerprint_part(uint64_t sum, const struct io_part *part) {
    if (part->data != NULL) return fingerprint_bytes(sum, part->data, part->size);
    return fingerprint_word(fingerprint_word(sum, part->position), part->size);
}

/* Goes into the digest, so it must not depend on an address. */
static uint64_t fingerprint_op(const struct io_op *op) {
    uint64_t sum = 0;
    switch (op->kind) {
    case IO_POST:
    case IO_JOB:
    case IO_ACCEPT:
    case IO_SYNC: return 0;
    case IO_LISTEN:
    case IO_CONNECT: return fingerprint_string(op->address.port, op->address.host);
    case IO_RECEIVE: return op->read.size;
    case IO_READ: return fingerprint_word(op->read.size, op->read.position);
    case IO_TRUNCATE: return op->truncate_size;
    case IO_SEND:
        for (size_t i = 0; i < op->send.count; i++) sum = fingerprint_part(sum, &op->send.parts[i]);
        return sum;
    case IO_WRITE:
        for (size_t i = 0; i < op->write.count; i++)
            sum = fingerprint_bytes(sum, op->write.parts[i].data, op->write.parts[i].size);
        return fingerprint_word(sum, op->write.position);
    case IO_RENAME:
        return fingerprint_string(fingerprint_string(0, op->path.name), op->path.target);
    default: return fingerprint_string(0, op->path.name);
    }
}

static bool flight_has_its_op(const struct flight *flight) {
    const struct io_op *op = flight->op;
    return op->backend.pointer == flight && op->kind == flight->kind && op->pending;
}

bool flight_is_intact(const struct flight *flight) {
    return flight_has_its_op(flight) && fingerprint_op(flight->op) == flight->fingerprint;
}

bool flight_uses_handle(const struct flight *flight, io_handle handle) {
    if (flight->handle == handle) return true;
    if (flight->kind != IO_SEND || !flight_has_its_op(flight)) return false;
    const struct io_part *parts = flight->op->send.parts;
    for (size_t i = 0; i < flight->op->send.count; i++)
        if (parts[i].data == NULL && parts[i].file == handle) return true;
    return false;
}

static void op_complete(struct process *process, struct io_op *op, struct io_result result) {
    struct world *world = process->world;
    world_mix_word(world, process->number << 48 ^ (uint64_t)op->kind << 40 ^
                              (uint64_t)result.status << 32 ^ result.size);
    if (world->hooks.trace != NULL) world->hooks.trace(world->hooks.context, process, op, result);
    if (!process->running) return;
    op->pending = false;
    op->done(op, result);
}

void flight_run_post(struct world *world) {
    struct io_op *op = LIST_POP(&world->posts, struct io_op, backend.link);
    struct process *process = op->backend.pointer;
    if (process->paused) {
        list_push(&process->held_posts, &op->backend.link);
    } else {
        op_complete(process, op, (struct io_result){0});
    }
}

void flight_release(struct flight *flight) {
    struct world *world = flight->process->world;
    if (flight->seat != NULL) *flight->seat = NULL;
    queue_remove(&world->queue, &flight->event);
    list_remove(&flight->link);
    flight->next_spare = world->spare_flights;
    world->spare_flights = flight;
}

void flight_wake(struct flight *flight, int64_t at_us) {
    struct world *world = flight->process->world;
    if (flight->finished || flight->cancelled) return;
    if (at_us == FOREVER) {
        queue_remove(&world->queue, &flight->event);
    } else {
        queue_schedule(&world->queue, &flight->event, MAX(at_us, world->now_us + 1));
    }
}

/* A cancelled op gets an even chance to have succeeded just before. */
static bool flight_attempt(struct flight *flight) {
    if (!flight->cancelled) return flight->attempt(flight);
    bool raced = rng_chance(&flight->process->schedule_rng, 50 * PERCENT);
    if (raced && flight->attempt(flight) && flight->result.status == STATUS_OK) return true;
    return flight_finish(flight, STATUS_CANCELLED, 0);
}

static void flight_fire(struct event *event) {
    struct flight *flight = CONTAINER_OF(event, struct flight, event);
    struct process *process = flight->process;
    struct world *world = process->world;
    if (!flight_is_intact(flight)) {
        process_violate(process, "changed or freed a pending %s, or memory that it had borrowed",
                        kinds[flight->kind].name);
        return;
    }
    flight->finished = flight->finished || flight_attempt(flight);
    if (!flight->finished || !process->running) return;
    if (flight->report_us > world->now_us) {
        queue_schedule(&world->queue, event, flight->report_us);
    } else if (!process->paused) {
        world_mix_word(world, flight->fingerprint);
        flight_release(flight);
        op_complete(process, flight->op, flight->result);
    }
}

static bool job_attempt(struct flight *flight) {
    flight->op->job.run(flight->op->job.argument, &flight->process->scratch);
    return flight_finish(flight, STATUS_OK, 0);
}

static void job_begin(struct flight *flight) {
    struct process *process = flight->process;
    int64_t wait_us =
        rng_latency_us(&process->schedule_rng, &process->host->disk.settings.job_latency);
    int64_t work_us = (int64_t)(MIN(flight->op->job.cost, UINT32_MAX) / JOB_BYTES_PER_US);
    flight->attempt = job_attempt;
    flight_wake(flight, process->world->now_us + wait_us + work_us);
}

static const char *send_misuse(struct process *process, const struct io_op *op) {
    size_t size = 0;
    if (op->send.count > IO_PARTS_MAX) return "with too many parts";
    for (size_t i = 0; i < op->send.count; i++) {
        const struct io_part *part = &op->send.parts[i];
        size += part->size;
        if (part->data == NULL && part->size > 0 &&
            process_find_handle(process, part->file, HANDLE_FILE) == NULL)
            return "of a file that is not open";
    }
    return size == 0 ? "of no bytes" : NULL;
}

/* What is wrong with an op, or NULL. */
static const char *op_misuse(struct process *process, const struct io_op *op,
                             const struct handle *handle) {
    if (kinds[op->kind].handle == HANDLE_FREE) return NULL;
    if (handle == NULL) return "on a handle that is closed or of another kind";
    const struct socket *socket = handle->object;
    switch (op->kind) {
    case IO_RECEIVE:
        if (socket->receive != NULL) return "while another is pending";
        return op->read.size == 0 ? "of no bytes" : NULL;
    case IO_SEND:
        return socket->send != NULL ? "while another is pending" : send_misuse(process, op);
    case IO_WRITE:
        if (op->write.count > IO_PARTS_MAX) return "with too many parts";
        return handle->writable ? NULL : "on a file opened for reading";
    case IO_TRUNCATE: return handle->writable ? NULL : "on a file opened for reading";
    default: return NULL;
    }
}

static struct flight *flight_create(struct process *process, struct io_op *op,
                                    const struct handle *handle) {
    struct world *world = process->world;
    struct flight *flight = world->spare_flights;
    if (flight == NULL) flight = MUST_NEW(struct flight);
    world->spare_flights = flight->next_spare;
    list_push(&process->flights, &flight->link);
    flight->event.fire = flight_fire;
    flight->process = process;
    flight->op = op;
    flight->kind = op->kind;
    flight->handle = handle != NULL ? op->handle : IO_NO_HANDLE;
    flight->object = handle != NULL ? handle->object : NULL;
    flight->seat = NULL;
    flight->fingerprint = fingerprint_op(op);
    flight->started_us = flight->report_us = world->now_us;
    flight->cancelled = flight->finished = false;
    flight->result = (struct io_result){0};
    op->backend.pointer = flight;
    return flight;
}

static void flight_begin(struct process *process, struct io_op *op) {
    enum handle_kind needed = kinds[op->kind].handle;
    const struct handle *handle =
        needed != HANDLE_FREE ? process_find_handle(process, op->handle, needed) : NULL;
    const char *misuse = op_misuse(process, op, handle);
    if (misuse != NULL) {
        process_violate(process, "submitted a %s %s", kinds[op->kind].name, misuse);
        return;
    }
    struct flight *flight = flight_create(process, op, handle);
    switch (op->kind) {
    case IO_JOB: job_begin(flight); break;
    case IO_LISTEN: network_begin_listen(flight); break;
    case IO_ACCEPT: network_begin_accept(flight); break;
    case IO_CONNECT: network_begin_connect(flight); break;
    case IO_RECEIVE: socket_begin_receive(flight); break;
    case IO_SEND: socket_begin_send(flight); break;
    default: disk_begin(flight);
    }
}

void flight_submit(struct io *io, struct io_op *op) {
    struct process *process = CONTAINER_OF(io, struct process, io);
    if (op->pending && process->running)
        process_violate(process, "submitted an op that is already pending");
    op->pending = true;
    if (!process->running) return;
    if (op->kind != IO_POST) {
        flight_begin(process, op);
        return;
    }
    op->backend.pointer = process;
    op->backend.link.list = NULL;
    list_push(&process->world->posts, &op->backend.link);
}

void flight_cancel(struct io *io, struct io_op *op) {
    struct process *process = CONTAINER_OF(io, struct process, io);
    if (!process->running || !op->pending || !kinds[op->kind].cancellable) return;
    struct flight *flight = op->backend.pointer;
    flight_wake(flight, process->world->now_us);
    flight->cancelled = true;
}
