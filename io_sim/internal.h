/* internal.h: what the files of io_sim/ share. Nothing outside the folder includes it. */
#pragma once

#include "io_fiber/fiber.h"
#include "io_sim/heap.h"
#include "io_sim/queue.h"
#include "io_sim/tree.h"
#include "io_sim/world.h"

enum {
    DIGEST_BLOCK_WORDS = 512,
    LANE_COUNT = IO_LANE_METADATA + 1,
    LANE_WORKERS = 4,
    KIND_COUNT = IO_FREE_SPACE + 1,
};

struct world {
    uint64_t seed;
    int64_t now_us, wall_start_ms;
    uint64_t events, connections_made;
    bool in_event;
    struct queue queue;
    struct list posts; /* Of ops, whose backend.pointer is their process. */
    struct list appointments;
    struct list hosts, processes;
    struct list ended; /* Processes whose memory has yet to be dropped. */
    struct flight *spare_flights;
    struct fiber_pool fibers;
    struct world_hooks hooks;
    struct world_counters counters;

    struct network_settings network;
    struct list sockets;
    struct chunk *spare_chunks;

    uint64_t digest; /* Of the blocks before this one. */
    size_t block_count;
    uint64_t block[DIGEST_BLOCK_WORDS];
};

/* One direction between two hosts. */
struct route {
    bool blocked;
    int64_t delay_us;
};

struct disk {
    struct disk_settings settings;
    struct rng rng;
    struct tree tree;
    int64_t stalled_until_us;
    int64_t busy_until_us[LANE_COUNT][LANE_WORKERS];
    unsigned fails_in[KIND_COUNT]; /* 1 for the next of that kind, 0 for none. */
    uint64_t losses;
    char dead_path[64]; /* Empty if no directory is dead. */
};

struct host {
    struct list_link link;
    struct world *world;
    char *name;
    size_t index;
    bool powered;
    int64_t wall_offset_ms;
    /* Its monotonic clock was `gained_us` ahead at `drift_from_us`, and has drifted since. */
    int64_t gained_us, drift_from_us, drift_ppm;
    size_t processes_started;
    struct disk disk;

    struct rng network_rng;
    struct route *routes; /* From here, by the other host's index. */
    struct list listeners;
    uint16_t ports_taken;
};

enum handle_kind { HANDLE_FREE, HANDLE_FILE, HANDLE_LOCK, HANDLE_SOCKET, HANDLE_LISTENER };

struct handle {
    enum handle_kind kind;
    bool writable;
    void *object; /* An inode, a socket or a listener. */
};

struct process {
    struct io io;
    struct list_link link, ended_link;
    struct world *world;
    struct host *host;
    uint64_t number;
    struct process_hooks hooks;
    bool running, paused, halted, dropped;
    int exit_code;

    struct rng random_rng, schedule_rng;
    struct heap heap;
    struct io_scratch scratch;
    struct list fibers, flights;
    struct list held_posts; /* While it is paused. */

    struct handle *handles; /* Handle n is handles[n - 1]. */
    size_t handle_capacity, handle_count, last_handle;

    struct event alarm;
    int64_t alarm_ms, stopwatch_ns;
    void (*ring)(void *);
    void *ring_argument;
};

/* An op in flight, other than a post. */
struct flight {
    struct event event;
    struct list_link link;
    struct flight *next_spare;
    struct process *process;
    struct io_op *op;
    enum io_kind kind;
    io_handle handle;
    void *object;         /* The handle's. */
    struct flight **seat; /* Where a socket remembers this flight, or NULL. */
    uint64_t fingerprint; /* Of what the op borrows. */
    int64_t started_us;

    /* Called when the flight's event fires. True if the op has taken effect and `result` is set;
     * otherwise the flight waits to be scheduled again. */
    bool (*attempt)(struct flight *flight);
    bool cancelled, finished;
    int64_t report_us; /* A finished op completes no sooner. */
    struct io_result result;
};

/* world.c */

void world_digest_block(struct world *world);

static inline void world_mix_word(struct world *world, uint64_t word) {
    world->block[world->block_count++] = word;
    if (world->block_count == DIGEST_BLOCK_WORDS) world_digest_block(world);
}

/* FOREVER if it is too far off to count in microseconds. */
static inline int64_t microseconds(int64_t time_ms) {
    return time_ms > FOREVER / 2000 ? FOREVER : MAX(time_ms, 0) * 1000;
}

static inline int64_t host_now_us(const struct host *host) {
    int64_t now_us = host->world->now_us;
    if (host->drift_ppm == 0) return now_us + host->gained_us;
    return now_us + host->gained_us + (now_us - host->drift_from_us) * host->drift_ppm / 1000000;
}

/* process.c */

enum process_end { END_EXIT, END_CRASH, END_VIOLATION, END_POWER_LOSS };

void process_end(struct process *process, enum process_end how);
/* Drops the memory and fibers of a process that has ended. */
void process_drop(struct process *process);
void process_violate(struct process *process, const char *format, ...) PRINTF_LIKE(2, 3);
io_handle process_add_handle(struct process *process, struct handle handle);
/* NULL unless the handle is open and of that kind. */
struct handle *process_find_handle(struct process *process, io_handle number,
                                   enum handle_kind kind);

/* flight.c */

void flight_submit(struct io *io, struct io_op *op);
void flight_cancel(struct io *io, struct io_op *op);
/* Runs the first post in the world's list. */
void flight_run_post(struct world *world);
/* Has the flight attempted at `at_us`, or with FOREVER not until it is next woken. */
void flight_wake(struct flight *flight, int64_t at_us);
void flight_release(struct flight *flight);
bool flight_uses_handle(const struct flight *flight, io_handle handle);
/* Whether the op and what it borrows are as they were when it was submitted. */
bool flight_is_intact(const struct flight *flight);

static inline bool flight_finish(struct flight *flight, enum status status, uint64_t size) {
    flight->result.status = status;
    flight->result.size = size;
    return true;
}

/* disk.c */

void disk_init(struct host *host);
void disk_begin(struct flight *flight);
/* The process dies with this flight unfinished: some of it may take effect. */
void disk_interrupt(struct flight *flight);
bool disk_lose_power(struct host *host);
