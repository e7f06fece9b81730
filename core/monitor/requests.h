/* requests.h: counts and times the requests of a node's servers, and writes the request log.
 * Counting a request is a few additions in a row that its API's key selects. */
#pragma once

#include "base/histogram.h"
#include "net/request.h"

struct page;

/* A request's kind is its API's key, or one of these. */
enum {
    KIND_FOLLOWER_FETCH = 128,
    KIND_QUORUM_FETCH,
    KIND_UNKNOWN, /* It could not be decoded, or is a bare token of SASL. */
    KIND_COUNT,
};

struct request_kind {
    const char *name; /* NULL until one has come. */
    uint64_t count, request_size, response_size, held_count;
    int64_t throttled_ms;
    struct histogram durations;
};

enum staged_kind {
    STAGED_PRODUCE,
    STAGED_FETCH,
    STAGED_FOLLOWER_FETCH,
    STAGED_OTHER,
    STAGED_COUNT
};

struct request_meters {
    struct request_observer broker_observer, controller_observer; /* For the two servers. */
    bool logs;                                                    /* The owner sets it. */

    /* Private. */
    struct request_kind kinds[KIND_COUNT];
    struct histogram stages[STAGED_COUNT][TRACE_STAGES];
    uint64_t refused_count, unsent_count;
};

/* Of zeroed memory. */
void request_meters_init(struct request_meters *meters);
/* It may wait. */
void request_meters_report(const struct request_meters *meters, struct page *page);

/* request_log.c: one line for a request that has just ended. Of its contents the line has only
 * names from a short list, so it shows no record, setting or credential. */
void request_log(const struct request *request, const char *kind);
