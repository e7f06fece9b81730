/* tiers.h: what a broker says about tiered topics. It does not start while there is one. One that
 * appears later is only reported, or a single command would stop every klamm broker at once. */
#pragma once

#include "metadata/image.h"

struct node;

/* Names each tiered topic, and fails the node if there is any. */
bool tiers_allow_start(const struct node *node);
/* After `record` has made `change` to the node's image. */
void tiers_on_record(const struct node *node, struct bytes record,
                     const struct image_change *change);
/* Before `next` replaces the node's image. */
void tiers_on_snapshot(const struct node *node, const struct image *next);
