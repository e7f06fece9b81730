#include "plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "batch.h"

enum { BATCH_MAX_BYTES = 1000000 };

#define FIELD(name) offsetof(struct plan, name)

static const struct option {
    const char *name;
    size_t field;
    int64_t min;
    int64_t max;
    int64_t fallback;
    const char *meaning;
} options[] = {
    {"--partitions", FIELD(partitions), 1, PLAN_PARTITIONS_MAX, 1, "a multiple of the brokers"},
    {"--connections", FIELD(connections), 1, 10000, 1, "of writers"},
    {"--in-flight", FIELD(in_flight), 1, 1000, 1, "requests on each connection"},
    {"--request-batches", FIELD(request_batches), 1, PLAN_PARTITIONS_MAX, 1,
     "partitions in each request"},
    {"--batch-records", FIELD(batch_records), 1, BATCH_MAX_BYTES, 1, "records in each batch"},
    {"--value-bytes", FIELD(value_bytes), BATCH_STAMP_BYTES, BATCH_MAX_BYTES, 100, "of a record"},
    {"--max-bytes", FIELD(max_bytes), 1, INT64_MAX, 1 << 30, "the most that is written"},
    {"--duration-ms", FIELD(duration_ms), 1, INT32_MAX, 1000, "SIGUSR1 ends the timed part sooner"},
    {"--codec", FIELD(codec), CODEC_NONE, CODEC_ZSTD, CODEC_NONE, "0 none, 3 lz4, 4 zstd"},
    {"--keys", FIELD(keys), 0, 1, 0, "1 gives each record of a batch its own key"},
    {"--tls", FIELD(tls), 0, 1, 0, "1 speaks TLS 1.3 with AES-128-GCM"},
    {"--rate", FIELD(rate), 0, 10000000, 0, "requests a second in `latency`; 0 finds the peak"},
    {"--first-offset", FIELD(first_offset), 0, INT64_MAX / 2, 0, "where the partitions end now"},
    {"--retention", FIELD(retention), 0, 1, 0, "1 lets the broker delete the oldest batches"},
    {"--hold", FIELD(hold), 0, 1, 0, "1 tells its progress, and verifies once its input ends"},
};

enum { OPTION_COUNT = sizeof options / sizeof *options };

void plan_usage(void) {
    fputs("usage: klamm-load produce|fetch|latency|commit|transact|frames TOPIC [NAME NUMBER]...\n"
          "  --port             once for each of N brokers; number p mod N leads partition p\n"
          "  --broker-pid       once for each process whose CPU time counts\n",
          stderr);
    for (int i = 0; i < OPTION_COUNT; i++)
        fprintf(stderr, "  %-18s %s\n", options[i].name, options[i].meaning);
    exit(2);
}

static _Noreturn void refuse(const char *reason) {
    fprintf(stderr, "klamm-load: %s\n", reason);
    plan_usage();
}

static int64_t *field_of(struct plan *plan, const struct option *option) {
    return (int64_t *)((char *)plan + option->field);
}

static void take(struct plan *plan, const char *name, const char *text) {
    if (strcmp(name, "--port") == 0 && plan->brokers < PLAN_BROKERS_MAX) {
        plan->ports[plan->brokers++] = number_parse(name, text, 1, UINT16_MAX);
        return;
    }
    if (strcmp(name, "--broker-pid") == 0 && plan->processes < PLAN_BROKERS_MAX) {
        plan->pids[plan->processes++] = number_parse(name, text, 1, INT32_MAX);
        return;
    }
    for (const struct option *option = options; option < options + OPTION_COUNT; option++) {
        if (strcmp(name, option->name) != 0) continue;
        *field_of(plan, option) = number_parse(name, text, option->min, option->max);
        return;
    }
    fprintf(stderr, "klamm-load: %s is unknown, or given too often\n", name);
    plan_usage();
}

struct plan plan_parse(int count, char **words) {
    if (count % 2 != 1) plan_usage();
    struct plan plan = {.topic = words[0]};
    for (int i = 0; i < OPTION_COUNT; i++) *field_of(&plan, &options[i]) = options[i].fallback;
    for (int i = 1; i < count; i += 2) take(&plan, words[i], words[i + 1]);

    if (plan.brokers == 0) refuse("--port is missing");
    if (plan.partitions % plan.brokers != 0) refuse("the brokers must lead equal shares");
    if (plan.request_batches > plan.partitions / plan.brokers)
        refuse("a request cannot have more batches than its broker has partitions");
    if (plan.codec != CODEC_NONE && plan.codec < CODEC_LZ4) refuse("no such codec");
    if (plan.batch_records * plan.value_bytes > BATCH_MAX_BYTES)
        refuse("a batch may hold at most 1,000,000 bytes of values");
    return plan;
}

int64_t plan_partition(const struct plan *plan, int64_t connection, int64_t width, int64_t slot) {
    int64_t among_its_brokers = connection / plan->brokers * width + slot;
    return (connection % plan->brokers + plan->brokers * among_its_brokers) % plan->partitions;
}
