/* Exact bytes: frames, the corners of each encoding, and the limits. */
#include "protocol/errors.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static void *heap_reallocate(struct io *io, void *memory, size_t size) {
    (void)io;
    return realloc(memory, size);
}

static void heap_free(struct io *io, void *memory) {
    (void)io;
    free(memory);
}

static struct io heap = {.reallocate = heap_reallocate, .free = heap_free};
static struct env env = {.io = &heap};

static struct arena arena = {.env = &env};
static struct writer writer = {.env = &env};

static int free_memory(void **state) {
    (void)state;
    writer_free(&writer);
    arena_free(&arena);
    return 0;
}

#define ZERO_UUID " 00000000000000000000000000000000 "

static struct bytes from_hex(const char *hex) {
    uint8_t *data = arena_allocate(&arena, strlen(hex) / 2);
    size_t size = 0;
    for (hex += strspn(hex, " "); *hex != '\0'; hex += 2 + strspn(hex + 2, " ")) {
        const char digits[] = {hex[0], hex[1], '\0'};
        data[size++] = (uint8_t)strtoul(digits, NULL, 16);
    }
    return bytes_make(data, size);
}

/* Also empties the writer. */
static void assert_written(const char *hex) {
    struct bytes expected = from_hex(hex);
    assert_int_equal(writer.size, expected.size);
    assert_memory_equal(writer.data, expected.data, expected.size);
    writer_free(&writer);
}

static enum status decode(const struct schema *schema, int16_t version, struct bytes input,
                          void *out) {
    struct reader reader = reader_make(input);
    return message_decode(schema, version, &reader, &arena, out);
}

static void test_request_frames(void **state) {
    (void)state;
    struct metadata_request request = metadata_request_default();
    request.topics.is_null = true;
    frame_write_request(&writer, &metadata_api, 1, 7, (struct bytes){0}, &request);
    assert_written("0000000e 0003 0001 00000007 ffff  ffffffff");
    frame_write_request(&writer, &metadata_api, 0, 7, bytes_of_string(""), &request);
    assert_written("0000000e 0003 0000 00000007 0000  00000000");

    /* The client id keeps its int16 length in a flexible header. */
    metadata_request_topic_add(&arena, &request.topics)->name = bytes_of_string("t");
    frame_write_request(&writer, &metadata_api, 9, 7, bytes_of_string("c"), &request);
    assert_written("00000014 0003 0009 00000007 0001 63 00  02 02 74 00 01 00 00 00");
}

static void test_response_frames(void **state) {
    (void)state;
    struct api_versions_response versions = api_versions_response_default();
    *api_versions_response_api_add(&arena, &versions.api_keys) =
        (struct api_versions_response_api){API_FETCH, 4, 18};
    versions.finalized_features_epoch = 5;
    frame_write_response(&writer, &api_versions_api, 3, 7, &versions);
    assert_written("0000001d 00000007  0000 02 0001 0004 0012 00 00000000"
                   " 01 01 08 0000000000000005");

    struct envelope_response envelope = {.error_code = KAFKA_NOT_CONTROLLER};
    frame_write_response(&writer, &envelope_api, 0, 7, &envelope);
    assert_written("00000009 00000007 00  00 0029 00");
}

static void test_request_headers(void **state) {
    (void)state;
    static const struct {
        const char *name, *hex;
        enum status status;
        size_t body_size;
    } rows[] = {
        {"classic", "0003 0008 00000007 0001 63 aa", STATUS_OK, 1},
        {"flexible", "0003 0009 00000007 0001 63 00 aa", STATUS_OK, 1},
        {"unknown tag", "0003 0009 00000007 ffff 01 05 02 bbbb aa", STATUS_OK, 1},
        {"future version", "0012 0063 00000007 0001 63", STATUS_UNSUPPORTED, 0},
        {"retired version", "0038 0001 00000007 0001 63", STATUS_UNSUPPORTED, 0},
        {"unknown key", "7fff 0000 00000007 0001 63", STATUS_UNSUPPORTED, 0},
        {"negative key", "ffff 0000 00000007 0001 63", STATUS_UNSUPPORTED, 0},
        {"no tag count", "0003 0009 00000007 0001 63", STATUS_MALFORMED, 0},
        {"short client id", "0003 0008 00000007 0002 63", STATUS_MALFORMED, 0},
        {"empty", "", STATUS_MALFORMED, 0},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct reader reader = reader_make(from_hex(rows[i].hex));
        struct request_header header;
        enum status status = frame_read_request_header(&reader, &header);
        if (status != rows[i].status || reader.remaining != rows[i].body_size ||
            (status != STATUS_MALFORMED && header.correlation_id != 7))
            fail_msg("%s: %s, %zu left", rows[i].name, status_text(status), reader.remaining);
    }
}

static void test_refused_api_versions_is_read_as_version_0(void **state) {
    (void)state;
    struct api_versions_response response;
    int32_t correlation_id = 0;
    struct bytes frame = from_hex("00000007 0023 00000001 0012 0000 0002");
    assert_int_equal(
        frame_read_response(frame, &api_versions_api, 4, &arena, &correlation_id, &response),
        STATUS_OK);
    assert_int_equal(correlation_id, 7);
    assert_int_equal(response.api_keys.count, 1);
    assert_int_equal(response.api_keys.items[0].max_version, 2);

    for (frame.size--; frame.size > 0; frame.size--)
        assert_int_equal(
            frame_read_response(frame, &api_versions_api, 4, &arena, &correlation_id, &response),
            STATUS_MALFORMED);
}

static void release_range(struct file_range *range) {
    range->size = 0;
}

static void test_a_frame_counts_only_its_own_spliced_ranges(void **state) {
    (void)state;
    struct file_range ranges[] = {{.size = 1000, .release = release_range},
                                  {.size = 70000, .release = release_range}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        struct fetch_response response = fetch_response_default();
        struct fetch_response_topic *topic = fetch_response_topic_add(&arena, &response.responses);
        fetch_response_partition_add(&arena, &topic->partitions)->records.range = &ranges[i];
        size_t start = writer.size;
        frame_write_response(&writer, &fetch_api, 4, 7, &response);

        assert_int_equal(load_u32(writer.data + start),
                         writer.size - start - FRAME_PREFIX_SIZE + ranges[i].size);
        assert_int_equal(load_u32(writer.data + writer.size - 4), ranges[i].size);
        assert_int_equal(writer.splices.count, i + 1);
        assert_int_equal(writer.splices.items[i].at, writer.size);
    }
    writer_free(&writer);
    assert_int_equal(ranges[0].size + ranges[1].size, 0);
}

static void test_tags_go_in_order_and_only_when_set(void **state) {
    (void)state;
    struct partition_change_record change = partition_change_record_default();
    message_encode(&partition_change_record_schema, 2, &change, &writer);
    assert_written("ffffffff" ZERO_UUID "00");

    change.leader = -1;
    *ARENA_PUSH(&arena, change.isr) = 3;
    change.directories.is_null = false;
    change.eligible_leader_replicas.is_null = false;
    message_encode(&partition_change_record_schema, 2, &change, &writer);
    assert_written("ffffffff" ZERO_UUID "04  00 05 02 00000003  01 04 ffffffff 06 01 01  08 01 01");
    message_encode(&partition_change_record_schema, 0, &change, &writer);
    assert_written("ffffffff" ZERO_UUID "02  00 05 02 00000003  01 04 ffffffff");
}

static void test_odd_input(void **state) {
    (void)state;
    static const struct {
        const char *name;
        const struct schema *schema;
        int16_t version;
        enum status status;
        const char *hex;
    } rows[] = {
        {"null string", &clear_elr_record_schema, 0, STATUS_MALFORMED, "00 00"},
        {"null array too early", &metadata_request_schema, 0, STATUS_MALFORMED, "ffffffff"},
        {"null array", &metadata_request_schema, 1, STATUS_OK, "ffffffff"},
        {"null element", &delete_topics_request_schema, 1, STATUS_MALFORMED,
         "00000001 ffff 00000000"},
        {"any byte is a bool", &metadata_request_schema, 4, STATUS_OK, "00000000 fe"},
        {"unknown tags", &no_op_record_schema, 0, STATUS_OK, "02 00 00 ff7f 01 aa"},
        {"tag of a later version", &partition_change_record_schema, 0, STATUS_OK,
         "00000000" ZERO_UUID "01 08 01 ff"},
        {"value outgrows its tag", &begin_transaction_record_schema, 0, STATUS_MALFORMED,
         "01 00 01 02 61"},
        {"tag outgrows the input", &no_op_record_schema, 0, STATUS_MALFORMED, "01 00 02 aa"},
        {"four billion tags", &no_op_record_schema, 0, STATUS_MALFORMED, "ffffffff0f"},
        {"endless varint", &no_op_record_schema, 0, STATUS_MALFORMED, "8080808080 00"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        void *out = arena_allocate(&arena, rows[i].schema->size);
        enum status status = decode(rows[i].schema, rows[i].version, from_hex(rows[i].hex), out);
        if (status != rows[i].status) fail_msg("%s: %s", rows[i].name, status_text(status));
    }
}

static void test_string_limit(void **state) {
    (void)state;
    const size_t size = MESSAGE_STRING_SIZE_MAX + 1;
    struct bytes text = bytes_make(arena_allocate(&arena, size), size);

    /* Under a tag, whose size then takes three bytes. */
    struct begin_transaction_record begin = {.name = text};
    message_encode(&begin_transaction_record_schema, 0, &begin, &writer);
    assert_int_equal(decode(&begin_transaction_record_schema, 0, writer_bytes(&writer), &begin),
                     STATUS_OK);
    assert_int_equal(begin.name.size, MESSAGE_STRING_SIZE_MAX);
    writer_free(&writer);

    struct request_header header = {.client_id = text};
    message_encode(&request_header_schema, 1, &header, &writer);
    assert_int_equal(decode(&request_header_schema, 1, writer_bytes(&writer), &header), STATUS_OK);
    assert_int_equal(header.client_id.size, MESSAGE_STRING_SIZE_MAX);
    writer_free(&writer);

    struct clear_elr_record clear;
    write_uvarint(&writer, size + 1);
    write_bytes(&writer, text);
    write_uvarint(&writer, 0);
    assert_int_equal(decode(&clear_elr_record_schema, 0, writer_bytes(&writer), &clear),
                     STATUS_MALFORMED);
}

static void test_decoded_size_limit(void **state) {
    const size_t most = MESSAGE_DECODED_SIZE_MAX / sizeof(struct metadata_request_topic);
    for (size_t count = most; count <= most + 1; count++) {
        write_int32(&writer, (int32_t)count);
        memset(writer_extend(&writer, 2 * count), 0, 2 * count); /* Empty names. */
        struct metadata_request request;
        assert_int_equal(decode(&metadata_request_schema, 1, writer_bytes(&writer), &request),
                         count == most ? STATUS_OK : STATUS_TOO_LARGE);
        assert_true(arena.used <= MESSAGE_DECODED_SIZE_MAX);
        free_memory(state);
    }
}

static void test_lookups(void **state) {
    (void)state;
    for (size_t i = 0; i < API_SCHEMA_COUNT; i++)
        assert_ptr_equal(api_schema_find(api_schemas[i]->key), api_schemas[i]);
    assert_string_equal(api_schema_find(API_INIT_PRODUCER_ID)->name, "InitProducerId");
    assert_ptr_equal(metadata_record_schema_find(TOPIC_RECORD_TYPE_ID), &topic_record_schema);
    assert_ptr_equal(control_record_schema_find(VOTERS_RECORD_TYPE_ID), &voters_record_schema);
    assert_null(metadata_record_schema_find(65536 + TOPIC_RECORD_TYPE_ID));
}

static void test_error_codes(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int code;
        bool is_retriable;
    } rows[] = {
        {"UNRECOGNIZED_ERROR", -2, false},
        {"UNKNOWN_SERVER_ERROR", -1, false},
        {"NONE", 0, false},
        {"NOT_LEADER_OR_FOLLOWER", 6, true},
        {"OUT_OF_ORDER_SEQUENCE_NUMBER", 45, false},
        {"SHARE_SESSION_LIMIT_REACHED", 133, true},
        {"CONTROLLER_ID_NOT_REGISTERED", 136, false},
        {"UNRECOGNIZED_ERROR", 137, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_string_equal(kafka_error_name(rows[i].code), rows[i].name);
        assert_int_equal(kafka_error_is_retriable(rows[i].code), rows[i].is_retriable);
    }
    for (int code = INT16_MIN; code <= INT16_MAX; code++) assert_non_null(kafka_error_name(code));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_request_frames, free_memory),
        cmocka_unit_test_teardown(test_response_frames, free_memory),
        cmocka_unit_test_teardown(test_request_headers, free_memory),
        cmocka_unit_test_teardown(test_refused_api_versions_is_read_as_version_0, free_memory),
        cmocka_unit_test_teardown(test_a_frame_counts_only_its_own_spliced_ranges, free_memory),
        cmocka_unit_test_teardown(test_tags_go_in_order_and_only_when_set, free_memory),
        cmocka_unit_test_teardown(test_odd_input, free_memory),
        cmocka_unit_test_teardown(test_string_limit, free_memory),
        cmocka_unit_test_teardown(test_decoded_size_limit, free_memory),
        cmocka_unit_test(test_lookups),
        cmocka_unit_test(test_error_codes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
