#include "controller/reassignment.h"

#include "controller/placement.h"

static struct uuid directory_of(const struct image *image, const struct image_partition *partition,
                                int32_t id) {
    for (size_t i = 0; i < partition->directories.count; i++)
        if (partition->replicas.items[i] == id) return partition->directories.items[i];
    return placement_directory(image_broker(image, id));
}

/* A replica that goes loses its log, and with it every claim to lead. */
static struct image_partition with_replicas(const struct image *image,
                                            const struct image_partition *partition,
                                            struct int32_array replicas, struct arena *arena) {
    struct image_partition next = *partition;
    next.replicas = replicas;
    next.isr = ids_within(&partition->isr, &replicas, arena);
    next.elr = ids_within(&partition->elr, &replicas, arena);
    next.last_known_elr = ids_within(&partition->last_known_elr, &replicas, arena);
    next.adding_replicas = next.removing_replicas = (struct int32_array){0};
    if (!ids_contain(&replicas, partition->leader)) next.leader = NO_LEADER;
    next.directories = (struct uuid_array){0};
    if (partition->directories.count == 0) return next;
    FOR_EACH (id, replicas)
        *ARENA_PUSH(arena, next.directories) = directory_of(image, partition, *id);
    return next;
}

size_t reassignment_target_count(const struct image_partition *partition) {
    size_t count = 0;
    FOR_EACH (id, partition->replicas) count += !ids_contain(&partition->removing_replicas, *id);
    return count;
}

struct image_partition reassignment_start(const struct image *image,
                                          const struct image_partition *partition,
                                          const struct int32_array *target, struct arena *arena) {
    const struct int32_array settled =
        ids_without(&partition->replicas, &partition->adding_replicas, arena);
    const struct int32_array removing = ids_without(&partition->replicas, target, arena);
    struct int32_array replicas = ids_copy(target, arena);
    FOR_EACH (id, removing) *ARENA_PUSH(arena, replicas) = *id;

    struct image_partition next = with_replicas(image, partition, replicas, arena);
    next.adding_replicas = ids_without(target, &settled, arena);
    next.removing_replicas = removing;
    return next;
}

bool reassignment_can_end(const struct image_partition *partition, const struct int32_array *isr) {
    if (!reassignment_is_running(partition)) return false;
    FOR_EACH (id, partition->replicas)
        if (!ids_contain(isr, *id) && !ids_contain(&partition->removing_replicas, *id))
            return false;
    return reassignment_target_count(partition) > 0;
}

struct image_partition reassignment_end(const struct image *image,
                                        const struct image_partition *partition,
                                        struct arena *arena) {
    return with_replicas(image, partition,
                         ids_without(&partition->replicas, &partition->removing_replicas, arena),
                         arena);
}

struct image_partition reassignment_cancel(const struct image *image,
                                           const struct image_partition *partition,
                                           struct arena *arena) {
    return with_replicas(image, partition,
                         ids_without(&partition->replicas, &partition->adding_replicas, arena),
                         arena);
}
