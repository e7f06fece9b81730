#include "metadata/directories.h"

enum { RESERVED_DIRECTORY_IDS = 100 };

bool directory_is_reserved(struct uuid id) {
    return load_u64(id.bytes) == 0 && load_u64(id.bytes + 8) < RESERVED_DIRECTORY_IDS;
}

bool directories_contain(const struct uuid_array *directories, struct uuid id) {
    FOR_EACH (directory, *directories)
        if (uuid_equal(*directory, id)) return true;
    return false;
}

struct uuid image_replica_directory(const struct image_partition *partition, int32_t broker_id) {
    for (size_t i = 0; i < partition->directories.count; i++)
        if (partition->replicas.items[i] == broker_id) return partition->directories.items[i];
    return DIRECTORY_UNASSIGNED;
}

bool image_replica_is_offline(const struct image *image, const struct image_partition *partition,
                              int32_t broker_id) {
    struct uuid directory = image_replica_directory(partition, broker_id);
    if (directory_is_reserved(directory)) return uuid_equal(directory, DIRECTORY_LOST);
    /* A registration from before Kafka 3.7 names no directories. */
    const struct image_broker *broker = image_broker(image, broker_id);
    return broker != NULL && broker->directories.count > 0 &&
           !directories_contain(&broker->directories, directory);
}

bool image_replica_is_active(const struct image *image, const struct image_partition *partition,
                             int32_t broker_id) {
    return image_broker_is_active(image, broker_id) &&
           !image_replica_is_offline(image, partition, broker_id);
}
