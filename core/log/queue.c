/* queue.c: takes appended batches to the disk. One write and one sync are in flight at a time, and
 * neither waits for the other: while a full segment syncs, writes go on into the next. Segments are
 * synced oldest first, so synced_end never passes a hole. */
#include "base/probe.h"
#include "log/store.h"

enum { GATHER_SIZE_MAX = 256 * KIB };

static void queue_start_write(struct store *store);
static void queue_start_sync(struct store *store);

/* Last in a callback, since the owner may call back in. */
static void queue_announce(struct store *store) {
    queue_advance(store);
    signal_raise(&store->progressed);
    if (store->log.on_progress != NULL) store->log.on_progress(store->log.owner);
}

static void queue_release(struct store *store, size_t count) {
    for (size_t i = 0; i < count; i++) {
        store->log.queued_size -= store->queue.items[i].bytes.size;
        buffer_unref(store->queue.items[i].buffer);
    }
    ARRAY_REMOVE(store->queue, 0, count);
}

void queue_discard(struct store *store) {
    queue_release(store, store->queue.count);
}

static void queue_on_post(struct io_op *op, struct io_result result) {
    (void)result;
    queue_start_write(CONTAINER_OF(op, struct store, write_op));
}

static void queue_on_space_timer(struct timer *timer) {
    struct store *store = CONTAINER_OF(timer, struct store, space_timer);
    env_post(store->env, &store->write_op, queue_on_post);
}

/* True if the write or the open has worked. Whatever a failed write left in the file lies beyond
 * written_size, where a rewind cuts it off or the next try covers it. */
static bool queue_check(struct store *store, enum status status, const char *action) {
    const char *path = store->queue.items[0].segment->path;
    bool may_go_on = store->volume != NULL || !store->env->is_stopping;
    if (status == STATUS_OK && store->volume == NULL)
        store->lacks_space = store->is_starved = false;
    if (store->stopping || status != STATUS_OK) signal_raise(&store->progressed);
    if (status != STATUS_NO_SPACE || !may_go_on) return store_check(store, status, action, path);

    store->writing_count = 0;
    if (store->stopping || store->failed) return false;
    store->lacks_space = true;
    if (store->volume != NULL) {
        volume_starve(store->volume, store->queue.items[0].bytes.size);
        task_spawn(store->env, &store->rewinder, store_rewind, store);
    } else {
        PROBE(store->env, "metadata-log-waits-for-space");
        fs_warn_of_wait(store->env, path);
        timer_start(store->env, &store->space_timer, FS_SPACE_RETRY_MS, queue_on_space_timer);
    }
    return false;
}

static void queue_on_write(struct io_op *op, struct io_result result) {
    struct store *store = CONTAINER_OF(op, struct store, write_op);
    struct segment *segment = store->queue.items[0].segment;
    if (store->gathered != NULL) memory_free(store->env, store->gathered);
    store->gathered = NULL;
    if (!queue_check(store, result.status, "write")) return;

    for (size_t i = 0; i < op->write.count; i++)
        segment->written_size += (uint32_t)op->write.parts[i].size;
    store->log.written_end = store->queue.items[store->writing_count - 1].end_offset;
    queue_release(store, store->writing_count);
    store->writing_count = 0;
    queue_start_write(store);
    queue_announce(store);
}

static void queue_on_open(struct io_op *op, struct io_result result) {
    struct store *store = CONTAINER_OF(op, struct store, write_op);
    struct segment *segment = store->queue.items[0].segment;
    if (result.status == STATUS_OK) segment_adopt_file(segment, result.handle);
    if (queue_check(store, result.status, "open")) queue_start_write(store);
}

/* When more small batches wait than one write has parts, copying them beats making more writes. */
static bool queue_gather(struct store *store) {
    const struct queued_write *queue = store->queue.items;
    size_t count = 0, size = 0;
    while (count < store->queue.count && queue[count].segment == queue[0].segment &&
           size + queue[count].bytes.size <= GATHER_SIZE_MAX)
        size += queue[count++].bytes.size;
    if (count <= IO_PARTS_MAX) return false;

    uint8_t *next = store->gathered = memory_resize(store->env, NULL, size);
    for (size_t i = 0; i < count; next += queue[i++].bytes.size)
        memcpy(next, queue[i].bytes.data, queue[i].bytes.size);
    store->parts[0] = bytes_make(store->gathered, size);
    store->writing_count = count;
    return true;
}

/* Returns the number of parts. */
static size_t queue_fill_parts(struct store *store) {
    if (store->queue.count > IO_PARTS_MAX && queue_gather(store)) return 1;
    const struct queued_write *queue = store->queue.items;
    size_t count_max = BUGGIFY(store->env, "log-write-one-part") ? 1 : IO_PARTS_MAX;
    size_t count = 0;
    for (; count < MIN(store->queue.count, count_max) && queue[count].segment == queue[0].segment;
         count++)
        store->parts[count] = queue[count].bytes;
    return store->writing_count = count;
}

static void queue_start_write(struct store *store) {
    if (store->stopping) signal_raise(&store->progressed);
    if (store->stopping || store->failed || store->queue.count == 0) return;
    struct segment *segment = store->queue.items[0].segment;
    struct io_op *op = &store->write_op;
    segment_hold_for_writing(segment, true);
    op->lane = store->lane;
    if (segment->file == IO_NO_HANDLE) {
        op->kind = IO_OPEN;
        op->done = queue_on_open;
        op->path.name = segment->path;
        op->path.flags = IO_OPEN_WRITE | (segment->exists ? 0 : IO_OPEN_CREATE | IO_OPEN_TRUNCATE);
    } else {
        op->kind = IO_WRITE;
        op->done = queue_on_write;
        op->handle = segment->file;
        op->write.parts = store->parts;
        op->write.count = queue_fill_parts(store);
        op->write.position = segment->written_size;
    }
    env_submit(store->env, op);
}

void queue_push(struct store *store, struct buffer *buffer, struct bytes bytes) {
    struct segment *segment = store_active(store);
    struct queued_write *last =
        store->queue.count > store->writing_count ? &ARRAY_LAST(store->queue) : NULL;
    if (last == NULL || last->buffer != buffer || last->segment != segment ||
        last->bytes.data + last->bytes.size != bytes.data) {
        last = ARRAY_PUSH(store->env, store->queue);
        *last = (struct queued_write){buffer_ref(buffer), bytes_make(bytes.data, 0), segment};
    }
    last->bytes.size += bytes.size;
    last->end_offset = store->log.assigned_end;
    store->log.queued_size += bytes.size;
    env_post(store->env, &store->write_op, queue_on_post);
}

static void queue_on_sync(struct io_op *op, struct io_result result) {
    struct store *store = CONTAINER_OF(op, struct store, sync_op);
    struct segment *segment = store_segment(store, store->log.synced_end);
    if (result.status != STATUS_OK && BUG(store->env, "retry-failed-sync")) {
        env_submit(store->env, op);
        return;
    }
    /* The kernel may have dropped the pages, and a second sync would not say so. */
    const char *path = op->kind == IO_SYNC ? segment->path : store->directory;
    if (store->stopping) signal_raise(&store->progressed);
    if (!store_check(store, result.status, "sync", path)) return;

    if (op->kind == IO_SYNC) {
        store->log.synced_end = store->syncing_end;
        queue_announce(store);
        return;
    }
    segment->name_is_durable = true;
    signal_raise(&store->progressed);
    queue_start_sync(store);
}

static void queue_start_sync(struct store *store) {
    const struct log *log = &store->log;
    struct io_op *op = &store->sync_op;
    int64_t wanted = store->lacks_space ? log->written_end : store->sync_wanted;
    if (store->stopping || store->failed || op->pending || wanted <= log->synced_end) return;
    const struct segment *segment = store_segment(store, log->synced_end);
    if (log->written_end < MIN(wanted, segment->end_offset)) return;

    op->lane = store->lane;
    op->done = queue_on_sync;
    /* Syncing a new file does not keep its name (KAFKA-3968). */
    if (!segment->name_is_durable && !BUG(store->env, "no-directory-sync")) {
        op->kind = IO_SYNC_DIRECTORY;
        op->path.name = store->directory;
    } else {
        op->kind = IO_SYNC;
        op->handle = segment->file;
        store->syncing_end = MIN(log->written_end, segment->end_offset);
    }
    env_submit(store->env, op);
}

static void queue_want_sync(struct store *store, int64_t end_offset) {
    store->sync_wanted = MAX(store->sync_wanted, end_offset);
    queue_start_sync(store);
}

static void queue_on_flush_timer(struct timer *timer) {
    struct store *store = CONTAINER_OF(timer, struct store, flush_timer);
    queue_want_sync(store, store->log.written_end);
}

void queue_advance(struct store *store) {
    const struct log *log = &store->log;
    if (store->stopping || store->is_recovering_again) return;
    int64_t unclaimed = log->written_end - MAX(store->sync_wanted, log->synced_end);
    if (unclaimed >= log->config.flush_messages) {
        store->sync_wanted = log->written_end;
    } else if (unclaimed > 0 && log->config.flush_ms != FOREVER &&
               !timer_is_running(&store->flush_timer)) {
        timer_start(store->env, &store->flush_timer, log->config.flush_ms, queue_on_flush_timer);
    }
    queue_start_sync(store);
    seal_soon(store);
}

void queue_stop(struct task *task, struct store *store) {
    store->stopping = true;
    store->log.on_progress = NULL;
    timer_stop(&store->flush_timer);
    timer_stop(&store->space_timer);
    signal_raise(&store->progressed);
    while (store->write_op.pending || store->sync_op.pending)
        signal_wait_surely(task, &store->progressed);
    queue_release(store, store->queue.count);
    ARRAY_FREE(store->env, store->queue);
}

void log_drain(struct task *task, struct log *log) {
    struct store *store = store_of(log);
    int64_t end = log->assigned_end;
    while (!store->failed && log_durable_end(log) < MIN(end, log->assigned_end))
        signal_wait_surely(task, &store->progressed);
}

void log_flush(struct task *task, struct log *log) {
    struct store *store = store_of(log);
    /* A truncation may come between the sync and our turn to run. It has flushed for us. */
    uint64_t truncations = store->truncations;
    int64_t end = log->assigned_end;
    queue_want_sync(store, end);
    while (!store->failed && log->synced_end < end && store->truncations == truncations)
        signal_wait_surely(task, &store->progressed);
}
