#include "sim/old_messages.h"

#include "record/convert.h"
#include "sim/removals.h"

struct bytes old_messages_write(struct client *client, int16_t version, struct bytes batch,
                                struct arena *arena) {
    struct io_scratch *scratch = &client->run->model.codecs.scratch;
    struct down_conversion conversion = {.batches = batch,
                                         .magic = (int8_t)(version >= TIMESTAMPS_VERSION),
                                         .size_max = INT32_MAX,
                                         .work_max = INT32_MAX};
    convert_down(&conversion, scratch);
    struct bytes messages = arena_copy(arena, job_bytes_view(&conversion.messages));
    job_bytes_free(&conversion.messages, scratch);
    return messages;
}

struct reading {
    struct client *client;
    struct model_partition *partition;
    int8_t magic;
    int64_t position, high_watermark;
};

static void reading_fail(const struct reading *reading, const char *violation, const char *what) {
    CLIENT_FAIL(reading->client, violation, "%s: at offset %" PRId64 ", got %s",
                reading->partition->name, reading->position, what);
}

static void reading_pass(struct reading *reading, int64_t end_offset) {
    struct model *model = &reading->client->run->model;
    struct model_partition *partition = reading->partition;
    if (end_offset <= reading->position) return;
    if (partition->has_transactions) {
        for (int64_t offset = reading->position; offset < end_offset; offset++)
            *ARRAY_PUSH(model->env, partition->passed) = offset;
    } else if (partition->is_compacted) {
        removals_on_gap(model, partition, reading->position, end_offset);
    } else {
        reading_fail(reading, "offset-gap", "no message, though the partition goes on");
    }
    reading->position = end_offset;
}

static void reading_take(struct reading *reading, const struct old_message *message) {
    if (message->magic != reading->magic || old_message_codec(message) != CODEC_NONE) {
        reading_fail(reading, "bad-answer", "a message in a format that it cannot read");
    } else if (message->offset < reading->position) {
        reading_fail(reading, "offset-gap", "an earlier message");
    } else if (message->offset >= reading->high_watermark) {
        reading_fail(reading, "uncommitted-read", "a message beyond the high watermark");
    } else {
        reading_pass(reading, message->offset);
        struct record record = {message->offset, message->timestamp, message->key, message->value};
        model_on_record(&reading->client->run->model, reading->partition, &record,
                        message->magic > 0, reading->client->name.text);
        reading->position++;
    }
}

static void reading_unwrap(struct reading *reading, const struct old_message *wrapper) {
    struct arena arena = {.env = &reading->client->env};
    struct bytes packed = arena_copy(&arena, wrapper->value), inner;
    if (old_message_codec(wrapper) == CODEC_LZ4)
        lz4_frame_stamp((uint8_t *)packed.data, packed.size, 1);
    if (codec_decompress(old_message_codec(wrapper), packed,
                         &reading->client->run->model.codecs.scratch, &inner) != STATUS_OK)
        inner.size = 0;
    struct old_message message = {0};
    struct bytes rest = inner;
    while (message_set_next(&rest, &message) == STATUS_OK) continue;
    int64_t shift = wrapper->offset - message.offset;
    if (inner.size == 0 || rest.size > 0 || (wrapper->magic == 0 && shift != 0))
        reading_fail(reading, "corruption", "a damaged wrapper");
    for (rest = inner; message_set_next(&rest, &message) == STATUS_OK;) {
        message.offset += shift;
        reading_take(reading, &message);
    }
    arena_free(&arena);
}

int64_t old_messages_read(struct client *client, int16_t version, int64_t position,
                          const struct fetch_response_partition *answer, bool was_crowded) {
    struct reading reading = {client, client->replica_sets[answer->partition_index].partition,
                              (int8_t)(version >= TIMESTAMPS_VERSION), position,
                              answer->high_watermark};
    struct bytes rest = answer->records.bytes;
    /* An empty answer says that nothing below the watermark is left, or a client would be stuck. */
    if (rest.size == 0 && !was_crowded) reading_pass(&reading, answer->high_watermark);
    for (struct old_message message; message_set_next(&rest, &message) == STATUS_OK;) {
        if (old_message_codec(&message) == CODEC_NONE) {
            reading_take(&reading, &message);
        } else {
            reading_unwrap(&reading, &message);
        }
    }
    if (rest.size > 0) reading_fail(&reading, "corruption", "a damaged message");
    if (reading.position > position)
        CLIENT_TRACE(client, "%s: read messages from offset %" PRId64 " to %" PRId64,
                     reading.partition->name, position, reading.position - 1);
    return reading.position;
}
