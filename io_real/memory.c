#include "io_real/memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>

enum {
    WINDOW_NS = 1000 * 1000 * 1000,
    FLOOD_SIZE_MIN = 4 * MIB,
    EBB_RATIO = 16,
};

static int drop_tables_of(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size, (void)context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || segment->p_offset != 0 || segment->p_flags != PF_R)
            continue;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        madvise((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz, MADV_DONTNEED);
    }
    return 0;
}

void memory_drop_loader_tables(void) {
    dl_iterate_phdr(drop_tables_of, NULL);
}

void memory_tide_watch(struct memory_tide *tide, int64_t now_ns) {
    if (now_ns < tide->window_end_ns) return;
    if (tide->asked_max >= FLOOD_SIZE_MIN && tide->asked < tide->asked_max / EBB_RATIO) {
        malloc_trim(0);
        tide->asked_max = 0;
    }
    *tide = (struct memory_tide){now_ns + WINDOW_NS, 0, MAX(tide->asked_max, tide->asked)};
}
