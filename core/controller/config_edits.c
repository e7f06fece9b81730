#include "controller/config_edits.h"

#include "base/map.h"
#include "protocol/messages/alter_configs.h"

#include <stdio.h>

/* In one request. Together they bound the messages in its reply. */
enum { RESOURCES_MAX = 10000, MESSAGE_SIZE_MAX = LOG_LINE_MAX };

bool config_edit_refuse(struct config_edit *edit, struct arena *arena, enum kafka_error error,
                        const char *format, ...) {
    char text[MESSAGE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    edit->error = (int16_t)error;
    edit->message = arena_copy(arena, bytes_of_string(text));
    return false;
}

static struct bytes resource_key(int8_t type, struct bytes name, struct arena *arena) {
    uint8_t *key = arena_allocate(arena, 1 + name.size);
    key[0] = (uint8_t)type;
    if (name.size > 0) memcpy(key + 1, name.data, name.size);
    return bytes_make(key, 1 + name.size);
}

static void check_changes(struct config_edit *edit, struct arena *arena) {
    struct map names = {.env = arena->env};
    FOR_EACH (change, edit->changes) {
        const char *problem = NULL;
        if (map_put(&names, change->name, change) != NULL)
            problem = "is named twice";
        else if (change->config_operation < EDIT_SET || change->config_operation > EDIT_SUBTRACT)
            problem = "has an unknown operation";
        else if (change->config_operation != EDIT_DELETE && change->value.data == NULL)
            problem = "has a null value";
        if (problem == NULL) continue;
        config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST, "%.*s %s.", BYTES_ARG(change->name),
                           problem);
        break;
    }
    map_free(&names);
}

static void check_edits(struct config_edits *edits, struct arena *arena) {
    if (edits->count > RESOURCES_MAX) {
        FOR_EACH (edit, *edits) edit->error = KAFKA_POLICY_VIOLATION;
        return;
    }
    struct map resources = {.env = arena->env};
    FOR_EACH (edit, *edits) {
        check_changes(edit, arena);
        struct config_edit *twin =
            map_put(&resources, resource_key(edit->type, edit->name, arena), edit);
        if (twin == NULL) continue;
        edit->error = twin->error = KAFKA_INVALID_REQUEST;
        edit->message = twin->message = bytes_of_string("The request names this resource twice.");
    }
    map_free(&resources);
}

static struct config_edits read_whole(const struct alter_configs_request *body,
                                      struct arena *arena) {
    struct config_edits edits = {.replaces = true, .validate_only = body->validate_only};
    ARENA_RESERVE(arena, edits, body->resources.count);
    FOR_EACH (resource, body->resources) {
        struct config_edit *edit = ARENA_PUSH(arena, edits);
        *edit = (struct config_edit){resource->resource_type, resource->resource_name};
        ARENA_RESERVE(arena, edit->changes, resource->configs.count);
        FOR_EACH (setting, resource->configs)
            *ARENA_PUSH(arena, edit->changes) = (struct incremental_alter_configs_request_config){
                setting->name, EDIT_SET, setting->value};
    }
    return edits;
}

static struct config_edits read_incremental(const struct incremental_alter_configs_request *body,
                                            struct arena *arena) {
    struct config_edits edits = {.validate_only = body->validate_only};
    ARENA_RESERVE(arena, edits, body->resources.count);
    FOR_EACH (resource, body->resources)
        *ARENA_PUSH(arena, edits) = (struct config_edit){
            resource->resource_type, resource->resource_name, resource->configs};
    return edits;
}

struct config_edits config_edits_read(struct request *request) {
    struct config_edits edits = request->api == &alter_configs_api
                                    ? read_whole(request->body, &request->arena)
                                    : read_incremental(request->body, &request->arena);
    check_edits(&edits, &request->arena);
    return edits;
}

static const void *whole_request(const struct config_edits *edits, struct arena *arena) {
    struct alter_configs_request *body = ARENA_NEW(arena, struct alter_configs_request);
    body->validate_only = edits->validate_only;
    FOR_EACH (edit, *edits) {
        struct alter_configs_request_resource *resource = ARENA_PUSH(arena, body->resources);
        *resource = (struct alter_configs_request_resource){edit->type, edit->name};
        FOR_EACH (change, edit->changes)
            *ARENA_PUSH(arena, resource->configs) =
                (struct alter_configs_request_config){change->name, change->value};
    }
    return body;
}

const void *config_edits_request(const struct config_edits *edits, struct arena *arena) {
    if (edits->replaces) return whole_request(edits, arena);
    struct incremental_alter_configs_request *body =
        ARENA_NEW(arena, struct incremental_alter_configs_request);
    body->validate_only = edits->validate_only;
    FOR_EACH (edit, *edits)
        *ARENA_PUSH(arena, body->resources) = (struct incremental_alter_configs_request_resource){
            edit->type, edit->name, edit->changes};
    return body;
}

const void *config_edits_response(const struct config_edits *edits, struct arena *arena) {
    if (edits->replaces) {
        struct alter_configs_response *response = ARENA_NEW(arena, struct alter_configs_response);
        FOR_EACH (edit, *edits)
            *ARENA_PUSH(arena, response->responses) = (struct alter_configs_response_result){
                edit->error, edit->message, edit->type, edit->name};
        return response;
    }
    struct incremental_alter_configs_response *response =
        ARENA_NEW(arena, struct incremental_alter_configs_response);
    FOR_EACH (edit, *edits)
        *ARENA_PUSH(arena, response->responses) =
            (struct incremental_alter_configs_response_result){edit->error, edit->message,
                                                               edit->type, edit->name};
    return response;
}

static void settle(const struct map *resources, struct config_edit verdict, struct arena *arena) {
    struct config_edit *edit = map_get(resources, resource_key(verdict.type, verdict.name, arena));
    if (edit == NULL) return;
    edit->error = verdict.error;
    edit->message = verdict.message;
}

void config_edits_settle(struct config_edits *edits, const void *response, struct arena *arena) {
    struct map resources = {.env = arena->env};
    FOR_EACH (edit, *edits) {
        edit->error = KAFKA_UNKNOWN_SERVER_ERROR;
        map_put(&resources, resource_key(edit->type, edit->name, arena), edit);
    }
    if (edits->replaces) {
        FOR_EACH (result, ((const struct alter_configs_response *)response)->responses)
            settle(&resources,
                   (struct config_edit){result->resource_type, result->resource_name,
                                        .error = result->error_code, result->error_message},
                   arena);
    } else {
        FOR_EACH (result, ((const struct incremental_alter_configs_response *)response)->responses)
            settle(&resources,
                   (struct config_edit){result->resource_type, result->resource_name,
                                        .error = result->error_code, result->error_message},
                   arena);
    }
    map_free(&resources);
}
