/* Drives a keyed log while retention and the cleaner work on it, with crashes, power losses and
 * disk errors, and compares it with a list of all that was ever appended.
 * KLAMM_LOG_SEEDS=A..B runs other seeds than the usual ones. */
#include "base/fs.h"
#include "log/log_dir.h"
#include "record/builder.h"
#include "record/compression.h"
#include "tests/unit/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#define DIRECTORY "/data/t-0"

enum {
    SEEDS = 60,
    LIVES = 10,
    STEPS_MAX = 50,
    SLOTS_MAX = 8192,
    RECORDS_MAX = 4,
    KEYS = 24,
    PRODUCERS = 2,
    REMEMBERED = 5,
    HORIZON_MS = 150,
    EVENTS_PLENTY = 1000 * 1000,
};

/* One offset. */
struct slot {
    struct batch_fields fields; /* Of its batch. */
    int32_t record_count;
    uint8_t key;
    bool is_tombstone;
    int64_t timestamp;
    bool is_present; /* At the latest reading. */
};

struct model {
    struct fixture *fixture;
    struct rng rng;
    struct config config;
    bool forgets; /* It ends by losing its snapshots. */
    char failure[256];
    uint64_t losses; /* The disk's, when this life began. */

    struct log_dir *dir;
    struct log *log;
    struct task_group readers;
    struct env_scratch codecs;

    struct slot slots[SLOTS_MAX];
    int64_t end, committed_end;
    int32_t epoch;
    int64_t synced_min, start_min, deletion_asked;
};

/* A failure ends the process rather than the test, so that a test can also demand one. */
static void expect_at(struct task *task, struct model *model, bool holds, const char *what,
                      int line) {
    struct process *process = model->fixture->process;
    if (process_is_running(process) && holds) return;
    /* A failed sync drops its pages a moment before the log hears of it. */
    if (process_is_running(process) && disk_losses(model->fixture->host) == model->losses)
        snprintf(model->failure, sizeof model->failure, "line %d: %s", line, what);
    if (process_is_running(process)) process_crash(process);
    task_yield(task);
    abort();
}
#define EXPECT(condition) expect_at(task, model, condition, #condition, __LINE__)

static int64_t pick(struct model *model, int64_t low, int64_t high) {
    return rng_between(&model->rng, low, high);
}

static bool one_in(struct model *model, uint64_t count) {
    return rng_below(&model->rng, count) == 0;
}

/* Appending */

static enum kafka_error offer(struct model *model, int64_t offset, enum codec codec,
                              struct log_appended *appended) {
    struct writer writer = {.env = model->fixture->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, model->slots[offset].fields);
    for (int64_t at = offset; at < offset + model->slots[offset].record_count; at++) {
        const struct slot *slot = &model->slots[at];
        batch_builder_add(&builder, slot->timestamp, BYTES_OF(slot->key),
                          slot->is_tombstone ? (struct bytes){0} : BYTES_OF(at));
    }
    struct batch batch = batch_builder_finish_compressed(&builder, codec, &model->codecs.scratch);
    struct buffer *buffer = buffer_create(writer.env, batch.size);
    batch.bytes.data = memcpy(buffer->data, writer.data, batch.size);
    enum kafka_error error =
        log_append_as_leader(model->log, buffer, &batch, model->epoch, appended);
    buffer_unref(buffer);
    writer_free(&writer);
    return error;
}

/* Where the producer's last batch below `end` starts, or -1. */
static int64_t model_previous(const struct model *model, int64_t producer_id, int64_t end) {
    while (end > 0 && model->slots[end - 1].fields.producer_id != producer_id) end--;
    return end > 0 ? model->slots[end - 1].fields.base_offset : -1;
}

static void append_one(struct task *task, struct model *model) {
    struct slot slot = {batch_fields_default(), (int32_t)pick(model, 1, RECORDS_MAX)};
    int64_t offset = slot.fields.base_offset = model->end;
    slot.fields.leader_epoch = model->epoch;
    if (one_in(model, 4)) {
        slot.fields.producer_id = pick(model, 1, PRODUCERS);
        slot.fields.producer_epoch = 0;
        int64_t previous = model_previous(model, slot.fields.producer_id, offset);
        const struct slot *last = previous >= 0 ? &model->slots[previous] : NULL;
        slot.fields.base_sequence =
            last != NULL ? last->fields.base_sequence + last->record_count : 0;
    }
    while (model->end < offset + slot.record_count) {
        slot.key = (uint8_t)pick(model, 0, one_in(model, 4) ? KEYS - 1 : 3);
        slot.is_tombstone = one_in(model, 4);
        slot.timestamp = env_wall_ms(task->env) - pick(model, 0, 30);
        model->slots[model->end++] = slot;
    }
    enum codec codec = one_in(model, 12) ? (enum codec)pick(model, 1, CODEC_COUNT - 1) : CODEC_NONE;
    struct log_appended appended;
    EXPECT(offer(model, offset, codec, &appended) == KAFKA_NONE && appended.base_offset == offset);
    if (!model->forgets || slot.fields.producer_id < 0) return;
    /* A batch that may yet be lost takes the place of one of the five that are kept. */
    log_flush(task, model->log);
    model->log->high_watermark = model->committed_end = model->end;
}

static void step_append(struct task *task, struct model *model) {
    for (int64_t left = pick(model, 1, 6); left > 0 && model->end < SLOTS_MAX - RECORDS_MAX; left--)
        append_one(task, model);
}

static void step_retry(struct task *task, struct model *model) {
    for (int64_t id = 1; id <= PRODUCERS; id++) {
        int64_t offset = model->end;
        for (int i = 0;
             i < REMEMBERED - model->forgets && (offset = model_previous(model, id, offset)) >= 0;
             i++) {
            struct log_appended appended;
            EXPECT(offer(model, offset, CODEC_NONE, &appended) == KAFKA_NONE);
            EXPECT(appended.duplicate && appended.base_offset == offset);
        }
    }
}

static void step_elect(struct task *task, struct model *model) {
    log_start_epoch(model->log, ++model->epoch);
    EXPECT(log_last_epoch(model->log) == model->epoch);
}

static void step_commit(struct task *task, struct model *model) {
    (one_in(model, 4) ? log_flush : log_drain)(task, model->log);
    EXPECT(model->log->written_end == model->end);
    model->log->high_watermark = model->committed_end = model->end;
}

static void step_pause(struct task *task, struct model *model) {
    task_sleep(task, pick(model, 1, 60));
}

static void model_on_progress(void *owner) {
    struct model *model = owner;
    model->synced_min = MIN(model->log->synced_end, model->end);
    model->start_min = model->log->synced_start;
}

static void step_truncate(struct task *task, struct model *model) {
    if (model->committed_end == model->end) return;
    int64_t end =
        model->slots[pick(model, model->committed_end, model->end - 1)].fields.base_offset;
    model->log->on_progress = NULL;
    model->synced_min = MIN(model->synced_min, end);
    log_truncate(task, model->log, end);
    EXPECT(model->log->assigned_end == end);
    model->end = end;
    model->log->on_progress = model_on_progress;
}

static void step_delete(struct task *task, struct model *model) {
    (void)task;
    if ((model->config.topic_defaults.cleanup_policy & CLEANUP_DELETE) == 0) return;
    int64_t offset = pick(model, 0, model->log->high_watermark);
    model->deletion_asked = MAX(model->deletion_asked, offset);
    log_raise_start(model->log, offset);
}

/* Reading */

static void check_batch(struct task *task, struct model *model, const struct batch *batch,
                        bool marks) {
    const struct slot *first = &model->slots[batch->base_offset];
    EXPECT(batch_crc_matches(batch) && first->fields.base_offset == batch->base_offset);
    EXPECT(batch->last_offset == batch->base_offset + first->record_count - 1);
    EXPECT(batch->leader_epoch == first->fields.leader_epoch);
    EXPECT(batch->base_sequence == first->fields.base_sequence);
    EXPECT(!batch_has_delete_horizon(batch) ||
           batch->base_timestamp >= batch->max_timestamp + HORIZON_MS);
    struct bytes records;
    EXPECT(batch_decompress(batch, &model->codecs.scratch, &records) == STATUS_OK);
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record);) {
        struct slot *slot = &model->slots[record.offset];
        EXPECT(record.timestamp == slot->timestamp && bytes_equal(record.key, BYTES_OF(slot->key)));
        EXPECT(slot->is_tombstone ? record.value.data == NULL
                                  : bytes_equal(record.value, BYTES_OF(record.offset)));
        slot->is_present |= marks;
    }
    EXPECT(!cursor.failed);
}

/* Returns where the next read starts. A slow reader holds its range while the files change. */
static int64_t read_some(struct task *task, struct model *model, int64_t offset, int64_t end,
                         bool is_slow) {
    struct log_read read = {offset, end, (size_t)pick(model, 0, 2000), .at_least_one = true};
    enum status status = log_read(task, model->log, &read);
    EXPECT(status != STATUS_MALFORMED);
    if (status != STATUS_OK || (is_slow && read.range == NULL)) return offset;
    EXPECT(read.range != NULL);
    if (is_slow) task_sleep(task, pick(model, 0, 40));
    struct writer contents = {.env = task->env};
    status = fs_read(task, read.range->file, read.range->position,
                     writer_extend(&contents, read.range->size), read.range->size);
    EXPECT(status == STATUS_OK || status == STATUS_IO_ERROR);
    struct bytes rest = status == STATUS_OK ? writer_bytes(&contents) : (struct bytes){0};
    for (struct batch batch; rest.size > 0; offset = batch.last_offset + 1) {
        EXPECT(batch_next(&rest, &batch) == STATUS_OK);
        EXPECT(batch.last_offset >= offset && batch.last_offset < end);
        check_batch(task, model, &batch, !is_slow);
    }
    file_range_release(read.range);
    writer_free(&contents);
    return offset;
}

static void run_reader(struct task *task, void *argument) {
    struct model *model = argument;
    while (task_sleep(task, pick(model, 1, 20)) == STATUS_OK) {
        int64_t end = model->log->high_watermark;
        read_some(task, model, pick(model, model->log->start_offset, end), end, true);
    }
}

static void check_start(struct task *task, struct model *model) {
    const struct topic_config *topic = &model->config.topic_defaults;
    int64_t start = model->log->start_offset;
    EXPECT(start >= model->start_min && start <= model->committed_end);
    for (int64_t offset = model->deletion_asked; offset < start; offset++)
        EXPECT(topic->retention_ms >= 0 &&
               env_wall_ms(task->env) - model->slots[offset].timestamp > topic->retention_ms);
}

/* A record is gone only for a committed later one, or as an old tombstone with none before it. */
static void check_absences(struct task *task, struct model *model) {
    bool is_displaced[KEYS] = {0}, is_deleted[KEYS] = {0};
    for (int64_t offset = model->end; offset-- > model->log->start_offset;) {
        const struct slot *slot = &model->slots[offset];
        EXPECT(!slot->is_present || !is_deleted[slot->key]);
        if (!slot->is_present && !is_displaced[slot->key]) {
            EXPECT(slot->is_tombstone && env_wall_ms(task->env) - slot->timestamp >= HORIZON_MS);
            is_deleted[slot->key] = true;
        }
        is_displaced[slot->key] |= offset < model->committed_end;
    }
}

static void check_lookups(struct task *task, struct model *model) {
    int64_t timestamp = model->end > 0 ? model->slots[pick(model, 0, model->end - 1)].timestamp : 0;
    int64_t first = -1, largest = -1;
    for (int64_t offset = model->log->start_offset; offset < model->end; offset++) {
        const struct slot *slot = &model->slots[offset];
        if (!slot->is_present) continue;
        EXPECT(log_epoch_at(model->log, offset) == slot->fields.leader_epoch);
        if (first < 0 && slot->timestamp >= timestamp) first = offset;
        if (largest < 0 || slot->timestamp > model->slots[largest].timestamp) largest = offset;
    }
    struct log_found found;
    EXPECT(log_find_timestamp(task, model->log, timestamp, model->end, &found) == STATUS_OK);
    EXPECT(found.offset == first);
    EXPECT(log_find_max_timestamp(task, model->log, model->end, &found) == STATUS_OK);
    EXPECT(found.offset == largest);
}

/* Lives */

/* Checks all of the log while nothing else works on it. */
static void model_open(struct task *task, struct model *model) {
    static const struct uuid id = {{1}};
    model->codecs = env_scratch_make(task->env);
    model->dir = log_dir_open(task, &model->config);
    EXPECT(model->dir != NULL);
    model->log = log_dir_find(model->dir, "t", 0);
    if (model->log == NULL)
        model->log = log_dir_create(task, model->dir, "t", 0, id, &model->config.topic_defaults);
    EXPECT(model->log != NULL);
    struct log *log = model->log;
    EXPECT(log->assigned_end >= model->synced_min && log->assigned_end <= model->end);
    model->end = log->assigned_end;
    model->committed_end = MIN(model->committed_end, model->end);
    check_start(task, model);

    for (int64_t offset = 0; offset < model->end; offset++) model->slots[offset].is_present = false;
    for (int64_t offset = log->start_offset; offset < model->end;)
        offset = read_some(task, model, offset, model->end, false);
    check_absences(task, model);
    check_lookups(task, model);
    step_retry(task, model);
    log->owner = model;
    log->on_progress = model_on_progress;
    log_set_config(log, &model->config.topic_defaults);
}

static void model_close(struct task *task, struct model *model) {
    log_dir_close(task, model->dir, 7);
    EXPECT(model->failure[0] == '\0');
    model->synced_min = model->end;
    env_scratch_free(&model->codecs);
}

static void run_life(struct task *task, void *argument) {
    static void (*const steps[])(struct task * task, struct model * model) = {
        step_append, step_append, step_append, step_append, step_commit,  step_commit,
        step_pause,  step_pause,  step_pause,  step_retry,  step_truncate};
    struct model *model = argument;
    model_open(task, model);
    log_dir_start_upkeep(model->dir);
    model->readers = (struct task_group){0};
    task_spawn(task->env, &model->readers, run_reader, model);
    for (int64_t left = pick(model, 0, STEPS_MAX); left > 0; left--) {
        if (one_in(model, 30)) step_elect(task, model);
        if (one_in(model, 40)) step_delete(task, model);
        steps[rng_below(&model->rng, COUNT_OF(steps))](task, model);
    }
    task_group_stop(task, &model->readers);
    model_close(task, model);
}

static void run_filling(struct task *task, void *argument) {
    struct model *model = argument;
    model_open(task, model);
    for (int i = 0; i < 24; i++) append_one(task, model);
    step_commit(task, model);
    model_close(task, model);
}

static void run_upkeep(struct task *task, void *argument) {
    struct model *model = argument;
    model_open(task, model);
    step_commit(task, model);
    log_dir_start_upkeep(model->dir);
    task_sleep(task, 100 * (int64_t)HORIZON_MS);
    model_close(task, model);
}

static int64_t active_base(const struct model *model) {
    struct io_listing *listing = disk_list(model->fixture->host, DIRECTORY);
    int64_t base = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const char *suffix = strrchr(listing->entries[i].name, '.');
        if (suffix != NULL && strcmp(suffix, ".log") == 0)
            base = strtoll(listing->entries[i].name, NULL, 10);
    }
    free(listing);
    return base;
}

/* Left alone, the log must lose all that it may. */
static void run_last_life(struct task *task, void *argument) {
    struct model *model = argument;
    model_open(task, model);
    if (model->config.topic_defaults.retention_ms >= 0)
        EXPECT(model->log->start_offset == model->end);
    bool is_seen[KEYS] = {0};
    for (int64_t offset = active_base(model); offset-- > model->log->start_offset;) {
        const struct slot *slot = &model->slots[offset];
        EXPECT(slot->is_present == (!is_seen[slot->key] && !slot->is_tombstone));
        is_seen[slot->key] = true;
    }
    model_close(task, model);
}

static struct model *model_create(uint64_t seed) {
    struct model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->fixture = fixture_create(seed);
    model->rng = world_rng(model->fixture->world, "model");
    disk_write(model->fixture->host, "/data/meta.properties", bytes_of_string(""));

    struct topic_config topic = topic_config_default();
    topic.cleanup_policy = CLEANUP_COMPACT | (seed % 2 == 0 ? CLEANUP_DELETE : 0);
    topic.retention_ms = seed % 4 == 0 ? pick(model, 100, 2000) : -1;
    topic.delete_retention_ms = HORIZON_MS;
    topic.segment_bytes = pick(model, 300, 1200);
    topic.index_interval_bytes = pick(model, 0, 400);
    topic.min_cleanable_dirty_ratio = 0;
    model->config = (struct config){.log_dir = "/data",
                                    .topic_defaults = topic,
                                    .log_flush_offset_checkpoint_interval_ms = FOREVER,
                                    .replica_high_watermark_checkpoint_interval_ms = 5000,
                                    .producer_id_expiration_check_interval_ms = FOREVER,
                                    .log_cleaner_enable = true};
    model->config.log_cleaner_dedupe_buffer_size = one_in(model, 2) ? MIB : pick(model, 64, 300);
    model->config.log_cleaner_backoff_ms = pick(model, 20, 200);
    model->config.log_retention_check_interval_ms = pick(model, 20, 200);
    model->config.klamm_open_files_max = pick(model, 1, 5);
    return model;
}

/* Cleans what is left and checks it. Whether all held. */
static bool model_finish(struct model *model, bool is_quiet) {
    struct fixture *fixture = model->fixture;
    bool held = model->failure[0] == '\0' &&
                fixture_try(fixture, run_upkeep, model, EVENTS_PLENTY) &&
                fixture_try(fixture, run_last_life, model, EVENTS_PLENTY);
    if (!held && !is_quiet) print_error("%s\n%s", model->failure, fixture->log);
    if (!held) fixture_crash(fixture);
    fixture_free(fixture);
    free(model);
    return held;
}

static bool buggify(struct io *io, const char *site) {
    (void)site;
    return io->random(io) % 4 == 0;
}

static void model_live(struct model *model, const char *bug) {
    static const enum io_kind fallible[] = {IO_SYNC,   IO_WRITE,  IO_READ,
                                            IO_RENAME, IO_UNLINK, IO_SYNC_DIRECTORY};
    struct fixture *fixture = model->fixture;
    fixture->env->io->bug = bug;
    if (one_in(model, 2)) fixture->env->io->buggify = buggify;
    bool failing = one_in(model, 6);
    if (failing) {
        enum io_kind kind = fallible[rng_below(&model->rng, COUNT_OF(fallible))];
        disk_fail_next(fixture->host, kind, (unsigned)pick(model, 0, 40));
    }
    bool finished = fixture_try(fixture, run_life, model, (uint64_t)pick(model, 0, 2000));
    disk_heal(fixture->host);
    if (fixture_logged(fixture, failing ? "inside synced data" : "This node is stopping"))
        snprintf(model->failure, sizeof model->failure, "the log gave up");
    if (model->failure[0] != '\0') return;
    if (one_in(model, 2)) {
        fixture_lose_power(fixture);
    } else {
        (finished ? fixture_restart : fixture_crash)(fixture);
    }
    model->losses = disk_losses(fixture->host);
}

/* What a replica that copied the log would have to go by. */
static void model_forget_side_files(struct model *model) {
    struct host *host = model->fixture->host;
    struct io_listing *listing = disk_list(host, DIRECTORY);
    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        const char *name = listing->entries[i].name;
        if (strstr(name, "snapshot") != NULL || strstr(name, "epoch") != NULL)
            disk_remove(host, path_format(DIRECTORY "/%s", name).text);
    }
    free(listing);
}

static bool run_seed(uint64_t seed, const char *bug) {
    struct model *model = model_create(seed);
    model->forgets = seed % 4 == 1;
    for (int life = 0; life < LIVES && model->failure[0] == '\0'; life++) model_live(model, bug);
    if (model->forgets) model_forget_side_files(model);
    return model_finish(model, bug != NULL);
}

static void test_log_agrees_with_model(void **state) {
    (void)state;
    uint64_t first = 1, last = SEEDS;
    char *range = getenv("KLAMM_LOG_SEEDS");
    if (range != NULL) {
        first = strtoull(range, &range, 10);
        last = strtoull(range + strspn(range, "."), NULL, 10);
    }
    for (uint64_t seed = first; seed <= MAX(first, last); seed++)
        if (!run_seed(seed, NULL)) fail_msg("seed %" PRIu64, seed);
}

/* False once the upkeep has had nothing left to do by then. */
static bool crash_upkeep_after(uint64_t seed, uint64_t events, bool power) {
    struct model *model = model_create(seed);
    struct fixture *fixture = model->fixture;
    model->config.log_cleaner_backoff_ms = model->config.log_retention_check_interval_ms = 2500;
    fixture_run(fixture, run_filling, model);
    bool finished = fixture_try(fixture, run_upkeep, model, events);
    if (power) fixture_lose_power(fixture);
    if (!power) fixture_crash(fixture);
    model->losses = disk_losses(fixture->host);
    if (!model_finish(model, false)) fail_msg("seed %" PRIu64 ", event %" PRIu64, seed, events);
    return !finished;
}

static void test_crash_at_every_step(void **state) {
    (void)state;
    static const uint64_t seeds[] = {3, 4}; /* Compaction alone, and with retention. */
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        uint64_t events = 0;
        while (crash_upkeep_after(seeds[i], events, false) &&
               crash_upkeep_after(seeds[i], events, true))
            events++;
        assert_true(events > 100);
    }
}

static void test_model_notices_each_bug(void **state) {
    (void)state;
    static const char *const bugs[] = {"clean-above-watermark", "early-delete-horizon",
                                       "swap-without-sync", "clean-last-batch",
                                       "start-offset-not-saved"};
    for (size_t i = 0; i < COUNT_OF(bugs); i++) {
        uint64_t seed = 1;
        while (seed <= SEEDS && run_seed(seed, bugs[i])) seed++;
        if (seed > SEEDS) fail_msg("%s went unnoticed", bugs[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_log_agrees_with_model),
        cmocka_unit_test(test_crash_at_every_step),
        cmocka_unit_test(test_model_notices_each_bug),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
