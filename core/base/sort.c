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
