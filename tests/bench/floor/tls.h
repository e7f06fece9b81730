/* tls.h: the floor's side of TLS, with a key that it makes up, since klamm-load checks none. */
#ifndef KLAMM_FLOOR_TLS_H
#define KLAMM_FLOOR_TLS_H

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

SSL_CTX *tls_context_make(void);
/* Returns after the handshake, and leaves the socket non-blocking. */
SSL *tls_accept(SSL_CTX *context, int socket);

/* As recv, but it takes all the records that have arrived and fit. */
ssize_t tls_receive(SSL *tls, uint8_t *data, size_t size);
/* Waits for room. Records share a system call until one is sent without `more`. */
void tls_send(SSL *tls, const uint8_t *data, size_t size, bool more);

#endif
