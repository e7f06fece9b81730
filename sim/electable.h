/* electable.h: checks that whichever replica the controller could elect would make a sound leader:
 * it is alive, and it holds every committed record, from the leader epoch that wrote it.
 *
 * A client sees a breach of these only if a failover follows at the right moment. Looking at the
 * nodes finds it at once. */
#pragma once

#include "sim/replica_sets.h"

/* The newest committed metadata has this state for the partition. Call it before `set->isr` and
 * `set->elr` take it over. */
void electable_on_state(struct run *run, const struct replica_set *set, const struct image *image,
                        host_set isr);
/* The member, as leader, has raised the watermark beyond all before. */
void electable_on_commit(struct run *run, struct replica_set *set, const struct member *leader);
/* The member takes the records below `offset` as committed, or has begun to lead. */
void electable_check_epochs(struct run *run, const struct replica_set *set,
                            const struct member *member, int64_t offset);
/* Checks the members of the ISR and the ELR that are serving. */
void electable_check_ends(struct run *run, const struct replica_set *set);
void electable_check_end(struct run *run, const struct replica_set *set, int32_t id,
                         const struct replica_view *view, const char *role);
