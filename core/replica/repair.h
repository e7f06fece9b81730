/* repair.h: makes a damaged replica whole again from the others. log/damage.h says what damage is.
 *
 * It asks each of them with the Fetch of a debugging consumer, which any replica answers and which
 * acknowledges nothing, and patches the holes in place: the log's end never moves, so neither does
 * the ISR. Where no patch fits, the replica first has the controller take it out of the ISR and the
 * ELR, and only then gives up its copy and follows the leader. With no good copy it keeps trying.
 */
#pragma once

#include "replica/partition.h"

enum { DEBUGGING_REPLICA_ID = -2 };

/* Starts a repair, if the replica needs one and has none. */
void repair_check(struct partition *partition);

/* An unrecovered replica has no role, but others may need what it has. NULL if there is none. */
struct partition *repair_find_unrecovered(const struct replicas *replicas,
                                          struct partition_key key);
