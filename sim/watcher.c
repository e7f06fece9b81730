/* A client that keeps asking ListOffsets for the latest offsets, and for offsets by time. */
#include "protocol/messages/list_offsets.h"
#include "sim/isolation.h"
#include "sim/markers.h"

enum { LATEST_TIMESTAMP = -1, EPOCH_VERSION_MIN = 4, LOOKUP_CHANCE = 20 * PERCENT };

struct watcher {
    struct client client;
    int64_t started_at_ms; /* On the wall clock. */
    int64_t latest[PARTITIONS_MAX];
    int64_t promised[PARTITIONS_MAX]; /* No later answer may be lower. */
    /* What was committed when it asked, if it asked in the newest epoch; or NO_OFFSET. */
    int64_t committed[PARTITIONS_MAX];
    int32_t epochs[PARTITIONS_MAX]; /* In which it asked. */
};

static void watcher_on_answer(struct watcher *watcher, int64_t timestamp, bool fenced,
                              const struct list_offsets_response_partition *answer) {
    struct client *client = &watcher->client;
    struct model_partition *partition = client->replica_sets[answer->partition_index].partition;
    int64_t *promised = &watcher->promised[answer->partition_index];
    CLIENT_TRACE(client, "%s: time %" PRId64 " is at offset %" PRId64, partition->name, timestamp,
                 answer->offset);
    if (timestamp == LATEST_TIMESTAMP) {
        int32_t epoch = watcher->epochs[answer->partition_index];
        if (epoch != NO_LEADER_EPOCH && answer->leader_epoch != epoch)
            CLIENT_FAIL(client, "unfenced-answer",
                        "%s: asked in leader epoch %d, and answered in %d", partition->name, epoch,
                        answer->leader_epoch);
        model_on_latest(&client->run->model, partition,
                        MAX(*promised, watcher->committed[answer->partition_index]),
                        answer->offset);
        /* Retention that cuts into an open transaction raises the last stable offset to the log's
         * start, on that replica alone. */
        bool may_be_a_start = client->workload->reads_committed &&
                              answer->offset > partition->deleted_end &&
                              answer->offset <= partition->highest_start;
        *promised = may_be_a_start ? MIN(*promised, answer->offset) : answer->offset;
        watcher->latest[answer->partition_index] = answer->offset;
        if (client->workload->reads_committed)
            markers_on_stable(&client->run->model, partition, answer->offset);
    } else if (answer->offset >= 0) {
        model_on_lookup(&client->run->model, partition,
                        (struct model_lookup){timestamp, true, answer->offset, answer->timestamp});
    } else if (fenced) {
        model_on_lookup(&client->run->model, partition,
                        (struct model_lookup){timestamp, false, *promised});
    }
}

/* Old versions carry no leader epoch, so a deposed leader may answer them with an old end. */
static void watcher_ask(struct task *task, struct watcher *watcher, int32_t broker,
                        int64_t timestamp, struct arena *arena) {
    struct client *client = &watcher->client;
    struct list_offsets_request request = list_offsets_request_default();
    request.replica_id = -1;
    if (client->workload->reads_committed) request.isolation_level = READ_COMMITTED;
    request.timeout_ms = (int32_t)client->timeout_ms;
    struct list_offsets_request_topic *topic =
        list_offsets_request_topic_add(arena, &request.topics);
    topic->name = client->topic;
    for (int32_t i = 0; i < client->partition_count; i++) {
        if (client->routes[i].leader != broker) continue;
        const struct replica_set *set = &client->replica_sets[i];
        watcher->epochs[i] = client->routes[i].epoch;
        bool is_newest =
            client->routes[i].epoch >= set->leader_epoch && !client->workload->reads_committed;
        watcher->committed[i] = is_newest ? set->partition->committed_end : NO_OFFSET;
        *list_offsets_request_partition_add(arena, &topic->partitions) =
            (struct list_offsets_request_partition){.partition_index = i,
                                                    .current_leader_epoch = client->routes[i].epoch,
                                                    .timestamp = timestamp};
    }

    int16_t version =
        client_pick_version(client, timestamp == LATEST_TIMESTAMP ? EPOCH_VERSION_MIN : 1, 11);
    const struct list_offsets_response *response =
        wire_call(task, client, broker, &list_offsets_api, version, &request, arena);
    if (response == NULL || response->topics.count == 0) return;
    FOR_EACH (answer, response->topics.items[0].partitions) {
        if (!client_check_partition(client, answer->partition_index)) return;
        client_check_error(client, &list_offsets_api, answer->error_code);
        if (answer->error_code == KAFKA_NONE) {
            watcher_on_answer(watcher, timestamp, version >= EPOCH_VERSION_MIN, answer);
        } else {
            client_on_refusal(client, broker, answer->partition_index, NO_ROUTE);
        }
    }
}

static void watcher_run(struct task *task, void *argument) {
    struct watcher *watcher = argument;
    struct client *client = &watcher->client;
    bool can_look_up = !client->run->topic_configs[client->workload->topic].log_append_time;
    for (int32_t turn = 0;; turn = (turn + 1) % client->partition_count) {
        /* A new leader has the most to get wrong. */
        signal_wait(task, &client->routes_found,
                    client->run->healed ? CLIENT_BACKOFF_MS : client->workload->every_ms);
        if (client->routes[turn].leader == NO_BROKER) continue;
        int64_t timestamp = LATEST_TIMESTAMP;
        if (can_look_up && !client->run->healed && rng_chance(&client->rng, LOOKUP_CHANCE))
            timestamp = rng_between(&client->rng, watcher->started_at_ms, env_wall_ms(task->env));
        struct arena arena = {.env = task->env};
        watcher_ask(task, watcher, client->routes[turn].leader, timestamp, &arena);
        arena_free(&arena);
    }
}

static const char *watcher_unfinished(const struct client *client) {
    const struct watcher *watcher = (const struct watcher *)client;
    if (client->workload->reads_committed && txn_model_is_excused(&client->run->transactions))
        return NULL;
    for (int32_t i = 0; i < client->partition_count; i++)
        if (watcher->latest[i] != client->replica_sets[i].settled_end)
            return "has not been told the end of every partition";
    return NULL;
}

void watcher_start(struct run *run, const struct workload *workload) {
    struct watcher *watcher = client_create(run, workload, "watcher", sizeof *watcher);
    struct client *client = &watcher->client;
    client->unfinished = watcher_unfinished;
    client_follow_topic(client, client_pick_version(client, 7, 13));
    watcher->started_at_ms = env_wall_ms(&client->env);
    for (int32_t i = 0; i < client->partition_count; i++)
        watcher->latest[i] = watcher->promised[i] = NO_OFFSET;
    task_spawn(&client->env, &client->tasks, watcher_run, watcher);
}
