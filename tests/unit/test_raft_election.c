/* The parts of the quorum that do no I/O: the election, and the formats of its files. */
#include "raft/ballot_file.h"
#include "raft/snapshot.h"
#include "tests/unit/support/fixture.h"

enum { STEPS_MAX = 5, OBSERVER = 9 };

#define TIMEOUT                                                                                    \
    { EVENT_TIMEOUT, .now_ms = 1 }
#define RETIRE                                                                                     \
    { EVENT_RETIRE, .now_ms = 1 }
#define ANSWERED                                                                                   \
    { EVENT_LEADER_ANSWERED, .now_ms = 1 }
#define GONE                                                                                       \
    { EVENT_LEADER_GONE, .now_ms = 1 }
#define GRANTED(from)                                                                              \
    { EVENT_GRANTED, from, .now_ms = 1 }
#define NEWS(from, epoch, leader)                                                                  \
    { EVENT_NEWS, from, epoch, leader, .now_ms = 1 }
#define ENDED(from, epoch)                                                                         \
    { EVENT_EPOCH_ENDED, from, epoch, .now_ms = 1 }
#define PRE_VOTE(from, epoch, order)                                                               \
    { EVENT_PRE_VOTE_ASKED, from, epoch, 0, order, .now_ms = 1 }
#define VOTE(from, epoch, order)                                                                   \
    { EVENT_VOTE_ASKED, from, epoch, 0, order, .now_ms = 1 }

#define VOTERS(...)                                                                                \
    { EVENT_VOTERS_CHANGED, .electorate = &(const struct electorate){__VA_ARGS__}, .now_ms = 1 }
#define VOTE_WITH_DISK(from, epoch, disk)                                                          \
    { EVENT_VOTE_ASKED, from, epoch, .directory_id = {{disk}}, .now_ms = 1 }

static void test_steps(void **state) {
    (void)state;
    /* clang-format off */
    const struct {
        const char *name; int32_t node_id; struct ballot saved;
        struct election_event steps[STEPS_MAX];
        enum role role; struct ballot ballot; bool granted; /* By the last step. */
    } rows[] = {
        {"a timeout raises no epoch", 2, {5, -1, -1}, {TIMEOUT, GRANTED(2), TIMEOUT},
         ROLE_PROSPECTIVE, {5, -1, -1}},
        {"a grant counts once", 2, {5, -1, -1}, {TIMEOUT, GRANTED(1), GRANTED(1), GRANTED(7)},
         ROLE_PROSPECTIVE, {5, -1, -1}},
        {"pre-votes are not votes", 2, {5, -1, -1}, {TIMEOUT, GRANTED(2), GRANTED(1), GRANTED(2)},
         ROLE_CANDIDATE, {6, -1, 2}},
        {"wins", 2, {5, -1, -1}, {TIMEOUT, GRANTED(2), GRANTED(1), GRANTED(2), GRANTED(3)},
         ROLE_LEADER, {6, 2, 2}},
        {"a leader does not resume", 2, {5, 2, 2}, {NEWS(1, 5, 2)}, ROLE_RESIGNED, {5, 2, 2}},
        {"nor does a candidate", 2, {5, -1, 2}, {GRANTED(2), GRANTED(1)},
         ROLE_UNATTACHED, {5, -1, 2}},
        {"the last epoch", 2, {INT32_MAX, -1, -1}, {TIMEOUT, GRANTED(2), GRANTED(1)},
         ROLE_UNATTACHED, {INT32_MAX, -1, -1}},
        {"retired", 2, {5, 1, -1}, {RETIRE, TIMEOUT}, ROLE_UNATTACHED, {5, 1, -1}},

        {"votes", 2, {5, 1, -1}, {VOTE(3, 6, 0)}, ROLE_UNATTACHED, {6, -1, 3}, true},
        {"votes once", 2, {6, -1, 3}, {VOTE(1, 6, 1)}, ROLE_UNATTACHED, {6, -1, 3}},
        {"repeats its vote", 2, {6, -1, 3}, {VOTE(3, 6, 0)}, ROLE_UNATTACHED, {6, -1, 3}, true},
        {"not for a shorter log", 2, {5, 1, -1}, {VOTE(3, 6, -1)}, ROLE_UNATTACHED, {6, -1, -1}},
        {"not in an old epoch", 2, {5, -1, -1}, {VOTE(3, 4, 1)}, ROLE_UNATTACHED, {5, -1, -1}},
        {"not in a won epoch", 2, {5, 1, -1}, {VOTE(3, 5, 1)}, ROLE_FOLLOWER, {5, 1, -1}},
        {"for a voter that it has yet to hear of", 2, {5, 1, -1}, {VOTE(7, 6, 1)},
         ROLE_UNATTACHED, {6, -1, 7}, true},
        {"not for the same id with another disk", 2, {5, 1, -1},
         {VOTE_WITH_DISK(3, 6, 1), VOTE_WITH_DISK(3, 6, 2)}, ROLE_UNATTACHED, {6, -1, 3, {{1}}}},

        {"no pre-vote under a live leader", 2, {5, 1, -1}, {ANSWERED, PRE_VOTE(3, 5, 1)},
         ROLE_FOLLOWER, {5, 1, -1}},
        {"a pre-vote once it is gone", 2, {5, 1, -1}, {ANSWERED, GONE, PRE_VOTE(3, 5, 0)},
         ROLE_FOLLOWER, {5, 1, -1}, true},
        {"a pre-vote once it resigns", 2, {5, 1, -1}, {ANSWERED, ENDED(1, 5), PRE_VOTE(3, 5, 0)},
         ROLE_UNATTACHED, {5, 1, -1}, true},
        {"no pre-vote for a shorter log", 2, {5, -1, -1}, {PRE_VOTE(3, 5, -1)},
         ROLE_UNATTACHED, {5, -1, -1}},
        {"yields to a lower id", 2, {5, -1, -1}, {TIMEOUT, PRE_VOTE(1, 5, 0)},
         ROLE_UNATTACHED, {5, -1, -1}, true},
        {"but not to a higher", 2, {5, -1, -1}, {TIMEOUT, PRE_VOTE(3, 5, 0)},
         ROLE_PROSPECTIVE, {5, -1, -1}, true},

        {"keeps its vote as follower", 2, {5, -1, 3}, {NEWS(3, 5, 1)}, ROLE_FOLLOWER, {5, 1, 3}},
        {"a second leader", 2, {5, 1, -1}, {NEWS(3, 5, 3)}, ROLE_FOLLOWER, {5, 1, -1}},
        {"hearsay of a lost leader", 2, {5, 1, -1}, {TIMEOUT, NEWS(3, 5, 1)},
         ROLE_PROSPECTIVE, {5, 1, -1}},
        {"its own word", 2, {5, 1, -1}, {TIMEOUT, NEWS(1, 5, 1)}, ROLE_FOLLOWER, {5, 1, -1}},

        {"grants do not outlast their voters", 2, {5, -1, -1},
         {TIMEOUT, GRANTED(1), VOTERS({1, 2, 4}, 3, true, true), GRANTED(2), GRANTED(3)},
         ROLE_PROSPECTIVE, {5, -1, -1}},
        {"half removed, it stands without its own vote", 2, {5, -1, -1},
         {VOTERS({1, 3}, 2, false, true), GRANTED(2), GRANTED(1)}, ROLE_PROSPECTIVE, {5, -1, -1}},
        {"and can win", 2, {5, -1, -1}, {VOTERS({1}, 1, false, true), GRANTED(1), GRANTED(1)},
         ROLE_LEADER, {6, 2, 2}},
        {"but resigns once it is removed", 2, {5, -1, -1},
         {VOTERS({1}, 1, false, true), GRANTED(1), GRANTED(1), VOTERS({1}, 1)},
         ROLE_RESIGNED, {6, 2, 2}},
        {"hearsay of a leader that it cannot ask", 2, {5, 7, -1}, {TIMEOUT, NEWS(3, 5, 7)},
         ROLE_FOLLOWER, {5, 7, -1}},

        {"an observer never stands", OBSERVER, {5, 1, -1}, {TIMEOUT, TIMEOUT},
         ROLE_UNATTACHED, {5, 1, -1}},
        {"nor joins an epoch without a leader", OBSERVER, {5, 1, -1}, {NEWS(3, 6, -1)},
         ROLE_FOLLOWER, {5, 1, -1}},
        {"but takes hearsay", OBSERVER, {5, 1, -1}, {TIMEOUT, NEWS(3, 5, 1)},
         ROLE_FOLLOWER, {5, 1, -1}},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct config config = {.node_id = rows[i].node_id,
                                .controller_quorum_election_timeout_ms = 1000,
                                .controller_quorum_fetch_timeout_ms = 2000};
        bool votes = rows[i].node_id != OBSERVER;
        struct electorate electorate = {{1, 2, 3}, 3, votes, votes};
        struct election election;
        election_init(&election, &config, &electorate, rows[i].saved, 0, 0);
        bool granted = false;
        for (size_t step = 0; step < STEPS_MAX && rows[i].steps[step].now_ms != 0; step++)
            granted = election_step(&election, &rows[i].steps[step]);
        struct ballot ballot = election.ballot;
        if (election.role != rows[i].role || granted != rows[i].granted ||
            memcmp(&ballot, &rows[i].ballot, sizeof ballot) != 0)
            fail_msg("%s: role %d, ballot {%d, %d, %d}, granted %d", rows[i].name, election.role,
                     ballot.epoch, ballot.leader_id, ballot.voted_id, granted);
    }
}

static void test_ballot_text(void **state) {
    (void)state;
    /* clang-format off */
    static const struct { const char *text; bool sound; struct ballot ballot; } rows[] = {
        {"{\"clusterId\":\"\",\"leaderId\":2,\"leaderEpoch\":7,\"votedId\":-1,\"appliedOffset\":0,"
         "\"currentVoters\":[{\"voterId\":1}],\"data_version\":0}", true, {7, 2, -1}},
        {"{ \"leaderId\" : -1, \"leaderEpoch\": 3, \"votedId\":1,"
         "\"votedDirectoryId\":\"BwAAAAAAAAAAAAAAAAAAAA\",\"data_version\":1 }\n", true, {3, -1, 1, {{7}}}},
        {"{\"leaderId\":1,\"leaderEpoch\":3,\"votedId\":1,\"votedDirectoryId\":\"A\",\"data_version\":1}"},
        {"{\"leaderId\":1,\"leaderEpoch\":3,\"votedId\":1,\"data_version\":1}"},
        {"{\"leaderId\":1,\"leaderEpoch\":3,\"votedId\":1,\"data_version\":2}"},
        {"{\"leaderId\":1,\"leaderEpoch\":-1,\"votedId\":1,\"data_version\":0}"},
        {"{\"leaderId\":1,\"leaderEpoch\":2147483648,\"votedId\":1,\"data_version\":0}"},
        {"{\"leaderId\":1,\"leaderEpoch\":3,\"data_version\":0}"},
        {"{\"data_version\":0,\"leaderId\":1,\"votedId\":1,\"leaderEpoch\":3"},
        {""},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct ballot ballot = {0};
        bool sound = ballot_parse(bytes_of_string(rows[i].text), &ballot);
        if (sound != rows[i].sound ||
            (sound && memcmp(&ballot, &rows[i].ballot, sizeof ballot) != 0))
            fail_msg("%s", rows[i].text);
    }
}

static void test_snapshot_names(void **state) {
    (void)state;
    static const struct {
        const char *name;
        bool is_snapshot;
    } rows[] = {
        {"00000000000000000120-0000000007.checkpoint", true},
        {"00000000000000000120-0000000007.checkpoint.part", false},
        {"00000000000000000120-2147483648.checkpoint", false},
        {"99999999999999999999-0000000007.checkpoint", false},
        {"00000000000000000120.snapshot", false},
        {"120-7.checkpoint", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct log_end id = {0};
        if (snapshot_parse_name(rows[i].name, &id) != rows[i].is_snapshot)
            fail_msg("%s", rows[i].name);
        if (rows[i].is_snapshot) assert_string_equal(snapshot_path("", id).text + 1, rows[i].name);
    }
}

static void emit_one_record(void *context, void (*emit)(void *, struct bytes), void *sink) {
    (void)context;
    emit(sink, bytes_of_string("record"));
}

static void test_snapshot_damage_is_noticed(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct writer contents = {.env = fixture->env};
    snapshot_build(&contents, &(struct raft_listener){.snapshot_write = emit_one_record}, 7, 1234);
    int64_t timestamp = 0;
    assert_true(snapshot_read_timestamp(writer_bytes(&contents), &timestamp));
    assert_int_equal(timestamp, 1234);
    assert_true(snapshot_is_sound(writer_bytes(&contents)));

    for (size_t size = 0; size < contents.size; size++)
        assert_false(snapshot_is_sound(bytes_make(contents.data, size)));
    contents.data[contents.size / 2 + 20] ^= 1;
    assert_false(snapshot_is_sound(writer_bytes(&contents)));
    contents.data[contents.size / 2 + 20] ^= 1;
    write_int8(&contents, 0);
    assert_false(snapshot_is_sound(writer_bytes(&contents)));
    writer_free(&contents);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps),
        cmocka_unit_test(test_ballot_text),
        cmocka_unit_test(test_snapshot_names),
        cmocka_unit_test(test_snapshot_damage_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
