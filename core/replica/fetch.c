/* Fetch, from consumers and followers. An attempt reads every partition into file ranges. If that
 * gives too little, the fetch waits in the purgatory and then makes a fresh attempt. */
#include "base/probe.h"
#include "log/transactions.h"
#include "replica/isr.h"
#include "replica/nearest.h"
#include "replica/repair.h"
#include "security/screen.h"

enum {
    TOPIC_IDS_VERSION = 13,
    LEADER_HINT_VERSION = 16, /* KIP-951 */
    ANY_REPLICA_VERSION = 11, /* From here on a consumer may read from a follower (KIP-392). */
    CONSUMER_REPLICA_ID = -1,
    STORAGE_ERROR_VERSION = 6,
    READ_COMMITTED = 1,
};

struct fetch_item {
    const struct fetch_target *target;
    struct fetch_response_partition answer;
    struct traffic *traffic;  /* A reference, while the answer has records. */
    enum kafka_error denial;  /* By the ACLs, as they were when it joined the fetch. */
    int64_t start_on_arrival; /* Of our log, if the fetch is a follower's. */
    int64_t passed_end;       /* Below it, an old client has nothing to read (old_fetch.h). */

    /* As of the latest attempt. A change to any is worth another. */
    int32_t seen_epoch;
    int64_t seen_start, seen_end;
    struct watch watch;
    struct partition *partition; /* While it is watched. */
};

struct fetch {
    struct replicas *replicas;
    struct request *request;
    const struct fetch_request *body;
    int32_t replica_id; /* Negative for a consumer. */
    int64_t deadline_ms;

    struct fetch_plan plan;
    ARRAY(struct fetch_item) items;
    size_t size;            /* Of the records that the latest attempt found. */
    bool has_news;          /* It found something that must not wait for more records. */
    int64_t throttled_size; /* The part of `size` that the leader's throttle is charged for. */
    int64_t throttled_ms;   /* If the throttle held something back, until it may not. */

    struct delayed delayed;
    struct watch session_watch;
    struct io_op retry;
};

static void fetch_attempt(struct fetch *fetch);

static bool fetch_is_from_follower(const struct fetch *fetch) {
    return fetch->replica_id >= 0;
}

static bool fetch_is_old(const struct fetch *fetch) {
    return fetch->request->version < BATCH_FETCH_VERSION;
}

static int64_t fetch_visible_end(const struct fetch *fetch, const struct partition *partition) {
    bool sees_all = fetch_is_from_follower(fetch) || fetch->replica_id == DEBUGGING_REPLICA_ID;
    if (sees_all) return partition->log->written_end;
    return fetch->body->isolation_level == READ_COMMITTED ? log_stable_offset(partition->log)
                                                          : partition->log->high_watermark;
}

/* Checking */

static enum kafka_error fetch_check_replica(const struct fetch *fetch,
                                            const struct fetch_target *target,
                                            struct partition *partition) {
    enum kafka_error error = partition_check_epoch(partition, target->leader_epoch);
    if (error != KAFKA_NONE) return error;
    if (fetch_is_old(fetch) && partition->log->config.compression_type == CODEC_ZSTD + 1)
        return KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
    if (partition->role != ROLE_LEADER) {
        /* A follower that is behind must not make a consumer reset its position. */
        bool may_serve = !fetch_is_from_follower(fetch) && !partition->truncating &&
                         fetch->request->version >= ANY_REPLICA_VERSION &&
                         target->offset <= partition->log->written_end;
        return may_serve ? KAFKA_NONE : KAFKA_NOT_LEADER_OR_FOLLOWER;
    }
    if (!fetch_is_from_follower(fetch)) return KAFKA_NONE;
    return isr_check_follower(partition, fetch->replica_id,
                              fetch->body->replica_state.replica_epoch);
}

/* Finds out whether the fetcher's log is a prefix of ours, and if not, where it may still be. */
static enum kafka_error fetch_check_position(struct env *env, const struct fetch_target *target,
                                             const struct log *log,
                                             struct fetch_response_diverging_epoch *diverging) {
    if (target->offset < log->start_offset) return KAFKA_OFFSET_OUT_OF_RANGE;
    if (target->last_fetched_epoch >= 0) {
        struct epoch_end end = log_epoch_end(log, target->last_fetched_epoch);
        if (end.end_offset < 0) return KAFKA_OFFSET_OUT_OF_RANGE;
        bool lacks_epoch = end.epoch < target->last_fetched_epoch;
        if ((lacks_epoch && !BUG(env, "diverge-by-offset-only")) ||
            end.end_offset < target->offset) {
            *diverging = (struct fetch_response_diverging_epoch){end.epoch, end.end_offset};
            return KAFKA_NONE;
        }
    }
    return target->offset > log->assigned_end ? KAFKA_OFFSET_OUT_OF_RANGE : KAFKA_NONE;
}

/* Fills in all of the answer but its records. NULL if there are none to read. */
static struct partition *item_check(const struct fetch *fetch, struct fetch_item *item) {
    struct fetch_response_partition *answer = &item->answer;
    *answer = fetch_response_partition_default();
    answer->partition_index = item->target->name.key.index;
    answer->high_watermark = -1;
    answer->aborted_transactions.is_null = true;
    answer->error_code = (int16_t)item->denial;
    if (item->denial != KAFKA_NONE) return NULL;

    enum kafka_error error;
    struct partition *partition = partition_resolve(fetch->replicas, &item->target->name, &error);
    if (partition == NULL && fetch->replica_id == DEBUGGING_REPLICA_ID)
        partition = repair_find_unrecovered(fetch->replicas, item->target->name.key);
    if (partition != NULL) error = fetch_check_replica(fetch, item->target, partition);
    answer->error_code = (int16_t)error;
    if (partition == NULL || error != KAFKA_NONE) return NULL;

    const struct log *log = partition->log;
    error = fetch_check_position(fetch->replicas->env, item->target, log, &answer->diverging_epoch);
    answer->error_code = (int16_t)error;
    if (error == KAFKA_NONE || fetch->replica_id != CONSUMER_REPLICA_ID)
        answer->log_start_offset = log->start_offset;
    if (error != KAFKA_NONE) return NULL;

    answer->high_watermark = log->high_watermark;
    answer->last_stable_offset = log_stable_offset(log);
    answer->aborted_transactions.is_null = fetch->body->isolation_level != READ_COMMITTED;
    if (fetch->replica_id == CONSUMER_REPLICA_ID)
        answer->preferred_read_replica = nearest_replica(
            partition, fetch->body->rack_id, fetch->request->listener, item->target->offset);
    return answer->diverging_epoch.end_offset < 0 && answer->preferred_read_replica < 0 ? partition
                                                                                        : NULL;
}

/* Reading */

static bool fetch_is_throttled(const struct fetch *fetch, const struct partition *partition) {
    if (!partition->is_throttled || !fetch_is_from_follower(fetch)) return false;
    const struct member *member = isr_member(partition, fetch->replica_id);
    return member != NULL && !member->in_isr && !member->awaited;
}

/* Cuts the read down to what the leader's throttle allows. False if that is nothing. */
static bool fetch_throttle(struct fetch *fetch, struct log_read *read) {
    struct replicas *replicas = fetch->replicas;
    int64_t rate = replicas->config->leader_replication_throttled_rate;
    fetch->throttled_ms =
        throttle_wait_ms(&replicas->leader_throttle, env_now_ms(replicas->env), rate);
    int64_t room = throttle_portion(rate) - fetch->throttled_size;
    if (fetch->throttled_ms > 0) PROBE(replicas->env, "leader-throttled");
    if (fetch->throttled_ms > 0 || room <= 0) return false;
    read->size_max = MIN(read->size_max, (size_t)room);
    /* Or busy partitions that are not throttled would starve one whose batches are large. */
    read->at_least_one |= fetch->throttled_size == 0;
    return true;
}

/* In the turn in which the read ends, so that the list fits the range even if compaction follows.
 */
static void item_list_aborted(struct fetch *fetch, struct fetch_item *item, const struct log *log,
                              const struct log_read *read) {
    if (read->range == NULL || item->answer.aborted_transactions.is_null) return;
    for (const struct txn_span *span = NULL;
         (span = log_next_aborted(log, span, read->offset, read->next_offset)) != NULL;) {
        if (span->first_offset < read->offset) PROBE(fetch->replicas->env, "fetch-inside-abort");
        *ARRAY_PUSH(fetch->replicas->env, item->answer.aborted_transactions) =
            (struct fetch_response_aborted_transaction){span->producer_id, span->first_offset};
    }
}

/* False if it needs the disk, and there is no task to wait in. */
static bool item_read(struct fetch *fetch, struct fetch_item *item, struct task *task) {
    int64_t response_max = MIN(fetch->body->max_bytes, fetch->replicas->config->fetch_max_bytes);
    int64_t size_max = MIN(item->target->size_max, response_max - (int64_t)fetch->size);
    for (;;) {
        struct partition *partition = item_check(fetch, item);
        if (partition == NULL) {
            fetch->has_news = true;
            return true;
        }
        /* A DeleteRecords may be waiting for the follower to hear of a new start. */
        fetch->has_news |=
            fetch_is_from_follower(fetch) && partition->log->start_offset != item->start_on_arrival;
        item->seen_start = partition->log->start_offset;
        item->seen_epoch = partition->leader_epoch;
        item->seen_end = fetch_visible_end(fetch, partition);
        struct log_read read = {.offset = MAX(item->target->offset, item->passed_end),
                                .end_offset = item->seen_end,
                                .size_max = (size_t)MAX(size_max, 0),
                                .at_least_one = fetch->size == 0 || fetch_is_old(fetch)};
        fetch->has_news |= nearest_owes_watermark(partition, fetch->replica_id);
        if (read.offset >= read.end_offset) return true;
        bool is_throttled = fetch_is_throttled(fetch, partition);
        if (is_throttled && !fetch_throttle(fetch, &read)) return true;

        if (!log_read_recent(partition->log, &read)) {
            if (task == NULL) return false;
            partition_enter(partition);
            enum status status = log_read(task, partition->log, &read);
            partition_leave(partition);
            if (status == STATUS_CANCELLED && !task_is_cancelled(task)) {
                task_yield(task);
                continue;
            }
            if (status != STATUS_OK) item->answer.error_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
            if (status == STATUS_MALFORMED && fetch->request->version >= STORAGE_ERROR_VERSION)
                item->answer.error_code = KAFKA_KAFKA_STORAGE_ERROR;
            if (status != STATUS_OK) read = (struct log_read){.more = true};
        }
        item->answer.records.range = read.range;
        if (read.range != NULL) item->traffic = traffic_share(partition->traffic);
        item_list_aborted(fetch, item, partition->log, &read);
        size_t size = read.range != NULL ? read.range->size : 0;
        fetch->size += size;
        fetch->throttled_size += is_throttled ? (int64_t)size : 0;
        fetch->has_news |= read.more;
        return true;
    }
}

static void item_release(struct fetch *fetch, struct fetch_item *item) {
    traffic_unref(&fetch->replicas->traffic, &item->traffic);
    ARRAY_FREE(fetch->replicas->env, item->answer.aborted_transactions);
    file_range_release(item->answer.records.range);
    item->answer.records.range = NULL;
}

static bool fetch_read(struct fetch *fetch, struct task *task) {
    fetch->size = 0;
    fetch->has_news = false;
    fetch->throttled_size = fetch->throttled_ms = 0;
    FOR_EACH (item, fetch->items) item_release(fetch, item);
    FOR_EACH (item, fetch->items)
        if (!item_read(fetch, item, task)) return false;
    return true;
}

/* Replying */

static void fetch_add_hint(struct fetch *fetch, struct fetch_item *item,
                           struct fetch_response *response) {
    struct leader_hint hint;
    if (fetch->request->version < LEADER_HINT_VERSION ||
        !partition_hint_leader(fetch->replicas, &item->target->name, item->answer.error_code,
                               fetch->request->listener, &hint))
        return;
    item->answer.current_leader = (struct fetch_response_current_leader){hint.id, hint.epoch};
    /* A follower has the metadata log for addresses. */
    if (hint.id == NO_LEADER || fetch_is_from_follower(fetch)) return;
    FOR_EACH (endpoint, response->node_endpoints)
        if (endpoint->node_id == hint.id) return;
    *ARENA_PUSH(&fetch->request->arena, response->node_endpoints) =
        (struct fetch_response_node_endpoint){hint.id, hint.host, hint.port, hint.rack};
}

/* What the leader has to remember of its answer to a follower. */
static void fetch_account(struct fetch *fetch) {
    struct replicas *replicas = fetch->replicas;
    if (fetch->throttled_size > 0)
        throttle_charge(&replicas->leader_throttle, env_now_ms(replicas->env),
                        replicas->config->leader_replication_throttled_rate,
                        (size_t)fetch->throttled_size);
    if (!replicas->config->selects_replica_by_rack) return;
    FOR_EACH (item, fetch->items) {
        enum kafka_error error;
        const struct partition *partition =
            partition_resolve(replicas, &item->target->name, &error);
        struct member *member = partition != NULL ? isr_member(partition, fetch->replica_id) : NULL;
        if (member != NULL) member->told_watermark = item->answer.high_watermark;
    }
}

/* Only the last attempt's list moves to the arena, which would keep those of all the others. */
static void item_hand_over_aborted(struct fetch *fetch, struct fetch_item *item) {
    struct fetch_response_aborted_transaction *list = item->answer.aborted_transactions.items;
    if (list == NULL) return;
    size_t size = item->answer.aborted_transactions.count * sizeof *list;
    item->answer.aborted_transactions.items =
        memcpy(arena_allocate(&fetch->request->arena, size), list, size);
    memory_free(fetch->replicas->env, list);
}

static void item_count_traffic(struct fetch *fetch, struct fetch_item *item) {
    if (item->traffic == NULL) return;
    bool is_consumer = fetch->replica_id == CONSUMER_REPLICA_ID;
    const struct records *records = &item->answer.records;
    traffic_add(item->traffic, is_consumer ? FLOW_CONSUMED_BYTES : FLOW_REPLICATED_OUT_BYTES,
                records->range != NULL ? records->range->size : records->bytes.size);
    traffic_unref(&fetch->replicas->traffic, &item->traffic);
}

/* The partition, if later fetches would find just what this one has, and have no effect on it. */
static struct partition *item_may_rest(const struct fetch *fetch, const struct fetch_item *item) {
    const struct replicas *replicas = fetch->replicas;
    enum kafka_error error;
    struct partition *partition = partition_resolve(replicas, &item->target->name, &error);
    if (partition == NULL || partition->truncating || partition->leader_epoch != item->seen_epoch)
        return NULL;
    const struct log *log = partition->log;
    if (item->target->offset != fetch_visible_end(fetch, partition) ||
        item->answer.high_watermark != log->high_watermark ||
        item->answer.last_stable_offset != log_stable_offset(log) ||
        item->answer.log_start_offset != log->start_offset)
        return NULL;
    /* A nearer replica may catch up, and a follower may earn a place in the ISR, at any time. */
    bool may_be_sent_on = replicas->config->selects_replica_by_rack &&
                          fetch->body->rack_id.size > 0 && partition->role == ROLE_LEADER;
    if (!fetch_is_from_follower(fetch)) return may_be_sent_on ? NULL : partition;
    const struct member *member = isr_member(partition, fetch->replica_id);
    bool is_level = member != NULL && member->in_isr && member->end_offset == log->high_watermark &&
                    member->end_offset == item->target->offset;
    return is_level ? partition : NULL;
}

static void fetch_reply(struct fetch *fetch) {
    if (fetch_is_from_follower(fetch)) fetch_account(fetch);
    struct arena *arena = &fetch->request->arena;
    struct fetch_response response = fetch_response_default();
    response.session_id = fetch->plan.session_id;
    struct fetch_sessions *sessions = &fetch->replicas->sessions;
    struct fetch_response_topic *topic = NULL;
    FOR_EACH (item, fetch->items) {
        const struct partition_name *name = &item->target->name;
        if (item->answer.records.range != NULL && item->answer.records.range->revoked) {
            item_release(fetch, item); /* Truncated while another partition was read. */
            item->answer.error_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
        }
        item_count_traffic(fetch, item);
        item_hand_over_aborted(fetch, item);
        if (!fetch_plan_note(sessions, &fetch->plan, item->target, &item->answer)) {
            struct partition *partition = item_may_rest(fetch, item);
            if (partition != NULL) fetch_plan_rest(sessions, &fetch->plan, item->target, partition);
            continue;
        }
        fetch_add_hint(fetch, item, &response);
        if (topic == NULL || !bytes_equal(topic->topic, name->topic) ||
            !uuid_equal(topic->topic_id, name->key.topic_id)) {
            topic = fetch_response_topic_add(arena, &response.responses);
            topic->topic = name->topic;
            topic->topic_id = name->key.topic_id;
        }
        *ARENA_PUSH(arena, topic->partitions) = item->answer;
    }
    request_reply(fetch->request, &response);
}

/* Reads afresh, since the turn may be long in coming. Clients before version 3 never reorder their
 * partitions, so it starts at any, or the last ones could starve. */
static void fetch_convert(struct task *task, void *argument) {
    struct fetch *fetch = argument;
    FOR_EACH (item, fetch->items) item_release(fetch, item);
    struct old_fetch turn = old_fetch_begin(task, fetch->replicas, fetch->request);
    size_t count = fetch->items.count;
    size_t first = fetch->request->version < 3 ? env_random_below(task->env, count) : 0;
    for (size_t i = 0; i < count; i++) {
        struct fetch_item *item = &fetch->items.items[(first + i) % count];
        for (bool reads = true; reads && old_fetch_has_room(&turn);) {
            fetch->size = turn.size;
            item_release(fetch, item);
            item_read(fetch, item, task);
            reads = item->answer.records.range != NULL &&
                    old_fetch_convert(task, &turn, item->target, &item->answer, &item->passed_end);
        }
    }
    old_fetch_end(&turn);
    if (turn.size == 0 && turn.has_passed) {
        fetch_attempt(fetch);
    } else {
        fetch_reply(fetch);
    }
}

/* Waiting */

static bool item_has_changed(const struct fetch *fetch, const struct fetch_item *item) {
    const struct partition *partition = item->partition;
    return partition == NULL || partition->role == ROLE_NONE ||
           partition->leader_epoch != item->seen_epoch ||
           partition->log->start_offset != item->seen_start ||
           fetch_visible_end(fetch, partition) != item->seen_end ||
           nearest_owes_watermark(partition, fetch->replica_id);
}

static bool fetch_is_ready(struct watch *watch) {
    const struct fetch *fetch = CONTAINER_OF(watch->delayed, struct fetch, delayed);
    return watch == &fetch->session_watch ||
           item_has_changed(fetch, CONTAINER_OF(watch, struct fetch_item, watch));
}

static void fetch_on_retry(struct io_op *op, struct io_result result) {
    (void)result;
    fetch_attempt(CONTAINER_OF(op, struct fetch, retry));
}

/* Trying again a moment later lets the other partitions written in this turn join the reply. */
static void fetch_complete(struct delayed *delayed, bool expired) {
    struct fetch *fetch = CONTAINER_OF(delayed, struct fetch, delayed);
    if (expired) fetch->deadline_ms = INT64_MIN;
    env_post(fetch->replicas->env, &fetch->retry, fetch_on_retry);
}

static void fetch_on_abandoned(void *holder) {
    struct fetch *fetch = holder;
    fetch->deadline_ms = INT64_MIN;
    purgatory_expire(&fetch->delayed);
}

static void fetch_reply_or_wait(struct fetch *fetch) {
    struct env *env = fetch->replicas->env;
    int64_t now_ms = env_now_ms(env);
    bool is_incremental = fetch->plan.is_incremental;
    if (fetch->has_news || (int64_t)fetch->size >= fetch->body->min_bytes ||
        now_ms >= fetch->deadline_ms || (fetch->items.count == 0 && !is_incremental)) {
        if (fetch_is_old(fetch) && fetch->size > 0) {
            task_spawn(env, &fetch->replicas->tasks, fetch_convert, fetch);
        } else {
            fetch_reply(fetch);
        }
        return;
    }
    /* An attempt that waited for the disk may already be out of date. */
    struct purgatory_key *session_key =
        is_incremental ? fetch_plan_key(&fetch->replicas->sessions, &fetch->plan) : NULL;
    bool changed = is_incremental && session_key == NULL;
    FOR_EACH (item, fetch->items) {
        enum kafka_error error;
        item_release(fetch, item);
        item->partition = partition_resolve(fetch->replicas, &item->target->name, &error);
        changed |= item_has_changed(fetch, item);
    }
    if (changed) {
        fetch_complete(&fetch->delayed, false);
        return;
    }
    FOR_EACH (item, fetch->items)
        watch_add(&fetch->delayed, &item->watch, &item->partition->waiters);
    if (session_key != NULL) watch_add(&fetch->delayed, &fetch->session_watch, session_key);
    int64_t wait_ms = fetch->deadline_ms - now_ms;
    if (fetch->throttled_ms > 0) wait_ms = MIN(wait_ms, fetch->throttled_ms);
    purgatory_hold(env, &fetch->delayed, wait_ms);
}

static void fetch_attempt_in_task(struct task *task, void *argument) {
    fetch_read(argument, task);
    fetch_reply_or_wait(argument);
}

/* Gives an item to each target that has none yet. */
static void fetch_add_items(struct fetch *fetch) {
    struct request *request = fetch->request;
    if (fetch->items.count == fetch->plan.targets.count) return;
    bool is_screened = request->screen != NULL && !fetch_is_from_follower(fetch) &&
                       !(fetch->replica_id == DEBUGGING_REPLICA_ID &&
                         screen_allows_on_cluster(request->screen, ACL_CLUSTER_ACTION));
    while (fetch->items.count < fetch->plan.targets.count) {
        const struct fetch_target *target = &fetch->plan.targets.items[fetch->items.count];
        struct fetch_item *item = ARENA_PUSH(&request->arena, fetch->items);
        item->target = target;
        item->start_on_arrival = target->start_offset;
        if (is_screened)
            item->denial = screen_topic(request->screen, ACL_READ, target->name.topic,
                                        target->name.key.topic_id);
    }
}

static void fetch_attempt(struct fetch *fetch) {
    struct replicas *replicas = fetch->replicas;
    if (!fetch_plan_extend(&replicas->sessions, &fetch->plan, &fetch->request->arena))
        fetch->deadline_ms = INT64_MIN;
    fetch_add_items(fetch);
    if (fetch_read(fetch, NULL)) {
        fetch_reply_or_wait(fetch);
    } else {
        task_spawn(replicas->env, &replicas->tasks, fetch_attempt_in_task, fetch);
    }
}

/* A follower's fetch offset is its acknowledgement: once, on arrival, and never from a log that has
 * diverged (KAFKA-13141). */
static void fetch_acknowledge(struct fetch *fetch) {
    FOR_EACH (item, fetch->items) {
        struct partition *partition = item_check(fetch, item);
        if (item->answer.diverging_epoch.end_offset >= 0 &&
            BUG(fetch->replicas->env, "count-diverged-fetch"))
            partition =
                partition_resolve(fetch->replicas, &item->target->name, &(enum kafka_error){0});
        if (partition == NULL) continue;
        item->start_on_arrival = partition->log->start_offset;
        isr_on_fetch(partition, fetch->replica_id, fetch->body->replica_state.replica_epoch,
                     item->target->start_offset, item->target->offset);
    }
}

void replicas_handle_fetch(struct replicas *replicas, struct request *request) {
    const struct fetch_request *body = request->body;
    size_t count = 0;
    FOR_EACH (topic, body->topics) count += topic->partitions.count;
    if (replicas_refuse_if_too_wide(request, count)) return;

    struct fetch *fetch = ARENA_NEW(&request->arena, struct fetch);
    fetch->replicas = replicas;
    fetch->request = request;
    fetch->body = body;
    fetch->replica_id = fetch_replica_id(body);
    fetch->deadline_ms = env_now_ms(replicas->env) + body->max_wait_ms;
    fetch->delayed = (struct delayed){.is_ready = fetch_is_ready, .complete = fetch_complete};
    enum kafka_error error =
        fetch_plan_make(&replicas->sessions, body, request->version >= TOPIC_IDS_VERSION,
                        fetch_is_from_follower(fetch), &request->arena, &fetch->plan);
    if (error != KAFKA_NONE) {
        struct fetch_response response = fetch_response_default();
        response.error_code = (int16_t)error;
        request_reply(request, &response);
        return;
    }

    ARENA_RESERVE(&request->arena, fetch->items, fetch->plan.targets.count);
    fetch_add_items(fetch);
    request->on_abandoned = fetch_on_abandoned;
    request->holder = fetch;
    if (fetch_is_from_follower(fetch)) fetch_acknowledge(fetch);
    fetch_attempt(fetch);
}
