/* syncing.h: which logs sync every write, beyond those whose topics ask for it.
 *
 * A record that survives a power loss is of little use if its transaction's outcome, or a group's
 * place in it, does not. So while any topic sets flush.messages=1, the internal topics follow it,
 * unless they have a setting of their own.
 *
 * A broker whose every log syncs loses nothing in a crash, and pledges that on its disks. After one
 * it registers as if it had stopped cleanly, and so stays electable. When a log asks not to sync,
 * it syncs all the same until the pledge has been removed. */
#pragma once

#include "replica/replicas.h"

/* Looks at the topic again, which may have gone. True if the internal topics' rule has changed. */
bool syncing_note_topic(struct replicas *replicas, struct uuid topic_id);
void syncing_note_all_topics(struct replicas *replicas);
/* Adjusts the settings that the image gives a topic. */
void syncing_apply(struct replicas *replicas, const struct image_topic *topic,
                   struct topic_config *config);

/* At each registration, before any replica has its role. */
void syncing_start(struct replicas *replicas, bool is_first);
/* For housekeeping, while the pledge is due or ending. True if the logs' settings may now change.
 */
bool syncing_keep_pledge(struct task *task, struct replicas *replicas);
