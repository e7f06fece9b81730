/* A client that scrapes and probes the nodes, and sometimes leaves in the middle. A page must be
 * well formed, must lie between what the node knew when it was asked and when it had answered, and
 * may lower no counter. After the faults, the pages together must show a cluster in good health. */
#include "base/fs.h"
#include "config/text.h"
#include "sim/client.h"
#include "sim/scrape.h"

enum { PROBE_CHANCE = 30 * PERCENT, LEAVE_CHANCE = 15 * PERCENT, LEAVE_AFTER_MAX_MS = 60 };

/* A node as the simulator sees it. */
struct glance {
    int64_t life; /* Differs for each of its processes. */
    bool is_up, was_ready, is_stopping;
    int64_t metadata_end, quorum_epoch;
};

struct scraper {
    struct client client;
    struct scraped {
        struct map samples; /* Of its latest page. */
        int64_t life;
        bool is_after_faults;
    } nodes[NODES_MAX + 1];
};

static struct glance glance_at(const struct member *member) {
    if (member->node == NULL) return (struct glance){member->start_count};
    return (struct glance){.life = member->start_count,
                           .is_up = true,
                           .was_ready = member->was_ready,
                           .is_stopping = member->state == MEMBER_STOPPING,
                           .metadata_end = node_metadata_end(member->node),
                           .quorum_epoch = node_quorum_epoch(member->node)};
}

static void scraper_check_between(struct scraper *scraper, int32_t id, const char *series,
                                  int64_t least, int64_t most) {
    double value = sample_value(&scraper->nodes[id].samples, series);
    if (value != NO_SAMPLE && (value < (double)least || value > (double)most))
        CLIENT_FAIL(&scraper->client, "bad-metric",
                    "node %d gave %s as %.0f, though it was from %" PRId64 " to %" PRId64, id,
                    series, value, least, most);
}

/* A topic's counts start afresh when its last replica has left the node. */
static void scraper_check_counters(struct scraper *scraper, int32_t id, const struct map *earlier) {
    MAP_FOR_EACH (const struct sample, sample, earlier) {
        if (!sample->is_counter || text_starts_with(bytes_of_string(sample->series), "klamm_topic"))
            continue;
        double value = sample_value(&scraper->nodes[id].samples, sample->series);
        if (value < sample->value)
            CLIENT_FAIL(&scraper->client, "bad-metric", "on node %d, %s fell from %f to %f", id,
                        sample->series, sample->value, value);
    }
}

static void scraper_on_page(struct scraper *scraper, int32_t id, struct bytes page,
                            struct glance before, struct glance after) {
    struct scraped *node = &scraper->nodes[id];
    struct map earlier = {.env = &scraper->client.env};
    MAP_FOR_EACH (struct sample, sample, &node->samples)
        map_put(&earlier, bytes_of_string(sample->series), sample);
    map_free(&node->samples);

    const char *line = samples_read(&node->samples, page);
    if (line != NULL)
        CLIENT_FAIL(&scraper->client, "bad-metric", "the page of node %d is malformed at: %.*s", id,
                    (int)strcspn(line, "\n"), line);
    if (node->life == before.life) scraper_check_counters(scraper, id, &earlier);
    samples_free(&earlier);
    node->life = before.life;
    scraper_check_between(scraper, id, "klamm_quorum_applied_offset", before.metadata_end,
                          after.metadata_end);
    scraper_check_between(scraper, id, "klamm_quorum_epoch", before.quorum_epoch,
                          after.quorum_epoch);
    scraper_check_between(scraper, id, "klamm_ready", 0, after.was_ready && !before.is_stopping);
}

static void scraper_leave_early(struct task *task, struct client *client, const char *host) {
    struct bytes request = HTTP_GET("/metrics");
    if (rng_chance(&client->rng, 50 * PERCENT))
        request.size = rng_below(&client->rng, request.size);
    io_handle socket = http_ask(task, host, request, env_now_ms(task->env) + client->timeout_ms);
    task_sleep(task, rng_between(&client->rng, 0, LEAVE_AFTER_MAX_MS));
    fs_close(task->env, &socket);
}

static void scraper_visit(struct task *task, struct scraper *scraper, int32_t id) {
    struct client *client = &scraper->client;
    const struct member *member = &client->run->members[id];
    bool has_healed = client->run->healed;
    bool probes = !has_healed && rng_chance(&client->rng, PROBE_CHANCE);
    if (!has_healed && rng_chance(&client->rng, LEAVE_CHANCE))
        scraper_leave_early(task, client, member->name.text);

    struct glance before = glance_at(member);
    int64_t deadline_ms = env_now_ms(task->env) + client->timeout_ms;
    struct bytes request = probes ? HTTP_GET("/readyz") : HTTP_GET("/metrics");
    struct http_answer answer =
        http_await(task, http_ask(task, member->name.text, request, deadline_ms), deadline_ms);
    struct glance after = glance_at(member);
    CLIENT_TRACE(client, "node%d answers %s with %d", id, probes ? "/readyz" : "/metrics",
                 answer.status);
    if (answer.status == 200 && before.is_up && after.is_up && before.life == after.life) {
        if (!probes) {
            scraper_on_page(scraper, id, answer.body, before, after);
            scraper->nodes[id].is_after_faults = has_healed;
        } else if (before.is_stopping || !after.was_ready) {
            CLIENT_FAIL(client, "bad-metric", "node %d said that it was ready, and was not", id);
        }
    }
    writer_free(&answer.text);
}

static void scraper_run(struct task *task, void *argument) {
    struct scraper *scraper = argument;
    struct client *client = &scraper->client;
    for (int32_t id = 1;; id = id % client->run->node_count + 1) {
        task_sleep(task, rng_between(&client->rng, 1, 2 * client->workload->every_ms));
        scraper_visit(task, scraper, id);
    }
}

static double scraper_sum(const struct scraper *scraper, const char *series) {
    double sum = 0;
    for (int32_t id = 1; id <= scraper->client.run->node_count; id++) {
        double value = sample_value(&scraper->nodes[id].samples, series);
        if (value != NO_SAMPLE) sum += value;
    }
    return sum;
}

static const char *scraper_unfinished(const struct client *client) {
    static const struct {
        const char *series, *complaint;
    } troubles[] = {
        {"klamm_offline_partitions", "is told of offline partitions"},
        {"klamm_under_replicated_partitions", "is told of under-replicated partitions"},
        {"klamm_under_min_isr_partitions", "is told of partitions below min.insync.replicas"},
        {"klamm_damaged_replicas", "is told of damaged replicas"},
        {"klamm_group_lags_unknown", "is not told of every lag"},
        {"klamm_recovering", "is told of a recovery"},
    };
    const struct scraper *scraper = (const struct scraper *)client;
    for (int32_t id = 1; id <= client->run->node_count; id++) {
        const struct map *samples = &scraper->nodes[id].samples;
        if (!scraper->nodes[id].is_after_faults) return "has not scraped every node";
        if (sample_value(samples, "klamm_ready") != 1) return "is told that a node is not ready";
        if (sample_value(samples, "klamm_quorum_leader") != client->run->quorum_leader)
            return "is told of another leader of the quorum";
        if (sample_value(samples, "klamm_cluster_partitions") !=
            scraper_sum(scraper, "klamm_led_partitions"))
            return "is not told of one leader for each partition";
    }
    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (scraper_sum(scraper, troubles[i].series) != 0) return troubles[i].complaint;
    return scraper_sum(scraper, "klamm_active_controller") == 1
               ? NULL
               : "is not told of one active controller";
}

void scraper_start(struct run *run, const struct workload *workload) {
    struct scraper *scraper = client_create(run, workload, "scraper", sizeof *scraper);
    struct client *client = &scraper->client;
    for (size_t id = 0; id <= NODES_MAX; id++) scraper->nodes[id].samples.env = &client->env;
    client->unfinished = scraper_unfinished;
    task_spawn(&client->env, &client->tasks, scraper_run, scraper);
}
