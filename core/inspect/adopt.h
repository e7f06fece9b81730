/* adopt.h: whether klamm can take over a node of Apache Kafka, on its settings and directories.
 *
 * The checks change nothing and take no lock, so Kafka may still be running. What they know of the
 * cluster comes from the node's own copy of the metadata log. */
#pragma once

#include "base/task.h"
#include "inspect/printer.h"
#include "metadata/image.h"

/* The caller sets `printer`, or leaves it NULL to have the findings logged, and zeroes the rest. */
struct adoption {
    struct printer *printer;
    int64_t obstacles;   /* Each keeps klamm from starting. */
    int64_t cautions;    /* Of things that will change, or could not be checked. */
    struct image *image; /* After adoption_check. The caller frees it. */

    /* Private. */
    struct task *task;
    const struct config *config;
};

/* As config_load, but every setting that klamm refuses is an obstacle, and the rest still count.
 * NULL, with an obstacle too, if they make no node. */
struct config *adoption_load_config(struct task *task, struct adoption *adoption,
                                    struct config_source source);
/* Checks security, the directories and the metadata. True if there has been no obstacle. */
bool adoption_check(struct task *task, struct adoption *adoption, const struct config *config);
/* The last line of the report. */
void adoption_print_summary(const struct adoption *adoption);

/* The rest is for the files that take part. */

enum severity { SEVERITY_OBSTACLE, SEVERITY_CAUTION };

/* `subject` names the setting, feature or file. `problem` and `remedy` are whole sentences. */
void adoption_report(struct adoption *adoption, enum severity severity, const char *subject,
                     const char *problem, const char *remedy, ...) PRINTF_LIKE(5, 6);

/* adopt_files.c */
void adoption_check_directories(struct adoption *adoption);
/* Replays the newest snapshot, and the log after it, into the image. */
void adoption_read_metadata(struct adoption *adoption);

/* adopt_cluster.c: judges the image. */
void adoption_check_cluster(struct adoption *adoption);
