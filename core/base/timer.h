/* timer.h: any number of timers on the backend's one alarm. A hierarchical wheel with millisecond
 * slots: starting and stopping cost the same however many there are. */
#pragma once

#include "base/io.h"

enum { WHEEL_BITS = 6, WHEEL_SLOTS = 1 << WHEEL_BITS, WHEEL_LEVELS = 11 };

/* Lives inside its owner, zeroed at first. The owner stops it before freeing it. */
struct timer {
    struct list_link link;
    int64_t deadline_ms;
    void (*expire)(struct timer *timer);
};

struct timer_wheel {
    int64_t position_ms; /* Every timer in the slots is due after this. */
    int64_t alarm_ms;
    bool closed;
    uint64_t occupied[WHEEL_LEVELS]; /* A clear bit means an empty slot. */
    struct list slots[WHEEL_LEVELS][WHEEL_SLOTS];
};

struct env;

/* Starts or restarts the timer. `expire` runs once, never inside this call, after at least
 * `delay_ms` and at least one millisecond. */
void timer_start(struct env *env, struct timer *timer, int64_t delay_ms,
                 void (*expire)(struct timer *timer));

static inline void timer_stop(struct timer *timer) {
    list_remove(&timer->link);
}

static inline bool timer_is_running(const struct timer *timer) {
    return timer->link.list != NULL;
}
