/* batch.h: the one record batch that a run sends again and again.
 *     | offset | length | epoch | magic | CRC | rest of header | records ... stamp | 0 |
 * Copies differ only in their stamp, the last eight bytes of the last value. The checksum of all
 * before it is computed once, so giving a copy its own identity costs the same at any size. */
#ifndef KLAMM_LOAD_BATCH_H
#define KLAMM_LOAD_BATCH_H

#include <stdbool.h>

#include "wire.h"

enum { BATCH_STAMP_BYTES = 8 };

struct batch {
    struct buffer bytes;
    uint32_t crc_before_stamp;
};

/* Uncompressed records without keys. `value_bytes` is at least BATCH_STAMP_BYTES. */
struct batch batch_make(uint32_t record_count, uint32_t value_bytes);

/* Writes `stamp`, and the checksum that goes with it, into a copy of the batch. */
void batch_stamp(const struct batch *batch, uint8_t *copy, int64_t stamp);

/* Whether `fetched`, which is as long as the batch, has its length and starts at `offset`. */
bool batch_is_at(const struct batch *batch, const uint8_t *fetched, int64_t offset);

/* Whether `fetched` equals the copy with `stamp`, in every byte that a broker must keep. */
bool batch_equals(struct batch *batch, const uint8_t *fetched, int64_t stamp);

#endif
