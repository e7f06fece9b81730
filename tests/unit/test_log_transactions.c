/* Interleaves transactions in a log while the cleaner works on it, with truncations, deletions,
 * crashes, power losses and spoilt side files. It compares the last stable offset, and what a
 * read_committed consumer gets, with a list of all that was ever appended.
 * KLAMM_LOG_SEEDS=A..B runs other seeds than the usual ones. */
#include "base/fs.h"
#include "log/log_dir.h"
#include "log/transactions.h"
#include "record/builder.h"
#include "record/txn_marker.h"
#include "tests/unit/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#define DIRECTORY "/data/t-0"

enum {
    SEEDS = 40,
    LIVES = 8,
    STEPS_MAX = 60,
    SLOTS_MAX = 4096,
    KEYS = 24,
    PRODUCERS = 4,
    HORIZON_MS = 100,
    EVENTS_PLENTY = 1000 * 1000,
};

enum kind { PLAIN, DATA, COMMIT, ABORT };

/* One offset, which is one batch. */
struct slot {
    enum kind kind;
    int64_t producer_id;
    int16_t epoch;
    int32_t sequence;
    uint8_t key;
    bool is_present, is_delivered; /* At the latest reading of the whole log. */
};

struct model {
    struct fixture *fixture;
    struct rng rng;
    struct config config;
    char failure[256];
    struct log_dir *dir;
    struct log *log;
    struct task_group readers;

    struct slot slots[SLOTS_MAX];
    int64_t end, committed_end;
};

/* A failure ends the process rather than the test, so that a test can also demand one. */
static void expect_at(struct task *task, struct model *model, bool holds, const char *what,
                      int line) {
    struct process *process = model->fixture->process;
    if (process_is_running(process) && holds) return;
    if (process_is_running(process)) {
        snprintf(model->failure, sizeof model->failure, "line %d: %s", line, what);
        process_crash(process);
    }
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

/* The model's answers */

/* The marker that ends the transaction at `offset`, or INT64_MAX. */
static int64_t model_marker(const struct model *model, int64_t offset) {
    for (int64_t at = offset; at < model->end; at++)
        if (model->slots[at].kind >= COMMIT &&
            model->slots[at].producer_id == model->slots[offset].producer_id)
            return at;
    return INT64_MAX;
}

static bool model_is_visible(const struct model *model, int64_t offset) {
    if (model->slots[offset].kind != DATA) return model->slots[offset].kind == PLAIN;
    int64_t marker = model_marker(model, offset);
    return marker < model->end && model->slots[marker].kind == COMMIT;
}

static int64_t model_stable_offset(const struct model *model) {
    int64_t watermark = model->log->high_watermark, offset = 0;
    while (offset < watermark &&
           (model->slots[offset].kind != DATA || model_marker(model, offset) < watermark))
        offset++;
    return MAX(offset, model->log->start_offset);
}

/* The next slot of a producer. Odd ones bump their epoch with every marker. */
static struct slot model_next(const struct model *model, int64_t producer_id, enum kind kind) {
    struct slot next = {kind, producer_id};
    for (const struct slot *slot = model->slots; slot < model->slots + model->end; slot++) {
        if (slot->producer_id != producer_id) continue;
        next.sequence = slot->epoch == next.epoch ? next.sequence + (slot->kind == DATA) : 0;
        next.epoch = slot->epoch;
    }
    next.epoch = (int16_t)(next.epoch + (kind != DATA && producer_id % 2 == 1));
    return next;
}

/* Appending */

static struct batch slot_build(struct writer *writer, const struct slot *slot) {
    int64_t now_ms = env_wall_ms(writer->env);
    if (slot->kind >= COMMIT)
        return txn_marker_build(
            writer, (struct txn_marker){slot->producer_id, slot->epoch, 0, slot->kind == COMMIT},
            now_ms);
    struct batch_fields fields = batch_fields_default();
    if (slot->kind == DATA)
        fields = (struct batch_fields){.attributes = BATCH_TRANSACTIONAL,
                                       .producer_id = slot->producer_id,
                                       .producer_epoch = slot->epoch,
                                       .base_sequence = slot->sequence};
    uint8_t key[] = {0, 0, 0, slot->key}; /* The first two are also those of markers. */
    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);
    batch_builder_add(&builder, now_ms, BYTES_OF(key), bytes_of_string("value"));
    return batch_builder_finish(&builder);
}

static void append(struct task *task, struct model *model, struct slot slot) {
    slot.key = (uint8_t)pick(model, 0, one_in(model, 2) ? KEYS - 1 : 3);
    struct txn_permit permit = {.bumps_epoch = slot.producer_id % 2 == 1};
    struct txn_intent intent = {slot.producer_id, slot.epoch, slot.sequence};
    if (slot.kind == DATA) EXPECT(log_take_guard(model->log, intent, &permit.guard) == KAFKA_NONE);

    struct writer writer = {.env = task->env};
    struct batch batch = slot_build(&writer, &slot);
    struct buffer *buffer = buffer_create(task->env, batch.size);
    batch.bytes.data = memcpy(buffer->data, writer.data, batch.size);
    struct log_appended appended;
    EXPECT(log_append_transactional(model->log, buffer, &batch, 0, permit, &appended) ==
           KAFKA_NONE);
    EXPECT(appended.base_offset == model->end);
    model->slots[model->end++] = slot;
    buffer_unref(buffer);
    writer_free(&writer);
}

static void step_append(struct task *task, struct model *model) {
    static const enum kind kinds[] = {PLAIN, DATA, DATA, DATA, DATA, COMMIT, COMMIT, ABORT};
    for (int64_t left = pick(model, 1, 6); left > 0 && model->end < SLOTS_MAX / 2; left--) {
        enum kind kind = kinds[rng_below(&model->rng, COUNT_OF(kinds))];
        append(task, model,
               kind == PLAIN ? (struct slot){PLAIN, NO_PRODUCER_ID}
                             : model_next(model, pick(model, 1, PRODUCERS), kind));
    }
}

static void commit_to(struct task *task, struct model *model, int64_t offset) {
    (one_in(model, 4) ? log_flush : log_drain)(task, model->log);
    model->log->high_watermark = MAX(model->log->high_watermark, offset);
    model->committed_end = MAX(model->committed_end, offset);
}

static void step_commit(struct task *task, struct model *model) {
    commit_to(task, model, MAX(model->end - pick(model, 0, 8), 0));
}

static void step_pause(struct task *task, struct model *model) {
    task_sleep(task, pick(model, 1, 80));
}

static void step_truncate(struct task *task, struct model *model) {
    int64_t end = pick(model, model->committed_end, model->end);
    log_truncate(task, model->log, end);
    EXPECT(model->log->assigned_end == end);
    model->end = end;
}

/* Reading */

/* Does what a read_committed consumer does with one fetch, and returns where the next starts. */
static int64_t consume(struct task *task, struct model *model, int64_t offset, int64_t end,
                       bool marks) {
    struct log_read read = {offset, end, (size_t)pick(model, 0, 1500), .at_least_one = true};
    if (log_read(task, model->log, &read) != STATUS_OK) return offset;
    if (read.range == NULL) return end;
    ARRAY(struct txn_span) aborted = {0};
    for (const struct txn_span *span = NULL;
         (span = log_next_aborted(model->log, span, offset, read.next_offset)) != NULL;)
        *ARRAY_PUSH(task->env, aborted) = *span;

    struct writer contents = {.env = task->env};
    EXPECT(fs_read(task, read.range->file, read.range->position,
                   writer_extend(&contents, read.range->size), read.range->size) == STATUS_OK);
    bool is_skipping[PRODUCERS + 1] = {0};
    struct batch batch;
    for (struct bytes rest = writer_bytes(&contents); batch_next(&rest, &batch) == STATUS_OK;) {
        FOR_EACH (span, aborted) {
            if (span->first_offset > batch.last_offset) continue;
            is_skipping[span->producer_id] = true;
            span->first_offset = INT64_MAX;
        }
        struct slot *slot = &model->slots[batch.base_offset];
        struct txn_marker marker;
        EXPECT(batch_crc_matches(&batch) && batch.producer_id == slot->producer_id);
        EXPECT(txn_marker_parse(&batch, &marker) == (slot->kind >= COMMIT));
        if (slot->kind >= COMMIT) EXPECT(marker.commits == (slot->kind == COMMIT));
        if (slot->kind == ABORT) is_skipping[slot->producer_id] = false;
        bool is_delivered = batch.record_count > 0 && slot->kind < COMMIT &&
                            (slot->kind == PLAIN || !is_skipping[slot->producer_id]);
        if (batch.record_count > 0)
            EXPECT(is_delivered == model_is_visible(model, batch.base_offset));
        slot->is_present |= marks;
        slot->is_delivered |= marks && batch.record_count > 0;
        offset = batch.last_offset + 1;
    }
    EXPECT(offset <= read.next_offset && read.next_offset <= end);
    file_range_release(read.range);
    writer_free(&contents);
    ARRAY_FREE(task->env, aborted);
    return offset;
}

static void run_reader(struct task *task, void *argument) {
    struct model *model = argument;
    while (task_sleep(task, pick(model, 1, 30)) == STATUS_OK) {
        int64_t end = log_stable_offset(model->log);
        consume(task, model, pick(model, model->log->start_offset, end), end, false);
    }
}

/* A record goes only for a later one that is committed, and a marker only after its batches. */
static void check_log(struct task *task, struct model *model) {
    int64_t start = model->log->start_offset, stable = log_stable_offset(model->log);
    EXPECT(stable == model_stable_offset(model));
    for (struct slot *slot = model->slots; slot < model->slots + model->end; slot++)
        slot->is_present = slot->is_delivered = false;
    for (int64_t offset = start; offset < stable;)
        offset = consume(task, model, offset, stable, true);

    bool is_displaced[KEYS] = {0};
    for (int64_t offset = stable; offset-- > start;) {
        const struct slot *slot = &model->slots[offset];
        if (slot->kind == DATA && slot->is_present) {
            int64_t marker = model_marker(model, offset);
            EXPECT(marker >= stable || model->slots[marker].is_present);
        }
        if (!model_is_visible(model, offset)) continue;
        EXPECT(slot->is_delivered || is_displaced[slot->key]);
        is_displaced[slot->key] = true;
    }
}

/* Lives */

static void model_open(struct task *task, struct model *model) {
    model->dir = log_dir_open(task, &model->config);
    EXPECT(model->dir != NULL);
    model->log = log_dir_find(model->dir, "t", 0);
    if (model->log == NULL)
        model->log = log_dir_create(task, model->dir, "t", 0, (struct uuid){{1}},
                                    &model->config.topic_defaults);
    EXPECT(model->log != NULL && model->log->assigned_end <= model->end);
    model->end = model->log->assigned_end;
    model->committed_end = MIN(model->committed_end, model->end);
    check_log(task, model);
    log_set_config(model->log, &model->config.topic_defaults);
}

static void run_life(struct task *task, void *argument) {
    static void (*const steps[])(struct task * task, struct model * model) = {
        step_append, step_append, step_append, step_append, step_commit,
        step_commit, step_pause,  step_pause,  step_pause,  step_truncate};
    struct model *model = argument;
    model_open(task, model);
    log_dir_start_upkeep(model->dir);
    model->readers = (struct task_group){0};
    task_spawn(task->env, &model->readers, run_reader, model);
    for (int64_t left = pick(model, 0, STEPS_MAX); left > 0; left--) {
        if ((model->config.topic_defaults.cleanup_policy & CLEANUP_DELETE) != 0 &&
            one_in(model, 40))
            log_raise_start(model->log, pick(model, 0, model->log->high_watermark));
        steps[rng_below(&model->rng, COUNT_OF(steps))](task, model);
        EXPECT(log_stable_offset(model->log) == model_stable_offset(model));
    }
    task_group_stop(task, &model->readers);
    log_dir_close(task, model->dir, 7);
}

/* Ends every transaction, pushes it all out of the active segment, and leaves the cleaner alone. */
static void run_settling(struct task *task, void *argument) {
    struct model *model = argument;
    model_open(task, model);
    for (int64_t id = 1; id <= PRODUCERS; id++) append(task, model, model_next(model, id, ABORT));
    for (int i = 0; i < 20; i++) append(task, model, (struct slot){PLAIN, NO_PRODUCER_ID});
    commit_to(task, model, model->end);
    EXPECT(log_stable_offset(model->log) == model->end);
    log_dir_start_upkeep(model->dir);
    task_sleep(task, 100 * (int64_t)HORIZON_MS);
    log_dir_close(task, model->dir, 7);
}

static bool model_ends_segment(const struct model *model, int64_t offset) {
    struct io_listing *listing = disk_list(model->fixture->host, DIRECTORY);
    struct path name = path_format("%020" PRId64 ".log", offset + 1);
    bool found = false;
    for (size_t i = 0; i < listing->count; i++)
        found |= strcmp(listing->entries[i].name, name.text) == 0;
    free(listing);
    return found;
}

/* No aborted record is left, and no marker without a reason to stay. */
static void run_last_life(struct task *task, void *argument) {
    struct model *model = argument;
    model_open(task, model);
    bool has_batches[PRODUCERS + 1] = {0};
    bool compacts = (model->config.topic_defaults.cleanup_policy & CLEANUP_COMPACT) != 0;
    for (int64_t offset = 1; compacts && offset < model->end; offset++) {
        const struct slot *slot = &model->slots[offset];
        if (slot->kind == PLAIN || !slot->is_present) continue;
        if (slot->kind == DATA) EXPECT(!slot->is_delivered || model_is_visible(model, offset));
        has_batches[slot->producer_id] |= slot->kind == DATA;
        if (slot->kind == DATA) continue;
        bool follows_first = model->slots[0].kind == DATA && model_marker(model, 0) == offset;
        EXPECT(has_batches[slot->producer_id] || follows_first || model->log->start_offset > 0 ||
               model_ends_segment(model, offset) ||
               slot->epoch == model_next(model, slot->producer_id, DATA).epoch);
        has_batches[slot->producer_id] = false;
    }
    log_dir_close(task, model->dir, 7);
}

static struct model *model_create(uint64_t seed) {
    static const int policies[] = {CLEANUP_COMPACT, CLEANUP_COMPACT, CLEANUP_DELETE,
                                   CLEANUP_COMPACT | CLEANUP_DELETE};
    struct model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->fixture = fixture_create(seed);
    model->rng = world_rng(model->fixture->world, "model");
    disk_write(model->fixture->host, "/data/meta.properties", bytes_of_string(""));

    struct topic_config topic = topic_config_default();
    topic.cleanup_policy = policies[seed % COUNT_OF(policies)];
    topic.delete_retention_ms = HORIZON_MS;
    topic.segment_bytes = pick(model, 300, 1200);
    topic.index_interval_bytes = pick(model, 0, 400);
    topic.min_cleanable_dirty_ratio = 0;
    model->config = (struct config){.log_dir = "/data",
                                    .topic_defaults = topic,
                                    .log_flush_offset_checkpoint_interval_ms = FOREVER,
                                    .log_retention_check_interval_ms = 500,
                                    .producer_id_expiration_check_interval_ms = FOREVER,
                                    .log_cleaner_enable = true};
    model->config.replica_high_watermark_checkpoint_interval_ms = pick(model, 50, 2000);
    model->config.log_cleaner_dedupe_buffer_size = one_in(model, 2) ? MIB : pick(model, 64, 300);
    model->config.log_cleaner_backoff_ms = pick(model, 20, 200);
    model->config.klamm_open_files_max = pick(model, 1, 5);
    return model;
}

static void model_spoil_file(struct model *model, const char *path) {
    struct host *host = model->fixture->host;
    struct bytes contents = disk_read(host, path);
    if (contents.size == 0 || one_in(model, 2)) {
        disk_remove(host, path);
        return;
    }
    uint8_t *copy = memcpy(malloc(contents.size), contents.data, contents.size);
    copy[rng_below(&model->rng, contents.size)] ^= 1;
    disk_write(host, path, bytes_make(copy, contents.size));
    free(copy);
}

/* Either some transaction indexes, or all indexes at once, or snapshots that can be made again. */
static void model_spoil(struct model *model) {
    struct host *host = model->fixture->host;
    struct io_listing *listing = disk_list(host, DIRECTORY);
    int64_t way = pick(model, 0, 2);
    bool keeps_all = model->config.topic_defaults.cleanup_policy == CLEANUP_COMPACT;
    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        const char *name = listing->entries[i].name;
        struct path path = path_format(DIRECTORY "/%s", name);
        if (way == 0 && strstr(name, ".txnindex") != NULL && one_in(model, 2))
            model_spoil_file(model, path.text);
        if (way == 1 && (strstr(name, "index") != NULL || strstr(name, ".txn") != NULL))
            disk_remove(host, path.text);
        if (way == 2 && keeps_all && strstr(name, ".snapshot") != NULL && one_in(model, 2))
            model_spoil_file(model, path.text);
    }
    free(listing);
}

static bool buggify(struct io *io, const char *site) {
    (void)site;
    return io->random(io) % 4 == 0;
}

static void model_live(struct model *model, const char *bug) {
    struct fixture *fixture = model->fixture;
    fixture->env->io->bug = bug;
    if (one_in(model, 2)) fixture->env->io->buggify = buggify;
    bool finished = fixture_try(fixture, run_life, model, (uint64_t)pick(model, 0, 3000));
    if (fixture->halted && model->failure[0] == '\0')
        snprintf(model->failure, sizeof model->failure, "the log gave up");
    if (model->failure[0] != '\0') return;
    if (one_in(model, 2)) {
        fixture_lose_power(fixture);
    } else {
        (finished ? fixture_restart : fixture_crash)(fixture);
    }
    if (one_in(model, 3)) model_spoil(model);
}

static bool run_seed(uint64_t seed, const char *bug) {
    struct model *model = model_create(seed);
    struct fixture *fixture = model->fixture;
    for (int life = 0; life < LIVES && model->failure[0] == '\0'; life++) model_live(model, bug);
    if (model->failure[0] == '\0') fixture->env->io->bug = bug;
    bool held = model->failure[0] == '\0' &&
                fixture_try(fixture, run_settling, model, EVENTS_PLENTY) &&
                fixture_try(fixture, run_last_life, model, EVENTS_PLENTY);
    if (!held && bug == NULL) print_error("%s\n%s", model->failure, fixture->log);
    if (!held) fixture_crash(fixture);
    fixture_free(fixture);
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
    for (uint64_t seed = first; seed <= MAX(first, last); seed++)
        if (!run_seed(seed, NULL)) fail_msg("seed %" PRIu64, seed);
}

static void test_model_notices_each_bug(void **state) {
    (void)state;
    static const char *const bugs[] = {"transaction-forgotten-between-groups",
                                       "abort-lost-beyond-map", "marker-compacted-by-key",
                                       "horizon-waits-for-dirt"};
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
