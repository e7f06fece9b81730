/* The rules for finding, making, removing and configuring topics. Whoever may not describe a topic
 * gets the same answer whether or not it exists. */
#include "protocol/messages/alter_configs.h"
#include "protocol/messages/create_partitions.h"
#include "protocol/messages/create_topics.h"
#include "protocol/messages/delete_topics.h"
#include "protocol/messages/describe_configs.h"
#include "protocol/messages/describe_topic_partitions.h"
#include "protocol/messages/incremental_alter_configs.h"
#include "protocol/messages/metadata.h"
#include "security/rules.h"

static const char denied[] = "Authorization failed.";

/* Finding */

/* The client keeps only what it had asked with: the name or the id. */
static void metadata_deny(struct metadata_response_topic *topic, bool was_asked_by_id) {
    struct metadata_response_topic blank = metadata_response_topic_default();
    blank.error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    if (was_asked_by_id)
        blank.topic_id = topic->topic_id;
    else
        blank.name = topic->name;
    *topic = blank;
}

static void metadata_filter_named(struct screen *screen, struct metadata_response *response) {
    const struct metadata_request *body = screen->request->body;
    bool creates =
        body->allow_auto_topic_creation && screen->security->config->auto_create_topics_enable;
    struct map ids = {.env = screen->request->env};
    FOR_EACH (asked, body->topics)
        if (!uuid_is_zero(asked->topic_id)) map_put(&ids, BYTES_OF(asked->topic_id), asked);
    FOR_EACH (topic, response->topics) {
        if (topic->name.data == NULL || topic->error_code == KAFKA_INVALID_REQUEST) continue;
        if (!screen_allows(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) {
            metadata_deny(topic, map_get(&ids, BYTES_OF(topic->topic_id)) != NULL);
        } else if (creates && uuid_is_zero(topic->topic_id) &&
                   !screen_may_on_cluster(screen, ACL_CREATE) &&
                   !screen_allows(screen, ACL_CREATE, ACL_TOPIC, topic->name)) {
            metadata_deny(topic, false);
            topic->is_internal = topic_is_internal(topic->name);
        }
    }
    map_free(&ids);
}

static void filter_metadata(struct screen *screen, void *reply) {
    const struct metadata_request *body = screen->request->body;
    struct metadata_response *response = reply;
    if (body->topics.count > 0) {
        metadata_filter_named(screen, response);
    } else {
        TAKE_OUT (topic, response->topics,
                  !screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) {
        }
    }
    FOR_EACH (topic, response->topics)
        topic->topic_authorized_operations =
            screen_operations(screen, topic->topic_authorized_operations, ACL_TOPIC, topic->name);
    response->cluster_authorized_operations =
        screen_cluster_operations(screen, response->cluster_authorized_operations);
}

/* The handler passes over what the client may not describe, so that no cursor names it. */
static bool check_topic_pages(struct screen *screen) {
    const struct describe_topic_partitions_request *body = screen->request->body;
    struct describe_topic_partitions_response *denials = screen->denials;
    struct map seen = {.env = screen->request->env};
    FOR_EACH (topic, body->topics) {
        if (screen_allows(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name) ||
            map_put(&seen, topic->name, topic) != NULL)
            continue;
        struct describe_topic_partitions_response_topic *out =
            ANSWER(screen, describe_topic_partitions_response_topic, denials->topics);
        out->name = topic->name;
        out->error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    }
    map_free(&seen);
    return true;
}

static void filter_topic_pages(struct screen *screen, void *reply) {
    struct describe_topic_partitions_response *response = reply;
    TAKE_OUT (topic, response->topics, !screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) {
    }
    FOR_EACH (topic, response->topics)
        topic->topic_authorized_operations =
            screen_operations(screen, topic->topic_authorized_operations, ACL_TOPIC, topic->name);
}

/* Making and removing */

static bool check_create_topics(struct screen *screen) {
    struct create_topics_request *body = screen->request->body;
    struct create_topics_response *denials = screen->denials;
    if (screen_may_on_cluster(screen, ACL_CREATE)) return true;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_CREATE, ACL_TOPIC, topic->name)) {
        struct create_topics_response_topic *out =
            ANSWER(screen, create_topics_response_topic, denials->topics);
        out->name = topic->name;
        out->error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        out->error_message = bytes_of_string(denied);
    }
    return true;
}

static void filter_create_topics(struct screen *screen, void *reply) {
    FOR_EACH (topic, ((struct create_topics_response *)reply)->topics) {
        if (topic->error_code != KAFKA_NONE ||
            screen_may(screen, ACL_DESCRIBE_CONFIGS, ACL_TOPIC, topic->name))
            continue;
        topic->topic_config_error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        topic->num_partitions = topic->replication_factor = -1;
        topic->configs.count = 0;
    }
}

/* True, with its answer among the denials, if the topic must stay. */
static bool deletion_is_denied(struct screen *screen, struct bytes name, struct uuid id) {
    bool by_name = name.data != NULL;
    if (by_name != uuid_is_zero(id)) return false; /* The handler refuses that. */
    const struct image *image = *screen->security->image;
    const struct image_topic *topic =
        by_name ? image_topic_by_name(image, name) : image_topic_by_id(image, id);
    if (topic != NULL) name = arena_copy(&screen->request->arena, bytes_of_string(topic->name));

    struct delete_topics_response_topic answer = {.topic_id = id,
                                                  .error_code = KAFKA_UNKNOWN_TOPIC_ID};
    if (name.data != NULL) {
        bool may_see = screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, name);
        if (screen_allows(screen, ACL_DELETE, ACL_TOPIC, name) && (may_see || !by_name))
            return false;
        answer.error_code = may_see && topic == NULL ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                                                     : KAFKA_TOPIC_AUTHORIZATION_FAILED;
        if (may_see || by_name) answer.name = name;
    }
    struct delete_topics_response *denials = screen->denials;
    *ANSWER(screen, delete_topics_response_topic, denials->responses) = answer;
    return true;
}

static bool check_delete_topics(struct screen *screen) {
    struct delete_topics_request *body = screen->request->body;
    if (screen_may_on_cluster(screen, ACL_DELETE)) return true;
    TAKE_OUT (name, body->topic_names, deletion_is_denied(screen, *name, (struct uuid){{0}})) {
    }
    TAKE_OUT (topic, body->topics, deletion_is_denied(screen, topic->name, topic->topic_id)) {
    }
    return true;
}

static bool check_create_partitions(struct screen *screen) {
    struct create_partitions_request *body = screen->request->body;
    struct create_partitions_response *denials = screen->denials;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_ALTER, ACL_TOPIC, topic->name))
        *ANSWER(screen, create_partitions_response_result, denials->results) =
            (struct create_partitions_response_result){topic->name,
                                                       KAFKA_TOPIC_AUTHORIZATION_FAILED};
    return true;
}

/* Settings. Those of anything but a topic or a group belong to the cluster. */

static int16_t settings_error(struct screen *screen, enum acl_operation operation, int8_t type,
                              struct bytes name) {
    if (type == RESOURCE_TOPIC)
        return (int16_t)screen_topic(screen, operation, name, (struct uuid){{0}});
    if (type == RESOURCE_GROUP) return (int16_t)screen_group(screen, operation, name);
    return screen_allows_on_cluster(screen, operation) ? KAFKA_NONE
                                                       : KAFKA_CLUSTER_AUTHORIZATION_FAILED;
}

static bool check_describe_configs(struct screen *screen) {
    struct describe_configs_request *body = screen->request->body;
    struct describe_configs_response *denials = screen->denials;
    int16_t error;
    TAKE_OUT (asked, body->resources,
              (error = settings_error(screen, ACL_DESCRIBE_CONFIGS, asked->resource_type,
                                      asked->resource_name)) != KAFKA_NONE)
        *ANSWER(screen, describe_configs_response_result, denials->results) =
            (struct describe_configs_response_result){error, bytes_of_string(denied),
                                                      asked->resource_type, asked->resource_name};
    return true;
}

static bool check_alter_configs(struct screen *screen) {
    struct alter_configs_request *body = screen->request->body;
    struct alter_configs_response *denials = screen->denials;
    int16_t error;
    TAKE_OUT (asked, body->resources,
              (error = settings_error(screen, ACL_ALTER_CONFIGS, asked->resource_type,
                                      asked->resource_name)) != KAFKA_NONE)
        *ANSWER(screen, alter_configs_response_result, denials->responses) =
            (struct alter_configs_response_result){error, bytes_of_string(denied),
                                                   asked->resource_type, asked->resource_name};
    return true;
}

static bool check_incremental_alter_configs(struct screen *screen) {
    struct incremental_alter_configs_request *body = screen->request->body;
    struct incremental_alter_configs_response *denials = screen->denials;
    int16_t error;
    TAKE_OUT (asked, body->resources,
              (error = settings_error(screen, ACL_ALTER_CONFIGS, asked->resource_type,
                                      asked->resource_name)) != KAFKA_NONE)
        *ANSWER(screen, incremental_alter_configs_response_result, denials->responses) =
            (struct incremental_alter_configs_response_result){
                error, bytes_of_string(denied), asked->resource_type, asked->resource_name};
    return true;
}

const struct rule rules_for_topics[] = {
    {API_METADATA, .filter = filter_metadata},
    {API_DESCRIBE_TOPIC_PARTITIONS, .check = check_topic_pages, .filter = filter_topic_pages},
    {API_CREATE_TOPICS, .check = check_create_topics, .filter = filter_create_topics},
    {API_DELETE_TOPICS, .check = check_delete_topics},
    {API_CREATE_PARTITIONS, .check = check_create_partitions},
    {API_DESCRIBE_CONFIGS, .check = check_describe_configs},
    {API_ALTER_CONFIGS, .check = check_alter_configs},
    {API_INCREMENTAL_ALTER_CONFIGS, .check = check_incremental_alter_configs},
    {-1},
};
