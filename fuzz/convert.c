/* The input is what a client sends in Produce 0 to 2, or what a log holds. Messages that become a
 * batch must come back as the same messages, and batches that become messages must keep their
 * records, within the limits that they were given. */
#include "record/convert.h"
#include "fuzz/support/batches.h"
#include "fuzz/support/target.h"

enum { REWRAPPED_SIZE_MAX = 64 * KIB };

struct message_array {
    ARRAY_FIELDS(struct old_message);
};

static struct down_conversion without_limits(struct bytes batches, int8_t magic) {
    return (struct down_conversion){
        .batches = batches, .magic = magic, .size_max = INT32_MAX, .work_max = INT32_MAX};
}

static void seed(struct workshop *workshop) {
    struct io_scratch *scratch = &workshop->scratch.scratch;
    struct writer log = {.env = workshop->env};
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++) {
        struct batch_fields fields = batch_fields_default();
        fields.base_offset = (int64_t)codec * (SAMPLE_RECORD_COUNT + 1);
        struct bytes batch = batch_sample(workshop, fields, codec);
        write_bytes(&log, batch);
        workshop_add_seed(workshop, batch);
        for (int8_t magic = 0; magic < BATCH_MAGIC && codec != CODEC_ZSTD; magic++) {
            struct down_conversion conversion = without_limits(batch, magic);
            convert_down(&conversion, scratch);
            workshop_add_seed(workshop, job_bytes_view(&conversion.messages));
            job_bytes_free(&conversion.messages, scratch);
        }
    }
    workshop_add_seed(workshop, workshop_take(workshop, &log));
}

/* Changes one message, perhaps inside a wrapper, and gives it the right length and checksum. */
static struct bytes mutate_set(struct workshop *workshop, struct bytes input, bool is_inner) {
    struct io_scratch *scratch = &workshop->scratch.scratch;
    struct old_message message = {0}, next;
    struct bytes chosen = {0}, rest = input, inner;
    for (size_t seen = 1; message_set_next(&rest, &next) == STATUS_OK; seen++) {
        if (!one_in(workshop, seen)) continue;
        message = next;
        chosen = bytes_make(rest.data - old_message_size(&next), old_message_size(&next));
    }
    if (chosen.size == 0 || one_in(workshop, 10)) return mutate_raw(workshop, input);

    enum codec codec = old_message_codec(&message);
    if (!is_inner && codec != CODEC_NONE && one_in(workshop, 2) &&
        codec_decompress(codec, message.value, scratch, &inner) == STATUS_OK &&
        inner.size <= REWRAPPED_SIZE_MAX) {
        inner = mutate_set(workshop, arena_copy(&workshop->arena, inner), true);
        message.value = codec_compress(codec, inner, scratch);
    } else if (one_in(workshop, 3)) {
        message.attributes = (int8_t)pick(workshop, 16);
        message.magic = (int8_t)(message.magic ^ one_in(workshop, 4));
    } else if (one_in(workshop, 3)) {
        message.timestamp = mutate_number(workshop, message.timestamp, sizeof(int64_t));
    } else {
        struct bytes *field = one_in(workshop, 3) ? &message.key : &message.value;
        *field = one_in(workshop, 8) ? (struct bytes){0} : mutate_raw(workshop, *field);
    }
    struct job_bytes changed = {0};
    for (size_t copies = one_in(workshop, 8) ? 2 : 1; copies > 0; copies--)
        message_set_append(&changed, &message, scratch);
    struct bytes output = workshop_replace(workshop, input, chosen, job_bytes_view(&changed));
    job_bytes_free(&changed, scratch);
    return output;
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return message_set_peek(input) > 0 ? mutate_set(workshop, input, false)
                                       : mutate_batches(workshop, input, mutate_raw);
}

/* The plain messages of a set that is known to be sound, with absolute offsets. */
static struct message_array flatten(struct arena *arena, struct bytes set,
                                    struct io_scratch *scratch) {
    struct message_array messages = {0};
    for (struct old_message entry; message_set_next(&set, &entry) == STATUS_OK;) {
        if (old_message_codec(&entry) == CODEC_NONE) {
            *ARENA_PUSH(arena, messages) = entry;
            continue;
        }
        struct bytes packed = arena_copy(arena, entry.value), inner;
        if (old_message_codec(&entry) == CODEC_LZ4)
            lz4_frame_stamp((uint8_t *)packed.data, packed.size, 1);
        require(codec_decompress(old_message_codec(&entry), packed, scratch, &inner) == STATUS_OK,
                "a wrapper does not decompress");
        inner = arena_copy(arena, inner);
        size_t first = messages.count;
        for (struct old_message message; message_set_next(&inner, &message) == STATUS_OK;)
            *ARENA_PUSH(arena, messages) = message;
        require(messages.count > first, "a wrapper is empty");
        uint64_t shift = (uint64_t)entry.offset - (uint64_t)ARRAY_LAST(messages).offset;
        for (size_t i = first; i < messages.count && entry.magic > 0; i++)
            messages.items[i].offset = (int64_t)((uint64_t)messages.items[i].offset + shift);
    }
    return messages;
}

static bool is_same(struct bytes a, struct bytes b) {
    return a.data == NULL || b.data == NULL ? a.data == b.data : bytes_equal(a, b);
}

/* Every record of the data batches from `offset` to `next_offset` is the next message. */
static void require_same_records(const struct down_conversion *conversion,
                                 struct message_array messages, struct io_scratch *scratch) {
    size_t count = 0;
    int64_t offset = conversion->offset;
    struct bytes rest = conversion->batches, records;
    for (struct batch batch;
         offset < conversion->next_offset && batch_next(&rest, &batch) == STATUS_OK;) {
        if (batch.last_offset < offset) continue;
        if (!batch_is_control(&batch) && batch_decompress(&batch, scratch, &records) == STATUS_OK) {
            struct record_cursor cursor = record_cursor_make(&batch, records);
            for (struct record record;
                 offset < conversion->next_offset && record_next(&cursor, &record);) {
                if (record.offset < offset) continue;
                if (record.offset >= conversion->next_offset) break;
                require(count < messages.count, "a record is missing");
                const struct old_message *message = &messages.items[count++];
                require(message->offset == record.offset && message->magic == conversion->magic &&
                            is_same(message->key, record.key) &&
                            is_same(message->value, record.value) &&
                            (message->magic == 0 || message->timestamp == record.timestamp),
                        "a record has changed");
                offset = record.offset + 1;
            }
        }
        offset = batch.last_offset + 1;
    }
    require(count == messages.count, "a message comes from nowhere");
}

/* The limits come from the leader epoch, which no conversion looks at. */
static void check_down(struct arena *arena, struct bytes input, struct io_scratch *scratch) {
    unsigned rules = input.size >= BATCH_MAGIC_AT ? ~(unsigned)input.data[BATCH_MAGIC_AT - 1] : 0;
    struct down_conversion conversion = {.batches = input,
                                         .offset = rules >> 4 & 7,
                                         .magic = (int8_t)(rules & 1),
                                         .size_max = (rules & 2) != 0 ? 90 : MIB,
                                         .at_least_one = (rules & 4) == 0,
                                         .work_max = (rules & 8) != 0 ? 70 : MIB};
    convert_down(&conversion, scratch);
    struct bytes set = job_bytes_view(&conversion.messages), rest = set;
    size_t entry_count = 0;
    for (struct old_message entry; message_set_next(&rest, &entry) == STATUS_OK;) entry_count++;
    require(rest.size == 0, "a message is damaged");
    require(set.size <= conversion.size_max || (conversion.at_least_one && entry_count == 1),
            "the messages are over their limit");
    require_same_records(&conversion, flatten(arena, set, scratch), scratch);
    job_bytes_free(&conversion.messages, scratch);
}

/* The rules of the topic come from the first offset, which means nothing from a producer. */
static void check_up(struct arena *arena, struct bytes input, struct io_scratch *scratch) {
    unsigned rules = input.size > 0 ? input.data[0] : 0;
    struct batch_check check = {.data = (uint8_t *)arena_copy(arena, input).data,
                                .size = input.size,
                                .size_max = (rules & 1) != 0 ? 100 : MIB,
                                .now_ms = SAMPLE_TIMESTAMP,
                                .timestamp_before_max_ms = (rules & 2) != 0 ? 1000 : INT64_MAX,
                                .timestamp_after_max_ms = (rules & 2) != 0 ? 1000 : INT64_MAX,
                                .log_append_time = (rules & 4) != 0,
                                .require_keys = (rules & 8) != 0,
                                .recompresses = (rules & 16) != 0,
                                .compression.codec = (enum codec)(rules >> 5 & 3)};
    convert_up(&check, scratch);
    require((check.error == KAFKA_NONE) == (check.message == NULL), "an error lacks its message");
    require((check.error == KAFKA_NONE) == (check.rebuilt != NULL), "a batch is lost or leaked");
    if (check.error != KAFKA_NONE) return;
    require(check.batch.size <= check.size_max, "the batch is over its limit");

    struct down_conversion back = without_limits(check.batch.bytes, 1);
    convert_down(&back, scratch);
    struct message_array sent = flatten(arena, input, scratch);
    struct message_array kept = flatten(arena, job_bytes_view(&back.messages), scratch);
    require(back.error == KAFKA_NONE && kept.count == sent.count, "a message is lost");
    bool keeps_times =
        !check.log_append_time && (input.data[BATCH_MAGIC_AT + 1] & BATCH_LOG_APPEND_TIME) == 0;
    for (size_t i = 0; i < sent.count; i++)
        require(kept.items[i].offset == (int64_t)i &&
                    is_same(kept.items[i].key, sent.items[i].key) &&
                    is_same(kept.items[i].value, sent.items[i].value) &&
                    (!keeps_times || kept.items[i].timestamp == sent.items[i].timestamp),
                "a message has changed");
    job_bytes_free(&back.messages, scratch);
    scratch->free(scratch, check.rebuilt);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct arena arena = {.env = sandbox->env};
    struct env_scratch own = env_scratch_make(sandbox->env);
    convert_up_cost(input);
    if (message_set_peek(input) > 0) check_up(&arena, input, &own.scratch);
    check_down(&arena, input, &own.scratch);
    env_scratch_free(&own);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/record/convert_up.c core/record/convert_down.c core/record/message_set.c",
    seed,
    mutate,
    .run = run};
