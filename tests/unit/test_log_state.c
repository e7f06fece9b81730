/* The rules of leader epochs and of idempotent producers, and the files that keep them. */
#include "log/epochs.h"
#include "log/producers.h"
#include "tests/unit/support/fixture.h"

static void test_epoch_ends(void **state) {
    (void)state;
    static const struct {
        int32_t asked;
        struct epoch_end end;
    } rows[] = {
        /* Epochs 2, 5 and 6 start at 10, 20 and 30, and the log ends at 35. */
        {-1, {-1, -1}}, {1, {1, 10}}, {2, {2, 20}},  {4, {2, 20}},
        {5, {5, 30}},   {6, {6, 35}}, {7, {-1, -1}},
    };
    struct fixture *fixture = fixture_create(1);
    struct epochs epochs = {0};
    assert_true(epochs_decode(fixture->env, &epochs, bytes_of_string("0\n3\n2 10\n5 20\n6 30\n")));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct epoch_end end = epochs_end(&epochs, rows[i].asked, 35);
        if (end.epoch != rows[i].end.epoch || end.end_offset != rows[i].end.end_offset)
            fail_msg("epoch %d: got %d, ending at %" PRId64, rows[i].asked, end.epoch,
                     end.end_offset);
    }

    epochs_assign(fixture->env, &epochs, 8, 35);
    epochs_assign(fixture->env, &epochs, 6, 35); /* Epoch 8 wrote nothing. */
    epochs_trim_start(&epochs, 25);
    struct writer text = {.env = fixture->env};
    epochs_encode(&epochs, &text);
    assert_string_equal((const char *)text.data, "0\n2\n5 25\n6 30\n");
    writer_free(&text);
    ARRAY_FREE(fixture->env, epochs);
    fixture_free(fixture);
}

static void test_bad_epoch_files(void **state) {
    (void)state;
    static const char *const rows[] = {
        "",
        "1\n0\n",
        "0\n2\n1 0\n",
        "0\n1\n1 0\n2 5\n",
        "0\n1\n1 0",
        "0\n1\n1 -4\n",
        "0\n2\n2 0\n1 5\n",
        "0\n2\n1 5\n2 5\n",
        "0\n1\n2147483648 0\n",
    };
    struct fixture *fixture = fixture_create(1);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct epochs epochs = {0};
        if (epochs_decode(fixture->env, &epochs, bytes_of_string(rows[i])) || epochs.count > 0)
            fail_msg("row %zu was believed", i);
        ARRAY_FREE(fixture->env, epochs);
    }
    fixture_free(fixture);
}

static struct batch make_batch(int64_t offset, int64_t id, int16_t epoch, int32_t sequence,
                               int32_t count) {
    return (struct batch){.base_offset = offset,
                          .last_offset = offset + count - 1,
                          .max_timestamp = 1000 + offset,
                          .producer_id = id,
                          .producer_epoch = epoch,
                          .base_sequence = sequence};
}

/* Producer 1 has written sequences 0 to 11 in pairs, 2 has ended on the last sequence, and 3 has
 * passed it. */
static struct producers *make_producers(struct env *env) {
    struct producers *producers = producers_create(env);
    for (int32_t i = 0; i < 12; i += 2) {
        struct batch batch = make_batch(i, 1, 3, i, 2);
        producers_apply(producers, &batch, false);
    }
    struct batch ends = make_batch(12, 2, 0, INT32_MAX - 1, 2);
    struct batch wraps = make_batch(14, 3, 0, INT32_MAX, 3);
    producers_apply(producers, &ends, false);
    producers_apply(producers, &wraps, false);
    return producers;
}

static void check_sequences(const struct producers *producers) {
    static const struct {
        const char *name;
        int64_t id;
        int16_t epoch;
        int32_t sequence, count;
        enum kafka_error error;
        int64_t original;
    } rows[] = {
        {"next", 1, 3, 12, 1, KAFKA_NONE, -1},
        {"gap", 1, 3, 13, 1, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER, -1},
        {"last again", 1, 3, 10, 2, KAFKA_NONE, 10},
        {"fifth last again", 1, 3, 2, 2, KAFKA_NONE, 2},
        {"sixth last again", 1, 3, 0, 2, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER, -1},
        {"part of the last", 1, 3, 11, 1, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER, -1},
        {"old epoch", 1, 2, 10, 2, KAFKA_INVALID_PRODUCER_EPOCH, -1},
        {"new epoch", 1, 4, 0, 1, KAFKA_NONE, -1},
        {"new epoch, old count", 1, 4, 12, 1, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER, -1},
        {"wrap between batches", 2, 0, 0, 1, KAFKA_NONE, -1},
        {"after a wrap inside one", 3, 0, 2, 1, KAFKA_NONE, -1},
        {"wrapped batch again", 3, 0, INT32_MAX, 3, KAFKA_NONE, 14},
        {"stranger", 4, 0, 9, 1, KAFKA_NONE, -1},
        {"not idempotent", -1, -1, -1, 1, KAFKA_NONE, -1},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct batch batch =
            make_batch(0, rows[i].id, rows[i].epoch, rows[i].sequence, rows[i].count);
        struct log_appended original = {.base_offset = -1};
        enum kafka_error error =
            producers_check(producers, &batch, (struct txn_permit){0}, 17, &original);
        if (error != rows[i].error || original.base_offset != rows[i].original)
            fail_msg("%s: error %d, original %" PRId64, rows[i].name, error, original.base_offset);
    }
}

static void test_sequences_before_and_after_a_snapshot(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct producers *producers = make_producers(fixture->env);
    check_sequences(producers);
    struct writer snapshot = {.env = fixture->env};
    producers_encode(producers, &snapshot);
    producers_free(producers);
    assert_int_equal(snapshot.size, 10 + 7 * 46);

    producers = producers_decode(fixture->env, writer_bytes(&snapshot), 17);
    assert_non_null(producers);
    check_sequences(producers);
    producers_free(producers);

    assert_null(producers_decode(fixture->env, writer_bytes(&snapshot), 16));
    for (size_t i = 0; i < snapshot.size; i++) {
        assert_null(producers_decode(fixture->env, bytes_make(snapshot.data, i), 17));
        snapshot.data[i] ^= 0x10;
        assert_null(producers_decode(fixture->env, writer_bytes(&snapshot), 17));
        snapshot.data[i] ^= 0x10;
    }
    writer_free(&snapshot);
    fixture_free(fixture);
}

static void test_first_batch_cannot_be_overtaken(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct producers *producers = producers_create(fixture->env);
    struct batch first = make_batch(0, 1, 0, 0, 1), second = make_batch(0, 1, 0, 1, 1);
    struct log_appended original;
    assert_int_equal(producers_check(producers, &second, (struct txn_permit){0}, 0, &original),
                     KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_int_equal(producers_check(producers, &first, (struct txn_permit){0}, 0, &original),
                     KAFKA_NONE);
    producers_free(producers);
    fixture_free(fixture);
}

static void test_only_idle_producers_expire(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct producers *producers = make_producers(fixture->env);
    fixture_advance(fixture, 1000);
    struct batch busy = make_batch(17, 1, 3, 12, 1), idle = make_batch(0, 2, 0, 50, 1);
    producers_apply(producers, &busy, false);
    producers_expire(producers, env_wall_ms(fixture->env) - 500);

    struct log_appended original = {0};
    assert_int_equal(producers_check(producers, &idle, (struct txn_permit){0}, 18, &original),
                     KAFKA_NONE);
    assert_int_equal(producers_check(producers, &busy, (struct txn_permit){0}, 18, &original),
                     KAFKA_NONE);
    assert_true(original.duplicate);
    producers_free(producers);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_epoch_ends),
        cmocka_unit_test(test_bad_epoch_files),
        cmocka_unit_test(test_sequences_before_and_after_a_snapshot),
        cmocka_unit_test(test_first_batch_cannot_be_overtaken),
        cmocka_unit_test(test_only_idle_producers_expire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
