/* takeover.h: the first start of klamm on directories that Apache Kafka has used.
 *
 * Kafka keeps its own files up to date, and leaves klamm's side files as they were. To know when
 * that has happened, klamm keeps an empty file in the metadata log's directory, under a name that
 * Kafka deletes whenever it starts. */
#pragma once

#include "base/task.h"
#include "metadata/image.h"

enum tenant {
    TENANT_NONE,  /* They are empty, or as klamm formatted them. */
    TENANT_KLAMM, /* klamm was the last to run on them. */
    TENANT_OTHER,
};

/* Changes nothing. */
enum tenant takeover_last_tenant(struct task *task, const struct config *config);

/* With the directories locked, and before any log is opened. It removes the side files that Kafka
 * may have outdated, notes where Kafka may have left gaps between segments, and then marks the
 * directories as klamm's. `image` is the node's own metadata, or NULL if it has none. It is safe to
 * repeat. False after logging why. */
bool takeover_run(struct task *task, const struct config *config, const struct image *image);
