/* Moves bytes through OpenSSL, on whichever thread has the pump.
 *
 * A send copies its bytes, from memory or from files, through a buffer that lives until they have
 * been encrypted and written. If they make several records, a second buffer gathers those. So a
 * slow reader holds these two and no more. */
#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <unistd.h>

#include "io_real/tls.h"

enum {
    RECORD_SIZE = 16 * KIB,
    PLAIN_SIZE_MAX = 63 * KIB, /* With the records' overhead, it fills the largest packet. */
    SEALED_SIZE_MAX = 64 * KIB,
    TRANSFER_SIZE_MAX = 256 * KIB, /* Of one operation, so that other sockets get their turn. */
};

/* The socket as OpenSSL sees it. Unlike OpenSSL's own, it makes no call that is known to be in
 * vain, and lets the records of one send share a call. */

static int wire_read(BIO *wire, char *data, int size) {
    struct tls_pump *pump = BIO_get_data(wire);
    BIO_clear_retry_flags(wire);
    ssize_t got = pump->readable ? recv(pump->number, data, (size_t)size, 0) : -1;
    if (got < 0 && (!pump->readable || errno == EAGAIN)) {
        pump->readable = false;
        BIO_set_retry_read(wire);
    }
    if (got > 0) pump->readable = got == size || pump->short_reads_mislead;
    pump->has_ended |= got == 0;
    return (int)got;
}

/* After a failure, `writable` is false if the socket was only full. */
static ssize_t wire_send(struct tls_pump *pump, const void *data, size_t size) {
    ssize_t sent = pump->writable ? send(pump->number, data, size, MSG_NOSIGNAL) : -1;
    if (sent < 0 && errno == EAGAIN) pump->writable = false;
    return sent;
}

static bool wire_flush(struct tls_pump *pump) {
    while (pump->sealed_start < pump->sealed_end) {
        ssize_t sent = wire_send(pump, pump->sealed + pump->sealed_start,
                                 pump->sealed_end - pump->sealed_start);
        if (sent < 0) return false;
        pump->sealed_start += (size_t)sent;
    }
    pump->sealed_start = pump->sealed_end = 0;
    return true;
}

/* What is gathered goes out before its send ends, along with whatever a read adds meanwhile. */
static int wire_write(BIO *wire, const char *data, int size) {
    struct tls_pump *pump = BIO_get_data(wire);
    BIO_clear_retry_flags(wire);
    if (pump->sealed != NULL && (size_t)size <= SEALED_SIZE_MAX - pump->sealed_end) {
        memcpy(pump->sealed + pump->sealed_end, data, (size_t)size);
        pump->sealed_end += (size_t)size;
        return size;
    }
    ssize_t sent = wire_flush(pump) ? wire_send(pump, data, (size_t)size) : -1;
    if (sent < 0 && !pump->writable) BIO_set_retry_write(wire);
    return (int)sent;
}

static long wire_control(BIO *wire, int command, long number, void *pointer) {
    (void)number, (void)pointer;
    const struct tls_pump *pump = BIO_get_data(wire);
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && pump->has_ended);
}

BIO_METHOD *tls_wire_method(void) {
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "klamm");
    if (method == NULL) return NULL;
    BIO_meth_set_read(method, wire_read);
    BIO_meth_set_write(method, wire_write);
    BIO_meth_set_ctrl(method, wire_control);
    return method;
}

bool tls_pump_attach(struct tls_pump *pump, const BIO_METHOD *method) {
    BIO *wire = pump->openssl != NULL && method != NULL ? BIO_new(method) : NULL;
    if (wire == NULL) return false;
    BIO_set_data(wire, pump);
    BIO_set_init(wire, 1);
    SSL_set_bio(pump->openssl, wire, wire);
    return true;
}

/* After a call that did not succeed: STATUS_OK if it has only to wait for the socket. */
static enum status pump_diagnose(struct tls_pump *pump, int result, enum tls_need *need) {
    int error = errno;
    *need = TLS_NEEDS_NOTHING;
    switch (SSL_get_error(pump->openssl, result)) {
    case SSL_ERROR_WANT_READ: *need = TLS_NEEDS_INPUT; return STATUS_OK;
    case SSL_ERROR_WANT_WRITE: *need = TLS_NEEDS_ROOM; return STATUS_OK;
    case SSL_ERROR_ZERO_RETURN: return STATUS_CLOSED;
    case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        return pump->failure = error != 0 ? status_of_errno(error) : STATUS_CLOSED;
    default: break;
    }
    long verdict = SSL_get_verify_result(pump->openssl);
    pump->complaint = tls_take_reason();
    if (verdict != X509_V_OK) pump->complaint = X509_verify_cert_error_string(verdict);
    return pump->failure = STATUS_DENIED;
}

/* False while operations must wait for the handshake. */
static bool pump_shake_hands(struct tls_pump *pump) {
    if (pump->is_established || pump->failure != STATUS_OK) return true;
    int result = SSL_do_handshake(pump->openssl);
    enum tls_need need = TLS_NEEDS_NOTHING;
    pump->is_established = result == 1;
    if (!pump->is_established) pump->failure = pump_diagnose(pump, result, &need);
    pump->receive.need = pump->send.need = need;
    return pump->is_established || pump->failure != STATUS_OK;
}

static void pump_receive(struct tls_pump *pump) {
    struct tls_transfer *receive = &pump->receive;
    const struct io_op *op = receive->op;
    enum status status = pump->failure;
    size_t more;
    receive->need = TLS_NEEDS_NOTHING;
    while (status == STATUS_OK && receive->size < MIN(op->read.size, TRANSFER_SIZE_MAX)) {
        if (SSL_read_ex(pump->openssl, op->read.data + receive->size, op->read.size - receive->size,
                        &more) != 1) {
            status = pump_diagnose(pump, 0, &receive->need);
            break;
        }
        receive->size += more;
    }
    /* An end behind some bytes comes up again in the next receive. */
    receive->is_over = receive->size > 0 || status != STATUS_OK;
    receive->status = receive->size > 0 ? STATUS_OK : status;
}

/* Takes the bytes that follow those that have been sent. It stops at a file that is too short. */
static void pump_fill(struct tls_pump *pump) {
    const struct io_op *op = pump->send.op;
    size_t skipped = pump->send.size, total = send_size(op);
    size_t capacity = MIN(total, PLAIN_SIZE_MAX);
    if (pump->plain == NULL) {
        pump->plain = checked_resize(NULL, capacity);
        if (capacity > RECORD_SIZE) pump->sealed = checked_resize(NULL, SEALED_SIZE_MAX);
    }
    pump->plain_start = pump->plain_end = 0;
    for (size_t i = 0; i < op->send.count && pump->plain_end < capacity; i++) {
        const struct io_part *part = &op->send.parts[i];
        size_t start = MIN(skipped, part->size);
        size_t size = MIN(part->size - start, capacity - pump->plain_end);
        uint8_t *target = pump->plain + pump->plain_end;
        skipped -= start;
        if (part->data != NULL)
            memcpy(target, part->data + start, size);
        else if (size > 0 && pread(handle_number(part->file), target, size,
                                   (off_t)(part->position + start)) != (ssize_t)size)
            break;
        pump->plain_end += size;
    }
}

static void pump_send(struct tls_pump *pump) {
    struct tls_transfer *send = &pump->send;
    enum status status = pump->failure;
    send->need = TLS_NEEDS_NOTHING;
    while (status == STATUS_OK) {
        if (!wire_flush(pump)) {
            send->need = TLS_NEEDS_ROOM;
            if (!pump->writable) return;
            status = status_of_errno(errno);
            break;
        }
        if (pump->plain_start == pump->plain_end && send->size < TRANSFER_SIZE_MAX) pump_fill(pump);
        size_t left = pump->plain_end - pump->plain_start, size;
        if (left == 0) break;
        if (SSL_write_ex(pump->openssl, pump->plain + pump->plain_start, left, &size) != 1) {
            status = pump_diagnose(pump, 0, &send->need);
            if (status == STATUS_OK) return;
            break;
        }
        pump->plain_start += size;
        send->size += size;
    }
    if (status == STATUS_OK && send->size == 0) status = STATUS_IO_ERROR;
    tls_pump_end_send(pump, status);
}

void tls_pump_end_send(struct tls_pump *pump, enum status status) {
    if (status != STATUS_OK) pump->failure = status;
    free(pump->plain);
    free(pump->sealed);
    pump->plain = pump->sealed = NULL;
    pump->plain_start = pump->plain_end = pump->sealed_start = pump->sealed_end = 0;
    pump->send.is_over = true;
    pump->send.status = status;
    pump->send.need = TLS_NEEDS_NOTHING;
}

void tls_pump_run(struct tls_pump *pump) {
    errno = 0;
    if (!pump_shake_hands(pump)) return;
    if (pump->send.op != NULL) pump_send(pump);
    if (pump->receive.op != NULL) pump_receive(pump);
}
