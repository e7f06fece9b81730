/* old_fetch.h: the records of Fetch 0 to 3, which are read into memory and converted in a job,
 * where later versions get ranges of files.
 *
 * The memory is bounded twice. A reply stops growing at OLD_FETCH_WORK_MAX. And a fetch waits for
 * its turn while OLD_FETCH_TURNS_MAX others are being converted, or while the replies that clients
 * have yet to take amount to OLD_FETCH_UNSENT_SIZE_MAX. */
#pragma once

#include "base/task.h"
#include "net/request.h"
#include "replica/fetch_session.h"

enum {
    BATCH_FETCH_VERSION = 4, /* The first that takes batches. */
    OLD_FETCH_WORK_MAX = 8 * MIB,
    OLD_FETCH_TURNS_MAX = 4,
    OLD_FETCH_UNSENT_SIZE_MAX = 64 * MIB,
    /* A reply that keeps others waiting, and is older than this, loses its connection. */
    OLD_FETCH_UNSENT_MS_MAX = 5000,
};

struct replicas;

/* What all the old fetches of a node share. Zeroed memory is a valid one. */
struct old_fetches {
    size_t turns, unsent_size;
    struct list unsent; /* The oldest first. */
    struct signal eased;
};

/* One turn. */
struct old_fetch {
    struct replicas *replicas;
    struct request *request;
    size_t size, work; /* Of the messages so far, and as in struct down_conversion. */
    bool has_passed;   /* A partition has moved past batches that gave no message. */
};

/* Waits for a turn, unless the task is cancelled. */
struct old_fetch old_fetch_begin(struct task *task, struct replicas *replicas,
                                 struct request *request);

static inline bool old_fetch_has_room(const struct old_fetch *turn) {
    return turn->work < OLD_FETCH_WORK_MAX;
}

/* Replaces the answer's range, which was read with no wait since, by messages in the request's
 * arena or by an error. True if the range held nothing for an old client, such as only markers:
 * then read again from `*passed_end`, which it has raised. */
bool old_fetch_convert(struct task *task, struct old_fetch *turn, const struct fetch_target *target,
                       struct fetch_response_partition *answer, int64_t *passed_end);

/* If the turn gave any messages, the reply must follow with no wait. */
void old_fetch_end(struct old_fetch *turn);
