/* Each check that needs no cluster, on a planted fault. */
#include "tests/unit/support/fixture.h"

#include "sim/budget.h"
#include "sim/heap.h"
#include "sim/invariants.h"
#include "sim/model.h"

static struct heap heap;
static struct verdict verdict;
static struct model model;

/* Batches 1 to 4 of one producer, in turn under each codec but the first. Batch n has one record,
 * whose time is 100 n. Batch 5 went to another partition. */
static struct model_partition *make_model(void) {
    verdict = (struct verdict){0};
    model_init(&model, heap_init(&heap), &verdict);
    struct model_partition *partition = model_add_partition(&model, "t", 0);
    struct model_partition *other = model_add_partition(&model, "t", 1);
    for (int number = 1; number <= 5; number++)
        model_add_batch(&model, (struct model_batch){.partition = number < 5 ? partition : other,
                                                     .timestamp = 100 * number,
                                                     .value_size = 8,
                                                     .record_count = 1,
                                                     .codec = (enum codec)(number % CODEC_COUNT),
                                                     .acks_all = true,
                                                     .idempotent = true});
    return partition;
}

/* One character an offset: a digit is that batch, '.' a gap, and 'x' batch 1 with a flipped bit. */
static void write_log(const char *picture, int32_t leader_epoch, struct writer *log) {
    log->size = 0;
    for (int64_t offset = 0; picture[offset] != '\0'; offset++) {
        if (picture[offset] == '.') continue;
        struct batch_fields fields = batch_fields_default();
        fields.base_offset = offset;
        fields.leader_epoch = leader_epoch;
        bool flipped = picture[offset] == 'x';
        model_send_batch(&model, flipped ? 1 : (uint32_t)(picture[offset] - '0'), fields, log);
        if (flipped) log->data[log->size - 2] ^= 1;
    }
}

static void test_history(void **state) {
    (void)state;
    enum budget_state { WITHIN, BEYOND, BEYOND_UNTIL_3 };
    static const struct {
        const char *acked, *read, *on_disk;
        enum budget_state budget;
        bool same_epoch;
        const char *violation;
    } rows[] = {
        {"123", "12", "1234", WITHIN, false, ""},
        {"123", "", "12", WITHIN, false, "lost-write"},
        {"123", "", "124", WITHIN, false, "lost-write"},
        {"", "123", "12", WITHIN, false, "lost-write"},
        {"12", "", "122", WITHIN, false, "duplicate"},
        {"", "", "121", WITHIN, false, "duplicate"},
        {"", "", "132", WITHIN, false, "reordered"},
        {"", "12", "13", WITHIN, false, "inconsistent-offsets"},
        {"", "", "1.2", WITHIN, false, "offset-gap"},
        {"", "", "x", WITHIN, false, "corruption"},
        {"", "", "15", WITHIN, false, "corruption"},
        {"123", "123", "14", BEYOND, false, ""},
        {"", "12", "13", BEYOND, true, "inconsistent-offsets"},
        {"", "", "x", BEYOND, false, "corruption"},
        {"12", "", "1", BEYOND_UNTIL_3, false, ""},
        {"123", "", "1", BEYOND_UNTIL_3, false, "lost-write"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct model_partition *partition = make_model();
        static const uint32_t trusted_from[] = {0, UINT32_MAX, 3};
        partition->excused = rows[i].budget != WITHIN;
        partition->trusted_from = trusted_from[rows[i].budget];
        for (int64_t offset = 0; rows[i].acked[offset] != '\0'; offset++)
            model_on_ack(&model, (uint32_t)(rows[i].acked[offset] - '0'), offset);

        struct writer log = {.env = model.env};
        write_log(rows[i].read, 1, &log);
        struct bytes rest = writer_bytes(&log);
        for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;)
            model_on_read(&model, partition, &batch, "a reader");
        write_log(rows[i].on_disk, rows[i].same_epoch ? 1 : 2, &log);
        model_audit(&model, partition, writer_bytes(&log));
        writer_free(&log);
        model_free(&model);
        if (strcmp(verdict.name, rows[i].violation) != 0)
            fail_msg("row %zu: \"%s\" %s", i, verdict.name, verdict.text);
    }
}

static void test_lookups_by_time(void **state) {
    (void)state;
    static const struct {
        struct model_lookup lookup;
        bool right;
    } rows[] = {
        {{200, true, 1, 200}, true},  {{201, true, 2, 300}, true},  {{200, true, 2, 300}, false},
        {{200, true, 1, 201}, false}, {{301, true, 2, 300}, false}, {{301, false, 3}, true},
        {{300, false, 2}, true},      {{300, false, 3}, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct model_partition *partition = make_model();
        struct writer log = {.env = model.env};
        write_log("123", 1, &log);
        model_on_lookup(&model, partition, rows[i].lookup);
        model_audit(&model, partition, writer_bytes(&log));
        writer_free(&log);
        model_free(&model);
        assert_string_equal(verdict.name, rows[i].right ? "" : "wrong-time-lookup");
    }
}

static void expect_violation(const char *name) {
    assert_string_equal(verdict.name, name);
    verdict = (struct verdict){0};
}

static void test_latest_offsets_and_producer_ids(void **state) {
    (void)state;
    struct model_partition *partition = make_model();
    model_on_latest(&model, partition, 5, 5);
    model_on_producer_id(&model, 1000);
    expect_violation("");
    model_on_latest(&model, partition, 5, 4);
    expect_violation("latest-went-back");
    model_on_producer_id(&model, 1000);
    expect_violation("reused-producer-id");
    model_free(&model);
}

static void test_invariants(void **state) {
    (void)state;
    struct invariants invariants;
    invariants_init(&invariants, heap_init(&heap), &verdict);
    struct uuid topic = {{1}}, namesake = {{2}};
    invariants_on_leader(&invariants, "t", topic, 0, 7, 1);
    invariants_on_leader(&invariants, "t", topic, 0, 8, 2);
    invariants_on_leader(&invariants, "t", topic, 1, 7, 2);
    invariants_on_leader(&invariants, "t", namesake, 0, 7, 2);
    expect_violation("");
    invariants_on_leader(&invariants, "t", topic, 0, 7, 2);
    expect_violation("two-leaders");

    assert_true(invariants_on_metadata(&invariants, 3, (struct metadata_digests){30, 31}, 1));
    assert_false(invariants_on_metadata(&invariants, 3, (struct metadata_digests){30, 0}, 2));
    expect_violation("");
    invariants_on_metadata(&invariants, 3, (struct metadata_digests){99, 31}, 3);
    expect_violation("metadata-differs");
    invariants_on_metadata(&invariants, 3, (struct metadata_digests){30, 99}, 3);
    expect_violation("metadata-differs");
    invariants_on_metadata(&invariants, 2, (struct metadata_digests){20, 0}, 3);
    expect_violation("metadata-differs");
    invariants_free(&invariants);
}

static void test_budget(void **state) {
    (void)state;
    enum { A = 2, B = 4, C = 8, OTHER = 16 };
    static const struct {
        struct budget budget;
        struct damage more;
        bool covered;
    } rows[] = {
        {{false, 2, A | B | C}, {A | B | C, 0}, true},
        {{false, 2, A | B | C}, {A, A}, true},
        {{false, 2, A | B | C, {A, A}}, {A, A}, true},
        {{false, 2, A | B | C, {A, A}}, {B, 0}, false},
        {{false, 2, A | B | C, {A, 0}}, {B, B}, false},
        {{false, 2, A | B | C, {A, A}}, {OTHER, OTHER}, true},
        {{false, 1, A | B | C}, {A, A}, false},
        {{false, 2, A}, {A, A}, false},
        {{true, 1, A | B | C}, {A | B | C, A | B | C}, true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (budget_covers(&rows[i].budget, rows[i].more) != rows[i].covered) fail_msg("row %zu", i);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_history),
        cmocka_unit_test(test_lookups_by_time),
        cmocka_unit_test(test_latest_offsets_and_producer_ids),
        cmocka_unit_test(test_invariants),
        cmocka_unit_test(test_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
