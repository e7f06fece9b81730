#include "record/compression.h"

#include <lz4.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <xxhash.h>
#define ZLIB_CONST
#include <zlib.h>
#define ZSTD_STATIC_LINKING_ONLY /* For contexts in our own memory. */
#include <zstd.h>
#include <zstd_errors.h>

enum {
    OUTPUT_CAPACITY_MIN = 16 * KIB,
    OUTPUT_CAPACITY_KEPT_MAX = 16 * MIB, /* A larger buffer is not worth holding on to. */
};

/* What a scratch keeps between batches. Contexts are made on first use. */
struct workspace {
    struct io_scratch *scratch;
    uint8_t *output;
    size_t size, capacity;
    int level; /* Of the compression in hand. */
    z_stream inflater;
    ZSTD_DCtx *zstd_decompressor;
    ZSTD_CCtx *zstd_compressor;
};

static void *workspace_allocate(void *workspace, size_t size) {
    struct io_scratch *scratch = ((struct workspace *)workspace)->scratch;
    return scratch->allocate(scratch, size);
}

static void workspace_free(void *workspace, void *memory) {
    struct io_scratch *scratch = ((struct workspace *)workspace)->scratch;
    if (memory != NULL) scratch->free(scratch, memory);
}

static void workspace_release(struct io_scratch *scratch) {
    struct workspace *work = scratch->state;
    work->scratch = scratch;
    if (work->inflater.state != NULL) inflateEnd(&work->inflater);
    ZSTD_freeDCtx(work->zstd_decompressor);
    ZSTD_freeCCtx(work->zstd_compressor);
    workspace_free(work, work->output);
    scratch->free(scratch, work);
    scratch->state = NULL;
    scratch->release = NULL;
}

static size_t output_room(const struct workspace *work) {
    return work->capacity - work->size;
}

static uint8_t *output_end(const struct workspace *work) {
    return work->output + work->size;
}

static void output_resize(struct workspace *work, size_t capacity) {
    uint8_t *output = workspace_allocate(work, capacity);
    if (work->size > 0) memcpy(output, work->output, work->size);
    workspace_free(work, work->output);
    work->output = output;
    work->capacity = capacity;
}

/* For decompression: false if the output would pass its limit. */
static bool output_reserve(struct workspace *work, size_t room) {
    if (room <= output_room(work)) return true;
    if (room > DECOMPRESSED_SIZE_MAX - work->size) return false;
    size_t capacity = MAX(work->size + room, 2 * work->capacity);
    output_resize(work, MIN(capacity, (size_t)DECOMPRESSED_SIZE_MAX));
    return true;
}

static bool output_grow(struct workspace *work) {
    return output_reserve(work, output_room(work) + 1);
}

/* For compression, whose bounds we can trust. */
static void output_reserve_trusted(struct workspace *work, size_t room) {
    if (room > output_room(work)) output_resize(work, MAX(work->size + room, 2 * work->capacity));
}

/* With an empty output. */
static struct workspace *workspace_of(struct io_scratch *scratch) {
    if (scratch->state == NULL) {
        scratch->state = scratch->allocate(scratch, sizeof(struct workspace));
        scratch->release = workspace_release;
        memset(scratch->state, 0, sizeof(struct workspace));
    }
    struct workspace *work = scratch->state;
    work->scratch = scratch;
    work->size = 0;
    if (work->capacity == 0 || work->capacity > OUTPUT_CAPACITY_KEPT_MAX)
        output_resize(work, OUTPUT_CAPACITY_MIN);
    return work;
}

/* gzip: one member or several. */

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, GZIP_MEMORY_LEVEL = 8 };

static void *gzip_allocate(void *workspace, unsigned count, unsigned size) {
    return workspace_allocate(workspace, (size_t)count * size);
}

static z_stream gzip_stream(struct workspace *work) {
    return (z_stream){.zalloc = gzip_allocate, .zfree = workspace_free, .opaque = work};
}

static enum status gzip_decompress(struct workspace *work, struct bytes input) {
    z_stream *stream = &work->inflater;
    if (stream->state == NULL) {
        *stream = gzip_stream(work);
        int result = inflateInit2(stream, GZIP_WINDOW_BITS);
        assert(result == Z_OK);
    }
    inflateReset(stream);
    stream->next_in = input.data;
    stream->avail_in = (unsigned)input.size;
    for (;;) {
        stream->next_out = output_end(work);
        stream->avail_out = (unsigned)output_room(work);
        int result = inflate(stream, Z_FINISH);
        work->size = work->capacity - stream->avail_out;
        if (result == Z_STREAM_END) {
            if (stream->avail_in == 0) return STATUS_OK;
            inflateReset(stream);
        } else if (result != Z_BUF_ERROR || stream->avail_out > 0) {
            return STATUS_MALFORMED;
        } else if (!output_grow(work)) {
            return STATUS_TOO_LARGE;
        }
    }
}

static void gzip_compress(struct workspace *work, struct bytes input) {
    /* A small input gets small tables, which cost less to clear. */
    int memory_level = input.size < 16 * KIB ? 4 : GZIP_MEMORY_LEVEL;
    z_stream stream = gzip_stream(work);
    int result = deflateInit2(&stream, work->level != 0 ? work->level : Z_DEFAULT_COMPRESSION,
                              Z_DEFLATED, GZIP_WINDOW_BITS, memory_level, Z_DEFAULT_STRATEGY);
    assert(result == Z_OK);
    output_reserve_trusted(work, deflateBound(&stream, input.size));
    stream.next_in = input.data;
    stream.avail_in = (unsigned)input.size;
    stream.next_out = work->output;
    stream.avail_out = (unsigned)work->capacity;
    result = deflate(&stream, Z_FINISH);
    assert(result == Z_STREAM_END);
    work->size = stream.total_out;
    deflateEnd(&stream);
}

/* Snappy: one bare block from librdkafka, or from Java xerial's framing, which is a header and then
 * blocks that each follow their big-endian size. */

enum {
    XERIAL_MAGIC_SIZE = 8,
    XERIAL_BLOCK_SIZE = 32 * KIB,
    SNAPPY_RATIO_MAX = 22, /* Its densest element makes 64 bytes of 3. */
};
static const uint8_t xerial_header[] = {0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0,
                                        0,    0,   0,   1,   0,   0,   0,   1};

static bool starts_xerial_stream(const struct reader *reader) {
    return reader->remaining >= sizeof xerial_header &&
           memcmp(reader->next, xerial_header, XERIAL_MAGIC_SIZE) == 0;
}

static enum status snappy_decompress_block(struct workspace *work, struct bytes block) {
    const char *data = (const char *)block.data;
    size_t size;
    if (block.size == 0 || snappy_uncompressed_length(data, block.size, &size) != SNAPPY_OK ||
        size > block.size * SNAPPY_RATIO_MAX)
        return STATUS_MALFORMED;
    if (!output_reserve(work, size)) return STATUS_TOO_LARGE;
    if (snappy_uncompress(data, block.size, (char *)output_end(work), &size) != SNAPPY_OK)
        return STATUS_MALFORMED;
    work->size += size;
    return STATUS_OK;
}

static enum status xerial_decompress(struct workspace *work, struct bytes input) {
    struct reader reader = reader_make(input);
    if (!starts_xerial_stream(&reader)) return snappy_decompress_block(work, input);

    enum status status = STATUS_OK;
    while (status == STATUS_OK && reader.remaining > 0) {
        if (starts_xerial_stream(&reader)) {
            read_bytes(&reader, sizeof xerial_header);
        } else {
            uint32_t size = (uint32_t)read_int32(&reader);
            status = snappy_decompress_block(work, read_bytes(&reader, size));
        }
    }
    return status;
}

static void xerial_compress(struct workspace *work, struct bytes input) {
    memcpy(work->output, xerial_header, sizeof xerial_header);
    work->size = sizeof xerial_header;
    for (struct reader reader = reader_make(input); reader.remaining > 0;) {
        struct bytes block = read_bytes(&reader, MIN(reader.remaining, (size_t)XERIAL_BLOCK_SIZE));
        size_t size = snappy_max_compressed_length(block.size);
        output_reserve_trusted(work, sizeof(uint32_t) + size);
        snappy_status result = snappy_compress((const char *)block.data, block.size,
                                               (char *)output_end(work) + sizeof(uint32_t), &size);
        assert(result == SNAPPY_OK);
        store_u32(output_end(work), (uint32_t)size);
        work->size += sizeof(uint32_t) + size;
    }
}

/* LZ4: one frame. We walk its blocks ourselves, because liblz4's frame reader accepts frames that
 * Java's consumers cannot read (linked blocks, dictionaries), and needs memory of its own. */

enum {
    LZ4_FRAME_MAGIC = 0x184d2204,
    LZ4_FLAGS_FIXED = 0xe3,    /* Version, independent blocks, a reserved bit, dictionary. */
    LZ4_FLAGS_REQUIRED = 0x60, /* Version 1, independent blocks. */
    LZ4_HAS_BLOCK_CHECKSUMS = 0x10,
    LZ4_HAS_CONTENT_SIZE = 0x08,
    LZ4_HAS_CONTENT_CHECKSUM = 0x04,
    LZ4_RATIO_MAX = 255,
    LZ4_KAFKA_FAST_LEVEL = 9, /* Kafka's default, for which it uses the fast compressor. */
};

struct lz4_frame {
    uint8_t flags;
    size_t block_size_max;
    uint64_t content_size;
};

static uint32_t read_little_u32(struct reader *reader) {
    return __builtin_bswap32((uint32_t)read_int32(reader));
}

static bool lz4_read_header(struct reader *reader, struct lz4_frame *frame) {
    if (read_little_u32(reader) != LZ4_FRAME_MAGIC) return false;
    const uint8_t *descriptor = reader->next;
    *frame = (struct lz4_frame){.flags = (uint8_t)read_int8(reader)};
    uint8_t size_code = (uint8_t)read_int8(reader);
    if ((frame->flags & LZ4_FLAGS_FIXED) != LZ4_FLAGS_REQUIRED || (size_code & 0xcf) != 0x40)
        return false;
    frame->block_size_max = (size_t)1 << (8 + 2 * (size_code >> 4));
    if (frame->flags & LZ4_HAS_CONTENT_SIZE)
        frame->content_size = __builtin_bswap64((uint64_t)read_int64(reader));
    uint8_t checksum = (uint8_t)(XXH32(descriptor, (size_t)(reader->next - descriptor), 0) >> 8);
    return (uint8_t)read_int8(reader) == checksum && !reader->failed;
}

static enum status lz4_decompress_block(struct workspace *work, struct bytes block, bool is_stored,
                                        size_t size_max) {
    if (is_stored) {
        if (!output_reserve(work, block.size)) return STATUS_TOO_LARGE;
        memcpy(output_end(work), block.data, block.size);
        work->size += block.size;
        return STATUS_OK;
    }
    size_t bound = MIN(size_max, block.size * LZ4_RATIO_MAX);
    size_t room = MIN(bound, DECOMPRESSED_SIZE_MAX - work->size);
    output_reserve(work, room);
    int size = LZ4_decompress_safe((const char *)block.data, (char *)output_end(work),
                                   (int)block.size, (int)room);
    if (size < 0) return room < bound ? STATUS_TOO_LARGE : STATUS_MALFORMED;
    work->size += (size_t)size;
    return STATUS_OK;
}

static enum status lz4_decompress(struct workspace *work, struct bytes input) {
    struct reader reader = reader_make(input);
    struct lz4_frame frame;
    if (!lz4_read_header(&reader, &frame)) return STATUS_MALFORMED;

    for (uint32_t word; (word = read_little_u32(&reader)) != 0;) {
        struct bytes block = read_bytes(&reader, word & INT32_MAX);
        if (block.size == 0 || block.size > frame.block_size_max) return STATUS_MALFORMED;
        if ((frame.flags & LZ4_HAS_BLOCK_CHECKSUMS) &&
            read_little_u32(&reader) != XXH32(block.data, block.size, 0))
            return STATUS_MALFORMED;
        enum status status =
            lz4_decompress_block(work, block, word > INT32_MAX, frame.block_size_max);
        if (status != STATUS_OK) return status;
    }
    if ((frame.flags & LZ4_HAS_CONTENT_CHECKSUM) &&
        read_little_u32(&reader) != XXH32(work->output, work->size, 0))
        return STATUS_MALFORMED;
    if (frame.content_size != 0 && frame.content_size != work->size) return STATUS_MALFORMED;
    return reader.failed || reader.remaining > 0 ? STATUS_MALFORMED : STATUS_OK;
}

static void lz4_compress(struct workspace *work, struct bytes input) {
    LZ4F_preferences_t preferences = {.frameInfo.blockMode = LZ4F_blockIndependent};
    if (work->level != LZ4_KAFKA_FAST_LEVEL) preferences.compressionLevel = work->level;
    output_reserve_trusted(work, LZ4F_compressFrameBound(input.size, &preferences));
    work->size =
        LZ4F_compressFrame(work->output, work->capacity, input.data, input.size, &preferences);
    assert(!LZ4F_isError(work->size));
}

/* zstd: one frame or several. Each is decoded in a single call, with the output as its window, so
 * that no header gets to size an allocation. */

static ZSTD_customMem zstd_memory(struct workspace *work) {
    return (ZSTD_customMem){workspace_allocate, workspace_free, work};
}

static enum status zstd_decompress_frame(struct workspace *work, struct bytes frame) {
    for (;;) {
        size_t size = ZSTD_decompressDCtx(work->zstd_decompressor, output_end(work),
                                          output_room(work), frame.data, frame.size);
        if (!ZSTD_isError(size)) {
            work->size += size;
            return STATUS_OK;
        }
        if (ZSTD_getErrorCode(size) != ZSTD_error_dstSize_tooSmall) return STATUS_MALFORMED;
        /* A damaged block gives the same error, however much room it has. */
        if (output_room(work) >= ZSTD_decompressBound(frame.data, frame.size) + ZSTD_BLOCKSIZE_MAX)
            return STATUS_MALFORMED;
        if (!output_grow(work)) return STATUS_TOO_LARGE;
    }
}

static enum status zstd_decompress(struct workspace *work, struct bytes input) {
    if (work->zstd_decompressor == NULL)
        work->zstd_decompressor = ZSTD_createDCtx_advanced(zstd_memory(work));
    do {
        /* Consumers that stream would refuse a larger window, or a format from before 1.0. */
        ZSTD_frameHeader header;
        if (ZSTD_getFrameHeader(&header, input.data, input.size) != 0 ||
            header.windowSize > 1U << ZSTD_WINDOWLOG_LIMIT_DEFAULT)
            return STATUS_MALFORMED;
        size_t size = ZSTD_findFrameCompressedSize(input.data, input.size);
        if (ZSTD_isError(size)) return STATUS_MALFORMED;
        enum status status = zstd_decompress_frame(work, bytes_make(input.data, size));
        if (status != STATUS_OK) return status;
        input = bytes_skip(input, size);
    } while (input.size > 0);
    return STATUS_OK;
}

static void zstd_compress(struct workspace *work, struct bytes input) {
    if (work->zstd_compressor == NULL)
        work->zstd_compressor = ZSTD_createCCtx_advanced(zstd_memory(work));
    output_reserve_trusted(work, ZSTD_compressBound(input.size));
    work->size = ZSTD_compressCCtx(work->zstd_compressor, work->output, work->capacity, input.data,
                                   input.size, work->level);
    assert(!ZSTD_isError(work->size));
}

static const struct {
    const char *name;
    enum status (*decompress)(struct workspace *work, struct bytes input);
    void (*compress)(struct workspace *work, struct bytes input);
} codecs[CODEC_COUNT] = {
    [CODEC_NONE] = {"uncompressed"},
    [CODEC_GZIP] = {"gzip", gzip_decompress, gzip_compress},
    [CODEC_SNAPPY] = {"snappy", xerial_decompress, xerial_compress},
    [CODEC_LZ4] = {"lz4", lz4_decompress, lz4_compress},
    [CODEC_ZSTD] = {"zstd", zstd_decompress, zstd_compress},
};

static size_t lz4_bound(struct bytes input) {
    struct reader reader = reader_make(input);
    struct lz4_frame frame;
    if (!lz4_read_header(&reader, &frame)) return 0;
    size_t bound = 0, checksum_size = (frame.flags & LZ4_HAS_BLOCK_CHECKSUMS) != 0 ? 4 : 0;
    for (uint32_t word; (word = read_little_u32(&reader)) != 0;) {
        size_t size = word & INT32_MAX;
        read_bytes(&reader, size + checksum_size);
        bound += MIN(frame.block_size_max, size * LZ4_RATIO_MAX);
    }
    return bound;
}

/* A frame may lie about its size, which shows only when the room for the output has been filled. */
static size_t zstd_bound(struct bytes input) {
    enum { BLOCK_HEADER_SIZE = 3, RATIO_MAX = 32768 };
    ZSTD_frameHeader header;
    if (ZSTD_getFrameHeader(&header, input.data, input.size) != 0) return 0;
    if (header.frameType != ZSTD_frame) return input.size * RATIO_MAX;
    struct reader reader = reader_make(bytes_skip(input, header.headerSize));
    size_t bound = 0;
    for (bool is_last = false; !is_last;) {
        struct bytes head = read_bytes(&reader, BLOCK_HEADER_SIZE);
        if (reader.failed) return bound;
        size_t word = head.data[0] | (size_t)head.data[1] << 8 | (size_t)head.data[2] << 16;
        size_t size = word >> 3;
        bool is_run = (word & 6) == 2, is_compressed = (word & 6) == 4;
        is_last = (word & 1) != 0;
        read_bytes(&reader, is_run ? 1 : size);
        bound += is_compressed ? ZSTD_BLOCKSIZE_MAX : size;
    }
    if (header.checksumFlag != 0) read_bytes(&reader, sizeof(uint32_t));
    return bound + reader.remaining * RATIO_MAX;
}

size_t codec_cost(enum codec codec, struct bytes input) {
    enum { GZIP_RATIO_MAX = 1032, ZSTD_SLOWNESS = 4 };
    size_t cost = 0;
    if (codec == CODEC_GZIP) cost = input.size * GZIP_RATIO_MAX;
    if (codec == CODEC_SNAPPY) cost = input.size * SNAPPY_RATIO_MAX;
    if (codec == CODEC_LZ4) cost = lz4_bound(input);
    if (codec == CODEC_ZSTD) cost = zstd_bound(input) * ZSTD_SLOWNESS;
    return MIN(cost, (size_t)DECOMPRESSED_SIZE_MAX);
}

const char *codec_name(enum codec codec) {
    return codec < CODEC_COUNT ? codecs[codec].name : "unknown";
}

enum status codec_decompress(enum codec codec, struct bytes input, struct io_scratch *scratch,
                             struct bytes *output) {
    *output = input;
    if (codec == CODEC_NONE) return STATUS_OK;
    if (codec >= CODEC_COUNT) return STATUS_UNSUPPORTED;
    if (input.size > INT32_MAX) return STATUS_TOO_LARGE;

    struct workspace *work = workspace_of(scratch);
    enum status status = codecs[codec].decompress(work, input);
    *output = bytes_make(work->output, status == STATUS_OK ? work->size : 0);
    return status;
}

struct bytes compression_apply(struct compression compression, struct bytes input,
                               struct io_scratch *scratch) {
    enum codec codec = compression.codec;
    assert(codec < CODEC_COUNT && input.size <= DECOMPRESSED_SIZE_MAX);
    if (codec == CODEC_NONE) return input;

    struct workspace *work = workspace_of(scratch);
    work->level = compression.level;
    codecs[codec].compress(work, input);
    return bytes_make(work->output, work->size);
}

static void *env_scratch_allocate(struct io_scratch *scratch, size_t size) {
    return memory_resize(CONTAINER_OF(scratch, struct env_scratch, scratch)->env, NULL, size);
}

static void env_scratch_give_back(struct io_scratch *scratch, void *memory) {
    memory_free(CONTAINER_OF(scratch, struct env_scratch, scratch)->env, memory);
}

struct env_scratch env_scratch_make(struct env *env) {
    return (struct env_scratch){
        .scratch = {.allocate = env_scratch_allocate, .free = env_scratch_give_back}, .env = env};
}

void env_scratch_free(struct env_scratch *own) {
    if (own->scratch.release != NULL) own->scratch.release(&own->scratch);
}
