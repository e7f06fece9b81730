#include "io_sim/contents.h"

#include <stdlib.h>

#include "io_sim/heap.h"

/* Bytes that this adds below `zero_end` are zeros; the caller fills the rest. */
static void copy_resize(struct contents_copy *copy, size_t size, size_t zero_end) {
    copy->data = must_reserve(copy->data, &copy->capacity, size, 1);
    if (zero_end > copy->size) memset(copy->data + copy->size, 0, zero_end - copy->size);
    copy->size = size;
}

static void contents_mark_dirty(struct contents *contents, size_t start, size_t end) {
    size_t sector_end = (end + SECTOR_SIZE - 1) / SECTOR_SIZE;
    size_t known = contents->is_dirty_capacity;
    if (sector_end > known) {
        contents->is_dirty =
            must_reserve(contents->is_dirty, &contents->is_dirty_capacity, sector_end, 1);
        memset(contents->is_dirty + known, 0, contents->is_dirty_capacity - known);
    }
    for (size_t sector = start / SECTOR_SIZE; sector < sector_end; sector++) {
        if (contents->is_dirty[sector]) continue;
        contents->is_dirty[sector] = true;
        contents->dirty = must_reserve(contents->dirty, &contents->dirty_capacity,
                                       contents->dirty_count + 1, sizeof *contents->dirty);
        contents->dirty[contents->dirty_count++] = (uint32_t)sector;
    }
}

void contents_write(struct contents *contents, size_t position, struct bytes data) {
    if (data.size == 0) return;
    size_t end = position + data.size;
    if (position < contents->written.size) contents->rewrites++;
    if (end > contents->written.size) copy_resize(&contents->written, end, position);
    memcpy(contents->written.data + position, data.data, data.size);
    contents_mark_dirty(contents, position, end);
}

void contents_truncate(struct contents *contents, size_t size) {
    if (size < contents->written.size) contents->rewrites++;
    copy_resize(&contents->written, size, size);
    contents->lowest_size = MIN(contents->lowest_size, size);
}

void contents_spoil(struct contents *contents, size_t position, struct bytes data) {
    assert(position + data.size <= contents->written.size);
    memcpy(contents->written.data + position, data.data, data.size);
    if (position < contents->synced.size)
        memcpy(contents->synced.data + position, data.data,
               MIN(data.size, contents->synced.size - position));
    contents->rewrites++;
}

static void contents_store_sector(struct contents *contents, size_t sector) {
    size_t start = sector * SECTOR_SIZE;
    size_t end = MIN(start + SECTOR_SIZE, MIN(contents->written.size, contents->synced.size));
    if (start < end)
        memcpy(contents->synced.data + start, contents->written.data + start, end - start);
}

static void contents_mark_clean(struct contents *contents) {
    for (size_t i = 0; i < contents->dirty_count; i++)
        contents->is_dirty[contents->dirty[i]] = false;
    contents->dirty_count = 0;
    contents->lowest_size = contents->written.size;
}

void contents_sync(struct contents *contents) {
    contents->synced.size = contents->lowest_size;
    copy_resize(&contents->synced, contents->written.size, contents->written.size);
    for (size_t i = 0; i < contents->dirty_count; i++)
        contents_store_sector(contents, contents->dirty[i]);
    contents_mark_clean(contents);
}

/* A file that was growing keeps its old size, its new one, or one on the way. */
static size_t contents_surviving_size(const struct contents *contents, struct fate fate) {
    size_t old_size = contents->synced.size, new_size = contents->written.size;
    if (new_size <= old_size) return old_size;
    if (fate_spares(fate)) return new_size;
    if (!fate_spares(fate)) return old_size;
    size_t size = old_size + rng_below(fate.rng, new_size - old_size);
    return rng_chance(fate.rng, 50 * PERCENT) ? size : MAX(old_size, size - size % SECTOR_SIZE);
}

static size_t contents_count_differences(const struct contents *contents) {
    const struct contents_copy *written = &contents->written, *synced = &contents->synced;
    size_t count = 0;
    for (size_t start = 0; start < MAX(written->size, synced->size); start += SECTOR_SIZE) {
        size_t end = MIN(start + SECTOR_SIZE, written->size);
        count += end != MIN(start + SECTOR_SIZE, synced->size) ||
                 memcmp(written->data + start, synced->data + start, end - start) != 0;
    }
    return count;
}

size_t contents_lose_unsynced(struct contents *contents, struct fate fate, bool keep_size) {
    struct contents_copy *written = &contents->written, *synced = &contents->synced;
    bool resized = contents->lowest_size != synced->size || written->size != synced->size;
    if (contents->dirty_count == 0 && !resized) return 0;

    if (keep_size || fate_spares(fate)) synced->size = contents->lowest_size;
    size_t size = keep_size ? written->size : contents_surviving_size(contents, fate);
    copy_resize(synced, size, size);
    for (size_t i = 0; i < contents->dirty_count; i++)
        if (fate_spares(fate)) contents_store_sector(contents, contents->dirty[i]);

    size_t lost = contents_count_differences(contents);
    copy_resize(written, size, 0);
    if (size > 0) memcpy(written->data, synced->data, size);
    contents->rewrites += lost > 0;
    contents_mark_clean(contents);
    return lost;
}

void contents_free(struct contents *contents) {
    free(contents->written.data);
    free(contents->synced.data);
    free(contents->dirty);
    free(contents->is_dirty);
}
