/* DescribeAcls and DescribeUserScramCredentials, from the committed image. */
#include "metadata/acls.h"
#include "metadata/users.h"
#include "protocol/messages/describe_acls.h"
#include "protocol/messages/describe_user_scram_credentials.h"
#include "security/security.h"

static void acls_list(const struct map *patterns, const struct access_control_entry_record *filter,
                      struct arena *arena, struct describe_acls_response *response) {
    MAP_FOR_EACH (const struct list, entries, patterns) {
        struct describe_acls_response_resource *resource = NULL;
        LIST_FOR_EACH (struct acl, acl, entries, link) {
            const struct access_control_entry_record *entry = &acl->entry;
            if (!acl_filter_matches(filter, entry)) continue;
            if (resource == NULL) {
                resource = ARENA_PUSH(arena, response->resources);
                *resource = (struct describe_acls_response_resource){
                    entry->resource_type, entry->resource_name, entry->pattern_type};
            }
            *ARENA_PUSH(arena, resource->acls) = (struct describe_acls_response_acl){
                entry->principal, entry->host, entry->operation, entry->permission_type};
        }
    }
}

void security_handle_describe_acls(struct security *security, struct request *request) {
    const struct describe_acls_request *body = request->body;
    const struct access_control_entry_record filter = {.resource_type = body->resource_type_filter,
                                                       .resource_name = body->resource_name_filter,
                                                       .pattern_type = body->pattern_type_filter,
                                                       .principal = body->principal_filter,
                                                       .host = body->host_filter,
                                                       .operation = body->operation,
                                                       .permission_type = body->permission_type};
    struct describe_acls_response response = {0};
    if (!security->config->has_authorizer) {
        response.error_code = KAFKA_SECURITY_DISABLED;
        response.error_message = bytes_of_string("This node has no authorizer.class.name.");
    } else if (!acl_filter_is_valid(&filter)) {
        response.error_code = KAFKA_INVALID_REQUEST;
        response.error_message = bytes_of_string("The filter has a value that is unknown.");
    } else {
        const struct acls *acls = (*security->image)->acls;
        for (size_t i = ACL_TOPIC; i < COUNT_OF(acls->indexes); i++) {
            acls_list(&acls->indexes[i].literal, &filter, &request->arena, &response);
            acls_list(&acls->indexes[i].prefixed, &filter, &request->arena, &response);
        }
    }
    request_reply(request, &response);
}

static void user_describe(const struct image_user *user, struct arena *arena,
                          struct describe_user_scram_credentials_response_result *result) {
    for (size_t i = 0; i < MECHANISM_COUNT; i++) {
        const struct user_scram_credential_record *record = &user->credentials[i].record;
        if (record->mechanism == 0) continue;
        result->user = record->name;
        *ARENA_PUSH(arena, result->credential_infos) =
            (struct describe_user_scram_credentials_response_info){record->mechanism,
                                                                   record->iterations};
    }
}

void security_handle_describe_users(struct security *security, struct request *request) {
    const struct describe_user_scram_credentials_request *body = request->body;
    const struct map *users = &(*security->image)->users;
    struct arena *arena = &request->arena;
    struct describe_user_scram_credentials_response response = {0};
    if (body->users.count == 0) {
        MAP_FOR_EACH (const struct image_user, user, users)
            user_describe(user, arena, ARENA_PUSH(arena, response.results));
    } else {
        ARENA_RESERVE(arena, response.results, body->users.count);
    }

    struct map seen = {.env = request->env};
    FOR_EACH (asked, body->users) {
        struct describe_user_scram_credentials_response_result *result =
            map_get(&seen, asked->name);
        if (result != NULL) {
            *result = (struct describe_user_scram_credentials_response_result){
                asked->name, KAFKA_DUPLICATE_RESOURCE,
                bytes_of_string("The request names this user twice.")};
            continue;
        }
        result = ARENA_PUSH(arena, response.results);
        map_put(&seen, asked->name, result);
        const struct image_user *user = map_get(users, asked->name);
        if (user != NULL)
            user_describe(user, arena, result);
        else
            *result = (struct describe_user_scram_credentials_response_result){
                asked->name, KAFKA_RESOURCE_NOT_FOUND,
                bytes_of_string("This user has no SCRAM credentials.")};
    }
    map_free(&seen);
    request_reply(request, &response);
}
