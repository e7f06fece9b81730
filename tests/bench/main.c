/* klamm-load: times one load against a broker on loopback, verifies it, and prints one JSON line.
 * bench.py is its caller. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "load.h"

enum { BATCH_MAX_BYTES = 1000000 };

enum option {
    PORT,
    BROKER_PID,
    PARTITIONS,
    CONNECTIONS,
    IN_FLIGHT,
    BATCH_RECORDS,
    VALUE_BYTES,
    MAX_BYTES,
    DURATION_MS,
    OPTION_COUNT,
};

static const struct {
    const char *name;
    int64_t min;
    int64_t max;
} options[OPTION_COUNT] = {
    [PORT] = {"--port", 1, UINT16_MAX},
    [BROKER_PID] = {"--broker-pid", 1, INT32_MAX},
    [PARTITIONS] = {"--partitions", 1, LOAD_PARTITIONS_MAX},
    [CONNECTIONS] = {"--connections", 1, 10000},
    [IN_FLIGHT] = {"--in-flight", 1, 1000},
    [BATCH_RECORDS] = {"--batch-records", 1, BATCH_MAX_BYTES},
    [VALUE_BYTES] = {"--value-bytes", BATCH_STAMP_BYTES, BATCH_MAX_BYTES},
    [MAX_BYTES] = {"--max-bytes", 1, INT64_MAX},
    [DURATION_MS] = {"--duration-ms", 1, INT32_MAX},
};

static _Noreturn void usage(void) {
    fputs("usage: klamm-load produce|fetch EMPTY_TOPIC, and then each of\n", stderr);
    for (int i = 0; i < OPTION_COUNT; i++)
        fprintf(stderr, "  %-16s %" PRId64 "..%" PRId64 "\n", options[i].name, options[i].min,
                options[i].max);
    exit(2);
}

/* `words` are OPTION_COUNT pairs of a name and a number. */
static int64_t option_value(char **words, int option) {
    for (size_t i = 0; i < 2 * (size_t)OPTION_COUNT; i += 2) {
        if (strcmp(words[i], options[option].name) != 0) continue;
        char *end;
        errno = 0;
        int64_t value = strtoll(words[i + 1], &end, 10);
        if (errno == 0 && *end == '\0' && value >= options[option].min &&
            value <= options[option].max)
            return value;
    }
    fprintf(stderr, "klamm-load: %s is missing or out of range\n", options[option].name);
    usage();
}

/* The time that all threads of a process have spent, in user space and in the kernel. */
static double cpu_seconds(pid_t pid) {
    clockid_t clock;
    struct timespec spent;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &spent) != 0)
        fail("cannot read the CPU time of process %d", pid);
    return (double)spent.tv_sec + (double)spent.tv_nsec / 1e9;
}

struct measurement {
    int64_t batches;
    double seconds;
    double broker_cpu_seconds;
    double generator_cpu_seconds;
};

static struct measurement measure(int64_t (*run)(struct load *, int64_t), struct load *load,
                                  pid_t broker, int64_t duration_ms) {
    sync(); /* So that this run does not pay for the writeback of an earlier one. */
    struct measurement result = {.broker_cpu_seconds = -cpu_seconds(broker),
                                 .generator_cpu_seconds = -cpu_seconds(getpid())};
    int64_t start_ns = load_now_ns();
    result.batches = run(load, start_ns + duration_ms * 1000000);
    result.seconds = (double)(load_now_ns() - start_ns) / 1e9;
    result.broker_cpu_seconds += cpu_seconds(broker);
    result.generator_cpu_seconds += cpu_seconds(getpid());
    return result;
}

static struct load_plan plan_of(const char *topic, const int64_t values[OPTION_COUNT]) {
    if (values[BATCH_RECORDS] * values[VALUE_BYTES] > BATCH_MAX_BYTES)
        fail("a batch may hold at most %d bytes of values", BATCH_MAX_BYTES);
    return (struct load_plan){.topic = topic,
                              .port = (uint16_t)values[PORT],
                              .partitions = (uint32_t)values[PARTITIONS],
                              .connections = (uint32_t)values[CONNECTIONS],
                              .in_flight = (uint32_t)values[IN_FLIGHT],
                              .batch_records = (uint32_t)values[BATCH_RECORDS],
                              .value_bytes = (uint32_t)values[VALUE_BYTES],
                              .max_bytes = values[MAX_BYTES]};
}

int main(int argc, char **argv) {
    if (argc != 3 + 2 * OPTION_COUNT) usage();
    bool fetches = strcmp(argv[1], "fetch") == 0;
    if (!fetches && strcmp(argv[1], "produce") != 0) usage();
    int64_t values[OPTION_COUNT];
    for (int i = 0; i < OPTION_COUNT; i++) values[i] = option_value(argv + 3, i);

    static struct load load;
    load_init(&load, plan_of(argv[2], values));
    int64_t written = fetches ? load_produce(&load, INT64_MAX) : 0;
    struct measurement result = measure(fetches ? load_fetch : load_produce, &load,
                                        (pid_t)values[BROKER_PID], values[DURATION_MS]);
    if (!fetches) written = result.batches;
    int64_t verified = load_verify(&load);
    if (verified != written)
        fail("wrote %" PRId64 " batches, but read %" PRId64, written, verified);
    load_free(&load);

    printf("{\"records\": %" PRId64 ", \"seconds\": %.6f, \"broker_cpu_seconds\": %.6f, "
           "\"generator_cpu_seconds\": %.6f}\n",
           result.batches * values[BATCH_RECORDS], result.seconds, result.broker_cpu_seconds,
           result.generator_cpu_seconds);
    return 0;
}
