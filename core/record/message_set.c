#include "record/message_set.h"

#include <isa-l/crc.h>
#include <xxhash.h>

enum {
    MESSAGE_CRC_AT = 12,
    MESSAGE_ATTRIBUTES_AT = 17,
    MESSAGE_TIMESTAMP_AT = 18,
    TIMESTAMP_SIZE = 8,
};

static uint32_t message_crc(const uint8_t *message, size_t size) {
    return crc32_gzip_refl(0, message + BATCH_MAGIC_AT, size - BATCH_MAGIC_AT);
}

size_t old_message_size(const struct old_message *message) {
    return (size_t)MESSAGE_SIZE_MIN + (message->magic > 0 ? TIMESTAMP_SIZE : 0) +
           message->key.size + message->value.size;
}

size_t message_set_peek(struct bytes input) {
    if (input.size <= BATCH_MAGIC_AT || input.data[BATCH_MAGIC_AT] >= BATCH_MAGIC) return 0;
    return (size_t)load_u32(input.data + BATCH_LENGTH_AT) + BATCH_PREFIX_SIZE;
}

static struct bytes read_field(struct reader *reader) {
    int32_t size = read_int32(reader);
    return size < 0 ? (struct bytes){0} : read_bytes(reader, (size_t)size);
}

enum status message_set_next(struct bytes *rest, struct old_message *message) {
    if (rest->size < BATCH_PREFIX_SIZE) return STATUS_CLOSED;
    const uint8_t *at = rest->data;
    size_t size = (size_t)load_u32(at + BATCH_LENGTH_AT) + BATCH_PREFIX_SIZE;
    if (size < MESSAGE_SIZE_MIN || size > INT32_MAX) return STATUS_MALFORMED;
    if (rest->size > BATCH_MAGIC_AT && at[BATCH_MAGIC_AT] > BATCH_MAGIC) return STATUS_MALFORMED;
    if (size > rest->size) return STATUS_CLOSED;
    if (at[BATCH_MAGIC_AT] == BATCH_MAGIC) return STATUS_UNSUPPORTED;
    if (message_crc(at, size) != load_u32(at + MESSAGE_CRC_AT)) return STATUS_MALFORMED;

    struct reader reader = reader_make(bytes_skip(bytes_make(at, size), BATCH_MAGIC_AT));
    message->offset = (int64_t)load_u64(at);
    message->magic = read_int8(&reader);
    message->attributes = read_int8(&reader);
    message->timestamp = message->magic > 0 ? read_int64(&reader) : NO_TIMESTAMP;
    message->key = read_field(&reader);
    message->value = read_field(&reader);
    if (reader.failed || reader.remaining > 0) return STATUS_MALFORMED;
    *rest = bytes_skip(*rest, size);
    return STATUS_OK;
}

static void append_field(struct job_bytes *set, struct bytes field, struct io_scratch *scratch) {
    uint8_t length[sizeof(int32_t)];
    store_u32(length, field.data != NULL ? (uint32_t)field.size : UINT32_MAX);
    job_bytes_append(set, BYTES_OF(length), scratch);
    job_bytes_append(set, field, scratch);
}

void message_set_append(struct job_bytes *set, const struct old_message *message,
                        struct io_scratch *scratch) {
    size_t start = set->size, size = old_message_size(message);
    uint8_t header[MESSAGE_TIMESTAMP_AT + TIMESTAMP_SIZE] = {0};
    store_u64(header, (uint64_t)message->offset);
    store_u32(header + BATCH_LENGTH_AT, (uint32_t)(size - BATCH_PREFIX_SIZE));
    header[BATCH_MAGIC_AT] = (uint8_t)message->magic;
    header[MESSAGE_ATTRIBUTES_AT] = (uint8_t)message->attributes;
    store_u64(header + MESSAGE_TIMESTAMP_AT, (uint64_t)message->timestamp);
    job_bytes_append(set,
                     bytes_make(header, message->magic > 0 ? sizeof header : MESSAGE_TIMESTAMP_AT),
                     scratch);
    append_field(set, message->key, scratch);
    append_field(set, message->value, scratch);
    store_u32(set->data + start + MESSAGE_CRC_AT, message_crc(set->data + start, size));
}

void lz4_frame_stamp(uint8_t *frame, size_t size, int8_t magic) {
    enum { FLAGS_AT = 4, CHECKSUM_AT = 6, HAS_CONTENT_SIZE = 0x08, CONTENT_SIZE_SIZE = 8 };
    if (size <= CHECKSUM_AT) return;
    size_t end = CHECKSUM_AT + ((frame[FLAGS_AT] & HAS_CONTENT_SIZE) != 0 ? CONTENT_SIZE_SIZE : 0);
    size_t start = magic == 0 ? 0 : FLAGS_AT;
    if (end < size) frame[end] = (uint8_t)(XXH32(frame + start, end - start, 0) >> 8);
}
