/* local_cluster.h: `klamm cluster`, which runs three nodes on loopback as child processes. */
#pragma once

#include "base/uuid.h"

enum { LOCAL_CLUSTER_NODES = 3 };

struct local_cluster {
    const char *directory;
    uint16_t port; /* The nodes' ports for clients start here, and those of the quorum follow. */
    const char *const *overrides;
    size_t override_count;
    struct uuid new_id; /* In case the directory holds no cluster yet. */
};

/* Until SIGTERM or SIGINT, or until no node is left. False after saying why. */
bool local_cluster_run(const struct local_cluster *cluster);
