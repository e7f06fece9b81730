/* The event loop, and the table of io.h. */
#include "io_real/real.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "io_real/internal.h"

enum {
    EVENTS_PER_POLL = 256,
    /* Completions run for this long between polls: long enough that the steps of a request share
     * one, short enough that a chain of posts keeps no socket or alarm waiting. */
    TURN_NS = 250 * 1000,

    SMALL_MACHINE_CORES = 4, /* Clients and the kernel keep the others busy too. */
    DISK_THREADS_MIN = 8,    /* They mostly sleep. */
    SYNC_THREADS = 32,       /* Syncs that wait together share the disk's flushes. */
    CORES_PER_NETWORK_THREAD = 2,
    NETWORK_THREADS_DEFAULT_MAX = 8,
    METADATA_THREADS = 2,
    NAME_THREADS = 4,

    OWN_DESCRIPTORS = 6, /* The standard three, epoll, the workers' event and the signals. */
};

static struct real *real_of(struct io *io) {
    return CONTAINER_OF(io, struct real, io);
}

struct io *real_io(struct real *real) {
    return &real->io;
}

/* Descriptors. */

struct descriptor *real_add_descriptor(struct real *real, int number) {
    size_t old_capacity = real->descriptor_capacity, size = sizeof(struct descriptor *);
    if ((size_t)number >= old_capacity) {
        real->descriptor_capacity = 2 * ((size_t)number + 1);
        real->descriptors = checked_resize(real->descriptors, real->descriptor_capacity * size);
        memset(real->descriptors + old_capacity, 0,
               (real->descriptor_capacity - old_capacity) * size);
    }
    struct descriptor *descriptor = checked_zeroed(sizeof *descriptor);
    descriptor->number = number;
    real->descriptors[number] = descriptor;
    real->io.handles_open++;
    return descriptor;
}

void real_remove_descriptor(struct real *real, struct descriptor *descriptor, bool close_it) {
    if (descriptor->tls != NULL) tls_close(descriptor);
    if (close_it) close(descriptor->number);
    real->descriptors[descriptor->number] = NULL;
    real->io.handles_open--;
    free(descriptor);
}

static bool real_watch(struct real *real, int number, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = number};
    return epoll_ctl(real->epoll_descriptor, EPOLL_CTL_ADD, number, &event) == 0;
}

struct descriptor *real_add_socket(struct real *real, int number) {
    if (real_watch(real, number, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI | EPOLLET))
        return real_add_descriptor(real, number);
    int error = errno;
    close(number);
    errno = error;
    return NULL;
}

/* The table. */

static int64_t real_now_ms(struct io *io) {
    return real_of(io)->now_ns / 1000000;
}

static int64_t real_now_us(struct io *io) {
    return real_of(io)->now_ns / 1000;
}

static int64_t real_stopwatch_ns(struct io *io) {
    (void)io;
    return clock_now_ns();
}

static int64_t real_wall_ms(struct io *io) {
    struct real *real = real_of(io);
    if (real->wall_read_ns != real->now_ns) real->wall_ms = clock_wall_ms();
    real->wall_read_ns = real->now_ns;
    return real->wall_ms;
}

static void real_set_alarm(struct io *io, int64_t at_ms, void (*ring)(void *), void *argument) {
    struct real *real = real_of(io);
    real->alarm_ms = at_ms;
    real->ring = ring;
    real->ring_argument = argument;
}

static uint64_t real_random(struct io *io) {
    struct real *real = real_of(io);
    if (real->random_words_left == 0) {
        system_fill_random(real->random_words, sizeof real->random_words);
        real->random_words_left = RANDOM_WORDS;
    }
    return real->random_words[--real->random_words_left];
}

static void *real_reallocate(struct io *io, void *memory, size_t size) {
    real_of(io)->tide.asked += size;
    return checked_resize(memory, size);
}

static void real_free_memory(struct io *io, void *memory) {
    (void)io;
    free(memory);
}

static void real_submit(struct io *io, struct io_op *op) {
    struct real *real = real_of(io);
    assert(!op->pending);
    op->pending = true;
    op->backend.link.list = NULL;
    switch (op->kind) {
    case IO_POST: real_complete(real, op, (struct io_result){0}); break;
    case IO_LISTEN:
    case IO_CONNECT: dial_submit(real, op); break;
    case IO_ACCEPT:
    case IO_RECEIVE:
    case IO_SEND: stream_submit(real, op); break;
    default: files_submit(real, op);
    }
}

static void real_cancel(struct io *io, struct io_op *op) {
    struct real *real = real_of(io);
    if (!op->pending) return;
    bool streams = op->kind == IO_ACCEPT || op->kind == IO_RECEIVE || op->kind == IO_SEND;
    if (!streams && op->kind != IO_CONNECT) return;
    if (op->backend.link.list == &real->starved) {
        list_remove(&op->backend.link);
        real_fail(real, op, STATUS_CANCELLED);
    } else if (op->backend.link.list == &real->ready) {
        if (op->backend.result.status != STATUS_OK) op->backend.result.status = STATUS_CANCELLED;
    } else if (streams) {
        stream_cancel(real, op);
    } else {
        dial_cancel(op);
    }
}

static void real_feed_starved(struct real *real) {
    for (struct io_op *op; (op = LIST_POP(&real->starved, struct io_op, backend.link)) != NULL;) {
        op->pending = false;
        real_submit(&real->io, op);
    }
}

static void real_close(struct io *io, io_handle handle) {
    struct real *real = real_of(io);
    struct descriptor *descriptor = real_descriptor(real, handle);
    assert(descriptor->readers.count == 0 && descriptor->sender == NULL);
    if (descriptor->is_file) {
        files_close(real, descriptor);
    } else {
        real_remove_descriptor(real, descriptor, true);
    }
    real_feed_starved(real);
}

static void real_peer(struct io *io, io_handle socket, struct io_peer *peer) {
    stream_describe_peer(real_descriptor(real_of(io), socket), peer);
}

static struct io_fiber *real_fiber_create(struct io *io, void (*run)(void *), void *argument) {
    return fiber_create(&real_of(io)->fiber_pool, &real_of(io)->fibers, run, argument);
}

static void real_fiber_resume(struct io *io, struct io_fiber *fiber) {
    (void)io;
    fiber_resume(fiber);
}

static void real_fiber_yield(struct io *io, struct io_fiber *fiber) {
    (void)io;
    fiber_yield(fiber);
}

static void real_log(struct io *io, enum log_level level, const char *line) {
    int descriptor = real_of(io)->options.log_descriptor;
    system_log(descriptor != 0 ? descriptor : STDERR_FILENO, io->log_format, level, line);
}

static void real_halt(struct io *io, int exit_code) {
    (void)io;
    _exit(exit_code);
}

static const struct io real_functions = {
    .now_ms = real_now_ms,
    .now_us = real_now_us,
    .stopwatch_ns = real_stopwatch_ns,
    .wall_ms = real_wall_ms,
    .set_alarm = real_set_alarm,
    .random = real_random,
    .reallocate = real_reallocate,
    .free = real_free_memory,
    .submit = real_submit,
    .cancel = real_cancel,
    .close = real_close,
    .peer = real_peer,
    .tls = &tls_functions,
    .fiber_create = real_fiber_create,
    .fiber_resume = real_fiber_resume,
    .fiber_yield = real_fiber_yield,
    .log = real_log,
    .usage = usage_read,
    .halt = real_halt,
};

/* The loop. */

static void real_finish_chores(struct real *real) {
    for (struct chore *chore = outbox_take(&real->outbox), *next; chore != NULL; chore = next) {
        next = chore->next;
        chore->finish(chore);
    }
}

/* 0 if none is waiting. */
static int real_take_signal(struct real *real) {
    struct signalfd_siginfo information;
    ssize_t size = read(real->signal_descriptor, &information, sizeof information);
    return size == sizeof information ? (int)information.ssi_signo : 0;
}

static int real_poll_timeout_ms(struct real *real) {
    if (real->ready.count > 0) return 0;
    if (real->alarm_ms == FOREVER) return -1;
    int64_t now_ms = real_now_ms(&real->io);
    return real->alarm_ms <= now_ms ? 0 : (int)MIN(real->alarm_ms - now_ms, INT_MAX);
}

/* No callback runs until all the events are handled, so none can be for a socket that has gone. */
static void real_poll(struct real *real) {
    struct epoll_event events[EVENTS_PER_POLL];
    send_release_held(real);
    int timeout_ms = real_poll_timeout_ms(real);
    int count = epoll_wait(real->epoll_descriptor, events, EVENTS_PER_POLL, timeout_ms);
    assert(count >= 0 || errno == EINTR);
    usage_next_turn(&real->usage, real->now_ns, timeout_ms != 0);
    bool signalled = false;
    for (int i = 0; i < count; i++) {
        int number = events[i].data.fd;
        if (number == real->signal_descriptor) {
            signalled = true;
        } else if (number == real->outbox.event_descriptor) {
            real_finish_chores(real);
        } else if (real->descriptors[number] != NULL) {
            stream_on_events(real, real->descriptors[number], events[i].events);
        }
    }
    real->now_ns = clock_now_ns();
    int signal_number = signalled ? real_take_signal(real) : 0;
    if (signal_number != 0) real->options.on_signal(real->options.context, signal_number);
}

static void real_turn(struct real *real) {
    real_poll(real);
    memory_tide_watch(&real->tide, real->now_ns);
    if (real->alarm_ms <= real_now_ms(&real->io) && !real->stopping) {
        real->alarm_ms = FOREVER;
        real->ring(real->ring_argument);
        real->now_ns = clock_now_ns();
    }
    int64_t end_ns = real->now_ns + TURN_NS;
    while (real->ready.count > 0 && real->now_ns < end_ns && !real->stopping) {
        struct io_op *op = LIST_POP(&real->ready, struct io_op, backend.link);
        if (op->backend.result.status == STATUS_TOO_MANY_FILES && real->io.shed != NULL) {
            list_push(&real->starved, &op->backend.link);
            if (real->io.shed(real->io.shed_context)) continue;
            list_remove(&op->backend.link);
        }
        op->pending = false;
        op->done(op, op->backend.result);
        if (real->ready.count == 0 && real->held_count > 0) send_release_held(real);
        real->now_ns = clock_now_ns();
    }
}

void real_run(struct real *real) {
    real->usage.turn_began_ns = real->now_ns = clock_now_ns();
    while (!real->stopping) real_turn(real);
    real->stopping = false;
}

void real_stop(struct real *real) {
    real->stopping = true;
}

/* Life and death. */

static bool real_catch_signals(struct real *real) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    real->signal_descriptor = signalfd(-1, &stops, SFD_NONBLOCK | SFD_CLOEXEC);
    if (real->signal_descriptor < 0) return false;
    pthread_sigmask(SIG_BLOCK, &stops, &real->signals_before);
    return real_watch(real, real->signal_descriptor, EPOLLIN);
}

static bool real_open_descriptors(struct real *real) {
    real->epoll_descriptor = epoll_create1(EPOLL_CLOEXEC);
    if (real->epoll_descriptor < 0) return false;
    /* Each write is an edge, so the counter is never read. */
    real->outbox.event_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return real->outbox.event_descriptor >= 0 &&
           real_watch(real, real->outbox.event_descriptor, EPOLLIN | EPOLLET) &&
           (real->options.on_signal == NULL || real_catch_signals(real));
}

static void real_plan_threads(struct real *real) {
    size_t cores = system_cores();
    size_t threads = real->options.io_threads, network_threads = real->options.network_threads;
    real->has_spare_cores = network_threads == 0 ? cores > SMALL_MACHINE_CORES
                                                 : network_threads != NETWORK_THREADS_NONE;
    if (network_threads == 0)
        network_threads = MIN(cores / CORES_PER_NETWORK_THREAD, NETWORK_THREADS_DEFAULT_MAX);
    if (network_threads == NETWORK_THREADS_NONE) network_threads = 0;
    pool_init(&real->pools[POOL_NETWORK], "klamm-network", network_threads, &real->outbox);
    pool_init(&real->pools[POOL_SYNCS], "klamm-sync", threads != 0 ? threads : SYNC_THREADS,
              &real->outbox);
    if (threads == 0) threads = MAX(cores, DISK_THREADS_MIN);
    pool_init(&real->pools[POOL_DATA], "klamm-disk", threads, &real->outbox);
    pool_init(&real->pools[POOL_METADATA], "klamm-metadata", METADATA_THREADS, &real->outbox);
    pool_init(&real->pools[POOL_WRITES], "klamm-write", MIN(threads, cores), &real->outbox);
    pool_init(&real->pools[POOL_JOBS], "klamm-job", MIN(threads, cores), &real->outbox);
    pool_init(&real->pools[POOL_NAMES], "klamm-names", NAME_THREADS, &real->outbox);
}

struct real *real_create(const struct real_options *options) {
    system_prepare();
    struct real *real = checked_zeroed(sizeof *real);
    real->io = real_functions;
    real->io.log_level = options->log_level;
    real->io.handles_max = system_descriptors_max();
    real->io.handles_open = OWN_DESCRIPTORS;
    real->options = *options;
    real->signal_descriptor = -1;
    real->usage.created_ns = real->now_ns = clock_now_ns();
    real->alarm_ms = FOREVER;
    real->outbox = (struct outbox){.mutex = PTHREAD_MUTEX_INITIALIZER, .event_descriptor = -1};
    real->scratch = scratch_make();
    real_plan_threads(real);
    if (real_open_descriptors(real)) return real;

    int error = errno;
    real_free(real);
    errno = error;
    return NULL;
}

static void real_release_signals(struct real *real) {
    /* One that is still waiting would kill a process that is already leaving. */
    while (real_take_signal(real) != 0) {
    }
    close(real->signal_descriptor);
    pthread_sigmask(SIG_SETMASK, &real->signals_before, NULL);
}

void real_free(struct real *real) {
    dial_abandon_all(real);
    for (size_t i = 0; i < real->descriptor_capacity; i++) {
        struct descriptor *socket = real->descriptors[i];
        if (socket != NULL) socket->sender_is_cancelled = socket->reader_is_cancelled = true;
    }
    send_release_held(real);
    for (size_t i = 0; i < POOL_COUNT; i++) pool_free(&real->pools[i]);
    real_finish_chores(real);
    LIST_FOR_EACH (struct io_op, op, &real->ready, backend.link) free(op->backend.result.listing);

    for (size_t i = 0; i < real->descriptor_capacity; i++)
        if (real->descriptors[i] != NULL) real_remove_descriptor(real, real->descriptors[i], true);
    if (real->signal_descriptor >= 0) real_release_signals(real);
    if (real->outbox.event_descriptor >= 0) close(real->outbox.event_descriptor);
    if (real->epoll_descriptor >= 0) close(real->epoll_descriptor);
    scratch_release(&real->scratch);
    fiber_drop_all(&real->fibers);
    fiber_pool_free(&real->fiber_pool);
    free(real->descriptors);
    free(real);
}
