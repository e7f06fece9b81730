/* What the settings of logs and topics do. */
#include "tests/unit/support/effect.h"

#include "protocol/errors.h"

#define EAGER "log.retention.check.interval.ms=100\nlog.cleaner.backoff.ms=100\n"
#define ONE_BATCH_A_SEGMENT "log.segment.bytes=1500\n"
#define COMPACT "log.cleanup.policy=compact\n"

enum { BATCH_COUNT = 10, VALUE_SIZE = 1000 };

static void open_topic(struct lab *lab) {
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, 1, "1");
    lab_reset_counts(lab);
}

static struct lab_files segments(struct lab *lab) {
    return lab_files(lab, 1, "/data/t-0", ".log");
}

static void fill(struct lab *lab) {
    lab_produce_many(lab, BATCH_COUNT, (struct lab_batch){.key = "k", VALUE_SIZE});
}

/* Arrival */

static int64_t stored_size(struct lab *lab) {
    open_topic(lab);
    lab_produce_many(lab, 1, (struct lab_batch){.value_size = 50 * 1000});
    return segments(lab).size;
}

static int64_t error_for(struct lab *lab, struct lab_batch batch) {
    open_topic(lab);
    return lab_produce(lab, batch)->error_code;
}

static int64_t error_for_a_kilobyte(struct lab *lab) {
    return error_for(lab, (struct lab_batch){.value_size = VALUE_SIZE});
}

static int64_t error_for_a_minute_ago(struct lab *lab) {
    return error_for(lab, (struct lab_batch){.age_ms = 60000});
}

static int64_t error_for_a_minute_ahead(struct lab *lab) {
    return error_for(lab, (struct lab_batch){.age_ms = -60000});
}

static int64_t is_stamped(struct lab *lab) {
    open_topic(lab);
    return lab_produce(lab, (struct lab_batch){0})->log_append_time_ms > 0;
}

static bool has_forgotten_producer(struct lab *lab) {
    return lab_produce(lab, (struct lab_batch){.producer_id = 7, .sequence = 5})->error_code == 0;
}

static int64_t time_to_forget_a_producer(struct lab *lab) {
    open_topic(lab);
    lab_produce_many(lab, 1, (struct lab_batch){.producer_id = 7});
    return lab_await(lab, has_forgotten_producer);
}

/* Files */

static int64_t segment_count(struct lab *lab) {
    open_topic(lab);
    fill(lab);
    return segments(lab).count;
}

static int64_t segments_in_a_minute(struct lab *lab) {
    open_topic(lab);
    for (int i = 0; i < 60; i++) {
        lab_produce_many(lab, 1, (struct lab_batch){0});
        lab_advance(lab, 1000);
    }
    return segments(lab).count;
}

static int64_t index_entries_of_a_full_segment(struct lab *lab) {
    open_topic(lab);
    lab_produce_many(lab, 12, (struct lab_batch){.value_size = VALUE_SIZE});
    lab_advance(lab, 1000);
    return lab_files(lab, 1, "/data/t-0", "00000.index").size / 8;
}

static int64_t syncs_for_ten_records(struct lab *lab) {
    open_topic(lab);
    for (int i = 0; i < BATCH_COUNT; i++) {
        lab_produce_many(lab, 1, (struct lab_batch){0});
        lab_advance(lab, 100);
    }
    return lab->nodes[1].ops[IO_SYNC];
}

static bool is_synced(struct lab *lab) {
    return disk_read_synced(lab->nodes[1].host, "/data/t-0/00000000000000000000.log").size > 0;
}

static int64_t time_to_sync(struct lab *lab) {
    open_topic(lab);
    lab_produce_many(lab, 1, (struct lab_batch){0});
    return lab_await(lab, is_synced);
}

static bool checkpoint_has(struct lab *lab, const char *path) {
    struct bytes text = disk_read(lab->nodes[1].host, path);
    return text.size > 0 && memmem(text.data, text.size, "t 0 10", strlen("t 0 10")) != NULL;
}

static bool has_saved_watermark(struct lab *lab) {
    return checkpoint_has(lab, "/data/replication-offset-checkpoint");
}

static bool has_saved_recovery_point(struct lab *lab) {
    return checkpoint_has(lab, "/data/recovery-point-offset-checkpoint");
}

static int64_t time_to_save_the_watermark(struct lab *lab) {
    open_topic(lab);
    fill(lab);
    return lab_await(lab, has_saved_watermark);
}

static int64_t time_to_save_the_recovery_point(struct lab *lab) {
    open_topic(lab);
    fill(lab);
    return lab_await(lab, has_saved_recovery_point);
}

static int64_t open_handles(struct lab *lab) {
    open_topic(lab);
    lab_produce_many(lab, 40, (struct lab_batch){.value_size = VALUE_SIZE});
    lab_advance(lab, 1000);
    return (int64_t)process_usage(lab->nodes[1].process).handles;
}

/* Lifetime */

/* While the cleaner exchanges files, what it keeps goes by another name. */
static bool has_shrunk(struct lab *lab) {
    return segments(lab).size + lab_files(lab, 1, "/data/t-0", ".swap").size < lab->due;
}

static int64_t time_to_shrink(struct lab *lab) {
    open_topic(lab);
    fill(lab);
    lab->due = (int64_t)BATCH_COUNT * VALUE_SIZE;
    return lab_await(lab, has_shrunk);
}

static int64_t batches_kept(struct lab *lab) {
    open_topic(lab);
    fill(lab);
    lab_advance(lab, 5000);
    return segments(lab).size / VALUE_SIZE;
}

static int64_t life_of_a_tombstone(struct lab *lab) {
    open_topic(lab);
    const char *long_key = LAB_TEXT(lab, "%0*d", VALUE_SIZE, 0);
    lab_produce_many(lab, 1, (struct lab_batch){.key = long_key});
    lab_produce_many(lab, 1, (struct lab_batch){.key = "k", VALUE_SIZE});
    lab->due = 2L * VALUE_SIZE;
    return lab_await(lab, has_shrunk);
}

static int64_t reads_to_clean_many_keys(struct lab *lab) {
    open_topic(lab);
    for (int i = 0; i < 40; i++)
        lab_produce_many(lab, 1, (struct lab_batch){.key = LAB_TEXT(lab, "%d", i % 20), 100});
    lab_advance(lab, 20000);
    return lab->nodes[1].ops[IO_READ];
}

#define QUIET "metadata.max.idle.interval.ms=0\n"
#define SMALLER_THAN_PLAIN 1, 50 * 1000

/* clang-format off */
static struct effect effects[] = {
    {"compression.type", stored_size, {{"zstd", 1, 20000}, {"producer", 50000, 50100}}},
    {"compression.gzip.level", stored_size, {{"9", SMALLER_THAN_PLAIN}, {"1", SMALLER_THAN_PLAIN}}, "compression.type=gzip"},
    {"compression.lz4.level", stored_size, {{"12", SMALLER_THAN_PLAIN}, {"1", SMALLER_THAN_PLAIN}}, "compression.type=lz4"},
    {"compression.zstd.level", stored_size, {{"12", SMALLER_THAN_PLAIN}, {"-5", SMALLER_THAN_PLAIN}}, "compression.type=zstd"},
    {"message.max.bytes", error_for_a_kilobyte, {{"1100", EXACTLY(0)}, {"1000", EXACTLY(KAFKA_MESSAGE_TOO_LARGE)}}},
    {"log.message.timestamp.before.max.ms", error_for_a_minute_ago, {{"61000", EXACTLY(0)}, {"59000", EXACTLY(KAFKA_INVALID_TIMESTAMP)}}},
    {"log.message.timestamp.after.max.ms", error_for_a_minute_ahead, {{"61000", EXACTLY(0)}, {"59000", EXACTLY(KAFKA_INVALID_TIMESTAMP)}}},
    {"log.message.timestamp.type", is_stamped, {{"CreateTime", EXACTLY(0)}, {"LogAppendTime", EXACTLY(1)}}},
    {"producer.id.expiration.ms", time_to_forget_a_producer, {{"1000", 1000, 1200}, {"3000", 3000, 3200}}, "producer.id.expiration.check.interval.ms=100"},
    {"producer.id.expiration.check.interval.ms", time_to_forget_a_producer, {{"1000", 500, 1000}, {"3000", 2500, 3000}}, "producer.id.expiration.ms=1"},

    {"log.segment.bytes", segment_count, {{"5500", EXACTLY(2)}, {"2200", EXACTLY(5)}}},
    {"log.index.size.max.bytes", segment_count, {{"1000", EXACTLY(1)}, {"24", 3, 10}}, "log.index.interval.bytes=1"},
    {"log.roll.ms", segments_in_a_minute, {{"29500", EXACTLY(2)}, {"9500", EXACTLY(6)}}},
    {"log.roll.jitter.ms", segments_in_a_minute, {{"0", EXACTLY(6)}, {"9000", 7, 60}}, "log.roll.ms=9500"},
    {"log.index.interval.bytes", index_entries_of_a_full_segment, {{"3000", EXACTLY(3)}, {"1000", EXACTLY(9)}}, "log.segment.bytes=11000"},
    {"log.flush.interval.messages", syncs_for_ten_records, {{"5", 2, 3}, {"1", 10, 11}}, QUIET},
    {"log.flush.interval.ms", time_to_sync, {{"1000", 990, 1100}, {"3000", 2990, 3100}}},
    {"replica.high.watermark.checkpoint.interval.ms", time_to_save_the_watermark, {{"1000", 500, 1000}, {"3000", 2500, 3000}}},
    {"log.flush.offset.checkpoint.interval.ms", time_to_save_the_recovery_point, {{"1000", 500, 1000}, {"3000", 2500, 3000}}, "log.flush.interval.messages=1"},
    {"klamm.open.files.max", open_handles, {{"4", 4, 20}, {"30", 30, 46}}, ONE_BATCH_A_SEGMENT},
    {"klamm.allow.small.segments", effect_on_start, {{"false", EXACTLY(0)}, {"true", EXACTLY(1)}}, ONE_BATCH_A_SEGMENT},

    {"log.retention.ms", time_to_shrink, {{"1000", 900, 1200}, {"3000", 2900, 3200}}, EAGER},
    {"log.retention.bytes", batches_kept, {{"3000", EXACTLY(3)}, {"6000", EXACTLY(6)}}, EAGER ONE_BATCH_A_SEGMENT},
    {"log.retention.check.interval.ms", time_to_shrink, {{"1000", 500, 1100}, {"3000", 2500, 3100}}, "log.retention.ms=1"},
    {"log.cleanup.policy", batches_kept, {{"compact", 2, 5}, {"delete", EXACTLY(10)}}, EAGER ONE_BATCH_A_SEGMENT},
    {"log.cleaner.enable", batches_kept, {{"true", 2, 5}, {"false", EXACTLY(10)}}, EAGER ONE_BATCH_A_SEGMENT COMPACT},
    {"log.cleaner.min.cleanable.ratio", batches_kept, {{"0.01", EXACTLY(2)}, {"1", EXACTLY(10)}}, EAGER ONE_BATCH_A_SEGMENT COMPACT},
    {"log.cleaner.backoff.ms", time_to_shrink, {{"1000", 500, 1100}, {"3000", 2500, 3100}}, ONE_BATCH_A_SEGMENT COMPACT},
    {"log.cleaner.min.compaction.lag.ms", time_to_shrink, {{"1000", 900, 1300}, {"3000", 2900, 3300}}, EAGER ONE_BATCH_A_SEGMENT COMPACT},
    {"log.cleaner.max.compaction.lag.ms", time_to_shrink, {{"1000", 900, 1400}, {"3000", 2900, 3400}}, EAGER ONE_BATCH_A_SEGMENT COMPACT "log.cleaner.min.cleanable.ratio=1"},
    {"log.cleaner.delete.retention.ms", life_of_a_tombstone, {{"1000", 1000, 1400}, {"3000", 3000, 3400}}, EAGER ONE_BATCH_A_SEGMENT COMPACT},
    {"log.cleaner.dedupe.buffer.size", reads_to_clean_many_keys, {{"100000", ANYTHING}, {"128", ANYTHING}}, QUIET ONE_BATCH_A_SEGMENT COMPACT},
};
/* clang-format on */

int main(void) {
    return effects_run(effects, COUNT_OF(effects));
}
