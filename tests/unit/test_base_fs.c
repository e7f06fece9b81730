#include "base/fs.h"
#include "tests/unit/support/fixture.h"

#include <stdlib.h>

static const char OLD[] = "old contents";

static void replace_file(struct task *task, void *contents) {
    assert_int_equal(fs_replace_file(task, "/data", "file", *(struct bytes *)contents), STATUS_OK);
}

static void test_replace_file_is_atomic_and_durable(void **state) {
    (void)state;
    uint8_t data[3 * SECTOR_SIZE + 7];
    struct bytes fresh = BYTES_OF(data);
    size_t kept_old = 0, kept_new_early = 0, finishes = 0;
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct fixture *fixture = fixture_create(seed);
        struct rng rng = world_rng(fixture->world, "data");
        rng_fill(&rng, data, sizeof data);
        disk_write(fixture->host, "/data/file", bytes_of_string(OLD));
        bool finished = fixture_try(fixture, replace_file, &fresh, seed % 10);
        fixture_lose_power(fixture);

        struct bytes found = disk_read(fixture->host, "/data/file");
        bool is_new = bytes_equal(found, fresh);
        if (!is_new && (finished || !bytes_equal_string(found, OLD)))
            fail_msg("seed %" PRIu64 ": found %zu bytes", seed, found.size);
        kept_old += !is_new;
        kept_new_early += is_new && !finished;
        finishes += finished;
        fixture_free(fixture);
    }
    assert_true(kept_old > 0 && kept_new_early > 0 && finishes > 0);
}

static void make_directories(struct task *task, void *path) {
    assert_int_equal(fs_make_directories(task, path), STATUS_OK);
}

static void test_make_directories_is_durable_even_after_a_crashed_attempt(void **state) {
    (void)state;
    static char paths[][16] = {"/a/b/c", "a/b/c", "./a//b/c/", "/a/b/../b/c"};
    for (uint64_t seed = 0; seed < 12 * COUNT_OF(paths); seed++) {
        struct fixture *fixture = fixture_create(seed);
        disk_settings(fixture->host)->survival = DISK_KEEPS_NONE;
        fixture_try(fixture, make_directories, paths[seed / 12], seed % 12);
        fixture_crash(fixture);
        fixture_run(fixture, make_directories, paths[seed / 12]);
        fixture_lose_power(fixture);
        struct io_listing *listing = disk_list(fixture->host, "/a/b/c");
        assert_non_null(listing);
        free(listing);
        fixture_free(fixture);
    }
}

static void read_files(struct task *task, void *argument) {
    (void)argument;
    static const struct {
        const char *path;
        size_t size_max;
        enum status status;
        const char *contents;
    } rows[] = {
        {"/data/file", sizeof OLD - 1, STATUS_OK, OLD},
        {"/data/file", sizeof OLD - 2, STATUS_TOO_LARGE, ""},
        {"/data/empty", 0, STATUS_OK, ""},
        {"/data/missing", 100, STATUS_NOT_FOUND, ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct writer contents = {.env = task->env};
        assert_int_equal(fs_read_file(task, rows[i].path, rows[i].size_max, &contents),
                         rows[i].status);
        assert_true(bytes_equal_string(writer_bytes(&contents), rows[i].contents));
        writer_free(&contents);
    }

    io_handle file;
    char text[sizeof OLD];
    assert_int_equal(fs_open(task, "/data/file", 0, &file, NULL), STATUS_OK);
    assert_int_equal(fs_read(task, file, 0, text, sizeof OLD), STATUS_CLOSED);
    fs_close(task->env, &file);
    assert_int_equal(file, IO_NO_HANDLE);

    assert_int_equal(fs_remove_directory(task, "/data"), STATUS_OK);
    assert_int_equal(fs_remove_directory(task, "/data"), STATUS_NOT_FOUND);
}

static void test_read_and_remove(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    disk_write(fixture->host, "/data/file", bytes_of_string(OLD));
    disk_write(fixture->host, "/data/empty", bytes_of_string(""));
    fixture_run(fixture, read_files, NULL);
    fixture_free(fixture);
}

static void replace_and_fail(struct task *task, void *argument) {
    (void)argument;
    assert_int_equal(fs_replace_file(task, "/data", "file", bytes_of_string("new")),
                     STATUS_IO_ERROR);
}

static void test_replace_file_reports_each_failure(void **state) {
    (void)state;
    static const enum io_kind steps[] = {IO_OPEN, IO_WRITE, IO_SYNC, IO_RENAME, IO_SYNC_DIRECTORY};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct fixture *fixture = fixture_create(i);
        disk_write(fixture->host, "/data/file", bytes_of_string(OLD));
        disk_fail_next(fixture->host, steps[i], 0);
        fixture_run(fixture, replace_and_fail, NULL);
        assert_true(bytes_equal_string(disk_read(fixture->host, "/data/file"),
                                       steps[i] == IO_SYNC_DIRECTORY ? "new" : OLD));
        fixture_free(fixture);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replace_file_is_atomic_and_durable),
        cmocka_unit_test(test_make_directories_is_durable_even_after_a_crashed_attempt),
        cmocka_unit_test(test_read_and_remove),
        cmocka_unit_test(test_replace_file_reports_each_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
