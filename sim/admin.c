/* The admin makes the scenario's topics. After the faults it asks for the cluster and the quorum to
 * be described, until the answers show them whole. */
#include "sim/admin.h"

#include "protocol/messages/describe_cluster.h"
#include "protocol/messages/describe_quorum.h"

struct admin {
    struct client client;
    const char *unfinished;
};

static bool admin_try_create(struct task *task, struct client *client,
                             struct create_topics_request_topic *topic, struct arena *arena) {
    struct create_topics_request request = create_topics_request_default();
    request.topics.items = topic;
    request.topics.count = 1;
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    int32_t broker = client_pick_broker(client);
    const struct create_topics_response *response =
        wire_call(task, client, broker, &create_topics_api, client_pick_version(client, 2, 7),
                  &request, arena);
    if (response == NULL || response->topics.count != 1) return false;
    int16_t error = response->topics.items[0].error_code;
    /* Too few brokers have registered yet. */
    if (error == KAFKA_INVALID_REPLICATION_FACTOR) return false;
    if (error == KAFKA_NONE || error == KAFKA_TOPIC_ALREADY_EXISTS) return true;
    client_check_error(client, &create_topics_api, error);
    return false;
}

void admin_create_topic(struct task *task, struct client *client,
                        struct create_topics_request_topic *topic) {
    for (bool exists = false; !exists;) {
        struct arena arena = {.env = task->env};
        exists = admin_try_create(task, client, topic, &arena);
        arena_free(&arena);
        if (!exists) client_back_off(task, client);
    }
    CLIENT_TRACE(client, "topic %.*s exists", BYTES_ARG(topic->name));
}

static void admin_create_declared(struct task *task, struct client *client, int index) {
    const struct scenario *scenario = client->run->scenario;
    const struct topic_shape *shape = &scenario->topics.items[index];
    struct arena arena = {.env = task->env};
    struct create_topics_request_topic topic = create_topics_request_topic_default();
    topic.name = bytes_of_string(shape->name.text);
    topic.num_partitions = shape->partition_count;
    topic.replication_factor = (int16_t)shape->replica_count;
    for (size_t i = 0; i < scenario->settings.count; i++) {
        if (scenario->settings.items[i].topic != index) continue;
        struct create_topics_request_config *config =
            create_topics_request_config_add(&arena, &topic.configs);
        config->name = scenario->settings.items[i].key;
        config->value = bytes_of_string(client->run->plan.values[i].text);
    }
    admin_create_topic(task, client, &topic);
    arena_free(&arena);
}

static bool admin_sees_all_brokers(struct task *task, struct client *client, struct arena *arena) {
    struct describe_cluster_request request = describe_cluster_request_default();
    int32_t broker = client_pick_broker(client);
    const struct describe_cluster_response *response =
        wire_call(task, client, broker, &describe_cluster_api, client_pick_version(client, 0, 2),
                  &request, arena);
    return response != NULL &&
           client_check_error(client, &describe_cluster_api, response->error_code) &&
           (int)response->brokers.count == __builtin_popcountll(client->run->brokers);
}

static bool admin_sees_all_voters(struct task *task, struct client *client, struct arena *arena) {
    struct describe_quorum_request request = describe_quorum_request_default();
    struct describe_quorum_request_topic *topic =
        describe_quorum_request_topic_add(arena, &request.topics);
    topic->topic_name = bytes_of_string("__cluster_metadata");
    describe_quorum_request_partition_add(arena, &topic->partitions);
    int32_t broker = client_pick_broker(client);
    const struct describe_quorum_response *response =
        wire_call(task, client, broker, &describe_quorum_api, client_pick_version(client, 0, 2),
                  &request, arena);
    if (response == NULL || response->topics.count != 1 ||
        response->topics.items[0].partitions.count != 1)
        return false;

    const struct describe_quorum_response_partition *quorum =
        response->topics.items[0].partitions.items;
    int caught_up = 0;
    FOR_EACH (voter, quorum->current_voters)
        caught_up += voter->log_end_offset >= quorum->high_watermark;
    return quorum->error_code == KAFKA_NONE &&
           caught_up == __builtin_popcountll(client->run->controllers);
}

static void admin_run(struct task *task, void *argument) {
    struct admin *admin = argument;
    struct client *client = &admin->client;
    const struct scenario *scenario = client->run->scenario;
    for (int i = 0; i < (int)scenario->topics.count; i++)
        if (!scenario_is_internal(scenario, i)) admin_create_declared(task, client, i);

    task_sleep(task, scenario->duration_ms - env_now_ms(task->env));
    admin->unfinished = "does not see every broker in DescribeCluster";
    client_wait_until(task, client, admin_sees_all_brokers);
    admin->unfinished = "does not see every voter caught up in DescribeQuorum";
    client_wait_until(task, client, admin_sees_all_voters);
    admin->unfinished = NULL;
}

static const char *admin_unfinished(const struct client *client) {
    return ((const struct admin *)client)->unfinished;
}

void admin_start(struct run *run) {
    struct admin *admin = client_create(run, NULL, "admin", sizeof *admin);
    admin->client.unfinished = admin_unfinished;
    admin->unfinished = "has not made the topics";
    task_spawn(&admin->client.env, &admin->client.tasks, admin_run, admin);
}

bool admin_sees_last_copy_wiped(const struct client *client, int32_t leader,
                                const struct int32_array *offline_replicas) {
    const struct run *run = client->run;
    if (!run->healed || leader >= 0) return false;
    FOR_EACH (id, *offline_replicas)
        if (*id >= 1 && *id <= run->node_count && run->members[*id].was_wiped) return true;
    return false;
}
