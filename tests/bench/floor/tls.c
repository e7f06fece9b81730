#include "tls.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <poll.h>

#include "tests/bench/load/wire.h"

enum { BUFFER_BYTES = 128 << 10 };

SSL_CTX *tls_context_make(void) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    if (context == NULL || key == NULL || certificate == NULL ||
        X509_gmtime_adj(X509_getm_notBefore(certificate), 0) == NULL ||
        X509_gmtime_adj(X509_getm_notAfter(certificate), 0) == NULL ||
        !X509_set_pubkey(certificate, key) || !X509_sign(certificate, key, EVP_sha256()) ||
        !SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1))
        fail("cannot make a key for TLS");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, BUFFER_BYTES);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return context;
}

SSL *tls_accept(SSL_CTX *context, int socket) {
    SSL *tls = SSL_new(context);
    BIO *buffer = BIO_new(BIO_f_buffer());
    if (tls == NULL || buffer == NULL || BIO_set_write_buffer_size(buffer, BUFFER_BYTES) != 1)
        fail("no memory for TLS");
    SSL_set_bio(tls, BIO_new_socket(socket, BIO_NOCLOSE),
                BIO_push(buffer, BIO_new_socket(socket, BIO_NOCLOSE)));
    if (SSL_accept(tls) != 1 || fcntl(socket, F_SETFL, O_NONBLOCK) != 0)
        fail("a TLS handshake failed");
    return tls;
}

ssize_t tls_receive(SSL *tls, uint8_t *data, size_t size) {
    size_t got = 0;
    for (size_t more; got < size && SSL_read_ex(tls, data + got, size - got, &more);) got += more;
    if (got > 0) return (ssize_t)got;
    bool waits = SSL_get_error(tls, 0) == SSL_ERROR_WANT_READ;
    ERR_clear_error();
    errno = EAGAIN;
    return waits ? -1 : 0;
}

/* False if the client has gone, which the next receive finds. */
static bool await_room(SSL *tls) {
    struct pollfd wish = {SSL_get_rfd(tls), POLLOUT};
    return BIO_should_retry(SSL_get_wbio(tls)) && poll(&wish, 1, -1) == 1;
}

void tls_send(SSL *tls, const uint8_t *data, size_t size, bool more) {
    while (SSL_write(tls, data, (int)size) <= 0 && await_room(tls)) continue;
    while (!more && BIO_flush(SSL_get_wbio(tls)) <= 0 && await_room(tls)) continue;
}
