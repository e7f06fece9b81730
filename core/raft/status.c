#include "raft/status.h"

#include "raft/quorum.h"

enum { STATE_OBSERVER = ROLE_FOLLOWER + 1, STATE_REPAIRING };

const char *const raft_state_names[] = {
    [ROLE_UNATTACHED] = "unattached",
    [ROLE_PROSPECTIVE] = "prospective",
    [ROLE_CANDIDATE] = "candidate",
    [ROLE_LEADER] = "leader",
    [ROLE_RESIGNED] = "resigned",
    [ROLE_FOLLOWER] = "follower",
    [STATE_OBSERVER] = "observer",
    [STATE_REPAIRING] = "repairing",
    NULL,
};

struct raft_status raft_status(const struct raft *raft) {
    size_t state = raft->election.role;
    if (state == ROLE_FOLLOWER && !raft->election.electorate.is_member) state = STATE_OBSERVER;
    if (raft->is_mending) state = STATE_REPAIRING;
    return (struct raft_status){.state = raft_state_names[state],
                                .leader_id = raft_leader(raft),
                                .epoch = raft_epoch(raft),
                                .voter_count = raft_voters(raft)->voters.count,
                                .end_offset = raft_end_offset(raft),
                                .high_watermark = raft->high_watermark,
                                .has_caught_up = raft_has_caught_up(raft)};
}
