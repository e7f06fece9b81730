#include "sim/serve_checks.h"

#include "metadata/image.h"
#include "sim/cluster_view.h"
#include "sim/promises.h"
#include "sim/run.h"

enum { SETTLE_CHECK_MS = 250 };

void serve_checks_init(struct run *run) {
    for (size_t i = 0; i < run->model.partition_count; i++) {
        struct replica_set *set = &run->replica_sets[i];
        set->budget.unlimited =
            run->scenario->has_no_budget || set->partition->config->flush_messages == 1;
        set->partition->is_compacted = false; /* The model would remember every offset. */
    }
}

void serve_checks_follow_settings(struct run *run) {
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct member *member = &run->members[id];
        const struct image *image = member_image(member);
        for (size_t i = 0; image != NULL && i < run->scenario->topics.count; i++) {
            struct bytes name = bytes_of_string(run->scenario->topics.items[i].name.text);
            const struct image_topic *topic = image_topic_by_name(image, name);
            if (topic == NULL) continue;
            struct topic_config config = image_topic_config(image, topic, member->config);
            promises_weaken(run, (int)i, &config);
        }
    }
}

struct served_partition {
    const struct image_topic *topic;
    int32_t index;
    const struct image_partition *state;
    char name[300];
};

static bool replica_view_of(const struct run *run, const struct served_partition *partition,
                            int32_t id, struct replica_view *view) {
    return id >= 1 && id <= run->node_count &&
           node_view_replica(run->members[id].node, partition->topic->id, partition->index, view);
}

static void partition_find_unsettled(struct run *run, const struct served_partition *partition,
                                     struct verdict *verdict) {
    struct replica_view leader, follower;
    if (!replica_view_of(run, partition, partition->state->leader, &leader) || !leader.is_leader) {
        verdict_fail(verdict, "no-progress", "%s has no leader", partition->name);
        return;
    }
    if (partition->state->isr.count < partition->state->replicas.count)
        verdict_fail(verdict, "no-progress", "%s has a replica out of sync", partition->name);
    FOR_EACH (id, partition->state->replicas)
        if (!replica_view_of(run, partition, *id, &follower) ||
            follower.end_offset != leader.high_watermark)
            verdict_fail(verdict, "no-progress", "%s on node %d does not end at its watermark",
                         partition->name, *id);
}

/* Retention takes each replica's start in its own time. -1 if they agree from the later one on. */
static int64_t logs_differ_at(struct bytes ours, struct bytes theirs) {
    struct batch a, b;
    bool has_a = batch_next(&ours, &a) == STATUS_OK, has_b = batch_next(&theirs, &b) == STATUS_OK;
    while (has_a && has_b && a.last_offset < b.base_offset)
        has_a = batch_next(&ours, &a) == STATUS_OK;
    while (has_a && has_b && b.last_offset < a.base_offset)
        has_b = batch_next(&theirs, &b) == STATUS_OK;
    while (has_a && has_b) {
        if (!bytes_equal(a.bytes, b.bytes)) return MIN(a.base_offset, b.base_offset);
        has_a = batch_next(&ours, &a) == STATUS_OK;
        has_b = batch_next(&theirs, &b) == STATUS_OK;
    }
    return -1;
}

static void partition_compare(struct run *run, const struct served_partition *partition,
                              struct verdict *verdict) {
    const struct member *leader = &run->members[partition->state->leader];
    struct topic_config config =
        image_topic_config(member_image(&run->members[1]), partition->topic, leader->config);
    if (config.cleanup_policy & CLEANUP_COMPACT) return; /* Each replica cleans for itself. */
    struct writer ours = {.env = &run->heap.env}, theirs = {.env = &run->heap.env};
    replica_read(leader->host, partition->name, &ours);
    FOR_EACH (id, partition->state->replicas) {
        theirs.size = 0;
        if (*id != leader->id) replica_read(run->members[*id].host, partition->name, &theirs);
        int64_t offset = logs_differ_at(writer_bytes(&ours), writer_bytes(&theirs));
        if (offset >= 0)
            verdict_fail(verdict, "replicas-differ",
                         "%s differs between nodes %d and %d from offset %" PRId64 " on",
                         partition->name, leader->id, *id, offset);
    }
    writer_free(&ours);
    writer_free(&theirs);
}

/* With all nodes ready. */
static void partitions_check(struct run *run, struct verdict *verdict,
                             void (*check)(struct run *, const struct served_partition *,
                                           struct verdict *)) {
    MAP_FOR_EACH (struct image_topic, topic, &member_image(&run->members[1])->topics) {
        for (size_t i = 0; i < topic->partitions.count; i++) {
            struct served_partition partition = {topic, (int32_t)i, &topic->partitions.items[i]};
            snprintf(partition.name, sizeof partition.name, "%s-%zu", topic->name, i);
            check(run, &partition, verdict);
        }
    }
}

void serve_checks_finish(struct run *run) {
    if (verdict_is_bad(run->verdict)) return;
    run->healed = true;
    faults_heal(run);
    int64_t deadline_ms = world_now_ms(run->world) + run->scenario->recovery_ms;
    struct verdict unsettled;
    do {
        world_run_until(run->world, world_now_ms(run->world) + SETTLE_CHECK_MS);
        unsettled = (struct verdict){0};
        if (cluster_is_ready(run)) {
            partitions_check(run, &unsettled, partition_find_unsettled);
        } else {
            verdict_fail(&unsettled, "no-progress", "a node has not become ready");
        }
    } while (verdict_is_bad(&unsettled) && world_now_ms(run->world) < deadline_ms);

    if (verdict_is_bad(&unsettled))
        verdict_fail(run->verdict, unsettled.name, "%" PRId64 " ms after the faults ended, %s",
                     run->scenario->recovery_ms, unsettled.text);
    if (!verdict_is_bad(run->verdict)) partitions_check(run, run->verdict, partition_compare);
}
