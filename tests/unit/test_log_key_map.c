#include "log/key_map.h"
#include "tests/unit/support/fixture.h"

#include <stdlib.h>

/* A scratch that knows the most that was ever allocated from it at once. */
struct meter {
    struct io_scratch scratch;
    size_t size, peak;
};

static void *meter_allocate(struct io_scratch *scratch, size_t size) {
    struct meter *meter = CONTAINER_OF(scratch, struct meter, scratch);
    size_t *block = malloc(sizeof *block + size);
    assert_non_null(block);
    *block = size;
    meter->size += size;
    meter->peak = MAX(meter->peak, meter->size);
    return block + 1;
}

static void meter_free(struct io_scratch *scratch, void *memory) {
    size_t *block = (size_t *)memory - 1;
    CONTAINER_OF(scratch, struct meter, scratch)->size -= *block;
    free(block);
}

static void test_memory_is_bounded_and_follows_the_keys(void **state) {
    static const struct {
        size_t size_max;
        int64_t offered, taken_min;
        size_t peak_max;
    } rows[] = {
        {KEY_MAP_SIZE_MIN, 10, 2, KEY_MAP_SIZE_MIN},
        {100 * KIB, 10000, 4600, 100 * KIB},
        {2 * MIB, 200000, 82000, 2 * MIB},
        {128 * MIB, 0, 0, 0},
        {128 * MIB, 900, 900, 20 * KIB},
        {128 * MIB, 10000, 10000, 480 * KIB},
    };
    (void)state;
    struct fixture *fixture = fixture_create(1);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct meter meter = {{meter_allocate, meter_free}};
        struct key_map map = key_map_make(fixture->env, rows[i].size_max);
        int64_t taken = 0;
        while (taken < rows[i].offered && key_map_put(&map, BYTES_OF(taken), taken, &meter.scratch))
            taken++;
        assert_in_range(taken, rows[i].taken_min, rows[i].offered);
        assert_in_range(meter.peak, 0, rows[i].peak_max);
        assert_int_equal(key_map_get(&map, BYTES_OF(taken)), -1);
        for (int64_t key = 0; key < taken; key++) {
            assert_int_equal(key_map_get(&map, BYTES_OF(key)), key);
            assert_true(key_map_put(&map, BYTES_OF(key), taken + key, &meter.scratch));
            assert_int_equal(key_map_get(&map, BYTES_OF(key)), taken + key);
        }
        key_map_free(&map, &meter.scratch);
        assert_int_equal(meter.size, 0);
    }
    fixture_free(fixture);
}

static void test_estimated_size_is_enough(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    for (int64_t count = 1; count < 40000; count += count / 4 + 1) {
        struct meter meter = {{meter_allocate, meter_free}};
        struct key_map map = key_map_make(fixture->env, key_map_size_for(count));
        for (int64_t key = 0; key < count; key++)
            assert_true(key_map_put(&map, BYTES_OF(key), key, &meter.scratch));
        key_map_free(&map, &meter.scratch);
    }
    fixture_free(fixture);
}

static void test_offsets_span_32_bits(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct meter meter = {{meter_allocate, meter_free}};
    struct key_map map = key_map_make(fixture->env, MIB);
    struct bytes key = bytes_of_string("");
    int64_t first = INT64_C(1) << 40, last = first + UINT32_MAX - 1;
    assert_true(key_map_put(&map, key, first, &meter.scratch));
    assert_true(key_map_put(&map, key, last, &meter.scratch));
    assert_false(key_map_put(&map, key, last + 1, &meter.scratch));
    assert_int_equal(key_map_get(&map, key), last);
    key_map_free(&map, &meter.scratch);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_memory_is_bounded_and_follows_the_keys),
        cmocka_unit_test(test_estimated_size_is_enough),
        cmocka_unit_test(test_offsets_span_32_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
