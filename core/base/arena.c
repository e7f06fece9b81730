#include "base/arena.h"

#include <stdio.h>

struct arena_chunk {
    struct arena_chunk *next;
    uint64_t data[];
};

/* Under AddressSanitizer each allocation is a chunk of its own, so that it has red zones. */
#ifdef KLAMM_SANITIZE
enum { CHUNK_SIZE_MIN = 1, CHUNK_SIZE_MAX = 1, ALIGNMENT = 1 };
#else
enum { CHUNK_SIZE_MIN = 1000, CHUNK_SIZE_MAX = 64 * KIB, ALIGNMENT = 8 };
#endif

void *arena_allocate(struct arena *arena, size_t size) {
    size = (MAX(size, 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > arena->room) {
        size_t room = MIN(CHUNK_SIZE_MIN + arena->used, CHUNK_SIZE_MAX);
        arena->room = MAX(room, size);
        struct arena_chunk *chunk = memory_resize(arena->env, NULL, sizeof *chunk + arena->room);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->next = (uint8_t *)chunk->data;
    }
    void *memory = arena->next;
    arena->next += size;
    arena->room -= size;
    arena->used += size;
    return memset(memory, 0, size);
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity,
                 size_t item_size) {
    if (count < *capacity) {
        memset((char *)items + count * item_size, 0, item_size);
        return items;
    }
    *capacity = MAX(2 * count, 1);
    void *grown = arena_allocate(arena, *capacity * item_size);
    return count > 0 ? memcpy(grown, items, count * item_size) : grown;
}

struct bytes arena_copy(struct arena *arena, struct bytes view) {
    if (view.data == NULL) return view;
    return bytes_make(memcpy(arena_allocate(arena, view.size + 1), view.data, view.size),
                      view.size);
}

struct bytes arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    size_t size = (size_t)MAX(length, 0);
    char *text = arena_allocate(arena, size + 1);
    va_start(arguments, format);
    vsnprintf(text, size + 1, format, arguments);
    va_end(arguments);
    return bytes_make(text, size);
}

void arena_free(struct arena *arena) {
    while (arena->chunks != NULL) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        memory_free(arena->env, chunk);
    }
    *arena = (struct arena){.env = arena->env};
}
