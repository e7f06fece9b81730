#include "log/index.h"

struct index index_make(int64_t base_offset) {
    return (struct index){.base_offset = base_offset,
                          .peak.timestamp = NO_TIMESTAMP,
                          .first_timestamp = NO_TIMESTAMP};
}

void index_unload(struct env *env, struct index *index) {
    ARRAY_FREE(env, index->offsets);
    ARRAY_FREE(env, index->times);
    ARRAY_FREE(env, index->recent);
}

size_t index_memory_size(const struct index *index) {
    return (index->offsets.capacity + index->recent.capacity) * sizeof(struct offset_entry) +
           index->times.capacity * sizeof(struct time_entry);
}

static bool index_has_new_peak(const struct index *index) {
    return index->peak.timestamp >
           (index->times.count > 0 ? ARRAY_LAST(index->times).timestamp : NO_TIMESTAMP);
}

void index_add(struct env *env, struct index *index, const struct batch *batch, uint32_t position,
               int64_t interval_bytes) {
    struct offset_entry entry = {(uint32_t)(batch->last_offset - index->base_offset), position};
    if (position == 0) index->first_timestamp = batch->max_timestamp;
    if (batch->max_timestamp > index->peak.timestamp)
        index->peak = (struct time_entry){batch->max_timestamp, entry.delta};

    if (index->recent.count == 0) index->recent_offset = batch->base_offset;
    if (index->recent.count == INDEX_RECENT_MAX) {
        size_t gone = INDEX_RECENT_MAX / 4;
        index->recent_offset = index->base_offset + index->recent.items[gone - 1].delta + 1;
        ARRAY_REMOVE(index->recent, 0, gone);
    }
    *ARRAY_PUSH(env, index->recent) = entry;

    uint32_t indexed = index->offsets.count > 0 ? ARRAY_LAST(index->offsets).position : 0;
    if (position - indexed <= interval_bytes) return;
    *ARRAY_PUSH(env, index->offsets) = entry;
    if (index_has_new_peak(index)) *ARRAY_PUSH(env, index->times) = index->peak;
}

int64_t index_end_offset(const struct index *index) {
    if (index->recent.count == 0) return index->base_offset;
    return index->base_offset + ARRAY_LAST(index->recent).delta + 1;
}

bool index_is_full(const struct index *index, int64_t size_max) {
    /* The time index keeps a place for the peak. */
    return (int64_t)(index->offsets.count + 1) * OFFSET_ENTRY_SIZE > size_max ||
           (int64_t)(index->times.count + 2) * TIME_ENTRY_SIZE > size_max;
}

size_t index_count_offsets(const struct index *index, const struct offset_entries *entries,
                           int64_t end_offset, uint64_t position_max) {
    size_t low = 0;
    for (size_t high = entries->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct offset_entry *entry = &entries->items[middle];
        if (index->base_offset + entry->delta < end_offset && entry->position <= position_max) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

size_t index_count_times(const struct index *index, int64_t end_offset, int64_t end_timestamp) {
    size_t low = 0;
    for (size_t high = index->times.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct time_entry *entry = &index->times.items[middle];
        if (index->base_offset + entry->delta < end_offset && entry->timestamp < end_timestamp) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void write_time_entry(struct writer *times, struct time_entry entry) {
    write_int64(times, entry.timestamp);
    write_int32(times, (int32_t)entry.delta);
}

bool index_forget(struct index *index, int64_t offset, int64_t end_offset) {
    size_t first = index_count_offsets(index, &index->offsets, offset, UINT64_MAX);
    size_t end = index_count_offsets(index, &index->offsets, end_offset, UINT64_MAX);
    bool had_some = end > first;
    if (had_some) ARRAY_REMOVE(index->offsets, first, end - first);
    first = index_count_times(index, offset, INT64_MAX);
    end = index_count_times(index, end_offset, INT64_MAX);
    if (end > first) ARRAY_REMOVE(index->times, first, end - first);
    return had_some || end > first;
}

void index_encode(const struct index *index, struct writer *offsets, struct writer *times) {
    FOR_EACH (entry, index->offsets) {
        write_int32(offsets, (int32_t)entry->delta);
        write_int32(offsets, (int32_t)entry->position);
    }
    FOR_EACH (entry, index->times) write_time_entry(times, *entry);
    if (index_has_new_peak(index)) write_time_entry(times, index->peak);
}

static bool index_decode_offsets(struct env *env, struct index *index, struct bytes file,
                                 int64_t span, uint32_t size) {
    struct reader reader = reader_make(file);
    int64_t previous_delta = -1, previous_position = -1;
    while (reader.remaining > 0) {
        int32_t delta = read_int32(&reader);
        int32_t position = read_int32(&reader);
        if (delta <= previous_delta || delta >= span) return false;
        if (position <= previous_position || (uint32_t)position >= size) return false;
        *ARRAY_PUSH(env, index->offsets) =
            (struct offset_entry){(uint32_t)delta, (uint32_t)position};
        previous_delta = delta;
        previous_position = position;
    }
    return !reader.failed;
}

static bool index_decode_times(struct env *env, struct index *index, struct bytes file,
                               int64_t span) {
    struct reader reader = reader_make(file);
    int64_t previous_delta = -1;
    while (reader.remaining > 0) {
        int64_t timestamp = read_int64(&reader);
        int32_t delta = read_int32(&reader);
        if (timestamp <= index->peak.timestamp || delta <= previous_delta || delta >= span)
            return false;
        index->peak = (struct time_entry){timestamp, (uint32_t)delta};
        *ARRAY_PUSH(env, index->times) = index->peak;
        previous_delta = delta;
    }
    return !reader.failed;
}

bool index_decode(struct env *env, struct index *index, struct bytes offsets, struct bytes times,
                  int64_t end_offset, uint32_t size) {
    int64_t span = end_offset - index->base_offset;
    return index_decode_offsets(env, index, offsets, span, size) &&
           index_decode_times(env, index, times, span);
}
