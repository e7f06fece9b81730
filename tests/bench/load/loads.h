/* loads.h: what klamm-load can run. Each load sets itself up, has its middle timed, and then
 * verifies what it wrote. It returns only if all was well. */
#ifndef KLAMM_LOAD_LOADS_H
#define KLAMM_LOAD_LOADS_H

#include "meter.h"

/* Writes as fast as the brokers acknowledge. */
void load_produce(const struct plan *plan, struct meter *meter);

/* Writes plan->max_bytes untimed, and reads them over and over. */
void load_fetch(const struct plan *plan, struct meter *meter);

/* Sends the floor frames as long as a write of one batch, which it only answers. */
void load_frames(const struct plan *plan, struct meter *meter);

/* Writes at plan->rate while a consumer waits at each broker. A batch's latency runs from when it
 * was due to be sent until the consumer has it, so a stall counts for all that it holds up. */
void load_latency(const struct plan *plan, struct meter *meter);

/* Each connection commits rising offsets for a group of its own. */
void load_commit(const struct plan *plan, struct meter *meter);

/* Each connection is a producer that writes one batch, commits, and begins again. */
void load_transact(const struct plan *plan, struct meter *meter);

#endif
