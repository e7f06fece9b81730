/* heap.h: the memory of a simulated process, which can be dropped whole, and of the simulator
 * itself. Every block is a malloc of its own, so ASan sees each. Fresh and freed blocks are filled
 * with a pattern: all of each under ASan, else the first HEAP_POISON_SIZE bytes. */
#pragma once

#include "base/base.h"

enum { HEAP_FRESH_BYTE = 0xa5, HEAP_FREED_BYTE = 0xdd, HEAP_POISON_SIZE = 512 };

/* Zeroed memory is an empty one. */
struct heap {
    struct heap_slot *slots;
    size_t slot_count, slot_capacity;
    size_t vacant; /* 1 + the index of the first vacant slot, or 0. */
    size_t bytes, allocations;
};

void *heap_allocate(struct heap *heap, size_t size);
/* Both refuse (with false or NULL) what is not a live block of this heap. Resizing always moves the
 * block, to expose pointers into the old one. */
bool heap_free(struct heap *heap, void *memory);
void *heap_resize(struct heap *heap, void *memory, size_t size);
/* Frees every block. The heap can be used again. */
void heap_drop(struct heap *heap);

/* The simulator's own memory, for free(). These stop the program rather than return NULL. */
void *must_resize(void *memory, size_t size);
void *must_allocate_zeroed(size_t size);
char *must_copy_string(const char *string);
/* Returns an array with room for at least `count` items. */
void *must_reserve(void *items, size_t *capacity, size_t count, size_t item_size);

#define MUST_NEW(type) ((type *)must_allocate_zeroed(sizeof(type)))
