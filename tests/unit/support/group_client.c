#include "tests/unit/support/group_client.h"

#include "coordinator/group/embedded.h"
#include "tests/unit/support/metadata.h"

#define ARRAY_OF_ONE(element)                                                                      \
    { .items = &(element), .count = 1 }

static const struct bytes group_id = {(const uint8_t *)"g", 1}, topic = {(const uint8_t *)"a", 1};
static const struct uuid topic_id = {GROUP_RIG_TOPIC_A};

enum { CASES_MAX = 64 };

static struct fixture *fixture;

static void case_check(struct task *task, void *argument) {
    const struct group_case *test = argument;
    char *settings =
        string_format(task->env, "group.initial.rebalance.delay.ms=0\n%s", test->settings);
    struct group_rig rig;
    group_rig_open(&rig, task, settings);
    memory_free(task->env, settings);
    group_fail_over(&rig);
    test->check(&rig);
    group_rig_close(&rig);
}

static void case_run(void **state) {
    fixture = fixture_create(1);
    fixture_run(fixture, case_check, *state);
    fixture_free(fixture);
}

int group_cases_run(struct group_case *cases, size_t count) {
    struct CMUnitTest tests[CASES_MAX];
    assert(count <= CASES_MAX);
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){cases[i].name, case_run, .initial_state = &cases[i]};
    return _cmocka_run_group_tests("groups", tests, count, NULL, NULL);
}

bool group_logged(const char *text) {
    return fixture_logged(fixture, text);
}

void group_fail_over(struct group_rig *rig) {
    group_rig_lead(rig);
    group_rig_settle(rig);
}

static const char *text_of(struct group_rig *rig, struct bytes view) {
    return (const char *)arena_format(&rig->arena, "%.*s", BYTES_ARG(view)).data;
}

static const char *digits_of(struct group_rig *rig, const struct int32_array *indexes) {
    return text_of(rig, bytes_of_string(test_digits(indexes)));
}

/* Offsets and listings */

struct group_exchange *offset_send_commit(struct group_rig *rig, const char *member_id,
                                          int32_t generation, int32_t partition, int64_t offset) {
    struct offset_commit_request_partition entry = {partition, offset, -1};
    struct offset_commit_request_topic entries = {.name = topic, .partitions = ARRAY_OF_ONE(entry)};
    struct offset_commit_request request = {group_id, generation, bytes_of_string(member_id),
                                            .topics = ARRAY_OF_ONE(entries)};
    return group_rig_send(rig, &offset_commit_api, 9, &request);
}

int16_t offset_commit_error(const struct group_exchange *exchange) {
    const struct offset_commit_response *response = exchange->response;
    assert_non_null(response);
    return response->topics.items[0].partitions.items[0].error_code;
}

int16_t offset_commit_as(struct group_rig *rig, const char *member_id, int32_t generation,
                         int64_t offset) {
    const struct group_exchange *exchange =
        offset_send_commit(rig, member_id, generation, 0, offset);
    group_rig_settle(rig);
    return offset_commit_error(exchange);
}

struct group_exchange *offset_send_fetch(struct group_rig *rig) {
    int32_t index = 0;
    struct offset_fetch_request_topic asked = {topic, ARRAY_OF_ONE(index)};
    return group_rig_send(rig, &offset_fetch_api, 7,
                          &(struct offset_fetch_request){group_id, ARRAY_OF_ONE(asked)});
}

int64_t offset_committed(struct group_rig *rig) {
    const struct group_exchange *exchange = offset_send_fetch(rig);
    group_rig_settle(rig);
    const struct offset_fetch_response *response = exchange->response;
    assert_int_equal(response->error_code, KAFKA_NONE);
    return response->topics.items[0].partitions.items[0].committed_offset;
}

const char *group_listed(struct group_rig *rig) {
    const struct list_groups_response *response =
        group_rig_call(rig, &list_groups_api, 5, &(struct list_groups_request){0});
    assert_int_equal(response->error_code, KAFKA_NONE);
    if (response->groups.count == 0) return "";
    const struct list_groups_response_group *group = response->groups.items;
    return (const char *)arena_format(&rig->arena, "%.*s %.*s", BYTES_ARG(group->group_type),
                                      BYTES_ARG(group->group_state))
        .data;
}

/* The classic protocol */

static struct bytes subscription_make(const struct classic_client *client) {
    struct arena *arena = &client->rig->arena;
    struct bytes name = topic;
    struct consumer_protocol_subscription_owned_partition owned = {
        topic, test_ids(arena, client->owned != NULL ? client->owned : "")};
    struct writer writer = {.env = arena->env};
    write_int16(&writer, 1);
    message_encode(&consumer_protocol_subscription_schema, 1,
                   &(struct consumer_protocol_subscription){
                       ARRAY_OF_ONE(name), .owned_partitions = ARRAY_OF_ONE(owned)},
                   &writer);
    struct bytes encoded = arena_copy(arena, writer_bytes(&writer));
    writer_free(&writer);
    return encoded;
}

static void join_once(struct classic_client *client) {
    struct join_group_request_protocol protocol = {bytes_of_string("range"),
                                                   subscription_make(client)};
    struct join_group_request request = {group_id,
                                         CLASSIC_SESSION_MS,
                                         CLASSIC_REBALANCE_MS,
                                         bytes_of_string(client->id),
                                         bytes_of_string(client->instance_id),
                                         bytes_of_string(PROTOCOL_TYPE_CONSUMER),
                                         ARRAY_OF_ONE(protocol)};
    client->joining = group_rig_send(client->rig, &join_group_api, 9, &request);
    group_rig_settle(client->rig);
}

void classic_client_join(struct classic_client *client) {
    join_once(client);
    const struct join_group_response *response = classic_client_joined(client);
    if (response == NULL || response->error_code != KAFKA_MEMBER_ID_REQUIRED) return;
    client->id = text_of(client->rig, response->member_id);
    join_once(client);
    classic_client_joined(client);
}

const struct join_group_response *classic_client_joined(struct classic_client *client) {
    const struct join_group_response *response = client->joining->response;
    if (response != NULL && response->error_code == KAFKA_NONE) {
        client->id = text_of(client->rig, response->member_id);
        client->generation = response->generation_id;
    }
    return response;
}

struct group_exchange *classic_client_sync(struct classic_client *client,
                                           const struct classic_client *members, size_t count) {
    struct group_rig *rig = client->rig;
    struct sync_group_request request = {group_id, client->generation, bytes_of_string(client->id),
                                         bytes_of_string(client->instance_id)};
    for (size_t i = 0; i < count; i++) {
        struct partition_set set = {0};
        struct int32_array indexes = test_ids(&rig->arena, members[i].owned);
        partition_set_add(&rig->arena, &set, topic_id, &indexes);
        struct bytes assignment =
            embedded_format_assignment(&set, (struct bytes){0}, rig->image, &rig->arena);
        *ARENA_PUSH(&rig->arena, request.assignments) =
            (struct sync_group_request_assignment){bytes_of_string(members[i].id), assignment};
    }
    struct group_exchange *exchange = group_rig_send(rig, &sync_group_api, 4, &request);
    group_rig_settle(rig);
    return exchange;
}

const char *classic_synced_partitions(const struct group_exchange *exchange) {
    struct group_rig *rig = exchange->rig;
    const struct sync_group_response *response = exchange->response;
    assert_non_null(response);
    assert_int_equal(response->error_code, KAFKA_NONE);
    struct partition_set set;
    struct int32_array indexes = {0};
    assert_true(embedded_parse_assignment(response->assignment, rig->image, &rig->arena, &set));
    FOR_EACH (key, set) *ARENA_PUSH(&rig->arena, indexes) = key->index;
    return digits_of(rig, &indexes);
}

int16_t classic_client_heartbeat(struct classic_client *client) {
    struct heartbeat_request request = {group_id, client->generation, bytes_of_string(client->id),
                                        bytes_of_string(client->instance_id)};
    const struct heartbeat_response *response =
        group_rig_call(client->rig, &heartbeat_api, 4, &request);
    return response->error_code;
}

int16_t classic_client_leave(struct classic_client *client) {
    struct leave_group_request request = {group_id, bytes_of_string(client->id)};
    const struct leave_group_response *response =
        group_rig_call(client->rig, &leave_group_api, 2, &request);
    return response->error_code;
}

/* The consumer protocol */

int16_t consumer_client_heartbeat(struct consumer_client *client) {
    struct group_rig *rig = client->rig;
    struct bytes name = topic;
    struct consumer_group_heartbeat_request_topic_partition owned = {topic_id};
    if (client->epoch > 0) owned.partitions = test_ids(&rig->arena, client->owned);
    struct consumer_group_heartbeat_request request = {
        .group_id = group_id,
        .member_id = bytes_of_string(client->id),
        .member_epoch = client->epoch,
        .instance_id = bytes_of_string(client->instance_id),
        .rebalance_timeout_ms = CLASSIC_REBALANCE_MS,
        .subscribed_topic_names = {&name, client->pattern == NULL},
        .subscribed_topic_regex = bytes_of_string(client->pattern),
        .topic_partitions = {&owned, client->epoch > 0}};
    const struct consumer_group_heartbeat_response *response =
        group_rig_call(rig, &consumer_group_heartbeat_api, 1, &request);
    if (response->error_code != KAFKA_NONE) return response->error_code;

    struct int32_array indexes = {0};
    FOR_EACH (assigned, response->assignment.topic_partitions)
        FOR_EACH (index, assigned->partitions) *ARENA_PUSH(&rig->arena, indexes) = *index;
    client->epoch = response->member_epoch;
    client->owned = digits_of(rig, &indexes);
    return KAFKA_NONE;
}
