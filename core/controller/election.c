#include "controller/election.h"

#include "base/probe.h"
#include "controller/reassignment.h"
#include "metadata/directories.h"
#include "metadata/features.h"

struct election_rules election_rules_make(const struct image *image,
                                          const struct image_topic *topic,
                                          const struct config *config) {
    return (struct election_rules){
        .image = image,
        .min_isr = image_min_insync_replicas(image, topic),
        .elr_enabled = image_feature_level(image, FEATURE_ELR_VERSION) > 0,
        .unclean_enabled = image_topic_config(image, topic, config).unclean_leader_election_enable,
        .unclean_broker = -1};
}

static struct int32_array only(struct arena *arena, int32_t id) {
    struct int32_array ids = {0};
    *ARENA_PUSH(arena, ids) = id;
    return ids;
}

static struct int32_array only_active(const struct image *image,
                                      const struct image_partition *partition,
                                      const struct int32_array *ids, struct arena *arena) {
    struct int32_array active = {0};
    FOR_EACH (id, *ids)
        if (image_replica_is_active(image, partition, *id)) *ARENA_PUSH(arena, active) = *id;
    return active;
}

/* The replicas outside `isr` that are known to hold every committed record. */
static struct int32_array still_complete(const struct election_rules *rules,
                                         const struct image_partition *partition,
                                         const struct int32_array *isr, struct arena *arena) {
    struct int32_array complete = {0};
    FOR_EACH (id, partition->replicas) {
        bool was_complete = ids_contain(&partition->isr, *id) || ids_contain(&partition->elr, *id);
        if (was_complete && !ids_contain(isr, *id) && *id != rules->unclean_broker)
            *ARENA_PUSH(arena, complete) = *id;
    }
    return complete;
}

/* Goes in the order of the replicas, so the preferred leader wins if it can. */
static bool elect_from(const struct election_rules *rules, const struct image_partition *partition,
                       const struct int32_array *candidates, int32_t *leader) {
    FOR_EACH (id, partition->replicas) {
        if (!ids_contain(candidates, *id) || !image_replica_is_active(rules->image, partition, *id))
            continue;
        *leader = *id;
        return true;
    }
    return false;
}

static enum leader_source elect(const struct election_rules *rules,
                                const struct image_partition *partition,
                                const struct int32_array *isr, struct arena *arena,
                                int32_t *leader) {
    *leader = partition->replicas.items[0];
    if (rules->prefers_first && *leader != partition->leader && ids_contain(isr, *leader))
        return LEADER_PREFERRED;
    *leader = partition->leader;
    if (ids_contain(isr, partition->leader)) return LEADER_KEPT;
    if (elect_from(rules, partition, isr, leader)) return LEADER_FROM_ISR;
    if (rules->elr_enabled) {
        const struct int32_array elr = still_complete(rules, partition, isr, arena);
        if (elect_from(rules, partition, &elr, leader)) return LEADER_FROM_ELR;
        /* While the ELR has a member, even a stopped one, waiting for it loses nothing. */
        if (elr.count == 0 && partition->last_known_elr.count == 1 &&
            elect_from(rules, partition, &partition->last_known_elr, leader))
            return LEADER_LAST_KNOWN;
    }
    if (rules->unclean_enabled && elect_from(rules, partition, &partition->replicas, leader))
        return LEADER_UNCLEAN;
    *leader = NO_LEADER;
    return LEADER_NOT_FOUND;
}

static bool may_lose_records(enum leader_source source) {
    return source == LEADER_LAST_KNOWN || source == LEADER_UNCLEAN;
}

static struct election settle(const struct election_rules *rules,
                              const struct image_partition *partition,
                              const struct int32_array *isr, struct arena *arena) {
    struct election next = {.isr = *isr,
                            .leader_recovery_state = partition->leader_recovery_state,
                            .replicas = partition->replicas,
                            .adding_replicas = partition->adding_replicas,
                            .removing_replicas = partition->removing_replicas,
                            .directories = partition->directories};
    next.source = elect(rules, partition, &next.isr, arena, &next.leader);
    if (next.leader != NO_LEADER && next.isr.count == 0) next.isr = only(arena, next.leader);

    if (may_lose_records(next.source)) {
        /* The new leader's log is the truth now, so no other replica is known to be complete. A
         * broker has nothing to do to recover, so it is spared the round trip of KIP-704. */
        next.leader_recovery_state = LEADER_RECOVERED;
    } else if (!rules->elr_enabled) {
        /* Without an ELR, the ISR itself has to remember who may lead. */
        if (next.isr.count == 0) next.isr = partition->isr;
    } else if ((int64_t)next.isr.count < MIN(rules->min_isr, (int64_t)partition->replicas.count)) {
        next.elr = still_complete(rules, partition, &next.isr, arena);
    }
    if (rules->elr_enabled && next.leader == NO_LEADER)
        next.last_known_elr = partition->leader != NO_LEADER ? only(arena, partition->leader)
                                                             : partition->last_known_elr;
    return next;
}

struct election election_hold(const struct election_rules *rules,
                              const struct image_partition *partition,
                              const struct int32_array *isr, struct arena *arena) {
    struct image_partition state = *partition;
    if (!rules->elr_enabled && partition->isr.count == 0) {
        /* The ELR was turned off while the partition had no leader. */
        const struct int32_array *claims = state.elr.count > 0 ? &state.elr : &state.last_known_elr;
        state.isr = ids_within(claims, &state.replicas, arena);
        isr = &state.isr;
    }
    struct int32_array active = only_active(rules->image, &state, isr, arena);
    if (reassignment_can_end(&state, &active)) {
        state = reassignment_end(rules->image, &state, arena);
        active = ids_within(&active, &state.replicas, arena);
    }
    return settle(rules, &state, &active, arena);
}

/* Null, which means unchanged, if `next` has the members of `current`. */
static struct int32_array difference(const struct int32_array *current,
                                     const struct int32_array *next) {
    if (next->count == current->count && ids_are_valid(next, current))
        return (struct int32_array){.is_null = true};
    return (struct int32_array){.items = next->items, .count = next->count};
}

static bool replicas_differ(const struct election *election,
                            const struct image_partition *partition) {
    return election->replicas.count != partition->replicas.count ||
           memcmp(election->replicas.items, partition->replicas.items,
                  partition->replicas.count * sizeof(int32_t)) != 0;
}

bool election_starts_epoch(const struct election *election,
                           const struct image_partition *partition) {
    return election->leader != partition->leader ||
           !ids_are_valid(&partition->replicas, &election->replicas);
}

bool election_record(const struct election *election, const struct image_topic *topic,
                     int32_t index, struct partition_change_record *record) {
    const struct image_partition *partition = image_partition(topic, index);
    *record = partition_change_record_default();
    record->topic_id = topic->id;
    record->partition_id = index;
    record->isr = difference(&partition->isr, &election->isr);
    record->eligible_leader_replicas = difference(&partition->elr, &election->elr);
    record->last_known_elr = difference(&partition->last_known_elr, &election->last_known_elr);
    record->adding_replicas = difference(&partition->adding_replicas, &election->adding_replicas);
    record->removing_replicas =
        difference(&partition->removing_replicas, &election->removing_replicas);
    if (replicas_differ(election, partition)) {
        record->replicas = election->replicas;
        record->directories = election->directories;
    }
    if (election_starts_epoch(election, partition)) record->leader = election->leader;
    bool recovery_changed = election->leader_recovery_state != partition->leader_recovery_state;
    if (recovery_changed) record->leader_recovery_state = election->leader_recovery_state;
    return record->leader != LEADER_UNCHANGED || recovery_changed || !record->isr.is_null ||
           !record->eligible_leader_replicas.is_null || !record->last_known_elr.is_null ||
           !record->replicas.is_null || !record->adding_replicas.is_null ||
           !record->removing_replicas.is_null;
}

static void describe_leader(struct writer *line, const struct election *election,
                            const struct image_partition *partition) {
    static const char *const reasons[] = {
        [LEADER_PREFERRED] = "the preferred leader",
        [LEADER_FROM_ISR] = "from the ISR",
        [LEADER_FROM_ELR] = "from the ELR",
        [LEADER_LAST_KNOWN] = "the last known leader; what it did not sync may be lost",
        [LEADER_UNCLEAN] = "an unclean election; committed records may be lost",
        [LEADER_NOT_FOUND] = "offline until an electable replica returns",
    };
    write_text(line, "leader %" PRId32, partition->leader);
    if (election->leader != partition->leader)
        write_text(line, " -> %" PRId32 " in epoch %" PRId64 " (%s)", election->leader,
                   (int64_t)partition->leader_epoch + 1, reasons[election->source]);
}

static void describe_ids(struct writer *line, const char *name, const struct int32_array *current,
                         const struct int32_array *next) {
    if (!difference(current, next).is_null)
        write_text(line, ", %s %s -> %s", name, ids_format(current).text, ids_format(next).text);
}

/* Only brokers know offsets, so each of these names the lost ones itself if it returns. */
static void describe_sacrifice(struct writer *line, const struct image_partition *partition) {
    const struct int32_array *complete = partition->isr.count > 0   ? &partition->isr
                                         : partition->elr.count > 0 ? &partition->elr
                                                                    : &partition->last_known_elr;
    write_text(line, ", giving up all that only brokers %s hold", ids_format(complete).text);
}

void election_log(struct env *env, const struct election *election, const struct image_topic *topic,
                  int32_t index, const char *cause) {
    if (election->source == LEADER_FROM_ELR) PROBE(env, "elected-from-elr");
    if (election->source == LEADER_LAST_KNOWN) PROBE(env, "elected-last-known-leader");

    const struct image_partition *partition = image_partition(topic, index);
    if (reassignment_is_running(partition) && election->adding_replicas.count == 0 &&
        election->removing_replicas.count == 0)
        PROBE(env, "reassignment-ended");
    bool alarming = may_lose_records(election->source) && partition->replicas.count > 1;
    enum log_level level = alarming ? LOG_WARN : LOG_INFO;
    if (level < env->io->log_level) return;

    struct writer line = {.env = env};
    describe_leader(&line, election, partition);
    if (election->source == LEADER_UNCLEAN) describe_sacrifice(&line, partition);
    if (replicas_differ(election, partition))
        write_text(&line, ", replicas %s -> %s", ids_format(&partition->replicas).text,
                   ids_format(&election->replicas).text);
    describe_ids(&line, "adding", &partition->adding_replicas, &election->adding_replicas);
    describe_ids(&line, "removing", &partition->removing_replicas, &election->removing_replicas);
    describe_ids(&line, "ISR", &partition->isr, &election->isr);
    describe_ids(&line, "ELR", &partition->elr, &election->elr);
    env_log(env, level, "%s-%" PRId32 ": %.*s, because %s.", topic->name, index,
            BYTES_ARG(writer_bytes(&line)), cause);
    writer_free(&line);
}
