#include "tests/unit/support/fixture.h"

#include "record/builder.h"
#include "record/convert.h"

enum { RECORD_COUNT = 20000, BASE_OFFSET = 1000, WORK_MAX = 64 * KIB, MESSAGE_SIZE = 34 };

/* Empty records, which grow the most as messages. */
static void write_dense_batch(struct writer *writer, enum codec codec, struct io_scratch *scratch) {
    struct batch_fields fields = batch_fields_default();
    fields.base_offset = BASE_OFFSET;
    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);
    for (int i = 0; i < RECORD_COUNT; i++)
        batch_builder_add(&builder, i, (struct bytes){0}, (struct bytes){0});
    batch_builder_finish_compressed(&builder, codec, scratch);
}

static struct down_conversion convert(struct bytes batches, int64_t offset,
                                      struct io_scratch *scratch) {
    struct down_conversion conversion = {.batches = batches,
                                         .offset = offset,
                                         .magic = 1,
                                         .size_max = INT32_MAX,
                                         .work_max = WORK_MAX};
    convert_down(&conversion, scratch);
    return conversion;
}

static void test_a_batch_beyond_the_bound_comes_in_pieces(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct env_scratch own = env_scratch_make(fixture->env);
    for (enum codec codec = CODEC_NONE; codec < CODEC_ZSTD; codec++) {
        struct writer log = {.env = fixture->env};
        write_dense_batch(&log, codec, &own.scratch);
        for (int64_t offset = BASE_OFFSET, end = BASE_OFFSET + RECORD_COUNT; offset < end;) {
            struct down_conversion piece = convert(writer_bytes(&log), offset, &own.scratch);
            assert_int_equal(piece.error, KAFKA_NONE);
            assert_int_equal(piece.next_offset, MIN(end, offset + WORK_MAX / MESSAGE_SIZE));
            assert_in_range(piece.messages.size, 1, WORK_MAX);
            struct old_message last = {0};
            struct bytes rest = job_bytes_view(&piece.messages);
            while (message_set_next(&rest, &last) == STATUS_OK) continue;
            assert_int_equal(last.offset, piece.next_offset - 1);
            assert_int_equal(last.timestamp, last.offset - BASE_OFFSET);
            offset = piece.next_offset;
            job_bytes_free(&piece.messages, &own.scratch);
        }
        writer_free(&log);
    }
    env_scratch_free(&own);
    fixture_free(fixture);
}

static void test_damage_gets_no_new_checksum(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct env_scratch own = env_scratch_make(fixture->env);
    struct writer log = {.env = fixture->env};
    write_dense_batch(&log, CODEC_NONE, &own.scratch);
    /* The second makes it a marker, which would be passed over in silence. */
    const size_t places[] = {BATCH_BASE_TIMESTAMP_AT, BATCH_ATTRIBUTES_AT + 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        log.data[places[i]] ^= BATCH_CONTROL;
        struct down_conversion piece = convert(writer_bytes(&log), BASE_OFFSET, &own.scratch);
        assert_int_equal(piece.error, KAFKA_CORRUPT_MESSAGE);
        assert_int_equal(piece.next_offset, BASE_OFFSET);
        assert_int_equal(piece.messages.size, 0);
        log.data[places[i]] ^= BATCH_CONTROL;
    }
    writer_free(&log);
    env_scratch_free(&own);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_batch_beyond_the_bound_comes_in_pieces),
        cmocka_unit_test(test_damage_gets_no_new_checksum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
