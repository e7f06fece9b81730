#include "io_sim/heap.h"

#include <stdio.h>
#include <stdlib.h>

#include "io_fiber/sanitizer.h"

/* Sits before each block, out of bounds as far as ASan knows. */
struct heap_header {
    size_t size, slot;
};

struct heap_slot {
    struct heap_header *header; /* NULL if vacant. */
    size_t next_vacant;
};

static void *must_exist(void *memory, size_t size) {
    if (memory != NULL) return memory;
    fprintf(stderr, "klamm-sim: out of memory, asking for %zu bytes\n", size);
    abort();
}

void *must_resize(void *memory, size_t size) {
    return must_exist(memory == NULL ? malloc(MAX(size, 1)) : realloc(memory, MAX(size, 1)), size);
}

void *must_allocate_zeroed(size_t size) {
    return must_exist(calloc(1, size), size);
}

char *must_copy_string(const char *string) {
    return must_exist(strdup(string), strlen(string));
}

void *must_reserve(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (count <= *capacity) return items;
    *capacity = MAX(count, MAX(2 * *capacity, 8));
    return must_resize(items, *capacity * item_size);
}

static void heap_poison(void *memory, size_t size, int byte) {
    size = WITH_ASAN ? size : MIN(size, HEAP_POISON_SIZE);
    /* Knowing the bound, gcc would use `rep stos`, which is slow to start. */
    __asm__("" : "+r"(size));
    memset(memory, byte, size);
    /* A compiler may drop a store to memory that is about to be freed. */
    __asm__ volatile("" : : "r"(memory) : "memory");
}

static size_t heap_take_slot(struct heap *heap) {
    if (heap->vacant == 0) {
        heap->slots = must_reserve(heap->slots, &heap->slot_capacity, heap->slot_count + 1,
                                   sizeof *heap->slots);
        return heap->slot_count++;
    }
    size_t slot = heap->vacant - 1;
    heap->vacant = heap->slots[slot].next_vacant;
    return slot;
}

void *heap_allocate(struct heap *heap, size_t size) {
    struct heap_header *header = must_resize(NULL, MIN(size, PTRDIFF_MAX / 2) + sizeof *header);
    size_t slot = heap_take_slot(heap);
    *header = (struct heap_header){.size = size, .slot = slot};
    heap->slots[slot].header = header;
    heap->bytes += size;
    heap->allocations++;
    ASAN_POISON_MEMORY_REGION(header, sizeof *header);
    heap_poison(header + 1, size, HEAP_FRESH_BYTE);
    return header + 1;
}

/* The header is out of bounds to everyone else. */
__attribute__((no_sanitize("address"))) static bool heap_owns(const struct heap *heap,
                                                              const void *memory, size_t *size) {
    const struct heap_header *header = (const struct heap_header *)memory - 1;
    *size = header->size;
    return header->slot < heap->slot_count && heap->slots[header->slot].header == header;
}

bool heap_free(struct heap *heap, void *memory) {
    size_t size;
    if (!heap_owns(heap, memory, &size)) {
#if WITH_ASAN
        __asan_describe_address(memory);
#endif
        return false;
    }
    struct heap_header *header = (struct heap_header *)memory - 1;
    ASAN_UNPOISON_MEMORY_REGION(header, sizeof *header);
    heap->slots[header->slot] = (struct heap_slot){.next_vacant = heap->vacant};
    heap->vacant = header->slot + 1;
    heap->bytes -= size;
    heap->allocations--;
    heap_poison(memory, size, HEAP_FREED_BYTE);
    free(header);
    return true;
}

void *heap_resize(struct heap *heap, void *memory, size_t size) {
    size_t old_size;
    if (!heap_owns(heap, memory, &old_size)) return NULL;
    void *moved = memcpy(heap_allocate(heap, size), memory, MIN(size, old_size));
    heap_free(heap, memory);
    return moved;
}

void heap_drop(struct heap *heap) {
    for (size_t i = 0; i < heap->slot_count; i++)
        if (heap->slots[i].header != NULL) heap_free(heap, heap->slots[i].header + 1);
    free(heap->slots);
    *heap = (struct heap){0};
}
