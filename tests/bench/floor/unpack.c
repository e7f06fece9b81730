#include "unpack.h"

#include <lz4.h>
#include <zstd.h>

#include "tests/bench/load/batch.h"
#include "tests/bench/load/kafka.h"

enum { CODEC_MASK = 7, LZ4_HEADER_BYTES = 7, RECORDS_MAX_BYTES = 16 << 20 };

static char records[RECORDS_MAX_BYTES];

static void unpack_lz4(struct reader frame) {
    reader_take(&frame, LZ4_HEADER_BYTES);
    for (uint32_t word; (word = __builtin_bswap32((uint32_t)reader_int(&frame, 4))) != 0;) {
        const char *block = (const char *)reader_take(&frame, word & INT32_MAX);
        bool is_stored = word > INT32_MAX;
        if (!is_stored && LZ4_decompress_safe(block, records, (int)word, RECORDS_MAX_BYTES) < 0)
            fail("a batch is not lz4");
    }
}

static void unpack_zstd(struct reader frame) {
    static ZSTD_DCtx *context;
    if (context == NULL) context = ZSTD_createDCtx();
    if (ZSTD_isError(ZSTD_decompressDCtx(context, records, sizeof records, frame.data, frame.size)))
        fail("a batch is not zstd");
}

void unpack(const uint8_t *batch, size_t size) {
    int64_t codec = int_load(batch + BATCH_ATTRIBUTES_AT, 2) & CODEC_MASK;
    struct reader frame = {batch + BATCH_RECORDS_AT, size - BATCH_RECORDS_AT};
    if (codec == CODEC_LZ4) unpack_lz4(frame);
    if (codec == CODEC_ZSTD) unpack_zstd(frame);
}
