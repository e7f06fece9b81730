#include "coordinator/coordinator.h"

#include "base/probe.h"
#include "coordinator/call.h"
#include "coordinator/java_string.h"
#include "coordinator/load.h"
#include "log/transactions.h"

enum { LARGE_BATCH_SIZE = 256 * KIB, BUGGIFIED_WRITES_PER_REFUSAL = 64 };

/* Finding */

int32_t coordinator_partition_among(size_t count, struct bytes key) {
    int32_t hash = java_string_hash(key);
    int32_t magnitude = hash == INT32_MIN ? 0 : MAX(hash, -hash);
    return magnitude % (int32_t)count;
}

int32_t coordinator_partition_for(const struct image_topic *topic, struct bytes key) {
    if (topic == NULL || topic->partitions.count == 0) return -1;
    return coordinator_partition_among(topic->partitions.count, key);
}

struct shard *coordinator_shard_for(const struct coordinator *coordinator, struct bytes key) {
    struct bytes name = bytes_of_string(coordinator->machine->topic);
    int32_t index =
        coordinator_partition_for(image_topic_by_name(coordinator->replicas->image, name), key);
    return map_get(&coordinator->shards, BYTES_OF(index));
}

bool shard_is_led(const struct shard *shard) {
    return shard->partition->role == ROLE_LEADER &&
           shard->partition->leader_epoch == shard->leader_epoch;
}

enum kafka_error shard_check(const struct shard *shard) {
    if (!shard_is_led(shard)) return KAFKA_NOT_COORDINATOR;
    if (shard->phase == SHARD_LOADING) return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    return shard->phase == SHARD_FAILED ? KAFKA_NOT_COORDINATOR : KAFKA_NONE;
}

bool shard_can_commit(const struct shard *shard) {
    const struct partition *partition = shard->partition;
    return partition->isr_size >= partition->isr_size_min && !log_is_full(partition->log);
}

/* Writing */

void shard_join_transaction(struct shard *shard, int64_t producer_id, int16_t producer_epoch,
                            uint64_t guard) {
    assert(shard->batch.size == 0);
    shard->transaction = (struct shard_transaction){true, producer_id, producer_epoch, guard};
}

static struct batch_fields shard_batch_fields(const struct shard *shard) {
    struct batch_fields fields = batch_fields_default();
    if (!shard->transaction.is_set) return fields;
    fields.attributes = BATCH_TRANSACTIONAL;
    fields.producer_id = shard->transaction.producer_id;
    fields.producer_epoch = shard->transaction.producer_epoch;
    fields.base_sequence = 0;
    return fields;
}

void shard_add(struct shard *shard, struct bytes key, struct bytes value) {
    if (shard->batch.size == 0)
        batch_builder_begin(&shard->builder, &shard->batch, shard_batch_fields(shard));
    batch_builder_add(&shard->builder, env_wall_ms(shard->coordinator->env), key, value);
}

size_t shard_batch_size_max(const struct shard *shard) {
    const struct topic_config *config = &shard->partition->log->config;
    return (size_t)MIN(config->max_message_bytes, config->segment_bytes);
}

bool shard_batch_is_too_large(const struct shard *shard) {
    return shard->batch.size > shard_batch_size_max(shard);
}

static enum kafka_error shard_reload(struct shard *shard) {
    log_warn(shard->coordinator->env,
             PARTITION_FORMAT ": a write failed, so the coordinator loads it again",
             PARTITION_ARG(shard->partition));
    shard->phase = SHARD_LOADING;
    signal_raise(&shard->changed);
    return KAFKA_NOT_COORDINATOR;
}

static enum kafka_error shard_append(struct shard *shard) {
    struct env *env = shard->coordinator->env;
    if (BUGGIFY(env, "coordinator-write-refused") &&
        env_random_below(env, BUGGIFIED_WRITES_PER_REFUSAL) == 0)
        return shard_reload(shard);

    struct batch batch = batch_builder_finish(&shard->builder);
    struct buffer *buffer = buffer_create(env, batch.size);
    batch.bytes.data = memcpy(buffer->data, batch.bytes.data, batch.size);
    struct log_appended appended;
    struct log *log = shard->partition->log;
    struct txn_permit permit = {.guard = shard->transaction.guard, .from_coordinator = true};
    enum kafka_error error =
        batch_is_transactional(&batch)
            ? log_append_transactional(log, buffer, &batch, shard->leader_epoch, permit, &appended)
            : log_append_as_leader(log, buffer, &batch, shard->leader_epoch, &appended);
    if (error == KAFKA_NONE) {
        batch.base_offset = appended.base_offset;
        batch.last_offset = appended.last_offset;
        if (shard_replay(shard, &batch, batch_payload(&batch)) != STATUS_OK)
            error = shard_reload(shard);
    } else if (error != KAFKA_INVALID_TXN_STATE && error != KAFKA_INVALID_PRODUCER_EPOCH) {
        error = shard_reload(shard);
    }
    buffer_unref(buffer);
    return error;
}

enum kafka_error shard_write(struct shard *shard) {
    struct env *env = shard->coordinator->env;
    enum kafka_error error = KAFKA_NOT_COORDINATOR;
    if (shard->batch.size == 0) {
        error = KAFKA_NONE;
    } else if (shard_check(shard) != KAFKA_NONE) {
        PROBE(env, "coordinator-write-after-its-epoch");
    } else if (shard_batch_is_too_large(shard)) {
        log_warn(env,
                 PARTITION_FORMAT ": refused a change of %zu bytes, because a batch may have %zu. "
                                  "If it is wanted, raise the topic's max.message.bytes.",
                 PARTITION_ARG(shard->partition), shard->batch.size, shard_batch_size_max(shard));
        error = KAFKA_MESSAGE_TOO_LARGE;
    } else {
        error = shard_append(shard);
    }
    writer_free(&shard->batch);
    shard->transaction.is_set = false;
    return error;
}

enum kafka_error shard_write_if_large(struct shard *shard) {
    size_t large_size = MIN(shard_batch_size_max(shard) / 2, LARGE_BATCH_SIZE);
    return shard->batch.size >= large_size ? shard_write(shard) : KAFKA_NONE;
}

/* Markers, which the replica manager writes */

static struct shard *coordinator_shard_of(const struct coordinator *coordinator,
                                          const struct partition *partition) {
    struct shard *shard = map_get(&coordinator->shards, BYTES_OF(partition->key.index));
    return shard != NULL && shard->partition == partition && shard_is_led(shard) ? shard : NULL;
}

/* A load ends where the log ended when it began. */
bool coordinator_admits_marker(const struct coordinator *coordinator,
                               const struct partition *partition) {
    const struct shard *shard = coordinator_shard_of(coordinator, partition);
    if (shard == NULL || shard->phase != SHARD_LOADING) return true;
    PROBE(coordinator->env, "marker-for-a-loading-coordinator");
    return false;
}

void coordinator_on_marker(struct coordinator *coordinator, const struct partition *partition,
                           const struct batch *batch) {
    struct shard *shard = coordinator_shard_of(coordinator, partition);
    if (shard != NULL && shard->phase == SHARD_SERVING)
        shard_replay(shard, batch, batch_payload(batch));
}

/* A shard's life */

/* Releases the calls that have committed or timed out. Returns how long the next may wait. */
static int64_t shard_release_calls(struct shard *shard) {
    struct env *env = shard->coordinator->env;
    for (struct call *call; (call = LIST_FIRST(&shard->answered, struct call, link)) != NULL;) {
        if (call->required_end <= shard->partition->log->high_watermark ||
            BUG(env, "coordinator-answers-early")) {
            call_release(call, KAFKA_NONE);
        } else if (call->deadline_ms <= env_now_ms(env)) {
            PROBE(env, "coordinator-answer-timed-out");
            call_release(call, KAFKA_COORDINATOR_NOT_AVAILABLE);
        } else {
            return call->deadline_ms - env_now_ms(env);
        }
    }
    return FOREVER;
}

static void shard_serve(struct task *task, struct shard *shard) {
    const struct machine *machine = shard->coordinator->machine;
    shard->phase = SHARD_SERVING;
    machine->start(shard->state);
    while (shard_check(shard) == KAFKA_NONE) {
        if (machine->on_commit != NULL) machine->on_commit(shard->state);
        int64_t wait_ms = shard_release_calls(shard);
        if (shard_check(shard) == KAFKA_NONE) signal_wait(task, &shard->changed, wait_ms);
    }
}

static void shard_unload(struct task *task, struct shard *shard) {
    task_group_stop(task, &shard->tasks);
    shard->coordinator->machine->destroy(shard->state);
    shard->state = NULL;
    while (shard->answered.count > 0) {
        PROBE(task->env, "coordinator-unloaded-with-an-answer-waiting");
        call_release(LIST_FIRST(&shard->answered, struct call, link), KAFKA_NOT_COORDINATOR);
    }
}

static void shard_run(struct task *task, void *argument) {
    struct shard *shard = argument;
    struct coordinator *coordinator = shard->coordinator;
    while (shard_is_led(shard) && shard->phase == SHARD_LOADING) {
        shard->state = coordinator->machine->create(shard);
        if (shard_load(task, shard)) {
            shard_serve(task, shard);
        } else {
            shard->phase = SHARD_FAILED;
        }
        shard_unload(task, shard);
    }
    while (shard_is_led(shard)) signal_wait_surely(task, &shard->changed);

    int32_t index = shard->partition->key.index;
    if (map_get(&coordinator->shards, BYTES_OF(index)) == shard || BUG(task->env, "stale-unload"))
        map_remove(&coordinator->shards, BYTES_OF(index));
    watch_drop(&shard->watch);
    partition_leave(shard->partition);
    memory_free(task->env, shard);
}

/* The watch lasts as long as the shard, and wakes its task. */
static bool shard_on_partition_changed(struct watch *watch) {
    struct shard *shard = CONTAINER_OF(watch, struct shard, watch);
    /* A full disk has taken back records that were replayed. */
    if (shard->phase == SHARD_SERVING && shard->replayed_end > shard->partition->log->assigned_end)
        shard->phase = SHARD_LOADING;
    signal_raise(&shard->changed);
    return false;
}

void coordinator_on_led(struct coordinator *coordinator, const struct partition *led) {
    if (strcmp(led->log->topic, coordinator->machine->topic) != 0) return;
    struct shard *shard = MEMORY_NEW(coordinator->env, struct shard);
    shard->coordinator = coordinator;
    shard->partition = replicas_find(coordinator->replicas, led->key);
    shard->leader_epoch = led->leader_epoch;
    shard->batch.env = coordinator->env;
    shard->watcher.is_ready = shard_on_partition_changed;
    partition_enter(shard->partition);
    watch_add(&shard->watcher, &shard->watch, &shard->partition->waiters);
    map_put(&coordinator->shards, BYTES_OF(led->key.index), shard);
    task_spawn(coordinator->env, &coordinator->tasks, shard_run, shard);
}

void coordinator_free(struct task *task, struct coordinator *coordinator) {
    task_group_join(task, &coordinator->tasks);
    map_free(&coordinator->shards);
}
