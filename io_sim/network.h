/* network.h: the settings and faults of simulated TCP. Bytes are never lost, changed or reordered
 * within a connection: they are late, or the connection breaks. */
#pragma once

#include "io_sim/rng.h"

struct world;
struct host;

struct network_settings {
    struct latency latency; /* One way, between two hosts. */
    size_t buffer_size;     /* Bytes sent and not yet received, in one direction. */
    uint32_t short_send_chance, short_receive_chance;
    int64_t connect_timeout_ms;
};

/* They have working defaults, and may be changed at any time. */
struct network_settings *network_settings(struct world *world);

/* Blocks or opens one direction. Bytes, closes and resets are held back until it opens. The other
 * direction gets no acknowledgements, so it stalls after one buffer; a connect needs both. */
void network_set_blocked(struct host *from, struct host *to, bool blocked);
bool network_is_blocked(const struct host *from, const struct host *to);
/* Added to the latency of what is sent from now on. */
void network_set_delay(struct host *from, struct host *to, int64_t delay_ms);
/* Opens every link and takes away every delay. */
void network_heal(struct world *world);

/* Resets both ends of the connections between `host` and `other`, or with NULL any other host.
 * Returns how many there were. */
size_t network_reset(struct host *host, struct host *other);
