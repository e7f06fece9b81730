#include "net/server.h"

#include "base/fs.h"
#include "net/connection.h"

enum { ACCEPT_RETRY_MS = 200 };

struct listener {
    struct list_link link;
    struct server *server;
    const char *name;
    struct gate *gate;
    io_handle socket;
};

enum status server_listen(struct task *task, struct server *server, const char *name,
                          struct gate *gate, const char *host, uint16_t *port) {
    struct io_op op = {.kind = IO_LISTEN, .address = {host, *port}};
    struct io_result result = task_await(task, op);
    if (result.status != STATUS_OK) return result.status;

    struct listener *listener = MEMORY_NEW(server->env, struct listener);
    *listener =
        (struct listener){.server = server, .name = name, .gate = gate, .socket = result.handle};
    list_push(&server->listeners, &listener->link);
    *port = (uint16_t)result.size;
    return STATUS_OK;
}

static void listener_run(struct task *task, void *argument) {
    struct listener *listener = argument;
    struct admission *admission = listener->server->admission;
    struct entrance *entrance =
        admission != NULL ? admission_entrance(admission, listener->name) : NULL;
    enum status previous = STATUS_OK;
    while (!task_is_cancelled(task)) {
        struct io_op op = {.kind = IO_ACCEPT, .handle = listener->socket};
        struct io_result result = task_await(task, op);
        if (result.status == STATUS_OK) {
            if (entrance == NULL || admission_judge(task, admission, entrance, result.handle))
                connection_open(listener->server, listener->name, listener->gate, entrance,
                                result.handle);
        } else if (result.status != STATUS_CANCELLED) {
            if (result.status != previous)
                log_warn(task->env, "Listener %s cannot accept a connection: %s. It keeps trying.",
                         listener->name, status_text(result.status));
            task_sleep(task, ACCEPT_RETRY_MS);
        }
        previous = result.status;
    }
}

void server_accept(struct server *server) {
    for (size_t i = 0; i < BUDGET_COUNT; i++) {
        server->budgets[i].env = server->env;
        server->budgets[i].size_max = server->limits.queued_size_max;
    }
    LIST_FOR_EACH (struct listener, listener, &server->listeners, link)
        task_spawn(server->env, &server->acceptors, listener_run, listener);
}

void server_close(struct task *task, struct server *server) {
    task_group_stop(task, &server->acceptors);
    LIST_FOR_EACH (struct listener, listener, &server->listeners, link) {
        list_remove(&listener->link);
        fs_close(server->env, &listener->socket);
        memory_free(server->env, listener);
    }
    connections_close(server);
}

void server_join(struct task *task, struct server *server) {
    while (server->connections.count > 0) signal_wait_surely(task, &server->connection_freed);
}
