/* markers.h: the model's idea of the markers in a log. No client sends them, so each becomes a
 * batch of the model when it is first seen. A transactional batch is decided by the next marker of
 * its producer id in the same partition. */
#pragma once

#include "sim/model.h"

/* The number of a control batch that has been read, or 0 if it is no marker. */
uint32_t markers_identify(struct model *model, struct model_partition *partition,
                          const struct batch *batch);

/* Reads just the markers below `end_offset`, from a log that may lack some segments. One that went
 * unseen would leave its batches to the next. */
void markers_note(struct model *model, struct model_partition *partition, struct bytes log,
                  int64_t end_offset, const char *witness);

/* Gives the batches their markers. The log must have just been read up to `end_offset`. */
void markers_resolve(struct model *model, struct model_partition *partition, int64_t end_offset);

/* The marker that decided the batch, or NULL if none is known. */
const struct model_batch *markers_find(const struct model *model, const struct model_batch *batch);

/* Whether a read_committed consumer should get the batch's records, as far as is known. */
bool markers_let_through(const struct model *model, const struct model_batch *batch);

/* A leader has given `offset` as the last stable one. */
void markers_on_stable(struct model *model, struct model_partition *partition, int64_t offset);

/* With the history complete: every transactional batch has a marker, which was committed before
 * any leader called the batch stable. */
void markers_audit(struct model *model, const struct model_partition *partition);
