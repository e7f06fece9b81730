#include "sim/participant.h"

partition_mask participant_mask(struct participant *self, const struct int32_array *indexes) {
    partition_mask partitions = 0;
    FOR_EACH (index, *indexes)
        if (client_check_partition(&self->client, *index)) partitions |= partition_bit(*index);
    return partitions;
}

struct int32_array participant_indexes(struct participant *self, partition_mask partitions) {
    struct int32_array indexes = {0};
    for (int32_t i = 0; i < self->client.partition_count; i++)
        if (partitions & partition_bit(i)) *ARENA_PUSH(&self->life.arena, indexes) = i;
    return indexes;
}

int16_t participant_version(const struct participant *self, int16_t oldest, int16_t newest) {
    return release_version(self->life.release, oldest, newest);
}

void *participant_call(struct task *task, struct participant *self, const struct api_schema *api,
                       int16_t version, const void *request) {
    struct life *life = &self->life;
    if (life->state == LIFE_OVER || life->coordinator == NO_BROKER) return NULL;
    bool was_current = self->offsets->leader == life->coordinator;
    int32_t leader_epoch = self->offsets->leader_epoch;
    self->span.sent = group_model_tick(self->model);
    void *response =
        wire_call(task, &self->client, life->coordinator, api, version, request, &life->arena);
    self->span.answered = group_model_tick(self->model);
    self->span.is_current = was_current && self->offsets->leader_epoch == leader_epoch;
    if (response == NULL) life->coordinator = NO_BROKER;
    return life->state != LIFE_OVER ? response : NULL;
}

void participant_keep_id(struct participant *self, struct bytes member_id) {
    struct life *life = &self->life;
    if (member_id.size == 0 || member_id.size >= sizeof life->member_id)
        CLIENT_FAIL(&self->client, "bad-answer", "its member id has %zu bytes", member_id.size);
    snprintf(life->member_id, sizeof life->member_id, "%.*s", BYTES_ARG(member_id));
}

void participant_on_grant(struct participant *self, partition_mask partitions) {
    CLIENT_TRACE(&self->client, "is assigned partitions %#x in generation %d", partitions,
                 self->life.generation);
    for (int32_t i = 0; i < self->client.partition_count; i++)
        if (partitions & partition_bit(i))
            group_model_on_grant(
                self->model, i,
                (struct group_grant){self->seat, self->life.generation, self->span});
}

void participant_own(struct participant *self, partition_mask partitions) {
    struct life *life = &self->life;
    if (partitions == life->owned) return;
    CLIENT_TRACE(&self->client, "owns partitions %#x", partitions);
    for (int32_t i = 0; i < self->client.partition_count; i++)
        if (partitions & ~life->owned & partition_bit(i))
            life->holdings[i] =
                (struct holding){group_model_tick(self->model), NO_OFFSET, NO_OFFSET, NO_OFFSET};
    life->owned = partitions;
}

static void participant_lose_place(struct participant *self) {
    struct life *life = &self->life;
    participant_own(self, 0);
    life->assigned = 0;
    life->generation = NO_GENERATION;
    life->is_in_step = false;
}

/* Each of these is explained by a request of an earlier process, or by another coordinator. */
static bool error_is_fatal(const struct participant *self, int16_t error) {
    if (error == KAFKA_FENCED_INSTANCE_ID || error == KAFKA_UNRELEASED_INSTANCE_ID)
        return self->instance_id.data != NULL;
    return error == KAFKA_GROUP_ID_NOT_FOUND;
}

bool participant_check(struct participant *self, const struct api_schema *api, int16_t error) {
    struct life *life = &self->life;
    if (error == KAFKA_NONE) return true;
    if (error == KAFKA_UNKNOWN_MEMBER_ID || error == KAFKA_ILLEGAL_GENERATION ||
        error == KAFKA_FENCED_MEMBER_EPOCH) {
        if (error == KAFKA_UNKNOWN_MEMBER_ID && life->protocol != SPEAKS_CONSUMER)
            life->member_id[0] = '\0';
        participant_lose_place(self);
    } else if (error == KAFKA_REBALANCE_IN_PROGRESS || error == KAFKA_STALE_MEMBER_EPOCH) {
        life->is_in_step = false;
    } else if (error_is_fatal(self, error)) {
        life->state = LIFE_OVER;
    } else {
        if (error == KAFKA_NOT_COORDINATOR || error == KAFKA_COORDINATOR_NOT_AVAILABLE)
            life->coordinator = NO_BROKER;
        client_check_error(&self->client, api, error);
        return false;
    }
    CLIENT_TRACE(&self->client, "%s: %s", api->name, kafka_error_name(error));
    return false;
}

static void participant_find_coordinator(struct task *task, struct participant *self) {
    self->life.coordinator = client_find_coordinator(
        task, &self->client, COORDINATOR_OF_GROUP, self->group_id, participant_version(self, 0, 6));
    if (self->life.coordinator == NO_BROKER) return;
    /* Before a new commit can hide the loss of an old one. */
    participant_read_offsets(task, self);
}

/* A process's life. */

/* A mixed group leans one way and then the other, so that it migrates in both directions. */
static enum group_protocol participant_pick_protocol(struct participant *self) {
    struct client *client = &self->client;
    if (client->workload->protocol != SPEAKS_MIXED) return client->workload->protocol;
    int64_t period = env_now_ms(&client->env) / client->workload->life_ms.high;
    if (rng_chance(&client->rng, period % 2 == 0 ? 20 * PERCENT : 70 * PERCENT))
        return SPEAKS_CONSUMER;
    return rng_chance(&client->rng, 50 * PERCENT) ? SPEAKS_EAGER : SPEAKS_COOPERATIVE;
}

static void participant_begin_life(struct participant *self) {
    static const char *const assignors[] = {NULL, "uniform", "range"};
    struct client *client = &self->client;
    struct life *life = &self->life;
    *life = (struct life){
        .generation = NO_GENERATION, .owned_generation = NO_GENERATION, .arena.env = &client->env};
    life->protocol = participant_pick_protocol(self);
    life->release = (uint32_t)client_pick_version(client, 0, RELEASE_NEWEST);
    life->session_timeout_ms = (int32_t)range_pick(client->workload->session_ms, &client->rng);
    life->rebalance_timeout_ms = (int32_t)rng_between(&client->rng, life->session_timeout_ms / 2,
                                                      2 * (int64_t)life->session_timeout_ms);
    life->uses_pattern = rng_chance(&client->rng, 25 * PERCENT);
    life->assignor = assignors[rng_below(&client->rng, COUNT_OF(assignors))];
    CLIENT_TRACE(client, "starts in %s as a %s %s member", self->model->name.text,
                 self->instance_id.data != NULL ? "static" : "dynamic",
                 group_protocol_names[life->protocol]);
    if (self->duty->on_birth != NULL) self->duty->on_birth(self);
}

static void participant_hang_up(struct participant *self) {
    self->life.state = LIFE_OVER;
    if (self->duty->on_death != NULL) self->duty->on_death(self);
    for (int32_t id = 1; id <= self->client.run->node_count; id++) wire_close(&self->client, id);
}

static void participant_live(struct task *task, struct participant *self) {
    struct life *life = &self->life;
    const struct membership *membership = membership_of(life->protocol);
    while (life->state == LIFE_RUNNING) {
        if (life->coordinator == NO_BROKER) participant_find_coordinator(task, self);
        membership->keep(task, self);
        if (life->state == LIFE_RUNNING) self->duty->poll(task, self);
        arena_free(&life->arena);

        bool is_busy = life->coordinator == NO_BROKER || !life->is_in_step;
        int64_t pause_ms = is_busy ? 2 * CLIENT_BACKOFF_MS : self->client.workload->every_ms;
        task_sleep(task, rng_between(&self->client.rng, pause_ms / 2, pause_ms * 3 / 2));
    }
    participant_commit(task, self, life->owned);
    participant_own(self, 0);
    if (life->member_id[0] != '\0') membership->leave(task, self);
    arena_free(&life->arena);
    participant_hang_up(self);
}

static void participant_run(struct task *task, void *argument) {
    struct participant *self = argument;
    struct client *client = &self->client;
    while (uuid_is_zero(client->topic_id)) client_back_off(task, client);
    for (;;) {
        participant_begin_life(self);
        participant_live(task, self);
        /* Half are back well within their session, which is what static members are for. */
        bool is_quick = client->run->healed || rng_chance(&client->rng, 50 * PERCENT);
        int64_t session_ms = self->life.session_timeout_ms;
        task_sleep(task, rng_between(&client->rng, 1, is_quick ? session_ms / 4 : 2 * session_ms));
    }
}

static void participant_on_pause_end(void *process) {
    process_resume(process);
}

/* Strikes at any moment, with a request in flight or not. */
static void participant_meet_fates(struct task *task, void *argument) {
    struct participant *self = argument;
    struct client *client = &self->client;
    for (;;) {
        task_sleep(task, range_pick(client->workload->life_ms, &client->rng));
        if (client->run->healed) return;
        if (self->life.state != LIFE_RUNNING) continue;
        uint64_t fate = rng_below(&client->rng, 3);
        if (fate == 0) {
            CLIENT_TRACE(client, "is told to leave");
            self->life.state = LIFE_LEAVING;
        } else if (fate == 1) {
            CLIENT_TRACE(client, "is killed");
            participant_hang_up(self);
        } else {
            int64_t pause_ms = rng_between(&client->rng, 1, 2 * client->workload->session_ms.high);
            CLIENT_TRACE(client, "is paused for %" PRId64 " ms", pause_ms);
            world_schedule(client->run->world, world_now_ms(client->run->world) + pause_ms,
                           participant_on_pause_end, client->process);
            process_pause(client->process);
        }
    }
}

/* Settling. */

static const char *participant_check_shares(const struct participant *self) {
    const struct run *run = self->client.run;
    int64_t total = 0;
    partition_mask covered = 0;
    for (size_t i = 0; i < run->client_count; i++) {
        const struct workload *workload = run->clients[i]->workload;
        if (workload == NULL || workload->kind != self->client.workload->kind ||
            workload->group != self->client.workload->group)
            continue;
        partition_mask share = ((const struct participant *)run->clients[i])->life.owned;
        if (__builtin_popcount(share) > __builtin_popcount(self->life.owned) + 1)
            return "has less than its share of the partitions";
        total += __builtin_popcount(share);
        covered |= share;
    }
    if (__builtin_popcount(covered) < self->client.partition_count)
        return "is in a group that leaves a partition without an owner";
    return total > self->client.partition_count ? "is in a group that has two owners" : NULL;
}

static const char *participant_unfinished(const struct client *client) {
    const struct participant *self = (const struct participant *)client;
    const struct life *life = &self->life;
    if (self->duty->is_transactional && txn_model_is_excused(&client->run->transactions))
        return NULL;
    if (life->state != LIFE_RUNNING || !life->is_in_step) return "has not settled in its group";
    for (int32_t i = 0; i < client->partition_count; i++)
        if ((life->owned & partition_bit(i)) &&
            life->holdings[i].checked != client->replica_sets[i].settled_end)
            return "has not committed the end of its partitions";
    return participant_check_shares(self);
}

/* Kafka's hash, for an id in ASCII. */
static int32_t offsets_partition_of(const char *group_id, int32_t partition_count) {
    uint32_t hash = 0;
    for (const char *each = group_id; *each != '\0'; each++) hash = 31 * hash + (uint8_t)*each;
    if (hash > INT32_MAX) hash = -hash & INT32_MAX;
    return (int32_t)hash % partition_count;
}

void *participant_create(struct run *run, const struct workload *workload, const struct duty *duty,
                         size_t size) {
    struct participant *self = client_create(run, workload, "member", size);
    struct client *client = &self->client;
    self->duty = duty;
    struct group_model *model = self->model = &run->groups[workload->group];
    snprintf(model->name.text, sizeof model->name.text, "group%d", workload->group + 1);
    int topic = scenario_offsets_topic(run->scenario);
    self->offsets = &run->topics[topic][offsets_partition_of(
        model->name.text, run->scenario->topics.items[topic].partition_count)];
    model->env = &run->heap.env;
    model->verdict = run->verdict;
    model->is_excused = &self->offsets->partition->excused;
    model->reuses_generations = workload->protocol == SPEAKS_MIXED;

    self->seat = (int)client->index + 1;
    self->group_id = bytes_of_string(model->name.text);
    if (rng_chance(&client->rng, workload->static_chance))
        self->instance_id = bytes_of_string(client->name.text);
    self->life.state = LIFE_OVER;
    client->unfinished = participant_unfinished;
    client_follow_topic(client, client_pick_version(client, 10, 13));
    task_spawn(&client->env, &client->tasks, participant_run, self);
    task_spawn(&client->env, &client->tasks, participant_meet_fates, self);
    return self;
}
