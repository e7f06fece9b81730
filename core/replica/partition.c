#include "replica/partition.h"

#include "base/probe.h"
#include "replica/fetcher.h"
#include "replica/isr.h"
#include "replica/repair.h"
#include "replica/syncing.h"

static bool partition_raise_watermark(struct partition *partition) {
    struct log *log = partition->log;
    int64_t committed = log->high_watermark;
    if (partition->role == ROLE_LEADER) committed = isr_replicated_offset(partition);
    if (partition->role == ROLE_FOLLOWER) committed = partition->leader_watermark;
    bool counts_unsynced = BUG(partition->replicas->env, "leader-counts-unsynced");
    committed = MIN(committed, counts_unsynced ? log->written_end : log_durable_end(log));
    if (committed <= log->high_watermark) return false;

    log->high_watermark = committed;
    const struct replicas_observer *observer = &partition->replicas->observer;
    if (observer->watermark_raised != NULL)
        observer->watermark_raised(observer->context, partition);
    return true;
}

void partition_advance_watermark(struct partition *partition) {
    if (partition_raise_watermark(partition)) purgatory_check(&partition->waiters);
}

/* A full disk has taken back the log's tail. That may have held the start of our epoch, and the
 * last records of the one before, which followers have from its leader. */
static void partition_on_log_rewound(struct partition *partition) {
    struct log *log = partition->log;
    partition->leader_watermark = MIN(partition->leader_watermark, log->assigned_end);
    if (partition->role != ROLE_LEADER) return;
    partition->epoch_start_offset = MIN(partition->epoch_start_offset, log->assigned_end);
    log_start_epoch(log, partition->leader_epoch);
    FOR_EACH (member, partition->members)
        member->end_offset = MIN(member->end_offset, log->assigned_end);
}

static void partition_on_log_progress(void *owner) {
    struct partition *partition = owner;
    if (log_is_full(partition->log)) partition_on_log_rewound(partition);
    partition_raise_watermark(partition);
    if (partition->role == ROLE_FOLLOWER) fetcher_on_log_progress(partition);
    purgatory_check(&partition->waiters);
}

static void partition_on_damage(void *owner) {
    repair_check(owner);
}

struct partition *partition_create(struct replicas *replicas, struct log *log) {
    struct partition *partition = MEMORY_NEW(replicas->env, struct partition);
    partition->replicas = replicas;
    partition->key = (struct partition_key){log->topic_id, log->partition};
    partition->log = log;
    if (replicas->config->klamm_metrics_listener.host != NULL)
        partition->traffic = traffic_ref(&replicas->traffic, log->topic);
    partition->leader_id = NO_LEADER;
    partition->leader_epoch = partition->partition_epoch = -1;
    log->owner = partition;
    log->on_progress = partition_on_log_progress;
    log->on_damage = partition_on_damage;
    repair_check(partition);
    return partition;
}

static void partition_drop_role(struct partition *partition) {
    if (partition->role == ROLE_FOLLOWER) fetcher_remove(partition);
    timer_stop(&partition->timer);
    list_remove(&partition->queue_link);
    partition->members.count = 0;
    partition->proposal = (struct proposal){0};
    partition->leader_watermark = -1;
    partition->role = ROLE_NONE;
}

static void partition_become_leader(struct partition *partition,
                                    const struct image_partition *state) {
    struct replicas *replicas = partition->replicas;
    partition->role = ROLE_LEADER;
    partition->epoch_start_offset = partition->log->assigned_end;
    log_start_epoch(partition->log, partition->leader_epoch);
    isr_take_state(partition, state);
    PROBE(replicas->env, "partition-led");
    replicas->env->meters.leaderships++;
    if (partition->log->high_watermark < partition->epoch_start_offset)
        PROBE(replicas->env, "partition-led-with-an-uncommitted-tail");
    log_info(replicas->env,
             PARTITION_FORMAT ": leading in epoch %d from offset %" PRId64
                              ", high watermark %" PRId64,
             PARTITION_ARG(partition), partition->leader_epoch, partition->epoch_start_offset,
             partition->log->high_watermark);
    if (replicas->observer.partition_led != NULL)
        replicas->observer.partition_led(replicas->observer.context, partition);
}

static void partition_become_follower(struct partition *partition) {
    partition->role = ROLE_FOLLOWER;
    if (partition->leader_id == NO_LEADER) return;
    log_info(partition->replicas->env,
             PARTITION_FORMAT ": following broker %d in epoch %d from offset %" PRId64,
             PARTITION_ARG(partition), partition->leader_id, partition->leader_epoch,
             partition->log->assigned_end);
    fetcher_add(partition);
}

static bool partition_is_throttled(const struct partition *partition,
                                   const struct image_topic *topic,
                                   const struct image_partition *state) {
    int32_t self = partition->replicas->config->node_id;
    if (state->leader != self && ids_contain(&state->isr, self)) return false;
    const char *key = state->leader == self ? "leader.replication.throttled.replicas"
                                            : "follower.replication.throttled.replicas";
    return throttled_replicas_contain(override_find(&topic->overrides, bytes_of_string(key)),
                                      partition->key.index, self);
}

void partition_apply_metadata(struct partition *partition) {
    struct replicas *replicas = partition->replicas;
    if (partition->truncating || partition->retired) return;
    const struct image_topic *topic = image_topic_by_id(replicas->image, partition->key.topic_id);
    const struct image_partition *state = image_partition(topic, partition->key.index);

    struct topic_config config = image_topic_config(replicas->image, topic, replicas->config);
    syncing_apply(replicas, topic, &config);
    log_set_config(partition->log, &config);
    if (partition->log->is_unrecovered) return;
    partition->isr_size_min = MIN((size_t)config.min_insync_replicas, state->replicas.count);
    partition->is_throttled = partition_is_throttled(partition, topic, state);

    if (state->leader_epoch != partition->leader_epoch) {
        partition_drop_role(partition);
        partition->leader_id = state->leader;
        partition->leader_epoch = state->leader_epoch;
        if (state->leader != replicas->config->node_id) {
            partition_become_follower(partition);
        } else if (log_last_epoch(partition->log) <= state->leader_epoch) {
            partition_become_leader(partition, state);
        } else {
            log_error(replicas->env,
                      PARTITION_FORMAT ": elected in epoch %d, but the log already has epoch %d, "
                                       "so the quorum has lost metadata. This replica stays "
                                       "offline and its files are untouched.",
                      PARTITION_ARG(partition), state->leader_epoch,
                      log_last_epoch(partition->log));
        }
    } else if (partition->role == ROLE_LEADER &&
               state->partition_epoch > partition->partition_epoch) {
        /* Otherwise the controller's answer to a proposal has overtaken the metadata. */
        isr_take_state(partition, state);
    }
    partition_raise_watermark(partition);
    purgatory_check(&partition->waiters);
}

void partition_retire(struct partition *partition) {
    partition->retired = true;
    partition_drop_role(partition);
    purgatory_check(&partition->waiters);
}

void partition_free(struct task *task, struct partition *partition) {
    while (partition->users > 0) signal_wait_surely(task, &partition->unused);
    assert(partition->retired && partition->waiters.watches.count == 0);
    /* The log keeps an owner, so that nothing adopts it on its way out. */
    partition->log->on_progress = partition->log->on_damage = NULL;
    partition->log->owner = partition->replicas;
    ARRAY_FREE(task->env, partition->members);
    traffic_unref(&partition->replicas->traffic, &partition->traffic);
    memory_free(task->env, partition);
}

void partition_enter(struct partition *partition) {
    partition->users++;
}

void partition_leave(struct partition *partition) {
    if (--partition->users == 0) signal_raise(&partition->unused);
}

const struct image_topic *partition_name_topic(const struct replicas *replicas,
                                               const struct partition_name *name) {
    return name->topic.data != NULL ? image_topic_by_name(replicas->image, name->topic)
                                    : image_topic_by_id(replicas->image, name->key.topic_id);
}

struct partition *partition_resolve(const struct replicas *replicas,
                                    const struct partition_name *name, enum kafka_error *error) {
    struct partition_key key = name->key;
    if (name->topic.data != NULL) {
        const struct image_topic *topic = partition_name_topic(replicas, name);
        key.topic_id = topic != NULL ? topic->id : (struct uuid){{0}};
    }
    struct partition *partition = replicas_find(replicas, key);
    *error = KAFKA_NONE;
    if (partition != NULL && partition->role != ROLE_NONE) return partition;

    const struct image_topic *topic = partition_name_topic(replicas, name);
    if (topic == NULL && name->topic.data == NULL) {
        *error = KAFKA_UNKNOWN_TOPIC_ID;
    } else if (image_partition(topic, key.index) == NULL) {
        *error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    } else {
        *error = KAFKA_NOT_LEADER_OR_FOLLOWER;
    }
    return NULL;
}

enum kafka_error partition_check_epoch(const struct partition *partition, int32_t leader_epoch) {
    if (leader_epoch == -1 || leader_epoch == partition->leader_epoch) return KAFKA_NONE;
    if (BUG(partition->replicas->env, "unfenced-fetch")) return KAFKA_NONE;
    PROBE(partition->replicas->env, "request-in-another-leader-epoch");
    return leader_epoch < partition->leader_epoch ? KAFKA_FENCED_LEADER_EPOCH
                                                  : KAFKA_UNKNOWN_LEADER_EPOCH;
}

bool partition_hint_leader(const struct replicas *replicas, const struct partition_name *name,
                           enum kafka_error error, const char *listener, struct leader_hint *hint) {
    if (error != KAFKA_NOT_LEADER_OR_FOLLOWER && error != KAFKA_FENCED_LEADER_EPOCH) return false;
    const struct image_partition *state =
        image_partition(partition_name_topic(replicas, name), name->key.index);
    if (state == NULL) return false;
    if (state->leader == replicas->config->node_id && error == KAFKA_NOT_LEADER_OR_FOLLOWER)
        return false;
    *hint = (struct leader_hint){.id = NO_LEADER, .epoch = state->leader_epoch};
    const struct image_broker *broker = image_broker(replicas->image, state->leader);
    const struct endpoint *endpoint = image_broker_endpoint(broker, listener);
    if (endpoint == NULL) return state->leader == NO_LEADER;
    *hint = (struct leader_hint){.id = state->leader,
                                 .epoch = state->leader_epoch,
                                 .host = bytes_of_string(endpoint->host),
                                 .rack = bytes_of_string(broker->rack),
                                 .port = endpoint->port};
    return true;
}
