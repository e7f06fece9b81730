/* The duty of a group's member that consumes, transforms and produces (KIP-447). Each turn it reads
 * committed input, and in one transaction writes its output and moves the group's offsets. */
#include "protocol/messages/txn_offset_commit.h"
#include "sim/isolation.h"
#include "sim/participant.h"
#include "sim/txn_producer.h"

enum { CHECK_CHANCE = 20 * PERCENT, NEW_ID_CHANCE = 50 * PERCENT, BEAT_INTERVAL_MS = 400 };

struct pipeline {
    struct participant member;
    struct pipeline_model *model;
    struct txn_producer producer;
    uint32_t id;
    /* Its place in the group when it read its input. */
    int32_t generation;
    struct bytes member_id;
    int64_t beat_ms;

    /* What it has read of each partition since its last transaction. */
    struct intake {
        int64_t from;
        size_t record_count;
    } intakes[PARTITIONS_MAX];
};

static struct pipeline *pipeline_of(struct participant *member) {
    return CONTAINER_OF(member, struct pipeline, member);
}

/* Under a new id, only the group and the timeout stand between it and its predecessor's work. */
static void pipeline_on_birth(struct participant *member) {
    struct pipeline *self = pipeline_of(member);
    self->id += rng_chance(&member->client.rng, NEW_ID_CHANCE);
    txn_producer_init(&self->producer, &member->client, self->id);
}

static void pipeline_on_death(struct participant *member) {
    pipeline_of(member)->producer.state = TXN_PRODUCER_DEAD;
}

static void pipeline_on_offset(struct participant *member, int32_t partition, int64_t number,
                               int64_t offset) {
    pipeline_model_on_read(pipeline_of(member)->model, partition, number, offset, member->span);
    member->life.holdings[partition].committed = offset;
}

static void pipeline_on_records(struct participant *member,
                                const struct fetch_response_partition *answer) {
    struct holding *holding = &member->life.holdings[answer->partition_index];
    struct isolated_read read = {holding->position};
    isolation_read(&member->client, answer, &read);
    holding->position = read.position;
    pipeline_of(member)->intakes[answer->partition_index].record_count += read.record_count;
}

/* The next turn starts from the group's offsets. */
static void pipeline_rewind(struct pipeline *self) {
    for (int32_t i = 0; i < self->member.client.partition_count; i++)
        self->member.life.holdings[i].position = NO_OFFSET;
}

static void pipeline_write(struct task *task, struct pipeline *self, partition_mask partitions,
                           uint32_t *steps) {
    for (int32_t i = 0; i < self->member.client.partition_count;) {
        uint32_t outputs[TXN_WRITES_MAX];
        size_t count = 0;
        for (; i < self->member.client.partition_count && count < TXN_WRITES_MAX; i++) {
            if ((partitions & partition_bit(i)) == 0) continue;
            struct step step = {self->producer.transaction, self->intakes[i].from,
                                self->member.life.holdings[i].position};
            if (self->intakes[i].record_count > 0) {
                txn_producer_make_batches(&self->producer, &step.output, 1);
                outputs[count++] = step.output;
            }
            steps[i] = pipeline_model_add_step(self->model, i, step);
            CLIENT_TRACE(&self->member.client,
                         "%s step %u: offsets %" PRId64 " to %" PRId64 " give batch %u",
                         self->model->inputs[i].name, steps[i], step.from, step.to, step.output);
        }
        txn_producer_write(task, &self->producer, outputs, count);
    }
}

static void pipeline_send_offsets(struct task *task, struct pipeline *self, const uint32_t *steps) {
    struct participant *member = &self->member;
    struct arena *arena = &member->life.arena;
    struct txn_offset_commit_request request = txn_offset_commit_request_default();
    request.group_id = member->group_id;
    request.generation_id = self->generation;
    request.member_id = self->member_id;
    request.group_instance_id = member->instance_id;
    struct txn_offset_commit_request_topic *topic =
        txn_offset_commit_request_topic_add(arena, &request.topics);
    topic->name = member->client.topic;
    for (int32_t i = 0; i < member->client.partition_count; i++) {
        struct step *step = pipeline_model_step(self->model, i, steps[i]);
        if (step == NULL) continue;
        step->sent = group_model_tick(member->model);
        *ARENA_PUSH(arena, topic->partitions) = (struct txn_offset_commit_request_partition){
            i, step->to, NO_LEADER_EPOCH, arena_format(arena, "%u", steps[i])};
    }

    bool has_stray = false;
    int16_t error = txn_producer_send_offsets(task, &self->producer, &request, &has_stray);
    CLIENT_TRACE(&member->client, "transaction %u: offsets in generation %d: %s",
                 self->producer.transaction, request.generation_id, kafka_error_name(error));
    for (int32_t i = 0; i < member->client.partition_count; i++) {
        struct step *step = pipeline_model_step(self->model, i, steps[i]);
        if (step == NULL) continue;
        step->has_stray = has_stray;
        if (error == KAFKA_NONE) step->stored = group_model_tick(member->model);
    }
}

/* Between the steps of a slow transaction, in place of a consumer's heartbeat thread. The
 * transaction goes on whatever the answer is. */
static void pipeline_beat(struct task *task, struct pipeline *self) {
    const struct life *life = &self->member.life;
    if (life->generation <= 0 || env_now_ms(task->env) - self->beat_ms < BEAT_INTERVAL_MS) return;
    self->beat_ms = env_now_ms(task->env);
    membership_of(life->protocol)->beat(task, &self->member);
}

static void pipeline_think(struct task *task, struct pipeline *self) {
    struct client *client = &self->member.client;
    task_sleep(task, rng_between(&client->rng, 0, client->workload->every_ms / 2));
    pipeline_beat(task, self);
}

static bool pipeline_transact(struct task *task, struct pipeline *self, partition_mask partitions) {
    struct client *client = &self->member.client;
    if (!txn_producer_begin(task, &self->producer)) return false;
    pipeline_beat(task, self);
    uint32_t steps[PARTITIONS_MAX] = {0};
    pipeline_write(task, self, partitions, steps);
    pipeline_think(task, self);
    if (self->producer.state == TXN_PRODUCER_READY) pipeline_send_offsets(task, self, steps);
    pipeline_think(task, self);
    bool aborts = !client->run->healed && rng_chance(&client->rng, client->workload->abort_chance);
    return txn_producer_end(task, &self->producer, !aborts);
}

/* Where fetches are tiny and a transaction takes seconds, one for each fetch would never work off a
 * backlog in time. So a pipeline that is still busy long after the faults takes more at once. */
static int pipeline_fetch_count(struct task *task, const struct run *run) {
    enum { LATE_MS = 20 * 1000, LATE_FETCHES = 8 };
    bool is_late = run->healed && env_now_ms(task->env) > run->scenario->duration_ms + LATE_MS;
    return is_late ? LATE_FETCHES : 1;
}

static void pipeline_poll(struct task *task, struct participant *member) {
    struct pipeline *self = pipeline_of(member);
    struct client *client = &member->client;
    struct life *life = &member->life;
    if (self->generation != life->generation) pipeline_rewind(self);
    self->generation = life->generation;
    self->member_id = arena_copy(&life->arena, bytes_of_string(life->member_id));
    self->beat_ms = env_now_ms(task->env);
    if (!life->is_in_step) return;

    partition_mask placed =
        participant_find_positions(task, member, rng_chance(&client->rng, CHECK_CHANCE));
    for (int32_t i = 0; i < client->partition_count; i++)
        self->intakes[i] = (struct intake){life->holdings[i].position};
    for (int left = pipeline_fetch_count(task, client->run); left > 0; left--) {
        participant_fetch(task, member, placed);
        for (int32_t i = 0; i < client->partition_count; i++)
            if ((placed & partition_bit(i)) && life->holdings[i].position == NO_OFFSET) left = 0;
    }
    partition_mask moved = placed & participant_uncommitted(member);
    if (moved == 0) return;

    if (life->is_in_step && pipeline_transact(task, self, moved)) {
        for (int32_t i = 0; i < client->partition_count; i++)
            if (moved & partition_bit(i)) life->holdings[i].committed = life->holdings[i].position;
    } else {
        pipeline_rewind(self);
    }
    if (self->producer.state == TXN_PRODUCER_DEAD) life->state = LIFE_OVER;
}

static const struct duty pipeline_duty = {.is_transactional = true,
                                          .on_birth = pipeline_on_birth,
                                          .on_death = pipeline_on_death,
                                          .on_offset = pipeline_on_offset,
                                          .on_records = pipeline_on_records,
                                          .poll = pipeline_poll};

void pipeline_start(struct run *run, const struct workload *workload) {
    struct pipeline *self = participant_create(run, workload, &pipeline_duty, sizeof *self);
    self->model = &run->pipelines[workload->group];
    self->model->transactions = &run->transactions;
    self->model->inputs = run->topics[workload->topic]->partition;
    self->model->partition_count = self->member.client.partition_count;

    bool keeps_all = model_keeps_all(self->model->inputs);
    for (int i = 0; i < (int)run->scenario->topics.count; i++)
        keeps_all &= !workload_has_output(workload, i) || !run->topics[i]->partition->may_shrink;
    if (!keeps_all)
        verdict_fail(run->verdict, "bad-setting",
                     "a pipeline's input must keep every record, and its output may only be "
                     "compacted");
}
