/* api.h: the table of APIs. Dispatch, the answer to ApiVersions and the fuzzers all read it. */
#pragma once

#include "net/request.h"
#include "protocol/errors.h"

struct controller;
struct coordinator;
struct node;
struct raft;
struct replicas;
struct security;
struct txn_coordinator;

/* Handlers live with their subject. At most one of these is set; none means "not served here". */
struct api_handler {
    void (*node)(struct node *node, struct request *request);
    void (*replicas)(struct replicas *replicas, struct request *request);
    void (*groups)(struct coordinator *coordinator, struct request *request);
    void (*transactions)(struct txn_coordinator *coordinator, struct request *request);
    void (*raft)(struct raft *raft, struct request *request);
    void (*controller)(struct controller *controller, struct request *request);
    void (*security)(struct security *security, struct request *request);
};

/* Each API also needs a rule in security/rules_*.c. */
struct api {
    const struct api_schema *schema;
    struct api_handler on_broker, on_controller; /* By the kind of listener. */
    int16_t unstable_from;                       /* If set, the first version that is not served. */
    /* Set if brokers forward it: the response for when no controller answers, in the request's
     * arena. */
    const void *(*fail)(struct request *request, enum kafka_error error);
    /* The metadata.version below which a broker does not offer the newest version: it would mean
     * nothing yet, or might be forwarded to a controller that lacks it. */
    int16_t newest_since;
    /* The oldest version that a controller of Kafka 4 takes. An older request is sent on as that.
     */
    int16_t forwarded_from;
};

extern const struct api apis[];
extern const size_t api_count;

/* The row of a request that has been decoded. */
const struct api *api_of(const struct request *request);
bool api_handler_is_set(const struct api_handler *handler);
int16_t api_version_max(const struct api *api);

struct service api_broker_service(struct node *node);
/* For what a broker asks of itself, to which no ACL or quota applies. */
struct service api_own_service(struct node *node);
struct service api_controller_service(struct node *node);
/* What an Envelope may carry: the APIs that brokers forward. */
struct service api_forwarded_service(struct node *node);
