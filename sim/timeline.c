#include "sim/timeline.h"

#include <stdlib.h>

#include "sim/client.h"
#include "sim/json.h"

enum { ROLES_INTERVAL_MS = 2, OFFSETS_INTERVAL_MIN_MS = 20, OFFSET_SAMPLES = 600 };

static void timeline_begin_row(const struct timeline *timeline, const char *kind) {
    fprintf(timeline->rows, "[\"%s\",%" PRId64, kind, world_now_us(timeline->run->world));
}

static void timeline_sample_nodes(struct timeline *timeline) {
    const struct run *run = timeline->run;
    for (int32_t id = 1; id <= run->node_count; id++) {
        const char *state = member_state_name(&run->members[id]);
        if (timeline->states[id] != NULL && strcmp(state, timeline->states[id]) == 0) continue;
        timeline->states[id] = state;
        timeline_begin_row(timeline, "node");
        fprintf(timeline->rows, ",%d,\"%s\"],\n", id, state);
    }
    if (run->quorum_epoch == timeline->quorum_epoch) return;
    timeline->quorum_epoch = run->quorum_epoch;
    timeline_begin_row(timeline, "quorum");
    fprintf(timeline->rows, ",%d,%d],\n", run->quorum_leader, run->quorum_epoch);
}

static void timeline_sample_roles(struct timeline *timeline, size_t index) {
    const struct model_partition *partition = &timeline->run->model.partitions[index];
    struct partition_view view, *known = &timeline->partitions[index].view;
    if (!cluster_view_partition(timeline->run, partition, &view) ||
        (known->replicas != 0 && view.partition_epoch <= known->partition_epoch))
        return;
    *known = view;
    struct name isr = host_set_format(view.isr), replicas = host_set_format(view.replicas);
    TRACE(timeline->run, "cluster", "%s: leader %s, epoch %d, ISR [%s] of [%s]", partition->name,
          view.leader != 0 ? host_set_format(host_bit(view.leader)).text : "none",
          view.leader_epoch, isr.text, replicas.text);
    if (timeline->rows == NULL) return;
    timeline_begin_row(timeline, "partition");
    fprintf(timeline->rows, ",\"%s\",%d,%d,[%s],[%s]],\n", partition->name, view.leader,
            view.leader_epoch, isr.text, replicas.text);
}

static void timeline_sample_offsets(struct timeline *timeline, size_t index) {
    const struct run *run = timeline->run;
    const struct model_partition *partition = &run->model.partitions[index];
    struct timeline_partition *known = &timeline->partitions[index];
    int64_t offsets[NODES_MAX + 1] = {known->offsets[0]};
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct node *node = run->members[id].node;
        struct replica_view replica;
        bool has_replica = node != NULL && node_view_replica(node, known->view.topic_id,
                                                             partition->index, &replica);
        offsets[id] = has_replica ? replica.end_offset : NO_OFFSET;
        if (has_replica && replica.is_leader && id == known->view.leader)
            offsets[0] = replica.high_watermark;
    }
    if (memcmp(offsets, known->offsets, sizeof offsets) == 0) return;
    memcpy(known->offsets, offsets, sizeof offsets);
    timeline_begin_row(timeline, "offsets");
    fprintf(timeline->rows, ",\"%s\",%" PRId64, partition->name, offsets[0]);
    for (int32_t id = 1; id <= run->node_count; id++)
        fprintf(timeline->rows, ",%s%" PRId64, id == 1 ? "[" : "", offsets[id]);
    fputs("]],\n", timeline->rows);
}

void timeline_sample(struct timeline *timeline) {
    const struct run *run = timeline->run;
    int64_t now_ms = world_now_ms(run->world);
    if (now_ms < timeline->roles_due_ms || run->node_count == 0) return;
    timeline->roles_due_ms = now_ms + ROLES_INTERVAL_MS;
    for (size_t i = 0; i < run->model.partition_count; i++) timeline_sample_roles(timeline, i);
    if (timeline->rows == NULL) return;

    timeline_sample_nodes(timeline);
    if (now_ms < timeline->offsets_due_ms) return;
    timeline->offsets_due_ms =
        now_ms + MAX(run->scenario->duration_ms / OFFSET_SAMPLES, OFFSETS_INTERVAL_MIN_MS);
    for (size_t i = 0; i < run->model.partition_count; i++) timeline_sample_offsets(timeline, i);
}

static void timeline_on_strike(void *context, const struct strike *strike, bool begins) {
    const struct timeline *timeline = context;
    struct run *run = timeline->run;
    timeline_begin_row(timeline, "fault");
    fprintf(timeline->rows, ",%td,%d,\"%s\",[", strike - run->faults.strikes, begins,
            fault_names[strike->fault->kind]);
    /* Of the two sides of a network fault, the smaller is the one that is cut off. */
    bool is_far = strike->to != 0 && __builtin_popcountll(strike->to & ~strike->from) > 0 &&
                  __builtin_popcountll(strike->to) < __builtin_popcountll(strike->from);
    const char *separator = "";
    for (int32_t i = 1; i <= run->node_count + (int32_t)run->client_count; i++) {
        if (((is_far ? strike->to : strike->from) & host_bit(i)) == 0) continue;
        fprintf(timeline->rows, "%s\"%s\"", separator,
                i <= run->node_count ? run->members[i].name.text
                                     : run->clients[i - run->node_count - 1]->name.text);
        separator = ",";
    }
    fputs("],", timeline->rows);
    struct writer text = {.env = &run->heap.env};
    strike_describe(strike, &text);
    json_print_string(timeline->rows, writer_bytes(&text));
    fputs("],\n", timeline->rows);
    writer_free(&text);
}

void timeline_init(struct timeline *timeline, struct run *run, FILE *rows) {
    timeline->run = run;
    timeline->rows = rows;
    if (rows != NULL) run->faults.observer = (struct faults_observer){timeline, timeline_on_strike};
}

/* Finds the next "WORD NUMBER" in the text, and moves past it. */
static bool text_next_number(const char **text, const char *word, int64_t *number) {
    for (const char *at = *text; (at = strstr(at, word)) != NULL;) {
        char *end;
        at += strlen(word);
        *number = strtoll(at, &end, 10);
        *text = end;
        if (end != at) return true;
    }
    return false;
}

/* The lowest offset that a violation names is where things went wrong first. */
static void timeline_name_record(struct timeline *timeline,
                                 const struct model_partition *partition) {
    static const char *const words[] = {"offset ", "ends at ", "is now "};
    const char *verdict = outcome_violation(timeline->run->outcome)->text;
    int64_t offset = INT64_MAX, number;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        for (const char *rest = verdict; text_next_number(&rest, words[i], &number);)
            if (number >= 0) offset = MIN(offset, number);
    fprintf(timeline->rows, "[\"record\",\"%s\",%" PRId64 ",[", partition->name,
            offset != INT64_MAX ? offset : NO_OFFSET);

    size_t count = 0;
    for (const char *rest = verdict; text_next_number(&rest, "batch ", &number);)
        fprintf(timeline->rows, "%s%" PRId64, count++ > 0 ? "," : "", number);
    if (count == 0 && (uint64_t)offset < partition->history.count &&
        partition->history.items[offset].batch != 0)
        fprintf(timeline->rows, "%u", partition->history.items[offset].batch);
    fputs("]],\n", timeline->rows);
}

void timeline_finish(struct timeline *timeline) {
    struct run *run = timeline->run;
    timeline->roles_due_ms = timeline->offsets_due_ms = 0;
    timeline_sample(timeline);
    if (timeline->rows == NULL) return;
    run->faults.observer = (struct faults_observer){0};
    struct bytes text = bytes_of_string(outcome_violation(run->outcome)->text);
    for (size_t i = 0; i < run->model.partition_count; i++) {
        if (!text_mentions(text, run->model.partitions[i].name)) continue;
        timeline_name_record(timeline, &run->model.partitions[i]);
        return;
    }
}
