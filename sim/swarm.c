#include "sim/swarm.h"

enum { BOOST_MAX = 3, SETTING_CHANCE = 20 * PERCENT };

/* No value here changes what is promised, or suits only some values of another setting. */
static const struct {
    const char *key;
    const char *values[3];
} awkward_settings[] = {
    {"klamm.open.files.max", {"1", "2", "8"}},
    {"log.index.interval.bytes", {"0", "100", "100000"}},
    {"log.index.size.max.bytes", {"64", "128", "1024"}},
    {"log.roll.ms", {"1500", "4000", "10000"}},
    {"log.flush.interval.ms", {"100", "1000", "3000"}},
    {"log.flush.offset.checkpoint.interval.ms", {"200", "1000", "3000"}},
    {"fetch.max.bytes", {"1024", "4096", "16384"}},
    {"max.incremental.fetch.session.cache.slots", {"0", "1", "2"}},
    {"connections.max.idle.ms", {"3000", "5000", "10000"}},
    {"replica.fetch.min.bytes", {"100", "300", "1000"}},
    {"replica.fetch.response.max.bytes", {"512", "2048", "8192"}},
    {"replica.fetch.backoff.ms", {"20", "200", "2000"}},
    {"replica.high.watermark.checkpoint.interval.ms", {"300", "1000", "60000"}},
    {"leader.imbalance.check.interval.seconds", {"1", "2", "5"}},
    {"controlled.shutdown.enable", {"false", "false", "true"}},
    {"controller.quorum.election.timeout.ms", {"400", "700", "1500"}},
    {"controller.quorum.retry.backoff.ms", {"10", "50", "200"}},
    {"metadata.log.segment.bytes", {"1024", "2048", "8192"}},
    {"metadata.log.max.record.bytes.between.snapshots", {"512", "2048", "8192"}},
    {"metadata.log.max.snapshot.interval.ms", {"1000", "3000", "10000"}},
    {"metadata.max.retention.bytes", {"1", "1024", "8192"}},
    {"metadata.max.idle.interval.ms", {"0", "200", "2000"}},
    {"producer.id.expiration.check.interval.ms", {"500", "2000", "10000"}},
    {"offsets.load.buffer.size", {"64", "256", "4096"}},
    {"offsets.retention.check.interval.ms", {"1000", "3000", "10000"}},
};

static bool seed_swarms(const struct scenario *scenario, uint64_t seed) {
    struct rng rng = rng_make(seed, "swarm");
    return rng_chance(&rng, scenario->swarm_chance);
}

int64_t swarm_boost(const struct scenario *scenario, uint64_t seed, size_t rate) {
    if (!seed_swarms(scenario, seed)) return 1;
    struct rng rng = rng_make(rng_make(seed, "swarm of faults").state + rate, "boost");
    return rng_chance(&rng, 50 * PERCENT) ? rng_between(&rng, 1, BOOST_MAX) : 0;
}

void swarm_write_settings(const struct scenario *scenario, uint64_t seed, struct writer *writer) {
    if (!seed_swarms(scenario, seed)) return;
    for (size_t i = 0; i < COUNT_OF(awkward_settings); i++) {
        const char *key = awkward_settings[i].key;
        struct rng rng = rng_make(seed, key);
        if (!rng_chance(&rng, SETTING_CHANCE) || scenario_sets(scenario, key)) continue;
        size_t choice = rng_below(&rng, COUNT_OF(awkward_settings[i].values));
        write_text(writer, "%s=%s\n", key, awkward_settings[i].values[choice]);
    }
}
