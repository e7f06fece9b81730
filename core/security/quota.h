/* quota.h: slows down a client that produces, fetches or changes partitions faster than its quota.
 *
 * Each node keeps a meter for each user, client id or pair that has a quota. A meter holds credit
 * for up to one window of the rate. A request is served even if it overdraws the meter; its reply
 * then says how long the debt takes to pay, and its connection starts no request for that long
 * (KIP-219). */
#pragma once

#include "net/request.h"

struct security;

enum { QUOTA_METERS_MAX = 100000 }; /* Beyond it, the one that was used longest ago is dropped. */

#define QUOTA_EXCEEDED "The controller_mutation_rate is used up for now."

/* Before the handler, if the image has any quotas. Sets request->toll if one applies. */
void quota_attach(struct security *security, struct request *request);

/* For the controller, before it makes or removes partitions. False if the client is in debt and its
 * version knows THROTTLING_QUOTA_EXCEEDED (KIP-599). */
bool quota_admits_mutation(struct request *request, size_t partition_count);

void quota_free_meters(struct security *security);

void security_handle_describe_quotas(struct security *security, struct request *request);
