/* isr.h: a leader's view of its followers, and the changes to the ISR that it asks for.
 *
 * Only the controller changes the ISR, and only if the partition epoch is the one that the leader
 * saw. One proposal is open at a time. It ends with an answer, or with metadata of a later epoch.
 */
#pragma once

#include "replica/partition.h"

/* NULL if that broker is no replica, or this one does not lead. */
struct member *isr_member(const struct partition *partition, int32_t id);

/* Takes the replicas, the ISR and the partition epoch from the metadata, closing any proposal. */
void isr_take_state(struct partition *partition, const struct image_partition *state);

/* How far the watermark may go, as far as the followers are concerned. */
int64_t isr_replicated_offset(const struct partition *partition);

/* The lowest start offset among the replicas that are alive or in the ISR; -1 if one is unknown. */
int64_t isr_low_watermark(const struct partition *partition);

/* Refuses a fetch from a broker that is no replica, or from one that has restarted since. */
enum kafka_error isr_check_follower(struct partition *partition, int32_t id, int64_t broker_epoch);
/* The follower has passed that check, and its log is a prefix of ours that ends at `offset`.
 * It has durably dropped all below `start_offset`. */
void isr_on_fetch(struct partition *partition, int32_t id, int64_t broker_epoch,
                  int64_t start_offset, int64_t offset);
/* If the follower's log still ends at `offset`: it was caught up there until `until_ms`, though its
 * fetches were not reported. */
void isr_on_standstill(struct partition *partition, int32_t id, int64_t offset, int64_t until_ms);

/* The task that sends the proposals of a `struct replicas` in AlterPartition requests. */
void isr_send_proposals(struct task *task, void *argument);
