/* http.h: just enough of an HTTP/1.1 server for scrapes and probes: GET and HEAD of fixed paths,
 * one request on each connection. Whatever its clients do, it stays within the limits below. */
#pragma once

#include "base/task.h"
#include "base/writer.h"

enum {
    HTTP_HEAD_SIZE_MAX = 8 * KIB, /* The request line and the headers. */
    HTTP_CONNECTIONS_MAX = 32,    /* One more closes the oldest that has no costly route. */
    HTTP_COSTLY_MAX = 4,          /* Answers of such routes that are being made or sent. */
    HTTP_RECEIVE_TIMEOUT_MS = 5000,
    HTTP_SEND_TIMEOUT_MS = 10000,
};

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_TIMED_OUT = 408,
    HTTP_TOO_LARGE = 431,
    HTTP_UNAVAILABLE = 503,
    HTTP_BAD_VERSION = 505,
};

struct http_route {
    const char *path;
    /* It may wait. An empty body is replaced by the name of the status. */
    enum http_status (*answer)(struct task *task, void *context, struct writer *body);
    const char *content_type; /* Of a success. NULL means plain text. */
    bool is_costly;
};

struct http_connection {
    struct http_server *server;
    struct task_group task; /* Empty in a free slot. */
    io_handle socket;
    uint64_t number;
    bool is_costly;
};

/* The caller sets the first three fields and zeroes the rest. */
struct http_server {
    struct env *env;
    const struct http_route *routes; /* Ends with one that has no path. */
    void *context;

    io_handle socket;
    struct task_group acceptor;
    uint64_t accepted_count;
    struct http_connection connections[HTTP_CONNECTIONS_MAX];
};

/* Starts to serve. A `*port` of 0 becomes the one that was chosen. */
enum status http_listen(struct task *task, struct http_server *server, const char *host,
                        uint16_t *port);
/* Cancels every answer, and waits for them. Harmless if it never listened. */
void http_close(struct task *task, struct http_server *server);
