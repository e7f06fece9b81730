/* Whole quorums, static and dynamic, with observers and a toy state machine, on the simulated
 * backend. KLAMM_TEST_SEEDS sets how many seeds run; KLAMM_TEST_SEED picks one and prints its log.
 */
#include <stdio.h>
#include <stdlib.h>

#include "config/config.h"
#include "net/rpc.h"
#include "net/server.h"
#include "protocol/messages/all.h"
#include "raft/seed.h"
#include "tests/unit/support/fixture.h"

enum { MEMBERS_MAX = 6, RECORDS_MAX = 1 << 14, EPOCHS_MAX = 1 << 12, PORT = 9093 };

/* All that has been applied: how many records, and a hash of them and their offsets. */
struct toy {
    uint64_t count, hash;
};

struct member {
    struct cluster *cluster;
    int32_t id;
    struct host *host;
    uint8_t disk_count; /* That it has had; 0 until the first has its seed. */
    struct process *process;
    struct env env;
    struct task_group tasks;
    struct server server;
    struct raft *raft;
    struct toy toy;
    int32_t leader_id, epoch; /* As told. */
    bool stopped;
};

struct cluster {
    uint64_t seed;
    struct world *world;
    struct rng rng;
    const char *bug;
    size_t voter_count, member_count; /* A dynamic quorum starts with the first voters. */
    bool is_dynamic, has_wiped;
    size_t voters_min; /* Leaders change the voters at random, unless this is 0. */
    struct member members[MEMBERS_MAX];
    bool writing, is_calm;

    uint64_t hashes[RECORDS_MAX]; /* Of the first i + 1 records that anyone applied. */
    uint64_t committed;
    int32_t leaders[EPOCHS_MAX];
    int32_t latest_epoch;
    uint64_t installed, truncated, changes;
    const char *broken; /* The first promise that was. */
};

static void expect(struct cluster *cluster, bool holds, const char *promise) {
    if (!holds && cluster->broken == NULL) cluster->broken = promise;
}

/* The state machine */

static enum status toy_apply(void *context, int64_t offset, struct bytes record) {
    struct member *member = context;
    struct cluster *cluster = member->cluster;
    struct toy *toy = &member->toy;
    struct rng mixer = {toy->hash ^ load_u64(record.data) ^ (uint64_t)offset};
    toy->hash = rng_next(&mixer);
    assert_true(toy->count < RECORDS_MAX);
    if (toy->count == cluster->committed) cluster->hashes[cluster->committed++] = toy->hash;
    expect(cluster, cluster->hashes[toy->count++] == toy->hash, "all apply the same records");
    return STATUS_OK;
}

static void toy_applied(void *context, int64_t end_offset) {
    struct member *member = context;
    expect(member->cluster, (uint64_t)end_offset > member->toy.count, "offsets cover the records");
}

static void toy_snapshot_begin(void *context) {
    ((struct member *)context)->toy = (struct toy){0};
}

static enum status toy_snapshot_record(void *context, struct bytes record) {
    if (record.size != sizeof(struct toy)) return STATUS_MALFORMED;
    memcpy(&((struct member *)context)->toy, record.data, record.size);
    return STATUS_OK;
}

static void toy_snapshot_end(void *context) {
    struct member *member = context;
    struct toy toy = member->toy;
    expect(member->cluster, toy.count == 0 || member->cluster->hashes[toy.count - 1] == toy.hash,
           "a snapshot is a state that was reached");
}

static void toy_snapshot_write(void *context, void (*emit)(void *, struct bytes), void *sink) {
    struct member *member = context;
    for (int copy = 0; copy < 40; copy++) emit(sink, BYTES_OF(member->toy)); /* Several sectors. */
}

static void toy_leader_changed(void *context, int32_t leader_id, int32_t epoch) {
    struct member *member = context;
    struct cluster *cluster = member->cluster;
    expect(cluster, epoch >= member->epoch, "epochs only rise");
    member->leader_id = leader_id;
    member->epoch = epoch;
    if (leader_id < 0) return;

    assert_true(epoch < EPOCHS_MAX);
    if (cluster->leaders[epoch] == 0) cluster->leaders[epoch] = leader_id;
    expect(cluster, cluster->leaders[epoch] == leader_id, "an epoch has one leader");
    if (leader_id != member->id || epoch < cluster->latest_epoch) return;
    expect(cluster, epoch > cluster->latest_epoch, "an epoch is led once");
    expect(cluster, member->toy.count == cluster->committed, "a leader has all that is committed");
    cluster->latest_epoch = epoch;
}

/* One node */

static const struct api_schema *member_find(void *context, int16_t key, int16_t version) {
    (void)context, (void)version;
    return api_schema_find(key);
}

/* Version 17 is Kafka 4.0's, in which a follower cannot say which high watermark it knows. */
static int16_t cluster_fetch_version(const struct cluster *cluster) {
    return cluster->seed % 4 == 2 ? 17 : 18;
}

static void member_handle(void *context, struct request *request) {
    struct raft *raft = ((struct member *)context)->raft;
    struct api_versions_response_api fetch = {
        API_FETCH, 4, cluster_fetch_version(((struct member *)context)->cluster)};
    struct api_versions_response_supported_feature feature = {bytes_of_string(RAFT_FEATURE), 0, 1};
    if (request->api == &api_versions_api)
        request_reply(request, &(struct api_versions_response){
                                   .api_keys = {&fetch, 1}, .supported_features = {&feature, 1}});
    else if (request->api == &vote_api)
        raft_handle_vote(raft, request);
    else if (request->api == &fetch_api)
        raft_handle_fetch(raft, request);
    else if (request->api == &fetch_snapshot_api)
        raft_handle_fetch_snapshot(raft, request);
    else if (request->api == &end_quorum_epoch_api)
        raft_handle_end_quorum_epoch(raft, request);
    else if (request->api == &begin_quorum_epoch_api)
        raft_handle_begin_quorum_epoch(raft, request);
    else if (request->api == &add_raft_voter_api)
        raft_handle_add_voter(raft, request);
    else if (request->api == &remove_raft_voter_api)
        raft_handle_remove_voter(raft, request);
    else
        raft_handle_update_voter(raft, request);
}

static struct uuid member_disk(const struct member *member) {
    return (struct uuid){{(uint8_t)member->id, MAX(member->disk_count, 1)}};
}

static void member_write_quorum(const struct member *member, struct writer *text) {
    const struct cluster *cluster = member->cluster;
    if (cluster->is_dynamic || (size_t)member->id <= cluster->voter_count) {
        write_text(text, "process.roles=controller\nlisteners=CONTROLLER://node%d:9093\n",
                   member->id);
    } else {
        write_text(text, "process.roles=broker\nlisteners=PLAINTEXT://broker:9092\n");
    }
    write_text(text, "controller.quorum.%s=", cluster->is_dynamic ? "bootstrap.servers" : "voters");
    for (size_t id = 1; cluster->is_dynamic && id <= cluster->member_count; id++)
        write_text(text, "node%zu:9093,", id);
    for (size_t id = 1; !cluster->is_dynamic && id <= cluster->voter_count; id++)
        write_text(text, "%zu@node%zu:9093,", id, id);
}

static struct config *member_configure(struct member *member) {
    struct writer text = {.env = &member->env};
    write_text(&text, "node.id=%d\nlog.dirs=/data\ncontroller.listener.names=CONTROLLER\n",
               member->id);
    member_write_quorum(member, &text);
    write_text(&text,
               "\nklamm.allow.small.segments=true\nmetadata.log.segment.bytes=1024\n"
               "metadata.log.max.record.bytes.between.snapshots=%d\n"
               "metadata.log.max.snapshot.interval.ms=3000\nmetadata.max.retention.bytes=%d\n",
               member->cluster->seed % 3 == 0 ? 300 : 3000,
               member->cluster->seed % 5 == 0 ? 30000 : 1);
    struct config_error error;
    struct config *config =
        config_load(&member->env, &(struct config_source){.text = writer_bytes(&text)}, &error);
    if (config == NULL) fail_msg("%s", error.text);
    writer_free(&text);
    return config;
}

static void member_seed(struct task *task, struct member *member, const struct config *config) {
    const struct cluster *cluster = member->cluster;
    struct arena arena = {.env = task->env};
    struct writer list = {.env = task->env};
    for (size_t id = 1; id <= cluster->voter_count; id++)
        write_text(&list, "%zu@node%zu:9093:%s,", id, id,
                   uuid_format((struct uuid){{(uint8_t)id, 1}}).text);
    struct voters_record_voter_array voters = {0};
    assert_null(seed_parse(config, writer_bytes(&list), &arena, &voters));
    if (cluster->is_dynamic && (size_t)member->id <= cluster->voter_count)
        assert_true(seed_write(task, config, voters));
    member->disk_count = 1;
    writer_free(&list);
    arena_free(&arena);
}

/* Asks `leader` to remove `subject` if its id is among the voters, and otherwise to add it. */
static int16_t ask_to_toggle(struct task *task, struct member *leader, struct member *subject) {
    struct contact listed = {0};
    for (size_t i = 0; raft_voter_id(leader->raft, i) >= 0; i++)
        if (raft_voter_id(leader->raft, i) == subject->id)
            raft_locate(leader->raft, subject->id, NULL, &listed);
    struct add_raft_voter_request_listener listener = {
        bytes_of_string("CONTROLLER"), bytes_of_string(host_name(subject->host)), PORT};
    struct add_raft_voter_request addition = {
        {0}, 2000, subject->id, member_disk(subject), {&listener, 1}, true};
    struct remove_raft_voter_request removal = {
        {0},
        subject->id,
        uuid_is_zero(listed.directory_id) ? member_disk(subject) : listed.directory_id};
    struct rpc rpc = listed.id == 0 ? (struct rpc){&add_raft_voter_api, 1, &addition, 5000}
                                    : (struct rpc){&remove_raft_voter_api, 0, &removal, 5000};
    struct rpc_client client = {.env = task->env, .client_id = "test"};
    rpc_client_aim(&client, host_name(leader->host), PORT);
    int16_t error = KAFKA_NETWORK_EXCEPTION;
    if (rpc_call(task, &client, &rpc) == STATUS_OK) {
        error = listed.id == 0 ? ((struct add_raft_voter_response *)rpc.response)->error_code
                               : ((struct remove_raft_voter_response *)rpc.response)->error_code;
    }
    rpc_release(&rpc);
    rpc_client_close(&client);
    return error;
}

static void member_change_voters(struct task *task, struct member *member) {
    struct cluster *cluster = member->cluster;
    struct member *subject = &cluster->members[rng_below(&cluster->rng, cluster->member_count)];
    bool can_shrink = raft_voter_id(member->raft, cluster->voters_min) >= 0;
    if (can_shrink || !raft_locate(member->raft, subject->id, NULL, &(struct contact){0}))
        cluster->changes += ask_to_toggle(task, member, subject) == KAFKA_NONE;
}

static void member_write(struct member *member) {
    struct cluster *cluster = member->cluster;
    uint64_t values[] = {rng_next(&cluster->rng), 2, 3};
    struct bytes records[] = {BYTES_OF(values[0]), BYTES_OF(values[1]), BYTES_OF(values[2])};
    bool appended = raft_append(member->raft, member->epoch, records, 1 + values[0] % 3);
    expect(cluster, appended == (member->leader_id == member->id), "only the told leader appends");
}

/* Runs until it is cancelled, and then shuts down as a node does. */
static void member_run(struct task *task, void *argument) {
    struct member *member = argument;
    struct config *config = member_configure(member);
    member->server = (struct server){
        &member->env, {member, member_find, member_handle}, {16 * MIB, 64 * MIB, 600000}};
    struct raft_listener listener = {member,
                                     toy_apply,
                                     toy_applied,
                                     toy_snapshot_begin,
                                     toy_snapshot_record,
                                     toy_snapshot_end,
                                     toy_snapshot_write,
                                     toy_leader_changed};
    uint16_t port = PORT;
    assert_int_equal(server_listen(task, &member->server, "CONTROLLER", NULL, "", &port),
                     STATUS_OK);
    if (member->disk_count == 0) member_seed(task, member, config);
    member->raft = raft_open(task, config, "cluster", member_disk(member), &listener);
    if (member->raft != NULL) server_accept(&member->server);

    while (member->raft != NULL &&
           task_sleep(task, rng_between(&member->cluster->rng, 1, 120)) == STATUS_OK) {
        if (member->cluster->writing) member_write(member);
        if (member->cluster->voters_min > 0 && member->leader_id == member->id &&
            rng_chance(&member->cluster->rng, 50 * PERCENT))
            member_change_voters(task, member);
    }

    member->tasks.cancelled = false; /* So that resigning can wait. */
    if (member->raft != NULL) raft_resign(task, member->raft);
    server_close(task, &member->server);
    if (member->raft != NULL) raft_close(task, member->raft);
    server_join(task, &member->server);
    config_free(config);
    member->stopped = true;
}

static void member_on_log(void *context, enum log_level level, const char *line) {
    struct member *member = context;
    struct cluster *cluster = member->cluster;
    if (getenv("KLAMM_TEST_SEED") != NULL)
        printf("%8" PRId64 " node%d %s\n", world_now_ms(cluster->world), member->id, line);
    expect(cluster, level < LOG_ERROR, "no error is logged");
    cluster->installed += strstr(line, "installed the snapshot") != NULL;
    cluster->truncated += strstr(line, "never committed") != NULL;
}

static bool member_buggify(struct io *io, const char *site) {
    (void)site;
    struct member *member = process_context(process_of_io(io));
    return rng_chance(&member->cluster->rng, 20 * PERCENT) && !member->cluster->is_calm;
}

static bool member_is_up(const struct member *member) {
    return member->process != NULL && process_is_running(member->process);
}

static void member_start(struct member *member) {
    if (member_is_up(member)) return;
    *member = (struct member){member->cluster, member->id, member->host, member->disk_count,
                              .leader_id = -1};
    member->process =
        host_start_process(member->host, (struct process_hooks){member, member_on_log});
    env_init(&member->env, process_io(member->process));
    member->env.io->buggify = member_buggify;
    member->env.io->bug = member->cluster->bug;
    task_spawn(&member->env, &member->tasks, member_run, member);
}

static void member_stop(struct member *member) {
    struct cluster *cluster = member->cluster;
    if (!member_is_up(member)) return;
    task_group_cancel(&member->tasks);
    int64_t deadline_ms = world_now_ms(cluster->world) + 10000;
    while (!member->stopped && world_step_until(cluster->world, deadline_ms)) {
    }
    expect(cluster, process_usage_is_zero(process_exit(member->process)), "a stop leaks nothing");
}

static void member_wipe(struct member *member) {
    host_lose_power(member->host);
    disk_remove(member->host, "/data");
    member->disk_count = 2;
}

/* The cluster */

/* A dynamic one has `MEMBERS_MAX - 1` controllers. */
static struct cluster *cluster_make(uint64_t seed, size_t voter_count, bool is_dynamic,
                                    const char *bug) {
    struct cluster *cluster = calloc(1, sizeof *cluster);
    assert_non_null(cluster);
    cluster->seed = seed;
    cluster->world = world_create(seed);
    cluster->rng = world_rng(cluster->world, "test");
    cluster->bug = bug;
    cluster->voter_count = voter_count;
    cluster->is_dynamic = is_dynamic;
    cluster->member_count = is_dynamic ? MEMBERS_MAX - 1 : voter_count + 1;
    cluster->writing = true;
    for (int32_t id = 1; (size_t)id <= cluster->member_count; id++) {
        char name[16];
        snprintf(name, sizeof name, "node%d", id);
        cluster->members[id - 1] =
            (struct member){cluster, id, world_add_host(cluster->world, name)};
        member_start(&cluster->members[id - 1]);
    }
    return cluster;
}

static struct cluster *cluster_create(uint64_t seed, size_t voter_count, const char *bug) {
    return cluster_make(seed, voter_count, false, bug);
}

static void cluster_run(struct cluster *cluster, int64_t duration_ms) {
    world_run_until(cluster->world, world_now_ms(cluster->world) + duration_ms);
}

/* Of the latest epoch, or NULL. */
static struct member *cluster_leader(struct cluster *cluster) {
    for (size_t i = 0; i < cluster->member_count; i++) {
        struct member *member = &cluster->members[i];
        if (member_is_up(member) && member->leader_id == member->id &&
            member->epoch == cluster->latest_epoch)
            return member;
    }
    return NULL;
}

static void cluster_isolate(struct cluster *cluster, struct member *member, bool in, bool out) {
    for (size_t i = 0; i < cluster->member_count; i++) {
        struct host *other = cluster->members[i].host;
        if (other == member->host) continue;
        network_set_blocked(other, member->host, in);
        network_set_blocked(member->host, other, out);
    }
}

/* Heals everything and demands progress. Gives the first promise that was broken, or NULL. */
static const char *cluster_finish(struct cluster *cluster) {
    cluster->voters_min = 0;
    network_heal(cluster->world);
    for (size_t i = 0; i < cluster->member_count; i++) {
        disk_heal(cluster->members[i].host);
        member_start(&cluster->members[i]);
    }
    cluster_run(cluster, 6000);
    uint64_t committed = cluster->committed;
    cluster_run(cluster, 1000);
    expect(cluster, cluster->committed > committed, "there is progress after healing");
    cluster->writing = false;
    cluster->is_calm = true; /* A few slow applies in a row would outlast the wait. */
    /* Without that, a follower may hear of the last commit only when its fetch has timed out. */
    cluster_run(cluster, cluster_fetch_version(cluster) == 17 ? 900 : 400);
    for (size_t i = 0; i < cluster->member_count; i++)
        expect(cluster, cluster->members[i].toy.count == cluster->committed, "all catch up");
    for (size_t i = 0; i < cluster->member_count; i++) member_stop(&cluster->members[i]);

    const char *broken = cluster->broken;
    world_free(cluster->world);
    free(cluster);
    return broken;
}

static void cluster_check(struct cluster *cluster) {
    uint64_t seed = cluster->seed;
    const char *broken = cluster_finish(cluster);
    if (broken != NULL) fail_msg("seed %" PRIu64 " breaks this: %s", seed, broken);
}

static void cluster_strike(struct cluster *cluster) {
    struct rng *rng = &cluster->rng;
    struct member *other = &cluster->members[rng_below(rng, cluster->member_count)];
    struct member *victim = cluster_leader(cluster);
    if (victim == NULL || rng_chance(rng, 50 * PERCENT))
        victim = &cluster->members[rng_below(rng, cluster->member_count)];
    /* Three voters can spare one disk, once the log has them. */
    if (cluster->voters_min >= 3 && !cluster->has_wiped && cluster->committed > 0 &&
        rng_chance(rng, 10 * PERCENT)) {
        cluster->has_wiped = true;
        member_wipe(victim);
    }
    switch (rng_below(rng, 14)) {
    case 0: process_crash(victim->process); break;
    case 1: host_lose_power(victim->host); break;
    case 2: member_stop(victim); break;
    case 3: cluster_isolate(cluster, victim, true, true); break;
    case 4: cluster_isolate(cluster, victim, other->id % 2 == 0, other->id % 2 != 0); break;
    case 5: network_set_blocked(victim->host, other->host, victim != other); break;
    case 6: network_reset(victim->host, NULL); break;
    case 7:
        disk_stall(victim->host, world_now_ms(cluster->world) + rng_between(rng, 1, 3000));
        break;
    case 8:
        for (size_t i = 0; i < cluster->member_count; i++)
            host_lose_power(cluster->members[i].host);
        break;
    case 9:
    case 10: network_heal(cluster->world); break;
    default:
        for (size_t i = 0; i < cluster->member_count; i++)
            if (rng_chance(rng, 80 * PERCENT)) member_start(&cluster->members[i]);
    }
}

/* Counting events instead of time lands a fault between two steps of a start or an election. */
static void cluster_suffer(struct cluster *cluster) {
    struct rng *rng = &cluster->rng;
    for (size_t i = 0; i < cluster->member_count; i++)
        disk_settings(cluster->members[i].host)->sync_latency =
            (struct latency){100, rng_between(rng, 100, 20000)};
    for (int fault = 0; fault < 60; fault++) {
        int64_t deadline_ms = world_now_ms(cluster->world) + rng_between(rng, 1, 4000);
        uint64_t events = rng_chance(rng, 50 * PERCENT) ? rng_below(rng, 400) : UINT64_MAX;
        while (events-- > 0 && world_step_until(cluster->world, deadline_ms)) {
        }
        cluster_strike(cluster);
    }
}

static uint64_t setting(const char *name, uint64_t fallback) {
    const char *text = getenv(name);
    return text != NULL ? strtoull(text, NULL, 10) : fallback;
}

/* Tests */

static void test_promises_hold_under_faults(void **state) {
    (void)state;
    static const size_t voter_counts[] = {3, 5, 3, 1, 3, 2, 5};
    uint64_t first = setting("KLAMM_TEST_SEED", 1);
    uint64_t last = setting("KLAMM_TEST_SEED", setting("KLAMM_TEST_SEEDS", 14));
    uint64_t installed = 0, truncated = 0;
    for (uint64_t seed = first; seed <= last; seed++) {
        struct cluster *cluster = cluster_create(seed, voter_counts[seed % 7], NULL);
        cluster_suffer(cluster);
        installed += cluster->installed;
        truncated += cluster->truncated;
        cluster_check(cluster);
    }
    assert_true(first == last || (installed > 0 && truncated > 0));
}

static void test_promises_hold_while_voters_change_under_faults(void **state) {
    (void)state;
    uint64_t first = setting("KLAMM_TEST_SEED", 1);
    uint64_t last = setting("KLAMM_TEST_SEED", setting("KLAMM_TEST_SEEDS", 10));
    uint64_t changes = 0, wipes = 0;
    for (uint64_t seed = first; seed <= last; seed++) {
        size_t voters_min = seed % 2 == 0 ? 3 : 1;
        struct cluster *cluster = cluster_make(seed, voters_min + seed / 2 % 3, true, NULL);
        cluster->voters_min = voters_min;
        cluster_suffer(cluster);
        changes += cluster->changes;
        wipes += cluster->has_wiped;
        cluster_check(cluster);
    }
    print_message("%" PRIu64 " changes of voters, and %" PRIu64 " lost disks\n", changes, wipes);
    assert_true(first == last || (changes > 5 * last && wipes > 0));
}

/* One voter is behind, one has lost its disk, and the one that has everything is down. */
static void test_wiped_voter_elects_nobody(void **state) {
    (void)state;
    for (int has_bug = 0; has_bug <= 1; has_bug++) {
        struct cluster *cluster = cluster_make(1, 3, true, has_bug ? "wiped-voter-votes" : NULL);
        cluster_run(cluster, 2000);
        host_lose_power(cluster->members[0].host);
        cluster_run(cluster, 6000);
        host_lose_power(cluster->members[2].host);
        member_wipe(&cluster->members[1]);
        member_start(&cluster->members[0]);
        member_start(&cluster->members[1]);
        cluster_run(cluster, 10000);
        const char *broken = cluster_finish(cluster);
        assert_string_equal(broken != NULL ? broken : "",
                            has_bug ? "a leader has all that is committed" : "");
    }
}

static void test_checks_catch_an_unsynced_acknowledgement(void **state) {
    (void)state;
    struct cluster *cluster = cluster_create(1, 3, "raft-acknowledge-unsynced");
    cluster_run(cluster, 2000);
    struct member *leader = cluster_leader(cluster);
    for (size_t i = 0; i < cluster->voter_count; i++) {
        struct disk_settings *disk = disk_settings(cluster->members[i].host);
        disk->survival = DISK_KEEPS_NONE;
        if (&cluster->members[i] != leader) disk->sync_latency = (struct latency){300000, 300000};
    }
    cluster_run(cluster, 1000);
    for (size_t i = 0; i < cluster->member_count; i++) host_lose_power(cluster->members[i].host);
    for (size_t i = 0; i < cluster->voter_count; i++) {
        disk_settings(cluster->members[i].host)->sync_latency = (struct latency){100, 100};
        if (&cluster->members[i] != leader) member_start(&cluster->members[i]);
    }
    cluster_run(cluster, 5000);
    assert_string_equal(cluster_finish(cluster), "a leader has all that is committed");
}

static void test_isolated_voter_does_not_unseat_the_leader(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct cluster *cluster = cluster_create(seed, 3, NULL);
        cluster->writing = seed == 1; /* Otherwise its log stays as good as any. */
        cluster_run(cluster, 2000);
        struct member *leader = cluster_leader(cluster);
        struct member *voter = &cluster->members[leader->id % 3];
        int32_t epoch = leader->epoch;
        if (seed == 3) {
            network_set_blocked(leader->host, voter->host, true);
        } else {
            cluster_isolate(cluster, voter, true, true);
        }
        cluster_run(cluster, 15000);
        network_heal(cluster->world);
        cluster_run(cluster, 3000);
        assert_int_equal(raft_epoch(voter->raft), epoch);
        assert_int_equal(voter->leader_id, leader->id);
        cluster->writing = true;
        cluster_check(cluster);
    }
}

/* One follower and the observer still reach it, but that is no majority of five. */
static void test_cut_off_leader_resigns(void **state) {
    (void)state;
    struct cluster *cluster = cluster_create(1, 5, NULL);
    cluster_run(cluster, 2000);
    struct member *leader = cluster_leader(cluster);
    for (int32_t i = 0; i < 3; i++)
        network_set_blocked(cluster->members[(leader->id + i) % 5].host, leader->host, true);
    cluster_run(cluster, 3200);
    assert_int_not_equal(leader->leader_id, leader->id);
    cluster_run(cluster, 3000);
    assert_non_null(cluster_leader(cluster));
    assert_int_equal(cluster->members[5].leader_id, cluster_leader(cluster)->id);
    cluster_check(cluster);
}

static void test_failover_needs_no_timeout(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct cluster *cluster = cluster_create(seed, 3, NULL);
        cluster_run(cluster, 2000);
        struct member *leader = cluster_leader(cluster);
        int64_t start_ms = world_now_ms(cluster->world);
        if (seed % 2 == 0) {
            member_stop(leader);
        } else {
            process_crash(leader->process);
        }
        world_run_until(cluster->world, start_ms + 500);
        assert_non_null(cluster_leader(cluster));
        assert_true(world_now_ms(cluster->world) == start_ms + 500);
        cluster_check(cluster);
    }
}

/* The power fails at one step after another of its start and of the installation. */
static void test_laggard_installs_a_snapshot_through_power_losses(void **state) {
    (void)state;
    struct cluster *cluster = cluster_create(3, 3, NULL);
    cluster_run(cluster, 2000);
    struct member *laggard = &cluster->members[cluster_leader(cluster)->id % 3];
    for (uint64_t events = 0; events < 400; events += 3) {
        host_lose_power(laggard->host);
        cluster->writing = true;
        cluster_run(cluster, 700);
        cluster->writing = false;
        cluster_run(cluster, 100);
        member_start(laggard);
        int64_t deadline_ms = world_now_ms(cluster->world) + 300;
        for (uint64_t i = 0; i < events && world_step_until(cluster->world, deadline_ms); i++) {
        }
    }
    assert_true(cluster->installed > 10);
    cluster->writing = true;
    cluster_check(cluster);
}

static void test_stop_at_any_moment_leaks_nothing(void **state) {
    (void)state;
    struct cluster *cluster = cluster_create(1, 1, NULL);
    cluster_run(cluster, 4000);
    for (size_t i = 0; i < cluster->member_count; i++) {
        for (int events = 0; events < 200; events++) {
            member_stop(&cluster->members[i]);
            member_start(&cluster->members[i]);
            for (int event = 0; event < events; event++) world_step(cluster->world);
        }
    }
    cluster_check(cluster);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_promises_hold_under_faults),
        cmocka_unit_test(test_promises_hold_while_voters_change_under_faults),
        cmocka_unit_test(test_wiped_voter_elects_nobody),
        cmocka_unit_test(test_checks_catch_an_unsynced_acknowledgement),
        cmocka_unit_test(test_isolated_voter_does_not_unseat_the_leader),
        cmocka_unit_test(test_cut_off_leader_resigns),
        cmocka_unit_test(test_failover_needs_no_timeout),
        cmocka_unit_test(test_laggard_installs_a_snapshot_through_power_losses),
        cmocka_unit_test(test_stop_at_any_moment_leaks_nothing),
    };
    if (getenv("KLAMM_TEST_SEED") != NULL) cmocka_set_test_filter("*under_faults");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
