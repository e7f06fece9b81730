/* klamm-load: times one load against brokers on loopback, verifies it, and prints one JSON line.
 * generator.py is its caller. */
#include <signal.h>
#include <string.h>

#include "loads.h"

static const struct {
    const char *name;
    void (*run)(const struct plan *plan, struct meter *meter);
} loads[] = {
    {"produce", load_produce}, {"fetch", load_fetch},   {"frames", load_frames},
    {"latency", load_latency}, {"commit", load_commit}, {"transact", load_transact},
};

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; argc > 2 && i < sizeof loads / sizeof *loads; i++) {
        if (strcmp(argv[1], loads[i].name) != 0) continue;
        struct plan plan = plan_parse(argc - 2, argv + 2);
        struct meter meter = meter_make(&plan);
        loads[i].run(&plan, &meter);
        meter_print(&meter);
        return 0;
    }
    plan_usage();
}
