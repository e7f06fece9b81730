#include "base/timer.h"

#include "base/env.h"

/* A timer sits at the level of the highest digit in which its deadline differs from the wheel's
 * position, so every slot of a lower level comes due before any slot of a higher one. Returns the
 * time at which the timer's slot comes due. */
static int64_t wheel_insert(struct timer_wheel *wheel, struct timer *timer) {
    uint64_t deadline = (uint64_t)timer->deadline_ms;
    assert(timer->deadline_ms > wheel->position_ms);
    int level = (63 - __builtin_clzll(deadline ^ (uint64_t)wheel->position_ms)) / WHEEL_BITS;
    uint64_t digits = deadline >> (level * WHEEL_BITS);
    wheel->occupied[level] |= UINT64_C(1) << (digits % WHEEL_SLOTS);
    list_push(&wheel->slots[level][digits % WHEEL_SLOTS], &timer->link);
    return (int64_t)(digits << (level * WHEEL_BITS));
}

/* The first slot that holds a timer, and when it comes due; or NULL and FOREVER. */
static struct list *wheel_next(struct timer_wheel *wheel, int64_t *due_ms) {
    for (int level = 0; level < WHEEL_LEVELS; level++) {
        while (wheel->occupied[level] != 0) {
            uint64_t slot = (uint64_t)__builtin_ctzll(wheel->occupied[level]);
            if (wheel->slots[level][slot].count == 0) {
                wheel->occupied[level] &= wheel->occupied[level] - 1;
                continue;
            }
            uint64_t digits = (uint64_t)wheel->position_ms >> (level * WHEEL_BITS);
            *due_ms = (int64_t)((digits - digits % WHEEL_SLOTS + slot) << (level * WHEEL_BITS));
            return &wheel->slots[level][slot];
        }
    }
    *due_ms = FOREVER;
    return NULL;
}

static void wheel_on_alarm(void *argument) {
    struct env *env = argument;
    struct timer_wheel *wheel = &env->timers;
    int64_t now_ms = env_now_ms(env);
    int64_t due_ms;
    for (;;) {
        struct list *slot = wheel_next(wheel, &due_ms);
        if (slot == NULL || due_ms > now_ms) break;
        wheel->position_ms = due_ms;
        for (struct timer *timer; (timer = LIST_POP(slot, struct timer, link)) != NULL;) {
            if (timer->deadline_ms > due_ms) {
                wheel_insert(wheel, timer);
            } else {
                timer->expire(timer);
                if (wheel->closed) return;
            }
        }
    }
    wheel->position_ms = now_ms;
    wheel->alarm_ms = due_ms;
    env->io->set_alarm(env->io, due_ms, wheel_on_alarm, env);
}

void timer_start(struct env *env, struct timer *timer, int64_t delay_ms,
                 void (*expire)(struct timer *timer)) {
    struct timer_wheel *wheel = &env->timers;
    timer_stop(timer);
    timer->expire = expire;
    timer->deadline_ms = saturating_add(env_now_ms(env), MAX(delay_ms, 1));
    int64_t due_ms = wheel_insert(wheel, timer);
    if (due_ms >= wheel->alarm_ms || wheel->closed) return;
    wheel->alarm_ms = due_ms;
    env->io->set_alarm(env->io, due_ms, wheel_on_alarm, env);
}
