#include "log/segment.h"

#include "base/fs.h"
#include "base/probe.h"

struct segment_range {
    struct file_range range;
    struct segment *segment;
    struct list_link link;
};

struct segment *segment_create(struct env *env, struct segment_cache *cache, const char *directory,
                               int64_t base_offset) {
    struct segment *segment = MEMORY_NEW(env, struct segment);
    *segment = (struct segment){
        .env = env,
        .cache = cache,
        .base_offset = base_offset,
        .end_offset = base_offset,
        .modified_ms = env_wall_ms(env),
        .index = index_make(base_offset),
        .index_is_loaded = true,
        .peak_is_known = true,
        .snapshot.env = env,
    };
    segment->path = string_format(env, "%s/%020" PRId64 ".log", directory, base_offset);
    return segment;
}

static void segment_free(struct segment *segment) {
    fs_close(segment->env, &segment->file);
    index_unload(segment->env, &segment->index);
    writer_free(&segment->snapshot);
    ARRAY_FREE(segment->env, segment->holes);
    memory_free(segment->env, segment->path);
    memory_free(segment->env, segment);
}

static void segment_leave_cache(struct segment *segment) {
    if (segment->idle_link.list == NULL) return;
    list_remove(&segment->idle_link);
    segment->cache->index_size -= segment->idle_index_size;
}

static void segment_evict(struct segment *segment) {
    segment_leave_cache(segment);
    fs_close(segment->env, &segment->file);
    if (!segment->sealed) return;
    index_unload(segment->env, &segment->index);
    segment->index_is_loaded = segment->index_is_dirty = false;
}

static void segment_enter_cache(struct segment *segment) {
    struct segment_cache *cache = segment->cache;
    segment->idle_index_size = segment->sealed ? index_memory_size(&segment->index) : 0;
    cache->index_size += segment->idle_index_size;
    list_push(&cache->idle, &segment->idle_link);
    if (segment->sealed && BUGGIFY(segment->env, "log-evict-segment")) segment_evict(segment);
    while (cache->idle.count > cache->count_max || cache->index_size > SEGMENT_CACHE_INDEX_SIZE_MAX)
        segment_evict(LIST_FIRST(&cache->idle, struct segment, idle_link));
}

void segment_drop(struct segment *segment) {
    segment_pin(segment);
    segment_hold_for_writing(segment, false);
    segment->cache = NULL;
    segment_unpin(segment);
}

void segment_pin(struct segment *segment) {
    if (segment->pins++ == 0) segment_leave_cache(segment);
}

void segment_unpin(struct segment *segment) {
    assert(segment->pins > 0);
    if (--segment->pins > 0) return;
    if (segment->cache == NULL) {
        segment_free(segment);
    } else {
        segment_enter_cache(segment);
    }
}

void segment_hold_for_writing(struct segment *segment, bool held) {
    if (segment->held_for_writing == held) return;
    segment->held_for_writing = held;
    if (held) {
        segment_pin(segment);
    } else {
        assert(segment->pins > 1); /* The caller has a pin of its own. */
        segment->pins--;
    }
}

void segment_adopt_file(struct segment *segment, io_handle file) {
    segment->exists = true;
    if (segment->file == IO_NO_HANDLE) {
        segment->file = file;
    } else {
        fs_close(segment->env, &file);
    }
}

void segment_adopt_index(struct segment *segment, struct index index, bool dirty) {
    index_unload(segment->env, &segment->index);
    segment->index = index;
    segment->index_is_loaded = segment->peak_is_known = true;
    segment->index_is_dirty = dirty;
}

static void segment_release_range(struct file_range *range) {
    struct segment_range *own = CONTAINER_OF(range, struct segment_range, range);
    struct segment *segment = own->segment;
    list_remove(&own->link);
    memory_free(segment->env, own);
    segment_unpin(segment);
}

struct file_range *segment_range(struct segment *segment, uint32_t position, uint32_t end,
                                 bool cold) {
    assert(segment->file != IO_NO_HANDLE && position < end && end <= segment->written_size);
    struct segment_range *own = memory_resize(segment->env, NULL, sizeof *own);
    *own = (struct segment_range){.segment = segment,
                                  .range = {.file = segment->file,
                                            .cold = cold,
                                            .position = position,
                                            .size = end - position,
                                            .release = segment_release_range}};
    list_push(&segment->ranges, &own->link);
    segment_pin(segment);
    return &own->range;
}

void segment_revoke_ranges(struct segment *segment, uint32_t size) {
    LIST_FOR_EACH (struct segment_range, own, &segment->ranges, link) {
        struct file_range *range = &own->range;
        if (range->revoked || range->position + range->size <= size) continue;
        PROBE(segment->env, "log-range-revoked");
        range->revoked = true;
        if (range->on_revoked != NULL) range->on_revoked(range->holder);
    }
}
