/* A client that keeps moving its topic's replicas between their brokers' directories, and at the
 * end sees one move through, as kafka-reassign-partitions does. */
#include "protocol/messages/alter_replica_log_dirs.h"
#include "protocol/messages/describe_log_dirs.h"
#include "sim/client.h"
#include "sim/directories.h"

struct mover {
    struct client client;
    int32_t broker, partition; /* Of the latest move, */
    struct name target;
    bool was_accepted; /* which began after the faults ended. */
    bool is_done;
};

static void mover_move(struct task *task, struct mover *mover, struct arena *arena) {
    struct client *client = &mover->client;
    struct directories directories = directories_of(client->run);
    bool is_last = client->run->healed;
    mover->broker = client_pick_broker(client);
    mover->partition = (int32_t)rng_below(&client->rng, (uint64_t)client->partition_count);
    mover->target = directories.items[rng_below(&client->rng, directories.count)];

    struct alter_replica_log_dirs_request request = alter_replica_log_dirs_request_default();
    struct alter_replica_log_dirs_request_dir *dir =
        alter_replica_log_dirs_request_dir_add(arena, &request.dirs);
    dir->path = bytes_of_string(mover->target.text);
    alter_replica_log_dirs_request_topic_add(arena, &dir->topics)->name = client->topic;
    *ARENA_PUSH(arena, dir->topics.items[0].partitions) = mover->partition;
    const struct alter_replica_log_dirs_response *response =
        wire_call(task, client, mover->broker, &alter_replica_log_dirs_api,
                  client_pick_version(client, 1, 2), &request, arena);
    if (response == NULL || response->results.count != 1 ||
        response->results.items[0].partitions.count != 1)
        return;
    int16_t error = response->results.items[0].partitions.items[0].error_code;
    CLIENT_TRACE(client, "%.*s-%d: moving it to %s on node %d: %s", BYTES_ARG(client->topic),
                 mover->partition, mover->target.text, mover->broker, kafka_error_name(error));
    client_check_error(client, &alter_replica_log_dirs_api, error);
    mover->was_accepted = is_last && error == KAFKA_NONE;
}

/* A broker that restarts before it has made the future log forgets the move. */
static void mover_verify(struct task *task, struct mover *mover, struct arena *arena) {
    struct client *client = &mover->client;
    struct describe_log_dirs_request request = describe_log_dirs_request_default();
    struct describe_log_dirs_request_topic *asked =
        describe_log_dirs_request_topic_add(arena, &request.topics);
    request.topics.is_null = false;
    asked->topic = client->topic;
    *ARENA_PUSH(arena, asked->partitions) = mover->partition;
    const struct describe_log_dirs_response *response =
        wire_call(task, client, mover->broker, &describe_log_dirs_api,
                  client_pick_version(client, 1, 4), &request, arena);
    if (response == NULL) return;

    size_t copies = 0;
    bool has_arrived = false;
    mover->was_accepted = false;
    FOR_EACH (result, response->results) {
        if (result->topics.count == 0) continue;
        copies++;
        if (!bytes_equal_string(result->log_dir, mover->target.text)) continue;
        mover->was_accepted = true;
        has_arrived = !result->topics.items[0].partitions.items[0].is_future_key;
    }
    mover->is_done = has_arrived && copies == 1;
}

static void mover_run(struct task *task, void *argument) {
    struct mover *mover = argument;
    struct client *client = &mover->client;
    while (!mover->is_done) {
        int64_t pause_ms = client->run->healed ? CLIENT_BACKOFF_MS : client->workload->every_ms;
        task_sleep(task, rng_between(&client->rng, pause_ms / 2, pause_ms * 3 / 2));
        struct arena arena = {.env = task->env};
        (mover->was_accepted ? mover_verify : mover_move)(task, mover, &arena);
        arena_free(&arena);
    }
}

static const char *mover_unfinished(const struct client *client) {
    const struct run *run = client->run;
    if (!((const struct mover *)client)->is_done) return "has not been able to move a replica";
    for (int32_t id = 1; id <= run->node_count; id++)
        if (directories_hold_future(&run->members[id])) return "has left a move that never ends";
    return NULL;
}

void mover_start(struct run *run, const struct workload *workload) {
    struct mover *mover = client_create(run, workload, "mover", sizeof *mover);
    struct client *client = &mover->client;
    client->unfinished = mover_unfinished;
    client_follow_topic(client, client_pick_version(client, 0, 13));
    task_spawn(&client->env, &client->tasks, mover_run, mover);
}
