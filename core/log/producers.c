#include "base/probe.h"
#include "log/producer.h"
#include "record/txn_marker.h"

struct producers *producers_create(struct env *env) {
    struct producers *producers = MEMORY_NEW(env, struct producers);
    producers->env = env;
    producers->by_id.env = env;
    return producers;
}

void producers_free(struct producers *producers) {
    if (producers == NULL) return;
    MAP_FOR_EACH (struct producer, producer, &producers->by_id)
        memory_free(producers->env, producer);
    map_free(&producers->by_id);
    memory_free(producers->env, producers);
}

static struct producer *producers_find(const struct producers *producers, int64_t id) {
    struct producer *latest = producers->latest;
    return latest != NULL && latest->id == id ? latest : map_get(&producers->by_id, BYTES_OF(id));
}

static void producers_forget(struct producers *producers, struct producer *producer) {
    if (producers->latest == producer) producers->latest = NULL;
    list_remove(&producer->link);
    map_remove(&producers->by_id, BYTES_OF(producer->id));
    memory_free(producers->env, producer);
}

static bool producer_is_open(const struct producer *producer) {
    return producer != NULL && producer->txn_first_offset >= 0;
}

static struct producer *producers_touch(struct producers *producers, int64_t id, int64_t at_ms) {
    struct producer *producer = producers_find(producers, id);
    if (producer == NULL) {
        if (map_count(&producers->by_id) >= PRODUCERS_MAX && producers->idle.count > 0)
            producers_forget(producers, LIST_FIRST(&producers->idle, struct producer, link));
        producer = MEMORY_NEW(producers->env, struct producer);
        *producer = (struct producer){.id = id, .coordinator_epoch = -1, .txn_first_offset = -1};
        producer->marked_ms = env_now_ms(producers->env);
        map_put(&producers->by_id, BYTES_OF(id), producer);
    }
    producer->active_ms = at_ms;
    if (!producer_is_open(producer)) {
        list_remove(&producer->link);
        list_push(&producers->idle, &producer->link);
    }
    return producers->latest = producer;
}

/* Guards */

static bool producer_fences(const struct producer *producer, int16_t epoch) {
    return producer != NULL && producer->is_in_log && epoch < producer->epoch;
}

enum kafka_error producers_take_guard(struct producers *producers, struct txn_intent intent,
                                      uint64_t *guard) {
    struct env *env = producers->env;
    struct producer *producer = producers_find(producers, intent.producer_id);
    *guard = 0;
    if (producer_fences(producer, intent.producer_epoch)) return KAFKA_INVALID_PRODUCER_EPOCH;
    if (producer_is_open(producer) && producer->epoch == intent.producer_epoch) return KAFKA_NONE;

    producer = producers_touch(producers, intent.producer_id, env_wall_ms(env));
    if (producer->guard == 0 || intent.producer_epoch > producer->intent.producer_epoch ||
        (intent.producer_epoch == producer->intent.producer_epoch &&
         intent.sequence < producer->intent.sequence))
        producer->intent = intent;
    /* At random, so that it means nothing to the state that a truncation puts in this one's place.
     */
    if (producer->guard == 0) producer->guard = env_random_below(env, UINT64_MAX) + 1;
    *guard = producer->guard;
    return KAFKA_NONE;
}

bool producers_honour_guard(const struct producers *producers, struct txn_intent intent,
                            uint64_t guard) {
    const struct producer *producer = producers_find(producers, intent.producer_id);
    if (producer == NULL) return false;
    if (producer_is_open(producer) && producer->epoch == intent.producer_epoch) return true;
    return guard != 0 && (guard == producer->guard || BUG(producers->env, "guard-outlives-marker"));
}

/* Checking */

static bool batch_has_sequence(const struct batch *batch) {
    return batch->producer_id >= 0 && batch->base_sequence >= 0 && !batch_is_control(batch);
}

static struct producer_batch producer_batch_of(const struct batch *batch) {
    return (struct producer_batch){
        .last_offset = batch->last_offset,
        .timestamp = batch->max_timestamp,
        .last_sequence = batch_last_sequence(batch),
        .offset_delta = (int32_t)(batch->last_offset - batch->base_offset),
    };
}

static bool producer_recalls(const struct producer *producer, const struct batch *batch,
                             struct log_appended *original) {
    if (producer == NULL || producer->epoch != batch->producer_epoch) return false;
    struct producer_batch retry = producer_batch_of(batch);
    for (size_t i = 0; i < producer->batch_count; i++) {
        const struct producer_batch *known = &producer->batches[i];
        if (known->last_sequence != retry.last_sequence) continue;
        if (known->offset_delta != retry.offset_delta) continue;
        *original = (struct log_appended){.base_offset = known->last_offset - known->offset_delta,
                                          .last_offset = known->last_offset,
                                          .timestamp = known->timestamp,
                                          .duplicate = true};
        return true;
    }
    return false;
}

static int32_t producer_last_sequence(const struct producer *producer) {
    return producer->batch_count > 0 ? producer->batches[producer->batch_count - 1].last_sequence
                                     : NO_SEQUENCE;
}

/* A stranger may be a producer that expired, and can then start anywhere. But it must not overtake
 * a first batch: the log has never held a record (KAFKA-15591), or has refused an earlier one that
 * could not be verified (KAFKA-14920). */
static bool stranger_may_start(const struct producer *producer, const struct batch *batch,
                               int64_t log_end) {
    if (batch->base_sequence == 0) return true;
    if (log_end == 0) return false;
    if (producer == NULL || producer->intent.producer_epoch != batch->producer_epoch) return true;
    return !producer->intent.restarts_sequence && batch->base_sequence <= producer->intent.sequence;
}

static bool producer_expects(const struct producer *producer, const struct batch *batch,
                             int64_t log_end) {
    if (producer == NULL || !producer->is_in_log)
        return stranger_may_start(producer, batch, log_end);
    int32_t last =
        batch->producer_epoch > producer->epoch ? NO_SEQUENCE : producer_last_sequence(producer);
    return batch->base_sequence == (last == INT32_MAX ? 0 : last + 1);
}

/* In the old flow no field tells a marker from a copy of the one before, which its coordinator gave
 * up on and sent again over another connection. But that copy was sent before the retry came here.
 * So a request that may be as old is refused, and a sender that still listens repeats it. */
static bool marker_may_be_a_copy(const struct producers *producers, const struct producer *producer,
                                 struct txn_marker marker, struct txn_permit permit) {
    if (!producer_is_open(producer) || marker.producer_epoch != producer->epoch ||
        marker.coordinator_epoch != producer->coordinator_epoch ||
        env_now_ms(producers->env) - permit.age_max_ms >= producer->marked_ms)
        return false;
    PROBE(producers->env, "marker-may-be-a-late-copy");
    return !BUG(producers->env, "late-marker-accepted");
}

static enum kafka_error producers_check_marker(const struct producers *producers,
                                               const struct batch *batch,
                                               struct txn_permit permit) {
    const struct producer *producer = producers_find(producers, batch->producer_id);
    struct txn_marker marker;
    if (!txn_marker_parse(batch, &marker)) return KAFKA_INVALID_RECORD;
    if (producer == NULL || !producer->is_in_log) return KAFKA_NONE;
    /* With no transaction open it is a harmless repeat. Otherwise it would end the next one. */
    bool is_late = permit.bumps_epoch && marker.producer_epoch == producer->epoch &&
                   producer_is_open(producer);
    if (is_late) PROBE(producers->env, "marker-of-earlier-transaction");
    if (is_late || marker.producer_epoch < producer->epoch) return KAFKA_INVALID_PRODUCER_EPOCH;
    if (marker_may_be_a_copy(producers, producer, marker, permit))
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (marker.coordinator_epoch >= producer->coordinator_epoch) return KAFKA_NONE;
    PROBE(producers->env, "marker-of-deposed-coordinator");
    return KAFKA_TRANSACTION_COORDINATOR_FENCED;
}

static enum kafka_error producers_check_transaction(const struct producers *producers,
                                                    const struct producer *producer,
                                                    const struct batch *batch, uint64_t guard) {
    if (!batch_is_transactional(batch))
        return producer_is_open(producer) ? KAFKA_INVALID_TXN_STATE : KAFKA_NONE;
    struct txn_intent intent = {batch->producer_id, batch->producer_epoch};
    if (!producers_honour_guard(producers, intent, guard)) return KAFKA_INVALID_TXN_STATE;
    bool has_room = producer_is_open(producer) || producers->open.count < TRANSACTIONS_OPEN_MAX;
    return has_room ? KAFKA_NONE : KAFKA_NOT_ENOUGH_REPLICAS; /* Which every client retries. */
}

enum kafka_error producers_check(const struct producers *producers, const struct batch *batch,
                                 struct txn_permit permit, int64_t log_end,
                                 struct log_appended *original) {
    if (batch_is_control(batch) && batch_is_transactional(batch))
        return producers_check_marker(producers, batch, permit);
    if (!batch_has_sequence(batch) && !batch_is_transactional(batch)) return KAFKA_NONE;
    const struct producer *producer = producers_find(producers, batch->producer_id);
    if (producer_fences(producer, batch->producer_epoch)) return KAFKA_INVALID_PRODUCER_EPOCH;

    if (!permit.from_coordinator && !BUG(producers->env, "forget-recent-batches") &&
        producer_recalls(producer, batch, original)) {
        PROBE(producers->env, "log-duplicate-batch");
        return KAFKA_NONE;
    }
    enum kafka_error error = producers_check_transaction(producers, producer, batch, permit.guard);
    if (error != KAFKA_NONE || permit.from_coordinator) return error;
    if (log_end == 0 && batch->base_sequence > 0) PROBE(producers->env, "first-batch-overtaken");
    if (BUG(producers->env, "any-first-sequence")) log_end = MAX(log_end, 1);
    return producer_expects(producer, batch, log_end) ? KAFKA_NONE
                                                      : KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
}

/* Applying */

struct producer *producers_note(struct producers *producers, int64_t id, int16_t epoch,
                                int64_t timestamp, bool replayed) {
    int64_t now_ms = env_wall_ms(producers->env);
    struct producer *producer =
        producers_touch(producers, id, replayed ? MIN(timestamp, now_ms) : now_ms);
    if (producer->epoch != epoch) producer->batch_count = 0;
    producer->is_in_log = true;
    producer->epoch = epoch;
    producer->last_timestamp = timestamp;
    producer->guard = 0;
    return producer;
}

void producer_add_batch(struct producer *producer, struct producer_batch batch) {
    if (producer->batch_count == PRODUCER_BATCHES)
        memmove(producer->batches, producer->batches + 1, --producer->batch_count * sizeof batch);
    producer->batches[producer->batch_count++] = batch;
}

void producers_open(struct producers *producers, struct producer *producer, int64_t first_offset) {
    producer->txn_first_offset = first_offset;
    list_remove(&producer->link);
    list_push(&producers->open, &producer->link);
}

static struct outcome producers_apply_marker(struct producers *producers, const struct batch *batch,
                                             bool replayed) {
    struct txn_marker marker;
    if (!txn_marker_parse(batch, &marker)) return (struct outcome){0};
    struct producer *producer = producers_note(producers, marker.producer_id, marker.producer_epoch,
                                               batch->max_timestamp, replayed);
    producer->coordinator_epoch = marker.coordinator_epoch;
    producer->marked_ms = env_now_ms(producers->env);
    if (!producer_is_open(producer)) return (struct outcome){0};

    struct txn_span span = {producer->id, producer->txn_first_offset, batch->last_offset};
    producer->txn_first_offset = -1;
    list_remove(&producer->link);
    list_push(&producers->idle, &producer->link);
    int64_t still_open = producers_first_open_offset(producers);
    span.stable_offset = MIN(still_open, batch->last_offset + 1);
    return (struct outcome){marker.commits ? OUTCOME_COMMITTED : OUTCOME_ABORTED, span};
}

struct outcome producers_apply(struct producers *producers, const struct batch *batch,
                               bool replayed) {
    if (batch_is_control(batch)) return producers_apply_marker(producers, batch, replayed);
    bool is_transactional = batch->producer_id >= 0 && batch_is_transactional(batch);
    if (!batch_has_sequence(batch) && !is_transactional) return (struct outcome){0};

    struct producer *producer = producers_note(producers, batch->producer_id, batch->producer_epoch,
                                               batch->max_timestamp, replayed);
    if (batch_has_sequence(batch)) producer_add_batch(producer, producer_batch_of(batch));
    if (is_transactional && !producer_is_open(producer))
        producers_open(producers, producer, batch->base_offset);
    return (struct outcome){0};
}

/* Questions */

bool producers_recall(const struct producers *producers, const struct batch *batch) {
    const struct producer *producer = producers_find(producers, batch->producer_id);
    if (producer == NULL || !producer->is_in_log) return false;
    if (producer->batch_count == 0)
        return batch_is_control(batch) && batch->producer_epoch == producer->epoch;
    return batch_has_sequence(batch) && batch->last_offset >= producer->batches[0].last_offset;
}

int64_t producers_first_open_offset(const struct producers *producers) {
    const struct producer *oldest = LIST_FIRST(&producers->open, struct producer, link);
    return oldest != NULL ? oldest->txn_first_offset : INT64_MAX;
}

bool producers_know_of_markers(const struct producers *producers) {
    MAP_FOR_EACH (const struct producer, producer, &producers->by_id)
        if (producer->coordinator_epoch >= 0) return true;
    return false;
}

void producers_visit(const struct producers *producers, log_producer_fn *visit, void *context) {
    MAP_FOR_EACH (const struct producer, producer, &producers->by_id) {
        if (!producer->is_in_log) continue;
        visit(context,
              (struct log_producer){producer->id, producer->epoch, producer_last_sequence(producer),
                                    producer->last_timestamp, producer->coordinator_epoch,
                                    producer->txn_first_offset});
    }
}

void producers_expire(struct producers *producers, int64_t before_ms) {
    LIST_FOR_EACH (struct producer, producer, &producers->idle, link) {
        if (producer->active_ms >= before_ms) break;
        producers_forget(producers, producer);
    }
}
