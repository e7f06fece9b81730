#include "replica/repair.h"

#include "base/probe.h"
#include "log/damage.h"
#include "metadata/directories.h"
#include "replica/assignment.h"
#include "replica/fetcher.h"

enum { FETCH_VERSION = 13, BACKOFF_MIN_MS = 20, BACKOFF_MAX_MS = 2000 };

struct repair {
    struct partition *partition;
    struct donor donor;
    int32_t donor_id;
    struct rpc_client client;
    struct rpc rpc; /* Holds the last answer. */

    int64_t began_ms, explained_offset;
};

/* What the other replicas said of the first hole. */
struct findings {
    int64_t start_offset;
    bool leader_is_unfit, successor_is_unfit, all_answered;
};

struct partition *repair_find_unrecovered(const struct replicas *replicas,
                                          struct partition_key key) {
    struct partition *partition = replicas_find(replicas, key);
    return partition != NULL && partition->log->is_unrecovered ? partition : NULL;
}

static bool repair_is_needed(const struct partition *partition) {
    return !partition->retired && (partition->log->is_damaged || partition->is_outrun);
}

/* Valid until the next wait. NULL once the partition is retired. */
static const struct image_partition *repair_state(const struct partition *partition) {
    const struct image *image = partition->replicas->image;
    if (partition->retired) return NULL;
    return image_partition(image_topic_by_id(image, partition->key.topic_id), partition->key.index);
}

/* Asking */

static enum status repair_call(struct task *task, struct repair *repair, int64_t offset) {
    const struct replicas *replicas = repair->partition->replicas;
    const struct config *config = replicas->config;
    const struct image_broker *broker = image_broker(replicas->image, repair->donor_id);
    const struct endpoint *endpoint =
        image_broker_endpoint(broker, config->inter_broker_listener_name);
    if (endpoint == NULL || broker->fenced || repair->partition->retired) return STATUS_UNREACHABLE;
    rpc_client_aim(&repair->client, endpoint->host, endpoint->port);

    struct fetch_request_partition asked = fetch_request_partition_default();
    asked.partition = repair->partition->key.index;
    asked.fetch_offset = offset;
    asked.partition_max_bytes = (int32_t)config->replica_fetch_max_bytes;
    struct fetch_request_topic topic = {.topic_id = repair->partition->key.topic_id,
                                        .partitions = {&asked, 1}};
    struct fetch_request request = fetch_request_default();
    request.replica_id = DEBUGGING_REPLICA_ID;
    request.topics = (struct fetch_request_topic_array){&topic, 1};
    rpc_release(&repair->rpc);
    repair->rpc =
        (struct rpc){&fetch_api, FETCH_VERSION, &request, config->replica_socket_timeout_ms};
    return rpc_call(task, &repair->client, &repair->rpc);
}

static enum status repair_fetch(struct task *task, struct donor *donor, int64_t offset,
                                struct donation *donation) {
    struct repair *repair = CONTAINER_OF(donor, struct repair, donor);
    if (repair_call(task, repair, offset) != STATUS_OK) return STATUS_UNREACHABLE;
    const struct fetch_response *response = repair->rpc.response;
    if (response->responses.count != 1 || response->responses.items->partitions.count != 1)
        return STATUS_REFUSED;
    const struct fetch_response_partition *answer = response->responses.items->partitions.items;
    *donation =
        (struct donation){answer->records.bytes, answer->log_start_offset, answer->high_watermark};
    if (answer->error_code == KAFKA_OFFSET_OUT_OF_RANGE) return STATUS_NOT_FOUND;
    return answer->error_code == KAFKA_NONE ? STATUS_OK : STATUS_REFUSED;
}

static bool state_could_elect(const struct replicas *replicas, const struct image_partition *state,
                              int32_t id) {
    return id != replicas->config->node_id && image_replica_is_active(replicas->image, state, id) &&
           (ids_contain(&state->isr, id) || ids_contain(&state->elr, id));
}

static struct findings repair_patch(struct task *task, struct repair *repair) {
    struct partition *partition = repair->partition;
    struct findings findings = {.start_offset = -1, .all_answered = true};
    const struct image_partition *state;
    log_patch(task, partition->log, NULL);
    for (size_t i = 0; partition->log->is_damaged && (state = repair_state(partition)) != NULL &&
                       i < state->replicas.count;
         i++) {
        repair->donor_id = state->replicas.items[i];
        if (repair->donor_id == partition->replicas->config->node_id) continue;
        rpc_release(&repair->rpc);
        repair->rpc.response = NULL;
        log_patch(task, partition->log, &repair->donor);
        findings.all_answered &= repair->rpc.response != NULL;
        findings.start_offset = MAX(findings.start_offset, repair->donor.start_offset);
        if (!repair->donor.is_unfit || (state = repair_state(partition)) == NULL) continue;
        findings.leader_is_unfit |= repair->donor_id == state->leader;
        findings.successor_is_unfit |=
            state_could_elect(partition->replicas, state, repair->donor_id);
    }
    return findings;
}

/* Giving up our copy */

static bool repair_follows(const struct repair *repair) {
    const struct image_partition *state = repair_state(repair->partition);
    return state != NULL && state->leader != NO_LEADER &&
           state->leader != repair->partition->replicas->config->node_id;
}

/* Ours may be the last copy of anything that the leader cannot send. */
static bool repair_try_leader(struct task *task, struct repair *repair) {
    const struct partition *partition = repair->partition;
    const struct log *log = partition->log;
    struct log_hole hole = {0};
    if (!log_may_be_compacted(log)) log_first_hole(log, &hole);
    repair->donor_id = repair_state(partition)->leader;
    return donor_has_range(task, &repair->donor, MAX(hole.offset, log->start_offset),
                           log->written_end) &&
           repair_follows(repair) && repair_state(partition)->leader == repair->donor_id;
}

static void repair_cut(struct task *task, struct partition *partition) {
    struct log *log = partition->log;
    partition->truncating = true;
    fetcher_pause(partition);
    if (log_may_be_compacted(log)) {
        PROBE(task->env, "repair-copies-all");
        log_give_up_all(task, log, log->start_offset);
    } else {
        PROBE(task->env, "repair-copies-from-the-hole");
        log_give_up_from_hole(task, log);
    }
    partition->is_outrun = partition->truncating = false;
    partition->leader_watermark = -1;
    fetcher_resume(partition);
    partition_apply_metadata(partition);
}

/* A replica that compaction has outrun lacks committed records, so it should be in no ISR or ELR.
 * But a damaged base offset looks like a gap too. */
static bool repair_may_cut(const struct partition *partition) {
    const struct image_partition *state = repair_state(partition);
    int32_t own_id = partition->replicas->config->node_id;
    bool is_electable = ids_contain(&state->isr, own_id) || ids_contain(&state->elr, own_id);
    bool needs_leave = (partition->log->is_damaged || is_electable) &&
                       !BUG(partition->replicas->env, "truncate-while-electable");
    return !needs_leave || (partition->is_lost && assignment_is_committed(partition));
}

/* True if the log was cut. */
static bool repair_rebuild(struct task *task, struct repair *repair) {
    struct partition *partition = repair->partition;
    if (!repair_may_cut(partition)) {
        if (!partition->is_lost && repair_try_leader(task, repair))
            assignment_set_lost(partition, true);
        return false;
    }
    /* Reading the leader's log takes time, in which the metadata may change. */
    if (!repair_try_leader(task, repair) || partition->truncating || partition->log->is_moving ||
        !repair_is_needed(partition) || !repair_may_cut(partition))
        return false;
    log_warn(task->env, PARTITION_FORMAT ": %s, so it is copied afresh from leader %d",
             PARTITION_ARG(partition),
             partition->log->is_damaged
                 ? "no replica has a patch for this one's damage"
                 : "this replica may have missed a tombstone or marker that compaction has removed",
             repair->donor_id);
    task->env->meters.replicas_copied++;
    repair_cut(task, partition);
    return true;
}

/* Deciding */

static void repair_explain(struct repair *repair, struct log_hole hole) {
    const struct partition *partition = repair->partition;
    if (repair->explained_offset == hole.offset) return;
    repair->explained_offset = hole.offset;
    PROBE(partition->replicas->env, "repair-has-no-good-copy");
    log_error(partition->replicas->env,
              PARTITION_FORMAT
              ": no other replica can supply the offsets from %" PRId64 " up to %" PRId64
              ", which are damaged at byte %" PRIu32 " of %s. The file is untouched, this replica "
              "takes no writes as leader, and it keeps asking. Start a broker that has a good "
              "copy, or stop this one and restore the file from a backup. To give up every record "
              "from there on instead, stop it, delete recovery-point-offset-checkpoint and start "
              "it again.",
              PARTITION_ARG(partition), hole.offset, hole.end_offset, hole.position, hole.path);
}

static bool state_has_successor(const struct replicas *replicas,
                                const struct image_partition *state) {
    FOR_EACH (id, state->replicas)
        if (state_could_elect(replicas, state, *id)) return true;
    return false;
}

/* True if the log was cut. */
static bool repair_round(struct task *task, struct repair *repair) {
    struct partition *partition = repair->partition;
    struct replicas *replicas = partition->replicas;
    struct findings findings = repair_patch(task, repair);
    const struct image_partition *state = repair_state(partition);
    if (state == NULL || !repair_is_needed(partition)) return false;
    bool leads = state->leader == replicas->config->node_id;
    if (leads) partition->is_outrun = false;

    struct log_hole hole;
    bool has_hole = log_first_hole(partition->log, &hole);
    if (has_hole && findings.start_offset > MAX(hole.offset, partition->log->start_offset)) {
        PROBE(task->env, "repair-finds-the-hole-deleted");
        log_give_up_before(task, partition->log, MIN(findings.start_offset, hole.end_offset));
        return false;
    }
    if (repair_follows(repair) && (findings.leader_is_unfit || partition->is_outrun))
        return repair_rebuild(task, repair);
    if (!has_hole) return false;

    partition->log->is_frozen = true;
    if (leads && findings.successor_is_unfit) {
        PROBE(task->env, "repair-steps-aside");
        assignment_set_lost(partition, true);
        return false;
    }
    if (!repair_follows(repair) && !state_has_successor(replicas, state))
        assignment_set_lost(partition, false);
    if (findings.all_answered ||
        env_now_ms(task->env) - repair->began_ms > replicas->config->replica_lag_time_max_ms)
        repair_explain(repair, hole);
    return false;
}

static void repair_run(struct task *task, void *argument) {
    struct partition *partition = argument;
    struct replicas *replicas = partition->replicas;
    struct repair repair = {.partition = partition,
                            .donor.fetch = repair_fetch,
                            .client = {.env = task->env, .client_id = "klamm-repair"},
                            .rpc.arena.env = task->env,
                            .began_ms = env_now_ms(task->env),
                            .explained_offset = -1};
    bool was_cut = false;
    for (int64_t wait_ms = 0; task_sleep(task, wait_ms) == STATUS_OK && !partition->retired;
         wait_ms = MIN(MAX(2 * wait_ms, BACKOFF_MIN_MS), BACKOFF_MAX_MS)) {
        /* One at a time, which bounds their memory and connections. */
        task_lock(task, &replicas->repairing);
        if (repair_is_needed(partition) && repair_round(task, &repair)) {
            was_cut = true;
            wait_ms = 0;
        }
        task_unlock(&replicas->repairing);
        rpc_release(&repair.rpc);
        rpc_client_close(&repair.client);
        /* Until it answers a later fetch, the leader may still hear of the end that we had. */
        bool leader_knows = !was_cut || partition->leader_watermark >= 0;
        if (!repair_is_needed(partition) && (leader_knows || !partition->is_lost)) break;
    }
    partition->is_being_repaired = false;
    if (!partition->retired && !task_is_cancelled(task)) {
        assignment_set_lost(partition, false);
        fetcher_resume(partition);
        partition_apply_metadata(partition);
    }
    partition_leave(partition);
}

void repair_check(struct partition *partition) {
    if (partition->is_being_repaired || !repair_is_needed(partition)) return;
    partition->is_being_repaired = true;
    partition_enter(partition);
    task_spawn(partition->replicas->env, &partition->replicas->tasks, repair_run, partition);
}
