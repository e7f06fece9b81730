#include "meter.h"

#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "wire.h"

static volatile sig_atomic_t told_to_stop;

static void on_signal(int number) {
    (void)number;
    told_to_stop = 1;
}

static int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    if (clock_gettime(clock, &now) != 0) fail("cannot read a clock; has a broker exited?");
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t meter_now_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

/* The time that all threads of a process have spent, in user space and in the kernel. */
static int64_t process_cpu_ns(pid_t pid) {
    clockid_t clock;
    if (clock_getcpuclockid(pid, &clock) != 0) fail("there is no process %d", pid);
    return clock_ns(clock);
}

/* 0 where the kernel keeps no such count. */
static int64_t main_thread_cpu_ns(pid_t pid) {
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/schedstat", pid, pid);
    FILE *file = fopen(text, "r");
    if (file == NULL) return 0;
    int64_t spent_ns = fgets(text, sizeof text, file) != NULL ? strtoll(text, NULL, 10) : 0;
    fclose(file);
    return spent_ns;
}

static int64_t over_brokers(const struct plan *plan, int64_t (*spent_ns)(pid_t)) {
    int64_t sum = 0;
    for (int64_t i = 0; i < plan->processes; i++) sum += spent_ns((pid_t)plan->pids[i]);
    return sum;
}

struct meter meter_make(const struct plan *plan) {
    signal(SIGUSR1, on_signal);
    return (struct meter){.plan = plan};
}

static void announce(const struct meter *meter, const char *line) {
    if (!meter->plan->hold) return;
    puts(line);
    fflush(stdout);
}

void meter_start(struct meter *meter) {
    announce(meter, "timing");
    meter->main_thread_cpu_ns = over_brokers(meter->plan, main_thread_cpu_ns);
    meter->broker_cpu_ns = over_brokers(meter->plan, process_cpu_ns);
    meter->generator_cpu_ns = process_cpu_ns(getpid());
    meter->just_started = true;
    meter->start_ns = meter_now_ns();
    meter->deadline_ns = meter->start_ns + meter->plan->duration_ms * 1000000;
}

bool meter_is_running(struct meter *meter) {
    bool is_first = meter->just_started;
    meter->just_started = false;
    return is_first || (!told_to_stop && meter_now_ns() < meter->deadline_ns);
}

static void note_seconds(struct meter *meter, const char *name, int64_t from_ns, int64_t to_ns) {
    meter_note(meter, name, (double)(to_ns - from_ns) / 1e9);
}

void meter_stop(struct meter *meter, int64_t records) {
    const struct plan *plan = meter->plan;
    meter_note(meter, "records", (double)records);
    note_seconds(meter, "seconds", meter->start_ns, meter_now_ns());
    note_seconds(meter, "broker_cpu_seconds", meter->broker_cpu_ns,
                 over_brokers(plan, process_cpu_ns));
    note_seconds(meter, "generator_cpu_seconds", meter->generator_cpu_ns, process_cpu_ns(getpid()));
    note_seconds(meter, "main_thread_cpu_seconds", meter->main_thread_cpu_ns,
                 over_brokers(plan, main_thread_cpu_ns));
    announce(meter, "holding");
    while (plan->hold && getchar() != EOF) continue;
}

void meter_note(struct meter *meter, const char *name, double value) {
    assert(meter->figure_count < METER_FIGURES_MAX);
    meter->figures[meter->figure_count].name = name;
    meter->figures[meter->figure_count++].value = value;
}

void meter_print(const struct meter *meter) {
    for (int i = 0; i < meter->figure_count; i++)
        printf("%s\"%s\": %.15g", i == 0 ? "{" : ", ", meter->figures[i].name,
               meter->figures[i].value);
    puts("}");
}
