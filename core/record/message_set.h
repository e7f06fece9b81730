/* message_set.h: the formats that came before batches, magic 0 and magic 1. A set is messages end
 * to end:
 *
 *      0 offset (8)               16 magic (1)         18 timestamp (8), with magic 1 only
 *      8 length of the rest (4)   17 attributes (1)       key and value: each a length (4), -1 for
 *     12 CRC32 of the rest (4)                            null, and its bytes
 *
 * A message with a codec is a wrapper: its value decompresses to a set of plain messages, and its
 * offset is that of the last. Their own offsets are absolute with magic 0, and count from the first
 * with magic 1. The attributes that exist are a batch's: the codec, and with magic 1 the kind of
 * timestamp. Nothing here needs an env, and all that reads takes untrusted bytes. */
#pragma once

#include "record/rewrite.h"

enum { MESSAGE_SIZE_MIN = 26 };

struct old_message {
    int64_t offset;
    int8_t magic, attributes;
    int64_t timestamp;       /* NO_TIMESTAMP with magic 0. */
    struct bytes key, value; /* Either may be null. */
};

static inline enum codec old_message_codec(const struct old_message *message) {
    return (enum codec)(message->attributes & BATCH_CODEC_MASK);
}

size_t old_message_size(const struct old_message *message);

/* The size that the entry at the start of `input` claims, if it has an old magic. Otherwise 0. */
size_t message_set_peek(struct bytes input);

/* Takes the first message off `rest`, which moves only on success. STATUS_CLOSED if it is cut
 * short, STATUS_UNSUPPORTED for a batch, STATUS_MALFORMED for a wrong length, magic or checksum. */
enum status message_set_next(struct bytes *rest, struct old_message *message);

void message_set_append(struct job_bytes *set, const struct old_message *message,
                        struct io_scratch *scratch);

/* Clients of magic 0 took the checksum of an LZ4 frame's header over the frame's magic number too
 * (KAFKA-3160). This stores the checksum that readers of `magic` expect, if there is a header. */
void lz4_frame_stamp(uint8_t *frame, size_t size, int8_t magic);
