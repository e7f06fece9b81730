/* election.h: given a partition's next ISR, who leads it and who stays electable (KIP-966).
 *
 * A leader's high watermark stops while the ISR is below min.insync.replicas. So a replica that
 * leaves the ISR then holds every committed record for as long as that lasts, unless it restarts
 * uncleanly. Those replicas are the ELR. Nothing here changes any state. */
#pragma once

#include "metadata/image.h"

struct election_rules {
    const struct image *image; /* Tells which replicas are active. */
    int64_t min_isr;           /* Capped here at the number of replicas. */
    bool elr_enabled;
    bool unclean_enabled;
    bool prefers_first; /* The first replica takes over from another leader, if it is in sync. */
    int32_t unclean_broker; /* May have lost records, and is not active; or -1. */
};

/* In order of preference. */
enum leader_source {
    LEADER_KEPT,
    LEADER_PREFERRED,
    LEADER_FROM_ISR,
    LEADER_FROM_ELR,
    LEADER_LAST_KNOWN,
    LEADER_UNCLEAN,
    LEADER_NOT_FOUND,
};

/* The partition's next state. The lists are borrowed or live in the arena. */
struct election {
    enum leader_source source;
    int32_t leader;
    struct int32_array isr, elr, last_known_elr;
    int8_t leader_recovery_state;
    struct int32_array replicas, adding_replicas, removing_replicas;
    struct uuid_array directories;
};

struct election_rules election_rules_make(const struct image *image,
                                          const struct image_topic *topic,
                                          const struct config *config);

/* Members of `isr` that are not active are left out. A reassignment ends if the rest allow it.
 * `partition` may be one that reassignment.h has made. */
struct election election_hold(const struct election_rules *rules,
                              const struct image_partition *partition,
                              const struct int32_array *isr, struct arena *arena);

/* A new leader starts an epoch. So does losing a replica, which fences what that one has sent. */
bool election_starts_epoch(const struct election *election,
                           const struct image_partition *partition);

/* The record that gives the partition that state. False if it has that state already. */
bool election_record(const struct election *election, const struct image_topic *topic,
                     int32_t index, struct partition_change_record *record);

/* One line that says what changes, and why. */
void election_log(struct env *env, const struct election *election, const struct image_topic *topic,
                  int32_t index, const char *cause);
