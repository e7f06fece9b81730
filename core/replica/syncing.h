/* syncing.h: which logs sync every write, beyond those whose topics ask for it.
 *
 * A record that survives a power loss is of little use if its transaction's outcome, or a group's
 * place in it, does not. So while any topic sets flush.messages=1, the internal topics follow it,
 * unless they have a setting of their own. */
#pragma once

#include "replica/replicas.h"

/* Looks at the topic again, which may have gone. True if the internal topics' rule has changed. */
bool syncing_note_topic(struct replicas *replicas, struct uuid topic_id);
void syncing_note_all_topics(struct replicas *replicas);
/* Adjusts the settings that the image gives a topic. */
void syncing_apply(const struct replicas *replicas, const struct image_topic *topic,
                   struct topic_config *config);
