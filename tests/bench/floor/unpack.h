/* unpack.h: decompresses a batch and forgets the result. A broker cannot check the records of a
 * compressed batch for less. */
#ifndef KLAMM_FLOOR_UNPACK_H
#define KLAMM_FLOOR_UNPACK_H

#include <stddef.h>
#include <stdint.h>

/* Knows only the frames that klamm-load makes. */
void unpack(const uint8_t *batch, size_t size);

#endif
