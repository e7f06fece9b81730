/* internal.h: what the files of the real backend share. Unless it says otherwise, all of it belongs
 * to the core thread. */
#pragma once

#include <signal.h>
#include <sys/socket.h>

#include "base/io_tls.h"
#include "io_fiber/fiber.h"
#include "io_real/memory.h"
#include "io_real/real.h"
#include "io_real/usage.h"
#include "io_real/workers.h"

enum {
    STAGE_SIZE = 256 * KIB,
    RANDOM_WORDS = 32,
    LARGE_SIZE = 128 * KIB, /* From here on, a copy costs more than a hand-over. */
    BUNDLE_SENDS_MAX = 32,
};

/* The first two are the lanes of io.h. */
enum pool_name {
    POOL_DATA,
    POOL_METADATA,
    POOL_SYNCS,
    POOL_WRITES,
    POOL_JOBS,
    POOL_NETWORK,
    POOL_NAMES,
    POOL_COUNT
};

/* An open file or socket. */
struct descriptor {
    int number;
    bool is_file;
    /* What has just been written from this position on is taken to be in the page cache. */
    uint64_t fresh_position;
    int64_t fresh_until_ns;

    /* epoll reports only edges, so these remember whether a call is worth making. */
    bool readable, writable;
    bool short_reads_mislead; /* Something may lie behind one: a hang-up, or an urgent byte. */
    struct list readers;      /* Of pending accepts, or the pending receive. */
    struct io_op *sender;
    bool sender_is_away, sender_is_cancelled; /* On a worker, or held for one. */
    bool reader_is_away, reader_is_cancelled;
    struct dial *dial; /* While it connects. */
    struct sockaddr_storage peer;
    struct tls_stream *tls; /* Or NULL. It then does the receiving and sending. */
};

struct real {
    struct io io;
    struct real_options options;
    int epoll_descriptor, signal_descriptor;
    sigset_t signals_before;
    bool stopping;

    int64_t now_ns;
    int64_t wall_ms, wall_read_ns; /* The wall clock, and `now_ns` when it was read. */
    struct loop_usage usage;
    struct list ready;   /* Ops whose `done` is due. */
    struct list starved; /* Ops that wait for a descriptor: see io->shed. */
    int64_t alarm_ms;
    void (*ring)(void *);
    void *ring_argument;

    struct descriptor **descriptors; /* By number. */
    size_t descriptor_capacity;
    struct list dials;

    struct pool pools[POOL_COUNT];
    struct outbox outbox;
    struct io_scratch scratch;
    bool has_spare_cores; /* So that all work which costs more than a hand-over gets one. */
    struct descriptor *held[BUNDLE_SENDS_MAX]; /* Their small sends wait for each other. */
    size_t held_count;
    int64_t writes_away_until_ns[IO_LANE_METADATA + 1];

    struct memory_tide tide;
    struct fiber_pool fiber_pool;
    struct list fibers;
    uint64_t random_words[RANDOM_WORDS];
    size_t random_words_left;
    uint8_t stage[STAGE_SIZE]; /* For gathering small file ranges into one send. */
};

/* A handle is a descriptor's number plus one, since 0 is a valid number. */
static inline int handle_number(io_handle handle) {
    return handle - 1;
}

static inline io_handle handle_of(int number) {
    return number + 1;
}

static inline struct descriptor *real_descriptor(const struct real *real, io_handle handle) {
    assert(handle > 0 && (size_t)handle <= real->descriptor_capacity);
    struct descriptor *descriptor = real->descriptors[handle_number(handle)];
    assert(descriptor != NULL);
    return descriptor;
}

/* Queues the op's `done`. */
static inline void real_complete(struct real *real, struct io_op *op, struct io_result result) {
    op->backend.result = result;
    list_push(&real->ready, &op->backend.link);
}

static inline void real_fail(struct real *real, struct io_op *op, enum status status) {
    real_complete(real, op, (struct io_result){.status = status});
}

/* system.c; any thread may call these. */

int64_t clock_now_ns(void);
int64_t clock_wall_ms(void);
enum status status_of_errno(int error);
size_t system_cores(void);
int64_t system_descriptors_max(void);
void system_prepare(void);
void system_fill_random(void *data, size_t size);
void system_log(int descriptor, enum log_format format, enum log_level level, const char *line);

/* real.c */

struct descriptor *real_add_descriptor(struct real *real, int number);
/* Closes it too, unless the caller does. */
void real_remove_descriptor(struct real *real, struct descriptor *descriptor, bool close_it);
/* Has epoll report the socket's edges. NULL, with the socket closed and errno set, if it will not.
 */
struct descriptor *real_add_socket(struct real *real, int number);

/* stream.c: operations on sockets. */

void stream_submit(struct real *real, struct io_op *op);
void stream_cancel(struct real *real, struct io_op *op);
void stream_on_events(struct real *real, struct descriptor *socket, uint32_t events);
void stream_describe_peer(const struct descriptor *socket, struct io_peer *peer);

/* send.c */

/* Tries the socket's pending send, if it has one. That may be held, to go with others. */
void send_serve(struct real *real, struct descriptor *socket);
/* Before the loop polls. */
void send_release_held(struct real *real);
/* Any thread may call it. */
size_t send_size(const struct io_op *op);
bool send_needs_disk(const struct real *real, const struct io_op *op);

/* tls_stream.c */

extern const struct io_tls tls_functions;
/* Tries the operations that are pending on the socket, and ends those that are cancelled. */
void tls_serve(struct descriptor *socket);
void tls_close(struct descriptor *socket);

/* dial.c: listens and connects. */

void dial_submit(struct real *real, struct io_op *op);
void dial_cancel(struct io_op *op);
void dial_on_events(struct dial *dial, uint32_t events);
void dial_abandon_all(struct real *real);

/* files.c: where disk operations and jobs run. */

void files_submit(struct real *real, struct io_op *op);
/* A good guess at whether the range can be read without waiting for the disk. */
bool files_range_is_cached(const struct real *real, const struct io_part *range);
void files_close(struct real *real, struct descriptor *file);

/* blocking.c; any thread may call it. */

/* Carries out a disk operation. */
struct io_result blocking_perform(const struct io_op *op);
