/* assignment.h: keeps the metadata's idea of each replica's directory true (KIP-858). Whenever the
 * two differ, the controller is told with AssignReplicasToDirs, until the metadata shows it. */
#pragma once

#include "replica/partition.h"

/* Has the controller told, if the metadata is wrong about this replica. */
void assignment_check(struct replicas *replicas, struct partition_key key);

/* A lost replica is reported as being in DIRECTORY_LOST, so the controller takes it out of the ISR
 * and the ELR and elects it by no route. It goes on following. A restart forgets this. */
void assignment_set_lost(struct partition *partition, bool is_lost);
/* Whether the metadata shows what was set last. The partition's waiters are checked when it does.
 */
bool assignment_is_committed(const struct partition *partition);

/* The task that sends the requests of a `struct replicas`. */
void assignment_send(struct task *task, void *argument);
