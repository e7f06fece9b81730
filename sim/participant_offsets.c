/* A group member's work: reading its partitions from the group's offsets on, and committing. */
#include "protocol/messages/offset_commit.h"
#include "protocol/messages/offset_fetch.h"
#include "sim/isolation.h"
#include "sim/participant.h"

enum { STATIC_COMMIT_VERSION = 7, STABLE_VERSION = 7, MEMBER_EPOCH_VERSION = 9 };

/* OffsetFetch */

static void participant_on_offset(struct participant *self, int32_t partition, int64_t offset,
                                  struct bytes metadata) {
    int64_t number = NO_COMMIT;
    if (metadata.size > 0 && !bytes_parse_int64(metadata, &number)) number = -1;
    if (!client_check_partition(&self->client, partition)) return;
    CLIENT_TRACE(&self->client, "partition %d commit %" PRId64 ": read back", partition, number);
    self->duty->on_offset(self, partition, number, offset);
    struct holding *holding = &self->life.holdings[partition];
    if (holding->position == NO_OFFSET) holding->position = MAX(offset, 0);
    /* Its own commit was overtaken by one that was on its way, or has been lost with a disk. */
    if (offset != holding->committed) holding->committed = NO_OFFSET;
    holding->checked = holding->committed;
}

static void participant_on_offsets(struct participant *self,
                                   const struct offset_fetch_response *response) {
    if (!participant_check(self, &offset_fetch_api, response->error_code)) return;
    FOR_EACH (topic, response->topics)
        FOR_EACH (each, topic->partitions)
            if (participant_check(self, &offset_fetch_api, each->error_code))
                participant_on_offset(self, each->partition_index, each->committed_offset,
                                      each->metadata);
    FOR_EACH (group, response->groups) {
        if (!participant_check(self, &offset_fetch_api, group->error_code)) return;
        FOR_EACH (topic, group->topics)
            FOR_EACH (each, topic->partitions)
                if (participant_check(self, &offset_fetch_api, each->error_code))
                    participant_on_offset(self, each->partition_index, each->committed_offset,
                                          each->metadata);
    }
}

void participant_read_offsets(struct task *task, struct participant *self) {
    struct client *client = &self->client;
    struct life *life = &self->life;
    struct int32_array indexes = participant_indexes(self, ~(partition_mask)0);
    struct offset_fetch_request request = offset_fetch_request_default();
    request.group_id = self->group_id;
    request.require_stable = true;
    *offset_fetch_request_topic_add(&life->arena, &request.topics) =
        (struct offset_fetch_request_topic){client->topic, indexes};
    struct offset_fetch_request_group *group =
        offset_fetch_request_group_add(&life->arena, &request.groups);
    group->group_id = self->group_id;
    *offset_fetch_request_group_topic_add(&life->arena, &group->topics) =
        (struct offset_fetch_request_group_topic){client->topic, client->topic_id, indexes};

    bool has_epochs = life->protocol == SPEAKS_CONSUMER;
    if (has_epochs && life->generation > 0) {
        group->member_id = bytes_of_string(life->member_id);
        group->member_epoch = life->generation;
    }
    int16_t oldest = self->duty->is_transactional ? STABLE_VERSION : 1;
    int16_t version = participant_version(self, has_epochs ? MEMBER_EPOCH_VERSION : oldest, 10);
    const struct offset_fetch_response *response =
        participant_call(task, self, &offset_fetch_api, version, &request);
    if (response != NULL) participant_on_offsets(self, response);
}

/* OffsetCommit */

static void participant_on_commit(struct participant *self, int32_t partition, uint32_t number,
                                  int16_t error) {
    CLIENT_TRACE(&self->client, "partition %d commit %u: %s", partition, number,
                 kafka_error_name(error));
    if (error == KAFKA_NONE) {
        group_model_on_ack(self->model, partition, number);
        self->life.holdings[partition].committed = self->life.holdings[partition].position;
    } else if (!kafka_error_is_retriable(error)) {
        group_model_on_refusal(self->model, partition, number);
    }
    participant_check(self, &offset_commit_api, error);
}

static uint32_t participant_add_commit(struct participant *self, int32_t partition,
                                       struct offset_commit_request_topic *topic) {
    struct life *life = &self->life;
    const struct holding *holding = &life->holdings[partition];
    uint32_t number = group_model_send_commit(
        self->model, partition,
        (struct group_commit){holding->position, life->generation, self->seat, holding->since});
    CLIENT_TRACE(&self->client, "partition %d commit %u: offset %" PRId64 " in generation %d",
                 partition, number, holding->position, life->generation);
    struct offset_commit_request_partition *entry =
        offset_commit_request_partition_add(&life->arena, &topic->partitions);
    entry->partition_index = partition;
    entry->committed_offset = holding->position;
    entry->committed_metadata = arena_format(&life->arena, "%u", number);
    return number;
}

void participant_commit(struct task *task, struct participant *self, partition_mask partitions) {
    struct life *life = &self->life;
    if (life->state == LIFE_OVER || life->coordinator == NO_BROKER || self->duty->is_transactional)
        return;
    struct offset_commit_request request = offset_commit_request_default();
    request.group_id = self->group_id;
    request.generation_id_or_member_epoch = life->generation;
    request.member_id = bytes_of_string(life->member_id);
    request.group_instance_id = self->instance_id;
    struct offset_commit_request_topic *topic =
        offset_commit_request_topic_add(&life->arena, &request.topics);
    topic->name = self->client.topic;
    topic->topic_id = self->client.topic_id;
    uint32_t numbers[PARTITIONS_MAX] = {0};
    for (int32_t i = 0; i < self->client.partition_count; i++)
        if ((partitions & life->owned & partition_bit(i)) &&
            life->holdings[i].position != NO_OFFSET)
            numbers[i] = participant_add_commit(self, i, topic);
    if (topic->partitions.count == 0) return;

    int16_t oldest = self->instance_id.data != NULL ? STATIC_COMMIT_VERSION : 2;
    if (life->protocol == SPEAKS_CONSUMER) oldest = MEMBER_EPOCH_VERSION;
    const struct offset_commit_response *response = participant_call(
        task, self, &offset_commit_api, participant_version(self, oldest, 10), &request);
    if (response == NULL) return;
    FOR_EACH (answers, response->topics) {
        FOR_EACH (answer, answers->partitions) {
            int32_t partition = answer->partition_index;
            if (client_check_partition(&self->client, partition) && numbers[partition] != NO_COMMIT)
                participant_on_commit(self, partition, numbers[partition], answer->error_code);
        }
    }
}

/* Fetch. The consumer that is in no group tests sessions and epochs, so this one is plain. */

static void participant_on_answer(struct participant *self, int32_t broker,
                                  const struct fetch_response_partition *answer) {
    struct client *client = &self->client;
    if (answer->error_code == KAFKA_NONE) {
        self->duty->on_records(self, answer);
    } else if (answer->error_code != KAFKA_OFFSET_OUT_OF_RANGE) {
        client_check_error(client, &fetch_api, answer->error_code);
        client_on_refusal(client, broker, answer->partition_index, NO_ROUTE);
    } else if (self->duty->is_transactional) {
        /* The broker is a deposed leader. To start again would be to process twice. */
        client_on_refusal(client, broker, answer->partition_index, NO_ROUTE);
    } else {
        self->life.holdings[answer->partition_index].position = 0;
    }
}

void participant_fetch(struct task *task, struct participant *self, partition_mask partitions) {
    struct client *client = &self->client;
    struct life *life = &self->life;
    if (partitions == 0 || life->state == LIFE_OVER) return;
    int32_t broker =
        client->routes[__builtin_ctzll(host_set_pick(partitions, &client->rng))].leader;
    if (broker == NO_BROKER) return;

    struct fetch_request request = fetch_request_default();
    if (self->duty->is_transactional) request.isolation_level = READ_COMMITTED;
    struct fetch_request_topic *topic = fetch_request_topic_add(&life->arena, &request.topics);
    topic->topic = client->topic;
    topic->topic_id = client->topic_id;
    for (int32_t i = 0; i < client->partition_count; i++) {
        if ((partitions & partition_bit(i)) == 0 || client->routes[i].leader != broker) continue;
        struct fetch_request_partition *part =
            fetch_request_partition_add(&life->arena, &topic->partitions);
        part->partition = i;
        part->fetch_offset = life->holdings[i].position;
        part->partition_max_bytes = MIB;
    }
    const struct fetch_response *response = wire_call(
        task, client, broker, &fetch_api, participant_version(self, 4, 18), &request, &life->arena);
    if (response == NULL) return;
    FOR_EACH (answers, response->responses)
        FOR_EACH (answer, answers->partitions)
            if (client_check_partition(client, answer->partition_index))
                participant_on_answer(self, broker, answer);
}

partition_mask participant_find_positions(struct task *task, struct participant *self,
                                          bool anyway) {
    struct life *life = &self->life;
    bool must_read = anyway;
    for (int32_t i = 0; i < self->client.partition_count; i++) {
        const struct holding *holding = &life->holdings[i];
        bool is_unchecked = self->client.run->healed && holding->checked != holding->committed;
        if (life->owned & partition_bit(i))
            must_read |= holding->position == NO_OFFSET || is_unchecked;
    }
    if (must_read) participant_read_offsets(task, self);

    partition_mask placed = 0;
    for (int32_t i = 0; i < self->client.partition_count; i++)
        if (life->holdings[i].position != NO_OFFSET) placed |= partition_bit(i);
    return placed & life->owned;
}

partition_mask participant_uncommitted(const struct participant *self) {
    const struct holding *holdings = self->life.holdings;
    partition_mask moved = 0;
    for (int32_t i = 0; i < self->client.partition_count; i++)
        if (holdings[i].position != holdings[i].committed) moved |= partition_bit(i);
    return moved;
}

/* The plain duty: to read, and commit. */

static void plain_on_offset(struct participant *self, int32_t partition, int64_t number,
                            int64_t offset) {
    group_model_on_read(self->model, partition, number, offset, self->span);
}

static void plain_on_records(struct participant *self,
                             const struct fetch_response_partition *answer) {
    struct client *client = &self->client;
    struct bytes rest = answer->records.bytes;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;) {
        model_on_read(&client->run->model, client->replica_sets[answer->partition_index].partition,
                      &batch, client->name.text);
        self->life.holdings[answer->partition_index].position = batch.last_offset + 1;
    }
}

static void plain_poll(struct task *task, struct participant *self) {
    participant_fetch(task, self, participant_find_positions(task, self, false));
    if (self->life.is_in_step) participant_commit(task, self, participant_uncommitted(self));
}

void participant_start(struct run *run, const struct workload *workload) {
    static const struct duty duty = {
        .on_offset = plain_on_offset, .on_records = plain_on_records, .poll = plain_poll};
    participant_create(run, workload, &duty, sizeof(struct participant));
}
