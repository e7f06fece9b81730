/* The input is a data directory: segments, indexes, producer snapshots and checkpoints. Opening it
 * or using its logs may halt the node with a reason. Otherwise each log can be read, searched,
 * patched from whatever batches the input holds, appended to and truncated, and ends at the same
 * offset when it is opened again. */
#include "log/log_dir.h"
#include "base/fs.h"
#include "fuzz/support/batches.h"
#include "fuzz/support/files.h"
#include "fuzz/support/inspection.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "log/damage.h"
#include "log/transactions.h"
#include "record/txn_marker.h"

#define DATA_DIRECTORY "/data"

enum { SEED_BATCH_COUNT = 10, BATCHES_IN_EPOCH = 4, READ_SIZE_MAX = 200, BROKER_EPOCH = 5 };

static const char settings[] = "log.dirs=" DATA_DIRECTORY "\n"
                               "klamm.allow.small.segments=true\n"
                               "klamm.open.files.max=2\n"
                               "log.segment.bytes=500\n"
                               "log.index.interval.bytes=100\n";

static const struct config *config;
static struct writer new_batch, retried_batch;

static enum kafka_error append(struct env *env, struct log *log, struct bytes bytes, int32_t epoch,
                               struct log_appended *appended) {
    struct buffer *buffer = buffer_create(env, bytes.size);
    struct bytes copy = bytes_make(memcpy(buffer->data, bytes.data, bytes.size), bytes.size);
    struct batch batch;
    batch_next(&copy, &batch);
    if (epoch > log_last_epoch(log)) log_start_epoch(log, epoch);
    struct txn_permit permit = {0};
    if (batch_is_transactional(&batch))
        log_take_guard(log, (struct txn_intent){batch.producer_id}, &permit.guard);
    enum kafka_error error = log_append_transactional(log, buffer, &batch, epoch, permit, appended);
    buffer_unref(buffer);
    return error;
}

/* Seeds */

static void add_seed(struct task *task, struct workshop *workshop) {
    files_add_seed(workshop, process_host(process_of_io(task->env->io)), DATA_DIRECTORY);
}

/* Opens a transaction, or aborts it. */
static void append_transactional(struct task *task, struct workshop *workshop, struct log *log,
                                 int32_t step) {
    struct writer marker = {.env = task->env};
    struct batch_fields fields = batch_fields_idempotent(step / 2 * SAMPLE_RECORD_COUNT);
    fields.attributes = BATCH_TRANSACTIONAL;
    fields.producer_id++;
    txn_marker_build(&marker, (struct txn_marker){fields.producer_id}, SAMPLE_TIMESTAMP);
    append(task->env, log,
           step % 2 == 0 ? batch_sample(workshop, fields, CODEC_NONE) : writer_bytes(&marker),
           log_last_epoch(log), &(struct log_appended){0});
    writer_free(&marker);
}

/* So that a patch can fit where the first segment is spoilt. */
static void copy_for_donor(struct task *task) {
    struct host *host = process_host(process_of_io(task->env->io));
    struct bytes segment = disk_read(host, DATA_DIRECTORY "/t-0/00000000000000000000.log");
    if (segment.size > 0) disk_write(host, DATA_DIRECTORY "/t-0/theirs", segment);
}

/* Takes the directory as a crash would leave it, and as a clean stop does. */
static void write_seeds(struct task *task, void *argument) {
    struct workshop *workshop = argument;
    fs_make_directories(task, DATA_DIRECTORY);
    struct log_dir *dir = log_dir_open(task, config);
    log_dir_create(task, dir, "t", 0, (struct uuid){"a topic's own id"}, &config->topic_defaults);
    for (int32_t i = 0; i < SEED_BATCH_COUNT; i++) {
        struct log *log = log_dir_find(dir, "t", 0);
        struct batch_fields fields = batch_fields_idempotent(i * SAMPLE_RECORD_COUNT);
        enum codec codec = i % 2 == 0 ? CODEC_NONE : (enum codec)(i % CODEC_COUNT);
        append(task->env, log, batch_sample(workshop, fields, codec), i / BATCHES_IN_EPOCH,
               &(struct log_appended){0});
        int64_t committed = log->assigned_end;
        if (i % 2 == 1) append_transactional(task, workshop, log, i / 2);
        log_flush(task, log);
        log->high_watermark = committed;
        if (i == SEED_BATCH_COUNT - 1) log_delete_before(task, log, SAMPLE_RECORD_COUNT + 1);
        if (i % BATCHES_IN_EPOCH != 1) continue;

        add_seed(task, workshop);
        log_dir_close(task, dir, BROKER_EPOCH);
        copy_for_donor(task);
        add_seed(task, workshop);
        dir = log_dir_open(task, config);
    }
    log_dir_close(task, dir, BROKER_EPOCH);
}

static void seed(struct workshop *workshop) {
    struct config_error error;
    config = config_load(workshop->env, &(struct config_source){.text = bytes_of_string(settings)},
                         &error);
    require(config != NULL, "%s", error.text);
    new_batch.env = retried_batch.env = workshop->env;
    write_bytes(&retried_batch, batch_sample(workshop, batch_fields_idempotent(0), CODEC_NONE));
    write_bytes(&new_batch, batch_sample(workshop, batch_fields_default(), CODEC_NONE));

    struct sandbox *sandbox = sandbox_create();
    require(sandbox_run(sandbox, write_seeds, workshop), "%s", sandbox->last_error);
    sandbox_free(sandbox);
}

static struct bytes mutate_data_file(struct workshop *workshop, struct bytes piece) {
    return mutate_file(workshop, piece, mutate_raw);
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_pieces(workshop, input, mutate_data_file);
}

/* Running. A halted process runs on to its next wait, so it is asked before each check. */

struct trial {
    struct sandbox *sandbox;
    struct task *task;
    struct bytes input;
    struct donor donor;
};

static bool trial_goes_on(const struct trial *trial) {
    return !sandbox_has_halted(trial->sandbox);
}

/* The offset after the batches that a read at `offset` gives, or -1 if they are damaged. */
static int64_t read_at(struct trial *trial, struct log *log, int64_t offset) {
    struct log_read read = {offset, log->written_end, READ_SIZE_MAX, .at_least_one = true};
    if (!log_read_recent(log, &read) && log_read(trial->task, log, &read) != STATUS_OK) return -1;
    /* An unrecovered log ends at its recovery point, which may lie inside a batch. */
    if (read.range == NULL && log->is_unrecovered) return -1;
    require(read.range != NULL, "offset %" PRId64 " is in the log, but cannot be read", offset);

    struct writer contents = {.env = trial->task->env};
    const struct file_range *range = read.range;
    enum status status = fs_read(trial->task, range->file, range->position,
                                 writer_extend(&contents, range->size), range->size);
    require(status == STATUS_OK, "a range cannot be read: %s", status_text(status));
    int64_t end_offset = -1;
    struct batch batch;
    for (struct bytes rest = writer_bytes(&contents); batch_next(&rest, &batch) == STATUS_OK;) {
        require(end_offset >= 0 || offset <= batch.last_offset,
                "a read at offset %" PRId64 " starts with an earlier batch", offset);
        end_offset = MAX(end_offset, batch.last_offset + 1);
    }
    writer_free(&contents);
    file_range_release(read.range);
    return end_offset;
}

static void read_all(struct trial *trial, struct log *log) {
    require(log->start_offset >= 0 && log->start_offset <= log_stable_offset(log) &&
                log_stable_offset(log) <= log->high_watermark &&
                log->high_watermark <= log->synced_end && log->synced_end <= log->assigned_end,
            "the offsets of a log are out of order");
    for (int64_t offset = log->start_offset;
         trial_goes_on(trial) && offset >= 0 && offset < log->written_end;) {
        log_epoch_end(log, log_epoch_at(log, offset));
        offset = read_at(trial, log, offset);
    }
    struct log_found found;
    log_find_max_timestamp(trial->task, log, log->written_end, &found);
    log_find_timestamp(trial->task, log, SAMPLE_TIMESTAMP + 10, log->written_end, &found);
    log_find_timestamp(trial->task, log, INT64_MAX, log->written_end, &found);
}

static void append_and_read(struct trial *trial, struct log *log) {
    struct log_appended appended;
    int32_t epoch = MAX(log_last_epoch(log), SEED_BATCH_COUNT);
    append(trial->task->env, log, writer_bytes(&retried_batch), epoch, &appended);
    if (append(trial->task->env, log, writer_bytes(&new_batch), epoch, &appended) != KAFKA_NONE)
        return;
    log_flush(trial->task, log);
    if (!trial_goes_on(trial)) return;
    require(read_at(trial, log, appended.base_offset) == log->assigned_end || !trial_goes_on(trial),
            "an appended batch cannot be read back");
}

/* The input from its last sound batch that holds the offset, or else from the next after that. */
static enum status donate(struct task *task, struct donor *donor, int64_t offset,
                          struct donation *donation) {
    (void)task;
    struct bytes input = CONTAINER_OF(donor, struct trial, donor)->input;
    int64_t best = INT64_MAX;
    for (size_t at = 0; at < input.size; at++) {
        struct bytes rest = bytes_skip(input, at);
        struct batch batch;
        if (batch_next(&rest, &batch) != STATUS_OK || batch.last_offset < offset ||
            batch.base_offset > best || !batch_crc_matches(&batch))
            continue;
        best = batch.base_offset;
        *donation =
            (struct donation){bytes_skip(input, at), -1, batch.last_offset + (int64_t)(at % 2)};
    }
    return best < INT64_MAX ? STATUS_OK : STATUS_NOT_FOUND;
}

/* Each way in turn, until one has worked. */
static void repair(struct trial *trial, struct log *log) {
    struct log_hole hole;
    log_scrub(trial->task, log, &(struct scrub_pace){0});
    if (trial_goes_on(trial) && log->is_damaged) log_patch(trial->task, log, &trial->donor);
    if (trial_goes_on(trial) && trial->input.size % 2 == 0 && log_first_hole(log, &hole)) {
        log_give_up_before(trial->task, log, hole.end_offset);
        log_patch(trial->task, log, NULL);
    }
    if (trial_goes_on(trial)) log_give_up_from_hole(trial->task, log);
    if (trial_goes_on(trial) && log->is_damaged)
        log_give_up_all(trial->task, log, log->start_offset);
    require(!trial_goes_on(trial) || !log->is_damaged, "an emptied log is damaged");
}

static void exercise(struct trial *trial, struct log *log) {
    read_all(trial, log);
    if (trial_goes_on(trial)) repair(trial, log);
    if (trial_goes_on(trial)) read_all(trial, log);
    if (trial_goes_on(trial)) append_and_read(trial, log);
    if (trial_goes_on(trial))
        log_truncate(trial->task, log,
                     log->start_offset + (log->assigned_end - log->start_offset) / 2);
    if (trial_goes_on(trial)) append_and_read(trial, log);
}

static uint64_t sum_of_ends(struct log_dir *dir) {
    uint64_t sum = 0;
    LIST_FOR_EACH (struct log, log, &dir->logs, link) sum += (uint64_t)log->assigned_end;
    return sum;
}

static void trial_run(struct task *task, void *argument) {
    struct trial *trial = argument;
    trial->task = task;
    fs_make_directories(task, DATA_DIRECTORY);
    inspect_everything(task, DATA_DIRECTORY);
    struct log_dir *dir = log_dir_open(task, config);
    if (dir == NULL) return;
    LIST_FOR_EACH (struct log, log, &dir->logs, link)
        if (trial_goes_on(trial)) exercise(trial, log);
    if (!trial_goes_on(trial)) return;

    uint64_t ends = sum_of_ends(dir);
    log_dir_close(task, dir, BROKER_EPOCH);
    dir = log_dir_open(task, config);
    if (dir == NULL) return;
    require(sum_of_ends(dir) == ends, "a log ends elsewhere after a clean stop");
    log_dir_close(task, dir, BROKER_EPOCH);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    files_restore(sandbox->host, DATA_DIRECTORY, input);
    sandbox_run(sandbox, trial_run,
                &(struct trial){sandbox, .input = input, .donor.fetch = donate});
}

const struct fuzz_target fuzz_target = {
    .aims = "core/log core/inspect", seed, mutate, cross_pieces, run};
