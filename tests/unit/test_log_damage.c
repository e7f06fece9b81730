/* Holes in a log: where they are found, what reads make of them, and which patches fit. */
#include "base/fs.h"
#include "log/damage.h"
#include "log/log_dir.h"
#include "record/builder.h"
#include "tests/unit/support/fixture.h"

/* Segments start at 0, 4 and 8, and epoch 3 gives way to 5 at offset 6. */
enum {
    BATCH_SIZE = 100,
    VALUE_SIZE = 32,
    SEGMENT_SIZE = 4 * BATCH_SIZE,
    END = 11,
    EPOCH_CHANGE = 6,
};

struct rig {
    struct fixture *fixture;
    struct config config;
    struct log_dir *dir;
    struct log *log;
    uint8_t sound[END * BATCH_SIZE]; /* All its batches. */

    struct donor donor;
    uint8_t theirs[END * BATCH_SIZE];
    int64_t their_start, their_end;
    int64_t refused_from, refused_end; /* What the latest reading could not have. */
    bool is_whole;
};

static struct path log_file(int64_t offset, const char *suffix) {
    return path_format("/data/t-0/%020" PRId64 "%s", offset / 4 * 4, suffix);
}

/* Sends two batches at a time. */
static enum status rig_donate(struct task *task, struct donor *donor, int64_t offset,
                              struct donation *donation) {
    struct rig *rig = CONTAINER_OF(donor, struct rig, donor);
    task_yield(task);
    donation->start_offset = rig->their_start;
    if (offset < rig->their_start || offset > rig->their_end) return STATUS_NOT_FOUND;
    size_t count = (size_t)MIN(2, rig->their_end - offset);
    donation->batches = bytes_make(rig->theirs + offset * BATCH_SIZE, count * BATCH_SIZE);
    return STATUS_OK;
}

static void rig_open(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig->dir = log_dir_open(task, &rig->config);
    rig->log = log_dir_find(rig->dir, "t", 0);
    if (rig->log == NULL)
        rig->log = log_dir_create(task, rig->dir, "t", 0, (struct uuid){{[15] = 200}},
                                  &rig->config.topic_defaults);
    log_set_config(rig->log, &rig->config.topic_defaults);
}

static void rig_close(struct task *task, void *rig) {
    log_dir_close(task, ((struct rig *)rig)->dir, 42);
}

static void make_batch(struct env *env, uint8_t *data, int64_t offset, uint8_t fill) {
    uint8_t value[VALUE_SIZE];
    memset(value, fill, sizeof value);
    struct writer writer = {.env = env};
    struct batch_builder builder;
    struct batch_fields fields = batch_fields_default();
    fields.base_offset = offset;
    fields.leader_epoch = offset < EPOCH_CHANGE ? 3 : 5;
    batch_builder_begin(&builder, &writer, fields);
    batch_builder_add(&builder, 1000 + offset, (struct bytes){0}, BYTES_OF(value));
    assert_int_equal(batch_builder_finish(&builder).size, BATCH_SIZE);
    memcpy(data, writer.data, BATCH_SIZE);
    writer_free(&writer);
}

static void rig_fill(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig_open(task, rig);
    for (int64_t offset = 0; offset < END; offset++)
        make_batch(task->env, rig->sound + offset * BATCH_SIZE, offset, 'a');
    struct buffer *buffer = buffer_create(task->env, sizeof rig->sound);
    memcpy(buffer->data, rig->sound, sizeof rig->sound);
    assert_int_equal(
        log_append_as_follower(rig->log, buffer, bytes_make(buffer->data, sizeof rig->sound), 5),
        STATUS_OK);
    buffer_unref(buffer);
    log_flush(task, rig->log);
    rig->log->high_watermark = END;
    task_sleep(task, 1500); /* For a checkpoint. */
}

/* Leaves a node that has stopped cleanly, or crashed, and a donor with the same batches. */
static void rig_begin(struct rig *rig, bool is_clean) {
    *rig = (struct rig){.fixture = fixture_create(1),
                        .config = {.log_dir = "/data",
                                   .topic_defaults = topic_config_default(),
                                   .klamm_open_files_max = 2,
                                   .replica_high_watermark_checkpoint_interval_ms = 1000,
                                   .log_flush_offset_checkpoint_interval_ms = FOREVER,
                                   .producer_id_expiration_check_interval_ms = FOREVER},
                        .donor.fetch = rig_donate,
                        .their_end = END};
    rig->config.topic_defaults.segment_bytes = SEGMENT_SIZE;
    rig->config.topic_defaults.index_interval_bytes = BATCH_SIZE;
    disk_write(rig->fixture->host, "/data/meta.properties", bytes_of_string(""));
    fixture_run(rig->fixture, rig_fill, rig);
    memcpy(rig->theirs, rig->sound, sizeof rig->sound);
    if (is_clean) fixture_run(rig->fixture, rig_close, rig);
    fixture_crash(rig->fixture);
}

static void rig_end(struct rig *rig) {
    fixture_run(rig->fixture, rig_close, rig);
    fixture_free(rig->fixture);
}

static void flip(struct rig *rig, const char *path, size_t position, uint8_t mask) {
    uint8_t byte = disk_read(rig->fixture->host, path).data[position] ^ mask;
    disk_spoil(rig->fixture->host, path, position, BYTES_OF(byte));
}

static void flip_batch(struct rig *rig, int64_t offset, size_t at, uint8_t mask) {
    flip(rig, log_file(offset, ".log").text, (size_t)offset % 4 * BATCH_SIZE + at, mask);
}

/* Reads as much as it can from every offset, and checks each byte that it is given. */
static void rig_read(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig->refused_from = rig->refused_end = -1;
    for (int64_t offset = rig->log->start_offset; offset < rig->log->written_end; offset++) {
        struct log_read read = {offset, END, MIB, true};
        enum status status = log_read(task, rig->log, &read);
        if (status == STATUS_MALFORMED && rig->refused_from < 0) rig->refused_from = offset;
        if (status == STATUS_MALFORMED) rig->refused_end = offset + 1;
        if (status == STATUS_MALFORMED) continue;
        uint8_t data[SEGMENT_SIZE];
        assert_non_null(read.range);
        assert_int_equal(
            fs_read(task, read.range->file, read.range->position, data, read.range->size),
            STATUS_OK);
        assert_memory_equal(data, rig->sound + offset * BATCH_SIZE, read.range->size);
        file_range_release(read.range);
    }
}

static void rig_patch(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig->is_whole = log_patch(task, rig->log, &rig->donor);
}

static void rig_find_damage(struct task *task, void *rig) {
    rig_open(task, rig);
    rig_read(task, rig);
}

static bool rig_files_are_sound(struct rig *rig) {
    for (int64_t base = 0; base < END; base += 4)
        if (!bytes_equal(disk_read_synced(rig->fixture->host, log_file(base, ".log").text),
                         bytes_make(rig->sound + base * BATCH_SIZE,
                                    (size_t)MIN(4, END - base) * BATCH_SIZE)))
            return false;
    return true;
}

static void rig_check_repair(struct rig *rig, const char *name, int64_t from, int64_t end) {
    fixture_run(rig->fixture, rig_find_damage, rig);
    if (rig->refused_from != from || rig->refused_end != end || !rig->log->is_damaged)
        fail_msg("%s: the hole is [%" PRId64 ", %" PRId64 ")", name, rig->refused_from,
                 rig->refused_end);
    fixture_run(rig->fixture, rig_patch, rig);
    fixture_run(rig->fixture, rig_read, rig);
    if (!rig->is_whole || rig->refused_from >= 0 || rig->log->assigned_end != END ||
        !rig_files_are_sound(rig))
        fail_msg("%s was not repaired", name);
}

/* Every byte that the CRC leaves out and some that it covers, in batches at each kind of place. */
static void test_a_flipped_bit_costs_one_batch(void **state) {
    (void)state;
    static const int64_t offsets[] = {0, 3, 5, 6, 9, 10};
    static const size_t places[] = {0, 6, 7, 8, 10, 11, 12, 15, 16, 20, 26, 60, 99};
    for (size_t i = 0; i < COUNT_OF(offsets) * COUNT_OF(places) * 4; i++) {
        int64_t offset = offsets[i / 4 / COUNT_OF(places)];
        size_t at = places[i / 4 % COUNT_OF(places)];
        uint8_t mask = i & 2 ? 4 : 1;
        struct rig rig;
        rig_begin(&rig, i & 1);
        flip_batch(&rig, offset, at, mask);
        struct path name = path_format("bit %d of byte %zu of batch %" PRId64 " after a %s", mask,
                                       at, offset, i & 1 ? "clean stop" : "crash");
        rig_check_repair(&rig, name.text, offset, offset + 1);
        rig_end(&rig);
    }
}

static void test_short_and_missing_files(void **state) {
    (void)state;
    static const struct {
        int64_t segment, size; /* -1 removes the file. */
        int64_t from, end;
    } rows[] = {{0, -1, 0, 4},  {4, -1, 4, 8},  {8, -1, 8, END},  {4, 0, 4, 8},
                {4, 250, 6, 8}, {4, 300, 7, 8}, {8, 130, 9, END}, {8, 200, 10, END}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig rig;
        rig_begin(&rig, true);
        struct path path = log_file(rows[i].segment, ".log");
        disk_write(
            rig.fixture->host, path.text,
            bytes_make(rig.sound + rows[i].segment * BATCH_SIZE, (size_t)MAX(rows[i].size, 0)));
        if (rows[i].size < 0) disk_remove(rig.fixture->host, path.text);
        rig_check_repair(&rig, path_format("row %zu", i).text, rows[i].from, rows[i].end);
        rig_end(&rig);
    }
}

/* With no word on the epochs, a fall shows only that one of two batches is wrong. */
static void test_an_epoch_that_falls_costs_two_batches(void **state) {
    (void)state;
    struct rig rig;
    rig_begin(&rig, false);
    disk_remove(rig.fixture->host, "/data/t-0/leader-epoch-checkpoint");
    flip_batch(&rig, 8, BATCH_LEADER_EPOCH_AT + 3, 8);
    rig_check_repair(&rig, "a raised epoch", 8, 10);
    rig_end(&rig);
}

/* Whole batches from elsewhere, with checksums and epochs that fit, amid the damage. */
static void test_misdirected_batches_are_not_served(void **state) {
    (void)state;
    struct rig rig;
    rig_begin(&rig, true);
    uint8_t block[2 * BATCH_SIZE] = {0};
    make_batch(rig.fixture->env, block + 30, 2, 'z');
    disk_spoil(rig.fixture->host, log_file(0, ".log").text, 50, BYTES_OF(block));
    rig_check_repair(&rig, "a misdirected block", 0, 3);
    rig_end(&rig);
}

static void test_patches_that_do_not_fit_change_nothing(void **state) {
    (void)state;
    enum flaw { OTHER_EPOCH, ENDS_BEFORE, BAD_CRC, COMPACTED, STARTS_AFTER };
    for (enum flaw flaw = OTHER_EPOCH; flaw <= STARTS_AFTER; flaw++) {
        struct rig rig;
        rig_begin(&rig, true);
        uint8_t *theirs = rig.theirs + 5 * BATCH_SIZE;
        if (flaw == OTHER_EPOCH) batch_stamp(theirs, 5, 4);
        if (flaw == ENDS_BEFORE) rig.their_end = 5;
        if (flaw == BAD_CRC) theirs[80] ^= 1;
        if (flaw == STARTS_AFTER) rig.their_start = 7;
        if (flaw == COMPACTED) store_u32(theirs + BATCH_RECORD_COUNT_AT, 0);
        if (flaw == COMPACTED) batch_seal(theirs, BATCH_SIZE);
        flip_batch(&rig, 5, 70, 1);
        uint32_t crc = crc32c(disk_read(rig.fixture->host, log_file(5, ".log").text));
        fixture_run(rig.fixture, rig_find_damage, &rig);
        fixture_run(rig.fixture, rig_patch, &rig);
        assert_false(rig.is_whole);
        assert_int_equal(rig.donor.is_unfit, flaw != BAD_CRC);
        assert_int_equal(rig.donor.has_diverged, flaw == OTHER_EPOCH || flaw == ENDS_BEFORE);
        assert_int_equal(rig.donor.start_offset, flaw == STARTS_AFTER ? 7 : -1);
        assert_int_equal(crc32c(disk_read(rig.fixture->host, log_file(5, ".log").text)), crc);
        rig_end(&rig);
    }
}

static void rig_give_up_head(struct task *task, void *argument) {
    struct rig *rig = argument;
    log_give_up_before(task, rig->log, rig->their_start);
    rig_patch(task, rig);
}

static void test_deleted_offsets_get_a_filler(void **state) {
    (void)state;
    for (int is_clean = 0; is_clean < 2; is_clean++) {
        struct rig rig;
        rig_begin(&rig, is_clean);
        flip_batch(&rig, 8, 70, 1);
        flip_batch(&rig, 9, 70, 1);
        rig.their_start = 9;
        fixture_run(rig.fixture, rig_find_damage, &rig);
        fixture_run(rig.fixture, rig_give_up_head, &rig);
        assert_true(rig.is_whole);
        fixture_lose_power(rig.fixture);
        fixture_run(rig.fixture, rig_find_damage, &rig);
        assert_int_equal(rig.log->start_offset, 9);
        assert_false(rig.log->is_damaged);
        rig_end(&rig);
    }
}

static void rig_give_up_tail(struct task *task, void *rig) {
    log_give_up_from_hole(task, ((struct rig *)rig)->log);
}

static void test_giving_up_cuts_at_the_hole(void **state) {
    (void)state;
    static const int64_t offsets[] = {4, 5, 8, 9};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        struct rig rig;
        rig_begin(&rig, false);
        flip_batch(&rig, offsets[i], 70, 1);
        if (offsets[i] == 4) disk_remove(rig.fixture->host, log_file(4, ".log").text);
        fixture_run(rig.fixture, rig_find_damage, &rig);
        fixture_run(rig.fixture, rig_give_up_tail, &rig);
        for (int start = 0; start < 2; start++) {
            assert_int_equal(rig.log->assigned_end, offsets[i]);
            assert_false(rig.log->is_damaged);
            fixture_lose_power(rig.fixture);
            fixture_run(rig.fixture, rig_open, &rig);
        }
        rig_end(&rig);
    }
}

static void test_power_loss_at_every_step_of_a_patch(void **state) {
    (void)state;
    bool has_finished = false;
    for (uint64_t events = 1; !has_finished; events++) {
        struct rig rig;
        rig_begin(&rig, false);
        disk_remove(rig.fixture->host, log_file(4, ".log").text);
        flip_batch(&rig, 9, 70, 1);
        fixture_run(rig.fixture, rig_find_damage, &rig);
        has_finished = fixture_try(rig.fixture, rig_patch, &rig, events);
        fixture_lose_power(rig.fixture);
        fixture_run(rig.fixture, rig_find_damage, &rig);
        assert_true(!has_finished || rig.refused_from < 0);
        fixture_run(rig.fixture, rig_patch, &rig);
        assert_true(rig.is_whole && rig_files_are_sound(&rig));
        rig_end(&rig);
    }
}

static void rig_give_up_all(struct task *task, void *rig) {
    log_give_up_all(task, ((struct rig *)rig)->log, 0);
}

/* Once the recovery point is lowered, nothing would tell that this epoch is wrong. */
static void test_power_loss_while_giving_up_leaves_no_damage_believed(void **state) {
    (void)state;
    task_fn *const ways[] = {rig_give_up_tail, rig_give_up_all};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        bool has_finished = false;
        for (uint64_t events = 1; !has_finished; events++) {
            struct rig rig;
            rig_begin(&rig, true);
            flip_batch(&rig, 5, BATCH_LEADER_EPOCH_AT + 3, 4);
            fixture_run(rig.fixture, rig_find_damage, &rig);
            has_finished = fixture_try(rig.fixture, ways[i], &rig, events);
            fixture_lose_power(rig.fixture);
            fixture_run(rig.fixture, rig_find_damage, &rig);
            rig_end(&rig);
        }
    }
}

static void rig_start_upkeep(struct task *task, void *argument) {
    struct rig *rig = argument;
    rig_find_damage(task, rig);
    log_dir_start_upkeep(rig->dir);
}

/* The damage comes while the log is open, after every batch has been checked once. */
static void test_the_scrubber_keeps_its_interval_and_pace(void **state) {
    (void)state;
    static const struct {
        int64_t interval_ms, bytes_per_second, unnoticed_ms, noticed_ms;
    } rows[] = {{5000, 0, 9900, 10100}, {5000, 100, 18500, 19500}, {0, 0, 100000, 0}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig rig;
        rig_begin(&rig, true);
        rig.config.topic_defaults.retention_ms = -1;
        rig.config.log_retention_check_interval_ms = FOREVER;
        rig.config.klamm_scrub_interval_ms = rows[i].interval_ms;
        rig.config.klamm_scrub_bytes_per_second = rows[i].bytes_per_second;
        fixture_run(rig.fixture, rig_start_upkeep, &rig);
        struct path index = log_file(4, ".index");
        uint32_t crc = crc32c(disk_read(rig.fixture->host, index.text));
        flip(&rig, index.text, 7, 4);
        flip_batch(&rig, 9, BATCH_LEADER_EPOCH_AT + 3, 2);
        fixture_advance(rig.fixture, rows[i].unnoticed_ms);
        assert_false(rig.log->is_damaged);
        fixture_advance(rig.fixture, MAX(rows[i].noticed_ms - rows[i].unnoticed_ms, 0));
        assert_int_equal(rig.log->is_damaged, rows[i].interval_ms > 0);
        assert_int_equal(crc32c(disk_read(rig.fixture->host, index.text)) == crc,
                         rows[i].interval_ms > 0);
        if (rig.log->is_damaged) fixture_run(rig.fixture, rig_read, &rig);
        rig_end(&rig);
    }
}

static void test_any_bit_of_a_small_file_is_mended(void **state) {
    (void)state;
    static const char *const paths[] = {"/data/log-start-offset-checkpoint",
                                        "/data/t-0/leader-epoch-checkpoint",
                                        "/data/t-0/partition.metadata"};
    struct rig rig;
    rig_begin(&rig, true);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct bytes sound = disk_read(rig.fixture->host, paths[i]);
        uint32_t crc = crc32c(sound);
        for (size_t bit = 0; bit < sound.size * 8; bit++) {
            flip(&rig, paths[i], bit / 8, (uint8_t)(1U << bit % 8));
            fixture_run(rig.fixture, rig_open, &rig);
            assert_int_equal(crc32c(disk_read_synced(rig.fixture->host, paths[i])), crc);
            assert_int_equal(rig.log->start_offset, 0);
            assert_int_equal(log_epoch_end(rig.log, 3).end_offset, EPOCH_CHANGE);
            fixture_run(rig.fixture, rig_close, &rig);
        }
    }

    /* What Kafka or an operator has written stands. */
    disk_write(rig.fixture->host, paths[0], bytes_of_string("0\n1\nt 0 3\n"));
    fixture_run(rig.fixture, rig_open, &rig);
    assert_int_equal(rig.log->start_offset, 3);
    rig_end(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_flipped_bit_costs_one_batch),
        cmocka_unit_test(test_short_and_missing_files),
        cmocka_unit_test(test_an_epoch_that_falls_costs_two_batches),
        cmocka_unit_test(test_misdirected_batches_are_not_served),
        cmocka_unit_test(test_patches_that_do_not_fit_change_nothing),
        cmocka_unit_test(test_deleted_offsets_get_a_filler),
        cmocka_unit_test(test_giving_up_cuts_at_the_hole),
        cmocka_unit_test(test_power_loss_at_every_step_of_a_patch),
        cmocka_unit_test(test_power_loss_while_giving_up_leaves_no_damage_believed),
        cmocka_unit_test(test_the_scrubber_keeps_its_interval_and_pace),
        cmocka_unit_test(test_any_bit_of_a_small_file_is_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
