#include "replica/homes.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "replica/moves.h"

void homes_strand(struct replicas *replicas, struct partition_key key, struct uuid directory) {
    struct uuid *copy = MEMORY_NEW(replicas->env, struct uuid);
    *copy = directory;
    memory_free(replicas->env, map_put(&replicas->stranded, BYTES_OF(key), copy));
}

void homes_forget(struct replicas *replicas, struct partition_key key) {
    memory_free(replicas->env, map_remove(&replicas->stranded, BYTES_OF(key)));
}

void homes_free(struct replicas *replicas) {
    MAP_FOR_EACH (struct uuid, directory, &replicas->stranded)
        memory_free(replicas->env, directory);
    map_free(&replicas->stranded);
}

static const struct image_partition *state_of(const struct replicas *replicas,
                                              struct partition_key key) {
    return image_partition(image_topic_by_id(replicas->image, key.topic_id), key.index);
}

static struct uuid listed_directory(const struct replicas *replicas, struct partition_key key) {
    return image_replica_directory(state_of(replicas, key), replicas->config->node_id);
}

/* As after the operator has replaced a disk. */
static bool directory_has_gone(const struct replicas *replicas, struct uuid id) {
    if (directory_is_reserved(id)) return uuid_equal(id, DIRECTORY_LOST);
    return log_dirs_by_id(replicas->log_dirs, id) == NULL;
}

static bool is_counted_on(const struct image_partition *state, int32_t self) {
    return ids_contain(&state->isr, self) || ids_contain(&state->elr, self);
}

/* The controller would elect it as soon as it could, whatever it holds. */
static bool is_last_standing(const struct image_partition *state, int32_t self) {
    return state->leader == NO_LEADER &&
           (ids_contain(&state->last_known_elr, self) || ids_contain(&state->isr, self));
}

bool homes_may_create(struct replicas *replicas, struct partition_key key) {
    if (map_get(&replicas->stranded, BYTES_OF(key)) != NULL) return false;
    const struct image_partition *state = state_of(replicas, key);
    int32_t self = replicas->config->node_id;
    struct uuid listed = listed_directory(replicas, key);
    const struct log_dir *dir = log_dirs_by_id(replicas->log_dirs, listed);
    if (dir != NULL && dir->volume.is_offline)
        return BUG(replicas->env, "recreate-offline-replica");

    bool may_be_hidden = log_dirs_hide_logs(replicas->log_dirs);
    if (!directory_has_gone(replicas, listed)) {
        /* The metadata may not have heard yet where the log was made, or moved to. */
        if (!may_be_hidden || !is_last_standing(state, self)) return true;
        homes_strand(replicas, key, DIRECTORY_LOST);
        return false;
    }
    if (may_be_hidden) return false;
    if (state->replicas.count == 1) return true;
    if (!is_last_standing(state, self)) return !is_counted_on(state, self);
    PROBE(replicas->env, "last-leader-lost-its-directory");
    log_warn(replicas->env,
             "%s-%d: this broker led it last, but no longer has its directory %s. It stays without "
             "a leader until that is back in log.dirs, another replica proves complete, or you "
             "accept a possible loss with an unclean election.",
             image_topic_by_id(replicas->image, key.topic_id)->name, key.index,
             uuid_format(listed).text);
    return false;
}

struct log_dir *homes_pick(const struct replicas *replicas, struct partition_key key) {
    struct log_dir *dir = moves_target(replicas, key);
    if (dir == NULL) dir = log_dirs_by_id(replicas->log_dirs, listed_directory(replicas, key));
    return dir != NULL && log_dir_takes_writes(dir)
               ? dir
               : log_dirs_pick(replicas->log_dirs, replicas->config);
}

struct uuid homes_directory(const struct replicas *replicas, struct partition_key key) {
    const struct partition *partition = replicas_find(replicas, key);
    if (partition != NULL)
        return partition->is_lost ? DIRECTORY_LOST : log_dir_of(partition->log)->id;
    const struct uuid *stranded = map_get(&replicas->stranded, BYTES_OF(key));
    if (stranded != NULL) return *stranded;

    const struct image_partition *state = state_of(replicas, key);
    struct uuid listed = listed_directory(replicas, key);
    bool must_resign = directory_has_gone(replicas, listed) && state->replicas.count > 1 &&
                       is_counted_on(state, replicas->config->node_id);
    return must_resign ? DIRECTORY_LOST : listed;
}
