#include "io_sim/queue.h"

#include <stdlib.h>

#include "io_sim/heap.h"

/* One wide comparison: the outcome is too random for a branch. Times are never negative. */
static inline bool entry_is_before(const struct queue_entry *a, const struct queue_entry *b) {
    return ((__uint128_t)a->at_us << 64 | a->order) < ((__uint128_t)b->at_us << 64 | b->order);
}

static inline void queue_put(struct queue *queue, size_t place, struct queue_entry entry) {
    queue->entries[place] = entry;
    entry.event->place = place;
}

/* Fills the hole at `place` with the entry, moving it up or down as needed. */
static inline void queue_settle(struct queue *queue, size_t place, struct queue_entry entry) {
    struct queue_entry *entries = queue->entries;
    for (; place > 1 && entry_is_before(&entry, &entries[place / 2]); place /= 2)
        queue_put(queue, place, entries[place / 2]);
    for (size_t count = queue->count, child; (child = 2 * place) <= count; place = child) {
        if (child < count) child += entry_is_before(&entries[child + 1], &entries[child]);
        if (!entry_is_before(&entries[child], &entry)) break;
        queue_put(queue, place, entries[child]);
    }
    queue_put(queue, place, entry);
}

void queue_schedule(struct queue *queue, struct event *event, int64_t at_us) {
    if (queue->count + 2 > queue->capacity)
        queue->entries = must_reserve(queue->entries, &queue->capacity, queue->count + 2,
                                      sizeof *queue->entries);
    size_t place = event->place != 0 ? event->place : ++queue->count;
    queue_settle(queue, place, (struct queue_entry){at_us, queue->next_order++, event});
}

void queue_remove(struct queue *queue, struct event *event) {
    size_t place = event->place;
    if (place == 0) return;
    event->place = 0;
    size_t last = queue->count--;
    if (place != last) queue_settle(queue, place, queue->entries[last]);
}

struct event *queue_pop(struct queue *queue) {
    assert(queue->count > 0);
    struct event *event = queue->entries[1].event;
    queue_remove(queue, event);
    return event;
}

void queue_free(struct queue *queue) {
    free(queue->entries);
    *queue = (struct queue){0};
}
