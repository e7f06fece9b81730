/* Drives one log with random operations, crashes, power losses and disk errors, and compares it
 * with a plain list of batches. KLAMM_LOG_SEEDS=A..B runs other seeds than the usual ones. */
#include "base/fs.h"
#include "log/log_dir.h"
#include "record/builder.h"
#include "tests/unit/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#define DIRECTORY "/data/t-0"

enum {
    SEEDS = 120,
    LIVES = 14,
    STEPS_MAX = 60,
    BATCHES_MAX = 4096,
    RECORDS_MAX = 3,
    VALUE_SIZE_MAX = 120,
    BATCH_SIZE_MAX = 512,
    PRODUCERS = 3,
    REMEMBERED = 5,
};

struct entry {
    struct batch batch; /* Its bytes are `data`. */
    int64_t timestamps[RECORDS_MAX];
    uint8_t data[BATCH_SIZE_MAX];
};

struct model {
    struct fixture *fixture;
    struct rng rng;
    struct config config;
    bool alone;
    bool snapshot_spoilt; /* It can be rebuilt only while the records before it remain. */
    uint64_t losses;      /* The disk's, when this life began. */
    char failure[256];

    struct log_dir *dir;
    struct log *log;
    struct task_group readers;

    /* Every batch since the last reset, deleted ones too, for their producers' sake. */
    struct entry entries[BATCHES_MAX];
    size_t count;
    int64_t origin, clock_ms, read_end;
    int32_t epoch;

    /* What the next start must find. */
    int64_t synced_min, written_min, start_min, start_max, watermark_max;
    int64_t reset_target; /* Of a reset or a deletion that has not returned, or -1. */
};

/* A call that has halted the process still returns, but promises nothing. */
static void stop_if_halted(struct task *task, struct model *model) {
    if (process_is_running(model->fixture->process)) return;
    task_yield(task);
    abort();
}

/* A failure ends the process rather than the test, so that a test can also demand one. */
static void expect_at(struct task *task, struct model *model, bool holds, const char *what,
                      int line) {
    stop_if_halted(task, model);
    if (holds) return;
    snprintf(model->failure, sizeof model->failure, "line %d: %s", line, what);
    process_crash(model->fixture->process);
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

static int64_t model_end(const struct model *model) {
    return model->count > 0 ? model->entries[model->count - 1].batch.last_offset + 1
                            : model->origin;
}

/* The number of batches that end below `offset`. */
static size_t model_find(const struct model *model, int64_t offset) {
    size_t number = 0;
    while (number < model->count && model->entries[number].batch.last_offset < offset) number++;
    return number;
}

static void model_clear(struct model *model, int64_t origin) {
    model->count = 0;
    model->origin = model->synced_min = model->written_min = origin;
    model->start_min = model->start_max = model->watermark_max = origin;
    model->reset_target = -1;
    model->snapshot_spoilt = false;
}

static void model_on_progress(void *owner) {
    struct model *model = owner;
    model->synced_min = model->log->synced_end;
    model->written_min = model->log->written_end;
}

/* The producer's latest batches in its latest epoch, newest first. */
static size_t model_recent(const struct model *model, int64_t id, const struct entry **recent) {
    size_t count = 0;
    for (size_t i = model->count; i-- > 0 && count < REMEMBERED;) {
        const struct batch *batch = &model->entries[i].batch;
        if (batch->producer_id != id) continue;
        if (count > 0 && batch->producer_epoch != recent[0]->batch.producer_epoch) break;
        recent[count++] = &model->entries[i];
    }
    return count;
}

static struct batch_fields model_next_fields(struct model *model) {
    struct batch_fields fields = batch_fields_default();
    fields.base_offset = model_end(model);
    fields.leader_epoch = model->epoch;
    if (one_in(model, 4)) return fields;

    const struct entry *recent[REMEMBERED];
    fields.producer_id = pick(model, 1, PRODUCERS);
    fields.producer_epoch = 0;
    fields.base_sequence = fields.base_offset > 0 ? INT32_MAX - 4 : 0;
    if (model_recent(model, fields.producer_id, recent) == 0) return fields;
    bool bump = one_in(model, 30);
    fields.producer_epoch = (int16_t)(recent[0]->batch.producer_epoch + bump);
    fields.base_sequence =
        bump ? 0 : (int32_t)((batch_last_sequence(&recent[0]->batch) + 1LL) & INT32_MAX);
    return fields;
}

static const struct entry *model_add(struct model *model) {
    struct writer writer = {.env = model->fixture->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, model_next_fields(model));
    struct entry *entry = &model->entries[model->count++];
    for (int64_t i = 0, count = pick(model, 1, RECORDS_MAX); i < count; i++) {
        uint8_t value[VALUE_SIZE_MAX];
        size_t size = (size_t)pick(model, 0, VALUE_SIZE_MAX);
        rng_fill(&model->rng, value, size);
        model->clock_ms += 2;
        entry->timestamps[i] = model->clock_ms + pick(model, -40, 40);
        batch_builder_add(&builder, entry->timestamps[i], (struct bytes){0},
                          bytes_make(value, size));
    }
    entry->batch = batch_builder_finish(&builder);
    memcpy(entry->data, writer.data, writer.size);
    entry->batch.bytes.data = entry->data;
    writer_free(&writer);
    return entry;
}

static enum kafka_error offer(struct model *model, const struct entry *entry,
                              struct log_appended *appended) {
    struct buffer *buffer = buffer_create(model->fixture->env, entry->batch.size);
    memcpy(buffer->data, entry->data, entry->batch.size);
    batch_stamp(buffer->data, 0, -1);
    struct batch batch;
    batch_parse_header(bytes_make(buffer->data, entry->batch.size), &batch);
    enum kafka_error error =
        log_append_as_leader(model->log, buffer, &batch, model->epoch, appended);
    buffer_unref(buffer);
    return error;
}

static void step_lead(struct task *task, struct model *model) {
    int64_t count = one_in(model, 25) ? 90 : pick(model, 1, 6);
    for (; count > 0 && model->count < BATCHES_MAX; count--) {
        const struct entry *entry = model_add(model);
        struct log_appended appended;
        EXPECT(offer(model, entry, &appended) == KAFKA_NONE && !appended.duplicate);
        EXPECT(appended.base_offset == entry->batch.base_offset);
    }
}

static void step_follow(struct task *task, struct model *model) {
    size_t count = (size_t)pick(model, 1, 6), size = 0;
    struct buffer *buffer = buffer_create(task->env, count * BATCH_SIZE_MAX);
    for (; count > 0 && model->count < BATCHES_MAX; count--) {
        model->epoch += one_in(model, 10);
        const struct entry *entry = model_add(model);
        memcpy(buffer->data + size, entry->data, entry->batch.size);
        size += entry->batch.size;
    }
    EXPECT(log_append_as_follower(model->log, buffer, bytes_make(buffer->data, size),
                                  model->epoch) == STATUS_OK);
    buffer_unref(buffer);
}

static void step_retry(struct task *task, struct model *model) {
    for (int64_t id = 1; id <= PRODUCERS; id++) {
        const struct entry *recent[REMEMBERED];
        for (size_t i = model_recent(model, id, recent); i-- > 0;) {
            struct log_appended appended;
            EXPECT(offer(model, recent[i], &appended) == KAFKA_NONE && appended.duplicate);
            EXPECT(appended.base_offset == recent[i]->batch.base_offset);
        }
    }
}

static void step_elect(struct task *task, struct model *model) {
    log_start_epoch(model->log, ++model->epoch);
    EXPECT(log_last_epoch(model->log) == model->epoch);
}

static void step_commit(struct task *task, struct model *model) {
    if (one_in(model, 2)) {
        log_flush(task, model->log);
        EXPECT(model->log->synced_end == model_end(model));
    } else {
        log_drain(task, model->log);
        EXPECT(log_durable_end(model->log) == model_end(model));
    }
    model->log->high_watermark = model->watermark_max = model_end(model);
}

static void step_pause(struct task *task, struct model *model) {
    task_sleep(task, pick(model, 1, 30));
}

/* Progress reports made while the log drains must not promise what is about to go. */
static void model_mute(struct model *model, int64_t end) {
    model->log->on_progress = NULL;
    model->synced_min = MIN(model->synced_min, end);
    model->written_min = MIN(model->written_min, end);
    model->start_min = MIN(model->start_min, end);
}

static void step_reset(struct task *task, struct model *model) {
    int64_t start = model->log->start_offset;
    bool below = start > 0 && one_in(model, 3);
    model_mute(model, 0);
    model->reset_target = below ? pick(model, 0, start - 1) : model_end(model) + pick(model, 0, 50);
    (below ? log_truncate : log_reset)(task, model->log, model->reset_target);
    stop_if_halted(task, model);
    model_clear(model, model->reset_target);
    model->log->on_progress = model_on_progress;
    EXPECT(model->log->start_offset == model->origin && log_last_epoch(model->log) == -1);
}

static void step_truncate(struct task *task, struct model *model) {
    int64_t end = model_end(model);
    int64_t reach = one_in(model, 4) ? 200 : 12;
    int64_t offset = pick(model, MAX(model->log->start_offset, end - reach), end);
    size_t kept = model_find(model, offset);
    int64_t cut = kept < model->count ? model->entries[kept].batch.base_offset : end;
    model_mute(model, cut);
    log_truncate(task, model->log, offset);
    stop_if_halted(task, model);
    model->count = kept;
    model->watermark_max = MIN(model->watermark_max, cut);
    model->log->on_progress = model_on_progress;
    model_on_progress(model);
    EXPECT(model->log->high_watermark <= cut);
    EXPECT(log_last_epoch(model->log) == log_epoch_at(model->log, cut - 1));
}

static void step_delete_before(struct task *task, struct model *model) {
    if (model->snapshot_spoilt) return;
    int64_t offset = pick(model, model->log->start_offset, model->log->written_end);
    model->start_max = MAX(model->start_max, offset);
    model->watermark_max = MAX(model->watermark_max, offset);
    log_delete_before(task, model->log, offset);
    EXPECT(model->log->start_offset == offset);
    if (!model->alone) model->start_min = offset;
}

static bool segment_starts_at(struct model *model, int64_t offset) {
    struct path path = path_format(DIRECTORY "/%020" PRId64 ".log", offset);
    return disk_read(model->fixture->host, path.text).data != NULL;
}

/* A failed sync drops its pages a moment before the log hears of it. */
static bool model_disk_has_failed(const struct model *model) {
    return disk_losses(model->fixture->host) != model->losses;
}

static void check_range(struct task *task, struct model *model, struct log_read read) {
    size_t first = model_find(model, read.offset), next = first;
    size_t size = read.range != NULL ? read.range->size : 0;
    struct writer expected = {.env = task->env}, found = {.env = task->env};
    while (expected.size < size) {
        EXPECT(next < model->count && model->entries[next].batch.last_offset < read.end_offset);
        write_bytes(&expected, model->entries[next++].batch.bytes);
    }
    EXPECT(size <= read.size_max || (read.at_least_one && next == first + 1));
    if (next < model->count && model->entries[next].batch.last_offset < read.end_offset) {
        const struct batch *left_out = &model->entries[next].batch;
        EXPECT(read.more && (size > 0 || !read.at_least_one));
        EXPECT(size + left_out->size > read.size_max ||
               (size > 0 && segment_starts_at(model, left_out->base_offset)));
    }
    if (read.range == NULL) return;
    model->read_end = model->entries[next - 1].batch.last_offset + 1;
    enum status status =
        fs_read(task, read.range->file, read.range->position, writer_extend(&found, size), size);
    EXPECT(read.range->revoked || status == STATUS_IO_ERROR || model_disk_has_failed(model) ||
           (status == STATUS_OK && bytes_equal(writer_bytes(&found), writer_bytes(&expected))));
    file_range_release(read.range);
    writer_free(&expected);
    writer_free(&found);
}

static void step_read(struct task *task, struct model *model) {
    struct log *log = model->log;
    if (log->start_offset == log->written_end) return;
    struct log_read read = {.offset = pick(model, log->start_offset, log->written_end - 1)};
    if (one_in(model, 2) && model->read_end >= log->start_offset &&
        model->read_end < log->written_end)
        read.offset = model->read_end;
    read.end_offset = pick(model, read.offset, log->written_end);
    read.size_max = (size_t)pick(model, 0, 3000);
    read.at_least_one = one_in(model, 2);
    if (log_read(task, log, &read) == STATUS_OK) check_range(task, model, read);
}

/* A negative `timestamp` asks for the largest. */
static struct log_found model_search(const struct model *model, int64_t timestamp, int64_t start,
                                     int64_t end) {
    struct log_found best = {-1, -1, -1};
    for (size_t i = model_find(model, start); i < model->count; i++) {
        const struct entry *entry = &model->entries[i];
        for (int32_t k = 0; k < entry->batch.record_count; k++) {
            struct log_found record = {entry->batch.base_offset + k, entry->timestamps[k],
                                       entry->batch.leader_epoch};
            if (record.offset < start || record.offset >= end) continue;
            if (timestamp >= 0 && record.timestamp >= timestamp) return record;
            if (timestamp < 0 && record.timestamp > best.timestamp) best = record;
        }
    }
    return best;
}

static void step_find(struct task *task, struct model *model) {
    struct log *log = model->log;
    int64_t start = log->start_offset, end = pick(model, start, log->written_end);
    int64_t timestamp = one_in(model, 3) ? -1 : pick(model, 0, model->clock_ms + 50);
    struct log_found found;
    enum status status = timestamp < 0 ? log_find_max_timestamp(task, log, end, &found)
                                       : log_find_timestamp(task, log, timestamp, end, &found);
    if (status != STATUS_OK || log->start_offset != start) return;
    struct log_found expected = model_search(model, timestamp, start, end);
    EXPECT(found.offset == expected.offset && found.timestamp == expected.timestamp);
    EXPECT(found.epoch == expected.epoch);
}

static void run_reader(struct task *task, void *argument) {
    struct model *model = argument;
    while (task_sleep(task, pick(model, 1, 20)) == STATUS_OK)
        (one_in(model, 3) ? step_find : step_read)(task, model);
}

static void model_attach(struct task *task, struct model *model, struct log *log) {
    EXPECT(log != NULL);
    model->log = log;
    log->owner = model;
    log->on_progress = model_on_progress;
    for (int i = 0; i < 2; i++) task_spawn(task->env, &model->readers, run_reader, model);
}

static const struct uuid TOPIC_ID = {{1, 2, 3}};

static struct log *model_create_log(struct task *task, struct model *model) {
    return log_dir_create(task, model->dir, "t", 0, TOPIC_ID, &model->config.topic_defaults);
}

static void step_recreate(struct task *task, struct model *model) {
    if (model->alone) return;
    task_group_stop(task, &model->readers);
    model_mute(model, 0);
    model->reset_target = 0;
    (one_in(model, 4) ? log_dir_set_aside : log_dir_delete)(task, model->dir, model->log);
    stop_if_halted(task, model);
    model_clear(model, 0);
    model_attach(task, model, model_create_log(task, model));
}

/* A reset that was cut short leaves the new log, an empty one, or a prefix of the old. */
static void model_settle_reset(struct task *task, struct model *model, const struct log *log) {
    int64_t start = log->start_offset;
    if (start == log->assigned_end && log_last_epoch(log) == -1) {
        EXPECT(start == model->reset_target || start <= model->start_max);
        model_clear(model, start);
    } else if (model->origin < start) {
        /* It may or may not have lost the producers of deleted segments. Finish the job. */
        log_reset(task, model->log, model->reset_target);
        stop_if_halted(task, model);
        model_clear(model, model->reset_target);
    }
    model->reset_target = -1;
}

static void check_recovered(struct task *task, struct model *model, const struct log *log) {
    if (model->reset_target >= 0) model_settle_reset(task, model, log);
    EXPECT(log->assigned_end >= model->written_min && log->synced_end == log->assigned_end);
    model->count = model_find(model, log->assigned_end);
    EXPECT(log->assigned_end == model_end(model));
    EXPECT(log->start_offset >= model->start_min);
    EXPECT(log->start_offset <= model->start_max);
    EXPECT(log->high_watermark <= MAX(model->watermark_max, log->start_offset));
    EXPECT(log->high_watermark <= log->assigned_end && uuid_equal(log->topic_id, TOPIC_ID));
    model->watermark_max = log->high_watermark;
    model_on_progress(model);

    for (size_t i = model_find(model, log->start_offset); i < model->count; i++) {
        const struct batch *batch = &model->entries[i].batch;
        EXPECT(log_epoch_at(log, batch->last_offset) == batch->leader_epoch);
        if (i + 1 < model->count && model->entries[i + 1].batch.leader_epoch == batch->leader_epoch)
            continue;
        EXPECT(log_epoch_end(log, batch->leader_epoch).end_offset == batch->last_offset + 1);
    }
    step_retry(task, model);
}

static void model_open(struct task *task, struct model *model) {
    if (model->alone) {
        model->log = log_open_alone(task, "/data", "t", 0, TOPIC_ID, &model->config.topic_defaults);
    } else {
        model->dir = log_dir_open(task, &model->config);
        EXPECT(model->dir != NULL);
        model->log = log_dir_find(model->dir, "t", 0);
        if (model->log == NULL) model->log = model_create_log(task, model);
    }
    EXPECT(model->log != NULL);
    check_recovered(task, model, model->log);
    model->readers = (struct task_group){0};
    model_attach(task, model, model->log);
}

static void model_close(struct task *task, struct model *model) {
    task_group_stop(task, &model->readers);
    if (model->alone) {
        log_close(task, model->log);
    } else {
        log_dir_close(task, model->dir, 7);
    }
    stop_if_halted(task, model);
    model->synced_min = model->written_min = model_end(model);
}

static void run_life(struct task *task, void *argument) {
    static const struct {
        void (*run)(struct task *task, struct model *model);
        int64_t weight;
    } steps[] = {{step_lead, 25},   {step_follow, 15}, {step_retry, 4},         {step_elect, 5},
                 {step_commit, 12}, {step_pause, 12},  {step_truncate, 8},      {step_reset, 1},
                 {step_read, 8},    {step_find, 6},    {step_delete_before, 3}, {step_recreate, 1}};
    struct model *model = argument;
    model_open(task, model);
    for (int64_t left = pick(model, 0, STEPS_MAX); left > 0; left--) {
        size_t i = 0;
        for (int64_t draw = pick(model, 0, 99); draw >= steps[i].weight; i++)
            draw -= steps[i].weight;
        steps[i].run(task, model);
        EXPECT(model->log->assigned_end == model_end(model));
    }
    model_close(task, model);
}

static void run_last_life(struct task *task, void *argument) {
    struct model *model = argument;
    model_open(task, model);
    struct log *log = model->log;
    for (size_t i = model_find(model, log->start_offset); i < model->count; i++) {
        struct log_read read = {model->entries[i].batch.last_offset, log->written_end, 0, true};
        EXPECT(log_read(task, log, &read) == STATUS_OK);
        check_range(task, model, read);
    }
    model_close(task, model);
}

/* Spoils one of the files that can be rebuilt. */
static void sabotage(struct model *model) {
    struct host *host = model->fixture->host;
    struct io_listing *listing = disk_list(host, DIRECTORY);
    const char *name = listing != NULL && listing->count > 0
                           ? listing->entries[rng_below(&model->rng, listing->count)].name
                           : "";
    struct path path = path_format(DIRECTORY "/%s", name);
    bool has_head = segment_starts_at(model, model->origin) && model->start_max == model->origin;
    bool is_epochs = strstr(name, "epoch") != NULL;
    bool is_snapshot = has_head && strstr(name, "snapshot") != NULL;
    bool is_index = strstr(name, "index") != NULL;
    free(listing);
    if (!is_epochs && !is_snapshot && !is_index) return;
    model->snapshot_spoilt |= is_snapshot;

    struct bytes old = disk_read(host, path.text);
    uint8_t spoilt[4 * KIB];
    if (old.size == 0 || old.size > sizeof spoilt || one_in(model, 3)) {
        disk_remove(host, path.text);
        return;
    }
    memcpy(spoilt, old.data, old.size);
    uint8_t flip = (uint8_t)(is_epochs ? 0x80 : 1 << pick(model, 0, 7));
    spoilt[rng_below(&model->rng, old.size)] ^= flip;
    disk_write(host, path.text, bytes_make(spoilt, old.size));
}

static void model_configure(struct model *model) {
    struct topic_config topic = topic_config_default();
    topic.segment_bytes = one_in(model, 6) ? 30000 : pick(model, BATCH_SIZE_MAX, 4000);
    topic.index_interval_bytes = pick(model, 0, 700);
    if (one_in(model, 5)) topic.segment_ms = 60;
    if (one_in(model, 5)) topic.segment_index_bytes = 60;
    if (one_in(model, 5)) topic.flush_ms = 10;
    if (one_in(model, 2)) topic.flush_messages = one_in(model, 3) ? 10 : 1;
    model->alone = one_in(model, 4);
    model->config = (struct config){.log_dir = "/data",
                                    .topic_defaults = topic,
                                    .log_flush_offset_checkpoint_interval_ms = FOREVER,
                                    .producer_id_expiration_check_interval_ms = FOREVER};
    model->config.replica_high_watermark_checkpoint_interval_ms = pick(model, 5, 200);
    model->config.klamm_open_files_max = pick(model, 1, 5);
    model->clock_ms = 100;
    model_clear(model, 0);
}

static bool buggify(struct io *io, const char *site) {
    (void)site;
    return io->random(io) % 4 == 0;
}

static void model_live(struct model *model, const char *bug) {
    static const enum io_kind fallible[] = {IO_SYNC, IO_SYNC,   IO_WRITE,
                                            IO_READ, IO_RENAME, IO_SYNC_DIRECTORY};
    struct fixture *fixture = model->fixture;
    fixture->env->io->bug = bug;
    if (one_in(model, 2)) fixture->env->io->buggify = buggify;
    bool failing = bug != NULL || one_in(model, 5);
    if (failing) {
        enum io_kind kind = fallible[rng_below(&model->rng, COUNT_OF(fallible))];
        disk_fail_next(fixture->host, kind, (unsigned)pick(model, 0, 20));
    }
    int64_t events_max = one_in(model, 4) ? 60 : 1200;
    bool finished = fixture_try(fixture, run_life, model, (uint64_t)pick(model, 0, events_max));
    disk_heal(fixture->host);
    if (fixture_logged(fixture, failing ? "inside synced data" : "This node is stopping"))
        snprintf(model->failure, sizeof model->failure, "the log gave up");
    if (model->failure[0] != '\0') return;

    bool power = one_in(model, 2);
    if (power) {
        fixture_lose_power(fixture);
    } else {
        (finished ? fixture_restart : fixture_crash)(fixture);
    }
    if (model_disk_has_failed(model)) model->written_min = model->synced_min;
    model->losses = disk_losses(fixture->host);
    if (one_in(model, 3)) sabotage(model);
}

/* Whether all held. */
static bool run_seed(uint64_t seed, const char *bug) {
    struct model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->fixture = fixture_create(seed);
    model->rng = world_rng(model->fixture->world, "model");
    disk_write(model->fixture->host, "/data/meta.properties", bytes_of_string(""));
    model_configure(model);
    for (int life = 0; life < LIVES && model->failure[0] == '\0'; life++) model_live(model, bug);

    bool held =
        model->failure[0] == '\0' && fixture_try(model->fixture, run_last_life, model, 1000 * 1000);
    if (!held && bug == NULL)
        print_error("seed %" PRIu64 ": %s\n%s", seed, model->failure, model->fixture->log);
    if (!held) fixture_crash(model->fixture);
    fixture_free(model->fixture);
    free(model);
    return held;
}

static void test_log_agrees_with_model(void **state) {
    (void)state;
    uint64_t first = 1, last = SEEDS;
    char *range = getenv("KLAMM_LOG_SEEDS");
    if (range != NULL) {
        first = strtoull(range, &range, 10);
        last = strtoull(range + strspn(range, "."), NULL, 10);
    }
    for (uint64_t seed = first; seed <= MAX(first, last); seed++) assert_true(run_seed(seed, NULL));
}

static void test_model_notices_each_bug(void **state) {
    (void)state;
    static const char *const bugs[] = {"no-directory-sync", "retry-failed-sync",
                                       "forget-recent-batches"};
    for (size_t i = 0; i < COUNT_OF(bugs); i++) {
        uint64_t seed = 1;
        while (seed <= SEEDS && run_seed(seed, bugs[i])) seed++;
        if (seed > SEEDS) fail_msg("%s went unnoticed", bugs[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_log_agrees_with_model),
        cmocka_unit_test(test_model_notices_each_bug),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
