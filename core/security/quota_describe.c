/* DescribeClientQuotas, from the committed image. */
#include "metadata/quotas.h"
#include "protocol/messages/describe_client_quotas.h"
#include "security/quota.h"
#include "security/security.h"

enum { MATCH_EXACT, MATCH_DEFAULT, MATCH_ANY };

struct quota_filter {
    struct quota_entity wanted;
    bool takes_any[QUOTA_PART_COUNT];
    bool is_strict;
};

static enum kafka_error filter_read(const struct describe_client_quotas_request *body,
                                    struct quota_filter *filter) {
    *filter = (struct quota_filter){.is_strict = body->strict};
    FOR_EACH (component, body->components) {
        enum quota_part part = quota_part_find(component->entity_type);
        if (part == QUOTA_PART_COUNT && component->entity_type.size > 0)
            return KAFKA_UNSUPPORTED_VERSION;
        if (!quota_entity_add(&filter->wanted, component->entity_type, component->match) ||
            component->match_type < MATCH_EXACT || component->match_type > MATCH_ANY ||
            (component->match_type == MATCH_EXACT) != (component->match.data != NULL))
            return KAFKA_INVALID_REQUEST;
        filter->takes_any[part] = component->match_type == MATCH_ANY;
    }
    return filter->wanted.has[QUOTA_ADDRESS] && body->components.count > 1 ? KAFKA_INVALID_REQUEST
                                                                           : KAFKA_NONE;
}

static bool filter_matches(const struct quota_filter *filter, const struct quota_entity *entity) {
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++) {
        struct bytes wanted = filter->wanted.names[part], name = entity->names[part];
        bool is_same = wanted.data != NULL && name.data != NULL ? bytes_equal(wanted, name)
                                                                : wanted.data == name.data;
        if (filter->wanted.has[part] ? !entity->has[part] || !(is_same || filter->takes_any[part])
                                     : entity->has[part] && filter->is_strict)
            return false;
    }
    return true;
}

static void quota_describe(const struct image_quota *quota, struct arena *arena,
                           struct describe_client_quotas_response_entry *entry) {
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++)
        if (quota->entity.has[part])
            *ARENA_PUSH(arena, entry->entity) = (struct describe_client_quotas_response_entity){
                bytes_of_string(quota_part_names[part]), quota->entity.names[part]};
    for (size_t kind = 0; kind < QUOTA_KIND_COUNT; kind++)
        if (quota->rates[kind] > 0)
            *ARENA_PUSH(arena, entry->values) = (struct describe_client_quotas_response_value){
                bytes_of_string(quota_kind_names[kind]), bits_of_float(quota->rates[kind])};
}

void security_handle_describe_quotas(struct security *security, struct request *request) {
    struct describe_client_quotas_response response = {0};
    struct quota_filter filter;
    response.error_code = (int16_t)filter_read(request->body, &filter);
    if (response.error_code != KAFKA_NONE) {
        response.entries.is_null = true;
        response.error_message = bytes_of_string("A filter may have a user and a client-id, or an "
                                                 "ip, and a name only to match exactly.");
    } else {
        MAP_FOR_EACH (const struct image_quota, quota, &(*security->image)->quotas)
            if (filter_matches(&filter, &quota->entity))
                quota_describe(quota, &request->arena,
                               ARENA_PUSH(&request->arena, response.entries));
    }
    request_reply(request, &response);
}
