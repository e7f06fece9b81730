/* Registration, sessions, ISR changes and failover, through the controller's handlers. */
#include "tests/unit/support/controller_rig.h"

#include "metadata/features.h"
#include "raft/raft.h"

enum { PAST_SESSION_MS = RIG_SESSION_MS + 500 };

/* Brokers 1 to 3, and one partition on all of them. */
static struct rig *cluster(void) {
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "123");
    rig_create_topic(rig, "123", 1);
    return rig;
}

static const struct image_partition *the_partition(const struct rig *rig) {
    return image_partition(rig_topic(rig, "t"), 0);
}

static const struct broker_heartbeat_response *ask_to_stop(struct rig *rig, int32_t id) {
    struct broker_heartbeat_request body = rig_heartbeat(rig, id);
    body.want_shut_down = true;
    return rig_call(rig, &broker_heartbeat_api, &body);
}

static struct alter_partition_request_partition proposal_of(struct rig *rig, const char *digits) {
    struct alter_partition_request_partition proposal = {
        .leader_epoch = the_partition(rig)->leader_epoch,
        .partition_epoch = the_partition(rig)->partition_epoch,
        .new_isr = test_ids(&rig->arena, digits)};
    FOR_EACH (id, proposal.new_isr)
        *ARENA_PUSH(&rig->arena, proposal.new_isr_with_epochs) =
            (struct alter_partition_request_isr_member){*id, rig->epochs[*id]};
    return proposal;
}

static const struct alter_partition_response_partition *
propose(struct rig *rig, int32_t leader, int16_t version,
        struct alter_partition_request_partition *proposals, size_t count) {
    struct alter_partition_request_topic topic = {rig_topic(rig, "t")->id, {proposals, count}};
    const struct alter_partition_request body = {leader, rig->epochs[leader], {&topic, 1}};
    const struct alter_partition_response *response =
        rig_await(rig_send(rig, &alter_partition_api, version, &body));
    assert_int_equal(response->error_code, KAFKA_NONE);
    return response->topics.items[0].partitions.items;
}

static void test_first_activation_bootstraps_once(void **state) {
    (void)state;
    struct rig *rig = rig_create("metadata.max.idle.interval.ms=0");
    assert_int_equal(image_feature_level(rig->image, FEATURE_METADATA_VERSION), 29);
    assert_int_equal(image_feature_level(rig->image, FEATURE_ELR_VERSION), 1);
    assert_true(bytes_equal_string(image_cluster_setting(rig->image, MIN_INSYNC_REPLICAS), "2"));
    int64_t end = rig->applied_end;
    rig_fail_over(rig);
    rig_pass_time(rig, 5000, "");
    assert_int_equal(rig->applied_end, end);
    rig_free(rig);
}

static void test_idle_log_moves(void **state) {
    (void)state;
    struct rig *rig = rig_create("metadata.max.idle.interval.ms=500");
    int64_t end = rig->applied_end;
    rig_pass_time(rig, 5000, "");
    assert_in_range(rig->applied_end - end, 9, 11);
    rig_free(rig);
}

static void test_registration_is_checked(void **state) {
    (void)state;
    struct rig *rig = cluster();
    struct broker_registration_request bodies[9];
    for (size_t i = 0; i < COUNT_OF(bodies); i++) bodies[i] = rig_registration(rig, 4);
    bodies[0].cluster_id = bytes_of_string("other");
    bodies[1].features.count = 1;
    bodies[2].features.items[0].max_supported_version = 28;
    *ARENA_PUSH(&rig->arena, bodies[3].features) =
        (struct broker_registration_request_feature){bytes_of_string("needed"), 1, 1};
    bodies[4].broker_id = -1;
    bodies[5].log_dirs.count = 0;
    bodies[6].log_dirs.items[0] = (struct uuid){.bytes[15] = 2};
    bodies[7].log_dirs.items[0] = test_uuid(1);
    bodies[8] = rig_registration(rig, 1);
    static const enum kafka_error errors[] = {
        KAFKA_INCONSISTENT_CLUSTER_ID,      KAFKA_UNSUPPORTED_VERSION,
        KAFKA_UNSUPPORTED_VERSION,          KAFKA_UNSUPPORTED_VERSION,
        KAFKA_INVALID_REGISTRATION,         KAFKA_INVALID_REGISTRATION,
        KAFKA_INVALID_REGISTRATION,         KAFKA_INVALID_REGISTRATION,
        KAFKA_DUPLICATE_BROKER_REGISTRATION};
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        if (rig_register(rig, &bodies[i]) != errors[i]) fail_msg("case %zu", i);
    assert_int_equal(map_count(&rig->image->brokers), 3);
    assert_string_equal(rig_state(rig, 0), "1/123//");
    rig_free(rig);
}

static void test_unfencing_waits_for_the_registration(void **state) {
    (void)state;
    struct rig *rig = rig_create("metadata.max.idle.interval.ms=0");
    const struct broker_registration_request registration = rig_registration(rig, 1);
    assert_int_equal(rig_register(rig, &registration), KAFKA_NONE);
    int64_t epoch = rig->epochs[1];
    assert_int_equal(epoch, rig->applied_end - 1);

    static const struct {
        int64_t epoch_error, lag;
        enum kafka_error error;
        bool want_fence, caught_up, fenced;
    } rows[] = {
        {1, 0, KAFKA_STALE_BROKER_EPOCH, false, false, true},
        {0, 1, KAFKA_NONE, false, false, true},
        {0, 0, KAFKA_NONE, true, true, true},
        {0, 0, KAFKA_NONE, false, true, false},
        {0, 0, KAFKA_NONE, true, true, true},
        {0, 0, KAFKA_NONE, false, true, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct broker_heartbeat_request body = {1, epoch + rows[i].epoch_error,
                                                      epoch - rows[i].lag, rows[i].want_fence};
        const struct broker_heartbeat_response *response =
            rig_call(rig, &broker_heartbeat_api, &body);
        if (response->error_code != (int16_t)rows[i].error ||
            response->is_caught_up != rows[i].caught_up || response->is_fenced != rows[i].fenced ||
            image_broker(rig->image, 1)->fenced != rows[i].fenced)
            fail_msg("row %zu", i);
    }

    /* A late copy of the request changes nothing. */
    assert_int_equal(rig_register(rig, &registration), KAFKA_NONE);
    assert_int_equal(rig->epochs[1], epoch);
    assert_true(image_broker_is_active(rig->image, 1));
    rig_free(rig);
}

static void test_silence_moves_the_leader(void **state) {
    (void)state;
    struct rig *rig = cluster();
    rig_pass_time(rig, 0, "123");
    rig_pass_time(rig, RIG_SESSION_MS - 1000, "23");
    assert_string_equal(rig_state(rig, 0), "1/123//");
    rig_pass_time(rig, 1500, "23");
    assert_string_equal(rig_state(rig, 0), "2/23//");
    assert_true(fixture_logged(rig->fixture,
                               "t-0: leader 1 -> 2 in epoch 1 (from the ISR), ISR [1,2,3] -> "
                               "[2,3], because the session of broker 1 expired."));
    rig_free(rig);
}

/* Broker 1 leads alone, with 2 in the ELR, and then falls silent too. */
static struct rig *cluster_gone_dark(void) {
    struct rig *rig = cluster();
    rig_pass_time(rig, PAST_SESSION_MS, "12");
    rig_pass_time(rig, PAST_SESSION_MS, "1");
    assert_string_equal(rig_state(rig, 0), "1/1/2/");
    rig_pass_time(rig, PAST_SESSION_MS, "");
    assert_string_equal(rig_state(rig, 0), "-//12/1");
    return rig;
}

static void restart(struct rig *rig, int32_t id, bool clean) {
    struct broker_registration_request body = rig_registration(rig, id);
    if (clean) body.previous_broker_epoch = rig->epochs[id];
    assert_int_equal(rig_register(rig, &body), KAFKA_NONE);
    rig_pass_time(rig, 0, (const char[]){(char)('0' + id), '\0'});
}

static void test_restarts_after_an_outage(void **state) {
    (void)state;
    static const struct {
        const char *name, *bug;
        struct {
            int32_t id;
            bool clean;
            const char *after;
        } steps[3];
    } rows[] = {
        {"clean leader", NULL, {{3, true, "-//12/1"}, {1, true, "1/1/2/"}, {2, false, "1/1//"}}},
        {"lossy leader", NULL, {{1, false, "-//2/1"}, {3, true, "-//2/1"}, {2, true, "2/2//"}}},
        {"all unclean", NULL, {{2, false, "-//1/1"}, {3, false, "-//1/1"}, {1, false, "1/1//"}}},
        {"leader first", NULL, {{1, false, "-//2/1"}, {2, false, "1/1//"}, {3, false, "1/1//"}}},
        {"rule off",
         "last-replica-standing",
         {{1, false, "1/1/2/"}, {2, false, "1/1/2/"}, {3, false, "1/1/2/"}}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig *rig = cluster_gone_dark();
        rig->fixture->env->io->bug = rows[i].bug;
        for (size_t step = 0; step < COUNT_OF(rows[i].steps); step++) {
            restart(rig, rows[i].steps[step].id, rows[i].steps[step].clean);
            if (strcmp(rig_state(rig, 0), rows[i].steps[step].after) != 0)
                fail_msg("%s, step %zu: %s", rows[i].name, step, rig_state(rig, 0));
        }
        rig_free(rig);
    }
}

static void test_inherited_sessions(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int32_t id;
        bool heard_from, same_directory;
        enum kafka_error error;
    } rows[] = {
        {"same disk", 1, false, true, KAFKA_NONE},
        {"another disk", 1, false, false, KAFKA_DUPLICATE_BROKER_REGISTRATION},
        {"alive", 1, true, true, KAFKA_DUPLICATE_BROKER_REGISTRATION},
        {"own broker", RIG_NODE_ID, false, false, KAFKA_NONE},
        {"own broker, alive", RIG_NODE_ID, true, false, KAFKA_DUPLICATE_BROKER_REGISTRATION},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char digits[] = {(char)('0' + rows[i].id), '\0'};
        struct rig *rig = rig_create("");
        rig_start_brokers(rig, digits);
        rig_create_topic(rig, digits, 1);
        rig_fail_over(rig);
        rig_pass_time(rig, 0, rows[i].heard_from ? digits : "");

        struct broker_registration_request body = rig_registration(rig, rows[i].id);
        body.previous_broker_epoch = rig->epochs[rows[i].id];
        if (!rows[i].same_directory) body.log_dirs.items[0] = test_uuid(77);
        if (rig_register(rig, &body) != rows[i].error) fail_msg("%s", rows[i].name);
        if (rows[i].error != KAFKA_NONE) {
            rig_pass_time(rig, PAST_SESSION_MS, "");
            assert_int_equal(rig_register(rig, &body), KAFKA_NONE);
        }

        /* Even the only replica, after a clean stop, never resumes its old leader epoch. */
        assert_int_equal(the_partition(rig)->leader, NO_LEADER);
        rig_pass_time(rig, 0, digits);
        if (!rows[i].same_directory) {
            assert_int_equal(the_partition(rig)->leader, NO_LEADER);
            assert_int_equal(rig_assign(rig, rows[i].id, 0, test_uuid(77)), KAFKA_NONE);
        }
        assert_int_equal(the_partition(rig)->leader, rows[i].id);
        assert_int_equal(the_partition(rig)->leader_epoch, 2);
        rig_free(rig);
    }
}

static void test_controlled_shutdown(void **state) {
    (void)state;
    struct rig *rig = cluster();
    assert_false(ask_to_stop(rig, 1)->should_shut_down);
    assert_string_equal(rig_state(rig, 0), "2/23//");
    rig_pass_time(rig, 0, "2");
    assert_false(ask_to_stop(rig, 1)->should_shut_down);
    rig_fail_over(rig);
    assert_false(ask_to_stop(rig, 1)->should_shut_down);
    rig_pass_time(rig, 0, "23");
    assert_true(ask_to_stop(rig, 1)->should_shut_down);

    /* A heartbeat from before the shutdown neither revives it nor holds up its successor. */
    const struct broker_heartbeat_request late = rig_heartbeat(rig, 1);
    const struct broker_heartbeat_response *response = rig_call(rig, &broker_heartbeat_api, &late);
    assert_true(response->is_fenced);
    restart(rig, 1, true);

    assert_true(ask_to_stop(rig, 3)->should_shut_down); /* It led nothing. */
    assert_string_equal(rig_state(rig, 0), "2/2/3/");
    assert_true(ask_to_stop(rig, 1)->should_shut_down);
    assert_true(ask_to_stop(rig, 2)->should_shut_down); /* Nobody is left to tell. */
    assert_string_equal(rig_state(rig, 0), "-//23/2");
    rig_free(rig);
}

static void test_alter_partition_is_checked(void **state) {
    (void)state;
    static const struct {
        const char *name, *isr;
        int32_t sender, index, leader_epoch_error, partition_epoch_error;
        int8_t recovery_state;
        enum kafka_error error;
    } rows[] = {
        {"unknown partition", "2", 2, 1, 0, 0, 0, KAFKA_UNKNOWN_TOPIC_OR_PARTITION},
        {"newer leader epoch", "2", 2, 0, 1, 0, 0, KAFKA_NOT_CONTROLLER},
        {"newer partition epoch", "2", 2, 0, 0, 1, 0, KAFKA_NOT_CONTROLLER},
        {"older leader epoch", "2", 2, 0, -1, 0, 0, KAFKA_FENCED_LEADER_EPOCH},
        {"older partition epoch", "2", 2, 0, 0, -1, 0, KAFKA_INVALID_UPDATE_VERSION},
        {"not the leader", "23", 3, 0, 0, 0, 0, KAFKA_INVALID_REQUEST},
        {"without the leader", "3", 2, 0, 0, 0, 0, KAFKA_INVALID_REQUEST},
        {"empty", "", 2, 0, 0, 0, 0, KAFKA_INVALID_REQUEST},
        {"not a replica", "24", 2, 0, 0, 0, 0, KAFKA_INVALID_REQUEST},
        {"a member twice", "22", 2, 0, 0, 0, 0, KAFKA_INVALID_REQUEST},
        {"back to recovering", "2", 2, 0, 0, 0, 1, KAFKA_INVALID_REQUEST},
        {"odd recovery state", "2", 2, 0, 0, 0, 7, KAFKA_INVALID_REQUEST},
        {"shutting down", "123", 2, 0, 0, 0, 0, KAFKA_INELIGIBLE_REPLICA},
    };
    struct rig *rig = cluster();
    assert_false(ask_to_stop(rig, 1)->is_fenced);
    for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
        const __typeof__(rows[0]) *row = &rows[i / 2];
        struct alter_partition_request_partition proposal = proposal_of(rig, row->isr);
        proposal.partition_index = row->index;
        proposal.leader_epoch += row->leader_epoch_error;
        proposal.partition_epoch += row->partition_epoch_error;
        proposal.leader_recovery_state = row->recovery_state;
        int16_t error = propose(rig, row->sender, (int16_t)(2 + i % 2), &proposal, 1)->error_code;
        if (error != (int16_t)row->error) fail_msg("%s: %s", row->name, kafka_error_name(error));
        assert_int_equal(the_partition(rig)->partition_epoch, 1);
    }

    struct alter_partition_request_partition proposal = proposal_of(rig, "2");
    struct alter_partition_request_topic topic = {test_uuid(5), {&proposal, 1}};
    struct alter_partition_request body = {2, rig->epochs[2], {&topic, 1}};
    const struct alter_partition_response *response = rig_call(rig, &alter_partition_api, &body);
    assert_int_equal(response->topics.items[0].partitions.items[0].error_code,
                     KAFKA_UNKNOWN_TOPIC_ID);
    body.broker_epoch--;
    response = rig_call(rig, &alter_partition_api, &body);
    assert_int_equal(response->error_code, KAFKA_STALE_BROKER_EPOCH);
    rig_free(rig);
}

static void test_alter_partition_applies_in_order(void **state) {
    (void)state;
    struct rig *rig = cluster();
    struct alter_partition_request_partition proposals[] = {proposal_of(rig, "1"),
                                                            proposal_of(rig, "12")};
    const struct alter_partition_response_partition *results = propose(rig, 1, 3, proposals, 2);
    assert_int_equal(results[0].error_code, KAFKA_NONE);
    assert_true(results[0].leader_id == 1 && results[0].leader_epoch == 0);
    assert_int_equal(results[0].partition_epoch, the_partition(rig)->partition_epoch);
    assert_string_equal(test_digits(&results[0].isr), "1");
    assert_int_equal(results[1].error_code, KAFKA_INVALID_UPDATE_VERSION);
    assert_string_equal(rig_state(rig, 0), "1/1/23/");
    assert_true(fixture_logged(rig->fixture, "a follower has fallen behind"));

    proposals[0] = proposal_of(rig, "13");
    assert_int_equal(propose(rig, 1, 3, proposals, 1)->partition_epoch, 2);
    assert_string_equal(rig_state(rig, 0), "1/13//");

    /* Restating the ISR voids a proposal that is still on its way. */
    proposals[0] = proposal_of(rig, "13");
    proposals[1] = proposal_of(rig, "123");
    assert_int_equal(propose(rig, 1, 3, &proposals[0], 1)->partition_epoch, 3);
    assert_int_equal(propose(rig, 1, 3, &proposals[1], 1)->error_code,
                     KAFKA_INVALID_UPDATE_VERSION);
    rig_free(rig);
}

static void test_delayed_proposal_cannot_admit_a_restarted_broker(void **state) {
    (void)state;
    struct rig *rig = cluster();
    rig_pass_time(rig, PAST_SESSION_MS, "12");
    struct alter_partition_request_partition delayed = proposal_of(rig, "123");
    restart(rig, 3, false);
    assert_int_equal(propose(rig, 1, 3, &delayed, 1)->error_code, KAFKA_INELIGIBLE_REPLICA);
    rig->fixture->env->io->bug = "stale-broker-epoch";
    assert_int_equal(propose(rig, 1, 3, &delayed, 1)->error_code, KAFKA_NONE);
    rig_free(rig);
}

static void test_replies_wait_for_the_commit(void **state) {
    (void)state;
    struct rig *rig = cluster();
    const struct allocate_producer_ids_request good = {1, rig->epochs[1]};
    const struct allocate_producer_ids_request stale = {1, rig->epochs[2]};
    rig->hides_commits = true;
    struct exchange *write = rig_send(rig, &allocate_producer_ids_api, 0, &good);
    struct exchange *refusal = rig_send(rig, &allocate_producer_ids_api, 0, &stale);
    fixture_advance(rig->fixture, 1000);
    assert_true(write->response == NULL && refusal->response == NULL);

    controller_on_commit(rig->controller, rig->applied_end);
    const struct allocate_producer_ids_response *response = rig_await(write);
    assert_true(response->producer_id_start == 0 && response->producer_id_len == 1000);
    response = rig_await(refusal);
    assert_int_equal(response->error_code, KAFKA_STALE_BROKER_EPOCH);

    /* This block commits though its reply is an error, and is never given out again. */
    write = rig_send(rig, &allocate_producer_ids_api, 0, &good);
    rig_fail_over(rig);
    response = rig_await(write);
    assert_int_equal(response->error_code, KAFKA_NOT_CONTROLLER);
    rig->hides_commits = false;
    response = rig_call(rig, &allocate_producer_ids_api, &good);
    assert_int_equal(response->producer_id_start, 2000);
    rig_free(rig);
}

static void test_refused_append_deposes(void **state) {
    (void)state;
    struct rig *rig = cluster();
    controller_activate(rig->controller, rig->image, raft_epoch(rig->raft) + 1);
    const struct allocate_producer_ids_request body = {1, rig->epochs[1]};
    for (int i = 0; i < 2; i++) {
        const struct allocate_producer_ids_response *response =
            rig_call(rig, &allocate_producer_ids_api, &body);
        assert_int_equal(response->error_code, KAFKA_NOT_CONTROLLER);
        assert_false(controller_is_active(rig->controller));
    }
    rig_free(rig);
}

static void test_successor_finishes_a_sweep(void **state) {
    (void)state;
    enum { PARTITIONS = 2500 };
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "12");
    rig_create_topic(rig, "12", PARTITIONS);
    rig_fail_over(rig);
    rig_pass_time(rig, 0, "2");

    const struct broker_registration_request body = rig_registration(rig, 1);
    struct exchange *exchange = rig_send(rig, &broker_registration_api, 4, &body);
    rig_fail_over(rig);
    const struct broker_registration_response *response = rig_await(exchange);
    assert_int_equal(response->error_code, KAFKA_NOT_CONTROLLER);
    assert_string_equal(rig_state(rig, 0), "2/2//");
    assert_string_equal(rig_state(rig, PARTITIONS - 1), "1/12//");
    assert_int_equal(image_broker(rig->image, 1)->epoch, rig->epochs[1]);

    rig_pass_time(rig, 0, "2");
    assert_string_equal(rig_state(rig, PARTITIONS - 1), "2/2/1/");
    assert_int_equal(rig_register(rig, &body), KAFKA_NONE);
    for (int32_t i = 0; i < PARTITIONS; i++) assert_string_equal(rig_state(rig, i), "2/2//");
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_first_activation_bootstraps_once),
        cmocka_unit_test(test_idle_log_moves),
        cmocka_unit_test(test_registration_is_checked),
        cmocka_unit_test(test_unfencing_waits_for_the_registration),
        cmocka_unit_test(test_silence_moves_the_leader),
        cmocka_unit_test(test_restarts_after_an_outage),
        cmocka_unit_test(test_inherited_sessions),
        cmocka_unit_test(test_controlled_shutdown),
        cmocka_unit_test(test_alter_partition_is_checked),
        cmocka_unit_test(test_alter_partition_applies_in_order),
        cmocka_unit_test(test_delayed_proposal_cannot_admit_a_restarted_broker),
        cmocka_unit_test(test_replies_wait_for_the_commit),
        cmocka_unit_test(test_refused_append_deposes),
        cmocka_unit_test(test_successor_finishes_a_sweep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
