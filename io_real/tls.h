/* tls.h: base/io_tls.h on OpenSSL. Encryption runs on the core thread. */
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
};

/* tls_context.c: keys, certificates and settings. */

struct tls_context *tls_load(struct io *io, const struct tls_settings *settings,
                             char problem[TLS_PROBLEM_MAX]);
void tls_release(struct io *io, struct tls_context *context);
/* The reason for OpenSSL's latest failure. Empties its queue of errors. */
const char *tls_take_reason(void);

/* tls_subject.c */

enum status tls_print_subject(const X509 *certificate, char subject[TLS_SUBJECT_MAX]);
