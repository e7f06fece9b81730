/* A producer after the Java client. Each tick makes a batch for every partition, and a request
 * takes the next batch of each partition that its broker leads. It retries for ever. */
#include "protocol/messages/init_producer_id.h"
#include "protocol/messages/produce.h"
#include "sim/old_messages.h"

enum {
    IN_FLIGHT_MAX = 5,
    QUEUE_MAX = 32, /* Per partition. The application waits while it is full. */
    BURST_MAX = 8,
    BURST_CHANCE = 3 * PERCENT,
    COMPRESSION_CHANCE = PERCENT,
    OLD_COMPRESSION_CHANCE = 30 * PERCENT, /* The old formats differ most there. */
    LEAVE_CHANCE = PERCENT / 4,
    TIMESTAMP_SKEW_MS = 200,
    ZSTD_VERSION_MIN = 7,
};

struct pending {
    uint32_t batch;
    int32_t record_count;
    int32_t sequence; /* NO_SEQUENCE until it is first sent under the lane's identity. */
    bool in_flight, done;
};

struct identity {
    int64_t id;
    int16_t epoch;
};

/* The producer's state for one partition. */
struct lane {
    struct pending queue[QUEUE_MAX]; /* The first is never done. */
    size_t count;
    struct identity identity;
    int32_t next_sequence;
    size_t window;
    bool out_of_order; /* It needs a new epoch. */
    int64_t retry_at_ms;
    bool finished; /* It has been given its last batch. */
};

struct producer {
    struct client client;
    int16_t version;
    struct identity identity;
    struct lane lanes[PARTITIONS_MAX];
    struct writer batches; /* Of the request that is being built. */
};

struct produce {
    struct exchange exchange;
    struct producer *producer;
    int32_t broker;
    struct {
        uint32_t batch; /* 0 if the request has none for this partition. */
        bool was_first;
    } sent[PARTITIONS_MAX];
};

static void producer_make_batch(struct producer *producer, int32_t partition) {
    struct client *client = &producer->client;
    const struct workload *workload = client->workload;
    struct lane *lane = &producer->lanes[partition];
    if (lane->count == QUEUE_MAX || lane->finished) return;
    lane->finished = client->run->healed;

    struct model_batch batch = {.partition = client->replica_sets[partition].partition,
                                .producer = (uint8_t)client->index,
                                .key_count = workload->key_count,
                                .acks_all = workload->acks == -1,
                                .idempotent = workload->idempotent};
    batch.timestamp = env_wall_ms(&client->env) - rng_between(&client->rng, 0, TIMESTAMP_SKEW_MS);
    batch.record_count = (uint8_t)range_pick(workload->record_count, &client->rng);
    batch.value_size = (uint16_t)range_pick(workload->value_size, &client->rng);
    if (producer->version < TIMESTAMPS_VERSION) batch.timestamp = NO_TIMESTAMP;
    if (rng_chance(&client->rng, workload->is_old ? OLD_COMPRESSION_CHANCE : COMPRESSION_CHANCE))
        batch.codec =
            (enum codec)rng_between(&client->rng, CODEC_GZIP,
                                    producer->version >= ZSTD_VERSION_MIN ? CODEC_ZSTD : CODEC_LZ4);
    lane->queue[lane->count++] = (struct pending){model_add_batch(&client->run->model, batch),
                                                  batch.record_count, NO_SEQUENCE};
}

/* A partition that has held a record takes any first sequence from a producer that it does not
 * know. That lets a new id start near the wrap, and also lets its second batch overtake its first,
 * so only a partition that is sure to be empty gets several at once (KAFKA-15591). */
static void lane_adopt_identity(struct lane *lane, struct producer *producer) {
    struct client *client = &producer->client;
    bool is_first = lane->identity.id == NO_PRODUCER_ID;
    lane->next_sequence = 0;
    if (lane->identity.id != producer->identity.id) {
        bool is_alone =
            scenario_count_producers(client->run->scenario, client->workload->topic) == 1;
        lane->window = is_first && is_alone ? IN_FLIGHT_MAX : 1;
        if (!is_first && !lane->out_of_order && rng_chance(&client->rng, 50 * PERCENT))
            lane->next_sequence = INT32_MAX - (int32_t)rng_below(&client->rng, 50);
    }
    lane->identity = producer->identity;
    lane->out_of_order = false;
    for (size_t i = 0; i < lane->count; i++) lane->queue[i].sequence = NO_SEQUENCE;
}

/* False while the lane must send nothing. */
static bool lane_settle_identity(struct lane *lane, struct producer *producer) {
    if (producer->identity.id == NO_PRODUCER_ID) return false;
    bool is_current = lane->identity.id == producer->identity.id &&
                      lane->identity.epoch == producer->identity.epoch;
    if (!lane->out_of_order) {
        if (!is_current && lane->queue[0].sequence == NO_SEQUENCE)
            lane_adopt_identity(lane, producer);
        return true;
    }
    for (size_t i = 0; i < lane->count; i++)
        if (lane->queue[i].in_flight) return false;
    if (is_current)
        producer->identity.epoch = (int16_t)((producer->identity.epoch + 1) & INT16_MAX);
    CLIENT_TRACE(&producer->client, "starts its sequences again in epoch %d",
                 producer->identity.epoch);
    lane_adopt_identity(lane, producer);
    return true;
}

static struct pending *lane_next(struct lane *lane, struct producer *producer) {
    struct client *client = &producer->client;
    if (lane->count == 0 || env_now_ms(&client->env) < lane->retry_at_ms) return NULL;
    if (client->workload->idempotent && !lane_settle_identity(lane, producer)) return NULL;
    for (size_t i = 0; i < MIN(lane->count, lane->window); i++) {
        struct pending *pending = &lane->queue[i];
        if (pending->in_flight || pending->done) continue;
        /* Retries go one at a time, in order. */
        return pending->sequence == NO_SEQUENCE || i == 0 ? pending : NULL;
    }
    return NULL;
}

static void lane_write(struct lane *lane, struct producer *producer, struct pending *pending) {
    struct batch_fields fields = batch_fields_default();
    if (producer->client.workload->idempotent) {
        if (pending->sequence == NO_SEQUENCE) {
            pending->sequence = lane->next_sequence;
            lane->next_sequence =
                (int32_t)(((int64_t)lane->next_sequence + pending->record_count) & INT32_MAX);
        }
        fields.producer_id = lane->identity.id;
        fields.producer_epoch = lane->identity.epoch;
        fields.base_sequence = pending->sequence;
    }
    pending->in_flight = true;
    model_send_batch(&producer->client.run->model, pending->batch, fields, &producer->batches);
}

static struct pending *lane_land(struct lane *lane, uint32_t batch) {
    struct pending *pending = lane->queue;
    while (pending->batch != batch) pending++;
    pending->in_flight = false;
    return pending;
}

static void lane_finish(struct lane *lane, struct pending *pending) {
    pending->done = true;
    size_t done = 0;
    while (done < lane->count && lane->queue[done].done) done++;
    array_remove(lane->queue, &lane->count, 0, done, sizeof *pending);
}

static void produce_on_answer(struct produce *produce,
                              const struct produce_response_partition *answer) {
    struct client *client = &produce->producer->client;
    struct lane *lane = &produce->producer->lanes[answer->index];
    struct pending *pending = lane_land(lane, produce->sent[answer->index].batch);
    produce->sent[answer->index].batch = 0;
    CLIENT_TRACE(client, "%.*s-%d batch %u: %s from node %d, offset %" PRId64,
                 BYTES_ARG(client->topic), answer->index, pending->batch,
                 kafka_error_name(answer->error_code), produce->broker, answer->base_offset);

    switch (answer->error_code) {
    case KAFKA_NONE:
    case KAFKA_DUPLICATE_SEQUENCE_NUMBER:
        model_on_ack(&client->run->model, pending->batch,
                     answer->error_code == KAFKA_NONE ? answer->base_offset : NO_OFFSET);
        lane->window = IN_FLIGHT_MAX;
        lane_finish(lane, pending);
        return;
    case KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER:
    case KAFKA_UNKNOWN_PRODUCER_ID:
        /* Behind an unfinished batch this is no news. Otherwise the broker has lost track. */
        lane->out_of_order |= produce->sent[answer->index].was_first;
        break;
    case KAFKA_NOT_ENOUGH_REPLICAS:
    case KAFKA_NOT_ENOUGH_REPLICAS_AFTER_APPEND: break;
    default:
        client_check_error(client, &produce_api, answer->error_code);
        client_on_refusal(
            client, produce->broker, answer->index,
            (struct route){answer->current_leader.leader_id, answer->current_leader.leader_epoch});
        int32_t leader = client->routes[answer->index].leader;
        if (leader != NO_BROKER && leader != produce->broker) return; /* KIP-951: retry at once. */
    }
    lane->retry_at_ms = env_now_ms(&client->env) + (int64_t)2 * CLIENT_BACKOFF_MS;
}

static void produce_read(struct produce *produce, const struct produce_response *response) {
    struct client *client = &produce->producer->client;
    FOR_EACH (topic, response->responses) {
        FOR_EACH (answer, topic->partition_responses) {
            if (client_check_partition(client, answer->index) &&
                produce->sent[answer->index].batch != 0)
                produce_on_answer(produce, answer);
        }
    }
}

static void producer_pump(struct producer *producer);

static void produce_on_done(struct exchange *exchange, struct bytes frame) {
    struct produce *produce = CONTAINER_OF(exchange, struct produce, exchange);
    struct producer *producer = produce->producer;
    struct client *client = &producer->client;
    struct arena arena = {.env = &client->env};
    const struct produce_response *response = wire_decode(client, exchange, frame, &arena);
    if (response != NULL) produce_read(produce, response);

    for (int32_t i = 0; i < client->partition_count; i++) {
        if (produce->sent[i].batch == 0) continue;
        lane_land(&producer->lanes[i], produce->sent[i].batch);
        if (response != NULL) CLIENT_FAIL(client, "bad-answer", "Produce left out partition %d", i);
    }
    memory_free(&client->env, produce);
    if (response != NULL) producer_pump(producer);
    arena_free(&arena);
}

/* Writes the next batch of each partition that the broker leads. False if there is none. */
static bool produce_gather(struct produce *produce) {
    struct producer *producer = produce->producer;
    struct client *client = &producer->client;
    producer->batches.size = 0;
    for (int32_t i = 0; i < client->partition_count; i++) {
        if (client->routes[i].leader != produce->broker) continue;
        struct lane *lane = &producer->lanes[i];
        struct pending *pending = lane_next(lane, producer);
        if (pending == NULL) continue;
        lane_write(lane, producer, pending);
        produce->sent[i].batch = pending->batch;
        produce->sent[i].was_first = pending == lane->queue;
        CLIENT_TRACE(client, "%.*s-%d batch %u: sent to node %d as %" PRId64 "/%d/%d",
                     BYTES_ARG(client->topic), i, pending->batch, produce->broker,
                     lane->identity.id, lane->identity.epoch, pending->sequence);
        if (client->workload->acks == 0) lane_finish(lane, pending);
    }
    return producer->batches.size > 0;
}

static void produce_send(struct produce *produce) {
    struct client *client = &produce->producer->client;
    struct arena arena = {.env = &client->env};
    struct produce_request request = produce_request_default();
    request.acks = client->workload->acks;
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    struct produce_request_topic *topic = produce_request_topic_add(&arena, &request.topic_data);
    topic->name = client->topic;
    topic->topic_id = client->topic_id;

    struct bytes rest = writer_bytes(&produce->producer->batches);
    for (int32_t i = 0; i < client->partition_count; i++) {
        struct batch batch;
        if (produce->sent[i].batch == 0 || batch_next(&rest, &batch) != STATUS_OK) continue;
        struct produce_request_partition *partition =
            produce_request_partition_add(&arena, &topic->partition_data);
        partition->index = i;
        partition->records.bytes =
            client->workload->is_old
                ? old_messages_write(client, produce->producer->version, batch.bytes, &arena)
                : batch.bytes;
    }
    if (request.acks != 0) {
        produce = memcpy(MEMORY_NEW(&client->env, struct produce), produce, sizeof *produce);
        produce->exchange.done = produce_on_done;
    }
    wire_send(client, produce->broker, &produce->exchange, &request);
    arena_free(&arena);
}

static void producer_pump(struct producer *producer) {
    struct client *client = &producer->client;
    for (int32_t broker = 1; broker <= client->run->node_count; broker++) {
        if ((client->run->brokers & host_bit(broker)) == 0) continue;
        while (wire_in_flight(client, broker) < IN_FLIGHT_MAX) {
            struct produce produce = {{&produce_api, producer->version}, producer, broker};
            if (!produce_gather(&produce)) break;
            produce_send(&produce);
        }
    }
}

/* Makes batches, and returns how long the application pauses after them. */
static int64_t producer_tick(struct producer *producer) {
    struct client *client = &producer->client;
    int64_t burst = 1;
    if (rng_chance(&client->rng, BURST_CHANCE)) burst = rng_between(&client->rng, 2, BURST_MAX);
    for (int64_t i = 0; i < burst; i++)
        for (int32_t partition = 0; partition < client->partition_count; partition++)
            producer_make_batch(producer, partition);
    int64_t every_ms = client->workload->every_ms;
    return burst * rng_between(&client->rng, every_ms / 2 + 1, every_ms * 3 / 2);
}

/* Hangs up with a request just sent, or half sent. */
static void producer_leave(struct task *task, struct client *client) {
    task_sleep(task, 1);
    wire_close(client, client_pick_broker(client));
}

static void producer_run(struct task *task, void *argument) {
    struct producer *producer = argument;
    struct client *client = &producer->client;
    for (int64_t tick_at_ms = 0;;) {
        int64_t now_ms = env_now_ms(task->env);
        /* The quorum ending demands new writes, and the pause after a burst could outlast it. */
        if (client->run->faults.outcasts != 0)
            tick_at_ms = MIN(tick_at_ms, now_ms + client->workload->every_ms * 3 / 2);
        if (now_ms >= tick_at_ms || client->run->healed)
            tick_at_ms = now_ms + producer_tick(producer);
        producer_pump(producer);
        if (!client->run->healed && rng_chance(&client->rng, LEAVE_CHANCE))
            producer_leave(task, client);
        signal_wait(task, &client->routes_found, MIN(tick_at_ms - now_ms, 5 * CLIENT_BACKOFF_MS));
    }
}

static bool producer_ask_for_id(struct task *task, struct producer *producer) {
    struct client *client = &producer->client;
    struct arena arena = {.env = task->env};
    struct init_producer_id_request request = init_producer_id_request_default();
    request.transaction_timeout_ms = INT32_MAX;
    int32_t broker = client_pick_broker(client);
    const struct init_producer_id_response *response =
        wire_call(task, client, broker, &init_producer_id_api, client_pick_version(client, 0, 5),
                  &request, &arena);
    bool given = response != NULL &&
                 client_check_error(client, &init_producer_id_api, response->error_code) &&
                 response->error_code == KAFKA_NONE;
    if (given) {
        CLIENT_TRACE(client, "has producer id %" PRId64, response->producer_id);
        model_on_producer_id(&client->run->model, response->producer_id);
        producer->identity = (struct identity){response->producer_id, response->producer_epoch};
    }
    arena_free(&arena);
    return given;
}

/* Now and then the producer takes a new epoch, as after a batch expired, or a new id. */
static void producer_keep_identity(struct task *task, void *argument) {
    struct producer *producer = argument;
    struct client *client = &producer->client;
    for (;;) {
        while (!producer_ask_for_id(task, producer)) client_back_off(task, client);
        task_sleep(task, rng_between(&client->rng, 5000, 40000));
        producer->identity.epoch++;
        task_sleep(task, rng_between(&client->rng, 5000, 40000));
    }
}

static const char *producer_unfinished(const struct client *client) {
    const struct producer *producer = (const struct producer *)client;
    for (int32_t i = 0; i < client->partition_count; i++)
        if (!producer->lanes[i].finished || producer->lanes[i].count > 0)
            return "has batches that are not acknowledged";
    return NULL;
}

void producer_start(struct run *run, const struct workload *workload) {
    struct producer *producer = client_create(run, workload, "producer", sizeof *producer);
    struct client *client = &producer->client;
    client->unfinished = producer_unfinished;
    /* Without leader epochs it could go back to a deposed leader, which would call a batch out of
     * order that its successor has stored. */
    client_follow_topic(client, client_pick_version(client, workload->idempotent ? 7 : 0, 13));
    producer->version = client_pick_version(client, 3, client_knows_topic_ids(client) ? 13 : 12);
    if (workload->is_old)
        producer->version = client_pick_version(client, 0, OLD_PRODUCE_VERSION_MAX);
    producer->batches.env = &client->env;
    producer->identity = (struct identity){NO_PRODUCER_ID, NO_PRODUCER_EPOCH};
    for (int32_t i = 0; i < client->partition_count; i++)
        producer->lanes[i] = (struct lane){.identity = producer->identity, .window = IN_FLIGHT_MAX};

    task_spawn(&client->env, &client->tasks, producer_run, producer);
    if (workload->idempotent)
        task_spawn(&client->env, &client->tasks, producer_keep_identity, producer);
}
