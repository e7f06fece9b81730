/* screen.h: one request's way past the ACLs. Before the handler runs, the API's rule takes out of
 * the request what its client may not touch, and answers those parts in `denials`. When the handler
 * replies, the rule takes out of the response what the client may not see, and the denials are
 * added. So handlers know nothing of ACLs, except the few that choose resources themselves. */
#pragma once

#include "security/authorizer.h"
#include "security/security.h"

struct screen {
    struct security *security;
    struct request *request;
    const struct rule *rule;
    struct subject subject;
    void *denials; /* The API's response struct, with its defaults. */
    bool has_logged;
};

bool screen_may(const struct screen *screen, enum acl_operation operation, enum acl_resource type,
                struct bytes name);
/* The same for what the client has asked for by name: a request's first denial is logged. */
bool screen_allows(struct screen *screen, enum acl_operation operation, enum acl_resource type,
                   struct bytes name);

static inline bool screen_may_on_cluster(const struct screen *screen,
                                         enum acl_operation operation) {
    return screen_may(screen, operation, ACL_CLUSTER, bytes_of_string(ACL_CLUSTER_NAME));
}

static inline bool screen_allows_on_cluster(struct screen *screen, enum acl_operation operation) {
    return screen_allows(screen, operation, ACL_CLUSTER, bytes_of_string(ACL_CLUSTER_NAME));
}

/* For a topic that is given by name, or if that is null by id. An unknown id is an error too, since
 * it may be known by the time that the handler looks. */
enum kafka_error screen_topic(struct screen *screen, enum acl_operation operation,
                              struct bytes name, struct uuid id);

/* For a handler. */
static inline bool request_may(const struct request *request, enum acl_operation operation,
                               enum acl_resource type, struct bytes name) {
    return request->screen == NULL || screen_may(request->screen, operation, type, name);
}

/* Whether asking after this topic may create it. */
static inline bool request_may_create(const struct request *request, struct bytes topic) {
    return request_may(request, ACL_DESCRIBE, ACL_TOPIC, topic) &&
           (request_may(request, ACL_CREATE, ACL_TOPIC, topic) ||
            screen_may_on_cluster(request->screen, ACL_CREATE));
}
