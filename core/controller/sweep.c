/* sweep.c: after a broker's state has changed, moves leaders and ISR members to match.
 *
 * What a sweep does to a partition follows from the image alone, and each partition's record stands
 * alone. So a sweep can be split over many batches, and if the controller is deposed halfway, the
 * sweep that its successor starts with finishes the work. The exception is `unclean_broker`, which
 * the image does not record: that registration is written only after its sweep. */
#include "controller/state.h"

#include "base/probe.h"

#include <stdio.h>

/* A few milliseconds of work at most. */
enum { SLICE_PARTITIONS = 1024 };

void sweep_start(struct controller *controller, int32_t unclean_broker, const char *cause, ...) {
    assert(!sweep_is_running(controller));
    struct sweep *sweep = &controller->sweep;
    *sweep = (struct sweep){.topic_cursor = controller->image->topics.entries.first,
                            .unclean_broker = unclean_broker};
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(sweep->cause, sizeof sweep->cause, cause, arguments);
    va_end(arguments);
}

static void visit(struct controller *controller, const struct election_rules *rules,
                  const struct image_topic *topic, int32_t index, struct arena *arena) {
    const struct image_partition *partition = image_partition(topic, index);
    const struct election election = election_hold(rules, partition, &partition->isr, arena);
    struct partition_change_record record;
    if (!election_record(&election, topic, index, &record)) return;
    if (record.leader != LEADER_UNCHANGED) controller->sweep.leaders_changed++;
    election_log(controller->env, &election, topic, index, controller->sweep.cause);
    journal_write(controller, &partition_change_record_schema, &record);
    journal_flush_if_full(controller);
}

void sweep_continue(struct controller *controller) {
    struct sweep *sweep = &controller->sweep;
    struct arena arena = {.env = controller->env};
    size_t budget = BUGGIFY(controller->env, "controller-short-sweep") ? 1 : SLICE_PARTITIONS;
    while (sweep_is_running(controller) && budget > 0) {
        const struct image_topic *topic = map_cursor_value(sweep->topic_cursor);
        struct election_rules rules =
            election_rules_make(controller->image, topic, controller->config);
        rules.unclean_broker = sweep->unclean_broker;
        for (; sweep->partition < topic->partitions.count && budget > 0; budget--)
            visit(controller, &rules, topic, (int32_t)sweep->partition++, &arena);
        if (sweep->partition < topic->partitions.count) break;
        sweep->topic_cursor = map_cursor_next(sweep->topic_cursor);
        sweep->partition = 0;
    }
    journal_flush(controller);
    arena_free(&arena);
}
