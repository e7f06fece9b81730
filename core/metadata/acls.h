/* acls.h: the access control entries of the image. The numbers in these enums are the protocol's.
 * Every stored entry is one that acl_problem accepts. */
#pragma once

#include "metadata/image.h"
#include "protocol/messages/security_records.h"

enum acl_resource {
    ACL_ANY_RESOURCE = 1,
    ACL_TOPIC,
    ACL_GROUP,
    ACL_CLUSTER,
    ACL_TRANSACTIONAL_ID,
    ACL_DELEGATION_TOKEN,
    ACL_USER,
};

enum acl_pattern { ACL_ANY_PATTERN = 1, ACL_MATCH, ACL_LITERAL, ACL_PREFIXED };
enum acl_permission { ACL_ANY_PERMISSION = 1, ACL_DENY, ACL_ALLOW };

enum acl_operation {
    ACL_ANY_OPERATION = 1,
    ACL_ALL,
    ACL_READ,
    ACL_WRITE,
    ACL_CREATE,
    ACL_DELETE,
    ACL_ALTER,
    ACL_DESCRIBE,
    ACL_CLUSTER_ACTION,
    ACL_DESCRIBE_CONFIGS,
    ACL_ALTER_CONFIGS,
    ACL_IDEMPOTENT_WRITE,
    ACL_CREATE_TOKENS,
    ACL_DESCRIBE_TOKENS,
    ACL_TWO_PHASE_COMMIT,
};

#define ACL_CLUSTER_NAME "kafka-cluster"
#define ACL_WILDCARD "*"

struct acl {
    struct access_control_entry_record entry;
    struct list_link link; /* In the list of its pattern. */
    uint8_t text[];        /* What the entry's views point to. */
};

struct acl_prefix_size {
    size_t size, uses;
};

/* The entries for one type of resource. */
struct acl_index {
    struct map literal, prefixed; /* A `struct list` of entries, by name. */
    /* The lengths that prefixes have, in ascending order, so that a lookup tries only those. */
    ARRAY(struct acl_prefix_size) prefix_sizes;
};

struct acls {
    struct map by_id; /* struct acl, in order of creation. */
    struct acl_index indexes[ACL_USER + 1];
};

/* NULL if the entry may be stored, or else a sentence for the client. */
const char *acl_problem(const struct access_control_entry_record *entry);

/* A filter has the shape of an entry. Null views and the ANY values match everything. */
bool acl_filter_is_valid(const struct access_control_entry_record *filter);
bool acl_filter_matches(const struct access_control_entry_record *filter,
                        const struct access_control_entry_record *entry);

/* The entries with exactly this one's resource type, pattern type and name, or NULL. */
const struct list *acls_of_pattern(const struct acls *acls,
                                   const struct access_control_entry_record *entry);

/* "Write", "Topic" and so on, for the log. */
const char *acl_operation_name(enum acl_operation operation);
const char *acl_resource_name(enum acl_resource resource);
