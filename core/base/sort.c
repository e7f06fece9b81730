/* Heapsort, which no input can make slow. */
#include "base/sort.h"

static void swap(uint8_t *a, uint8_t *b, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = a[i];
        a[i] = b[i];
        b[i] = byte;
    }
}

static void sift_down(uint8_t *items, size_t parent, size_t count, size_t size,
                      int (*compare)(const void *, const void *)) {
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && compare(items + child * size, items + (child + 1) * size) < 0)
            child++;
        if (compare(items + parent * size, items + child * size) >= 0) return;
        swap(items + parent * size, items + child * size, size);
    }
}

void sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *)) {
    uint8_t *first = items;
    size_t ordered = 1;
    while (ordered < count &&
           compare(first + (ordered - 1) * item_size, first + ordered * item_size) <= 0)
        ordered++;
    if (ordered >= count) return;

    for (size_t parent = count / 2; parent-- > 0;)
        sift_down(first, parent, count, item_size, compare);
    while (--count > 0) {
        swap(first, first + count * item_size, item_size);
        sift_down(first, 0, count, item_size, compare);
    }
}

size_t sort_unique(void *items, size_t count, size_t item_size,
                   int (*compare)(const void *, const void *)) {
    sort(items, count, item_size, compare);
    uint8_t *first = items;
    size_t kept = MIN(count, 1);
    for (size_t i = 1; i < count; i++)
        if (compare(first + (kept - 1) * item_size, first + i * item_size) != 0)
            memmove(first + kept++ * item_size, first + i * item_size, item_size);
    return kept;
}

const void *sorted_find(const void *items, size_t count, size_t item_size, const void *wanted,
                        int (*compare)(const void *, const void *)) {
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        const void *item = (const uint8_t *)items + middle * item_size;
        int order = compare(item, wanted);
        if (order == 0) return item;
        if (order < 0) low = middle + 1;
        if (order > 0) high = middle;
    }
    return NULL;
}
