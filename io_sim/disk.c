/* The operations of io.h on a simulated disk, their timing and their faults. Errors are those that
 * io_real/ makes of Linux's. */
#include "io_sim/disk.h"

#include "io_sim/internal.h"

enum { DISK_BYTES_PER_US = 1000, FILE_SIZE_MAX = 1024 * MIB };

void disk_init(struct host *host) {
    struct disk *disk = &host->disk;
    disk->settings = (struct disk_settings){.latency = {.min_us = 5, .max_us = 200},
                                            .sync_latency = {.min_us = 200, .max_us = 3000},
                                            .job_latency = {.min_us = 1, .max_us = 50},
                                            .capacity = DISK_CAPACITY};
    disk->rng = rng_make(world_rng(host->world, host->name).state, "disk");
    tree_init(&disk->tree);
}

static struct disk *flight_disk(const struct flight *flight) {
    return &flight->process->host->disk;
}

static uint64_t disk_free_space(const struct disk *disk) {
    return disk->settings.capacity - MIN(disk->tree.used, disk->settings.capacity);
}

/* The extremes are the likeliest to matter, and an even chance per sector would never give them. */
static struct fate disk_fate(struct disk *disk) {
    static const uint32_t chances[] = {0, 0, 10 * PERCENT, 50 * PERCENT, 90 * PERCENT, CERTAIN};
    struct fate fate = {.rng = &disk->rng};
    switch (disk->settings.survival) {
    case DISK_KEEPS_NONE: break;
    case DISK_KEEPS_ALL: fate.survival_chance = CERTAIN; break;
    case DISK_KEEPS_ANY: fate.survival_chance = chances[rng_below(fate.rng, COUNT_OF(chances))];
    }
    return fate;
}

/* Files. */

static size_t write_size(const struct io_op *op) {
    size_t size = 0;
    for (size_t i = 0; i < op->write.count; i++) size += op->write.parts[i].size;
    return size;
}

/* Writes the first `size` bytes of the op, or as many as fit. */
static enum status file_write(struct flight *flight, size_t size) {
    struct inode *file = flight->object;
    uint64_t position = flight->op->write.position;
    if (position > FILE_SIZE_MAX || size > FILE_SIZE_MAX - position) return STATUS_TOO_LARGE;
    uint64_t end_max = file->contents.written.size + disk_free_space(flight_disk(flight));
    size_t fitting = MIN(size, end_max - MIN(position, end_max));

    uint64_t end = position + fitting;
    for (const struct bytes *part = flight->op->write.parts; position < end; part++) {
        size_t piece = MIN(part->size, end - position);
        inode_write(file, position, bytes_make(part->data, piece));
        position += piece;
    }
    flight->result.size = fitting;
    return fitting == size ? STATUS_OK : STATUS_NO_SPACE;
}

static void file_write_in_part(struct flight *flight) {
    struct rng *rng = &flight_disk(flight)->rng;
    size_t size = write_size(flight->op);
    size_t landed = rng_chance(rng, 50 * PERCENT) ? rng_below(rng, size) : size * rng_below(rng, 2);
    flight->process->world->counters.torn_writes += landed > 0 && landed < size;
    file_write(flight, landed);
}

static enum status file_read(struct flight *flight) {
    struct inode *file = flight->object;
    struct bytes rest = contents_view(&file->contents.written);
    rest = bytes_skip(rest, MIN(flight->op->read.position, rest.size));
    flight->result.size = MIN(flight->op->read.size, rest.size);
    if (flight->result.size > 0) memcpy(flight->op->read.data, rest.data, flight->result.size);
    return STATUS_OK;
}

static enum status file_truncate(struct inode *file, uint64_t size) {
    if (size > FILE_SIZE_MAX) return STATUS_TOO_LARGE;
    inode_truncate(file, size);
    return STATUS_OK;
}

static void file_fail_sync(struct flight *flight) {
    struct disk *disk = flight_disk(flight);
    struct world_counters *counters = &flight->process->world->counters;
    struct inode *file = flight->object;
    size_t lost = contents_lose_unsynced(&file->contents, disk_fate(disk), true);
    counters->failed_syncs++;
    counters->lost_sectors += lost;
    counters->lossy_syncs += lost > 0;
    disk->losses += lost > 0;
}

/* Paths. */

static enum status path_open(struct flight *flight, const struct place *place) {
    bool is_lock = flight->kind == IO_LOCK;
    unsigned flags = is_lock ? IO_OPEN_WRITE | IO_OPEN_CREATE : flight->op->path.flags;
    struct inode *file = place->inode;
    if (file == NULL && (flags & IO_OPEN_CREATE) == 0) return STATUS_NOT_FOUND;
    if (file == NULL) file = tree_create(&flight_disk(flight)->tree, place, false);
    if (file->is_directory) return STATUS_IO_ERROR;
    if (is_lock && file->locked) return STATUS_IN_USE;
    if ((flags & IO_OPEN_TRUNCATE) != 0) inode_truncate(file, 0);

    file->locked |= is_lock;
    struct handle handle = {.kind = is_lock ? HANDLE_LOCK : HANDLE_FILE,
                            .writable = (flags & IO_OPEN_WRITE) != 0,
                            .object = inode_ref(file)};
    flight->result.handle = process_add_handle(flight->process, handle);
    flight->result.size = file->contents.written.size;
    return STATUS_OK;
}

static bool inode_is_empty_directory(const struct inode *inode) {
    return inode->is_directory && inode->views[VIEW_CURRENT].child_count == 0;
}

static enum status path_rename(struct inode *inode, const char *target_path) {
    struct place target;
    enum status status = tree_resolve(inode->tree, target_path, &target);
    if (status != STATUS_OK || target.inode == inode) return status;
    if (target.parent == NULL) return STATUS_IO_ERROR;
    for (struct inode *at = target.parent; at != NULL; at = at->views[VIEW_CURRENT].parent)
        if (at == inode) return STATUS_IO_ERROR;
    if (target.inode != NULL && target.inode->is_directory != inode->is_directory)
        return inode->is_directory ? STATUS_NOT_FOUND : STATUS_IO_ERROR;
    if (target.inode != NULL && inode->is_directory && !inode_is_empty_directory(target.inode))
        return STATUS_NOT_EMPTY;
    tree_move(inode, &target);
    return STATUS_OK;
}

static enum status directory_perform(struct flight *flight, const struct place *place) {
    struct inode *directory = place->inode;
    if (!directory->is_directory) return STATUS_NOT_FOUND;
    if (flight->kind == IO_LIST_DIRECTORY) {
        void *memory = heap_allocate(&flight->process->heap, inode_listing_size(directory));
        flight->result.listing = inode_fill_listing(directory, memory);
    } else if (flight->kind == IO_SYNC_DIRECTORY) {
        tree_sync_directory(directory);
    } else {
        if (!inode_is_empty_directory(directory)) return STATUS_NOT_EMPTY;
        if (place->parent == NULL) return STATUS_IO_ERROR;
        tree_remove(directory);
    }
    return STATUS_OK;
}

static enum status path_perform(struct flight *flight) {
    struct disk *disk = flight_disk(flight);
    struct place place;
    enum status status = tree_resolve(&disk->tree, flight->op->path.name, &place);
    if (status != STATUS_OK) return status;
    if (flight->kind == IO_OPEN || flight->kind == IO_LOCK) return path_open(flight, &place);
    if (flight->kind == IO_MAKE_DIRECTORY) {
        if (place.inode != NULL) return STATUS_EXISTS;
        tree_create(&disk->tree, &place, true);
        return STATUS_OK;
    }

    if (place.inode == NULL) return STATUS_NOT_FOUND;
    switch (flight->kind) {
    case IO_STAT: flight->result.size = place.inode->contents.written.size; return STATUS_OK;
    case IO_FREE_SPACE:
        flight->result.size = disk_free_space(disk);
        flight->result.capacity = disk->settings.capacity;
        return STATUS_OK;
    case IO_RENAME: return path_rename(place.inode, flight->op->path.target);
    case IO_UNLINK:
        if (place.inode->is_directory) return STATUS_IO_ERROR;
        tree_remove(place.inode);
        return STATUS_OK;
    default: return directory_perform(flight, &place);
    }
}

/* Flights. */

static enum status disk_perform(struct flight *flight) {
    struct inode *file = flight->object;
    switch (flight->kind) {
    case IO_READ: return file_read(flight);
    case IO_WRITE: return file_write(flight, write_size(flight->op));
    case IO_SYNC: contents_sync(&file->contents); return STATUS_OK;
    case IO_TRUNCATE: return file_truncate(file, flight->op->truncate_size);
    default: return path_perform(flight);
    }
}

static enum status disk_fail(struct flight *flight) {
    struct world_counters *counters = &flight->process->world->counters;
    counters->failed_reads += flight->kind == IO_READ;
    counters->failed_writes += flight->kind == IO_WRITE;
    if (flight->kind == IO_WRITE) file_write_in_part(flight);
    if (flight->kind == IO_SYNC) file_fail_sync(flight);
    return STATUS_IO_ERROR;
}

static bool flight_is_in_dead_directory(const struct flight *flight) {
    struct disk *disk = flight_disk(flight);
    size_t size = strlen(disk->dead_path);
    if (size == 0) return false;
    if (flight->kind < IO_READ || flight->kind > IO_TRUNCATE) {
        const char *path = flight->op->path.name;
        return strncmp(path, disk->dead_path, size) == 0 &&
               (path[size] == '/' || path[size] == '\0');
    }
    const struct inode *dead = tree_find(&disk->tree, disk->dead_path), *inode = flight->object;
    while (inode != NULL && inode != dead) inode = inode->views[VIEW_CURRENT].parent;
    return inode != NULL;
}

static bool disk_attempt(struct flight *flight) {
    unsigned *fails_in = &flight_disk(flight)->fails_in[flight->kind];
    bool fails = *fails_in > 0 && --*fails_in == 0;
    fails |= flight_is_in_dead_directory(flight);
    enum status status = fails ? disk_fail(flight) : disk_perform(flight);
    return flight_finish(flight, status, status == STATUS_OK ? flight->result.size : 0);
}

void disk_begin(struct flight *flight) {
    struct disk *disk = flight_disk(flight);
    struct world *world = flight->process->world;
    const struct io_op *op = flight->op;
    int64_t *workers = disk->busy_until_us[op->lane], *worker = workers;
    for (size_t i = 1; i < LANE_WORKERS; i++)
        if (workers[i] < *worker) worker = &workers[i];

    bool is_sync = op->kind == IO_SYNC || op->kind == IO_SYNC_DIRECTORY;
    size_t size = op->kind == IO_WRITE ? write_size(op) : op->kind == IO_READ ? op->read.size : 0;
    int64_t duration_us = rng_latency_us(&disk->rng, is_sync ? &disk->settings.sync_latency
                                                             : &disk->settings.latency);
    if (disk->settings.extra_max_us > 0)
        duration_us += rng_between(&disk->rng, 0, disk->settings.extra_max_us);
    world->counters.stalled_disk_ops += disk->stalled_until_us > world->now_us;
    flight->started_us = MAX(MAX(world->now_us, disk->stalled_until_us), *worker);
    *worker = flight->started_us + duration_us + (int64_t)(size / DISK_BYTES_PER_US);

    /* A sync need not cover a write that ends while it runs, so it may take effect early. */
    bool early = is_sync && rng_chance(&disk->rng, 50 * PERCENT);
    flight->attempt = disk_attempt;
    flight->report_us = *worker;
    flight_wake(flight, early ? flight->started_us : *worker);
}

void disk_interrupt(struct flight *flight) {
    if (flight->attempt != disk_attempt || flight->started_us > flight->process->world->now_us ||
        flight->kind == IO_READ || !flight_is_intact(flight))
        return;
    if (flight->kind == IO_WRITE) {
        file_write_in_part(flight);
    } else if (rng_chance(&flight_disk(flight)->rng, 50 * PERCENT)) {
        disk_perform(flight);
    }
}

/* Faults. */

bool disk_lose_power(struct host *host) {
    struct disk *disk = &host->disk;
    struct world_counters *counters = &host->world->counters;
    struct tree_losses losses = tree_lose_power(&disk->tree, disk_fate(disk));
    bool lossy = losses.sectors + losses.changes > 0;
    counters->lost_sectors += losses.sectors;
    counters->lost_directory_changes += losses.changes;
    counters->lossy_power_losses += lossy;
    disk->losses += lossy;
    memset(disk->busy_until_us, 0, sizeof disk->busy_until_us);
    return lossy;
}

struct disk_settings *disk_settings(struct host *host) {
    return &host->disk.settings;
}

void disk_fail_next(struct host *host, enum io_kind kind, unsigned skip) {
    host->disk.fails_in[kind] = skip + 1;
}

void disk_stall(struct host *host, int64_t until_ms) {
    assert(microseconds(until_ms) != FOREVER);
    host->disk.stalled_until_us = microseconds(until_ms);
}

void disk_cancel_failures(struct host *host) {
    memset(host->disk.fails_in, 0, sizeof host->disk.fails_in);
}

void disk_heal(struct host *host) {
    disk_cancel_failures(host);
    disk_end_stall(host);
}

void disk_end_stall(struct host *host) {
    struct disk *disk = &host->disk;
    int64_t now_us = host->world->now_us;
    if (disk->stalled_until_us <= now_us) return;

    disk->stalled_until_us = 0;
    memset(disk->busy_until_us, 0, sizeof disk->busy_until_us);
    LIST_FOR_EACH (struct process, process, &host->world->processes, link) {
        if (process->host != host) continue;
        LIST_FOR_EACH (struct flight, flight, &process->flights, link)
            if (flight->attempt == disk_attempt && flight->started_us > now_us) disk_begin(flight);
    }
}

void disk_kill_directory(struct host *host, const char *path) {
    assert(path == NULL || strlen(path) < sizeof host->disk.dead_path);
    stpcpy(host->disk.dead_path, path != NULL ? path : "");
}

const char *disk_dead_directory(const struct host *host) {
    return host->disk.dead_path[0] != '\0' ? host->disk.dead_path : NULL;
}

uint64_t disk_used(const struct host *host) {
    return host->disk.tree.used;
}

uint64_t disk_losses(const struct host *host) {
    return host->disk.losses;
}
