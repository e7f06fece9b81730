/* The system calls behind each disk operation. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io_real/internal.h"

static struct io_result failure(int error) {
    return (struct io_result){.status = status_of_errno(error)};
}

/* Of a call that gives 0, or -1 and errno. */
static struct io_result outcome(int returned) {
    return returned == 0 ? (struct io_result){0} : failure(errno);
}

static struct io_result close_and_fail(int number, enum status status) {
    close(number);
    return (struct io_result){.status = status};
}

static struct io_result file_open(const char *path, unsigned flags) {
    int mode = O_CLOEXEC | ((flags & IO_OPEN_WRITE) != 0 ? O_RDWR : O_RDONLY) |
               ((flags & IO_OPEN_CREATE) != 0 ? O_CREAT : 0) |
               ((flags & IO_OPEN_TRUNCATE) != 0 ? O_TRUNC : 0);
    int number = (int)TEMP_FAILURE_RETRY(open(path, mode, 0666));
    if (number < 0) return failure(errno);
    struct stat information;
    if (fstat(number, &information) != 0 || S_ISDIR(information.st_mode))
        return close_and_fail(number, STATUS_IO_ERROR);
    return (struct io_result){.handle = handle_of(number), .size = (uint64_t)information.st_size};
}

/* An open file description lock conflicts with the fcntl lock that Java takes, and unlike that one
 * survives the closing of another descriptor for the file. */
static struct io_result file_lock(const char *path) {
    struct io_result result = file_open(path, IO_OPEN_WRITE | IO_OPEN_CREATE);
    struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int number = handle_number(result.handle);
    if (result.status != STATUS_OK || fcntl(number, F_OFD_SETLK, &whole_file) == 0) return result;
    bool held = errno == EAGAIN || errno == EACCES;
    return close_and_fail(number, held ? STATUS_IN_USE : status_of_errno(errno));
}

static struct io_result file_read(int number, uint8_t *data, size_t size, uint64_t position) {
    size_t done = 0;
    while (done < size) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(number, data + done, size - done, (off_t)(position + done)));
        if (got < 0) return failure(errno);
        if (got == 0) break;
        done += (size_t)got;
    }
    return (struct io_result){.size = done};
}

static struct io_result file_write(int number, const struct bytes *parts, size_t count,
                                   uint64_t position) {
    struct iovec vector[IO_PARTS_MAX], *next = vector, *end = vector;
    assert(count <= IO_PARTS_MAX);
    for (size_t i = 0; i < count; i++)
        if (parts[i].size > 0) *end++ = (struct iovec){(void *)parts[i].data, parts[i].size};

    uint64_t done = 0;
    while (next < end) {
        ssize_t written =
            TEMP_FAILURE_RETRY(pwritev(number, next, (int)(end - next), (off_t)(position + done)));
        if (written <= 0) return failure(written < 0 ? errno : EIO);
        size_t size = (size_t)written;
        done += size;
        for (; next < end && size >= next->iov_len; next++) size -= next->iov_len;
        if (next < end)
            *next = (struct iovec){(uint8_t *)next->iov_base + size, next->iov_len - size};
    }
    return (struct io_result){.size = done};
}

/* Linux marks the pages that it failed to write as clean and keeps them, so a restart would read
 * from the cache, and trust, bytes that the disk does not have. */
static struct io_result file_sync(int number) {
    struct io_result result = outcome(fdatasync(number));
    if (result.status != STATUS_OK) posix_fadvise(number, 0, 0, POSIX_FADV_DONTNEED);
    return result;
}

static struct io_result path_size(const char *path) {
    struct stat information;
    if (stat(path, &information) != 0) return failure(errno);
    return (struct io_result){.size =
                                  S_ISDIR(information.st_mode) ? 0 : (uint64_t)information.st_size};
}

static struct io_result path_free_space(const char *path) {
    struct statvfs information;
    if (statvfs(path, &information) != 0) return failure(errno);
    return (struct io_result){.size = (uint64_t)information.f_bavail * information.f_frsize,
                              .capacity = (uint64_t)information.f_blocks * information.f_frsize};
}

/* POSIX lets rename and rmdir say either. */
static struct io_result exists_means_not_empty(struct io_result result) {
    if (result.status == STATUS_EXISTS) result.status = STATUS_NOT_EMPTY;
    return result;
}

static struct io_result directory_sync(const char *path) {
    int number = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (number < 0) return failure(errno);
    /* EINVAL comes from a file system that has nothing to sync, such as a read-only root. */
    struct io_result result = outcome(fsync(number) != 0 && errno != EINVAL ? -1 : 0);
    close(number);
    return result;
}

static int entry_is_wanted(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int entry_compare(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A name that has gone since it was read is left out. A dangling link stays, as an empty file. */
static enum status listing_fill(struct io_listing *listing, int directory, struct dirent **entries,
                                size_t count) {
    char *names = (char *)&listing->entries[count];
    listing->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct stat information = {0};
        const char *name = entries[i]->d_name;
        if (fstatat(directory, name, &information, 0) != 0) {
            if (errno != ENOENT) return status_of_errno(errno);
            if (entries[i]->d_type != DT_LNK) continue;
        }
        bool is_directory = S_ISDIR(information.st_mode);
        listing->entries[listing->count++] = (struct io_entry){
            names, is_directory, is_directory ? 0 : (uint64_t)information.st_size};
        names = stpcpy(names, name) + 1;
    }
    return STATUS_OK;
}

static struct io_result directory_list(const char *path) {
    int directory = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0) return failure(errno);
    struct dirent **entries;
    int count = scandirat(directory, ".", &entries, entry_is_wanted, entry_compare);
    if (count < 0) return close_and_fail(directory, status_of_errno(errno));

    size_t size = sizeof(struct io_listing);
    for (int i = 0; i < count; i++)
        size += sizeof(struct io_entry) + strlen(entries[i]->d_name) + 1;
    struct io_listing *listing = checked_resize(NULL, size);
    enum status status = listing_fill(listing, directory, entries, (size_t)count);
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    close(directory);
    if (status == STATUS_OK) return (struct io_result){.listing = listing};
    free(listing);
    return (struct io_result){.status = status};
}

struct io_result blocking_perform(const struct io_op *op) {
    int number = handle_number(op->handle);
    switch (op->kind) {
    case IO_OPEN: return file_open(op->path.name, op->path.flags);
    case IO_READ: return file_read(number, op->read.data, op->read.size, op->read.position);
    case IO_WRITE: return file_write(number, op->write.parts, op->write.count, op->write.position);
    case IO_SYNC: return file_sync(number);
    case IO_TRUNCATE:
        return outcome((int)TEMP_FAILURE_RETRY(ftruncate(number, (off_t)op->truncate_size)));
    case IO_STAT: return path_size(op->path.name);
    case IO_RENAME: return exists_means_not_empty(outcome(rename(op->path.name, op->path.target)));
    case IO_UNLINK: return outcome(unlink(op->path.name));
    case IO_MAKE_DIRECTORY: return outcome(mkdir(op->path.name, 0777));
    case IO_REMOVE_DIRECTORY: return exists_means_not_empty(outcome(rmdir(op->path.name)));
    case IO_LIST_DIRECTORY: return directory_list(op->path.name);
    case IO_SYNC_DIRECTORY: return directory_sync(op->path.name);
    case IO_LOCK: return file_lock(op->path.name);
    case IO_FREE_SPACE: return path_free_space(op->path.name);
    default: return (struct io_result){.status = STATUS_UNSUPPORTED};
    }
}
