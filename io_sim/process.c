/* A simulated process: its `struct io`, its handles, and the ways in which it ends. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "io_fiber/sanitizer.h"
#include "io_sim/socket.h"

struct io *process_io(struct process *process) {
    return &process->io;
}

struct process *process_of_io(struct io *io) {
    return CONTAINER_OF(io, struct process, io);
}

void *process_context(const struct process *process) {
    return process->hooks.context;
}

struct host *process_host(const struct process *process) {
    return process->host;
}

bool process_is_running(const struct process *process) {
    return process->running;
}

void process_violate(struct process *process, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct world_hooks *hooks = &process->world->hooks;
    if (hooks->violation == NULL) {
        fprintf(stderr, "klamm-sim: seed %" PRIu64 ": a process on %s %s\n", process->world->seed,
                process->host->name, message);
#if WITH_ASAN
        __sanitizer_print_stack_trace();
#endif
        abort();
    }
    process_end(process, END_VIOLATION);
    hooks->violation(hooks->context, process, message);
}

/* Clocks. */

static int64_t process_now_ms(struct io *io) {
    return host_now_us(process_of_io(io)->host) / 1000;
}

static int64_t process_now_us(struct io *io) {
    return host_now_us(process_of_io(io)->host);
}

static int64_t process_stopwatch_ns(struct io *io) {
    enum { STEP_NS = 50 * 1000 };
    return process_of_io(io)->stopwatch_ns += STEP_NS;
}

static int64_t process_wall_ms(struct io *io) {
    return process_now_ms(io) + process_of_io(io)->host->wall_offset_ms;
}

/* A time of the world's at which the host's clock has just reached `at_us`. */
static int64_t host_time_in_world_us(const struct host *host, int64_t at_us) {
    if (at_us == FOREVER) return FOREVER;
    if (host->drift_ppm == 0) return at_us - host->gained_us;
    __int128_t span_us = at_us + 1 - host->gained_us - host->drift_from_us;
    __int128_t world_us = host->drift_from_us + span_us * 1000000 / (1000000 + host->drift_ppm) + 1;
    return (int64_t)MIN(world_us, FOREVER);
}

static void process_schedule_alarm(struct process *process) {
    struct world *world = process->world;
    int64_t at_us = host_time_in_world_us(process->host, microseconds(process->alarm_ms));
    if (at_us == FOREVER || !process->running || process->paused) {
        queue_remove(&world->queue, &process->alarm);
    } else {
        queue_schedule(&world->queue, &process->alarm, MAX(at_us, world->now_us + 1));
    }
}

void host_set_clock_drift(struct host *host, int64_t drift_ppm) {
    assert(drift_ppm > -1000000 && drift_ppm <= 1000000);
    host->gained_us = host_now_us(host) - host->world->now_us;
    host->drift_from_us = host->world->now_us;
    host->drift_ppm = drift_ppm;
    LIST_FOR_EACH (struct process, process, &host->world->processes, link)
        if (process->host == host) process_schedule_alarm(process);
}

static void process_set_alarm(struct io *io, int64_t at_ms, void (*ring)(void *), void *argument) {
    struct process *process = process_of_io(io);
    process->alarm_ms = at_ms;
    process->ring = ring;
    process->ring_argument = argument;
    process_schedule_alarm(process);
}

static void process_on_alarm(struct event *event) {
    struct process *process = CONTAINER_OF(event, struct process, alarm);
    world_mix_word(process->world, process->number);
    process->alarm_ms = FOREVER;
    const struct world_hooks *hooks = &process->world->hooks;
    if (hooks->alarm != NULL) hooks->alarm(hooks->context, process);
    process->ring(process->ring_argument);
}

static uint64_t process_random(struct io *io) {
    return rng_next(&process_of_io(io)->random_rng);
}

/* Memory and fibers. */

static void *process_reallocate(struct io *io, void *memory, size_t size) {
    struct process *process = process_of_io(io);
    if (memory == NULL) return heap_allocate(&process->heap, size);
    void *moved = heap_resize(&process->heap, memory, size);
    if (moved != NULL) return moved;
    process_violate(process, "resized memory that it does not own");
    return heap_allocate(&process->heap, size);
}

static void process_free_memory(struct io *io, void *memory) {
    struct process *process = process_of_io(io);
    if (memory == NULL || process->dropped) return;
    if (!heap_free(&process->heap, memory))
        process_violate(process, "freed memory twice, or memory that it does not own");
}

static void *scratch_allocate(struct io_scratch *scratch, size_t size) {
    return heap_allocate(&CONTAINER_OF(scratch, struct process, scratch)->heap, size);
}

static void scratch_free(struct io_scratch *scratch, void *memory) {
    process_free_memory(&CONTAINER_OF(scratch, struct process, scratch)->io, memory);
}

static void process_release_scratch(struct process *process) {
    if (process->scratch.release != NULL) process->scratch.release(&process->scratch);
    process->scratch = (struct io_scratch){.allocate = scratch_allocate, .free = scratch_free};
}

static struct io_fiber *process_fiber_create(struct io *io, void (*run)(void *), void *argument) {
    struct process *process = process_of_io(io);
    return fiber_create(&process->world->fibers, &process->fibers, run, argument);
}

static void process_fiber_resume(struct io *io, struct io_fiber *fiber) {
    (void)io;
    fiber_resume(fiber);
}

static void process_fiber_yield(struct io *io, struct io_fiber *fiber) {
    (void)io;
    fiber_yield(fiber);
}

/* Handles. A number is not used again until the others have been, which exposes stale ones. */

io_handle process_add_handle(struct process *process, struct handle handle) {
    size_t old_capacity = process->handle_capacity;
    process->handles = must_reserve(process->handles, &process->handle_capacity,
                                    2 * ++process->handle_count, sizeof handle);
    memset(process->handles + old_capacity, 0,
           (process->handle_capacity - old_capacity) * sizeof handle);
    do {
        process->last_handle = process->last_handle % process->handle_capacity + 1;
    } while (process->handles[process->last_handle - 1].kind != HANDLE_FREE);
    process->handles[process->last_handle - 1] = handle;
    return (io_handle)process->last_handle;
}

static struct handle *process_handle(struct process *process, io_handle number) {
    if (number <= 0 || (size_t)number > process->handle_capacity) return NULL;
    struct handle *handle = &process->handles[number - 1];
    return handle->kind != HANDLE_FREE ? handle : NULL;
}

struct handle *process_find_handle(struct process *process, io_handle number,
                                   enum handle_kind kind) {
    struct handle *handle = process_handle(process, number);
    return handle != NULL && handle->kind == kind ? handle : NULL;
}

static void process_close_handle(struct process *process, struct handle *handle,
                                 enum socket_end how) {
    switch (handle->kind) {
    case HANDLE_FREE: return;
    case HANDLE_LOCK:
        ((struct inode *)handle->object)->locked = false;
        inode_unref(handle->object);
        break;
    case HANDLE_FILE: inode_unref(handle->object); break;
    case HANDLE_SOCKET: socket_close(handle->object, how); break;
    case HANDLE_LISTENER: listener_close(handle->object, how); break;
    }
    *handle = (struct handle){0};
    process->handle_count--;
}

static void process_close(struct io *io, io_handle number) {
    struct process *process = process_of_io(io);
    if (!process->running) return;
    struct handle *handle = process_handle(process, number);
    if (handle == NULL) {
        process_violate(process, "closed handle %d, which is not open", number);
        return;
    }
    LIST_FOR_EACH (struct flight, flight, &process->flights, link) {
        if (!flight_uses_handle(flight, number)) continue;
        process_violate(process, "closed handle %d while an operation uses it", number);
        return;
    }
    process_close_handle(process, handle, SOCKET_CLOSE);
}

static void process_peer(struct io *io, io_handle number, struct io_peer *peer) {
    struct process *process = process_of_io(io);
    struct handle *handle = process_find_handle(process, number, HANDLE_SOCKET);
    *peer = (struct io_peer){.address_size = 4};
    if (handle != NULL) {
        socket_describe_peer(handle->object, peer);
    } else if (process->running) {
        process_violate(process, "asked for the peer of handle %d, which is no socket", number);
    }
}

bool process_view_connection(struct process *process, io_handle handle,
                             struct connection_view *view) {
    const struct handle *found = process_find_handle(process, handle, HANDLE_SOCKET);
    if (found == NULL) return false;
    const struct socket *socket = found->object;
    *view = (struct connection_view){socket->number, socket->is_caller, socket->remote,
                                     socket->taken_sent_us};
    return true;
}

/* Life and death. */

static void process_log(struct io *io, enum log_level level, const char *line) {
    struct process *process = process_of_io(io);
    if (process->running && process->hooks.log != NULL)
        process->hooks.log(process->hooks.context, level, line);
}

static void process_halt(struct io *io, int exit_code) {
    struct process *process = process_of_io(io);
    if (!process->running) return;
    process->halted = true;
    process->exit_code = exit_code;
    process_end(process, END_CRASH);
}

static const struct io process_functions = {
    .now_ms = process_now_ms,
    .now_us = process_now_us,
    .stopwatch_ns = process_stopwatch_ns,
    .handles_max = INT32_MAX,
    .wall_ms = process_wall_ms,
    .set_alarm = process_set_alarm,
    .random = process_random,
    .reallocate = process_reallocate,
    .free = process_free_memory,
    .submit = flight_submit,
    .cancel = flight_cancel,
    .close = process_close,
    .peer = process_peer,
    .fiber_create = process_fiber_create,
    .fiber_resume = process_fiber_resume,
    .fiber_yield = process_fiber_yield,
    .log = process_log,
    .log_level = LOG_INFO,
    .halt = process_halt,
};

struct process *host_start_process(struct host *host, struct process_hooks hooks) {
    struct world *world = host->world;
    struct process *process = MUST_NEW(struct process);
    uint64_t seed = world_rng(world, host->name).state + host->processes_started++;
    *process = (struct process){.io = process_functions,
                                .world = world,
                                .host = host,
                                .number = world->processes.count,
                                .hooks = hooks,
                                .running = true,
                                .random_rng = rng_make(seed, "random"),
                                .schedule_rng = rng_make(seed, "schedule"),
                                .scratch = {.allocate = scratch_allocate, .free = scratch_free},
                                .alarm.fire = process_on_alarm,
                                .alarm_ms = FOREVER};
    list_push(&world->processes, &process->link);
    if (!host->powered) network_restore_power(host);
    return process;
}

struct process_usage process_usage(const struct process *process) {
    size_t ops = process->flights.count + process->held_posts.count;
    LIST_FOR_EACH (struct io_op, op, &process->world->posts, backend.link)
        ops += op->backend.pointer == process;
    return (struct process_usage){.bytes = process->heap.bytes,
                                  .allocations = process->heap.allocations,
                                  .handles = process->handle_count,
                                  .fibers = process->fibers.count,
                                  .ops = ops};
}

static void process_abandon_ops(struct process *process, bool may_land) {
    LIST_FOR_EACH (struct flight, flight, &process->flights, link) {
        if (may_land && !flight->finished) disk_interrupt(flight);
        flight_release(flight);
    }
    LIST_FOR_EACH (struct io_op, op, &process->world->posts, backend.link)
        if (op->backend.pointer == process) list_remove(&op->backend.link);
    process->held_posts = (struct list){0};
}

void process_end(struct process *process, enum process_end how) {
    static const enum socket_end socket_ends[] = {[END_EXIT] = SOCKET_CLOSE,
                                                  [END_CRASH] = SOCKET_RESET,
                                                  [END_VIOLATION] = SOCKET_RESET,
                                                  [END_POWER_LOSS] = SOCKET_VANISH};
    if (!process->running) return;
    process->running = false;
    world_mix_word(process->world, process->number << 8 | how);
    process_schedule_alarm(process);
    process_abandon_ops(process, how == END_CRASH || how == END_POWER_LOSS);
    for (size_t i = 0; i < process->handle_capacity; i++)
        process_close_handle(process, &process->handles[i], socket_ends[how]);
    list_push(&process->world->ended, &process->ended_link);
}

void process_drop(struct process *process) {
    list_remove(&process->ended_link);
    process_release_scratch(process);
    fiber_drop_all(&process->fibers);
    heap_drop(&process->heap);
    free(process->handles);
    process->handles = NULL;
    process->handle_capacity = 0;
    process->dropped = true;
}

void process_forget(struct process *process) {
    assert(process->dropped);
    list_remove(&process->link);
    free(process);
}

void process_crash(struct process *process) {
    process->world->counters.crashes += process->running;
    process_end(process, END_CRASH);
}

struct process_usage process_exit(struct process *process) {
    if (!process->running) return (struct process_usage){0};
    process_release_scratch(process);
    struct process_usage leaked = process_usage(process);
    process_end(process, END_EXIT);
    return leaked;
}

void process_pause(struct process *process) {
    if (!process->running || process->paused) return;
    process->paused = true;
    process->world->counters.pauses++;
    process_schedule_alarm(process);
}

void process_resume(struct process *process) {
    struct world *world = process->world;
    if (!process->running || !process->paused) return;
    process->paused = false;
    process_schedule_alarm(process);
    LIST_FOR_EACH (struct flight, flight, &process->flights, link)
        if (flight->finished && flight->event.place == 0)
            queue_schedule(&world->queue, &flight->event, world->now_us + 1);

    /* Those that were set aside are older than any still in the world's list. */
    LIST_FOR_EACH (struct io_op, op, &world->posts, backend.link) {
        if (op->backend.pointer != process) continue;
        list_remove(&op->backend.link);
        list_push(&process->held_posts, &op->backend.link);
    }
    while (process->held_posts.count > 0) list_push(&world->posts, list_pop(&process->held_posts));
}
