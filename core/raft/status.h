/* status.h: where a node stands in the quorum, for its operator. */
#pragma once

#include "raft/raft.h"

/* Ends with NULL. */
extern const char *const raft_state_names[];

struct raft_status {
    const char *state; /* One of those. */
    int32_t leader_id, epoch;
    size_t voter_count;
    int64_t end_offset, high_watermark;
    bool has_caught_up; /* As raft_has_caught_up. */
};

struct raft_status raft_status(const struct raft *raft);
