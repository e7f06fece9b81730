/* The faults of the simulated disk: each must be able to strike, and none may go beyond what Linux
 * could do. */
#include <stdlib.h>

#include "base/fs.h"
#include "tests/unit/support/fixture.h"

enum { SEEDS = 400, SECTORS = 3, SIZE = SECTORS * SECTOR_SIZE };

static uint8_t old_data[SIZE], new_data[SIZE];

static int fill_data(void **state) {
    (void)state;
    memset(old_data, 'o', SIZE);
    memset(new_data, 'n', SIZE);
    return 0;
}

/* A script is a list of steps that ends with a zeroed one. Handles mean the file opened last. */
struct step {
    enum io_kind kind;
    const char *name, *target;
    uint32_t position; /* A write of new_data goes here; a truncation cuts here. */
    enum status status;
};

static void script_run(struct task *task, void *steps) {
    io_handle file = IO_NO_HANDLE;
    struct bytes part = BYTES_OF(new_data);
    for (const struct step *step = steps; step->kind != IO_POST; step++) {
        struct io_op op = {.kind = step->kind,
                           .handle = file,
                           .path = {step->name, step->target, IO_OPEN_WRITE | IO_OPEN_CREATE}};
        if (step->kind == IO_TRUNCATE) op.truncate_size = step->position;
        if (step->kind == IO_WRITE)
            op = (struct io_op){
                .kind = IO_WRITE, .handle = file, .write = {&part, 1, step->position}};
        struct io_result result = task_await(task, op);
        assert_int_equal(result.status, step->status);
        if (step->kind != IO_OPEN) continue;
        fs_close(task->env, &file);
        file = result.handle;
    }
    fs_close(task->env, &file);
}

static struct fixture *fixture_after(uint64_t seed, const struct step *steps) {
    struct fixture *fixture = fixture_create(seed);
    disk_write(fixture->host, "/d/f", BYTES_OF(old_data));
    fixture_run(fixture, script_run, (void *)steps);
    return fixture;
}

/* A letter for each sector, '0' for zeros, and '+' for a part of one at the end. */
static void describe_file(struct writer *text, struct bytes file) {
    for (size_t at = 0; at < file.size; at += SECTOR_SIZE) {
        size_t size = MIN(SECTOR_SIZE, file.size - at);
        assert_true(memcmp(file.data + at, file.data + at + 1, size - 1) == 0);
        write_text(text, "%c", size < SECTOR_SIZE ? '+' : file.data[at] ? file.data[at] : '0');
    }
}

static void describe_directory(struct writer *text, struct host *host, const char *path) {
    struct io_listing *listing = disk_list(host, path);
    for (size_t i = 0; i < listing->count; i++) {
        struct path below = path_format("%s/%s", path, listing->entries[i].name);
        write_text(text, "%s(", listing->entries[i].name);
        if (listing->entries[i].is_directory) describe_directory(text, host, below.text);
        describe_file(text, disk_read(host, below.text));
        write_text(text, ")");
    }
    free(listing);
}

static struct path describe_disk(struct fixture *fixture) {
    struct writer text = {.env = fixture->env};
    describe_directory(&text, fixture->host, "/");
    struct path description = path_format("%.*s", BYTES_ARG(writer_bytes(&text)));
    writer_free(&text);
    return description;
}

static const struct power_row {
    const char *name;
    struct step steps[8];
    const char *outcomes[10]; /* Each must happen, and nothing else. */
} power_rows[] = {
    {"an overwrite keeps any subset of sectors",
     {{IO_OPEN, "/d/f"}, {IO_WRITE}},
     {"d(f(ooo))", "d(f(oon))", "d(f(ono))", "d(f(onn))", "d(f(noo))", "d(f(non))", "d(f(nno))",
      "d(f(nnn))"}},
    {"a sync keeps all",
     {{IO_OPEN, "/d/f"}, {IO_WRITE, .position = SIZE}, {IO_SYNC}},
     {"d(f(ooonnn))"}},
    {"a truncation may be undone",
     {{IO_OPEN, "/d/f"}, {IO_TRUNCATE, .position = SECTOR_SIZE}},
     {"d(f(ooo))", "d(f(o))"}},
    {"what a synced truncation cut stays cut",
     {{IO_OPEN, "/d/f"}, {IO_TRUNCATE}, {IO_TRUNCATE, .position = SECTOR_SIZE}, {IO_SYNC}},
     {"d(f(0))"}},
    {"syncing a file does not sync its name",
     {{IO_OPEN, "/d/g"}, {IO_WRITE}, {IO_SYNC}, {IO_SYNC_DIRECTORY, "/"}},
     {"d(f(ooo))", "d(f(ooo)g(nnn))"}},
    {"directory changes survive apart",
     {{IO_UNLINK, "/d/f"}, {IO_MAKE_DIRECTORY, "/d/e"}},
     {"d(f(ooo))", "d()", "d(e()f(ooo))", "d(e())"}},
    {"a rename is atomic",
     {{IO_OPEN, "/d/g"}, {IO_WRITE}, {IO_SYNC}, {IO_RENAME, "/d/g", "/d/f"}},
     {"d(f(ooo))", "d(f(ooo)g(nnn))", "d(f(nnn))"}},
    {"two renames never make two names",
     {{IO_RENAME, "/d", "/e"}, {IO_RENAME, "/e", "/g"}},
     {"d(f(ooo))", "e(f(ooo))", "g(f(ooo))"}},
    {"a name is not reused before it is freed",
     {{IO_RENAME, "/d", "/e"}, {IO_MAKE_DIRECTORY, "/d"}},
     {"d(f(ooo))", "e(f(ooo))", "d()e(f(ooo))"}},
    {"a synced directory can vanish with its unsynced name",
     {{IO_MAKE_DIRECTORY, "/e"}, {IO_OPEN, "/e/g"}, {IO_SYNC_DIRECTORY, "/e"}},
     {"d(f(ooo))", "d(f(ooo))e(g())"}},
    {"a move out of a directory is synced with it",
     {{IO_RENAME, "/d/f", "/f"}, {IO_SYNC_DIRECTORY, "/d"}},
     {"d()f(ooo)"}},
};

static size_t outcome_index(const struct power_row *row, const char *found) {
    for (size_t i = 0; row->outcomes[i] != NULL; i++)
        if (strcmp(row->outcomes[i], found) == 0) return i;
    fail_msg("%s: found %s", row->name, found);
    return 0;
}

static void test_power_loss_outcomes(void **state) {
    (void)state;
    for (const struct power_row *row = power_rows; row < power_rows + COUNT_OF(power_rows); row++) {
        bool seen[COUNT_OF(row->outcomes)] = {0};
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            struct fixture *fixture = fixture_after(seed, row->steps);
            struct path before = describe_disk(fixture);
            fixture_crash(fixture);
            assert_string_equal(describe_disk(fixture).text, before.text);

            bool lossy = fixture_lose_power(fixture);
            struct path after = describe_disk(fixture);
            seen[outcome_index(row, after.text)] = true;
            assert_true(lossy || strcmp(before.text, after.text) == 0);
            assert_int_equal(disk_losses(fixture->host), lossy);
            assert_false(fixture_lose_power(fixture));
            assert_string_equal(describe_disk(fixture).text, after.text);
            fixture_free(fixture);
        }
        for (size_t i = 0; row->outcomes[i] != NULL; i++)
            if (!seen[i]) fail_msg("%s: never found %s", row->name, row->outcomes[i]);
    }
}

static void test_an_append_can_be_lost_torn_or_holed(void **state) {
    (void)state;
    static const struct step steps[] = {{IO_OPEN, "/d/f"}, {IO_WRITE, .position = SIZE}, {0}};
    static const char *const wanted[] = {"(ooo)", "(ooonnn)", "(ooo000)", "0n", "+)"};
    bool seen[COUNT_OF(wanted)] = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct fixture *fixture = fixture_after(seed, steps);
        bool lossy = fixture_lose_power(fixture);
        struct path found = describe_disk(fixture);
        assert_non_null(strstr(found.text, "f(ooo"));
        assert_int_equal(lossy, strstr(found.text, "(ooonnn)") == NULL);
        for (size_t i = 0; i < COUNT_OF(wanted); i++)
            seen[i] |= strstr(found.text, wanted[i]) != NULL;
        fixture_free(fixture);
    }
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (!seen[i]) fail_msg("never found %s", wanted[i]);
}

static void test_a_write_in_flight_lands_in_part(void **state) {
    (void)state;
    static struct step steps[] = {{IO_OPEN, "/f"}, {IO_WRITE}, {0}};
    size_t empty = 0, torn = 0, whole = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct fixture *fixture = fixture_create(seed);
        assert_false(fixture_try(fixture, script_run, steps, 2));
        fixture_crash(fixture);
        struct bytes file = disk_read(fixture->host, "/f");
        assert_true(bytes_equal(file, bytes_make(new_data, file.size)));
        ++*(file.size == 0 ? &empty : file.size < SIZE ? &torn : &whole);
        assert_int_equal(world_counters(fixture->world)->torn_writes, file.size % SIZE != 0);
        fixture_free(fixture);
    }
    assert_true(empty > 0 && torn > 0 && whole > 0);
}

static void test_a_retried_sync_does_not_bring_pages_back(void **state) {
    (void)state;
    static struct step steps[] = {{IO_OPEN, "/d/f"},
                                  {IO_SYNC},
                                  {IO_WRITE, .position = SIZE},
                                  {IO_SYNC, .status = STATUS_IO_ERROR},
                                  {IO_SYNC},
                                  {0}};
    struct fixture *fixture = fixture_create(1);
    disk_write(fixture->host, "/d/f", BYTES_OF(old_data));
    disk_settings(fixture->host)->survival = DISK_KEEPS_NONE;
    disk_fail_next(fixture->host, IO_SYNC, 1);
    fixture_run(fixture, script_run, steps);
    assert_string_equal(describe_disk(fixture).text, "d(f(ooo000))");
    assert_true(
        bytes_equal(disk_read(fixture->host, "/d/f"), disk_read_synced(fixture->host, "/d/f")));
    assert_int_equal(world_counters(fixture->world)->lossy_syncs, 1);
    assert_int_equal(disk_losses(fixture->host), 1);
    fixture_free(fixture);
}

static void test_a_sync_need_not_cover_a_write_that_overlaps_it(void **state) {
    (void)state;
    static struct step syncs[] = {{IO_OPEN, "/f"}, {IO_SYNC}, {0}};
    static struct step writes[] = {{IO_OPEN, "/f"}, {IO_WRITE}, {0}};
    size_t covered = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct fixture *fixture = fixture_create(seed);
        disk_settings(fixture->host)->sync_latency = (struct latency){5000, 5000};
        fixture_spawn(fixture, script_run, syncs);
        fixture_advance(fixture, 1);
        fixture_run(fixture, script_run, writes);
        fixture_advance(fixture, 10);
        covered += disk_read_synced(fixture->host, "/f").size == SIZE;
        fixture_free(fixture);
    }
    assert_in_range(covered, 1, 39);
}

static void test_a_full_disk_takes_what_fits(void **state) {
    (void)state;
    static struct step steps[] = {{IO_OPEN, "/g"}, {IO_WRITE, .status = STATUS_NO_SPACE}, {0}};
    static struct step after_unlink[] = {
        {IO_UNLINK, "/d/f"}, {IO_SYNC_DIRECTORY, "/d"}, {IO_OPEN, "/g"}, {IO_WRITE}, {0}};
    struct fixture *fixture = fixture_create(1);
    disk_write(fixture->host, "/d/f", BYTES_OF(old_data));
    disk_settings(fixture->host)->capacity = SIZE + SECTOR_SIZE;
    fixture_run(fixture, script_run, steps);
    assert_string_equal(describe_disk(fixture).text, "d(f(ooo))g(n)");
    fixture_run(fixture, script_run, after_unlink);
    assert_string_equal(describe_disk(fixture).text, "d()g(nnn)");
    fixture_free(fixture);
}

static void test_a_stall_lasts_until_it_is_healed(void **state) {
    (void)state;
    static struct step steps[] = {{IO_OPEN, "/f"}, {IO_WRITE}, {IO_SYNC}, {0}};
    struct fixture *fixture = fixture_create(1);
    disk_stall(fixture->host, 60000);
    fixture_spawn(fixture, script_run, steps);
    fixture_advance(fixture, 1000);
    assert_string_equal(describe_disk(fixture).text, "");
    disk_heal(fixture->host);
    fixture_advance(fixture, 10);
    assert_string_equal(describe_disk(fixture).text, "f(nnn)");
    fixture_free(fixture);
}

/* Whatever came before, syncing every directory leaves nothing to lose. */
static void random_changes(struct task *task, void *rng) {
    static const char *const paths[] = {"/a", "/b", "/a/a", "/a/b", "/b/a", "/b/b", "/a/a/a", "/"};
    static const enum io_kind kinds[] = {IO_OPEN,   IO_MAKE_DIRECTORY, IO_MAKE_DIRECTORY,
                                         IO_RENAME, IO_RENAME,         IO_REMOVE_DIRECTORY,
                                         IO_UNLINK, IO_SYNC_DIRECTORY};
    for (int i = 0; i < 60; i++) {
        struct io_op op = {.kind = kinds[rng_below(rng, COUNT_OF(kinds))]};
        op.path.name = paths[rng_below(rng, COUNT_OF(paths))];
        op.path.target = paths[rng_below(rng, COUNT_OF(paths))];
        op.path.flags = IO_OPEN_CREATE;
        io_handle file = task_await(task, op).handle;
        fs_close(task->env, &file);
    }
}

static void sync_tree(struct task *task, void *path) {
    struct io_listing *listing;
    assert_int_equal(fs_sync_directory(task, path), STATUS_OK);
    assert_int_equal(fs_list(task, path, &listing), STATUS_OK);
    for (size_t i = 0; i < listing->count; i++) {
        struct path below = path_format("%s/%s", (char *)path, listing->entries[i].name);
        if (listing->entries[i].is_directory) sync_tree(task, below.text);
    }
    memory_free(task->env, listing);
}

static void test_synced_names_survive_any_history(void **state) {
    (void)state;
    static char root[] = "/";
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct fixture *fixture = fixture_create(seed);
        struct rng rng = world_rng(fixture->world, "changes");
        fixture_run(fixture, random_changes, &rng);
        fixture_lose_power(fixture);
        fixture_run(fixture, random_changes, &rng);
        fixture_run(fixture, sync_tree, root);
        struct path before = describe_disk(fixture);
        fixture_lose_power(fixture);
        assert_string_equal(describe_disk(fixture).text, before.text);
        fixture_free(fixture);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_power_loss_outcomes),
        cmocka_unit_test(test_an_append_can_be_lost_torn_or_holed),
        cmocka_unit_test(test_a_write_in_flight_lands_in_part),
        cmocka_unit_test(test_a_retried_sync_does_not_bring_pages_back),
        cmocka_unit_test(test_a_sync_need_not_cover_a_write_that_overlaps_it),
        cmocka_unit_test(test_a_full_disk_takes_what_fits),
        cmocka_unit_test(test_a_stall_lasts_until_it_is_healed),
        cmocka_unit_test(test_synced_names_survive_any_history),
    };
    return cmocka_run_group_tests(tests, fill_data, NULL);
}
