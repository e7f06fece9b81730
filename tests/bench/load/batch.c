#include "batch.h"

#include <isa-l/crc.h>
#include <lz4frame.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zstd.h>

#include "kafka.h"

enum {
    TAIL_BYTES = BATCH_STAMP_BYTES + 1, /* The stamp, and the last record's count of headers. */
    VARINT_NULL = 1,
    KEY_BYTES = 4,
    PHRASES = 64,
    PHRASE_MIN_BYTES = 16,
    PHRASE_MAX_BYTES = 32,
    NOISE_BYTES = 8,
    FRAMING_MAX_BYTES = 1024,
};

static const char stamp_placeholder[BATCH_STAMP_BYTES] = "<stamp!>";

int64_t stamp_pack(struct stamp stamp) {
    return (stamp.connection + 1) << 48 | stamp.partition << 36 | stamp.number;
}

/* Phrases that recur, as the names of fields do, each followed by noise. */
static void put_value(struct buffer *out, size_t size) {
    size_t end = out->size + size;
    while (out->size < end) {
        unsigned phrase = (unsigned)random() % PHRASES;
        unsigned length = PHRASE_MIN_BYTES + phrase % (PHRASE_MAX_BYTES - PHRASE_MIN_BYTES);
        for (unsigned i = 0; i < length; i++) buffer_put_int(out, 1, 'a' + rand_r(&phrase) % 26);
        for (unsigned i = 0; i < NOISE_BYTES; i++) buffer_put_int(out, 1, random());
    }
    out->size = end;
}

static void put_header(struct buffer *out, const struct plan *plan) {
    int64_t now_ms = (int64_t)time(NULL) * 1000;
    buffer_put_int(out, 8, 0);  /* base offset */
    buffer_put_int(out, 4, 0);  /* length, set later */
    buffer_put_int(out, 4, -1); /* leader epoch */
    buffer_put_int(out, 1, 2);  /* magic */
    buffer_put_int(out, 4, 0);  /* checksum, set with the stamp */
    buffer_put_int(out, 2, plan->codec);
    buffer_put_int(out, 4, plan->batch_records - 1);
    buffer_put_int(out, 8, now_ms);
    buffer_put_int(out, 8, now_ms);
    buffer_put_int(out, 8, -1); /* producer id */
    buffer_put_int(out, 2, -1); /* producer epoch */
    buffer_put_int(out, 4, -1); /* sequence */
    buffer_put_int(out, 4, plan->batch_records);
}

static void put_record(struct buffer *out, const struct plan *plan, uint32_t offset_delta) {
    struct buffer record = {0};
    buffer_put_int(&record, 1, 0); /* attributes */
    buffer_put_varint(&record, 0); /* timestamp delta */
    buffer_put_varint(&record, offset_delta);
    if (plan->keys) {
        buffer_put_varint(&record, KEY_BYTES);
        buffer_put_int(&record, KEY_BYTES, offset_delta);
    } else {
        buffer_put_int(&record, 1, VARINT_NULL);
    }
    buffer_put_varint(&record, (uint32_t)plan->value_bytes);
    put_value(&record, (size_t)plan->value_bytes);
    buffer_put_varint(&record, 0); /* headers */

    buffer_put_varint(out, (uint32_t)record.size);
    buffer_put(out, record.data, record.size);
    buffer_free(&record);
}

static size_t lz4_checked(size_t result) {
    if (LZ4F_isError(result)) fail("lz4: %s", LZ4F_getErrorName(result));
    return result;
}

/* Both codecs are set as Kafka's Java producer sets them. They flush before the tail, which is too
 * short to compress, and so gets a plain block. */
static void put_lz4(struct buffer *out, struct buffer records) {
    LZ4F_preferences_t preferences = {
        .frameInfo = {.blockSizeID = LZ4F_max64KB, .blockMode = LZ4F_blockIndependent},
        .autoFlush = 1};
    LZ4F_cctx *context;
    lz4_checked(LZ4F_createCompressionContext(&context, LZ4F_VERSION));
    buffer_reserve(out, LZ4F_compressBound(records.size, &preferences) + FRAMING_MAX_BYTES);
    uint8_t *at = out->data + out->size, *end = out->data + out->capacity;
    size_t body = records.size - TAIL_BYTES;
    at += lz4_checked(LZ4F_compressBegin(context, at, (size_t)(end - at), &preferences));
    at +=
        lz4_checked(LZ4F_compressUpdate(context, at, (size_t)(end - at), records.data, body, NULL));
    at += lz4_checked(LZ4F_compressUpdate(context, at, (size_t)(end - at), records.data + body,
                                          TAIL_BYTES, NULL));
    at += lz4_checked(LZ4F_compressEnd(context, at, (size_t)(end - at), NULL));
    out->size = (size_t)(at - out->data);
    LZ4F_freeCompressionContext(context);
}

static void put_zstd(struct buffer *out, struct buffer records) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    buffer_reserve(out, ZSTD_compressBound(records.size) + FRAMING_MAX_BYTES);
    ZSTD_outBuffer output = {out->data, out->capacity, out->size};
    ZSTD_inBuffer body = {records.data, records.size - TAIL_BYTES, 0};
    ZSTD_inBuffer tail = {records.data + body.size, TAIL_BYTES, 0};
    if (context == NULL || ZSTD_compressStream2(context, &output, &body, ZSTD_e_flush) != 0 ||
        ZSTD_compressStream2(context, &output, &tail, ZSTD_e_end) != 0)
        fail("zstd could not compress the batch");
    out->size = output.pos;
    ZSTD_freeCCtx(context);
}

static void checksum_before_stamp(struct batch *batch) {
    int covered = (int)batch->stamp_at - BATCH_ATTRIBUTES_AT;
    batch->crc_before_stamp =
        crc32_iscsi(batch->bytes.data + BATCH_ATTRIBUTES_AT, covered, UINT32_MAX);
}

struct batch batch_make(const struct plan *plan) {
    struct buffer records = {0};
    buffer_reserve(&records, (size_t)(plan->batch_records * plan->value_bytes));
    for (uint32_t i = 0; i < plan->batch_records; i++) put_record(&records, plan, i);
    memcpy(records.data + records.size - TAIL_BYTES, stamp_placeholder, BATCH_STAMP_BYTES);

    struct buffer bytes = {0};
    put_header(&bytes, plan);
    if (plan->codec == CODEC_NONE) buffer_put(&bytes, records.data, records.size);
    if (plan->codec == CODEC_LZ4) put_lz4(&bytes, records);
    if (plan->codec == CODEC_ZSTD) put_zstd(&bytes, records);
    buffer_free(&records);
    int_store(bytes.data + BATCH_LENGTH_AT, 4, (int64_t)bytes.size - BATCH_LEADER_EPOCH_AT);

    const uint8_t *stamp = memmem(bytes.data, bytes.size, stamp_placeholder, BATCH_STAMP_BYTES);
    if (stamp == NULL) fail("the codec compressed the stamp");
    struct batch batch = {bytes, (size_t)(stamp - bytes.data)};
    checksum_before_stamp(&batch);
    return batch;
}

void batch_set_transaction(struct batch *batch, int64_t producer_id, int64_t producer_epoch) {
    batch->bytes.data[BATCH_ATTRIBUTES_AT + 1] |= BATCH_TRANSACTIONAL;
    int_store(batch->bytes.data + BATCH_PRODUCER_ID_AT, 8, producer_id);
    int_store(batch->bytes.data + BATCH_PRODUCER_EPOCH_AT, 2, producer_epoch);
    int_store(batch->bytes.data + BATCH_SEQUENCE_AT, 4, 0);
    checksum_before_stamp(batch);
}

void batch_stamp(const struct batch *batch, uint8_t *copy, int64_t stamp) {
    uint8_t *tail = copy + batch->stamp_at;
    int tail_bytes = (int)(batch->bytes.size - batch->stamp_at);
    int_store(tail, BATCH_STAMP_BYTES, stamp);
    int_store(copy + BATCH_CRC_AT, 4, ~crc32_iscsi(tail, tail_bytes, batch->crc_before_stamp));
}

struct stamp batch_stamp_of(const struct batch *batch, const uint8_t *copy) {
    int64_t packed = int_load(copy + batch->stamp_at, BATCH_STAMP_BYTES);
    return (struct stamp){(packed >> 48) - 1, packed >> 36 & 0xfff, packed & 0xfffffffff};
}

bool batch_is_at(const struct batch *batch, const uint8_t *fetched, int64_t offset) {
    return int_load(fetched, 8) == offset &&
           memcmp(fetched + BATCH_LENGTH_AT, batch->bytes.data + BATCH_LENGTH_AT, 4) == 0;
}

bool batch_equals(struct batch *batch, const uint8_t *fetched, int64_t stamp) {
    uint8_t *sent = batch->bytes.data;
    batch_stamp(batch, sent, stamp);
    size_t kept_bytes = batch->bytes.size - BATCH_MAGIC_AT;
    return memcmp(fetched + BATCH_MAGIC_AT, sent + BATCH_MAGIC_AT, kept_bytes) == 0;
}
