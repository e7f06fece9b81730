/* stream.h: the input is what a client sends on one connection to a live node. Every reply must be
 * a well-formed answer to one of its requests, in order. Afterwards the node must still answer, and
 * stop without a leak. It may never halt. */
#pragma once

#include "fuzz/support/live.h"

/* Seeds for every API in the node's table that the listener on `port` serves. */
void stream_seed(struct workshop *workshop, uint16_t port);
mutate_fn stream_mutate;
void stream_run(struct sandbox *sandbox, uint16_t port, struct bytes input);
