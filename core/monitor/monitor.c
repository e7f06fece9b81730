#include "monitor/reports.h"

#include "base/probe.h"
#include "config/config.h"
#include "net/server.h"

static void monitor_report(struct monitor *monitor, struct page *page) {
    struct node_state state = monitor->look(monitor->context);
    if (monitor->env->meters.recovery.is_running) PROBE(monitor->env, "scrape-during-recovery");
    report_node(monitor, &state, page);
    report_cluster(monitor, &state, page);
    report_process(monitor, page);
    request_meters_report(&monitor->requests, page);
    if (!monitor->config->is_broker) return;

    size_t omitted_topics = report_replicas(monitor, page);
    size_t omitted_lags = report_groups(monitor, page);
    page_family(page, "klamm_omitted_label_sets");
    page_count(page, "kind=\"topic\"", omitted_topics);
    page_count(page, "kind=\"lag\"", omitted_lags);
}

static enum http_status answer_metrics(struct task *task, void *context, struct writer *body) {
    struct monitor *monitor = context;
    task_lock(task, &monitor->scraping);
    int64_t pause_ms = monitor->next_scrape_ms - env_now_ms(task->env);
    if (pause_ms > 0) task_sleep(task, pause_ms);
    if (!task_is_cancelled(task)) {
        struct page page = {task, body, .arena.env = task->env};
        monitor_report(monitor, &page);
        arena_free(&page.arena);
    }
    monitor->next_scrape_ms = env_now_ms(task->env) + SCRAPE_PAUSE_MS;
    task_unlock(&monitor->scraping);
    return task_is_cancelled(task) ? HTTP_UNAVAILABLE : HTTP_OK;
}

/* Any answer shows that the event loop turns. A node with a worse problem stops by itself. */
static enum http_status answer_health(struct task *task, void *context, struct writer *body) {
    (void)task;
    (void)context;
    write_text(body, "alive\n");
    return HTTP_OK;
}

static enum http_status answer_readiness(struct task *task, void *context, struct writer *body) {
    const struct monitor *monitor = context;
    const struct recovery_progress *recovery = &task->env->meters.recovery;
    const char *hindrance = monitor->look(monitor->context).hindrance;
    write_text(body, "%s", hindrance != NULL ? hindrance : "ready");
    if (recovery->is_running)
        write_text(body, ": %zu of %zu logs loaded and %" PRIu64 " MiB read",
                   recovery->loaded_count, recovery->log_count, recovery->read_size / MIB);
    write_text(body, "\n");
    return hindrance != NULL ? HTTP_UNAVAILABLE : HTTP_OK;
}

static const struct http_route routes[] = {
    {"/metrics", answer_metrics, PAGE_CONTENT_TYPE, .is_costly = true},
    {"/healthz", answer_health},
    {"/readyz", answer_readiness},
    {0},
};

void monitor_log_requests(struct monitor *monitor, bool logs) {
    struct request_meters *requests = &monitor->requests;
    bool observes = logs || monitor->config->klamm_metrics_listener.host != NULL;
    requests->logs = logs;
    monitor->broker_server->observer = observes ? &requests->broker_observer : NULL;
    monitor->controller_server->observer = observes ? &requests->controller_observer : NULL;
}

void monitor_init(struct monitor *monitor) {
    monitor->http.env = monitor->env;
    monitor->http.routes = routes;
    monitor->http.context = monitor;
    request_meters_init(&monitor->requests);
    monitor_log_requests(monitor, monitor->config->klamm_log_requests);
}

bool monitor_open(struct task *task, struct monitor *monitor) {
    struct endpoint address = monitor->config->klamm_metrics_listener;
    if (address.host == NULL) return true;
    monitor->started_wall_ms = env_wall_ms(task->env);
    report_process_prepare(monitor);
    enum status status = http_listen(task, &monitor->http, address.host, &address.port);
    if (status != STATUS_OK) {
        env_fail(task->env,
                 "Cannot listen on %s:%d for metrics: %s. Choose another address in "
                 "klamm.metrics.listener.",
                 address.host, address.port, status_text(status));
        return false;
    }
    log_info(task->env, "Serving /metrics, /healthz and /readyz on %s:%d", address.host,
             address.port);
    return true;
}

void monitor_close(struct task *task, struct monitor *monitor) {
    timer_stop(&monitor->usage_timer);
    http_close(task, &monitor->http);
}
