#include "sim/quorum.h"

#include <stdlib.h>

#include "protocol/messages/control_records.h"
#include "raft/ballot_file.h"
#include "record/builder.h"
#include "sim/cluster_view.h"
#include "sim/run.h"
#include "sim/words.h"

#define LOG_NAME "__cluster_metadata-0"

static int count_of(host_set hosts) {
    return __builtin_popcountll(hosts);
}

/* Setting up */

static bool plan_has_rot(const struct plan *plan) {
    FOR_EACH (fault, plan->faults)
        if (fault_types[fault->kind] == &fault_rot) return true;
    return false;
}

/* A steward's quorum starts in any way: static, with one voter, or with some or all. */
void quorum_init(struct run *run) {
    const struct scenario *scenario = run->scenario;
    struct voter_keys *seed = &run->quorum.seed;
    struct rng rng = rng_make(run->options.seed, "quorum");
    uint64_t way = scenario->quorum == QUORUM_STEWARDED ? rng_below(&rng, 4) : 0;
    seed->is_dynamic = scenario->quorum == QUORUM_DYNAMIC || way > 0;
    for (int32_t id = 1; id <= (int32_t)scenario->nodes.count; id++) {
        bool is_left_out = seed->nodes != 0 && (way == 1 || (way == 2 && rng_below(&rng, 2) == 0));
        if (!scenario->nodes.items[id - 1].is_controller || is_left_out) continue;
        seed->nodes |= host_bit(id);
        store_u64(seed->disks[id].bytes, rng_next(&rng) >> 1 | 1);
    }
    run->quorum.is_checked = scenario->quorum != QUORUM_UNCHECKED && !plan_has_rot(&run->plan);
}

struct seat quorum_seat(const struct run *run, int32_t id) {
    const struct quorum *quorum = &run->quorum;
    return (struct seat){
        .port = (quorum->moved & host_bit(id)) ? OTHER_CONTROLLER_PORT : CONTROLLER_PORT,
        .lists_voters = !quorum->seed.is_dynamic && !quorum->is_dynamic,
        .lists_servers = run->scenario->quorum >= QUORUM_DYNAMIC,
    };
}

bool quorum_format(struct task *task, const struct member *member) {
    struct quorum *quorum = &member->run->quorum;
    quorum->directory = path_format("%s", member->config->metadata_log_dir);
    struct writer list = {.env = task->env};
    for (int32_t id = 1; id <= member->run->node_count; id++)
        if (quorum->seed.nodes & host_bit(id))
            write_text(&list, "%d@%s:%d:%s,", id, node_host_name(id).text, CONTROLLER_PORT,
                       uuid_format(quorum->seed.disks[id]).text);

    enum first_voters voters = VOTERS_NONE;
    if (quorum->seed.nodes & ~quorum->replaced & host_bit(member->id))
        voters = count_of(quorum->seed.nodes) == 1 ? VOTERS_STANDALONE : VOTERS_LISTED;
    if (quorum_seat(member->run, member->id).lists_voters) voters = VOTERS_OF_SETTINGS;
    bool formatted =
        storage_format_with(task, member->config, bytes_of_string(SIMULATED_CLUSTER_ID), false,
                            voters, writer_bytes(&list));
    writer_free(&list);
    return formatted;
}

void quorum_on_new_disk(const struct member *member) {
    struct quorum *quorum = &member->run->quorum;
    struct bytes rest =
        disk_read(member->host, path_format("%s/meta.properties", quorum->directory.text).text);
    for (struct bytes key, value; rest.size > 0;)
        if (text_split(text_next_line(&rest), "=", &key, &value) &&
            bytes_equal_string(key, "directory.id"))
            uuid_parse(value, &quorum->disks[member->id]);
    if ((quorum->replaced & host_bit(member->id)) == 0)
        quorum->seed.disks[member->id] = quorum->disks[member->id];
}

/* Reading a disk */

struct disk_view {
    struct log_end end;
    struct voter_keys voters;
};

static void read_voters(struct run *run, const struct batch *batch, struct voter_keys *voters) {
    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    struct record record;
    for (int16_t type; batch_is_control(batch) && record_next(&cursor, &record);) {
        if (!record_control_type(&record, &type) || type != VOTERS_RECORD_TYPE_ID) continue;
        struct arena arena = {.env = &run->heap.env};
        struct reader reader = reader_make(record.value);
        struct voters_record decoded;
        message_decode(&voters_record_schema, 0, &reader, &arena, &decoded);
        *voters = (struct voter_keys){.is_dynamic = true};
        FOR_EACH (voter, decoded.voters) {
            assert(voter->voter_id >= 1 && voter->voter_id <= run->node_count);
            voters->nodes |= host_bit(voter->voter_id);
            voters->disks[voter->voter_id] = voter->voter_directory_id;
        }
        arena_free(&arena);
    }
}

/* The latest snapshot and the log after it, both no further than `end_offset`. A listing is sorted,
 * so the snapshots and the segments each come in order. */
static struct disk_view view_disk(const struct member *member, int64_t end_offset,
                                  struct bytes (*read)(struct host *, const char *)) {
    struct run *run = member->run;
    struct path directory = path_format("%s/" LOG_NAME, run->quorum.directory.text);
    struct io_listing *listing = disk_list(member->host, directory.text);
    struct disk_view view = {.voters = run->quorum.seed};
    struct batch batch;
    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        struct log_end id;
        if (snapshot_parse_name(listing->entries[i].name, &id) && id.offset <= end_offset)
            view.end = id;
    }
    struct bytes rest = read(member->host, snapshot_path(directory.text, view.end).text);
    while (batch_next(&rest, &batch) == STATUS_OK) read_voters(run, &batch, &view.voters);

    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        const char *name = listing->entries[i].name, *suffix = strrchr(name, '.');
        if (suffix == NULL || strcmp(suffix, ".log") != 0) continue;
        rest = read(member->host, path_format("%s/%s", directory.text, name).text);
        while (batch_next(&rest, &batch) == STATUS_OK && view.end.offset < end_offset) {
            if (batch.base_offset != view.end.offset || batch.leader_epoch < view.end.epoch ||
                !batch_crc_matches(&batch))
                continue;
            view.end = (struct log_end){batch.last_offset + 1, batch.leader_epoch};
            read_voters(run, &batch, &view.voters);
        }
    }
    free(listing);
    return view;
}

static bool has_disk(const struct quorum *quorum, const struct voter_keys *voters, int32_t id) {
    return uuid_equal(voters->disks[id], quorum->disks[id]);
}

void quorum_on_losing_disk(const struct member *member) {
    struct quorum *quorum = &member->run->quorum;
    quorum->replaced |= host_bit(member->id);
    if (!quorum->is_checked) return;
    quorum->lost_disks[member->id] = quorum->disks[member->id];
    quorum->lost_ends[member->id] = view_disk(member, INT64_MAX, disk_read_synced).end;
}

/* The checks.
 *
 * A leader counts by its latest voters, which may be one change ahead of those on any disk. What
 * holds for both is that those who did not take part are no majority. */

static void require_no_majority(const struct member *member, const struct voter_keys *voters,
                                host_set absent, const char *violation, const char *what,
                                int64_t number) {
    if (2 * count_of(absent) <= count_of(voters->nodes)) return;
    verdict_fail(member->run->verdict, violation,
                 "node %d %s %" PRId64 ", but of the voters (%s) a majority (%s) has not stored it",
                 member->id, what, number, host_set_format(voters->nodes).text,
                 host_set_format(absent).text);
}

static bool reaches(struct log_end end, struct log_end wanted) {
    return end.offset >= wanted.offset && end.epoch >= wanted.epoch;
}

void quorum_on_commit(const struct member *member, int64_t offset) {
    struct run *run = member->run;
    struct quorum *quorum = &run->quorum;
    if (run->scenario->quorum == QUORUM_UNCHECKED || offset < quorum->committed.offset) return;
    if (!quorum->is_checked) {
        quorum->is_dynamic = quorum->seed.is_dynamic;
        return;
    }
    struct disk_view view = view_disk(member, offset + 1, disk_read);
    if (view.end.offset <= offset) return; /* A failing sync has just dropped it. */
    quorum->committed = view.end;
    quorum->is_dynamic = view.voters.is_dynamic;

    host_set absent = 0;
    for (int32_t id = 1; id <= run->node_count; id++) {
        if ((view.voters.nodes & host_bit(id)) == 0) continue;
        struct log_end end = {0};
        if (has_disk(quorum, &view.voters, id)) {
            end = view_disk(&run->members[id], INT64_MAX, disk_read_synced).end;
        } else if (uuid_equal(view.voters.disks[id], quorum->lost_disks[id])) {
            end = quorum->lost_ends[id];
        }
        if (!reaches(end, view.end)) absent |= host_bit(id);
    }
    require_no_majority(member, &view.voters, absent, "commit-without-majority",
                        "takes as committed the metadata at offset", offset);
}

void quorum_on_elected(const struct member *member) {
    struct run *run = member->run;
    const struct quorum *quorum = &run->quorum;
    if (!quorum->is_checked) return;
    struct voter_keys voters = view_disk(member, INT64_MAX, disk_read).voters;
    struct path path = path_format("%s/" LOG_NAME "/quorum-state", quorum->directory.text);
    int32_t epoch = node_quorum_epoch(member->node);

    /* A disk that is gone may have voted first. */
    host_set absent = 0;
    for (int32_t id = 1; id <= run->node_count; id++) {
        if ((voters.nodes & host_bit(id)) == 0 || !has_disk(quorum, &voters, id)) continue;
        struct ballot ballot = {0};
        ballot_parse(disk_read_synced(run->members[id].host, path.text), &ballot);
        if (ballot.epoch < epoch || (ballot.epoch == epoch && ballot.voted_id != member->id))
            absent |= host_bit(id);
    }
    require_no_majority(member, &voters, absent, "elected-without-majority",
                        "counts on votes for it in quorum epoch", epoch);
}

/* The budget: whichever voters come to be in force, one disk is lost at a time, and three voters
 * are left for it after every removal that may be on its way. */
host_set quorum_spare_disks(const struct run *run) {
    const struct quorum *quorum = &run->quorum;
    if (run->scenario->quorum != QUORUM_STEWARDED || !quorum->is_dynamic) return 0;
    int needed = 3 + quorum->removal_count + (world_now_ms(run->world) < quorum->doubted_until_ms);
    for (int32_t id = 1; id <= run->node_count; id++) {
        if ((run->controllers & host_bit(id)) == 0) continue;
        struct disk_view view = view_disk(&run->members[id], INT64_MAX, disk_read);
        if (log_end_compare(view.end, quorum->committed) < 0) continue;
        if (count_of(view.voters.nodes) < needed) return 0;
        for (int32_t voter = 1; voter <= run->node_count; voter++)
            if ((view.voters.nodes & host_bit(voter)) && !has_disk(quorum, &view.voters, voter))
                return 0;
    }
    return run->controllers;
}
