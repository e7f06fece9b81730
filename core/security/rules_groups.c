/* The rules for groups and their offsets. */
#include "protocol/messages/all.h"
#include "security/rules.h"

enum { KEY_GROUP = 0, KEY_TRANSACTION = 1, FIND_BATCH_VERSION = 4 };
enum { FETCH_GROUP_ERROR_VERSION = 2, FETCH_BATCH_VERSION = 8 };

static enum kafka_error coordinator_error(struct screen *screen, int8_t type, struct bytes key) {
    if (type == KEY_GROUP) return screen_group(screen, ACL_DESCRIBE, key);
    if (type == KEY_TRANSACTION) return screen_transaction(screen, ACL_DESCRIBE, key);
    return screen_allows_on_cluster(screen, ACL_CLUSTER_ACTION)
               ? KAFKA_NONE
               : KAFKA_CLUSTER_AUTHORIZATION_FAILED;
}

static bool check_find_coordinator(struct screen *screen) {
    struct find_coordinator_request *body = screen->request->body;
    struct find_coordinator_response *denials = screen->denials;
    enum kafka_error error;
    if (screen->request->version < FIND_BATCH_VERSION) {
        denials->node_id = denials->port = -1;
        return screen_admit(screen, coordinator_error(screen, body->key_type, body->key));
    }
    TAKE_OUT (key, body->coordinator_keys,
              (error = coordinator_error(screen, body->key_type, *key)) != KAFKA_NONE)
        *ANSWER(screen, find_coordinator_response_coordinator, denials->coordinators) =
            (struct find_coordinator_response_coordinator){
                .key = *key, .node_id = -1, .port = -1, .error_code = (int16_t)error};
    return body->coordinator_keys.count > 0;
}

/* Membership */

static bool check_join(struct screen *screen) {
    const struct join_group_request *body = screen->request->body;
    return screen_admit(screen, screen_group(screen, ACL_READ, body->group_id));
}

static bool check_sync(struct screen *screen) {
    const struct sync_group_request *body = screen->request->body;
    return screen_admit(screen, screen_group(screen, ACL_READ, body->group_id));
}

static bool check_heartbeat(struct screen *screen) {
    const struct heartbeat_request *body = screen->request->body;
    return screen_admit(screen, screen_group(screen, ACL_READ, body->group_id));
}

static bool check_leave(struct screen *screen) {
    const struct leave_group_request *body = screen->request->body;
    return screen_admit(screen, screen_group(screen, ACL_READ, body->group_id));
}

/* The coordinator matches a pattern only against the topics that its member may describe. */
static bool check_consumer_heartbeat(struct screen *screen) {
    const struct consumer_group_heartbeat_request *body = screen->request->body;
    if (!screen_admit(screen, screen_group(screen, ACL_READ, body->group_id))) return false;
    FOR_EACH (name, body->subscribed_topic_names)
        if (!screen_allows(screen, ACL_DESCRIBE, ACL_TOPIC, *name))
            return screen_admit(screen, KAFKA_TOPIC_AUTHORIZATION_FAILED);
    return true;
}

/* Offsets */

static bool check_offset_commit(struct screen *screen) {
    struct offset_commit_request *body = screen->request->body;
    struct offset_commit_response *denials = screen->denials;
    enum kafka_error of_group = screen_group(screen, ACL_READ, body->group_id), error = of_group;
    TAKE_OUT (topic, body->topics,
              of_group != KAFKA_NONE || (error = screen_topic(screen, ACL_READ, topic->name,
                                                              topic->topic_id)) != KAFKA_NONE) {
        struct offset_commit_response_topic *out =
            ANSWER(screen, offset_commit_response_topic, denials->topics);
        out->name = topic->name;
        out->topic_id = topic->topic_id;
        FOR_EACH (partition, topic->partitions)
            *ANSWER(screen, offset_commit_response_partition, out->partitions) =
                (struct offset_commit_response_partition){partition->partition_index,
                                                          (int16_t)error};
    }
    return body->topics.count > 0;
}

static bool check_offset_delete(struct screen *screen) {
    struct offset_delete_request *body = screen->request->body;
    struct offset_delete_response *denials = screen->denials;
    if (!screen_admit(screen, screen_group(screen, ACL_DELETE, body->group_id))) return false;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_READ, ACL_TOPIC, topic->name)) {
        struct offset_delete_response_topic *out =
            ANSWER(screen, offset_delete_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (partition, topic->partitions)
            *ANSWER(screen, offset_delete_response_partition, out->partitions) =
                (struct offset_delete_response_partition){partition->partition_index,
                                                          KAFKA_TOPIC_AUTHORIZATION_FAILED};
    }
    return true;
}

static bool check_offset_fetch(struct screen *screen) {
    struct offset_fetch_request *body = screen->request->body;
    struct offset_fetch_response *denials = screen->denials;
    TAKE_OUT (group, body->groups,
              screen_group(screen, ACL_DESCRIBE, group->group_id) != KAFKA_NONE)
        *ANSWER(screen, offset_fetch_response_group, denials->groups) =
            (struct offset_fetch_response_group){.group_id = group->group_id,
                                                 .error_code = KAFKA_GROUP_AUTHORIZATION_FAILED};
    if (screen->request->version >= FETCH_BATCH_VERSION ||
        screen_admit(screen, screen_group(screen, ACL_DESCRIBE, body->group_id)))
        return true;
    if (screen->request->version >= FETCH_GROUP_ERROR_VERSION) return false;
    FOR_EACH (topic, body->topics) {
        struct offset_fetch_response_topic *out =
            ANSWER(screen, offset_fetch_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (index, topic->partition_indexes)
            *ANSWER(screen, offset_fetch_response_partition, out->partitions) =
                (struct offset_fetch_response_partition){*index, -1, -1, bytes_of_string(""),
                                                         KAFKA_GROUP_AUTHORIZATION_FAILED};
    }
    return false;
}

static void offsets_filter_group(struct screen *screen, bool wants_all,
                                 struct offset_fetch_response_group *group) {
    TAKE_OUT (topic, group->topics,
              wants_all && !screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) {
    }
    FOR_EACH (topic, group->topics) {
        enum kafka_error error = screen_topic(screen, ACL_DESCRIBE, topic->name, topic->topic_id);
        if (error == KAFKA_NONE) continue;
        FOR_EACH (partition, topic->partitions)
            *partition = (struct offset_fetch_response_group_partition){
                partition->partition_index, -1, -1, bytes_of_string(""), (int16_t)error};
    }
}

static void filter_offset_fetch(struct screen *screen, void *reply) {
    const struct offset_fetch_request *body = screen->request->body;
    struct offset_fetch_response *response = reply;
    /* The handler answers the groups in order. */
    for (size_t i = 0; i < response->groups.count; i++)
        offsets_filter_group(screen, body->groups.items[i].topics.is_null,
                             &response->groups.items[i]);

    TAKE_OUT (topic, response->topics,
              body->topics.is_null && !screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) {
    }
    FOR_EACH (topic, response->topics) {
        if (screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) continue;
        FOR_EACH (partition, topic->partitions)
            *partition = (struct offset_fetch_response_partition){partition->partition_index, -1,
                                                                  -1, bytes_of_string(""),
                                                                  KAFKA_TOPIC_AUTHORIZATION_FAILED};
    }
}

/* Administration */

static void filter_list_groups(struct screen *screen, void *reply) {
    struct list_groups_response *response = reply;
    if (screen_may_on_cluster(screen, ACL_DESCRIBE)) return;
    TAKE_OUT (group, response->groups,
              !screen_may(screen, ACL_DESCRIBE, ACL_GROUP, group->group_id)) {
    }
}

static bool check_describe_groups(struct screen *screen) {
    struct describe_groups_request *body = screen->request->body;
    struct describe_groups_response *denials = screen->denials;
    TAKE_OUT (id, body->groups, !screen_allows(screen, ACL_DESCRIBE, ACL_GROUP, *id)) {
        struct describe_groups_response_group *out =
            ANSWER(screen, describe_groups_response_group, denials->groups);
        out->group_id = *id;
        out->error_code = KAFKA_GROUP_AUTHORIZATION_FAILED;
    }
    return true;
}

static void filter_describe_groups(struct screen *screen, void *reply) {
    FOR_EACH (group, ((struct describe_groups_response *)reply)->groups)
        group->authorized_operations =
            screen_operations(screen, group->authorized_operations, ACL_GROUP, group->group_id);
}

static bool check_describe_consumers(struct screen *screen) {
    struct consumer_group_describe_request *body = screen->request->body;
    struct consumer_group_describe_response *denials = screen->denials;
    TAKE_OUT (id, body->group_ids, !screen_allows(screen, ACL_DESCRIBE, ACL_GROUP, *id)) {
        struct consumer_group_describe_response_group *out =
            ANSWER(screen, consumer_group_describe_response_group, denials->groups);
        out->group_id = *id;
        out->error_code = KAFKA_GROUP_AUTHORIZATION_FAILED;
    }
    return true;
}

static bool may_see_assignment(struct screen *screen,
                               const struct consumer_group_describe_response_assignment *set) {
    FOR_EACH (topic, set->topic_partitions)
        if (!screen_allows(screen, ACL_DESCRIBE, ACL_TOPIC, topic->topic_name)) return false;
    return true;
}

static void filter_describe_consumers(struct screen *screen, void *reply) {
    FOR_EACH (group, ((struct consumer_group_describe_response *)reply)->groups) {
        bool may_see = true;
        FOR_EACH (member, group->members)
            may_see = may_see && may_see_assignment(screen, &member->assignment) &&
                      may_see_assignment(screen, &member->target_assignment);
        if (!may_see) {
            struct bytes id = group->group_id;
            *group = consumer_group_describe_response_group_default();
            group->group_id = id;
            group->error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
            group->error_message = bytes_of_string("The group has topics that you may not see.");
        }
        group->authorized_operations =
            screen_operations(screen, group->authorized_operations, ACL_GROUP, group->group_id);
    }
}

static bool check_delete_groups(struct screen *screen) {
    struct delete_groups_request *body = screen->request->body;
    struct delete_groups_response *denials = screen->denials;
    struct map seen = {.env = screen->request->env};
    TAKE_OUT (id, body->groups_names, !screen_allows(screen, ACL_DELETE, ACL_GROUP, *id)) {
        if (map_put(&seen, *id, screen) != NULL) continue;
        *ANSWER(screen, delete_groups_response_result, denials->results) =
            (struct delete_groups_response_result){*id, KAFKA_GROUP_AUTHORIZATION_FAILED};
    }
    map_free(&seen);
    return true;
}

const struct rule rules_for_groups[] = {
    {API_FIND_COORDINATOR, .check = check_find_coordinator},
    {API_JOIN_GROUP, .check = check_join},
    {API_SYNC_GROUP, .check = check_sync},
    {API_HEARTBEAT, .check = check_heartbeat},
    {API_LEAVE_GROUP, .check = check_leave},
    {API_CONSUMER_GROUP_HEARTBEAT, .check = check_consumer_heartbeat},
    {API_OFFSET_COMMIT, .check = check_offset_commit},
    {API_OFFSET_DELETE, .check = check_offset_delete},
    {API_OFFSET_FETCH, .check = check_offset_fetch, .filter = filter_offset_fetch},
    {API_LIST_GROUPS, .filter = filter_list_groups},
    {API_DESCRIBE_GROUPS, .check = check_describe_groups, .filter = filter_describe_groups},
    {API_CONSUMER_GROUP_DESCRIBE, .check = check_describe_consumers,
     .filter = filter_describe_consumers},
    {API_DELETE_GROUPS, .check = check_delete_groups},
    {-1},
};
