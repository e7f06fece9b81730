/* quotas.c: AlterClientQuotas. Each entry is applied whole or not at all. */
#include "controller/state.h"

#include "config/address.h"
#include "metadata/quotas.h"
#include "protocol/messages/alter_client_quotas.h"

enum { QUOTAS_MAX = 1000000, ENTRIES_MAX = 10000 };

static struct alter_client_quotas_response *respond(struct request *request,
                                                    enum kafka_error error) {
    const struct alter_client_quotas_request *body = request->body;
    struct arena *arena = &request->arena;
    struct alter_client_quotas_response *response =
        ARENA_NEW(arena, struct alter_client_quotas_response);
    FOR_EACH (wish, body->entries) {
        struct alter_client_quotas_response_entry *result = ARENA_PUSH(arena, response->entries);
        result->error_code = (int16_t)error;
        FOR_EACH (part, wish->entity)
            *ARENA_PUSH(arena, result->entity) =
                (struct alter_client_quotas_response_entity){part->entity_type, part->entity_name};
    }
    return response;
}

const void *controller_fail_alter_quotas(struct request *request, enum kafka_error error) {
    return respond(request, error);
}

/* A broker looks an address up in these two spellings. */
static bool address_is_plain(struct bytes name) {
    struct address address;
    return address_parse(name, &address) &&
           (bytes_equal_string(name, address_print_long(address_bytes(&address)).text) ||
            bytes_equal_string(name, address_print_short(address_bytes(&address)).text));
}

/* Each of these gives NULL, or else a sentence for the client. */

static const char *entity_read(const struct alter_client_quotas_request_entry *wish,
                               struct quota_entity *entity) {
    FOR_EACH (part, wish->entity) {
        if (!quota_entity_add(entity, part->entity_type, part->entity_name))
            return "An entity may have a user and a client-id, or an ip, once each.";
        if (part->entity_name.data != NULL && part->entity_name.size == 0)
            return "A name is empty.";
    }
    if (entity->has[QUOTA_ADDRESS] && wish->entity.count > 1) return "An ip must stand alone.";
    if (entity->names[QUOTA_ADDRESS].data != NULL &&
        !address_is_plain(entity->names[QUOTA_ADDRESS]))
        return "An ip must be an address in its usual spelling, and not a host name.";
    return wish->entity.count > 0 ? NULL : "The entity is empty.";
}

static const char *change_problem(const struct quota_entity *entity,
                                  const struct alter_client_quotas_request_op *change) {
    enum quota_kind kind = quota_kind_find(change->key);
    double rate = float_of_bits(change->value);
    if (change->remove) return NULL;
    if (kind == QUOTA_KIND_COUNT || (kind == QUOTA_CONNECTIONS) != entity->has[QUOTA_ADDRESS])
        return "Such an entity has no such quota.";
    if (!quota_rate_is_valid(rate)) return "A quota must be above 0.";
    if (kind == QUOTA_MUTATIONS || kind == QUOTA_REQUEST_TIME) return NULL;
    if (kind == QUOTA_CONNECTIONS && rate > INT32_MAX) return "The rate is too high.";
    if (rate >= (double)INT64_MAX || rate != (double)(int64_t)rate)
        return "A rate of bytes or connections must be a whole number.";
    return NULL;
}

static const char *changes_problem(const struct quota_entity *entity,
                                   const struct alter_client_quotas_request_entry *wish) {
    bool is_named[QUOTA_KIND_COUNT + 1] = {0};
    FOR_EACH (change, wish->ops) {
        enum quota_kind kind = quota_kind_find(change->key);
        const char *problem = change_problem(entity, change);
        if (problem != NULL) return problem;
        if (is_named[kind] && kind != QUOTA_KIND_COUNT) return "The entry names a quota twice.";
        is_named[kind] = true;
    }
    return NULL;
}

static void changes_write(struct controller *controller, const struct quota_entity *entity,
                          const struct alter_client_quotas_request_entry *wish) {
    struct client_quota_record_entity parts[QUOTA_PART_COUNT];
    struct client_quota_record record = {.entity.items = parts};
    struct writer whose = {.env = controller->env};
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++) {
        if (!entity->has[part]) continue;
        struct bytes name = entity->names[part];
        parts[record.entity.count++] =
            (struct client_quota_record_entity){bytes_of_string(quota_part_names[part]), name};
        write_text(&whose, " %s %.*s", quota_part_names[part],
                   BYTES_ARG(name.data != NULL ? name : bytes_of_string("<default>")));
    }
    FOR_EACH (change, wish->ops) {
        if (quota_kind_find(change->key) == QUOTA_KIND_COUNT) continue;
        record.key = change->key;
        record.value = change->remove ? 0 : change->value;
        record.remove = change->remove;
        journal_write(controller, &client_quota_record_schema, &record);
        log_info(controller->env, "%s the %.*s of%.*s.", change->remove ? "Removing" : "Setting",
                 BYTES_ARG(change->key), BYTES_ARG(writer_bytes(&whose)));
    }
    writer_free(&whose);
    journal_flush_if_full(controller);
}

static const void *decide(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct alter_client_quotas_request *body = request->body;
    if (body->entries.count > ENTRIES_MAX) return respond(request, KAFKA_POLICY_VIOLATION);

    struct alter_client_quotas_response *response = respond(request, KAFKA_NONE);
    struct map seen = {.env = controller->env};
    struct writer key = {.env = controller->env};
    FOR_EACH (wish, body->entries) {
        struct quota_entity entity = {0};
        const char *problem = entity_read(wish, &entity);
        quota_entity_key(&entity, &key);
        const struct map *quotas = &controller->image->quotas;
        if (problem == NULL && map_put(&seen, writer_bytes(&key), wish) != NULL)
            problem = "The request names this entity twice.";
        if (problem == NULL) problem = changes_problem(&entity, wish);
        if (map_count(quotas) >= QUOTAS_MAX && map_get(quotas, writer_bytes(&key)) == NULL)
            problem = "The cluster has too many quotas.";
        if (problem == NULL && !body->validate_only) changes_write(controller, &entity, wish);
        struct alter_client_quotas_response_entry *result =
            &response->entries.items[wish - body->entries.items];
        result->error_code = problem != NULL ? KAFKA_INVALID_REQUEST : KAFKA_NONE;
        result->error_message = bytes_of_string(problem);
    }
    writer_free(&key);
    map_free(&seen);
    return response;
}

void controller_handle_alter_quotas(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_alter_quotas};
    controller_submit(controller, request, &handler, 0);
}
