/* new_partitions.c: what creating a topic and growing one have in common. */
#include "controller/state.h"

#include "controller/placement.h"

enum { CLUSTER_PARTITIONS_MAX = 1000000 };

const char *replicas_problem(const struct image *image, const struct int32_array *ids,
                             struct arena *arena) {
    if (ids->count == 0) return "it has no replicas";
    if (ids->count > REPLICAS_MAX) return "it has too many replicas";
    FOR_EACH (id, *ids) {
        const struct image_broker *broker = image_broker(image, *id);
        if (broker != NULL && image_broker_takes_replicas(broker)) continue;
        const char *why = broker == NULL ? "is not registered" : "has cordoned all its directories";
        return (const char *)arena_format(arena, "broker %" PRId32 " %s", *id, why).data;
    }
    return ids_are_valid(ids, NULL) ? NULL : "it names a broker twice";
}

const char *new_replicas_problem(const struct image *image, const struct int32_array *ids,
                                 size_t replica_count, struct arena *arena) {
    const char *problem = replicas_problem(image, ids, arena);
    if (problem != NULL) return problem;
    if (ids->count != replica_count) return "all partitions must have the same number of replicas";
    FOR_EACH (id, *ids)
        if (image_broker_is_active(image, *id)) return NULL;
    return "all of its brokers are fenced or shutting down";
}

struct refusal new_partitions_check_room(const struct image *image, size_t count,
                                         struct arena *arena) {
    if (image->partition_count + count <= CLUSTER_PARTITIONS_MAX)
        return (struct refusal){KAFKA_NONE};
    return REFUSAL(KAFKA_POLICY_VIOLATION, arena, "A cluster can hold at most %d partitions.",
                   CLUSTER_PARTITIONS_MAX);
}

struct refusal new_partitions_place(const struct image *image, size_t count, size_t replica_count,
                                    struct int32_array *replicas, struct arena *arena) {
    struct placement placement = placement_make(image, arena);
    if (placement.active_count == 0)
        return (struct refusal){
            KAFKA_INVALID_REPLICATION_FACTOR,
            "No broker can take a replica: all are fenced, shutting down or cordoned."};
    if (replica_count > placement.brokers.count)
        return REFUSAL(
            KAFKA_INVALID_REPLICATION_FACTOR, arena,
            "A replication factor of %zu needs as many brokers, and the cluster has %zu.",
            replica_count, placement.brokers.count);
    for (size_t i = 0; i < count; i++) replicas[i] = placement_next(&placement, replica_count);
    return (struct refusal){KAFKA_NONE};
}

void new_partition_write(struct controller *controller, struct uuid topic_id, size_t index,
                         const struct int32_array *replicas, struct arena *arena) {
    const struct image *image = controller->image;
    struct partition_record record = partition_record_default();
    record.topic_id = topic_id;
    record.partition_id = (int32_t)index;
    record.replicas = *replicas;
    record.leader_epoch = record.partition_epoch = 0;
    FOR_EACH (id, record.replicas) {
        *ARENA_PUSH(arena, record.directories) = placement_directory(image_broker(image, *id));
        if (!image_broker_is_active(image, *id)) continue;
        *ARENA_PUSH(arena, record.isr) = *id;
        if (record.leader == NO_LEADER) record.leader = *id;
    }
    journal_write(controller, &partition_record_schema, &record);
}
