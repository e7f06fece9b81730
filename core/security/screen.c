#include "security/rules.h"

#include "base/probe.h"
#include "security/quota.h"

enum { NAME_LOGGED_MAX = 250 };

const struct rule *rule_find(int16_t key, bool on_controller) {
    static const struct rule *const tables[] = {rules_for_records, rules_for_topics,
                                                rules_for_groups, rules_for_transactions,
                                                rules_for_cluster};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct rule *rule = tables[i]; rule->key >= 0; rule++)
            if (rule->key == key && (on_controller || !rule->is_for_controllers)) return rule;
    return NULL;
}

/* Deciding */

bool screen_may(const struct screen *screen, enum acl_operation operation, enum acl_resource type,
                struct bytes name) {
    return acls_allow((*screen->security->image)->acls, &screen->subject, operation, type, name);
}

bool screen_allows(struct screen *screen, enum acl_operation operation, enum acl_resource type,
                   struct bytes name) {
    if (screen_may(screen, operation, type, name)) return true;
    name.size = MIN(name.size, NAME_LOGGED_MAX);
    if (!screen->has_logged)
        log_info(screen->request->env, "Denied %s on %s %.*s to %.*s at %s, in a %s request.",
                 acl_operation_name(operation), acl_resource_name(type), BYTES_ARG(name),
                 BYTES_ARG(screen->subject.principal), screen->subject.host.text,
                 screen->request->api->name);
    screen->has_logged = true;
    return false;
}

enum kafka_error screen_topic(struct screen *screen, enum acl_operation operation,
                              struct bytes name, struct uuid id) {
    if (name.data == NULL) {
        const struct image_topic *topic = image_topic_by_id(*screen->security->image, id);
        if (topic == NULL) return KAFKA_UNKNOWN_TOPIC_ID;
        name = bytes_of_string(topic->name);
    }
    return screen_allows(screen, operation, ACL_TOPIC, name) ? KAFKA_NONE
                                                             : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

int32_t screen_operations(const struct screen *screen, int32_t bits, enum acl_resource type,
                          struct bytes name) {
    for (enum acl_operation each = ACL_READ; each <= ACL_TWO_PHASE_COMMIT; each++)
        if ((bits & (1 << each)) != 0 && !screen_may(screen, each, type, name))
            bits &= ~(1 << each);
    return bits;
}

int32_t screen_cluster_operations(const struct screen *screen, int32_t bits) {
    if (bits != INT32_MIN && !screen_may_on_cluster(screen, ACL_DESCRIBE)) return 0;
    return screen_operations(screen, bits, ACL_CLUSTER, bytes_of_string(ACL_CLUSTER_NAME));
}

/* Answering */

const struct field *response_field(const struct api_schema *api, const char *name) {
    const struct schema *schema = api->response;
    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++)
        if (strcmp(field->name, name) == 0) return field;
    return NULL;
}

bool screen_refuse(struct screen *screen, enum kafka_error error) {
    int16_t code = (int16_t)error;
    memcpy((uint8_t *)screen->denials + response_field(screen->request->api, "error_code")->offset,
           &code, sizeof code);
    return false;
}

static void *struct_copy(struct arena *arena, const struct schema *schema, const void *original) {
    return memcpy(arena_allocate(arena, schema->size), original, schema->size);
}

/* Every generated array has this shape. */
struct any_array {
    ARRAY_FIELDS(uint8_t);
};

static void array_append(struct arena *arena, const struct field *field, uint8_t *response,
                         const uint8_t *denials) {
    struct any_array ours, denied;
    memcpy(&ours, response + field->offset, sizeof ours);
    memcpy(&denied, denials + field->offset, sizeof denied);
    if (denied.count == 0) return;
    size_t size = field_value_size(field), count = ours.count + denied.count;
    struct any_array both = {arena_allocate(arena, count * size), count, count};
    if (ours.count > 0) memcpy(both.items, ours.items, ours.count * size);
    memcpy(both.items + ours.count * size, denied.items, denied.count * size);
    memcpy(response + field->offset, &both, sizeof both);
}

static const void *screen_amend(struct request *request, const void *original) {
    struct screen *screen = request->screen;
    const struct schema *schema = request->api->response;
    uint8_t *response = struct_copy(&request->arena, schema, original);
    if (screen->rule->filter != NULL) screen->rule->filter(screen, response);
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].is_array)
            array_append(&request->arena, &schema->fields[i], response, screen->denials);
    return quota_amend(request, response);
}

bool security_screen(struct security *security, struct request *request, bool on_controller,
                     const void *(*fail)(struct request *request, enum kafka_error error)) {
    struct bytes principal =
        request->principal.data != NULL ? request->principal : bytes_of_string(PRINCIPAL_ANONYMOUS);
    if (map_get(&security->super_users, principal) != NULL) return true;
    const struct rule *rule = rule_find(request->api->key, on_controller);
    if (rule != NULL && rule->is_open) return true;
    /* A denial would be final, where a closed connection has the client try again. */
    if (rule == NULL || !security_is_loaded(security)) {
        if (rule != NULL) PROBE(request->env, "refused-while-loading");
        request_refuse(request, "%.*s is not in super.users, and only those may send %s%s",
                       BYTES_ARG(principal), request->api->name,
                       rule != NULL ? " until this node has loaded the ACLs" : "");
        return false;
    }

    const struct schema *schema = request->api->response;
    struct screen *screen = ARENA_NEW(&request->arena, struct screen);
    *screen = (struct screen){
        .security = security,
        .request = request,
        .rule = rule,
        .subject = {principal, host_text_of(request->peer),
                    security->config->allow_everyone_if_no_acl_found},
        .denials = struct_copy(&request->arena, schema, schema->defaults),
    };
    if (rule->on_cluster != 0 && !screen_allows_on_cluster(screen, rule->on_cluster)) {
        const enum kafka_error error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        if (fail == NULL) screen_refuse(screen, error);
        request_reply(request, fail != NULL ? fail(request, error) : screen->denials);
        return false;
    }
    if (rule->check != NULL && !rule->check(screen)) {
        if (request->is_last)
            request_refuse(request, "its %s, which takes no reply, was denied", request->api->name);
        else
            request_reply(request, screen->denials);
        return false;
    }
    request->screen = screen;
    request->amend = screen_amend;
    return true;
}
