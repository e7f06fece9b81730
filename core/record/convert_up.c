/* The set is taken apart and built into a plain batch, and check.c then holds that to the topic's
 * rules and compresses it. The offsets that a producer gave its messages mean nothing. */
#include "record/builder.h"
#include "record/convert.h"

/* What a message set from a producer holds. */
struct contents {
    struct old_message first; /* The wrapper, or the first plain message. */
    struct bytes messages;    /* Plain ones. */
};

static bool refuse(struct batch_check *check, enum kafka_error error, const char *message) {
    check->error = error;
    check->message = message;
    return false;
}

static bool refuse_unreadable(struct batch_check *check, enum status status) {
    if (status == STATUS_MALFORMED)
        return refuse(check, KAFKA_CORRUPT_MESSAGE,
                      "A message does not match its length or its checksum.");
    return refuse(check, KAFKA_INVALID_RECORD,
                  status == STATUS_CLOSED ? "The partition's data holds no whole message."
                                          : "The messages of a set must have the same magic.");
}

static bool is_stamped(const struct old_message *message) {
    return message->magic > 0 && (message->attributes & BATCH_LOG_APPEND_TIME) != 0;
}

static bool open_wrapper(struct batch_check *check, struct contents *contents,
                         struct io_scratch *scratch) {
    const struct old_message *wrapper = &contents->first;
    enum codec codec = old_message_codec(wrapper);
    if (codec >= CODEC_ZSTD)
        return refuse(check, KAFKA_INVALID_RECORD, "The old formats have no such codec.");
    /* Some clients of magic 0 got the checksum right, so as in Kafka any will do. */
    if (codec == CODEC_LZ4 && wrapper->magic == 0 && wrapper->value.data != NULL)
        lz4_frame_stamp(check->data + (wrapper->value.data - check->data), wrapper->value.size, 1);
    enum status status = codec_decompress(codec, wrapper->value, scratch, &contents->messages);
    check->decompressed_size =
        status == STATUS_OK ? contents->messages.size : DECOMPRESSED_SIZE_MAX;
    if (status == STATUS_TOO_LARGE)
        return refuse(check, KAFKA_MESSAGE_TOO_LARGE,
                      "The message decompresses to more than the broker allows.");
    return status == STATUS_OK ||
           refuse(check, KAFKA_INVALID_RECORD, "The message does not decompress.");
}

static bool open_set(struct batch_check *check, struct contents *contents,
                     struct io_scratch *scratch) {
    struct bytes rest = contents->messages = bytes_make(check->data, check->size);
    enum status status = message_set_next(&rest, &contents->first);
    if (status != STATUS_OK) return refuse_unreadable(check, status);
    if (old_message_size(&contents->first) > check->size_max)
        return refuse(check, KAFKA_MESSAGE_TOO_LARGE,
                      "The message is larger than the topic's max.message.bytes.");
    if (old_message_codec(&contents->first) == CODEC_NONE) return true;

    struct old_message next;
    status = message_set_next(&rest, &next);
    if (status == STATUS_OK)
        return refuse(check, KAFKA_INVALID_RECORD, "A compressed message must come alone.");
    if (status != STATUS_CLOSED) return refuse_unreadable(check, status);
    return open_wrapper(check, contents, scratch);
}

/* Like Kafka, this drops a fragment after the last message. */
static bool build_batch(struct batch_check *check, const struct contents *contents,
                        struct writer *writer) {
    const struct old_message *first = &contents->first;
    bool is_wrapped = old_message_codec(first) != CODEC_NONE;
    struct batch_fields fields = batch_fields_default();
    if (is_stamped(first)) fields.attributes = BATCH_LOG_APPEND_TIME;
    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);

    struct old_message message;
    enum status status;
    for (struct bytes rest = contents->messages;
         (status = message_set_next(&rest, &message)) == STATUS_OK;) {
        if (message.magic != first->magic) return refuse_unreadable(check, STATUS_UNSUPPORTED);
        if (old_message_codec(&message) != CODEC_NONE)
            return refuse(check, KAFKA_INVALID_RECORD,
                          "A compressed message must come alone, and not inside another.");
        if (is_wrapped && is_stamped(first)) message.timestamp = first->timestamp;
        batch_builder_add(&builder, message.timestamp, message.key, message.value);
    }
    if (status != STATUS_CLOSED || builder.record_count == 0)
        return refuse_unreadable(check, status);
    batch_builder_finish(&builder);
    return true;
}

/* Checks the plain batch in `buffer`, and leaves what is to be stored in `rebuilt`. */
static void check_batch(struct batch_check *check, enum codec codec, struct buffer *buffer,
                        size_t size, struct io_scratch *scratch) {
    struct batch_check plain = *check;
    plain.data = buffer->data;
    plain.size = size;
    plain.size_max = SIZE_MAX; /* The limit is on the batch as it is stored. */
    if (!plain.recompresses) plain.compression = (struct compression){.codec = codec};
    plain.recompresses = true;
    batch_check_run(&plain, scratch);
    if (plain.rebuilt != NULL) {
        scratch->free(scratch, buffer);
        buffer = plain.rebuilt;
    }
    if (plain.error == KAFKA_NONE && plain.batch.size > check->size_max)
        refuse(&plain, KAFKA_MESSAGE_TOO_LARGE,
               "As one batch, the messages are larger than the topic's max.message.bytes.");
    if (plain.error != KAFKA_NONE) {
        scratch->free(scratch, buffer);
        refuse(check, plain.error, plain.message);
        return;
    }
    check->batch = plain.batch;
    check->rebuilt = buffer;
}

void convert_up(struct batch_check *check, struct io_scratch *scratch) {
    if (message_set_peek(bytes_make(check->data, check->size)) == 0) {
        batch_check_run(check, scratch);
        return;
    }
    check->decompressed_size = check->bad_count = 0;
    check->error = KAFKA_NONE;
    check->message = NULL;
    check->rebuilt = NULL;
    struct contents contents;
    if (!open_set(check, &contents, scratch)) return;

    /* No record is as long as its message, so the writer never grows, and needs no env. */
    size_t capacity = BATCH_HEADER_SIZE + contents.messages.size + 1;
    struct buffer *buffer = scratch->allocate(scratch, sizeof *buffer + capacity);
    *buffer = (struct buffer){.references = 1, .capacity = capacity};
    struct writer writer = {.data = buffer->data, .capacity = capacity};
    if (build_batch(check, &contents, &writer)) {
        check_batch(check, old_message_codec(&contents.first), buffer, writer.size, scratch);
    } else {
        scratch->free(scratch, buffer);
    }
}

void convert_up_count(const struct batch_check *check, struct meters *meters) {
    if (check->rebuilt == NULL || message_set_peek(bytes_make(check->data, check->size)) == 0)
        return;
    meters->conversions[CONVERSION_UP].batches++;
    meters->conversions[CONVERSION_UP].bytes += check->size;
}

size_t convert_up_cost(struct bytes data) {
    enum { ATTRIBUTES_AT = BATCH_MAGIC_AT + 1, PLAIN_FACTOR = 4, EXPANSION_MAX = 1032 };
    if (message_set_peek(data) == 0 || data.size <= ATTRIBUTES_AT) return batch_check_cost(data);
    bool is_wrapped = (data.data[ATTRIBUTES_AT] & BATCH_CODEC_MASK) != CODEC_NONE;
    return data.size * (is_wrapped ? EXPANSION_MAX : PLAIN_FACTOR);
}
