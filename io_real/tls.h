/* tls.h: base/io_tls.h on OpenSSL. */
#pragma once

#include <openssl/ssl.h>

#include "base/io_tls.h"
#include "io_real/internal.h"

struct tls_context {
    SSL_CTX *openssl;
    size_t references;
    enum tls_client_auth client_auth;
    bool checks_host_name;
    int outbound_version_max;
    int64_t quiet_until_ns; /* Of the log, about handshakes that fail. */
    BIO_METHOD *wire_method;
};

/* What OpenSSL waits for. It may have to write in order to read, and the other way round. */
enum tls_need { TLS_NEEDS_NOTHING, TLS_NEEDS_INPUT, TLS_NEEDS_ROOM };

struct tls_transfer {
    const struct io_op *op; /* NULL if this run leaves it alone. */
    enum tls_need need;
    size_t size; /* So far. */
    bool is_over;
    enum status status;
};

/* All that one socket's encryption touches. One thread has it at a time. */
struct tls_pump {
    SSL *openssl;
    int number;
    bool readable, writable, short_reads_mislead; /* As in struct descriptor. */
    bool has_ended;

    bool is_established;
    enum status failure;   /* Of every operation from now on. */
    const char *complaint; /* For the log, or NULL. */
    struct tls_transfer receive, send;
    uint8_t *plain, *sealed; /* Of the pending send, before and after encryption; or NULL. */
    size_t plain_start, plain_end, sealed_start, sealed_end;
};

/* tls_pump.c */

/* NULL if OpenSSL refuses. */
BIO_METHOD *tls_wire_method(void);
bool tls_pump_attach(struct tls_pump *pump, const BIO_METHOD *method);
/* Takes the handshake and then the transfers as far as the socket lets them go. */
void tls_pump_run(struct tls_pump *pump);
void tls_pump_end_send(struct tls_pump *pump, enum status status);

/* tls_context.c: keys, certificates and settings. */

struct tls_context *tls_load(struct io *io, const struct tls_settings *settings,
                             char problem[TLS_PROBLEM_MAX]);
void tls_release(struct io *io, struct tls_context *context);
/* The reason for OpenSSL's latest failure. Empties its queue of errors. */
const char *tls_take_reason(void);

/* tls_subject.c */

enum status tls_print_subject(const X509 *certificate, char subject[TLS_SUBJECT_MAX]);
