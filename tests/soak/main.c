/* klamm-history: writes to and reads from real brokers, and holds what they say to the simulator's
 * model of a log. Once a second it prints how many batches have been acknowledged. On SIGTERM it
 * finishes its writes, reads each log from the start, and exits with the verdict.
 *
 *     klamm-history TOPIC PARTITIONS PORT... */
#include <stdio.h>
#include <stdlib.h>

#include "io_real/real.h"
#include "net/rpc.h"
#include "protocol/errors.h"
#include "protocol/messages/all.h"
#include "sim/model.h"

#define ONE(pointer)                                                                               \
    { .items = (pointer), .count = 1 }

enum {
    PRODUCERS_PER_PARTITION = 2,
    WRITE_INTERVAL_MS = 40,
    CALL_TIMEOUT_MS = 1500,
    BACKOFF_MS = 50,
    PRODUCE_VERSION = 11,
    FETCH_VERSION = 12,
    REREAD_ONE_IN = 20,
};

struct history {
    struct real *real;
    struct env env;
    struct verdict verdict;
    struct model model;
    uint16_t ports[NODES_MAX];
    size_t port_count;
    struct task_group clients;
    bool is_ending;
};

struct client {
    struct history *history;
    struct model_partition *partition;
    uint8_t number;
    struct rpc_client connection;
    struct rpc rpc;
};

static int64_t pick(struct client *client, int64_t low, int64_t high) {
    return low + (int64_t)env_random_below(&client->history->env, (uint64_t)(high - low + 1));
}

/* Any broker but the leader refuses, so trying them at random finds it. */
static void client_move(struct client *client) {
    const struct history *history = client->history;
    uint16_t port = history->ports[pick(client, 0, (int64_t)history->port_count - 1)];
    rpc_client_aim(&client->connection, "127.0.0.1", port);
}

/* The response lasts until the next call. */
static const void *client_call(struct task *task, struct client *client,
                               const struct api_schema *api, int16_t version, const void *request) {
    rpc_release(&client->rpc);
    client->rpc = (struct rpc){api, version, request, CALL_TIMEOUT_MS};
    bool is_answered = rpc_call(task, &client->connection, &client->rpc) == STATUS_OK;
    return is_answered ? client->rpc.response : NULL;
}

/* False once the run has failed. */
static bool client_retry(struct task *task, struct client *client, int16_t error) {
    struct verdict *verdict = &client->history->verdict;
    if (!kafka_error_is_retriable(error) || error == KAFKA_CORRUPT_MESSAGE)
        verdict_fail(verdict, "unexpected-error", "%s: %s failed with %s", client->partition->name,
                     client->rpc.api->name, kafka_error_name(error));
    client_move(client);
    task_sleep(task, BACKOFF_MS);
    return !verdict_is_bad(verdict);
}

static bool client_goes_on(const struct client *client) {
    return !client->history->is_ending && !verdict_is_bad(&client->history->verdict);
}

static void client_free(struct client *client) {
    rpc_release(&client->rpc);
    rpc_client_close(&client->connection);
    memory_free(&client->history->env, client);
}

static void producer_identify(struct task *task, struct client *client,
                              struct batch_fields *fields) {
    struct init_producer_id_request request = init_producer_id_request_default();
    request.transactional_id = (struct bytes){0};
    int16_t error;
    do {
        const struct init_producer_id_response *response =
            client_call(task, client, &init_producer_id_api, 4, &request);
        error = (int16_t)(response != NULL ? response->error_code : KAFKA_NETWORK_EXCEPTION);
        if (error != KAFKA_NONE) continue;
        model_on_producer_id(&client->history->model, response->producer_id);
        fields->producer_id = response->producer_id;
        fields->producer_epoch = response->producer_epoch;
    } while (error != KAFKA_NONE && client_retry(task, client, error));
}

static void producer_send(struct task *task, struct client *client, uint32_t number,
                          struct bytes batch) {
    struct produce_request_partition partition = {client->partition->index, {batch}};
    struct produce_request_topic topic = {bytes_of_string(client->partition->topic),
                                          .partition_data = ONE(&partition)};
    struct produce_request request = {.acks = -1, CALL_TIMEOUT_MS / 2, ONE(&topic)};
    int16_t error;
    do {
        const struct produce_response *response =
            client_call(task, client, &produce_api, PRODUCE_VERSION, &request);
        error = KAFKA_NETWORK_EXCEPTION;
        if (response == NULL) continue;
        const struct produce_response_partition *answer =
            response->responses.items->partition_responses.items;
        error = answer->error_code;
        if (error == KAFKA_NONE) model_on_ack(&client->history->model, number, answer->base_offset);
    } while (error != KAFKA_NONE && client_retry(task, client, error));
}

static void producer_run(struct task *task, void *argument) {
    struct client *client = argument;
    struct model *model = &client->history->model;
    struct batch_fields fields = batch_fields_default();
    fields.base_sequence = 0;
    producer_identify(task, client, &fields);
    while (client_goes_on(client)) {
        struct model_batch batch = {.partition = client->partition,
                                    .timestamp = env_wall_ms(task->env),
                                    .value_size = (uint16_t)pick(client, VALUE_SIZE_MIN, 300),
                                    .record_count = (uint8_t)pick(client, 1, 8),
                                    .producer = client->number,
                                    .codec = (enum codec)pick(client, CODEC_NONE, CODEC_ZSTD),
                                    .acks_all = true,
                                    .idempotent = true};
        uint32_t number = model_add_batch(model, batch);
        struct writer encoded = {.env = task->env};
        model_send_batch(model, number, fields, &encoded);
        producer_send(task, client, number, writer_bytes(&encoded));
        writer_free(&encoded);
        fields.base_sequence += batch.record_count;
        task_sleep(task, pick(client, 0, 2 * WRITE_INTERVAL_MS));
    }
    client_free(client);
}

/* Moves `offset` past what one fetch gives, and appends that to `copy` unless it is NULL. Followers
 * answer too, each up to its own watermark. */
static void reader_fetch(struct task *task, struct client *client, int64_t *offset,
                         struct writer *copy) {
    struct fetch_request_partition partition = fetch_request_partition_default();
    partition.partition = client->partition->index;
    partition.fetch_offset = *offset;
    partition.partition_max_bytes = 64 * KIB;
    struct fetch_request_topic topic = {bytes_of_string(client->partition->topic),
                                        .partitions = ONE(&partition)};
    struct fetch_request request = fetch_request_default();
    request.max_wait_ms = CALL_TIMEOUT_MS / 4;
    request.min_bytes = copy == NULL ? 4 * KIB : 1;
    request.topics = (struct fetch_request_topic_array)ONE(&topic);
    const struct fetch_response *response =
        client_call(task, client, &fetch_api, FETCH_VERSION, &request);
    if (response == NULL || response->responses.count == 0) {
        client_retry(task, client, KAFKA_NETWORK_EXCEPTION);
        return;
    }
    const struct fetch_response_partition *answer = response->responses.items->partitions.items;
    /* A replica that is behind may well lack the offset. */
    if (answer->error_code == KAFKA_OFFSET_OUT_OF_RANGE || answer->records.bytes.size == 0)
        client_retry(task, client, KAFKA_OFFSET_NOT_AVAILABLE);
    if (answer->error_code != KAFKA_NONE && answer->error_code != KAFKA_OFFSET_OUT_OF_RANGE)
        client_retry(task, client, answer->error_code);

    struct batch batch;
    for (struct bytes rest = answer->records.bytes; batch_next(&rest, &batch) == STATUS_OK;) {
        model_on_read(&client->history->model, client->partition, &batch, "a reader");
        if (copy != NULL) write_bytes(copy, batch.bytes);
        *offset = batch.last_offset + 1;
    }
}

/* Follows the end of the log, and now and then looks back. */
static void reader_run(struct task *task, void *argument) {
    struct client *client = argument;
    for (int64_t offset = 0; client_goes_on(client);) {
        reader_fetch(task, client, &offset, NULL);
        if (pick(client, 1, REREAD_ONE_IN) > 1) continue;
        client_move(client);
        reader_fetch(task, client, &(int64_t){pick(client, 0, offset)}, NULL);
    }
    client_free(client);
}

static struct client *client_create(struct history *history, struct model_partition *partition,
                                    uint8_t number) {
    struct client *client = MEMORY_NEW(&history->env, struct client);
    *client = (struct client){history, partition, number, {&history->env, "klamm-history"}};
    client_move(client);
    return client;
}

/* A log that stops short of what was seen is asked for again and again, and then judged as it is.
 */
static void history_audit(struct task *task, struct history *history,
                          struct model_partition *partition) {
    enum { FRUITLESS_MAX = 100 };
    struct client *client = client_create(history, partition, 0);
    struct writer log = {.env = task->env};
    int64_t offset = 0;
    for (int fruitless = 0;
         offset < (int64_t)partition->history.count && fruitless < FRUITLESS_MAX;) {
        int64_t before = offset;
        reader_fetch(task, client, &offset, &log);
        fruitless += offset == before;
    }
    model_audit(&history->model, partition, writer_bytes(&log));
    writer_free(&log);
    client_free(client);
}

static void history_run(struct task *task, void *argument) {
    struct history *history = argument;
    struct model *model = &history->model;
    for (size_t i = 0; i < model->partition_count; i++) {
        for (int number = 0; number <= PRODUCERS_PER_PARTITION; number++)
            task_spawn(task->env, &history->clients, number > 0 ? producer_run : reader_run,
                       client_create(history, &model->partitions[i], (uint8_t)number));
    }
    while (signal_wait(task, &history->clients.emptied, 1000) == STATUS_TIMED_OUT &&
           !task_group_is_empty(&history->clients)) {
        printf("%" PRIu64 "\n", model->acked_count);
        fflush(stdout);
    }
    for (size_t i = 0; i < model->partition_count && !verdict_is_bad(&history->verdict); i++)
        history_audit(task, history, &model->partitions[i]);
    real_stop(history->real);
}

static void history_on_signal(void *history, int signal_number) {
    (void)signal_number;
    ((struct history *)history)->is_ending = true;
}

static bool parse_number(const char *word, int64_t max, int64_t *number) {
    return bytes_parse_int64(bytes_of_string(word), number) && *number >= 1 && *number <= max;
}

int main(int count, char **words) {
    static struct history history;
    int64_t partition_count = 0, port = 0;
    bool is_well_formed = count >= 4 && count - 3 <= NODES_MAX &&
                          parse_number(words[2], PARTITIONS_MAX, &partition_count);
    for (int i = 3; i < count && is_well_formed; i++) {
        is_well_formed = parse_number(words[i], UINT16_MAX, &port);
        history.ports[history.port_count++] = (uint16_t)port;
    }
    if (!is_well_formed) {
        fputs("Usage: klamm-history TOPIC PARTITIONS PORT...\n", stderr);
        return 2;
    }
    history.real = real_create(&(struct real_options){
        .log_level = LOG_WARN, .on_signal = history_on_signal, .context = &history});
    if (history.real == NULL) return 2;
    env_init(&history.env, real_io(history.real));
    model_init(&history.model, &history.env, &history.verdict);
    for (int32_t i = 0; i < partition_count; i++) model_add_partition(&history.model, words[1], i);

    struct task_group tasks = {0};
    task_spawn(&history.env, &tasks, history_run, &history);
    real_run(history.real);
    printf("%" PRIu64 "\n", history.model.acked_count);
    if (!verdict_is_bad(&history.verdict)) return 0;
    fprintf(stderr, "%s: %s\n", history.verdict.name, history.verdict.text);
    return 1;
}
