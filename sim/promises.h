/* promises.h: changes what the checks demand of a topic, when its operator has asked for less than
 * it began with, or the scenario for more than Kafka promises. */
#pragma once

#include "sim/replica_sets.h"

/* For `budget unlimited`: no fault and no setting excuses a loss. */
void promises_make_absolute(struct run *run);
/* From now on the topic is held to the weaker of these settings and those before. */
void promises_weaken(struct run *run, int topic, const struct topic_config *config);
/* The partition may lose anything from now on. */
void promises_excuse(struct run *run, struct replica_set *set);
/* An outside client has deleted its topic. */
void promises_forget(struct replica_set *set);
