/* meter.h: the timed part of a run, and the figures that the run prints once it is verified. */
#ifndef KLAMM_LOAD_METER_H
#define KLAMM_LOAD_METER_H

#include <stdbool.h>

#include "plan.h"

enum { METER_FIGURES_MAX = 16 };

struct meter {
    const struct plan *plan;
    int64_t start_ns;
    int64_t deadline_ns; /* 0 before the timed part. */
    bool just_started;
    int64_t broker_cpu_ns;
    int64_t main_thread_cpu_ns;
    int64_t generator_cpu_ns;
    int figure_count;
    struct {
        const char *name;
        double value;
    } figures[METER_FIGURES_MAX];
};

/* The monotonic clock. */
int64_t meter_now_ns(void);

/* Makes SIGUSR1 end the timed part. */
struct meter meter_make(const struct plan *plan);

void meter_start(struct meter *meter);
/* True at least once after the start, so that no run is empty. */
bool meter_is_running(struct meter *meter);
/* With --hold, this then waits for the end of standard input. */
void meter_stop(struct meter *meter, int64_t records);

void meter_note(struct meter *meter, const char *name, double value);
/* One JSON object on one line. */
void meter_print(const struct meter *meter);

#endif
