#include "security/authorizer.h"

#include "metadata/subnet.h"

/* Whoever may use or change a thing may also see it. A denial implies nothing. */
static bool entry_covers(const struct access_control_entry_record *entry,
                         enum acl_operation wanted) {
    enum acl_operation granted = (enum acl_operation)entry->operation;
    if (granted == wanted || granted == ACL_ALL) return true;
    if (entry->permission_type != ACL_ALLOW) return false;
    if (wanted == ACL_DESCRIBE_CONFIGS) return granted == ACL_ALTER_CONFIGS;
    return wanted == ACL_DESCRIBE && (granted == ACL_READ || granted == ACL_WRITE ||
                                      granted == ACL_DELETE || granted == ACL_ALTER);
}

static bool entry_applies(const struct access_control_entry_record *entry,
                          const struct subject *subject, enum acl_operation operation) {
    return entry_covers(entry, operation) &&
           (bytes_equal(entry->principal, subject->principal) ||
            bytes_equal_string(entry->principal, "User:" ACL_WILDCARD)) &&
           (bytes_equal_string(entry->host, ACL_WILDCARD) ||
            bytes_equal_string(entry->host, subject->host.text) ||
            subnet_covers(entry->host, subject->host.text));
}

struct hearing {
    const struct subject *subject;
    enum acl_operation operation;
    bool is_listed, is_allowed, is_denied;
};

/* `entries` may be NULL. */
static void hear(struct hearing *hearing, const struct list *entries) {
    if (entries == NULL) return;
    hearing->is_listed = true;
    LIST_FOR_EACH (struct acl, acl, entries, link) {
        if (!entry_applies(&acl->entry, hearing->subject, hearing->operation)) continue;
        hearing->is_allowed |= acl->entry.permission_type == ACL_ALLOW;
        hearing->is_denied |= acl->entry.permission_type == ACL_DENY;
    }
}

/* The entries that cover every name which starts with this. */
static void hear_on_prefix(struct hearing *hearing, const struct acl_index *index,
                           struct bytes prefix) {
    hear(hearing, map_get(&index->literal, bytes_of_string(ACL_WILDCARD)));
    FOR_EACH (known, index->prefix_sizes) {
        if (known->size > prefix.size) break;
        hear(hearing, map_get(&index->prefixed, bytes_make(prefix.data, known->size)));
    }
}

static bool hearing_allows(const struct hearing *hearing) {
    if (!hearing->is_listed) return hearing->subject->may_use_unlisted;
    return hearing->is_allowed && !hearing->is_denied;
}

bool acls_allow(const struct acls *acls, const struct subject *subject,
                enum acl_operation operation, enum acl_resource type, struct bytes name) {
    struct hearing hearing = {subject, operation};
    hear_on_prefix(&hearing, &acls->indexes[type], name);
    hear(&hearing, map_get(&acls->indexes[type].literal, name));
    return hearing_allows(&hearing);
}

static bool any_pattern_allows(const struct acl_index *index, const struct map *patterns,
                               struct hearing blank) {
    MAP_FOR_EACH (const struct list, entries, patterns) {
        struct hearing hearing = blank;
        hear(&hearing, entries);
        if (!hearing_allows(&hearing)) continue;
        hear_on_prefix(&hearing, index, LIST_FIRST(entries, struct acl, link)->entry.resource_name);
        if (hearing_allows(&hearing)) return true;
    }
    return false;
}

bool acls_allow_on_some(const struct acls *acls, const struct subject *subject,
                        enum acl_operation operation, enum acl_resource type) {
    const struct acl_index *index = &acls->indexes[type];
    const struct hearing blank = {subject, operation};
    /* No entry names the empty string, so it stands for the names that none mentions. */
    return acls_allow(acls, subject, operation, type, bytes_of_string("")) ||
           any_pattern_allows(index, &index->prefixed, blank) ||
           any_pattern_allows(index, &index->literal, blank);
}
