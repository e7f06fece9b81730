/* members.c: who the voters are, whether this node is one of them, and where each is found. */
#include "base/probe.h"
#include "log/damage.h"
#include "raft/quorum.h"
#include "raft/seed.h"

/* Holds a snapshot's header and the largest Voters record that is sound. */
enum { SNAPSHOT_HEAD_SIZE = 512 * KIB };

/* Who votes */

static const struct voters_record_voter *find_in(const struct raft *raft,
                                                 const struct voter_set *set, int32_t id,
                                                 struct uuid directory_id) {
    const struct voters_record_voter *voter = voter_set_find(set, id);
    if (voter == NULL || uuid_is_zero(voter->voter_directory_id) ||
        BUG(raft->env, "wiped-voter-votes"))
        return voter;
    return uuid_equal(voter->voter_directory_id, directory_id) ? voter : NULL;
}

const struct voters_record_voter *members_find(const struct raft *raft, int32_t id,
                                               struct uuid directory_id) {
    return find_in(raft, raft_voters(raft), id, directory_id);
}

static bool is_listed_in(const struct raft *raft, const struct voter_set *set) {
    return raft->config->is_controller &&
           find_in(raft, set, raft->config->node_id, raft->directory_id) != NULL;
}

bool members_are_static(const struct raft *raft) {
    return !raft_voters(raft)->is_dynamic && raft_voters(raft)->voters.count > 0;
}

int16_t raft_version(const struct raft *raft) {
    return raft_voters(raft)->is_dynamic ? RAFT_VERSION_DYNAMIC : RAFT_VERSION_STATIC;
}

int32_t raft_voter_id(const struct raft *raft, size_t number) {
    const struct voter_set *set = raft_voters(raft);
    return number < set->voters.count ? set->voters.items[number].voter_id : NO_NODE;
}

struct electorate members_electorate(const struct raft *raft) {
    struct electorate electorate = {.is_member = is_listed_in(raft, raft_voters(raft))};
    FOR_EACH (voter, raft_voters(raft)->voters)
        electorate.ids[electorate.count++] = voter->voter_id;

    /* Until its removal is committed, a voter may have the only log that can win: the others may
     * still need its vote, and it gives none to a shorter log. A leader first answers the request.
     */
    electorate.stands = raft_leads(raft) && raft->is_reconfiguring;
    for (size_t i = raft->roster.sets.count; i-- > 0;) {
        const struct voter_set *set = &raft->roster.sets.items[i];
        electorate.stands |= is_listed_in(raft, set);
        if (set->from <= raft->high_watermark || BUG(raft->env, "removed-voter-never-stands"))
            break;
    }
    return electorate;
}

void members_review(struct raft *raft) {
    const struct electorate *known = &raft->election.electorate;
    struct electorate electorate = members_electorate(raft);
    if (electorate.is_member == known->is_member && electorate.stands == known->stands &&
        electorate.count == known->count &&
        memcmp(electorate.ids, known->ids, sizeof known->ids) == 0)
        return;
    raft_step(raft, (struct election_event){EVENT_VOTERS_CHANGED, .electorate = &electorate});
}

static void members_log(struct raft *raft) {
    if (!raft_voters(raft)->is_dynamic) return;
    struct writer text = {.env = raft->env};
    FOR_EACH (voter, raft_voters(raft)->voters)
        write_text(&text, "%s%" PRId32 " (%s) at %.*s:%d", text.size > 0 ? ", " : "",
                   voter->voter_id, uuid_format(voter->voter_directory_id).text,
                   BYTES_ARG(voter->endpoints.items[0].host), voter->endpoints.items[0].port);
    log_info(raft->env, "quorum: this node %s, and the voters are %s",
             is_listed_in(raft, raft_voters(raft)) ? "votes" : "observes", (const char *)text.data);
    writer_free(&text);
}

void members_adopt(struct raft *raft) {
    members_log(raft);
    members_review(raft);
}

/* This node */

struct voters_record_voter members_describe_self(const struct raft *raft, struct arena *arena) {
    return seed_describe(raft->config, raft->directory_id, arena);
}

bool members_misdescribe_self(const struct raft *raft) {
    const struct voter_set *set = raft_voters(raft);
    if (!set->is_dynamic || !is_listed_in(raft, set)) return false;
    struct arena arena = {.env = raft->env};
    struct voters_record_voter self = members_describe_self(raft, &arena);
    bool differs = voter_is_sound(&self) && !voter_equal(&self, voter_set_find(set, self.voter_id));
    arena_free(&arena);
    return differs;
}

/* Where they are */

static struct contact contact_make(int32_t id, struct bytes host, uint16_t port) {
    struct contact contact = {.id = id, .port = port};
    if (host.size > 0) memcpy(contact.host, host.data, MIN(host.size, sizeof contact.host - 1));
    return contact;
}

struct contact members_contact_of(const struct raft *raft, const struct voters_record_voter *voter,
                                  const char *listener) {
    const struct voters_record_endpoint *endpoint = voter_endpoint(voter, listener);
    if (endpoint == NULL)
        endpoint = voter_endpoint(voter, raft->config->controller_listener_names.items[0]);
    if (endpoint == NULL) endpoint = &voter->endpoints.items[0];
    struct contact contact = contact_make(voter->voter_id, endpoint->host, endpoint->port);
    contact.directory_id = voter->voter_directory_id;
    return contact;
}

void members_note_leader(struct raft *raft, int32_t epoch, int32_t id, struct bytes host,
                         int32_t port) {
    if (epoch < raft_epoch(raft) || id < 0 || !voter_host_is_sound(host) || port <= 0 ||
        port > UINT16_MAX)
        return;
    raft->heard_leader = contact_make(id, host, (uint16_t)port);
    raft->heard_epoch = epoch;
}

static bool locate_self(const struct raft *raft, const char *listener, struct contact *contact) {
    const struct endpoint_array *endpoints = &raft->config->controller_endpoints;
    FOR_EACH (own, *endpoints)
        if (own == endpoints->items || (listener != NULL && strcmp(own->name, listener) == 0))
            *contact = contact_make(raft->config->node_id, bytes_of_string(own->host), own->port);
    return endpoints->count > 0;
}

/* What a leader says of itself is newer than any record that we have. The settings of a static
 * quorum are the operator's word, though, unless they also name bootstrap servers. */
bool raft_locate(const struct raft *raft, int32_t id, const char *listener,
                 struct contact *contact) {
    const struct voter_set *set = raft_voters(raft);
    const struct voters_record_voter *voter = voter_set_find(set, id);
    bool is_listed = id == raft->config->node_id && is_listed_in(raft, set);
    bool is_self = is_listed || (id == raft->config->node_id && raft_leads(raft));
    if (set->is_dynamic && is_self) return locate_self(raft, listener, contact);

    bool wants_another = listener != NULL && voter != NULL &&
                         voter_endpoint(voter, listener) != NULL &&
                         strcmp(listener, raft->config->controller_listener_names.items[0]) != 0;
    bool may_move = set->is_dynamic || raft->config->bootstrap_servers.count > 0;
    bool is_heard = id >= 0 && id == raft->heard_leader.id && raft->heard_epoch >= raft_epoch(raft);
    if (is_heard && (voter == NULL || (may_move && !wants_another))) {
        *contact = raft->heard_leader;
    } else if (voter != NULL) {
        *contact = members_contact_of(raft, voter, listener);
    }
    return is_heard || voter != NULL;
}

static void contacts_add_address(const struct raft *raft, struct contact_array *contacts,
                                 const struct voter *configured) {
    FOR_EACH (own, raft->config->controller_endpoints)
        if (own->port == configured->port && strcmp(own->host, configured->host) == 0) return;
    FOR_EACH (known, *contacts)
        if (known->port == configured->port && strcmp(known->host, configured->host) == 0) return;
    int32_t id = -2 - (int32_t)contacts->count;
    *ARRAY_PUSH(raft->env, *contacts) =
        contact_make(id, bytes_of_string(configured->host), configured->port);
}

struct contact_array members_contacts(const struct raft *raft) {
    const struct config *config = raft->config;
    struct contact_array contacts = {0};
    FOR_EACH (voter, raft_voters(raft)->voters) {
        if (voter->voter_id == config->node_id) continue;
        struct contact *contact = ARRAY_PUSH(raft->env, contacts);
        raft_locate(raft, voter->voter_id, NULL, contact);
        contact->directory_id = voter->voter_directory_id;
    }
    if (config->has_implied_voter) return contacts;
    FOR_EACH (server, config->bootstrap_servers) contacts_add_address(raft, &contacts, server);
    FOR_EACH (voter, config->voters)
        if (voter->id != config->node_id) contacts_add_address(raft, &contacts, voter);
    return contacts;
}

/* Loading */

static enum status read_base(struct task *task, struct raft *raft, struct log_end id,
                             struct writer *contents) {
    struct history *history = &raft->history;
    if (id.offset > 0) {
        size_t size = MIN(history_find_snapshot(history, id)->size, (uint64_t)SNAPSHOT_HEAD_SIZE);
        return history_read_snapshot(task, history, id, 0, size, contents);
    }
    if (!history->has_seed) return STATUS_OK;
    enum status status = fs_read_file(task, snapshot_path(history->directory.text, id).text,
                                      SNAPSHOT_SIZE_MAX, contents);
    return status != STATUS_OK || snapshot_is_sound(writer_bytes(contents)) ? status
                                                                            : STATUS_MALFORMED;
}

/* After an error the roster has the static voters. */
static enum status load_base(struct task *task, struct raft *raft, struct log_end id) {
    struct writer contents = {.env = raft->env};
    struct voter_set base;
    enum status status = read_base(task, raft, id, &contents);
    if (status == STATUS_OK)
        status = voter_set_of_snapshot(raft->env, raft->config, writer_bytes(&contents), &base);
    if (status != STATUS_OK)
        voter_set_of_snapshot(raft->env, raft->config, (struct bytes){0}, &base);
    writer_free(&contents);
    roster_free(&raft->roster);
    roster_rebase(&raft->roster, base, id.offset);
    return status;
}

static enum status load_log(struct task *task, struct raft *raft, int64_t offset) {
    const struct log *log = raft->history.log;
    enum status status = STATUS_OK;
    offset = MAX(offset, log->start_offset);
    while (status == STATUS_OK && offset < log->written_end && !task_is_cancelled(task)) {
        struct writer batches = {.env = raft->env};
        int64_t began = offset;
        history_read_log(task, &raft->history, offset, log->written_end, RAFT_FETCH_SIZE, &batches);
        status = roster_read(&raft->roster, writer_bytes(&batches), &offset);
        writer_free(&batches);
        if (status != STATUS_OK || offset > began) continue;

        /* The voters beyond a hole are the likeliest to be able to fill it. */
        struct log_hole hole;
        if (!log_first_hole(log, &hole) || hole.end_offset <= offset) return STATUS_MALFORMED;
        offset = hole.end_offset;
    }
    return status;
}

bool members_load(struct task *task, struct raft *raft) {
    struct history *history = &raft->history;
    struct log_end id = history_sound_snapshot(history);
    enum status base = load_base(task, raft, id);
    enum status status =
        BUG(raft->env, "voters-forgotten-at-restart") ? STATUS_OK : load_log(task, raft, id.offset);
    /* A node can do without its seed if the log has the voters, or if others can send them. */
    const struct config *config = raft->config;
    bool can_ask = config->bootstrap_servers.count > 0 && !config->has_implied_voter;
    if (status == STATUS_OK && (id.offset > 0 || (raft->roster.sets.count == 1 && !can_ask)))
        status = base;
    if (status == STATUS_OK && base != STATUS_OK)
        log_warn(raft->env, "%s: cannot read the first voters: %s. Going by the log instead.",
                 snapshot_path(history->directory.text, id).text, status_text(base));
    if (status == STATUS_MALFORMED && history_is_whole(history)) {
        log_scrub(task, history->log, &(struct scrub_pace){0});
        history_check_snapshots(task, history, true);
    }
    /* Damage is repaired, and then this runs again. */
    if (status == STATUS_OK || !history_is_whole(history) || task_is_cancelled(task)) {
        members_log(raft);
        return true;
    }
    env_fail(raft->env,
             "%s: cannot read the quorum's voters from %s: %s. The files are untouched. Check the "
             "disk, and that no later version has written them.",
             history->directory.text, status == base ? snapshot_path(".", id).text + 2 : "the log",
             status_text(status));
    return false;
}
