/* moves.h: takes a replica to another of the broker's directories (KIP-113).
 *
 * A future log in the target copies the replica's log while that serves. Once it has caught up, the
 * replica gives up its role for a moment, the future takes the rest and the name, the old log is
 * deleted, and the replica takes its role again. A restart goes on with the futures that it finds.
 *
 * Whatever takes a task runs in the housekeeping task. */
#pragma once

#include "replica/partition.h"

/* Also for a replica that is yet to come, and for where it is now, which ends a move. */
void moves_request(struct replicas *replicas, struct partition_key key, struct log_dir *target);
/* NULL unless a move is wanted. */
struct log_dir *moves_target(const struct replicas *replicas, struct partition_key key);
/* Takes up a future log from before a restart. False if it is of no use. */
bool moves_resume(struct replicas *replicas, struct log *future);

/* Makes the futures that are wanted, and deletes those that are not. */
void moves_prepare(struct task *task, struct replicas *replicas);
/* Copies a little for each move. Gives the time until there is more to do, or FOREVER. */
int64_t moves_advance(struct task *task, struct replicas *replicas);
/* Leaves the futures to their directories. */
void moves_free(struct replicas *replicas);
