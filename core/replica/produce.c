/* Produce: check the batches in a job, verify the transaction that they open, append them, and wait
 * until they are written (acks 0 and 1) or below the high watermark (acks=all). The next Produce on
 * the connection starts only after the append, so none overtakes one that is being verified. */
#include "protocol/messages/produce.h"
#include "base/probe.h"
#include "log/transactions.h"
#include "record/convert.h"
#include "replica/partition.h"
#include "replica/verification.h"
#include "security/quota.h"

enum {
    ACKS_ALL = -1,
    BATCH_VERSION = 3,         /* Before it, a client may send message sets. */
    STORAGE_ERROR_VERSION = 4, /* Older clients do not know that they may retry after it. */
    ABORTABLE_VERSION = 11,    /* KIP-890 */
    ADDS_PARTITIONS_VERSION = 12,
    RECOMPRESSION_COST_FACTOR = 16,
    RECOMPRESSED_SIZE_MAX = 256 * MIB, /* Of all the batches of one request. */
    /* Once the batches of one request have decompressed to this much, the rest are refused. */
    REQUEST_DECOMPRESSED_SIZE_MAX = 256 * MIB,
    SLOW_DISK_RECHECK_MS = 10,
};

/* One partition of the request. It is open until its answer has an error or is confirmed. */
struct produce_item {
    struct partition_name name;
    struct produce_response_partition *answer;
    struct batch_check check;
    const struct verification_item *verified; /* If its batch is transactional. */

    struct watch watch;
    struct partition *partition; /* While it is watched. */
    int64_t required_offset;
};

struct produce {
    struct replicas *replicas;
    struct request *request;
    int16_t acks;
    struct produce_response response;
    ARRAY(struct produce_item) items;
    struct io_op job;
    struct verification verification;
    struct delayed delayed;
};

static bool item_failed(const struct produce_item *item) {
    return item->answer->error_code != KAFKA_NONE;
}

static void item_fail(struct produce_item *item, enum kafka_error error) {
    item->answer->error_code = (int16_t)error;
    item->answer->base_offset = -1;
    item->answer->log_append_time_ms = -1;
}

/* The partition, if this broker leads it. Otherwise the item fails. */
static struct partition *item_find_leader(struct produce *produce, struct produce_item *item) {
    enum kafka_error error;
    struct partition *partition = partition_resolve(produce->replicas, &item->name, &error);
    if (partition != NULL && partition->role == ROLE_LEADER) return partition;
    item_fail(item, partition != NULL ? KAFKA_NOT_LEADER_OR_FOLLOWER : error);
    return NULL;
}

/* Replying */

static void produce_add_hint(struct produce *produce, struct produce_item *item) {
    struct leader_hint hint;
    if (!partition_hint_leader(produce->replicas, &item->name, item->answer->error_code,
                               produce->request->listener, &hint))
        return;
    item->answer->current_leader = (struct produce_response_current_leader){hint.id, hint.epoch};
    if (hint.id == NO_LEADER) return;
    FOR_EACH (endpoint, produce->response.node_endpoints)
        if (endpoint->node_id == hint.id) return;
    *ARENA_PUSH(&produce->request->arena, produce->response.node_endpoints) =
        (struct produce_response_node_endpoint){hint.id, hint.host, hint.port, hint.rack};
}

static void produce_reply(struct produce *produce) {
    int16_t first_error = KAFKA_NONE;
    FOR_EACH (item, produce->items) {
        if (!item_failed(item)) continue;
        produce->request->env->meters.failed_appends++;
        if (item->answer->error_code == KAFKA_KAFKA_STORAGE_ERROR &&
            produce->request->version < STORAGE_ERROR_VERSION)
            item->answer->error_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
        if (first_error == KAFKA_NONE) first_error = item->answer->error_code;
        produce_add_hint(produce, item);
    }
    if (produce->acks != 0) {
        request_reply(produce->request, &produce->response);
    } else if (first_error == KAFKA_NONE) {
        request_reply_nothing(produce->request);
    } else {
        request_refuse(produce->request, "a Produce with acks=0 failed with %s",
                       kafka_error_name(first_error));
    }
}

/* Waiting */

static bool item_is_settled(const struct produce *produce, struct produce_item *item) {
    const struct partition *partition = item->partition;
    if (partition->role != ROLE_LEADER) {
        PROBE(produce->replicas->env, "leader-lost-with-a-write-in-flight");
        item_fail(item, KAFKA_NOT_LEADER_OR_FOLLOWER);
        return true;
    }
    const struct log *log = partition->log;
    if (item->required_offset > log->assigned_end) {
        PROBE(produce->replicas->env, "write-taken-back");
        item_fail(item, KAFKA_KAFKA_STORAGE_ERROR);
        return true;
    }
    return (produce->acks == ACKS_ALL ? log->high_watermark : log_durable_end(log)) >=
           item->required_offset;
}

static bool produce_is_ready(struct watch *watch) {
    struct produce *produce = CONTAINER_OF(watch->delayed, struct produce, delayed);
    struct produce_item *item = CONTAINER_OF(watch, struct produce_item, watch);
    if (!item_is_settled(produce, item)) return false;
    item->partition = NULL;
    watch_drop(watch);
    return produce->delayed.watches.count == 0;
}

static void produce_wait(struct produce *produce, int64_t timeout_ms) {
    FOR_EACH (item, produce->items)
        if (item->partition != NULL)
            watch_add(&produce->delayed, &item->watch, &item->partition->waiters);
    if (produce->delayed.watches.count > 0) {
        purgatory_hold(produce->replicas->env, &produce->delayed, timeout_ms);
    } else {
        produce_reply(produce);
    }
}

/* The client's timeout covers waiting for other brokers. Our own disk is always waited for, which
 * also keeps a fast producer from piling up unwritten batches. */
static void produce_complete(struct delayed *delayed, bool expired) {
    struct produce *produce = CONTAINER_OF(delayed, struct produce, delayed);
    FOR_EACH (item, produce->items) {
        if (!expired || item->partition == NULL ||
            log_durable_end(item->partition->log) < item->required_offset)
            continue;
        item->partition = NULL;
        item->answer->error_code = KAFKA_REQUEST_TIMED_OUT; /* It keeps its offset. */
    }
    produce_wait(produce, SLOW_DISK_RECHECK_MS);
}

/* Appending */

static void item_explain_check(struct produce *produce, struct produce_item *item) {
    item_fail(item, item->check.error);
    item->answer->error_message = bytes_of_string(item->check.message);
    for (size_t i = 0; i < item->check.bad_count; i++) {
        struct bad_record bad = item->check.bad_records[i];
        *ARENA_PUSH(&produce->request->arena, item->answer->record_errors) =
            (struct produce_response_record_error){bad.index,
                                                   bytes_of_string(record_fault_text(bad.fault))};
    }
}

/* Old clients do not retry a Produce that fails with a coordinator's error. */
static void item_explain_verification(const struct produce *produce, struct produce_item *item) {
    enum kafka_error error = item->verified->error;
    bool is_passing = error == KAFKA_NETWORK_EXCEPTION || error == KAFKA_NOT_COORDINATOR ||
                      error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS ||
                      error == KAFKA_COORDINATOR_NOT_AVAILABLE ||
                      (error == KAFKA_CONCURRENT_TRANSACTIONS && !produce->verification.adds);
    item_fail(item, is_passing ? KAFKA_NOT_ENOUGH_REPLICAS : error);
    if (is_passing)
        item->answer->error_message =
            arena_format(&produce->request->arena, "The transaction could not be verified: %s.",
                         kafka_error_name(error));
    if (error == KAFKA_INVALID_TXN_STATE)
        item->answer->error_message =
            bytes_of_string("The partition is not part of an open transaction.");
}

static void item_append(struct produce *produce, struct produce_item *item,
                        struct partition *partition) {
    struct log *log = partition->log;
    if (item->verified != NULL && item->verified->error != KAFKA_NONE) {
        item_explain_verification(produce, item);
        return;
    }
    item->answer->log_start_offset = log->start_offset;
    if (produce->acks == ACKS_ALL && partition->isr_size < partition->isr_size_min) {
        item_fail(item, KAFKA_NOT_ENOUGH_REPLICAS);
        return;
    }
    const struct produce_request *body = produce->request->body;
    if (batch_is_transactional(&item->check.batch) && body->transactional_id.data == NULL) {
        item_fail(item, KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        return;
    }
    struct buffer *buffer =
        item->check.rebuilt != NULL ? item->check.rebuilt : produce->request->buffer;
    struct log_appended appended;
    struct txn_permit permit = {.guard = item->verified != NULL ? item->verified->guard : 0};
    enum kafka_error error = log_append_transactional(log, buffer, &item->check.batch,
                                                      partition->leader_epoch, permit, &appended);
    if (error != KAFKA_NONE) {
        item_fail(item, error);
        return;
    }
    if (!appended.duplicate) {
        traffic_add(partition->traffic, FLOW_PRODUCED_BYTES, item->check.batch.size);
        traffic_add(partition->traffic, FLOW_PRODUCED_RECORDS,
                    (size_t)item->check.batch.record_count);
    }
    item->answer->base_offset = appended.base_offset;
    if (item->check.log_append_time || appended.duplicate)
        item->answer->log_append_time_ms = appended.timestamp;
    /* A retry waits like its original, which may not be safe yet. */
    item->required_offset = appended.last_offset + 1;
    item->partition = partition;
    if (item_is_settled(produce, item)) item->partition = NULL;
}

static void produce_append(struct produce *produce) {
    struct request *request = produce->request;
    bool logged = false;
    FOR_EACH (item, produce->items) {
        if (item->check.rebuilt != NULL) item->check.rebuilt->env = request->env;
        if (request->version < BATCH_VERSION) convert_up_count(&item->check, &request->env->meters);
        struct partition *partition = item_failed(item) ? NULL : item_find_leader(produce, item);
        if (partition == NULL) continue;
        if (item->check.error == KAFKA_NONE) {
            item_append(produce, item, partition);
            continue;
        }
        item_explain_check(produce, item);
        if (!logged)
            log_warn(request->env, PARTITION_FORMAT ": refused a batch from %s with %s: %s",
                     PARTITION_ARG(partition), request->peer->text,
                     kafka_error_name(item->check.error), item->check.message);
        logged = true;
    }
    FOR_EACH (item, produce->items) buffer_unref(item->check.rebuilt);
    request_placed(request);
    const struct produce_request *body = request->body;
    produce_wait(produce, produce->acks == ACKS_ALL ? body->timeout_ms : FOREVER);
}

/* Verifying */

static void produce_on_verified(struct verification *verification) {
    produce_append(CONTAINER_OF(verification, struct produce, verification));
}

static bool item_needs_verifying(const struct produce_item *item) {
    return !item_failed(item) && item->check.error == KAFKA_NONE &&
           batch_is_transactional(&item->check.batch) && item->check.batch.producer_id >= 0;
}

/* False if the transactional batches are not all from one producer. */
static bool produce_list_transactional(struct produce *produce) {
    struct verification *verification = &produce->verification;
    struct arena *arena = &produce->request->arena;
    FOR_EACH (item, produce->items) {
        const struct partition *partition =
            item_needs_verifying(item) ? item_find_leader(produce, item) : NULL;
        if (partition == NULL) continue;
        const struct batch *batch = &item->check.batch;
        if (verification->items.count == 0) {
            ARENA_RESERVE(arena, verification->items, produce->items.count);
            verification->producer_id = batch->producer_id;
            verification->producer_epoch = batch->producer_epoch;
        }
        if (batch->producer_id != verification->producer_id ||
            batch->producer_epoch != verification->producer_epoch)
            return false;
        struct verification_item *verified = ARENA_PUSH(arena, verification->items);
        verified->topic = arena_copy(arena, bytes_of_string(partition->log->topic));
        verified->key = partition->key;
        verified->sequence = batch->base_sequence;
        item->verified = verified;
    }
    return true;
}

static void produce_verify(struct produce *produce) {
    const struct produce_request *body = produce->request->body;
    if (body->transactional_id.data != NULL) {
        produce->verification = (struct verification){
            .transactional_id = body->transactional_id,
            .adds = produce->request->version >= ADDS_PARTITIONS_VERSION,
            .knows_abortable = produce->request->version >= ABORTABLE_VERSION,
            .done = produce_on_verified,
        };
        if (!produce_list_transactional(produce)) {
            FOR_EACH (item, produce->items) item_fail(item, KAFKA_INVALID_PRODUCER_ID_MAPPING);
        } else if (verification_start(produce->replicas, &produce->verification)) {
            return;
        }
    }
    produce_append(produce);
}

/* Checking */

static void produce_on_checked(struct io_op *op, struct io_result result) {
    struct produce *produce = CONTAINER_OF(op, struct produce, job);
    struct stint stint = stint_begin(produce->request, result.size);
    produce_verify(produce);
    stint_end(stint);
}

static void produce_check(void *argument, struct io_scratch *scratch) {
    struct produce *produce = argument;
    size_t decompressed_size = 0, room = RECOMPRESSED_SIZE_MAX;
    FOR_EACH (item, produce->items) {
        struct batch_check *check = &item->check;
        if (item_failed(item)) continue;
        if (decompressed_size >= REQUEST_DECOMPRESSED_SIZE_MAX) {
            item_fail(item, KAFKA_MESSAGE_TOO_LARGE);
            item->answer->error_message =
                bytes_of_string("The request decompresses to more than the broker allows.");
            continue;
        }
        bool is_old = check->produce_version < BATCH_VERSION;
        if (check->recompresses || is_old) check->size_max = MIN(check->size_max, room);
        (is_old ? convert_up : batch_check_run)(check, scratch);
        if (check->rebuilt != NULL) room -= check->batch.size;
        decompressed_size += check->decompressed_size;
    }
}

static struct compression topic_compression(const struct topic_config *config) {
    enum codec codec = (enum codec)(config->compression_type - 1);
    switch (codec) {
    case CODEC_GZIP: return (struct compression){codec, (int)config->compression_gzip_level};
    case CODEC_LZ4: return (struct compression){codec, (int)config->compression_lz4_level};
    case CODEC_ZSTD: return (struct compression){codec, (int)config->compression_zstd_level};
    default: return (struct compression){.codec = codec};
    }
}

/* Only its coordinator writes to such a topic. */
static bool item_is_internal(const struct produce *produce, const struct produce_item *item) {
    const struct image_topic *topic = partition_name_topic(produce->replicas, &item->name);
    return image_partition(topic, item->name.key.index) != NULL &&
           topic_is_internal(bytes_of_string(topic->name));
}

/* Returns what the check will cost. */
static size_t item_prepare_check(struct produce *produce, struct produce_item *item,
                                 struct bytes records) {
    if (produce->acks < ACKS_ALL || produce->acks > 1) {
        enum kafka_error error = KAFKA_NONE;
        partition_resolve(produce->replicas, &item->name, &error);
        bool is_unknown =
            error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_UNKNOWN_TOPIC_ID;
        item_fail(item, is_unknown ? error : KAFKA_INVALID_REQUIRED_ACKS);
        return 0;
    }
    if (item_is_internal(produce, item)) {
        item_fail(item, KAFKA_INVALID_TOPIC_EXCEPTION);
        return 0;
    }
    const struct partition *partition = item_find_leader(produce, item);
    if (partition == NULL) return 0;

    const struct topic_config *config = &partition->log->config;
    item->check = (struct batch_check){
        .data = (uint8_t *)records.data, /* The request's own buffer. */
        .size = records.size,
        .produce_version = produce->request->version,
        .size_max = (size_t)config->max_message_bytes,
        .now_ms = env_wall_ms(produce->replicas->env),
        .timestamp_before_max_ms = config->message_timestamp_before_max_ms,
        .timestamp_after_max_ms = config->message_timestamp_after_max_ms,
        .log_append_time = config->log_append_time,
        .require_keys = (config->cleanup_policy & CLEANUP_COMPACT) != 0,
        .recompresses = config->compression_type != COMPRESSION_TYPE_PRODUCER,
    };
    if (item->check.recompresses) item->check.compression = topic_compression(config);
    bool is_old = produce->request->version < BATCH_VERSION;
    return (is_old ? convert_up_cost(records) : batch_check_cost(records)) *
           (item->check.recompresses ? RECOMPRESSION_COST_FACTOR : 1);
}

void replicas_handle_produce(struct replicas *replicas, struct request *request) {
    const struct produce_request *body = request->body;
    struct arena *arena = &request->arena;
    struct produce *produce = ARENA_NEW(arena, struct produce);
    produce->replicas = replicas;
    produce->request = request;
    produce->acks = body->acks;
    produce->response = produce_response_default();
    produce->delayed = (struct delayed){.is_ready = produce_is_ready, .complete = produce_complete};

    size_t count = 0;
    FOR_EACH (topic, body->topic_data) count += topic->partition_data.count;
    if (replicas_refuse_if_too_wide(request, count)) return;
    ARENA_RESERVE(arena, produce->items, count);

    size_t cost = 0;
    FOR_EACH (topic, body->topic_data) {
        struct produce_response_topic *answers =
            produce_response_topic_add(arena, &produce->response.responses);
        answers->name = topic->name;
        answers->topic_id = topic->topic_id;
        ARENA_RESERVE(arena, answers->partition_responses, topic->partition_data.count);
        FOR_EACH (data, topic->partition_data) {
            struct produce_item *item = ARENA_PUSH(arena, produce->items);
            item->name = (struct partition_name){topic->name, {topic->topic_id, data->index}};
            item->answer = produce_response_partition_add(arena, &answers->partition_responses);
            item->answer->index = data->index;
            cost += item_prepare_check(produce, item, data->records.bytes);
        }
    }
    produce->job = (struct io_op){
        .kind = IO_JOB, .done = produce_on_checked, .job = {produce_check, produce, cost}};
    env_submit(replicas->env, &produce->job);
}
