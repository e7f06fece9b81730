/* ListOffsets and OffsetForLeaderEpoch: questions about positions in a log. */
#include "base/probe.h"
#include "log/old_formats.h"
#include "log/transactions.h"
#include "protocol/messages/list_offsets.h"
#include "protocol/messages/offset_for_leader_epoch.h"
#include "replica/partition.h"

enum { CONSUMER_REPLICA_ID = -1, DEBUGGING_REPLICA_ID = -2, OFFSET_NOT_AVAILABLE_VERSION = 5 };
enum { READ_COMMITTED = 1 };

/* What a negative timestamp asks for. */
enum {
    TIMESTAMP_LATEST = -1,
    TIMESTAMP_EARLIEST = -2,
    TIMESTAMP_MAX = -3,
    TIMESTAMP_EARLIEST_LOCAL = -4,
    TIMESTAMP_LATEST_TIERED = -5,
    TIMESTAMP_EARLIEST_PENDING_UPLOAD = -6,
};

static bool timestamp_is_known(int64_t timestamp, int16_t version) {
    switch (timestamp) {
    case TIMESTAMP_MAX: return version >= 7;
    case TIMESTAMP_EARLIEST_LOCAL: return version >= 8;
    case TIMESTAMP_LATEST_TIERED: return version >= 9;
    case TIMESTAMP_EARLIEST_PENDING_UPLOAD: return version >= 11;
    default: return timestamp >= TIMESTAMP_EARLIEST;
    }
}

static struct partition *find_leader(const struct replicas *replicas, struct bytes topic,
                                     int32_t index, int32_t leader_epoch, bool or_follower,
                                     enum kafka_error *error) {
    struct partition_name name = {.topic = topic, .key.index = index};
    struct partition *partition = partition_resolve(replicas, &name, error);
    if (partition == NULL) return NULL;
    *error = partition_check_epoch(partition, leader_epoch);
    if (*error == KAFKA_NONE && partition->role != ROLE_LEADER && !or_follower)
        *error = KAFKA_NOT_LEADER_OR_FOLLOWER;
    return *error == KAFKA_NONE ? partition : NULL;
}

static enum status offset_search(struct task *task, const struct partition *partition,
                                 int64_t timestamp, int64_t end_offset, struct log_found *found) {
    struct log *log = partition->log;
    *found = (struct log_found){.offset = -1, .timestamp = -1, .epoch = -1};
    switch (timestamp) {
    case TIMESTAMP_LATEST:
        found->offset = end_offset;
        found->epoch = partition->leader_epoch;
        return STATUS_OK;
    case TIMESTAMP_EARLIEST:
    case TIMESTAMP_EARLIEST_LOCAL:
        found->offset = log->start_offset;
        found->epoch = log_epoch_at(log, log->start_offset);
        return STATUS_OK;
    case TIMESTAMP_LATEST_TIERED:
    case TIMESTAMP_EARLIEST_PENDING_UPLOAD: return STATUS_OK; /* Nothing is tiered. */
    case TIMESTAMP_MAX: return log_find_max_timestamp(task, log, end_offset, found);
    default: return log_find_timestamp(task, log, timestamp, end_offset, found);
    }
}

struct listing {
    struct replicas *replicas;
    struct request *request;
};

static enum kafka_error offsets_list_old(const struct listing *listing, const struct log *log,
                                         const struct list_offsets_request_partition *asked,
                                         bool end_in_doubt,
                                         struct list_offsets_response_partition *answer) {
    const struct list_offsets_request *body = listing->request->body;
    int64_t timestamp = asked->timestamp == TIMESTAMP_LATEST     ? INT64_MAX
                        : asked->timestamp == TIMESTAMP_EARLIEST ? INT64_MIN
                                                                 : asked->timestamp;
    if (end_in_doubt && timestamp >= env_wall_ms(listing->replicas->env))
        return KAFKA_LEADER_NOT_AVAILABLE;
    int64_t end_offset =
        body->replica_id == CONSUMER_REPLICA_ID ? log->high_watermark : log->written_end;
    log_list_offsets_before(log, timestamp, end_offset, asked->max_num_offsets,
                            &listing->request->arena, &answer->old_style_offsets);
    return KAFKA_NONE;
}

static enum kafka_error offset_list(struct task *task, const struct listing *listing,
                                    struct bytes topic,
                                    const struct list_offsets_request_partition *asked,
                                    struct list_offsets_response_partition *answer) {
    const struct list_offsets_request *body = listing->request->body;
    int16_t version = listing->request->version;
    if (!timestamp_is_known(asked->timestamp, version)) return KAFKA_UNSUPPORTED_VERSION;
    enum kafka_error error;
    struct partition *partition =
        find_leader(listing->replicas, topic, asked->partition_index, asked->current_leader_epoch,
                    body->replica_id == DEBUGGING_REPLICA_ID, &error);
    if (partition == NULL) return error;

    struct log *log = partition->log;
    bool is_consumer = body->replica_id == CONSUMER_REPLICA_ID;
    /* A new leader's watermark may be below one that a client has seen (KIP-207). */
    bool end_in_doubt = is_consumer && log->high_watermark < partition->epoch_start_offset;
    if (BUG(task->env, "answer-with-stale-watermark")) end_in_doubt = false;
    if (end_in_doubt) PROBE(task->env, "offset-asked-of-a-new-leader");
    if (version == 0) return offsets_list_old(listing, log, asked, end_in_doubt, answer);
    struct log_found found;
    partition_enter(partition);
    int32_t leader_epoch = partition->leader_epoch;
    enum status status;
    do {
        int64_t end_offset = is_consumer ? log->high_watermark : log->written_end;
        if (is_consumer && body->isolation_level == READ_COMMITTED)
            end_offset = log_stable_offset(log);
        status = offset_search(task, partition, asked->timestamp, end_offset, &found);
        /* Retention or the cleaner may overtake a search. */
    } while (status == STATUS_CANCELLED && partition->role == ROLE_LEADER &&
             partition->leader_epoch == leader_epoch);
    partition_leave(partition);
    if (status != STATUS_OK) return KAFKA_NOT_LEADER_OR_FOLLOWER;

    bool depends_on_end = asked->timestamp == TIMESTAMP_LATEST ||
                          asked->timestamp == TIMESTAMP_MAX ||
                          (asked->timestamp >= 0 && found.offset < 0);
    if (end_in_doubt && depends_on_end)
        return version >= OFFSET_NOT_AVAILABLE_VERSION ? KAFKA_OFFSET_NOT_AVAILABLE
                                                       : KAFKA_LEADER_NOT_AVAILABLE;
    if (found.offset < 0) return KAFKA_NONE;
    answer->offset = found.offset;
    answer->timestamp = found.timestamp;
    answer->leader_epoch = found.epoch;
    return KAFKA_NONE;
}

static struct partition *find_replica(const struct replicas *replicas, struct bytes topic,
                                      int32_t index) {
    enum kafka_error error;
    return find_leader(replicas, topic, index, -1, true, &error);
}

static void listing_count_mentions(const struct listing *listing, int32_t step) {
    const struct list_offsets_request *body = listing->request->body;
    FOR_EACH (topic, body->topics) {
        FOR_EACH (asked, topic->partitions) {
            struct partition *partition =
                find_replica(listing->replicas, topic->name, asked->partition_index);
            if (partition != NULL) partition->mentions += step;
        }
    }
}

/* A search by time can be costly, so as in Kafka a partition that is named twice is refused. */
static struct list_offsets_response listing_begin_response(const struct listing *listing) {
    const struct list_offsets_request *body = listing->request->body;
    struct arena *arena = &listing->request->arena;
    struct list_offsets_response response = list_offsets_response_default();
    listing_count_mentions(listing, 1);
    FOR_EACH (topic, body->topics) {
        struct list_offsets_response_topic *answers =
            list_offsets_response_topic_add(arena, &response.topics);
        answers->name = topic->name;
        FOR_EACH (asked, topic->partitions) {
            struct list_offsets_response_partition *answer =
                list_offsets_response_partition_add(arena, &answers->partitions);
            answer->partition_index = asked->partition_index;
            const struct partition *partition =
                find_replica(listing->replicas, topic->name, asked->partition_index);
            if (partition != NULL && partition->mentions > 1)
                answer->error_code = KAFKA_INVALID_REQUEST;
        }
    }
    listing_count_mentions(listing, -1);
    return response;
}

static void offsets_list(struct task *task, void *argument) {
    const struct listing *listing = argument;
    const struct list_offsets_request *body = listing->request->body;
    struct list_offsets_response response = listing_begin_response(listing);
    FOR_EACH (answers, response.topics) {
        const struct list_offsets_request_partition *asked =
            body->topics.items[answers - response.topics.items].partitions.items;
        FOR_EACH (answer, answers->partitions) {
            if (answer->error_code == KAFKA_NONE)
                answer->error_code =
                    (int16_t)offset_list(task, listing, answers->name, asked, answer);
            asked++;
        }
    }
    request_reply(listing->request, &response);
}

void replicas_handle_list_offsets(struct replicas *replicas, struct request *request) {
    const struct list_offsets_request *body = request->body;
    size_t count = 0;
    FOR_EACH (topic, body->topics) count += topic->partitions.count;
    if (replicas_refuse_if_too_wide(request, count)) return;
    struct listing *listing = ARENA_NEW(&request->arena, struct listing);
    *listing = (struct listing){replicas, request};
    task_spawn(replicas->env, &replicas->tasks, offsets_list, listing);
}

void replicas_handle_offset_for_leader_epoch(struct replicas *replicas, struct request *request) {
    const struct offset_for_leader_epoch_request *body = request->body;
    size_t count = 0;
    FOR_EACH (topic, body->topics) count += topic->partitions.count;
    if (replicas_refuse_if_too_wide(request, count)) return;
    struct offset_for_leader_epoch_response response = offset_for_leader_epoch_response_default();
    FOR_EACH (topic, body->topics) {
        struct offset_for_leader_epoch_response_topic *answers =
            offset_for_leader_epoch_response_topic_add(&request->arena, &response.topics);
        answers->topic = topic->topic;
        FOR_EACH (asked, topic->partitions) {
            struct offset_for_leader_epoch_response_partition *answer =
                offset_for_leader_epoch_response_partition_add(&request->arena,
                                                               &answers->partitions);
            enum kafka_error error;
            const struct partition *partition =
                find_leader(replicas, topic->topic, asked->partition, asked->current_leader_epoch,
                            false, &error);
            answer->partition = asked->partition;
            answer->error_code = (int16_t)error;
            if (partition == NULL || asked->leader_epoch < 0) continue;
            struct epoch_end end = log_epoch_end(partition->log, asked->leader_epoch);
            answer->leader_epoch = end.epoch;
            answer->end_offset = end.end_offset;
        }
    }
    request_reply(request, &response);
}
