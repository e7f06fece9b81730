/* The containers and codecs of core/base. */
#include "base/arena.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/uuid.h"
#include "base/writer.h"
#include "tests/unit/support/fixture.h"

static int set_up(void **state) {
    *state = fixture_create(1);
    return 0;
}

static int tear_down(void **state) {
    fixture_free(*state);
    return 0;
}

static struct env *env_of(void **state) {
    return ((struct fixture *)*state)->env;
}

enum { KEY_COUNT = 300 };

/* Key n is the first n bytes of one string, so the empty key and prefixes are among them. */
struct map_row {
    bool present;
    int inserted_at;
};

static void map_check(const struct map *map, const struct map_row *rows) {
    size_t present = 0, visited = 0;
    int previous = -1;
    for (size_t i = 0; i < KEY_COUNT; i++) present += rows[i].present;
    MAP_FOR_EACH (struct map_row, row, map) {
        assert_true(row->present && row->inserted_at > previous);
        previous = row->inserted_at;
        visited++;
    }
    assert_true(visited == present && map_count(map) == present);
}

static void test_map_matches_an_array(void **state) {
    static const uint8_t keys[KEY_COUNT];
    struct map map = {.env = env_of(state)};
    struct map_row rows[KEY_COUNT] = {0};
    struct rng rng = rng_make(1, "map");
    for (int step = 0; step < 10000; step++) {
        struct bytes key = bytes_make(keys, rng_below(&rng, KEY_COUNT));
        struct map_row *row = &rows[key.size], *before = row->present ? row : NULL;
        assert_ptr_equal(map_get(&map, key), before);
        row->present = rng_chance(&rng, step / 2000 % 2 == 0 ? 80 * PERCENT : 5 * PERCENT);
        assert_ptr_equal(row->present ? map_put(&map, key, row) : map_remove(&map, key), before);
        if (before == NULL) row->inserted_at = step;
        if (step % 50 == 0) map_check(&map, rows);
    }
    MAP_FOR_EACH (struct map_row, row, &map)
        assert_ptr_equal(map_remove(&map, bytes_make(keys, (size_t)(row - rows))), row);
    assert_int_equal(map_count(&map), 0);
    map_free(&map);
}

static void test_arrays_and_arenas_keep_their_items(void **state) {
    struct env *env = env_of(state);
    struct arena arena = {.env = env};
    ARRAY(int) array = {0};
    for (int i = 0; i < 1000; i++) *ARRAY_PUSH(env, array) += i;
    ARRAY_REMOVE(array, 1, 997);
    assert_true(array.count == 3 && array.items[1] == 998 && ARRAY_LAST(array) == 999);

    ARRAY(int) borrower = {.items = array.items, .count = 2};
    for (int i = 0; i < 1000; i++) *ARENA_PUSH(&arena, borrower) += i;
    assert_true(borrower.items[1] == 998 && borrower.items[2] == 0 && ARRAY_LAST(borrower) == 999);
    assert_int_equal(ARRAY_LAST(array), 999);

    struct bytes text = arena_copy(&arena, arena_format(&arena, "%s-%d", "topic", 7));
    assert_int_equal(text.size, 7);
    assert_string_equal(text.data, "topic-7");
    assert_null(arena_copy(&arena, (struct bytes){0}).data);
    arena_free(&arena);
    ARRAY_FREE(env, array);
}

static void test_varints(void **state) {
    static const struct {
        int64_t value;
        const char *encoded;
    } rows[] = {
        {-1, "\x01"},
        {63, "\x7e"},
        {64, "\x80\x01"},
        {INT32_MAX, "\xfe\xff\xff\xff\x0f"},
        {INT32_MIN, "\xff\xff\xff\xff\x0f"},
        {INT64_MAX, "\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"},
        {INT64_MIN, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct writer writer = {.env = env_of(state)};
        struct bytes encoded = bytes_of_string(rows[i].encoded);
        write_varlong(&writer, rows[i].value);
        assert_true(bytes_equal(writer_bytes(&writer), encoded));
        writer_free(&writer);

        struct reader wide = reader_make(encoded), narrow = wide;
        assert_true(read_varlong(&wide) == rows[i].value && wide.remaining == 0 && !wide.failed);
        assert_true(read_varint(&narrow) == (encoded.size <= 5 ? rows[i].value : 0));
        assert_int_equal(narrow.failed, encoded.size > 5);
        struct reader cut = reader_make(bytes_make(encoded.data, encoded.size - 1));
        assert_true(read_varlong(&cut) == 0 && cut.failed);
    }
}

static void test_a_reader_remembers_its_failure(void **state) {
    struct writer writer = {.env = env_of(state)};
    write_int16(&writer, -2);
    write_int32(&writer, 0x01020304);
    write_int64(&writer, INT64_MIN);
    write_text(&writer, "%s", "abc");
    assert_memory_equal(writer.data, "\xff\xfe\x01\x02\x03\x04\x80", 7);

    struct reader reader = reader_make(writer_bytes(&writer));
    assert_int_equal(read_int16(&reader), -2);
    assert_int_equal(read_int32(&reader), 0x01020304);
    assert_true(read_int64(&reader) == INT64_MIN && !reader.failed);
    assert_true(read_int32(&reader) == 0 && reader.failed);
    assert_int_equal(read_int8(&reader), 0);
    writer_free(&writer);
}

static void test_parse_int64(void **state) {
    (void)state;
    static const struct {
        const char *text;
        bool valid;
        int64_t value;
    } rows[] = {
        {"0", true, 0},
        {"+007", true, 7},
        {"9223372036854775807", true, INT64_MAX},
        {"-9223372036854775808", true, INT64_MIN},
        {"9223372036854775808"},
        {"-9223372036854775809"},
        {""},
        {"-"},
        {"1 "},
        {"--1"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t value = 0;
        bool valid = bytes_parse_int64(bytes_of_string(rows[i].text), &value);
        if (valid != rows[i].valid || value != rows[i].value) fail_msg("\"%s\"", rows[i].text);
    }
}

static void test_uuids(void **state) {
    static const char *const bad[] = {"", "AAAAAAAAAAAAAAAAAAAAA",
                                      "AAAAAAAAAAAAAAAAAAAAAQ==", "AAAAAAAAAA+AAAAAAAAAAQ",
                                      "AAAAAAAAAAAAAAAAAAAAA="};
    struct uuid id = {.bytes[15] = 1}, parsed;
    assert_string_equal(uuid_format(id).text, "AAAAAAAAAAAAAAAAAAAAAQ");
    memset(id.bytes, 0xfb, sizeof id.bytes);
    assert_string_equal(uuid_format(id).text, "-_v7-_v7-_v7-_v7-_v7-w");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(uuid_parse(bytes_of_string(bad[i]), &parsed));

    for (int i = 0; i < 1000; i++) {
        id = uuid_random(env_of(state));
        struct uuid_text text = uuid_format(id);
        assert_true(text.text[0] != '-' && !uuid_is_zero(id));
        assert_true(uuid_parse(bytes_of_string(text.text), &parsed) && uuid_equal(id, parsed));
    }
}

static void test_a_log_line_cannot_forge_another(void **state) {
    struct fixture *fixture = *state;
    log_warn(fixture->env, "topic %s", "a\nERROR\x1b\x7f");
    assert_string_equal(fixture->log, "topic a\\nERROR\\u001b\\u007f\n");
    fixture->log[0] = '\0';
    log_warn(fixture->env, "%*d", 2 * LOG_LINE_MAX, 1);
    assert_int_equal(strlen(fixture->log), LOG_LINE_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_map_matches_an_array, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_arrays_and_arenas_keep_their_items, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_varints, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_reader_remembers_its_failure, set_up, tear_down),
        cmocka_unit_test(test_parse_int64),
        cmocka_unit_test_setup_teardown(test_uuids, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_log_line_cannot_forge_another, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
