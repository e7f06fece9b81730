/* A client that keeps adding partitions to a topic of its own, and writes each one's number into
 * it. At the end the topic must have just those partitions, each holding only its own number. */
#include "protocol/messages/create_partitions.h"
#include "protocol/messages/describe_topic_partitions.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/produce.h"
#include "sim/admin.h"

enum { GROWN_PARTITIONS_MAX = 8, NAMES_VERSION_MAX = 12 };

struct grower {
    struct client client; /* Its partition_count is what the topic has been told to have. */
    int32_t partition;    /* The one in hand. */
    bool is_lost;         /* It, as of the latest answer. */
    bool finished;
};

static bool grower_grow(struct task *task, struct client *client, struct arena *arena) {
    struct create_partitions_request request = create_partitions_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    *ARENA_PUSH(arena, request.topics) = (struct create_partitions_request_topic){
        client->topic, client->partition_count, .assignments.is_null = true};
    int32_t broker = client_pick_broker(client);
    const struct create_partitions_response *response =
        wire_call(task, client, broker, &create_partitions_api, client_pick_version(client, 0, 3),
                  &request, arena);
    if (response == NULL || response->results.count != 1) return false;
    int16_t error = response->results.items[0].error_code;
    if (error == KAFKA_INVALID_PARTITIONS) return true;          /* An earlier try did it. */
    if (error == KAFKA_INVALID_REPLICATION_FACTOR) return false; /* All brokers are fenced. */
    return client_check_error(client, &create_partitions_api, error) && error == KAFKA_NONE;
}

/* The leader of the partition in hand, from a page that holds it alone; or NO_BROKER. */
static int32_t grower_find_leader(struct task *task, struct client *client, struct arena *arena) {
    struct grower *grower = (struct grower *)client;
    int32_t index = grower->partition;
    grower->is_lost = false;
    struct describe_topic_partitions_request request = {.response_partition_limit = 1,
                                                        .cursor = {true, client->topic, index}};
    ARENA_PUSH(arena, request.topics)->name = client->topic;
    const struct describe_topic_partitions_response *response =
        wire_call(task, client, client_pick_broker(client), &describe_topic_partitions_api, 0,
                  &request, arena);
    if (response == NULL || response->topics.count != 1 ||
        response->topics.items[0].partitions.count == 0)
        return NO_BROKER;

    const struct describe_topic_partitions_response_topic *topic = response->topics.items;
    const struct describe_topic_partitions_response_partition *found = topic->partitions.items;
    if (topic->partitions.count > 1 || found->partition_index != index)
        CLIENT_FAIL(client, "bad-answer", "the page is not just partition %d", index);
    if (response->next_cursor.is_present)
        client_check_partition(client, response->next_cursor.partition_index);
    grower->is_lost =
        admin_sees_last_copy_wiped(client, found->leader_id, &found->offline_replicas);
    return found->leader_id >= 1 && found->leader_id <= NODES_MAX ? found->leader_id : NO_BROKER;
}

static bool grower_write(struct task *task, struct client *client, struct arena *arena) {
    const struct grower *grower = (const struct grower *)client;
    int32_t leader = grower_find_leader(task, client, arena);
    if (leader == NO_BROKER) return grower->is_lost;
    struct writer batch = {.env = task->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &batch, batch_fields_default());
    batch_builder_add(&builder, env_wall_ms(task->env), (struct bytes){0},
                      BYTES_OF(grower->partition));

    struct produce_request request = produce_request_default();
    request.acks = -1;
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    struct produce_request_topic *topic = produce_request_topic_add(arena, &request.topic_data);
    topic->name = client->topic;
    struct produce_request_partition *data =
        produce_request_partition_add(arena, &topic->partition_data);
    data->index = grower->partition;
    data->records.bytes = batch_builder_finish(&builder).bytes;
    const struct produce_response *response =
        wire_call(task, client, leader, &produce_api, NAMES_VERSION_MAX, &request, arena);
    writer_free(&batch);
    if (response == NULL || response->responses.count != 1 ||
        response->responses.items[0].partition_responses.count != 1)
        return false;
    int16_t error = response->responses.items[0].partition_responses.items[0].error_code;
    return client_check_error(client, &produce_api, error) && error == KAFKA_NONE;
}

static bool grower_read(struct task *task, struct client *client, struct arena *arena) {
    const struct grower *grower = (const struct grower *)client;
    int32_t leader = grower_find_leader(task, client, arena);
    if (leader == NO_BROKER) return grower->is_lost;
    struct fetch_request request = fetch_request_default();
    struct fetch_request_topic *topic = fetch_request_topic_add(arena, &request.topics);
    topic->topic = client->topic;
    struct fetch_request_partition *asked = fetch_request_partition_add(arena, &topic->partitions);
    asked->partition = grower->partition;
    asked->partition_max_bytes = MIB;
    const struct fetch_response *response =
        wire_call(task, client, leader, &fetch_api, NAMES_VERSION_MAX, &request, arena);
    if (response == NULL || response->responses.count != 1 ||
        response->responses.items[0].partitions.count != 1)
        return false;

    struct bytes rest = response->responses.items[0].partitions.items[0].records.bytes;
    bool any = false;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK; any = true) {
        struct record_cursor cursor = record_cursor_make(&batch, batch_payload(&batch));
        struct record record;
        if (!record_next(&cursor, &record) ||
            !bytes_equal(record.value, BYTES_OF(grower->partition)))
            CLIENT_FAIL(client, "corruption", "partition %d holds another's record",
                        grower->partition);
    }
    return any;
}

static void grower_create(struct task *task, struct client *client) {
    struct create_topics_request_config synced = {bytes_of_string("flush.messages"),
                                                  bytes_of_string("1")};
    struct create_topics_request_topic topic = {
        .name = client->topic,
        .num_partitions = client->partition_count,
        .replication_factor = (int16_t)MIN(__builtin_popcountll(client->run->brokers), 3),
        .configs = {&synced, 1}};
    admin_create_topic(task, client, &topic);
}

static void grower_run(struct task *task, void *argument) {
    struct grower *grower = argument;
    struct client *client = &grower->client;
    client->partition_count = 1;
    grower_create(task, client);
    for (;;) {
        for (; grower->partition < client->partition_count; grower->partition++)
            client_wait_until(task, client, grower_write);
        if (client->run->healed || client->partition_count >= GROWN_PARTITIONS_MAX) break;
        task_sleep(task, rng_between(&client->rng, 0, 2 * client->workload->every_ms));
        client->partition_count += (int32_t)rng_between(&client->rng, 1, 2);
        client_wait_until(task, client, grower_grow);
    }
    task_sleep(task, MAX(client->run->scenario->duration_ms - env_now_ms(task->env), 0));
    for (grower->partition = 0; grower->partition < client->partition_count; grower->partition++)
        client_wait_until(task, client, grower_read);
    grower->finished = true;
}

static const char *grower_unfinished(const struct client *client) {
    return ((const struct grower *)client)->finished ? NULL : "has not read back every partition";
}

void grower_start(struct run *run, const struct workload *workload) {
    struct grower *grower = client_create(run, workload, "grower", sizeof *grower);
    grower->client.unfinished = grower_unfinished;
    grower->client.topic = bytes_of_string(grower->client.name.text);
    task_spawn(&grower->client.env, &grower->client.tasks, grower_run, grower);
}
