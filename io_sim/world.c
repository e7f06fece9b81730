#include "io_sim/world.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "io_sim/socket.h"

static const int64_t WALL_CLOCK_START_MS = 1767225600000; /* 2026-01-01 */

struct appointment {
    struct event event;
    struct list_link link;
    void (*run)(void *);
    void *argument;
};

struct world *world_create(uint64_t seed) {
    /* Files and buffers come and go all the time: keep their memory out of the kernel's hands. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 1024 * MIB);

    struct world *world = MUST_NEW(struct world);
    world->seed = seed;
    world->wall_start_ms = WALL_CLOCK_START_MS;
    world->network = (struct network_settings){.latency = {.min_us = 50, .max_us = 500},
                                               .buffer_size = 256 * KIB,
                                               .connect_timeout_ms = 127000};
    return world;
}

static void host_free(struct host *host) {
    tree_free(&host->disk.tree);
    free(host->routes);
    free(host->name);
    free(host);
}

void world_free(struct world *world) {
    assert(!world->in_event);
    LIST_FOR_EACH (struct process, process, &world->processes, link) process_end(process, END_EXIT);
    LIST_FOR_EACH (struct process, process, &world->processes, link) {
        process_drop(process);
        free(process);
    }
    assert(world->sockets.count == 0);
    LIST_FOR_EACH (struct host, host, &world->hosts, link) host_free(host);
    LIST_FOR_EACH (struct appointment, appointment, &world->appointments, link) free(appointment);
    for (struct flight *flight = world->spare_flights, *next; flight != NULL; flight = next) {
        next = flight->next_spare;
        free(flight);
    }
    socket_free_spares(world);
    fiber_pool_free(&world->fibers);
    queue_free(&world->queue);
    free(world);
}

void world_set_hooks(struct world *world, struct world_hooks hooks) {
    world->hooks = hooks;
}

static void world_drop_ended(struct world *world) {
    while (world->ended.count > 0) {
        struct process *process = LIST_FIRST(&world->ended, struct process, ended_link);
        if (process->halted && process->hooks.halted != NULL)
            process->hooks.halted(process->hooks.context, process->exit_code);
        process_drop(process);
    }
}

/* Posts wait for the events that are due, and each takes a microsecond, so that a chain of posts
 * cannot stop the clock. */
static bool world_step_until_us(struct world *world, int64_t limit_us) {
    assert(!world->in_event);
    world_drop_ended(world);
    int64_t next_us = queue_next_us(&world->queue);
    bool post = world->posts.count > 0 && next_us > world->now_us;
    int64_t at_us = post ? world->now_us + 1 : MAX(next_us, world->now_us);
    if (at_us == FOREVER || at_us > limit_us) return false;

    world->now_us = at_us;
    world->events++;
    if (world->hooks.event != NULL) world->hooks.event(world->hooks.context);
    world_mix_word(world, (uint64_t)at_us);
    world->in_event = true;
    if (post) {
        flight_run_post(world);
    } else {
        struct event *event = queue_pop(&world->queue);
        event->fire(event);
    }
    world->in_event = false;
    world_drop_ended(world);
    return true;
}

bool world_step(struct world *world) {
    return world_step_until_us(world, FOREVER);
}

bool world_step_until(struct world *world, int64_t at_ms) {
    int64_t at_us = microseconds(at_ms);
    if (world_step_until_us(world, at_us)) return true;
    if (at_us != FOREVER) world->now_us = MAX(world->now_us, at_us);
    return false;
}

void world_run_until(struct world *world, int64_t at_ms) {
    while (world_step_until(world, at_ms)) {
    }
}

static void appointment_fire(struct event *event) {
    struct appointment *appointment = CONTAINER_OF(event, struct appointment, event);
    struct appointment copy = *appointment;
    list_remove(&appointment->link);
    free(appointment);
    copy.run(copy.argument);
}

void world_schedule(struct world *world, int64_t at_ms, void (*run)(void *), void *argument) {
    struct appointment *appointment = must_resize(NULL, sizeof *appointment);
    *appointment =
        (struct appointment){.event.fire = appointment_fire, .run = run, .argument = argument};
    list_push(&world->appointments, &appointment->link);
    queue_schedule(&world->queue, &appointment->event, MAX(microseconds(at_ms), world->now_us));
}

int64_t world_now_ms(const struct world *world) {
    return world->now_us / 1000;
}

int64_t world_now_us(const struct world *world) {
    return world->now_us;
}

int64_t world_next_ms(const struct world *world) {
    int64_t next_us = world->posts.count > 0 ? world->now_us : queue_next_us(&world->queue);
    return next_us == FOREVER ? FOREVER : (next_us + 999) / 1000;
}

uint64_t world_events(const struct world *world) {
    return world->events;
}

const struct world_counters *world_counters(const struct world *world) {
    return &world->counters;
}

struct rng world_rng(const struct world *world, const char *name) {
    return rng_make(world->seed, name);
}

uint64_t world_digest(const struct world *world) {
    return XXH3_64bits_withSeed(world->block, world->block_count * sizeof *world->block,
                                world->digest);
}

void world_digest_block(struct world *world) {
    world->digest = world_digest(world);
    world->block_count = 0;
}

void world_mix(struct world *world, struct bytes data) {
    world_mix_word(world, XXH3_64bits(data.data, data.size));
}

struct host *world_add_host(struct world *world, const char *name) {
    struct host *host = MUST_NEW(struct host);
    host->world = world;
    host->name = must_copy_string(name);
    host->index = world->hosts.count;
    host->powered = true;
    host->wall_offset_ms = world->wall_start_ms;
    list_push(&world->hosts, &host->link);
    network_add_host(host);
    disk_init(host);
    return host;
}

const char *host_name(const struct host *host) {
    return host->name;
}

void host_step_wall_clock(struct host *host, int64_t step_ms) {
    host->wall_offset_ms += step_ms;
}

int64_t host_wall_clock_error_ms(const struct host *host) {
    return host_now_us(host) / 1000 + host->wall_offset_ms - world_wall_ms(host->world);
}

bool host_lose_power(struct host *host) {
    host->world->counters.power_losses++;
    network_lose_power(host);
    LIST_FOR_EACH (struct process, process, &host->world->processes, link)
        if (process->host == host) process_end(process, END_POWER_LOSS);
    return disk_lose_power(host);
}

int64_t world_wall_ms(const struct world *world) {
    return world->wall_start_ms + world_now_ms(world);
}

void world_set_wall_ms(struct world *world, int64_t wall_ms) {
    int64_t step_ms = wall_ms - world_wall_ms(world);
    world->wall_start_ms += step_ms;
    LIST_FOR_EACH (struct host, host, &world->hosts, link) host_step_wall_clock(host, step_ms);
}
