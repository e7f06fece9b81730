/* WriteTxnMarkers: append a marker to each partition, and wait until it is below the high
 * watermark. After any error the coordinator sends the marker again, which does no harm. */
#include "protocol/messages/write_txn_markers.h"
#include "base/probe.h"
#include "log/transactions.h"
#include "record/txn_marker.h"
#include "replica/partition.h"

enum { EPOCH_BUMP_TRANSACTION_VERSION = 2 }; /* KIP-1228 */

/* A marker that has been appended. Its answer is REQUEST_TIMED_OUT until it is known. */
struct marking_item {
    struct write_txn_markers_response_partition *answer;
    struct partition *partition;
    int32_t leader_epoch;
    int64_t offset;
    struct watch watch;
};

struct marking {
    struct replicas *replicas;
    struct request *request;
    struct write_txn_markers_response response;
    struct delayed delayed;
};

static bool marking_is_ready(struct watch *watch) {
    struct delayed *delayed = watch->delayed;
    struct marking_item *item = CONTAINER_OF(watch, struct marking_item, watch);
    const struct partition *partition = item->partition;
    bool leads = partition->role == ROLE_LEADER && partition->leader_epoch == item->leader_epoch;
    leads &= item->offset < partition->log->assigned_end; /* Or its write was taken back. */
    if (leads && partition->log->high_watermark <= item->offset) return false;
    if (!leads) PROBE(partition->replicas->env, "leader-lost-with-a-marker-in-flight");
    item->answer->error_code = leads ? KAFKA_NONE : KAFKA_NOT_LEADER_OR_FOLLOWER;
    watch_drop(watch);
    return delayed->watches.count == 0;
}

static void marking_complete(struct delayed *delayed, bool expired) {
    (void)expired;
    struct marking *marking = CONTAINER_OF(delayed, struct marking, delayed);
    request_reply(marking->request, &marking->response);
}

static enum kafka_error
partition_append_marker(struct partition *partition, const struct request *request,
                        const struct write_txn_markers_request_marker *asked, int64_t *offset) {
    struct env *env = partition->replicas->env;
    struct writer writer = {.env = env};
    struct txn_marker marker = {asked->producer_id, asked->producer_epoch, asked->coordinator_epoch,
                                asked->transaction_result};
    struct batch batch = txn_marker_build(&writer, marker, env_wall_ms(env));
    struct buffer *buffer = buffer_create(env, batch.size);
    batch.bytes.data = memcpy(buffer->data, batch.bytes.data, batch.size);
    writer_free(&writer);

    struct txn_permit permit = {.bumps_epoch =
                                    asked->transaction_version >= EPOCH_BUMP_TRANSACTION_VERSION,
                                .age_max_ms = request->age_max_ms};
    struct log_appended appended;
    enum kafka_error error = log_append_transactional(partition->log, buffer, &batch,
                                                      partition->leader_epoch, permit, &appended);
    const struct transaction_hooks *hooks = &partition->replicas->transactions;
    if (error == KAFKA_NONE && hooks->marker_appended != NULL) {
        batch_parse_header(batch.bytes, &batch); /* For the offset that it has been given. */
        hooks->marker_appended(hooks->context, partition, &batch);
    }
    buffer_unref(buffer);
    *offset = appended.last_offset;
    return error;
}

static enum kafka_error marking_start_item(struct marking *marking,
                                           const struct write_txn_markers_request_marker *asked,
                                           struct bytes topic,
                                           struct write_txn_markers_response_partition *answer) {
    const struct transaction_hooks *hooks = &marking->replicas->transactions;
    struct partition_name name = {.topic = topic, .key.index = answer->partition_index};
    enum kafka_error error;
    struct partition *partition = partition_resolve(marking->replicas, &name, &error);
    if (partition == NULL) return error;
    if (asked->producer_id < 0 || asked->producer_epoch < 0) return KAFKA_INVALID_REQUEST;
    if (partition->role != ROLE_LEADER ||
        (hooks->admits_marker != NULL && !hooks->admits_marker(hooks->context, partition)))
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (partition->isr_size < partition->isr_size_min) return KAFKA_NOT_ENOUGH_REPLICAS;

    struct marking_item *item = ARENA_NEW(&marking->request->arena, struct marking_item);
    *item = (struct marking_item){answer, partition, partition->leader_epoch};
    error = partition_append_marker(partition, marking->request, asked, &item->offset);
    if (error != KAFKA_NONE) return error;
    watch_add(&marking->delayed, &item->watch, &partition->waiters);
    return KAFKA_REQUEST_TIMED_OUT;
}

static void marking_start(struct marking *marking,
                          const struct write_txn_markers_request_marker *asked) {
    struct arena *arena = &marking->request->arena;
    struct write_txn_markers_response_marker *result =
        write_txn_markers_response_marker_add(arena, &marking->response.markers);
    result->producer_id = asked->producer_id;
    FOR_EACH (topic, asked->topics) {
        struct write_txn_markers_response_topic *answers =
            write_txn_markers_response_topic_add(arena, &result->topics);
        answers->name = topic->name;
        ARENA_RESERVE(arena, answers->partitions, topic->partition_indexes.count);
        FOR_EACH (index, topic->partition_indexes) {
            struct write_txn_markers_response_partition *answer =
                write_txn_markers_response_partition_add(arena, &answers->partitions);
            answer->partition_index = *index;
            answer->error_code = (int16_t)marking_start_item(marking, asked, topic->name, answer);
        }
    }
}

void replicas_handle_write_txn_markers(struct replicas *replicas, struct request *request) {
    const struct write_txn_markers_request *body = request->body;
    size_t count = 0;
    FOR_EACH (marker, body->markers)
        FOR_EACH (topic, marker->topics) count += topic->partition_indexes.count;
    if (replicas_refuse_if_too_wide(request, count)) return;

    struct marking *marking = ARENA_NEW(&request->arena, struct marking);
    *marking = (struct marking){replicas, request, write_txn_markers_response_default(),
                                .delayed = {marking_is_ready, marking_complete}};
    FOR_EACH (marker, body->markers) marking_start(marking, marker);
    if (marking->delayed.watches.count > 0) {
        purgatory_hold(replicas->env, &marking->delayed, replicas->config->request_timeout_ms);
    } else {
        request_reply(request, &marking->response);
    }
}
