/* storage.h: a node's claim on its directories. Each holds a meta.properties, as Kafka writes it,
 * that names the cluster and the node it belongs to, and a .lock that keeps other processes out. */
#pragma once

#include "base/arena.h"
#include "base/task.h"
#include "base/uuid.h"
#include "config/config.h"

enum { CLUSTER_ID_MAX = 255 };

struct storage {
    char cluster_id[CLUSTER_ID_MAX + 1];
    /* Of config->log_dirs, with zero for one that cannot be read; and of config->metadata_log_dir.
     */
    struct uuid directory_ids[CONFIG_LOG_DIRS_MAX], metadata_directory_id;
    io_handle locks[CONFIG_LOG_DIRS_MAX + 1];
};

/* Gives each directory its meta.properties, durably. One that has it already is an error, unless
 * `ignore_formatted` is set and it belongs to this cluster and node. Logs why it returns false. */
bool storage_format(struct task *task, const struct config *config, struct bytes cluster_id,
                    bool ignore_formatted);

/* How a controller's metadata directory starts out. */
enum first_voters {
    VOTERS_OF_SETTINGS, /* controller.quorum.voters, or a lone node. */
    VOTERS_STANDALONE,  /* It is the only voter of a new dynamic quorum. */
    VOTERS_LISTED,      /* It is one of several. */
    VOTERS_NONE,        /* It observes a dynamic quorum until it is added. */
};

/* storage_format for any kind of quorum. `list` is for VOTERS_LISTED, as seed_parse takes it. A
 * directory that is already formatted keeps its voters. */
bool storage_format_with(struct task *task, const struct config *config, struct bytes cluster_id,
                         bool ignore_formatted, enum first_voters voters, struct bytes list);

/* Locks the directories and checks whose they are. A lone node formats empty ones itself. One
 * that cannot be read is left out, unless it holds the metadata log. After false, the log says why
 * and nothing is held. */
bool storage_open(struct task *task, const struct config *config, struct storage *storage);
/* Harmless on zeroed memory and after a failure. */
void storage_close(struct env *env, struct storage *storage);

/* Whose a directory is. */
struct storage_identity {
    char cluster_id[CLUSTER_ID_MAX + 1];
    int64_t node_id;
};

/* Reads the text of a meta.properties. Gives what is wrong with it, or NULL. */
const char *storage_parse_identity(struct arena *arena, struct bytes text,
                                   struct storage_identity *identity);
/* As in "orders-12" or "__cluster_metadata-0"; not a deleted or stray one. */
bool storage_names_partition(const char *name);
