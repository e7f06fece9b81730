#include "sim/loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sim/source.h"

int loopback_listen(uint16_t *port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener >= 0 &&
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, (struct sockaddr *)&address, size) == 0 &&
        listen(listener, SOMAXCONN) == 0 &&
        getsockname(listener, (struct sockaddr *)&address, &size) == 0) {
        *port = ntohs(address.sin_port);
        return listener;
    }
    complain("cannot listen on 127.0.0.1:%d: %s. Give another --port, or 0 for any.", *port,
             strerror(errno));
    if (listener >= 0) close(listener);
    return -1;
}

int loopback_accept(int listener) {
    int caller = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (caller >= 0) setsockopt(caller, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return caller;
}

void loopback_watch(struct loopback_round *round, int socket, short events,
                    loopback_ready_fn *ready, void *context) {
    assert(round->count < LOOPBACK_WATCHES_MAX);
    round->sockets[round->count] = (struct pollfd){socket, events, 0};
    round->watches[round->count++] = (struct loopback_watch){ready, context};
}

void loopback_wait(struct loopback_round *round, int64_t timeout_ms) {
    if (poll(round->sockets, round->count, (int)timeout_ms) <= 0) round->count = 0;
}

void loopback_dispatch(struct loopback_round *round) {
    for (size_t i = 0; i < round->count; i++)
        if (round->sockets[i].revents != 0)
            round->watches[i].ready(round->watches[i].context, round->sockets[i].revents);
    round->count = 0;
}
