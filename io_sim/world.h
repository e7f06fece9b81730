/* world.h: the simulated backend. A world is one event queue and one virtual clock. It has hosts,
 * each with a name and a disk, and on them processes, each with a `struct io`. All that happens is
 * a function of the seed and of the calls made here. A thread may have several worlds.
 *
 * network.h and disk.h hold the settings and faults of the links and the disks. */
#pragma once

#include "base/io.h"
#include "io_sim/disk.h"
#include "io_sim/network.h"
#include "io_sim/rng.h"

struct world;
struct host;
struct process;

/* Any of these may be NULL. */
struct world_hooks {
    void *context;
    /* A process broke the contract of io.h, and has been crashed. Without this, it aborts. */
    void (*violation)(void *context, struct process *process, const char *message);
    /* Just before each completion. */
    void (*trace)(void *context, struct process *process, const struct io_op *op,
                  struct io_result result);
    /* Just before each event, which world_events() already counts, and before an alarm rings. */
    void (*event)(void *context);
    void (*alarm)(void *context, struct process *process);
};

/* How often each fault really struck. */
struct world_counters {
    uint64_t crashes, power_losses, pauses;
    uint64_t lossy_power_losses; /* Those that lost something that had been written. */
    uint64_t lost_sectors, lost_directory_changes, torn_writes;
    uint64_t failed_reads, failed_writes, failed_syncs, lossy_syncs, stalled_disk_ops;
    uint64_t held_sends, held_connects; /* By a blocked link or a host without power. */
    uint64_t delayed_sends, reset_connections, half_open_connections;
    uint64_t short_sends, short_receives, full_socket_buffers;
    uint64_t late_reads; /* Of a sent range whose file was cut or overwritten meanwhile. */
};

struct world *world_create(uint64_t seed);
/* Drops all that still runs. Not from inside an event. */
void world_free(struct world *world);
void world_set_hooks(struct world *world, struct world_hooks hooks);

/* Runs the next event; false if there is none. None of these three may be called from an event. */
bool world_step(struct world *world);
/* The same, but if no event is due by `at_ms` it moves the clock there and gives false. */
bool world_step_until(struct world *world, int64_t at_ms);
void world_run_until(struct world *world, int64_t at_ms);

/* What a host's wall clock shows unless it has been stepped. */
int64_t world_wall_ms(const struct world *world);
/* Moves that, and every host's with it. */
void world_set_wall_ms(struct world *world, int64_t wall_ms);

/* Calls `run` once, as an event of its own, at `at_ms` or at once if that has passed. */
void world_schedule(struct world *world, int64_t at_ms, void (*run)(void *), void *argument);

/* The clock starts at 0. */
int64_t world_now_ms(const struct world *world);
int64_t world_now_us(const struct world *world);
/* By when the next event is due, or FOREVER. */
int64_t world_next_ms(const struct world *world);
uint64_t world_events(const struct world *world);
const struct world_counters *world_counters(const struct world *world);
/* rng_make with the world's seed. */
struct rng world_rng(const struct world *world, const char *name);

/* Of every event so far, and of all that was mixed in. Log lines are no part of it. */
uint64_t world_digest(const struct world *world);
void world_mix(struct world *world, struct bytes data);

/* For traces: "send", "sync-directory". */
const char *world_kind_name(enum io_kind kind);

/* Hosts live as long as the world. A connect finds one by its name (which is copied); "localhost"
 * and "127.0.0.1" mean the caller's own. */
struct host *world_add_host(struct world *world, const char *name);
const char *host_name(const struct host *host);
/* Moves the host's wall clock, either way. */
void host_step_wall_clock(struct host *host, int64_t step_ms);
/* From now on both its clocks gain this many microseconds a second, or lose fewer than a million.
 */
void host_set_clock_drift(struct host *host, int64_t drift_ppm);
/* How far its wall clock is ahead of world_wall_ms. */
int64_t host_wall_clock_error_ms(const struct host *host);

/* Ends the host's processes. Any subset of the unsynced sectors, sizes and directory changes
 * survives, and peers are left half-open. The host answers nothing until it next starts a process.
 * True if something that had been written was lost. */
bool host_lose_power(struct host *host);

/* Any of these may be NULL. */
struct process_hooks {
    void *context;
    void (*log)(void *context, enum log_level level, const char *line);
    /* It called io->halt, and has ended as by process_crash. Called between events, while its
     * memory can still be read. */
    void (*halted)(void *context, int exit_code);
};

/* A host may run several processes. The pointer, and the io, are valid as long as the world; the
 * memory and fibers of a process that has ended go before the next event. The caller may set the
 * io's log_level (LOG_INFO at first), bug, buggify and probe. */
struct process *host_start_process(struct host *host, struct process_hooks hooks);
struct io *process_io(struct process *process);
struct process *process_of_io(struct io *io);
void *process_context(const struct process *process);
struct host *process_host(const struct process *process);
bool process_is_running(const struct process *process);

/* Frees what is left of a process that ended in an earlier event. */
void process_forget(struct process *process);

/* One end of a connection. */
struct connection_view {
    uint64_t number; /* Both ends have the same. */
    bool is_caller;
    struct host *remote;
    int64_t sent_us; /* When the last bytes that it received were sent. */
};

/* False unless the handle is an open socket. */
bool process_view_connection(struct process *process, io_handle handle,
                             struct connection_view *view);

/* What a process holds at the moment. */
struct process_usage {
    size_t bytes, allocations, handles, fibers, ops;
};

struct process_usage process_usage(const struct process *process);

static inline bool process_usage_is_zero(struct process_usage usage) {
    return usage.allocations == 0 && usage.handles == 0 && usage.fibers == 0 && usage.ops == 0;
}

/* These four may be called from anywhere, the process's own code too, and ignore one that has
 * ended. */

/* As SIGKILL: the page cache survives, disk operations in flight may land (a write in part), and
 * peers see a reset. */
void process_crash(struct process *process);
/* A clean end. Returns what the process leaked. */
struct process_usage process_exit(struct process *process);
/* As SIGSTOP and SIGCONT: completions and the alarm wait, while the kernel carries on. */
void process_pause(struct process *process);
void process_resume(struct process *process);
