/* A client that keeps deleting the older records of its topic with DeleteRecords. */
#include "protocol/messages/delete_records.h"
#include "sim/client.h"

enum { LATEST_TIMESTAMP = -1, KEPT_MAX = 60, ALL_CHANCE = 20 * PERCENT };

struct deleter {
    struct client client;
    bool has_succeeded_since_healing;
};

static void deleter_delete(struct task *task, struct deleter *deleter, int32_t index,
                           struct arena *arena) {
    struct client *client = &deleter->client;
    struct model_partition *partition = client->replica_sets[index].partition;
    int32_t broker = client->routes[index].leader;
    int64_t offset = client_list_offset(task, client, index, LATEST_TIMESTAMP);
    if (offset == NO_OFFSET) return;
    if (!rng_chance(&client->rng, ALL_CHANCE))
        offset = rng_between(&client->rng, MAX(offset - KEPT_MAX, 0), offset);

    struct delete_records_request request = delete_records_request_default();
    request.timeout_ms = (int32_t)rng_between(&client->rng, 0, client->timeout_ms * 3 / 4);
    struct delete_records_request_topic *topic =
        delete_records_request_topic_add(arena, &request.topics);
    topic->name = client->topic;
    *delete_records_request_partition_add(arena, &topic->partitions) =
        (struct delete_records_request_partition){index, offset};
    partition->deletion_asked = MAX(partition->deletion_asked, offset);
    const struct delete_records_response *response =
        wire_call(task, client, broker, &delete_records_api, client_pick_version(client, 0, 2),
                  &request, arena);
    if (response == NULL || response->topics.count != 1 ||
        response->topics.items[0].partitions.count != 1)
        return;

    const struct delete_records_response_partition *answer =
        response->topics.items[0].partitions.items;
    CLIENT_TRACE(client, "%s: deleting below offset %" PRId64 ": %s from node %d", partition->name,
                 offset, kafka_error_name(answer->error_code), broker);
    if (answer->error_code != KAFKA_NONE) {
        /* A new leader's watermark may still be below the old one's. */
        if (answer->error_code != KAFKA_OFFSET_OUT_OF_RANGE)
            client_check_error(client, &delete_records_api, answer->error_code);
        client_on_refusal(client, broker, index, NO_ROUTE);
    } else if (answer->low_watermark < offset) {
        CLIENT_FAIL(client, "bad-answer", "%s: the low watermark is %" PRId64 ", not %" PRId64,
                    partition->name, answer->low_watermark, offset);
    } else {
        partition->deleted_end = MAX(partition->deleted_end, offset);
        deleter->has_succeeded_since_healing = client->run->healed;
    }
}

static void deleter_run(struct task *task, void *argument) {
    struct deleter *deleter = argument;
    struct client *client = &deleter->client;
    while (!deleter->has_succeeded_since_healing) {
        int64_t pause_ms = client->run->healed ? CLIENT_BACKOFF_MS : client->workload->every_ms;
        task_sleep(task, rng_between(&client->rng, pause_ms / 2, pause_ms * 3 / 2));
        int32_t index = (int32_t)rng_below(&client->rng, (uint64_t)client->partition_count);
        struct arena arena = {.env = task->env};
        deleter_delete(task, deleter, index, &arena);
        arena_free(&arena);
    }
}

static const char *deleter_unfinished(const struct client *client) {
    const struct deleter *deleter = (const struct deleter *)client;
    return deleter->has_succeeded_since_healing ? NULL : "has not been able to delete records";
}

void deleter_start(struct run *run, const struct workload *workload) {
    struct deleter *deleter = client_create(run, workload, "deleter", sizeof *deleter);
    struct client *client = &deleter->client;
    client->unfinished = deleter_unfinished;
    client_follow_topic(client, client_pick_version(client, 0, 13));
    task_spawn(&client->env, &client->tasks, deleter_run, deleter);
}
