/* The input is record batches. They are read as a log holds them, and checked as a producer sends
 * them: what the leader accepts, a consumer must be able to read. */
#include "fuzz/support/batches.h"
#include "fuzz/support/target.h"
#include "record/check.h"

enum { ROUND_TRIP_SIZE_MAX = 64 * KIB };

static void seed(struct workshop *workshop) {
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++) {
        workshop_add_seed(workshop, batch_sample(workshop, batch_fields_default(), codec));
        workshop_add_seed(workshop, batch_sample(workshop, batch_fields_idempotent(0), codec));
    }
    struct writer writer = {.env = workshop->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, (struct batch_fields){.attributes = BATCH_CONTROL});
    batch_builder_add_control(&builder, SAMPLE_TIMESTAMP, 1, bytes_of_string("marker"));
    batch_builder_finish(&builder);
    write_bytes(&writer, batch_sample(workshop, batch_fields_default(), CODEC_NONE));
    workshop_add_seed(workshop, workshop_take(workshop, &writer));
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_batches(workshop, input, mutate_raw);
}

static void require_codec_round_trip(struct arena *arena, enum codec codec, struct bytes records,
                                     struct io_scratch *scratch) {
    struct bytes packed = arena_copy(arena, codec_compress(codec, records, scratch)), unpacked;
    require(codec_decompress(codec, packed, scratch, &unpacked) == STATUS_OK &&
                bytes_equal(records, unpacked),
            "%s does not give back what it compressed", codec_name(codec));
}

static void read_stored(struct arena *arena, const struct batch *batch,
                        struct io_scratch *scratch) {
    struct bytes records;
    if (!batch_crc_matches(batch) || batch_decompress(batch, scratch, &records) != STATUS_OK)
        return;
    require(records.size <= DECOMPRESSED_SIZE_MAX, "decompressed %zu bytes", records.size);

    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record);) {
        require(record.offset >= batch->base_offset && record.offset <= batch->last_offset,
                "a record lies outside its batch");
        int16_t type;
        if (batch_is_control(batch)) record_control_type(&record, &type);
    }
    if (records.size <= ROUND_TRIP_SIZE_MAX)
        require_codec_round_trip(arena, batch_codec(batch), arena_copy(arena, records), scratch);
}

static void require_readable(struct bytes accepted, struct io_scratch *scratch) {
    struct batch batch;
    struct bytes records;
    require(batch_next(&accepted, &batch) == STATUS_OK && batch_crc_matches(&batch) &&
                batch_decompress(&batch, scratch, &records) == STATUS_OK,
            "an accepted batch cannot be opened");

    struct record_cursor cursor = record_cursor_make(&batch, records);
    int64_t count = 0, largest = NO_TIMESTAMP;
    for (struct record record; record_next(&cursor, &record); count++) {
        require(record.offset == count, "an accepted batch has a gap");
        largest = MAX(largest, record.timestamp);
    }
    require(!cursor.failed && count == batch.last_offset + 1, "an accepted batch lacks records");
    require(largest == batch.max_timestamp, "an accepted batch misstates its largest timestamp");

    int64_t offset, found;
    require(
        largest == NO_TIMESTAMP ||
            (batch_find_timestamp(&batch, largest, scratch, &offset, &found) && found == largest),
        "the largest timestamp of an accepted batch cannot be found");
}

/* The rules of the topic come from the leader epoch, which no check looks at. */
static void check_produced(struct arena *arena, struct bytes input, struct io_scratch *scratch) {
    unsigned rules = input.size >= BATCH_MAGIC_AT ? ~(unsigned)input.data[BATCH_MAGIC_AT - 1] : 0;
    struct batch_check check = {.data = arena_allocate(arena, input.size),
                                .size = input.size,
                                .produce_version = (rules & 1) != 0 ? 3 : 13,
                                .size_max = (rules & 2) != 0 ? 100 : MIB,
                                .now_ms = SAMPLE_TIMESTAMP,
                                .timestamp_before_max_ms = (rules & 4) != 0 ? 1000 : INT64_MAX,
                                .timestamp_after_max_ms = (rules & 4) != 0 ? 1000 : INT64_MAX,
                                .log_append_time = (rules & 8) != 0,
                                .require_keys = (rules & 16) != 0};
    memcpy(check.data, input.data, input.size);
    batch_check_run(&check, scratch);
    require((check.error == KAFKA_NONE) == (check.message == NULL), "an error lacks its message");
    if (check.error == KAFKA_NONE) require_readable(check.batch.bytes, scratch);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct arena arena = {.env = sandbox->env};
    struct env_scratch own = env_scratch_make(sandbox->env);
    check_produced(&arena, input, &own.scratch);
    for (struct batch batch; batch_next(&input, &batch) == STATUS_OK;)
        read_stored(&arena, &batch, &own.scratch);
    env_scratch_free(&own);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {.aims = "core/record", seed, mutate, .run = run};
