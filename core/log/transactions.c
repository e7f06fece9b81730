#include "log/transactions.h"

#include "log/store.h"

enum kafka_error log_take_guard(struct log *log, struct txn_intent intent, uint64_t *guard) {
    return producers_take_guard(store_of(log)->producers, intent, guard);
}

bool log_honours_guard(const struct log *log, struct txn_intent intent, uint64_t guard) {
    return producers_honour_guard(store_of(log)->producers, intent, guard);
}

int64_t log_stable_offset(const struct log *log) {
    const struct store *store = store_of(log);
    int64_t held = outcomes_held_offset(&store->outcomes, log->high_watermark);
    int64_t open = producers_first_open_offset(store->producers);
    int64_t unstable = MIN(held, open);
    return MIN(log->high_watermark, MAX(unstable, log->start_offset));
}

const struct txn_span *log_next_aborted(const struct log *log, const struct txn_span *previous,
                                        int64_t start_offset, int64_t end_offset) {
    return outcomes_next_aborted(&store_of(log)->outcomes, previous, start_offset, end_offset);
}

void log_visit_producers(const struct log *log, log_producer_fn *visit, void *context) {
    producers_visit(store_of(log)->producers, visit, context);
}
