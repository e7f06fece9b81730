/* A client that administers a topic while others use it: it moves partitions, cancels moves,
 * throttles them, asks for preferred leaders, changes settings and reads from followers. The other
 * clients and the audit check that none of this harms a record. */
#include "metadata/image.h"
#include "protocol/messages/alter_partition_reassignments.h"
#include "protocol/messages/describe_configs.h"
#include "protocol/messages/elect_leaders.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/incremental_alter_configs.h"
#include "protocol/messages/list_partition_reassignments.h"
#include "sim/client.h"

enum {
    EDIT_SET = 0,
    /* After the faults, a request that was given up may still be on its way for this long. */
    STRAGGLER_MS = 8000,
};

/* It has no effect, so it can carry any number. */
#define MARKER_SETTING "file.delete.delay.ms"

struct operator_client {
    struct client client;
    int32_t moved; /* The partition of the latest move. */
    const char *unfinished;
};

typedef void operator_action(struct task *task, struct operator_client *self, struct arena *arena);

static int32_t pick_partition(struct client *client) {
    return (int32_t)rng_below(&client->rng, (uint64_t)client->partition_count);
}

static void *ask(struct task *task, struct client *client, int32_t broker,
                 const struct api_schema *api, const void *request, struct arena *arena) {
    int16_t version = client_pick_version(client, api->version_min, api->version_max);
    return wire_call(task, client, broker, api, version, request, arena);
}

/* Moves */

/* A null target cancels. */
static void reassign(struct task *task, struct client *client, int32_t partition,
                     struct int32_array target, struct arena *arena) {
    struct alter_partition_reassignments_request request =
        alter_partition_reassignments_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    struct alter_partition_reassignments_request_topic *topic = ARENA_PUSH(arena, request.topics);
    topic->name = client->topic;
    *ARENA_PUSH(arena, topic->partitions) =
        (struct alter_partition_reassignments_request_partition){partition, target};
    CLIENT_TRACE(client, "%.*s-%d: asks for %s", BYTES_ARG(client->topic), partition,
                 target.is_null ? "a cancellation" : ids_format(&target).text);

    const struct alter_partition_reassignments_response *response =
        ask(task, client, client_pick_broker(client), &alter_partition_reassignments_api, &request,
            arena);
    if (response == NULL) return;
    FOR_EACH (answered, response->responses) {
        FOR_EACH (result, answered->partitions) {
            /* A broker has yet to register, or the old replicas are behind. */
            if (result->error_code == KAFKA_INVALID_REPLICA_ASSIGNMENT) continue;
            if (result->error_code == KAFKA_NO_REASSIGNMENT_IN_PROGRESS && target.is_null) continue;
            client_check_error(client, &alter_partition_reassignments_api, result->error_code);
        }
    }
}

/* The number of replicas strays from the topic's by one, but never so far as to weaken the promise
 * of min.insync.replicas. */
static void move(struct task *task, struct operator_client *self, struct arena *arena) {
    struct client *client = &self->client;
    const struct run *run = client->run;
    int64_t declared = run->scenario->topics.items[client->workload->topic].replica_count;
    int64_t fewest = MIN(run->topic_configs[client->workload->topic].min_insync_replicas, declared);
    int64_t count = rng_between(&client->rng, MAX(declared - 1, fewest), declared + 1);

    struct int32_array target = {0};
    for (host_set left = run->brokers; left != 0 && (int64_t)target.count < count;) {
        host_set chosen = host_set_pick(left, &client->rng);
        left &= ~chosen;
        *ARENA_PUSH(arena, target) = __builtin_ctzll(chosen);
    }
    self->moved = pick_partition(client);
    reassign(task, client, self->moved, target, arena);
}

static void cancel(struct task *task, struct operator_client *self, struct arena *arena) {
    reassign(task, &self->client, self->moved, (struct int32_array){.is_null = true}, arena);
}

static void move_and_cancel(struct task *task, struct operator_client *self, struct arena *arena) {
    move(task, self, arena);
    task_sleep(task, rng_between(&self->client.rng, 0, 20));
    cancel(task, self, arena);
}

/* NULL if no controller answered. */
static const struct list_partition_reassignments_response *
list_moves(struct task *task, struct client *client, struct arena *arena) {
    struct list_partition_reassignments_request request =
        list_partition_reassignments_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    const struct list_partition_reassignments_response *response =
        ask(task, client, client_pick_broker(client), &list_partition_reassignments_api, &request,
            arena);
    if (response == NULL) return NULL;
    client_check_error(client, &list_partition_reassignments_api, response->error_code);
    return response->error_code == KAFKA_NONE ? response : NULL;
}

/* These are the moves that something holds up, where a cancellation has most to get wrong. */
static void cancel_listed(struct task *task, struct operator_client *self, struct arena *arena) {
    struct client *client = &self->client;
    const struct list_partition_reassignments_response *response = list_moves(task, client, arena);
    if (response == NULL) return;
    FOR_EACH (topic, response->topics) {
        if (!bytes_equal(topic->name, client->topic) || topic->partitions.count == 0) continue;
        self->moved = topic->partitions.items[rng_below(&client->rng, topic->partitions.count)]
                          .partition_index;
        cancel(task, self, arena);
    }
}

static void prefer_leaders(struct task *task, struct operator_client *self, struct arena *arena) {
    struct client *client = &self->client;
    struct elect_leaders_request request = elect_leaders_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    request.topic_partitions.is_null = true;
    const struct elect_leaders_response *response =
        ask(task, client, client_pick_broker(client), &elect_leaders_api, &request, arena);
    if (response == NULL) return;
    FOR_EACH (topic, response->replica_election_results)
        FOR_EACH (result, topic->partition_result)
            client_check_error(client, &elect_leaders_api, result->error_code);
}

/* Settings */

/* True if the controller said that it is done. */
static bool set(struct task *task, struct client *client, int8_t type, const char *key,
                struct bytes value, struct arena *arena) {
    struct incremental_alter_configs_request request = {0};
    struct incremental_alter_configs_request_resource *resource =
        ARENA_PUSH(arena, request.resources);
    resource->resource_type = type;
    resource->resource_name = type == RESOURCE_TOPIC ? client->topic : bytes_of_string("");
    *ARENA_PUSH(arena, resource->configs) =
        (struct incremental_alter_configs_request_config){bytes_of_string(key), EDIT_SET, value};
    CLIENT_TRACE(client, "sets %s to %.*s", key, BYTES_ARG(value));

    const struct incremental_alter_configs_response *response = ask(
        task, client, client_pick_broker(client), &incremental_alter_configs_api, &request, arena);
    if (response == NULL || response->responses.count != 1) return false;
    int16_t error = response->responses.items[0].error_code;
    return client_check_error(client, &incremental_alter_configs_api, error) && error == KAFKA_NONE;
}

static bool set_number(struct task *task, struct client *client, int8_t type, const char *key,
                       int64_t number, struct arena *arena) {
    return set(task, client, type, key, arena_format(arena, "%" PRId64, number), arena);
}

static const struct throttle_keys {
    const char *replicas, *rate;
} throttle_keys[] = {
    {"leader.replication.throttled.replicas", "leader.replication.throttled.rate"},
    {"follower.replication.throttled.replicas", "follower.replication.throttled.rate"},
};

static void throttle(struct task *task, struct operator_client *self, struct arena *arena) {
    static const int64_t rates[] = {0, 0, 500, 5000, INT64_MAX};
    struct client *client = &self->client;
    const struct throttle_keys *keys = &throttle_keys[rng_below(&client->rng, 2)];
    int64_t rate = rates[rng_below(&client->rng, COUNT_OF(rates))];
    /* Holding up one broker leaves moves half done, with some of their new replicas in sync. */
    struct bytes list = bytes_of_string("*");
    if (rng_chance(&client->rng, 70 * PERCENT)) {
        int32_t broker = client_pick_broker(client);
        list = (struct bytes){0};
        for (int32_t i = 0; i < client->partition_count; i++)
            list = arena_format(arena, "%.*s%d:%d,", BYTES_ARG(list), i, broker);
    }
    set(task, client, RESOURCE_TOPIC, keys->replicas, list, arena);
    set_number(task, client, RESOURCE_BROKER, keys->rate, rate, arena);
}

/* Where every write is synced, no acknowledgement depends on min.insync.replicas. */
static void tune(struct task *task, struct operator_client *self, struct arena *arena) {
    struct client *client = &self->client;
    if (client->run->topic_configs[client->workload->topic].flush_messages == 1) {
        int64_t count = rng_between(&client->rng, 1, 3);
        set_number(task, client, RESOURCE_TOPIC, MIN_INSYNC_REPLICAS, count, arena);
    } else {
        int64_t age_ms = rng_between(&client->rng, 2000, 20000);
        set_number(task, client, RESOURCE_TOPIC, "segment.ms", age_ms, arena);
    }
}

/* Reading from the nearest replica */

static const struct fetch_response_partition *fetch_from(struct task *task, struct client *client,
                                                         int32_t broker,
                                                         const struct fetch_request *request,
                                                         struct arena *arena) {
    const struct fetch_response *response = wire_call(
        task, client, broker, &fetch_api, client_pick_version(client, 11, 18), request, arena);
    if (response == NULL || response->responses.count != 1 ||
        response->responses.items[0].partitions.count != 1)
        return NULL;
    return response->responses.items[0].partitions.items;
}

static void read_nearby(struct task *task, struct operator_client *self, struct arena *arena) {
    struct client *client = &self->client;
    if (client->replica_sets->is_internal) return; /* The model does not know its records. */
    int32_t index = pick_partition(client), leader = client->routes[index].leader;
    struct model_partition *partition = client->replica_sets[index].partition;
    if (leader == NO_BROKER) return;
    const struct node_shape *nodes = client->run->scenario->nodes.items;
    struct fetch_request request = fetch_request_default();
    request.rack_id = bytes_of_string(nodes[client_pick_broker(client) - 1].rack.text);
    struct fetch_request_topic *topic = fetch_request_topic_add(arena, &request.topics);
    topic->topic = client->topic;
    topic->topic_id = client->topic_id;
    struct fetch_request_partition *asked = fetch_request_partition_add(arena, &topic->partitions);
    asked->partition = index;
    asked->fetch_offset = MAX(partition->committed_end - 3, 0);
    asked->partition_max_bytes = MIB;

    const struct fetch_response_partition *answer =
        fetch_from(task, client, leader, &request, arena);
    if (answer == NULL || answer->error_code != KAFKA_NONE)
        client_on_refusal(client, leader, index, NO_ROUTE);
    if (answer == NULL || answer->preferred_read_replica < 0) return;
    int32_t nearest = answer->preferred_read_replica;
    if (nearest < 1 || nearest > client->run->node_count ||
        !bytes_equal_string(request.rack_id, nodes[nearest - 1].rack.text)) {
        CLIENT_FAIL(client, "bad-answer", "node %d is not in the rack that was named", nearest);
        return;
    }
    answer = fetch_from(task, client, nearest, &request, arena);
    struct bytes rest = answer != NULL ? answer->records.bytes : (struct bytes){0};
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;) {
        if (batch.last_offset >= partition->committed_end)
            CLIENT_FAIL(client, "uncommitted-read", "%s: node %d serves offset %" PRId64,
                        partition->name, nearest, batch.last_offset);
        model_on_read(&client->run->model, partition, &batch, client->name.text);
    }
}

/* After the faults */

static bool throttles_are_lifted(struct task *task, struct client *client, struct arena *arena) {
    return set_number(task, client, RESOURCE_BROKER, throttle_keys[0].rate, INT64_MAX, arena) &&
           set_number(task, client, RESOURCE_BROKER, throttle_keys[1].rate, INT64_MAX, arena);
}

static bool moves_have_ended(struct task *task, struct client *client, struct arena *arena) {
    const struct list_partition_reassignments_response *response = list_moves(task, client, arena);
    return response != NULL && response->topics.count == 0;
}

static bool broker_shows(struct task *task, struct client *client, int32_t broker,
                         struct bytes value, struct arena *arena) {
    struct describe_configs_request request = {0};
    struct describe_configs_request_resource *resource = ARENA_PUSH(arena, request.resources);
    *resource = (struct describe_configs_request_resource){RESOURCE_TOPIC, client->topic};
    *ARENA_PUSH(arena, resource->configuration_keys) = bytes_of_string(MARKER_SETTING);
    const struct describe_configs_response *response =
        ask(task, client, broker, &describe_configs_api, &request, arena);
    return response != NULL && response->results.count == 1 &&
           response->results.items[0].configs.count == 1 &&
           bytes_equal(response->results.items[0].configs.items[0].value, value);
}

static bool setting_has_spread(struct task *task, struct client *client, struct arena *arena) {
    struct bytes value = bytes_of_string("12345");
    bool spread = set(task, client, RESOURCE_TOPIC, MARKER_SETTING, value, arena);
    for (int32_t id = 1; spread && id <= client->run->node_count; id++)
        if (client->run->brokers & host_bit(id))
            spread = broker_shows(task, client, id, value, arena);
    return spread;
}

static void operator_run(struct task *task, void *argument) {
    static operator_action *const actions[] = {
        move,           move,     move, move_and_cancel, cancel_listed, cancel_listed,
        prefer_leaders, throttle, tune, read_nearby,     read_nearby};
    struct operator_client *self = argument;
    struct client *client = &self->client;
    for (;;) {
        task_sleep(task, rng_between(&client->rng, 0, 2 * client->workload->every_ms));
        if (client->run->healed) break;
        struct arena arena = {.env = task->env};
        actions[rng_below(&client->rng, COUNT_OF(actions))](task, self, &arena);
        arena_free(&arena);
    }
    task_sleep(task, STRAGGLER_MS);
    self->unfinished = "has not lifted the throttles";
    client_wait_until(task, client, throttles_are_lifted);
    self->unfinished = "still sees a reassignment";
    client_wait_until(task, client, moves_have_ended);
    self->unfinished = "does not see its setting on every broker";
    client_wait_until(task, client, setting_has_spread);
    self->unfinished = NULL;
}

static const char *operator_unfinished(const struct client *client) {
    return ((const struct operator_client *)client)->unfinished;
}

void operator_start(struct run *run, const struct workload *workload) {
    struct operator_client *self = client_create(run, workload, "operator", sizeof *self);
    self->client.unfinished = operator_unfinished;
    self->unfinished = "has not finished its last request";
    client_follow_topic(&self->client, client_pick_version(&self->client, 10, 13));
    task_spawn(&self->client.env, &self->client.tasks, operator_run, self);
}
