#include "base/writer.h"
#include "net/inbox.h"
#include "tests/unit/support/fixture.h"

enum { FRAMES = 40 };

static size_t frame_size(struct rng *rng) {
    static const size_t bounds[] = {2, 200, 200, 9 * KIB, 9 * KIB, 100 * KIB};
    return rng_below(rng, 100) == 0 ? 3 * MIB
                                    : rng_below(rng, bounds[rng_below(rng, COUNT_OF(bounds))]);
}

static size_t make_room(struct inbox *inbox, struct env *env, bool believes) {
    size_t capacity = inbox_plan(inbox, believes);
    if (capacity > 0) inbox_move(inbox, env, capacity);
    return inbox_room(inbox);
}

/* Frames that are still in use must stay intact while later ones arrive. */
static void test_frames_survive_any_way_of_arriving(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct fixture *fixture = fixture_create(seed);
        struct rng rng = world_rng(fixture->world, "frames");
        struct writer stream = {.env = fixture->env};
        size_t starts[FRAMES], sizes[FRAMES];
        for (size_t i = 0; i < FRAMES; i++) {
            sizes[i] = frame_size(&rng);
            write_int32(&stream, (int32_t)sizes[i]);
            starts[i] = stream.size;
            rng_fill(&rng, writer_extend(&stream, sizes[i]), sizes[i]);
        }

        struct inbox inbox = {0};
        struct buffer *buffers[FRAMES];
        struct bytes frames[FRAMES], rest = writer_bytes(&stream);
        for (size_t taken = 0, checked = 0; checked < FRAMES;) {
            size_t room = make_room(&inbox, fixture->env, rng_below(&rng, 4) < seed % 5);
            assert_true(room > 0 || inbox_peek(&inbox, &frames[taken]));
            size_t size = 1 + rng_below(&rng, rng_below(&rng, 2) == 0 ? 5 : MIB);
            size = MIN(size, MIN(room, rest.size));
            memcpy(inbox.buffer->data + inbox.end, rest.data, size);
            inbox.end += size;
            rest = bytes_skip(rest, size);

            if (taken < FRAMES && inbox_peek(&inbox, &frames[taken])) {
                buffers[taken] = inbox_take(&inbox, frames[taken]);
                taken++;
            }
            if (checked == taken || rng_below(&rng, 2) == 0) continue;
            if (!bytes_equal(frames[checked],
                             bytes_make(stream.data + starts[checked], sizes[checked])))
                fail_msg("seed %" PRIu64 ": frame %zu differs", seed, checked);
            buffer_unref(buffers[checked++]);
        }
        inbox_free(&inbox);
        writer_free(&stream);
        fixture_free(fixture);
    }
}

static void test_an_announced_size_costs_little_until_bytes_follow(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    struct inbox inbox = {0};
    inbox_move(&inbox, fixture->env, inbox_plan(&inbox, true));
    store_u32(inbox.buffer->data, 100 * MIB);
    for (inbox.end = 4; inbox.end < 100; inbox.end++) {
        assert_int_equal(inbox_plan(&inbox, false), 0);
        assert_true(make_room(&inbox, fixture->env, true) > 0);
        assert_true(inbox.buffer->capacity <= 2 * MIB);
    }
    inbox_free(&inbox);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_survive_any_way_of_arriving),
        cmocka_unit_test(test_an_announced_size_costs_little_until_bytes_follow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
