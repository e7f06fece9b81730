#include "log/outcomes.h"

enum { TXN_INDEX_VERSION = 0 };

void outcomes_free(struct env *env, struct outcomes *outcomes) {
    ARRAY_FREE(env, outcomes->aborted);
    ARRAY_FREE(env, outcomes->holding);
}

/* How many have their markers below `offset`. */
static size_t spans_count_below(const struct txn_spans *spans, int64_t offset) {
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].marker_offset < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

void outcomes_note(struct env *env, struct outcomes *outcomes, struct outcome outcome,
                   int64_t high_watermark) {
    if (outcome.kind == OUTCOME_NONE) return;
    if (outcome.kind == OUTCOME_ABORTED) *ARRAY_PUSH(env, outcomes->aborted) = outcome.span;

    size_t passed = spans_count_below(&outcomes->holding, high_watermark);
    if (passed > outcomes->holding.count / 2) ARRAY_REMOVE(outcomes->holding, 0, passed);
    if (outcome.span.stable_offset > outcome.span.first_offset)
        *ARRAY_PUSH(env, outcomes->holding) = outcome.span;
}

static void spans_trim(struct txn_spans *spans, int64_t start_offset, int64_t end_offset) {
    size_t kept = 0, end = spans_count_below(spans, end_offset);
    for (size_t i = spans_count_below(spans, start_offset); i < end; i++)
        if (spans->items[i].producer_id != NO_PRODUCER_ID) spans->items[kept++] = spans->items[i];
    spans->count = kept;
}

void outcomes_trim(struct outcomes *outcomes, int64_t start_offset, int64_t end_offset) {
    spans_trim(&outcomes->aborted, start_offset, end_offset);
    spans_trim(&outcomes->holding, start_offset, end_offset);
}

void outcomes_disown(struct outcomes *outcomes, int64_t start_offset, int64_t end_offset) {
    size_t end = spans_count_below(&outcomes->aborted, end_offset);
    for (size_t i = spans_count_below(&outcomes->aborted, start_offset); i < end; i++)
        outcomes->aborted.items[i].producer_id = NO_PRODUCER_ID;
}

int64_t outcomes_held_offset(const struct outcomes *outcomes, int64_t high_watermark) {
    const struct txn_spans *holding = &outcomes->holding;
    size_t passed = spans_count_below(holding, high_watermark);
    return passed < holding->count ? holding->items[passed].first_offset : INT64_MAX;
}

const struct txn_span *outcomes_next_aborted(const struct outcomes *outcomes,
                                             const struct txn_span *previous, int64_t start_offset,
                                             int64_t end_offset) {
    const struct txn_spans *aborted = &outcomes->aborted;
    if (previous != NULL && previous->stable_offset >= end_offset) return NULL;
    for (size_t i = previous != NULL ? (size_t)(previous - aborted->items) + 1
                                     : spans_count_below(aborted, start_offset);
         i < aborted->count; i++) {
        const struct txn_span *span = &aborted->items[i];
        if (span->first_offset < end_offset && span->producer_id != NO_PRODUCER_ID) return span;
        if (span->stable_offset >= end_offset) break;
    }
    return NULL;
}

void outcomes_encode(const struct outcomes *outcomes, int64_t start_offset, int64_t end_offset,
                     struct writer *file) {
    size_t end = spans_count_below(&outcomes->aborted, end_offset);
    for (size_t i = spans_count_below(&outcomes->aborted, start_offset); i < end; i++) {
        const struct txn_span *span = &outcomes->aborted.items[i];
        if (span->producer_id == NO_PRODUCER_ID) continue;
        write_int16(file, TXN_INDEX_VERSION);
        write_int64(file, span->producer_id);
        write_int64(file, span->first_offset);
        write_int64(file, span->marker_offset);
        write_int64(file, span->stable_offset);
    }
}

bool outcomes_decode(struct env *env, struct outcomes *outcomes, struct bytes file,
                     int64_t start_offset, int64_t end_offset) {
    size_t count_before = outcomes->aborted.count;
    struct reader reader = reader_make(file);
    for (int64_t previous = start_offset - 1; reader.remaining > 0;) {
        int16_t version = read_int16(&reader);
        struct txn_span span;
        span.producer_id = read_int64(&reader);
        span.first_offset = read_int64(&reader);
        span.marker_offset = read_int64(&reader);
        span.stable_offset = read_int64(&reader);
        if (version != TXN_INDEX_VERSION || span.producer_id < 0 || span.first_offset < 0 ||
            span.first_offset >= span.marker_offset || span.marker_offset <= previous ||
            span.stable_offset < 0 || span.stable_offset - 1 > span.marker_offset)
            reader_fail(&reader);
        previous = span.marker_offset;
        if (span.marker_offset < end_offset) *ARRAY_PUSH(env, outcomes->aborted) = span;
    }
    if (reader.failed) outcomes->aborted.count = count_before;
    return !reader.failed;
}
