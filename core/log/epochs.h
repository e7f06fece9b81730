/* epochs.h: where each leader epoch of a log starts. Epochs and offsets both rise strictly. */
#pragma once

#include "base/writer.h"
#include "log/log.h"

struct epoch_start {
    int32_t epoch;
    int64_t offset;
};

/* Zeroed memory is an empty cache. */
struct epochs {
    ARRAY_FIELDS(struct epoch_start);
    bool dirty; /* It differs from leader-epoch-checkpoint... */
    bool end_is_unsaved;
    int64_t unsaved_offset; /* ...and with the second, about this offset and later ones. */
};

/* The file tells the epoch of every offset below this. */
static inline int64_t epochs_saved_end(const struct epochs *epochs) {
    return epochs->end_is_unsaved ? epochs->unsaved_offset : INT64_MAX;
}

/* Notes that `epoch` is in force at `offset`, the log's end, and drops what contradicts that. */
void epochs_assign(struct env *env, struct epochs *epochs, int32_t epoch, int64_t offset);
/* The same for a batch that follows `end_offset`. The first epoch also takes the gap before it. */
static inline void epochs_note(struct env *env, struct epochs *epochs, const struct batch *batch,
                               int64_t end_offset) {
    epochs_assign(env, epochs, batch->leader_epoch,
                  epochs->count > 0 ? batch->base_offset : end_offset);
}

/* Drops the epochs that start at or after `offset`. */
void epochs_trim_end(struct epochs *epochs, int64_t offset);
/* Forgets what lies below `offset`. */
void epochs_trim_start(struct epochs *epochs, int64_t offset);

/* As log_epoch_at and log_epoch_end. */
int32_t epochs_at(const struct epochs *epochs, int64_t offset);
struct epoch_end epochs_end(const struct epochs *epochs, int32_t epoch, int64_t log_end);

void epochs_encode(const struct epochs *epochs, struct writer *text);
/* Into an empty cache, which stays empty if the text is malformed. */
bool epochs_decode(struct env *env, struct epochs *epochs, struct bytes text);
