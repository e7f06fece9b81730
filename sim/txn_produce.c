/* A transactional producer's batches. Several for one partition go out at once, each in a request
 * of its own. */
#include "protocol/messages/metadata.h"
#include "protocol/messages/produce.h"
#include "sim/txn_producer.h"

enum { EXPIRY_CHANCE = 40 * PERCENT, COMPRESSION_CHANCE = PERCENT };

static const struct txn_api txn_produce_api = {&produce_api, 3, 13, 12, 0, 11};

struct write {
    uint32_t batch;
    struct txn_lane *lane;
    int32_t sequence;
    bool is_acked;
    bool is_first;             /* In this round: no earlier batch of its lane is waiting. */
    struct shipment *shipment; /* That carries it in this round. */
};

/* One request. */
struct shipment {
    struct exchange exchange;
    struct delivery *delivery;
    int32_t broker;
    struct produce_request request;
    struct bytes answer;
};

struct delivery {
    struct txn_producer *producer;
    ARRAY(struct write) writes;
    BOUNDED(struct shipment, TXN_WRITES_MAX) shipments;
    size_t in_flight;
    struct signal landed;
};

static struct bytes lane_topic(const struct txn_producer *self, const struct txn_lane *lane) {
    return bytes_of_string(self->client->run->scenario->topics.items[lane->topic].name.text);
}

static struct model_partition *lane_partition(const struct txn_producer *self,
                                              const struct txn_lane *lane) {
    return self->client->run->topics[lane->topic][lane->partition].partition;
}

void txn_producer_make_batches(struct txn_producer *self, uint32_t *batches, size_t count) {
    struct client *client = self->client;
    const struct workload *workload = client->workload;
    for (size_t i = 0; i < count; i++) {
        const struct txn_lane *lane =
            &self->lanes.items[rng_below(&client->rng, self->lanes.count)];
        struct model_batch batch = {.partition = lane_partition(self, lane),
                                    .timestamp = env_wall_ms(&client->env),
                                    .producer = (uint8_t)client->index,
                                    .acks_all = true,
                                    .idempotent = true,
                                    .transaction = self->transaction};
        if (batch.partition->is_compacted) batch.key_count = workload->key_count;
        batch.record_count = (uint8_t)range_pick(workload->record_count, &client->rng);
        batch.value_size = (uint16_t)range_pick(workload->value_size, &client->rng);
        if (rng_chance(&client->rng, COMPRESSION_CHANCE))
            batch.codec = (enum codec)rng_between(&client->rng, CODEC_GZIP, CODEC_LZ4);
        batches[i] = model_add_batch(&client->run->model, batch);
    }
}

/* A deposed leader cannot acknowledge, and its refusals cost only an abort, so epochs go unused. */
static void producer_find_leaders(struct task *task, struct txn_producer *self, int topic) {
    struct client *client = self->client;
    struct metadata_request request = metadata_request_default();
    request.allow_auto_topic_creation = false;
    metadata_request_topic_add(&self->arena, &request.topics)->name =
        lane_topic(self, &(struct txn_lane){topic});
    const struct metadata_response *response = wire_call(
        task, client, client_pick_broker(client), &metadata_api,
        release_version(self->release, self->is_old_flow ? 4 : 12, 13), &request, &self->arena);
    if (response == NULL || response->topics.count != 1) return;
    self->topic_ids[topic] = response->topics.items->topic_id;
    for (size_t i = 0; i < self->lanes.count; i++) {
        struct txn_lane *lane = &self->lanes.items[i];
        if (lane->topic != topic) continue;
        lane->leader = NO_BROKER;
        FOR_EACH (each, response->topics.items->partitions)
            if (each->partition_index == lane->partition && each->leader_id >= 1 &&
                each->leader_id <= client->run->node_count)
                lane->leader = each->leader_id;
    }
}

/* The first request to the lane's leader that has nothing for the lane yet. */
static struct shipment *delivery_find_room(struct delivery *delivery, const struct write *write) {
    size_t first = 0;
    for (const struct write *other = delivery->writes.items; other < write; other++)
        if (other->lane == write->lane && other->shipment != NULL)
            first = (size_t)(other->shipment - delivery->shipments.items) + 1;
    for (size_t i = first; i < delivery->shipments.count; i++)
        if (delivery->shipments.items[i].broker == write->lane->leader)
            return &delivery->shipments.items[i];

    struct txn_producer *self = delivery->producer;
    struct shipment *shipment = &delivery->shipments.items[delivery->shipments.count++];
    *shipment = (struct shipment){.exchange = {&produce_api},
                                  .delivery = delivery,
                                  .broker = write->lane->leader,
                                  .request = produce_request_default()};
    shipment->exchange.version = txn_producer_version(self, &txn_produce_api);
    shipment->request.transactional_id = bytes_of_string(self->id.text);
    shipment->request.acks = -1;
    shipment->request.timeout_ms = (int32_t)(self->client->timeout_ms * 3 / 4);
    return shipment;
}

static void delivery_load(struct delivery *delivery, struct write *write) {
    struct txn_producer *self = delivery->producer;
    struct client *client = self->client;
    const struct txn_lane *lane = write->lane;
    write->is_first = true;
    for (const struct write *other = delivery->writes.items; other < write; other++)
        write->is_first &= other->lane != lane || other->is_acked;
    write->shipment = delivery_find_room(delivery, write);

    struct produce_request *request = &write->shipment->request;
    struct produce_request_topic *topic = NULL;
    FOR_EACH (each, request->topic_data)
        if (bytes_equal(each->name, lane_topic(self, lane))) topic = each;
    if (topic == NULL) topic = produce_request_topic_add(&self->arena, &request->topic_data);
    topic->name = lane_topic(self, lane);
    topic->topic_id = self->topic_ids[lane->topic];

    struct batch_fields fields = batch_fields_default();
    fields.attributes = BATCH_TRANSACTIONAL;
    fields.producer_id = self->identity.id;
    fields.producer_epoch = self->identity.epoch;
    fields.base_sequence = write->sequence;
    struct writer writer = {.env = &client->env};
    model_send_batch(&client->run->model, write->batch, fields, &writer);
    struct produce_request_partition *partition =
        produce_request_partition_add(&self->arena, &topic->partition_data);
    partition->index = lane->partition;
    partition->records.bytes = arena_copy(&self->arena, writer_bytes(&writer));
    writer_free(&writer);
    CLIENT_TRACE(client, "%s batch %u: sent to node %d as %" PRId64 "/%d/%d in transaction %u",
                 lane_partition(self, lane)->name, write->batch, lane->leader, self->identity.id,
                 self->identity.epoch, write->sequence, self->transaction);
}

static void shipment_on_done(struct exchange *exchange, struct bytes frame) {
    struct shipment *shipment = CONTAINER_OF(exchange, struct shipment, exchange);
    struct delivery *delivery = shipment->delivery;
    shipment->answer = arena_copy(&delivery->producer->arena, frame);
    if (--delivery->in_flight == 0) signal_raise(&delivery->landed);
}

static void delivery_ship(struct task *task, struct delivery *delivery) {
    struct txn_producer *self = delivery->producer;
    for (size_t i = 0; i < delivery->shipments.count; i++) {
        struct shipment *shipment = &delivery->shipments.items[i];
        if (txn_producer_is_late(self)) {
            straggler_send(self->client, shipment->broker, &produce_api, shipment->exchange.version,
                           &shipment->request, (struct straggler_watch){0});
            continue;
        }
        shipment->exchange.done = shipment_on_done;
        delivery->in_flight++;
        wire_send(self->client, shipment->broker, &shipment->exchange, &shipment->request);
    }
    if (delivery->in_flight > 0) signal_wait_surely(task, &delivery->landed);
}

static void producer_give_up(struct txn_producer *self) {
    if (self->state == TXN_PRODUCER_READY) self->state = TXN_PRODUCER_MUST_ABORT;
}

static void write_on_answer(struct txn_producer *self, struct write *write,
                            const struct produce_response_partition *answer) {
    CLIENT_TRACE(self->client, "%s batch %u: %s from node %d, offset %" PRId64,
                 lane_partition(self, write->lane)->name, write->batch,
                 kafka_error_name(answer->error_code), write->shipment->broker,
                 answer->base_offset);
    switch (answer->error_code) {
    case KAFKA_NONE:
        model_on_ack(&self->client->run->model, write->batch, answer->base_offset);
        write->is_acked = true;
        return;
    case KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER:
    case KAFKA_UNKNOWN_PRODUCER_ID:
        if (write->is_first) producer_give_up(self);
        return;
    /* From a partition these may mean only a timeout. The coordinator will say (KIP-588). */
    case KAFKA_INVALID_PRODUCER_EPOCH:
    case KAFKA_INVALID_TXN_STATE: producer_give_up(self); return;
    case KAFKA_NOT_ENOUGH_REPLICAS:
    case KAFKA_CONCURRENT_TRANSACTIONS: return;
    default:
        if (txn_producer_on_error(self, &txn_produce_api, answer->error_code))
            write->lane->leader = NO_BROKER;
    }
}

static void write_read_answer(struct txn_producer *self, struct write *write) {
    struct client *client = self->client;
    struct txn_lane *lane = write->lane;
    const struct produce_response *response =
        wire_decode(client, &write->shipment->exchange, write->shipment->answer, &self->arena);
    if (response == NULL) {
        /* As when delivery.timeout.ms runs out, with the batch perhaps still on its way. */
        if (!client->run->healed && rng_chance(&client->rng, EXPIRY_CHANCE)) producer_give_up(self);
        lane->leader = NO_BROKER;
        return;
    }
    FOR_EACH (topic, response->responses) {
        bool is_ours = uuid_is_zero(topic->topic_id)
                           ? bytes_equal(topic->name, lane_topic(self, lane))
                           : uuid_equal(topic->topic_id, self->topic_ids[lane->topic]);
        FOR_EACH (answer, topic->partition_responses) {
            if (!is_ours || answer->index != lane->partition) continue;
            write_on_answer(self, write, answer);
            return;
        }
    }
    CLIENT_FAIL(client, "bad-answer", "Produce left out %s", lane_partition(self, lane)->name);
}

/* Sends all that is not acknowledged, once. Returns how many are left. */
static size_t delivery_round(struct task *task, struct delivery *delivery) {
    struct txn_producer *self = delivery->producer;
    FOR_EACH (write, delivery->writes) {
        write->shipment = NULL;
        if (!write->is_acked && write->lane->leader == NO_BROKER)
            producer_find_leaders(task, self, write->lane->topic);
    }
    delivery->shipments.count = 0;
    if (txn_producer_may_send(task, self))
        FOR_EACH (write, delivery->writes)
            if (!write->is_acked && write->lane->leader != NO_BROKER)
                delivery_load(delivery, write);
    delivery_ship(task, delivery);

    size_t left = 0;
    FOR_EACH (write, delivery->writes) {
        if (write->shipment != NULL) write_read_answer(self, write);
        left += !write->is_acked;
    }
    return left;
}

void txn_producer_write(struct task *task, struct txn_producer *self, const uint32_t *batches,
                        size_t count) {
    assert(count <= TXN_WRITES_MAX);
    if (self->state != TXN_PRODUCER_READY || count == 0) return;
    struct model *model = &self->client->run->model;
    struct write writes[TXN_WRITES_MAX];
    struct delivery delivery = {self, {writes, count}};
    struct txn_lane *lanes[TXN_WRITES_MAX];
    for (size_t i = 0; i < count; i++) {
        const struct model_batch *batch = model_batch_of(model, batches[i]);
        lanes[i] = self->lanes.items;
        while (lane_partition(self, lanes[i]) != batch->partition) lanes[i]++;
        writes[i] = (struct write){batches[i], lanes[i], lanes[i]->next_sequence};
        lanes[i]->next_sequence += batch->record_count;
    }
    self->is_known = true;
    if (self->is_old_flow) txn_producer_add_lanes(task, self, lanes, count);

    size_t left = count;
    for (int round = 0; left > 0 && self->state == TXN_PRODUCER_READY; round++) {
        if (round > 1) client_back_off(task, self->client);
        left = delivery_round(task, &delivery);
    }
    FOR_EACH (write, delivery.writes)
        if (!write->is_acked) model_on_expiry(model, write->batch);
    txn_model_get(self->model, self->transaction)->unacked_count += left;
    self->needs_epoch |= left > 0;
}
