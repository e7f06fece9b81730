/* TxnOffsetCommit. It is verified like a Produce to the group's partition, and then fenced like any
 * commit by a member (KIP-447). */
#include "protocol/messages/txn_offset_commit.h"
#include "base/probe.h"
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"
#include "replica/verification.h"

enum { LOADING_VERSION = 2, ABORTABLE_VERSION = 4, ADDS_VERSION = 5 };

/* Lives in the request's arena. */
struct txn_commit {
    struct coordinator *coordinator;
    struct reply *reply;
    struct verification verification;
    struct verification_item item;
};

static enum kafka_error member_check(const struct group *group,
                                     const struct txn_offset_commit_request *body) {
    enum kafka_error error = KAFKA_UNKNOWN_MEMBER_ID;
    int32_t generation;
    if (group->type == GROUP_CLASSIC) {
        if (classic_identify(group, body->member_id, body->group_instance_id, &error) == NULL)
            return error;
        generation = group->classic.generation;
    } else {
        const struct consumer_member *member = map_get(&group->consumer.members, body->member_id);
        if (member == NULL) return error;
        generation = member->progress.epoch;
    }
    return body->generation_id == generation ? KAFKA_NONE : KAFKA_ILLEGAL_GENERATION;
}

/* An older producer names no member, and is fenced by its transactional id alone. */
static enum kafka_error commit_check(struct groups *groups, struct call *call,
                                     const struct txn_offset_commit_request *body) {
    const struct group *group = groups_find(groups, body->group_id);
    bool is_outside = body->generation_id < 0;
    if (group == NULL)
        return is_outside ? groups_check_room(groups, call) : KAFKA_ILLEGAL_GENERATION;
    bool is_nameless = body->member_id.size == 0 && body->group_instance_id.data == NULL;
    if ((is_outside && (is_nameless || group_is_empty(group))) ||
        BUG(groups->env, "unfenced-txn-offset-commit"))
        return KAFKA_NONE;
    enum kafka_error error = member_check(group, body);
    if (error != KAFKA_NONE) PROBE(groups->env, "txn-offset-commit-fenced");
    return error;
}

static void commit_add_topic(struct groups *groups, struct bytes group_id,
                             const struct txn_offset_commit_request_topic *asked,
                             struct txn_offset_commit_response_topic *answers) {
    const struct image_topic *topic = image_topic_by_name(groups_image(groups), asked->name);
    for (size_t i = 0; i < asked->partitions.count; i++) {
        const struct txn_offset_commit_request_partition *partition = &asked->partitions.items[i];
        struct offset_commit_value value = {.offset = partition->committed_offset,
                                            .leader_epoch = partition->committed_leader_epoch,
                                            .metadata = partition->committed_metadata,
                                            .commit_timestamp = env_wall_ms(groups->env),
                                            .expire_timestamp = -1};
        offset_add(groups, group_id, topic, partition->partition_index, value,
                   &answers->partitions.items[i].error_code);
    }
}

static enum kafka_error commit_decide(void *state, struct call *call) {
    struct groups *groups = state;
    const struct txn_commit *commit = call->question;
    const struct txn_offset_commit_request *body = call->request->body;
    struct txn_offset_commit_response *response = call->answer;
    enum kafka_error error = commit_check(groups, call, body);
    if (error != KAFKA_NONE) return error;
    if (!shard_can_commit(groups->shard)) return KAFKA_COORDINATOR_NOT_AVAILABLE;

    shard_join_transaction(groups->shard, body->producer_id, body->producer_epoch,
                           commit->item.guard);
    for (size_t i = 0; i < body->topics.count; i++)
        commit_add_topic(groups, body->group_id, &body->topics.items[i],
                         &response->topics.items[i]);
    error = shard_write(groups->shard);
    return error == KAFKA_MESSAGE_TOO_LARGE ? KAFKA_INVALID_COMMIT_OFFSET_SIZE : error;
}

static void commit_fail(struct call *call, enum kafka_error error) {
    struct txn_offset_commit_response *response = call->answer;
    /* The first Java clients gave up on this one (KAFKA-7296). */
    if (error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS && call->request->version < LOADING_VERSION)
        error = KAFKA_COORDINATOR_NOT_AVAILABLE;
    FOR_EACH (topic, response->topics)
        FOR_EACH (partition, topic->partitions)
            if (partition->error_code != KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
                partition->error_code = (int16_t)error;
}

/* The client takes an error about a coordinator to be about the group's. */
static enum kafka_error objection_from(enum kafka_error error) {
    switch (error) {
    case KAFKA_NOT_LEADER_OR_FOLLOWER: return KAFKA_NOT_COORDINATOR;
    case KAFKA_NOT_COORDINATOR:
    case KAFKA_COORDINATOR_NOT_AVAILABLE:
    case KAFKA_CONCURRENT_TRANSACTIONS:
    case KAFKA_NETWORK_EXCEPTION:
    case KAFKA_NOT_ENOUGH_REPLICAS:
    case KAFKA_UNKNOWN_TOPIC_OR_PARTITION: return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    default: return error;
    }
}

static void commit_call(struct txn_commit *commit, enum kafka_error objection) {
    struct reply *reply = commit->reply;
    const struct txn_offset_commit_request *body = reply->request->body;
    coordinator_call(commit->coordinator, reply,
                     (struct call){body->group_id, commit, reply->response, commit_decide,
                                   commit_fail, objection});
    reply_end(reply);
}

static void commit_on_verified(struct verification *verification) {
    struct txn_commit *commit = CONTAINER_OF(verification, struct txn_commit, verification);
    commit_call(commit, objection_from(commit->item.error));
}

static void commit_verify(struct txn_commit *commit, const struct partition *partition) {
    const struct request *request = commit->reply->request;
    const struct txn_offset_commit_request *body = request->body;
    commit->item = (struct verification_item){bytes_of_string(OFFSETS_TOPIC_NAME), partition->key};
    commit->verification =
        (struct verification){.transactional_id = body->transactional_id,
                              .producer_id = body->producer_id,
                              .producer_epoch = body->producer_epoch,
                              .adds = request->version >= ADDS_VERSION,
                              .knows_abortable = request->version >= ABORTABLE_VERSION,
                              .items = {&commit->item, 1},
                              .done = commit_on_verified};
    if (!verification_start(partition->replicas, &commit->verification))
        commit_on_verified(&commit->verification);
}

/* Lays out an answer for every partition. False if none of them exists. */
static bool commit_prepare(const struct image *image, struct request *request,
                           struct txn_offset_commit_response *response) {
    const struct txn_offset_commit_request *body = request->body;
    bool any_exists = false;
    FOR_EACH (asked, body->topics) {
        const struct image_topic *topic = image_topic_by_name(image, asked->name);
        struct txn_offset_commit_response_topic *answers =
            ARENA_PUSH(&request->arena, response->topics);
        answers->name = asked->name;
        ARENA_RESERVE(&request->arena, answers->partitions, asked->partitions.count);
        FOR_EACH (partition, asked->partitions) {
            struct txn_offset_commit_response_partition *answer =
                ARENA_PUSH(&request->arena, answers->partitions);
            answer->partition_index = partition->partition_index;
            if (image_partition(topic, answer->partition_index) == NULL)
                answer->error_code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
            any_exists |= answer->error_code == KAFKA_NONE;
        }
    }
    return any_exists;
}

void group_handle_txn_offset_commit(struct coordinator *coordinator, struct request *request) {
    const struct txn_offset_commit_request *body = request->body;
    struct txn_commit *commit = ARENA_NEW(&request->arena, struct txn_commit);
    commit->coordinator = coordinator;
    commit->reply = reply_begin(request, 1);
    const struct shard *shard = coordinator_shard_for(coordinator, body->group_id);
    if (!commit_prepare(coordinator->replicas->image, request, commit->reply->response)) {
        reply_end(commit->reply);
    } else if (shard == NULL || shard_check(shard) != KAFKA_NONE) {
        commit_call(commit, KAFKA_NONE); /* The runtime says what is wrong. */
    } else {
        commit_verify(commit, shard->partition);
    }
}
