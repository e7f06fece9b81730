#include "sim/group_model.h"

#define GROUP_FAIL(model, partition, violation, format, ...)                                       \
    verdict_fail((model)->verdict, violation, "%s, partition %d: " format, (model)->name.text,     \
                 partition, __VA_ARGS__)

void group_model_free(struct group_model *model) {
    if (model->env == NULL) return; /* Its members never started, as in a served run. */
    for (size_t i = 0; i < COUNT_OF(model->partitions); i++) {
        ARRAY_FREE(model->env, model->partitions[i].commits);
        ARRAY_FREE(model->env, model->partitions[i].grants);
    }
}

static struct group_commit *commit_of(const struct group_model *model, int32_t partition,
                                      int64_t number) {
    const struct group_history *history = &model->partitions[partition];
    if (number < 1 || number > (int64_t)history->commits.count) return NULL;
    return &history->commits.items[number - 1];
}

void group_model_on_grant(struct group_model *model, int32_t partition, struct group_grant grant) {
    struct group_history *history = &model->partitions[partition];
    if (*model->is_excused) return;
    FOR_EACH (other, history->grants)
        if (!model->reuses_generations && other->generation == grant.generation &&
            other->seat != grant.seat && other->span.sent >= model->removed)
            GROUP_FAIL(model, partition, "two-owners", "member%d and member%d in generation %d",
                       other->seat, grant.seat, grant.generation);
    *ARRAY_PUSH(model->env, history->grants) = grant;
}

void group_model_on_removal(struct group_model *model) {
    for (size_t i = 0; i < COUNT_OF(model->partitions); i++)
        FOR_EACH (commit, model->partitions[i].commits)
            if (commit->known_since != INT64_MAX) return; /* It was another. */
    model->removed = group_model_tick(model);
}

uint32_t group_model_send_commit(struct group_model *model, int32_t partition,
                                 struct group_commit commit) {
    commit.sent = group_model_tick(model);
    commit.known_since = INT64_MAX;
    *ARRAY_PUSH(model->env, model->partitions[partition].commits) = commit;
    return (uint32_t)model->partitions[partition].commits.count;
}

/* A stored commit shows that its sender had been an owner all along, in the coordinator's eyes. */
static void commit_on_stored(struct group_model *model, int32_t partition,
                             struct group_commit *commit) {
    if (commit->known_since != INT64_MAX) return;
    commit->known_since = group_model_tick(model);
    if (*model->is_excused) return;
    FOR_EACH (grant, model->partitions[partition].grants)
        if (grant->seat != commit->seat && grant->span.is_current &&
            grant->span.sent > commit->held_since && grant->span.answered < commit->sent)
            GROUP_FAIL(model, partition, "two-owners",
                       "member%d was given it in generation %d, and after that member%d, which "
                       "had never let go of it, committed in generation %d",
                       grant->seat, grant->generation, commit->seat, commit->generation);
}

void group_model_on_ack(struct group_model *model, int32_t partition, uint32_t number) {
    commit_on_stored(model, partition, commit_of(model, partition, number));
}

static void commit_check_refusal(struct group_model *model, int32_t partition, int64_t number) {
    const struct group_commit *commit = commit_of(model, partition, number);
    if (commit->is_refused && commit->known_since != INT64_MAX)
        GROUP_FAIL(model, partition, "wrong-commit", "commit %" PRId64 " was refused, yet stored",
                   number);
}

void group_model_on_refusal(struct group_model *model, int32_t partition, uint32_t number) {
    commit_of(model, partition, number)->is_refused = true;
    commit_check_refusal(model, partition, number);
}

/* Commits that overlap in time may land in either order, unless a generation divides them. One
 * that has had no assignment yet does not: it is not stored, and the next coordinator goes back. */
static bool commit_precedes(const struct group_model *model, const struct group_commit *first,
                            const struct group_commit *second) {
    if (first == NULL || first->known_since < second->sent) return true;
    return !model->reuses_generations && second->held_since != INT64_MAX &&
           first->generation < second->generation;
}

void group_model_on_read(struct group_model *model, int32_t partition, int64_t number,
                         int64_t offset, struct span span) {
    struct group_commit *read = commit_of(model, partition, number);
    if (read != NULL ? offset != read->offset : (number != NO_COMMIT || offset != NO_OFFSET)) {
        GROUP_FAIL(model, partition, "wrong-commit",
                   "nobody sent offset %" PRId64 " as commit %" PRId64, offset, number);
        return;
    }
    if (read != NULL) {
        commit_on_stored(model, partition, read);
        commit_check_refusal(model, partition, number);
    }
    if (!span.is_current || *model->is_excused) return;

    for (size_t later = model->partitions[partition].commits.count; later > 0; later--) {
        const struct group_commit *other = commit_of(model, partition, (int64_t)later);
        if (other->known_since < span.sent && commit_precedes(model, read, other))
            GROUP_FAIL(model, partition, "lost-commit",
                       "commit %zu (offset %" PRId64 ") was stored, and the coordinator is back at "
                       "commit %" PRId64 " (offset %" PRId64 ")",
                       later, other->offset, number, offset);
    }
}
