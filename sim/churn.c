/* A client that makes a topic, writes to it, reads it back and deletes it, over and over under one
 * name. Nothing that was written to one topic may show in the next. */
#include "protocol/messages/delete_topics.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/metadata.h"
#include "protocol/messages/produce.h"
#include "sim/admin.h"

enum { LOOK_UPS_PER_CREATION = 20 };

struct churn {
    struct client client;
    int32_t leader; /* Of partition 0. */
    ARRAY(struct uuid) deleted;
    bool is_lost; /* The topic can only be deleted. */
    bool finished;
};

/* One request about the current topic. False means: look the topic up, and try again. */
typedef bool churn_step(struct task *task, struct churn *churn, struct arena *arena);

/* A broker that lags may still show a topic that is gone. */
static bool churn_look_up(struct task *task, struct churn *churn, struct arena *arena) {
    struct client *client = &churn->client;
    struct metadata_request request = metadata_request_default();
    request.allow_auto_topic_creation = false;
    metadata_request_topic_add(arena, &request.topics)->name = client->topic;
    int32_t broker = client_pick_broker(client);
    const struct metadata_response *response = wire_call(
        task, client, broker, &metadata_api, client_pick_version(client, 10, 13), &request, arena);
    if (response == NULL || response->topics.count != 1) return false;
    const struct metadata_response_topic *topic = response->topics.items;
    FOR_EACH (id, churn->deleted)
        if (uuid_equal(*id, topic->topic_id)) return false;
    FOR_EACH (partition, topic->partitions) {
        if (partition->partition_index == 0 &&
            admin_sees_last_copy_wiped(client, partition->leader_id,
                                       &partition->offline_replicas)) {
            client->topic_id = topic->topic_id;
            churn->is_lost = true;
        }
        if (partition->partition_index != 0 || partition->leader_id < 1 ||
            partition->leader_id > NODES_MAX)
            continue;
        client->topic_id = topic->topic_id;
        churn->leader = partition->leader_id;
        return true;
    }
    return false;
}

static bool churn_succeeded(struct churn *churn, const struct api_schema *api, int16_t error) {
    return client_check_error(&churn->client, api, error) && error == KAFKA_NONE;
}

/* The one record's value is the topic's id. */
static bool churn_write(struct task *task, struct churn *churn, struct arena *arena) {
    struct client *client = &churn->client;
    struct writer batch = {.env = task->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &batch, batch_fields_default());
    batch_builder_add(&builder, env_wall_ms(task->env), (struct bytes){0},
                      BYTES_OF(client->topic_id));

    struct produce_request request = produce_request_default();
    request.acks = -1;
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    struct produce_request_topic *topic = produce_request_topic_add(arena, &request.topic_data);
    topic->topic_id = client->topic_id;
    produce_request_partition_add(arena, &topic->partition_data)->records.bytes =
        batch_builder_finish(&builder).bytes;
    const struct produce_response *response =
        wire_call(task, client, churn->leader, &produce_api, 13, &request, arena);
    writer_free(&batch);
    return response != NULL && response->responses.count == 1 &&
           response->responses.items[0].partition_responses.count == 1 &&
           churn_succeeded(churn, &produce_api,
                           response->responses.items[0].partition_responses.items[0].error_code);
}

static bool churn_read(struct task *task, struct churn *churn, struct arena *arena) {
    struct client *client = &churn->client;
    struct fetch_request request = fetch_request_default();
    struct fetch_request_topic *topic = fetch_request_topic_add(arena, &request.topics);
    topic->topic_id = client->topic_id;
    fetch_request_partition_add(arena, &topic->partitions)->partition_max_bytes = MIB;
    const struct fetch_response *response =
        wire_call(task, client, churn->leader, &fetch_api, client_pick_version(client, 13, 18),
                  &request, arena);
    if (response == NULL || response->responses.count != 1 ||
        response->responses.items[0].partitions.count != 1)
        return false;

    const struct fetch_response_partition *answer = response->responses.items[0].partitions.items;
    struct bytes rest = answer->records.bytes;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;) {
        struct record_cursor cursor = record_cursor_make(&batch, batch_payload(&batch));
        struct record record;
        if (!record_next(&cursor, &record) ||
            !bytes_equal(record.value, BYTES_OF(client->topic_id)))
            CLIENT_FAIL(client, "corruption", "node %d serves a record of a deleted topic",
                        churn->leader);
    }
    return churn_succeeded(churn, &fetch_api, answer->error_code) && answer->records.bytes.size > 0;
}

/* By id, since a request that arrives late must not hit the next topic of this name. */
static bool churn_delete(struct task *task, struct churn *churn, struct arena *arena) {
    struct client *client = &churn->client;
    struct delete_topics_request request = delete_topics_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    delete_topics_request_topic_add(arena, &request.topics)->topic_id = client->topic_id;
    const struct delete_topics_response *response =
        wire_call(task, client, client_pick_broker(client), &delete_topics_api, 6, &request, arena);
    if (response == NULL || response->responses.count != 1) return false;
    int16_t error = response->responses.items[0].error_code;
    return error == KAFKA_UNKNOWN_TOPIC_ID || churn_succeeded(churn, &delete_topics_api, error);
}

static void churn_insist(struct task *task, struct churn *churn, churn_step *step) {
    for (bool done = false; !done && (!churn->is_lost || step == churn_delete);) {
        struct arena arena = {.env = task->env};
        done = step(task, churn, &arena);
        if (!done) client_back_off(task, &churn->client);
        if (!done) churn_look_up(task, churn, &arena);
        arena_free(&arena);
    }
}

static void churn_create(struct task *task, struct client *client) {
    struct arena arena = {.env = task->env};
    struct create_topics_request_topic topic = create_topics_request_topic_default();
    topic.name = client->topic;
    topic.num_partitions = (int32_t)rng_between(&client->rng, 1, 4);
    topic.replication_factor = (int16_t)MIN(__builtin_popcountll(client->run->brokers), 3);
    /* So that the record is sure to be there for the reading, whatever the faults. */
    *create_topics_request_config_add(&arena, &topic.configs) =
        (struct create_topics_request_config){bytes_of_string("flush.messages"),
                                              bytes_of_string("1")};
    admin_create_topic(task, client, &topic);
    arena_free(&arena);
}

/* A deposed controller that has not heard of the last deletion says that the topic exists. */
static void churn_create_and_find(struct task *task, struct churn *churn) {
    for (int tries = 0;; tries++) {
        if (tries % LOOK_UPS_PER_CREATION == 0) churn_create(task, &churn->client);
        struct arena arena = {.env = task->env};
        bool is_found = churn_look_up(task, churn, &arena);
        arena_free(&arena);
        if (is_found) return;
        client_back_off(task, &churn->client);
        if (churn->is_lost) return;
    }
}

static void churn_run(struct task *task, void *argument) {
    struct churn *churn = argument;
    struct client *client = &churn->client;
    for (bool last = false; !last;) {
        last = client->run->healed;
        churn->is_lost = false;
        churn_create_and_find(task, churn);
        churn_insist(task, churn, churn_write);
        client->run->model.acked_count += !churn->is_lost;
        churn_insist(task, churn, churn_read);
        if (!client->run->healed)
            task_sleep(task, rng_between(&client->rng, 0, 2 * client->workload->every_ms));
        churn_insist(task, churn, churn_delete);
        CLIENT_TRACE(client, "topic %s is deleted", uuid_format(client->topic_id).text);
        *ARRAY_PUSH(task->env, churn->deleted) = client->topic_id;
    }
    churn->finished = true;
}

static const char *churn_unfinished(const struct client *client) {
    return ((const struct churn *)client)->finished ? NULL : "has not got through its last topic";
}

void churn_start(struct run *run, const struct workload *workload) {
    struct churn *churn = client_create(run, workload, "churn", sizeof *churn);
    churn->client.unfinished = churn_unfinished;
    churn->client.topic = bytes_of_string(churn->client.name.text);
    task_spawn(&churn->client.env, &churn->client.tasks, churn_run, churn);
}
