/* The pure parts of the group coordinator: hashes, records, patterns and assignors. */
#include "tests/unit/support/fixture.h"

#include "base/sort.h"
#include "coordinator/coordinator.h"
#include "coordinator/group/assignor.h"
#include "coordinator/group/records.h"
#include "coordinator/java_string.h"
#include "coordinator/pattern.h"
#include "io_sim/rng.h"

#define TEXT(literal)                                                                              \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

enum { SEEDS = 400, MEMBERS_MAX = 9, TOPICS_MAX = 5, PARTITIONS_MAX = 20 };

static int set_up(void **state) {
    *state = fixture_create(1);
    return 0;
}

static int tear_down(void **state) {
    fixture_free(*state);
    return 0;
}

static void test_ids_hash_as_in_java(void **state) {
    (void)state;
    static const struct {
        const char *id;
        int32_t hash, partition;
        size_t length;
    } rows[] = {
        {"", 0, 0, 0},
        {"test", 3556498, 48, 4},
        {"my-group", -1906497762, 12, 8},
        {"polygenelubricants", INT32_MIN, 0, 18},
        {"\xc3\xa9", 0xe9, 33, 1},
        {"\xe2\x82\xac", 0x20ac, 14, 1},
        {"\xf0\x9f\x98\x80", 31 * 0xd83d + 0xde00, 49, 2},
        {"\xff", 0xfffd, 33, 1},
        {"\xe2\x82!", 31 * 0xfffd + '!', 6, 2},
        {"\xc0\x80", 32 * 0xfffd, 6, 2},
        {"\xed\xa0\x80", 0xfffd, 33, 1},
    };
    const struct image_topic topic = {.partitions.count = 50};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct bytes id = bytes_of_string(rows[i].id);
        if (java_string_hash(id) != rows[i].hash || java_string_length(id) != rows[i].length ||
            coordinator_partition_for(&topic, id) != rows[i].partition)
            fail_msg("row %zu: hash %d, partition %d", i, java_string_hash(id),
                     coordinator_partition_for(&topic, id));
    }
}

static int byte_compare(const void *a, const void *b) {
    return *(const uint8_t *)a - *(const uint8_t *)b;
}

static void test_sorting_leaves_each_value_once(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct rng rng = rng_make(seed, "sort");
        uint8_t items[40];
        bool is_present[32] = {0};
        ARRAY(uint8_t) array = {items, seed % sizeof items};
        FOR_EACH (item, array) is_present[ *item = (uint8_t)rng_below(&rng, 32)] = true;
        ARRAY_SORT_UNIQUE(array, byte_compare);
        for (size_t i = 1; i < array.count; i++) assert_true(items[i - 1] < items[i]);
        for (uint8_t value = 0; value < 32; value++)
            assert_int_equal(ARRAY_HAS(array, &value, byte_compare), is_present[value]);
    }
}

static void test_records_have_kafkas_bytes(void **state) {
    struct env *env = ((struct fixture *)*state)->env;
    static const struct {
        struct bytes key, value;
    } rows[] = {
        /* An offset with a topic id, and one with an expiry. */
        {TEXT("\0\1\0\1g\0\1t\0\0\0\2"),
         TEXT("\0\4\0\0\0\0\0\0\0\7\0\0\0\3\2m\0\0\0\0\0\0\0\x09\1\0\x10sixteen bytes: a")},
        {TEXT("\0\1\0\1g\0\1t\0\0\0\2"),
         TEXT("\0\1\0\0\0\0\0\0\0\7\0\1m\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x0a")},
        /* An empty classic group. */
        {TEXT("\0\2\0\1g"), TEXT("\0\3\0\1p\0\0\0\5\xff\xff\xff\xff\0\0\0\0\0\0\0\x09\0\0\0\0")},
        {TEXT("\0\3\0\1g"), TEXT("\0\0\0\0\0\5\1\0\x08\0\0\0\0\0\0\0\1")},
        /* A member of each protocol. */
        {TEXT("\0\5\0\1g\0\1m"), TEXT("\0\0\0\0\2k\2h\2\2t\1\0\0\0\x09\0\1\0\1\0")},
        {TEXT("\0\5\0\1g\0\1m"),
         TEXT("\0\0\0\0\2k\2h\2\2t\1\0\0\0\x09\0\1\0\x0c\1\0\0\0\7\2\2r\2s\0\0")},
        {TEXT("\0\6\0\1g"), TEXT("\0\0\0\0\0\5\0")},
        {TEXT("\0\7\0\1g\0\1m"), TEXT("\0\0\2sixteen bytes: a\2\0\0\0\1\0\0")},
        {TEXT("\0\x08\0\1g\0\1m"),
         TEXT("\0\0\0\0\0\5\0\0\0\4\1\1\2sixteen bytes: a\2\0\0\0\1\0\0")},
        {TEXT("\0\x10\0\1g\0\2t*"), TEXT("\0\0\2\2t\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0")},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct arena arena = {.env = env};
        struct writer key_again = {.env = env}, value_again = {.env = env};
        struct group_key key;
        union group_value value;
        assert_int_equal(group_key_decode(rows[i].key, &key), STATUS_OK);
        assert_true(bytes_equal_string(key.group_id, "g"));
        assert_int_equal(group_value_decode(key.type, rows[i].value, &arena, &value), STATUS_OK);
        group_key_encode(&key, &key_again);
        group_value_encode(key.type, &value, &value_again);
        if (!bytes_equal(writer_bytes(&key_again), rows[i].key) ||
            !bytes_equal(writer_bytes(&value_again), rows[i].value))
            fail_msg("row %zu changed in a round trip", i);
        for (struct bytes cut = rows[i].value; cut.size-- > 0;)
            assert_int_equal(group_value_decode(key.type, cut, &arena, &value), STATUS_MALFORMED);
        writer_free(&key_again);
        writer_free(&value_again);
        arena_free(&arena);
    }
}

static void test_patterns_match_whole_names(void **state) {
    struct env *env = ((struct fixture *)*state)->env;
    enum verdict { INVALID, MISSES, MATCHES };
    static const struct {
        const char *pattern, *name;
        enum verdict verdict;
    } rows[] = {
        {"orders-.*", "orders-eu", MATCHES},
        {"orders", "orders-eu", MISSES},
        {"eu", "orders-eu", MISSES},
        {"a|ab", "ab", MATCHES},
        {"(^a$)|(^b.*)", "bb", MATCHES}, /* How librdkafka joins a list. */
        {"(?i)A[[:digit:]]+", "a12", MATCHES},
        {"(a|aa)*[bc]", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", MISSES},
        {"(", "", INVALID},
        {"(a)\\1", "aa", INVALID},
        {"((((((((((((((((((((((((((((((((((a))))))))))))))))))))))))))))))))))", "a", INVALID},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct pattern *pattern = pattern_compile(env, bytes_of_string(rows[i].pattern));
        enum verdict verdict = INVALID;
        if (pattern != NULL)
            verdict = pattern_matches(pattern, bytes_of_string(rows[i].name)) ? MATCHES : MISSES;
        pattern_free(pattern);
        if (verdict != rows[i].verdict) fail_msg("%s: verdict %d", rows[i].pattern, (int)verdict);
    }
}

/* Assignors */

struct problem {
    struct arena arena;
    size_t member_count, partition_count;
    struct assignor_topic_array topics;
    int32_t before[TOPICS_MAX][PARTITIONS_MAX]; /* By the first byte of the topic's id. */
};

static struct problem problem_make(struct env *env, uint64_t seed, bool subscribe_alike) {
    struct rng rng = rng_make(seed, "assignor");
    struct problem problem = {.arena.env = env, .member_count = 1 + rng_below(&rng, MEMBERS_MAX)};
    for (size_t id = rng_below(&rng, TOPICS_MAX); id < TOPICS_MAX; id++) {
        struct assignor_topic *topic = ARENA_PUSH(&problem.arena, problem.topics);
        topic->id.bytes[0] = (uint8_t)id;
        for (size_t member = 0; member < problem.member_count; member++)
            if (subscribe_alike || member == id % problem.member_count || rng_below(&rng, 2) == 0)
                *ARENA_PUSH(&problem.arena, topic->subscribers) = (int32_t)member;
        size_t veteran_count = 1 + rng_below(&rng, topic->subscribers.count);
        for (size_t i = 0, count = rng_below(&rng, PARTITIONS_MAX + 1); i < count; i++) {
            int32_t veteran = topic->subscribers.items[rng_below(&rng, veteran_count)];
            problem.before[id][i] = rng_below(&rng, 4) == 0 ? NO_OWNER : veteran;
            *ARENA_PUSH(&problem.arena, topic->owners) = problem.before[id][i];
            problem.partition_count++;
        }
    }
    return problem;
}

/* No partition could go to a subscriber that has two fewer than its owner. */
static void assert_balanced(const struct problem *problem) {
    size_t loads[MEMBERS_MAX] = {0};
    FOR_EACH (topic, problem->topics)
        FOR_EACH (owner, topic->owners) loads[*owner]++;
    FOR_EACH (topic, problem->topics) {
        FOR_EACH (owner, topic->owners) {
            assert_true(ids_contain(&topic->subscribers, *owner));
            FOR_EACH (other, topic->subscribers) assert_true(loads[*owner] <= loads[*other] + 1);
        }
    }
}

/* Also makes the present owners the earlier ones. */
static size_t count_moves(struct problem *problem) {
    size_t count = 0;
    FOR_EACH (topic, problem->topics) {
        for (size_t i = 0; i < topic->owners.count; i++) {
            int32_t *before = &problem->before[topic->id.bytes[0]][i];
            count += *before != NO_OWNER && *before != topic->owners.items[i];
            *before = topic->owners.items[i];
        }
    }
    return count;
}

/* Each member may keep its share, and as many as there is a remainder may keep one more. */
static size_t fewest_moves(const struct problem *problem) {
    size_t loads[MEMBERS_MAX] = {0}, surplus = 0, overloaded_count = 0;
    size_t share = problem->partition_count / problem->member_count;
    FOR_EACH (topic, problem->topics) {
        FOR_EACH (owner, topic->owners) {
            if (*owner == NO_OWNER || ++loads[*owner] <= share) continue;
            surplus++;
            overloaded_count += loads[*owner] == share + 1;
        }
    }
    return surplus - MIN(overloaded_count, problem->partition_count % problem->member_count);
}

static void test_uniform_is_balanced_and_sticky(void **state) {
    for (uint64_t seed = 0; seed < 2 * (uint64_t)SEEDS; seed++) {
        bool subscribe_alike = seed < SEEDS;
        struct problem problem =
            problem_make(((struct fixture *)*state)->env, seed, subscribe_alike);
        size_t fewest = fewest_moves(&problem);
        assign_uniform(&problem.topics, problem.member_count,
                       arena_allocate(&problem.arena, problem.member_count * sizeof(size_t)));
        assert_balanced(&problem);
        size_t moves = count_moves(&problem);
        if (subscribe_alike && moves != fewest)
            fail_msg("seed %" PRIu64 ": %zu moves where %zu would do", seed, moves, fewest);

        assign_uniform(&problem.topics, problem.member_count,
                       arena_allocate(&problem.arena, problem.member_count * sizeof(size_t)));
        assert_int_equal(count_moves(&problem), 0);
        arena_free(&problem.arena);
    }
}

static void test_range_gives_even_stretches_in_order(void **state) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct problem problem = problem_make(((struct fixture *)*state)->env, seed, false);
        assign_range(&problem.topics);
        FOR_EACH (topic, problem.topics) {
            size_t next = 0, last_size = SIZE_MAX;
            size_t share = topic->owners.count / topic->subscribers.count;
            FOR_EACH (member, topic->subscribers) {
                size_t size = 0;
                for (; next < topic->owners.count && topic->owners.items[next] == *member; next++)
                    size++;
                assert_true(size >= share && size <= MIN(share + 1, last_size));
                last_size = size;
            }
            assert_int_equal(next, topic->owners.count);
        }
        arena_free(&problem.arena);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_ids_hash_as_in_java),
        TEST(test_sorting_leaves_each_value_once),
        TEST(test_records_have_kafkas_bytes),
        TEST(test_patterns_match_whole_names),
        TEST(test_uniform_is_balanced_and_sticky),
        TEST(test_range_gives_even_stretches_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
