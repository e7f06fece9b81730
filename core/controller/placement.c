#include "controller/placement.h"

#include "metadata/directories.h"

struct placement_broker {
    int32_t id;
    size_t rack; /* The index of the first broker in the same rack. */
    size_t load; /* Replicas of this topic. */
    bool chosen; /* For the partition in hand. */
};

static void add_brokers(struct placement *placement, const struct image *image, bool active,
                        struct map *racks) {
    MAP_FOR_EACH (const struct image_broker, registered, &image->brokers) {
        if (image_broker_is_active(image, registered->id) != active ||
            !image_broker_takes_replicas(registered))
            continue;
        size_t index = placement->brokers.count++;
        struct placement_broker *broker = &placement->brokers.items[index];
        struct bytes rack = bytes_of_string(registered->rack != NULL ? registered->rack : "");
        const struct placement_broker *neighbour = map_put(racks, rack, broker);
        broker->id = registered->id;
        broker->rack = neighbour != NULL ? neighbour->rack : index;
    }
}

struct placement placement_make(const struct image *image, struct arena *arena) {
    size_t count = map_count(&image->brokers);
    struct placement placement = {.turn = image->partition_count, .arena = arena};
    placement.brokers.items = arena_allocate(arena, count * sizeof(struct placement_broker));
    placement.rack_loads = arena_allocate(arena, count * sizeof(size_t));

    struct map racks = {.env = arena->env};
    add_brokers(&placement, image, true, &racks);
    placement.active_count = placement.brokers.count;
    add_brokers(&placement, image, false, &racks);
    map_free(&racks);
    return placement;
}

static bool is_better(const struct placement *placement, size_t index, size_t other_index) {
    const struct placement_broker *broker = &placement->brokers.items[index];
    const struct placement_broker *other = &placement->brokers.items[other_index];
    size_t rack_load = placement->rack_loads[broker->rack];
    size_t other_rack_load = placement->rack_loads[other->rack];
    if (rack_load != other_rack_load) return rack_load < other_rack_load;
    bool active = index < placement->active_count;
    if (active != (other_index < placement->active_count)) return active;
    return broker->load < other->load;
}

/* Among equals, the first from `start` on wins. */
static size_t best_follower(const struct placement *placement, size_t start) {
    size_t count = placement->brokers.count;
    size_t best = count;
    for (size_t step = 0; step < count; step++) {
        size_t index = (start + step) % count;
        if (placement->brokers.items[index].chosen) continue;
        if (best == count || is_better(placement, index, best)) best = index;
    }
    return best;
}

struct int32_array placement_next(struct placement *placement, size_t replica_count) {
    size_t active_count = placement->active_count;
    assert(active_count > 0 && replica_count <= placement->brokers.count);
    FOR_EACH (broker, placement->brokers) {
        broker->chosen = false;
        placement->rack_loads[broker->rack] = 0;
    }

    size_t turn = placement->turn++;
    size_t leader = turn % active_count;
    /* A leader's first follower differs from round to round, so that its partitions go to several
     * brokers when it fails. */
    size_t shift = active_count > 1 ? turn / active_count % (active_count - 1) : 0;
    size_t start = (leader + 1 + shift) % active_count;

    struct int32_array replicas = {0};
    while (replicas.count < replica_count) {
        size_t index = replicas.count == 0 ? leader : best_follower(placement, start);
        struct placement_broker *broker = &placement->brokers.items[index];
        broker->chosen = true;
        broker->load++;
        placement->rack_loads[broker->rack]++;
        *ARENA_PUSH(placement->arena, replicas) = broker->id;
    }
    return replicas;
}

/* A broker with several directories picks one itself, and says so later (KIP-858). */
struct uuid placement_directory(const struct image_broker *broker) {
    return broker->directories.count == 1 ? broker->directories.items[0] : DIRECTORY_UNASSIGNED;
}
