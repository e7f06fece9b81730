/* fs.h: files and directories as straight-line calls, for tasks. io.h says what each promises. */
#pragma once

#include "base/task.h"
#include "base/writer.h"

/* A path on the stack. Settings and topic names are bounded so that every path fits. */
struct path {
    char text[IO_PATH_MAX];
};

struct path path_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* `size` may be NULL. */
enum status fs_open(struct task *task, const char *path, unsigned flags, io_handle *file,
                    uint64_t *size);
/* Ignores IO_NO_HANDLE, and leaves that in `*file`. */
void fs_close(struct env *env, io_handle *file);
/* All `size` bytes, or STATUS_CLOSED if the file ends first. */
enum status fs_read(struct task *task, io_handle file, uint64_t position, void *data, size_t size);
enum status fs_write(struct task *task, io_handle file, uint64_t position, struct bytes data);
enum status fs_sync(struct task *task, io_handle file);
enum status fs_truncate(struct task *task, io_handle file, uint64_t size);

enum status fs_stat(struct task *task, const char *path, uint64_t *size);
enum status fs_rename(struct task *task, const char *path, const char *target);
enum status fs_unlink(struct task *task, const char *path);
enum status fs_sync_directory(struct task *task, const char *path);
/* The caller gives `*listing` to memory_free. */
enum status fs_list(struct task *task, const char *path, struct io_listing **listing);

/* Makes the directory and any missing parents, durably. It may exist already. */
enum status fs_make_directories(struct task *task, const char *path);
/* Removes a directory and the files in it; not durably. */
enum status fs_remove_directory(struct task *task, const char *path);

/* Appends the whole file to `contents`; STATUS_TOO_LARGE if it is longer than `size_max`. */
enum status fs_read_file(struct task *task, const char *path, size_t size_max,
                         struct writer *contents);
/* Gives directory/name these contents, durably. A crash leaves the old contents or the new, and
 * perhaps a stray "name.tmp". Two calls on one file must not overlap. */
enum status fs_replace_file(struct task *task, const char *directory, const char *name,
                            struct bytes contents);

enum { FS_SPACE_RETRY_MS = 250 };

/* For a write that cannot be put off: do status = ...; while (fs_await_space(task, status, path));
 * After STATUS_NO_SPACE it waits a moment, even if the task is cancelled, and gives true. Once the
 * node is stopping it gives false. */
bool fs_await_space(struct task *task, enum status status, const char *path);
/* Says in the log, now and then, that the node is waiting to write there. */
void fs_warn_of_wait(struct env *env, const char *path);
