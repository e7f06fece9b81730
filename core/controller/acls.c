/* acls.c: CreateAcls and DeleteAcls. */
#include "controller/state.h"

#include "metadata/acls.h"
#include "metadata/features.h"
#include "metadata/subnet.h"
#include "protocol/messages/create_acls.h"
#include "protocol/messages/delete_acls.h"

enum {
    ACLS_MAX = 1000000,
    ACLS_PER_REQUEST_MAX = 10000, /* Made, or matched for deletion; as in Kafka. */
    /* One request may hold each of its filters against each entry only so often. */
    COMPARISONS_MAX = 50 * 1000 * 1000,
};

static const char no_authorizer[] = "The controller has no authorizer.class.name.";

static struct bytes message_for(enum kafka_error error) {
    return bytes_of_string(error == KAFKA_SECURITY_DISABLED  ? no_authorizer
                           : error == KAFKA_POLICY_VIOLATION ? "That is too many ACLs at once."
                                                             : NULL);
}

static void acl_log(struct env *env, const char *verb,
                    const struct access_control_entry_record *entry) {
    log_info(env, "%s the ACL that %s %.*s at %.*s %s on %s %.*s%s.", verb,
             entry->permission_type == ACL_ALLOW ? "allows" : "denies", BYTES_ARG(entry->principal),
             BYTES_ARG(entry->host), acl_operation_name((enum acl_operation)entry->operation),
             acl_resource_name((enum acl_resource)entry->resource_type),
             BYTES_ARG(entry->resource_name), entry->pattern_type == ACL_PREFIXED ? "..." : "");
}

/* CreateAcls */

const void *controller_fail_create_acls(struct request *request, enum kafka_error error) {
    const struct create_acls_request *body = request->body;
    struct create_acls_response *response = ARENA_NEW(&request->arena, struct create_acls_response);
    for (size_t i = 0; i < body->creations.count; i++)
        *ARENA_PUSH(&request->arena, response->results) =
            (struct create_acls_response_result){(int16_t)error, message_for(error)};
    return response;
}

static bool acl_exists(const struct image *image, const struct access_control_entry_record *entry) {
    const struct list *entries = acls_of_pattern(image->acls, entry);
    if (entries == NULL) return false;
    LIST_FOR_EACH (struct acl, acl, entries, link)
        if (acl_filter_matches(entry, &acl->entry)) return true;
    return false;
}

/* `made` holds the entries of this request, which the image lacks until the next flush. */
static struct refusal create(struct controller *controller,
                             const struct create_acls_request_creation *wish, struct map *made) {
    struct access_control_entry_record entry = {.resource_type = wish->resource_type,
                                                .resource_name = wish->resource_name,
                                                .pattern_type = wish->resource_pattern_type,
                                                .principal = wish->principal,
                                                .host = wish->host,
                                                .operation = wish->operation,
                                                .permission_type = wish->permission_type};
    const char *problem = acl_problem(&entry);
    if (problem == NULL && entry.resource_type == ACL_CLUSTER &&
        !bytes_equal_string(entry.resource_name, ACL_CLUSTER_NAME))
        problem = "The cluster's only name is " ACL_CLUSTER_NAME ".";
    if (problem != NULL) return (struct refusal){KAFKA_INVALID_REQUEST, problem};
    struct subnet subnet;
    if (subnet_is_meant(entry.host) && controller->image->metadata_level < METADATA_CIDR_ACLS)
        return (struct refusal){KAFKA_UNSUPPORTED_VERSION,
                                "A range of hosts needs metadata.version 4.4-IV1 or later."};
    if (subnet_is_meant(entry.host) && !subnet_parse(entry.host, &subnet))
        return (struct refusal){KAFKA_INVALID_REQUEST,
                                "A range of hosts must be like 10.0.0.0/8 or 2001:db8::/32."};
    if (acl_exists(controller->image, &entry)) return (struct refusal){KAFKA_NONE};
    if (map_count(&controller->image->acls->by_id) >= ACLS_MAX)
        return (struct refusal){KAFKA_POLICY_VIOLATION, "The cluster has too many ACLs."};

    struct writer key = {.env = controller->env};
    message_encode(&access_control_entry_record_schema, 0, &entry, &key);
    bool is_repeated = map_put(made, writer_bytes(&key), controller) != NULL;
    writer_free(&key);
    if (is_repeated) return (struct refusal){KAFKA_NONE};

    entry.id = uuid_random(controller->env);
    journal_write(controller, &access_control_entry_record_schema, &entry);
    journal_flush_if_full(controller);
    acl_log(controller->env, "Adding", &entry);
    return (struct refusal){KAFKA_NONE};
}

static const void *decide_creation(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct create_acls_request *body = request->body;
    if (!controller->config->has_authorizer)
        return controller_fail_create_acls(request, KAFKA_SECURITY_DISABLED);
    if (body->creations.count > ACLS_PER_REQUEST_MAX)
        return controller_fail_create_acls(request, KAFKA_POLICY_VIOLATION);

    struct create_acls_response *response = ARENA_NEW(&request->arena, struct create_acls_response);
    struct map made = {.env = controller->env};
    FOR_EACH (wish, body->creations) {
        struct refusal refusal = create(controller, wish, &made);
        *ARENA_PUSH(&request->arena, response->results) = (struct create_acls_response_result){
            (int16_t)refusal.error, bytes_of_string(refusal.reason)};
    }
    map_free(&made);
    return response;
}

void controller_handle_create_acls(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide_creation, controller_fail_create_acls};
    controller_submit(controller, request, &handler, 0);
}

/* DeleteAcls */

const void *controller_fail_delete_acls(struct request *request, enum kafka_error error) {
    const struct delete_acls_request *body = request->body;
    struct delete_acls_response *response = ARENA_NEW(&request->arena, struct delete_acls_response);
    for (size_t i = 0; i < body->filters.count; i++)
        *ARENA_PUSH(&request->arena, response->filter_results) =
            (struct delete_acls_response_result){(int16_t)error, message_for(error)};
    return response;
}

/* All filters are held against the entries as they were, and only then is any removed. */
struct deletion {
    struct arena *arena;
    struct map doomed; /* struct acl, by id. */
    size_t match_count, comparisons;
};

static bool deletion_is_too_large(const struct deletion *deletion) {
    return deletion->match_count > ACLS_PER_REQUEST_MAX || deletion->comparisons > COMPARISONS_MAX;
}

static void deletion_try(struct deletion *deletion,
                         const struct access_control_entry_record *filter, struct acl *acl,
                         struct delete_acls_response_result *result) {
    const struct access_control_entry_record *entry = &acl->entry;
    deletion->comparisons++;
    if (deletion_is_too_large(deletion) || !acl_filter_matches(filter, entry)) return;
    deletion->match_count++;
    map_put(&deletion->doomed, BYTES_OF(entry->id), acl);
    struct delete_acls_response_acl match = {
        .resource_type = entry->resource_type,
        .resource_name = arena_copy(deletion->arena, entry->resource_name),
        .pattern_type = entry->pattern_type,
        .principal = arena_copy(deletion->arena, entry->principal),
        .host = arena_copy(deletion->arena, entry->host),
        .operation = entry->operation,
        .permission_type = entry->permission_type};
    *ARENA_PUSH(deletion->arena, result->matching_acls) = match;
}

static void deletion_match(struct deletion *deletion, const struct acls *acls,
                           const struct delete_acls_request_filter *asked,
                           struct delete_acls_response_result *result) {
    const struct access_control_entry_record filter = {.resource_type = asked->resource_type_filter,
                                                       .resource_name = asked->resource_name_filter,
                                                       .pattern_type = asked->pattern_type_filter,
                                                       .principal = asked->principal_filter,
                                                       .host = asked->host_filter,
                                                       .operation = asked->operation,
                                                       .permission_type = asked->permission_type};
    if (!acl_filter_is_valid(&filter)) {
        result->error_code = KAFKA_INVALID_REQUEST;
        result->error_message = bytes_of_string("The filter has a value that is unknown.");
    } else if (filter.resource_type == ACL_ANY_RESOURCE || filter.pattern_type < ACL_LITERAL ||
               filter.resource_name.data == NULL) {
        MAP_FOR_EACH (struct acl, acl, &acls->by_id) deletion_try(deletion, &filter, acl, result);
    } else if (acls_of_pattern(acls, &filter) != NULL) {
        LIST_FOR_EACH (struct acl, acl, acls_of_pattern(acls, &filter), link)
            deletion_try(deletion, &filter, acl, result);
    }
}

static const void *decide_deletion(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct delete_acls_request *body = request->body;
    if (!controller->config->has_authorizer)
        return controller_fail_delete_acls(request, KAFKA_SECURITY_DISABLED);

    struct delete_acls_response *response = ARENA_NEW(&request->arena, struct delete_acls_response);
    struct deletion deletion = {&request->arena, {.env = controller->env}};
    FOR_EACH (filter, body->filters)
        if (!deletion_is_too_large(&deletion))
            deletion_match(&deletion, controller->image->acls, filter,
                           ARENA_PUSH(&request->arena, response->filter_results));
    if (deletion_is_too_large(&deletion)) map_free(&deletion.doomed);
    MAP_FOR_EACH (const struct acl, acl, &deletion.doomed) {
        journal_write(controller, &remove_access_control_entry_record_schema,
                      &(struct remove_access_control_entry_record){acl->entry.id});
        acl_log(controller->env, "Removing", &acl->entry);
    }
    map_free(&deletion.doomed);
    return deletion_is_too_large(&deletion)
               ? controller_fail_delete_acls(request, KAFKA_POLICY_VIOLATION)
               : response;
}

void controller_handle_delete_acls(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide_deletion, controller_fail_delete_acls};
    controller_submit(controller, request, &handler, 0);
}
