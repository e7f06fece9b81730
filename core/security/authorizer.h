/* authorizer.h: whether the ACLs let someone do something, as Kafka's StandardAuthorizer decides
 * it. An entry applies if its pattern covers the resource, its principal is the subject's or
 * User:*, and its host is the subject's or *. Any that denies wins over all that allow. Super users
 * never get here. */
#pragma once

#include "metadata/acls.h"

#define PRINCIPAL_ANONYMOUS "User:ANONYMOUS"

/* An address as Java prints it, which is how ACLs name hosts: IPv6 has all eight groups. */
struct host_text {
    char text[40];
};

struct host_text host_text_of(const struct io_peer *peer);

struct subject {
    struct bytes principal;
    struct host_text host;
    bool may_use_unlisted; /* allow.everyone.if.no.acl.found */
};

bool acls_allow(const struct acls *acls, const struct subject *subject,
                enum acl_operation operation, enum acl_resource type, struct bytes name);

/* Whether there is any resource of the type on which the subject may do this. It looks at every
 * entry of the type. */
bool acls_allow_on_some(const struct acls *acls, const struct subject *subject,
                        enum acl_operation operation, enum acl_resource type);
