#include "io_real/transmit.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "io_real/internal.h"

/* sendfile ends a packet, so up to this size a copy is cheaper than the packet and the calls. */
enum { STAGED_RANGE_SIZE_MAX = 32 * KIB };

static void transmission_fail(struct transmission *transmission, int error) {
    transmission->blocked = error == EAGAIN;
    if (!transmission->blocked) transmission->status = status_of_errno(error);
}

/* The leading parts that can go in one sendmsg. */
static size_t gather(const struct io_part *parts, size_t count, uint8_t *stage, size_t stage_size,
                     struct iovec *vector) {
    size_t gathered = 0;
    for (; gathered < count; gathered++) {
        const struct io_part *part = &parts[gathered];
        vector[gathered] = (struct iovec){(void *)part->data, part->size};
        if (part->data != NULL || part->size == 0) continue;
        if (part->size > MIN(stage_size, STAGED_RANGE_SIZE_MAX)) break;
        ssize_t size = pread(handle_number(part->file), stage, part->size, (off_t)part->position);
        if (size != (ssize_t)part->size) break;
        vector[gathered].iov_base = stage;
        stage += part->size;
        stage_size -= part->size;
    }
    return gathered;
}

static void transmit_vector(int socket, struct iovec *vector, size_t count, bool more,
                            struct transmission *transmission) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += vector[i].iov_len;
    if (size == 0) return;
    int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = count};
    ssize_t sent =
        count == 1 ? send(socket, vector->iov_base, size, flags) : sendmsg(socket, &message, flags);
    if (sent < 0) {
        transmission_fail(transmission, errno);
    } else {
        transmission->size += (size_t)sent;
        transmission->blocked = (size_t)sent < size;
    }
}

/* A short sendfile may mean a full socket or a short file; only the next call tells which. */
static void transmit_range(int socket, const struct io_part *part,
                           struct transmission *transmission) {
    off_t position = (off_t)part->position;
    for (size_t left = part->size; left > 0;) {
        ssize_t sent = sendfile(socket, handle_number(part->file), &position, left);
        if (sent < 0 && errno == EINTR) continue;
        if (sent <= 0) {
            transmission_fail(transmission, sent < 0 ? errno : EIO);
            return;
        }
        transmission->size += (size_t)sent;
        left -= (size_t)sent;
    }
}

struct transmission transmit(int socket, const struct io_part *parts, size_t count, uint8_t *stage,
                             size_t stage_size) {
    struct transmission transmission = {0};
    struct iovec vector[IO_PARTS_MAX];
    assert(count <= IO_PARTS_MAX);
    while (count > 0 && !transmission.blocked && transmission.status == STATUS_OK) {
        size_t taken = gather(parts, count, stage, stage_size, vector);
        if (taken > 0) {
            transmit_vector(socket, vector, taken, taken < count, &transmission);
        } else {
            transmit_range(socket, &parts[taken++], &transmission);
        }
        parts += taken;
        count -= taken;
    }
    return transmission;
}
