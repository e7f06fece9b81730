#include "tests/unit/support/fixture.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zstd.h>

#include "record/builder.h"
#include "record/check.h"
#include "record/compression.h"

#define TEXT(literal)                                                                              \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

enum { NOW_MS = 1000000000, HOUR_MS = 3600000 };

struct bench {
    struct fixture *fixture;
    struct env_scratch own;
    struct writer writer;
};

static int set_up(void **state) {
    struct bench *bench = test_calloc(1, sizeof *bench);
    bench->fixture = fixture_create(1);
    bench->own = env_scratch_make(bench->fixture->env);
    bench->writer.env = bench->fixture->env;
    *state = bench;
    return 0;
}

static int tear_down(void **state) {
    struct bench *bench = *state;
    env_scratch_free(&bench->own);
    writer_free(&bench->writer);
    fixture_free(bench->fixture);
    test_free(bench);
    return 0;
}

/* Three records, of which the second is the latest and has no key. */
static struct batch build_sample(struct bench *bench, enum codec codec) {
    struct batch_builder builder;
    bench->writer.size = 0;
    batch_builder_begin(&builder, &bench->writer, batch_fields_default());
    batch_builder_add(&builder, NOW_MS, bytes_of_string("a"), bytes_of_string("first"));
    batch_builder_add(&builder, NOW_MS + 9000, (struct bytes){0}, bytes_of_string(""));
    batch_builder_add(&builder, NOW_MS - 70000, bytes_of_string("c"), (struct bytes){0});
    return batch_builder_finish_compressed(&builder, codec, &bench->own.scratch);
}

/* Mends the length and the CRC after a change. */
static void reseal(struct writer *writer) {
    store_u32(writer->data + BATCH_LENGTH_AT, (uint32_t)(writer->size - BATCH_PREFIX_SIZE));
    batch_seal(writer->data, writer->size);
}

static struct batch_check check_of(const struct bench *bench) {
    return (struct batch_check){.data = bench->writer.data,
                                .size = bench->writer.size,
                                .produce_version = 13,
                                .size_max = MIB,
                                .now_ms = NOW_MS,
                                .timestamp_before_max_ms = INT64_MAX,
                                .timestamp_after_max_ms = HOUR_MS};
}

static void expect(struct bench *bench, const char *name, struct batch_check *check,
                   enum kafka_error error) {
    batch_check_run(check, &bench->own.scratch);
    if (check->error != error || (check->message == NULL) != (error == KAFKA_NONE))
        fail_msg("%s: error %d, not %d: %s", name, check->error, error,
                 check->message != NULL ? check->message : "no message");
    if (error != KAFKA_NONE) return;

    struct bytes stored = bytes_make(check->data, check->size);
    struct batch batch;
    assert_int_equal(batch_next(&stored, &batch), STATUS_OK);
    assert_true(batch_crc_matches(&batch));
    assert_int_equal(batch.crc, check->batch.crc);
    assert_int_equal(batch.attributes, check->batch.attributes);
    assert_int_equal(batch.max_timestamp, check->batch.max_timestamp);
}

static void test_crc_is_castagnoli(void **state) {
    (void)state;
    assert_int_equal(crc32c(bytes_of_string("123456789")), 0xe3069283);
}

static void test_every_codec_round_trips(void **state) {
    struct bench *bench = *state;
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++) {
        struct batch batch = build_sample(bench, codec);
        struct batch_check check = check_of(bench);
        expect(bench, codec_name(codec), &check, KAFKA_NONE);
        assert_int_equal(batch_codec(&batch), codec);

        struct bytes records;
        assert_int_equal(batch_decompress(&batch, &bench->own.scratch, &records), STATUS_OK);
        struct record_cursor cursor = record_cursor_make(&batch, records);
        struct record first = {0}, second = {0}, third = {0};
        assert_true(record_next(&cursor, &first) && record_next(&cursor, &second) &&
                    record_next(&cursor, &third));
        assert_false(record_next(&cursor, &third) || cursor.failed);
        assert_true(bytes_equal_string(first.key, "a") && bytes_equal_string(first.value, "first"));
        assert_true(second.key.data == NULL && second.value.data != NULL);
        assert_true(third.offset == 2 && third.timestamp == NOW_MS - 70000);

        int64_t offset, found;
        assert_true(batch_find_timestamp(&batch, NOW_MS + 1, &bench->own.scratch, &offset, &found));
        assert_true(offset == 1 && found == NOW_MS + 9000);
        assert_true(batch_find_timestamp(&batch, 0, &bench->own.scratch, &offset, &found));
        assert_int_equal(offset, 0);
        assert_false(
            batch_find_timestamp(&batch, found + 9001, &bench->own.scratch, &offset, &found));
    }
}

static void test_header_faults(void **state) {
    static const struct {
        const char *name;
        size_t at;
        struct bytes patch;
        enum kafka_error error;
        enum status parsed;
        bool unsealed;
    } rows[] = {
        {"leader epoch is free", BATCH_LEADER_EPOCH_AT, TEXT("\0\0\0\7"), KAFKA_NONE},
        {"base offset 1", 7, TEXT("\1"), KAFKA_INVALID_RECORD},
        {"negative base offset", 0, TEXT("\x80"), KAFKA_INVALID_RECORD, STATUS_MALFORMED},
        {"offsets overflow", 0, TEXT("\x7f\xff\xff\xff\xff\xff\xff\xfd"), KAFKA_INVALID_RECORD,
         STATUS_MALFORMED},
        {"length 13", BATCH_LENGTH_AT, TEXT("\0\0\0\15"), KAFKA_CORRUPT_MESSAGE, STATUS_MALFORMED,
         true},
        {"negative length", BATCH_LENGTH_AT, TEXT("\xff"), KAFKA_CORRUPT_MESSAGE, STATUS_MALFORMED,
         true},
        {"length past the end", BATCH_LENGTH_AT, TEXT("\1"), KAFKA_INVALID_RECORD, STATUS_CLOSED,
         true},
        {"magic 1", BATCH_MAGIC_AT, TEXT("\1"), KAFKA_INVALID_RECORD, STATUS_MALFORMED},
        {"magic 3", BATCH_MAGIC_AT, TEXT("\3"), KAFKA_CORRUPT_MESSAGE, STATUS_MALFORMED},
        {"wrong CRC", BATCH_CRC_AT, TEXT("zz"), KAFKA_CORRUPT_MESSAGE, STATUS_OK, true},
        {"codec 5", BATCH_ATTRIBUTES_AT, TEXT("\0\5"), KAFKA_INVALID_RECORD},
        {"not gzip", BATCH_ATTRIBUTES_AT, TEXT("\0\1"), KAFKA_INVALID_RECORD},
        {"control", BATCH_ATTRIBUTES_AT, TEXT("\0\x20"), KAFKA_INVALID_RECORD},
        {"log-append flag is cleared", BATCH_ATTRIBUTES_AT, TEXT("\0\x08"), KAFKA_NONE},
        {"span above count", BATCH_LAST_OFFSET_DELTA_AT, TEXT("\0\0\0\3"), KAFKA_INVALID_RECORD},
        {"negative span", BATCH_LAST_OFFSET_DELTA_AT, TEXT("\xff\xff\xff\xff"),
         KAFKA_INVALID_RECORD, STATUS_MALFORMED},
        {"no records", BATCH_RECORD_COUNT_AT, TEXT("\0\0\0\0"), KAFKA_INVALID_RECORD},
        {"negative count", BATCH_RECORD_COUNT_AT, TEXT("\x80"), KAFKA_INVALID_RECORD,
         STATUS_MALFORMED},
        {"producer without sequence", BATCH_PRODUCER_ID_AT, TEXT("\0"), KAFKA_INVALID_RECORD},
        {"max timestamp is mended", BATCH_MAX_TIMESTAMP_AT,
         TEXT("\xff\xff\xff\xff\xff\xff\xff\xff"), KAFKA_NONE},
    };
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct batch batch = build_sample(bench, CODEC_NONE);
        memcpy(bench->writer.data + rows[i].at, rows[i].patch.data, rows[i].patch.size);
        if (!rows[i].unsealed) reseal(&bench->writer);

        struct bytes stored = writer_bytes(&bench->writer);
        if (batch_next(&stored, &batch) != rows[i].parsed) fail_msg("%s: parsing", rows[i].name);
        struct batch_check check = check_of(bench);
        expect(bench, rows[i].name, &check, rows[i].error);
        if (rows[i].error != KAFKA_NONE) continue;
        assert_int_equal(check.batch.max_timestamp, NOW_MS + 9000);
        assert_int_equal(check.batch.attributes, 0);
    }
}

static void test_record_faults(void **state) {
    /* One record each: length, attributes, timestamp, offset, key, value, headers. */
    static const struct {
        const char *name;
        struct bytes record;
        bool is_valid;
    } rows[] = {
        {"smallest", TEXT("\14\0\0\0\1\1\0"), true},
        {"padded varint", TEXT("\20\0\x80\x80\0\0\1\1\0"), true},
        {"header with null value", TEXT("\22\0\0\0\1\1\2\2k\1"), true},
        {"header with null key", TEXT("\20\0\0\0\1\1\2\1\1")},
        {"header missing", TEXT("\14\0\0\0\1\1\2")},
        {"negative header count", TEXT("\14\0\0\0\1\1\1")},
        {"header cut short", TEXT("\20\0\0\0\1\1\2\2k")},
        {"a billion headers", TEXT("\24\0\0\0\1\1\xfe\xff\xff\xff\7")},
        {"offset delta 1", TEXT("\14\0\0\2\1\1\0")},
        {"offset delta -1", TEXT("\14\0\0\1\1\1\0")},
        {"length too short", TEXT("\12\0\0\0\1\1\0")},
        {"length too long", TEXT("\16\0\0\0\1\1\0")},
        {"length 0", TEXT("\0")},
        {"negative length", TEXT("\1\0\0\0\1\1\0")},
        {"slack in the record", TEXT("\16\0\0\0\1\1\0\0")},
        {"slack after the record", TEXT("\14\0\0\0\1\1\0\0")},
        {"value past the end", TEXT("\14\0\0\0\1\4\0")},
        {"endless varint", TEXT("\26\0\0\x80\x80\x80\x80\x80\0\1\1\0")},
        {"missing", TEXT("")},
    };
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        build_sample(bench, CODEC_NONE);
        bench->writer.size = BATCH_HEADER_SIZE;
        write_bytes(&bench->writer, rows[i].record);
        store_u32(bench->writer.data + BATCH_LAST_OFFSET_DELTA_AT, 0);
        store_u32(bench->writer.data + BATCH_RECORD_COUNT_AT, 1);
        reseal(&bench->writer);
        struct batch_check check = check_of(bench);
        expect(bench, rows[i].name, &check, rows[i].is_valid ? KAFKA_NONE : KAFKA_INVALID_RECORD);

        struct record_cursor cursor = record_cursor_make(&check.batch, batch_payload(&check.batch));
        for (struct record record; record_next(&cursor, &record);) continue;
        if (cursor.failed == rows[i].is_valid) fail_msg("%s: the cursor disagrees", rows[i].name);
    }
}

static void test_exactly_one_batch(void **state) {
    struct bench *bench = *state;
    size_t size = build_sample(bench, CODEC_NONE).size;
    uint8_t *second = writer_extend(&bench->writer, size);
    memcpy(second, bench->writer.data, size);
    for (size_t sent = 0; sent <= 2 * size; sent++) {
        struct batch_check check = check_of(bench);
        check.size = sent;
        bool is_one = sent >= size && sent < 2 * size;
        expect(bench, "prefix", &check, is_one ? KAFKA_NONE : KAFKA_INVALID_RECORD);
        if (is_one) assert_int_equal(check.batch.bytes.size, size);
    }
}

static void test_topic_rules(void **state) {
    static const struct {
        const char *name;
        int64_t before_ms, after_ms;
        enum kafka_error error;
        int32_t bad_record;
        bool require_keys, log_append_time;
    } rows[] = {
        {"on both bounds", 70000, 9000, KAFKA_NONE, -1},
        {"no bounds", INT64_MAX, INT64_MAX, KAFKA_NONE, -1},
        {"too old", 69999, 9000, KAFKA_INVALID_TIMESTAMP, 2},
        {"too new", 70000, 8999, KAFKA_INVALID_TIMESTAMP, 1},
        {"no key", 70000, 9000, KAFKA_INVALID_RECORD, 1, .require_keys = true},
        {"log-append time", 0, 0, KAFKA_NONE, -1, .log_append_time = true},
    };
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(rows) * CODEC_COUNT; i++) {
        __typeof__(rows[0]) row = rows[i / CODEC_COUNT];
        build_sample(bench, (enum codec)(i % CODEC_COUNT));
        struct batch_check check = check_of(bench);
        check.timestamp_before_max_ms = row.before_ms;
        check.timestamp_after_max_ms = row.after_ms;
        check.require_keys = row.require_keys;
        check.log_append_time = row.log_append_time;
        expect(bench, row.name, &check, row.error);
        assert_int_equal(check.bad_count > 0 ? check.bad_records[0].index : -1, row.bad_record);
        if (!row.log_append_time) continue;

        int64_t offset, found;
        assert_true(batch_find_timestamp(&check.batch, 1, &bench->own.scratch, &offset, &found));
        assert_true(found == NOW_MS && check.batch.max_timestamp == NOW_MS);
        expect(bench, "already stamped", &check, KAFKA_INVALID_TIMESTAMP);
    }
}

static void test_size_and_version_bounds(void **state) {
    struct bench *bench = *state;
    build_sample(bench, CODEC_ZSTD);
    struct batch_check check = check_of(bench);
    check.produce_version = 7;
    check.size_max = check.size;
    expect(bench, "on both bounds", &check, KAFKA_NONE);
    check.size_max--;
    expect(bench, "a byte too large", &check, KAFKA_MESSAGE_TOO_LARGE);
    check.produce_version--;
    expect(bench, "zstd in v6", &check, KAFKA_UNSUPPORTED_COMPRESSION_TYPE);
}

static void test_control_batch_and_sequences(void **state) {
    struct bench *bench = *state;
    struct batch_builder builder;
    write_text(&bench->writer, "what came before");
    batch_builder_begin(&builder, &bench->writer,
                        (struct batch_fields){41, 5, BATCH_CONTROL, 1000, 3, INT32_MAX});
    batch_builder_add_control(&builder, NOW_MS, 2, bytes_of_string("one"));
    batch_builder_add_control(&builder, NOW_MS, 4, bytes_of_string("two"));
    struct batch batch = batch_builder_finish(&builder);
    assert_true(batch_is_control(&batch) && batch_crc_matches(&batch));
    assert_true(batch.base_offset == 41 && batch.last_offset == 42 && batch.leader_epoch == 5);
    assert_true(batch.producer_id == 1000 && batch.producer_epoch == 3);
    assert_int_equal(batch_last_sequence(&batch), 0);

    struct record_cursor cursor = record_cursor_make(&batch, batch_payload(&batch));
    struct record record;
    int16_t type = 0;
    assert_true(record_next(&cursor, &record) && record_control_type(&record, &type));
    assert_int_equal(type, 2);
    record.key.size--;
    assert_false(record_control_type(&record, &type));
}

/* Half noise and half runs, so that blocks are both stored and compressed. */
static struct bytes make_payload(struct bench *bench, size_t size) {
    uint8_t *data = memory_zeroed(bench->fixture->env, size);
    for (size_t i = 0; i < size / 2; i++)
        data[i] = (uint8_t)env_random_below(bench->fixture->env, 256);
    return bytes_make(data, size);
}

static enum status unpack(struct bench *bench, enum codec codec, struct bytes expected) {
    struct bytes output;
    enum status status =
        codec_decompress(codec, writer_bytes(&bench->writer), &bench->own.scratch, &output);
    if (status == STATUS_OK) assert_true(bytes_equal(output, expected));
    return status;
}

static void test_output_grows_and_damage_is_refused(void **state) {
    static const size_t sizes[] = {1, 300, 16 * KIB, 16 * KIB + 1, 300 * KIB};
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(sizes) * (CODEC_COUNT - 1); i++) {
        enum codec codec = (enum codec)(1 + i / COUNT_OF(sizes));
        struct bytes payload = make_payload(bench, sizes[i % COUNT_OF(sizes)]);
        bench->writer.size = 0;
        write_bytes(&bench->writer, codec_compress(codec, payload, &bench->own.scratch));
        env_scratch_free(&bench->own);
        assert_int_equal(unpack(bench, codec, payload), STATUS_OK);

        write_int8(&bench->writer, 1);
        assert_int_equal(unpack(bench, codec, payload), STATUS_MALFORMED);
        bench->writer.size -= 2;
        assert_int_equal(unpack(bench, codec, payload), STATUS_MALFORMED);
        bench->writer.size = 0;
        assert_int_equal(unpack(bench, codec, payload), STATUS_MALFORMED);
        memory_free(bench->fixture->env, (void *)payload.data);
    }
}

static void test_framings_of_other_clients(void **state) {
    static const struct {
        LZ4F_frameInfo_t frame;
        enum status status;
    } rows[] = {
        {{.blockMode = LZ4F_blockIndependent, .blockSizeID = LZ4F_max256KB}},
        {{.blockMode = LZ4F_blockIndependent, .contentSize = 1}},
        {{.blockMode = LZ4F_blockIndependent, .blockChecksumFlag = 1, .contentChecksumFlag = 1}},
        {{.blockMode = LZ4F_blockLinked}, STATUS_MALFORMED},
    };
    struct bench *bench = *state;
    struct bytes payload = make_payload(bench, 200 * KIB);
    size_t size = 2 * payload.size;
    char *packed = (char *)writer_extend(&bench->writer, size);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        LZ4F_preferences_t preferences = {.frameInfo = rows[i].frame};
        bench->writer.size =
            LZ4F_compressFrame(packed, size, payload.data, payload.size, &preferences);
        assert_int_equal(unpack(bench, CODEC_LZ4, payload), rows[i].status);
    }

    bench->writer.size = size;
    snappy_compress((const char *)payload.data, payload.size, packed, &bench->writer.size);
    assert_int_equal(unpack(bench, CODEC_SNAPPY, payload), STATUS_OK);

    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    bench->writer.size = ZSTD_compress2(context, packed, size, payload.data, payload.size);
    ZSTD_freeCCtx(context);
    assert_int_equal(unpack(bench, CODEC_ZSTD, payload), STATUS_OK);
    memory_free(bench->fixture->env, (void *)payload.data);
}

/* A mebibyte of zeros, `count` times over: as whole streams, or for LZ4 as blocks of one frame. */
static void write_bomb(struct bench *bench, enum codec codec, size_t count) {
    enum { LZ4_HEADER_SIZE = 7, LZ4_END_SIZE = 4 };
    uint8_t *zeros = memory_zeroed(bench->fixture->env, MIB);
    struct bytes packed = codec_compress(codec, bytes_make(zeros, MIB), &bench->own.scratch);
    size_t head = codec == CODEC_LZ4 ? LZ4_HEADER_SIZE : 0, tail = head > 0 ? LZ4_END_SIZE : 0;
    bench->writer.size = 0;
    write_bytes(&bench->writer, bytes_make(packed.data, head));
    for (size_t i = 0; i < count; i++)
        write_bytes(&bench->writer, bytes_make(packed.data + head, packed.size - head - tail));
    write_bytes(&bench->writer, bytes_skip(packed, packed.size - tail));
    memory_free(bench->fixture->env, zeros);
}

static void test_decompression_is_bounded(void **state) {
    struct bench *bench = *state;
    for (enum codec codec = CODEC_GZIP; codec < CODEC_COUNT; codec++) {
        write_bomb(bench, codec, DECOMPRESSED_SIZE_MAX / MIB + 1);
        assert_int_equal(unpack(bench, codec, (struct bytes){0}), STATUS_TOO_LARGE);

        struct bytes output;
        write_bomb(bench, codec, 2);
        assert_int_equal(
            codec_decompress(codec, writer_bytes(&bench->writer), &bench->own.scratch, &output),
            STATUS_OK);
        assert_int_equal(output.size, 2 * MIB);
    }
    bench->writer.size = 0;
    write_uvarint(&bench->writer, 60 * MIB);
    assert_int_equal(unpack(bench, CODEC_SNAPPY, (struct bytes){0}), STATUS_MALFORMED);
}

static void test_what_passes_can_be_read(void **state) {
    struct bench *bench = *state;
    struct env *env = bench->fixture->env;
    int passed = 0;
    for (int round = 0; round < 2000; round++) {
        size_t size = build_sample(bench, (enum codec)(round % CODEC_COUNT)).size;
        size_t at = BATCH_ATTRIBUTES_AT + env_random_below(env, size - BATCH_ATTRIBUTES_AT);
        bench->writer.data[at] ^= (uint8_t)(1 << env_random_below(env, 8));
        reseal(&bench->writer);
        struct batch_check check = check_of(bench);
        batch_check_run(&check, &bench->own.scratch);
        if (check.error != KAFKA_NONE) continue;

        int64_t offset, found, latest = check.batch.max_timestamp;
        if (latest == NO_TIMESTAMP) continue;
        assert_true(
            batch_find_timestamp(&check.batch, latest, &bench->own.scratch, &offset, &found));
        assert_int_equal(found, latest);
        passed++;
    }
    assert_in_range(passed, 100, 1900);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_crc_is_castagnoli),
        TEST(test_every_codec_round_trips),
        TEST(test_header_faults),
        TEST(test_record_faults),
        TEST(test_exactly_one_batch),
        TEST(test_topic_rules),
        TEST(test_size_and_version_bounds),
        TEST(test_control_batch_and_sequences),
        TEST(test_output_grows_and_damage_is_refused),
        TEST(test_framings_of_other_clients),
        TEST(test_decompression_is_bounded),
        TEST(test_what_passes_can_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
