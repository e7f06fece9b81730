#include "monitor/requests.h"

#include "base/log_entry.h"
#include "protocol/errors.h"
#include "protocol/frame.h"

typedef bool field_test(const struct schema *schema, const struct field *field, const void *value);

/* The first value in a message that passes the test, or NULL. Recursion follows the schema. */
static const void *message_find(const struct schema *schema, const void *message,
                                field_test *test) {
    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++) {
        if (field->is_array && field->type != FIELD_STRUCT) continue;
        struct int8_array values = {(int8_t *)message + field->offset, 1};
        if (field->is_array) memcpy(&values, values.items, sizeof values); /* All have one shape. */
        for (size_t i = 0; i < values.count; i++) {
            const void *value = values.items + i * field_value_size(field), *found = value;
            if (field->type == FIELD_STRUCT) found = message_find(field->schema, value, test);
            if (field->type == FIELD_STRUCT ? found != NULL : test(schema, field, value))
                return found;
        }
    }
    return NULL;
}

static bool is_text_named(const struct field *field, const void *value, const char *name) {
    return field->type == FIELD_STRING && ((const struct bytes *)value)->size > 0 &&
           strcmp(field->name, name) == 0;
}

static bool is_group(const struct schema *schema, const struct field *field, const void *value) {
    (void)schema;
    return is_text_named(field, value, "group_id");
}

static bool is_transaction(const struct schema *schema, const struct field *field,
                           const void *value) {
    (void)schema;
    return is_text_named(field, value, "transactional_id");
}

static bool is_topic(const struct schema *schema, const struct field *field, const void *value) {
    if (is_text_named(field, value, "topic")) return true;
    if (!is_text_named(field, value, "name")) return false;
    const char *last_word = strrchr(schema->name, '_');
    return last_word != NULL && strcmp(last_word, "_topic") == 0;
}

static bool is_topic_id(const struct schema *schema, const struct field *field, const void *value) {
    (void)schema;
    return field->type == FIELD_UUID && strcmp(field->name, "topic_id") == 0 &&
           !uuid_is_zero(*(const struct uuid *)value);
}

static bool is_error(const struct schema *schema, const struct field *field, const void *value) {
    (void)schema;
    return field->type == FIELD_INT16 && *(const int16_t *)value != KAFKA_NONE &&
           strstr(field->name, "error_code") != NULL;
}

static void entry_add_subjects(struct log_entry *entry, const struct request *request) {
    static const struct {
        const char *name;
        field_test *test;
    } subjects[] = {{"topic", is_topic}, {"group", is_group}, {"transactional_id", is_transaction}};
    const struct schema *schema = request->api->request;
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        const struct bytes *name = message_find(schema, request->body, subjects[i].test);
        if (name != NULL) log_entry_text(entry, subjects[i].name, *name);
    }
    const struct uuid *id = message_find(schema, request->body, is_topic_id);
    if (id != NULL) log_entry_text(entry, "topic_id", bytes_of_string(uuid_format(*id).text));
}

static const char *outcome_of(const struct request *request) {
    if (request->refused) return "CLOSED";
    if (request->api == NULL || request->reply.size == 0) return kafka_error_name(KAFKA_NONE);
    const struct schema *schema = request->api->response;
    const void *response = request->response;
    struct arena arena = {.env = request->env};
    if (response == NULL) {
        /* The controller has encoded it. */
        void *decoded = arena_allocate(&arena, schema->size);
        int32_t correlation_id;
        if (frame_read_response(bytes_skip(writer_bytes(&request->reply), FRAME_PREFIX_SIZE),
                                request->api, request->version, &arena, &correlation_id,
                                decoded) == STATUS_OK)
            response = decoded;
    }
    const int16_t *error = response != NULL ? message_find(schema, response, is_error) : NULL;
    const char *name = kafka_error_name(error != NULL ? *error : KAFKA_NONE);
    arena_free(&arena);
    return name;
}

void request_log(const struct request *request, const char *kind) {
    const int64_t *stage_us = request->trace.stage_us;
    struct bytes principal = request->principal;
    struct log_entry entry;
    log_entry_begin(&entry, request->env, "Request");
    log_entry_text(&entry, "api", bytes_of_string(kind));
    log_entry_text(&entry, "error", bytes_of_string(outcome_of(request)));
    log_entry_text(&entry, "listener", bytes_of_string(request->listener));
    log_entry_text(&entry, "peer", bytes_of_string(request->peer->text));
    log_entry_text(&entry, "principal",
                   principal.data != NULL ? principal : bytes_of_string("User:ANONYMOUS"));
    if (request->api != NULL) {
        log_entry_text(&entry, "client_id", request->client_id);
        log_entry_number(&entry, "version", request->version);
        log_entry_number(&entry, "correlation_id", request->correlation_id);
        entry_add_subjects(&entry, request);
    }
    log_entry_number(&entry, "request_bytes", (int64_t)(FRAME_PREFIX_SIZE + request->frame.size));
    log_entry_number(&entry, "response_bytes",
                     (int64_t)(request->reply.size + request->reply.spliced_size));
    log_entry_number(&entry, "queue_us", stage_us[TRACE_QUEUE]);
    log_entry_number(&entry, "handle_us", stage_us[TRACE_HANDLE]);
    log_entry_number(&entry, "purgatory_us", stage_us[TRACE_PURGATORY]);
    log_entry_number(&entry, "throttle_ms", request->mute_ms);
    log_entry_end(&entry, LOG_DEBUG);
}
