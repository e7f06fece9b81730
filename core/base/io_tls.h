/* io_tls.h: the part of io.h that only some backends have. A socket on which TLS has begun is used
 * as any other: its first receive or send does the handshake, and fails with STATUS_DENIED if that
 * does. The backend logs why. A send that is cancelled leaves the socket good only for closing. */
#pragma once

#include "base/io.h"

enum { TLS_PROBLEM_MAX = 512, TLS_SUBJECT_MAX = 2048 };

/* In the order of the choices of ssl.client.auth and ssl.enabled.protocols. */
enum tls_client_auth { TLS_CLIENT_NONE, TLS_CLIENT_REQUESTED, TLS_CLIENT_REQUIRED };
enum { TLS_VERSION_1_2 = 1, TLS_VERSION_1_3 = 2 };

/* Keys or certificates as PEM text or PKCS#12, told apart by their contents. */
struct tls_store {
    const char *name;      /* For messages. */
    struct bytes contents; /* Empty for none. */
    const char *password;  /* Never NULL. */
};

struct tls_settings {
    struct tls_store identity; /* A key and its chain of certificates. */
    struct tls_store trust;    /* Without one, the system's authorities are trusted. */
    unsigned versions, outbound_versions;
    const char *cipher_suites; /* IANA's names with commas between; empty for the defaults. */
    enum tls_client_auth client_auth;
    bool checks_host_name;
};

struct tls_context;

struct io_tls {
    /* Borrows nothing. NULL, with a clause in `problem`, if the settings cannot be honoured. */
    struct tls_context *(*load)(struct io *io, const struct tls_settings *settings,
                                char problem[TLS_PROBLEM_MAX]);
    /* Sockets that use the context keep it alive. */
    void (*release)(struct io *io, struct tls_context *context);

    /* On a socket that is still unused. `host` is what was dialled, or NULL if it was accepted. */
    void (*begin)(struct io *io, io_handle socket, struct tls_context *context, const char *host);
    /* After a successful receive: the subject of the peer's certificate as Java prints it (RFC
     * 2253). STATUS_NOT_FOUND if it showed none, and STATUS_MALFORMED if it cannot be printed. */
    enum status (*subject)(struct io *io, io_handle socket, char subject[TLS_SUBJECT_MAX]);
};
