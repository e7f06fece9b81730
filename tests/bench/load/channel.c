#include "channel.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HANDSHAKE_MAX_S = 60, TLS_READ_AHEAD_BYTES = 256 << 10 };

static _Noreturn void fail_tls(const char *step) {
    const char *reason = ERR_reason_error_string(ERR_get_error());
    fail("TLS %s: %s", step, reason != NULL ? reason : "the broker hung up, or is silent");
}

/* One cipher, so that every broker does the same work. */
static SSL *shake_hands(int fd) {
    struct timeval limit = {.tv_sec = HANDSHAKE_MAX_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"))
        fail_tls("set-up");
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, TLS_READ_AHEAD_BYTES);
    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    if (tls == NULL || !SSL_set_fd(tls, fd) || SSL_connect(tls) != 1) fail_tls("handshake");
    return tls;
}

struct channel channel_open(int64_t port, bool tls) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int on = 1;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        fail("cannot connect to 127.0.0.1:%d: %s", (int)port, strerror(errno));
    struct channel channel = {fd, tls ? shake_hands(fd) : NULL};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0) fail("fcntl: %s", strerror(errno));
    return channel;
}

void channel_close(struct channel *channel) {
    SSL_free(channel->tls);
    close(channel->socket);
}

static size_t moved_by_tls(const struct channel *channel, int result, const char *step) {
    if (result > 0) return (size_t)result;
    int error = SSL_get_error(channel->tls, result);
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) fail_tls(step);
    return 0;
}

static size_t moved_plainly(ssize_t result, const char *step) {
    if (result > 0) return (size_t)result;
    if (result == 0) fail("%s: the broker hung up", step);
    if (errno != EAGAIN) fail("%s: %s", step, strerror(errno));
    return 0;
}

size_t channel_send(struct channel *channel, const uint8_t *data, size_t size) {
    if (channel->tls == NULL) return moved_plainly(send(channel->socket, data, size, 0), "send");
    return moved_by_tls(channel, SSL_write(channel->tls, data, (int)size), "send");
}

size_t channel_receive(struct channel *channel, uint8_t *data, size_t size) {
    if (channel->tls == NULL) return moved_plainly(recv(channel->socket, data, size, 0), "receive");
    return moved_by_tls(channel, SSL_read(channel->tls, data, (int)size), "receive");
}

bool channel_has_more(const struct channel *channel) {
    return channel->tls != NULL && SSL_has_pending(channel->tls);
}
