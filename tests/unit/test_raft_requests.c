/* One node, with the test playing its peers: what it answers, and what it makes of bad answers. */
#include "net/server.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"
#include "raft/ballot_file.h"
#include "raft/history.h"
#include "tests/unit/support/fixture.h"

#define DIRECTORY "/data/__cluster_metadata-0/"
#define ALONE "controller.quorum.voters=1@localhost:9093"
#define ONE_OF_THREE ALONE ",2@localhost:9094,3@localhost:9095"

/* The node under test has id 1. */
struct bench {
    struct fixture *fixture;
    const char *voters;
    struct config *config;
    struct raft *raft;
    int32_t leader_id;
    int64_t applied;
    struct arena arena;
    struct request request;
    bool ended;

    struct server server;                  /* Node 2. */
    struct fetch_response_partition reply; /* To every fetch. */
};

static enum status on_apply(void *context, int64_t offset, struct bytes record) {
    (void)context, (void)offset, (void)record;
    return STATUS_OK;
}

static void on_applied(void *context, int64_t end_offset) {
    ((struct bench *)context)->applied = end_offset;
}

static void on_snapshot_edge(void *context) {
    (void)context;
}

static void on_snapshot_write(void *context, void (*emit)(void *, struct bytes), void *sink) {
    (void)context, (void)emit, (void)sink;
}

static void on_leader(void *context, int32_t leader_id, int32_t epoch) {
    (void)epoch;
    ((struct bench *)context)->leader_id = leader_id;
}

static void bench_open(struct task *task, void *argument) {
    struct bench *bench = argument;
    const char *settings[] = {"node.id=1",
                              "process.roles=controller",
                              "listeners=CONTROLLER://:9093",
                              "controller.listener.names=CONTROLLER",
                              "log.dirs=/data",
                              "metadata.log.max.snapshot.interval.ms=60000",
                              "metadata.max.retention.ms=600000",
                              bench->voters};
    struct config_source source = {.overrides = settings, .override_count = COUNT_OF(settings)};
    struct config_error error;
    bench->config = config_load(task->env, &source, &error);
    assert_non_null(bench->config);
    struct raft_listener listener = {bench, on_apply,         on_applied,        on_snapshot_edge,
                                     NULL,  on_snapshot_edge, on_snapshot_write, on_leader};
    bench->arena = (struct arena){.env = task->env};
    bench->request = (struct request){.reply.env = task->env};
    bench->raft = raft_open(task, bench->config, "ours", (struct uuid){{1}}, &listener);
}

static void bench_close(struct task *task, void *argument) {
    struct bench *bench = argument;
    raft_close(task, bench->raft);
    server_close(task, &bench->server);
    server_join(task, &bench->server);
    config_free(bench->config);
    writer_free(&bench->request.reply);
    arena_free(&bench->arena);
}

static void bench_start(struct bench *bench, const char *voters) {
    *bench = (struct bench){.fixture = fixture_create(1), .voters = voters};
    fixture_run(bench->fixture, bench_open, bench);
    fixture_advance(bench->fixture, 90);
}

static void bench_finish(struct bench *bench) {
    fixture_run(bench->fixture, bench_close, bench);
    fixture_free(bench->fixture);
}

static void on_ended(struct request *request) {
    CONTAINER_OF(request, struct bench, request)->ended = true;
    request_release(request);
}

static void bench_send(struct bench *bench, void (*handle)(struct raft *, struct request *),
                       const struct api_schema *api, void *body) {
    struct env *env = bench->fixture->env;
    writer_free(&bench->request.reply);
    bench->request = (struct request){env,
                                      {.env = env},
                                      api,
                                      api->version_max,
                                      .body = body,
                                      .on_ended = on_ended,
                                      .reply.env = env};
    bench->ended = false;
    handle(bench->raft, &bench->request);
}

static void bench_receive(struct bench *bench, void *response) {
    while (!bench->ended) assert_true(world_step(bench->fixture->world));
    const struct request *request = &bench->request;
    struct bytes frame = bytes_skip(writer_bytes(&request->reply), FRAME_PREFIX_SIZE);
    int32_t correlation_id;
    assert_int_equal(frame_read_response(frame, request->api, request->version, &bench->arena,
                                         &correlation_id, response),
                     STATUS_OK);
}

/* An error of the whole response comes back as the partition's. */
static struct vote_response_partition ask_vote(struct bench *bench, const char *cluster_id,
                                               struct vote_request_partition asked) {
    struct vote_request_topic topic = {bytes_of_string(METADATA_TOPIC_NAME), {&asked, 1}};
    struct vote_request request = {bytes_of_string(cluster_id), 1, {&topic, 1}};
    struct vote_response response;
    bench_send(bench, raft_handle_vote, &vote_api, &request);
    bench_receive(bench, &response);
    if (response.error_code != KAFKA_NONE)
        return (struct vote_response_partition){.error_code = response.error_code};
    return response.topics.items[0].partitions.items[0];
}

static void send_fetch(struct bench *bench, int32_t id, int32_t epoch, struct log_end end,
                       int32_t wait_ms) {
    struct fetch_request *request = ARENA_NEW(&bench->arena, struct fetch_request);
    *request = fetch_request_default();
    request->replica_state.replica_id = id;
    request->max_wait_ms = wait_ms;
    struct fetch_request_topic *topic = fetch_request_topic_add(&bench->arena, &request->topics);
    topic->topic_id = METADATA_TOPIC_ID;
    struct fetch_request_partition *asked =
        fetch_request_partition_add(&bench->arena, &topic->partitions);
    asked->current_leader_epoch = epoch;
    asked->fetch_offset = end.offset;
    asked->last_fetched_epoch = end.epoch;
    bench_send(bench, raft_handle_fetch, &fetch_api, request);
}

static struct fetch_response_partition receive_fetch(struct bench *bench) {
    struct fetch_response response;
    bench_receive(bench, &response);
    assert_int_equal(response.error_code, KAFKA_NONE);
    return response.responses.items[0].partitions.items[0];
}

static void append_one(struct bench *bench) {
    struct bytes record = bytes_of_string("record");
    assert_true(raft_append(bench->raft, raft_epoch(bench->raft), &record, 1));
}

static void test_votes(void **state) {
    (void)state;
    /* clang-format off */
    static const struct { /* In order, on one node. */
        const char *name, *cluster_id; struct log_end end; int32_t partition, id, epoch;
        int16_t error_code; bool granted;
    } rows[] = {
        {"another cluster", "theirs", {0, 0}, 0, 2, 5, KAFKA_INCONSISTENT_CLUSTER_ID},
        {"another partition", "ours", {0, 0}, 1, 2, 5, KAFKA_UNKNOWN_TOPIC_OR_PARTITION},
        {"no voter", "ours", {0, 0}, 0, 7, 5, KAFKA_INCONSISTENT_VOTER_SET},
        {"our own id", "ours", {0, 0}, 0, 1, 5, KAFKA_INVALID_REQUEST},
        {"the last epoch", "ours", {0, 0}, 0, 2, INT32_MAX, KAFKA_INVALID_REQUEST},
        {"a negative offset", "ours", {-1, 0}, 0, 2, 5, KAFKA_INVALID_REQUEST},
        {"records of its own epoch", "ours", {1, 5}, 0, 2, 5, KAFKA_INVALID_REQUEST},
        {"sound", "ours", {0, 0}, 0, 2, 3, KAFKA_NONE, true},
        {"a rival", NULL, {9, 2}, 0, 3, 3, KAFKA_NONE, false},
        {"an old epoch", "ours", {9, 1}, 0, 3, 2, KAFKA_FENCED_LEADER_EPOCH},
        {"again", "ours", {0, 0}, 0, 2, 3, KAFKA_NONE, true},
    };
    /* clang-format on */
    struct bench bench;
    bench_start(&bench, ONE_OF_THREE);
    disk_settings(bench.fixture->host)->survival = DISK_KEEPS_NONE;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct vote_request_partition asked = {rows[i].partition, rows[i].epoch, rows[i].id,
                                               .last_offset = rows[i].end.offset,
                                               .last_offset_epoch = rows[i].end.epoch};
        struct vote_response_partition answer = ask_vote(&bench, rows[i].cluster_id, asked);
        if (answer.error_code != rows[i].error_code || answer.vote_granted != rows[i].granted)
            fail_msg("%s: error %d, granted %d", rows[i].name, answer.error_code,
                     answer.vote_granted);
        /* What it has answered must outlive this. */
        fixture_lose_power(bench.fixture);
        fixture_run(bench.fixture, bench_open, &bench);
    }
    bench_finish(&bench);
}

static void test_fetches(void **state) {
    (void)state;
    /* clang-format off */
    static const struct { /* Epoch 1 has offsets 0 and 1, and epoch 2 has offset 2. */
        const char *name; struct log_end end; int64_t diverges_at; int32_t epoch;
        int16_t error_code; bool has_records;
    } rows[] = {
        {"from the start", {0, 0}, -1, 2, KAFKA_NONE, true},
        {"at an epoch's end", {2, 1}, -1, 2, KAFKA_NONE, true},
        {"caught up", {3, 2}, -1, 2, KAFKA_NONE},
        {"past an epoch's end", {3, 1}, 2, 2, KAFKA_NONE},
        {"past the end", {INT64_MAX, 2}, 3, 2, KAFKA_NONE},
        {"an epoch that we lack", {1, 0}, 0, 2, KAFKA_NONE},
        {"an old epoch", {2, 1}, -1, 1, KAFKA_FENCED_LEADER_EPOCH},
        {"a later epoch", {2, 1}, -1, INT32_MAX, KAFKA_UNKNOWN_LEADER_EPOCH},
        {"a negative offset", {-1, 1}, -1, 2, KAFKA_INVALID_REQUEST},
        {"records from the future", {2, 3}, -1, 2, KAFKA_INVALID_REQUEST},
    };
    /* clang-format on */
    struct bench bench;
    bench_start(&bench, ALONE);
    append_one(&bench);
    fixture_run(bench.fixture, bench_close, &bench);
    fixture_run(bench.fixture, bench_open, &bench);
    fixture_advance(bench.fixture, 90);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        send_fetch(&bench, 7, rows[i].epoch, rows[i].end, 0);
        struct fetch_response_partition answer = receive_fetch(&bench);
        if (answer.error_code != rows[i].error_code || answer.current_leader.leader_id != 1 ||
            answer.diverging_epoch.end_offset != rows[i].diverges_at ||
            (answer.records.bytes.size > 0) != rows[i].has_records)
            fail_msg("%s: error %d, diverges at %" PRId64, rows[i].name, answer.error_code,
                     answer.diverging_epoch.end_offset);
    }
    bench_finish(&bench);
}

static void test_held_fetch_ends_on_news_and_on_close(void **state) {
    (void)state;
    struct bench bench;
    bench_start(&bench, ALONE);
    send_fetch(&bench, 7, 1, (struct log_end){1, 1}, 4000);
    fixture_advance(bench.fixture, 1000);
    assert_false(bench.ended);
    append_one(&bench);
    fixture_advance(bench.fixture, 90);
    assert_true(bench.ended);
    assert_true(receive_fetch(&bench).records.bytes.size > 0);

    send_fetch(&bench, 7, 1, (struct log_end){2, 1}, 4000);
    fixture_advance(bench.fixture, 1000);
    assert_false(bench.ended);
    bench_finish(&bench);
    assert_true(bench.ended);
}

static void test_describe_bounds_observers(void **state) {
    (void)state;
    struct bench bench;
    bench_start(&bench, ALONE);
    for (int32_t id = 2; id < 1100; id++) {
        send_fetch(&bench, id, 1, (struct log_end){1, 1}, 0);
        receive_fetch(&bench);
    }
    struct describe_quorum_request_partition asked = {0};
    struct describe_quorum_request_topic topic = {bytes_of_string(METADATA_TOPIC_NAME),
                                                  {&asked, 1}};
    struct describe_quorum_request request = {{&topic, 1}};
    static const size_t observer_counts[] = {1024, 1024, 0};
    for (size_t i = 0; i < COUNT_OF(observer_counts); i++) {
        struct describe_quorum_response response;
        bench_send(&bench, raft_handle_describe_quorum, &describe_quorum_api, &request);
        bench_receive(&bench, &response);
        struct describe_quorum_response_partition answer =
            response.topics.items[0].partitions.items[0];
        assert_int_equal(answer.leader_id, 1);
        assert_int_equal(answer.high_watermark, 1);
        assert_int_equal(answer.current_voters.items[0].log_end_offset, 1);
        assert_int_equal(answer.observers.count, observer_counts[i]);
        fixture_advance(bench.fixture, 200000);
    }
    bench_finish(&bench);
}

static void test_snapshots_by_time_and_their_damage(void **state) {
    (void)state;
    const char *first = DIRECTORY "00000000000000000001-0000000001.checkpoint";
    const char *second = DIRECTORY "00000000000000000002-0000000001.checkpoint";
    struct bench bench;
    bench_start(&bench, ALONE);
    struct fixture *fixture = bench.fixture;
    fixture_advance(fixture, 59000);
    assert_null(disk_read(fixture->host, first).data);
    fixture_advance(fixture, 2000);
    append_one(&bench);
    fixture_advance(fixture, 500000);
    assert_non_null(disk_read(fixture->host, first).data);
    fixture_advance(fixture, 200000);
    assert_null(disk_read(fixture->host, first).data);
    assert_non_null(disk_read(fixture->host, second).data);

    disk_write(fixture->host, second, bytes_of_string("damaged"));
    fixture_crash(fixture);
    fixture_run(fixture, bench_open, &bench);
    fixture_advance(fixture, 90);
    assert_true(fixture_logged(fixture, "is damaged, and will be replaced"));
    assert_null(disk_read(fixture->host, second).data);
    assert_int_equal(raft_leader(bench.raft), 1);

    /* With the snapshot gone, nothing stands for the log. */
    fixture_crash(fixture);
    disk_spoil(fixture->host, DIRECTORY "00000000000000000000.log", 70, bytes_of_string("rot"));
    fixture_run(fixture, bench_open, &bench);
    fixture_advance(fixture, 90);
    assert_true(fixture->halted && fixture_logged(fixture, "there is no other voter"));
    fixture_free(fixture);
}

/* Node 2, which votes for anyone, and as a leader talks nonsense. */

static const struct api_schema *peer_find(void *context, int16_t key, int16_t version) {
    (void)context, (void)version;
    return api_schema_find(key);
}

static void peer_grant_vote(struct request *request) {
    const struct vote_request *asked = request->body;
    int32_t epoch = asked->topics.items[0].partitions.items[0].replica_epoch;
    struct vote_response_partition grant = {0, KAFKA_NONE, -1, epoch, true};
    struct vote_response_topic topic = {.partitions = {&grant, 1}};
    request_reply(request, &(struct vote_response){.topics = {&topic, 1}});
}

static void peer_handle(void *context, struct request *request) {
    struct bench *bench = context;
    struct fetch_response_topic topic = {.partitions = {&bench->reply, 1}};
    struct fetch_snapshot_response_partition part = {
        .current_leader = {2, 4}, .size = 4, .unaligned_records.bytes = bytes_of_string("junk")};
    struct fetch_snapshot_response_topic part_topic = {.partitions = {&part, 1}};
    if (request->api == &fetch_api) {
        request_reply(request, &(struct fetch_response){.responses = {&topic, 1}});
    } else if (request->api == &fetch_snapshot_api) {
        request_reply(request, &(struct fetch_snapshot_response){.topics = {&part_topic, 1}});
    } else if (request->api == &vote_api) {
        peer_grant_vote(request);
    } else if (request->api == &api_versions_api) {
        struct api_versions_response_api fetches = {API_FETCH, 0, fetch_api.version_max};
        request_reply(request, &(struct api_versions_response){.api_keys = {&fetches, 1}});
    } else {
        request_refuse(request, "node 2 does not care who leads");
    }
}

static void peer_listen(struct task *task, void *argument) {
    struct bench *bench = argument;
    bench->server = (struct server){task->env, {bench, peer_find, peer_handle}, {MIB, MIB, 9000}};
    uint16_t port = 9094;
    assert_int_equal(server_listen(task, &bench->server, "CONTROLLER", NULL, "", &port), STATUS_OK);
    server_accept(&bench->server);
}

static int64_t applied_after_fetch(struct bench *bench, struct log_end end) {
    send_fetch(bench, 2, 2, end, 0);
    receive_fetch(bench);
    fixture_advance(bench->fixture, 90);
    return bench->applied;
}

static void test_commit_needs_the_own_epoch_synced_on_a_majority(void **state) {
    (void)state;
    struct bench bench = {.fixture = fixture_create(1), .voters = ONE_OF_THREE};
    for (int32_t epoch = 1; epoch <= 2; epoch++) {
        if (epoch > 1) fixture_run(bench.fixture, bench_close, &bench);
        fixture_run(bench.fixture, peer_listen, &bench);
        fixture_run(bench.fixture, bench_open, &bench);
        fixture_advance(bench.fixture, 1000);
        assert_true(raft_leader(bench.raft) == 1 && raft_epoch(bench.raft) == epoch);
    }
    assert_int_equal(applied_after_fetch(&bench, (struct log_end){1, 1}), 0);
    assert_int_equal(applied_after_fetch(&bench, (struct log_end){2, 1}), 0); /* Diverged. */
    assert_int_equal(bench.leader_id, -1);
    assert_int_equal(applied_after_fetch(&bench, (struct log_end){2, 2}), 2);
    assert_int_equal(bench.leader_id, 1);

    disk_settings(bench.fixture->host)->sync_latency = (struct latency){500000, 500000};
    append_one(&bench);
    fixture_advance(bench.fixture, 90);
    assert_int_equal(applied_after_fetch(&bench, (struct log_end){3, 2}), 2);
    fixture_advance(bench.fixture, 1000);
    assert_int_equal(bench.applied, 3);
    bench_finish(&bench);
}

/* As after a crash between receiving a snapshot and dropping the log that it replaces. */
static void test_start_finishes_an_installation(void **state) {
    (void)state;
    struct bench bench;
    bench_start(&bench, ALONE);
    struct writer contents = {.env = bench.fixture->env};
    snapshot_build(&contents, &(struct raft_listener){.snapshot_write = on_snapshot_write}, 6, 0);
    const char *part = DIRECTORY "00000000000000000070-0000000006.checkpoint.part";
    disk_write(bench.fixture->host, part, writer_bytes(&contents));
    disk_write(bench.fixture->host, DIRECTORY "00000000000000000050-0000000006.checkpoint",
               writer_bytes(&contents));
    writer_free(&contents);

    fixture_crash(bench.fixture);
    fixture_run(bench.fixture, bench_open, &bench);
    fixture_advance(bench.fixture, 90);
    assert_int_equal(bench.applied, 51);
    assert_int_equal(raft_epoch(bench.raft), 7);
    assert_null(disk_read(bench.fixture->host, part).data);
    bench_finish(&bench);
}

static void test_nonsense_from_the_leader_changes_nothing(void **state) {
    (void)state;
    /* clang-format off */
    static const struct {
        struct fetch_response_diverging_epoch diverging;
        struct fetch_response_snapshot_id snapshot;
        const char *records, *complaint;
    } rows[] = {
        {{1, -5}, {-1, -1}, NULL, "lacks committed records"},
        {{1, INT64_MAX}, {-1, -1}, NULL, "beyond the end of the log"},
        {{-1, -1}, {0, 1}, NULL, "contradicts committed records"},
        {{-1, -1}, {INT64_MAX, 1}, NULL, "contradicts committed records"},
        {{-1, -1}, {10, 5}, NULL, "contradicts committed records"},
        {{-1, -1}, {10, 4}, NULL, "sent a damaged snapshot"},
        {{-1, -1}, {-1, -1}, "junk", "sent a damaged batch"},
    };
    /* clang-format on */
    const char *following = "{\"leaderId\":2,\"leaderEpoch\":4,\"votedId\":-1,\"data_version\":0}";
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct bench bench = {.fixture = fixture_create(1), .voters = ONE_OF_THREE};
        bench.reply = (struct fetch_response_partition){
            .high_watermark = INT64_MAX,
            .current_leader = {2, 4},
            .diverging_epoch = rows[i].diverging,
            .snapshot_id = rows[i].snapshot,
            .records.bytes = bytes_of_string(rows[i].records),
        };
        fixture_run(bench.fixture, bench_open, &bench);
        fixture_run(bench.fixture, bench_close, &bench);
        disk_write(bench.fixture->host, DIRECTORY "quorum-state", bytes_of_string(following));
        fixture_run(bench.fixture, peer_listen, &bench);
        fixture_run(bench.fixture, bench_open, &bench);
        fixture_advance(bench.fixture, 3000);
        if (!fixture_logged(bench.fixture, rows[i].complaint)) fail_msg("row %zu", i);
        assert_int_equal(raft_end_offset(bench.raft), 0);
        assert_int_equal(bench.applied, 0);
        bench_finish(&bench);
    }
}

/* Changing the voters */

enum change_kind { ADD, REMOVE, UPDATE };

struct change {
    const char *name;
    enum change_kind kind;
    int32_t id;
    uint8_t disk;
    const char *host;
    int16_t error_code;
    int32_t epoch;
    int16_t level_max;
};

static int16_t ask_change(struct bench *bench, struct change change) {
    struct uuid disk = {{change.disk}};
    struct bytes name = bytes_of_string("CONTROLLER"), host = bytes_of_string(change.host);
    struct add_raft_voter_request_listener added = {name, host, 9094};
    struct update_raft_voter_request_listener updated = {name, host, 9094};
    struct add_raft_voter_request add = {{0}, 5000, change.id, disk, {&added, 1}, true};
    struct remove_raft_voter_request remove = {{0}, change.id, disk};
    struct update_raft_voter_request update = {{0},  change.epoch,  change.id,
                                               disk, {&updated, 1}, {0, change.level_max}};
    if (change.kind == ADD) {
        struct add_raft_voter_response response;
        bench_send(bench, raft_handle_add_voter, &add_raft_voter_api, &add);
        bench_receive(bench, &response);
        return response.error_code;
    }
    if (change.kind == REMOVE) {
        struct remove_raft_voter_response response;
        bench_send(bench, raft_handle_remove_voter, &remove_raft_voter_api, &remove);
        bench_receive(bench, &response);
        return response.error_code;
    }
    struct update_raft_voter_response response;
    bench_send(bench, raft_handle_update_voter, &update_raft_voter_api, &update);
    bench_receive(bench, &response);
    return response.error_code;
}

static void test_unsound_changes_of_voters_change_nothing(void **state) {
    (void)state;
    static const struct change rows[] = {
        {"the same id with another disk", ADD, 1, 2, "localhost", KAFKA_DUPLICATE_VOTER},
        {"nothing listens there", ADD, 2, 2, "localhost", KAFKA_REQUEST_TIMED_OUT},
        {"no disk", ADD, 2, 0, "localhost", KAFKA_INVALID_REQUEST},
        {"no host", ADD, 2, 2, "", KAFKA_INVALID_REQUEST},
        {"a line break in the host", ADD, 2, 2, "a\nb", KAFKA_INVALID_REQUEST},
        {"another disk", REMOVE, 1, 2, "", KAFKA_VOTER_NOT_FOUND},
        {"the last voter", REMOVE, 1, 1, "", KAFKA_VOTER_NOT_FOUND},
        {"another disk", UPDATE, 1, 2, "localhost", KAFKA_VOTER_NOT_FOUND, 1, 1},
        {"no voter", UPDATE, 2, 2, "localhost", KAFKA_VOTER_NOT_FOUND, 1, 1},
        {"an old epoch", UPDATE, 1, 1, "localhost", KAFKA_FENCED_LEADER_EPOCH, 0, 1},
        {"a later epoch", UPDATE, 1, 1, "localhost", KAFKA_UNKNOWN_LEADER_EPOCH, 2, 1},
        {"too old a version", UPDATE, 1, 1, "localhost", KAFKA_INVALID_REQUEST, 1, 0},
    };
    struct bench bench;
    bench_start(&bench, ALONE);
    assert_int_equal(ask_change(&bench, rows[1]), KAFKA_UNSUPPORTED_VERSION);
    assert_null(raft_upgrade_problem(bench.raft));
    raft_upgrade(bench.raft);
    fixture_advance(bench.fixture, 90);
    int64_t end_offset = raft_end_offset(bench.raft);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int16_t error_code = ask_change(&bench, rows[i]);
        if (error_code != rows[i].error_code || raft_end_offset(bench.raft) != end_offset)
            fail_msg("%s: error %d", rows[i].name, error_code);
    }

    /* The log, and not the settings, says what kind of quorum this is. */
    fixture_lose_power(bench.fixture);
    fixture_run(bench.fixture, bench_open, &bench);
    fixture_advance(bench.fixture, 90);
    assert_int_equal(raft_version(bench.raft), RAFT_VERSION_DYNAMIC);
    struct ballot ballot;
    assert_true(ballot_parse(disk_read(bench.fixture->host, DIRECTORY "quorum-state"), &ballot));
    assert_true(ballot.epoch == 2 && uuid_equal(ballot.voted_directory_id, (struct uuid){{1}}));
    bench_finish(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_votes),
        cmocka_unit_test(test_fetches),
        cmocka_unit_test(test_unsound_changes_of_voters_change_nothing),
        cmocka_unit_test(test_held_fetch_ends_on_news_and_on_close),
        cmocka_unit_test(test_describe_bounds_observers),
        cmocka_unit_test(test_snapshots_by_time_and_their_damage),
        cmocka_unit_test(test_commit_needs_the_own_epoch_synced_on_a_majority),
        cmocka_unit_test(test_start_finishes_an_installation),
        cmocka_unit_test(test_nonsense_from_the_leader_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
