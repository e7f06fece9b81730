/* log.h: one partition's record batches on disk, in Kafka's layout.
 *
 *     start_offset      synced_end             written_end         assigned_end
 *     | survives power loss | survives a crash, readable | queued in memory | <- next append
 *
 * Offsets rise, with gaps where batches have been compacted away, and leader epochs never fall.
 * A disk error takes the log's directory offline, or stops the node (volume.h); from then on
 * nothing is written or read, and every wait returns at once. damage.h tells of damaged data.
 *
 * When a write finds the disk full, all that was queued is taken back, and assigned_end falls to
 * written_end. A log on its own keeps its queue instead, and waits for space. */
#pragma once

#include "base/buffer.h"
#include "base/task.h"
#include "base/uuid.h"
#include "config/config.h"
#include "protocol/errors.h"
#include "record/batch.h"

/* Read-only, unless a field says otherwise. */
struct log {
    const char *topic;
    int32_t partition;
    struct uuid topic_id; /* Zero if the directory has no partition.metadata: set it aside. */
    struct topic_config config;
    int64_t start_offset, assigned_end, written_end, synced_end;
    int64_t synced_start; /* start_offset, once no crash can lower it again. */
    size_t queued_size;   /* Bytes between written_end and assigned_end, for back-pressure. */

    /* The owner sets it. It is saved to the checkpoint and loaded from it, and the log keeps it
     * between start_offset and its end when either of those moves past it. */
    int64_t high_watermark;

    /* The owner sets these. Called from the event loop or one of the log's own tasks, never inside
     * a call to the log, when written_end, synced_end or synced_start has risen, or assigned_end
     * has fallen for lack of space. It may append and read. */
    void (*on_progress)(void *owner);
    void *owner;

    bool is_future; /* A copy in the making, for a move to its directory. */
    bool is_moving; /* It has such a copy, and is not compacted meanwhile. The owner sets it. */

    /* See damage.h. The owner sets the last two. A frozen log refuses a leader's appends, and thaws
     * when it is whole. on_damage may be called inside a call to the log, and must not call back.
     */
    bool is_damaged, is_unrecovered, is_frozen;
    void (*on_damage)(void *owner);

    /* The owner sets it, while another replica may need every tombstone and marker. Monotonic. */
    int64_t keeps_tombstones_until_ms;

    struct list_link link; /* In log_dir.logs. */
};

/* What an acknowledgement may count on. */
static inline int64_t log_durable_end(const struct log *log) {
    return log->config.flush_messages == 1 ? log->synced_end : log->written_end;
}

/* Its disk has no room. Appends are refused with KAFKA_STORAGE_ERROR or STATUS_NO_SPACE, except by
 * a log on its own. */
bool log_is_full(const struct log *log);
bool log_has_failed(const struct log *log);
/* For whoever has read a range: true for STATUS_OK, and anything else is a disk error. */
bool log_check(struct log *log, enum status status, const char *action);

/* The bytes of all its batches, queued ones too. */
uint64_t log_size(const struct log *log);

/* The largest timestamp in the latest segment that is known to have one, or NO_TIMESTAMP. */
int64_t log_recent_timestamp(const struct log *log);

/* Until this is first called, nothing is removed by retention or compaction. */
void log_set_config(struct log *log, const struct topic_config *config);

/* Leader epochs (KIP-101, KIP-279). None of these waits. */

struct epoch_end {
    int32_t epoch;
    int64_t end_offset;
};

/* The latest that was started or appended, or -1. */
int32_t log_last_epoch(const struct log *log);
/* A leader's epoch begins at assigned_end. A restart forgets an epoch that holds no record. */
void log_start_epoch(struct log *log, int32_t epoch);
/* The largest epoch at or below `epoch` and where it ends; the latest ends at assigned_end. An
 * epoch older than all gives itself and the start of the first. One newer than all is {-1, -1}. */
struct epoch_end log_epoch_end(const struct log *log, int32_t epoch);
/* The epoch in force at `offset`, or -1. */
int32_t log_epoch_at(const struct log *log, int64_t offset);

/* Appends never wait: they assign offsets, update producer state, take a reference to the buffer
 * that holds the bytes and queue the write. The bytes must not change afterwards. Appends made in
 * one turn of the event loop go out as one write. */

struct log_appended {
    int64_t base_offset, last_offset;
    int64_t timestamp; /* The batch's largest. */
    bool duplicate;    /* A retry: nothing was appended, and the rest describes the original. */
};

/* `batch` has passed its checks, and is stamped in place. A refused batch changes nothing. One
 * that would open a transaction is refused (see transactions.h). So is one larger than
 * segment.bytes, except by a log on its own, which gives it a segment to itself. */
enum kafka_error log_append_as_leader(struct log *log, struct buffer *buffer,
                                      const struct batch *batch, int32_t leader_epoch,
                                      struct log_appended *appended);
/* Appends whole batches up to a partial one, or one whose epoch is above `leader_epoch`
 * (KAFKA-18723); both are STATUS_OK. A bad checksum, a base offset below assigned_end (or, in a log
 * on its own, above it) or an epoch below that of the last record is STATUS_MALFORMED, and the
 * batches before it stay. A log on its own refuses a transactional batch: STATUS_UNSUPPORTED. */
enum status log_append_as_follower(struct log *log, struct buffer *buffer, struct bytes batches,
                                   int32_t leader_epoch);

/* Wait until log_durable_end, or synced_end, has reached what assigned_end was at the call.
 * Cancelling does not end these. */
void log_drain(struct task *task, struct log *log);
void log_flush(struct task *task, struct log *log);

/* Both of these drain first and are durable on return. The caller appends nothing and starts no
 * epoch meanwhile. Ranges of the bytes that go are revoked. */

/* Removes the batch that holds `end_offset` and all after it, and every epoch that starts at or
 * after the new end, even if no record goes (KAFKA-10706). Below start_offset it is log_reset. */
void log_truncate(struct task *task, struct log *log, int64_t end_offset);
/* Leaves the log empty, starting at `start_offset`, with no epochs and no producers. */
void log_reset(struct task *task, struct log *log, int64_t start_offset);

/* Raises start_offset to `offset`, or to written_end if that is less, and removes the segments that
 * lie wholly below. Appends may go on. After a restart a log on its own starts at its first
 * segment. */
void log_delete_before(struct task *task, struct log *log, int64_t offset);
/* The same without waiting: it is done when synced_start has reached the offset. */
void log_raise_start(struct log *log, int64_t offset);
bool log_start_is_rising(const struct log *log);

/* A read of whole batches from one segment: from the first that ends at or after `offset`, as many
 * as end below `end_offset` and fit in `size_max`. An offset outside [start_offset, written_end)
 * gives nothing.
 */
struct log_read {
    int64_t offset, end_offset;
    size_t size_max;
    bool at_least_one; /* The first batch even if it is larger than size_max. */

    /* Results. */
    struct file_range *range; /* The caller releases it. NULL if there is nothing. */
    int64_t next_offset;      /* With a range: its batches end at or before this. */
    bool more;                /* Batches below end_offset were left out. */
};

/* Without waiting. False means that it takes log_read. */
bool log_read_recent(struct log *log, struct log_read *read);
/* STATUS_CANCELLED if a truncation, deletion or cleaning overtook it: check the offsets and try
 * again. STATUS_MALFORMED if its first batch is damaged. */
enum status log_read(struct task *task, struct log *log, struct log_read *read);

struct log_found {
    int64_t offset; /* -1 if there is no such record. */
    int64_t timestamp;
    int32_t epoch;
};

/* Both look at records in [start_offset, end_offset), and can be overtaken as log_read can. */

/* The first record whose timestamp is at least `timestamp`. */
enum status log_find_timestamp(struct task *task, struct log *log, int64_t timestamp,
                               int64_t end_offset, struct log_found *found);
/* The first record that has the largest timestamp (KIP-734). */
enum status log_find_max_timestamp(struct task *task, struct log *log, int64_t end_offset,
                                   struct log_found *found);

/* A log outside any log_dir, such as the metadata log: opens or creates `parent`/topic-partition,
 * recovers and syncs it, and does its disk work on the task's lane. Files that it does not know are
 * left alone. NULL if it failed or was cancelled. */
struct log *log_open_alone(struct task *task, const char *parent, const char *topic,
                           int32_t partition, struct uuid topic_id,
                           const struct topic_config *config);
/* Flushes and frees such a log. No task may be inside it; ranges may outlive it. */
void log_close(struct task *task, struct log *log);
