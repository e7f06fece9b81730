/* authorizer.h: whether the ACLs let someone do something, as Kafka's StandardAuthorizer decides
 * it. An entry applies if its pattern covers the resource, its principal is the subject's or
 * User:*, and its host is the subject's, a range with that in it, or *. Any that denies wins over
 * all that allow. Super users never get here. */
#pragma once

#include "config/address.h"
#include "metadata/acls.h"

#define PRINCIPAL_ANONYMOUS "User:ANONYMOUS"

/* As ACLs name it. */
static inline struct address_text host_text_of(const struct io_peer *peer) {
    return address_print_long(bytes_make(peer->address, peer->address_size));
}

struct subject {
    struct bytes principal;
    struct address_text host;
    bool may_use_unlisted; /* allow.everyone.if.no.acl.found */
};

bool acls_allow(const struct acls *acls, const struct subject *subject,
                enum acl_operation operation, enum acl_resource type, struct bytes name);

/* Whether there is any resource of the type on which the subject may do this. It looks at every
 * entry of the type. */
bool acls_allow_on_some(const struct acls *acls, const struct subject *subject,
                        enum acl_operation operation, enum acl_resource type);
