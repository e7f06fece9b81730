#include "coordinator/load.h"

#include "base/fs.h"
#include "base/probe.h"
#include "record/compression.h"

enum { RECORDS_PER_SLICE = 2000, REPAIR_POLL_MS = 100 };

struct load {
    struct shard *shard;
    struct writer buffer;
    struct env_scratch scratch;
    int64_t record_count, yielded_at_count;
};

enum status shard_replay(struct shard *shard, const struct batch *batch, struct bytes records) {
    const struct machine *machine = shard->coordinator->machine;
    bool is_pending = batch_is_transactional(batch) && !batch_is_control(batch);
    if (is_pending && machine->replay_pending == NULL) return STATUS_UNSUPPORTED;
    struct txn_marker marker;
    if (machine->replay_marker != NULL && txn_marker_parse(batch, &marker))
        machine->replay_marker(shard->state, marker);

    struct record_cursor cursor = record_cursor_make(batch, records);
    struct record record;
    while (!batch_is_control(batch) && record_next(&cursor, &record)) {
        enum status status =
            is_pending ? machine->replay_pending(shard->state, batch->producer_id, &record)
                       : machine->replay(shard->state, &record);
        if (status != STATUS_OK) return status;
    }
    if (cursor.failed) return STATUS_MALFORMED;
    shard->replayed_end = batch->last_offset + 1;
    return STATUS_OK;
}

static enum status load_batch(struct load *load, const struct batch *batch) {
    if (!batch_crc_matches(batch) || batch->last_offset < load->shard->replayed_end)
        return STATUS_MALFORMED;
    if (batch->base_offset > load->shard->replayed_end)
        PROBE(load->buffer.env, "coordinator-loaded-across-a-gap");
    struct bytes records;
    enum status status = batch_decompress(batch, &load->scratch.scratch, &records);
    load->record_count += batch->record_count;
    return status == STATUS_OK ? shard_replay(load->shard, batch, records) : status;
}

static enum status load_buffer(struct task *task, struct load *load) {
    struct bytes rest = writer_bytes(&load->buffer);
    while (rest.size > 0 && shard_is_led(load->shard)) {
        struct batch batch;
        if (batch_next(&rest, &batch) != STATUS_OK) return STATUS_MALFORMED;
        enum status status = load_batch(load, &batch);
        if (status != STATUS_OK) return status;
        if (load->record_count - load->yielded_at_count < RECORDS_PER_SLICE) continue;
        load->yielded_at_count = load->record_count;
        task_yield(task);
    }
    return STATUS_OK;
}

/* Leaves the buffer empty if compaction has left nothing below `end_offset`. */
static enum status load_read(struct task *task, struct load *load, int64_t end_offset) {
    struct shard *shard = load->shard;
    struct log *log = shard->partition->log;
    shard->replayed_end = MAX(shard->replayed_end, log->start_offset);
    struct log_read read = {.offset = shard->replayed_end,
                            .end_offset = end_offset,
                            .size_max = shard->coordinator->load_buffer_size,
                            .at_least_one = true};
    load->buffer.size = 0;
    enum status status = log_read(task, log, &read);
    if (status != STATUS_OK || read.range == NULL) return status;

    uint8_t *data = writer_extend(&load->buffer, read.range->size);
    status = fs_read(task, read.range->file, read.range->position, data, read.range->size);
    if (read.range->revoked) {
        status = STATUS_CANCELLED;
    } else if (!log_check(log, status, "read")) {
        status = STATUS_IO_ERROR;
    }
    file_range_release(read.range);
    return status;
}

static enum status load_until(struct task *task, struct load *load, int64_t end_offset) {
    while (load->shard->replayed_end < end_offset && shard_is_led(load->shard)) {
        enum status status = load_read(task, load, end_offset);
        if (status == STATUS_CANCELLED) {
            task_yield(task);
            continue;
        }
        if (status == STATUS_MALFORMED && task_sleep(task, REPAIR_POLL_MS) == STATUS_OK) continue;
        if (status != STATUS_OK || load->buffer.size == 0) return status;
        status = load_buffer(task, load);
        if (status != STATUS_OK) return status;
    }
    return STATUS_OK;
}

/* The tail above the watermark is replayed too: a leader never truncates, so it will commit. */
bool shard_load(struct task *task, struct shard *shard) {
    struct env *env = task->env;
    struct log *log = shard->partition->log;
    int64_t started_ms = env_now_ms(env), end_offset = log->assigned_end;
    struct load load = {.shard = shard, .buffer.env = env, .scratch = env_scratch_make(env)};
    shard->replayed_end = 0;
    log_drain(task, log);
    end_offset = MIN(end_offset, log->assigned_end); /* The disk may have been full. */
    enum status status =
        log->written_end >= end_offset ? load_until(task, &load, end_offset) : STATUS_IO_ERROR;
    env_scratch_free(&load.scratch);
    writer_free(&load.buffer);

    if (!shard_is_led(shard)) {
        PROBE(env, "coordinator-deposed-while-loading");
        return false;
    }
    if (status != STATUS_OK) {
        log_error(env,
                  PARTITION_FORMAT ": the coordinator cannot load the batch at offset %" PRId64
                                   " (%s), and refuses this partition's clients. The files are "
                                   "untouched. Make another replica the leader.",
                  PARTITION_ARG(shard->partition), shard->replayed_end,
                  status == STATUS_UNSUPPORTED
                      ? "it is in a newer format than this version of klamm has"
                      : status_text(status));
        return false;
    }
    LOG_AT(env, load.record_count > 0 ? LOG_INFO : LOG_DEBUG,
           PARTITION_FORMAT ": coordinating in epoch %d, after loading %" PRId64
                            " records in %" PRId64 " ms",
           PARTITION_ARG(shard->partition), shard->leader_epoch, load.record_count,
           env_now_ms(env) - started_ms);
    return true;
}
