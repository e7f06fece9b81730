/* What the settings of the quorum, of its log and of a broker's session do. */
#include "tests/unit/support/effect.h"

#include "metadata/image.h"

#define METADATA_DIRECTORY "/data/__cluster_metadata-0"
#define OFTEN_SNAPSHOT "metadata.log.max.snapshot.interval.ms=5000\n"

/* The quorum */

static void start_one_of_two_voters(struct lab *lab) {
    lab_install(lab, 2, 2);
    assert_true(lab_start(lab, 1));
}

/* The other voter accepts connections, and then says nothing. */
static int64_t votes_asked_of_a_silent_voter(struct lab *lab) {
    lab_launch(lab, 2, 2);
    process_pause(lab->nodes[2].process);
    lab_advance(lab, 5000);
    lab_reset_counts(lab);
    lab_advance(lab, 30000);
    return lab->nodes[1].requests[vote_api.key];
}

static int64_t dials_of_an_absent_voter(struct lab *lab) {
    start_one_of_two_voters(lab);
    lab_advance(lab, 10000);
    return lab->nodes[1].ops[IO_CONNECT];
}

static int32_t quorum_leader(struct lab *lab) {
    lab_reset_counts(lab);
    lab_advance(lab, 2000);
    int32_t id = 1;
    while (lab->nodes[id].requests[fetch_api.key] > 0) id++;
    return id;
}

static bool votes_were_asked(struct lab *lab) {
    for (int32_t id = 1; id <= lab->node_count; id++)
        if (lab->nodes[id].requests[vote_api.key] > 0) return true;
    return false;
}

static int64_t time_to_doubt_a_silent_leader(struct lab *lab) {
    lab_launch(lab, 3, 3);
    process_pause(lab->nodes[quorum_leader(lab)].process);
    return lab_await(lab, votes_were_asked);
}

/* A leader that leaves names its successors in order. The first of them is frozen. */
static int64_t time_until_the_second_successor_stands(struct lab *lab) {
    lab_launch(lab, 3, 3);
    int32_t leader = quorum_leader(lab);
    process_pause(lab->nodes[leader == 1 ? 2 : 1].process);
    node_shutdown(lab->nodes[leader].node);
    return lab_await(lab, votes_were_asked);
}

/* Its log */

static struct lab_files after_a_minute(struct lab *lab, const char *suffix) {
    lab_launch(lab, 1, 1);
    lab_advance(lab, 59000);
    return lab_files(lab, 1, METADATA_DIRECTORY, suffix);
}

static int64_t segments_in_a_minute(struct lab *lab) {
    return after_a_minute(lab, ".log").count;
}

static int64_t snapshots_in_a_minute(struct lab *lab) {
    return after_a_minute(lab, ".checkpoint").count;
}

static int64_t idle_writes_in_ten_seconds(struct lab *lab) {
    lab_launch(lab, 1, 1);
    lab_advance(lab, 10000);
    lab_reset_counts(lab);
    lab_advance(lab, 10000);
    return lab->nodes[1].ops[IO_WRITE];
}

/* A broker's session */

static int64_t heartbeats_in_ten_seconds(struct lab *lab) {
    lab_launch(lab, 2, 1);
    lab_reset_counts(lab);
    lab_advance(lab, 10000);
    return lab->nodes[2].requests[broker_heartbeat_api.key];
}

static bool second_is_fenced(struct lab *lab) {
    return image_broker(node_image(lab->nodes[1].node), 2)->fenced;
}

static int64_t time_to_fence_a_silent_broker(struct lab *lab) {
    lab_launch(lab, 2, 1);
    process_pause(lab->nodes[2].process);
    return lab_await(lab, second_is_fenced);
}

static int64_t time_to_fence_a_broker_that_stops(struct lab *lab) {
    lab_launch(lab, 2, 1);
    node_shutdown(lab->nodes[2].node);
    return lab_await(lab, second_is_fenced);
}

static bool has_complained(struct lab *lab) {
    return lab->nodes[1].lines[LOG_ERROR] > 0;
}

static int64_t time_to_complain_of_no_quorum(struct lab *lab) {
    start_one_of_two_voters(lab);
    return lab_await(lab, has_complained);
}

static int64_t time_to_give_up_on_the_controller(struct lab *lab) {
    lab_launch(lab, 2, 1);
    process_pause(lab->nodes[1].process);
    struct create_topics_request_topic topic = {bytes_of_string("t"), 1, 1};
    int64_t began_ms = lab_now_ms(lab);
    lab_call(lab, 2, &create_topics_api, 7, &(struct create_topics_request){ONE(&topic), 60000});
    return lab_now_ms(lab) - began_ms;
}

/* clang-format off */
static struct effect effects[] = {
    {"controller.quorum.election.timeout.ms", votes_asked_of_a_silent_voter, {{"3000", 5, 10}, {"500", 30, 60}}, "controller.quorum.request.timeout.ms=60000"},
    {"controller.quorum.request.timeout.ms", votes_asked_of_a_silent_voter, {{"6000", 4, 10}, {"500", 17, 60}}, "controller.quorum.election.timeout.ms=5000"},
    {"controller.quorum.retry.backoff.ms", dials_of_an_absent_voter, {{"1000", 9, 20}, {"250", 36, 60}}},
    {"controller.quorum.fetch.timeout.ms", time_to_doubt_a_silent_leader, {{"2000", 1500, 2020}, {"6000", 5500, 6020}}},
    {"controller.quorum.election.backoff.max.ms", time_until_the_second_successor_stands, {{"100", 100, 200}, {"800", 800, 900}}, "controller.quorum.election.timeout.ms=10000\ncontrolled.shutdown.enable=false"},

    {"metadata.log.segment.bytes", segments_in_a_minute, {{"100000", EXACTLY(1)}, {"1000", 8, 11}}},
    {"metadata.log.segment.ms", segments_in_a_minute, {{"30000", EXACTLY(2)}, {"10000", EXACTLY(6)}}},
    {"metadata.log.max.record.bytes.between.snapshots", snapshots_in_a_minute, {{"100000", EXACTLY(0)}, {"1000", 8, 10}}},
    {"metadata.log.max.snapshot.interval.ms", snapshots_in_a_minute, {{"25000", EXACTLY(2)}, {"10000", EXACTLY(5)}}},
    {"metadata.max.retention.bytes", snapshots_in_a_minute, {{"1", EXACTLY(1)}, {"100000", 10, 11}}, OFTEN_SNAPSHOT},
    {"metadata.max.retention.ms", snapshots_in_a_minute, {{"12000", 2, 3}, {"32000", 6, 7}}, OFTEN_SNAPSHOT},
    {"metadata.max.idle.interval.ms", idle_writes_in_ten_seconds, {{"0", EXACTLY(0)}, {"1000", 9, 10}}, "replica.high.watermark.checkpoint.interval.ms=100000"},

    {"broker.heartbeat.interval.ms", heartbeats_in_ten_seconds, {{"2000", 4, 6}, {"500", 19, 21}}},
    {"broker.session.timeout.ms", time_to_fence_a_silent_broker, {{"3000", 2900, 3100}, {"6000", 5900, 6100}}},
    {"controlled.shutdown.enable", time_to_fence_a_broker_that_stops, {{"true", 0, 1000}, {"false", 8000, 9100}}},
    {"initial.broker.registration.timeout.ms", time_to_complain_of_no_quorum, {{"10000", 10000, 15000}, {"30000", 30000, 35000}}},
    {"request.timeout.ms", time_to_give_up_on_the_controller, {{"1000", 1000, 1100}, {"3000", 3000, 3100}}},
};
/* clang-format on */

int main(void) {
    return effects_run(effects, COUNT_OF(effects));
}
