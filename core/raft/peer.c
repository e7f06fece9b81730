#include "raft/quorum.h"

#include "protocol/messages/add_raft_voter.h"
#include "protocol/messages/fetch.h"

struct peer_duty {
    struct peer peer;
    peer_duty_fn *run;
};

struct peer peer_make(struct raft *raft, const struct contact *contact) {
    return (struct peer){
        .raft = raft,
        .contact = *contact,
        .client = {.env = raft->env, .client_id = "raft-client", .calls_controllers = true},
        .arena.env = raft->env,
        .rpc.arena.env = raft->env,
    };
}

void peer_close(struct peer *peer) {
    rpc_release(&peer->rpc);
    rpc_client_close(&peer->client);
}

static void peer_run(struct task *task, void *argument) {
    struct peer_duty *duty = argument;
    task->lane = IO_LANE_METADATA;
    if (!task_is_cancelled(task)) duty->run(task, &duty->peer);
    peer_close(&duty->peer);
    memory_free(task->env, duty);
}

void peer_spawn(struct raft *raft, const struct contact *contact, peer_duty_fn *duty) {
    struct peer_duty *spawned = MEMORY_NEW(raft->env, struct peer_duty);
    *spawned = (struct peer_duty){peer_make(raft, contact), duty};
    task_spawn(raft->env, &raft->duties, peer_run, spawned);
}

const void *peer_call(struct task *task, struct peer *peer, const struct api_schema *api,
                      const void *request, int64_t wait_ms) {
    struct raft *raft = peer->raft;
    rpc_release(&peer->rpc);
    peer->rpc = (struct rpc){
        .api = api,
        .version = api->version_max,
        /* Kafka 4.0 has the newest version of the others. */
        .negotiates = api == &fetch_api || api == &add_raft_voter_api,
        .request = request,
        .timeout_ms = wait_ms + raft->config->controller_quorum_request_timeout_ms,
    };
    rpc_client_aim(&peer->client, peer->contact.host, peer->contact.port);
    enum status status = rpc_call(task, &peer->client, &peer->rpc);
    arena_free(&peer->arena);
    if (task_is_cancelled(task)) return NULL;
    if (status == STATUS_OK) return peer->rpc.response;

    log_debug(raft->env, "quorum: %s to node %" PRId32 " at %s:%d failed: %s", api->name,
              peer->contact.id, peer->contact.host, peer->contact.port, status_text(status));
    if (status == STATUS_REFUSED && peer->contact.id == raft_leader(raft))
        raft_step(raft, (struct election_event){.kind = EVENT_LEADER_GONE});
    return NULL;
}

bool peer_accepts(struct peer *peer, int16_t error_code) {
    struct raft *raft = peer->raft;
    bool *logged = &raft->misfit_logged[(uint32_t)peer->contact.id % COUNT_OF(raft->misfit_logged)];
    bool misfit = error_code == KAFKA_INCONSISTENT_CLUSTER_ID;
    if (misfit && !*logged)
        log_error(raft->env,
                  "quorum: the controller at %s:%d is not of this node's cluster, %s. Check "
                  "controller.quorum.voters or controller.quorum.bootstrap.servers, and the "
                  "cluster.id in each meta.properties.",
                  peer->contact.host, peer->contact.port, raft->cluster_id);
    *logged = misfit;
    return error_code == KAFKA_NONE;
}

bool peer_report_as(struct task *task, struct peer *peer, int32_t from, int32_t epoch,
                    int32_t leader_id) {
    struct election_event news = {
        .kind = EVENT_NEWS, .from = from, .epoch = epoch, .leader_id = leader_id};
    if (!raft_locate(peer->raft, leader_id, NULL, &(struct contact){0})) news.leader_id = NO_NODE;
    raft_step(peer->raft, news);
    return !task_is_cancelled(task);
}

bool peer_report(struct task *task, struct peer *peer, int32_t epoch, int32_t leader_id) {
    return peer_report_as(task, peer, peer->contact.id, epoch, leader_id);
}

void peer_back_off(struct task *task, struct peer *peer) {
    const struct config *config = peer->raft->config;
    int64_t doubled_ms =
        MIN(peer->backoff_ms * 2, config->controller_quorum_election_timeout_ms / 4);
    peer->backoff_ms = MAX(doubled_ms, MAX(config->controller_quorum_retry_backoff_ms, 1));
    task_sleep(task, peer->backoff_ms);
}
