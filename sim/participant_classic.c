/* The classic protocol, eager or cooperative (KIP-429), with the assignor that a leader runs. */
#include "protocol/messages/consumer_protocol.h"
#include "protocol/messages/heartbeat.h"
#include "protocol/messages/join_group.h"
#include "protocol/messages/leave_group.h"
#include "protocol/messages/sync_group.h"
#include "sim/participant.h"

enum { STATIC_JOIN_VERSION = 5, STATIC_VERSION = 3, OWNED_GENERATION_VERSION = 2, NOBODY = -1 };

static const char protocol_type[] = "consumer";

/* What the opaque fields hold. */

static struct bytes embedded_encode(struct participant *self, const struct schema *schema,
                                    int16_t version, const void *message) {
    struct writer writer = {.env = &self->client.env};
    write_int16(&writer, version);
    message_encode(schema, version, message, &writer);
    struct bytes encoded = arena_copy(&self->life.arena, writer_bytes(&writer));
    writer_free(&writer);
    return encoded;
}

static bool embedded_decode(struct participant *self, const struct schema *schema,
                            struct bytes encoded, void *message) {
    struct reader reader = reader_make(encoded);
    int16_t version = read_int16(&reader);
    if (message_decode(schema, version, &reader, &self->life.arena, message) == STATUS_OK)
        return true;
    CLIENT_FAIL(&self->client, "bad-answer", "the coordinator sent a malformed %s", schema->name);
    return false;
}

static struct bytes subscription_encode(struct participant *self) {
    struct life *life = &self->life;
    struct consumer_protocol_subscription subscription = consumer_protocol_subscription_default();
    *ARENA_PUSH(&life->arena, subscription.topics) = self->client.topic;
    subscription.generation_id = life->owned_generation;
    struct int32_array owned = participant_indexes(self, life->owned);
    if (owned.count > 0)
        *ARENA_PUSH(&life->arena, subscription.owned_partitions) =
            (struct consumer_protocol_subscription_owned_partition){self->client.topic, owned};
    int16_t oldest = life->protocol == SPEAKS_COOPERATIVE ? OWNED_GENERATION_VERSION : 0;
    return embedded_encode(self, &consumer_protocol_subscription_schema,
                           participant_version(self, oldest, 3), &subscription);
}

static struct bytes assignment_encode(struct participant *self, partition_mask partitions) {
    struct consumer_protocol_assignment assignment = consumer_protocol_assignment_default();
    struct int32_array indexes = participant_indexes(self, partitions);
    *ARENA_PUSH(&self->life.arena, assignment.assigned_partitions) =
        (struct consumer_protocol_assignment_assigned_partition){self->client.topic, indexes};
    return embedded_encode(self, &consumer_protocol_assignment_schema,
                           participant_version(self, 0, 3), &assignment);
}

static partition_mask assignment_decode(struct participant *self, struct bytes encoded) {
    struct consumer_protocol_assignment assignment;
    partition_mask partitions = 0;
    if (encoded.size > 0 &&
        embedded_decode(self, &consumer_protocol_assignment_schema, encoded, &assignment))
        FOR_EACH (topic, assignment.assigned_partitions)
            partitions |= participant_mask(self, &topic->partitions);
    return partitions;
}

/* The assignor: balanced and sticky. A partition that moves has no owner for one generation. */

struct share {
    partition_mask owned, target;
    int32_t generation;
};

/* Where two claim a partition, the later generation is believed. */
static int share_owning(const struct share *shares, int count, int32_t partition) {
    int owner = NOBODY;
    for (int i = 0; i < count; i++)
        if ((shares[i].owned & partition_bit(partition)) &&
            (owner == NOBODY || shares[i].generation > shares[owner].generation))
            owner = i;
    return owner;
}

static struct share *share_smallest(struct share *shares, int count, int first) {
    struct share *smallest = &shares[first];
    for (int i = 0; i < count; i++)
        if (__builtin_popcount(shares[i].target) < __builtin_popcount(smallest->target))
            smallest = &shares[i];
    return smallest;
}

static void shares_balance(struct participant *self, struct share *shares, int count) {
    int32_t partition_count = self->client.partition_count;
    int quota = partition_count / count, extras = partition_count % count;
    partition_mask claimed = 0, kept = 0;
    for (int32_t i = 0; i < partition_count; i++) {
        int owner = share_owning(shares, count, i);
        if (owner == NOBODY) continue;
        claimed |= partition_bit(i);
        int size = __builtin_popcount(shares[owner].target);
        if (size > quota || (size == quota && extras-- <= 0)) continue;
        shares[owner].target |= partition_bit(i);
        kept |= partition_bit(i);
    }
    for (int32_t i = 0; i < partition_count; i++) {
        int first = (int)rng_below(&self->client.rng, (uint64_t)count);
        if ((kept & partition_bit(i)) == 0)
            share_smallest(shares, count, first)->target |= partition_bit(i);
    }
    for (int i = 0; i < count; i++) shares[i].target &= kept | ~claimed;
}

static void classic_assign(struct participant *self, const struct join_group_response *joined,
                           struct sync_group_request *request) {
    struct arena *arena = &self->life.arena;
    int count = (int)joined->members.count;
    if (count == 0) {
        CLIENT_FAIL(&self->client, "bad-answer", "it leads generation %d, which has no members",
                    joined->generation_id);
        return;
    }
    struct share *shares = arena_allocate(arena, (size_t)count * sizeof *shares);
    for (int i = 0; i < count; i++) {
        struct consumer_protocol_subscription subscription;
        if (!embedded_decode(self, &consumer_protocol_subscription_schema,
                             joined->members.items[i].metadata, &subscription))
            return;
        shares[i].generation = subscription.generation_id;
        FOR_EACH (topic, subscription.owned_partitions)
            shares[i].owned |= participant_mask(self, &topic->partitions);
    }
    shares_balance(self, shares, count);
    for (int i = 0; i < count; i++) {
        struct bytes assignment = assignment_encode(self, shares[i].target);
        *ARENA_PUSH(arena, request->assignments) =
            (struct sync_group_request_assignment){joined->members.items[i].member_id, assignment};
    }
}

/* Rebalancing. */

static int16_t classic_version(const struct participant *self, int16_t oldest_static,
                               int16_t newest) {
    return participant_version(self, self->instance_id.data != NULL ? oldest_static : 0, newest);
}

/* For the two requests that a coordinator holds until the other members have come. */
static void *classic_call_patiently(struct task *task, struct participant *self,
                                    const struct api_schema *api, int16_t version,
                                    const void *request) {
    int64_t patience_ms = 2 * self->client.workload->session_ms.high;
    self->client.timeout_ms += patience_ms;
    void *response = participant_call(task, self, api, version, request);
    self->client.timeout_ms -= patience_ms;
    return response;
}

static void classic_take_assignment(struct task *task, struct participant *self,
                                    partition_mask assigned) {
    struct life *life = &self->life;
    partition_mask revoked = life->owned & ~assigned;
    participant_on_grant(self, assigned);
    participant_own(self, life->owned | assigned);
    /* What it owned before, it may have lost meanwhile without being told. */
    for (int32_t i = 0; i < self->client.partition_count; i++)
        life->holdings[i].since =
            (revoked & partition_bit(i)) ? INT64_MAX : group_model_tick(self->model);
    life->owned_generation = life->generation;
    life->is_in_step = revoked == 0;
    participant_commit(task, self, revoked);
    participant_own(self, life->owned & assigned);
}

static void classic_sync(struct task *task, struct participant *self,
                         const struct join_group_response *joined) {
    struct sync_group_request request = sync_group_request_default();
    request.group_id = self->group_id;
    request.generation_id = joined->generation_id;
    request.member_id = joined->member_id;
    request.group_instance_id = self->instance_id;
    request.protocol_type = bytes_of_string(protocol_type);
    request.protocol_name = joined->protocol_name;
    if (bytes_equal(joined->leader, joined->member_id) && !joined->skip_assignment)
        classic_assign(self, joined, &request);

    const struct sync_group_response *response = classic_call_patiently(
        task, self, &sync_group_api, classic_version(self, STATIC_VERSION, 5), &request);
    if (response != NULL && participant_check(self, &sync_group_api, response->error_code))
        classic_take_assignment(task, self, assignment_decode(self, response->assignment));
}

/* In a mixed group the eager members list the cooperative assignor too, as during an upgrade. */
static void classic_list_protocols(struct participant *self, struct join_group_request *request) {
    struct bytes subscription = subscription_encode(self);
    if (self->client.workload->protocol != SPEAKS_EAGER)
        *ARENA_PUSH(&self->life.arena, request->protocols) = (struct join_group_request_protocol){
            bytes_of_string("cooperative-sticky"), subscription};
    if (self->life.protocol == SPEAKS_EAGER)
        *ARENA_PUSH(&self->life.arena, request->protocols) =
            (struct join_group_request_protocol){bytes_of_string("range"), subscription};
}

static void classic_join(struct task *task, struct participant *self) {
    struct life *life = &self->life;
    if (life->protocol == SPEAKS_EAGER) {
        participant_commit(task, self, life->owned);
        participant_own(self, 0);
    }
    struct join_group_request request = join_group_request_default();
    request.group_id = self->group_id;
    request.session_timeout_ms = life->session_timeout_ms;
    request.rebalance_timeout_ms = participant_rebalance_timeout_ms(self);
    request.member_id = bytes_of_string(life->member_id);
    request.group_instance_id = self->instance_id;
    request.protocol_type = bytes_of_string(protocol_type);
    classic_list_protocols(self, &request);

    const struct join_group_response *response = classic_call_patiently(
        task, self, &join_group_api, classic_version(self, STATIC_JOIN_VERSION, 9), &request);
    if (response == NULL) return;
    if (response->error_code == KAFKA_MEMBER_ID_REQUIRED) {
        participant_keep_id(self, response->member_id);
    } else if (participant_check(self, &join_group_api, response->error_code)) {
        CLIENT_TRACE(&self->client, "has joined generation %d as %.*s", response->generation_id,
                     BYTES_ARG(response->member_id));
        participant_keep_id(self, response->member_id);
        life->generation = response->generation_id;
        for (int32_t i = 0; i < self->client.partition_count; i++)
            life->holdings[i].since = INT64_MAX;
        classic_sync(task, self, response);
    }
}

static void classic_heartbeat(struct task *task, struct participant *self) {
    struct heartbeat_request request = {self->group_id, self->life.generation,
                                        bytes_of_string(self->life.member_id), self->instance_id};
    const struct heartbeat_response *response = participant_call(
        task, self, &heartbeat_api, classic_version(self, STATIC_VERSION, 4), &request);
    if (response != NULL) participant_check(self, &heartbeat_api, response->error_code);
}

static void classic_keep(struct task *task, struct participant *self) {
    if (self->life.is_in_step) classic_heartbeat(task, self);
    if (!self->life.is_in_step && self->life.coordinator != NO_BROKER) classic_join(task, self);
}

/* A static member says nothing, so that its successor finds its place as it was (KIP-345). */
static void classic_leave(struct task *task, struct participant *self) {
    if (self->instance_id.data != NULL) return;
    struct leave_group_request request = leave_group_request_default();
    request.group_id = self->group_id;
    request.member_id = bytes_of_string(self->life.member_id);
    leave_group_request_member_add(&self->life.arena, &request.members)->member_id =
        request.member_id;
    const struct leave_group_response *response =
        participant_call(task, self, &leave_group_api, participant_version(self, 0, 5), &request);
    if (response != NULL) participant_check(self, &leave_group_api, response->error_code);
}

const struct membership classic_membership = {classic_keep, classic_heartbeat, classic_leave};
