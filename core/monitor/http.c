#include "monitor/http.h"

#include "base/fs.h"
#include "config/text.h"

enum { ACCEPT_RETRY_MS = 200, LINGER_MS = 1000 };

struct http_request {
    struct bytes path;
    bool wants_body;
    bool is_whole; /* Nothing that the client sent is left unread. */
};

static const char *http_status_name(enum http_status status) {
    switch (status) {
    case HTTP_OK: return "OK";
    case HTTP_BAD_REQUEST: return "Bad Request";
    case HTTP_NOT_FOUND: return "Not Found";
    case HTTP_BAD_METHOD: return "Method Not Allowed";
    case HTTP_TIMED_OUT: return "Request Timeout";
    case HTTP_TOO_LARGE: return "Request Header Fields Too Large";
    case HTTP_UNAVAILABLE: return "Service Unavailable";
    case HTTP_BAD_VERSION: return "HTTP Version Not Supported";
    }
    return "";
}

/* Requests */

/* The path of "/path?query" or of "http://host/path?query". */
static struct bytes target_path(struct bytes target) {
    if (text_starts_with(target, "http://")) {
        target = bytes_skip(target, strlen("http://"));
        while (target.size > 0 && target.data[0] != '/') target = bytes_skip(target, 1);
    }
    struct bytes path = {0};
    text_split(&target, '?', &path);
    return path;
}

/* No header changes an answer, so only the first line is read. */
static enum http_status http_parse(struct bytes head, struct http_request *request) {
    struct bytes line = {0}, method, target, version;
    text_split(&head, '\n', &line);
    if (!text_split(&line, ' ', &method) || !text_split(&line, ' ', &target) ||
        !text_split(&line, ' ', &version) || line.data != NULL ||
        !text_starts_with(version, "HTTP/"))
        return HTTP_BAD_REQUEST;
    if (!bytes_equal_string(version, "HTTP/1.1") && !bytes_equal_string(version, "HTTP/1.0"))
        return HTTP_BAD_VERSION;
    request->wants_body = !bytes_equal_string(method, "HEAD");
    if (request->wants_body && !bytes_equal_string(method, "GET")) return HTTP_BAD_METHOD;
    request->path = target_path(target);
    return HTTP_OK;
}

/* Whether the byte at `at` ends an empty line. */
static bool head_ends_at(const uint8_t *head, size_t at) {
    if (head[at] != '\n' || at == 0) return false;
    return head[at - 1] == '\n' || (at >= 2 && head[at - 1] == '\r' && head[at - 2] == '\n');
}

static struct io_result http_receive(struct task *task, const struct http_connection *connection,
                                     uint8_t *data, size_t size, int64_t deadline_ms) {
    if (env_now_ms(task->env) >= deadline_ms) return (struct io_result){STATUS_TIMED_OUT};
    struct io_op op = {.kind = IO_RECEIVE, .handle = connection->socket, .read = {data, size}};
    return task_await_until(task, op, deadline_ms);
}

/* `head` has room for HTTP_HEAD_SIZE_MAX, and the request's path points into it. */
static enum http_status http_read(struct task *task, const struct http_connection *connection,
                                  uint8_t *head, struct http_request *request) {
    int64_t deadline_ms = env_now_ms(task->env) + HTTP_RECEIVE_TIMEOUT_MS;
    for (size_t size = 0, at = 0; size < HTTP_HEAD_SIZE_MAX;) {
        struct io_result result =
            http_receive(task, connection, head + size, HTTP_HEAD_SIZE_MAX - size, deadline_ms);
        if (result.status == STATUS_TIMED_OUT) return HTTP_TIMED_OUT;
        if (result.status != STATUS_OK) return HTTP_BAD_REQUEST;
        for (size += result.size; at < size; at++) {
            if (!head_ends_at(head, at)) continue;
            enum http_status status = http_parse(bytes_make(head, at), request);
            request->is_whole = status == HTTP_OK && at + 1 == size;
            return status;
        }
    }
    return HTTP_TOO_LARGE;
}

/* Answers */

static bool http_send(struct task *task, const struct http_connection *connection,
                      struct bytes rest, int64_t deadline_ms) {
    while (rest.size > 0 && env_now_ms(task->env) < deadline_ms) {
        struct io_part part = {.data = rest.data, .size = rest.size};
        struct io_op op = {.kind = IO_SEND, .handle = connection->socket, .send = {&part, 1}};
        struct io_result result = task_await_until(task, op, deadline_ms);
        if (result.status != STATUS_OK) return false;
        rest = bytes_skip(rest, result.size);
    }
    return rest.size == 0;
}

static const struct http_route *http_route_find(const struct http_server *server,
                                                struct bytes path) {
    for (const struct http_route *route = server->routes; route->path != NULL; route++)
        if (bytes_equal_string(path, route->path)) return route;
    return NULL;
}

static enum http_status http_follow(struct task *task, struct http_connection *connection,
                                    const struct http_route *route, struct writer *body) {
    struct http_server *server = connection->server;
    size_t costly_count = 0;
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++)
        costly_count += server->connections[i].is_costly;
    if (route->is_costly && costly_count == HTTP_COSTLY_MAX) {
        write_text(body, "%d answers to %s are under way.\n", HTTP_COSTLY_MAX, route->path);
        return HTTP_UNAVAILABLE;
    }
    connection->is_costly = route->is_costly;
    return route->answer(task, server->context, body);
}

static void http_answer(struct task *task, struct http_connection *connection,
                        const struct http_request *request, enum http_status status) {
    struct writer head = {.env = task->env}, body = {.env = task->env};
    const char *type = "text/plain; charset=utf-8";
    if (status == HTTP_OK) {
        const struct http_route *route = http_route_find(connection->server, request->path);
        status = route != NULL ? http_follow(task, connection, route, &body) : HTTP_NOT_FOUND;
        if (status == HTTP_OK && route->content_type != NULL) type = route->content_type;
    }
    if (body.size == 0) write_text(&body, "%s\n", http_status_name(status));
    write_text(&head,
               "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s"
               "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
               (int)status, http_status_name(status), type, body.size,
               status == HTTP_BAD_METHOD ? "Allow: GET, HEAD\r\n" : "");

    int64_t deadline_ms = env_now_ms(task->env) + HTTP_SEND_TIMEOUT_MS;
    if (http_send(task, connection, writer_bytes(&head), deadline_ms) && request->wants_body)
        http_send(task, connection, writer_bytes(&body), deadline_ms);
    connection->is_costly = false;
    writer_free(&head);
    writer_free(&body);
}

/* Connections */

static void http_serve(struct task *task, void *argument) {
    struct http_connection *connection = argument;
    uint8_t head[HTTP_HEAD_SIZE_MAX] = {0};
    struct http_request request = {.wants_body = true};
    enum http_status status = http_read(task, connection, head, &request);
    if (!task_is_cancelled(task)) http_answer(task, connection, &request, status);

    /* Closing over unread bytes resets the connection, which can take the answer with it. */
    int64_t deadline_ms = env_now_ms(task->env) + LINGER_MS;
    while (!request.is_whole && !task_is_cancelled(task) &&
           http_receive(task, connection, head, sizeof head, deadline_ms).status == STATUS_OK)
        continue;
    fs_close(task->env, &connection->socket);
}

/* The oldest gives way, so that idle connections cannot keep a probe out. */
static struct http_connection *http_find_slot(struct task *task, struct http_server *server) {
    struct http_connection *oldest = NULL;
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++) {
        struct http_connection *connection = &server->connections[i];
        if (task_group_is_empty(&connection->task)) return connection;
        if (!connection->is_costly && (oldest == NULL || connection->number < oldest->number))
            oldest = connection;
    }
    assert(oldest != NULL); /* There are more slots than costly answers. */
    task_group_stop(task, &oldest->task);
    return oldest;
}

static void http_accept(struct task *task, void *argument) {
    struct http_server *server = argument;
    while (!task_is_cancelled(task)) {
        struct io_op op = {.kind = IO_ACCEPT, .handle = server->socket};
        struct io_result result = task_await(task, op);
        if (result.status != STATUS_OK) {
            task_sleep(task, ACCEPT_RETRY_MS);
            continue;
        }
        struct http_connection *connection = http_find_slot(task, server);
        connection->server = server;
        connection->socket = result.handle;
        connection->number = server->accepted_count++;
        task_spawn(server->env, &connection->task, http_serve, connection);
    }
}

enum status http_listen(struct task *task, struct http_server *server, const char *host,
                        uint16_t *port) {
    struct io_op op = {.kind = IO_LISTEN, .address = {host, *port}};
    struct io_result result = task_await(task, op);
    if (result.status != STATUS_OK) return result.status;
    server->socket = result.handle;
    *port = (uint16_t)result.size;
    task_spawn(server->env, &server->acceptor, http_accept, server);
    return STATUS_OK;
}

void http_close(struct task *task, struct http_server *server) {
    task_group_stop(task, &server->acceptor);
    fs_close(server->env, &server->socket);
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++)
        task_group_cancel(&server->connections[i].task);
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++)
        task_group_join(task, &server->connections[i].task);
}
