/* A leader's side of transactions, over the wire, with a coordinator that answers as it is told. */
#include "tests/unit/support/lab.h"

#include "log/transactions.h"
#include "node/parts.h"
#include "record/txn_marker.h"
#include "replica/partition.h"
#include "replica/verification.h"

enum { PRODUCER = 7, OLD_FLOW = 9, ABORTABLE = 11, NEW_FLOW = 12, ANSWERS_MAX = 4 };

struct rig {
    struct lab *lab;
    /* What the coordinator will say, in order. The last is repeated. */
    enum kafka_error answers[ANSWERS_MAX];
    size_t asked_count;
    bool was_asked_to_add;
    bool marks_first; /* An abort marker overtakes its first answer. */
    struct verification *asking;
    struct timer timer;
};

static struct replicas *rig_replicas(const struct rig *rig) {
    return &rig->lab->nodes[1].node->replicas;
}

static void rig_append_marker(struct rig *rig) {
    struct partition *partition = replicas_find(rig_replicas(rig), rig->asking->items.items[0].key);
    struct writer writer = {.env = rig_replicas(rig)->env};
    struct batch batch = txn_marker_build(&writer, (struct txn_marker){PRODUCER}, 0);
    struct buffer *buffer = buffer_create(writer.env, batch.size);
    batch.bytes.data = memcpy(buffer->data, writer.data, batch.size);
    assert_int_equal(log_append_as_leader(partition->log, buffer, &batch, partition->leader_epoch,
                                          &(struct log_appended){0}),
                     KAFKA_NONE);
    buffer_unref(buffer);
    writer_free(&writer);
}

static void rig_answer(struct timer *timer) {
    struct rig *rig = CONTAINER_OF(timer, struct rig, timer);
    if (rig->marks_first && rig->asked_count == 0) rig_append_marker(rig);
    FOR_EACH (item, rig->asking->items)
        if (item->is_asked) item->error = rig->answers[MIN(rig->asked_count, ANSWERS_MAX - 1)];
    rig->asked_count++;
    verification_answered(rig->asking);
}

static void rig_on_asked(void *context, struct verification *verification) {
    struct rig *rig = context;
    rig->asking = verification;
    rig->was_asked_to_add = verification->adds;
    timer_start(rig_replicas(rig)->env, &rig->timer, 10, rig_answer);
}

/* The log holds one plain record, since an empty one has stricter rules for sequences. */
static void rig_begin(struct rig *rig, int32_t node_count) {
    *rig = (struct rig){lab_create()};
    rig->lab->settings = "request.timeout.ms=1000\n";
    lab_launch(rig->lab, node_count, 1);
    lab_create_topic(rig->lab, 1, node_count == 1 ? "1" : "12");
    lab_produce_many(rig->lab, 1, (struct lab_batch){.awaits_all = true});
    rig_replicas(rig)->transactions = (struct transaction_hooks){rig, rig_on_asked};
}

static enum kafka_error produce(struct rig *rig, int16_t version, int16_t epoch, int32_t sequence) {
    struct writer writer = {.env = rig->lab->fixture->env};
    struct batch_builder builder;
    batch_builder_begin(
        &builder, &writer,
        (struct batch_fields){0, -1, BATCH_TRANSACTIONAL, PRODUCER, epoch, sequence});
    batch_builder_add(&builder, env_wall_ms(writer.env), (struct bytes){0}, (struct bytes){0});
    struct produce_request_partition data = {.records.bytes = batch_builder_finish(&builder).bytes};
    struct produce_request_topic topic = {.name = bytes_of_string("t"),
                                          .partition_data = ONE(&data)};
    struct produce_request request = {.transactional_id = bytes_of_string("id"),
                                      .acks = -1,
                                      .timeout_ms = 1000,
                                      .topic_data = ONE(&topic)};
    const struct produce_response *response =
        lab_call(rig->lab, 1, &produce_api, version, &request);
    writer_free(&writer);
    return response->responses.items[0].partition_responses.items[0].error_code;
}

static enum kafka_error mark(struct rig *rig, struct write_txn_markers_request_marker marker) {
    struct write_txn_markers_request_topic topic = {bytes_of_string("t"), ONE(&(int32_t){0})};
    marker.producer_id = PRODUCER;
    marker.topics.items = &topic;
    marker.topics.count = 1;
    const struct write_txn_markers_response *response = lab_call(
        rig->lab, 1, &write_txn_markers_api, 2, &(struct write_txn_markers_request){ONE(&marker)});
    return response->markers.items[0].topics.items[0].partitions.items[0].error_code;
}

static const struct fetch_response_partition *fetch_committed(struct rig *rig, int32_t id) {
    struct fetch_request_partition partition = fetch_request_partition_default();
    partition.partition_max_bytes = MIB;
    struct fetch_request_topic topic = {.topic = bytes_of_string("t"),
                                        .partitions = ONE(&partition)};
    struct fetch_request request = fetch_request_default();
    request.isolation_level = 1;
    request.topics.items = &topic;
    request.topics.count = 1;
    const struct fetch_response *response = lab_call(rig->lab, id, &fetch_api, 12, &request);
    return &response->responses.items[0].partitions.items[0];
}

static void test_what_a_producer_hears_of_a_verification(void **state) {
    (void)state;
    enum { CONCURRENT = KAFKA_CONCURRENT_TRANSACTIONS };
    static const struct {
        const char *name;
        int16_t version;
        bool marks_first;
        int answers[ANSWERS_MAX];
        enum kafka_error error;
        size_t asked_count; /* 0 for many. */
    } rows[] = {
        {"verified", OLD_FLOW, false, {0}, KAFKA_NONE, 1},
        {"added", NEW_FLOW, false, {0}, KAFKA_NONE, 1},
        {"not added", OLD_FLOW, false, {KAFKA_TRANSACTION_ABORTABLE}, KAFKA_INVALID_TXN_STATE, 1},
        {"abortable",
         ABORTABLE,
         false,
         {KAFKA_TRANSACTION_ABORTABLE},
         KAFKA_TRANSACTION_ABORTABLE,
         1},
        {"fenced", NEW_FLOW, false, {KAFKA_PRODUCER_FENCED}, KAFKA_INVALID_PRODUCER_EPOCH, 1},
        {"moved", NEW_FLOW, false, {KAFKA_NOT_COORDINATOR}, KAFKA_NOT_ENOUGH_REPLICAS, 1},
        {"busy", OLD_FLOW, false, {CONCURRENT}, KAFKA_NOT_ENOUGH_REPLICAS, 1},
        {"busy for a moment", NEW_FLOW, false, {CONCURRENT, CONCURRENT}, KAFKA_NONE, 3},
        {"busy for long",
         NEW_FLOW,
         false,
         {CONCURRENT, CONCURRENT, CONCURRENT, CONCURRENT},
         KAFKA_CONCURRENT_TRANSACTIONS,
         0},
        {"aborted meanwhile",
         OLD_FLOW,
         true,
         {0, KAFKA_INVALID_TXN_STATE},
         KAFKA_INVALID_TXN_STATE,
         2},
        {"an old marker again", OLD_FLOW, true, {0}, KAFKA_NONE, 2},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig rig;
        rig_begin(&rig, 1);
        rig.marks_first = rows[i].marks_first;
        for (size_t j = 0; j < ANSWERS_MAX; j++)
            rig.answers[j] = (enum kafka_error)rows[i].answers[j];
        enum kafka_error error = produce(&rig, rows[i].version, 0, 0);
        const struct fetch_response_partition *answer = fetch_committed(&rig, 1);
        bool is_open = answer->last_stable_offset < answer->high_watermark;
        if (error != rows[i].error || is_open != (error == KAFKA_NONE) ||
            rig.was_asked_to_add != (rows[i].version == NEW_FLOW) ||
            (rows[i].asked_count > 0 && rig.asked_count != rows[i].asked_count))
            fail_msg("%s: error %d after %zu questions", rows[i].name, error, rig.asked_count);
        lab_free(rig.lab);
    }
}

static void test_a_refused_first_batch_is_not_overtaken(void **state) {
    (void)state;
    struct rig rig;
    rig_begin(&rig, 1);
    rig.answers[0] = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    assert_int_equal(produce(&rig, OLD_FLOW, 0, 5), KAFKA_NOT_ENOUGH_REPLICAS);
    assert_int_equal(produce(&rig, OLD_FLOW, 0, 6), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_int_equal(produce(&rig, OLD_FLOW, 0, 5), KAFKA_NONE);
    assert_int_equal(produce(&rig, OLD_FLOW, 0, 6), KAFKA_NONE);
    assert_int_equal(rig.asked_count, 3); /* An open transaction is not verified again. */
    lab_free(rig.lab);
}

static void test_markers_are_fenced(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int16_t epoch;
        int32_t coordinator_epoch;
        int8_t version;
        enum kafka_error error;
    } rows[] = {
        {"old producer", 2, 5, 0, KAFKA_INVALID_PRODUCER_EPOCH},
        {"old coordinator", 3, 4, 0, KAFKA_TRANSACTION_COORDINATOR_FENCED},
        {"previous transaction of v2", 3, 5, 2, KAFKA_INVALID_PRODUCER_EPOCH},
        {"no epoch", -1, 5, 0, KAFKA_INVALID_REQUEST},
        {"right", 4, 5, 2, KAFKA_NONE},
        {"again", 4, 6, 2, KAFKA_NONE},
    };
    struct rig rig;
    rig_begin(&rig, 1);
    struct write_txn_markers_request_marker marker = {.producer_epoch = 3, .coordinator_epoch = 5};
    assert_int_equal(mark(&rig, marker), KAFKA_NONE);
    assert_int_equal(produce(&rig, NEW_FLOW, 3, 0), KAFKA_NONE);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        marker.producer_epoch = rows[i].epoch;
        marker.coordinator_epoch = rows[i].coordinator_epoch;
        marker.transaction_version = rows[i].version;
        enum kafka_error error = mark(&rig, marker);
        bool is_open = fetch_committed(&rig, 1)->last_stable_offset == 2;
        if (error != rows[i].error || is_open != (error != KAFKA_NONE))
            fail_msg("%s: error %d", rows[i].name, error);
    }
    assert_int_equal(produce(&rig, NEW_FLOW, 3, 1), KAFKA_INVALID_PRODUCER_EPOCH);
    lab_free(rig.lab);
}

static void test_a_marker_counts_once_it_is_replicated(void **state) {
    (void)state;
    struct rig rig;
    rig_begin(&rig, 2);
    assert_int_equal(produce(&rig, OLD_FLOW, 0, 0), KAFKA_NONE);
    process_pause(rig.lab->nodes[2].process);
    assert_int_equal(mark(&rig, (struct write_txn_markers_request_marker){0}),
                     KAFKA_REQUEST_TIMED_OUT);
    const struct fetch_response_partition *answer = fetch_committed(&rig, 1);
    assert_int_equal(answer->high_watermark, 2);
    assert_int_equal(answer->last_stable_offset, 1);
    assert_int_equal(answer->aborted_transactions.count, 0);

    process_resume(rig.lab->nodes[2].process);
    lab_advance(rig.lab, 2000);
    for (int32_t id = 1; id <= 2; id++) {
        answer = fetch_committed(&rig, id);
        assert_int_equal(answer->last_stable_offset, 3);
        assert_int_equal(answer->aborted_transactions.count, 1);
        assert_int_equal(answer->aborted_transactions.items[0].first_offset, 1);
    }
    lab_free(rig.lab);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_a_producer_hears_of_a_verification),
        cmocka_unit_test(test_a_refused_first_batch_is_not_overtaken),
        cmocka_unit_test(test_markers_are_fenced),
        cmocka_unit_test(test_a_marker_counts_once_it_is_replicated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
