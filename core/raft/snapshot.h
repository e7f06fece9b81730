/* snapshot.h: the contents and the name of a metadata snapshot (KIP-630). No I/O.
 *
 *     | SnapshotHeader | KRaftVersion, Voters | batches of records ... | SnapshotFooter |
 *
 * The named ones are control batches, and only a dynamic quorum has the second. The batches count
 * their offsets from 0. */
#pragma once

#include "base/fs.h"
#include "raft/raft.h"

/* A snapshot is held in memory whole while it is written, received or loaded. */
enum { SNAPSHOT_SIZE_MAX = 1024 * MIB };

/* Where a log, or the part of one that a snapshot stands for, ends. */
struct log_end {
    int64_t offset; /* Of the first record that it lacks. */
    int32_t epoch;  /* Of the last that it has, or 0. */
};

/* As voters compare logs. Below, at or above zero as `a` is behind `b`, level or ahead. */
static inline int log_end_compare(struct log_end a, struct log_end b) {
    if (a.epoch != b.epoch) return a.epoch < b.epoch ? -1 : 1;
    return (a.offset > b.offset) - (a.offset < b.offset);
}

struct path snapshot_path(const char *directory, struct log_end id);
/* False for any other file's name. */
bool snapshot_parse_name(const char *name, struct log_end *id);

struct voters_record;

/* Appends a whole snapshot of the listener's state. `timestamp` is that of the last batch in it.
 * `voters` is NULL in a static quorum. */
void snapshot_build_with(struct writer *contents, const struct raft_listener *listener,
                         const struct voters_record *voters, int32_t epoch, int64_t timestamp);

static inline void snapshot_build(struct writer *contents, const struct raft_listener *listener,
                                  int32_t epoch, int64_t timestamp) {
    snapshot_build_with(contents, listener, NULL, epoch, timestamp);
}

/* These two take any bytes. The first needs only the start of a snapshot. */
bool snapshot_read_timestamp(struct bytes contents, int64_t *timestamp);
bool snapshot_is_sound(struct bytes contents);

/* Gives a sound snapshot to the listener, as far as the first record that it refuses. */
enum status snapshot_replay(struct bytes contents, const struct raft_listener *listener);

struct schema;

/* Appends a control batch, in version 0 of each schema: `message`, unless `schema` is NULL, and
 * then kraft.version 1 and `voters`, unless that is NULL. Gives the offset after it. */
int64_t control_batch_write(struct writer *writer, int64_t offset, int32_t epoch,
                            const struct schema *schema, const void *message,
                            const struct voters_record *voters);
