#include "monitor/ends.h"

#include "base/probe.h"
#include "net/rpc.h"
#include "protocol/messages/list_offsets.h"
#include "replica/partition.h"

enum { LIST_OFFSETS_VERSION = 6, LATEST_TIMESTAMP = -1, PARTITIONS_PER_STEP = 1000 };

struct leader {
    const struct replicas *replicas;
    const struct map *by_key;
    int32_t id;
    ARRAY(struct end *) ends;
};

static struct leader *ends_leader(struct ends *ends, int32_t id) {
    struct leader *leader = map_get(&ends->leaders, BYTES_OF(id));
    if (leader != NULL) return leader;
    leader = ARENA_NEW(ends->arena, struct leader);
    *leader = (struct leader){ends->replicas, &ends->by_key, id};
    map_put(&ends->leaders, BYTES_OF(id), leader);
    return leader;
}

const struct end *ends_want(struct ends *ends, const struct image_topic *topic, int32_t index) {
    struct partition_key key = {topic->id, index};
    struct end *end = map_get(&ends->by_key, BYTES_OF(key));
    if (end != NULL) return end;
    const struct image_partition *state = image_partition(topic, index);
    end = ARENA_NEW(ends->arena, struct end);
    *end = (struct end){key, arena_copy(ends->arena, bytes_of_string(topic->name)),
                        state->leader_epoch, END_UNKNOWN};
    map_put(&ends->by_key, BYTES_OF(key), end);
    struct leader *leader = ends_leader(ends, state->leader);
    *ARENA_PUSH(ends->arena, leader->ends) = end;
    return end;
}

static void ends_read(const struct replicas *replicas, struct end **ends, size_t count) {
    for (size_t i = 0; i < count && !replicas->stopped; i++) {
        const struct partition *partition = replicas_find(replicas, ends[i]->key);
        /* A new leader's watermark may be behind the last one's (KIP-207). */
        if (partition != NULL && partition->role == ROLE_LEADER &&
            partition->log->high_watermark >= partition->epoch_start_offset)
            ends[i]->offset = partition->log->high_watermark;
    }
}

static struct list_offsets_request ends_request(struct end **ends, size_t count,
                                                struct arena *arena) {
    struct list_offsets_request request = list_offsets_request_default();
    request.replica_id = -1;
    struct map topics = {.env = arena->env};
    ARENA_RESERVE(arena, request.topics, count);
    for (size_t i = 0; i < count; i++) {
        struct list_offsets_request_topic *topic = map_get(&topics, ends[i]->topic);
        if (topic == NULL) {
            topic = list_offsets_request_topic_add(arena, &request.topics);
            topic->name = ends[i]->topic;
            map_put(&topics, topic->name, topic);
        }
        *list_offsets_request_partition_add(arena, &topic->partitions) =
            (struct list_offsets_request_partition){ends[i]->key.index, ends[i]->leader_epoch,
                                                    LATEST_TIMESTAMP};
    }
    map_free(&topics);
    return request;
}

/* Answers may come in any order. */
static void ends_take_answers(const struct replicas *replicas, const struct map *by_key,
                              const struct list_offsets_response *response) {
    FOR_EACH (answers, response->topics) {
        const struct image_topic *topic = image_topic_by_name(replicas->image, answers->name);
        if (topic == NULL) continue;
        FOR_EACH (answer, answers->partitions) {
            struct partition_key key = {topic->id, answer->partition_index};
            struct end *end = map_get(by_key, BYTES_OF(key));
            if (end != NULL && answer->error_code == KAFKA_NONE && answer->offset >= 0)
                end->offset = answer->offset;
        }
    }
}

static bool ends_ask(struct task *task, const struct leader *leader, struct rpc_client *client,
                     struct end **ends, size_t count) {
    const struct replicas *replicas = leader->replicas;
    const struct endpoint *endpoint = image_broker_endpoint(
        image_broker(replicas->image, leader->id), replicas->config->inter_broker_listener_name);
    if (endpoint == NULL) return false;
    PROBE(task->env, "scrape-asks-a-leader");
    rpc_client_aim(client, endpoint->host, endpoint->port);
    struct arena arena = {.env = task->env};
    struct list_offsets_request request = ends_request(ends, count, &arena);
    struct rpc rpc = {&list_offsets_api, LIST_OFFSETS_VERSION, &request, ENDS_TIMEOUT_MS};
    bool has_answered = rpc_call(task, client, &rpc) == STATUS_OK;
    if (has_answered) ends_take_answers(replicas, leader->by_key, rpc.response);
    rpc_release(&rpc);
    arena_free(&arena);
    return has_answered;
}

static void leader_consult(struct task *task, void *argument) {
    const struct leader *leader = argument;
    const struct replicas *replicas = leader->replicas;
    struct rpc_client client = {.env = task->env, .client_id = "klamm-lag"};
    for (size_t done = 0; done < leader->ends.count && !task_is_cancelled(task);
         done += PARTITIONS_PER_STEP) {
        struct end **ends = leader->ends.items + done;
        size_t count = MIN(leader->ends.count - done, (size_t)PARTITIONS_PER_STEP);
        if (leader->id == replicas->config->node_id) {
            ends_read(replicas, ends, count);
            task_yield(task);
        } else if (!ends_ask(task, leader, &client, ends, count)) {
            break;
        }
    }
    rpc_client_close(&client);
}

void ends_find(struct task *task, struct ends *ends) {
    struct task_group consulting = {0};
    MAP_FOR_EACH (struct leader, leader, &ends->leaders)
        task_spawn(task->env, &consulting, leader_consult, leader);
    if (!task_group_is_empty(&consulting)) signal_wait(task, &consulting.emptied, ENDS_TIMEOUT_MS);
    task_group_stop(task, &consulting);
    map_free(&ends->by_key);
    map_free(&ends->leaders);
}
