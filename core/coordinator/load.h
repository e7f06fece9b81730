/* load.h: feeds a partition's records to its shard's machine. Private to this folder. */
#pragma once

#include "coordinator/coordinator.h"

/* Replays the whole log, letting other work run in between. False if the epoch ended meanwhile, or
 * if the log cannot be read, which it reports. */
bool shard_load(struct task *task, struct shard *shard);

/* `records` is the batch's payload, decompressed. */
enum status shard_replay(struct shard *shard, const struct batch *batch, struct bytes records);
