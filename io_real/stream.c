/* Operations on sockets. Each is tried at once if the socket is thought to be ready, and otherwise
 * when epoll next reports an edge. Accepts and receives are made here, and sends in send.c. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "io_real/internal.h"

/* These belong to the connection that was being accepted, not to the listener. */
static bool accept_may_retry(int error) {
    return error == EINTR || error == ECONNABORTED || error == EPROTO || error == ENETDOWN ||
           error == ENETUNREACH || error == EHOSTDOWN || error == EHOSTUNREACH;
}

/* Each of these two gives false if the op must wait. */

static bool stream_accept(struct real *real, struct descriptor *listener,
                          struct io_result *result) {
    struct sockaddr_storage peer = {0};
    int number;
    do {
        socklen_t size = sizeof peer;
        number = accept4(listener->number, (struct sockaddr *)&peer, &size,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
    } while (number < 0 && accept_may_retry(errno));
    if (number < 0 && errno == EAGAIN) return false;

    struct descriptor *socket = number >= 0 ? real_add_socket(real, number) : NULL;
    if (socket == NULL) {
        result->status = status_of_errno(errno);
        return true;
    }
    socket->peer = peer;
    socket->writable = true;
    result->handle = handle_of(number);
    return true;
}

/* Any thread may call it. */
static bool stream_receive(const struct io_op *op, struct io_result *result) {
    ssize_t size = recv(handle_number(op->handle), op->read.data, op->read.size, 0);
    if (size < 0 && errno == EAGAIN) return false;
    if (size > 0) {
        result->size = (size_t)size;
    } else {
        result->status = size == 0 ? STATUS_CLOSED : status_of_errno(errno);
    }
    return true;
}

/* `readable` was cleared before the attempt, so that an edge during it is not lost. */
static void stream_conclude_read(struct real *real, struct descriptor *socket, struct io_op *op,
                                 struct io_result result) {
    /* A short read has emptied the socket, and whatever comes next brings an edge. */
    socket->readable |= op->kind == IO_ACCEPT || result.status != STATUS_OK ||
                        result.size == op->read.size || socket->short_reads_mislead;
    list_remove(&op->backend.link);
    real_complete(real, op, result);
}

struct large_receive {
    struct chore chore;
    struct real *real;
    struct descriptor *socket;
    struct io_op *op;
    bool is_over;
    struct io_result result;
};

static void stream_serve_readers(struct real *real, struct descriptor *socket);

static void large_receive_run(struct chore *chore, struct io_scratch *scratch) {
    (void)scratch;
    struct large_receive *receive = CONTAINER_OF(chore, struct large_receive, chore);
    receive->is_over = stream_receive(receive->op, &receive->result);
}

static void large_receive_finish(struct chore *chore) {
    struct large_receive *receive = CONTAINER_OF(chore, struct large_receive, chore);
    struct descriptor *socket = receive->socket;
    socket->reader_is_away = false;
    if (socket->reader_is_cancelled && receive->result.size == 0)
        receive->result.status = STATUS_CANCELLED;
    if (receive->is_over || socket->reader_is_cancelled)
        stream_conclude_read(receive->real, socket, receive->op, receive->result);
    stream_serve_readers(receive->real, socket);
    free(receive);
}

static void stream_serve_readers(struct real *real, struct descriptor *socket) {
    while (socket->readable && socket->readers.count > 0 && !socket->reader_is_away) {
        struct io_op *op = LIST_FIRST(&socket->readers, struct io_op, backend.link);
        struct io_result result = {0};
        socket->readable = false;
        if (op->kind == IO_RECEIVE && op->read.size >= LARGE_SIZE && real->has_spare_cores) {
            struct large_receive *receive = checked_resize(NULL, sizeof *receive);
            *receive = (struct large_receive){
                {.run = large_receive_run, .finish = large_receive_finish}, real, socket, op};
            socket->reader_is_away = true;
            pool_add(&real->pools[POOL_NETWORK], &receive->chore);
        } else if (op->kind == IO_ACCEPT ? stream_accept(real, socket, &result)
                                         : stream_receive(op, &result)) {
            stream_conclude_read(real, socket, op, result);
        }
    }
}

void stream_submit(struct real *real, struct io_op *op) {
    struct descriptor *socket = real_descriptor(real, op->handle);
    if (op->kind == IO_SEND) {
        assert(socket->sender == NULL);
        socket->sender = op;
        socket->sender_is_cancelled = false;
    } else {
        list_push(&socket->readers, &op->backend.link);
        socket->reader_is_cancelled = false;
    }
    if (socket->tls != NULL)
        tls_serve(socket);
    else
        (op->kind == IO_SEND ? send_serve : stream_serve_readers)(real, socket);
}

void stream_cancel(struct real *real, struct io_op *op) {
    struct descriptor *socket = real_descriptor(real, op->handle);
    if (op->kind == IO_SEND) {
        socket->sender_is_cancelled = true;
        if (socket->sender_is_away) return;
        if (socket->tls != NULL) {
            tls_serve(socket);
            return;
        }
        socket->sender = NULL;
    } else if (socket->reader_is_away) {
        socket->reader_is_cancelled = true;
        return;
    }
    list_remove(&op->backend.link);
    real_fail(real, op, STATUS_CANCELLED);
}

void stream_on_events(struct real *real, struct descriptor *socket, uint32_t events) {
    const uint32_t broken = EPOLLERR | EPOLLHUP;
    socket->readable |= (events & (EPOLLIN | EPOLLRDHUP | broken)) != 0;
    socket->writable |= (events & (EPOLLOUT | broken)) != 0;
    socket->short_reads_mislead |= (events & (EPOLLRDHUP | EPOLLPRI | broken)) != 0;
    if (socket->dial != NULL) {
        dial_on_events(socket->dial, events);
    } else if (socket->tls != NULL) {
        tls_serve(socket);
    } else {
        stream_serve_readers(real, socket);
        send_serve(real, socket);
    }
}

void stream_describe_peer(const struct descriptor *socket, struct io_peer *peer) {
    const struct sockaddr_in *four = (const struct sockaddr_in *)&socket->peer;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)&socket->peer;
    bool is_six = socket->peer.ss_family == AF_INET6;
    bool is_mapped = is_six && IN6_IS_ADDR_V4MAPPED(&six->sin6_addr);
    const void *address = is_six ? (const void *)&six->sin6_addr : (const void *)&four->sin_addr;
    if (is_mapped) address = &six->sin6_addr.s6_addr[12];
    unsigned port = ntohs(is_six ? six->sin6_port : four->sin_port);

    bool is_wide = is_six && !is_mapped;
    char text[INET6_ADDRSTRLEN];
    *peer = (struct io_peer){.address_size = is_wide ? 16 : 4};
    memcpy(peer->address, address, peer->address_size);
    inet_ntop(is_wide ? AF_INET6 : AF_INET, address, text, sizeof text);
    snprintf(peer->text, sizeof peer->text, is_wide ? "[%s]:%u" : "%s:%u", text, port);
}
