/* faults.h: carries out a plan's faults. What a fault leaves to chance follows from the seed, its
 * time and its kind alone, so taking one out of a schedule leaves the others as they were.
 *
 * A new kind is a row in fault.h and a `struct fault_type`. */
#pragma once

#include "base/writer.h"
#include "sim/budget.h"
#include "sim/member.h"

enum { STRIKES_ON_DEMAND_MAX = 256 }; /* In force at once. */

/* One fault, from when it is planned until it has ended. */
struct strike {
    struct run *run;
    const struct fault *fault;
    struct rng rng;
    host_set from, to; /* The nodes that it hit, or the two sides of a network fault. */
    bool active;       /* It has begun and not ended. */
    int64_t began_ms;

    /* For its type. */
    host_set progress;
    int64_t amount;

    /* Private. */
    struct list_link link; /* Among those that are active, or that await a probe. */
    int32_t prober;
    void (*step)(struct strike *strike);
    int appointments;
};

/* The worst that a kind of fault can do to a node, for the budget. */
enum harm {
    HARM_NONE,
    HARM_UNCLEAN_IF_STARTING,
    HARM_UNCLEAN, /* It stops without a controlled shutdown, */
    HARM_LOSSY,   /* and loses unsynced data, */
    HARM_WIPED,   /* or synced data too. */
};

struct fault_type {
    /* If the type has an `end`, the harm is expected at any time until then. */
    enum harm harm;
    bool is_on_links;   /* It has two sides, and its functions are called once, with no member. */
    bool hits_stopped;  /* It need not wait for a node that is down. */
    struct range by_ms; /* The default for by=, of which a script takes the low end; or zero. */
    int64_t by_max_ms;  /* Zero for no limit. */
    int64_t lasts_ms;   /* If not for as long as for= says. */

    /* Calls strike_count if it has had an effect. */
    void (*begin)(struct strike *strike, struct member *member);
    /* The rest may be NULL. By the time of `end`, the strike is no longer among the member's. */
    void (*end)(struct strike *strike, struct member *member);
    host_set (*victims)(const struct run *run);    /* The only nodes that it can hit. */
    bool (*may_wait)(const struct strike *strike); /* A further reason to hold it back. */
};

#define FAULT_DECLARATION(constant, name, type) extern const struct fault_type type;
FAULT_KINDS(FAULT_DECLARATION) /* NOLINT(readability-redundant-declaration): kinds share types. */

extern const struct fault_type *const fault_types[FAULT_KIND_COUNT];

/* The node will be stopped during its next start. */
struct ambush {
    int64_t completions; /* Operations until then, or 0 if there is none. */
    enum fault_kind kind;
    int64_t downtime_ms;
    bool waits; /* As its fault does. */
};

struct faults_observer {
    void *context;
    void (*on_strike)(void *context, const struct strike *strike, bool begins);
};

struct faults {
    struct strike strikes[FAULTS_MAX + STRIKES_ON_DEMAND_MAX];
    struct fault on_demand[STRIKES_ON_DEMAND_MAX];
    struct list active, cued; /* Of strikes. */
    struct ambush ambushes[NODES_MAX + 1];
    struct faults_observer observer;

    /* When a fault last touched a link between two nodes, or at [n][n] a node. */
    int64_t troubled_ms[NODES_MAX + 1][NODES_MAX + 1];
    int64_t ahead_max_ms, behind_max_ms; /* That any wall clock has been. */

    bool ended;        /* No more begin. */
    host_set outcasts; /* Their faults stay in place. */
    bool over;         /* The run is stopping its nodes for good. */
};

void faults_start(struct run *run);
/* Makes a copy of the fault due now. `for_ms` may be FOREVER. NULL if it has no target and does not
 * wait for one, or too many are in force. The strike may be reused once it has ended. */
struct strike *faults_strike(struct run *run, const struct fault *fault);
/* How many of those have yet to begin or to end. */
size_t faults_count_on_demand(const struct run *run);

/* Sees each operation of a node just before it completes. */
void faults_on_completion(struct run *run, struct member *member, const struct io_op *op,
                          struct io_result result);
void faults_on_probe(struct run *run, const struct member *member, int probe);

/* Ends what is in force on these hosts and their links, and starts those that are down. */
void faults_heal_hosts(struct run *run, host_set hosts);
/* Ends the schedule, and heals all but the outcasts and their links. */
void faults_heal_all_but(struct run *run, host_set outcasts);
/* Ends every fault, and starts the nodes that are down. */
void faults_heal(struct run *run);

/* The last time at which a fault touched either node or the link between them: perhaps now. */
int64_t faults_troubled_ms(const struct run *run, int32_t a, int32_t b);

/* Appends, for example, "partition for 2000 ms: node1 to node2 node3". */
void strike_describe(const struct strike *strike, struct writer *text);

/* For the types. */

void strike_count(const struct strike *strike);
/* Has `step` called after the delay, if the strike is still active. One at a time. */
void strike_after(struct strike *strike, int64_t delay_ms, void (*step)(struct strike *));
void strike_end(struct strike *strike);
/* The sum of `amount` over the active strikes of this kind on the member. */
int64_t strikes_total(const struct member *member, enum fault_kind kind);

/* Hosts are numbered as in a host_set. */
int32_t host_count(const struct run *run);
struct host *host_at(const struct run *run, int32_t index);

/* Sets every link as the active strikes have it, since they overlap and end in any order. */
void links_apply(struct run *run);
/* Adds the far side to a strike that has its target. */
void links_pick_sides(struct strike *strike);
void ambush_on_completion(struct member *member);
void disk_errors_on_completion(struct member *member, const struct io_op *op,
                               struct io_result result);
