/* A client that looks after the quorum's voters, as an operator would but far more often. It makes
 * a static quorum dynamic, removes voters whose disks are gone, and adds and removes others at
 * random. In the end every controller must be a voter, listed with its present disk and address. */
#include "protocol/messages/add_raft_voter.h"
#include "protocol/messages/describe_quorum.h"
#include "protocol/messages/remove_raft_voter.h"
#include "protocol/messages/update_features.h"
#include "raft/raft.h"
#include "sim/client.h"

/* How long a request that was never answered is thought able to arrive. */
enum { DOUBT_MS = 10 * 1000 };

struct steward {
    struct client client;
    const char *unfinished;
};

static void steward_check(struct client *client, const struct api_schema *api, int16_t error) {
    /* Its picture of the voters may be out of date, and a change must leave a majority running. */
    if (error == KAFKA_DUPLICATE_VOTER || error == KAFKA_VOTER_NOT_FOUND ||
        error == KAFKA_INVALID_REQUEST || error == KAFKA_INVALID_UPDATE_VERSION ||
        (error == KAFKA_UNSUPPORTED_VERSION && !client->run->quorum.seed.is_dynamic)) {
        CLIENT_TRACE(client, "%s: %s", api->name, kafka_error_name(error));
    } else {
        client_check_error(client, api, error);
    }
}

static void steward_upgrade(struct task *task, struct client *client, struct arena *arena) {
    struct update_features_request request = update_features_request_default();
    struct update_features_request_update *update =
        update_features_request_update_add(arena, &request.feature_updates);
    update->feature = bytes_of_string(RAFT_FEATURE);
    update->max_version_level = RAFT_VERSION_DYNAMIC;
    int32_t broker = client_pick_broker(client);
    const struct update_features_response *response =
        wire_call(task, client, broker, &update_features_api, client_pick_version(client, 0, 2),
                  &request, arena);
    if (response != NULL) steward_check(client, &update_features_api, response->error_code);
}

static void steward_add(struct task *task, struct client *client, struct arena *arena,
                        const struct describe_quorum_response_replica *observer) {
    int32_t id = observer->replica_id;
    CLIENT_TRACE(client, "adds voter %d", id);
    struct add_raft_voter_request request = {
        bytes_of_string(SIMULATED_CLUSTER_ID), (int32_t)(client->timeout_ms / 2), id,
        observer->replica_directory_id,
        .ack_when_committed = rng_chance(&client->rng, 50 * PERCENT)};
    *ARENA_PUSH(arena, request.listeners) = (struct add_raft_voter_request_listener){
        bytes_of_string("CONTROLLER"), bytes_of_string(client->run->members[id].name.text),
        quorum_seat(client->run, id).port};
    int32_t broker = client_pick_broker(client);
    const struct add_raft_voter_response *response =
        wire_call(task, client, broker, &add_raft_voter_api, client_pick_version(client, 0, 1),
                  &request, arena);
    if (response != NULL) steward_check(client, &add_raft_voter_api, response->error_code);
}

static void steward_remove(struct task *task, struct client *client, struct arena *arena,
                           const struct describe_quorum_response_replica *voter) {
    struct quorum *quorum = &client->run->quorum;
    CLIENT_TRACE(client, "removes voter %d", voter->replica_id);
    struct remove_raft_voter_request request = {.voter_id = voter->replica_id,
                                                .voter_directory_id = voter->replica_directory_id};
    quorum->removal_count++;
    const struct remove_raft_voter_response *response = wire_call(
        task, client, client_pick_broker(client), &remove_raft_voter_api, 0, &request, arena);
    quorum->removal_count--;
    if (response == NULL || kafka_error_is_retriable(response->error_code))
        quorum->doubted_until_ms = world_now_ms(client->run->world) + DOUBT_MS;
    if (response != NULL) steward_check(client, &remove_raft_voter_api, response->error_code);
}

static bool is_controller(const struct run *run, int32_t id) {
    return id >= 1 && id <= run->node_count && (run->controllers & host_bit(id)) != 0;
}

static bool has_its_disk(const struct run *run,
                         const struct describe_quorum_response_replica *replica) {
    return uuid_equal(replica->replica_directory_id, run->quorum.disks[replica->replica_id]);
}

static const struct describe_quorum_response *
steward_describe(struct task *task, struct client *client, struct arena *arena) {
    struct describe_quorum_request request = describe_quorum_request_default();
    struct describe_quorum_request_topic *topic =
        describe_quorum_request_topic_add(arena, &request.topics);
    topic->topic_name = bytes_of_string("__cluster_metadata");
    describe_quorum_request_partition_add(arena, &topic->partitions);
    const struct describe_quorum_response *response = wire_call(
        task, client, client_pick_broker(client), &describe_quorum_api, 2, &request, arena);
    if (response == NULL || response->topics.count != 1 ||
        response->topics.items[0].partitions.count != 1)
        return NULL;

    const struct describe_quorum_response_partition *quorum =
        response->topics.items[0].partitions.items;
    if (quorum->error_code != KAFKA_NONE) return NULL;
    bool is_sound = quorum->current_voters.count > 0;
    FOR_EACH (voter, quorum->current_voters)
        is_sound &= is_controller(client->run, voter->replica_id);
    if (!is_sound)
        CLIENT_FAIL(client, "bad-answer", "%s", "the voters are not among the controllers");
    return is_sound ? response : NULL;
}

static bool lists_present_addresses(const struct run *run,
                                    const struct describe_quorum_response *response) {
    FOR_EACH (node, response->nodes)
        if (!is_controller(run, node->node_id) || node->listeners.count != 1 ||
            node->listeners.items[0].port != quorum_seat(run, node->node_id).port)
            return false;
    return response->nodes.count == (size_t)__builtin_popcountll(run->controllers);
}

/* A controller that does not vote. Now and then it is one whose disk is gone, which the leader has
 * to refuse, though for a moment it cannot know. */
static const struct describe_quorum_response_replica *
pick_observer(struct client *client, const struct describe_quorum_response_partition *quorum) {
    const struct describe_quorum_response_replica *picked = NULL;
    bool errs = quorum->current_voters.count > 2 && rng_chance(&client->rng, 10 * PERCENT);
    uint64_t seen = 0;
    FOR_EACH (observer, quorum->observers)
        if (is_controller(client->run, observer->replica_id) &&
            (errs || has_its_disk(client->run, observer)) && rng_below(&client->rng, ++seen) == 0)
            picked = observer;
    return picked;
}

/* Makes one change. True if none is left to make for the end of the run. */
static bool steward_step(struct task *task, struct client *client, struct arena *arena) {
    const struct run *run = client->run;
    const struct describe_quorum_response *response = steward_describe(task, client, arena);
    if (response == NULL) return false;
    const struct describe_quorum_response_partition *quorum =
        response->topics.items[0].partitions.items;
    const struct describe_quorum_response_replica *voters = quorum->current_voters.items;
    if (uuid_is_zero(voters->replica_directory_id)) {
        steward_upgrade(task, client, arena);
        return false;
    }
    FOR_EACH (voter, quorum->current_voters) {
        /* It may take a while to notice. */
        if (has_its_disk(run, voter)) continue;
        if (run->healed || rng_chance(&client->rng, 30 * PERCENT))
            steward_remove(task, client, arena, voter);
        return false;
    }

    const struct describe_quorum_response_replica *observer = pick_observer(client, quorum);
    if (!run->healed && rng_chance(&client->rng, observer != NULL ? 40 * PERCENT : 70 * PERCENT)) {
        steward_remove(task, client, arena,
                       &voters[rng_below(&client->rng, quorum->current_voters.count)]);
        return false;
    }
    if (observer != NULL) steward_add(task, client, arena, observer);
    return run->healed && observer == NULL && lists_present_addresses(run, response);
}

/* It never stops, since a removal that was thought lost may yet arrive. */
static void steward_run(struct task *task, void *argument) {
    struct steward *steward = argument;
    struct client *client = &steward->client;
    for (;;) {
        int64_t pause_ms = rng_between(&client->rng, 0, 2 * client->workload->every_ms);
        task_sleep(task, client->run->healed ? 2 * CLIENT_BACKOFF_MS : pause_ms);
        struct arena arena = {.env = task->env};
        steward->unfinished = steward_step(task, client, &arena)
                                  ? NULL
                                  : "does not see every controller as a voter at its address";
        arena_free(&arena);
    }
}

static const char *steward_unfinished(const struct client *client) {
    return ((const struct steward *)client)->unfinished;
}

void steward_start(struct run *run, const struct workload *workload) {
    struct steward *steward = client_create(run, workload, "steward", sizeof *steward);
    steward->client.unfinished = steward_unfinished;
    steward->unfinished = "has not begun";
    task_spawn(&steward->client.env, &steward->client.tasks, steward_run, steward);
}
