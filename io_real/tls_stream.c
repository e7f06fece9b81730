/* Receives and sends under TLS: decides when the pump has work, and on which thread. While it is
 * away, the core thread only notes what else comes up. */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>

#include "io_real/tls.h"

enum {
    /* A hand-over costs about as much as encrypting this. */
    INLINE_SIZE_MAX = 16 * KIB,
    COMPLAINT_INTERVAL_NS = 1000 * 1000 * 1000,
};

struct tls_stream {
    struct real *real;
    struct descriptor *socket;
    struct tls_context *context;
    struct tls_pump pump;
    struct chore chore;
    bool is_away;
    X509 *certificate; /* The peer's, which the core thread may read while the pump is away. */
};

static void tls_complain(struct tls_stream *stream) {
    struct real *real = stream->real;
    const char *reason = stream->pump.complaint;
    stream->pump.complaint = NULL;
    if (real->now_ns < stream->context->quiet_until_ns || real->io.log_level > LOG_WARN) return;
    stream->context->quiet_until_ns = real->now_ns + COMPLAINT_INTERVAL_NS;
    struct io_peer peer;
    char line[TLS_PROBLEM_MAX];
    stream_describe_peer(stream->socket, &peer);
    snprintf(line, sizeof line, "TLS %s %s failed: %s.",
             SSL_is_server(stream->pump.openssl) ? "from" : "to", peer.text, reason);
    real->io.log(&real->io, LOG_WARN, line);
}

static struct io_op *tls_reader(const struct tls_stream *stream) {
    return LIST_FIRST(&stream->socket->readers, struct io_op, backend.link);
}

static void tls_complete(struct tls_stream *stream, struct tls_transfer *transfer,
                         struct io_op *op) {
    enum status status = transfer->status;
    list_remove(&op->backend.link);
    real_complete(stream->real, op,
                  (struct io_result){status, .size = status == STATUS_OK ? transfer->size : 0});
    *transfer = (struct tls_transfer){.need = transfer->need};
}

/* Completes the operations that are over or cancelled. */
static void tls_settle(struct tls_stream *stream) {
    struct descriptor *socket = stream->socket;
    struct tls_pump *pump = &stream->pump;
    if (socket->sender != NULL && socket->sender_is_cancelled && !pump->send.is_over)
        tls_pump_end_send(pump, STATUS_CANCELLED);
    if (socket->sender != NULL && pump->send.is_over) {
        tls_complete(stream, &pump->send, socket->sender);
        socket->sender = NULL;
    }
    struct io_op *reader = tls_reader(stream);
    if (reader == NULL) return;
    if (socket->reader_is_cancelled && !pump->receive.is_over) {
        pump->receive.is_over = true;
        pump->receive.status = STATUS_CANCELLED;
    }
    if (pump->receive.is_over) tls_complete(stream, &pump->receive, reader);
}

static void tls_take_pump_back(struct tls_stream *stream) {
    struct descriptor *socket = stream->socket;
    struct tls_pump *pump = &stream->pump;
    stream->is_away = socket->reader_is_away = false;
    socket->readable |= pump->readable;
    socket->writable |= pump->writable;
    if (pump->is_established && stream->certificate == NULL)
        stream->certificate = SSL_get1_peer_certificate(pump->openssl);
    if (pump->complaint != NULL) tls_complain(stream);
    tls_settle(stream);
}

static void tls_run_away(struct chore *chore, struct io_scratch *scratch) {
    (void)scratch;
    tls_pump_run(&CONTAINER_OF(chore, struct tls_stream, chore)->pump);
}

static void tls_on_return(struct chore *chore) {
    struct tls_stream *stream = CONTAINER_OF(chore, struct tls_stream, chore);
    tls_take_pump_back(stream);
    tls_serve(stream->socket);
}

static bool tls_may_go_on(const struct tls_stream *stream, enum tls_need need) {
    if (need == TLS_NEEDS_NOTHING || stream->pump.failure != STATUS_OK) return true;
    return need == TLS_NEEDS_INPUT ? stream->socket->readable : stream->socket->writable;
}

/* NULL for the core thread. */
static struct pool *tls_choose_pool(const struct tls_stream *stream) {
    struct real *real = stream->real;
    const struct io_op *send = stream->pump.send.op, *receive = stream->pump.receive.op;
    if (stream->pump.failure != STATUS_OK) return NULL;
    if (send != NULL && send_needs_disk(real, send)) return &real->pools[send->lane];
    bool is_heavy = !stream->pump.is_established ||
                    (send != NULL && send_size(send) > INLINE_SIZE_MAX) ||
                    (receive != NULL && receive->read.size > INLINE_SIZE_MAX);
    return is_heavy && real->has_spare_cores ? &real->pools[POOL_NETWORK] : NULL;
}

void tls_serve(struct descriptor *socket) {
    struct tls_stream *stream = socket->tls;
    struct tls_pump *pump = &stream->pump;
    if (stream->is_away) return;
    tls_settle(stream);
    pump->send.op = tls_may_go_on(stream, pump->send.need) ? socket->sender : NULL;
    pump->receive.op = tls_may_go_on(stream, pump->receive.need) ? tls_reader(stream) : NULL;
    if (pump->send.op == NULL && pump->receive.op == NULL) return;

    /* The socket's flags are cleared, so that an edge meanwhile is not lost. */
    pump->readable = socket->readable;
    pump->writable = socket->writable;
    pump->short_reads_mislead = socket->short_reads_mislead;
    socket->readable = socket->writable = false;
    struct pool *pool = tls_choose_pool(stream);
    if (pool != NULL) {
        stream->is_away = true;
        socket->reader_is_away = pump->receive.op != NULL;
        stream->chore = (struct chore){.run = tls_run_away, .finish = tls_on_return};
        pool_add(pool, &stream->chore);
        return;
    }
    bool was_open = pump->is_established && pump->failure == STATUS_OK;
    tls_pump_run(pump);
    tls_take_pump_back(stream);
    /* The end of the handshake, or a failure, concerns the other operation too. */
    if (was_open != (pump->is_established && pump->failure == STATUS_OK)) tls_serve(socket);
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

static bool tls_configure(struct tls_stream *stream, const char *host) {
    static const int modes[] = {
        [TLS_CLIENT_NONE] = SSL_VERIFY_NONE,
        [TLS_CLIENT_REQUESTED] = SSL_VERIFY_PEER,
        [TLS_CLIENT_REQUIRED] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    };
    const struct tls_context *context = stream->context;
    SSL *openssl = stream->pump.openssl;
    if (!tls_pump_attach(&stream->pump, context->wire_method)) return false;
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
    *socket->tls =
        (struct tls_stream){real, socket, context, {SSL_new(context->openssl), socket->number}};
    context->references++;
    if (!tls_configure(socket->tls, host)) socket->tls->pump.failure = STATUS_DENIED;
    ERR_clear_error();
}

static enum status tls_subject(struct io *io, io_handle handle, char subject[TLS_SUBJECT_MAX]) {
    const struct descriptor *socket = real_descriptor(CONTAINER_OF(io, struct real, io), handle);
    const X509 *certificate = socket->tls->certificate;
    enum status status =
        certificate != NULL ? tls_print_subject(certificate, subject) : STATUS_NOT_FOUND;
    ERR_clear_error();
    return status;
}

void tls_close(struct descriptor *socket) {
    struct tls_stream *stream = socket->tls;
    struct tls_pump *pump = &stream->pump;
    pump->writable = true;
    if (pump->is_established && pump->failure == STATUS_OK && pump->plain == NULL)
        SSL_shutdown(pump->openssl); /* A courtesy, so it is not waited for. */
    ERR_clear_error();
    SSL_free(pump->openssl);
    X509_free(stream->certificate);
    tls_release(&stream->real->io, stream->context);
    free(pump->plain);
    free(pump->sealed);
    free(stream);
}

const struct io_tls tls_functions = {tls_load, tls_release, tls_begin, tls_subject};
