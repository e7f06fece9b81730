/* scan.h: a task's walk over the batches of one segment, through a window of the file.
 *
 * A step gives STATUS_OK; STATUS_CLOSED at the end of what was written when the scan began;
 * STATUS_MALFORMED where the bytes are not the next batch; STATUS_CANCELLED if batches have been
 * removed from the log meanwhile; or STATUS_IO_ERROR, having stopped the node. */
#pragma once

#include "log/store.h"

enum { SCAN_WINDOW_SMALL = 8 * KIB, SCAN_WINDOW_LARGE = MIB };
enum { OFFSET_UNKNOWN = -1 };

struct scan {
    struct task *task;
    struct store *store;
    struct segment *segment; /* Pinned. */
    uint64_t generation;
    uint32_t position, end_position; /* The next batch starts at `position`... */
    int64_t offset;                  /* ...and at this offset or later, or OFFSET_UNKNOWN. */
    bool ignores_holes;              /* It judges the bytes of a known hole anew. */

    size_t read_size;
    struct writer window;
    uint32_t window_position;
};

struct scan scan_begin(struct task *task, struct store *store, struct segment *segment,
                       size_t read_size);
void scan_end(struct scan *scan);
/* Takes the status of a step that should have found a batch. If that means damage, quarantines it
 * and gives STATUS_MALFORMED. */
enum status scan_require(struct scan *scan, enum status status);

enum status scan_open_file(struct scan *scan);
/* The next `size` bytes, and whatever follows them in the window. */
enum status scan_fill(struct scan *scan, size_t size, struct bytes *bytes);
/* The header of the next batch, or all of it. Neither moves on. The second checks its CRC and the
 * fields outside that, and so does the first where the segment is not trusted. */
enum status scan_peek(struct scan *scan, struct batch *batch);
enum status scan_peek_whole(struct scan *scan, struct batch *batch);

/* Moves past the next batch and all that the window holds whole after it. Their CRCs are left to
 * the caller, and their bytes last until the next step. */
enum status scan_take_run(struct scan *scan, struct bytes *run);

/* Whether it has passed the last batch of a segment that may stop short of the next. */
static inline bool scan_ended_early(const struct scan *scan) {
    return scan->position >= scan->end_position && store_may_end_early(scan->store, scan->segment);
}

static inline void scan_skip(struct scan *scan, const struct batch *batch) {
    scan->position += (uint32_t)batch->size;
    scan->offset = batch->last_offset + 1;
}

static inline void scan_rewind(struct scan *scan) {
    scan->position = 0;
    scan->offset = scan->segment->base_offset;
}

/* What a replay rebuilds. */
struct replay {
    int64_t end_offset; /* It stops before the batch that holds this. */
    struct index *index;
    struct epochs *epochs;       /* Or NULL. */
    int32_t epoch;               /* Of the last batch; a lower one is malformed. */
    struct producers *producers; /* Or NULL. They already know all below `producers_offset`. */
    int64_t producers_offset;
    struct outcomes *outcomes; /* Or NULL. Gets the transactions that those producers end. */
};

/* Checks and applies batches. STATUS_OK at `end_offset` or at the end of the file. */
enum status scan_replay(struct scan *scan, struct replay *replay);

/* seek.c: the steps that use the segment's index. Nothing in an index file is believed until the
 * segment bears it out: a bad entry is dropped, and a bad file is rebuilt. */

/* Into a new index, as far as the files are well formed. */
enum status scan_read_index(struct scan *scan, struct index *index);
/* Loads the index from its files alone: STATUS_MALFORMED if they do not match the segment. */
enum status scan_load_index(struct scan *scan);
/* Opens the file, and loads or rebuilds the index. The others need this first, but for
 * scan_jump, which stays put without an index. */
enum status scan_prepare(struct scan *scan);
/* Jumps ahead, if it can, to an indexed batch that ends below `end_offset` and starts at or before
 * `position_max`. */
enum status scan_jump(struct scan *scan, int64_t end_offset, uint64_t position_max);
/* Moves ahead to the batch that holds `offset`, and peeks at it. */
enum status scan_seek(struct scan *scan, int64_t offset, struct batch *batch);
/* From the start, passes over batches that are known to hold neither `timestamp` or more, nor the
 * largest timestamp below `end_offset`. */
enum status scan_seek_time(struct scan *scan, int64_t timestamp, int64_t end_offset);
/* Ends a scan that went well by saving the index, if it had to be mended. */
enum status scan_save_index(struct scan *scan);
