/* Takes a transaction from its decision to its Complete record.
 *
 * Markers leave only when the decision is below the high watermark: a coordinator that never saw it
 * could otherwise decide the other way. They are sent until every partition has one or is gone. */
#include "base/probe.h"
#include "coordinator/txn/txn.h"
#include "metadata/features.h"
#include "protocol/messages/write_txn_markers.h"

enum {
    MARKERS_PER_REQUEST_MAX = 10000,
    /* Calls wait only for an ending younger than this, since a broker's questions about other
     * transactions queue behind them. */
    PATIENCE_MS = 250,
    BACKOFF_MIN_MS = 5,
    BACKOFF_MAX_MS = 500,
    STUCK_MS = 60 * 1000,
};

struct marker {
    struct list_link link; /* With a courier, or else in `unsent`, until it has been written. */
    struct ending *ending;
    const struct txn_partition *partition;
    enum kafka_error error; /* Of the latest attempt. */
};

struct ending {
    struct txn *txn;
    struct list_link link; /* In txns.uncommitted. */
    int64_t required_end, started_ms, backoff_ms;
    bool was_reported;
    struct timer retry, patience;
    struct list calls, unsent;
    size_t unwritten_count;
    struct marker markers[];
};

void ending_start(struct txn *txn) {
    assert(txn->ending == NULL);
    struct txns *txns = txn->txns;
    size_t count = txn->status.partitions.count;
    struct ending *ending =
        memory_zeroed(txns->env, sizeof *ending + count * sizeof(struct marker));
    txn->ending = ending;
    ending->txn = txn;
    ending->required_end = txns->shard->replayed_end;
    ending->started_ms = env_now_ms(txns->env);
    ending->unwritten_count = count;
    for (size_t i = 0; i < count; i++) {
        struct marker *marker = &ending->markers[i];
        *marker = (struct marker){.ending = ending, .partition = &txn->status.partitions.items[i]};
        list_push(&ending->unsent, &marker->link);
    }
    list_push(&txns->uncommitted, &ending->link);
}

/* A call that is decided again may start the transaction's next ending. */
static void ending_free(struct ending *ending, enum kafka_error error) {
    struct txn *txn = ending->txn;
    txn->ending = NULL;
    list_remove(&ending->link);
    timer_stop(&ending->retry);
    timer_stop(&ending->patience);
    calls_resume(&ending->calls, error);
    memory_free(txn->txns->env, ending);
}

void ending_abandon(struct txn *txn) {
    if (txn->ending == NULL) return;
    for (size_t i = 0; i < txn->status.partitions.count; i++)
        list_remove(&txn->ending->markers[i].link);
    ending_free(txn->ending, KAFKA_NOT_COORDINATOR);
}

/* Calls that wait */

static void ending_on_impatience(struct timer *timer) {
    calls_resume(&CONTAINER_OF(timer, struct ending, patience)->calls,
                 KAFKA_CONCURRENT_TRANSACTIONS);
}

enum kafka_error ending_await(struct txn *txn, struct call *call) {
    struct env *env = txn->txns->env;
    struct ending *ending = txn->ending;
    int64_t left_ms = ending->started_ms + PATIENCE_MS - env_now_ms(env);
    if (left_ms <= 0 || BUGGIFY(env, "txn-call-does-not-wait"))
        return KAFKA_CONCURRENT_TRANSACTIONS;
    PROBE(env, "txn-call-waits-for-markers");
    timer_start(env, &ending->patience, left_ms, ending_on_impatience);
    call_defer(call, &ending->calls);
    return KAFKA_NONE;
}

/* Progress */

static void ending_advance(struct ending *ending);

static void ending_on_retry(struct timer *timer) {
    ending_advance(CONTAINER_OF(timer, struct ending, retry));
}

static void ending_retry_later(struct ending *ending) {
    if (timer_is_running(&ending->retry)) return;
    ending->backoff_ms = MIN(MAX(2 * ending->backoff_ms, BACKOFF_MIN_MS), BACKOFF_MAX_MS);
    timer_start(ending->txn->txns->env, &ending->retry, ending->backoff_ms, ending_on_retry);
}

static void ending_complete(struct ending *ending) {
    const struct txn *txn = ending->txn;
    struct txns *txns = txn->txns;
    if (BUG(txns->env, "txn-needs-rising-clock") && env_wall_ms(txns->env) < txn->status.updated_ms)
        return;
    if (txns_write(txns, txn->id, txn_status_completed(txn->status)) == KAFKA_NONE) {
        ending_free(ending, KAFKA_NONE);
    } else {
        ending_retry_later(ending);
    }
}

/* A partition was in its coordinator's image before the record that deposed that coordinator. So if
 * a later one lacks it, it is because of a deletion and never because that one lags. */
static void ending_advance(struct ending *ending) {
    struct txns *txns = ending->txn->txns;
    const struct image *image = txns_image(txns);
    if (shard_check(txns->shard) != KAFKA_NONE) return;
    for (struct marker *marker;
         (marker = LIST_POP(&ending->unsent, struct marker, link)) != NULL;) {
        const struct image_partition *partition = image_partition(
            image_topic_by_name(image, marker->partition->topic), marker->partition->index);
        if (partition != NULL) {
            couriers_send(&txns->coordinator->markers, partition->leader, &marker->link);
        } else {
            PROBE(txns->env, "txn-partition-deleted");
            ending->unwritten_count--;
        }
    }
    if (ending->unwritten_count == 0) ending_complete(ending);
}

void endings_on_commit(void *state) {
    struct txns *txns = state;
    int64_t watermark = txns->shard->partition->log->high_watermark;
    for (struct ending *ending;
         (ending = LIST_FIRST(&txns->uncommitted, struct ending, link)) != NULL &&
         ending->required_end <= watermark;) {
        list_remove(&ending->link);
        ending_advance(ending);
    }
}

static void marker_report_if_stuck(const struct marker *marker) {
    struct ending *ending = marker->ending;
    struct env *env = ending->txn->txns->env;
    if (ending->was_reported || env_now_ms(env) - ending->started_ms < STUCK_MS) return;
    ending->was_reported = true;
    log_warn(env,
             "The transaction of %.*s cannot end until %.*s-%d takes its marker (%s). Its producer "
             "waits, and the coordinator keeps trying. Check that partition's replicas.",
             ID_ARG(ending->txn->id), ID_ARG(marker->partition->topic), marker->partition->index,
             kafka_error_name(marker->error));
}

/* A partition that knows a later epoch of the producer holds nothing open from this one. */
static void marker_settle(struct marker *marker) {
    struct ending *ending = marker->ending;
    if (marker->error == KAFKA_NONE || marker->error == KAFKA_INVALID_PRODUCER_EPOCH) {
        if (--ending->unwritten_count == 0) ending_advance(ending);
        return;
    }
    PROBE(ending->txn->txns->env, "txn-marker-retried");
    marker_report_if_stuck(marker);
    list_push(&ending->unsent, &marker->link);
    ending_retry_later(ending);
}

/* WriteTxnMarkers */

static void request_add(struct write_txn_markers_request *request, struct arena *arena,
                        const struct marker *marker, const struct marker *previous) {
    const struct txn *txn = marker->ending->txn;
    if (previous == NULL || previous->ending != marker->ending)
        *ARENA_PUSH(arena, request->markers) = (struct write_txn_markers_request_marker){
            .producer_id = txn->status.producer.id,
            .producer_epoch = txn->status.producer.epoch,
            .transaction_result = txn_state_commits(txn->status.state),
            .coordinator_epoch = txn->txns->shard->leader_epoch,
            .transaction_version = (int8_t)txn->status.client_version};
    struct write_txn_markers_request_marker *entry = &ARRAY_LAST(request->markers);
    struct bytes topic = marker->partition->topic;
    if (entry->topics.count == 0 || !bytes_equal(ARRAY_LAST(entry->topics).name, topic))
        ARENA_PUSH(arena, entry->topics)->name = topic;
    *ARENA_PUSH(arena, ARRAY_LAST(entry->topics).partition_indexes) = marker->partition->index;
}

/* Lasts until the next call. */
static struct bytes result_key(struct writer *key, int64_t producer_id, struct bytes topic,
                               int32_t index) {
    key->size = 0;
    write_int64(key, producer_id);
    write_int32(key, index);
    write_bytes(key, topic);
    return writer_bytes(key);
}

static void markers_take_errors(struct env *env, struct list *sent,
                                const struct write_txn_markers_response *response) {
    struct writer key = {.env = env};
    struct map errors = {.env = env};
    FOR_EACH (entry, response->markers)
        FOR_EACH (topic, entry->topics)
            FOR_EACH (partition, topic->partitions)
                map_put(
                    &errors,
                    result_key(&key, entry->producer_id, topic->name, partition->partition_index),
                    &partition->error_code);
    LIST_FOR_EACH (struct marker, marker, sent, link) {
        const int16_t *error =
            map_get(&errors, result_key(&key, marker->ending->txn->status.producer.id,
                                        marker->partition->topic, marker->partition->index));
        if (error != NULL) marker->error = (enum kafka_error)(*error);
    }
    map_free(&errors);
    writer_free(&key);
}

/* Version 2 (KIP-1228) came with Kafka 4.2. A broker's registration tells which release it is. */
static int16_t markers_version(const struct courier *courier) {
    const struct image *image = courier->couriers->replicas->image;
    const struct image_broker *broker = image_broker(image, courier->broker_id);
    return broker == NULL || image->metadata_level >= METADATA_KAFKA_4_2 ||
                   image_broker_supports(broker, bytes_of_string(FEATURE_METADATA_VERSION),
                                         METADATA_KAFKA_4_2)
               ? 2
               : 1;
}

/* A shard that unloads during the call takes its markers out of `sent`. */
void endings_deliver(struct task *task, struct courier *courier) {
    struct arena arena = {.env = task->env};
    struct write_txn_markers_request request = {0};
    struct list sent = {0};
    for (const struct marker *previous = NULL;
         courier->queue.count > 0 && sent.count < MARKERS_PER_REQUEST_MAX;) {
        struct marker *marker = LIST_POP(&courier->queue, struct marker, link);
        marker->error =
            courier->broker_id == NO_LEADER ? KAFKA_LEADER_NOT_AVAILABLE : KAFKA_NETWORK_EXCEPTION;
        list_push(&sent, &marker->link);
        request_add(&request, &arena, marker, previous);
        previous = marker;
    }
    struct rpc rpc = {&write_txn_markers_api, markers_version(courier), &request};
    if (courier_call(task, courier, &rpc) == STATUS_OK)
        markers_take_errors(task->env, &sent, rpc.response);
    rpc_release(&rpc);
    arena_free(&arena);
    while (sent.count > 0) marker_settle(LIST_POP(&sent, struct marker, link));
}
