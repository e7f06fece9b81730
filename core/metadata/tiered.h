/* tiered.h: topics that keep records in a remote store (KIP-405). klamm's controller makes none,
 * but Kafka's does, without asking whether every broker can serve them. */
#pragma once

#include "base/arena.h"

struct image_topic;

#define TIERED_KEY "remote.storage.enable"
#define TIERED_PROBLEM "It is tiered, and klamm has no tiered storage."

/* False for NULL. */
bool topic_is_tiered(const struct image_topic *topic);
/* Sentences, in the arena, that say how to end it. `server` is the option that tells Kafka's tool
 * where to connect. */
const char *tiered_remedy(struct arena *arena, const char *server, struct bytes topic_name);
