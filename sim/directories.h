/* directories.h: a node's log directories, as the simulator's faults and checks see them. A
 * scenario may give the nodes several, with `set log.dirs=data,disk2`; all are at the top level. */
#pragma once

#include "base/fs.h"
#include "sim/member.h"

enum { DIRECTORIES_MAX = 8 };

struct directories {
    struct name items[DIRECTORIES_MAX];
    size_t count;
};

/* The first holds the metadata log. */
struct directories directories_of(const struct run *run);

/* The log directory that holds TOPIC-N on the host, or else DATA_DIRECTORY. */
struct path replica_directory(struct host *host, const char *partition);
/* More than one only in the middle of a move. */
size_t replica_count_copies(struct host *host, const char *partition);
bool directories_hold_future(const struct member *member);
/* Whether each of its directories says that it stopped cleanly. */
bool directories_are_marked(const struct member *member);
/* With the node stopped: it has no partition twice. */
void directories_audit(const struct member *member);

/* A disk operation of the node has failed. True if a dead directory explains it. */
bool directories_on_error(struct member *member);
