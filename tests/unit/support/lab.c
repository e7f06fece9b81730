#include "tests/unit/support/lab.h"

#include <stdio.h>
#include <stdlib.h>

#include "io_sim/heap.h"
#include "metadata/image.h"
#include "node/storage.h"

enum { POLL_MS = 10, SETTLE_MS = 100 };

static void lab_on_log(void *context, enum log_level level, const char *line) {
    struct lab_node *node = context;
    node->lines[level]++;
    if (getenv("KLAMM_TEST_LOG") != NULL) fprintf(stderr, "%s %s\n", host_name(node->host), line);
}

static void lab_on_event(void *context, struct process *process, const struct io_op *op,
                         struct io_result result) {
    (void)result;
    if (process == ((struct lab *)context)->fixture->process) return;
    struct lab_node *node = process_context(process);
    if (op->kind < COUNT_OF(node->ops)) node->ops[op->kind]++;
    if (op->kind != IO_SEND) return;

    /* Where a request has its key, a response has the top of a small correlation id. */
    const struct io_part *part = &op->send.parts[0];
    if (part->data != NULL && part->size >= 6 && part->data[4] == 0 && part->data[5] < LAB_API_KEYS)
        node->requests[part->data[5]]++;
}

struct lab *lab_create(void) {
    struct lab *lab = MUST_NEW(struct lab);
    lab->fixture = fixture_create(1);
    lab->arena.env = lab->fixture->env;
    lab->settings = "";
    world_set_hooks(lab->fixture->world, (struct world_hooks){lab, .trace = lab_on_event});
    network_settings(lab->fixture->world)->short_send_chance = 0;
    return lab;
}

void lab_free(struct lab *lab) {
    fixture_crash(lab->fixture);
    fixture_free(lab->fixture);
    free(lab);
}

/* Nodes */

static const char *lab_properties(struct lab *lab, int32_t id) {
    const char *voters = "1@n1:9093";
    for (int32_t each = 2; each <= lab->voter_count; each++)
        voters = LAB_TEXT(lab, "%s,%d@n%d:9093", voters, each, each);
    bool votes = id <= lab->voter_count;
    return LAB_TEXT(lab,
                    "node.id=%d\nprocess.roles=broker%s\nlisteners=PLAINTEXT://n%d:9092%s\n"
                    "controller.listener.names=CONTROLLER\ncontroller.quorum.voters=%s\n"
                    "log.dirs=/data\nklamm.allow.small.segments=true\n%s",
                    id, votes ? ",controller" : "", id, votes ? ",CONTROLLER://:9093" : "", voters,
                    lab->settings);
}

static bool lab_start_process(struct lab *lab, int32_t id) {
    struct lab_node *node = &lab->nodes[id];
    *node = (struct lab_node){.host = node->host, .client = node->client};
    node->process = host_start_process(node->host, (struct process_hooks){node, lab_on_log});
    env_init(&node->env, process_io(node->process));
    struct config_source source = {.text = bytes_of_string(lab_properties(lab, id)),
                                   .host_name = host_name(node->host)};
    struct config_error error;
    node->config = config_load(&node->env, &source, &error);
    if (node->config == NULL) lab_on_log(node, LOG_ERROR, error.text);
    return node->config != NULL;
}

static void lab_format(struct task *task, void *config) {
    assert_true(storage_format(task, config, bytes_of_string("labLabLabLabLabLabLabA"), false));
}

void lab_install(struct lab *lab, int32_t node_count, int32_t voter_count) {
    lab->node_count = node_count;
    lab->voter_count = voter_count;
    for (int32_t id = 1; id <= node_count; id++) {
        struct lab_node *node = &lab->nodes[id];
        node->host = world_add_host(lab->fixture->world, LAB_TEXT(lab, "n%d", id));
        node->client = (struct rpc_client){.env = lab->fixture->env, .client_id = "lab"};
        struct task_group tasks = {0};
        if (lab_start_process(lab, id)) task_spawn(&node->env, &tasks, lab_format, node->config);
        while (!task_group_is_empty(&tasks)) assert_true(world_step(lab->fixture->world));
        process_crash(node->process);
    }
}

static void lab_on_ready(void *node) {
    ((struct lab_node *)node)->is_ready = true;
}

static void lab_on_stopped(void *node) {
    ((struct lab_node *)node)->has_stopped = true;
}

bool lab_start(struct lab *lab, int32_t id) {
    struct lab_node *node = &lab->nodes[id];
    if (!lab_start_process(lab, id)) return false;
    rpc_client_close(&node->client);
    node->node =
        node_start(&node->env, node->config,
                   &(struct node_hooks){node, .ready = lab_on_ready, .stopped = lab_on_stopped});
    return true;
}

static bool lab_is_ready(struct lab *lab) {
    for (int32_t id = 1; id <= lab->node_count; id++)
        if (!lab->nodes[id].is_ready) return false;
    return true;
}

void lab_launch(struct lab *lab, int32_t node_count, int32_t voter_count) {
    lab_install(lab, node_count, voter_count);
    for (int32_t id = 1; id <= node_count; id++) assert_true(lab_start(lab, id));
    assert_true(lab_await(lab, lab_is_ready) < LAB_NEVER_MS);
}

void lab_reset_counts(struct lab *lab) {
    for (struct lab_node *node = lab->nodes; node <= &lab->nodes[LAB_NODES_MAX]; node++) {
        memset(node->ops, 0, sizeof node->ops);
        memset(node->requests, 0, sizeof node->requests);
        memset(node->lines, 0, sizeof node->lines);
    }
}

struct lab_files lab_files(struct lab *lab, int32_t id, const char *directory, const char *suffix) {
    struct lab_files files = {0};
    struct io_listing *listing = disk_list(lab->nodes[id].host, directory);
    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        const char *name = listing->entries[i].name;
        if (strlen(name) < strlen(suffix)) continue;
        if (strcmp(name + strlen(name) - strlen(suffix), suffix) != 0) continue;
        files.count++;
        files.size += (int64_t)listing->entries[i].size;
    }
    free(listing);
    return files;
}

/* Time */

void lab_advance(struct lab *lab, int64_t duration_ms) {
    fixture_advance(lab->fixture, duration_ms);
}

int64_t lab_now_ms(const struct lab *lab) {
    return world_now_ms(lab->fixture->world);
}

int64_t lab_await(struct lab *lab, bool (*holds)(struct lab *lab)) {
    int64_t began_ms = lab_now_ms(lab);
    while (lab_now_ms(lab) - began_ms < LAB_NEVER_MS && !holds(lab)) lab_advance(lab, POLL_MS);
    return MIN(lab_now_ms(lab) - began_ms, LAB_NEVER_MS);
}

/* The client */

struct lab_errand {
    struct rpc_client *client;
    struct rpc *rpc;
};

static void lab_run_errand(struct task *task, void *argument) {
    struct lab_errand *errand = argument;
    if (rpc_call(task, errand->client, errand->rpc) != STATUS_OK) errand->rpc->response = NULL;
}

const void *lab_call(struct lab *lab, int32_t id, const struct api_schema *api, int16_t version,
                     const void *request) {
    struct lab_node *node = &lab->nodes[id];
    rpc_release(&lab->rpc);
    rpc_client_aim(&node->client, host_name(node->host), LAB_BROKER_PORT);
    lab->rpc = (struct rpc){api, version, request, LAB_NEVER_MS};
    fixture_run(lab->fixture, lab_run_errand, &(struct lab_errand){&node->client, &lab->rpc});
    return lab->rpc.response;
}

void lab_create_topic(struct lab *lab, int32_t partition_count, const char *ids) {
    struct int32_array replicas = {0};
    for (const char *id = ids; *id != '\0'; id++) *ARENA_PUSH(&lab->arena, replicas) = *id - '0';
    struct create_topics_request_topic topic = {bytes_of_string("t"), -1, -1};
    for (int32_t i = 0; i < partition_count; i++)
        *ARENA_PUSH(&lab->arena, topic.assignments) =
            (struct create_topics_request_assignment){i, replicas};
    if (lab->topic_key != NULL)
        *ARENA_PUSH(&lab->arena, topic.configs) = (struct create_topics_request_config){
            bytes_of_string(lab->topic_key), bytes_of_string(lab->topic_value)};

    struct create_topics_request request = {ONE(&topic), LAB_NEVER_MS};
    const struct create_topics_response *response =
        lab_call(lab, 1, &create_topics_api, 7, &request);
    assert_int_equal(response->topics.items[0].error_code, 0);
    lab_advance(lab, SETTLE_MS);
}

const struct image_topic *lab_topic(const struct lab *lab, const char *name) {
    return image_topic_by_name(node_image(lab->nodes[1].node), bytes_of_string(name));
}

static struct bytes lab_prose(struct lab *lab, size_t size) {
    static const char *const words[] = {"leader ", "epoch ", "the ", "of ", "log ", "a ", "sync "};
    struct writer text = {.env = lab->fixture->env};
    struct rng rng = rng_make(1, "text");
    while (text.size < size)
        write_bytes(&text, bytes_of_string(words[rng_next(&rng) % COUNT_OF(words)]));
    return (struct bytes){text.data, size};
}

struct bytes lab_build(struct lab *lab, struct lab_batch batch) {
    struct batch_fields fields = batch_fields_default();
    if (batch.producer_id > 0) {
        fields.producer_id = batch.producer_id;
        fields.producer_epoch = 0;
        fields.base_sequence = batch.sequence;
    }
    struct writer writer = {.env = lab->fixture->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, fields);
    batch_builder_add(&builder, world_wall_ms(lab->fixture->world) - batch.age_ms,
                      bytes_of_string(batch.key), lab_prose(lab, batch.value_size));
    return batch_builder_finish(&builder).bytes;
}

const struct produce_response_partition *lab_produce(struct lab *lab, struct lab_batch batch) {
    struct produce_request_partition partition = {batch.partition, {lab_build(lab, batch)}};
    struct produce_request_topic topic = {bytes_of_string("t"), .partition_data = ONE(&partition)};
    struct produce_request request = {.acks = batch.awaits_all ? -1 : 1, LAB_NEVER_MS, ONE(&topic)};
    int32_t leader = lab_topic(lab, "t")->partitions.items[batch.partition].leader;
    const struct produce_response *response = lab_call(lab, leader, &produce_api, 11, &request);
    return response != NULL ? &response->responses.items[0].partition_responses.items[0] : NULL;
}

void lab_produce_many(struct lab *lab, int count, struct lab_batch batch) {
    for (int i = 0; i < count; i++) assert_int_equal(lab_produce(lab, batch)->error_code, 0);
}
