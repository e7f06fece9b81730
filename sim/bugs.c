#include "sim/bugs.h"

const struct bug bugs[] = {
    {"truncate-to-watermark", "combined-nodes", 20,
     "A follower truncates to its own high watermark, not to where its epoch ended (KIP-101)."},
    {"stale-broker-epoch", NULL, 0,
     "A restarted broker joins the ISR on its predecessor's progress (KIP-903)."},
    {"last-replica-standing", "shrinking-isr", 200,
     "The last member of an ISR leads again after losing unsynced data (KIP-966)."},
    {"retry-failed-sync", "single-node-crash", 30,
     "A failed fsync is tried again, and the second answer is trusted."},
    {"no-directory-sync", "single-node-crash", 20,
     "A new segment counts as durable before its directory is synced (KAFKA-3968)."},
    {"forget-recent-batches", "single-node-crash", 10,
     "A producer's retry is refused as out of order instead of being recognised."},
    {"clean-above-watermark", "compaction-chaos", 10,
     "An uncommitted record displaces a committed one."},
    {"early-delete-horizon", "compaction-chaos", 10,
     "A tombstone goes before delete.retention.ms has passed (KAFKA-4529)."},
    {"ignore-compaction-lag", "compaction-chaos", 20,
     "Records younger than min.compaction.lag.ms are compacted."},
    {"swap-without-sync", "compaction-chaos", 20,
     "A cleaned segment takes its place before it is synced."},
    {"clean-last-batch", NULL, 0, "The cleaner drops an active producer's latest batches."},
    {"retention-ignores-watermark", "compaction-chaos", 50,
     "Retention deletes records that are not committed."},
    {"start-offset-not-saved", NULL, 0, "A replica reports a start offset that a crash can lower."},
    {"admit-with-deleted-records", "compaction-chaos", 300,
     "A replica joins the ISR before it has learnt what was deleted while it was away."},
    {"raft-acknowledge-unsynced", NULL, 0,
     "A voter acknowledges metadata records that it has not synced."},
    {"raft-vote-unsynced", NULL, 0, "A voter grants a vote that it has not stored."},
    {"coordinator-answers-early", "groups-chaos", 50,
     "A coordinator answers before its records have been replicated."},
    {"unfenced-offset-commit", "groups-chaos", 10,
     "A member that has been dropped from its group can still commit offsets."},
    {"assign-before-release", "groups-chaos", 10,
     "A member is given a partition that another has yet to give up (KIP-848)."},
    {0},
};

const struct bug *bug_find(const char *name) {
    for (const struct bug *bug = bugs; bug->name != NULL; bug++)
        if (strcmp(bug->name, name) == 0) return bug;
    return NULL;
}
