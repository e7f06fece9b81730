/* directories.h: in which of its broker's directories a replica lives (KIP-858).
 *
 * A replica is offline if the metadata puts it in a directory that its broker has not registered or
 * has reported as failed. An offline replica cannot lead or be in the ISR. */
#pragma once

#include "metadata/image.h"

/* The broker has yet to say. */
#define DIRECTORY_UNASSIGNED ((struct uuid){.bytes[15] = 1})
/* The broker has no usable copy. */
#define DIRECTORY_LOST ((struct uuid){.bytes[15] = 2})

/* Such an id names no real directory. */
bool directory_is_reserved(struct uuid id);
bool directories_contain(const struct uuid_array *directories, struct uuid id);

/* DIRECTORY_UNASSIGNED if the partition has none for that broker. */
struct uuid image_replica_directory(const struct image_partition *partition, int32_t broker_id);
bool image_replica_is_offline(const struct image *image, const struct image_partition *partition,
                              int32_t broker_id);
/* Its broker is active and it is not offline. */
bool image_replica_is_active(const struct image *image, const struct image_partition *partition,
                             int32_t broker_id);
