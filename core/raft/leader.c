/* leader.c: how far each node has come, and from that what is committed. */
#include "protocol/messages/control_records.h"
#include "raft/quorum.h"

/* Observers are tracked only for DescribeQuorum, so one that is forgotten is served all the same.
 */
enum { OBSERVERS_MAX = 1024, OBSERVER_SILENCE_MAX_MS = 5 * 60 * 1000 };

static struct progress progress_unknown(int32_t id) {
    return (struct progress){
        .id = id, .end_offset = -1, .fetched_ms = -1, .caught_up_ms = -1, .leader_end_then = -1};
}

static void forget_observer(struct raft *raft, struct progress *observer) {
    list_remove(&observer->link);
    map_remove(&raft->leadership.observers, BYTES_OF(observer->id));
    memory_free(raft->env, observer);
}

void leader_forget_observers(struct raft *raft) {
    LIST_FOR_EACH (struct progress, observer, &raft->leadership.observers_by_age, link)
        forget_observer(raft, observer);
    map_free(&raft->leadership.observers);
}

void leader_expire_observers(struct raft *raft) {
    struct list *by_age = &raft->leadership.observers_by_age;
    int64_t oldest_ms = env_now_ms(raft->env) - OBSERVER_SILENCE_MAX_MS;
    LIST_FOR_EACH (struct progress, observer, by_age, link) {
        if (by_age->count <= OBSERVERS_MAX && observer->fetched_ms >= oldest_ms) break;
        forget_observer(raft, observer);
    }
}

static struct progress *touch_observer(struct raft *raft, int32_t id) {
    struct leadership *leadership = &raft->leadership;
    struct progress *observer = map_get(&leadership->observers, BYTES_OF(id));
    if (observer == NULL) {
        observer = MEMORY_NEW(raft->env, struct progress);
        *observer = progress_unknown(id);
        map_put(&leadership->observers, BYTES_OF(id), observer);
    }
    list_remove(&observer->link);
    list_push(&leadership->observers_by_age, &observer->link);
    return observer;
}

void leader_append(struct raft *raft, const struct writer *batch_writer) {
    struct buffer *buffer = buffer_create(raft->env, batch_writer->size);
    memcpy(buffer->data, batch_writer->data, batch_writer->size);
    struct bytes rest = bytes_make(buffer->data, batch_writer->size);
    struct batch batch;
    enum status status = batch_next(&rest, &batch);
    assert(status == STATUS_OK && rest.size == 0);

    struct log_appended appended;
    enum kafka_error error =
        log_append_as_leader(raft->history.log, buffer, &batch, raft_epoch(raft), &appended);
    buffer_unref(buffer);
    if (error != KAFKA_NONE)
        env_fail(raft->env,
                 "%s: the metadata log refused a batch with error %d. Check the disk and start "
                 "the node again.",
                 raft->history.directory.text, (int)error);
}

static void append_leader_change(struct raft *raft) {
    struct arena arena = {.env = raft->env};
    struct leader_change_message message = leader_change_message_default();
    message.leader_id = raft->config->node_id;
    for (size_t i = 0; i < raft->config->voters.count; i++) {
        const struct election_voter *voter = &raft->election.voters[i];
        leader_change_message_voter_add(&arena, &message.voters)->voter_id = voter->id;
        if (voter->granted)
            leader_change_message_voter_add(&arena, &message.granting_voters)->voter_id = voter->id;
    }
    struct writer batch = {.env = raft->env};
    control_batch_write(&batch, 0, raft_epoch(raft), &leader_change_message_schema, &message);
    leader_append(raft, &batch);
    writer_free(&batch);
    arena_free(&arena);
}

void leader_begin(struct raft *raft) {
    leader_forget_observers(raft);
    for (size_t i = 0; i < raft->config->voters.count; i++)
        raft->leadership.voters[i] = progress_unknown(raft->config->voters.items[i].id);
    raft->leadership.epoch_start_offset = raft_end_offset(raft);
    log_start_epoch(raft->history.log, raft_epoch(raft));
    append_leader_change(raft);
}

void leader_advance(struct raft *raft) {
    int64_t ends[CONFIG_VOTERS_MAX] = {0};
    for (size_t i = 0; i < raft->config->voters.count; i++) {
        const struct progress *voter = &raft->leadership.voters[i];
        bool own = voter->id == raft->config->node_id;
        ends[i] = own ? raft->history.log->synced_end : voter->end_offset;
    }
    /* A record of an earlier epoch can be on a majority and still be overwritten, by a voter whose
     * log ends in a later one. A record of our epoch on a majority bars every such voter. */
    int64_t replicated = election_majority_value(&raft->election, ends);
    if (replicated > raft->leadership.epoch_start_offset) raft_commit(raft, replicated);
}

int64_t leader_high_watermark(const struct raft *raft) {
    return raft->high_watermark > raft->leadership.epoch_start_offset ? raft->high_watermark : -1;
}

static void progress_update(struct progress *progress, int64_t end_offset, int64_t leader_end,
                            int64_t now_ms) {
    if (end_offset >= leader_end) {
        progress->caught_up_ms = now_ms;
    } else if (end_offset >= 0 && end_offset >= progress->leader_end_then) {
        progress->caught_up_ms = MAX(progress->caught_up_ms, progress->fetched_ms);
    }
    if (end_offset >= 0) progress->end_offset = end_offset;
    progress->fetched_ms = now_ms;
    progress->leader_end_then = leader_end;
}

void leader_on_fetch(struct raft *raft, int32_t id, struct uuid directory_id, int64_t end_offset) {
    if (id < 0 || id == raft->config->node_id) return;
    const struct voter *voter = config_voter(raft->config, id);
    struct progress *progress = voter != NULL
                                    ? &raft->leadership.voters[raft_voter_index(raft, voter)]
                                    : touch_observer(raft, id);
    progress->directory_id = directory_id;
    progress_update(progress, end_offset, raft->history.log->written_end, env_now_ms(raft->env));
    if (voter == NULL) {
        leader_expire_observers(raft);
        return;
    }
    /* A leader that cannot write lets its term run out, so that another can lead. */
    if (!log_is_full(raft->history.log))
        raft_step(raft, (struct election_event){.kind = EVENT_FETCHED_BY, .from = id});
    leader_advance(raft);
}
