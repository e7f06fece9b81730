#include "sim/heap.h"

#include <stdio.h>
#include <stdlib.h>

static int64_t heap_now_ms(struct io *io) {
    (void)io;
    return 0;
}

static int64_t heap_wall_ms(struct io *io) {
    const struct world *world = CONTAINER_OF(io, struct heap, io)->world;
    return world != NULL ? world_wall_ms(world) : 0;
}

/* Only maps ask, for a secret that the harness has nobody to keep from. */
static uint64_t heap_random(struct io *io) {
    (void)io;
    return 1;
}

static void *heap_reallocate(struct io *io, void *memory, size_t size) {
    (void)io;
    void *moved = realloc(memory, MAX(size, 1));
    if (moved == NULL) abort();
    return moved;
}

static void heap_free(struct io *io, void *memory) {
    (void)io;
    free(memory);
}

static void heap_log(struct io *io, enum log_level level, const char *line) {
    (void)level;
    struct heap *heap = CONTAINER_OF(io, struct heap, io);
    if (heap->warning[0] == '\0') snprintf(heap->warning, sizeof heap->warning, "%s", line);
}

struct env *heap_init(struct heap *heap) {
    heap->io = (struct io){.now_ms = heap_now_ms,
                           .wall_ms = heap_wall_ms,
                           .random = heap_random,
                           .reallocate = heap_reallocate,
                           .free = heap_free,
                           .log = heap_log,
                           .log_level = LOG_WARN};
    heap->world = NULL;
    heap->warning[0] = '\0';
    env_init(&heap->env, &heap->io);
    return &heap->env;
}
