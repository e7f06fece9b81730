#include "tests/unit/support/txn_client.h"

#include "metadata/image.h"

enum { GROUP_KEY = 0, TRANSACTION_KEY = 1, READ_COMMITTED = 1, LATEST = -1, RESTART_MS = 15000 };

/* The cluster */

int txn_lab_setup(void **state) {
    *state = lab_create();
    return 0;
}

int txn_lab_teardown(void **state) {
    lab_free(*state);
    return 0;
}

void txn_lab_open(struct lab *lab, int32_t node_count) {
    lab->settings = LAB_TEXT(lab, TXN_LAB_SETTINGS "%s", lab->settings);
    lab_launch(lab, node_count, 1);
    lab_create_topic(lab, 2, "1");
    for (int type = GROUP_KEY; type <= TRANSACTION_KEY; type++)
        lab_call(lab, 1, &find_coordinator_api, 3,
                 &(struct find_coordinator_request){bytes_of_string("any"), (int8_t)type});
    lab_advance(lab, TXN_SETTLE_MS);
}

int32_t txn_lab_leader(const struct lab *lab, const char *topic) {
    return lab_topic(lab, topic)->partitions.items[0].leader;
}

static void start_again(struct lab *lab, int32_t id) {
    assert_true(lab_start(lab, id));
    for (int waited_ms = 0; !lab->nodes[id].is_ready && waited_ms < RESTART_MS; waited_ms += 10)
        lab_advance(lab, 10);
    assert_true(lab->nodes[id].is_ready);
    lab_advance(lab, TXN_SETTLE_MS);
}

void txn_lab_restart(struct lab *lab, int32_t id) {
    process_crash(lab->nodes[id].process);
    start_again(lab, id);
}

void txn_lab_plant(struct lab *lab, const char *id, struct txn_status status) {
    struct env *env = lab->fixture->env;
    struct writer key = {.env = env}, value = {.env = env}, batch = {.env = env};
    txn_key_encode(bytes_of_string(id), &key);
    txn_status_encode(&status, TXN_VERSION_BUMPING, &value);
    struct batch_fields fields = batch_fields_default();
    fields.leader_epoch = 0;
    struct batch_builder builder;
    batch_builder_begin(&builder, &batch, fields);
    batch_builder_add(&builder, status.updated_ms, writer_bytes(&key), writer_bytes(&value));
    process_crash(lab->nodes[1].process);
    disk_write(lab->nodes[1].host, "/data/" TRANSACTIONS_TOPIC_NAME "-0/00000000000000000000.log",
               batch_builder_finish(&builder).bytes);
    start_again(lab, 1);
}

int64_t txn_lab_stable_end(struct lab *lab, int32_t partition) {
    struct list_offsets_request_partition place = {partition, -1, LATEST};
    struct list_offsets_request_topic topic = {bytes_of_string("t"), ONE(&place)};
    const struct list_offsets_response *response =
        lab_call(lab, 1, &list_offsets_api, 7,
                 &(struct list_offsets_request){-1, READ_COMMITTED, ONE(&topic)});
    assert_int_equal(response->topics.items[0].partitions.items[0].error_code, KAFKA_NONE);
    return response->topics.items[0].partitions.items[0].offset;
}

int64_t txn_lab_offset(struct lab *lab, bool requires_stable) {
    int32_t index = 0;
    struct offset_fetch_request_topic topic = {bytes_of_string("t"), ONE(&index)};
    const struct offset_fetch_response *response =
        lab_call(lab, txn_lab_leader(lab, OFFSETS_TOPIC_NAME), &offset_fetch_api, 7,
                 &(struct offset_fetch_request){bytes_of_string("g"), ONE(&topic),
                                                .require_stable = requires_stable});
    assert_int_equal(response->error_code, KAFKA_NONE);
    const struct offset_fetch_response_partition *answer =
        response->topics.items[0].partitions.items;
    return answer->error_code != KAFKA_NONE ? -answer->error_code - 1 : answer->committed_offset;
}

/* The producer */

static const void *ask_coordinator(const struct txn_client *client, const struct api_schema *api,
                                   int16_t version, const void *request) {
    const void *response = lab_call(
        client->lab, txn_lab_leader(client->lab, TRANSACTIONS_TOPIC_NAME), api, version, request);
    assert_non_null(response);
    return response;
}

static void take_identity(struct txn_client *client, int64_t id, int16_t epoch) {
    client->producer = (struct producer_identity){id, epoch};
    memset(client->sequences, 0, sizeof client->sequences);
}

struct txn_client txn_client_make(struct lab *lab, const char *id, bool is_v2) {
    return (struct txn_client){lab, id, is_v2, TXN_TIMEOUT_MS, {NO_PRODUCER_ID, NO_PRODUCER_EPOCH}};
}

struct txn_client txn_client_start(struct lab *lab, const char *id, bool is_v2) {
    struct txn_client client = txn_client_make(lab, id, is_v2);
    assert_int_equal(txn_init(&client), KAFKA_NONE);
    return client;
}

enum kafka_error txn_init(struct txn_client *client) {
    const struct init_producer_id_response *response = ask_coordinator(
        client, &init_producer_id_api, 4,
        &(struct init_producer_id_request){bytes_of_string(client->id), client->timeout_ms,
                                           client->producer.id, client->producer.epoch});
    if (response->error_code == KAFKA_NONE)
        take_identity(client, response->producer_id, response->producer_epoch);
    return response->error_code;
}

enum kafka_error txn_end(struct txn_client *client, bool commits) {
    const struct end_txn_response *response =
        ask_coordinator(client, &end_txn_api, client->is_v2 ? 5 : 4,
                        &(struct end_txn_request){bytes_of_string(client->id), client->producer.id,
                                                  client->producer.epoch, commits});
    if (response->error_code == KAFKA_NONE && client->is_v2)
        take_identity(client, response->producer_id, response->producer_epoch);
    return response->error_code;
}

enum kafka_error txn_add(struct txn_client *client, int32_t partition) {
    struct add_partitions_to_txn_request_old_topic topic = {bytes_of_string("t"), ONE(&partition)};
    const struct add_partitions_to_txn_response *response =
        ask_coordinator(client, &add_partitions_to_txn_api, 3,
                        &(struct add_partitions_to_txn_request){{0},
                                                                bytes_of_string(client->id),
                                                                client->producer.id,
                                                                client->producer.epoch,
                                                                ONE(&topic)});
    return response->results_by_topic_v3_and_below.items[0]
        .results_by_partition.items[0]
        .partition_error_code;
}

enum kafka_error txn_add_offsets(struct txn_client *client) {
    const struct add_offsets_to_txn_response *response = ask_coordinator(
        client, &add_offsets_to_txn_api, 3,
        &(struct add_offsets_to_txn_request){bytes_of_string(client->id), client->producer.id,
                                             client->producer.epoch, bytes_of_string("g")});
    return response->error_code;
}

enum kafka_error txn_produce(struct txn_client *client, int32_t partition) {
    struct lab *lab = client->lab;
    struct writer writer = {.env = lab->fixture->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer,
                        (struct batch_fields){0, -1, BATCH_TRANSACTIONAL, client->producer.id,
                                              client->producer.epoch,
                                              client->sequences[partition]});
    batch_builder_add(&builder, world_wall_ms(lab->fixture->world), bytes_of_string("key"),
                      bytes_of_string("value"));
    struct produce_request_partition data = {partition, {batch_builder_finish(&builder).bytes}};
    struct produce_request_topic topic = {bytes_of_string("t"), .partition_data = ONE(&data)};
    const struct produce_response *response = lab_call(
        lab, 1, &produce_api, client->is_v2 ? 12 : 11,
        &(struct produce_request){bytes_of_string(client->id), -1, LAB_NEVER_MS, ONE(&topic)});
    int16_t error = response->responses.items[0].partition_responses.items[0].error_code;
    if (error == KAFKA_NONE) client->sequences[partition]++;
    return error;
}

void txn_write(struct txn_client *client, int32_t partition) {
    if (!client->is_v2) assert_int_equal(txn_add(client, partition), KAFKA_NONE);
    assert_int_equal(txn_produce(client, partition), KAFKA_NONE);
}

enum kafka_error txn_commit_offset(struct txn_client *client, int64_t offset, const char *member_id,
                                   int32_t generation) {
    struct txn_offset_commit_request_partition partition = {0, offset, -1};
    struct txn_offset_commit_request_topic topic = {bytes_of_string("t"), ONE(&partition)};
    const struct txn_offset_commit_response *response = lab_call(
        client->lab, txn_lab_leader(client->lab, OFFSETS_TOPIC_NAME), &txn_offset_commit_api,
        client->is_v2 ? 5 : 4,
        &(struct txn_offset_commit_request){bytes_of_string(client->id), bytes_of_string("g"),
                                            client->producer.id, client->producer.epoch, generation,
                                            bytes_of_string(member_id), .topics = ONE(&topic)});
    return response->topics.items[0].partitions.items[0].error_code;
}

const struct describe_transactions_response_state *txn_describe(const struct txn_client *client) {
    struct bytes id = bytes_of_string(client->id);
    const struct describe_transactions_response *response = ask_coordinator(
        client, &describe_transactions_api, 0, &(struct describe_transactions_request){ONE(&id)});
    return &response->transaction_states.items[0];
}

bool txn_is(const struct txn_client *client, const char *state) {
    return bytes_equal_string(txn_describe(client)->transaction_state, state);
}
