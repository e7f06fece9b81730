/* fetcher.h: how followers copy their leaders. There is one fetcher, a task with one connection and
 * one fetch session, for each broker that leads something that this one follows.
 *
 * A fetch offset is also an acknowledgement, so a partition is fetched again only when what it was
 * sent last is written, or synced under flush.messages=1. */
#pragma once

#include "replica/partition.h"

/* The partition has just become a follower of partition->leader_id. */
void fetcher_add(struct partition *partition);
/* Harmless if it has no fetcher. */
void fetcher_remove(struct partition *partition);
void fetcher_on_log_progress(struct partition *partition);

/* Around a change to the log by someone else, who sets `truncating`. Harmless with no fetcher. */
void fetcher_pause(struct partition *partition);
void fetcher_resume(struct partition *partition);
