#include "replica/fetcher.h"

#include "base/probe.h"
#include "metadata/features.h"
#include "replica/absence.h"
#include "replica/repair.h"

enum {
    FETCH_VERSION = 18,
    FETCH_VERSION_OF_KAFKA_4_0 = 17,
    /* The leader's metadata and ours often differ for a moment, so the first retries are quick.
     * They double up to replica.fetch.backoff.ms. */
    BACKOFF_MIN_MS = 20,
};

/* What the leader's session holds for one partition. */
struct position {
    struct partition_key key;
    int32_t leader_epoch, last_epoch;
    int64_t start_offset, offset;
    struct list_link
        link; /* In the fetcher's `lapsed`, while its partition is not to be fetched. */
};

/* Each of its partitions is in `ready`, `asked` or `writing`, or is backing off, truncating or
 * paused. The leader's session is up to date on those in `asked`, so a request passes them over. */
struct fetcher {
    struct replicas *replicas;
    int32_t leader_id;
    size_t partition_count;
    struct list ready, asked, writing;
    struct signal changed;

    struct rpc_client client;
    int32_t session_id, session_epoch;
    struct map positions;
    struct list lapsed;
    int64_t backoff_ms;
};

static int64_t backoff_next(const struct replicas *replicas, int64_t previous_ms) {
    return MIN(MAX(2 * previous_ms, BACKOFF_MIN_MS), replicas->config->replica_fetch_backoff_ms);
}

/* The states of a partition */

static void follower_on_backoff_over(struct timer *timer);

static bool follower_is_fetched(const struct fetcher *fetcher, const struct partition *partition) {
    const struct list *list = partition->queue_link.list;
    return list == &fetcher->ready || list == &fetcher->asked;
}

/* Unless it is ready again by then, the next request takes it out of the session. */
static void follower_unqueue(struct partition *partition) {
    struct fetcher *fetcher = partition->fetcher;
    list_remove(&partition->queue_link);
    struct position *position = map_get(&fetcher->positions, BYTES_OF(partition->key));
    if (position != NULL && position->link.list == NULL)
        list_push(&fetcher->lapsed, &position->link);
}

/* Its position may have changed. */
static void follower_review(struct partition *partition) {
    if (partition->queue_link.list != &partition->fetcher->asked) return;
    list_remove(&partition->queue_link);
    list_push(&partition->fetcher->ready, &partition->queue_link);
}

static int64_t follower_throttled_ms(const struct partition *partition) {
    struct replicas *replicas = partition->replicas;
    if (!partition->is_throttled) return 0;
    return throttle_wait_ms(&replicas->follower_throttle, env_now_ms(replicas->env),
                            replicas->config->follower_replication_throttled_rate);
}

/* It goes to the back, so that a busy partition cannot use up every response. */
static void follower_queue(struct partition *partition) {
    struct fetcher *fetcher = partition->fetcher;
    const struct log *log = partition->log;
    bool is_hasty = BUG(partition->replicas->env, "follower-acknowledges-unsynced");
    bool is_written = (is_hasty ? log->written_end : log_durable_end(log)) == log->assigned_end;
    /* That was said of one answer. The next may differ, and a fetch may take us into the ISR. */
    if (partition->is_outrun) PROBE(partition->replicas->env, "outrun-follower-asks-again");
    partition->is_outrun = false;
    follower_unqueue(partition);
    int64_t throttled_ms = is_written ? follower_throttled_ms(partition) : 0;
    if (throttled_ms > 0) {
        PROBE(partition->replicas->env, "follower-throttled");
        timer_start(partition->replicas->env, &partition->timer, throttled_ms,
                    follower_on_backoff_over);
    } else {
        list_push(is_written ? &fetcher->ready : &fetcher->writing, &partition->queue_link);
    }
    if (fetcher->writing.count == 0) signal_raise(&fetcher->changed);
}

void fetcher_on_log_progress(struct partition *partition) {
    if (partition->fetcher == NULL) return;
    if (partition->queue_link.list == &partition->fetcher->writing) follower_queue(partition);
    follower_review(partition);
}

static void follower_on_backoff_over(struct timer *timer) {
    follower_queue(CONTAINER_OF(timer, struct partition, timer));
}

static void follower_back_off(struct partition *partition) {
    follower_unqueue(partition);
    partition->backoff_ms = backoff_next(partition->replicas, partition->backoff_ms);
    timer_start(partition->replicas->env, &partition->timer, partition->backoff_ms,
                follower_on_backoff_over);
}

void fetcher_pause(struct partition *partition) {
    if (partition->fetcher == NULL) return;
    follower_unqueue(partition);
    timer_stop(&partition->timer);
    signal_raise(&partition->fetcher->changed);
}

void fetcher_resume(struct partition *partition) {
    if (partition->fetcher == NULL || partition->truncating) return;
    timer_stop(&partition->timer);
    follower_queue(partition);
}

struct truncation {
    struct partition *partition;
    int64_t offset;
    bool restarts; /* The log starts again at `offset`, empty. */

    /* With a restart, the batches to begin with and the start to take afterwards; or zero. */
    struct buffer *buffer;
    struct bytes batches;
    int64_t start_offset;
};

static void follower_truncate_in_task(struct task *task, void *argument) {
    struct truncation truncation = *(struct truncation *)argument;
    memory_free(task->env, argument);
    struct partition *partition = truncation.partition;
    if (truncation.restarts) {
        log_reset(task, partition->log, truncation.offset);
    } else {
        log_truncate(task, partition->log, truncation.offset);
    }
    if (truncation.buffer != NULL && !partition->retired) {
        log_append_as_follower(partition->log, truncation.buffer, truncation.batches,
                               partition->leader_epoch);
        log_drain(task, partition->log);
        log_delete_before(task, partition->log, truncation.start_offset);
    }
    buffer_unref(truncation.buffer);
    partition->truncating = false;
    /* Damage before the cut has to be repaired first. */
    if (partition->fetcher != NULL && partition->log->is_damaged) {
        follower_back_off(partition);
    } else if (partition->fetcher != NULL) {
        follower_queue(partition);
    }
    partition_apply_metadata(partition);
    partition_leave(partition);
}

static void follower_truncate(struct truncation wanted) {
    struct partition *partition = wanted.partition;
    struct replicas *replicas = partition->replicas;
    struct truncation *truncation = MEMORY_NEW(replicas->env, struct truncation);
    *truncation = wanted;
    follower_unqueue(partition);
    partition->truncating = true;
    partition->leader_watermark = -1;
    partition_enter(partition);
    task_spawn(replicas->env, &replicas->tasks, follower_truncate_in_task, truncation);
}

/* Answers */

/* The leader names its last epoch at or below ours. If we lack that one too, we step back to the
 * end of an earlier one, and the next fetch asks again (KIP-279). */
static void follower_on_diverged(struct partition *partition,
                                 struct fetch_response_diverging_epoch theirs) {
    struct log *log = partition->log;
    struct env *env = partition->replicas->env;
    struct epoch_end ours = log_epoch_end(log, theirs.epoch);
    int64_t offset =
        MIN(theirs.end_offset, ours.end_offset >= 0 ? ours.end_offset : log->assigned_end);
    if (offset < log->assigned_end) PROBE(env, "follower-truncated-a-diverged-tail");
    if (offset < log->high_watermark) {
        log_warn(env,
                 PARTITION_FORMAT ": leader %d lacks committed offsets %" PRId64 " to %" PRId64
                                  ", so they are LOST. More replicas failed at once than "
                                  "min.insync.replicas allows for, or the election was unclean.",
                 PARTITION_ARG(partition), partition->leader_id, offset, log->high_watermark - 1);
    } else if (offset < log->assigned_end) {
        log_info(env,
                 PARTITION_FORMAT ": truncating from offset %" PRId64 " to %" PRId64
                                  ", where leader %d ended epoch %d",
                 PARTITION_ARG(partition), log->assigned_end, offset, partition->leader_id,
                 theirs.epoch);
    }
    follower_truncate((struct truncation){.partition = partition, .offset = offset});
}

static void follower_on_error(struct partition *partition,
                              const struct fetch_response_partition *answer) {
    struct log *log = partition->log;
    struct env *env = partition->replicas->env;
    /* An empty log has no epoch by which to learn that it is ahead, after an unclean election. */
    bool is_ahead = log_last_epoch(log) < 0 && log->start_offset == log->assigned_end &&
                    answer->log_start_offset >= 0;
    if (answer->error_code == KAFKA_OFFSET_OUT_OF_RANGE &&
        (answer->log_start_offset > log->assigned_end || is_ahead)) {
        log_info(env,
                 PARTITION_FORMAT ": our log ends at offset %" PRId64 ", outside the "
                                  "leader's, so it starts again at %" PRId64,
                 PARTITION_ARG(partition), log->assigned_end, answer->log_start_offset);
        follower_truncate((struct truncation){
            .partition = partition, .offset = answer->log_start_offset, .restarts = true});
        return;
    }
    if (!kafka_error_is_retriable(answer->error_code))
        log_warn(env, PARTITION_FORMAT ": leader %d answered a fetch at offset %" PRId64 " with %s",
                 PARTITION_ARG(partition), partition->leader_id, log->assigned_end,
                 kafka_error_name(answer->error_code));
    follower_back_off(partition);
}

/* DeleteRecords can leave the leader's start, where we have begun again, inside a batch. Then our
 * log must begin with that batch (KAFKA-6975). */
static bool follower_restart_at_batch(struct partition *partition, struct buffer *buffer,
                                      const struct fetch_response_partition *answer) {
    const struct log *log = partition->log;
    struct batch first;
    if (log->start_offset < log->assigned_end ||
        batch_parse_header(answer->records.bytes, &first) != STATUS_OK ||
        first.base_offset >= log->assigned_end || first.last_offset < log->assigned_end)
        return false;
    PROBE(partition->replicas->env, "follower-starts-inside-a-batch");
    follower_truncate((struct truncation){.partition = partition,
                                          .offset = first.base_offset,
                                          .restarts = true,
                                          .buffer = buffer_ref(buffer),
                                          .batches = answer->records.bytes,
                                          .start_offset = answer->log_start_offset});
    return true;
}

static void follower_on_records(struct partition *partition, struct buffer *buffer,
                                const struct fetch_response_partition *answer) {
    struct log *log = partition->log;
    int64_t end_offset = log->assigned_end;
    enum status status =
        log_append_as_follower(log, buffer, answer->records.bytes, partition->leader_epoch);
    traffic_add(partition->traffic, FLOW_REPLICATED_IN_BYTES, answer->records.bytes.size);
    partition->leader_watermark = MIN(answer->high_watermark, log->assigned_end);
    partition_advance_watermark(partition);
    log_raise_start(log, answer->log_start_offset);
    struct replicas *replicas = partition->replicas;
    if (partition->is_throttled)
        throttle_charge(&replicas->follower_throttle, env_now_ms(replicas->env),
                        replicas->config->follower_replication_throttled_rate,
                        answer->records.bytes.size);
    if (status != STATUS_OK && status != STATUS_NO_SPACE && !log_has_failed(log))
        log_warn(partition->replicas->env,
                 PARTITION_FORMAT ": the batch that leader %d sent for offset %" PRId64
                                  " is damaged or out of place, and will be fetched again. If "
                                  "this repeats, check the leader's disk.",
                 PARTITION_ARG(partition), partition->leader_id, log->assigned_end);

    if (log->assigned_end > end_offset) {
        partition->backoff_ms = 0;
        follower_queue(partition);
    } else if (answer->records.bytes.size > 0) {
        follower_back_off(partition);
    } else if (log_start_is_rising(log)) {
        follower_review(partition);
    }
}

static void fetcher_on_answer(struct fetcher *fetcher, struct partition_key key,
                              struct buffer *buffer,
                              const struct fetch_response_partition *answer) {
    const struct position *asked = map_get(&fetcher->positions, BYTES_OF(key));
    struct partition *partition = replicas_find(fetcher->replicas, key);
    if (asked == NULL || partition == NULL || !follower_is_fetched(fetcher, partition) ||
        partition->leader_epoch != asked->leader_epoch ||
        partition->log->assigned_end != asked->offset)
        return;

    if (answer->error_code != KAFKA_NONE) {
        follower_on_error(partition, answer);
    } else if (answer->diverging_epoch.end_offset >= 0) {
        if (BUG(fetcher->replicas->env, "watermark-before-truncation")) {
            partition->leader_watermark = answer->high_watermark;
            partition_advance_watermark(partition);
        }
        follower_on_diverged(partition, answer->diverging_epoch);
    } else if (answer->records.bytes.size > 0 &&
               BUGGIFY(fetcher->replicas->env, "follower-drops-an-answer")) {
        follower_back_off(partition);
    } else if (absence_is_outrun(partition, answer)) {
        partition->is_outrun = true;
        fetcher_pause(partition);
        repair_check(partition);
    } else if (!follower_restart_at_batch(partition, buffer, answer)) {
        follower_on_records(partition, buffer, answer);
    }
}

/* Requests */

static void fetcher_forget_session(struct fetcher *fetcher) {
    MAP_FOR_EACH (struct position, position, &fetcher->positions)
        memory_free(fetcher->replicas->env, position);
    map_free(&fetcher->positions);
    fetcher->lapsed = (struct list){0};
    /* Those that got records stay at the back. */
    while (fetcher->ready.count > 0) list_push(&fetcher->asked, list_pop(&fetcher->ready));
    while (fetcher->asked.count > 0) list_push(&fetcher->ready, list_pop(&fetcher->asked));
    fetcher->session_epoch = 0; /* With the old id, this closes that session and opens another. */
}

static void fetcher_ask_for(struct fetcher *fetcher, const struct partition *partition,
                            struct arena *arena, struct fetch_request_topic_array *topics) {
    const struct log *log = partition->log;
    struct position now = {partition->key, partition->leader_epoch, log_last_epoch(log),
                           log->synced_start, log->assigned_end};
    /* The fence and a check of the last epoch in every fetch (KIP-595) each cover for the other. */
    if (BUG(arena->env, "unfenced-fetch") && partition->leader_watermark >= 0) now.last_epoch = -1;
    struct position *known = map_get(&fetcher->positions, BYTES_OF(partition->key));
    bool is_same = known != NULL && known->leader_epoch == now.leader_epoch &&
                   known->last_epoch == now.last_epoch && known->offset == now.offset &&
                   known->start_offset == now.start_offset;
    if (known == NULL) {
        known = MEMORY_NEW(arena->env, struct position);
        map_put(&fetcher->positions, BYTES_OF(partition->key), known);
    }
    list_remove(&known->link);
    *known = now;
    if (is_same) return;

    if (topics->count == 0 || !uuid_equal(ARRAY_LAST(*topics).topic_id, now.key.topic_id))
        fetch_request_topic_add(arena, topics)->topic_id = now.key.topic_id;
    struct fetch_request_partition *out =
        fetch_request_partition_add(arena, &ARRAY_LAST(*topics).partitions);
    out->partition = now.key.index;
    out->current_leader_epoch = now.leader_epoch;
    out->fetch_offset = now.offset;
    out->last_fetched_epoch = now.last_epoch;
    out->log_start_offset = now.start_offset;
    const struct config *config = fetcher->replicas->config;
    int64_t size_max = config->replica_fetch_max_bytes;
    if (partition->is_throttled)
        size_max = MIN(size_max, throttle_portion(config->follower_replication_throttled_rate));
    out->partition_max_bytes = (int32_t)size_max;
}

static struct fetch_request fetcher_build_request(struct fetcher *fetcher, struct arena *arena) {
    const struct replicas *replicas = fetcher->replicas;
    const struct config *config = replicas->config;
    struct fetch_request request = fetch_request_default();
    request.replica_state.replica_id = config->node_id;
    request.replica_state.replica_epoch = replicas->broker_epoch;
    request.max_wait_ms = (int32_t)config->replica_fetch_wait_max_ms;
    request.min_bytes = (int32_t)config->replica_fetch_min_bytes;
    request.max_bytes = (int32_t)config->replica_fetch_response_max_bytes;
    request.session_id = fetcher->session_id;
    request.session_epoch = fetcher->session_epoch;
    /* A partition that is about to come back should not have to sit out a long poll. */
    if (fetcher->ready.count + fetcher->asked.count < fetcher->partition_count)
        request.max_wait_ms = MIN(request.max_wait_ms, 5 * BACKOFF_MIN_MS);

    LIST_FOR_EACH (struct partition, partition, &fetcher->ready, queue_link) {
        fetcher_ask_for(fetcher, partition, arena, &request.topics);
        /* Nor should a leader that is waiting to hear of our new start. */
        if (log_start_is_rising(partition->log)) {
            request.max_wait_ms = MIN(request.max_wait_ms, BACKOFF_MIN_MS);
        } else {
            list_remove(&partition->queue_link);
            list_push(&fetcher->asked, &partition->queue_link);
        }
    }
    while (fetcher->lapsed.count > 0) {
        struct position *position = LIST_POP(&fetcher->lapsed, struct position, link);
        struct fetch_request_forgotten_topic *forgotten =
            fetch_request_forgotten_topic_add(arena, &request.forgotten_topics_data);
        forgotten->topic_id = position->key.topic_id;
        *ARENA_PUSH(arena, forgotten->partitions) = position->key.index;
        map_remove(&fetcher->positions, BYTES_OF(position->key));
        memory_free(arena->env, position);
    }
    return request;
}

/* One request and its response. */
static enum status fetcher_exchange(struct task *task, struct fetcher *fetcher) {
    const struct replicas *replicas = fetcher->replicas;
    const struct config *config = replicas->config;
    const struct endpoint *endpoint = image_broker_endpoint(
        image_broker(replicas->image, fetcher->leader_id), config->inter_broker_listener_name);
    if (endpoint == NULL) return STATUS_UNREACHABLE;
    rpc_client_aim(&fetcher->client, endpoint->host, endpoint->port);

    struct arena arena = {.env = task->env};
    struct fetch_request request = fetcher_build_request(fetcher, &arena);
    struct rpc rpc = {.api = &fetch_api,
                      .version = replicas->image->metadata_level >= METADATA_KAFKA_4_1
                                     ? FETCH_VERSION
                                     : FETCH_VERSION_OF_KAFKA_4_0,
                      .request = &request,
                      .timeout_ms = config->replica_socket_timeout_ms + request.max_wait_ms};
    enum status status = rpc_call(task, &fetcher->client, &rpc);
    arena_free(&arena);
    if (status != STATUS_OK) return status;

    const struct fetch_response *response = rpc.response;
    FOR_EACH (topic, response->responses)
        FOR_EACH (answer, topic->partitions)
            fetcher_on_answer(fetcher,
                              (struct partition_key){topic->topic_id, answer->partition_index},
                              rpc.buffer, answer);
    if (response->error_code != KAFKA_NONE) {
        status = STATUS_REFUSED;
    } else {
        fetcher->session_id = response->session_id;
        fetcher->session_epoch = fetcher->session_epoch % INT32_MAX + 1;
        if (fetcher->session_id == 0 || BUGGIFY(task->env, "follower drops its fetch session"))
            fetcher_forget_session(fetcher);
    }
    rpc_release(&rpc);
    return status;
}

static void fetcher_run(struct task *task, void *argument) {
    struct fetcher *fetcher = argument;
    struct replicas *replicas = fetcher->replicas;
    while (fetcher->partition_count > 0) {
        if (fetcher->writing.count > 0 || fetcher->ready.count + fetcher->asked.count == 0) {
            signal_wait(task, &fetcher->changed, FOREVER);
            continue;
        }
        enum status status = fetcher_exchange(task, fetcher);
        if (status == STATUS_OK) {
            fetcher->backoff_ms = 0;
            continue;
        }
        if (fetcher->backoff_ms == 0 && fetcher->partition_count > 0)
            log_info(task->env, "Cannot fetch from broker %d: %s. Trying again until it works.",
                     fetcher->leader_id, status_text(status));
        fetcher_forget_session(fetcher);
        fetcher->backoff_ms = MAX(backoff_next(replicas, fetcher->backoff_ms), 1);
        signal_wait(task, &fetcher->changed, fetcher->backoff_ms);
    }
    map_remove(&replicas->fetchers, BYTES_OF(fetcher->leader_id));
    fetcher_forget_session(fetcher);
    rpc_client_close(&fetcher->client);
    memory_free(task->env, fetcher);
}

void fetcher_add(struct partition *partition) {
    struct replicas *replicas = partition->replicas;
    struct env *env = replicas->env;
    struct fetcher *fetcher = map_get(&replicas->fetchers, BYTES_OF(partition->leader_id));
    if (fetcher == NULL) {
        fetcher = MEMORY_NEW(env, struct fetcher);
        *fetcher = (struct fetcher){.replicas = replicas,
                                    .leader_id = partition->leader_id,
                                    .client = {.env = env, .client_id = "klamm-follower"},
                                    .positions.env = env};
        map_put(&replicas->fetchers, BYTES_OF(fetcher->leader_id), fetcher);
        task_spawn(env, &replicas->tasks, fetcher_run, fetcher);
    }
    fetcher->partition_count++;
    partition->fetcher = fetcher;
    partition->backoff_ms = 0;
    if (BUG(env, "truncate-to-watermark")) {
        follower_truncate(
            (struct truncation){.partition = partition, .offset = partition->log->high_watermark});
    } else {
        follower_queue(partition);
    }
}

void fetcher_remove(struct partition *partition) {
    struct fetcher *fetcher = partition->fetcher;
    if (fetcher == NULL) return;
    follower_unqueue(partition);
    partition->fetcher = NULL;
    /* The leader may have died without closing the connection. */
    if (--fetcher->partition_count == 0) rpc_client_interrupt(&fetcher->client);
    signal_raise(&fetcher->changed);
}
