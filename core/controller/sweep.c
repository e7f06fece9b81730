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
    if (election.leader != partition->leader) controller->sweep.leaders_changed++;
    journal_write_election(controller, &election, topic, index, controller->sweep.cause);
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
        rules.prefers_first = sweep->prefers_first;
        for (; sweep->partition < topic->partitions.count && budget > 0; budget--)
            visit(controller, &rules, topic, (int32_t)sweep->partition++, &arena);
        if (sweep->partition < topic->partitions.count) break;
        sweep->topic_cursor = map_cursor_next(sweep->topic_cursor);
        sweep->partition = 0;
    }
    journal_flush(controller);
    arena_free(&arena);
}

static void on_balance_timer(struct timer *timer) {
    struct controller *controller = CONTAINER_OF(timer, struct controller, balance_timer);
    controller->balance_is_due = true;
    controller_run(controller);
}

void sweep_schedule_balancing(struct controller *controller) {
    const struct config *config = controller->config;
    controller->balance_is_due = false;
    if (config->auto_leader_rebalance_enable)
        timer_start(controller->env, &controller->balance_timer,
                    config->leader_imbalance_check_interval_seconds * 1000, on_balance_timer);
}

bool sweep_start_balancing(struct controller *controller) {
    if (!controller->balance_is_due) return false;
    sweep_schedule_balancing(controller);
    sweep_start(controller, -1, "auto.leader.rebalance.enable is set");
    controller->sweep.prefers_first = true;
    return true;
}
