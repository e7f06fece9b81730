/* disk.h: the settings and faults of a host's simulated disk, and a way in for checkers and tests.
 * It starts as an empty root directory, which is also where relative paths start. */
#pragma once

#include "base/io.h"
#include "io_sim/rng.h"

struct host;

enum { SECTOR_SIZE = 512 };
#define DISK_CAPACITY ((uint64_t)1024 * 1024 * MIB)

/* How much of what is unsynced outlives a power loss or a failed sync. */
enum disk_survival { DISK_KEEPS_ANY, DISK_KEEPS_NONE, DISK_KEEPS_ALL };

struct disk_settings {
    struct latency latency;      /* Of reads, writes and directory operations. */
    struct latency sync_latency; /* Of files and of directories. */
    struct latency job_latency;
    int64_t extra_max_us; /* Each operation takes up to this much longer. */
    uint64_t capacity;    /* Writes beyond it give STATUS_NO_SPACE. */
    enum disk_survival survival;
};

/* They have working defaults, and may be changed at any time. */
struct disk_settings *disk_settings(struct host *host);

/* After letting `skip` of them pass, fails one operation of that kind with STATUS_IO_ERROR. Any
 * kind of disk operation will do. A failed write lands in part. A failed IO_SYNC drops unsynced
 * sectors from the page cache too, and the next one succeeds without them. */
void disk_fail_next(struct host *host, enum io_kind kind, unsigned skip);
/* Operations submitted from now on do not start before `until_ms`. */
void disk_stall(struct host *host, int64_t until_ms);
void disk_end_stall(struct host *host);
/* Takes back the failures that have not struck yet. */
void disk_cancel_failures(struct host *host);
/* Does both. */
void disk_heal(struct host *host);
/* Every operation on the directory, or on anything in it, fails as under disk_fail_next. It takes
 * the place of the one that was dead before, and NULL leaves none. */
void disk_kill_directory(struct host *host, const char *path);
/* Or NULL. */
const char *disk_dead_directory(const struct host *host);
/* The sum of the files' sizes. */
uint64_t disk_used(const struct host *host);
/* How many power losses and failed syncs have lost something that had been written here. */
uint64_t disk_losses(const struct host *host);

/* The rest take no time and draw no random numbers. */

/* What a process would read, or the null view if there is no such file. It is valid until the next
 * event or change to the disk. */
struct bytes disk_read(struct host *host, const char *path);
/* What the file held when it was last synced, whether or not its name is durable. */
struct bytes disk_read_synced(struct host *host, const char *path);
/* NULL if there is no such directory. The caller gives it to free(). */
struct io_listing *disk_list(struct host *host, const char *path);
/* Durably gives the file these contents, making it and its directories if they are missing. */
void disk_write(struct host *host, const char *path, struct bytes contents);
/* Changes bytes that the file has, on the disk and in the cache alike, and syncs nothing. */
void disk_spoil(struct host *host, const char *path, size_t position, struct bytes bytes);
/* Durably removes a file, or a directory with all that is in it. False if there is none. */
bool disk_remove(struct host *host, const char *path);
/* Durably replaces all that `host` has with the files of `source`. */
void disk_copy(struct host *host, struct host *source);
/* Makes everything durable, as sync(2) does. */
void disk_sync(struct host *host);
