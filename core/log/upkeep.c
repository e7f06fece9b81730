#include "log/upkeep.h"

#include "log/scan.h"

enum { VISITS_PER_TURN = 256 };

void upkeep_enter(struct store *store) {
    store->visitors++;
}

void upkeep_leave(struct store *store) {
    if (--store->visitors == 0) signal_raise(&store->visitor_left);
}

void upkeep_visit_all(struct task *task, const struct upkeep *upkeep,
                      void (*visit)(struct task *task, struct store *store)) {
    size_t count = 0;
    for (struct list_link *link = upkeep->logs->first; link != NULL && !task_is_cancelled(task);
         link = link->next) {
        struct store *store = store_of(LIST_ELEMENT(link, struct log, link));
        if (!store->is_configured || !upkeep_may_go_on(task, store)) continue;
        upkeep_enter(store);
        visit(task, store);
        if (++count % VISITS_PER_TURN == 0) task_yield(task);
        upkeep_leave(store);
    }
}

void upkeep_stop(struct task *task, struct store *store) {
    store->upkeep_is_over = true;
    while (store->visitors > 0) signal_wait_surely(task, &store->visitor_left);
    task_group_stop(task, &store->trimmer);
}

bool upkeep_learn_times(struct task *task, struct store *store, struct segment *segment) {
    struct scan scan = scan_begin(task, store, segment, 0);
    struct batch first;
    enum status status = scan_prepare(&scan);
    if (status == STATUS_OK) status = scan_peek(&scan, &first);
    if (status == STATUS_OK) segment->index.first_timestamp = first.max_timestamp;
    if (status == STATUS_OK) status = scan_save_index(&scan);
    status = scan_require(&scan, status);
    scan_end(&scan);
    return status == STATUS_OK && scan.generation == store->generation && !store->log.is_damaged;
}
