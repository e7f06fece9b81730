#include "coordinator/group/assignor.h"

#include "base/sort.h"

/* Equal subscriptions take one pass. Unequal ones can hand a surplus along a chain of members. */
enum { BALANCING_PASSES_MAX = 16 };

void assign_range(struct assignor_topic_array *topics) {
    FOR_EACH (topic, *topics) {
        size_t share = topic->owners.count / topic->subscribers.count;
        size_t extra = topic->owners.count % topic->subscribers.count;
        int32_t *owner = topic->owners.items;
        for (size_t i = 0; i < topic->subscribers.count; i++)
            for (size_t left = share + (i < extra); left > 0; left--)
                *owner++ = topic->subscribers.items[i];
    }
}

/* Goes round a topic's subscribers, stopping at those with the least load. While it is in use no
 * load may fall below `least`. */
struct rota {
    const struct int32_array *subscribers;
    const size_t *loads;
    size_t least, next;
};

static struct rota rota_make(const struct assignor_topic *topic, const size_t *loads) {
    struct rota rota = {.subscribers = &topic->subscribers, .loads = loads, .least = SIZE_MAX};
    FOR_EACH (member, topic->subscribers) rota.least = MIN(rota.least, loads[*member]);
    return rota;
}

static int32_t rota_lightest(struct rota *rota) {
    while (rota->loads[rota->subscribers->items[rota->next]] > rota->least) {
        if (++rota->next < rota->subscribers->count) continue;
        rota->next = 0;
        rota->least++;
    }
    return rota->subscribers->items[rota->next];
}

static void topic_fill(struct assignor_topic *topic, size_t *loads) {
    struct rota rota = rota_make(topic, loads);
    FOR_EACH (owner, topic->owners) {
        if (*owner != NO_OWNER) continue;
        *owner = rota_lightest(&rota);
        loads[*owner]++;
    }
}

/* Makes each move that narrows a gap, taking only from members that have more than `spared_load`.
 */
static bool topic_balance(struct assignor_topic *topic, size_t *loads, size_t spared_load) {
    struct rota rota = rota_make(topic, loads);
    bool moved = false;
    for (size_t i = topic->owners.count; i-- > 0;) {
        int32_t *owner = &topic->owners.items[i], lightest = rota_lightest(&rota);
        if (loads[*owner] <= MAX(spared_load, loads[lightest] + 1)) continue;
        loads[*owner]--;
        loads[lightest]++;
        *owner = lightest;
        moved = true;
    }
    return moved;
}

/* A topic with few subscribers has the least choice, so it chooses first. */
static int topic_compare(const void *left, const void *right) {
    const struct assignor_topic *a = left, *b = right;
    if (a->subscribers.count != b->subscribers.count)
        return a->subscribers.count < b->subscribers.count ? -1 : 1;
    return memcmp(&a->id, &b->id, sizeof a->id);
}

void assign_uniform(struct assignor_topic_array *topics, size_t member_count, size_t *loads) {
    if (topics->count == 0) return;
    ARRAY_SORT(*topics, topic_compare);
    size_t total = 0;
    FOR_EACH (topic, *topics) {
        total += topic->owners.count;
        FOR_EACH (owner, topic->owners)
            if (*owner != NO_OWNER) loads[*owner]++;
    }
    FOR_EACH (topic, *topics) topic_fill(topic, loads);

    /* The overloaded give first, so that nobody gives a partition away only to get another. */
    FOR_EACH (topic, *topics) topic_balance(topic, loads, total / member_count + 1);
    bool moved = true;
    for (int pass = 0; moved && pass < BALANCING_PASSES_MAX; pass++) {
        moved = false;
        FOR_EACH (topic, *topics) moved |= topic_balance(topic, loads, 0);
    }
}
