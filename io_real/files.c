/* Decides where each disk operation and job runs. A hand-over costs two thread switches, more than
 * a write into the page cache does, so whatever is unlikely to wait stays on the core thread. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io_real/internal.h"

enum {
    INLINE_READ_SIZE_MAX = 4 * MIB,
    /* Without spare cores, a hand-over pays only for a job that would hold up the loop. */
    SMALL_MACHINE_INLINE_COST = 2 * MIB,
    /* A write is slow if it takes this long, plus the time to copy its bytes at 200 MB/s. */
    SLOW_WRITE_NS = 20 * 1000 * 1000,
    SLOW_WRITE_NS_PER_BYTE = 5,
    WRITES_AWAY_NS = 1000 * 1000 * 1000,
    FRESH_NS = 1000 * 1000 * 1000,
};

struct errand {
    struct chore chore;
    struct real *real;
    struct io_op *op;
    struct io_result result;
    int64_t started_ns, ended_ns;
};

static void errand_run(struct chore *chore, struct io_scratch *scratch) {
    struct errand *errand = CONTAINER_OF(chore, struct errand, chore);
    const struct io_op *op = errand->op;
    if (op->kind == IO_JOB) {
        bool is_away = scratch != &errand->real->scratch;
        int64_t started_ns = is_away ? clock_now_ns() : 0;
        op->job.run(op->job.argument, scratch);
        if (is_away) errand->result.size = (uint64_t)(clock_now_ns() - started_ns);
        return;
    }
    errand->started_ns = clock_now_ns();
    errand->result = blocking_perform(op);
    errand->ended_ns = clock_now_ns();
}

static void files_note_write(const struct real *real, const struct io_op *op) {
    struct descriptor *file = real_descriptor(real, op->handle);
    if (real->now_ns < file->fresh_until_ns) return;
    file->fresh_position = op->write.position;
    file->fresh_until_ns = real->now_ns + FRESH_NS;
}

static void errand_conclude(const struct errand *errand) {
    struct real *real = errand->real;
    struct io_op *op = errand->op;
    int64_t allowed_ns = SLOW_WRITE_NS + (int64_t)errand->result.size * SLOW_WRITE_NS_PER_BYTE;
    if (op->kind == IO_WRITE && errand->ended_ns - errand->started_ns > allowed_ns)
        real->writes_away_until_ns[op->lane] = errand->ended_ns + WRITES_AWAY_NS;
    if (op->kind == IO_WRITE) files_note_write(real, op);
    if (errand->result.handle != IO_NO_HANDLE)
        real_add_descriptor(real, handle_number(errand->result.handle))->is_file =
            op->kind == IO_OPEN;
    real_complete(real, op, errand->result);
}

static void errand_finish(struct chore *chore) {
    struct errand *errand = CONTAINER_OF(chore, struct errand, chore);
    errand_conclude(errand);
    free(errand);
}

/* A short read is left to a worker: with RWF_NOWAIT it need not mean the end of the file. */
static bool files_read_cached(const struct io_op *op) {
    struct iovec vector = {op->read.data, op->read.size};
    return op->read.size <= INLINE_READ_SIZE_MAX && op->read.position <= INT64_MAX &&
           preadv2(handle_number(op->handle), &vector, 1, (off_t)op->read.position, RWF_NOWAIT) ==
               (ssize_t)op->read.size;
}

/* A file system that cannot tell counts as cached. */
static bool byte_is_cached(io_handle file, uint64_t position) {
    uint8_t byte;
    struct iovec vector = {&byte, 1};
    return preadv2(handle_number(file), &vector, 1, (off_t)position, RWF_NOWAIT) >= 0 ||
           errno != EAGAIN;
}

/* The kernel drops the oldest pages first, and reads ahead only so far, so the ends tell. */
bool files_range_is_cached(const struct real *real, const struct io_part *range) {
    const struct descriptor *file = real_descriptor(real, range->file);
    if (range->cold) return false;
    if (real->now_ns < file->fresh_until_ns && range->position >= file->fresh_position) return true;
    return byte_is_cached(range->file, range->position) &&
           byte_is_cached(range->file, range->position + range->size - 1);
}

static size_t write_size(const struct io_op *op) {
    size_t size = 0;
    for (size_t i = 0; i < op->write.count; i++) size += op->write.parts[i].size;
    return size;
}

/* NULL for the core thread. Jobs, quick writes, syncs and other disk work each have threads of
 * their own, so that none waits for another. */
static struct pool *files_choose_pool(struct real *real, const struct io_op *op) {
    size_t cost_max = real->has_spare_cores ? LARGE_SIZE : SMALL_MACHINE_INLINE_COST;
    if (op->kind == IO_JOB) return op->job.cost > cost_max ? &real->pools[POOL_JOBS] : NULL;
    bool is_copy = op->kind == IO_WRITE && real->now_ns >= real->writes_away_until_ns[op->lane];
    if (is_copy && (!real->has_spare_cores || write_size(op) < LARGE_SIZE)) return NULL;
    if (op->lane == IO_LANE_METADATA) return &real->pools[POOL_METADATA];
    if (is_copy) return &real->pools[POOL_WRITES];
    bool syncs = op->kind == IO_SYNC || op->kind == IO_SYNC_DIRECTORY;
    return &real->pools[syncs ? POOL_SYNCS : POOL_DATA];
}

void files_submit(struct real *real, struct io_op *op) {
    struct errand errand = {{.run = errand_run, .finish = errand_finish}, real, op};
    struct pool *pool = files_choose_pool(real, op);
    if (op->kind == IO_READ && files_read_cached(op)) {
        real_complete(real, op, (struct io_result){.size = op->read.size});
    } else if (pool == NULL) {
        errand_run(&errand.chore, &real->scratch);
        errand_conclude(&errand);
    } else {
        struct errand *away = memcpy(checked_resize(NULL, sizeof errand), &errand, sizeof errand);
        pool_add(pool, &away->chore);
    }
}

/* The last close of an unlinked file frees its blocks, which for a segment takes a while. */
struct last_close {
    struct chore chore;
    int number;
};

static void last_close_run(struct chore *chore, struct io_scratch *scratch) {
    (void)scratch;
    close(CONTAINER_OF(chore, struct last_close, chore)->number);
}

static void last_close_finish(struct chore *chore) {
    free(CONTAINER_OF(chore, struct last_close, chore));
}

void files_close(struct real *real, struct descriptor *file) {
    struct stat information;
    int number = file->number;
    bool unlinked = fstat(number, &information) == 0 && information.st_nlink == 0;
    real_remove_descriptor(real, file, !unlinked);
    if (!unlinked) return;
    struct last_close *last = checked_resize(NULL, sizeof *last);
    *last = (struct last_close){{.run = last_close_run, .finish = last_close_finish}, number};
    pool_add(&real->pools[POOL_DATA], &last->chore);
}
