/* monitor.h: a node as its operator sees it: /metrics, /healthz and /readyz on
 * klamm.metrics.listener, and the request log. docs/operations.md describes them.
 *
 * It only looks. One scrape is made at a time, in slices between which the node goes on, so its
 * values are not all of one instant. */
#pragma once

#include "base/io_usage.h"
#include "monitor/http.h"
#include "monitor/requests.h"

struct config;
struct coordinator;
struct raft;
struct replicas;
struct server;

enum { SCRAPE_PAUSE_MS = 50 }; /* Between two scrapes, so that they cannot take over the node. */

/* What may change from one wait to the next. */
struct node_state {
    const char *hindrance;   /* Why it is not ready, or NULL. */
    const struct raft *raft; /* NULL unless the quorum is open. */
    int64_t metadata_end;
    bool is_active_controller;
};

/* The node sets the first group of fields, zeroes the rest and calls monitor_init. The parts that
 * it points to last until monitor_close, and hold nothing more once the replicas have stopped. */
struct monitor {
    struct env *env;
    const struct config *config;
    const char *cluster_id;
    const struct replicas *replicas;
    const struct coordinator *groups;
    struct server *broker_server, *controller_server;
    struct node_state (*look)(void *context);
    void *context;

    int64_t started_wall_ms;
    struct request_meters requests;
    struct http_server http;
    struct task_lock scraping;
    int64_t next_scrape_ms;

    /* For the threads' idle share: the last two readings, the older first. */
    struct timer usage_timer;
    struct usage_reading {
        int64_t at_us, idle_us[USAGE_POOLS_MAX];
    } usage_readings[2];
};

void monitor_init(struct monitor *monitor);
/* Starts the listener, if there is to be one. False after env_fail. */
bool monitor_open(struct task *task, struct monitor *monitor);
void monitor_close(struct task *task, struct monitor *monitor);

void monitor_log_requests(struct monitor *monitor, bool logs);
