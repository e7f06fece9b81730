/* homes.h: in which of the broker's directories a replica lives, and what becomes of one whose
 * directory has failed or gone (KIP-858).
 *
 * An empty log must never stand in for one that the controller counts on. So a replica whose files
 * are out of reach gets no new log, and one whose files have gone for good gets a new log only when
 * it could not be elected with it. */
#pragma once

#include "replica/partition.h"

/* Its files are in that directory, which is offline. It stays without a log until a restart. */
void homes_strand(struct replicas *replicas, struct partition_key key, struct uuid directory);
/* The replica has left this broker. */
void homes_forget(struct replicas *replicas, struct partition_key key);
void homes_free(struct replicas *replicas);

/* The rest take a replica that the image puts on this broker. */

/* For one without a log. Ask at every change of its partition. */
bool homes_may_create(struct replicas *replicas, struct partition_key key);
/* Where its log should be made, or NULL while no directory takes writes. */
struct log_dir *homes_pick(const struct replicas *replicas, struct partition_key key);
/* What the metadata should have as its directory. */
struct uuid homes_directory(const struct replicas *replicas, struct partition_key key);
