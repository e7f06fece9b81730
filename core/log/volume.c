#include "log/volume.h"

#include "base/probe.h"

enum {
    LOOK_INTERVAL_MS = 1000,
    RESERVE_SHARE_MAX = 10, /* The reserve is at most one part in so many of the file system. */
};

static const char *disk_advice(enum status status) {
    switch (status) {
    case STATUS_NO_SPACE: return "Free some space";
    case STATUS_TOO_MANY_FILES: return "Raise the limit on open files (ulimit -n)";
    case STATUS_DENIED: return "Check the owner and permissions of the directory";
    default: return "Check the disk";
    }
}

bool disk_check(struct env *env, enum status status, const char *action, const char *path) {
    if (status == STATUS_OK) return true;
    env_fail(env,
             "Cannot %s %s: %s. This node is stopping. %s and start it again; it will recover "
             "its logs.",
             action, path, status_text(status), disk_advice(status));
    return false;
}

bool volume_check(struct volume *volume, enum status status, const char *action, const char *path) {
    if (volume->is_offline || status == STATUS_OK) return !volume->is_offline;
    volume->is_offline = true;
    if (!volume->on_failure(volume)) return disk_check(volume->env, status, action, path);
    PROBE(volume->env, "directory-offline");
    log_error(volume->env,
              "Cannot %s %s: %s. The replicas in %s are offline, and their files are left as they "
              "are; the other directories go on. %s and restart this node.",
              action, path, status_text(status), volume->path, disk_advice(status));
    return false;
}

bool volume_check_write(struct volume *volume, enum status status, const char *path) {
    if (status != STATUS_NO_SPACE) return volume_check(volume, status, "write", path);
    volume_starve(volume, 0);
    return false;
}

static void volume_fill(struct volume *volume, const char *cause) {
    if (volume->is_full) return;
    volume->is_full = true;
    PROBE(volume->env, "disk-full");
    log_warn(volume->env,
             "%s is full: %s. Its replicas refuse writes and still serve reads. Free some space, "
             "lower a topic's retention or delete a topic; writes resume by themselves.",
             volume->path, cause);
}

void volume_starve(struct volume *volume, size_t size) {
    volume->is_starved = true;
    volume->room_needed = MAX(volume->room_needed, (int64_t)size);
    volume_fill(volume, "a write found no space");
}

void volume_spend(struct volume *volume, size_t size) {
    volume->room -= (int64_t)size;
    if (volume->room < volume->room_at_look / 2) signal_raise(&volume->look_due);
}

bool volume_look(struct task *task, struct volume *volume, int64_t reserve_size) {
    struct io_result space =
        task_await(task, (struct io_op){.kind = IO_FREE_SPACE, .path.name = volume->path});
    if (!volume_check(volume, space.status, "find the free space of", volume->path)) return false;

    /* Some file systems give no figures. */
    uint64_t free_size = space.capacity > 0 ? MIN(space.size, (uint64_t)INT64_MAX) : INT64_MAX;
    uint64_t reserve = MIN((uint64_t)reserve_size, space.capacity / RESERVE_SHARE_MAX);
    volume->room = volume->room_at_look = (int64_t)free_size - (int64_t)reserve;
    if (volume->room <= 0) volume_fill(volume, "no more than klamm.disk.reserve.bytes is free");
    return volume->room > volume->room_needed;
}

void volume_reopen(struct volume *volume) {
    if (!volume->is_full) return;
    volume->is_full = false;
    volume->room_needed = 0;
    PROBE(volume->env, "disk-has-room-again");
    log_info(volume->env, "%s has room again, and takes writes", volume->path);
}

bool volume_await_look(struct task *task, struct volume *volume) {
    return !volume->is_offline &&
           signal_wait(task, &volume->look_due, LOOK_INTERVAL_MS) != STATUS_CANCELLED;
}
