/* serve_checks.h: what can be checked of a cluster whose clients are outside, and whose records the
 * model therefore does not know. */
#pragma once

struct run;

/* Before the nodes start: holds the declared topics to their budget, whoever writes to them. */
void serve_checks_init(struct run *run);
/* After new metadata: follows what a client has made of their settings. */
void serve_checks_follow_settings(struct run *run);
/* Heals all faults. Every partition of every topic must then get all its replicas in sync, with the
 * same batches. */
void serve_checks_finish(struct run *run);
