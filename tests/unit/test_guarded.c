#include "tests/unit/support/fixture.h"

#include <xxhash.h>

#include "log/guarded.h"
#include "record/batch.h"

static void slot_fill(uint8_t *slot, struct bytes contents) {
    store_u32(slot, (uint32_t)contents.size);
    store_u32(slot + 4, crc32c(contents));
    store_u64(slot + 8, XXH3_64bits(contents.data, contents.size));
}

static void test_no_flip_in_a_sum_brings_back_older_contents(void **state) {
    (void)state;
    uint8_t older[] = "0\n1\nstream 0 22\n";
    uint8_t newer[] = "0\n1\nstream 0 32\n";
    for (size_t bit = 0; bit < (size_t)GUARD_SIZE * 8; bit++) {
        for (size_t other = 0; other <= bit; other++) {
            uint8_t sums[GUARD_SIZE];
            slot_fill(sums, BYTES_OF(newer));
            slot_fill(sums + GUARD_SLOT_SIZE, BYTES_OF(older));
            sums[bit / 8] ^= (uint8_t)(1U << bit % 8);
            if (other != bit) sums[other / 8] ^= (uint8_t)(1U << other % 8);
            assert_int_equal(guarded_judge(BYTES_OF(sums), newer, sizeof newer), GUARD_SOUND);
            assert_string_equal((char *)newer, "0\n1\nstream 0 32\n");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_flip_in_a_sum_brings_back_older_contents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
