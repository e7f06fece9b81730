/* throttle.h: a limit on the bytes a second that replicas outside the ISR copy (KIP-73). Bytes are
 * charged after they have moved, and more may move once the debt is paid off, so the average holds
 * whatever the size of a batch. Members of the ISR are never held up, and are not charged. */
#pragma once

#include "base/env.h"

/* Zeroed memory owes nothing. Each call names the rate, which may change at any time. */
struct throttle {
    int64_t debt_millibytes; /* A little below 0 after a pause. */
    int64_t updated_ms;
};

/* A wait is cut to this, so that a new rate is soon noticed. */
enum { THROTTLE_WAIT_MAX_MS = 500 };

void throttle_charge(struct throttle *throttle, int64_t now_ms, int64_t rate, size_t size);
/* 0 if bytes may move now. */
int64_t throttle_wait_ms(struct throttle *throttle, int64_t now_ms, int64_t rate);

/* How much to move at once, though never less than a batch. */
static inline int64_t throttle_portion(int64_t rate) {
    return MAX(rate / 4, 1);
}
