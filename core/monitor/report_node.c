/* What takes no walk over replicas or groups: the node's own counts, and its view of the cluster.
 */
#include "monitor/reports.h"

#include "net/server.h"
#include "raft/status.h"
#include "replica/replicas.h"

static void report_identity(const struct monitor *monitor, struct page *page) {
    const struct config *config = monitor->config;
    const char *roles = config->is_broker ? "broker" : "controller";
    if (config->is_broker && config->is_controller) roles = "broker,controller";
    struct bytes labels = arena_format(
        &page->arena, "version=\"" KLAMM_VERSION "\",node_id=\"%" PRId32 "\",%s,roles=\"%s\"",
        config->node_id, page_word(page, "cluster_id", monitor->cluster_id), roles);
    page_family(page, "klamm_node_info");
    page_number(page, (const char *)labels.data, 1);
}

static void report_recovery(struct env *env, struct page *page) {
    const struct recovery_progress *recovery = &env->meters.recovery;
    int64_t end_ms = recovery->is_running ? env_now_ms(env) : recovery->ended_ms;
    page_sole_number(page, "klamm_recovering", recovery->is_running);
    page_sole_count(page, "klamm_recovery_logs", recovery->log_count);
    page_sole_count(page, "klamm_recovery_loaded_logs", recovery->loaded_count);
    page_sole_count(page, "klamm_recovery_read_bytes", recovery->read_size);
    page_sole_seconds(page, "klamm_recovery_seconds", (end_ms - recovery->began_ms) * 1000);
}

static void report_servers(const struct monitor *monitor, struct page *page) {
    static const char *const roles[] = {"role=\"broker\"", "role=\"controller\""};
    const struct server *servers[] = {monitor->broker_server, monitor->controller_server};
    size_t waiting_count = 0;
    page_family(page, "klamm_connections");
    for (size_t i = 0; i < COUNT_OF(servers); i++)
        page_count(page, roles[i], servers[i]->connections.count);
    page_family(page, "klamm_request_queue_bytes");
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        int64_t used = 0;
        for (size_t name = 0; name < BUDGET_COUNT; name++) {
            const struct budget *budget = &servers[i]->budgets[name];
            used += budget->used;
            waiting_count += budget->growers.count + budget->newcomers.count;
        }
        page_number(page, roles[i], used);
    }
    page_sole_count(page, "klamm_connections_awaiting_memory", waiting_count);
    page_sole_number(page, "klamm_response_queue_bytes", monitor->broker_server->unsent_size);
}

static void report_meters(const struct meters *meters, struct page *page) {
    static const char *const directions[] = {"direction=\"up\"", "direction=\"down\""};
    page_family(page, "klamm_log_lines_total");
    page_count(page, "level=\"warn\"", meters->warnings);
    page_count(page, "level=\"error\"", meters->errors);
    page_sole_count(page, "klamm_refused_connections_total", meters->refused_connections);
    page_sole_count(page, "klamm_produce_errors_total", meters->failed_appends);
    page_family(page, "klamm_converted_batches_total");
    for (size_t i = 0; i < CONVERSION_COUNT; i++)
        page_count(page, directions[i], meters->conversions[i].batches);
    page_family(page, "klamm_converted_bytes_total");
    for (size_t i = 0; i < CONVERSION_COUNT; i++)
        page_count(page, directions[i], meters->conversions[i].bytes);

    page_sole_count(page, "klamm_isr_shrinks_total", meters->isr_shrinks);
    page_sole_count(page, "klamm_isr_expansions_total", meters->isr_expansions);
    page_sole_count(page, "klamm_leaderships_total", meters->leaderships);
    page_sole_count(page, "klamm_damage_found_total", meters->holes_found);
    page_family(page, "klamm_repairs_total");
    page_count(page, "kind=\"patch\"", meters->holes_patched);
    page_count(page, "kind=\"copy\"", meters->replicas_copied);
    page_count(page, "kind=\"index\"", meters->indexes_rebuilt);
    page_count(page, "kind=\"snapshot\"", meters->snapshots_copied);
}

void report_node(const struct monitor *monitor, const struct node_state *state, struct page *page) {
    report_identity(monitor, page);
    page_sole_number(page, "klamm_ready", state->hindrance == NULL);
    report_recovery(monitor->env, page);
    report_servers(monitor, page);
    report_meters(&monitor->env->meters, page);
}

static void report_quorum(const struct raft *raft, struct page *page) {
    struct raft_status status = raft_status(raft);
    page_family(page, "klamm_quorum_state");
    for (const char *const *name = raft_state_names; *name != NULL; name++)
        page_number(page, page_word(page, "state", *name), *name == status.state);
    page_sole_number(page, "klamm_quorum_leader", status.leader_id);
    page_sole_number(page, "klamm_quorum_epoch", status.epoch);
    page_sole_count(page, "klamm_quorum_voters", status.voter_count);
    page_sole_number(page, "klamm_quorum_end_offset", status.end_offset);
    page_sole_number(page, "klamm_quorum_high_watermark", status.high_watermark);
}

/* In one turn, since a snapshot may replace the image. It reads one field of each partition. */
static void report_image(const struct image *image, struct page *page) {
    size_t fenced = 0, stopping = 0, offline = 0;
    MAP_FOR_EACH (const struct image_broker, broker, &image->brokers) {
        fenced += broker->fenced;
        stopping += !broker->fenced && broker->in_controlled_shutdown;
    }
    MAP_FOR_EACH (const struct image_topic, topic, &image->topics)
        FOR_EACH (partition, topic->partitions) offline += partition->leader == NO_LEADER;

    page_family(page, "klamm_cluster_brokers");
    page_count(page, "state=\"active\"", map_count(&image->brokers) - fenced - stopping);
    page_count(page, "state=\"fenced\"", fenced);
    page_count(page, "state=\"stopping\"", stopping);
    page_sole_count(page, "klamm_cluster_topics", map_count(&image->topics));
    page_sole_count(page, "klamm_cluster_partitions", image->partition_count);
    page_sole_count(page, "klamm_offline_partitions", offline);
}

void report_cluster(const struct monitor *monitor, const struct node_state *state,
                    struct page *page) {
    page_sole_number(page, "klamm_active_controller", state->is_active_controller);
    if (state->raft == NULL) return;
    report_quorum(state->raft, page);
    page_sole_number(page, "klamm_quorum_applied_offset", state->metadata_end);
    /* Half-replayed metadata would tell of outages that are long over. */
    if (raft_status(state->raft).has_caught_up) report_image(monitor->replicas->image, page);
}
