/* Each check of a group, on a planted fault and on the nearest history that is right. */
#include "tests/unit/support/fixture.h"

#include "sim/group_model.h"
#include "sim/heap.h"

static struct span span_now(struct group_model *model, bool is_current) {
    int64_t sent = group_model_tick(model);
    return (struct span){sent, group_model_tick(model), is_current};
}

/* A history is a series of words. The offset of commit n is 10 n.
 *   gSG  seat S is granted the partition in generation G     cSG  it sends the next commit
 *   aN   commit N is acknowledged     nN  it is refused      rN   it is read, or none for 0
 *   xN   it is read with a wrong offset
 * A capital G or R is the answer of a deposed coordinator. */
static void play(struct group_model *model, const char *history) {
    int64_t held_since[10] = {0};
    for (const char *word = history; *word != '\0';) {
        int first = word[1] - '0', second = word[2] - '0';
        int64_t offset = first == NO_COMMIT ? NO_OFFSET : 10 * first;
        struct span span = span_now(model, word[0] >= 'a');
        switch (word[0] | ' ') {
        case 'g':
            group_model_on_grant(model, 0, (struct group_grant){first, second, span});
            held_since[first] = group_model_tick(model);
            break;
        case 'c':
            offset = 10 * ((int64_t)model->partitions[0].commits.count + 1);
            group_model_send_commit(
                model, 0, (struct group_commit){offset, second, first, held_since[first]});
            break;
        case 'a': group_model_on_ack(model, 0, (uint32_t)first); break;
        case 'n': group_model_on_refusal(model, 0, (uint32_t)first); break;
        default: group_model_on_read(model, 0, first, offset + (word[0] == 'x'), span);
        }
        word += strcspn(word, " ");
        word += strspn(word, " ");
    }
}

static void test_histories(void **state) {
    (void)state;
    enum circumstance { PLAIN, MIXED, EXCUSED };
    static const struct {
        const char *history;
        enum circumstance circumstance;
        const char *violation;
    } rows[] = {
        {"g11 g11 g22", PLAIN, ""},
        {"g11 g21", PLAIN, "two-owners"},
        {"g11 g21", MIXED, ""},
        {"g11 g21", EXCUSED, ""},
        {"g11 c11 g22 a1", PLAIN, ""},
        {"g11 g22 c11 n1", PLAIN, ""},
        {"g11 g22 c11 a1", MIXED, "two-owners"},
        {"g11 g22 c11 r1", PLAIN, "two-owners"},
        {"g12 G21 c12 a1", PLAIN, ""},
        {"r0 c11 r0 a1 r1", PLAIN, ""},
        {"c11 a1 r0", PLAIN, "lost-commit"},
        {"c11 r1 r0", PLAIN, "lost-commit"},
        {"c11 a1 c11 a2 r1", MIXED, "lost-commit"},
        {"c11 a1 c11 a2 R1", PLAIN, ""},
        {"c11 a1 c11 a2 r1", EXCUSED, ""},
        {"c11 c11 a2 r1", PLAIN, ""},
        {"c11 c22 a2 r1", PLAIN, "lost-commit"},
        {"c11 c22 a2 r1", MIXED, ""},
        {"c11 n1 r1", PLAIN, "wrong-commit"},
        {"c11 r1 n1", PLAIN, "wrong-commit"},
        {"c11 x1", EXCUSED, "wrong-commit"},
        {"c11 r2", PLAIN, "wrong-commit"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct heap heap;
        struct verdict verdict = {0};
        bool is_excused = rows[i].circumstance == EXCUSED;
        struct group_model model = {.env = heap_init(&heap),
                                    .verdict = &verdict,
                                    .is_excused = &is_excused,
                                    .reuses_generations = rows[i].circumstance == MIXED};
        play(&model, rows[i].history);
        group_model_free(&model);
        if (strcmp(verdict.name, rows[i].violation) != 0)
            fail_msg("%s: \"%s\" %s", rows[i].history, verdict.name, verdict.text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_histories)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
