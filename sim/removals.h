/* removals.h: the model's idea of what may leave a log, and when. Like the rest of the model it
 * knows nothing of segments or cleaners, and holds a partition to nothing once it is excused.
 *
 * Times are on the wall clock. Whatever is seen to be gone went at that time or earlier. */
#pragma once

#include "sim/model.h"

/* A leader's high watermark has reached `end_offset`. */
void removals_on_commit(struct model *model, struct model_partition *partition, int64_t end_offset);
/* `witness` starts at `offset`, so every record below must be deleted, too old or too many. */
void removals_on_start(struct model *model, struct model_partition *partition, int64_t offset,
                       const char *witness);
/* `witness` has no record in [offset, end_offset), which is committed and above its start. */
void removals_on_gap(struct model *model, struct model_partition *partition, int64_t offset,
                     int64_t end_offset);

/* Reads a compacted replica from `start_offset` to `end_offset`, which is committed. If that is all
 * that is committed, the replica must give every key's last value. */
void removals_read_replica(struct model *model, struct model_partition *partition, struct bytes log,
                           int64_t start_offset, int64_t end_offset, const char *witness);
/* Whether the log holds a tombstone past the time that its batch gives for it (KIP-534). */
bool removals_are_overdue(struct model *model, struct bytes log, int64_t start_offset);
/* No replica has been read beyond `end_offset`. Notes if that has lasted as long as a marker is
 * sure to. */
void removals_on_inspected(struct model *model, struct model_partition *partition,
                           int64_t end_offset);

/* Once the history is complete: every record that was missed had been displaced by then, or was a
 * tombstone that had had its time. */
void removals_audit(struct model *model, const struct model_partition *partition);
