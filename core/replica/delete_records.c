/* DeleteRecords (KIP-107): raise the leader's start offset, and wait until the followers' fetches
 * show that theirs have durably risen too. */
#include "protocol/messages/delete_records.h"
#include "base/probe.h"
#include "metadata/topic_name.h"
#include "replica/isr.h"

enum {
    OFFSET_HIGH_WATERMARK = -1,
    RECHECK_MS = 250, /* Nothing wakes us when a follower outside the ISR is fenced. */
};

struct deletion_item {
    struct partition_name name;
    size_t topic_number; /* In the response. */
    int64_t offset;
    struct delete_records_response_partition answer;

    struct watch watch;
    struct partition *partition; /* While it is watched. */
};

struct deletion {
    struct replicas *replicas;
    struct request *request;
    int64_t deadline_ms;
    struct delete_records_response response;
    ARRAY(struct deletion_item) items;
    struct delayed delayed;
};

static void item_fail(struct deletion_item *item, enum kafka_error error) {
    item->answer.error_code = (int16_t)error;
    item->answer.low_watermark = -1;
    item->partition = NULL;
}

/* Whether its answer is final. Below min.insync.replicas, a replica that is away could be elected
 * with the records still in it (KIP-966). */
static bool item_settle(struct deletion_item *item) {
    const struct partition *partition = item->partition;
    if (partition->role != ROLE_LEADER) {
        item_fail(item, KAFKA_NOT_LEADER_OR_FOLLOWER);
        return true;
    }
    int64_t low_watermark = isr_low_watermark(partition);
    if (low_watermark < item->offset || partition->isr_size < partition->isr_size_min) return false;
    item->answer.low_watermark = low_watermark;
    item->partition = NULL;
    return true;
}

static bool deletion_is_ready(struct watch *watch) {
    struct delayed *delayed = watch->delayed;
    if (!item_settle(CONTAINER_OF(watch, struct deletion_item, watch))) return false;
    watch_drop(watch);
    return delayed->watches.count == 0;
}

static void deletion_reply(struct deletion *deletion) {
    struct delete_records_response *response = &deletion->response;
    FOR_EACH (item, deletion->items)
        *ARENA_PUSH(&deletion->request->arena,
                    response->topics.items[item->topic_number].partitions) = item->answer;
    request_reply(deletion->request, response);
}

/* The client's timeout covers waiting for other brokers. Our own disk is waited for unless it is
 * full. */
static void deletion_wait(struct delayed *delayed, bool expired) {
    (void)expired;
    struct deletion *deletion = CONTAINER_OF(delayed, struct deletion, delayed);
    struct env *env = deletion->replicas->env;
    int64_t left_ms = deletion->deadline_ms - env_now_ms(env);
    FOR_EACH (item, deletion->items) {
        struct partition *partition = item->partition;
        if (partition == NULL || item_settle(item)) continue;
        if (left_ms > 0 ||
            (partition->log->synced_start < item->offset && !log_is_full(partition->log))) {
            watch_add(delayed, &item->watch, &partition->waiters);
            continue;
        }
        PROBE(env, "delete-records-timed-out");
        item->answer.error_code = KAFKA_REQUEST_TIMED_OUT;
        item->answer.low_watermark = isr_low_watermark(partition);
        item->partition = NULL;
    }
    if (delayed->watches.count > 0) {
        purgatory_hold(env, delayed, left_ms > 0 ? MIN(left_ms, RECHECK_MS) : RECHECK_MS);
    } else {
        deletion_reply(deletion);
    }
}

/* The checks come in Kafka's order. */
static enum kafka_error item_start(struct deletion *deletion, struct deletion_item *item) {
    enum kafka_error error;
    struct partition *partition = partition_resolve(deletion->replicas, &item->name, &error);
    if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION) return error;
    if (topic_is_internal(item->name.topic)) return KAFKA_INVALID_TOPIC_EXCEPTION;
    if (partition == NULL || partition->role != ROLE_LEADER) return KAFKA_NOT_LEADER_OR_FOLLOWER;

    struct log *log = partition->log;
    if (log->config.cleanup_policy == CLEANUP_COMPACT) return KAFKA_POLICY_VIOLATION;
    if (item->offset == OFFSET_HIGH_WATERMARK) item->offset = log->high_watermark;
    if (item->offset < 0 || item->offset > log->high_watermark) return KAFKA_OFFSET_OUT_OF_RANGE;
    if (item->offset > log->start_offset)
        log_info(deletion->replicas->env,
                 PARTITION_FORMAT ": deleting the records below offset %" PRId64 ", as %s asks",
                 PARTITION_ARG(partition), item->offset, deletion->request->peer->text);
    log_raise_start(log, item->offset);
    item->partition = partition;
    return KAFKA_NONE;
}

/* As in Kafka, a partition that is named twice is answered once, and its last offset counts. */
static void deletion_gather(struct deletion *deletion, const struct delete_records_request *body) {
    struct arena *arena = &deletion->request->arena;
    struct map by_topic = {.env = arena->env}, by_partition = {.env = arena->env};
    FOR_EACH (topic, body->topics) {
        if (topic->partitions.count == 0) continue;
        const struct deletion_item *sibling = map_get(&by_topic, topic->name);
        size_t number = sibling != NULL ? sibling->topic_number : deletion->response.topics.count;
        if (sibling == NULL)
            delete_records_response_topic_add(arena, &deletion->response.topics)->name =
                topic->name;
        FOR_EACH (asked, topic->partitions) {
            int32_t key[] = {(int32_t)number, asked->partition_index};
            struct deletion_item *item = map_get(&by_partition, BYTES_OF(key));
            if (item == NULL) item = ARENA_PUSH(arena, deletion->items);
            *item = (struct deletion_item){.name = {.topic = topic->name, .key.index = key[1]},
                                           .topic_number = number,
                                           .offset = asked->offset,
                                           .answer.partition_index = key[1]};
            map_put(&by_partition, BYTES_OF(key), item);
            map_put(&by_topic, topic->name, item);
        }
    }
    map_free(&by_topic);
    map_free(&by_partition);
}

void replicas_handle_delete_records(struct replicas *replicas, struct request *request) {
    const struct delete_records_request *body = request->body;
    size_t count = 0;
    FOR_EACH (topic, body->topics) count += topic->partitions.count;
    if (replicas_refuse_if_too_wide(request, count)) return;

    struct deletion *deletion = ARENA_NEW(&request->arena, struct deletion);
    deletion->replicas = replicas;
    deletion->request = request;
    deletion->deadline_ms = env_now_ms(replicas->env) + body->timeout_ms;
    deletion->response = delete_records_response_default();
    deletion->delayed = (struct delayed){.is_ready = deletion_is_ready, .complete = deletion_wait};
    ARENA_RESERVE(&request->arena, deletion->items, count);
    deletion_gather(deletion, body);
    FOR_EACH (item, deletion->items) {
        enum kafka_error error = item_start(deletion, item);
        if (error != KAFKA_NONE) item_fail(item, error);
    }
    deletion_wait(&deletion->delayed, false);
}
