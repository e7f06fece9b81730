/* store.h: the inside of a log, shared by the files of this folder and by nobody else.
 *
 *     | sealed segments | rolled, waiting for their sync and seal | the active segment |
 *
 * Crash safety rests on these rules:
 *  - All below the checkpointed recovery point is synced, names included. The checkpoint is lowered
 *    before the log is cut below it.
 *  - A producer snapshot is written last, after the data, indexes and epochs below its offset are
 *    durable, and is removed first.
 *  - So recovery believes what lies below the newest snapshot at or under the recovery point, and
 *    rebuilds the rest from the segments, up to the first bad batch or gap between segments.
 *  - Compaction leaves no such gap: a segment's last batch ends where the next segment starts.
 *
 * A function here that gives false has set `failed` and dealt with the error, unless it was writing
 * a file that can wait and found the disk full. Then it has set `is_starved`. */
#pragma once

#include "base/fs.h"
#include "log/epochs.h"
#include "log/producers.h"
#include "log/segment.h"
#include "log/volume.h"

#define EPOCHS_FILE "leader-epoch-checkpoint"
#define TOPIC_ID_FILE "partition.metadata"
#define RECOVERY_POINTS_FILE "recovery-point-offset-checkpoint"

/* Consecutive batches in one buffer, bound for one segment. */
struct queued_write {
    struct buffer *buffer;
    struct bytes bytes;
    struct segment *segment;
    int64_t end_offset;
};

struct segments {
    ARRAY_FIELDS(struct segment *);
};

struct store {
    struct log log;
    struct env *env;
    enum io_lane lane;
    char *directory;
    struct segment_cache *cache;
    struct segment_cache own_cache; /* Of a log on its own. */
    struct volume *volume;          /* NULL for a log on its own. */
    bool failed, stopping;
    bool was_cut_short; /* Recovery dropped a torn tail. */
    bool is_starved;    /* Sealing waits for space. */

    struct segments segments; /* Never empty once open. */
    uint64_t generation;      /* Rises when batches are removed, so that readers can tell. */
    uint64_t truncations;     /* Rises when the end falls. */
    int64_t active_since_ms, roll_jitter_ms;
    struct epochs epochs;
    struct producers *producers;
    struct outcomes outcomes;
    ARRAY(int64_t) snapshots; /* The offsets of the snapshot files, rising. */

    /* queue.c: one write and one sync may be in flight. */
    ARRAY(struct queued_write) queue;
    struct io_op write_op, sync_op;
    struct bytes parts[IO_PARTS_MAX];
    size_t writing_count; /* The head of the queue that the write covers. */
    uint8_t *gathered;
    int64_t sync_wanted, syncing_end;
    struct timer flush_timer, space_timer;
    struct signal progressed;
    bool lacks_space; /* A write has failed, and the queue is being taken back or kept waiting. */
    struct task_group rewinder;

    /* copy.c. Of the source of a future log, when it was last looked at. */
    uint64_t source_truncations;

    /* seal.c */
    int64_t sealed_end; /* The base offset of the first segment that is not sealed. */
    struct task_group sealer;
    struct task_lock files_lock; /* Held to change any file, other than by appending. */

    /* start.c */
    int64_t start_wanted;
    struct task_group trimmer;
    bool trim_is_due;

    /* upkeep.c */
    bool is_configured, upkeep_is_over;
    size_t visitors;
    struct signal visitor_left;

    /* cleaner.c */
    int64_t clean_end; /* No key has two records below this. */
    int64_t gaps_end;  /* Apache Kafka made the segments below this: see FILE_GAPS. */
    bool is_being_cleaned, is_uncleanable;

    /* holes.c. A recovery lowers the first two, until it has ended well. */
    int64_t epochs_known_end; /* Below it `epochs` is no mere copy of what the batches say. */
    int64_t doubtful_offset;  /* From it on a break may be a torn write. */
    int64_t filler_end;       /* Of the last empty batch seen in a log on its own. */
    struct task_lock surveying;
    bool is_recovering_again;

    /* checkpoints.c. A log on its own has none. */
    struct checkpoints *checkpoints;
    int64_t checkpointed_max; /* No checkpoint holds a larger offset of this log. */
    bool resetting;           /* Checkpoints must claim nothing. */
};

static inline struct store *store_of(const struct log *log) {
    return CONTAINER_OF(log, struct store, log);
}

static inline struct segment *store_active(const struct store *store) {
    return ARRAY_LAST(store->segments);
}

/* Apache Kafka's cleaner, unlike ours, may drop the last batches of a segment. */
static inline bool store_may_end_early(const struct store *store, const struct segment *segment) {
    return segment != store_active(store) &&
           segment->end_offset <= MAX(store->clean_end, store->gaps_end) && !segment->is_lost;
}

/* Whether a batch's leader epoch, which is outside its CRC, is what the log has for its offsets. */
static inline bool store_epoch_fits(const struct store *store, const struct batch *batch) {
    int32_t epoch = epochs_at(&store->epochs, batch->last_offset);
    return epoch == batch->leader_epoch || epoch < 0 ||
           batch->last_offset >= store->epochs_known_end;
}

/* append.c */

/* Starts a new active segment. The present one is not empty. */
void store_roll(struct store *store);

/* store.c */

/* With no segments. `cache` is NULL for a log on its own. */
struct store *store_create(struct task *task, struct segment_cache *cache, const char *parent,
                           struct bytes topic, int32_t partition,
                           const struct topic_config *config);
/* Abandons what is queued, waits for what is in flight, and frees the store. */
void store_free(struct task *task, struct store *store);

/* The last segment that starts at or before `offset`, or else the first. */
size_t store_segment_number(const struct store *store, int64_t offset);

static inline struct segment *store_segment(const struct store *store, int64_t offset) {
    return store->segments.items[store_segment_number(store, offset)];
}

/* Adds an empty active segment, whose file is not made yet. */
struct segment *store_add_segment(struct store *store, int64_t base_offset);
/* Leaves it with none, and their files where they are. */
void store_drop_segments(struct store *store);
/* Makes the whole log, up to `end_offset`, count as synced. */
void store_set_end(struct store *store, int64_t end_offset);

/* files.c */

/* Ends every wait and revokes every range. Saying why is left to the caller. */
void store_fail(struct store *store);
/* True for STATUS_OK. Anything else goes to volume_check, or without a volume to disk_check. */
bool store_check(struct store *store, enum status status, const char *action, const char *path);
/* Stops the node, because the batches of the segment break off at that byte and offset. */
void store_report_damage(struct store *store, const char *path, uint64_t position, int64_t offset);

struct path store_path(const struct store *store, int64_t offset, const char *suffix);
/* For a file that can be rebuilt: one that is missing or too large reads as empty. */
bool store_read_file(struct task *task, struct store *store, const char *path, size_t size_max,
                     struct writer *contents);
/* Atomic, but like the next, durable only after store_sync_directory. */
bool store_write_file(struct task *task, struct store *store, const char *path,
                      struct bytes contents);
/* The file need not exist. */
bool store_unlink(struct task *task, struct store *store, const char *path);
bool store_unlink_index(struct task *task, struct store *store, int64_t base_offset);
bool store_sync_directory(struct task *task, struct store *store);

bool topic_id_decode(struct bytes text, struct uuid *id);
/* Leaves the id zero if there is no partition.metadata. */
bool store_load_topic_id(struct task *task, struct store *store);
bool store_save_topic_id(struct task *task, struct store *store, struct uuid topic_id);
bool store_save_index(struct task *task, struct store *store, struct segment *segment);
bool store_save_epochs(struct task *task, struct store *store);
bool store_save_snapshot(struct task *task, struct store *store, int64_t offset,
                         struct bytes snapshot);
/* The producers of the newest sound snapshot at or below `*offset`, which it sets to that
 * snapshot's; failing that none, as of the first segment. */
struct producers *store_load_snapshot(struct task *task, struct store *store, int64_t *offset);
/* Keeps those in [first, last]. */
bool store_prune_snapshots(struct task *task, struct store *store, int64_t first, int64_t last);

/* The rest are durable on return. */

bool store_create_active_file(struct task *task, struct store *store);
/* Makes an empty file for a segment whose own has gone. */
bool store_restore_file(struct task *task, struct store *store, struct segment *segment);
/* Unlinks and drops segments that have left the log, one by one, so that a crash leaves no hole.
 * Frees the array. */
bool store_remove_segments(struct task *task, struct store *store, struct segments *segments);
/* Makes the files agree with a log that has been cut in memory: removes the snapshots above
 * `snapshot_max`, then the `removed` segments, then the active file's excess. */
bool store_cut_files(struct task *task, struct store *store, int64_t snapshot_max,
                     struct segments *removed);
/* Takes out the segments from `number` on, newest first. */
struct segments store_detach_from(struct store *store, size_t number);

/* queue.c */

void queue_push(struct store *store, struct buffer *buffer, struct bytes bytes);
/* Applies flush.messages and flush.ms, and starts whatever sync or seal is due. */
void queue_advance(struct store *store);
void queue_stop(struct task *task, struct store *store);

/* Drops the queue, none of which has been written. */
void queue_discard(struct store *store);

/* truncate.c */

/* The task that takes back the appends of a store that lacks space. */
void store_rewind(struct task *task, void *argument);

/* seal.c */

/* Starts the sealer if a segment is ready for it. */
void seal_soon(struct store *store);
/* With files_lock held: seals the rolled and synced segments that start below `offset`, as far as
 * there is space. False only if the log has failed. */
bool seal_below(struct task *task, struct store *store, int64_t offset);
/* Flushes, and saves all that the next start needs in order to skip recovery. */
bool seal_for_close(struct task *task, struct store *store);
int64_t seal_recovery_point(const struct store *store);

/* start.c */

/* Has the segments below start_offset removed soon. */
void store_trim_soon(struct store *store);

/* swap.c */

/* Puts `cleaned`, whose file is synced, open and named ".cleaned", in the place of the sealed
 * segments that it spans. The caller holds files_lock and a pin. */
bool swap_commit(struct task *task, struct store *store, struct segment *cleaned);
/* Before any segment is loaded: finishes the exchanges that were committed, and removes every other
 * ".log.swap" file. */
bool swap_recover(struct task *task, struct store *store, const struct io_listing *listing);

/* txn_index.c */

/* Before the segment's .index is saved, and after it is unlinked. */
bool txn_index_save(struct task *task, struct store *store, const struct segment *segment);
bool txn_index_unlink(struct task *task, struct store *store, int64_t base_offset);
/* As store_load_snapshot, but passes over one that has a transaction open whose marker compaction
 * may have removed. */
struct producers *store_load_producers(struct task *task, struct store *store, int64_t *offset);
/* At the end of a recovery, which has replayed what lies above the snapshot: adds the rest. */
bool store_load_outcomes(struct task *task, struct store *store, const struct io_listing *listing,
                         int64_t snapshot_offset);

/* recover.c */

enum file_kind {
    FILE_FOREIGN,
    FILE_SEGMENT,
    FILE_INDEX,
    FILE_SNAPSHOT,
    FILE_CLEANED,
    FILE_SWAP,
    FILE_LEFTOVER,
    /* Empty. Segments may end early up to its offset, although the cleaner's checkpoint is lower:
     * Kafka saves that only after a whole cleaning, and its followers roll at gaps. */
    FILE_GAPS,
};

#define GAPS_SUFFIX ".gaps"

/* Gives the offset in the name too, unless the file is foreign. */
enum file_kind file_kind_of(const struct io_entry *entry, int64_t *offset);

/* What the checkpoints and the marker say of a log; zeros if nothing. */
struct recovery_hints {
    int64_t recovery_point, start_offset, high_watermark, clean_end;
    bool clean;
    bool trusts_snapshots; /* In place of a recovery point that may be too low. */
};

/* Fills an empty store from its directory. False also if the task was cancelled. */
bool store_recover(struct task *task, struct store *store, struct recovery_hints hints);
