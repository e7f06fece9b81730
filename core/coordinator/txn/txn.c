/* The machine that the runtime drives: replay, time-outs and the expiry of ids. */
#include "coordinator/txn/txn.h"

#include "base/probe.h"
#include "metadata/features.h"

enum {
    COMMIT_TIMEOUT_MS = 5000,
    FENCE_RETRY_MS = 1000,
    IDS_PER_SLICE = 2000,
    /* A batch's framing, and what a Prepare record can have beyond the Ongoing one before it. */
    RECORD_MARGIN = BATCH_HEADER_SIZE + 128,
};

static int16_t txns_feature_level(const struct txns *txns) {
    return image_feature_level(txns_image(txns), FEATURE_TRANSACTION_VERSION);
}

enum kafka_error txn_check_producer(const struct txn_status *status,
                                    struct producer_identity producer) {
    if (status == NULL || status->producer.id != producer.id)
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    return status->producer.epoch == producer.epoch && producer.epoch <= PRODUCER_EPOCH_LAST
               ? KAFKA_NONE
               : KAFKA_PRODUCER_FENCED;
}

enum kafka_error txns_take_producer_id(struct txns *txns, int64_t *id) {
    const struct producer_id_source *source = &txns->coordinator->producer_ids;
    *id = source->take(source->context);
    return *id != NO_PRODUCER_ID ? KAFKA_NONE : KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
}

/* Time-outs */

enum kafka_error txn_fence(struct txn *txn, bool may_resume) {
    struct txn_status status = txn->status;
    status.state = TXN_PREPARE_ABORT;
    status.next_producer_id = NO_PRODUCER_ID;
    if (status.producer.epoch < INT16_MAX) status.producer.epoch++;
    may_resume |= txns_feature_level(txn->txns) >= TXN_VERSION_BUMPING;
    status.client_version = may_resume ? TXN_VERSION_BUMPING : 0;
    return txns_write(txn->txns, txn->id, status);
}

static void txn_on_timeout(struct timer *timer) {
    struct txn *txn = CONTAINER_OF(timer, struct txn, timeout);
    struct env *env = txn->txns->env;
    if (txn_fence(txn, false) != KAFKA_NONE) {
        timer_start(env, timer, FENCE_RETRY_MS, txn_on_timeout);
        return;
    }
    PROBE(env, "txn-timed-out");
    log_info(env, "The transaction of %.*s is aborted, having been open for over %d ms",
             ID_ARG(txn->id), txn->status.timeout_ms);
}

/* The wall clock only says how much of the time-out an earlier coordinator has used up. If it has
 * stepped back, the transaction gets one whole time-out and no more (KAFKA-5415). */
static void txn_start_timeout(struct txn *txn) {
    struct env *env = txn->txns->env;
    int64_t timeout_ms = txn->status.timeout_ms;
    int64_t deadline_ms = saturating_add(txn->status.started_ms, timeout_ms);
    int64_t left_ms = saturating_add(deadline_ms, -env_wall_ms(env));
    timer_start(env, &txn->timeout, MAX(MIN(left_ms, timeout_ms), 0), txn_on_timeout);
}

static void txn_follow_status(struct txn *txn) {
    if (txn->status.state != TXN_ONGOING) {
        timer_stop(&txn->timeout);
    } else if (!timer_is_running(&txn->timeout)) {
        txn_start_timeout(txn);
    }
    if (txn_state_is_prepared(txn->status.state)) ending_start(txn);
}

/* Writing */

enum kafka_error txns_write(struct txns *txns, struct bytes id, struct txn_status status) {
    /* With no markers to write, the decision is also the end. */
    if (status.partitions.count == 0) status = txn_status_completed(status);
    status.updated_ms = env_wall_ms(txns->env);
    struct writer encoded = {.env = txns->env};
    txn_key_encode(id, &encoded);
    size_t key_size = encoded.size;
    txn_status_encode(&status, txns_feature_level(txns), &encoded);

    /* A transaction must not grow so large that its end cannot be written. */
    bool fits = status.state != TXN_ONGOING ||
                encoded.size + RECORD_MARGIN <= shard_batch_size_max(txns->shard);
    if (fits) {
        shard_add(txns->shard, bytes_make(encoded.data, key_size),
                  bytes_skip(writer_bytes(&encoded), key_size));
    } else {
        log_warn(txns->env,
                 "The transaction of %.*s cannot have %zu partitions: their list does not fit in a "
                 "batch. If it is wanted, raise max.message.bytes of " TRANSACTIONS_TOPIC_NAME ".",
                 ID_ARG(id), status.partitions.count);
    }
    writer_free(&encoded);
    enum kafka_error error = fits ? shard_write(txns->shard) : KAFKA_MESSAGE_TOO_LARGE;
    if (error == KAFKA_NONE) txn_follow_status(txns_find(txns, id));
    return error;
}

enum kafka_error txns_write_for_client(struct txns *txns, struct bytes id,
                                       struct txn_status status) {
    return shard_can_commit(txns->shard) ? txns_write(txns, id, status)
                                         : KAFKA_COORDINATOR_NOT_AVAILABLE;
}

/* Replaying. Each record holds the whole status, so compaction takes nothing away. */

static struct txn *txn_create(struct txns *txns, struct bytes id) {
    struct txn *txn = memory_zeroed(txns->env, sizeof *txn + id.size);
    txn->txns = txns;
    txn->id = bytes_make(memcpy(txn + 1, id.data, id.size), id.size);
    map_put(&txns->by_id, id, txn);
    return txn;
}

static void txn_free(struct txn *txn) {
    struct txns *txns = txn->txns;
    ending_abandon(txn);
    timer_stop(&txn->timeout);
    map_remove(&txns->by_id, txn->id);
    memory_free(txns->env, txn->status.partitions.items);
    memory_free(txns->env, txn);
}

/* The partitions go in one allocation with the record that their names lie in. */
static void txn_keep(struct txn *txn, struct txn_status status, struct bytes record) {
    struct env *env = txn->txns->env;
    size_t count = status.partitions.count;
    struct txn_partition *kept = NULL;
    if (count > 0) {
        kept = memory_resize(env, NULL, count * sizeof *kept + record.size);
        const uint8_t *copy = memcpy(kept + count, record.data, record.size);
        for (size_t i = 0; i < count; i++) {
            kept[i] = status.partitions.items[i];
            kept[i].topic.data = copy + (kept[i].topic.data - record.data);
        }
    }
    memory_free(env, txn->status.partitions.items);
    txn->status = status;
    txn->status.partitions = (struct txn_partition_array){kept, count};
}

static enum status txns_replay(void *state, const struct record *record) {
    struct txns *txns = state;
    struct bytes id;
    enum status result = txn_key_decode(record->key, &id);
    if (result == STATUS_UNSUPPORTED) return STATUS_OK; /* Kafka skips what it does not know too. */
    if (result != STATUS_OK) return result;

    struct txn *txn = txns_find(txns, id);
    if (record->value.data == NULL) {
        if (txn != NULL) txn_free(txn);
        return STATUS_OK;
    }
    struct arena arena = {.env = txns->env};
    struct txn_status status;
    result = txn_status_decode(record->value, &arena, &status);
    if (result == STATUS_OK &&
        !(BUG(txns->env, "forget-open-transaction") && status.state == TXN_ONGOING &&
          shard_check(txns->shard) != KAFKA_NONE))
        txn_keep(txn != NULL ? txn : txn_create(txns, id), status, record->value);
    arena_free(&arena);
    return result;
}

/* Expiry */

static void txn_expire_if_due(const struct txn *txn) {
    struct txns *txns = txn->txns;
    int64_t expiration_ms = txns->config->transactional_id_expiration_ms;
    if (!txn_state_is_idle(txn->status.state) ||
        env_wall_ms(txns->env) < saturating_add(txn->status.updated_ms, expiration_ms))
        return;
    PROBE(txns->env, "txn-id-expired");
    log_debug(txns->env, "Transactional id %.*s has expired", ID_ARG(txn->id));
    struct writer key = {.env = txns->env};
    txn_key_encode(txn->id, &key);
    shard_add(txns->shard, writer_bytes(&key), NULL_BYTES);
    writer_free(&key);
    shard_write_if_large(txns->shard);
}

/* Only this task removes ids from a serving shard, so it can keep its place across a wait. */
static void expiry_sweep(struct task *task, struct txns *txns) {
    size_t count = 0;
    MAP_FOR_EACH (const struct txn, txn, &txns->by_id) {
        if (shard_check(txns->shard) != KAFKA_NONE || !shard_can_commit(txns->shard)) break;
        txn_expire_if_due(txn);
        if (++count % IDS_PER_SLICE != 0) continue;
        shard_write(txns->shard);
        task_yield(task);
    }
    shard_write(txns->shard);
}

static void expiry_run(struct task *task, void *argument) {
    struct txns *txns = argument;
    expiry_sweep(task, txns);
    txns->is_sweeping = false;
}

static void expiry_on_timer(struct timer *timer) {
    struct txns *txns = CONTAINER_OF(timer, struct txns, expiry_timer);
    timer_start(txns->env, timer,
                txns->config->transaction_remove_expired_transaction_cleanup_interval_ms,
                expiry_on_timer);
    if (txns->is_sweeping || map_count(&txns->by_id) == 0 || shard_check(txns->shard) != KAFKA_NONE)
        return;
    txns->is_sweeping = true;
    task_spawn(txns->env, &txns->shard->tasks, expiry_run, txns);
}

/* The machine */

static void *txns_create(struct shard *shard) {
    struct env *env = shard->coordinator->env;
    struct txns *txns = MEMORY_NEW(env, struct txns);
    txns->env = txns->by_id.env = env;
    txns->config = shard->coordinator->replicas->config;
    txns->coordinator = CONTAINER_OF(shard->coordinator, struct txn_coordinator, runtime);
    txns->shard = shard;
    return txns;
}

static void txns_start(void *state) {
    struct txns *txns = state;
    MAP_FOR_EACH (struct txn, txn, &txns->by_id) {
        if (txn->status.state == TXN_ONGOING) PROBE(txns->env, "txn-loaded-open");
        if (txn_state_is_prepared(txn->status.state)) PROBE(txns->env, "txn-loaded-prepared");
        txn_follow_status(txn);
    }
    expiry_on_timer(&txns->expiry_timer);
}

static void txns_destroy(void *state) {
    struct txns *txns = state;
    MAP_FOR_EACH (struct txn, txn, &txns->by_id) txn_free(txn);
    map_free(&txns->by_id);
    timer_stop(&txns->expiry_timer);
    memory_free(txns->env, txns);
}

void txn_coordinator_init(struct txn_coordinator *coordinator, const struct replicas *replicas,
                          struct service local, struct producer_id_source producer_ids) {
    static const struct machine machine = {
        TRANSACTIONS_TOPIC_NAME, txns_create, txns_replay, txns_start, txns_destroy,
        endings_on_commit};
    struct env *env = replicas->env;
    size_t load_buffer_size = (size_t)replicas->config->transaction_state_log_load_buffer_size;
    *coordinator = (struct txn_coordinator){
        .runtime = {env, replicas, &machine, COMMIT_TIMEOUT_MS, load_buffer_size,
                    .shards.env = env},
        .producer_ids = producer_ids,
        .markers = {replicas, local, "klamm-markers", endings_deliver, .by_broker.env = env},
        .questions = {replicas, local, "klamm-verifier", questions_deliver, .by_broker.env = env}};
}

void txn_coordinator_on_metadata(struct txn_coordinator *coordinator) {
    couriers_on_metadata(&coordinator->markers);
    couriers_on_metadata(&coordinator->questions);
}

void txn_coordinator_stop(struct txn_coordinator *coordinator) {
    couriers_stop(&coordinator->markers);
    couriers_stop(&coordinator->questions);
    task_group_cancel(&coordinator->listings);
}

void txn_coordinator_free(struct task *task, struct txn_coordinator *coordinator) {
    coordinator_free(task, &coordinator->runtime);
    task_group_join(task, &coordinator->listings);
    couriers_free(task, &coordinator->markers);
    couriers_free(task, &coordinator->questions);
}
