/* fault.h: a fault as plain data. It can be printed as one line of a scenario and read back. */
#pragma once

#include "base/base.h"

/* A row for each kind: its constant, its name, and the `struct fault_type` that carries it out. */
#define FAULT_KINDS(ROW)                                                                           \
    ROW(FAULT_CRASH, "crash", fault_crash)                                                         \
    ROW(FAULT_POWER_LOSS, "power-loss", fault_power_loss)                                          \
    ROW(FAULT_RESTART, "restart", fault_restart)                                                   \
    ROW(FAULT_CRASH_IN_RECOVERY, "crash-in-recovery", fault_ambush)                                \
    ROW(FAULT_POWER_LOSS_IN_RECOVERY, "power-loss-in-recovery", fault_ambush)                      \
    ROW(FAULT_RESTART_IN_RECOVERY, "restart-in-recovery", fault_ambush)                            \
    ROW(FAULT_ROLLING_RESTART, "rolling-restart", fault_rolling_restart)                           \
    ROW(FAULT_WIPE, "wipe", fault_wipe)                                                            \
    ROW(FAULT_PAUSE, "pause", fault_pause)                                                         \
    ROW(FAULT_CLOCK_STEP, "clock-step", fault_clock_step)                                          \
    ROW(FAULT_CLOCK_DRIFT, "clock-drift", fault_clock_drift)                                       \
    ROW(FAULT_PARTITION, "partition", fault_partition)                                             \
    ROW(FAULT_ONE_WAY_PARTITION, "one-way-partition", fault_one_way_partition)                     \
    ROW(FAULT_CLOG, "clog", fault_clog)                                                            \
    ROW(FAULT_FLAP, "flap", fault_flap)                                                            \
    ROW(FAULT_DELAY, "delay", fault_delay)                                                         \
    ROW(FAULT_RESET, "reset", fault_reset)                                                         \
    ROW(FAULT_SHORT_IO, "short-io", fault_short_io)                                                \
    ROW(FAULT_SLOW_DISK, "slow-disk", fault_slow_disk)                                             \
    ROW(FAULT_DISK_STALL, "disk-stall", fault_disk_stall)                                          \
    ROW(FAULT_BIT_ROT, "bit-rot", fault_rot)                                                       \
    ROW(FAULT_MISDIRECTED_WRITE, "misdirected-write", fault_rot)                                   \
    ROW(FAULT_VANISHED_WRITE, "vanished-write", fault_rot)                                         \
    ROW(FAULT_LOST_SEGMENT, "lost-segment", fault_rot)                                             \
    ROW(FAULT_DISK_FULL, "disk-full", fault_disk_full)                                             \
    ROW(FAULT_DIRECTORY_FAILURE, "directory-failure", fault_directory_failure)                     \
    ROW(FAULT_DIRECTORY_LOSS, "directory-loss", fault_directory_loss)                              \
    ROW(FAULT_DISK_ERROR, "disk-error", fault_disk_error)                                          \
    ROW(FAULT_SYNC_FAILURE, "sync-failure", fault_sync_failure)                                    \
    ROW(FAULT_NEW_ADDRESS, "new-address", fault_new_address)

#define FAULT_CONSTANT(constant, name, type) constant,

enum fault_kind {
    FAULT_KINDS(FAULT_CONSTANT) FAULT_KIND_COUNT,

    /* What a power loss may do. These are counted, not scheduled. */
    FAULT_TORN_WRITE = FAULT_KIND_COUNT,
    FAULT_LOST_WRITE,
    FAULT_COUNTER_COUNT,
};

extern const char *const fault_names[FAULT_COUNTER_COUNT];

enum target_kind {
    TARGET_ANY,
    TARGET_BROKER,
    TARGET_LEADER,     /* Of any partition. */
    TARGET_CONTROLLER, /* The quorum's leader. */
    TARGET_ALL,
    TARGET_FOLLOWER,    /* Of any partition. */
    TARGET_COORDINATOR, /* The leader of a partition of an internal topic. */
    TARGET_PROBER,      /* The node on which the awaited probe fired. */
    TARGET_WORD_COUNT,
    TARGET_NODE = TARGET_WORD_COUNT,
    TARGET_PARTITION_LEADER,
};

extern const char *const target_names[TARGET_WORD_COUNT];

struct target {
    enum target_kind kind;
    int topic;
    int32_t number; /* A node's id, or a partition. */
};

/* Whom a network fault separates its target from. */
enum far_side {
    FAR_ANY,
    FAR_ALL,
    FAR_NODES,
    FAR_BROKERS,
    FAR_CONTROLLERS,
    FAR_CLIENTS,
    FAR_ONE_NODE,
    FAR_MAJORITY, /* Some nodes and clients stay with the target. */
    FAR_SIDE_COUNT,
};

extern const char *const far_side_names[FAR_SIDE_COUNT];

/* Of a clock. */
enum way { WAY_ANY, WAY_FORWARD, WAY_BACK, WAY_COUNT };

enum cue {
    CUE_TIME,      /* It strikes at its time. */
    CUE_PROBE,     /* From its time on it waits for one probe, */
    CUE_ANY_PROBE, /* or for any among some that the seed picks. */
};

struct fault {
    int64_t at_ms;
    enum fault_kind kind;
    struct target target;
    enum far_side far_side;
    enum way way;
    int64_t for_ms;   /* How long it lasts, or how long the node stays down. */
    int64_t delay_ms; /* What by= gives, for the kinds that take it. */
    enum cue cue;
    int probe;  /* Of CUE_PROBE: an index of probe_names. */
    bool waits; /* Held back while it would exceed the budget or has no target. */
};

struct scenario;
struct words;
struct writer;

/* Reads the words that follow `at TIME`, into all but `at_ms`. */
void fault_parse(struct words *words, const struct scenario *scenario, struct fault *fault);
/* Appends the `at` line, with its newline. */
void fault_write(const struct scenario *scenario, const struct fault *fault, struct writer *writer);
