/* A client that makes every kind of administrative request, well-formed but often unreasonable,
 * while the cluster changes under it. It asks about everything, and changes only what is named
 * "survey". Each answer must decode and give only errors that a client could act on; what the
 * requests do to the nodes is for the other checks to see. */
#include "node/api.h"
#include "sim/client.h"
#include "sim/forge.h"

#define OWN_NAMES "survey-a|survey-a|survey-a|survey-b|survey-b|survey/c"
#define DOUBLE_1000 "4652007308841189376"

enum { NAMES_MAX = 8 };

static const struct hint asking[] = {
    {"topics[]", "1|1|2|null"},
    {"users[]", "1|2|null"},
    {"configuration_keys[]", "1|null|null"},
    {"users.name", OWN_NAMES},
    {"name", "$topic|$topic|survey-a"},
    {"topic", "$topic|$topic|survey-a"},
    {"topic_name", "$topic"},
    {"groups", "$group|$group|survey-a"},
    {"group_id", "$group|$group|survey-a"},
    {"group_ids", "$group|$group|survey-a"},
    {"transactional_ids", "$transaction|$transaction|survey-a"},
    {"resource_name", "$topic|survey-a|$group|1|2|"},
    {"resource_name_filter", "null|null|survey-a|$topic"},
    {"principal_filter", "null|null|User:ANONYMOUS"},
    {"host_filter", "null|null|*"},
    {"operation", "1|1|1|3"},
    {"permission_type", "1|1|2|3"},
    {"allow_auto_topic_creation", "0"},
    {0},
};

/* No null and no empty name here: to most of these requests, that means "all". */
static const struct hint changing[] = {
    {"assignments[]", "0|0|0|1|2|null"},
    {"replicas[]", "1|2|3|null"},
    {"configs.name", "retention.ms|cleanup.policy|min.insync.replicas|compression.type|"
                     "consumer.session.timeout.ms|consumer.heartbeat.interval.ms|no.such.setting"},
    {"configs.value", "1|5000|50000|compact|delete|lz4|-2|null"},
    {"name", OWN_NAMES},
    {"topic", OWN_NAMES},
    {"topic_names", OWN_NAMES},
    {"group_id", OWN_NAMES},
    {"groups_names", OWN_NAMES},
    {"transactional_id", OWN_NAMES},
    {"producer_id", "-1|999999"},
    {"producer_epoch", "-1|0"},
    {"transaction_timeout_ms", "1000|1000|0"},
    {"resource_name", OWN_NAMES},
    {"resource_name_filter", OWN_NAMES},
    {"entity_name", OWN_NAMES},
    {"principal_filter", "User:ANONYMOUS|User:survey"},
    {"host_filter", "*"},
    {"operation", "2|3|4|8|10|1"},
    {"permission_type", "2|3|3|1"},
    {"ops.value", DOUBLE_1000 "|" DOUBLE_1000 "|0"},
    {"broker_id", "99"},
    {0},
};

static const struct hint either[] = {
    {"timeout_ms", "1000"},
    {"partitions", "0|0|1|99"},
    {"partition_index", "0|0|1|-1"},
    {"partition_indexes", "0|0|1|99"},
    {"response_partition_limit", "1|2|2000"},
    {"num_partitions", "1|2|-1|-1|0"},
    {"count", "1|2|3|4"},
    {"replication_factor", "1|2|-1|-1|99"},
    {"broker_ids", "1|2|3|99"},
    {"replicas", "1|2|3|99"},
    {"election_type", "0|1|9"},
    {"resource_type", "2|2|2|3|3|4|8|32|5|5"},
    {"resource_types", "2|4|8|16|32|9"},
    {"configuration_keys", "retention.ms|log.dirs|no.such.setting"},
    {"config_operation", "0|0|1|2|3|9"},
    {"states_filter", "Stable|Empty|PreparingRebalance|Asleep"},
    {"types_filter", "classic|consumer|odd"},
    {"state_filters", "Ongoing|CompleteCommit|Empty|Asleep"},
    {"producer_id_filters[]", "0|0|1"},
    {"producer_id_filters", "0|1000"},
    {"duration_filter", "-1|-1|100"},
    {"transactional_id_pattern", "null|null|.*1|("},
    {"committed_offset", "0|7|-5"},
    {"committed_metadata", "|note|null"},
    {"resource_type_filter", "1|1|2|3"},
    {"pattern_type_filter", "1|2|3|4"},
    {"resource_pattern_type", "3|3|4|1"},
    {"principal", "User:ANONYMOUS|User:survey|User:*|nobody"},
    {"host", "*|*|10.0.0.1"},
    {"entity_type", "user|client-id|client-id|planet"},
    {"match_type", "0|1|2|9"},
    {"match", "null|null|survey-a"},
    {"key", "producer_byte_rate|consumer_byte_rate|request_percentage|no_such_rate"},
    {"mechanism", "1|1|2|0"},
    {"iterations", "4096|4096|4096|1"},
    {"salt", "pepper"},
    {"salted_password", "0123456789abcdef0123456789abcdef|short"},
    {"feature", "survey.version|metadata.version|group.version|kraft.version"},
    {"max_version_level", "-1|999"},
    {"upgrade_type", "1|1|0"},
    {0},
};

static const char *const asking_apis[] = {"Metadata",
                                          "OffsetFetch",
                                          "DescribeGroups",
                                          "ListGroups",
                                          "ConsumerGroupDescribe",
                                          "DescribeTransactions",
                                          "ListTransactions",
                                          "DescribeProducers",
                                          "DescribeConfigs",
                                          "DescribeLogDirs",
                                          "ListConfigResources",
                                          "ListPartitionReassignments",
                                          "DescribeCluster",
                                          "DescribeAcls",
                                          "DescribeTopicPartitions",
                                          "DescribeClientQuotas",
                                          "DescribeUserScramCredentials"};

static const char *const changing_apis[] = {
    "CreateTopics",
    "CreateTopics",
    "DeleteTopics",
    "CreatePartitions",
    "AlterConfigs",
    "ElectLeaders",
    "OffsetCommit",
    "IncrementalAlterConfigs",
    "OffsetDelete",
    "DeleteGroups",
    "CreateAcls",
    "AlterPartitionReassignments",
    "DeleteAcls",
    "UpdateFeatures",
    "UnregisterBroker",
    "AlterClientQuotas",
    "AlterUserScramCredentials",
    "DeleteRecords",
    "InitProducerId",
    "AddPartitionsToTxn",
    "AddOffsetsToTxn",
    "TxnOffsetCommit",
    "EndTxn",
};

/* Some of those that answers have mentioned. */
struct names {
    struct name items[NAMES_MAX];
    size_t count;
};

struct surveyor {
    struct client client;
    const struct api_schema *api; /* Of the current request. */
    struct names groups, transactions;
    bool has_heard; /* Since the faults ended. */
};

static void names_add(struct names *names, struct bytes text, struct rng *rng) {
    if (text.size == 0 || text.size > SCENARIO_NAME_MAX) return;
    for (size_t i = 0; i < names->count; i++)
        if (bytes_equal_string(text, names->items[i].text)) return;
    size_t index = names->count < NAMES_MAX ? names->count++ : rng_below(rng, NAMES_MAX);
    snprintf(names->items[index].text, sizeof(struct name), "%.*s", BYTES_ARG(text));
}

static struct bytes surveyor_expand(void *context, struct bytes choice) {
    struct surveyor *surveyor = context;
    struct rng *rng = &surveyor->client.rng;
    const struct scenario *scenario = surveyor->client.run->scenario;
    if (bytes_equal_string(choice, "$topic"))
        return bytes_of_string(
            scenario->topics.items[rng_below(rng, scenario->topics.count)].name.text);
    const struct names *names =
        bytes_equal_string(choice, "$group") ? &surveyor->groups : &surveyor->transactions;
    return bytes_of_string(names->items[rng_below(rng, names->count)].text);
}

static void surveyor_on_value(void *context, const struct field *field, const void *value) {
    struct surveyor *surveyor = context;
    struct client *client = &surveyor->client;
    if (field->type == FIELD_STRING && strcmp(field->name, "group_id") == 0)
        names_add(&surveyor->groups, *(const struct bytes *)value, &client->rng);
    if (field->type == FIELD_STRING && strcmp(field->name, "transactional_id") == 0)
        names_add(&surveyor->transactions, *(const struct bytes *)value, &client->rng);
    if (field->type != FIELD_INT16 || strstr(field->name, "error_code") == NULL) return;

    int16_t error = *(const int16_t *)value;
    if (error != KAFKA_NONE)
        CLIENT_TRACE(client, "%s: %s", surveyor->api->name, kafka_error_name(error));
    if (error < KAFKA_NONE)
        CLIENT_FAIL(client, "unexpected-error", "%s failed with %s", surveyor->api->name,
                    kafka_error_name(error));
}

static const struct api *api_named(const char *name) {
    const struct api *api = apis;
    while (strcmp(api->schema->name, name) != 0) {
        api++;
        assert(api < apis + api_count);
    }
    return api;
}

static void surveyor_call(struct task *task, struct surveyor *surveyor, struct arena *arena) {
    struct client *client = &surveyor->client;
    bool has_healed = client->run->healed;
    bool changes = !has_healed && rng_chance(&client->rng, 50 * PERCENT);
    const struct api *api =
        api_named(changes ? changing_apis[rng_below(&client->rng, COUNT_OF(changing_apis))]
                          : asking_apis[rng_below(&client->rng, COUNT_OF(asking_apis))]);
    struct forge forge = {
        .rng = &client->rng,
        .arena = arena,
        .hints = changes ? changing : asking,
        .more_hints = either,
        .version = client_pick_version(client, api->schema->version_min, api_version_max(api)),
        .expand = surveyor_expand,
        .context = surveyor};
    surveyor->api = api->schema;
    const void *request = forge_message(&forge, api->schema->request);
    const void *response = wire_call(task, client, client_pick_broker(client), api->schema,
                                     forge.version, request, arena);
    if (response == NULL) return;
    message_visit(api->schema->response, response, surveyor_on_value, surveyor);
    surveyor->has_heard = has_healed;
}

static void surveyor_run(struct task *task, void *argument) {
    struct surveyor *surveyor = argument;
    struct client *client = &surveyor->client;
    while (!surveyor->has_heard) {
        task_sleep(task, rng_between(&client->rng, 1, 2 * client->workload->every_ms));
        struct arena arena = {.env = task->env};
        surveyor_call(task, surveyor, &arena);
        arena_free(&arena);
    }
}

static const char *surveyor_unfinished(const struct client *client) {
    return ((const struct surveyor *)client)->has_heard ? NULL : "has had no answer";
}

void surveyor_start(struct run *run, const struct workload *workload) {
    struct surveyor *surveyor = client_create(run, workload, "surveyor", sizeof *surveyor);
    surveyor->client.unfinished = surveyor_unfinished;
    task_spawn(&surveyor->client.env, &surveyor->client.tasks, surveyor_run, surveyor);
}
