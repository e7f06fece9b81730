/* Clocks, randomness, the log and the settings of the whole process. */
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "io_real/internal.h"

enum { LOG_ENTRY_SIZE_MAX = 4 * KIB };

int64_t clock_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t clock_wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

enum status status_of_errno(int error) {
    switch (error) {
    case ETIMEDOUT: return STATUS_TIMED_OUT;
    case EPIPE:
    case ENOTCONN:
    case ECONNABORTED:
    case ECONNRESET: return STATUS_RESET;
    case ECONNREFUSED: return STATUS_REFUSED;
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENETUNREACH: return STATUS_UNREACHABLE;
    case ENOENT:
    case ENOTDIR: return STATUS_NOT_FOUND;
    case EEXIST: return STATUS_EXISTS;
    case ENOTEMPTY: return STATUS_NOT_EMPTY;
    case EADDRINUSE: return STATUS_IN_USE;
    case EACCES:
    case EPERM:
    case EROFS: return STATUS_DENIED;
    case EDQUOT:
    case ENOSPC: return STATUS_NO_SPACE;
    case EMFILE:
    case ENFILE: return STATUS_TOO_MANY_FILES;
    case EFBIG:
    case ENAMETOOLONG: return STATUS_TOO_LARGE;
    case ENOSYS:
    case EOPNOTSUPP:
    case EXDEV: return STATUS_UNSUPPORTED;
    default: return STATUS_IO_ERROR;
    }
}

size_t system_cores(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return CPU_SETSIZE;
    return (size_t)CPU_COUNT(&allowed);
}

int64_t system_descriptors_max(void) {
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? (int64_t)MIN(files.rlim_cur, INT32_MAX)
                                                 : INT32_MAX;
}

void system_prepare(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }

    /* Otherwise each large request buffer is mapped, faulted in page by page, and unmapped. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    mallopt(M_TOP_PAD, 4 * MIB);
}

void system_fill_random(void *data, size_t size) {
    while (getrandom(data, size, 0) != (ssize_t)size) {
        if (errno == EINTR) continue;
        perror("klamm: getrandom");
        abort();
    }
}

void system_log(int descriptor, enum log_format format, enum log_level level, const char *line) {
    static const char *const levels[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    int64_t now_ms = clock_wall_ms();
    time_t seconds = now_ms / 1000;
    struct tm calendar;
    char date[32], entry[LOG_ENTRY_SIZE_MAX];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &calendar));
    int length = snprintf(entry, sizeof entry,
                          format == LOG_JSON ? "{\"time\":\"%s.%03dZ\",\"level\":\"%s\",%s}"
                                             : "%s.%03dZ %-5s %s",
                          date, (int)(now_ms % 1000), levels[level], line);
    size_t size = MIN((size_t)MAX(length, 0), sizeof entry - 1);
    entry[size++] = '\n';

    /* A log that cannot be written is no reason to stop serving. */
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, entry + done, size - done);
        if (written < 0 && errno != EINTR) return;
        done += (size_t)MAX(written, 0);
    }
}
