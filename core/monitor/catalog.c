#include "monitor/catalog.h"

const struct metric_family metric_families[] = {
    /* The node. */
    {"klamm_node_info", "gauge", "version, node_id, cluster_id, roles", "Always 1."},
    {"klamm_ready", "gauge", "", "1 while /readyz answers 200."},
    {"klamm_recovering", "gauge", "", "1 while the start loads the logs."},
    {"klamm_recovery_logs", "gauge", "",
     "Logs that the start has found, the metadata log included."},
    {"klamm_recovery_loaded_logs", "gauge", "", "Those of them that it has loaded."},
    {"klamm_recovery_read_bytes", "gauge", "", "Bytes of segments that it has read."},
    {"klamm_recovery_seconds", "gauge", "", "How long it has spent on that."},
    {"klamm_log_lines_total", "counter", "level", "Warnings and errors in the node's own log."},

    /* Requests. */
    {"klamm_requests_total", "counter", "api",
     "Requests that have been answered, or needed no answer."},
    {"klamm_request_seconds", "histogram", "api",
     "From the last byte of a request to the last of its response."},
    {"klamm_request_stage_seconds", "histogram", "api, stage",
     "The same by stage, for Produce and Fetch, and for the other APIs together."},
    {"klamm_request_bytes_total", "counter", "api", "Size of the requests."},
    {"klamm_response_bytes_total", "counter", "api", "Size of the responses."},
    {"klamm_request_throttle_seconds_total", "counter", "api",
     "How long quotas have made clients wait."},
    {"klamm_purgatory_requests", "gauge", "api",
     "Requests that wait for replicas, records, the disk or other members of a group."},
    {"klamm_refused_requests_total", "counter", "",
     "Requests that were answered by closing the connection."},
    {"klamm_produce_errors_total", "counter", "",
     "Appends that were answered with an error, other than by an ACL."},
    {"klamm_response_queue_responses", "gauge", "", "Responses that wait to be sent."},
    {"klamm_response_queue_bytes", "gauge", "", "Memory of the large ones among those."},
    {"klamm_request_queue_bytes", "gauge", "role",
     "Memory of the requests that are arriving or in progress."},
    {"klamm_connections", "gauge", "role",
     "Open connections to the listeners of the broker or the controller."},
    {"klamm_connections_awaiting_memory", "gauge", "",
     "Connections that are not read, because queued.max.request.bytes is used up."},
    {"klamm_refused_connections_total", "counter", "",
     "Connections that were turned away or closed at a limit."},
    {"klamm_fetch_sessions", "gauge", "", "Incremental fetch sessions."},
    {"klamm_converted_batches_total", "counter", "direction",
     "Batches converted up from an old message format, or down to one."},
    {"klamm_converted_bytes_total", "counter", "direction", "Their size before that."},

    /* Topics. */
    {"klamm_topic_produced_bytes_total", "counter", "topic",
     "Bytes that producers have appended here."},
    {"klamm_topic_produced_records_total", "counter", "topic",
     "Records that producers have appended here."},
    {"klamm_topic_consumed_bytes_total", "counter", "topic", "Bytes given to consumers."},
    {"klamm_topic_replicated_in_bytes_total", "counter", "topic", "Bytes fetched from leaders."},
    {"klamm_topic_replicated_out_bytes_total", "counter", "topic",
     "Bytes given to other replicas."},
    {"klamm_topic_size_bytes", "gauge", "topic", "Size of this broker's replicas."},

    /* Replication. */
    {"klamm_replicas", "gauge", "", "Replicas on this broker."},
    {"klamm_led_partitions", "gauge", "", "Partitions that it leads."},
    {"klamm_under_replicated_partitions", "gauge", "",
     "Led partitions with fewer replicas in sync than their replication factor."},
    {"klamm_under_min_isr_partitions", "gauge", "",
     "Led partitions with fewer in sync than min.insync.replicas, which refuse acks=all."},
    {"klamm_follower_max_lag_offsets", "gauge", "",
     "How far the slowest follower of a led partition is behind."},
    {"klamm_isr_shrinks_total", "counter", "",
     "Replicas that have left the ISR of a led partition."},
    {"klamm_isr_expansions_total", "counter", "", "Replicas that have joined one."},
    {"klamm_leaderships_total", "counter", "",
     "Times that this broker has begun to lead a partition, or a new epoch of one."},

    /* Disks. */
    {"klamm_write_queue_bytes", "gauge", "", "Bytes that have been appended and not yet written."},
    {"klamm_directory_offline", "gauge", "directory", "1 if the log directory has failed."},
    {"klamm_directory_full", "gauge", "directory", "1 while it refuses appends for lack of space."},
    {"klamm_damaged_replicas", "gauge", "", "Replicas with damage that has not been repaired."},
    {"klamm_damage_found_total", "counter", "",
     "Damaged stretches of segments that have been found."},
    {"klamm_repairs_total", "counter", "kind",
     "Stretches patched, replicas copied afresh, indexes rebuilt and snapshots copied."},

    /* The cluster, as this node's metadata has it. */
    {"klamm_cluster_brokers", "gauge", "state", "Registered brokers: active, fenced or stopping."},
    {"klamm_cluster_topics", "gauge", "", "Topics in the cluster."},
    {"klamm_cluster_partitions", "gauge", "", "Partitions in the cluster."},
    {"klamm_offline_partitions", "gauge", "", "Partitions in the cluster that have no leader."},
    {"klamm_active_controller", "gauge", "", "1 on the active controller."},
    {"klamm_quorum_state", "gauge", "state",
     "1 for the state of this node in the quorum, and 0 for the others."},
    {"klamm_quorum_leader", "gauge", "", "The id of the quorum's leader, or -1."},
    {"klamm_quorum_epoch", "gauge", "", "The quorum's epoch, which rises with each election."},
    {"klamm_quorum_voters", "gauge", "", "Voters in the quorum."},
    {"klamm_quorum_end_offset", "gauge", "", "The end of the metadata log on this node."},
    {"klamm_quorum_high_watermark", "gauge", "", "The end of what it knows to be committed."},
    {"klamm_quorum_applied_offset", "gauge", "", "The end of what it has applied."},

    /* Groups. */
    {"klamm_groups", "gauge", "state", "Groups that this broker coordinates."},
    {"klamm_group_lag_offsets", "gauge", "group, topic",
     "High watermark minus committed offset, summed over the partitions that have one."},
    {"klamm_group_lags_unknown", "gauge", "",
     "Lags that are left out because a leader did not answer in time."},
    {"klamm_omitted_label_sets", "gauge", "kind",
     "Topics and lags that are left out because there are too many."},

    /* The process. */
    {"klamm_event_loop_turn_seconds", "histogram", "",
     "The core thread's work between two looks at its sockets."},
    {"klamm_event_loop_longest_turn_seconds", "gauge", "", "The longest turn since the start."},
    {"klamm_event_loop_recent_longest_turn_seconds", "gauge", "",
     "The longest of the last 10 to 20 seconds."},
    {"klamm_core_thread_cpu_seconds_total", "counter", "", "CPU time of the core thread."},
    {"klamm_thread_idle_ratio", "gauge", "pool",
     "The share of the last 10 to 20 seconds in which the threads had no work."},
    {"klamm_thread_idle_seconds_total", "counter", "pool",
     "Time without work, summed over the threads."},
    {"klamm_threads", "gauge", "pool",
     "Threads that the pool may have. One that has not been started is idle."},
    {"klamm_thread_queue_operations", "gauge", "pool", "Operations that wait for a thread."},
    {"process_cpu_seconds_total", "counter", "", "CPU time of the process."},
    {"process_resident_memory_bytes", "gauge", "", "Its resident memory."},
    {"process_open_fds", "gauge", "", "Its open sockets and files."},
    {"process_max_fds", "gauge", "", "The limit on those."},
    {"process_start_time_seconds", "gauge", "", "When the node started, since 1970."},
};

const size_t metric_family_count = COUNT_OF(metric_families);

const struct metric_family *metric_family_named(const char *name) {
    const struct metric_family *family = metric_families;
    while (strcmp(family->name, name) != 0) {
        family++;
        assert(family < metric_families + metric_family_count);
    }
    return family;
}
