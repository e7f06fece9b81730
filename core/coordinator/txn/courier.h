/* courier.h: carries one kind of request to brokers, this one included. Each broker that has work
 * gets a task with one request in flight, so what arrives meanwhile travels together in the next.
 */
#pragma once

#include "net/rpc.h"
#include "replica/replicas.h"

struct courier;

/* Its maker sets the first group of fields and `by_broker.env`, and zeroes the rest. */
struct couriers {
    const struct replicas *replicas;
    struct service local; /* How this broker serves itself. */
    const char *client_id;
    /* Takes at least one item off the queue, also when the task has been cancelled. */
    void (*deliver)(struct task *task, struct courier *courier);

    struct map by_broker;
    struct task_group tasks;
};

struct courier {
    struct couriers *couriers;
    int32_t broker_id;
    struct list queue;

    /* Private. */
    struct signal queued;
    struct rpc_client client;
};

/* Delivery begins soon, never inside this call. Any id will do: a call to NO_LEADER just fails.
 * list_remove takes an item back. */
void couriers_send(struct couriers *couriers, int32_t broker_id, struct list_link *item);
/* Gives up on calls to brokers that have been fenced, which may never answer. */
void couriers_on_metadata(struct couriers *couriers);
/* Makes every call fail from now on. */
void couriers_stop(struct couriers *couriers);
void couriers_free(struct task *task, struct couriers *couriers);

/* As rpc_call. It sets the time-out. */
enum status courier_call(struct task *task, struct courier *courier, struct rpc *rpc);
