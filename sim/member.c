#include "sim/member.h"

#include <xxhash.h>

#include "metadata/image.h"
#include "node/node.h"
#include "sim/directories.h"
#include "sim/inspector.h"
#include "sim/postmortem.h"
#include "sim/run.h"
#include "sim/tenant.h"
#include "sim/upgrader.h"

enum {
    IMAGE_CHECK_INTERVAL = 32, /* In metadata offsets. */
    BUGGIFY_CHANCE = 10 * PERCENT,
    BUGGIFY_EAGER_CHANCE = 40 * PERCENT,
};

static void member_on_log(void *context, enum log_level level, const char *line) {
    static const char *const levels[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    struct member *member = context;
    if (level == LOG_ERROR) snprintf(member->last_error, sizeof member->last_error, "%s", line);
    TRACE(member->run, member->name.text, "%s %s", levels[level], line);
}

static struct member *member_of_io(struct io *io) {
    return process_context(process_of_io(io));
}

/* The seed switches each site on or off for the whole run, and makes a few of them eager. */
static bool member_buggify(struct io *io, const char *site) {
    struct member *member = member_of_io(io);
    const struct run *run = member->run;
    uint64_t draw = rng_below(&member->buggify_rng, CERTAIN);
    if (run->faults.ended || draw >= BUGGIFY_EAGER_CHANCE) return false;
    struct rng rng = rng_make(run->options.seed, site);
    return rng_chance(&rng, run->scenario->buggify_chance) &&
           (draw < BUGGIFY_CHANCE || rng_chance(&rng, 30 * PERCENT));
}

static void member_probe(struct io *io, const char *name) {
    struct member *member = member_of_io(io);
    struct run *run = member->run;
    TRACE(run, member->name.text, "probe %s", name);
    steps_on_probe(run, name);
    int probe = probe_find(bytes_of_string(name));
    if (probe >= 0) {
        probe_set_add(&run->outcome->probes, probe);
        faults_on_probe(run, member, probe);
    }
    inspector_on_probe(run, member, name);
    if (strcmp(name, "raft-elected") == 0) quorum_on_elected(member);
    if (strcmp(name, "empty-group-removed") == 0)
        for (size_t i = 0; i < run->scenario->group_count; i++)
            group_model_on_removal(&run->groups[i]);
    for (size_t i = 0; i < run->scenario->expectations.count; i++)
        if (strcmp(run->scenario->expectations.items[i].probe.text, name) == 0)
            run->probe_hits[i]++;
}

static void member_on_start_time(void *argument) {
    struct member *member = argument;
    if (member->run->faults.outcasts & host_bit(member->id)) return;
    if (member->state == MEMBER_DOWN && world_now_ms(member->run->world) >= member->start_at_ms)
        member_start(member);
}

static void member_go_down(struct member *member, bool clean) {
    struct run *run = member->run;
    member->state = MEMBER_DOWN;
    member->node = NULL;
    replica_sets_on_stop(run, member, clean);

    member->start_at_ms = FOREVER;
    if (run->faults.over || (member->downtime_ms == FOREVER && !run->healed)) return;
    member->start_at_ms = world_now_ms(run->world) + (run->healed ? 0 : member->downtime_ms);
    world_schedule(run->world, member->start_at_ms, member_on_start_time, member);
}

static void member_on_halt(void *context, int exit_code) {
    struct member *member = context;
    TRACE(member->run, member->name.text, "halted with exit code %d", exit_code);
    /* A failing sync drops its pages before it returns, and a read may come upon the hole first. */
    bool dropped_pages = disk_losses(member->host) != member->losses_seen;
    bool gave_up = member->met_full_disk && member->state == MEMBER_STOPPING;
    if (!member->disk_failed && !gave_up && !dropped_pages)
        verdict_fail(member->run->verdict, "halt", "node %d halted though its disk is sound: %s",
                     member->id, member->last_error);
    member_go_down(member, false);
}

struct config_source member_config_source(const struct member *member, struct writer *text) {
    const struct run *run = member->run;
    plan_write_seated(&run->plan, member->id, quorum_seat(run, member->id), text);
    return (struct config_source){.file_name = run->scenario->name.text,
                                  .text = writer_bytes(text),
                                  .overrides = run->options.overrides[member->id].items,
                                  .override_count = run->options.overrides[member->id].count};
}

static bool member_start_process(struct member *member) {
    struct run *run = member->run;
    member->process = host_start_process(
        member->host, (struct process_hooks){member, member_on_log, member_on_halt});
    struct io *io = process_io(member->process);
    io->log_level = run->options.trace != NULL ? LOG_DEBUG : LOG_ERROR;
    io->bug = run->options.bug;
    io->buggify = member_buggify;
    io->probe = member_probe;
    env_init(&member->env, io);
    member->was_ready = member->disk_failed = member->met_full_disk = false;
    member->last_error[0] = '\0';

    struct writer text = {.env = &member->env};
    struct config_source source = member_config_source(member, &text);
    struct config_error error;
    member->config = config_load(&member->env, &source, &error);
    writer_free(&text);
    if (member->config == NULL) verdict_fail(run->verdict, "bad-setting", "%s", error.text);
    return member->config != NULL;
}

static void member_exit_process(struct member *member) {
    config_free(member->config);
    env_close(&member->env);
    struct process_usage left = process_exit(member->process);
    if (process_usage_is_zero(left)) return;
    verdict_fail(member->run->verdict, "leak",
                 "node %d stopped cleanly and left %zu bytes in %zu allocations, %zu handles, "
                 "%zu fibers and %zu operations",
                 member->id, left.bytes, left.allocations, left.handles, left.fibers, left.ops);
}

static void member_on_exit_time(void *argument) {
    struct member *member = argument;
    if (member->state != MEMBER_STOPPED) return;
    TRACE(member->run, member->name.text, "exited");
    member_exit_process(member);
    /* One that had not finished registering cannot prove to the controller that it is whole. */
    bool is_whole =
        !member->disk_failed && (!member->met_full_disk || directories_are_marked(member));
    member_go_down(member, member->was_ready && is_whole);
}

static void member_on_stopped(void *context) {
    struct member *member = context;
    struct world *world = member->run->world;
    member->state = MEMBER_STOPPED;
    member->node = NULL;
    world_schedule(world, world_now_ms(world) + 1, member_on_exit_time, member);
}

static void member_on_ready(void *context) {
    struct member *member = context;
    if (member->state != MEMBER_STARTING) return;
    member->state = MEMBER_READY;
    member->was_ready = true;
    member->has_died = false;
    member->ready_ms = world_now_ms(member->run->world);
}

static void member_on_quorum_led(void *context, int32_t epoch) {
    struct member *member = context;
    struct run *run = member->run;
    invariants_on_leader(&run->invariants, "__cluster_metadata", (struct uuid){{0}}, 0, epoch,
                         member->id);
    if (run->quorum_leader != 0 && !run->faults.over) run->outcome->metrics[METRIC_ELECTIONS]++;
    if (epoch < run->quorum_epoch) return;
    run->quorum_leader = member->id;
    run->quorum_epoch = epoch;
    run->liveness.led_ms = world_now_ms(run->world);
}

/* A sum, since an image that came from a snapshot may list its records in another order. */
static void add_record_digest(void *sink, struct bytes record) {
    *(uint64_t *)sink += XXH3_64bits(record.data, record.size);
}

static void member_on_metadata(void *context, int64_t offset, struct bytes record) {
    struct member *member = context;
    struct run *run = member->run;
    const struct image *image = node_image(member->node);
    struct metadata_digests digests = {0};
    add_record_digest(&digests.record, record);
    if (offset % IMAGE_CHECK_INTERVAL == 0) image_write(image, add_record_digest, &digests.image);
    if (invariants_on_metadata(&run->invariants, offset, digests, member->id)) {
        replica_sets_on_newest_image(run, image);
        upgrader_check_record(run, image, record);
    }
    quorum_on_commit(member, offset);
    replica_sets_note_catch_up(run, member);
}

static void member_on_partition_led(void *context, const struct replica_view *replica) {
    struct member *member = context;
    invariants_on_leader(&member->run->invariants, replica->topic, replica->topic_id,
                         replica->partition, replica->leader_epoch, member->id);
    replica_sets_on_leader(member->run, member, replica);
}

static void member_on_watermark(void *context, const struct replica_view *replica) {
    const struct member *member = context;
    replica_sets_on_watermark(member->run, member, replica);
}

void member_start(struct member *member) {
    TRACE(member->run, member->name.text, "starting");
    replica_sets_note_losses(member->run, member);
    rot_surface(member);
    postmortem_hold(member);
    if (!member_start_process(member)) return;
    member->start_count++;
    member->state = MEMBER_STARTING;
    member->node = node_start(&member->env, member->config,
                              &(struct node_hooks){.context = member,
                                                   .ready = member_on_ready,
                                                   .stopped = member_on_stopped,
                                                   .quorum_led = member_on_quorum_led,
                                                   .metadata_applied = member_on_metadata,
                                                   .partition_led = member_on_partition_led,
                                                   .watermark_raised = member_on_watermark,
                                                   .watermark_copied = member_on_watermark});
}

static void member_format(struct task *task, void *argument) {
    struct member *member = argument;
    if (!quorum_format(task, member) || !tenants_format(task, member->run->scenario, member->config,
                                                        upgrader_first_levels(member->run)))
        verdict_fail(member->run->verdict, "halt", "node %d could not be formatted: %s", member->id,
                     member->last_error);
}

static void member_pick_disk(struct member *member) {
    struct rng rng = world_rng(member->run->world, member->name.text);
    struct disk_settings *disk = disk_settings(member->host);
    disk->latency = (struct latency){10, rng_between(&rng, 50, 1000), PERCENT / 2, 20 * 1000};
    disk->sync_latency = (struct latency){100, rng_between(&rng, 500, 10000), PERCENT, 200 * 1000};
    member->buggify_rng.state = rng_next(&rng);
}

static void member_format_disk(struct member *member, struct world *world) {
    if (!member_start_process(member)) return;
    struct task_group tasks = {0};
    task_spawn(&member->env, &tasks, member_format, member);
    while (!task_group_is_empty(&tasks) && world_step(world)) continue;
    member_exit_process(member);
}

/* The new disk is formatted in a world of its own, where no fault and no time can come between. */
void member_replace_disk(struct member *member, uint64_t seed) {
    assert(member->state == MEMBER_DOWN);
    quorum_on_losing_disk(member);
    struct world *workshop = world_create(seed);
    struct member twin = {.run = member->run, .id = member->id, .name = member->name};
    twin.host = world_add_host(workshop, member->name.text);
    member_format_disk(&twin, workshop);
    disk_copy(member->host, twin.host);
    world_free(workshop);
    quorum_on_new_disk(member);
}

void member_install(struct member *member, struct run *run, int32_t id) {
    member->run = run;
    member->id = id;
    member->name = node_host_name(id);
    member->host = world_add_host(run->world, member->name.text);
    member_pick_disk(member);
    if (run->scenario->nodes.items[id - 1].is_broker) run->brokers |= host_bit(id);
    if (run->scenario->nodes.items[id - 1].is_controller) run->controllers |= host_bit(id);
    member_format_disk(member, run->world);
    quorum_on_new_disk(member);
}

void member_shut_down(struct member *member, int64_t downtime_ms) {
    assert(member_is_up(member));
    member->state = MEMBER_STOPPING;
    member->downtime_ms = downtime_ms;
    node_shutdown(member->node);
}

void member_crash(struct member *member, int64_t downtime_ms) {
    assert(member->state != MEMBER_DOWN);
    member->downtime_ms = downtime_ms;
    process_crash(member->process);
    member_go_down(member, false);
}

void member_lose_power(struct member *member, int64_t downtime_ms) {
    member->downtime_ms = downtime_ms;
    if (host_lose_power(member->host)) TRACE(member->run, member->name.text, "lost unsynced data");
    member_go_down(member, member->state == MEMBER_DOWN);
}
