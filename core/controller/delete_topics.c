/* delete_topics.c: removes topics by name or by id. Brokers delete the files when they see that. */
#include "controller/state.h"

#include "protocol/messages/delete_topics.h"
#include "security/quota.h"

/* A result for each mention, with the name or id as it was given. */
static struct delete_topics_response *respond(struct request *request) {
    const struct delete_topics_request *body = request->body;
    struct delete_topics_response *response =
        ARENA_NEW(&request->arena, struct delete_topics_response);
    FOR_EACH (name, body->topic_names)
        *ARENA_PUSH(&request->arena, response->responses) =
            (struct delete_topics_response_topic){.name = *name};
    FOR_EACH (topic, body->topics)
        *ARENA_PUSH(&request->arena, response->responses) =
            (struct delete_topics_response_topic){.name = topic->name, .topic_id = topic->topic_id};
    return response;
}

const void *controller_fail_delete_topics(struct request *request, enum kafka_error error) {
    struct delete_topics_response *response = respond(request);
    FOR_EACH (result, response->responses) result->error_code = (int16_t)error;
    return response;
}

static void refuse(struct delete_topics_response_topic *result, enum kafka_error error,
                   const char *message) {
    result->error_code = (int16_t)error;
    result->error_message = bytes_of_string(message);
}

static void check_mention(struct delete_topics_response_topic *result) {
    if ((result->name.data != NULL) != uuid_is_zero(result->topic_id))
        refuse(result, KAFKA_INVALID_REQUEST, "Give either the topic's name or its id.");
}

/* Fills in the missing half of name and id, or refuses. */
static void resolve(const struct image *image, struct delete_topics_response_topic *result,
                    struct arena *arena) {
    if (result->error_code != KAFKA_NONE) return;
    bool by_name = result->name.data != NULL;
    const struct image_topic *topic = by_name ? image_topic_by_name(image, result->name)
                                              : image_topic_by_id(image, result->topic_id);
    if (topic == NULL) {
        refuse(result, by_name ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION : KAFKA_UNKNOWN_TOPIC_ID,
               "There is no such topic.");
        return;
    }
    result->topic_id = topic->id;
    if (!by_name) result->name = arena_copy(arena, bytes_of_string(topic->name));
}

/* As in Kafka, a topic that is mentioned twice, in either way, gets one refusal and stays. */
static void merge_repeats(struct env *env, struct delete_topics_response *response) {
    struct map names = {.env = env};
    struct map ids = {.env = env};
    size_t kept = 0;
    FOR_EACH (result, response->responses) {
        struct delete_topics_response_topic *slot = &response->responses.items[kept];
        *slot = *result;
        if (slot->error_code != KAFKA_INVALID_REQUEST) {
            struct map *seen = slot->name.data != NULL ? &names : &ids;
            struct bytes key = slot->name.data != NULL ? slot->name : BYTES_OF(slot->topic_id);
            struct delete_topics_response_topic *first = map_get(seen, key);
            if (first != NULL) {
                refuse(first, KAFKA_INVALID_REQUEST, "The request names this topic twice.");
                continue;
            }
            map_put(seen, key, slot);
        }
        kept++;
    }
    response->responses.count = kept;
    map_free(&names);
    map_free(&ids);
}

static const void *decide(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    if (!controller->config->delete_topic_enable)
        return controller_fail_delete_topics(
            request, request->version >= 3 ? KAFKA_TOPIC_DELETION_DISABLED : KAFKA_INVALID_REQUEST);

    struct delete_topics_response *response = respond(request);
    FOR_EACH (result, response->responses) check_mention(result);
    merge_repeats(controller->env, response);
    FOR_EACH (result, response->responses) resolve(controller->image, result, &request->arena);
    merge_repeats(controller->env, response); /* Once by name and once by id. */
    FOR_EACH (result, response->responses) {
        if (result->error_code != KAFKA_NONE) continue;
        const struct image_topic *topic = image_topic_by_id(controller->image, result->topic_id);
        if (!quota_admits_mutation(request, topic->partitions.count)) {
            refuse(result, KAFKA_THROTTLING_QUOTA_EXCEEDED, QUOTA_EXCEEDED);
            continue;
        }
        log_info(controller->env, "Deleting topic %.*s with id %s.", BYTES_ARG(result->name),
                 uuid_format(result->topic_id).text);
        const struct remove_topic_record record = {result->topic_id};
        journal_write(controller, &remove_topic_record_schema, &record);
        journal_flush_if_full(controller);
    }
    return response;
}

void controller_handle_delete_topics(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_delete_topics};
    const struct delete_topics_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}
