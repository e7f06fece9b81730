/* upgrader.h: a client that raises and lowers metadata.version, from a level that the seed picks.
 */
#pragma once

#include "metadata/features.h"
#include "sim/run.h"

/* What the run's controllers are formatted with. */
struct feature_levels upgrader_first_levels(const struct run *run);

/* For each record of the metadata log, in order, with the image that has taken it. A node of the
 * release that the cluster's level belongs to must be able to read it. */
void upgrader_check_record(struct run *run, const struct image *image, struct bytes record);
