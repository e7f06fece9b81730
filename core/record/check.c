/* The checks come in Kafka's order, so that a batch with two faults gets the error it would get
 * there. klamm is stricter in one respect: offset deltas must count up from zero. */
#include "record/check.h"

#include "record/compression.h"
#include "record/layout.h"

enum {
    ZSTD_PRODUCE_VERSION_MIN = 7, /* KIP-110 */
    OLDEST_FORMAT_LENGTH_MIN = 14,
};

static bool refuse(struct batch_check *check, enum kafka_error error, const char *message) {
    check->error = error;
    check->message = message;
    return false;
}

const char *record_fault_text(enum record_fault fault) {
    switch (fault) {
    case RECORD_MISPLACED: return "The records' offset deltas do not count up from 0.";
    case RECORD_WITHOUT_KEY: return "A record for a compacted topic must have a key.";
    case RECORD_STAMPED: return "Only brokers may set log-append time.";
    case RECORD_UNTIMELY: break;
    }
    return "A record's timestamp is further from the broker's clock than the topic's "
           "message.timestamp.before.max.ms or after.max.ms allows.";
}

/* A bad timestamp anywhere decides the batch's error. */
static bool refuse_record(struct batch_check *check, int32_t index, enum record_fault fault) {
    if (check->bad_count < BAD_RECORDS_MAX)
        check->bad_records[check->bad_count++] = (struct bad_record){index, fault};
    if (check->error == KAFKA_INVALID_TIMESTAMP) return false;
    bool is_about_time = fault == RECORD_STAMPED || fault == RECORD_UNTIMELY;
    return refuse(check, is_about_time ? KAFKA_INVALID_TIMESTAMP : KAFKA_INVALID_RECORD,
                  record_fault_text(fault));
}

/* The size of the entry, in any of Kafka's formats, that starts `input`; 0 if it is cut short. */
static bool measure_entry(struct batch_check *check, struct bytes input, size_t *size) {
    *size = 0;
    if (input.size < BATCH_PREFIX_SIZE) return true;
    int32_t length = (int32_t)load_u32(input.data + BATCH_LENGTH_AT);
    if (length < OLDEST_FORMAT_LENGTH_MIN)
        return refuse(check, KAFKA_CORRUPT_MESSAGE, "The batch's length is impossibly small.");
    if (input.size <= BATCH_MAGIC_AT) return true;
    if (input.data[BATCH_MAGIC_AT] > BATCH_MAGIC)
        return refuse(check, KAFKA_CORRUPT_MESSAGE, "The batch has an unknown magic byte.");
    if ((size_t)length <= input.size - BATCH_PREFIX_SIZE)
        *size = (size_t)length + BATCH_PREFIX_SIZE;
    return true;
}

/* Finds the one batch. Like Kafka, this drops a fragment after it. */
static bool check_framing(struct batch_check *check, size_t *size) {
    struct bytes input = bytes_make(check->data, check->size);
    if (!measure_entry(check, input, size)) return false;
    if (*size == 0)
        return refuse(check, KAFKA_INVALID_RECORD, "The partition's data holds no whole batch.");
    if (input.data[BATCH_MAGIC_AT] != BATCH_MAGIC)
        return refuse(check, KAFKA_INVALID_RECORD, "Only batches with magic 2 are accepted.");

    int codec = load_u16(input.data + BATCH_ATTRIBUTES_AT) & BATCH_CODEC_MASK;
    if (codec == CODEC_ZSTD && check->produce_version < ZSTD_PRODUCE_VERSION_MIN)
        return refuse(check, KAFKA_UNSUPPORTED_COMPRESSION_TYPE,
                      "zstd needs version 7 of Produce or later.");

    size_t next_size;
    if (!measure_entry(check, bytes_skip(input, *size), &next_size)) return false;
    if (next_size != 0)
        return refuse(check, KAFKA_INVALID_RECORD, "A partition's data must be a single batch.");
    return true;
}

static bool check_header(struct batch_check *check, struct bytes whole) {
    if (load_u64(whole.data) != 0)
        return refuse(check, KAFKA_INVALID_RECORD, "A producer's batch must start at offset 0.");
    if (whole.size > check->size_max)
        return refuse(check, KAFKA_MESSAGE_TOO_LARGE,
                      "The batch is larger than the topic's max.message.bytes.");
    if (whole.size < BATCH_HEADER_SIZE)
        return refuse(check, KAFKA_CORRUPT_MESSAGE, "The batch is shorter than its header.");
    if (crc32c(bytes_skip(whole, BATCH_ATTRIBUTES_AT)) != load_u32(whole.data + BATCH_CRC_AT))
        return refuse(check, KAFKA_CORRUPT_MESSAGE, "The batch does not match its checksum.");

    struct batch *batch = &check->batch;
    if (batch_parse_header(whole, batch) != STATUS_OK ||
        batch->record_count != batch->last_offset + 1)
        return refuse(check, KAFKA_INVALID_RECORD,
                      "The batch's record count does not match its range of offsets.");
    if (batch_is_control(batch))
        return refuse(check, KAFKA_INVALID_RECORD, "Only brokers may write control batches.");
    if (batch->producer_id >= 0 && batch->base_sequence < 0)
        return refuse(check, KAFKA_INVALID_RECORD,
                      "The batch has a producer id but no sequence number.");
    if (batch_has_log_append_time(batch) && check->log_append_time)
        return refuse_record(check, 0, RECORD_STAMPED);
    return true;
}

static bool open_records(struct batch_check *check, struct io_scratch *scratch,
                         struct bytes *records) {
    enum status status = batch_decompress(&check->batch, scratch, records);
    if (batch_codec(&check->batch) != CODEC_NONE)
        check->decompressed_size = status == STATUS_OK ? records->size : DECOMPRESSED_SIZE_MAX;
    switch (status) {
    case STATUS_OK: return true;
    case STATUS_UNSUPPORTED:
        return refuse(check, KAFKA_INVALID_RECORD, "The batch's codec is unknown.");
    case STATUS_TOO_LARGE:
        return refuse(check, KAFKA_MESSAGE_TOO_LARGE,
                      "The batch decompresses to more than the broker allows.");
    default: return refuse(check, KAFKA_INVALID_RECORD, "The batch does not decompress.");
    }
}

/* The hot loop. Its state is in locals, which the compiler can keep in registers. */
static bool check_records(struct batch_check *check, struct bytes records, int64_t *max_timestamp) {
    bool any_time = check->log_append_time;
    int64_t earliest =
        any_time ? INT64_MIN : saturating_add(check->now_ms, -check->timestamp_before_max_ms);
    int64_t latest =
        any_time ? INT64_MAX : saturating_add(check->now_ms, check->timestamp_after_max_ms);
    int64_t base_timestamp = check->batch.base_timestamp, largest = NO_TIMESTAMP;
    int32_t count = check->batch.record_count;
    bool require_keys = check->require_keys;

    struct reader reader = reader_make(records);
    for (int32_t i = 0; i < count; i++) {
        struct raw_record record;
        if (!raw_record_take(&reader, &record))
            return refuse(check, KAFKA_INVALID_RECORD, "A record is malformed or missing.");
        if (record.offset_delta != i) return refuse_record(check, i, RECORD_MISPLACED);
        int64_t timestamp = raw_record_timestamp(&record, base_timestamp);
        if (require_keys && record.key.data == NULL) {
            refuse_record(check, i, RECORD_WITHOUT_KEY);
        } else if ((timestamp < earliest || timestamp > latest) && timestamp != NO_TIMESTAMP) {
            refuse_record(check, i, RECORD_UNTIMELY);
        }
        largest = MAX(largest, timestamp);
    }
    if (check->error != KAFKA_NONE) return false;
    if (reader.remaining != 0)
        return refuse(check, KAFKA_INVALID_RECORD, "The batch has bytes after its last record.");
    *max_timestamp = largest;
    return true;
}

static void set_timestamp(struct batch_check *check, int64_t max_timestamp) {
    struct batch *batch = &check->batch;
    int16_t attributes = (int16_t)((batch->attributes & ~BATCH_LOG_APPEND_TIME) |
                                   (check->log_append_time ? BATCH_LOG_APPEND_TIME : 0));
    if (attributes == batch->attributes && max_timestamp == batch->max_timestamp) return;

    store_u16(check->data + BATCH_ATTRIBUTES_AT, (uint16_t)attributes);
    store_u64(check->data + BATCH_MAX_TIMESTAMP_AT, (uint64_t)max_timestamp);
    batch_seal(check->data, batch->size);
    batch->attributes = attributes;
    batch->max_timestamp = max_timestamp;
    batch->crc = load_u32(check->data + BATCH_CRC_AT);
}

static void recompress(struct batch_check *check, struct bytes records,
                       struct io_scratch *scratch) {
    if (records.size > DECOMPRESSED_SIZE_MAX) {
        refuse(check, KAFKA_MESSAGE_TOO_LARGE, "The batch is too large to be compressed.");
        return;
    }
    /* Decompressed records lie where the compressor will write. */
    uint8_t *copy = NULL;
    if (batch_codec(&check->batch) != CODEC_NONE && check->compression.codec != CODEC_NONE) {
        copy = scratch->allocate(scratch, records.size);
        records.data = memcpy(copy, records.data, records.size);
    }
    struct bytes payload = compression_apply(check->compression, records, scratch);
    if (copy != NULL) scratch->free(scratch, copy);
    size_t size = BATCH_HEADER_SIZE + payload.size;
    if (size > check->size_max) {
        refuse(check, KAFKA_MESSAGE_TOO_LARGE,
               "Once recompressed, the batch is larger than the topic's max.message.bytes.");
        return;
    }

    struct buffer *buffer = check->rebuilt = scratch->allocate(scratch, sizeof *buffer + size);
    *buffer = (struct buffer){.references = 1, .capacity = size};
    memcpy(buffer->data, check->data, BATCH_HEADER_SIZE);
    memcpy(buffer->data + BATCH_HEADER_SIZE, payload.data, payload.size);
    store_u32(buffer->data + BATCH_LENGTH_AT, (uint32_t)(size - BATCH_PREFIX_SIZE));
    store_u16(
        buffer->data + BATCH_ATTRIBUTES_AT,
        (uint16_t)((check->batch.attributes & ~BATCH_CODEC_MASK) | (int)check->compression.codec));
    batch_seal(buffer->data, size);
    batch_parse_header(bytes_make(buffer->data, size), &check->batch);
}

void batch_check_run(struct batch_check *check, struct io_scratch *scratch) {
    check->decompressed_size = 0;
    check->error = KAFKA_NONE;
    check->message = NULL;
    check->bad_count = 0;
    check->rebuilt = NULL;

    size_t size;
    struct bytes records;
    int64_t max_timestamp;
    if (!check_framing(check, &size) || !check_header(check, bytes_make(check->data, size)) ||
        !open_records(check, scratch, &records) || !check_records(check, records, &max_timestamp))
        return;
    set_timestamp(check, check->log_append_time ? check->now_ms : max_timestamp);
    if (check->recompresses && batch_codec(&check->batch) != check->compression.codec)
        recompress(check, records, scratch);
}

size_t batch_check_cost(struct bytes data) {
    if (data.size < BATCH_HEADER_SIZE) return data.size;
    enum codec codec = load_u16(data.data + BATCH_ATTRIBUTES_AT) & BATCH_CODEC_MASK;
    return data.size + codec_cost(codec, bytes_skip(data, BATCH_HEADER_SIZE));
}

bool batch_find_timestamp(const struct batch *batch, int64_t timestamp, struct io_scratch *scratch,
                          int64_t *offset, int64_t *found) {
    struct bytes records;
    if (batch->max_timestamp < timestamp || batch_decompress(batch, scratch, &records) != STATUS_OK)
        return false;

    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record);) {
        if (record.timestamp < timestamp) continue;
        *offset = record.offset;
        *found = record.timestamp;
        return true;
    }
    return false;
}
