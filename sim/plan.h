/* plan.h: what a seed makes of a scenario before anything runs: a value for every setting, and the
 * schedule of faults. */
#pragma once

#include "base/writer.h"
#include "config/topic_config.h"
#include "sim/scenario.h"

enum { BROKER_PORT = 9092, CONTROLLER_PORT = 9093, OTHER_CONTROLLER_PORT = 9193 };
#define DATA_DIRECTORY "/data"

struct plan {
    const struct scenario *scenario;
    uint64_t seed;
    struct name values[SETTINGS_MAX];         /* Of scenario->settings. */
    BOUNDED(struct fault, FAULTS_MAX) faults; /* In order of time. */
};

void plan_make(struct plan *plan, const struct scenario *scenario, uint64_t seed);

/* What the scenario gives for log.dirs, or NULL for DATA_DIRECTORY. */
const char *plan_log_dirs(const struct plan *plan);

struct name node_host_name(int32_t id);

/* What a node's settings say of the quorum. */
struct seat {
    uint16_t port; /* Of its controller listener. */
    bool lists_voters, lists_servers;
};

/* Appends the node's server.properties. */
void plan_write_seated(const struct plan *plan, int32_t id, struct seat seat,
                       struct writer *writer);

static inline void plan_write_properties(const struct plan *plan, int32_t id,
                                         struct writer *writer) {
    plan_write_seated(plan, id, (struct seat){CONTROLLER_PORT, .lists_voters = true}, writer);
}

/* Gives each topic's settings. False if a node or a topic would refuse one. */
bool plan_resolve(const struct plan *plan, struct topic_config *topics,
                  struct scenario_error *error);

/* Tries every choice and the ends of every range on the node's own reader of settings. */
bool scenario_check_settings(const struct scenario *scenario, struct scenario_error *error);
