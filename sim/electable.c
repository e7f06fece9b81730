#include "sim/electable.h"

#include "metadata/image.h"
#include "sim/run.h"

void electable_on_state(struct run *run, const struct replica_set *set, const struct image *image,
                        host_set isr) {
    host_set joined = isr & ~(set->isr | set->elr);
    for (int32_t id = 1; id <= run->node_count && set->leader != 0; id++)
        if ((joined & host_bit(id)) && !image_broker_is_active(image, id))
            verdict_fail(run->verdict, "fenced-in-isr",
                         "node %d joined the ISR of %s while it was fenced or shutting down", id,
                         set->partition->name);
}

void electable_check_end(struct run *run, const struct replica_set *set, int32_t id,
                         const struct replica_view *view, const char *role) {
    const struct model_partition *partition = set->partition;
    if (partition->excused || view->end_offset >= partition->committed_end) return;
    verdict_fail(run->verdict, "missing-committed",
                 "%s is committed up to offset %" PRId64 ", but its log ends at %" PRId64
                 " on node %d, which is %s",
                 partition->name, partition->committed_end, view->end_offset, id, role);
}

void electable_check_ends(struct run *run, const struct replica_set *set) {
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct member *member = &run->members[id];
        struct replica_view view;
        if (((set->isr | set->elr) & host_bit(id)) && member->state == MEMBER_READY &&
            node_view_replica(member->node, set->topic_id, set->partition->index, &view))
            electable_check_end(run, set, id, &view,
                                set->isr & host_bit(id) ? "in the ISR" : "in the ELR");
    }
}

static int32_t epoch_at(const struct replica_set *set, const struct member *member,
                        int64_t offset) {
    return node_epoch_at(member->node, set->topic_id, set->partition->index, offset);
}

/* Where records can leave, replicas need not agree on the epochs of the gaps. */
static bool has_firm_epochs(const struct replica_set *set) {
    return !set->partition->excused && model_keeps_all(set->partition) && !set->is_internal;
}

void electable_on_commit(struct run *run, struct replica_set *set, const struct member *leader) {
    electable_check_ends(run, set);
    if (!has_firm_epochs(set)) return;
    struct epoch_mark mark = {set->partition->committed_end - 1};
    mark.epoch = epoch_at(set, leader, mark.offset);
    if (set->mark_count > 0 && set->marks[set->mark_count - 1].epoch == mark.epoch) return;
    if (set->mark_count == EPOCH_MARKS_MAX)
        array_remove(set->marks, &set->mark_count, 0, 1, sizeof mark);
    set->marks[set->mark_count++] = mark;
}

void electable_check_epochs(struct run *run, const struct replica_set *set,
                            const struct member *member, int64_t offset) {
    for (size_t i = 0; i < set->mark_count && has_firm_epochs(set); i++) {
        const struct epoch_mark *mark = &set->marks[i];
        if (mark->offset >= offset) return;
        int32_t epoch = epoch_at(set, member, mark->offset);
        if (epoch != mark->epoch)
            verdict_fail(run->verdict, "wrong-epoch",
                         "%s offset %" PRId64 " was committed as a record of epoch %d, but node %d "
                         "vouches for one of epoch %d there",
                         set->partition->name, mark->offset, mark->epoch, member->id, epoch);
    }
}
