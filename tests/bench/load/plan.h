/* plan.h: what one run of klamm-load is to do, from its command line.
 * Of N brokers, number p mod N in the order of --port must lead partition p. */
#ifndef KLAMM_LOAD_PLAN_H
#define KLAMM_LOAD_PLAN_H

#include <stdint.h>

enum { PLAN_BROKERS_MAX = 8, PLAN_PARTITIONS_MAX = 1024 };

/* The usage message says what each field means. */
struct plan {
    const char *topic;
    int64_t brokers;
    int64_t ports[PLAN_BROKERS_MAX];
    int64_t processes;
    int64_t pids[PLAN_BROKERS_MAX];
    int64_t partitions;
    int64_t connections;
    int64_t in_flight;
    int64_t request_batches;
    int64_t batch_records;
    int64_t value_bytes;
    int64_t max_bytes;
    int64_t duration_ms;
    int64_t codec;
    int64_t keys;
    int64_t tls;
    int64_t rate;
    int64_t first_offset;
    int64_t retention;
    int64_t hold;
};

/* `words` are the topic, and pairs of a name and a number. Exits with status 2 if they are bad. */
struct plan plan_parse(int count, char **words);
_Noreturn void plan_usage(void);

/* Connections are dealt out to the brokers in turn, and each takes the next `width` partitions of
 * its broker. This is the one in `slot`. */
int64_t plan_partition(const struct plan *plan, int64_t connection, int64_t width, int64_t slot);

#endif
