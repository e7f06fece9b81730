#include "purgatory/purgatory.h"
#include "tests/unit/support/fixture.h"

struct waiter {
    struct delayed delayed;
    struct watch watches[2];
    bool ready;
    int completions, expiries;
};

static bool waiter_is_ready(struct watch *watch) {
    return CONTAINER_OF(watch->delayed, struct waiter, delayed)->ready;
}

static void waiter_complete(struct delayed *delayed, bool expired) {
    struct waiter *waiter = CONTAINER_OF(delayed, struct waiter, delayed);
    waiter->completions++;
    waiter->expiries += expired;
}

enum action { NOTHING, CHECK_FIRST, CHECK_SECOND, CHECK_BOTH, EXPIRE };

static void test_an_operation_completes_exactly_once(void **state) {
    (void)state;
    static const struct {
        const char *name;
        enum action action;
        bool ready, same_key;
        int early_completions, expiries;
    } rows[] = {
        {"deadline", NOTHING, true, false, 0, 1},
        {"first key", CHECK_FIRST, true, false, 1, 0},
        {"second key", CHECK_SECOND, true, false, 1, 0},
        {"both keys", CHECK_BOTH, true, false, 1, 0},
        {"one key watched twice", CHECK_FIRST, true, true, 1, 0},
        {"woken but not ready", CHECK_BOTH, false, false, 0, 1},
        {"expired early", EXPIRE, false, false, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct fixture *fixture = fixture_create(i);
        struct purgatory_key keys[2] = {0};
        struct waiter waiter = {.delayed = {waiter_is_ready, waiter_complete},
                                .ready = rows[i].ready};
        watch_add(&waiter.delayed, &waiter.watches[0], &keys[0]);
        watch_add(&waiter.delayed, &waiter.watches[1], &keys[!rows[i].same_key]);
        purgatory_hold(fixture->env, &waiter.delayed, 100);

        enum action action = rows[i].action;
        if (action == CHECK_FIRST || action == CHECK_BOTH) purgatory_check(&keys[0]);
        if (action == CHECK_SECOND || action == CHECK_BOTH) purgatory_check(&keys[1]);
        if (action == EXPIRE) purgatory_expire(&waiter.delayed);
        fixture_advance(fixture, 98);
        int early_completions = waiter.completions;
        fixture_advance(fixture, 10);
        purgatory_expire(&waiter.delayed);

        if (early_completions != rows[i].early_completions || waiter.completions != 1 ||
            waiter.expiries != rows[i].expiries ||
            keys[0].watches.count + keys[1].watches.count != 0)
            fail_msg("%s: %d early, %d in all, %d expired", rows[i].name, early_completions,
                     waiter.completions, waiter.expiries);
        fixture_free(fixture);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_an_operation_completes_exactly_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
