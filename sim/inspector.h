/* inspector.h: shows the model what each replica holds, for the partitions that records may leave:
 * its start offset, and if it is compacted its files. It looks every second, and at the end. */
#pragma once

#include "sim/replica_sets.h"

/* Does nothing if no topic of the scenario loses records. */
void inspector_start(struct run *run);
/* A few probes mark moments at which there is something to check or to excuse. */
void inspector_on_probe(struct run *run, const struct member *member, const char *name);
/* With all nodes stopped: audits the replica, whose segments are `log`. */
void inspector_audit(struct run *run, const struct replica_set *set, int32_t id, struct bytes log);

/* What one of a log directory's checkpoint files says of the partition, or 0. */
int64_t inspector_saved_offset(struct host *host, const char *file,
                               const struct model_partition *partition);
