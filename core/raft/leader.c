/* leader.c: how far each node has come, and from that what is committed. */
#include "base/probe.h"
#include "protocol/messages/control_records.h"
#include "raft/quorum.h"

/* Observers are tracked only for DescribeQuorum, so one that is forgotten is served all the same.
 */
enum { OBSERVERS_MAX = 1024, OBSERVER_SILENCE_MAX_MS = 5 * 60 * 1000 };

struct observer_key {
    int32_t id;
    struct uuid directory_id;
};

static struct progress progress_unknown(int32_t id, struct uuid directory_id) {
    return (struct progress){.id = id,
                             .directory_id = directory_id,
                             .end_offset = -1,
                             .fetched_ms = -1,
                             .caught_up_ms = -1,
                             .leader_end_then = -1};
}

static void forget_observer(struct raft *raft, struct progress *observer) {
    list_remove(&observer->link);
    struct observer_key key = {observer->id, observer->directory_id};
    map_remove(&raft->leadership.observers, BYTES_OF(key));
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

static struct progress *find_observer(const struct raft *raft, struct observer_key key) {
    return map_get(&raft->leadership.observers, BYTES_OF(key));
}

static struct progress *touch_observer(struct raft *raft, struct observer_key key) {
    struct leadership *leadership = &raft->leadership;
    struct progress *observer = find_observer(raft, key);
    if (observer == NULL) {
        observer = MEMORY_NEW(raft->env, struct progress);
        *observer = progress_unknown(key.id, key.directory_id);
        map_put(&leadership->observers, BYTES_OF(key), observer);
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

const struct progress *leader_progress(const struct raft *raft, int32_t id,
                                       struct uuid directory_id) {
    const struct leadership *leadership = &raft->leadership;
    for (size_t i = 0; i < leadership->voter_count; i++) {
        const struct progress *voter = &leadership->voters[i];
        if (voter->id == id &&
            (uuid_is_zero(directory_id) || uuid_equal(voter->directory_id, directory_id)))
            return voter;
    }
    return find_observer(raft, (struct observer_key){id, directory_id});
}

/* Gives each voter its place, with what is known of it as a voter or as an observer. */
static void seat_voters(struct raft *raft) {
    struct progress seats[CONFIG_VOTERS_MAX];
    size_t count = 0;
    FOR_EACH (voter, raft_voters(raft)->voters) {
        struct observer_key key = {voter->voter_id, voter->voter_directory_id};
        const struct progress *known = leader_progress(raft, key.id, key.directory_id);
        seats[count] = known != NULL ? *known : progress_unknown(key.id, key.directory_id);
        seats[count++].link = (struct list_link){0};
        if (find_observer(raft, key) != NULL) forget_observer(raft, find_observer(raft, key));
    }
    memcpy(raft->leadership.voters, seats, count * sizeof *seats);
    raft->leadership.voter_count = count;
}

/* As control_batch_write takes them. */
static void append_control(struct raft *raft, const struct schema *schema, const void *message,
                           const struct voters_record *voters) {
    struct writer batch = {.env = raft->env};
    int64_t offset = raft_end_offset(raft);
    control_batch_write(&batch, offset, raft_epoch(raft), schema, message, voters);
    leader_append(raft, &batch);
    enum status status = roster_read(&raft->roster, writer_bytes(&batch), &offset);
    assert(status == STATUS_OK);
    writer_free(&batch);
    seat_voters(raft);
}

void leader_append_voters(struct raft *raft, struct voters_record_voter_array voters) {
    append_control(raft, NULL, NULL, &(struct voters_record){.voters = voters});
    PROBE(raft->env, "raft-voters-appended");
    members_adopt(raft);
    signal_raise(&raft->round_ended); /* The duties start afresh, for these voters. */
    if (raft_leads(raft)) leader_advance(raft);
}

/* The first leader of a dynamic quorum copies the seed's voters into the log, and any leader
 * corrects its own address. Neither changes who votes. */
static void append_leader_change(struct raft *raft) {
    struct arena arena = {.env = raft->env};
    struct leader_change_message message = leader_change_message_default();
    message.leader_id = raft->config->node_id;
    for (size_t i = 0; i < raft->election.electorate.count; i++) {
        int32_t id = raft->election.electorate.ids[i];
        leader_change_message_voter_add(&arena, &message.voters)->voter_id = id;
        if (raft->election.voters[i].granted)
            leader_change_message_voter_add(&arena, &message.granting_voters)->voter_id = id;
    }

    const struct voter_set *set = raft_voters(raft);
    struct voters_record record = {.voters = set->voters};
    bool has_moved = members_misdescribe_self(raft);
    if (has_moved) record.voters = voters_with(&arena, set, members_describe_self(raft, &arena));
    bool lists_voters = has_moved || (set->is_dynamic && set->from == 0);
    append_control(raft, &leader_change_message_schema, &message, lists_voters ? &record : NULL);
    arena_free(&arena);
}

void leader_begin(struct raft *raft) {
    leader_forget_observers(raft);
    raft->leadership.voter_count = 0;
    voter_set_free(&raft->leadership.announced);
    raft->has_joined = true;
    raft->leadership.epoch_start_offset = raft_end_offset(raft);
    log_start_epoch(raft->history.log, raft_epoch(raft));
    append_leader_change(raft);
}

void leader_advance(struct raft *raft) {
    int64_t ends[CONFIG_VOTERS_MAX] = {0};
    for (size_t i = 0; i < raft->leadership.voter_count; i++) {
        const struct progress *voter = &raft->leadership.voters[i];
        bool own = voter->id == raft->config->node_id && raft->election.electorate.is_member;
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
    const struct voters_record_voter *voter = members_find(raft, id, directory_id);
    struct progress *progress =
        voter != NULL ? &raft->leadership.voters[voter - raft_voters(raft)->voters.items]
                      : touch_observer(raft, (struct observer_key){id, directory_id});
    progress->directory_id = directory_id;
    progress_update(progress, end_offset, raft->history.log->written_end, env_now_ms(raft->env));
    if (voter == NULL) {
        leader_expire_observers(raft);
        if (raft->is_reconfiguring) signal_raise(&raft->changed);
        return;
    }
    /* A leader that cannot write lets its term run out, so that another can lead. */
    if (!log_is_full(raft->history.log))
        raft_step(raft, (struct election_event){.kind = EVENT_FETCHED_BY, .from = id});
    leader_advance(raft);
}
