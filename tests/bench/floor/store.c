#include "store.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/load/kafka.h"
#include "unpack.h"

enum { SYNC_THREADS = 64 };

struct partition *store_partition(struct store *store, int64_t index) {
    if (index < 0 || index >= PLAN_PARTITIONS_MAX) fail("there is no partition %d", (int)index);
    return &store->partitions[index];
}

static void create(struct store *store, int64_t index, const uint8_t *batch, size_t size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.log", store->directory, (int)index);
    struct partition *partition = store_partition(store, index);
    partition->file = open(path, O_RDWR | O_CREAT | O_EXCL, 0644);
    if (partition->file < 0) fail("%s: %s", path, strerror(errno));
    partition->batch_bytes = (int64_t)size;
    partition->batch_records = int_load(batch + BATCH_RECORD_COUNT_AT, 4);
    if (partition->batch_records < 1) fail("a batch has no records");
}

int64_t store_append(struct store *store, int64_t index, uint8_t *batch, size_t size) {
    if (size < BATCH_RECORDS_AT) fail("a batch is shorter than its header");
    uint32_t crc = ~crc32_iscsi(batch + BATCH_ATTRIBUTES_AT, (int)size - BATCH_ATTRIBUTES_AT, ~0U);
    if (crc != (uint32_t)int_load(batch + BATCH_CRC_AT, 4)) fail("a batch has a bad checksum");
    unpack(batch, size);

    struct partition *partition = store_partition(store, index);
    if (partition->file == 0) create(store, index, batch, size);
    if ((int64_t)size != partition->batch_bytes) fail("a partition's batches differ in size");
    int64_t offset = partition->written * partition->batch_records;
    int_store(batch, 8, offset);
    if (pwrite(partition->file, batch, size, partition->written++ * (off_t)size) != (ssize_t)size)
        fail("pwrite: %s", strerror(errno));
    partition->unsynced = true;
    return offset;
}

void store_sync(struct store *store) {
    static struct aiocb syncs[PLAN_PARTITIONS_MAX];
    aio_init(&(struct aioinit){
        .aio_threads = SYNC_THREADS, .aio_num = SYNC_THREADS, .aio_idle_time = 1});
    int count = 0;
    for (int i = 0; i < PLAN_PARTITIONS_MAX; i++) {
        if (!store->partitions[i].unsynced) continue;
        store->partitions[i].unsynced = false;
        syncs[count] = (struct aiocb){.aio_fildes = store->partitions[i].file,
                                      .aio_sigevent.sigev_notify = SIGEV_NONE};
        if (aio_fsync(O_DSYNC, &syncs[count++]) != 0) fail("aio_fsync: %s", strerror(errno));
    }
    for (int i = 0; i < count; i++) {
        const struct aiocb *awaited = &syncs[i];
        while (aio_error(awaited) == EINPROGRESS) aio_suspend(&awaited, 1, NULL);
        if (aio_return(&syncs[i]) != 0) fail("a sync failed");
    }
}
