/* Receives and sends under TLS. OpenSSL may have to write in order to read, and the other way
 * round, so every edge on the socket tries both.
 *
 * A send copies its first bytes, from memory or from files, into a buffer that lives until they
 * have been encrypted and written. So a slow reader holds that buffer and no more. */
#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "io_real/tls.h"

enum { PLAIN_SIZE_MAX = 64 * KIB, COMPLAINT_INTERVAL_NS = 1000 * 1000 * 1000 };

struct tls_stream {
    struct real *real;
    struct descriptor *socket;
    struct tls_context *context;
    SSL *openssl;
    bool is_established;
    enum status failure; /* Of every operation from now on. */

    struct chore filling;
    uint8_t *plain; /* Of the pending send, or NULL. */
    size_t plain_size;
};

/* After a call that did not succeed: STATUS_OK if it has only to wait for the socket. */
static enum status tls_diagnose(struct tls_stream *stream, int result) {
    int error = errno;
    switch (SSL_get_error(stream->openssl, result)) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE: return STATUS_OK;
    case SSL_ERROR_ZERO_RETURN: return STATUS_CLOSED;
    case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        return stream->failure = error != 0 ? status_of_errno(error) : STATUS_CLOSED;
    default: break;
    }
    long verdict = SSL_get_verify_result(stream->openssl);
    const char *reason = tls_take_reason();
    struct real *real = stream->real;
    if (real->now_ns >= stream->context->quiet_until_ns && real->io.log_level <= LOG_WARN) {
        stream->context->quiet_until_ns = real->now_ns + COMPLAINT_INTERVAL_NS;
        struct io_peer peer;
        char line[TLS_PROBLEM_MAX];
        stream_describe_peer(stream->socket, &peer);
        snprintf(line, sizeof line, "TLS %s %s failed: %s.",
                 SSL_is_server(stream->openssl) ? "from" : "to", peer.text,
                 verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : reason);
        real->io.log(&real->io, LOG_WARN, line);
    }
    return stream->failure = STATUS_DENIED;
}

/* False while operations must wait for the handshake. */
static bool tls_shake_hands(struct tls_stream *stream) {
    if (stream->is_established || stream->failure != STATUS_OK) return true;
    int result = SSL_do_handshake(stream->openssl);
    stream->is_established = result == 1;
    if (!stream->is_established) stream->failure = tls_diagnose(stream, result);
    return stream->is_established || stream->failure != STATUS_OK;
}

static void tls_serve_reader(struct tls_stream *stream) {
    struct io_op *op = LIST_FIRST(&stream->socket->readers, struct io_op, backend.link);
    if (op == NULL) return;
    enum status status = stream->failure;
    size_t size = 0, more;
    while (status == STATUS_OK && size < op->read.size) {
        if (SSL_read_ex(stream->openssl, op->read.data + size, op->read.size - size, &more) != 1) {
            status = tls_diagnose(stream, 0);
            break;
        }
        size += more;
    }
    if (size == 0 && status == STATUS_OK) return;
    /* An end behind some bytes comes up again in the next receive. */
    list_remove(&op->backend.link);
    real_complete(stream->real, op,
                  (struct io_result){.status = size > 0 ? STATUS_OK : status, .size = size});
}

/* Sending */

static void tls_end_send(struct tls_stream *stream, enum status status) {
    struct io_op *op = stream->socket->sender;
    if (status != STATUS_OK) stream->failure = status;
    stream->socket->sender = NULL;
    free(stream->plain);
    stream->plain = NULL;
    real_complete(stream->real, op,
                  (struct io_result){status, .size = status == STATUS_OK ? stream->plain_size : 0});
}

/* Any thread may call it. It stops at a file that is too short. */
static void tls_fill(struct chore *chore, struct io_scratch *scratch) {
    (void)scratch;
    struct tls_stream *stream = CONTAINER_OF(chore, struct tls_stream, filling);
    const struct io_op *op = stream->socket->sender;
    size_t filled = 0;
    for (size_t i = 0; i < op->send.count && filled < stream->plain_size; i++) {
        const struct io_part *part = &op->send.parts[i];
        size_t size = MIN(part->size, stream->plain_size - filled);
        if (part->data != NULL)
            memcpy(stream->plain + filled, part->data, size);
        else if (size > 0 && pread(handle_number(part->file), stream->plain + filled, size,
                                   (off_t)part->position) != (ssize_t)size)
            break;
        filled += size;
    }
    stream->plain_size = filled;
}

static void tls_on_filled(struct chore *chore) {
    struct tls_stream *stream = CONTAINER_OF(chore, struct tls_stream, filling);
    stream->socket->sender_is_away = false;
    tls_serve(stream->socket, stream->socket->sender);
}

static void tls_begin_send(struct tls_stream *stream, const struct io_op *op) {
    bool is_cold = false;
    size_t size = 0;
    for (size_t i = 0; i < op->send.count && size < PLAIN_SIZE_MAX; i++) {
        size += op->send.parts[i].size;
        is_cold |= op->send.parts[i].data == NULL && op->send.parts[i].cold;
    }
    stream->plain_size = MIN(size, PLAIN_SIZE_MAX);
    stream->plain = checked_resize(NULL, stream->plain_size + 1);
    stream->filling = (struct chore){.run = tls_fill, .finish = tls_on_filled};
    stream->socket->sender_is_away = is_cold;
    if (is_cold)
        pool_add(&stream->real->pools[op->lane], &stream->filling);
    else
        tls_fill(&stream->filling, NULL);
}

static void tls_serve_sender(struct tls_stream *stream) {
    const struct descriptor *socket = stream->socket;
    if (socket->sender == NULL || socket->sender_is_away) return;
    enum status status = socket->sender_is_cancelled ? STATUS_CANCELLED : stream->failure;
    if (status == STATUS_OK && stream->plain == NULL) tls_begin_send(stream, socket->sender);
    if (socket->sender_is_away) return;
    if (status == STATUS_OK && stream->plain_size == 0) status = STATUS_IO_ERROR;

    size_t size;
    if (status == STATUS_OK &&
        SSL_write_ex(stream->openssl, stream->plain, stream->plain_size, &size) != 1) {
        status = tls_diagnose(stream, 0);
        if (status == STATUS_OK) return;
    }
    tls_end_send(stream, status);
}

void tls_serve(struct descriptor *socket, const struct io_op *op) {
    struct tls_stream *stream = socket->tls;
    if (socket->readers.count == 0 && socket->sender == NULL) return;
    if (!stream->is_established) op = NULL;
    errno = 0;
    if (!tls_shake_hands(stream)) return;
    if (op == NULL || op->kind == IO_SEND) tls_serve_sender(stream);
    if (op == NULL || op->kind == IO_RECEIVE) tls_serve_reader(stream);
}

void tls_cancel_send(struct descriptor *socket) {
    tls_end_send(socket->tls, STATUS_CANCELLED);
}

/* Lifetime */

/* An empty name would turn the check off. */
static bool tls_expect_host(SSL *openssl, const char *host, bool checks) {
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    bool is_address = address != NULL;
    ASN1_OCTET_STRING_free(address);
    if (host[0] == '\0' || (!is_address && SSL_set_tlsext_host_name(openssl, host) != 1))
        return false;
    if (!checks) return true;
    X509_VERIFY_PARAM *parameters = SSL_get0_param(openssl);
    return (is_address ? X509_VERIFY_PARAM_set1_ip_asc(parameters, host)
                       : X509_VERIFY_PARAM_set1_host(parameters, host, 0)) == 1;
}

static bool tls_configure(const struct tls_stream *stream, const char *host) {
    static const int modes[] = {
        [TLS_CLIENT_NONE] = SSL_VERIFY_NONE,
        [TLS_CLIENT_REQUESTED] = SSL_VERIFY_PEER,
        [TLS_CLIENT_REQUIRED] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    };
    const struct tls_context *context = stream->context;
    SSL *openssl = stream->openssl;
    if (openssl == NULL || SSL_set_fd(openssl, stream->socket->number) != 1) return false;
    SSL_set_verify(openssl, host != NULL ? SSL_VERIFY_PEER : modes[context->client_auth], NULL);
    if (host == NULL) {
        SSL_set_accept_state(openssl);
        return true;
    }
    SSL_set_connect_state(openssl);
    return SSL_set_max_proto_version(openssl, context->outbound_version_max) == 1 &&
           tls_expect_host(openssl, host, context->checks_host_name);
}

static void tls_begin(struct io *io, io_handle handle, struct tls_context *context,
                      const char *host) {
    struct real *real = CONTAINER_OF(io, struct real, io);
    struct descriptor *socket = real_descriptor(real, handle);
    socket->tls = checked_zeroed(sizeof *socket->tls);
    *socket->tls = (struct tls_stream){real, socket, context, SSL_new(context->openssl)};
    context->references++;
    if (!tls_configure(socket->tls, host)) socket->tls->failure = STATUS_DENIED;
    ERR_clear_error();
}

static enum status tls_subject(struct io *io, io_handle handle, char subject[TLS_SUBJECT_MAX]) {
    const struct descriptor *socket = real_descriptor(CONTAINER_OF(io, struct real, io), handle);
    const X509 *certificate = SSL_get0_peer_certificate(socket->tls->openssl);
    enum status status =
        certificate != NULL ? tls_print_subject(certificate, subject) : STATUS_NOT_FOUND;
    ERR_clear_error();
    return status;
}

void tls_close(struct descriptor *socket) {
    struct tls_stream *stream = socket->tls;
    if (stream->is_established && stream->failure == STATUS_OK && stream->plain == NULL)
        SSL_shutdown(stream->openssl); /* A courtesy, so it is not waited for. */
    ERR_clear_error();
    SSL_free(stream->openssl);
    tls_release(&stream->real->io, stream->context);
    free(stream->plain);
    free(stream);
}

const struct io_tls tls_functions = {tls_load, tls_release, tls_begin, tls_subject};
