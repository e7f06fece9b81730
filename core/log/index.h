/* index.h: what is kept in memory to find a batch in a segment: Kafka's two sparse indexes, and the
 * position of every one of the latest batches. All of it can be rebuilt from the segment. */
#pragma once

#include "base/writer.h"
#include "record/batch.h"

enum {
    OFFSET_ENTRY_SIZE = 8, /* On disk. */
    TIME_ENTRY_SIZE = 12,
    INDEX_RECENT_MAX = 8192,
};

/* A batch is named by its last offset, less the segment's base offset. */
struct offset_entry {
    uint32_t delta, position;
};

/* No batch before this one has as large a timestamp. */
struct time_entry {
    int64_t timestamp;
    uint32_t delta;
};

struct offset_entries {
    ARRAY_FIELDS(struct offset_entry);
};

struct index {
    int64_t base_offset;
    struct offset_entries offsets;
    ARRAY(struct time_entry) times;
    struct offset_entries recent; /* Every batch from `recent_offset` on. */
    int64_t recent_offset;

    /* These two outlast index_unload. */
    struct time_entry peak;  /* The largest timestamp, or NO_TIMESTAMP. */
    int64_t first_timestamp; /* The first batch's largest. */
};

struct index index_make(int64_t base_offset);
/* Frees the entries. */
void index_unload(struct env *env, struct index *index);
size_t index_memory_size(const struct index *index);

/* Notes the next batch, which starts at `position`. */
void index_add(struct env *env, struct index *index, const struct batch *batch, uint32_t position,
               int64_t interval_bytes);
/* Where the batch that was added last ends. */
int64_t index_end_offset(const struct index *index);
/* Whether another entry might take either file past `size_max`. */
bool index_is_full(const struct index *index, int64_t size_max);

/* Each counts the leading entries that are within both bounds. */
size_t index_count_offsets(const struct index *index, const struct offset_entries *entries,
                           int64_t end_offset, uint64_t position_max);
size_t index_count_times(const struct index *index, int64_t end_offset, int64_t end_timestamp);
/* Drops the entries that name these offsets from the two sparse indexes. False if none did. */
bool index_forget(struct index *index, int64_t offset, int64_t end_offset);

void index_encode(const struct index *index, struct writer *offsets, struct writer *times);
/* Into a new index. False unless the entries are in order and inside a segment of that extent. */
bool index_decode(struct env *env, struct index *index, struct bytes offsets, struct bytes times,
                  int64_t end_offset, uint32_t size);
