/* scenario.h: a scenario file as data. docs/scenarios.md describes the syntax.
 * A scenario owns no memory: the values of its settings are views into the text. */
#pragma once

#include "base/bytes.h"
#include "io_sim/rng.h"
#include "sim/fault.h"

enum {
    SCENARIO_SIZE_MAX = 256 * KIB,
    SCENARIO_NAME_MAX = 63, /* Of a scenario, a topic, a rack, a bug or a probe. */
    SCENARIO_TIME_MAX_MS = 24 * 3600 * 1000,
    NODES_MAX = 15, /* Their ids start at 1. */
    TOPICS_MAX = 16,
    PARTITIONS_MAX = 32, /* Of one topic. */
    CLIENTS_MAX = 32,
    GROUPS_MAX = 8,
    SETTINGS_MAX = 96,
    CHOICES_MAX = 8, /* In one setting's list. */
    FAULT_RATES_MAX = 64,
    FAULTS_MAX = 1024, /* In one run. */
    EXPECTATIONS_MAX = 16,
    STEPS_MAX = 64,
    RECORDS_MAX = 200, /* In one batch. */
    KEYS_MAX = 1000,
    VALUE_SIZE_MIN = 5,
    VALUE_SIZE_MAX = 4000,
};

struct name {
    char text[SCENARIO_NAME_MAX + 1];
};

/* Both ends are included. */
struct range {
    int64_t low, high;
};

static inline int64_t range_pick(struct range range, struct rng *rng) {
    return rng_between(rng, range.low, range.high);
}

static inline bool range_holds(struct range range, int64_t value) {
    return value >= range.low && value <= range.high;
}

struct node_shape {
    bool is_broker, is_controller;
    struct name rack; /* Or empty. */
};

enum { EVERY_NODE = -1 };

struct setting {
    int line;
    int topic; /* An index, or EVERY_NODE for a setting of the nodes. */
    struct bytes key;
    struct bytes choices[CHOICES_MAX];
    size_t choice_count; /* 0 means a number from `range`. */
    struct range range;
};

struct topic_shape {
    int line;
    struct name name;
    int32_t partition_count, replica_count;
};

enum client_kind {
    CLIENT_PRODUCER,
    CLIENT_CONSUMER,
    CLIENT_WATCHER,
    CLIENT_CHURN,
    CLIENT_OPERATOR,
    CLIENT_GROWER,
    CLIENT_DELETER,
    CLIENT_MOVER,
    CLIENT_SURVEYOR,
    CLIENT_MEMBER,
    CLIENT_TRANSACTOR,
    CLIENT_PIPELINE,
    CLIENT_TENANT,
    CLIENT_SCRAPER,
    CLIENT_STEWARD,
    CLIENT_CROWD,
    CLIENT_UPGRADER,
};

enum group_protocol {
    SPEAKS_EAGER,
    SPEAKS_COOPERATIVE,
    SPEAKS_CONSUMER,
    SPEAKS_MIXED,
    GROUP_PROTOCOL_COUNT,
};

extern const char *const group_protocol_names[GROUP_PROTOCOL_COUNT];

enum txn_flow { FLOW_OLD, FLOW_V2, FLOW_MIXED };

struct workload {
    enum client_kind kind;
    int topic;
    int64_t every_ms;
    int16_t acks;
    bool idempotent;
    struct range record_count, value_size;
    uint16_t key_count; /* 0 for records without keys. */
    bool is_old;        /* It knows only the message formats from before Kafka 0.11. */

    /* Of a group's member. */
    int group; /* An index. */
    enum group_protocol protocol;
    uint32_t static_chance;
    struct range session_ms, life_ms;

    bool reads_committed;
    /* Of a transactional producer. */
    uint32_t outputs; /* Bit n stands for topic n. */
    enum txn_flow flow;
    struct range timeout_ms;
    uint32_t abort_chance;              /* Of a transaction. */
    uint32_t late_chance, pause_chance; /* Of a request. */
};

static inline bool workload_has_output(const struct workload *workload, int topic) {
    return (workload->outputs >> topic & 1) != 0;
}

struct fault_rate {
    struct fault model; /* Without the times. */
    int64_t every_ms;
    struct range for_ms, delay_ms;
    uint32_t chance; /* That a seed has it on. */
};

enum metric {
    METRIC_ACKED_BATCHES,
    METRIC_ELECTIONS,
    METRIC_LEADER_CHANGES_IN_FLIGHT,
    METRIC_PARTITIONS_OVER_BUDGET,
    METRIC_LOST_BATCHES,
    METRIC_COMMITTED_TRANSACTIONS,
    METRIC_BROKEN_TRANSACTIONS,
    METRIC_UNCHECKED_TRANSACTIONS,
    METRIC_UNAVAILABLE_MS,
    METRIC_WORD_COUNT,
    METRIC_PROBE = METRIC_WORD_COUNT,
    METRIC_ERROR,
    METRIC_VIOLATION,
};

extern const char *const metric_names[METRIC_WORD_COUNT];

struct expectation {
    int line;
    enum metric metric;
    struct name probe;
    struct range allowed;
    struct bytes subject; /* The name of a probe or an error, or those of violations: A|B. */
    int16_t error;
    bool is_sometimes; /* It need only hold in one run of a sweep. */
};

enum step_kind {
    /* Waits. The first four are about a partition, and the first three compare a number. */
    STEP_ISR,
    STEP_LEADER,
    STEP_COMMITTED,
    STEP_NEW_LEADER,
    STEP_READY,
    STEP_PROBE,
    STEP_SLEEP,

    STEP_STRIKE,
    STEP_HEAL,

    /* Requests. */
    STEP_REASSIGN,
    STEP_ELECT,
    STEP_CONFIGURE,
};

struct scenario_step {
    int line;
    struct bytes text; /* After the directive. */
    enum step_kind kind;
    int topic; /* Or EVERY_NODE. */
    int32_t partition;
    struct range allowed;
    struct fault fault;
    int32_t ids[NODES_MAX]; /* Of nodes. */
    size_t id_count;
    bool is_unclean;
    struct name name; /* Of a probe or a setting. */
    struct bytes value;
};

#define BOUNDED(type, limit)                                                                       \
    struct {                                                                                       \
        type items[limit];                                                                         \
        size_t count;                                                                              \
    }

/* From the second on, the checks of quorum.h are made. */
enum quorum_kind { QUORUM_UNCHECKED, QUORUM_STATIC, QUORUM_DYNAMIC, QUORUM_STEWARDED };

struct scenario {
    struct bytes text;
    struct name name; /* Empty unless the text gives one, like `bug`. */
    struct name bug;
    struct name build;
    bool has_seed, has_seeds;
    uint64_t seed;
    struct range seeds;
    struct bytes properties; /* A path, which source.h follows. */
    int properties_line;
    bool has_no_budget;

    int64_t duration_ms, recovery_ms;
    uint32_t overspend_chance, buggify_chance, swarm_chance, quorum_ending_chance;
    bool holds_postmortems;
    enum quorum_kind quorum;
    BOUNDED(struct node_shape, NODES_MAX) nodes;
    BOUNDED(struct setting, SETTINGS_MAX) settings;
    BOUNDED(struct topic_shape, TOPICS_MAX) topics;
    BOUNDED(struct workload, CLIENTS_MAX) workloads;
    size_t group_count;
    BOUNDED(struct fault_rate, FAULT_RATES_MAX) rates;
    BOUNDED(struct fault, FAULTS_MAX) script;
    BOUNDED(struct expectation, EXPECTATIONS_MAX) expectations;
    BOUNDED(struct scenario_step, STEPS_MAX) steps;
};

struct scenario_error {
    int line; /* From 1, or 0 if the file as a whole is at fault. */
    char text[1200];
};

/* Any bytes are safe. `text` must outlive the scenario. */
bool scenario_parse(struct bytes text, struct scenario *scenario, struct scenario_error *error);
/* Its two halves. A scenario that is only served needs no clients of its own. */
bool scenario_read(struct bytes text, struct scenario *scenario, struct scenario_error *error);
bool scenario_check_work(const struct scenario *scenario, struct scenario_error *error);

size_t scenario_count_clients(const struct scenario *scenario, enum client_kind kind, int topic);

bool scenario_sets(const struct scenario *scenario, const char *key);

/* The clients that write to the topic in transactions. */
size_t scenario_count_transactional(const struct scenario *scenario, int topic);

static inline size_t scenario_count_producers(const struct scenario *scenario, int topic) {
    return scenario_count_clients(scenario, CLIENT_PRODUCER, topic) +
           scenario_count_transactional(scenario, topic);
}

/* The index of __consumer_offsets, or -1. Its line gives its shape, but the brokers make it. */
int scenario_offsets_topic(const struct scenario *scenario);
/* The same for __transaction_state. */
int scenario_transactions_topic(const struct scenario *scenario);

static inline bool scenario_is_internal(const struct scenario *scenario, int topic) {
    return topic == scenario_offsets_topic(scenario) ||
           topic == scenario_transactions_topic(scenario);
}

/* The files of scenarios/, by their paths in it. The last entry has no name. */
struct builtin_scenario {
    const char *name;
    const uint8_t *text;
    size_t size;
};

extern const struct builtin_scenario builtin_scenarios[];
