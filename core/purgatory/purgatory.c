#include "purgatory/purgatory.h"

void watch_add(struct delayed *delayed, struct watch *watch, struct purgatory_key *key) {
    watch->delayed = delayed;
    list_push(&key->watches, &watch->key_link);
    list_push(&delayed->watches, &watch->delayed_link);
}

void watch_drop(struct watch *watch) {
    list_remove(&watch->key_link);
    list_remove(&watch->delayed_link);
}

static void delayed_complete(struct delayed *delayed, bool expired) {
    timer_stop(&delayed->timer);
    list_remove(&delayed->ready_link);
    LIST_FOR_EACH (struct watch, watch, &delayed->watches, delayed_link) watch_drop(watch);
    delayed->complete(delayed, expired);
}

static void delayed_on_deadline(struct timer *timer) {
    delayed_complete(CONTAINER_OF(timer, struct delayed, timer), true);
}

void purgatory_hold(struct env *env, struct delayed *delayed, int64_t timeout_ms) {
    timer_start(env, &delayed->timer, timeout_ms, delayed_on_deadline);
}

void purgatory_expire(struct delayed *delayed) {
    if (timer_is_running(&delayed->timer)) delayed_complete(delayed, true);
}

void purgatory_check(struct purgatory_key *key) {
    /* Completing changes the keys' lists, so first find all that are ready. */
    struct list ready = {0};
    LIST_FOR_EACH (struct watch, watch, &key->watches, key_link) {
        struct delayed *delayed = watch->delayed;
        if (delayed->ready_link.list == NULL && delayed->is_ready(watch))
            list_push(&ready, &delayed->ready_link);
    }
    while (ready.count > 0) delayed_complete(LIST_FIRST(&ready, struct delayed, ready_link), false);
}
