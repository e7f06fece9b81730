/* quota.h: slows down a client that produces, fetches, connects, changes partitions or takes the
 * node's time faster than its quota.
 *
 * Each node keeps a meter for each user, client id, pair or address that has a quota. A meter holds
 * credit for up to one window of the rate. A request is served even if it overdraws the meter; its
 * reply then says how long the debt takes to pay, and its connection starts no request for that
 * long (KIP-219). */
#pragma once

#include "net/request.h"

struct config;
struct security;

enum { QUOTA_METERS_MAX = 100000 }; /* Beyond it, the one that was used longest ago is dropped. */

#define QUOTA_EXCEEDED "The controller_mutation_rate is used up for now."

/* Of all quotas but the controller's. */
int64_t quota_window_ms(const struct config *config);

/* Counts a new connection. If its address is over its quota, this counts nothing and gives the
 * time until it is not. An address has one meter for each `tally`. */
int64_t quota_admit_connection(struct security *security, const struct io_peer *peer, int tally);

/* Before the screen and the handler, if the image has any quotas. Sets request->toll and
 * request->amend if one applies. False if it has ended the request. */
bool quota_attach(struct security *security, struct request *request, bool on_controller);
/* Whoever replaces that `amend` ends by calling this. */
const void *quota_amend(struct request *request, const void *response);

/* Work on a request's behalf, within one callback, which counts against its request_percentage.
 * The request may end during it. `earlier_ns` adds what a job has done on another thread. */
struct stint {
    struct meter *meter; /* NULL if there is no such quota. */
    struct env *env;
    int64_t began_ns;
};

struct stint stint_begin_timed(const struct request *request, uint64_t earlier_ns);
void stint_end_timed(struct stint stint);

static inline struct stint stint_begin(const struct request *request, uint64_t earlier_ns) {
    return request->toll != NULL ? stint_begin_timed(request, earlier_ns) : (struct stint){0};
}

static inline void stint_end(struct stint stint) {
    if (stint.meter != NULL) stint_end_timed(stint);
}

/* For the controller, before it makes or removes partitions. False if the client is in debt and its
 * version knows THROTTLING_QUOTA_EXCEEDED (KIP-599). */
bool quota_admits_mutation(struct request *request, size_t partition_count);

void quota_free_meters(struct security *security);

void security_handle_describe_quotas(struct security *security, struct request *request);
