/* batch.h: the one record batch that a run sends again and again.
 *     | offset | length | epoch | magic | CRC | rest of header | records ... stamp | trailer |
 * Copies differ only in their stamp, the last eight bytes of the last value, which a compressed
 * batch keeps in a block of plain bytes. The checksum of all before it is computed once, so giving
 * a copy its own identity costs the same at any size. Values compress about threefold. */
#ifndef KLAMM_LOAD_BATCH_H
#define KLAMM_LOAD_BATCH_H

#include <stdbool.h>

#include "plan.h"
#include "wire.h"

enum { BATCH_STAMP_BYTES = 8 };

enum { CODEC_NONE = 0, CODEC_LZ4 = 3, CODEC_ZSTD = 4 };

struct batch {
    struct buffer bytes;
    size_t stamp_at;
    uint32_t crc_before_stamp;
};

/* Who sent a copy, and where. No stamp packs to 0. */
struct stamp {
    int64_t connection;
    int64_t partition;
    int64_t number; /* Among the connection's requests or transactions. */
};

int64_t stamp_pack(struct stamp stamp);

struct batch batch_make(const struct plan *plan);

/* Makes it the first batch of that producer's transaction. */
void batch_set_transaction(struct batch *batch, int64_t producer_id, int64_t producer_epoch);

/* Writes the packed stamp, and the checksum that goes with it, into a copy of the batch. */
void batch_stamp(const struct batch *batch, uint8_t *copy, int64_t stamp);
struct stamp batch_stamp_of(const struct batch *batch, const uint8_t *copy);

/* Whether `fetched`, which is as long as the batch, has its length and starts at `offset`. */
bool batch_is_at(const struct batch *batch, const uint8_t *fetched, int64_t offset);

/* Whether `fetched` equals the copy with `stamp`, in every byte that a broker must keep. */
bool batch_equals(struct batch *batch, const uint8_t *fetched, int64_t stamp);

#endif
