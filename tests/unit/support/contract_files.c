/* What io.h promises of files and directories. */
#include "tests/unit/support/contract.h"

static void make_file(struct task *task, struct path path, const char *text) {
    io_handle file = file_with(task, path, bytes_of_string(text));
    fs_close(task->env, &file);
}

static void expect_contents(struct task *task, io_handle file, struct bytes expected) {
    uint8_t data[64];
    size_t size = EXPECT(task, STATUS_OK, .kind = IO_READ, .handle = file, .read = {data, 64}).size;
    assert_int_equal(size, expected.size);
    assert_memory_equal(data, expected.data, size);
}

static void files_hold_what_was_written(struct task *task, void *directory) {
    struct path path = inside(directory, "file");
    io_handle file = file_with(task, path, bytes_of_string("abc"));
    struct bytes parts[] = {bytes_of_string("de"), {0}, bytes_of_string("f")};
    assert_int_equal(
        EXPECT(task, STATUS_OK, .kind = IO_WRITE, .handle = file, .write = {parts, 3, 5}).size, 3);
    expect_contents(task, file, bytes_make("abc\0\0def", 8));
    assert_int_equal(fs_sync(task, file), STATUS_OK);
    assert_int_equal(fs_truncate(task, file, 2), STATUS_OK);
    assert_int_equal(fs_truncate(task, file, 4), STATUS_OK);
    expect_contents(task, file, bytes_make("ab\0\0", 4));

    uint8_t byte;
    assert_int_equal(
        EXPECT(task, STATUS_OK, .kind = IO_READ, .handle = file, .read = {&byte, 1, 99}).size, 0);
    assert_int_equal(EXPECT(task, STATUS_OK, .kind = IO_STAT, .path = {path.text}).size, 4);
    struct io_result space = EXPECT(task, STATUS_OK, .kind = IO_FREE_SPACE, .path = {directory});
    assert_true(space.size > 0 && space.size <= space.capacity);

    io_handle second;
    uint64_t size;
    assert_int_equal(fs_open(task, path.text, IO_OPEN_CREATE, &second, &size), STATUS_OK);
    assert_int_equal(size, 4);
    fs_close(task->env, &second);
    assert_int_equal(fs_open(task, path.text, IO_OPEN_WRITE | IO_OPEN_TRUNCATE, &second, &size), 0);
    assert_int_equal(size, 0);
    expect_contents(task, file, bytes_of_string(""));
    fs_close(task->env, &second);
    fs_close(task->env, &file);
}

static void disk_ops_overlap_on_both_lanes(struct task *task, void *directory) {
    enum { COUNT = 24, PIECE = 200 * KIB + 1, SIZE = COUNT * PIECE };
    uint8_t *data = random_bytes(task, SIZE), *back = memory_zeroed(task->env, SIZE);
    io_handle file = file_with(task, inside(directory, "file"), (struct bytes){0});
    struct aside writes[COUNT], syncs[COUNT];
    struct bytes parts[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        struct io_op op = {.kind = IO_SYNC, .lane = (enum io_lane)(i % 2), .handle = file};
        aside_start(task, &syncs[i], op);
        parts[i] = bytes_make(data + i * PIECE, PIECE);
        aside_start(task, &writes[i],
                    (struct io_op){.kind = IO_WRITE,
                                   .lane = op.lane,
                                   .handle = file,
                                   .write = {&parts[i], 1, i * PIECE}});
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(aside_wait(task, &writes[i]), STATUS_OK);
        assert_int_equal(aside_wait(task, &syncs[i]), STATUS_OK);
    }
    assert_int_equal(fs_read(task, file, 0, back, SIZE), STATUS_OK);
    assert_true(memcmp(data, back, SIZE) == 0);
    fs_close(task->env, &file);
    memory_free(task->env, data);
    memory_free(task->env, back);
}

static void handles_outlive_names(struct task *task, void *directory) {
    struct path a = inside(directory, "a"), b = inside(directory, "b");
    io_handle first = file_with(task, a, bytes_of_string("first"));
    io_handle second = file_with(task, b, bytes_of_string("second")), found;
    assert_int_equal(fs_rename(task, a.text, b.text), STATUS_OK);
    assert_int_equal(fs_open(task, b.text, 0, &found, NULL), STATUS_OK);
    assert_int_equal(fs_unlink(task, b.text), STATUS_OK);
    assert_int_equal(fs_write(task, first, 0, bytes_of_string("F")), STATUS_OK);
    expect_contents(task, found, bytes_of_string("First"));
    expect_contents(task, second, bytes_of_string("second"));
    EXPECT(task, STATUS_NOT_FOUND, .kind = IO_STAT, .path = {a.text});
    EXPECT(task, STATUS_NOT_FOUND, .kind = IO_STAT, .path = {b.text});
    fs_close(task->env, &first);
    fs_close(task->env, &second);
    fs_close(task->env, &found);
}

static void path_operations_agree(struct task *task, void *directory) {
    static const struct {
        enum io_kind kind;
        enum status status;
        const char *name, *target;
    } rows[] = {
        {IO_MAKE_DIRECTORY, STATUS_OK, "empty"},
        {IO_MAKE_DIRECTORY, STATUS_EXISTS, "empty"},
        {IO_MAKE_DIRECTORY, STATUS_EXISTS, "file"},
        {IO_MAKE_DIRECTORY, STATUS_EXISTS, "."},
        {IO_MAKE_DIRECTORY, STATUS_NOT_FOUND, "missing/below"},
        {IO_MAKE_DIRECTORY, STATUS_OK, "full"},
        {IO_MAKE_DIRECTORY, STATUS_OK, "full/inner"},
        {IO_OPEN, STATUS_NOT_FOUND, "missing"},
        {IO_OPEN, STATUS_NOT_FOUND, "file/below"},
        {IO_OPEN, STATUS_IO_ERROR, "empty"},
        {IO_LOCK, STATUS_NOT_FOUND, "missing/lock"},
        {IO_STAT, STATUS_OK, "full/../full//./inner"},
        {IO_UNLINK, STATUS_NOT_FOUND, "missing"},
        {IO_UNLINK, STATUS_IO_ERROR, "empty"},
        {IO_LIST_DIRECTORY, STATUS_NOT_FOUND, "missing"},
        {IO_LIST_DIRECTORY, STATUS_NOT_FOUND, "file"},
        {IO_SYNC_DIRECTORY, STATUS_NOT_FOUND, "missing"},
        {IO_SYNC_DIRECTORY, STATUS_NOT_FOUND, "file"},
        {IO_SYNC_DIRECTORY, STATUS_OK, "full"},
        {IO_FREE_SPACE, STATUS_NOT_FOUND, "missing"},
        {IO_REMOVE_DIRECTORY, STATUS_NOT_EMPTY, "full"},
        {IO_REMOVE_DIRECTORY, STATUS_NOT_FOUND, "file"},
        {IO_RENAME, STATUS_NOT_FOUND, "missing", "other"},
        {IO_RENAME, STATUS_NOT_FOUND, "file", "missing/file"},
        {IO_RENAME, STATUS_OK, "file", "file"},
        {IO_RENAME, STATUS_IO_ERROR, "file", "empty"},
        {IO_RENAME, STATUS_NOT_FOUND, "empty", "file"},
        {IO_RENAME, STATUS_NOT_EMPTY, "empty", "full"},
        {IO_RENAME, STATUS_IO_ERROR, "full", "full/inner/loop"},
        {IO_RENAME, STATUS_OK, "full", "empty"},
        {IO_RENAME, STATUS_OK, "file", "empty/moved"},
        {IO_STAT, STATUS_OK, "empty/moved"},
        {IO_REMOVE_DIRECTORY, STATUS_OK, "empty/inner"},
        {IO_STAT, STATUS_NOT_FOUND, "empty/inner"},
    };
    make_file(task, inside(directory, "file"), "text");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct path name = inside(directory, rows[i].name);
        struct path target = inside(directory, rows[i].target != NULL ? rows[i].target : "");
        struct io_op op = {.kind = rows[i].kind, .path = {name.text, target.text}};
        enum status status = task_await(task, op).status;
        if (status != rows[i].status)
            fail_msg("%s %s: %s", world_kind_name(op.kind), rows[i].name, status_text(status));
    }
    struct path too_long = path_format("%s/%0256d", (const char *)directory, 0);
    EXPECT(task, STATUS_TOO_LARGE, .kind = IO_MAKE_DIRECTORY, .path = {too_long.text});
}

static void listings_are_sorted(struct task *task, void *directory) {
    static const struct io_entry sorted[] = {
        {".lock", false, 0}, {"B", false, 1}, {"a-10", true, 0}, {"a-2", false, 3}};
    struct io_listing *listing;
    assert_int_equal(fs_list(task, directory, &listing), STATUS_OK);
    assert_int_equal(listing->count, 0);
    memory_free(task->env, listing);

    make_file(task, inside(directory, "a-2"), "123");
    make_file(task, inside(directory, ".lock"), "");
    assert_int_equal(fs_make_directories(task, inside(directory, "a-10/deep").text), STATUS_OK);
    make_file(task, inside(directory, "B"), "1");
    assert_int_equal(fs_list(task, directory, &listing), STATUS_OK);
    assert_int_equal(listing->count, COUNT_OF(sorted));
    for (size_t i = 0; i < COUNT_OF(sorted); i++) {
        assert_string_equal(listing->entries[i].name, sorted[i].name);
        assert_int_equal(listing->entries[i].is_directory, sorted[i].is_directory);
        assert_int_equal(listing->entries[i].size, sorted[i].size);
    }
    memory_free(task->env, listing);
}

static void a_lock_has_one_holder(struct task *task, void *directory) {
    struct path path = inside(directory, ".lock");
    for (int round = 0; round < 2; round++) {
        io_handle lock = EXPECT(task, STATUS_OK, .kind = IO_LOCK, .path = {path.text}).handle;
        make_file(task, path, "");
        EXPECT(task, STATUS_IN_USE, .kind = IO_LOCK, .path = {path.text});
        fs_close(task->env, &lock);
    }
}

int contract_check_files(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(files_hold_what_was_written), ON_BOTH(disk_ops_overlap_on_both_lanes),
        ON_BOTH(handles_outlive_names),       ON_BOTH(path_operations_agree),
        ON_BOTH(listings_are_sorted),         ON_BOTH(a_lock_has_one_holder),
    };
    return cmocka_run_group_tests_name("files", tests, NULL, NULL);
}
