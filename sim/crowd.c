/* A crowd is one host that asks too much of a broker: too many connections, too fast, too many
 * requests, requests that it never finishes and replies that it never reads. It checks that the
 * broker holds it to each limit. That the others are not hurt is what their own checks show.
 *
 * A connection that answers at the end of a raid has been open since it first answered, to one
 * process. So whatever the faults do, the limits bind those together. */
#include "metadata/quotas.h"
#include "net/rpc.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"
#include "sim/client.h"

enum {
    CALLERS = 20,
    PATIENCE_MS = 300,
    OPENINGS_PER_SECOND = 5,
    HOGS = 3,
    BURST_REQUESTS = 60,
    /* The quota is 1 ms a second, and a request takes at least one step of the stopwatch. */
    REQUESTS_PER_SECOND = 20,
    DESCRIPTIONS = 30, /* Of a broker, which together are larger than any socket's buffer. */
};

#define TIME_PERCENT 0.1

struct crowd {
    struct client client;
    struct task *task;
    int64_t held_max, window_s, request_size_max; /* From the nodes' settings. */
    int32_t node;
    struct rpc_client callers[CALLERS];
    struct rpc rpc;
    bool has_passed_hogs;
};

static const void *crowd_call(struct crowd *crowd, struct rpc_client *caller,
                              const struct api_schema *api, int16_t version, const void *request,
                              int64_t timeout_ms) {
    rpc_release(&crowd->rpc);
    crowd->rpc = (struct rpc){api, version, request, timeout_ms};
    rpc_client_aim(caller, node_host_name(crowd->node).text, BROKER_PORT);
    rpc_call(crowd->task, caller, &crowd->rpc);
    return crowd->rpc.response;
}

static const struct api_versions_response *
crowd_greet(struct crowd *crowd, struct rpc_client *caller, int64_t timeout_ms) {
    return crowd_call(crowd, caller, &api_versions_api, 2, &(struct api_versions_request){0},
                      timeout_ms);
}

/* What a rate allows since then, with one for the request that overdraws and one for a fast clock.
 */
static int64_t crowd_allowance(const struct crowd *crowd, int64_t rate, int64_t since_ms) {
    return rate * crowd->window_s + rate * (env_now_ms(crowd->task->env) - since_ms) / 1000 + 2;
}

/* Quotas. Only the first caller has the client id that the one on time belongs to. */

static bool ask_for_quotas(struct task *task, struct client *client, struct arena *arena) {
    const struct {
        enum quota_part part;
        const char *name;
        enum quota_kind kind;
        double rate;
    } wishes[] = {{QUOTA_CLIENT_ID, client->name.text, QUOTA_REQUEST_TIME, TIME_PERCENT},
                  {QUOTA_ADDRESS, NULL, QUOTA_CONNECTIONS, OPENINGS_PER_SECOND}};
    struct alter_client_quotas_request request = {0};
    for (size_t i = 0; i < COUNT_OF(wishes); i++) {
        struct alter_client_quotas_request_entry *entry = ARENA_PUSH(arena, request.entries);
        *ARENA_PUSH(arena, entry->entity) = (struct alter_client_quotas_request_entity){
            bytes_of_string(quota_part_names[wishes[i].part]), bytes_of_string(wishes[i].name)};
        *ARENA_PUSH(arena, entry->ops) = (struct alter_client_quotas_request_op){
            bytes_of_string(quota_kind_names[wishes[i].kind]), bits_of_float(wishes[i].rate)};
    }
    const struct api_schema *api = &alter_client_quotas_api;
    const struct alter_client_quotas_response *response =
        wire_call(task, client, client_pick_broker(client), api, 1, &request, arena);
    if (response == NULL) return false;
    FOR_EACH (entry, response->entries)
        if (!client_check_error(client, api, entry->error_code) || entry->error_code != KAFKA_NONE)
            return false;
    return true;
}

/* Opens the first caller. The quota on addresses was written last. */
static bool broker_has_quotas(struct crowd *crowd) {
    struct describe_client_quotas_request_component any = {bytes_of_string("ip"), .match_type = 2};
    const struct describe_client_quotas_response *response =
        crowd_call(crowd, &crowd->callers[0], &describe_client_quotas_api, 1,
                   &(struct describe_client_quotas_request){{&any, 1}}, crowd->client.timeout_ms);
    return response != NULL && response->entries.count > 0;
}

/* Raids */

static void raid_with_connections(struct crowd *crowd) {
    struct rpc_client *callers = crowd->callers;
    int64_t began_ms = env_now_ms(crowd->task->env);
    /* One that came too early for the quota is dismissed when the next would be in time. */
    for (size_t i = 1; i < CALLERS; i++)
        if (crowd_greet(crowd, &callers[i], PATIENCE_MS) == NULL)
            crowd_greet(crowd, &callers[i], PATIENCE_MS);
    int64_t openings_max = crowd_allowance(crowd, OPENINGS_PER_SECOND, began_ms);

    int64_t held = 0;
    for (size_t i = 0; i < CALLERS; i++) {
        bool answers = callers[i].socket != IO_NO_HANDLE &&
                       crowd_greet(crowd, &callers[i], crowd->client.timeout_ms) != NULL;
        if (!answers && i == 0) return; /* The process that had the quotas may be gone. */
        held += answers;
    }
    if (held > crowd->held_max)
        CLIENT_FAIL(&crowd->client, "limit-ignored",
                    "node %d holds %" PRId64 " of its connections at once, and may hold %" PRId64,
                    crowd->node, held, crowd->held_max);
    if (held - 1 > openings_max)
        CLIENT_FAIL(&crowd->client, "quota-ignored",
                    "node %d took %" PRId64 " connections where its quota allows %" PRId64,
                    crowd->node, held - 1, openings_max);
}

static void raid_with_requests(struct crowd *crowd) {
    struct env *env = crowd->task->env;
    int64_t began_ms = env_now_ms(env), mute_until_ms = 0, unthrottled = 0;
    for (int i = 0; i < BURST_REQUESTS; i++) {
        int64_t sent_ms = env_now_ms(env);
        const struct api_versions_response *response =
            crowd_greet(crowd, &crowd->callers[0], crowd->client.timeout_ms);
        if (response == NULL) return;
        unthrottled += response->throttle_time_ms == 0;
        if (env_now_ms(env) < mute_until_ms ||
            unthrottled > crowd_allowance(crowd, REQUESTS_PER_SECOND, began_ms))
            CLIENT_FAIL(&crowd->client, "quota-ignored",
                        "node %d gives it more time than its request_percentage", crowd->node);
        mute_until_ms = sent_ms + response->throttle_time_ms;
    }
}

/* Sends what it can of the first `size` bytes, and expects no reply. */
static void crowd_push(struct crowd *crowd, struct rpc_client *caller, const struct writer *frame,
                       size_t size) {
    int64_t deadline_ms = env_now_ms(crowd->task->env) + PATIENCE_MS;
    if (crowd_greet(crowd, caller, PATIENCE_MS) == NULL) return;
    for (struct io_part part = {frame->data, size}; part.size > 0;) {
        struct io_op op = {.kind = IO_SEND, .handle = caller->socket, .send = {&part, 1}};
        struct io_result result = task_await_until(crowd->task, op, deadline_ms);
        if (result.status != STATUS_OK) return;
        part.data += result.size;
        part.size -= result.size;
    }
}

/* The hogs want more memory than there is. A whole request must get by them all the same. */
static void raid_with_half_requests(struct crowd *crowd) {
    struct env *env = crowd->task->env;
    size_t size = (size_t)MIN(crowd->request_size_max, MIB) * 9 / 10;
    uint8_t *junk = memory_zeroed(env, size);
    struct produce_request_partition partition = {.records.bytes = bytes_make(junk, size)};
    struct produce_request_topic topic = {.name = bytes_of_string("no-such-topic"),
                                          .partition_data = {&partition, 1}};
    const struct produce_request request = {.acks = 1, .topic_data = {&topic, 1}};
    struct writer frame = {.env = env};
    frame_write_request(&frame, &produce_api, 9, 0, bytes_of_string("hog"), &request);
    for (size_t i = 1; i <= HOGS; i++) crowd_push(crowd, &crowd->callers[i], &frame, size / 2);

    bool is_healed = crowd->client.run->healed;
    if (crowd_call(crowd, &crowd->callers[0], &produce_api, 9, &request,
                   HOGS * crowd->client.timeout_ms + 4000) != NULL)
        crowd->has_passed_hogs |= is_healed;
    writer_free(&frame);
    memory_free(env, junk);
}

static void raid_with_unread_replies(struct crowd *crowd) {
    char id[16];
    snprintf(id, sizeof id, "%d", crowd->node);
    struct describe_configs_request_resource resources[DESCRIPTIONS];
    for (size_t i = 0; i < DESCRIPTIONS; i++)
        resources[i] =
            (struct describe_configs_request_resource){RESOURCE_BROKER, bytes_of_string(id)};
    const struct describe_configs_request request = {{resources, DESCRIPTIONS}, true};
    struct writer frame = {.env = crowd->task->env};
    frame_write_request(&frame, &describe_configs_api, 4, 0, bytes_of_string("hog"), &request);
    for (size_t i = 1; i <= HOGS; i++) crowd_push(crowd, &crowd->callers[i], &frame, frame.size);
    writer_free(&frame);
    task_sleep(crowd->task, PATIENCE_MS);
}

static void crowd_run(struct task *task, void *argument) {
    static void (*const raids[])(struct crowd *) = {raid_with_half_requests, raid_with_connections,
                                                    raid_with_requests, raid_with_unread_replies};
    struct crowd *crowd = argument;
    struct client *client = &crowd->client;
    crowd->task = task;
    client_wait_until(task, client, ask_for_quotas);
    while (!crowd->has_passed_hogs) {
        task_sleep(task, rng_between(&client->rng, 1, 2 * client->workload->every_ms));
        crowd->node = client_pick_broker(client);
        if (broker_has_quotas(crowd))
            raids[client->run->healed ? 0 : rng_below(&client->rng, COUNT_OF(raids))](crowd);
        for (size_t i = 0; i < CALLERS; i++) rpc_client_close(&crowd->callers[i]);
    }
}

static const char *crowd_unfinished(const struct client *client) {
    return ((const struct crowd *)client)->has_passed_hogs
               ? NULL
               : "has not got a whole request past those that it left half sent";
}

void crowd_start(struct run *run, const struct workload *workload) {
    struct crowd *crowd = client_create(run, workload, "crowd", sizeof *crowd);
    struct client *client = &crowd->client;
    client->unfinished = crowd_unfinished;
    const struct config *config = run->members[1].config;
    crowd->held_max = MIN(config->max_connections, config->max_connections_per_ip);
    crowd->window_s = config->quota_window_num * config->quota_window_size_seconds;
    crowd->request_size_max = config->socket_request_max_bytes;
    crowd->rpc.arena.env = &client->env;
    for (size_t i = 0; i < CALLERS; i++)
        crowd->callers[i] = (struct rpc_client){.env = &client->env,
                                                .client_id = i == 0 ? client->name.text : "caller"};
    task_spawn(&client->env, &client->tasks, crowd_run, crowd);
}
