#include "metadata/acls.h"

#include "metadata/parts.h"

const char *acl_operation_name(enum acl_operation operation) {
    static const char *const names[] = {"Unknown",
                                        "Any",
                                        "All",
                                        "Read",
                                        "Write",
                                        "Create",
                                        "Delete",
                                        "Alter",
                                        "Describe",
                                        "ClusterAction",
                                        "DescribeConfigs",
                                        "AlterConfigs",
                                        "IdempotentWrite",
                                        "CreateTokens",
                                        "DescribeTokens",
                                        "TwoPhaseCommit"};
    return names[(size_t)operation < COUNT_OF(names) ? operation : 0];
}

const char *acl_resource_name(enum acl_resource resource) {
    static const char *const names[] = {"Unknown",         "Any",     "Topic",
                                        "Group",           "Cluster", "TransactionalId",
                                        "DelegationToken", "User"};
    return names[(size_t)resource < COUNT_OF(names) ? resource : 0];
}

const char *acl_problem(const struct access_control_entry_record *entry) {
    if (entry->resource_type < ACL_TOPIC || entry->resource_type > ACL_USER)
        return "The resource type is not one that an ACL can have.";
    if (entry->pattern_type != ACL_LITERAL && entry->pattern_type != ACL_PREFIXED)
        return "The pattern type must be literal or prefixed.";
    if (entry->operation < ACL_ALL || entry->operation > ACL_TWO_PHASE_COMMIT)
        return "The operation is not one that an ACL can have.";
    if (entry->permission_type != ACL_DENY && entry->permission_type != ACL_ALLOW)
        return "The permission must be allow or deny.";
    if (entry->resource_name.size == 0) return "The resource name is empty.";
    if (entry->principal.size == 0 ||
        memchr(entry->principal.data, ':', entry->principal.size) == NULL)
        return "The principal must be like User:name.";
    return NULL;
}

/* Filters */

bool acl_filter_is_valid(const struct access_control_entry_record *filter) {
    return filter->resource_type >= ACL_ANY_RESOURCE && filter->resource_type <= ACL_USER &&
           filter->pattern_type >= ACL_ANY_PATTERN && filter->pattern_type <= ACL_PREFIXED &&
           filter->operation >= ACL_ANY_OPERATION && filter->operation <= ACL_TWO_PHASE_COMMIT &&
           filter->permission_type >= ACL_ANY_PERMISSION && filter->permission_type <= ACL_ALLOW;
}

static bool text_matches(struct bytes wanted, struct bytes text) {
    return wanted.data == NULL || bytes_equal(wanted, text);
}

static bool pattern_matches(const struct access_control_entry_record *filter,
                            const struct access_control_entry_record *entry) {
    struct bytes wanted = filter->resource_name, name = entry->resource_name;
    if (filter->pattern_type != ACL_MATCH)
        return (filter->pattern_type == ACL_ANY_PATTERN ||
                filter->pattern_type == entry->pattern_type) &&
               text_matches(wanted, name);
    if (entry->pattern_type == ACL_PREFIXED) wanted.size = MIN(wanted.size, name.size);
    return text_matches(wanted, name) ||
           (entry->pattern_type == ACL_LITERAL && bytes_equal_string(name, ACL_WILDCARD));
}

bool acl_filter_matches(const struct access_control_entry_record *filter,
                        const struct access_control_entry_record *entry) {
    return (filter->resource_type == ACL_ANY_RESOURCE ||
            filter->resource_type == entry->resource_type) &&
           (filter->operation == ACL_ANY_OPERATION || filter->operation == entry->operation) &&
           (filter->permission_type == ACL_ANY_PERMISSION ||
            filter->permission_type == entry->permission_type) &&
           pattern_matches(filter, entry) && text_matches(filter->principal, entry->principal) &&
           text_matches(filter->host, entry->host);
}

/* The store */

const struct list *acls_of_pattern(const struct acls *acls,
                                   const struct access_control_entry_record *entry) {
    const struct acl_index *index = &acls->indexes[entry->resource_type];
    return map_get(entry->pattern_type == ACL_LITERAL ? &index->literal : &index->prefixed,
                   entry->resource_name);
}

/* The place of this size, or where it would go. */
static size_t prefix_size_place(const struct acl_index *index, size_t size) {
    size_t place = 0;
    while (place < index->prefix_sizes.count && index->prefix_sizes.items[place].size < size)
        place++;
    return place;
}

static void prefix_size_use(struct env *env, struct acl_index *index, size_t size) {
    size_t place = prefix_size_place(index, size), later = index->prefix_sizes.count - place;
    if (later == 0 || index->prefix_sizes.items[place].size != size) {
        (void)ARRAY_PUSH(env, index->prefix_sizes);
        struct acl_prefix_size *slot = &index->prefix_sizes.items[place];
        memmove(slot + 1, slot, later * sizeof *slot);
        *slot = (struct acl_prefix_size){size};
    }
    index->prefix_sizes.items[place].uses++;
}

static void view_move(struct bytes *view, uint8_t **next) {
    if (view->size > 0) memcpy(*next, view->data, view->size);
    view->data = *next;
    *next += view->size;
}

void acls_init(struct image *image) {
    struct acls *acls = image->acls = MEMORY_NEW(image->env, struct acls);
    acls->by_id.env = image->env;
    for (size_t i = 0; i < COUNT_OF(acls->indexes); i++)
        acls->indexes[i].literal.env = acls->indexes[i].prefixed.env = image->env;
}

enum status acls_add(struct image *image, const struct access_control_entry_record *entry) {
    struct acls *acls = image->acls;
    if (acl_problem(entry) != NULL || map_get(&acls->by_id, BYTES_OF(entry->id)) != NULL)
        return STATUS_MALFORMED;
    struct acl *acl = memory_zeroed(image->env, sizeof *acl + entry->resource_name.size +
                                                    entry->principal.size + entry->host.size);
    acl->entry = *entry;
    uint8_t *next = acl->text;
    view_move(&acl->entry.resource_name, &next);
    view_move(&acl->entry.principal, &next);
    view_move(&acl->entry.host, &next);
    map_put(&acls->by_id, BYTES_OF(entry->id), acl);

    struct acl_index *index = &acls->indexes[entry->resource_type];
    struct map *lists = entry->pattern_type == ACL_LITERAL ? &index->literal : &index->prefixed;
    struct list *list = map_get(lists, entry->resource_name);
    if (list == NULL) {
        list = MEMORY_NEW(image->env, struct list);
        map_put(lists, entry->resource_name, list);
    }
    list_push(list, &acl->link);
    if (lists == &index->prefixed) prefix_size_use(image->env, index, entry->resource_name.size);
    return STATUS_OK;
}

enum status acls_remove(struct image *image, struct uuid id) {
    struct acl *acl = map_remove(&image->acls->by_id, BYTES_OF(id));
    if (acl == NULL) return STATUS_MALFORMED;
    struct bytes name = acl->entry.resource_name;
    struct acl_index *index = &image->acls->indexes[acl->entry.resource_type];
    bool is_literal = acl->entry.pattern_type == ACL_LITERAL;
    const struct list *list = acl->link.list;
    list_remove(&acl->link);
    if (list->count == 0)
        memory_free(image->env, map_remove(is_literal ? &index->literal : &index->prefixed, name));
    if (!is_literal) {
        size_t place = prefix_size_place(index, name.size);
        if (--index->prefix_sizes.items[place].uses == 0)
            ARRAY_REMOVE(index->prefix_sizes, place, 1);
    }
    memory_free(image->env, acl);
    return STATUS_OK;
}

void acls_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct acl, acl, &image->acls->by_id)
        image_emit(output, &access_control_entry_record_schema, &acl->entry);
}

void acls_free(struct image *image) {
    struct acls *acls = image->acls;
    MAP_FOR_EACH (const struct acl, acl, &acls->by_id) acls_remove(image, acl->entry.id);
    map_free(&acls->by_id);
    for (size_t i = 0; i < COUNT_OF(acls->indexes); i++) {
        map_free(&acls->indexes[i].literal);
        map_free(&acls->indexes[i].prefixed);
        ARRAY_FREE(image->env, acls->indexes[i].prefix_sizes);
    }
    memory_free(image->env, acls);
}
