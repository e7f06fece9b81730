/* absence.h: keeps a replica of a compacted topic from missing a tombstone or marker for good.
 *
 * A replica has a value, or a transaction's records, and falls behind. The tombstone or marker is
 * written, expires and is compacted away elsewhere. If the replica now went on from its end, it
 * would serve the deleted key or the aborted records. It cannot see what was in a gap, so when it
 * is sent one it starts again from an empty log, unless no tombstone can have expired there.
 *
 * Starting again must come to an end however short delete.retention.ms is. So a leader keeps its
 * tombstones while a follower is catching up, and one that is copying from nothing relies on that.
 */
#pragma once

#include "replica/partition.h"

/* The leader has a fetch from a follower whose log ends at `offset`. */
void absence_on_fetch(struct partition *partition, int64_t offset);
/* The follower has this answer. True if it must not append it. */
bool absence_is_outrun(struct partition *partition, const struct fetch_response_partition *answer);
