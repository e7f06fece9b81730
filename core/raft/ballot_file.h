/* ballot_file.h: the quorum-state file, one line of JSON as Kafka writes it: version 0 in a
 * static quorum, and version 1 in a dynamic one. */
#pragma once

#include "base/task.h"
#include "raft/election.h"
#include "raft/voters.h"

#define BALLOT_FILE_NAME "quorum-state"

/* A missing file is epoch 0, with no leader and no vote. Both are false after env_fail. */
bool ballot_file_read(struct task *task, const char *directory, struct ballot *ballot);
/* Durable on return. Two calls must not overlap. */
bool ballot_file_write(struct task *task, const char *directory, const struct voter_set *voters,
                       struct ballot ballot);

/* Takes any bytes, and versions 0 and 1. */
bool ballot_parse(struct bytes text, struct ballot *ballot);

/* As in log/newer.h. */
bool ballot_refuses_newer(struct env *env, const char *path, struct bytes text);
