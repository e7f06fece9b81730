/* Committed offsets: how they are kept, OffsetCommit and OffsetDelete. */
#include "base/probe.h"
#include "coordinator/group/embedded.h"
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"
#include "coordinator/java_string.h"
#include "protocol/messages/offset_commit.h"
#include "protocol/messages/offset_delete.h"

enum { MEMBER_EPOCH_VERSION = 9, TOPIC_ID_VERSION = 10, BROKERS_RETENTION = -1 };
enum { BROKERS_CLOCK = -1 }; /* Version 1 alone lets a client date its commit. */

struct bytes offset_key(const struct group *group, struct bytes topic, int32_t partition) {
    struct writer *key = &group->groups->offset_key;
    key->size = 0;
    write_int32(key, partition);
    write_bytes(key, topic);
    return writer_bytes(key);
}

const struct committed *offset_find(const struct group *group, struct bytes topic,
                                    int32_t partition) {
    return map_get(&group->offsets, offset_key(group, topic, partition));
}

const struct image_topic *offset_topic(const struct image *image,
                                       const struct committed *committed) {
    return uuid_is_zero(committed->value.topic_id)
               ? image_topic_by_name(image, committed->topic)
               : image_topic_by_id(image, committed->value.topic_id);
}

struct committed *committed_create(struct env *env, const struct group_key *key,
                                   const struct offset_commit_value *value, int64_t record_offset) {
    struct bytes topic = key->name, metadata = value->metadata;
    struct committed *committed =
        memory_resize(env, NULL, sizeof *committed + topic.size + metadata.size);
    uint8_t *text = (uint8_t *)(committed + 1);
    *committed = (struct committed){topic, key->partition, *value, record_offset};
    committed->topic.data = memcpy(text, topic.data, topic.size);
    committed->value.metadata.data = memcpy(text + topic.size, metadata.data, metadata.size);
    return committed;
}

void offsets_put(struct group *group, struct committed *committed) {
    struct bytes key = offset_key(group, committed->topic, committed->partition);
    const struct committed *before = map_get(&group->offsets, key);
    bool is_later = before == NULL || before->record_offset <= committed->record_offset;
    memory_free(group->env, is_later ? map_put(&group->offsets, key, committed) : committed);
}

void offsets_replay(struct group *group, const struct group_key *key,
                    const struct offset_commit_value *value, int64_t record_offset) {
    if (value != NULL) {
        offsets_put(group, committed_create(group->env, key, value, record_offset));
        return;
    }
    memory_free(group->env,
                map_remove(&group->offsets, offset_key(group, key->name, key->partition)));
    pending_forget(group, key->name, key->partition);
}

void offset_add(struct groups *groups, struct bytes group_id, const struct image_topic *topic,
                int32_t partition, struct offset_commit_value value, int16_t *error) {
    if (*error == KAFKA_NONE && topic == NULL) *error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (*error == KAFKA_NONE &&
        (int64_t)java_string_length(value.metadata) > groups->config->offset_metadata_max_bytes)
        *error = KAFKA_OFFSET_METADATA_TOO_LARGE;
    if (*error != KAFKA_NONE || shard_batch_is_too_large(groups->shard)) return;
    value.topic_id = topic->id;
    struct group_key key = {RECORD_OFFSET, group_id, bytes_of_string(topic->name), partition};
    groups_add_record(groups, key, &value);
}

enum kafka_error offset_remove(const struct group *group, const struct committed *committed) {
    struct group_key key = {RECORD_OFFSET, group->id, committed->topic, committed->partition};
    groups_add_record(group->groups, key, NULL);
    return shard_write_if_large(group->groups->shard);
}

/* OffsetCommit. A negative generation comes from a tool, or from a consumer outside any group. */

static enum kafka_error classic_check_commit(const struct group *group,
                                             const struct offset_commit_request *body) {
    int32_t generation = body->generation_id_or_member_epoch;
    enum kafka_error error;
    struct classic_member *member =
        classic_identify(group, body->member_id, body->group_instance_id, &error);
    if (member == NULL) return error;
    if (generation != group->classic.generation) return KAFKA_ILLEGAL_GENERATION;
    if (group->classic.state == CLASSIC_SYNCING) return KAFKA_REBALANCE_IN_PROGRESS;
    classic_member_renew(member);
    return KAFKA_NONE;
}

static enum kafka_error commit_check(struct groups *groups, struct call *call) {
    const struct offset_commit_request *body = call->question;
    const struct group *group = groups_find(groups, body->group_id);
    int32_t epoch = body->generation_id_or_member_epoch;
    bool knows_epochs = call->request->version >= MEMBER_EPOCH_VERSION;
    if (group == NULL && epoch < 0) return groups_check_room(groups, call);
    if (group == NULL) return knows_epochs ? KAFKA_GROUP_ID_NOT_FOUND : KAFKA_ILLEGAL_GENERATION;
    if ((epoch < 0 && group_is_empty(group)) || BUG(groups->env, "unfenced-offset-commit"))
        return KAFKA_NONE;
    if (group->type == GROUP_CLASSIC) return classic_check_commit(group, body);

    const struct consumer_member *member = map_get(&group->consumer.members, body->member_id);
    if (member == NULL) return KAFKA_UNKNOWN_MEMBER_ID;
    if (!knows_epochs && !consumer_member_is_guest(member)) return KAFKA_UNSUPPORTED_VERSION;
    return consumer_member_check_epoch(member, epoch);
}

static const struct image_topic *commit_topic(const struct image *image,
                                              const struct offset_commit_request_topic *topic) {
    return topic->name.data != NULL ? image_topic_by_name(image, topic->name)
                                    : image_topic_by_id(image, topic->topic_id);
}

static void commit_add_topic(struct groups *groups, const struct offset_commit_request *body,
                             const struct offset_commit_request_topic *asked,
                             struct offset_commit_response_topic *answers) {
    const struct image_topic *topic = commit_topic(groups_image(groups), asked);
    int64_t now_ms = env_wall_ms(groups->env);
    for (size_t i = 0; i < asked->partitions.count; i++) {
        const struct offset_commit_request_partition *partition = &asked->partitions.items[i];
        struct offset_commit_value value = {
            .offset = partition->committed_offset,
            .leader_epoch = partition->committed_leader_epoch,
            .metadata = partition->committed_metadata,
            .commit_timestamp =
                partition->commit_timestamp != BROKERS_CLOCK ? partition->commit_timestamp : now_ms,
            .expire_timestamp = body->retention_time_ms == BROKERS_RETENTION
                                    ? -1
                                    : saturating_add(now_ms, body->retention_time_ms)};
        offset_add(groups, body->group_id, topic, partition->partition_index, value,
                   &answers->partitions.items[i].error_code);
    }
}

static enum kafka_error commit_decide(void *state, struct call *call) {
    struct groups *groups = state;
    const struct offset_commit_request *body = call->question;
    struct offset_commit_response *response = call->answer;
    enum kafka_error error = commit_check(groups, call);
    if (error != KAFKA_NONE) return error;
    if (!shard_can_commit(groups->shard)) return KAFKA_COORDINATOR_NOT_AVAILABLE;

    for (size_t i = 0; i < body->topics.count; i++)
        commit_add_topic(groups, body, &body->topics.items[i], &response->topics.items[i]);
    error = shard_write(groups->shard);
    return error == KAFKA_MESSAGE_TOO_LARGE ? KAFKA_INVALID_COMMIT_OFFSET_SIZE : error;
}

static void commit_fail(struct call *call, enum kafka_error error) {
    struct offset_commit_response *response = call->answer;
    FOR_EACH (topic, response->topics)
        FOR_EACH (partition, topic->partitions)
            if (partition->error_code != KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
                partition->error_code != KAFKA_UNKNOWN_TOPIC_ID)
                partition->error_code = (int16_t)error;
}

/* Lays out an answer for every partition. False if none of them exists. */
static bool commit_prepare(const struct image *image, struct request *request,
                           struct offset_commit_response *response) {
    const struct offset_commit_request *body = request->body;
    bool any_exists = false;
    FOR_EACH (asked, body->topics) {
        const struct image_topic *topic = commit_topic(image, asked);
        int16_t missing = topic == NULL && request->version >= TOPIC_ID_VERSION
                              ? KAFKA_UNKNOWN_TOPIC_ID
                              : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        struct offset_commit_response_topic *answers =
            ARENA_PUSH(&request->arena, response->topics);
        *answers = (struct offset_commit_response_topic){asked->name, asked->topic_id};
        ARENA_RESERVE(&request->arena, answers->partitions, asked->partitions.count);
        FOR_EACH (partition, asked->partitions) {
            bool exists = image_partition(topic, partition->partition_index) != NULL;
            *ARENA_PUSH(&request->arena, answers->partitions) =
                (struct offset_commit_response_partition){partition->partition_index,
                                                          (int16_t)(exists ? KAFKA_NONE : missing)};
            any_exists |= exists;
        }
    }
    return any_exists;
}

void group_handle_offset_commit(struct coordinator *coordinator, struct request *request) {
    const struct offset_commit_request *body = request->body;
    struct reply *reply = reply_begin(request, 1);
    if (commit_prepare(coordinator->replicas->image, request, reply->response))
        coordinator_call(
            coordinator, reply,
            (struct call){body->group_id, body, reply->response, commit_decide, commit_fail});
    reply_end(reply);
}

/* OffsetDelete (KIP-496) */

static enum kafka_error delete_from_topic(struct group *group, struct call *call,
                                          const struct offset_delete_request_topic *asked,
                                          bool is_subscribed) {
    struct offset_delete_response *response = call->answer;
    struct arena *arena = &call->request->arena;
    const struct image_topic *topic = image_topic_by_name(groups_image(group->groups), asked->name);
    struct offset_delete_response_topic *answers = ARENA_PUSH(arena, response->topics);
    answers->name = asked->name;
    FOR_EACH (partition, asked->partitions) {
        struct offset_delete_response_partition *answer = ARENA_PUSH(arena, answers->partitions);
        answer->partition_index = partition->partition_index;
        const struct committed *committed =
            offset_find(group, asked->name, answer->partition_index);
        if (committed == NULL)
            committed = pending_find(group, asked->name, answer->partition_index);
        if (image_partition(topic, answer->partition_index) == NULL) {
            answer->error_code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        } else if (is_subscribed) {
            answer->error_code = KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
        } else if (committed != NULL) {
            enum kafka_error error = offset_remove(group, committed);
            if (error != KAFKA_NONE) return error;
        }
    }
    return KAFKA_NONE;
}

static enum kafka_error delete_decide(void *state, struct call *call) {
    struct groups *groups = state;
    const struct offset_delete_request *body = call->question;
    struct group *group = groups_find(groups, body->group_id);
    if (group == NULL) return KAFKA_GROUP_ID_NOT_FOUND;
    if (group->type == GROUP_CLASSIC && !group_is_empty(group) &&
        !bytes_equal_string(group->classic.protocol_type, PROTOCOL_TYPE_CONSUMER))
        return KAFKA_NON_EMPTY_GROUP;
    if (!shard_can_commit(groups->shard)) return KAFKA_COORDINATOR_NOT_AVAILABLE;

    struct map subscribed = {.env = groups->env};
    bool is_known = group_tally_topics(group, &subscribed);
    enum kafka_error error = KAFKA_NONE;
    FOR_EACH (topic, body->topics)
        if (error == KAFKA_NONE)
            error = delete_from_topic(group, call, topic,
                                      !is_known || tally_count(&subscribed, topic->name) > 0);
    tally_free(&subscribed);
    return error != KAFKA_NONE ? error : shard_write(groups->shard);
}

static void delete_fail(struct call *call, enum kafka_error error) {
    *(struct offset_delete_response *)call->answer =
        (struct offset_delete_response){.error_code = (int16_t)error};
}

void group_handle_offset_delete(struct coordinator *coordinator, struct request *request) {
    const struct offset_delete_request *body = request->body;
    coordinator_serve(coordinator, request,
                      (struct call){.key = body->group_id,
                                    .decide = delete_decide,
                                    .fail = delete_fail,
                                    .objection = group_id_check(body->group_id)});
}
