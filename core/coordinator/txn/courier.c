#include "coordinator/txn/courier.h"

#include "net/rpc_local.h"

/* Well below the time after which a broker closes an idle connection by default. */
enum { IDLE_MS = 60 * 1000 };

static void courier_run(struct task *task, void *argument) {
    struct courier *courier = argument;
    struct couriers *couriers = courier->couriers;
    enum status status = STATUS_OK;
    while (status == STATUS_OK || courier->queue.count > 0) {
        while (courier->queue.count > 0) couriers->deliver(task, courier);
        status = signal_wait(task, &courier->queued, IDLE_MS);
    }
    map_remove(&couriers->by_broker, BYTES_OF(courier->broker_id));
    rpc_client_close(&courier->client);
    memory_free(task->env, courier);
}

void couriers_send(struct couriers *couriers, int32_t broker_id, struct list_link *item) {
    struct env *env = couriers->replicas->env;
    struct courier *courier = map_get(&couriers->by_broker, BYTES_OF(broker_id));
    if (courier == NULL) {
        courier = MEMORY_NEW(env, struct courier);
        *courier = (struct courier){.couriers = couriers,
                                    .broker_id = broker_id,
                                    .client = {.env = env, .client_id = couriers->client_id}};
        map_put(&couriers->by_broker, BYTES_OF(broker_id), courier);
        task_spawn(env, &couriers->tasks, courier_run, courier);
    }
    list_push(&courier->queue, item);
    signal_raise(&courier->queued);
}

static const struct endpoint *courier_endpoint(const struct courier *courier) {
    const struct replicas *replicas = courier->couriers->replicas;
    const struct image_broker *broker = image_broker(replicas->image, courier->broker_id);
    if (broker == NULL || broker->fenced) return NULL;
    return image_broker_endpoint(broker, replicas->config->inter_broker_listener_name);
}

enum status courier_call(struct task *task, struct courier *courier, struct rpc *rpc) {
    const struct couriers *couriers = courier->couriers;
    const struct config *config = couriers->replicas->config;
    rpc->timeout_ms = config->request_timeout_ms;
    if (courier->broker_id == config->node_id)
        return rpc_call_local(task, &couriers->local, config->inter_broker_listener_name, rpc);
    const struct endpoint *endpoint = courier_endpoint(courier);
    if (endpoint == NULL) return STATUS_UNREACHABLE;
    rpc_client_aim(&courier->client, endpoint->host, endpoint->port);
    return rpc_call(task, &courier->client, rpc);
}

void couriers_on_metadata(struct couriers *couriers) {
    MAP_FOR_EACH (struct courier, courier, &couriers->by_broker)
        if (courier_endpoint(courier) == NULL) rpc_client_interrupt(&courier->client);
}

void couriers_stop(struct couriers *couriers) {
    task_group_cancel(&couriers->tasks);
}

void couriers_free(struct task *task, struct couriers *couriers) {
    task_group_join(task, &couriers->tasks);
    map_free(&couriers->by_broker);
}
