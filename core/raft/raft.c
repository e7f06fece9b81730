#include "base/probe.h"
#include "raft/ballot_file.h"
#include "raft/quorum.h"
#include "record/builder.h"

int32_t raft_leader(const struct raft *raft) {
    return election_leader(&raft->election);
}

int32_t raft_epoch(const struct raft *raft) {
    return raft->election.ballot.epoch;
}

int64_t raft_end_offset(const struct raft *raft) {
    return raft->history.log->assigned_end;
}

void raft_commit(struct raft *raft, int64_t offset) {
    if (offset <= raft->high_watermark) return;
    raft->high_watermark = offset;
    signal_raise(&raft->changed);
    if (raft->roster.sets.count > 1) members_review(raft);
}

void raft_tell_leader(struct raft *raft) {
    int32_t leader_id = raft_leader(raft);
    if (raft_leads(raft) && raft->applied.offset <= raft->leadership.epoch_start_offset)
        leader_id = NO_NODE;
    if (leader_id == raft->told_leader_id && raft_epoch(raft) == raft->told_epoch) return;
    raft->told_leader_id = leader_id;
    raft->told_epoch = raft_epoch(raft);
    raft->listener.leader_changed(raft->listener.context, leader_id, raft->told_epoch);
}

bool raft_has_caught_up(const struct raft *raft) {
    if (raft_leads(raft)) return raft->applied.offset > raft->leadership.epoch_start_offset;
    return raft->first_heard_watermark > 0 && raft->applied.offset >= raft->first_heard_watermark;
}

bool raft_append(struct raft *raft, int32_t epoch, const struct bytes *records, size_t count) {
    assert(count > 0);
    if (raft->tasks.cancelled || !raft_leads(raft) || raft_epoch(raft) != epoch) return false;
    if (raft->told_leader_id != raft->config->node_id) return false;

    struct writer writer = {.env = raft->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, batch_fields_default());
    /* Kafka stops at a metadata batch whose records differ in their timestamps. */
    int64_t timestamp = env_wall_ms(raft->env);
    for (size_t i = 0; i < count && writer.size <= RAFT_BATCH_SIZE_MAX; i++)
        batch_builder_add(&builder, timestamp, (struct bytes){0}, records[i]);
    bool fits = writer.size <= RAFT_BATCH_SIZE_MAX;
    if (fits) {
        batch_builder_finish(&builder);
        leader_append(raft, &writer);
    }
    writer_free(&writer);
    return fits;
}

static void raft_on_log_progress(void *owner) {
    struct raft *raft = owner;
    if (raft_leads(raft)) leader_advance(raft);
    signal_raise(&raft->changed);
}

/* The election */

bool raft_save(struct task *task, struct raft *raft) {
    task_lock(task, &raft->saving);
    struct ballot ballot = raft->election.ballot;
    if (ballot.voted_id == raft->config->node_id && raft_voters(raft)->is_dynamic)
        ballot.voted_directory_id = raft->directory_id;
    bool saved = memcmp(&ballot, &raft->saved, sizeof ballot) == 0 ||
                 ballot_file_write(task, raft->history.directory.text, raft_voters(raft), ballot);
    if (saved) raft->saved = ballot;
    task_unlock(&raft->saving);
    return saved;
}

static const char *event_text(enum role former, enum election_event_kind kind) {
    switch (kind) {
    case EVENT_TIMEOUT:
        if (former == ROLE_LEADER) return "a majority has stopped fetching";
        return former == ROLE_FOLLOWER ? "the leader does not answer" : "nobody leads";
    case EVENT_RETIRE: return "shutting down";
    case EVENT_VOTERS_CHANGED: return "the voters have changed";
    case EVENT_GRANTED: return "a majority agrees";
    case EVENT_EPOCH_ENDED: return "the leader has resigned";
    case EVENT_PRE_VOTE_ASKED:
    case EVENT_VOTE_ASKED: return "another voter stands for election";
    default: return "told by a voter";
    }
}

static void raft_log_role(struct raft *raft, enum role former, const char *cause) {
    static const char names[][12] = {
        [ROLE_UNATTACHED] = "unattached", [ROLE_PROSPECTIVE] = "prospective",
        [ROLE_CANDIDATE] = "candidate",   [ROLE_LEADER] = "leader",
        [ROLE_RESIGNED] = "resigned",     [ROLE_FOLLOWER] = "follower",
    };
    enum role role = raft->election.role;
    enum log_level level = role == former && role != ROLE_FOLLOWER ? LOG_DEBUG : LOG_INFO;
    if (role == ROLE_FOLLOWER) {
        LOG_AT(raft->env, level, "quorum: follower of node %" PRId32 " in epoch %" PRId32 ": %s",
               raft_leader(raft), raft_epoch(raft), cause);
    } else {
        LOG_AT(raft->env, level, "quorum: %s in epoch %" PRId32 ": %s", names[role],
               raft_epoch(raft), cause);
    }
}

static void raft_on_deadline(struct timer *timer) {
    struct raft *raft = CONTAINER_OF(timer, struct raft, deadline);
    if (raft_leads(raft)) PROBE(raft->env, "raft-leader-cut-off");
    raft_step(raft, (struct election_event){.kind = EVENT_TIMEOUT});
}

static void raft_set_deadline(struct raft *raft) {
    int64_t deadline_ms = raft->election.deadline_ms;
    timer_stop(&raft->deadline);
    if (deadline_ms != FOREVER && !(raft_leads(raft) && BUG(raft->env, "leader-never-resigns")))
        timer_start(raft->env, &raft->deadline, deadline_ms - env_now_ms(raft->env),
                    raft_on_deadline);
}

bool raft_step(struct raft *raft, struct election_event event) {
    if (raft->tasks.cancelled || raft->is_mending) return false;
    event.now_ms = env_now_ms(raft->env);
    event.random = raft->env->io->random(raft->env->io);
    enum role former = raft->election.role;
    uint64_t round = raft->election.round;
    bool granted = election_step(&raft->election, &event);
    raft_set_deadline(raft);
    if (granted && event.kind == EVENT_VOTE_ASKED) PROBE(raft->env, "raft-vote-granted");
    if (raft->election.round == round) return granted;

    raft_log_role(raft, former, event_text(former, event.kind));
    task_group_cancel(&raft->duties);
    if (raft->election.role == ROLE_CANDIDATE) PROBE(raft->env, "raft-candidate");
    if (raft_leads(raft)) PROBE(raft->env, "raft-elected");
    if (raft_leads(raft)) leader_begin(raft);
    signal_raise(&raft->round_ended);
    signal_raise(&raft->changed);
    raft_tell_leader(raft);
    return granted;
}

/* One duty for each other voter, and one for each other address in the settings. Either may be
 * NULL. */
static void raft_spawn_for_peers(struct raft *raft, peer_duty_fn *for_voter,
                                 peer_duty_fn *for_other) {
    struct contact_array contacts = members_contacts(raft);
    FOR_EACH (contact, contacts) {
        peer_duty_fn *duty = contact->id >= 0 ? for_voter : for_other;
        if (duty != NULL) peer_spawn(raft, contact, duty);
    }
    ARRAY_FREE(raft->env, contacts);
}

static void raft_start_following(struct raft *raft) {
    struct contact leader;
    /* One that cannot be found is soon given up on, like one that does not answer. */
    if (!raft_locate(raft, raft_leader(raft), NULL, &leader)) return;
    peer_spawn(raft, &leader, follower_follow);
    if (raft->config->is_controller) peer_spawn(raft, &leader, enlist_run);
}

static void raft_start_duties(struct raft *raft) {
    const struct config *config = raft->config;
    bool stands = raft->election.electorate.stands;
    switch (raft->election.role) {
    case ROLE_UNATTACHED:
        /* A voter is sought out by the leader, or finds it by asking for pre-votes. */
        if (!stands) raft_spawn_for_peers(raft, follower_search, follower_search);
        break;
    case ROLE_PROSPECTIVE:
    case ROLE_CANDIDATE:
        raft_spawn_for_peers(raft, campaign_canvass, campaign_canvass_stranger);
        if (raft->election.role == ROLE_PROSPECTIVE && BUG(raft->env, "no-pre-vote"))
            for (size_t i = 0; i < CONFIG_VOTERS_MAX; i++) raft->election.voters[i].granted = true;
        /* Our own vote counts only now that it is durable. */
        raft_step(raft, (struct election_event){.kind = EVENT_GRANTED, .from = config->node_id});
        break;
    case ROLE_LEADER: raft_spawn_for_peers(raft, campaign_begin_epoch, NULL); break;
    case ROLE_RESIGNED:
        raft_spawn_for_peers(raft, campaign_end_epoch, NULL);
        if (!stands) raft_spawn_for_peers(raft, follower_search, NULL);
        break;
    case ROLE_FOLLOWER: raft_start_following(raft); break;
    }
}

static void raft_run_rounds(struct task *task, void *argument) {
    struct raft *raft = argument;
    task->lane = IO_LANE_METADATA;
    if (!task_is_cancelled(task)) raft_tell_leader(raft);
    while (!task_is_cancelled(task)) {
        uint64_t round = raft->election.round;
        task_group_stop(task, &raft->duties);
        if (!raft_save(task, raft) || task_is_cancelled(task)) return;
        if (raft->election.round == round) raft_start_duties(raft);
        if (raft->election.round == round) signal_wait(task, &raft->round_ended, FOREVER);
    }
}

void raft_resign(struct task *task, struct raft *raft) {
    raft_step(raft, (struct election_event){.kind = EVENT_RETIRE});
    if (raft->election.role != ROLE_RESIGNED) return;

    /* The successor may need our vote. */
    int64_t deadline_ms =
        env_now_ms(raft->env) + raft->config->controller_quorum_election_timeout_ms;
    while (raft_leader(raft) == NO_NODE &&
           signal_wait(task, &raft->changed, deadline_ms - env_now_ms(raft->env)) == STATUS_OK) {
    }
}

/* Opening and closing */

static void raft_init_election(struct raft *raft) {
    /* A log ahead of the ballot means that the file was lost, and with it perhaps a vote. */
    struct ballot ballot = raft->saved;
    int32_t log_epoch = history_end(&raft->history).epoch;
    if (log_epoch > ballot.epoch)
        ballot = (struct ballot){log_epoch, NO_NODE, raft->config->node_id};
    uint64_t random = raft->env->io->random(raft->env->io);
    raft->high_watermark = history_sound_snapshot(&raft->history).offset;
    struct electorate electorate = members_electorate(raft);
    election_init(&raft->election, raft->config, &electorate, ballot, env_now_ms(raft->env),
                  random);
}

static bool raft_load(struct task *task, struct raft *raft) {
    if (!history_open(task, raft->config, &raft->history)) return false;
    if (!ballot_file_read(task, raft->history.directory.text, &raft->saved)) return false;
    if (!members_load(task, raft)) return false;
    raft->is_mending = !history_is_whole(&raft->history);
    raft_init_election(raft);
    return !task_is_cancelled(task);
}

void raft_take_part(struct raft *raft) {
    if (raft->is_mending) raft_init_election(raft);
    raft->is_mending = false;
    raft_set_deadline(raft);
    task_spawn(raft->env, &raft->tasks, raft_run_rounds, raft);
    task_spawn(raft->env, &raft->tasks, apply_run, raft);
    task_spawn(raft->env, &raft->tasks, apply_keep_snapshots, raft);
}

struct raft *raft_open(struct task *task, const struct config *config, const char *cluster_id,
                       struct uuid directory_id, const struct raft_listener *listener) {
    struct raft *raft = MEMORY_NEW(task->env, struct raft);
    raft->env = raft->leadership.observers.env = raft->roster.env = task->env;
    raft->leadership.announced.arena.env = task->env;
    raft->heard_leader.id = NO_NODE;
    raft->config = config;
    raft->cluster_id = cluster_id;
    raft->directory_id = directory_id;
    raft->listener = *listener;
    raft->told_leader_id = NO_NODE;

    enum io_lane lane = task->lane;
    task->lane = IO_LANE_METADATA;
    bool loaded = raft_load(task, raft);
    task->lane = lane;
    if (!loaded) {
        raft_close(task, raft);
        return NULL;
    }

    raft->history.log->owner = raft;
    raft->history.log->on_progress = raft_on_log_progress;
    if (!raft->is_mending) raft_take_part(raft);
    task_spawn(raft->env, &raft->tasks, mend_run, raft);
    return raft;
}

void raft_close(struct task *task, struct raft *raft) {
    timer_stop(&raft->deadline);
    task_group_cancel(&raft->tasks);
    task_group_cancel(&raft->duties);
    task_group_join(task, &raft->tasks);
    task_group_join(task, &raft->duties);

    enum io_lane lane = task->lane;
    task->lane = IO_LANE_METADATA;
    history_close(task, &raft->history);
    task->lane = lane;
    leader_forget_observers(raft);
    voter_set_free(&raft->leadership.announced);
    roster_free(&raft->roster);
    memory_free(raft->env, raft);
}
