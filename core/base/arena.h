/* arena.h: many allocations that die together, such as a decoded request and its reply.
 * `struct arena arena = {.env = env}` is an empty one. */
#pragma once

#include "base/array.h"

struct arena {
    struct env *env;
    struct arena_chunk *chunks;
    uint8_t *next;
    size_t room;
    size_t used; /* Bytes handed out, for callers that bound what input may cost. */
};

/* Zeroed, and aligned to 8 bytes. */
void *arena_allocate(struct arena *arena, size_t size);
#define ARENA_NEW(arena, type) ((type *)arena_allocate(arena, sizeof(type)))

/* ARRAY_PUSH for an array that lives in the arena. An array whose capacity is below its count
 * borrows its items, and is copied first. */
#define ARENA_PUSH(arena, array)                                                                   \
    ((array).items = arena_grow(arena, (array).items, (array).count, &(array).capacity,            \
                                sizeof(__typeof__(*(array).items))),                               \
     &(array).items[(array).count++])
/* Gives an empty array room for `number` elements, so that pushing them moves nothing. */
#define ARENA_RESERVE(arena, array, number)                                                        \
    ((array).capacity = (number),                                                                  \
     (array).items = arena_allocate(arena, (array).capacity * sizeof(__typeof__(*(array).items))))
void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity,
                 size_t item_size);

/* These two add a terminator that the size leaves out. A copy of null is null. */
struct bytes arena_copy(struct arena *arena, struct bytes view);
struct bytes arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Frees everything. The arena can be used again. */
void arena_free(struct arena *arena);
