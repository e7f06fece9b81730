#include "sim/client.h"

#include "protocol/messages/find_coordinator.h"
#include "protocol/messages/list_offsets.h"
#include "protocol/messages/metadata.h"

enum { METADATA_AGE_MAX_MS = 30 * 1000, METADATA_BACKOFF_MAX_MS = 800, FIND_BATCH_VERSION = 4 };

void clients_start(struct run *run) {
    static void (*const starts[])(struct run *, const struct workload *) = {
        [CLIENT_PRODUCER] = producer_start,     [CLIENT_CONSUMER] = consumer_start,
        [CLIENT_WATCHER] = watcher_start,       [CLIENT_CHURN] = churn_start,
        [CLIENT_OPERATOR] = operator_start,     [CLIENT_GROWER] = grower_start,
        [CLIENT_UPGRADER] = upgrader_start,     [CLIENT_DELETER] = deleter_start,
        [CLIENT_MOVER] = mover_start,           [CLIENT_MEMBER] = participant_start,
        [CLIENT_TRANSACTOR] = transactor_start, [CLIENT_PIPELINE] = pipeline_start,
        [CLIENT_TENANT] = tenant_start,         [CLIENT_SCRAPER] = scraper_start,
        [CLIENT_SURVEYOR] = surveyor_start,     [CLIENT_STEWARD] = steward_start,
        [CLIENT_CROWD] = crowd_start,
    };
    for (size_t i = 0; i < run->scenario->workloads.count; i++) {
        const struct workload *workload = &run->scenario->workloads.items[i];
        starts[workload->kind](run, workload);
    }
    admin_start(run);
}

void *client_create(struct run *run, const struct workload *workload, const char *kind,
                    size_t size) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%s%zu", kind, run->client_count + 1);
    struct host *host = world_add_host(run->world, name.text);
    struct process *process = host_start_process(host, (struct process_hooks){0});
    struct io *io = process_io(process);

    struct client *client = memset(io->reallocate(io, NULL, size), 0, size);
    client->run = run;
    client->workload = workload;
    client->index = run->client_count;
    client->name = name;
    client->process = process;
    client->rng = world_rng(run->world, name.text);
    client->timeout_ms = rng_between(&client->rng, 2000, 6000);
    env_init(&client->env, io);
    run->clients[run->client_count++] = client;
    return client;
}

int16_t client_pick_version(struct client *client, int16_t oldest, int16_t newest) {
    if (rng_chance(&client->rng, 50 * PERCENT)) return newest;
    return (int16_t)rng_between(&client->rng, oldest, newest);
}

/* Asking an outcast could waste any amount of time, which would be held against the others. */
int32_t client_pick_broker(struct client *client) {
    host_set brokers = client->run->brokers & ~client->run->faults.outcasts;
    return __builtin_ctzll(host_set_pick(brokers, &client->rng));
}

void client_back_off(struct task *task, struct client *client) {
    task_sleep(task, rng_between(&client->rng, CLIENT_BACKOFF_MS, 3 * CLIENT_BACKOFF_MS));
}

void client_wait_until(struct task *task, struct client *client,
                       bool (*holds)(struct task *, struct client *, struct arena *)) {
    for (bool held = false; !held;) {
        client_back_off(task, client);
        struct arena arena = {.env = task->env};
        held = holds(task, client, &arena);
        arena_free(&arena);
    }
}

bool client_check_partition(struct client *client, int32_t partition) {
    if (partition >= 0 && partition < client->partition_count) return true;
    CLIENT_FAIL(client, "bad-answer", "%.*s has no partition %d", BYTES_ARG(client->topic),
                partition);
    return false;
}

bool client_check_error(struct client *client, const struct api_schema *api, int16_t error) {
    if (error == KAFKA_NONE) return true;
    CLIENT_TRACE(client, "%s: %s", api->name, kafka_error_name(error));
    if (kafka_error_is_retriable(error) && error != KAFKA_CORRUPT_MESSAGE) return true;
    CLIENT_FAIL(client, "unexpected-error", "%s failed with %s", api->name,
                kafka_error_name(error));
    return false;
}

/* A broker that lags may name a leader that is long gone, which the epoch gives away (KIP-320). */
static void client_learn_route(struct client *client, int32_t partition, struct route route) {
    struct route *known = &client->routes[partition];
    if (route.epoch < known->epoch) return;
    if (route.leader < 1 || route.leader > NODES_MAX) route.leader = NO_BROKER;
    if (route.leader == known->leader && route.epoch == known->epoch) return;
    CLIENT_TRACE(client, "%.*s-%d is led by node %d in epoch %d", BYTES_ARG(client->topic),
                 partition, route.leader, route.epoch);
    *known = route;
    signal_raise(route.leader != NO_BROKER ? &client->routes_found : &client->routes_lost);
}

void client_on_refusal(struct client *client, int32_t broker, int32_t partition,
                       struct route hint) {
    struct route *known = &client->routes[partition];
    if (client_knows_epochs(client) && hint.leader > NO_BROKER && hint.epoch > known->epoch) {
        client_learn_route(client, partition, hint);
    } else if (known->leader == broker) {
        known->leader = NO_BROKER;
        signal_raise(&client->routes_lost);
    }
}

void client_on_disconnect(struct client *client, int32_t broker) {
    client->silent |= host_bit(broker);
    for (int32_t partition = 0; partition < client->partition_count; partition++)
        client_on_refusal(client, broker, partition, NO_ROUTE);
}

int64_t client_list_offset(struct task *task, struct client *client, int32_t partition,
                           int64_t timestamp) {
    struct route route = client->routes[partition];
    if (route.leader == NO_BROKER) return NO_OFFSET;
    struct arena arena = {.env = task->env};
    struct list_offsets_request request = list_offsets_request_default();
    request.replica_id = -1;
    struct list_offsets_request_topic *topic =
        list_offsets_request_topic_add(&arena, &request.topics);
    topic->name = client->topic;
    *list_offsets_request_partition_add(&arena, &topic->partitions) =
        (struct list_offsets_request_partition){.partition_index = partition,
                                                .current_leader_epoch = route.epoch,
                                                .timestamp = timestamp,
                                                .max_num_offsets = 1};
    bool is_old = client->workload != NULL && client->workload->is_old;
    const struct list_offsets_response *response =
        wire_call(task, client, route.leader, &list_offsets_api,
                  is_old ? 0 : client_pick_version(client, 1, 11), &request, &arena);
    int64_t offset = NO_OFFSET;
    if (response != NULL && response->topics.count == 1 &&
        response->topics.items[0].partitions.count == 1) {
        const struct list_offsets_response_partition *answer =
            response->topics.items[0].partitions.items;
        client_check_error(client, &list_offsets_api, answer->error_code);
        if (answer->error_code == KAFKA_NONE) offset = answer->offset;
        if (answer->old_style_offsets.count > 0) offset = answer->old_style_offsets.items[0];
    }
    if (offset == NO_OFFSET) client_on_refusal(client, route.leader, partition, NO_ROUTE);
    arena_free(&arena);
    return offset;
}

static int32_t client_read_coordinator(struct client *client, int16_t version,
                                       const struct find_coordinator_response *response) {
    struct find_coordinator_response_coordinator found = {
        .node_id = response->node_id, .host = response->host, .error_code = response->error_code};
    if (version >= FIND_BATCH_VERSION && response->coordinators.count == 1)
        found = response->coordinators.items[0];
    client_check_error(client, &find_coordinator_api, found.error_code);
    if (found.error_code != KAFKA_NONE) return NO_BROKER;
    if (found.node_id < 1 || found.node_id > client->run->node_count ||
        !bytes_equal_string(found.host, node_host_name(found.node_id).text)) {
        CLIENT_FAIL(client, "bad-answer", "FindCoordinator puts node %d at %.*s", found.node_id,
                    BYTES_ARG(found.host));
        return NO_BROKER;
    }
    return found.node_id;
}

int32_t client_find_coordinator(struct task *task, struct client *client,
                                enum coordinator_type type, struct bytes key, int16_t version) {
    struct arena arena = {.env = task->env};
    struct find_coordinator_request request = find_coordinator_request_default();
    request.key = *ARENA_PUSH(&arena, request.coordinator_keys) = key;
    request.key_type = (int8_t)type;
    const struct find_coordinator_response *response = wire_call(
        task, client, client_pick_broker(client), &find_coordinator_api, version, &request, &arena);
    int32_t found =
        response != NULL ? client_read_coordinator(client, version, response) : NO_BROKER;
    if (found != NO_BROKER)
        CLIENT_TRACE(client, "the coordinator of %.*s is node %d", BYTES_ARG(key), found);
    arena_free(&arena);
    return found;
}

static void client_read_metadata(struct client *client, const struct metadata_response *response) {
    FOR_EACH (broker, response->brokers) {
        if (broker->port != BROKER_PORT ||
            !bytes_equal_string(broker->host, node_host_name(broker->node_id).text))
            CLIENT_FAIL(client, "bad-answer", "Metadata puts node %d at %.*s:%d", broker->node_id,
                        BYTES_ARG(broker->host), broker->port);
    }
    FOR_EACH (topic, response->topics) {
        client_check_error(client, &metadata_api, topic->error_code);
        if (topic->error_code != KAFKA_NONE) continue;
        client->topic_id = topic->topic_id;
        FOR_EACH (partition, topic->partitions) {
            if (client_check_partition(client, partition->partition_index))
                client_learn_route(client, partition->partition_index,
                                   (struct route){partition->leader_id, partition->leader_epoch});
        }
    }
}

static void client_refresh(struct task *task, struct client *client) {
    struct arena arena = {.env = task->env};
    struct metadata_request request = metadata_request_default();
    request.allow_auto_topic_creation = false;
    metadata_request_topic_add(&arena, &request.topics)->name = client->topic;
    host_set brokers = client->run->brokers & ~client->run->faults.outcasts;
    /* Like Kafka's clients, it does not wait for a dead broker again while there are others. */
    if ((brokers & ~client->silent) == 0) client->silent = 0;
    int32_t broker = __builtin_ctzll(host_set_pick(brokers & ~client->silent, &client->rng));
    const struct metadata_response *response =
        wire_call(task, client, broker, &metadata_api, client->metadata_version, &request, &arena);
    if (response != NULL) client_read_metadata(client, response);
    arena_free(&arena);
}

static bool client_has_all_routes(const struct client *client) {
    for (int32_t partition = 0; partition < client->partition_count; partition++)
        if (client->routes[partition].leader == NO_BROKER) return false;
    return true;
}

static void client_keep_routes(struct task *task, void *argument) {
    struct client *client = argument;
    for (int64_t backoff_ms = CLIENT_BACKOFF_MS;;) {
        client_refresh(task, client);
        task_sleep(task, rng_between(&client->rng, backoff_ms / 2, backoff_ms));
        backoff_ms = MIN(2 * backoff_ms, METADATA_BACKOFF_MAX_MS);
        if (!client_has_all_routes(client)) continue;
        backoff_ms = CLIENT_BACKOFF_MS;
        client->silent = 0;
        signal_wait(task, &client->routes_lost, METADATA_AGE_MAX_MS);
    }
}

void client_follow_topic(struct client *client, int16_t metadata_version) {
    const struct topic_shape *topic = &client->run->scenario->topics.items[client->workload->topic];
    client->topic = bytes_of_string(topic->name.text);
    client->partition_count = topic->partition_count;
    client->replica_sets = client->run->topics[client->workload->topic];
    client->metadata_version = metadata_version;
    for (int32_t i = 0; i < client->partition_count; i++) client->routes[i] = NO_ROUTE;
    task_spawn(&client->env, &client->tasks, client_keep_routes, client);
}
