/* channel.h: a socket to a port on loopback, plain or with TLS, that never blocks once it is open.
 * The broker's certificate is not checked. */
#ifndef KLAMM_LOAD_CHANNEL_H
#define KLAMM_LOAD_CHANNEL_H

#include <stdbool.h>

#include "wire.h"

struct channel {
    int socket;
    struct ssl_st *tls;
};

struct channel channel_open(int64_t port, bool tls);
void channel_close(struct channel *channel);

/* Each returns how many bytes it moved, which may be none. The rest of a send must be offered
 * again as it is. */
size_t channel_send(struct channel *channel, const uint8_t *data, size_t size);
size_t channel_receive(struct channel *channel, uint8_t *data, size_t size);

/* Whether bytes may have been received of which epoll will not tell. */
bool channel_has_more(const struct channel *channel);

#endif
