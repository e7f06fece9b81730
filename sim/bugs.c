#include "sim/bugs.h"

const struct bug bugs[] = {
    {"truncate-to-watermark", NULL, 0,
     "A follower truncates to its own high watermark, not to where its epoch ended (KIP-101)."},
    {"stale-broker-epoch", NULL, 0,
     "A restarted broker joins the ISR on its predecessor's progress (KIP-903)."},
    {"last-replica-standing", NULL, 0,
     "The last member of an ISR leads again after losing unsynced data (KIP-966)."},
    {"retry-failed-sync", NULL, 0,
     "A failed fsync is tried again, and the second answer is trusted."},
    {"no-directory-sync", NULL, 0,
     "A new segment counts as durable before its directory is synced (KAFKA-3968)."},
    {"forget-recent-batches", NULL, 0,
     "A producer's retry is refused as out of order instead of being recognised."},
    {0},
};

const struct bug *bug_find(const char *name) {
    for (const struct bug *bug = bugs; bug->name != NULL; bug++)
        if (strcmp(bug->name, name) == 0) return bug;
    return NULL;
}
