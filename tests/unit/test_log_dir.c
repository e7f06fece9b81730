/* A log in its directory: the files that it leaves, and what it makes of those that it finds. */
#include "base/fs.h"
#include "log/log_dir.h"
#include "record/builder.h"
#include "tests/unit/support/fixture.h"

#include <stdlib.h>

#define MARKER "/data/.kafka_cleanshutdown"
#define RECOVERY_POINTS "/data/recovery-point-offset-checkpoint"

/* Every batch has this size, so a segment holds four. */
enum { BATCH_SIZE = 100, VALUE_SIZE = 32, SEGMENT_SIZE = 4 * BATCH_SIZE, EPOCH = 3 };

struct rig {
    struct fixture *fixture;
    struct config config;
    struct log_dir *dir;
    struct log *log;
    size_t writes;
};

static void rig_on_completion(void *context, struct process *process, const struct io_op *op,
                              struct io_result result) {
    (void)process, (void)result;
    struct rig *rig = context;
    rig->writes += op->kind == IO_WRITE;
}

static void rig_begin(struct rig *rig) {
    *rig = (struct rig){.fixture = fixture_create(1),
                        .config = {.log_dir = "/data",
                                   .topic_defaults = topic_config_default(),
                                   .klamm_open_files_max = 2,
                                   .replica_high_watermark_checkpoint_interval_ms = 5000,
                                   .log_flush_offset_checkpoint_interval_ms = FOREVER,
                                   .producer_id_expiration_check_interval_ms = FOREVER}};
    rig->config.topic_defaults.segment_bytes = SEGMENT_SIZE;
    rig->config.topic_defaults.index_interval_bytes = BATCH_SIZE;
    disk_write(rig->fixture->host, "/data/meta.properties", bytes_of_string(""));
    world_set_hooks(rig->fixture->world,
                    (struct world_hooks){.context = rig, .trace = rig_on_completion});
}

static void rig_open(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig->dir = log_dir_open(task, &rig->config);
    if (rig->dir == NULL) return;
    rig->log = log_dir_find(rig->dir, "t", 0);
    if (rig->log == NULL)
        rig->log = log_dir_create(task, rig->dir, "t", 0, (struct uuid){{[15] = 200}},
                                  &rig->config.topic_defaults);
}

static void rig_flush(struct task *task, void *rig) {
    log_flush(task, ((struct rig *)rig)->log);
}

static void rig_close(struct task *task, void *rig) {
    log_dir_close(task, ((struct rig *)rig)->dir, 42);
}

static void rig_end(struct rig *rig) {
    fixture_run(rig->fixture, rig_close, rig);
    fixture_free(rig->fixture);
}

/* One record that claims `span` offsets. */
static struct buffer *make_batch(struct rig *rig, struct batch_fields fields, int64_t timestamp,
                                 uint32_t span) {
    static const uint8_t value[VALUE_SIZE];
    struct writer writer = {.env = rig->fixture->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, fields);
    batch_builder_add(&builder, timestamp, (struct bytes){0}, BYTES_OF(value));
    assert_int_equal(batch_builder_finish(&builder).size, BATCH_SIZE);
    struct buffer *buffer = buffer_create(rig->fixture->env, BATCH_SIZE);
    memcpy(buffer->data, writer.data, BATCH_SIZE);
    store_u32(buffer->data + BATCH_LAST_OFFSET_DELTA_AT, span - 1);
    batch_seal(buffer->data, BATCH_SIZE);
    writer_free(&writer);
    return buffer;
}

static enum kafka_error offer(struct rig *rig, struct buffer *buffer, int32_t epoch) {
    struct batch batch;
    assert_int_equal(batch_parse_header(bytes_make(buffer->data, BATCH_SIZE), &batch), STATUS_OK);
    struct log_appended appended;
    enum kafka_error error = log_append_as_leader(rig->log, buffer, &batch, epoch, &appended);
    buffer_unref(buffer);
    return error;
}

/* The record at offset N has timestamp 1000 + N. */
static void append(struct rig *rig, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t timestamp = 1000 + rig->log->assigned_end;
        assert_int_equal(offer(rig, make_batch(rig, batch_fields_default(), timestamp, 1), EPOCH),
                         KAFKA_NONE);
    }
}

/* Leaves a stopped node with segments at 0, 4 and 8, and a log that ends at 10. */
static void rig_begin_with_data(struct rig *rig) {
    rig_begin(rig);
    fixture_run(rig->fixture, rig_open, rig);
    append(rig, 10);
    fixture_run(rig->fixture, rig_flush, rig);
    rig->log->high_watermark = 9;
    fixture_run(rig->fixture, rig_close, rig);
    fixture_restart(rig->fixture);
    rig->dir = NULL;
}

static struct path log_file(int64_t offset, const char *suffix) {
    return path_format("/data/t-0/%020" PRId64 "%s", offset, suffix);
}

static size_t count_files(struct rig *rig, const char *directory, const char *part) {
    struct io_listing *listing = disk_list(rig->fixture->host, directory);
    size_t count = 0;
    for (size_t i = 0; i < listing->count; i++)
        count += strstr(listing->entries[i].name, part) != NULL;
    free(listing);
    return count;
}

#define TEXT(literal)                                                                              \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

static void test_files_are_kafkas(void **state) {
    (void)state;
    static const struct {
        const char *path;
        struct bytes contents;
    } rows[] = {
        {MARKER, TEXT("{\"version\":0,\"brokerEpoch\":42}")},
        {RECOVERY_POINTS, TEXT("0\n1\nt 0 10\n")},
        {"/data/replication-offset-checkpoint", TEXT("0\n1\nt 0 9\n")},
        {"/data/log-start-offset-checkpoint", TEXT("0\n1\nt 0 0\n")},
        {"/data/t-0/partition.metadata", TEXT("version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAyA")},
        {"/data/t-0/leader-epoch-checkpoint", TEXT("0\n1\n3 0\n")},
        {"/data/t-0/00000000000000000004.index", TEXT("\0\0\0\2\0\0\0\310")},
        {"/data/t-0/00000000000000000004.timeindex",
         TEXT("\0\0\0\0\0\0\3\356\0\0\0\2\0\0\0\0\0\0\3\357\0\0\0\3")},
        {"/data/t-0/00000000000000000010.snapshot", TEXT("\0\1\x48\x67\x4b\xc7\0\0\0\0")},
    };
    struct rig rig;
    rig_begin_with_data(&rig);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (!bytes_equal(disk_read_synced(rig.fixture->host, rows[i].path), rows[i].contents))
            fail_msg("%s is not as expected", rows[i].path);

    fixture_run(rig.fixture, rig_open, &rig);
    assert_int_equal(rig.dir->previous_broker_epoch, 42);
    assert_int_equal(rig.log->high_watermark, 9);
    fixture_lose_power(rig.fixture);
    fixture_run(rig.fixture, rig_open, &rig);
    assert_int_equal(rig.dir->previous_broker_epoch, -1);
    rig_end(&rig);
}

static void test_reasons_to_roll(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int64_t bytes, age_ms, index_bytes;
        uint32_t span;
        size_t segments;
    } rows[] = {
        /* Of six batches, 10 ms apart. */
        {"none", 600, 50, MIB, 1, 1},
        {"size", 599, 50, MIB, 1, 2},
        {"age", 600, 49, MIB, 1, 2},
        {"index", 600, 50, 24, 1, 2},
        {"offsets", 600, 50, MIB, 1U << 30, 3},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig rig;
        rig_begin(&rig);
        rig.config.topic_defaults.segment_bytes = rows[i].bytes;
        rig.config.topic_defaults.segment_ms = rows[i].age_ms;
        rig.config.topic_defaults.segment_index_bytes = rows[i].index_bytes;
        fixture_run(rig.fixture, rig_open, &rig);
        for (int64_t at_ms = 0; at_ms < 60; at_ms += 10)
            offer(&rig, make_batch(&rig, batch_fields_default(), at_ms, rows[i].span), EPOCH);
        fixture_run(rig.fixture, rig_flush, &rig);
        fixture_lose_power(rig.fixture);
        fixture_run(rig.fixture, rig_open, &rig);
        size_t segments = count_files(&rig, "/data/t-0", ".log");
        if (segments != rows[i].segments || rig.log->assigned_end != 6 * (int64_t)rows[i].span)
            fail_msg("%s: %zu segments, end %" PRId64, rows[i].name, segments,
                     rig.log->assigned_end);
        rig_end(&rig);
    }
}

static void test_writes_are_grouped_and_pass_a_slow_sync(void **state) {
    (void)state;
    struct rig rig;
    rig_begin(&rig);
    rig.config.topic_defaults.segment_bytes = 1000 * BATCH_SIZE;
    fixture_run(rig.fixture, rig_open, &rig);
    disk_settings(rig.fixture->host)->sync_latency = (struct latency){2000000, 2000000};
    rig.writes = 0;
    append(&rig, 1010);
    fixture_advance(rig.fixture, 1000);
    assert_int_equal(rig.writes, 2);
    assert_int_equal(rig.log->written_end, 1010);
    assert_int_equal(rig.log->synced_end, 0);
    fixture_advance(rig.fixture, 2000);
    assert_int_equal(rig.log->synced_end, 1000);
    rig_end(&rig);
}

static void rig_check_gap(struct task *task, void *argument) {
    struct rig *rig = argument;
    static const struct { int64_t offset, found; } rows[] = {{1, 1}, {2, 8}, {5, 8}, {3, 8}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct log_read read = {rows[i].offset, 10, SEGMENT_SIZE, true};
        uint8_t base[sizeof(int64_t)];
        assert_int_equal(log_read(task, rig->log, &read), STATUS_OK);
        assert_non_null(read.range);
        fs_read(task, read.range->file, read.range->position, base, sizeof base);
        assert_int_equal(load_u64(base), rows[i].found);
        file_range_release(read.range);
    }
    struct log_found found;
    assert_int_equal(log_find_timestamp(task, rig->log, 1002, 10, &found), STATUS_OK);
    assert_int_equal(found.offset, 8);
}

/* Its cleaner has left offsets 0 and 1 in a file that it did not get to rename, and an empty
 * segment at 4. A split of the segment at 8 was not committed. */
static void test_segments_that_kafka_compacted(void **state) {
    (void)state;
    for (int replays = 0; replays < 2; replays++) {
        struct rig rig;
        rig_begin_with_data(&rig);
        struct host *host = rig.fixture->host;
        uint8_t kept[2 * BATCH_SIZE];
        memcpy(kept, disk_read(host, log_file(0, ".log").text).data, sizeof kept);
        disk_write(host, log_file(0, ".log.swap").text, BYTES_OF(kept));
        disk_write(host, log_file(0, ".index.swap").text, bytes_of_string(""));
        disk_write(host, log_file(4, ".log").text, bytes_of_string(""));
        disk_write(host, log_file(4, ".index").text, bytes_of_string(""));
        disk_write(host, log_file(4, ".timeindex").text, bytes_of_string(""));
        disk_write(host, log_file(8, ".log.cleaned").text, bytes_of_string("part"));
        disk_write(host, log_file(9, ".log.swap").text, bytes_of_string("part"));
        disk_write(host, "/data/cleaner-offset-checkpoint", bytes_of_string("0\n1\nt 0 8\n"));
        if (replays) disk_remove(host, RECOVERY_POINTS);

        fixture_run(rig.fixture, rig_open, &rig);
        assert_int_equal(rig.log->assigned_end, 10);
        assert_int_equal(count_files(&rig, "/data/t-0", ".swap"), 0);
        assert_int_equal(count_files(&rig, "/data/t-0", ".cleaned"), 0);
        fixture_run(rig.fixture, rig_check_gap, &rig);
        rig_end(&rig);
    }
}

static void test_raised_base_offset_is_no_gap(void **state) {
    (void)state;
    struct rig rig;
    rig_begin_with_data(&rig);
    uint8_t segment[2 * BATCH_SIZE];
    memcpy(segment, disk_read(rig.fixture->host, log_file(8, ".log").text).data, sizeof segment);
    store_u64(segment, 72);
    disk_write(rig.fixture->host, log_file(8, ".log").text, BYTES_OF(segment));
    fixture_run(rig.fixture, rig_open, &rig);
    assert_true(fixture_logged(rig.fixture, "at byte 0 (offset 8), inside synced data"));
    assert_true(rig.log->is_unrecovered);
    rig_end(&rig);
}

static void test_refused_batches_change_nothing(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int64_t offset;
        int32_t epoch;
        size_t size, flip;
        enum status status;
    } rows[] = {
        {"partial", 10, EPOCH, BATCH_SIZE - 1, 0, STATUS_OK},
        {"later epoch", 10, EPOCH + 1, BATCH_SIZE, 0, STATUS_OK},
        {"earlier epoch", 10, EPOCH - 1, BATCH_SIZE, 0, STATUS_MALFORMED},
        {"gap too wide for a segment", INT32_MAX + 11LL, EPOCH, BATCH_SIZE, 0, STATUS_MALFORMED},
        {"overlap", 9, EPOCH, BATCH_SIZE, 0, STATUS_MALFORMED},
        {"checksum", 10, EPOCH, BATCH_SIZE, 80, STATUS_MALFORMED},
        {"magic", 10, EPOCH, BATCH_SIZE, BATCH_MAGIC_AT, STATUS_MALFORMED},
    };
    struct rig rig;
    rig_begin_with_data(&rig);
    fixture_run(rig.fixture, rig_open, &rig);
    struct batch_fields fields = batch_fields_default();
    assert_int_equal(offer(&rig, make_batch(&rig, fields, 0, 1), EPOCH - 1),
                     KAFKA_NOT_LEADER_OR_FOLLOWER);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        fields.base_offset = rows[i].offset;
        fields.leader_epoch = rows[i].epoch;
        struct buffer *buffer = make_batch(&rig, fields, 0, 1);
        buffer->data[rows[i].flip] ^= rows[i].flip > 0;
        enum status status =
            log_append_as_follower(rig.log, buffer, bytes_make(buffer->data, rows[i].size), EPOCH);
        if (status != rows[i].status) fail_msg("%s: %s", rows[i].name, status_text(status));
        buffer_unref(buffer);
    }
    fields.attributes = BATCH_TRANSACTIONAL;
    assert_int_equal(offer(&rig, make_batch(&rig, fields, 0, 1), EPOCH), KAFKA_INVALID_TXN_STATE);
    rig.config.topic_defaults.segment_bytes = BATCH_SIZE - 1;
    log_set_config(rig.log, &rig.config.topic_defaults);
    assert_int_equal(offer(&rig, make_batch(&rig, batch_fields_default(), 0, 1), EPOCH),
                     KAFKA_RECORD_LIST_TOO_LARGE);
    assert_int_equal(rig.log->assigned_end, 10);
    rig_end(&rig);
}

enum harm { FLIP, SHORTEN, REMOVE };

static void harm_file(struct rig *rig, const char *path, enum harm harm, size_t at) {
    uint8_t copy[SEGMENT_SIZE] = {0};
    struct bytes old = disk_read(rig->fixture->host, path);
    assert_true(at < old.size && old.size <= sizeof copy);
    memcpy(copy, old.data, old.size);
    copy[at] ^= 1;
    disk_write(rig->fixture->host, path, bytes_make(copy, harm == SHORTEN ? at : old.size));
    if (harm == REMOVE) disk_remove(rig->fixture->host, path);
}

static void read_everything(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig_open(task, rig);
    for (int64_t offset = 0; rig->dir != NULL && offset < rig->log->written_end; offset++) {
        struct log_read read = {.offset = offset, .end_offset = INT64_MAX, .at_least_one = true};
        struct log_found found;
        if (log_read(task, rig->log, &read) != STATUS_OK) return;
        assert_int_equal(read.range->position, offset % 4 * BATCH_SIZE);
        file_range_release(read.range);
        if (log_find_timestamp(task, rig->log, 1000 + offset, INT64_MAX, &found) != STATUS_OK)
            return;
        assert_int_equal(found.offset, offset);
        assert_int_equal(log_epoch_at(rig->log, offset), EPOCH);
    }
}

/* The same harm is a torn write above the recovery point, and damage below it. */
static void test_harm_to_segments(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int64_t segment;
        enum harm harm;
        size_t at;
        int64_t end;
    } rows[] = {
        {"last record", 8, FLIP, 190, 9},           {"short tail", 8, SHORTEN, 130, 9},
        {"whole batch gone", 8, SHORTEN, 100, 9},   {"last file gone", 8, REMOVE, 0, 8},
        {"base offset", 4, FLIP, 107, 5},           {"earlier record", 4, FLIP, 290, 6},
        {"earlier file short", 4, SHORTEN, 300, 7}, {"earlier file empty", 4, SHORTEN, 0, 4},
        {"earlier file gone", 4, REMOVE, 0, 4},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig rig;
        rig_begin_with_data(&rig);
        struct host *host = rig.fixture->host;
        struct path path = log_file(rows[i].segment, ".log");
        harm_file(&rig, path.text, rows[i].harm, rows[i].at);
        disk_remove(host, MARKER);
        uint32_t crc = crc32c(disk_read(host, path.text));
        size_t files = count_files(&rig, "/data/t-0", "");

        fixture_run(rig.fixture, read_everything, &rig);
        if (!rig.log->is_damaged || !fixture_logged(rig.fixture, "inside synced data"))
            fail_msg("%s went unnoticed", rows[i].name);
        assert_int_equal(crc32c(disk_read(host, path.text)), crc);
        /* Harm to a sealed segment is found by the first read, after a normal recovery. */
        if (rig.log->is_unrecovered) assert_int_equal(count_files(&rig, "/data/t-0", ""), files);

        fixture_crash(rig.fixture);
        disk_remove(host, RECOVERY_POINTS);
        fixture_run(rig.fixture, read_everything, &rig);
        if (rig.log->assigned_end != rows[i].end || rig.log->high_watermark != MIN(9, rows[i].end))
            fail_msg("%s: the log ends at %" PRId64, rows[i].name, rig.log->assigned_end);
        rig_end(&rig);
    }
}

static void test_other_files_are_rebuilt(void **state) {
    (void)state;
    static const char *const paths[] = {
        "/data/t-0/00000000000000000004.index",     "/data/t-0/00000000000000000004.timeindex",
        "/data/t-0/00000000000000000008.timeindex", "/data/t-0/00000000000000000010.snapshot",
        "/data/t-0/leader-epoch-checkpoint",        RECOVERY_POINTS,
    };
    for (size_t i = 0; i < COUNT_OF(paths) * 3; i++) {
        struct rig rig;
        rig_begin_with_data(&rig);
        const char *path = paths[i / 3];
        struct bytes sound = disk_read(rig.fixture->host, path);
        uint32_t crc = crc32c(sound);
        harm_file(&rig, path, (enum harm)(i % 3), sound.size - 1);
        fixture_run(rig.fixture, read_everything, &rig);
        assert_int_equal(rig.log->assigned_end, 10);
        fixture_run(rig.fixture, rig_close, &rig);

        struct bytes rebuilt = disk_read(rig.fixture->host, path);
        if (rebuilt.data == NULL || crc32c(rebuilt) != crc)
            fail_msg("%s was not rebuilt after harm %zu", path, i % 3);
        fixture_free(rig.fixture);
    }
}

static void read_in_order(struct task *task, void *argument) {
    struct rig *rig = argument;
    size_t handles = process_usage(rig->fixture->process).handles;
    for (int64_t offset = 0; offset < rig->log->written_end; offset += 2) {
        struct log_read read = {offset, INT64_MAX, 2 * BATCH_SIZE + 50};
        assert_int_equal(log_read(task, rig->log, &read), STATUS_OK);
        assert_int_equal(read.range->size, 2 * BATCH_SIZE);
        assert_int_equal(read.more, offset + 2 < rig->log->written_end);
        file_range_release(read.range);
        assert_true(process_usage(rig->fixture->process).handles <= handles + 2);
    }
}

static void test_tail_needs_no_read_and_old_files_are_closed(void **state) {
    (void)state;
    struct rig rig;
    rig_begin(&rig);
    fixture_run(rig.fixture, rig_open, &rig);
    append(&rig, 100);
    fixture_advance(rig.fixture, 4000);
    assert_true(process_usage(rig.fixture->process).handles <= 3);

    struct log_read read = {.offset = 97, .end_offset = 99, .size_max = MIB};
    assert_true(log_read_recent(rig.log, &read));
    assert_int_equal(read.range->position, BATCH_SIZE);
    assert_int_equal(read.range->size, 2 * BATCH_SIZE);
    fixture_run(rig.fixture, read_in_order, &rig);
    fixture_run(rig.fixture, rig_close, &rig);
    assert_false(read.range->revoked);
    file_range_release(read.range);
    fixture_free(rig.fixture);
}

static void truncate_under_ranges(struct task *task, void *argument) {
    struct rig *rig = argument;
    struct log_read reads[] = {{4, 5, MIB}, {4, 8, MIB}, {8, 10, MIB}};
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        assert_int_equal(log_read(task, rig->log, &reads[i]), STATUS_OK);
    log_truncate(task, rig->log, 5);
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        assert_int_equal(reads[i].range->revoked, i > 0);
        file_range_release(reads[i].range);
    }
}

static void test_truncation_revokes_ranges_and_lowers_checkpoints(void **state) {
    (void)state;
    struct rig rig;
    rig_begin_with_data(&rig);
    fixture_run(rig.fixture, rig_open, &rig);
    fixture_run(rig.fixture, truncate_under_ranges, &rig);
    append(&rig, 3);
    fixture_run(rig.fixture, rig_flush, &rig);
    fixture_lose_power(rig.fixture);
    fixture_run(rig.fixture, rig_open, &rig);
    assert_int_equal(rig.log->assigned_end, 8);
    assert_int_equal(rig.log->high_watermark, 5);
    rig_end(&rig);
}

static void retire_twice(struct task *task, void *argument) {
    struct rig *rig = argument;
    log_dir_set_aside(task, rig->dir, rig->log);
    assert_null(log_dir_find(rig->dir, "t", 0));
    char topic[250] = {0};
    memset(topic, 'x', sizeof topic - 1);
    struct log *log =
        log_dir_create(task, rig->dir, topic, 0, (struct uuid){{1}}, &rig->config.topic_defaults);
    log_dir_delete(task, rig->dir, log);
}

static void test_deleted_and_stray_directories(void **state) {
    (void)state;
    struct rig rig;
    rig_begin_with_data(&rig);
    fixture_run(rig.fixture, rig_open, &rig);
    fixture_run(rig.fixture, retire_twice, &rig);
    fixture_lose_power(rig.fixture);
    assert_int_equal(count_files(&rig, "/data", "-delete"), 1);
    disk_write(rig.fixture->host, "/data/lost+found/x", bytes_of_string(""));
    disk_write(rig.fixture->host, "/data/unborn-1/partition.metadata.tmp", bytes_of_string(""));

    fixture_run(rig.fixture, rig_open, &rig);
    fixture_advance(rig.fixture, 1000);
    assert_int_equal(rig.dir->logs.count, 1);
    assert_int_equal(rig.log->assigned_end, 0);
    assert_int_equal(count_files(&rig, "/data", "-delete"), 0);
    assert_int_equal(count_files(&rig, "/data", "unborn"), 0);
    assert_int_equal(count_files(&rig, "/data", "-stray"), 1);
    rig_end(&rig);
}

static void test_lost_partition_makes_a_clean_stop_unclean(void **state) {
    (void)state;
    static const char *const paths[] = {"/data/t-0", "/data/t-0/partition.metadata"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct rig rig;
        rig_begin_with_data(&rig);
        assert_true(disk_remove(rig.fixture->host, paths[i]));
        fixture_run(rig.fixture, rig_open, &rig);
        assert_int_equal(rig.dir->previous_broker_epoch, -1);
        rig_end(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_are_kafkas),
        cmocka_unit_test(test_reasons_to_roll),
        cmocka_unit_test(test_writes_are_grouped_and_pass_a_slow_sync),
        cmocka_unit_test(test_segments_that_kafka_compacted),
        cmocka_unit_test(test_raised_base_offset_is_no_gap),
        cmocka_unit_test(test_refused_batches_change_nothing),
        cmocka_unit_test(test_harm_to_segments),
        cmocka_unit_test(test_other_files_are_rebuilt),
        cmocka_unit_test(test_tail_needs_no_read_and_old_files_are_closed),
        cmocka_unit_test(test_truncation_revokes_ranges_and_lowers_checkpoints),
        cmocka_unit_test(test_deleted_and_stray_directories),
        cmocka_unit_test(test_lost_partition_makes_a_clean_stop_unclean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
