/* What the settings of replication and leadership do. Node 1 is always the controller. */
#include "tests/unit/support/effect.h"

#include "metadata/image.h"
#include "protocol/errors.h"

enum { VALUE_SIZE = 1000, BACKLOG = 20 };

static const struct lab_batch kilobyte = {.value_size = VALUE_SIZE};

static const struct image_partition *partition(struct lab *lab) {
    return &lab_topic(lab, "t")->partitions.items[0];
}

static void open_pair(struct lab *lab, const char *ids) {
    lab_launch(lab, 2, 1);
    lab_create_topic(lab, 1, ids);
    lab_reset_counts(lab);
}

static bool is_alone_in_sync(struct lab *lab) {
    return partition(lab)->isr.count == 1;
}

static bool is_all_in_sync(struct lab *lab) {
    return partition(lab)->isr.count == (size_t)lab->node_count;
}

static void await(struct lab *lab, bool (*holds)(struct lab *lab)) {
    assert_true(lab_await(lab, holds) < LAB_NEVER_MS);
}

static void lose_second(struct lab *lab) {
    process_crash(lab->nodes[2].process);
    await(lab, is_alone_in_sync);
    lab_advance(lab, 10000); /* Its session ends. */
}

/* Fetching */

static int64_t time_to_drop_a_silent_follower(struct lab *lab) {
    open_pair(lab, "12");
    process_pause(lab->nodes[2].process);
    lab_produce_many(lab, 1, kilobyte);
    return lab_await(lab, is_alone_in_sync);
}

static int64_t fetches_in_ten_seconds(struct lab *lab) {
    open_pair(lab, "21");
    lab_advance(lab, 10000);
    return lab->nodes[1].requests[fetch_api.key];
}

static int64_t time_to_commit_a_kilobyte(struct lab *lab) {
    open_pair(lab, "12");
    int64_t began_ms = lab_now_ms(lab);
    lab_produce_many(lab, 1, (struct lab_batch){.value_size = VALUE_SIZE, .awaits_all = true});
    return lab_now_ms(lab) - began_ms;
}

static int64_t fetches_for_a_backlog(struct lab *lab) {
    open_pair(lab, "21");
    network_set_blocked(lab->nodes[1].host, lab->nodes[2].host, true);
    lab_produce_many(lab, BACKLOG, kilobyte);
    network_heal(lab->fixture->world);
    lab_reset_counts(lab);
    lab_advance(lab, 200);
    return lab->nodes[1].requests[fetch_api.key];
}

static int64_t dials_in_ten_seconds(struct lab *lab, void (*harm)(struct process *)) {
    open_pair(lab, "21");
    harm(lab->nodes[2].process);
    lab_advance(lab, 10000);
    lab_reset_counts(lab);
    lab_advance(lab, 10000);
    return lab->nodes[1].ops[IO_CONNECT];
}

static int64_t dials_of_a_dead_leader(struct lab *lab) {
    return dials_in_ten_seconds(lab, process_crash);
}

static int64_t dials_of_a_silent_leader(struct lab *lab) {
    return dials_in_ten_seconds(lab, process_pause);
}

/* Throttles */

static int64_t time_to_catch_up(struct lab *lab) {
    open_pair(lab, "12");
    lose_second(lab);
    lab_produce_many(lab, BACKLOG, kilobyte);
    assert_true(lab_start(lab, 2));
    return lab_await(lab, is_all_in_sync);
}

static int64_t time_to_catch_up_if_leaders_throttle(struct lab *lab) {
    lab->topic_key = "leader.replication.throttled.replicas";
    lab->topic_value = "*";
    return time_to_catch_up(lab);
}

static int64_t time_to_catch_up_if_followers_throttle(struct lab *lab) {
    lab->topic_key = "follower.replication.throttled.replicas";
    lab->topic_value = "*";
    return time_to_catch_up(lab);
}

/* Leadership */

static int64_t error_without_the_follower(struct lab *lab) {
    open_pair(lab, "12");
    lose_second(lab);
    return lab_produce(lab, (struct lab_batch){.awaits_all = true})->error_code;
}

static bool second_leads(struct lab *lab) {
    return partition(lab)->leader == 2;
}

static int64_t time_to_restore_the_preferred_leader(struct lab *lab) {
    open_pair(lab, "21");
    lose_second(lab);
    assert_true(lab_start(lab, 2));
    await(lab, is_all_in_sync);
    return lab_await(lab, second_leads);
}

static int64_t elects_a_stale_replica(struct lab *lab) {
    lab_launch(lab, 3, 1);
    lab_create_topic(lab, 1, "32");
    lose_second(lab);
    lab_produce_many(lab, 1, kilobyte);
    process_crash(lab->nodes[3].process);
    assert_true(lab_start(lab, 2));
    lab_advance(lab, 20000);
    return second_leads(lab);
}

#define PATIENT "broker.session.timeout.ms=90000\n"
#define SMALL_FETCHES "replica.fetch.max.bytes=1500\n"
#define BALANCE_EACH_SECOND "leader.imbalance.check.interval.seconds=1"

/* clang-format off */
static struct effect effects[] = {
    {"replica.lag.time.max.ms", time_to_drop_a_silent_follower, {{"2000", 1500, 3100}, {"10000", 9500, 15100}}, PATIENT},
    {"replica.fetch.wait.max.ms", fetches_in_ten_seconds, {{"2000", 4, 6}, {"200", 48, 51}}},
    {"replica.fetch.min.bytes", time_to_commit_a_kilobyte, {{"1000", 0, 100}, {"2000", 4000, 5100}}, "replica.fetch.wait.max.ms=5000"},
    {"replica.fetch.max.bytes", fetches_for_a_backlog, {{"11000", 2, 4}, {"1500", 19, 22}}},
    {"replica.fetch.response.max.bytes", fetches_for_a_backlog, {{"11000", 2, 4}, {"1500", 19, 22}}},
    {"replica.fetch.backoff.ms", dials_of_a_dead_leader, {{"2000", 4, 6}, {"500", 19, 21}}, PATIENT},
    {"replica.socket.timeout.ms", dials_of_a_silent_leader, {{"4500", EXACTLY(2)}, {"500", 9, 10}}, PATIENT "replica.fetch.backoff.ms=0"},

    {"leader.replication.throttled.rate", time_to_catch_up_if_leaders_throttle, {{"4000", 4000, 6500}, {"1000", 18000, 23000}}, SMALL_FETCHES},
    {"follower.replication.throttled.rate", time_to_catch_up_if_followers_throttle, {{"4000", 4000, 6500}, {"1000", 18000, 23000}}, SMALL_FETCHES},
    {"leader.replication.throttled.replicas", time_to_catch_up, {{"0:2", 0, 1000}, {"0:1", 18000, 23000}}, SMALL_FETCHES "leader.replication.throttled.rate=1000"},
    {"follower.replication.throttled.replicas", time_to_catch_up, {{"0:1", 0, 1000}, {"0:2", 18000, 23000}}, SMALL_FETCHES "follower.replication.throttled.rate=1000"},

    {"min.insync.replicas", error_without_the_follower, {{"1", EXACTLY(0)}, {"2", EXACTLY(KAFKA_NOT_ENOUGH_REPLICAS)}}},
    {"auto.leader.rebalance.enable", time_to_restore_the_preferred_leader, {{"true", 0, 1100}, {"false", EXACTLY(LAB_NEVER_MS)}}, BALANCE_EACH_SECOND},
    {"leader.imbalance.check.interval.seconds", time_to_restore_the_preferred_leader, {{"1", 0, 1100}, {"60", 35000, 45000}}},
    {"unclean.leader.election.enable", elects_a_stale_replica, {{"false", EXACTLY(0)}, {"true", EXACTLY(1)}}},
};
/* clang-format on */

int main(void) {
    return effects_run(effects, COUNT_OF(effects));
}
