/* create_topics.c: checks each new topic, places it, and writes it as one batch. */
#include "controller/state.h"

#include "protocol/messages/create_topics.h"
#include "security/quota.h"

enum { USE_DEFAULT = -1 };

/* One topic on its way through the checks. */
struct creation {
    struct controller *controller;
    const struct create_topics_request_topic *wish;
    struct create_topics_response_topic *result;
    struct arena *reply_arena;

    struct arena arena;
    struct map overrides; /* struct override, by name. The last one wins. */
    struct topic_config config;
    size_t partition_count, replica_count;
    struct int32_array *replicas; /* Of each partition. */
};

/* Always false, so that a check can return it. */
static bool refuse(struct creation *creation, enum kafka_error error, const char *message) {
    creation->result->error_code = (int16_t)error;
    creation->result->error_message = arena_copy(creation->reply_arena, bytes_of_string(message));
    return false;
}

#define MESSAGE(creation, ...) ((const char *)arena_format(&(creation)->arena, __VA_ARGS__).data)

static int64_t partitions_wanted(const struct create_topics_request_topic *wish,
                                 const struct config *config) {
    if (wish->assignments.count > 0) return (int64_t)wish->assignments.count;
    return wish->num_partitions == USE_DEFAULT ? config->num_partitions : wish->num_partitions;
}

static int64_t replicas_wanted(const struct create_topics_request_topic *wish,
                               const struct config *config) {
    if (wish->assignments.count > 0) return (int64_t)wish->assignments.items[0].broker_ids.count;
    return wish->replication_factor == USE_DEFAULT ? config->default_replication_factor
                                                   : wish->replication_factor;
}

static bool check_name(struct creation *creation) {
    const struct image *image = creation->controller->image;
    struct bytes name = creation->wish->name;
    if (bytes_equal_string(name, METADATA_TOPIC_NAME))
        return refuse(creation, KAFKA_INVALID_REQUEST, "That name belongs to the metadata log.");
    const char *problem = topic_name_problem(name);
    if (problem != NULL) return refuse(creation, KAFKA_INVALID_TOPIC_EXCEPTION, problem);
    if (image_topic_by_name(image, name) != NULL)
        return refuse(creation, KAFKA_TOPIC_ALREADY_EXISTS,
                      MESSAGE(creation, "Topic '%.*s' already exists.", BYTES_ARG(name)));
    const struct image_topic *other = image_topic_colliding(image, name);
    if (other != NULL)
        return refuse(creation, KAFKA_INVALID_TOPIC_EXCEPTION,
                      MESSAGE(creation,
                              "The name collides with topic '%s': '.' and '_' count as the same.",
                              other->name));
    return true;
}

static bool check_configs(struct creation *creation) {
    const struct controller *controller = creation->controller;
    creation->config = image_topic_config(controller->image, NULL, controller->config);
    struct config_error error;
    FOR_EACH (setting, creation->wish->configs) {
        if (!topic_config_set(&creation->config, setting->name, setting->value, &error))
            return refuse(creation, KAFKA_INVALID_CONFIG, error.text);
        struct override *override = ARENA_NEW(&creation->arena, struct override);
        *override = (struct override){setting->name, setting->value};
        map_put(&creation->overrides, setting->name, override);
    }
    return topic_config_check(&creation->config, &error) ||
           refuse(creation, KAFKA_INVALID_CONFIG, error.text);
}

/* NULL if the assignment is sound and its partition has none yet. */
static const char *assignment_problem(struct creation *creation,
                                      const struct create_topics_request_assignment *assignment) {
    const struct image *image = creation->controller->image;
    const struct int32_array *ids = &assignment->broker_ids;
    int32_t index = assignment->partition_index;
    if (index < 0 || (size_t)index >= creation->partition_count)
        return "partitions must be numbered from 0 without gaps";
    if (creation->replicas[index].count > 0) return "it is assigned twice";
    return new_replicas_problem(image, ids, creation->replica_count, &creation->arena);
}

static bool assign_as_asked(struct creation *creation) {
    const struct create_topics_request_topic *wish = creation->wish;
    if (wish->num_partitions != USE_DEFAULT || wish->replication_factor != USE_DEFAULT)
        return refuse(creation, KAFKA_INVALID_REQUEST,
                      "With a manual assignment, the number of partitions and the replication "
                      "factor must both be -1.");
    FOR_EACH (assignment, wish->assignments) {
        const char *problem = assignment_problem(creation, assignment);
        if (problem != NULL)
            return refuse(creation, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                          MESSAGE(creation, "Cannot assign partition %" PRId32 ": %s.",
                                  assignment->partition_index, problem));
        creation->replicas[assignment->partition_index] = assignment->broker_ids;
    }
    return true;
}

static bool assign_by_placement(struct creation *creation) {
    if (creation->replica_count == 0 || creation->replica_count > REPLICAS_MAX)
        return refuse(creation, KAFKA_INVALID_REPLICATION_FACTOR,
                      MESSAGE(creation,
                              "The replication factor must be from 1 to %d, or -1 for the default.",
                              REPLICAS_MAX));
    if (creation->partition_count == 0)
        return refuse(creation, KAFKA_INVALID_PARTITIONS,
                      "The number of partitions must be at least 1, or -1 for the default.");

    struct refusal refusal =
        new_partitions_place(creation->controller->image, creation->partition_count,
                             creation->replica_count, creation->replicas, &creation->arena);
    return refusal.error == KAFKA_NONE || refuse(creation, refusal.error, refusal.reason);
}

static bool assign(struct creation *creation) {
    const struct controller *controller = creation->controller;
    creation->partition_count =
        (size_t)MAX(partitions_wanted(creation->wish, controller->config), 0);
    creation->replica_count = (size_t)MAX(replicas_wanted(creation->wish, controller->config), 0);
    struct refusal refusal =
        new_partitions_check_room(controller->image, creation->partition_count, &creation->arena);
    if (refusal.error != KAFKA_NONE) return refuse(creation, refusal.error, refusal.reason);
    creation->replicas =
        arena_allocate(&creation->arena, creation->partition_count * sizeof(struct int32_array));
    return creation->wish->assignments.count > 0 ? assign_as_asked(creation)
                                                 : assign_by_placement(creation);
}

static void write_topic(struct creation *creation) {
    struct controller *controller = creation->controller;
    const struct topic_record topic = {creation->wish->name, creation->result->topic_id};
    journal_write(controller, &topic_record_schema, &topic);
    MAP_FOR_EACH (const struct override, setting, &creation->overrides) {
        const struct config_record record = {.resource_type = RESOURCE_TOPIC,
                                             .resource_name = topic.name,
                                             .name = setting->name,
                                             .value = setting->value};
        journal_write(controller, &config_record_schema, &record);
    }
    for (size_t i = 0; i < creation->partition_count; i++)
        new_partition_write(controller, topic.topic_id, i, &creation->replicas[i],
                            &creation->arena);
    journal_flush(controller);
    log_info(controller->env, "Creating topic %.*s with id %s: partitions %zu, replicas %zu.",
             BYTES_ARG(topic.name), uuid_format(topic.topic_id).text, creation->partition_count,
             creation->replica_count);
}

static void describe_configs(struct creation *creation) {
    const struct controller *controller = creation->controller;
    struct config_layers layers = image_config_layers(controller->image, NULL, controller->config);
    layers.topic = &creation->overrides;
    const struct config_entries entries = config_describe_topic(&layers, &creation->arena);
    FOR_EACH (entry, entries) {
        struct create_topics_response_config *described =
            create_topics_response_config_add(creation->reply_arena, &creation->result->configs);
        described->name = entry->name;
        described->value = arena_copy(creation->reply_arena, entry->value);
        described->config_source = (int8_t)entry->origin;
        /* Here Kafka repeats what it was given, where DescribeConfigs tidies it. */
        FOR_EACH (given, creation->wish->configs)
            if (bytes_equal(given->name, entry->name)) described->value = given->value;
    }
}

static void create(struct controller *controller, struct request *request,
                   const struct create_topics_request_topic *wish,
                   struct create_topics_response_topic *result) {
    const struct create_topics_request *body = request->body;
    struct creation creation = {.controller = controller,
                                .wish = wish,
                                .result = result,
                                .reply_arena = &request->arena,
                                .arena = {.env = controller->env},
                                .overrides = {.env = controller->env}};
    if (check_name(&creation) && check_configs(&creation) && assign(&creation) &&
        (quota_admits_mutation(request, creation.partition_count) ||
         refuse(&creation, KAFKA_THROTTLING_QUOTA_EXCEEDED, QUOTA_EXCEEDED))) {
        result->topic_id = uuid_random(controller->env);
        result->num_partitions = (int32_t)creation.partition_count;
        result->replication_factor = (int16_t)creation.replica_count;
        if (request->version >= 5) describe_configs(&creation);
        if (!body->validate_only) write_topic(&creation);
    }
    map_free(&creation.overrides);
    arena_free(&creation.arena);
}

/* A topic that is sure to be refused still counts as one partition, which bounds the reply. */
static bool is_too_large(const struct controller *controller,
                         const struct create_topics_request *body) {
    int64_t replicas_max = (int64_t)MIN(map_count(&controller->image->brokers), REPLICAS_MAX);
    int64_t partitions = 0;
    int64_t replicas = 0;
    FOR_EACH (wish, body->topics) {
        int64_t count = MAX(partitions_wanted(wish, controller->config), 1);
        int64_t factor = replicas_wanted(wish, controller->config);
        partitions += count;
        if (factor > 0 && factor <= replicas_max) replicas += count * factor;
        if (partitions > NEW_PARTITIONS_MAX || replicas > NEW_REPLICAS_MAX) return true;
    }
    return false;
}

static struct create_topics_response_topic *
add_result(struct request *request, struct create_topics_response *response, struct bytes name) {
    struct create_topics_response_topic *result =
        create_topics_response_topic_add(&request->arena, &response->topics);
    result->name = name;
    result->error_message = (struct bytes){0};
    return result;
}

static const void *fail_with(struct request *request, enum kafka_error error, const char *message) {
    const struct create_topics_request *body = request->body;
    struct create_topics_response *response =
        ARENA_NEW(&request->arena, struct create_topics_response);
    FOR_EACH (wish, body->topics) {
        struct create_topics_response_topic *result = add_result(request, response, wish->name);
        result->error_code = (int16_t)error;
        result->error_message = bytes_of_string(message);
    }
    return response;
}

const void *controller_fail_create_topics(struct request *request, enum kafka_error error) {
    return fail_with(request, error, NULL);
}

static const void *decide(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct create_topics_request *body = request->body;
    if (is_too_large(controller, body))
        return fail_with(request, KAFKA_POLICY_VIOLATION,
                         "One request can create at most 10000 partitions and 160000 replicas.");

    /* A name gets one result, at its first mention. */
    struct map last_mentions = {.env = controller->env};
    FOR_EACH (wish, body->topics) map_put(&last_mentions, wish->name, wish);
    struct create_topics_response *response =
        ARENA_NEW(&request->arena, struct create_topics_response);
    FOR_EACH (wish, body->topics) {
        const void *last = map_remove(&last_mentions, wish->name);
        if (last == NULL) continue;
        struct create_topics_response_topic *result = add_result(request, response, wish->name);
        if (last == wish) {
            create(controller, request, wish, result);
        } else {
            result->error_code = KAFKA_INVALID_REQUEST;
            result->error_message = bytes_of_string("The request names this topic twice.");
        }
    }
    map_free(&last_mentions);
    return response;
}

void controller_handle_create_topics(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_create_topics};
    const struct create_topics_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}
