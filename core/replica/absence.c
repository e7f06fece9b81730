#include "replica/absence.h"

#include "base/probe.h"

void absence_on_fetch(struct partition *partition, int64_t offset) {
    const struct replicas *replicas = partition->replicas;
    if (offset < partition->log->high_watermark)
        partition->log->keeps_tombstones_until_ms =
            saturating_add(env_now_ms(replicas->env), replicas->config->replica_lag_time_max_ms);
}

/* Whether all of the log has come from this leader, which has been keeping its tombstones since. */
static bool copy_goes_on(struct partition *partition, int64_t high_watermark) {
    const struct replicas *replicas = partition->replicas;
    const struct log *log = partition->log;
    struct fresh_copy *copy = &partition->fresh_copy;
    int64_t now_ms = env_now_ms(replicas->env);
    bool goes_on = log->start_offset >= log->assigned_end ||
                   (copy->leader_epoch == partition->leader_epoch && now_ms < copy->deadline_ms &&
                    log->assigned_end < copy->high_watermark);
    *copy = (struct fresh_copy){partition->leader_epoch,
                                now_ms + replicas->config->replica_lag_time_max_ms / 2,
                                goes_on ? high_watermark : 0};
    return goes_on;
}

static bool batches_lack_records(struct bytes batches, int64_t offset) {
    for (struct batch batch; batch_next(&batches, &batch) == STATUS_OK;
         offset = batch.last_offset + 1)
        if (batch.base_offset > offset ||
            batch.record_count <= batch.last_offset - batch.base_offset)
            return batch_crc_matches(&batch); /* A damaged one is refused, and fetched again. */
    return false;
}

/* What we lack was appended after what we have. Half the retention is left for clocks that differ.
 */
static bool tombstones_may_have_expired(const struct log *log, int64_t now_ms) {
    int64_t appended_ms = log_recent_timestamp(log);
    if (appended_ms < 0) return true;
    appended_ms = saturating_add(appended_ms, -log->config.message_timestamp_after_max_ms);
    return saturating_add(appended_ms, log->config.delete_retention_ms / 2) <= now_ms;
}

bool absence_is_outrun(struct partition *partition, const struct fetch_response_partition *answer) {
    struct env *env = partition->replicas->env;
    const struct log *log = partition->log;
    if ((log->config.cleanup_policy & CLEANUP_COMPACT) == 0 ||
        copy_goes_on(partition, answer->high_watermark) ||
        !batches_lack_records(answer->records.bytes, log->assigned_end) ||
        !tombstones_may_have_expired(log, env_wall_ms(env)))
        return false;
    PROBE(env, "follower-outrun-by-compaction");
    return !BUG(env, "compaction-outruns-replica");
}
