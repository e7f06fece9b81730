#include "log/epochs.h"

#include "log/lines.h"

static void epochs_change_from(struct epochs *epochs, int64_t offset) {
    epochs->unsaved_offset = MIN(offset, epochs_saved_end(epochs));
    epochs->dirty = epochs->end_is_unsaved = true;
}

void epochs_assign(struct env *env, struct epochs *epochs, int32_t epoch, int64_t offset) {
    if (epoch < 0 || (epochs->count > 0 && ARRAY_LAST(*epochs).epoch == epoch)) return;
    epochs_trim_end(epochs, offset);
    for (; epochs->count > 0 && ARRAY_LAST(*epochs).epoch > epoch; epochs->count--)
        epochs_change_from(epochs, ARRAY_LAST(*epochs).offset);
    epochs_change_from(epochs, offset);

    /* A deposed leader that wrote nothing may go on to copy more of the epoch before its own. */
    if (epochs->count > 0 && ARRAY_LAST(*epochs).epoch == epoch) return;
    *ARRAY_PUSH(env, *epochs) = (struct epoch_start){epoch, offset};
}

void epochs_trim_end(struct epochs *epochs, int64_t offset) {
    for (; epochs->count > 0 && ARRAY_LAST(*epochs).offset >= offset; epochs->count--)
        epochs_change_from(epochs, ARRAY_LAST(*epochs).offset);
}

void epochs_trim_start(struct epochs *epochs, int64_t offset) {
    if (epochs->count == 0 || epochs->items[0].offset >= offset) return;
    size_t gone = 0;
    while (gone + 1 < epochs->count && epochs->items[gone + 1].offset <= offset) gone++;
    ARRAY_REMOVE(*epochs, 0, gone);
    epochs->items[0].offset = offset;
    epochs->dirty = true;
}

int32_t epochs_at(const struct epochs *epochs, int64_t offset) {
    size_t low = 0;
    for (size_t high = epochs->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (epochs->items[middle].offset <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 ? epochs->items[low - 1].epoch : -1;
}

/* Backwards, because nearly every question is about the latest epoch. */
struct epoch_end epochs_end(const struct epochs *epochs, int32_t epoch, int64_t log_end) {
    if (epoch < 0 || epochs->count == 0 || epoch > ARRAY_LAST(*epochs).epoch)
        return (struct epoch_end){-1, -1};
    int64_t end = log_end;
    for (size_t i = epochs->count; i-- > 0;) {
        if (epochs->items[i].epoch <= epoch) return (struct epoch_end){epochs->items[i].epoch, end};
        end = epochs->items[i].offset;
    }
    return (struct epoch_end){epoch, end};
}

void epochs_encode(const struct epochs *epochs, struct writer *text) {
    write_text(text, "0\n%zu\n", epochs->count);
    FOR_EACH (start, *epochs)
        write_text(text, "%" PRId32 " %" PRId64 "\n", start->epoch, start->offset);
}

bool epochs_decode(struct env *env, struct epochs *epochs, struct bytes text) {
    struct lines lines = {.rest = text};
    struct epoch_start previous = {-1, -1};
    for (int64_t left = lines_checkpoint_count(&lines); left > 0 && !lines.failed; left--) {
        struct epoch_start start;
        start.epoch = (int32_t)lines_number(&lines, ' ', INT32_MAX);
        start.offset = lines_number(&lines, '\n', INT64_MAX);
        if (start.epoch <= previous.epoch || start.offset <= previous.offset) lines.failed = true;
        *ARRAY_PUSH(env, *epochs) = start;
        previous = start;
    }
    if (!lines_ended_well(&lines)) epochs->count = 0;
    return lines_ended_well(&lines);
}
