/* copy.c: brings a future log up to date with the log that it is to replace, as a follower would,
 * but from the same disks. The source may change at every wait. */
#include "base/probe.h"
#include "log/log_dir.h"
#include "log/store.h"

/* Where the future's batches stop being the source's (KIP-279). It may take several rounds. */
static int64_t copy_shared_end(const struct log *future, const struct log *source) {
    int32_t epoch = log_epoch_at(future, future->assigned_end - 1);
    if (epoch < 0) return MIN(future->assigned_end, source->written_end);
    struct epoch_end theirs = log_epoch_end(source, MIN(epoch, log_last_epoch(source)));
    struct epoch_end ours = log_epoch_end(future, theirs.epoch);
    return MIN(MIN(theirs.end_offset, ours.end_offset), source->written_end);
}

static enum status copy_read(struct task *task, struct log *source, struct log_read read,
                             struct buffer **buffer) {
    enum status status = log_read(task, source, &read);
    struct file_range *range = read.range;
    if (status != STATUS_OK) return status;
    if (range == NULL) return read.offset < source->start_offset ? STATUS_CANCELLED : STATUS_CLOSED;
    *buffer = buffer_create(task->env, range->size);
    status = fs_read(task, range->file, range->position, (*buffer)->data, range->size);
    if (range->revoked) {
        status = STATUS_CANCELLED;
    } else if (!log_check(source, status, "read")) {
        status = STATUS_IO_ERROR;
    }
    file_range_release(range);
    return status;
}

static enum status copy_append(struct task *task, struct log *future, struct buffer *buffer) {
    struct bytes batches = bytes_make(buffer->data, buffer->capacity);
    struct batch first;
    /* The source may start inside a batch. */
    if (future->start_offset == future->assigned_end &&
        batch_parse_header(batches, &first) == STATUS_OK &&
        first.base_offset < future->assigned_end)
        log_reset(task, future, first.base_offset);
    enum status status = log_append_as_follower(future, buffer, batches, INT32_MAX);
    log_drain(task, future);
    return status;
}

/* True if the future had to be cut or emptied. */
static bool copy_align(struct task *task, struct log *future, const struct log *source) {
    int64_t shared_end = copy_shared_end(future, source);
    if (shared_end < source->start_offset || future->start_offset > source->start_offset) {
        log_reset(task, future, source->start_offset);
    } else if (shared_end < future->assigned_end) {
        PROBE(task->env, "future-log-truncated");
        log_truncate(task, future, shared_end);
    } else {
        return false;
    }
    return true;
}

enum status log_copy(struct task *task, struct log *future, struct log *source, size_t *size) {
    struct store *ours = store_of(future), *theirs = store_of(source);
    size_t size_max = *size;
    *size = 0;
    future->config = source->config;
    future->config.flush_messages = future->config.flush_ms = FOREVER;
    if (ours->failed || theirs->failed) return STATUS_IO_ERROR;
    if (log_is_full(future)) return STATUS_NO_SPACE;

    /* The cleaner spares the source while it moves. If the source has been replaced, or was cleaned
     * before this process began, the future could hold values whose tombstones have gone. */
    if (ours->source_truncations != theirs->truncations) {
        ours->source_truncations = theirs->truncations;
        if ((source->config.cleanup_policy & CLEANUP_COMPACT) != 0 &&
            future->start_offset < future->assigned_end) {
            log_reset(task, future, source->start_offset);
            return STATUS_CANCELLED;
        }
    }
    if (copy_align(task, future, source)) return STATUS_CANCELLED;
    if (future->start_offset < source->start_offset) {
        log_delete_before(task, future, source->start_offset);
        return STATUS_CANCELLED;
    }
    if (future->assigned_end == source->written_end) return STATUS_OK;

    struct log_read read = {future->assigned_end, source->written_end, size_max, true};
    struct buffer *buffer = NULL;
    enum status status = copy_read(task, source, read, &buffer);
    if (status == STATUS_OK) {
        *size = buffer->capacity;
        status = copy_append(task, future, buffer);
    }
    buffer_unref(buffer);
    return status == STATUS_OK ? STATUS_CANCELLED : status;
}
