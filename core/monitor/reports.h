/* reports.h: the parts of a scrape. Private to this folder. Those that take no state may wait. */
#pragma once

#include "monitor/monitor.h"
#include "monitor/page.h"

/* Labels that clients choose. What lies beyond these is left out, and counted. */
enum { REPORTED_TOPICS_MAX = 10000, REPORTED_LAGS_MAX = 20000 };

/* report_node.c */
void report_node(const struct monitor *monitor, const struct node_state *state, struct page *page);
void report_cluster(const struct monitor *monitor, const struct node_state *state,
                    struct page *page);

/* report_process.c */
void report_process(const struct monitor *monitor, struct page *page);
/* Takes a reading now, and every USAGE_WINDOW_MS until `usage_timer` is stopped. */
void report_process_prepare(struct monitor *monitor);

/* report_replicas.c. Gives how many topics it left out. */
size_t report_replicas(const struct monitor *monitor, struct page *page);

/* report_groups.c. Gives how many lags it left out for their number. */
size_t report_groups(const struct monitor *monitor, struct page *page);
