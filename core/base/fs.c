#include "base/fs.h"

#include <stdio.h>

enum { SPACE_WARNING_INTERVAL_MS = 60 * 1000 };

struct path path_format(const char *format, ...) {
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

static struct io_result fs_on_path(struct task *task, enum io_kind kind, const char *path) {
    return task_await(task, (struct io_op){.kind = kind, .path.name = path});
}

enum status fs_open(struct task *task, const char *path, unsigned flags, io_handle *file,
                    uint64_t *size) {
    struct io_op op = {.kind = IO_OPEN, .path = {.name = path, .flags = flags}};
    struct io_result result = task_await(task, op);
    *file = result.status == STATUS_OK ? result.handle : IO_NO_HANDLE;
    if (size != NULL) *size = result.size;
    return result.status;
}

void fs_close(struct env *env, io_handle *file) {
    if (*file != IO_NO_HANDLE) env->io->close(env->io, *file);
    *file = IO_NO_HANDLE;
}

enum status fs_read(struct task *task, io_handle file, uint64_t position, void *data, size_t size) {
    if (size == 0) return STATUS_OK;
    struct io_op op = {.kind = IO_READ, .handle = file, .read = {data, size, position}};
    struct io_result result = task_await(task, op);
    return result.status == STATUS_OK && result.size < size ? STATUS_CLOSED : result.status;
}

enum status fs_write(struct task *task, io_handle file, uint64_t position, struct bytes data) {
    if (data.size == 0) return STATUS_OK;
    struct io_op op = {.kind = IO_WRITE, .handle = file, .write = {&data, 1, position}};
    return task_await(task, op).status;
}

enum status fs_sync(struct task *task, io_handle file) {
    return task_await(task, (struct io_op){.kind = IO_SYNC, .handle = file}).status;
}

enum status fs_truncate(struct task *task, io_handle file, uint64_t size) {
    struct io_op op = {.kind = IO_TRUNCATE, .handle = file, .truncate_size = size};
    return task_await(task, op).status;
}

enum status fs_stat(struct task *task, const char *path, uint64_t *size) {
    struct io_result result = fs_on_path(task, IO_STAT, path);
    *size = result.size;
    return result.status;
}

enum status fs_rename(struct task *task, const char *path, const char *target) {
    struct io_op op = {.kind = IO_RENAME, .path = {.name = path, .target = target}};
    return task_await(task, op).status;
}

enum status fs_unlink(struct task *task, const char *path) {
    return fs_on_path(task, IO_UNLINK, path).status;
}

enum status fs_sync_directory(struct task *task, const char *path) {
    return fs_on_path(task, IO_SYNC_DIRECTORY, path).status;
}

enum status fs_list(struct task *task, const char *path, struct io_listing **listing) {
    struct io_result result = fs_on_path(task, IO_LIST_DIRECTORY, path);
    *listing = result.status == STATUS_OK ? result.listing : NULL;
    return result.status;
}

enum status fs_make_directories(struct task *task, const char *path) {
    struct path parent = path_format("%s", path[0] == '/' ? "/" : ".");
    for (size_t end = 0; path[end + strspn(path + end, "/")] != '\0';) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        struct path level = path_format("%.*s", (int)end, path);
        enum status status = fs_on_path(task, IO_MAKE_DIRECTORY, level.text).status;
        if (status != STATUS_OK && status != STATUS_EXISTS) return status;

        /* A level that exists may have been made by a process that died before syncing it. Its
         * parent may also be one that we are not allowed to read. */
        bool existed = status == STATUS_EXISTS;
        status = fs_sync_directory(task, parent.text);
        if (status != STATUS_OK && !(existed && status == STATUS_DENIED)) return status;
        parent = level;
    }
    return STATUS_OK;
}

enum status fs_remove_directory(struct task *task, const char *path) {
    struct io_listing *listing;
    enum status status = fs_list(task, path, &listing);
    for (size_t i = 0; status == STATUS_OK && i < listing->count; i++)
        status = fs_unlink(task, path_format("%s/%s", path, listing->entries[i].name).text);
    memory_free(task->env, listing);
    return status == STATUS_OK ? fs_on_path(task, IO_REMOVE_DIRECTORY, path).status : status;
}

enum status fs_read_file(struct task *task, const char *path, size_t size_max,
                         struct writer *contents) {
    io_handle file;
    uint64_t size;
    enum status status = fs_open(task, path, 0, &file, &size);
    if (status == STATUS_OK && size > size_max) status = STATUS_TOO_LARGE;
    if (status == STATUS_OK) status = fs_read(task, file, 0, writer_extend(contents, size), size);
    fs_close(task->env, &file);
    return status;
}

enum status fs_replace_file(struct task *task, const char *directory, const char *name,
                            struct bytes contents) {
    struct path target = path_format("%s/%s", directory, name);
    struct path temporary = path_format("%s/%s.tmp", directory, name);
    io_handle file;
    enum status status = fs_open(task, temporary.text,
                                 IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_TRUNCATE, &file, NULL);
    if (status == STATUS_OK) status = fs_write(task, file, 0, contents);
    if (status == STATUS_OK) status = fs_sync(task, file);
    fs_close(task->env, &file);
    if (status == STATUS_OK) status = fs_rename(task, temporary.text, target.text);
    if (status == STATUS_NO_SPACE) fs_unlink(task, temporary.text);
    return status == STATUS_OK ? fs_sync_directory(task, directory) : status;
}

void fs_warn_of_wait(struct env *env, const char *path) {
    if (env_now_ms(env) < env->space_warning_ms) return;
    env->space_warning_ms = env_now_ms(env) + SPACE_WARNING_INTERVAL_MS;
    log_warn(env, "No space for %s. Free some; this node waits, and then goes on by itself.", path);
}

struct pause {
    struct timer timer;
    struct signal over;
};

static void pause_on_timer(struct timer *timer) {
    signal_raise(&CONTAINER_OF(timer, struct pause, timer)->over);
}

bool fs_await_space(struct task *task, enum status status, const char *path) {
    if (status != STATUS_NO_SPACE || task->env->is_stopping) return false;
    fs_warn_of_wait(task->env, path);
    struct pause pause = {0};
    timer_start(task->env, &pause.timer, FS_SPACE_RETRY_MS, pause_on_timer);
    signal_wait_surely(task, &pause.over);
    return true;
}
