/* OffsetFetch. Before version 8 a request has one group, which is answered in the same way and then
 * moved to the older fields. */
#include "protocol/messages/offset_fetch.h"
#include "base/probe.h"
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"

enum { GROUP_ERROR_VERSION = 2, BATCH_VERSION = 8, TOPIC_ID_VERSION = 10 };

static struct offset_fetch_response_group_partition
partition_answer(struct call *call, int32_t index, const struct committed *committed) {
    if (committed == NULL)
        return (struct offset_fetch_response_group_partition){index, -1, -1, bytes_of_string("")};
    const struct offset_commit_value *value = &committed->value;
    return (struct offset_fetch_response_group_partition){index, value->offset, value->leader_epoch,
                                                          call_copy(call, value->metadata)};
}

/* A consumer that started from an offset which a transaction is about to move would repeat that
 * transaction's work (KIP-447). */
static struct offset_fetch_response_group_partition
stable_answer(struct call *call, const struct group *group, struct bytes topic, int32_t index,
              const struct committed *committed) {
    const struct offset_fetch_request *body = call->request->body;
    if (!body->require_stable || group == NULL || pending_find(group, topic, index) == NULL ||
        BUG(group->env, "unstable-offset-fetch"))
        return partition_answer(call, index, committed);
    PROBE(group->env, "offset-fetch-unstable");
    struct offset_fetch_response_group_partition answer = partition_answer(call, index, NULL);
    answer.error_code = KAFKA_UNSTABLE_OFFSET_COMMIT;
    return answer;
}

/* An offset whose topic is gone counts as absent, even before the sweep has reached it. */
static void fetch_named(const struct image *image, const struct group *group, struct call *call,
                        const struct offset_fetch_request_group_topic *asked,
                        struct offset_fetch_response_group_topic *answers) {
    bool by_id = call->request->version >= TOPIC_ID_VERSION;
    const struct image_topic *topic =
        by_id ? image_topic_by_id(image, asked->topic_id) : image_topic_by_name(image, asked->name);
    struct bytes name = topic != NULL ? bytes_of_string(topic->name) : asked->name;
    answers->name = asked->name;
    answers->topic_id = asked->topic_id;
    FOR_EACH (index, asked->partition_indexes) {
        if (reply_is_too_large(call->reply)) return;
        const struct committed *committed =
            group != NULL && topic != NULL ? offset_find(group, name, *index) : NULL;
        if (committed != NULL && offset_topic(image, committed) != topic) committed = NULL;
        struct offset_fetch_response_group_partition answer =
            stable_answer(call, group, name, *index, committed);
        if (by_id && topic == NULL) answer.error_code = KAFKA_UNKNOWN_TOPIC_ID;
        *ARENA_PUSH(&call->request->arena, answers->partitions) = answer;
    }
}

static void fetch_all(const struct image *image, const struct group *group, struct call *call,
                      struct offset_fetch_response_group *answer) {
    struct arena *arena = &call->request->arena;
    struct map topics = {.env = group->env};
    MAP_FOR_EACH (const struct committed, committed, &group->offsets) {
        const struct image_topic *topic = offset_topic(image, committed);
        if (topic == NULL) continue;
        struct offset_fetch_response_group_topic *answers = map_get(&topics, BYTES_OF(topic->id));
        if (answers == NULL) {
            answers = ARENA_NEW(arena, struct offset_fetch_response_group_topic);
            answers->name = call_copy(call, committed->topic);
            answers->topic_id = topic->id;
            map_put(&topics, BYTES_OF(topic->id), answers);
        }
        struct offset_fetch_response_group_partition partition =
            stable_answer(call, group, committed->topic, committed->partition, committed);
        *ARENA_PUSH(arena, answers->partitions) = partition;
    }
    MAP_FOR_EACH (const struct offset_fetch_response_group_topic, answers, &topics)
        *ARENA_PUSH(arena, answer->topics) = *answers;
    map_free(&topics);
}

static void fetch_move_to_old_fields(struct call *call) {
    const struct offset_fetch_response_group *answer = call->answer;
    struct offset_fetch_response *response = call->reply->response;
    struct arena *arena = &call->request->arena;
    response->error_code = answer->error_code;
    response->topics.count = 0;
    FOR_EACH (topic, answer->topics) {
        struct offset_fetch_response_topic *old = ARENA_PUSH(arena, response->topics);
        old->name = topic->name;
        FOR_EACH (partition, topic->partitions)
            *ARENA_PUSH(arena, old->partitions) = (struct offset_fetch_response_partition){
                partition->partition_index, partition->committed_offset,
                partition->committed_leader_epoch, partition->metadata, partition->error_code};
    }
}

/* A member of a consumer group says who it is, so that a fenced one finds out. */
static enum kafka_error fetch_check(const struct group *group,
                                    const struct offset_fetch_request_group *asked) {
    if (group == NULL || group->type == GROUP_CLASSIC ||
        (asked->member_id.data == NULL && asked->member_epoch < 0))
        return KAFKA_NONE;
    const struct consumer_member *member = map_get(&group->consumer.members, asked->member_id);
    return member != NULL ? consumer_member_check_epoch(member, asked->member_epoch)
                          : KAFKA_UNKNOWN_MEMBER_ID;
}

static enum kafka_error fetch_decide(void *state, struct call *call) {
    const struct offset_fetch_request_group *asked = call->question;
    struct offset_fetch_response_group *answer = call->answer;
    const struct image *image = groups_image(state);
    const struct group *group = groups_find(state, asked->group_id);
    enum kafka_error error = fetch_check(group, asked);
    if (error != KAFKA_NONE) return error;

    if (asked->topics.is_null && group != NULL) fetch_all(image, group, call, answer);
    FOR_EACH (topic, asked->topics)
        fetch_named(image, group, call, topic, ARENA_PUSH(&call->request->arena, answer->topics));
    if (call->request->version < BATCH_VERSION) fetch_move_to_old_fields(call);
    return KAFKA_NONE;
}

static void fetch_fail(struct call *call, enum kafka_error error) {
    const struct offset_fetch_request_group *asked = call->question;
    struct offset_fetch_response_group *answer = call->answer;
    struct arena *arena = &call->request->arena;
    /* Older Java clients give up on the first of these, and look for the coordinator on the second.
     */
    if (error == KAFKA_COORDINATOR_NOT_AVAILABLE) error = KAFKA_NOT_COORDINATOR;
    answer->error_code = (int16_t)error;
    answer->topics.count = 0;
    if (call->request->version < GROUP_ERROR_VERSION) {
        FOR_EACH (topic, asked->topics) {
            struct offset_fetch_response_group_topic *answers = ARENA_PUSH(arena, answer->topics);
            answers->name = topic->name;
            FOR_EACH (index, topic->partition_indexes) {
                if (reply_is_too_large(call->reply)) return;
                *ARENA_PUSH(arena, answers->partitions) = partition_answer(call, *index, NULL);
                ARRAY_LAST(answers->partitions).error_code = (int16_t)error;
            }
        }
    }
    if (call->request->version < BATCH_VERSION) fetch_move_to_old_fields(call);
}

static void request_move_to_new_fields(struct offset_fetch_request *body, struct arena *arena) {
    struct offset_fetch_request_group *group = offset_fetch_request_group_add(arena, &body->groups);
    group->group_id = body->group_id;
    group->topics.is_null = body->topics.is_null;
    FOR_EACH (topic, body->topics)
        *ARENA_PUSH(arena, group->topics) = (struct offset_fetch_request_group_topic){
            .name = topic->name, .partition_indexes = topic->partition_indexes};
}

void group_handle_offset_fetch(struct coordinator *coordinator, struct request *request) {
    struct offset_fetch_request *body = request->body;
    if (request->version < BATCH_VERSION) request_move_to_new_fields(body, &request->arena);
    struct reply *reply = reply_begin(request, body->groups.count);
    if (reply == NULL) return;
    struct offset_fetch_response *response = reply->response;
    ARENA_RESERVE(&request->arena, response->groups, body->groups.count);
    FOR_EACH (asked, body->groups) {
        struct offset_fetch_response_group *answer = ARENA_PUSH(&request->arena, response->groups);
        answer->group_id = asked->group_id;
        coordinator_call(coordinator, reply,
                         (struct call){asked->group_id, asked, answer, fetch_decide, fetch_fail});
    }
    reply_end(reply);
}
