/* segment.h: one file of record batches, and the bounded cache of those that are open but idle.
 *
 * Whoever uses a segment's file or index pins it. A segment lives until its log has dropped it and
 * the last pin has gone, so a range can outlast a deletion, and the log itself. */
#pragma once

#include "base/task.h"
#include "log/index.h"

enum { SEGMENT_SIZE_MAX = INT32_MAX, SEGMENT_CACHE_INDEX_SIZE_MAX = 64 * MIB };

enum { SEGMENT_BOOKMARKS = 4 };

/* Where a read ended. With one, a reader that is catching up needs no index to go on. */
struct bookmark {
    int64_t offset;
    uint32_t position; /* Zero if unused. */
};

enum hole_extent {
    HOLE_EXACT,     /* Its batches had just these bytes. */
    HOLE_ENDS_FILE, /* Nothing sound follows, and the file may have been longer or be missing. */
    HOLE_OPEN,      /* It runs into what may be a torn write. */
};

/* See damage.h. */
struct hole {
    int64_t offset, end_offset;
    uint32_t position, end_position;
    enum hole_extent extent;
};

struct holes {
    ARRAY_FIELDS(struct hole);
};

struct segment_cache {
    struct list idle; /* Least recently used first. */
    size_t count_max;
    size_t index_size; /* Of the sealed segments among them. */
};

struct segment {
    struct env *env;
    struct segment_cache *cache; /* NULL once dropped. */
    char *path;
    int64_t base_offset, end_offset; /* The end and `size` count queued batches. */
    uint32_t size, written_size;

    io_handle file;
    bool exists, name_is_durable;
    bool held_for_writing; /* A pin, from the first write until it is sealed. */
    bool sealed;           /* Rolled and synced, with its indexes saved: they may be unloaded. */

    int64_t modified_ms; /* Wall clock, no earlier than the last append without a timestamp. */
    int64_t horizon_ms;  /* When a tombstone in it is next due to go: FOREVER, or 0 if unknown. */
    bool splits_transaction; /* With a known horizon: a batch up to here has its marker later. */

    struct index index;
    bool index_is_loaded, index_is_dirty, peak_is_known;
    struct task_lock loading;
    struct bookmark bookmarks[SEGMENT_BOOKMARKS]; /* Newest first. */
    struct writer snapshot; /* The producers as of end_offset, from the roll to the seal. */

    /* This process has checked the bytes below the first, and written those from the second on. */
    uint32_t checked_size, own_position;
    struct holes holes; /* In order. */
    bool is_lost;       /* At the start its file was gone or empty, and its index was not. */

    size_t pins;
    struct list ranges;
    struct list_link idle_link;
    size_t idle_index_size;
};

/* Whether the bytes from `position` to `end` can be sent without a look. */
static inline bool segment_trusts(const struct segment *segment, uint32_t position, uint64_t end) {
    return position >= segment->own_position ||
           MIN(end, segment->own_position) <= segment->checked_size;
}

/* Empty, and with no file yet. */
struct segment *segment_create(struct env *env, struct segment_cache *cache, const char *directory,
                               int64_t base_offset);
/* The log's farewell. Leaves the file where it is. */
void segment_drop(struct segment *segment);

void segment_pin(struct segment *segment);
/* May close the file, unload the index or free the segment. */
void segment_unpin(struct segment *segment);
void segment_hold_for_writing(struct segment *segment, bool held);

/* Takes a newly opened handle of a pinned segment, or closes it if someone else was quicker. */
void segment_adopt_file(struct segment *segment, io_handle file);
/* Replaces the index of a pinned segment with a complete one, which it takes over. */
void segment_adopt_index(struct segment *segment, struct index index, bool dirty);

/* Of a segment whose file is open. */
struct file_range *segment_range(struct segment *segment, uint32_t position, uint32_t end,
                                 bool cold);
/* Revokes the ranges that reach past `size`. */
void segment_revoke_ranges(struct segment *segment, uint32_t size);
