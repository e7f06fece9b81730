/* The controller's pure decisions: elections and placement. */
#include "tests/unit/support/metadata.h"

#include "controller/election.h"
#include "controller/placement.h"

#include <stdio.h>

enum { BROKERS_MAX = 9 };

/* "leader/ISR/ELR/last known leader", with "-" for no leader. */
static struct image_partition parse_partition(struct arena *arena, const char *text) {
    struct image_partition partition = {.replicas = test_ids(arena, "123"),
                                        .leader = text[0] == '-' ? NO_LEADER : text[0] - '0'};
    struct int32_array *lists[] = {&partition.isr, &partition.elr, &partition.last_known_elr};
    size_t list = 0;
    for (const char *at = text + 2; *at != '\0' && list < COUNT_OF(lists); at++) {
        if (*at == '/')
            list++;
        else
            *ARENA_PUSH(arena, *lists[list]) = *at - '0';
    }
    return partition;
}

static void test_elections(void **state) {
    (void)state;
    enum { UNCLEAN = 1, NO_ELR = 2 };
    static const struct {
        const char *name, *before, *active;
        const char *proposed; /* NULL keeps the ISR. */
        int64_t min_isr;
        int32_t restarted;
        unsigned flags;
        const char *after;
        enum leader_source source;
    } rows[] = {
        {"all well", "2/123//", "123", NULL, 2, -1, 0, "2/123//", LEADER_KEPT},
        {"follower fenced", "1/123//", "12", NULL, 2, -1, 0, "1/12//", LEADER_KEPT},
        {"leader fenced", "1/132//", "23", NULL, 2, -1, 0, "2/32//", LEADER_FROM_ISR},
        {"ISR beats preference", "1/13//", "23", NULL, 1, -1, 0, "3/3//", LEADER_FROM_ISR},
        {"ISR beats ELR", "3/32/1/", "12", NULL, 3, -1, 0, "2/2/13/", LEADER_FROM_ISR},
        {"falls below min", "1/12//", "13", NULL, 2, -1, 0, "1/1/2/", LEADER_KEPT},
        {"shrinks below min", "1/123//", "123", "1", 2, -1, 0, "1/1/23/", LEADER_KEPT},
        {"recovers", "1/1/2/", "123", "13", 2, -1, 0, "1/13//", LEADER_KEPT},
        {"recovers in part", "1/1/23/", "123", "13", 3, -1, 0, "1/13/2/", LEADER_KEPT},
        {"min above replicas", "1/12/3/", "123", "123", 9, -1, 0, "1/123//", LEADER_KEPT},
        {"last member fenced", "1/1/2/", "3", NULL, 2, -1, 0, "-//12/1", LEADER_NOT_FOUND},
        {"ELR takes over", "1/1/2/", "23", NULL, 2, -1, 0, "2/2/1/", LEADER_FROM_ELR},
        {"ELR returns", "-//12/1", "2", NULL, 2, -1, 0, "2/2/1/", LEADER_FROM_ELR},
        {"one is enough", "-//12/1", "2", NULL, 1, -1, 0, "2/2//", LEADER_FROM_ELR},
        {"unclean leaves the ISR", "1/12//", "1", NULL, 2, 2, 0, "1/1//", LEADER_KEPT},
        {"unclean leaves the ELR", "-//12/1", "3", NULL, 2, 1, 0, "-//2/1", LEADER_NOT_FOUND},
        {"unclean last member", "1/1/2/", "3", NULL, 2, 1, 0, "-//2/1", LEADER_NOT_FOUND},
        {"last known waits for ELR", "-//2/1", "13", NULL, 2, -1, 0, "-//2/1", LEADER_NOT_FOUND},
        {"ELR runs out", "-//2/1", "13", NULL, 2, 2, 0, "1/1//", LEADER_LAST_KNOWN},
        {"only the last known", "-///2", "13", NULL, 2, -1, 0, "-///2", LEADER_NOT_FOUND},
        {"last known returns", "-///2", "123", NULL, 2, -1, 0, "2/2//", LEADER_LAST_KNOWN},
        {"last known beats unclean", "-///2", "123", NULL, 2, -1, UNCLEAN, "2/2//",
         LEADER_LAST_KNOWN},
        {"ELR beats unclean", "-//3/3", "13", NULL, 2, -1, UNCLEAN, "3/3//", LEADER_FROM_ELR},
        {"unclean", "1/1/2/", "3", NULL, 2, -1, UNCLEAN, "3/3//", LEADER_UNCLEAN},
        {"unclean, nobody", "1/1//", "", NULL, 1, -1, UNCLEAN, "-//1/1", LEADER_NOT_FOUND},
        {"no ELR: shrinks", "1/12//", "1", NULL, 2, -1, NO_ELR, "1/1//", LEADER_KEPT},
        {"no ELR: last stays", "1/1//", "23", NULL, 2, 1, NO_ELR, "-/1//", LEADER_NOT_FOUND},
        {"no ELR: last returns", "-/1//", "123", NULL, 2, -1, NO_ELR, "1/1//", LEADER_FROM_ISR},
    };
    struct fixture *fixture = fixture_create(1);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct arena arena = {.env = fixture->env};
        struct image *image = image_create(fixture->env);
        for (int32_t id = 1; id <= 3; id++)
            test_add_broker(image, id, NULL, strchr(rows[i].active, '0' + id) == NULL);
        const struct election_rules rules = {.image = image,
                                             .min_isr = rows[i].min_isr,
                                             .elr_enabled = !(rows[i].flags & NO_ELR),
                                             .unclean_enabled = rows[i].flags & UNCLEAN,
                                             .unclean_broker = rows[i].restarted};
        struct image_partition partition = parse_partition(&arena, rows[i].before);
        const struct int32_array isr =
            rows[i].proposed != NULL ? test_ids(&arena, rows[i].proposed) : partition.isr;
        const struct election election = election_hold(&rules, &partition, &isr, &arena);

        char after[1024];
        snprintf(after, sizeof after, "%c/%s/%s/%s",
                 election.leader == NO_LEADER ? '-' : '0' + election.leader,
                 test_digits(&election.isr), test_digits(&election.elr),
                 test_digits(&election.last_known_elr));
        if (strcmp(after, rows[i].after) != 0 || election.source != rows[i].source)
            fail_msg("%s: %s from source %d", rows[i].name, after, (int)election.source);

        const struct image_topic topic = {.partitions = {&partition, 1}};
        struct partition_change_record record;
        bool changes = strcmp(rows[i].before, rows[i].after) != 0;
        bool new_epoch = rows[i].before[0] != rows[i].after[0];
        if (election_record(&election, &topic, 0, &record) != changes ||
            (record.leader != LEADER_UNCHANGED) != new_epoch)
            fail_msg("%s: wrong record", rows[i].name);
        image_free(image);
        arena_free(&arena);
    }
    fixture_free(fixture);
}

struct layout {
    const char *name;
    const char *racks; /* A letter for each broker: '-' for no rack, upper case if fenced. */
    size_t replicas;
    size_t racks_used;  /* By every partition. */
    size_t load_spread; /* Between the busiest and the idlest active broker, at most. */
    bool uses_fenced;
};

static bool is_fenced(const struct layout *layout, size_t id) {
    return layout->racks[id] >= 'A' && layout->racks[id] <= 'Z';
}

static char rack_of(const struct layout *layout, size_t id) {
    return (char)(is_fenced(layout, id) ? layout->racks[id] - 'A' + 'a' : layout->racks[id]);
}

static size_t spread(const struct layout *layout, const size_t *counts) {
    size_t lowest = SIZE_MAX;
    size_t highest = 0;
    for (size_t id = 0; layout->racks[id] != '\0'; id++) {
        if (is_fenced(layout, id)) continue;
        lowest = MIN(lowest, counts[id]);
        highest = MAX(highest, counts[id]);
    }
    return highest - lowest;
}

static void check_layout(const struct layout *layout, struct placement *placement) {
    size_t leads[BROKERS_MAX] = {0};
    size_t loads[BROKERS_MAX] = {0};
    bool used_fenced = false;
    for (int partition = 0; partition < 100; partition++) {
        const struct int32_array replicas = placement_next(placement, layout->replicas);
        if (replicas.count != layout->replicas || !ids_are_valid(&replicas, NULL) ||
            is_fenced(layout, (size_t)replicas.items[0]))
            fail_msg("%s: %s", layout->name, test_digits(&replicas));
        char racks[BROKERS_MAX + 1] = "";
        leads[replicas.items[0]]++;
        FOR_EACH (id, replicas) {
            char rack = rack_of(layout, (size_t)*id);
            if (strchr(racks, rack) == NULL) racks[strlen(racks)] = rack;
            used_fenced |= is_fenced(layout, (size_t)*id);
            loads[*id]++;
        }
        if (strlen(racks) != layout->racks_used) fail_msg("%s: racks %s", layout->name, racks);
    }
    if (spread(layout, leads) > 1 || spread(layout, loads) > layout->load_spread ||
        used_fenced != layout->uses_fenced)
        fail_msg("%s: leaders differ by %zu, replicas by %zu", layout->name, spread(layout, leads),
                 spread(layout, loads));
}

static void test_placement_spreads(void **state) {
    (void)state;
    static const struct layout rows[] = {
        {"one broker", "-", 1, 1, 0, false},
        {"everywhere", "---", 3, 1, 0, false},
        {"no racks", "-------", 3, 1, 2, false},
        {"three racks", "aabbcc", 3, 3, 2, false},
        {"more racks than replicas", "abcde", 2, 2, 2, false},
        {"more replicas than racks", "aabb", 3, 2, 2, false},
        {"a small rack carries more", "aaab", 2, 2, 67, false},
        {"fenced is avoided", "aAaa", 3, 1, 0, false},
        {"fenced is a last resort", "aAa", 3, 1, 0, true},
        {"a fenced rack still counts", "aabbC", 3, 3, 2, true},
    };
    struct fixture *fixture = fixture_create(1);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct arena arena = {.env = fixture->env};
        struct image *image = image_create(fixture->env);
        for (size_t id = 0; rows[i].racks[id] != '\0'; id++) {
            const char rack[] = {rack_of(&rows[i], id), '\0'};
            test_add_broker(image, (int32_t)id, rack[0] != '-' ? rack : NULL,
                            is_fenced(&rows[i], id));
        }
        struct placement placement = placement_make(image, &arena);
        check_layout(&rows[i], &placement);
        image_free(image);
        arena_free(&arena);
    }
    fixture_free(fixture);
}

static void test_placement_varies_the_first_follower(void **state) {
    (void)state;
    static const char *const expected[] = {"123", "231", "312", "132", "213", "321"};
    struct fixture *fixture = fixture_create(1);
    struct arena arena = {.env = fixture->env};
    struct image *image = image_create(fixture->env);
    for (int32_t id = 1; id <= 3; id++) test_add_broker(image, id, NULL, false);
    struct placement placement = placement_make(image, &arena);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct int32_array replicas = placement_next(&placement, 3);
        assert_string_equal(test_digits(&replicas), expected[i]);
    }
    image_free(image);
    arena_free(&arena);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_elections),
        cmocka_unit_test(test_placement_spreads),
        cmocka_unit_test(test_placement_varies_the_first_follower),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
