/* The machine that the runtime drives, and what both kinds of group share. */
#include "coordinator/group/group.h"

#include "base/probe.h"
#include "coordinator/group/group_coordinator.h"

void bytes_keep(struct env *env, struct bytes *kept, struct bytes view) {
    char *copy = view.data != NULL ? string_copy(env, view) : NULL;
    memory_free(env, (void *)kept->data);
    *kept = bytes_make(copy, view.size);
}

struct bytes call_client_host(struct call *call) {
    const struct io_peer *peer = call->request->peer;
    const uint8_t *at = peer->address;
    struct arena *arena = &call->request->arena;
    if (peer->address_size < sizeof peer->address)
        return arena_format(arena, "/%d.%d.%d.%d", at[0], at[1], at[2], at[3]);
    return arena_format(arena, "/%x:%x:%x:%x:%x:%x:%x:%x", load_u16(at), load_u16(at + 2),
                        load_u16(at + 4), load_u16(at + 6), load_u16(at + 8), load_u16(at + 10),
                        load_u16(at + 12), load_u16(at + 14));
}

struct bytes call_random_id(struct call *call) {
    return call_copy(call, bytes_of_string(uuid_format(uuid_random(call->request->env)).text));
}

/* Looking */

bool group_is_empty(const struct group *group) {
    return group->type == GROUP_CLASSIC ? group->classic.state == CLASSIC_EMPTY
                                        : map_count(&group->consumer.members) == 0;
}

const char *group_state_name(const struct group *group) {
    static const char *const classic_names[] = {[CLASSIC_EMPTY] = "Empty",
                                                [CLASSIC_JOINING] = "PreparingRebalance",
                                                [CLASSIC_SYNCING] = "CompletingRebalance",
                                                [CLASSIC_STABLE] = "Stable"};
    if (group->type == GROUP_CLASSIC) return classic_names[group->classic.state];
    if (group_is_empty(group)) return "Empty";
    if (group->consumer.epoch != group->consumer.target_epoch) return "Assigning";
    return consumer_is_stable(group) ? "Stable" : "Reconciling";
}

bool group_tally_topics(const struct group *group, struct map *topics) {
    if (group->type == GROUP_CLASSIC) return classic_tally_topics(group, topics);
    consumer_tally_topics(group, topics);
    return true;
}

enum kafka_error groups_check_room(const struct groups *groups, struct call *call) {
    if (map_count(&groups->by_id) < GROUPS_PER_SHARD_MAX) return KAFKA_NONE;
    log_warn(groups->env,
             PARTITION_FORMAT ": refused to create group %.*s, because %d are here already. "
                              "Delete some, or lower offsets.retention.minutes.",
             PARTITION_ARG(groups->shard->partition), ID_ARG(call->key), GROUPS_PER_SHARD_MAX);
    return call_error(call, KAFKA_POLICY_VIOLATION, "The coordinator holds too many groups.");
}

/* Writing */

void groups_add_record(struct groups *groups, struct group_key key, const void *value) {
    struct writer encoded = {.env = groups->env};
    group_key_encode(&key, &encoded);
    size_t key_size = encoded.size;
    if (value != NULL) group_value_encode(key.type, value, &encoded);
    shard_add(groups->shard, bytes_make(encoded.data, key_size),
              value != NULL ? bytes_skip(writer_bytes(&encoded), key_size) : NULL_BYTES);
    writer_free(&encoded);
}

void group_add_tombstones(const struct group *group) {
    if (group->type == GROUP_CLASSIC) {
        group_add_record(group, RECORD_CLASSIC_GROUP, NULL_BYTES, NULL);
    } else {
        consumer_add_tombstones(group);
    }
}

enum kafka_error group_delete(struct group *group) {
    enum kafka_error error = pending_delete(group);
    if (error != KAFKA_NONE) return error;
    MAP_FOR_EACH (const struct committed, committed, &group->offsets) {
        error = offset_remove(group, committed);
        if (error != KAFKA_NONE) return error;
    }
    group_add_tombstones(group);
    return shard_write(group->groups->shard);
}

/* Replaying. Compaction leaves any record without those that came before it, so a value creates
 * whatever it is about, and a tombstone for something absent means nothing. */

static struct group *group_create(struct groups *groups, struct bytes id) {
    struct group *group = MEMORY_NEW(groups->env, struct group);
    group->groups = groups;
    group->env = group->offsets.env = group->pending.env = groups->env;
    group->changed_ms = -1;
    bytes_keep(groups->env, &group->id, id);
    classic_clear(group);
    consumer_clear(group);
    map_put(&groups->by_id, id, group);
    return group;
}

static void group_reset(struct group *group, enum group_type type) {
    classic_clear(group);
    consumer_clear(group);
    group->type = type;
    group->changed_ms = -1;
}

static void group_free(struct group *group) {
    group_reset(group, GROUP_CLASSIC);
    MAP_FOR_EACH (struct committed, committed, &group->offsets) memory_free(group->env, committed);
    map_free(&group->offsets);
    pending_free(group);
    map_remove(&group->groups->by_id, group->id);
    bytes_keep(group->env, &group->id, NULL_BYTES);
    memory_free(group->env, group);
}

static void group_replay(struct group *group, const struct group_key *key,
                         const union group_value *value, const struct record *record) {
    if (key->type == RECORD_OFFSET || key->type == RECORD_LEGACY_OFFSET) {
        offsets_replay(group, key, value != NULL ? &value->offset : NULL, record->offset);
        return;
    }
    enum group_type type = key->type == RECORD_CLASSIC_GROUP ? GROUP_CLASSIC : GROUP_CONSUMER;
    if (group->type != type && value == NULL) return;
    if (group->type != type) group_reset(group, type);

    if (value == NULL && (key->type == RECORD_CLASSIC_GROUP || key->type == RECORD_GROUP_EPOCH)) {
        group_reset(group, GROUP_CLASSIC);
        if (!group_has_offsets(group)) group_free(group);
    } else if (type == GROUP_CLASSIC) {
        group->changed_ms = value->classic_group.current_state_timestamp;
        classic_replay(group, &value->classic_group);
    } else {
        group->changed_ms = record->timestamp;
        consumer_replay(group, key, value, record->value);
    }
}

static enum status groups_replay(void *state, const struct record *record) {
    struct groups *groups = state;
    struct group_key key;
    enum status status = group_key_decode(record->key, &key);
    if (status == STATUS_UNSUPPORTED) {
        foreign_replay(groups, record);
        return STATUS_OK; /* Kafka skips what it does not know too. */
    }
    if (status != STATUS_OK || key.type == RECORD_LEGACY_TOPICS) return status;

    struct group *group = groups_find(groups, key.group_id);
    if (record->value.data == NULL) {
        if (group != NULL) group_replay(group, &key, NULL, record);
        return STATUS_OK;
    }
    struct arena arena = {.env = groups->env};
    union group_value value;
    status = group_value_decode(key.type, record->value, &arena, &value);
    if (status == STATUS_OK)
        group_replay(group != NULL ? group : group_create(groups, key.group_id), &key, &value,
                     record);
    arena_free(&arena);
    return status;
}

/* A transaction holds nothing but offsets, and removes none. */
static enum status groups_replay_pending(void *state, int64_t producer_id,
                                         const struct record *record) {
    struct groups *groups = state;
    struct group_key key;
    if (group_key_decode(record->key, &key) != STATUS_OK || record->value.data == NULL ||
        (key.type != RECORD_OFFSET && key.type != RECORD_LEGACY_OFFSET))
        return groups_replay(state, record);

    struct offset_commit_value value;
    enum status status = group_value_decode(key.type, record->value, NULL, &value);
    if (status != STATUS_OK) return status;
    struct group *group = groups_find(groups, key.group_id);
    pending_replay(group != NULL ? group : group_create(groups, key.group_id), producer_id,
                   committed_create(groups->env, &key, &value, record->offset));
    return STATUS_OK;
}

/* The machine */

static void *groups_create(struct shard *shard) {
    struct env *env = shard->coordinator->env;
    struct groups *groups = MEMORY_NEW(env, struct groups);
    groups->env = groups->by_id.env = groups->pending_by_producer.env = groups->offset_key.env =
        env;
    groups->foreign.env = env;
    groups->config = shard->coordinator->replicas->config;
    groups->shard = shard;
    groups->topics_version = 1;
    return groups;
}

static void groups_start(void *state) {
    struct groups *groups = state;
    MAP_FOR_EACH (struct group, group, &groups->by_id) {
        if (!group_is_empty(group)) PROBE(groups->env, "group-loaded-with-members");
        (group->type == GROUP_CLASSIC ? classic_start_sessions : consumer_start_sessions)(group);
    }
    expiry_start(groups);
}

static void groups_destroy(void *state) {
    struct groups *groups = state;
    MAP_FOR_EACH (struct group, group, &groups->by_id) group_free(group);
    map_free(&groups->by_id);
    foreign_free(groups);
    map_free(&groups->pending_by_producer);
    timer_stop(&groups->expiry_timer);
    writer_free(&groups->offset_key);
    memory_free(groups->env, groups);
}

void group_coordinator_init(struct coordinator *coordinator, const struct replicas *replicas) {
    static const struct machine machine = {OFFSETS_TOPIC_NAME,
                                           groups_create,
                                           groups_replay,
                                           groups_start,
                                           groups_destroy,
                                           .replay_pending = groups_replay_pending,
                                           .replay_marker = pending_replay_marker};
    const struct config *config = replicas->config;
    *coordinator =
        (struct coordinator){.env = replicas->env,
                             .replicas = replicas,
                             .machine = &machine,
                             .commit_timeout_ms = config->offsets_commit_timeout_ms,
                             .load_buffer_size = (size_t)config->offsets_load_buffer_size,
                             .shards.env = replicas->env};
}

void group_coordinator_on_change(struct coordinator *coordinator,
                                 const struct image_change *change) {
    bool may_remove = change->kind == IMAGE_TOPIC_REMOVED || change->kind == IMAGE_EVERYTHING;
    if (!may_remove && !change->touches_acls) {
        if (change->kind != IMAGE_PARTITION) return;
        const struct image_partition *partition = image_partition(
            image_topic_by_id(coordinator->replicas->image, change->topic_id), change->partition);
        if (partition != NULL && partition->partition_epoch > 0) return; /* It is not new. */
    }
    MAP_FOR_EACH (struct shard, shard, &coordinator->shards) {
        if (shard_check(shard) != KAFKA_NONE) continue;
        struct groups *groups = shard->state;
        groups->topics_version++;
        if (may_remove) expiry_request_sweep(groups);
    }
}
