/* table.c: every setting that klamm reads. `./build.sh docs` copies them into the manual. */
#include "config/config.h"
#include "config/setting.h"

#define FIELD(type, name) .field = {offsetof(type, name), sizeof(__typeof__(((type *)0)->name))}
#define TOPIC(name) FIELD(struct topic_config, name)
#define NODE(name) FIELD(struct config, name)

#define RANGE(low, high) SETTING_INTEGER, .min = (low), .max = (high)
#define INT_FROM(low) RANGE(low, INT32_MAX)
#define LONG_FROM(low) RANGE(low, INT64_MAX)
#define BOOLEAN SETTING_BOOLEAN, .choices = "false, true"
#define ONE_OF(list) SETTING_CHOICE, .choices = (list)
#define ANY_OF(list) SETTING_CHOICES, .choices = (list)
#define LIST SETTING_TEXT, .config_type = CONFIG_LIST
#define PER_LISTENER .scope = SCOPE_LISTENER
#define STORE(...) SETTING_TEXT, PER_LISTENER, .is_reloaded = true, __VA_ARGS__
#define SECRET .config_type = CONFIG_PASSWORD
#define STORE_TYPE                                                                                 \
    ONE_OF("JKS, PKCS12, PEM"), PER_LISTENER, .is_reloaded = true, .idle = by_contents
#define QUOTA LONG_FROM(0), .is_dynamic = true, .is_quota = true

#define DEFAULT_BUILDER                                                                            \
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
#define INT_LARGEST "2147483647"
#define LONG_LARGEST "9223372036854775807"
enum { MINUTE_MS = 60 * 1000, HOUR_MS = 60 * MINUTE_MS };

static const char no_tiers[] = "klamm has no tiered storage";
static const char by_contents[] = "klamm tells PEM from PKCS#12 by the contents";

const struct setting settings[] = {
    /* Of topics. */
    {"log.cleanup.policy", "cleanup.policy", "delete", ANY_OF("delete, compact"),
     TOPIC(cleanup_policy)},
    {"compression.gzip.level", "compression.gzip.level", "-1", RANGE(-1, 9), .refuses_zero = true,
     TOPIC(compression_gzip_level)},
    {"compression.lz4.level", "compression.lz4.level", "9", RANGE(1, 17),
     TOPIC(compression_lz4_level)},
    {"compression.type", "compression.type", "producer",
     ONE_OF("producer, uncompressed, gzip, snappy, lz4, zstd"), TOPIC(compression_type)},
    {"compression.zstd.level", "compression.zstd.level", "3", RANGE(-131072, 22),
     TOPIC(compression_zstd_level)},
    {"log.cleaner.delete.retention.ms", "delete.retention.ms", "86400000", LONG_FROM(0),
     TOPIC(delete_retention_ms)},
    {"log.segment.delete.delay.ms", "file.delete.delay.ms", "60000", LONG_FROM(0),
     .idle = "klamm keeps a deleted file for just as long as it is being read"},
    {"log.flush.interval.messages", "flush.messages", LONG_LARGEST, LONG_FROM(1),
     TOPIC(flush_messages)},
    {"log.flush.interval.ms", "flush.ms", LONG_LARGEST, LONG_FROM(0), TOPIC(flush_ms)},
    {NULL, "follower.replication.throttled.replicas", "", SETTING_REPLICAS},
    {"log.index.interval.bytes", "index.interval.bytes", "4096", INT_FROM(0),
     TOPIC(index_interval_bytes)},
    {NULL, "leader.replication.throttled.replicas", "", SETTING_REPLICAS},
    {"log.local.retention.bytes", "local.retention.bytes", "-2", LONG_FROM(-2), .idle = no_tiers},
    {"log.local.retention.ms", "local.retention.ms", "-2", LONG_FROM(-2), .idle = no_tiers},
    {"log.cleaner.max.compaction.lag.ms", "max.compaction.lag.ms", LONG_LARGEST, LONG_FROM(1),
     TOPIC(max_compaction_lag_ms)},
    {"message.max.bytes", "max.message.bytes", "1048588", INT_FROM(0), TOPIC(max_message_bytes)},
    {"log.message.timestamp.after.max.ms", "message.timestamp.after.max.ms", "3600000",
     LONG_FROM(0), TOPIC(message_timestamp_after_max_ms)},
    {"log.message.timestamp.before.max.ms", "message.timestamp.before.max.ms", LONG_LARGEST,
     LONG_FROM(0), TOPIC(message_timestamp_before_max_ms)},
    {"log.message.timestamp.type", "message.timestamp.type", "CreateTime",
     ONE_OF("CreateTime, LogAppendTime"), TOPIC(log_append_time)},
    {"log.cleaner.min.cleanable.ratio", "min.cleanable.dirty.ratio", "0.5", SETTING_RATIO,
     TOPIC(min_cleanable_dirty_ratio)},
    {"log.cleaner.min.compaction.lag.ms", "min.compaction.lag.ms", "0", LONG_FROM(0),
     TOPIC(min_compaction_lag_ms)},
    {"min.insync.replicas", "min.insync.replicas", "1", INT_FROM(1), TOPIC(min_insync_replicas)},
    {"log.preallocate", "preallocate", "false", BOOLEAN,
     .idle = "klamm does not preallocate segments"},
    {NULL, "remote.log.copy.disable", "false", BOOLEAN, .idle = no_tiers},
    {NULL, "remote.log.delete.on.disable", "false", BOOLEAN, .idle = no_tiers},
    {NULL, "remote.storage.enable", "false", BOOLEAN, .lack = no_tiers},
    {"log.retention.bytes", "retention.bytes", "-1", LONG_FROM(INT64_MIN), TOPIC(retention_bytes)},
    {"log.retention.ms", "retention.ms", "604800000", LONG_FROM(-1), .is_limit = true,
     TOPIC(retention_ms)},
    {"log.segment.bytes", "segment.bytes", "1073741824", INT_FROM(MIB), .is_segment_size = true,
     TOPIC(segment_bytes)},
    {"log.index.size.max.bytes", "segment.index.bytes", "10485760", INT_FROM(4),
     TOPIC(segment_index_bytes)},
    {"log.roll.jitter.ms", "segment.jitter.ms", "0", LONG_FROM(0), TOPIC(segment_jitter_ms)},
    {"log.roll.ms", "segment.ms", "604800000", LONG_FROM(1), TOPIC(segment_ms)},
    {"unclean.leader.election.enable", "unclean.leader.election.enable", "false", BOOLEAN,
     TOPIC(unclean_leader_election_enable)},

    /* klamm's own. The first comes before any segment size of the node's. */
    {"klamm.allow.small.segments", NULL, "false", BOOLEAN, NODE(klamm_allow_small_segments)},
    {"klamm.log.level", NULL, "info", ONE_OF("debug, info, warn, error"), NODE(klamm_log_level)},
    {"klamm.log.format", NULL, "text", ONE_OF("text, json"), NODE(klamm_log_format)},
    {"klamm.log.requests", NULL, "false", BOOLEAN, .is_dynamic = true, NODE(klamm_log_requests)},
    {"klamm.metrics.listener", NULL, "", SETTING_TEXT},
    {"klamm.disk.reserve.bytes", NULL, "67108864", LONG_FROM(0), NODE(klamm_disk_reserve_bytes)},
    {"klamm.open.files.max", NULL, "4096", RANGE(1, MIB), NODE(klamm_open_files_max)},
    {"klamm.scrub.bytes.per.second", NULL, "16777216", LONG_FROM(0),
     NODE(klamm_scrub_bytes_per_second)},
    {"klamm.scrub.interval.ms", NULL, "86400000", LONG_FROM(0), NODE(klamm_scrub_interval_ms)},

    /* The node's place in the cluster. */
    {"node.id", NULL, "1", INT_FROM(0), NODE(node_id)},
    {"process.roles", NULL, "broker,controller", ANY_OF("broker, controller")},
    {"broker.rack", NULL, NULL, SETTING_TEXT},
    {"log.dirs", NULL, "./klamm-data", LIST},
    {"cordoned.log.dirs", NULL, "", LIST, .is_dynamic = true},
    {"metadata.log.dir", NULL, NULL, SETTING_TEXT},
    {"listeners", NULL, NULL, LIST},
    {"advertised.listeners", NULL, NULL, LIST},
    {"controller.listener.names", NULL, "CONTROLLER", LIST},
    {"inter.broker.listener.name", NULL, NULL, SETTING_TEXT},
    {"listener.security.protocol.map", NULL, NULL, SETTING_TEXT},
    {"controller.quorum.voters", NULL, NULL, LIST},
    {"controller.quorum.bootstrap.servers", NULL, NULL, LIST},

    /* The quorum and its log. */
    {"controller.quorum.auto.join.enable", NULL, "false", BOOLEAN,
     NODE(controller_quorum_auto_join_enable)},
    {"controller.quorum.election.timeout.ms", NULL, "1000", INT_FROM(1),
     NODE(controller_quorum_election_timeout_ms)},
    {"controller.quorum.fetch.timeout.ms", NULL, "2000", INT_FROM(1),
     NODE(controller_quorum_fetch_timeout_ms)},
    {"controller.quorum.election.backoff.max.ms", NULL, "1000", INT_FROM(1),
     NODE(controller_quorum_election_backoff_max_ms)},
    {"controller.quorum.request.timeout.ms", NULL, "2000", INT_FROM(1),
     NODE(controller_quorum_request_timeout_ms)},
    {"controller.quorum.retry.backoff.ms", NULL, "20", INT_FROM(0),
     NODE(controller_quorum_retry_backoff_ms)},
    {"metadata.log.segment.bytes", NULL, "1073741824", INT_FROM(8 * MIB), .is_segment_size = true,
     NODE(metadata_log_segment_bytes)},
    {"metadata.log.segment.ms", NULL, "604800000", LONG_FROM(1), NODE(metadata_log_segment_ms)},
    {"metadata.log.max.record.bytes.between.snapshots", NULL, "20971520", LONG_FROM(1),
     NODE(metadata_log_max_record_bytes_between_snapshots)},
    {"metadata.log.max.snapshot.interval.ms", NULL, "3600000", LONG_FROM(0),
     NODE(metadata_log_max_snapshot_interval_ms)},
    {"metadata.max.retention.bytes", NULL, "104857600", LONG_FROM(-1),
     NODE(metadata_max_retention_bytes)},
    {"metadata.max.retention.ms", NULL, "604800000", LONG_FROM(-1),
     NODE(metadata_max_retention_ms)},
    {"metadata.max.idle.interval.ms", NULL, "500", INT_FROM(0),
     NODE(metadata_max_idle_interval_ms)},

    /* A broker's session. */
    {"broker.heartbeat.interval.ms", NULL, "2000", INT_FROM(1), NODE(broker_heartbeat_interval_ms)},
    {"broker.session.timeout.ms", NULL, "9000", INT_FROM(1), NODE(broker_session_timeout_ms)},
    {"initial.broker.registration.timeout.ms", NULL, "60000", INT_FROM(1),
     NODE(initial_broker_registration_timeout_ms)},
    {"controlled.shutdown.enable", NULL, "true", BOOLEAN, NODE(controlled_shutdown_enable)},

    /* New topics. */
    {"auto.create.topics.enable", NULL, "true", BOOLEAN, NODE(auto_create_topics_enable)},
    {"delete.topic.enable", NULL, "true", BOOLEAN, NODE(delete_topic_enable)},
    {"num.partitions", NULL, "1", INT_FROM(1), NODE(num_partitions)},
    {"default.replication.factor", NULL, "1", RANGE(1, INT16_MAX),
     NODE(default_replication_factor)},

    /* Leadership. */
    {"auto.leader.rebalance.enable", NULL, "true", BOOLEAN, NODE(auto_leader_rebalance_enable)},
    {"leader.imbalance.check.interval.seconds", NULL, "300", INT_FROM(1),
     .config_type = CONFIG_LONG, NODE(leader_imbalance_check_interval_seconds)},

    /* Replication. */
    {"replica.lag.time.max.ms", NULL, "30000", LONG_FROM(1), NODE(replica_lag_time_max_ms)},
    {"replica.fetch.wait.max.ms", NULL, "500", INT_FROM(0), NODE(replica_fetch_wait_max_ms)},
    {"replica.fetch.min.bytes", NULL, "1", INT_FROM(0), NODE(replica_fetch_min_bytes)},
    {"replica.fetch.max.bytes", NULL, "1048576", INT_FROM(0), NODE(replica_fetch_max_bytes)},
    {"replica.fetch.response.max.bytes", NULL, "10485760", INT_FROM(0),
     NODE(replica_fetch_response_max_bytes)},
    {"replica.fetch.backoff.ms", NULL, "1000", INT_FROM(0), NODE(replica_fetch_backoff_ms)},
    {"replica.socket.timeout.ms", NULL, "30000", INT_FROM(1), NODE(replica_socket_timeout_ms)},
    {"replica.high.watermark.checkpoint.interval.ms", NULL, "5000", LONG_FROM(1),
     NODE(replica_high_watermark_checkpoint_interval_ms)},
    {"leader.replication.throttled.rate", NULL, LONG_LARGEST, QUOTA,
     NODE(leader_replication_throttled_rate)},
    {"follower.replication.throttled.rate", NULL, LONG_LARGEST, QUOTA,
     NODE(follower_replication_throttled_rate)},
    {"replica.alter.log.dirs.io.max.bytes.per.second", NULL, LONG_LARGEST, QUOTA,
     NODE(replica_alter_log_dirs_io_max_bytes_per_second)},
    {"replica.selector.class", NULL, NULL, SETTING_TEXT},

    /* Requests. */
    {"request.timeout.ms", NULL, "30000", INT_FROM(1), NODE(request_timeout_ms)},
    {"socket.request.max.bytes", NULL, "104857600", INT_FROM(1), NODE(socket_request_max_bytes)},
    {"queued.max.request.bytes", NULL, "-1", LONG_FROM(-1), NODE(queued_max_request_bytes)},
    {"connections.max.idle.ms", NULL, "600000", LONG_FROM(-1), NODE(connections_max_idle_ms)},
    {"fetch.max.bytes", NULL, "57671680", INT_FROM(KIB), NODE(fetch_max_bytes)},
    {"max.incremental.fetch.session.cache.slots", NULL, "1000", INT_FROM(0),
     NODE(max_incremental_fetch_session_cache_slots)},
    {"max.request.partition.size.limit", NULL, "2000", INT_FROM(1),
     NODE(max_request_partition_size_limit)},
    {"num.io.threads", NULL, NULL, RANGE(1, 1024), NODE(num_io_threads)},
    {"num.network.threads", NULL, NULL, RANGE(1, 1024), NODE(num_network_threads)},

    /* Connections. */
    {"max.connections", NULL, INT_LARGEST, INT_FROM(0), PER_LISTENER, .is_dynamic = true,
     NODE(max_connections)},
    {"max.connection.creation.rate", NULL, INT_LARGEST, INT_FROM(0), PER_LISTENER,
     .is_dynamic = true, NODE(max_connection_creation_rate)},
    {"max.connections.per.ip", NULL, INT_LARGEST, INT_FROM(0), .is_dynamic = true,
     NODE(max_connections_per_ip)},
    {"max.connections.per.ip.overrides", NULL, "", SETTING_ADDRESS_COUNTS, .is_dynamic = true},
    {"klamm.queued.max.reply.bytes", NULL, "268435456", LONG_FROM(1),
     NODE(klamm_queued_max_reply_bytes)},

    /* Logs. */
    {"log.flush.offset.checkpoint.interval.ms", NULL, "60000", INT_FROM(1),
     NODE(log_flush_offset_checkpoint_interval_ms)},
    {"log.retention.check.interval.ms", NULL, "300000", LONG_FROM(1),
     NODE(log_retention_check_interval_ms)},
    {"log.cleaner.enable", NULL, "true", BOOLEAN, NODE(log_cleaner_enable)},
    {"log.cleaner.backoff.ms", NULL, "15000", LONG_FROM(0), .is_dynamic = true,
     NODE(log_cleaner_backoff_ms)},
    {"log.cleaner.dedupe.buffer.size", NULL, "134217728", LONG_FROM(64), .is_dynamic = true,
     NODE(log_cleaner_dedupe_buffer_size)},
    {"producer.id.expiration.ms", NULL, "86400000", INT_FROM(1), .is_dynamic = true,
     NODE(producer_id_expiration_ms)},
    {"producer.id.expiration.check.interval.ms", NULL, "600000", INT_FROM(1),
     NODE(producer_id_expiration_check_interval_ms)},

    /* Groups. */
    {"group.min.session.timeout.ms", NULL, "6000", INT_FROM(1), NODE(group_min_session_timeout_ms)},
    {"group.max.session.timeout.ms", NULL, "1800000", INT_FROM(1),
     NODE(group_max_session_timeout_ms)},
    {"group.initial.rebalance.delay.ms", NULL, "3000", INT_FROM(0),
     NODE(group_initial_rebalance_delay_ms)},
    {"group.max.size", NULL, INT_LARGEST, INT_FROM(1), NODE(group_max_size)},
    {"group.coordinator.rebalance.protocols", NULL, "classic,consumer,streams",
     ANY_OF("classic, consumer, share, streams"), NODE(group_coordinator_rebalance_protocols)},
    {"group.consumer.session.timeout.ms", NULL, "45000", INT_FROM(1),
     NODE(group_consumer_session_timeout_ms)},
    {"group.consumer.min.session.timeout.ms", NULL, "45000", INT_FROM(1),
     NODE(group_consumer_min_session_timeout_ms)},
    {"group.consumer.max.session.timeout.ms", NULL, "60000", INT_FROM(1),
     NODE(group_consumer_max_session_timeout_ms)},
    {"group.consumer.heartbeat.interval.ms", NULL, "5000", INT_FROM(1),
     NODE(group_consumer_heartbeat_interval_ms)},
    {"group.consumer.min.heartbeat.interval.ms", NULL, "5000", INT_FROM(1),
     NODE(group_consumer_min_heartbeat_interval_ms)},
    {"group.consumer.max.heartbeat.interval.ms", NULL, "15000", INT_FROM(1),
     NODE(group_consumer_max_heartbeat_interval_ms)},
    {"group.consumer.max.size", NULL, INT_LARGEST, INT_FROM(1), NODE(group_consumer_max_size)},
    {"group.consumer.assignors", NULL, "uniform,range", ANY_OF("uniform, range"),
     NODE(group_consumer_assignors)},
    {"group.consumer.migration.policy", NULL, "bidirectional",
     ONE_OF("disabled, upgrade, downgrade, bidirectional"), NODE(group_consumer_migration_policy)},
    {"offset.metadata.max.bytes", NULL, "4096", INT_FROM(1), NODE(offset_metadata_max_bytes)},
    {"offsets.commit.timeout.ms", NULL, "5000", INT_FROM(1), NODE(offsets_commit_timeout_ms)},
    {"offsets.load.buffer.size", NULL, "5242880", INT_FROM(1), NODE(offsets_load_buffer_size)},
    {"offsets.retention.minutes", NULL, "10080", INT_FROM(1), NODE(offsets_retention_minutes)},
    {"offsets.retention.check.interval.ms", NULL, "600000", LONG_FROM(1),
     NODE(offsets_retention_check_interval_ms)},
    {"offsets.topic.num.partitions", NULL, "50", INT_FROM(1), NODE(offsets_topic_num_partitions)},
    {"offsets.topic.replication.factor", NULL, NULL, RANGE(1, INT16_MAX),
     .config_type = CONFIG_SHORT, NODE(offsets_topic_replication_factor)},
    {"offsets.topic.segment.bytes", NULL, "104857600", INT_FROM(MIB), .is_segment_size = true,
     NODE(offsets_topic_segment_bytes)},

    /* Of transactions. */
    {"transaction.max.timeout.ms", NULL, "900000", INT_FROM(1), NODE(transaction_max_timeout_ms)},
    {"transactional.id.expiration.ms", NULL, "604800000", INT_FROM(1),
     NODE(transactional_id_expiration_ms)},
    {"transaction.remove.expired.transaction.cleanup.interval.ms", NULL, "3600000", INT_FROM(1),
     NODE(transaction_remove_expired_transaction_cleanup_interval_ms)},
    {"transaction.state.log.load.buffer.size", NULL, "5242880", INT_FROM(1),
     NODE(transaction_state_log_load_buffer_size)},
    {"transaction.state.log.min.isr", NULL, "2", INT_FROM(1), NODE(transaction_state_log_min_isr)},
    {"transaction.state.log.num.partitions", NULL, "50", INT_FROM(1),
     NODE(transaction_state_log_num_partitions)},
    {"transaction.state.log.replication.factor", NULL, NULL, RANGE(1, INT16_MAX),
     .config_type = CONFIG_SHORT, NODE(transaction_state_log_replication_factor)},
    {"transaction.state.log.segment.bytes", NULL, "104857600", INT_FROM(MIB),
     .is_segment_size = true, NODE(transaction_state_log_segment_bytes)},

    /* Security. */
    {"authorizer.class.name", NULL, "", SETTING_TEXT},
    {"super.users", NULL, NULL, SETTING_TEXT},
    {"allow.everyone.if.no.acl.found", NULL, "false", BOOLEAN,
     NODE(allow_everyone_if_no_acl_found)},
    {"principal.builder.class", NULL, DEFAULT_BUILDER, ONE_OF(DEFAULT_BUILDER),
     .config_type = CONFIG_CLASS, .lack = "klamm cannot load Java classes"},
    {"security.inter.broker.protocol", NULL, "PLAINTEXT",
     ONE_OF("PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL")},
    {"sasl.enabled.mechanisms", NULL, "GSSAPI", LIST, PER_LISTENER},
    {"sasl.mechanism.inter.broker.protocol", NULL, "GSSAPI", SETTING_TEXT, PER_LISTENER},
    {"sasl.mechanism.controller.protocol", NULL, "GSSAPI", SETTING_TEXT, PER_LISTENER},
    {"sasl.jaas.config", NULL, NULL, SETTING_TEXT, SECRET, .scope = SCOPE_MECHANISM},
    {"sasl.server.max.receive.size", NULL, "524288", INT_FROM(1), PER_LISTENER},
    {"connections.max.reauth.ms", NULL, "0", LONG_FROM(0), .scope = SCOPE_MECHANISM},
    {"connection.failed.authentication.delay.ms", NULL, "100", INT_FROM(0), PER_LISTENER},
    {"ssl.keystore.location", NULL, NULL, STORE()},
    {"ssl.keystore.password", NULL, NULL, STORE(SECRET)},
    {"ssl.key.password", NULL, NULL, STORE(SECRET)},
    {"ssl.keystore.key", NULL, NULL, STORE(SECRET)},
    {"ssl.keystore.certificate.chain", NULL, NULL, STORE(SECRET)},
    {"ssl.keystore.type", NULL, "JKS", STORE_TYPE},
    {"ssl.truststore.location", NULL, NULL, STORE()},
    {"ssl.truststore.password", NULL, NULL, STORE(SECRET)},
    {"ssl.truststore.certificates", NULL, NULL, STORE(SECRET)},
    {"ssl.truststore.type", NULL, "JKS", STORE_TYPE},
    {"ssl.client.auth", NULL, "none", ONE_OF("none, requested, required"), PER_LISTENER},
    {"ssl.principal.mapping.rules", NULL, "DEFAULT", SETTING_TEXT, PER_LISTENER},
    {"ssl.endpoint.identification.algorithm", NULL, "https", SETTING_TEXT, PER_LISTENER},
    {"ssl.enabled.protocols", NULL, "TLSv1.2,TLSv1.3", ANY_OF("TLSv1.2, TLSv1.3"), PER_LISTENER},
    {"ssl.protocol", NULL, "TLSv1.3", ONE_OF("TLSv1.2, TLSv1.3, TLS"), PER_LISTENER},
    {"ssl.cipher.suites", NULL, "", LIST, PER_LISTENER},
    {"klamm.ssl.reload.interval.ms", NULL, "10000", INT_FROM(0)},

    /* Quotas. */
    {"quota.window.num", NULL, "11", RANGE(1, MIB), NODE(quota_window_num)},
    {"quota.window.size.seconds", NULL, "1", INT_FROM(1), NODE(quota_window_size_seconds)},
    {"controller.quota.window.num", NULL, "11", RANGE(1, MIB), NODE(controller_quota_window_num)},
    {"controller.quota.window.size.seconds", NULL, "1", INT_FROM(1),
     NODE(controller_quota_window_size_seconds)},

    /* Held to their defaults. */
    {"remote.log.storage.system.enable", NULL, "false", BOOLEAN, .lack = no_tiers},

    /* Synonyms, the stronger first. */
    {"broker.id", NULL, NULL, INT_FROM(0), .synonym_of = "node.id"},
    {"log.dir", NULL, NULL, LIST, .synonym_of = "log.dirs"},
    {"log.flush.scheduler.interval.ms", NULL, NULL, LONG_FROM(0),
     .synonym_of = "log.flush.interval.ms"},
    {"log.retention.minutes", NULL, NULL, INT_FROM(-1), .synonym_of = "log.retention.ms",
     .scale = MINUTE_MS},
    {"log.retention.hours", NULL, NULL, INT_FROM(-1), .synonym_of = "log.retention.ms",
     .scale = HOUR_MS},
    {"log.roll.hours", NULL, NULL, INT_FROM(1), .synonym_of = "log.roll.ms", .scale = HOUR_MS},
    {"log.roll.jitter.hours", NULL, NULL, INT_FROM(0), .synonym_of = "log.roll.jitter.ms",
     .scale = HOUR_MS},
};

const size_t setting_count = COUNT_OF(settings);
