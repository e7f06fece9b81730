/* Faults that fill a node's disk, or kill one of its log directories; and the operator who restarts
 * a node that has lost a directory, once the disk is sound again. */
#include "sim/directories.h"

#include "sim/run.h"

enum { ROOM_BITS_MAX = 13, SERVICE_POLL_MS = 500, SERVICE_DOWNTIME_MS = 100 };

/* Another process takes all but a little of the disk. What the node frees is its own to use. */
static void full_begin(struct strike *strike, struct member *member) {
    strike->amount = 1;
    uint64_t room = rng_below(&strike->rng, 1U << rng_below(&strike->rng, ROOM_BITS_MAX + 1));
    disk_settings(member->host)->capacity = disk_used(member->host) + room;
    strike_count(strike);
}

static void full_end(struct strike *strike, struct member *member) {
    (void)strike;
    if (strikes_total(member, FAULT_DISK_FULL) == 0)
        disk_settings(member->host)->capacity = DISK_CAPACITY;
}

/* A node cannot note a clean stop on it. */
const struct fault_type fault_disk_full = {HARM_UNCLEAN, .hits_stopped = true, .begin = full_begin,
                                           .end = full_end};

static host_set directory_victims(const struct run *run) {
    return directories_of(run).count > 1 ? run->brokers : 0;
}

/* One at a time on a node: that of the strike whose `progress` has the node. */
static void death_begin(struct strike *strike, struct member *member) {
    struct directories directories = directories_of(strike->run);
    if (directories.count < 2 || disk_dead_directory(member->host) != NULL) return;
    strike->progress |= host_bit(member->id);
    size_t index = 1 + rng_below(&strike->rng, directories.count - 1);
    TRACE(strike->run, "fault", "%s dies on %s", directories.items[index].text, member->name.text);
    disk_kill_directory(member->host, directories.items[index].text);
    strike_count(strike);
}

static void failure_end(struct strike *strike, struct member *member) {
    if (strike->progress & host_bit(member->id)) disk_kill_directory(member->host, NULL);
}

/* The new disk's meta.properties has no directory.id, so the node gives it one. */
static void loss_end(struct strike *strike, struct member *member) {
    if ((strike->progress & host_bit(member->id)) == 0) return;
    struct path directory = path_format("%s", disk_dead_directory(member->host));
    TRACE(strike->run, "fault", "%s is replaced on %s", directory.text, member->name.text);
    if (member->state != MEMBER_DOWN) member_crash(member, SERVICE_DOWNTIME_MS);
    disk_kill_directory(member->host, NULL);
    disk_remove(member->host, directory.text);
    struct path text =
        path_format("version=1\ncluster.id=" SIMULATED_CLUSTER_ID "\nnode.id=%d\n", member->id);
    disk_write(member->host, path_format("%s/meta.properties", directory.text).text,
               bytes_of_string(text.text));
    replica_sets_on_wipe(strike->run, member);
}

const struct fault_type fault_directory_failure = {HARM_LOSSY, .hits_stopped = true,
                                                   .begin = death_begin, .end = failure_end,
                                                   .victims = directory_victims};
const struct fault_type fault_directory_loss = {HARM_WIPED, .hits_stopped = true,
                                                .begin = death_begin, .end = loss_end,
                                                .victims = directory_victims};

static void member_on_service_time(void *argument) {
    struct member *member = argument;
    struct world *world = member->run->world;
    member->awaits_service = member->disk_failed && member_is_up(member);
    if (!member->awaits_service) return;
    if (disk_dead_directory(member->host) != NULL) {
        world_schedule(world, world_now_ms(world) + SERVICE_POLL_MS, member_on_service_time,
                       member);
        return;
    }
    TRACE(member->run, "fault", "%s is restarted to get its directory back", member->name.text);
    member->awaits_service = false;
    member_shut_down(member, SERVICE_DOWNTIME_MS);
}

bool directories_on_error(struct member *member) {
    if (directories_of(member->run).count == 1) return false;
    struct world *world = member->run->world;
    member->disk_failed = true;
    if (!member->awaits_service)
        world_schedule(world, world_now_ms(world) + SERVICE_POLL_MS, member_on_service_time,
                       member);
    member->awaits_service = true;
    replica_sets_on_directory_failure(member->run, member);
    return disk_dead_directory(member->host) != NULL;
}
