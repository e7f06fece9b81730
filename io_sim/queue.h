/* queue.h: events in order of time, and at one time in the order in which they were scheduled. */
#pragma once

#include "base/base.h"

/* Lives inside its owner, zeroed at first but for `fire`. */
struct event {
    void (*fire)(struct event *event);
    size_t place; /* In the queue, or 0. */
};

/* A binary heap whose root is entries[1]. Zeroed memory is an empty one. */
struct queue {
    struct queue_entry {
        int64_t at_us;
        uint64_t order;
        struct event *event;
    } * entries;
    size_t count, capacity;
    uint64_t next_order;
};

/* Moves the event if it is in the queue already. */
void queue_schedule(struct queue *queue, struct event *event, int64_t at_us);
/* Ignores an event that is not in the queue. */
void queue_remove(struct queue *queue, struct event *event);
struct event *queue_pop(struct queue *queue);
void queue_free(struct queue *queue);

static inline int64_t queue_next_us(const struct queue *queue) {
    return queue->count > 0 ? queue->entries[1].at_us : FOREVER;
}
