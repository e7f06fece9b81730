/* swarm.h: makes seeds differ in kind, and not only in timing. A mix of everything averages out:
 * crashes keep a queue from ever filling, and resets cut every long wait short. So a swarm seed
 * leaves out about half of the scenario's `fault` lines, has the others strike more often, and
 * gives awkward values to some settings that the scenario leaves open. */
#pragma once

#include "base/writer.h"
#include "sim/scenario.h"

/* How many times as often the scenario's random fault of that index strikes: perhaps 0. */
int64_t swarm_boost(const struct scenario *scenario, uint64_t seed, size_t rate);

/* Appends lines of server.properties, the same for every node. */
void swarm_write_settings(const struct scenario *scenario, uint64_t seed, struct writer *writer);
