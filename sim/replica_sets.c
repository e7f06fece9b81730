#include "sim/replica_sets.h"

#include <stdlib.h>

#include "config/dynamic.h"
#include "metadata/image.h"
#include "sim/directories.h"
#include "sim/electable.h"
#include "sim/inspector.h"
#include "sim/promises.h"
#include "sim/removals.h"
#include "sim/run.h"

enum { SYNCING_GRACE_MS = 1000 };

static void replica_set_excuse(struct run *run, struct replica_set *set) {
    if (run->scenario->has_no_budget) return;
    if (set->partition->trusted_from != UINT32_MAX)
        TRACE(run, "budget", "%s is beyond the budget", set->partition->name);
    set->partition->excused = true;
    set->partition->trusted_from = UINT32_MAX;
}

static bool topic_may_shrink(const struct run *run, int topic) {
    const struct topic_config *config = &run->topic_configs[topic];
    if (scenario_count_clients(run->scenario, CLIENT_DELETER, topic) > 0) return true;
    return (config->cleanup_policy & CLEANUP_DELETE) != 0 &&
           (config->retention_bytes >= 0 ||
            (config->retention_ms >= 0 && config->retention_ms < SCENARIO_TIME_MAX_MS));
}

void replica_sets_init(struct run *run) {
    struct replica_set *set = run->replica_sets;
    for (size_t i = 0; i < run->scenario->topics.count; i++) {
        const struct topic_shape *topic = &run->scenario->topics.items[i];
        const struct topic_config *config = &run->topic_configs[i];
        run->topics[i] = set;
        for (int32_t index = 0; index < topic->partition_count; index++, set++) {
            set->partition = model_add_partition(&run->model, topic->name.text, index);
            set->partition->config = config;
            set->partition->is_compacted = (config->cleanup_policy & CLEANUP_COMPACT) != 0;
            set->partition->may_shrink = topic_may_shrink(run, (int)i);
            set->is_internal = scenario_is_internal(run->scenario, (int)i);
            set->partition->has_transactions =
                scenario_count_transactional(run->scenario, (int)i) > 0;
            set->partition->serves_transactions =
                set->is_internal || set->partition->has_transactions ||
                scenario_count_clients(run->scenario, CLIENT_PIPELINE, (int)i) > 0;
            bool is_written =
                set->is_internal || scenario_count_producers(run->scenario, (int)i) > 0;
            set->budget.unlimited = config->flush_messages == 1 || !is_written;
            set->budget.min_insync_replicas = config->min_insync_replicas;
            set->allows_loss = config->unclean_leader_election_enable;
            set->settled_end = NO_OFFSET;
            if (set->allows_loss) replica_set_excuse(run, set);
        }
    }
}

/* NULL for a topic that the scenario does not declare. */
static struct replica_set *replica_set_of(struct run *run, const struct replica_view *view) {
    for (size_t i = 0; i < run->scenario->topics.count; i++) {
        const struct topic_shape *topic = &run->scenario->topics.items[i];
        if (view->partition < topic->partition_count && strcmp(view->topic, topic->name.text) == 0)
            return &run->topics[i][view->partition];
    }
    return NULL;
}

static const struct image_partition *
replica_set_in(const struct replica_set *set, const struct image *image, struct uuid *topic_id) {
    const struct image_topic *topic =
        image_topic_by_name(image, bytes_of_string(set->partition->topic));
    if (topic == NULL) return NULL;
    *topic_id = topic->id;
    return image_partition(topic, set->partition->index);
}

static host_set hosts_of(const struct int32_array *ids) {
    host_set hosts = 0;
    FOR_EACH (id, *ids)
        if (*id >= 1 && *id <= NODES_MAX) hosts |= host_bit(*id);
    return hosts;
}

void replica_check_start(struct run *run, const struct replica_set *set, int32_t id,
                         int64_t start_offset, const char *role) {
    const struct model_partition *partition = set->partition;
    if (partition->excused || start_offset >= partition->deleted_end) return;
    verdict_fail(run->verdict, "deleted-returned",
                 "%s was deleted below offset %" PRId64 ", but starts at %" PRId64
                 " on node %d, which is %s",
                 partition->name, partition->deleted_end, start_offset, id, role);
}

static void replica_check_whole(struct run *run, const struct replica_set *set, int32_t id,
                                const struct replica_view *view, const char *role) {
    replica_check_start(run, set, id, view->start_offset, role);
    electable_check_end(run, set, id, view, role);
}

void replica_sets_on_leader(struct run *run, struct member *member,
                            const struct replica_view *view) {
    struct replica_set *set = replica_set_of(run, view);
    if (set == NULL || (set->leader != 0 && view->leader_epoch <= set->leader_epoch)) return;
    replica_check_whole(run, set, member->id, view, "its new leader");
    electable_check_epochs(run, set, member, view->end_offset);

    uint64_t *metrics = run->outcome->metrics;
    if (set->leader != 0 && !run->faults.over) {
        metrics[METRIC_ELECTIONS]++;
        if (set->leader != member->id && set->partition->writes_in_flight > 0)
            metrics[METRIC_LEADER_CHANGES_IN_FLIGHT]++;
    }
    set->leader = member->id;
    set->leader_epoch = view->leader_epoch;
}

/* The internal topics sync once a topic that asks for it exists. The brokers get a moment in which
 * to hear of it, and to sync what they had written before. */
static void replica_sets_note_syncing(struct run *run, struct replica_set *synced) {
    int64_t now_ms = world_now_ms(run->world);
    for (int32_t id = 1; id <= run->node_count; id++)
        if (run->members[id].state != MEMBER_READY) synced->serving_since_ms = 0;
    if (synced->serving_since_ms == 0) synced->serving_since_ms = now_ms;
    if (now_ms - synced->serving_since_ms < SYNCING_GRACE_MS) return;
    for (size_t i = 0; i < run->model.partition_count; i++)
        run->replica_sets[i].budget.unlimited |= run->replica_sets[i].is_internal;
}

void replica_sets_on_watermark(struct run *run, const struct member *member,
                               const struct replica_view *view) {
    struct replica_set *set = replica_set_of(run, view);
    if (set == NULL) return;
    if (!view->is_leader) electable_check_epochs(run, set, member, view->high_watermark);
    set->commit_count += view->is_leader;
    if (!view->is_leader || view->high_watermark <= set->partition->committed_end) return;
    removals_on_commit(&run->model, set->partition, view->high_watermark);
    set->partition->committed_end = view->high_watermark;
    electable_on_commit(run, set, member);
    if (set->partition->config->flush_messages == 1 && !set->is_internal)
        replica_sets_note_syncing(run, set);
}

static void replica_set_note_recovery(struct run *run, struct replica_set *set, host_set hosts) {
    struct damage *damage = &set->budget.damage;
    if ((damage->unclean & hosts) == 0) return;
    damage->unclean &= ~hosts;
    damage->lossy &= ~hosts;
    damage->wiped &= ~hosts;
    if (damage->unclean == 0 && set->partition->trusted_from == UINT32_MAX && !set->allows_loss)
        set->partition->trusted_from = (uint32_t)run->model.batches.count + 1;
}

static bool replica_set_sets_flush(const struct replica_set *set, const struct image *image) {
    const struct image_topic *topic =
        image_topic_by_name(image, bytes_of_string(set->partition->topic));
    return topic != NULL &&
           override_find(&topic->overrides, bytes_of_string("flush.messages")).data != NULL;
}

/* An internal topic that is younger than a synced one gets no grace: metadata is applied in order,
 * so no broker has its log without knowing that it must sync. */
static bool replica_set_is_born_synced(const struct run *run, const struct replica_set *set,
                                       const struct image *image) {
    if (!set->is_internal || replica_set_sets_flush(set, image)) return false;
    for (size_t i = 0; i < run->model.partition_count; i++) {
        const struct replica_set *other = &run->replica_sets[i];
        if (other->partition->config->flush_messages == 1 && replica_set_sets_flush(other, image))
            return true;
    }
    return false;
}

/* A broker that has died, and has yet to be missed, can be in a new partition's ISR. */
static void replica_set_begin(const struct run *run, struct replica_set *set,
                              const struct image *image, host_set replicas) {
    set->budget.unlimited |= replica_set_is_born_synced(run, set, image);
    for (int32_t id = 1; id <= run->node_count; id++)
        if (run->members[id].has_died && (replicas & host_bit(id)))
            set->budget.damage.unclean |= host_bit(id);
}

/* A replica that has been moved away counts against the budget no more. */
static void replica_set_follow_moves(struct run *run, struct replica_set *set, host_set replicas) {
    replica_set_note_recovery(run, set, set->budget.replicas & ~replicas);
    set->budget.replicas = replicas;
}

/* No leader can know of an ISR that is newer than this one, so each still waits for all of it. */
void replica_sets_on_newest_image(struct run *run, const struct image *image) {
    for (size_t i = 0; i < run->model.partition_count; i++) {
        struct replica_set *set = &run->replica_sets[i];
        struct uuid topic_id;
        const struct image_partition *partition = replica_set_in(set, image, &topic_id);
        if (partition == NULL && set->leader != 0) promises_forget(set);
        if (partition != NULL && set->budget.replicas == 0)
            replica_set_begin(run, set, image, hosts_of(&partition->replicas));
        if (partition != NULL) replica_set_follow_moves(run, set, hosts_of(&partition->replicas));
        host_set isr = partition != NULL ? hosts_of(&partition->isr) : 0;
        host_set elr = partition != NULL ? hosts_of(&partition->elr) : 0;
        electable_on_state(run, set, image, isr);
        if (partition != NULL) set->topic_id = topic_id;
        set->isr = isr;
        set->elr = elr;
        for (int32_t id = 1; id <= run->node_count; id++) {
            const struct member *member = &run->members[id];
            struct replica_view view;
            if (((isr | elr) & host_bit(id)) && member->state == MEMBER_READY &&
                node_view_replica(member->node, topic_id, set->partition->index, &view))
                replica_check_whole(run, set, id, &view,
                                    isr & host_bit(id) ? "in the ISR" : "in the ELR");
        }
    }
}

static void replica_sets_spend(struct run *run, struct damage damage) {
    for (size_t i = 0; i < run->model.partition_count; i++) {
        struct replica_set *set = &run->replica_sets[i];
        if (!budget_covers(&set->budget, damage)) replica_set_excuse(run, set);
        set->budget.damage.unclean |= damage.unclean & set->budget.replicas;
        set->budget.damage.lossy |= damage.lossy & set->budget.replicas;
        set->budget.damage.wiped |= damage.wiped & set->budget.replicas;
    }
}

void replica_sets_note_losses(struct run *run, struct member *member) {
    if (disk_losses(member->host) == member->losses_seen) return;
    member->losses_seen = disk_losses(member->host);
    replica_sets_spend(run, (struct damage){host_bit(member->id), host_bit(member->id)});
}

void replica_sets_on_wipe(struct run *run, const struct member *member) {
    host_set self = host_bit(member->id);
    replica_sets_spend(run, (struct damage){self, self, self});
}

/* However the node stops from now on, that will count as unclean. */
void replica_sets_on_directory_failure(struct run *run, struct member *member) {
    replica_sets_spend(run, (struct damage){.unclean = host_bit(member->id)});
    replica_sets_note_losses(run, member);
}

void replica_sets_on_stop(struct run *run, struct member *member, bool clean) {
    member->has_died |= !clean;
    if (!clean) replica_sets_spend(run, (struct damage){.unclean = host_bit(member->id)});
    replica_sets_note_losses(run, member);
    txn_model_on_broker_end(&run->transactions, member->id);
}

/* A node that is ready has seen its own registration, and so any removal that came with it. */
void replica_sets_note_catch_up(struct run *run, const struct member *member) {
    if (member->state != MEMBER_READY || member->disk_failed) return;
    host_set self = host_bit(member->id);
    for (size_t i = 0; i < run->model.partition_count; i++) {
        struct replica_set *set = &run->replica_sets[i];
        if ((set->budget.damage.unclean & self) == 0) continue;
        struct uuid topic_id;
        const struct image_partition *partition =
            replica_set_in(set, node_image(member->node), &topic_id);
        if (partition != NULL && (hosts_of(&partition->isr) & self) != 0)
            replica_set_note_recovery(run, set, self);
    }
}

bool replica_sets_can_afford(const struct run *run, struct damage damage) {
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (!run->replica_sets[i].allows_loss &&
            !budget_covers(&run->replica_sets[i].budget, damage))
            return false;
    return true;
}

static void replica_set_settle(struct run *run, struct replica_set *set, struct verdict *verdict) {
    const char *name = set->partition->name;
    struct uuid topic_id;
    const struct image_partition *partition =
        set->leader != 0
            ? replica_set_in(set, node_image(run->members[set->leader].node), &topic_id)
            : NULL;
    struct replica_view leader, follower;
    if (partition == NULL ||
        !node_view_replica(run->members[set->leader].node, topic_id, set->partition->index,
                           &leader) ||
        !leader.is_leader) {
        verdict_fail(verdict, "no-progress", "%s has no leader", name);
        return;
    }
    for (int32_t id = 1; id <= run->node_count; id++) {
        if ((set->budget.replicas & host_bit(id)) == 0) continue;
        if ((hosts_of(&partition->isr) & host_bit(id)) == 0)
            verdict_fail(verdict, "no-progress", "node %d is not in the ISR of %s", id, name);
        if (!node_view_replica(run->members[id].node, topic_id, set->partition->index, &follower) ||
            follower.leader_epoch != leader.leader_epoch ||
            follower.end_offset != leader.high_watermark)
            verdict_fail(verdict, "no-progress",
                         "%s on node %d does not end at its leader's watermark, %" PRId64, name, id,
                         leader.high_watermark);
        else if (follower.last_stable_offset != follower.high_watermark &&
                 !txn_model_is_excused(&run->transactions))
            verdict_fail(verdict, "hanging-transaction",
                         "%s on node %d is stable only below offset %" PRId64 ", of %" PRId64, name,
                         id, follower.last_stable_offset, follower.high_watermark);
        if ((set->overdue & host_bit(id)) && !set->partition->excused)
            verdict_fail(verdict, "removed-late",
                         "%s on node %d has a tombstone that is past its delete horizon", name, id);
    }
    set->settled_end = leader.high_watermark;
}

void replica_sets_find_unsettled(struct run *run, struct verdict *verdict) {
    for (size_t i = 0; i < run->model.partition_count && !verdict_is_bad(verdict); i++)
        replica_set_settle(run, &run->replica_sets[i], verdict);
}

/* Their names sort by offset. */
bool replica_read(struct host *host, const char *partition, struct writer *log) {
    bool is_whole = replica_count_copies(host, partition) <= 1;
    struct path directory =
        path_format("%s/%s", replica_directory(host, partition).text, partition);
    struct io_listing *listing = disk_list(host, directory.text);
    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        const char *name = listing->entries[i].name, *suffix = strrchr(name, '.');
        is_whole &= suffix == NULL || strcmp(suffix, ".swap") != 0;
        if (suffix == NULL || strcmp(suffix, ".log") != 0) continue;
        write_bytes(log, disk_read(host, path_format("%s/%s", directory.text, name).text));
    }
    free(listing);
    return is_whole;
}

/* Cuts off what lies above the settled end: a write under acks=0 may have been on its way. */
static void replica_trim(struct run *run, const struct replica_set *set, int32_t id,
                         struct writer *log) {
    struct bytes rest = writer_bytes(log);
    int64_t end = 0;
    for (struct batch batch; end < set->settled_end && batch_next(&rest, &batch) == STATUS_OK;)
        end = batch.last_offset + 1;
    log->size -= rest.size;
    if (!model_keeps_all(set->partition)) {
        inspector_audit(run, set, id, writer_bytes(log));
        return;
    }
    if (end != set->settled_end)
        verdict_fail(run->verdict, "replicas-differ",
                     "%s ended at offset %" PRId64
                     " before the clean stop, but node %d has %" PRId64 " on disk",
                     set->partition->name, set->settled_end, id, end);
}

static int64_t first_difference(struct bytes a, struct bytes b) {
    int64_t end = 0;
    struct batch ours, theirs;
    while (batch_next(&a, &ours) == STATUS_OK && batch_next(&b, &theirs) == STATUS_OK &&
           bytes_equal(ours.bytes, theirs.bytes))
        end = ours.last_offset + 1;
    return end;
}

static void replica_set_audit_others(struct run *run, const struct replica_set *set) {
    for (int32_t id = 1; id <= run->node_count; id++) {
        if (set->budget.replicas & host_bit(id)) continue;
        if (replica_count_copies(run->members[id].host, set->partition->name) > 0)
            verdict_fail(run->verdict, "left-behind",
                         "node %d is no replica of %s, but has its files", id,
                         set->partition->name);
    }
}

static void replica_set_audit(struct run *run, const struct replica_set *set) {
    struct writer leader = {.env = &run->heap.env}, follower = {.env = &run->heap.env};
    replica_read(run->members[set->leader].host, set->partition->name, &leader);
    replica_trim(run, set, set->leader, &leader);
    for (int32_t id = 1; id <= run->node_count; id++) {
        if (id == set->leader || (set->budget.replicas & host_bit(id)) == 0) continue;
        follower.size = 0;
        replica_read(run->members[id].host, set->partition->name, &follower);
        replica_trim(run, set, id, &follower);
        int64_t agreed_end = first_difference(writer_bytes(&leader), writer_bytes(&follower));
        if (agreed_end < set->settled_end && model_keeps_all(set->partition))
            verdict_fail(run->verdict, "replicas-differ",
                         "%s differs between nodes %d and %d from offset %" PRId64 " on",
                         set->partition->name, set->leader, id, agreed_end);
    }
    replica_set_audit_others(run, set);
    model_audit(&run->model, set->partition, writer_bytes(&leader));
    world_mix(run->world, writer_bytes(&leader));
    writer_free(&leader);
    writer_free(&follower);
}

void replica_sets_audit(struct run *run) {
    for (int32_t id = 1; id <= run->node_count; id++) directories_audit(&run->members[id]);
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (!run->replica_sets[i].is_internal) replica_set_audit(run, &run->replica_sets[i]);
}
