/* io.h: everything that a node knows of the world. io_real/ implements it on epoll and pwrite,
 * io_sim/ on a seeded event queue, and one contract suite tests both.
 *
 * All of it is called on the node's one core thread. An operation is described in a `struct io_op`
 * and submitted. Its `done` runs exactly once, on the core thread, never inside a call to this
 * interface; until then the backend borrows the op and all that it points to. Operations in flight
 * complete in any order, and any of them can fail or be slow. */
#pragma once

#include "base/bytes.h"
#include "base/list.h"
#include "base/status.h"

/* Sockets, files and locks are named by handles, which are positive. */
typedef int32_t io_handle;
enum { IO_NO_HANDLE = 0 };

enum {
    IO_PARTS_MAX = 64, /* In one send or write. */
    IO_PATH_MAX = 1024,
    IO_LOG_LINE_MAX = 4000,    /* With its time, a line still goes through a pipe in one piece. */
    IO_STACK_SIZE = 256 * KIB, /* Of a fiber. */
};

enum io_kind {
    IO_POST, /* Nothing: completes after the completions that are already due. */
    IO_JOB, /* Runs `job`. If that was on another thread, result.size is the nanoseconds it took. */

    IO_LISTEN,  /* `address` -> handle; result.size is the port. An empty host means all. */
    IO_ACCEPT,  /* handle -> handle */
    IO_CONNECT, /* Resolves `address` -> handle */
    IO_RECEIVE, /* handle, `read` -> size of 1 or more, or STATUS_CLOSED. One at a time. */
    IO_SEND,    /* handle, `send` -> size of 1 or more, maybe not all. One at a time. */

    IO_OPEN,  /* `path`, with enum io_open_flags -> handle; result.size is the file's size */
    IO_READ,  /* handle, `read` -> size, short only at the end of the file */
    IO_WRITE, /* handle, `write` -> all of it written (not synced), or an error */
    IO_SYNC,  /* handle: contents and size are durable. After a failure, trust nothing unsynced. */
    IO_TRUNCATE, /* handle, `truncate_size`. Durable only after a sync. */

    /* A change to a directory is durable only after IO_SYNC_DIRECTORY on it. */
    IO_STAT,           /* `path` -> size */
    IO_RENAME,         /* `path` to `path.target`, atomically, replacing a file. Directories too. */
    IO_UNLINK,         /* `path`. Open handles keep working. */
    IO_MAKE_DIRECTORY, /* `path`: one level; STATUS_EXISTS if it is there */
    IO_REMOVE_DIRECTORY, /* `path`, which must be empty */
    IO_LIST_DIRECTORY,   /* `path` -> listing */
    IO_SYNC_DIRECTORY,   /* `path` */
    IO_LOCK,       /* `path`, created if missing -> handle, held until closed; or STATUS_IN_USE */
    IO_FREE_SPACE, /* `path` -> size, and the capacity of its file system */
};

enum io_open_flags {
    IO_OPEN_WRITE = 1,  /* For reading and writing; without it, for reading. */
    IO_OPEN_CREATE = 2, /* If it is missing. */
    IO_OPEN_TRUNCATE = 4,
};

/* Disk operations on one lane never wait behind those of another. */
enum io_lane { IO_LANE_DATA, IO_LANE_METADATA };

/* A piece of a send: memory, or with `data == NULL` a range of an open file. The range may be read
 * as late as the peer's receive, so the peer can see bytes written after the send completed. If
 * the file has become too short, the send fails. */
struct io_part {
    const uint8_t *data;
    size_t size;
    io_handle file;
    bool cold; /* Probably not in the page cache: keep it off the core thread. */
    uint64_t position;
};

/* The names in a directory, sorted by strcmp, without "." and "..". One allocation, which the
 * caller gives to io->free. */
struct io_listing {
    size_t count;
    struct io_entry {
        const char *name;
        bool is_directory;
        uint64_t size;
    } entries[];
};

/* What a job may use besides the memory handed to it. It lives as long as its worker: `state` is
 * NULL at first, and the backend calls `release` on it at the end if that is set. Jobs get memory
 * from `allocate`, which any thread may call; what it returns is freed by `free` or by io->free. */
struct io_scratch {
    void *(*allocate)(struct io_scratch *scratch, size_t size);
    void (*free)(struct io_scratch *scratch, void *memory);
    void *state;
    void (*release)(struct io_scratch *scratch);
};

struct io_result {
    enum status status;
    io_handle handle;
    uint64_t size;
    struct io_listing *listing;
    uint64_t capacity;
};

struct io_op;
typedef void io_done_fn(struct io_op *op, struct io_result result);
typedef void io_job_fn(void *argument, struct io_scratch *scratch);

struct io_op {
    io_done_fn *done;
    enum io_kind kind;
    enum io_lane lane;
    io_handle handle;
    union {
        struct {
            io_job_fn *run;
            void *argument;
            size_t cost; /* Roughly the bytes it will touch; cheap jobs skip the hand-over. */
        } job;
        struct {
            const char *host;
            uint16_t port;
        } address;
        struct {
            uint8_t *data;
            size_t size;
            uint64_t position; /* Files only. */
        } read;
        struct {
            const struct io_part *parts;
            size_t count;
        } send;
        struct {
            const struct bytes *parts;
            size_t count;
            uint64_t position;
        } write;
        uint64_t truncate_size;
        struct {
            const char *name, *target;
            unsigned flags;
        } path;
    };

    /* True from submit until just before `done`. Kept by the backend, like all that follows. */
    bool pending;
    struct {
        struct list_link link;
        struct io_result result;
        void *pointer;
        uint64_t word;
    } backend;
};

/* The other end of a connection. */
struct io_peer {
    uint8_t address[16];
    uint8_t address_size; /* 4 or 16 */
    char text[56];        /* "127.0.0.1:50412" */
};

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR };
enum log_format { LOG_TEXT, LOG_JSON };

struct io_fiber;
struct io_usage;

struct io {
    /* Never goes back, and stands still during one callback. */
    int64_t (*now_ms)(struct io *io);
    /* The same clock, finer: now_ms is this divided by 1000. Reading either costs nothing. */
    int64_t (*now_us)(struct io *io);
    /* Times work inside one callback, where now_us stands still. Only the difference of two
     * readings means anything, and it is never negative. Each reads the machine's clock; in the
     * simulator, where work takes no time, each is a fixed step after the one before. */
    int64_t (*stopwatch_ns)(struct io *io);
    /* Since 1970. Stands still during one callback, and may step either way between two. */
    int64_t (*wall_ms)(struct io *io);
    /* Calls `ring` once, as a completion is called, when now_ms has reached `at_ms`. There is one
     * alarm: this replaces the one set before, and FOREVER clears it. */
    void (*set_alarm)(struct io *io, int64_t at_ms, void (*ring)(void *), void *argument);
    uint64_t (*random)(struct io *io);

    /* As realloc and free, aligned to 16 bytes. Stops the process rather than return NULL. */
    void *(*reallocate)(struct io *io, void *memory, size_t size);
    void (*free)(struct io *io, void *memory);

    void (*submit)(struct io *io, struct io_op *op);
    /* Makes a pending accept, connect, receive or send complete soon, as STATUS_CANCELLED unless it
     * has already succeeded. Ignores an idle op and every other kind, which always run to an end.
     */
    void (*cancel)(struct io *io, struct io_op *op);
    /* The handle must have no operation pending, nor a send pending that names it. */
    void (*close)(struct io *io, io_handle handle);
    void (*peer)(struct io *io, io_handle socket, struct io_peer *peer);
    const struct io_tls *tls; /* See io_tls.h. NULL in a backend without it. */

    /* How many sockets, files and locks can be open at once, and how many are. The simulator has
     * no such limit, and counts none. */
    int64_t handles_max, handles_open;
    /* The core may set this. It is called, as a completion is, for an operation that found no
     * handle free. If it gives true, a handle is about to be closed, and the operation is then
     * tried again. Otherwise that fails with STATUS_TOO_MANY_FILES. */
    bool (*shed)(void *context);
    void *shed_context;

    /* A fiber is a stack of its own on the core thread. It runs inside `fiber_resume`, which is
     * never called from a fiber, until it calls `fiber_yield` or returns; returning frees it. */
    struct io_fiber *(*fiber_create)(struct io *io, void (*run)(void *), void *argument);
    void (*fiber_resume)(struct io *io, struct io_fiber *fiber);
    void (*fiber_yield)(struct io *io, struct io_fiber *fiber);

    /* One line, without its newline; under LOG_JSON, the members of an object. The backend adds
     * the time and the level. */
    void (*log)(struct io *io, enum log_level level, const char *line);
    enum log_level log_level; /* Lines below it are not even formatted. */
    enum log_format log_format;

    /* See io_usage.h. NULL in a backend whose work takes no time. */
    void (*usage)(struct io *io, struct io_usage *usage);

    /* Ends the process as a crash would. The call may return, but nothing submitted afterwards has
     * any effect and no completion runs again. */
    void (*halt)(struct io *io, int exit_code);

    /* The simulator's hooks (see probe.h); unused in the server. */
    bool (*buggify)(struct io *io, const char *site);
    void (*probe)(struct io *io, const char *name);
    const char *bug;
};
