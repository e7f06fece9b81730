#include "io_real/memory.h"

#include <malloc.h>

enum {
    WINDOW_NS = 1000 * 1000 * 1000,
    FLOOD_SIZE_MIN = 4 * MIB,
    EBB_RATIO = 16,
};

void memory_tide_watch(struct memory_tide *tide, int64_t now_ns) {
    if (now_ns < tide->window_end_ns) return;
    if (tide->asked_max >= FLOOD_SIZE_MIN && tide->asked < tide->asked_max / EBB_RATIO) {
        malloc_trim(0);
        tide->asked_max = 0;
    }
    *tide = (struct memory_tide){now_ns + WINDOW_NS, 0, MAX(tide->asked_max, tide->asked)};
}
