#include "config/keys.h"

#include "config/dynamic.h"
#include "config/setting.h"
#include "config/text.h"

/* The rest of the broker settings of Kafka 4.0 to 4.4, and a few older ones that must not pass
 * unnoticed. Each list is one string, with a space after every key. */
static const struct key_group {
    enum key_verdict verdict;
    const char *reason, *keys;
} groups[] = {
    {KEY_REFUSED, "klamm has no Kerberos, OAuth or delegation tokens",
     "delegation.token.expiry.check.interval.ms delegation.token.expiry.time.ms "
     "delegation.token.max.lifetime.ms delegation.token.secret.key sasl.kerberos.kinit.cmd "
     "sasl.kerberos.min.time.before.relogin sasl.kerberos.principal.to.local.rules "
     "sasl.kerberos.service.name sasl.kerberos.ticket.renew.jitter "
     "sasl.kerberos.ticket.renew.window.factor sasl.login.connect.timeout.ms "
     "sasl.login.read.timeout.ms sasl.login.refresh.buffer.seconds "
     "sasl.login.refresh.min.period.seconds sasl.login.refresh.window.factor "
     "sasl.login.refresh.window.jitter sasl.login.retry.backoff.max.ms "
     "sasl.login.retry.backoff.ms sasl.oauthbearer.assertion.algorithm "
     "sasl.oauthbearer.assertion.claim.aud sasl.oauthbearer.assertion.claim.exp.seconds "
     "sasl.oauthbearer.assertion.claim.iss sasl.oauthbearer.assertion.claim.jti.include "
     "sasl.oauthbearer.assertion.claim.nbf.seconds sasl.oauthbearer.assertion.claim.sub "
     "sasl.oauthbearer.assertion.file sasl.oauthbearer.assertion.private.key.file "
     "sasl.oauthbearer.assertion.private.key.passphrase sasl.oauthbearer.assertion.template.file "
     "sasl.oauthbearer.client.credentials.client.id "
     "sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.clock.skew.seconds "
     "sasl.oauthbearer.expected.audience sasl.oauthbearer.expected.issuer "
     "sasl.oauthbearer.jwks.endpoint.refresh.ms "
     "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms "
     "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms sasl.oauthbearer.jwks.endpoint.url "
     "sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.jwt.validator.class "
     "sasl.oauthbearer.scope sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name "
     "sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.allow.unverified.audience "
     "sasl.oauthbearer.allow.unverified.issuer "},
    {KEY_REFUSED, "klamm's TLS is OpenSSL's",
     "security.providers ssl.engine.factory.class ssl.provider "},
    /* The start script of Kafka's image turns these variables into settings. */
    {KEY_REFUSED, "klamm takes a store by its .location and .password",
     "ssl.key.credentials ssl.keystore.credentials ssl.keystore.filename "
     "ssl.truststore.credentials ssl.truststore.filename "},
    {KEY_IGNORED, "klamm's TLS is OpenSSL's",
     "ssl.keymanager.algorithm ssl.secure.random.implementation ssl.trustmanager.algorithm "},
    {KEY_REFUSED, "klamm limits only the decompressed size of a whole batch",
     "max.decompressed.message.bytes "},
    {KEY_REFUSED, "klamm loads a new certificate whatever names it has",
     "ssl.allow.dn.changes ssl.allow.san.changes "},
    {KEY_REFUSED, "klamm cannot load Java classes",
     "alter.config.policy.class.name config.providers create.topic.policy.class.name "
     "sasl.client.callback.handler.class sasl.login.callback.handler.class sasl.login.class "
     "sasl.server.callback.handler.class "},
    {KEY_REFUSED, "klamm takes quotas only from kafka-configs",
     "client.quota.callback.class quota.consumer.default quota.producer.default "},
    {KEY_REFUSED, "klamm keeps its metadata in a KRaft quorum", "zookeeper.connect "},
    {KEY_IGNORED, "klamm has neither share groups nor streams groups",
     "group.share.assignors group.share.delivery.count.limit group.share.enable "
     "group.share.heartbeat.interval.ms group.share.initialize.retry.interval.ms "
     "group.share.max.heartbeat.interval.ms group.share.max.record.lock.duration.ms "
     "group.share.max.session.timeout.ms group.share.max.share.sessions group.share.max.size "
     "group.share.min.heartbeat.interval.ms group.share.min.record.lock.duration.ms "
     "group.share.min.session.timeout.ms group.share.partition.max.record.locks "
     "group.share.persister.class.name group.share.record.lock.duration.ms "
     "group.share.session.timeout.ms group.streams.heartbeat.interval.ms "
     "group.streams.initial.rebalance.delay.ms group.streams.max.heartbeat.interval.ms "
     "group.streams.max.session.timeout.ms group.streams.max.size "
     "group.streams.max.standby.replicas group.streams.min.heartbeat.interval.ms "
     "group.streams.min.session.timeout.ms group.streams.num.standby.replicas "
     "group.streams.session.timeout.ms share.coordinator.append.linger.ms "
     "share.coordinator.cold.partition.snapshot.interval.ms share.coordinator.load.buffer.size "
     "share.coordinator.snapshot.update.records.per.snapshot "
     "share.coordinator.state.topic.compression.codec share.coordinator.state.topic.min.isr "
     "share.coordinator.state.topic.num.partitions "
     "share.coordinator.state.topic.prune.interval.ms "
     "share.coordinator.state.topic.replication.factor "
     "share.coordinator.state.topic.segment.bytes share.coordinator.threads "
     "share.coordinator.write.timeout.ms share.fetch.purgatory.purge.interval.requests "
     "errors.deadletterqueue.auto.create.topics.enable errors.deadletterqueue.topic.name.prefix "
     "group.share.assignment.interval.ms group.share.assignor.offload.enable "
     "group.share.dlq.manager.class.name group.share.max.assignment.interval.ms "
     "group.share.max.delivery.count.limit group.share.max.groups "
     "group.share.max.partition.max.record.locks group.share.min.assignment.interval.ms "
     "group.share.min.delivery.count.limit group.share.min.partition.max.record.locks "
     "group.streams.acceptable.recovery.lag group.streams.assignment.interval.ms "
     "group.streams.assignor.offload.enable group.streams.assignors "
     "group.streams.max.assignment.interval.ms group.streams.max.warmup.replicas "
     "group.streams.min.assignment.interval.ms group.streams.min.task.offset.interval.ms "
     "group.streams.num.warmup.replicas group.streams.rack.aware.assignment.tags "
     "group.streams.task.offset.interval.ms group.streams.topology.description.plugin.class "
     "share.coordinator.cached.buffer.max.bytes share.fetch.max.fetch.records "},
    {KEY_IGNORED, "klamm's group coordinator has no use for it",
     "group.consumer.regex.refresh.interval.ms group.coordinator.append.linger.ms "
     "group.coordinator.threads offsets.topic.compression.codec "
     "group.consumer.assignment.interval.ms group.consumer.assignor.offload.enable "
     "group.consumer.max.assignment.interval.ms group.consumer.min.assignment.interval.ms "
     "group.coordinator.background.threads group.coordinator.cached.buffer.max.bytes "
     "group.coordinator.new.enable "},
    {KEY_IGNORED, "klamm's coordinator holds a request until the previous transaction has ended",
     "add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms "},
    {KEY_IGNORED, "klamm aborts a transaction as soon as it times out",
     "transaction.abort.timed.out.transaction.cleanup.interval.ms "},
    {KEY_IGNORED, "klamm always verifies transactions",
     "transaction.partition.verification.enable "},
    {KEY_IGNORED, "klamm takes no part in outside two-phase commits",
     "transaction.two.phase.commit.enable "},
    {KEY_IGNORED, "klamm cleans one log at a time, unthrottled, with buffers that it sizes itself",
     "log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size "
     "log.cleaner.io.max.bytes.per.second log.cleaner.threads "},
    {KEY_IGNORED, "klamm has no tiered storage",
     "remote.fetch.max.wait.ms remote.list.offsets.request.timeout.ms "
     "remote.log.index.file.cache.total.size.bytes remote.log.manager.copier.thread.pool.size "
     "remote.log.manager.copy.max.bytes.per.second remote.log.manager.copy.quota.window.num "
     "remote.log.manager.copy.quota.window.size.seconds "
     "remote.log.manager.expiration.thread.pool.size "
     "remote.log.manager.fetch.max.bytes.per.second remote.log.manager.fetch.quota.window.num "
     "remote.log.manager.fetch.quota.window.size.seconds "
     "remote.log.manager.follower.thread.pool.size remote.log.manager.task.interval.ms "
     "remote.log.manager.task.retry.backoff.max.ms remote.log.manager.task.retry.backoff.ms "
     "remote.log.manager.task.retry.jitter remote.log.manager.thread.pool.size "
     "remote.log.metadata.custom.metadata.max.bytes remote.log.metadata.manager.class.name "
     "remote.log.metadata.manager.class.path remote.log.metadata.manager.impl.prefix "
     "remote.log.metadata.manager.listener.name remote.log.reader.max.pending.tasks "
     "remote.log.reader.threads remote.log.storage.manager.class.name "
     "remote.log.storage.manager.class.path remote.log.storage.manager.impl.prefix "
     "follower.fetch.last.tiered.offset.enable log.remote.copy.lag.bytes log.remote.copy.lag.ms "
     "remote.log.index.file.cache.ttl.ms "},
    {KEY_IGNORED, "klamm does not measure in this way",
     "alter.log.dirs.replication.quota.window.num "
     "alter.log.dirs.replication.quota.window.size.seconds "
     "controller.performance.always.log.threshold.ms controller.performance.sample.period.ms "
     "kafka.metrics.polling.interval.secs kafka.metrics.reporters metric.reporters "
     "metrics.num.samples metrics.recording.level metrics.sample.window.ms "
     "replication.quota.window.num "
     "replication.quota.window.size.seconds telemetry.max.bytes "},
    {KEY_IGNORED, "klamm has no counterpart to it",
     "background.threads controller.quorum.append.linger.ms "
     "controller.socket.timeout.ms early.start.listeners "
     "delete.records.purgatory.purge.interval.requests "
     "fetch.purgatory.purge.interval.requests internal.metadata.delete.delay.millis "
     "internal.metadata.log.segment.bytes internal.metadata.max.batch.size.in.bytes "
     "internal.metadata.max.fetch.size.in.bytes "
     "log.dir.failure.timeout.ms log.flush.start.offset.checkpoint.interval.ms "
     "log.initial.task.delay.ms "
     "num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads num.replica.fetchers "
     "producer.purgatory.purge.interval.requests queued.max.requests "
     "replica.socket.receive.buffer.bytes server.max.startup.time.ms "
     "socket.connection.setup.timeout.max.ms socket.connection.setup.timeout.ms "
     "socket.listen.backlog.size socket.receive.buffer.bytes socket.send.buffer.bytes "
     "unclean.leader.election.interval.ms unstable.api.versions.enable "
     "unstable.feature.versions.enable controller.quorum.fetch.max.bytes "
     "controller.quorum.fetch.snapshot.max.bytes metadata.log.segment.min.bytes "},
};

/* Keys that Kafka lets change while it runs, and whose changes klamm takes but ignores. */
static const char dynamic_keys[] =
    "background.threads log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size "
    "log.cleaner.io.max.bytes.per.second log.cleaner.threads metric.reporters num.network.threads "
    "num.recovery.threads.per.data.dir num.replica.fetchers "
    "transaction.partition.verification.enable ";

enum { KEY_SIZE_MAX = 100 }; /* Longer than any real one. */

static bool next_key(struct bytes *rest, struct bytes *key) {
    return text_split(rest, ' ', key) && key->size > 0;
}

static bool keys_contain(const char *keys, struct bytes key) {
    for (struct bytes rest = bytes_of_string(keys), listed; next_key(&rest, &listed);)
        if (bytes_equal(key, listed)) return true;
    return false;
}

bool key_is_dynamic(struct bytes key) {
    return keys_contain(dynamic_keys, key);
}

static enum key_verdict judge_listed(struct bytes key, const char **reason) {
    for (const struct key_group *group = groups; group < groups + COUNT_OF(groups); group++) {
        if (!keys_contain(group->keys, key)) continue;
        *reason = group->reason;
        return group->verdict;
    }
    return KEY_UNKNOWN;
}

enum key_verdict key_judge(struct bytes key, const char **reason) {
    static const char prefix[] = "listener.name.";
    if (!text_starts_with(key, prefix)) return judge_listed(key, reason);

    /* Apart from threads, what Kafka sets for one listener is its security and its caps. */
    struct bytes rest = bytes_skip(key, sizeof prefix - 1), listener;
    text_split(&rest, '.', &listener);
    *reason = "klamm has no such setting for a single listener";
    return bytes_equal_string(rest, "num.network.threads") ? KEY_IGNORED : KEY_REFUSED;
}

bool config_key_only_tunes(struct bytes key) {
    const char *reason;
    return keys_contain("num.io.threads num.network.threads ", key) ||
           (setting_find(key) == NULL && key_judge(key, &reason) == KEY_IGNORED);
}

/* Kafka 4 has no use for the first three, and the rest wait for a feature that klamm refuses. */
bool topic_key_is_harmless(struct bytes key) {
    return keys_contain("message.downconversion.enable message.format.version "
                        "message.timestamp.difference.max.ms errors.deadletterqueue.group.enable "
                        "remote.copy.lag.bytes remote.copy.lag.ms ",
                        key);
}

static bool same_letter(uint8_t a, uint8_t b) {
    return text_upper(a) == text_upper(b) || ((a == '_' || a == '-') && b == '.');
}

/* Levenshtein's, one row at a time. */
static size_t edit_distance(struct bytes typed, struct bytes real) {
    size_t row[KEY_SIZE_MAX + 1];
    for (size_t i = 0; i <= typed.size; i++) row[i] = i;
    for (size_t j = 0; j < real.size; j++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= typed.size; i++) {
            size_t replaced = diagonal + (same_letter(typed.data[i - 1], real.data[j]) ? 0 : 1);
            size_t shifted = MIN(row[i], row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = MIN(replaced, shifted);
        }
    }
    return row[typed.size];
}

struct search {
    struct bytes typed, nearest;
    size_t distance; /* To beat. */
};

static struct search search_make(struct bytes typed) {
    return (struct search){typed, {0}, typed.size <= KEY_SIZE_MAX ? typed.size / 2 + 1 : 0};
}

/* `spelling` is a way to mean `key`. Either may be null. */
static void search_try(struct search *search, struct bytes spelling, struct bytes key) {
    size_t gap = MAX(spelling.size, search->typed.size) - MIN(spelling.size, search->typed.size);
    if (spelling.data == NULL || key.data == NULL || gap >= search->distance) return;
    size_t distance = edit_distance(search->typed, spelling);
    if (distance >= search->distance) return;
    search->distance = distance;
    search->nearest = key;
}

struct bytes key_nearest(struct bytes key) {
    struct search search = search_make(key);
    for (size_t i = 0; i < setting_count; i++) {
        struct bytes real = bytes_of_string(settings[i].key);
        search_try(&search, real, real);
        search_try(&search, bytes_of_string(settings[i].topic_key), real);
    }
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        for (struct bytes rest = bytes_of_string(groups[i].keys), real; next_key(&rest, &real);)
            search_try(&search, real, real);
    return search.nearest;
}

struct bytes key_misspelt_protection(struct bytes key) {
    static const char *const beginnings[] = {"ssl.",
                                             "sasl.",
                                             "security.",
                                             "authorizer.",
                                             "super.",
                                             "listener.security.",
                                             "connections.max.reauth."};
    enum { SLIPS_MAX = 2 };
    struct search search = search_make(key);
    search.distance = MIN(search.distance, SLIPS_MAX + 1);
    for (size_t i = 0; i < setting_count; i++) {
        struct bytes real = bytes_of_string(settings[i].key);
        for (size_t j = 0; j < COUNT_OF(beginnings); j++)
            if (text_starts_with(real, beginnings[j])) search_try(&search, real, real);
    }
    return search.nearest;
}

struct bytes key_nearest_for_topic(struct bytes key) {
    struct search search = search_make(key);
    for (const struct setting *setting = settings; setting->topic_key != NULL; setting++) {
        struct bytes real = bytes_of_string(setting->topic_key);
        search_try(&search, real, real);
        search_try(&search, bytes_of_string(setting->key), real);
    }
    return search.nearest;
}
