/* budget.h: memory for requests, shared by many connections.
 *
 *     used = buffers of large requests that are arriving (claims) + requests in progress
 *
 * A claim that does not fit waits its turn, and its connection reads nothing meanwhile. Claims grow
 * in steps, so the budget could fill with parts of which none can be finished; therefore one claim
 * at a time may overdraw it. While any claim waits, those that have stalled are told so. */
#pragma once

#include "base/env.h"

/* A claim has stalled if less than so much has arrived in so long, or less than one part in
 * CLAIM_PROGRESS_PARTS of what it holds. Otherwise a trickle could keep a large claim for hours. */
enum { CLAIM_PROGRESS_SIZE = 16 * KIB, CLAIM_STALL_MS = 2000, CLAIM_PROGRESS_PARTS = 16 };

/* The owner sets the first two fields and zeroes the rest. */
struct budget {
    struct env *env;
    int64_t size_max;

    int64_t used;
    struct list holders;            /* Claims that are not waiting, the longest stalled first. */
    struct list growers, newcomers; /* Claims that wait, with some memory and without. */
    struct claim *overdrawn;
    struct timer timer; /* Runs while any waits. */
};

/* The owner sets the callbacks and zeroes the rest. Neither runs inside a call to this module. */
struct claim {
    void (*on_granted)(struct claim *claim);
    /* If the peer is to blame, the owner releases the claim. */
    void (*on_stalled)(struct claim *claim);

    struct list_link link;
    struct budget *budget; /* NULL while it neither holds nor waits. */
    size_t size, wanted_size;
    size_t progress_size;
    int64_t progress_ms;
};

/* Counts a request in progress, or with a negative size its end. */
void budget_add(struct budget *budget, int64_t size);
/* Whether this much more would leave half of it free, with nobody waiting. */
bool budget_is_ample(const struct budget *budget, size_t size);

/* Makes the claim hold `size` in all. If that gives false, it waits for on_granted, which comes
 * with the memory. A claim moves to another budget only through claim_release. */
bool claim_resize(struct claim *claim, struct budget *budget, size_t size);
void claim_release(struct claim *claim);
void claim_note_arrival(struct claim *claim, size_t size);

static inline bool claim_is_waiting(const struct claim *claim) {
    return claim->wanted_size > claim->size;
}
