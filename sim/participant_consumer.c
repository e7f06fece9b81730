/* The consumer protocol (KIP-848): the coordinator assigns, and heartbeats carry everything. */
#include "protocol/messages/consumer_group_heartbeat.h"
#include "sim/participant.h"

enum {
    EPOCH_JOIN = 0,
    EPOCH_LEAVE = -1,
    EPOCH_LEAVE_FOR_NOW = -2,
    OWN_ID_VERSION = 1, /* And patterns. */
    SLOW_REVOCATION_CHANCE = 50 * PERCENT,
};

static struct consumer_group_heartbeat_request heartbeat_make(const struct participant *self,
                                                              int32_t epoch) {
    struct consumer_group_heartbeat_request request = consumer_group_heartbeat_request_default();
    request.group_id = self->group_id;
    request.member_id = bytes_of_string(self->life.member_id);
    request.member_epoch = epoch;
    request.instance_id = self->instance_id;
    return request;
}

static void heartbeat_add_profile(struct participant *self, int16_t version,
                                  struct consumer_group_heartbeat_request *request) {
    struct life *life = &self->life;
    request->rebalance_timeout_ms = participant_rebalance_timeout_ms(self);
    request->server_assignor = bytes_of_string(life->assignor);
    request->subscribed_topic_names.is_null = false;
    if (life->uses_pattern && version >= OWN_ID_VERSION) {
        request->subscribed_topic_regex =
            arena_format(&life->arena, "(%.*s)+", BYTES_ARG(self->client.topic));
    } else {
        *ARENA_PUSH(&life->arena, request->subscribed_topic_names) = self->client.topic;
    }
}

static void heartbeat_add_owned(struct participant *self,
                                struct consumer_group_heartbeat_request *request) {
    struct int32_array owned = participant_indexes(self, self->life.owned);
    request->topic_partitions.is_null = false;
    if (owned.count > 0)
        *ARENA_PUSH(&self->life.arena, request->topic_partitions) =
            (struct consumer_group_heartbeat_request_topic_partition){self->client.topic_id, owned};
}

static void consumer_on_heartbeat(struct participant *self,
                                  const struct consumer_group_heartbeat_response *response) {
    struct life *life = &self->life;
    if (response->member_epoch < MAX(life->generation, 1) || response->heartbeat_interval_ms <= 0)
        CLIENT_FAIL(&self->client, "bad-answer",
                    "a heartbeat in epoch %d got epoch %d and an interval of %d ms",
                    life->generation, response->member_epoch, response->heartbeat_interval_ms);
    bool is_news = response->assignment.is_present || response->member_epoch != life->generation;
    if (response->member_id.data != NULL) participant_keep_id(self, response->member_id);
    life->generation = response->member_epoch;
    life->reported = life->owned;
    life->must_repeat = false;
    life->is_in_step = true;

    if (response->assignment.is_present) life->assigned = 0;
    FOR_EACH (topic, response->assignment.topic_partitions) {
        if (!uuid_equal(topic->topic_id, self->client.topic_id))
            CLIENT_FAIL(&self->client, "bad-answer", "it was assigned a topic other than %.*s",
                        BYTES_ARG(self->client.topic));
        life->assigned |= participant_mask(self, &topic->partitions);
    }
    if (is_news) participant_on_grant(self, life->assigned);
}

/* Sends only what has changed, unless the last one failed. */
static void consumer_heartbeat(struct task *task, struct participant *self) {
    struct life *life = &self->life;
    int16_t version = participant_version(self, 0, 1);
    if (life->member_id[0] == '\0' && version >= OWN_ID_VERSION)
        snprintf(life->member_id, sizeof life->member_id, "%s-%" PRIx64, self->client.name.text,
                 rng_next(&self->client.rng));
    struct consumer_group_heartbeat_request request =
        heartbeat_make(self, MAX(life->generation, EPOCH_JOIN));
    bool is_full = life->must_repeat || request.member_epoch == EPOCH_JOIN;
    if (is_full) heartbeat_add_profile(self, version, &request);
    if (is_full || life->reported != life->owned) heartbeat_add_owned(self, &request);

    life->must_repeat = true;
    const struct consumer_group_heartbeat_response *response =
        participant_call(task, self, &consumer_group_heartbeat_api, version, &request);
    if (response != NULL &&
        participant_check(self, &consumer_group_heartbeat_api, response->error_code))
        consumer_on_heartbeat(self, response);
}

/* The application may take some rounds to let go, and meanwhile goes on committing. */
static void consumer_keep(struct task *task, struct participant *self) {
    struct life *life = &self->life;
    consumer_heartbeat(task, self);
    partition_mask revoked = life->owned & ~life->assigned;
    if (life->owned == life->assigned ||
        (revoked != 0 && rng_chance(&self->client.rng, SLOW_REVOCATION_CHANCE)))
        return;
    participant_commit(task, self, revoked);
    participant_own(self, life->assigned);
    consumer_heartbeat(task, self);
}

static void consumer_leave(struct task *task, struct participant *self) {
    struct consumer_group_heartbeat_request request =
        heartbeat_make(self, self->instance_id.data != NULL ? EPOCH_LEAVE_FOR_NOW : EPOCH_LEAVE);
    const struct consumer_group_heartbeat_response *response = participant_call(
        task, self, &consumer_group_heartbeat_api, participant_version(self, 0, 1), &request);
    if (response != NULL)
        participant_check(self, &consumer_group_heartbeat_api, response->error_code);
}

const struct membership consumer_membership = {consumer_keep, consumer_heartbeat, consumer_leave};
