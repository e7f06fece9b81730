/* options.h: the command line of klamm-sim, read and checked. */
#pragma once

#include "sim/scenario.h"
#include "sim/trace.h"

enum verb { VERB_RUN = 1, VERB_REPLAY = 2, VERB_SHRINK = 4, VERB_SERVE = 8 };

enum { SCENARIOS_MAX = 256 };

struct options {
    const char *program;
    enum verb verb;
    BOUNDED(const char *, SCENARIOS_MAX) names;
    bool json, has_seeds;
    struct range seeds;
    size_t job_count; /* 0 runs in this process. */
    const char *bug;

    /* Of run. */
    bool fails_fast, reports_probes;
    uint32_t rerun_chance;

    /* Of replay and shrink. */
    const char *trace, *html, *out;
    struct trace_view view;
    char partition[SCENARIO_NAME_MAX + 16];
    uint64_t stop_event;

    /* Of serve. */
    int64_t port, retain_mib, memory_mib;
    BOUNDED(const char *, TOPICS_MAX) topics;
};

void options_init(struct options *options, const char *program, enum verb verb);
/* Reads what follows the verb. False after saying what is wrong. */
bool options_parse(struct options *options, int count, char *const *arguments);
