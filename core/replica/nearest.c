#include "replica/nearest.h"

#include "replica/isr.h"

static bool is_in_rack(const struct image_broker *broker, struct bytes rack, const char *listener) {
    return image_broker_endpoint(broker, listener) != NULL && !broker->fenced &&
           broker->rack != NULL && bytes_equal_string(rack, broker->rack);
}

int32_t nearest_replica(const struct partition *partition, struct bytes rack, const char *listener,
                        int64_t offset) {
    const struct replicas *replicas = partition->replicas;
    if (!replicas->config->selects_replica_by_rack || rack.size == 0) return -1;
    const struct member *best = NULL;
    FOR_EACH (member, partition->members) {
        if (!member->in_isr ||
            !is_in_rack(image_broker(replicas->image, member->id), rack, listener))
            continue;
        if (member->id == replicas->config->node_id) return -1;
        /* Each replica applies retention by itself, so a follower may start above its leader. */
        if (offset < member->start_offset || offset > member->end_offset) continue;
        if (best == NULL || member->end_offset > best->end_offset) best = member;
    }
    return best != NULL ? best->id : -1;
}

bool nearest_owes_watermark(const struct partition *partition, int32_t follower_id) {
    if (!partition->replicas->config->selects_replica_by_rack) return false;
    const struct member *member = isr_member(partition, follower_id);
    return member != NULL && member->in_isr &&
           member->told_watermark < partition->log->high_watermark;
}
