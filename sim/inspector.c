#include "sim/inspector.h"

#include "log/lines.h"
#include "metadata/image.h"
#include "sim/directories.h"
#include "sim/markers.h"
#include "sim/removals.h"
#include "sim/run.h"

enum { INSPECTION_INTERVAL_MS = 1000 };

static bool member_view(const struct member *member, const struct model_partition *partition,
                        struct replica_view *view) {
    if (member->state != MEMBER_READY) return false;
    const struct image_topic *topic =
        image_topic_by_name(node_image(member->node), bytes_of_string(partition->topic));
    return topic != NULL && node_view_replica(member->node, topic->id, partition->index, view);
}

int64_t inspector_saved_offset(struct host *host, const char *file,
                               const struct model_partition *partition) {
    struct lines lines = {
        .rest = disk_read(
            host, path_format("%s/%s", replica_directory(host, partition->name).text, file).text)};
    for (int64_t left = lines_checkpoint_count(&lines); left > 0; left--) {
        struct bytes topic = lines_word(&lines, ' ');
        int64_t index = lines_number(&lines, ' ', INT32_MAX);
        int64_t offset = lines_number(&lines, '\n', INT64_MAX);
        if (bytes_equal_string(topic, partition->topic) && index == partition->index) return offset;
    }
    return 0;
}

/* A horizon in a batch that the replica has yet to clean was set by the one that it was copied
 * from. */
static struct bytes clean_part(struct host *host, const struct model_partition *partition,
                               struct bytes log) {
    int64_t clean_end = inspector_saved_offset(host, "cleaner-offset-checkpoint", partition);
    struct bytes rest = log;
    size_t size = 0;
    for (struct batch batch;
         batch_next(&rest, &batch) == STATUS_OK && batch.last_offset < clean_end;)
        size += batch.size;
    return bytes_make(log.data, size);
}

static void inspect_replica(struct run *run, struct replica_set *set, const struct member *member) {
    struct model_partition *partition = set->partition;
    struct replica_view view;
    removals_on_inspected(&run->model, partition, set->inspected_end);
    if (!member_view(member, partition, &view)) return;
    removals_on_start(&run->model, partition, view.start_offset, member->name.text);

    /* A failing sync leaves holes a moment before the node halts. */
    if (!partition->is_compacted || disk_losses(member->host) != member->losses_seen) return;
    if (set->budget.spoilt & host_bit(member->id)) return;
    set->inspected_end = MAX(set->inspected_end, view.high_watermark);
    struct writer log = {.env = &run->heap.env};
    if (replica_read(member->host, partition->name, &log))
        removals_read_replica(&run->model, partition, writer_bytes(&log), view.start_offset,
                              view.high_watermark, member->name.text);
    else
        markers_note(&run->model, partition, writer_bytes(&log), view.high_watermark,
                     member->name.text);
    set->overdue &= ~host_bit(member->id);
    if (removals_are_overdue(&run->model, clean_part(member->host, partition, writer_bytes(&log)),
                             view.start_offset))
        set->overdue |= host_bit(member->id);
    writer_free(&log);
}

static void inspect_all(void *argument) {
    struct run *run = argument;
    if (run->faults.over) return;
    for (size_t i = 0; i < run->model.partition_count; i++) {
        struct replica_set *set = &run->replica_sets[i];
        for (int32_t id = 1; id <= run->node_count && !model_keeps_all(set->partition); id++)
            if (set->budget.replicas & host_bit(id)) inspect_replica(run, set, &run->members[id]);
    }
    world_schedule(run->world, world_now_ms(run->world) + INSPECTION_INTERVAL_MS, inspect_all, run);
}

void inspector_start(struct run *run) {
    bool is_needed = false;
    for (size_t i = 0; i < run->model.partition_count; i++)
        is_needed |= !model_keeps_all(&run->model.partitions[i]);
    if (is_needed) inspect_all(run);
}

void inspector_on_probe(struct run *run, const struct member *member, const char *name) {
    run->members[member->id].has_given_up_a_log |= strcmp(name, "repair-copies-all") == 0;
    if (strcmp(name, "raft-candidate") == 0 && member->node != NULL)
        liveness_on_candidate(run, member);
    /* Only the records that it still has can tell such a replica of their producers. */
    if (strcmp(name, "log-begins-again") == 0 || strcmp(name, "log-producers-rebuilt") == 0)
        for (size_t i = 0; i < run->model.partition_count; i++)
            run->model.partitions[i].may_forget |= run->model.partitions[i].may_shrink;
}

void inspector_audit(struct run *run, const struct replica_set *set, int32_t id, struct bytes log) {
    struct model_partition *partition = set->partition;
    const struct member *member = &run->members[id];
    int64_t start = inspector_saved_offset(member->host, "log-start-offset-checkpoint", partition),
            end = start;
    removals_on_start(&run->model, partition, start, member->name.text);
    replica_check_start(run, set, id, start, "stopped");
    if (partition->is_compacted)
        removals_read_replica(&run->model, partition, log, start, set->settled_end,
                              member->name.text);

    for (struct batch batch; end < set->settled_end && batch_next(&log, &batch) == STATUS_OK;) {
        if (batch.last_offset < start) continue;
        if (batch.base_offset > end && !partition->is_compacted) break;
        model_on_read(&run->model, partition, &batch, member->name.text);
        end = batch.last_offset + 1;
    }
    if (end != set->settled_end)
        verdict_fail(run->verdict, "replicas-differ",
                     "%s ended at offset %" PRId64 " before the clean stop, but on node %d's disk "
                     "it goes from %" PRId64 " to %" PRId64,
                     partition->name, set->settled_end, id, start, end);
}
