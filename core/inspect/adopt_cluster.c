/* adopt_cluster.c: what the cluster's metadata asks of a node that klamm cannot give, or gives in
 * another way. Remedies name Kafka's own tools, with this node as the bootstrap server. */
#include "inspect/adopt.h"

#include "config/dynamic.h"
#include "config/text.h"
#include "metadata/features.h"
#include "metadata/record.h"
#include "metadata/tiered.h"
#include "protocol/messages/security_records.h"

struct judging {
    struct adoption *adoption;
    struct arena arena;
    const char *server; /* The option that tells a tool where to connect. */
};

#define TEXT(judging, ...) ((const char *)arena_format(&(judging)->arena, __VA_ARGS__).data)

/* Features */

static void judge_feature(struct judging *judging, const struct image_feature *feature) {
    static const struct {
        const char *name, *first;
    } users[] = {
        {"share.version", "Stop the share consumers and delete their groups. "},
        {"streams.version", "Restart the Streams applications with group.protocol=classic. "},
    };
    const char *name = (const char *)feature->name.data, *first = "";
    if (feature_is_supported(feature->name, feature->level)) return;
    const struct feature *known = feature_find(feature->name);
    for (size_t i = 0; i < COUNT_OF(users); i++)
        if (strcmp(name, users[i].name) == 0) first = users[i].first;

    if (known == NULL) {
        adoption_report(
            judging->adoption, SEVERITY_OBSTACLE, name,
            TEXT(judging, "The cluster is at level %d, and klamm lacks this feature.",
                 feature->level),
            "%sRun `kafka-features.sh %s disable --feature %s` while this node still runs Kafka.",
            first, judging->server, name);
        return;
    }
    const char *problem = TEXT(judging, "The cluster is at level %d, and klamm has %d to %d.",
                               feature->level, known->level_min, known->level_max);
    bool is_low = feature->level < known->level_min;
    adoption_report(
        judging->adoption, SEVERITY_OBSTACLE, name, problem,
        "%s `kafka-features.sh %s %s --feature %s=%d` while this node still runs Kafka.",
        is_low ? "Upgrade every node to Kafka 4.0 or later, and run" : "Use a newer klamm, or try",
        judging->server, is_low ? "upgrade" : "downgrade", name,
        is_low ? known->level_min : known->level_max);
}

/* Settings */

static void judge_topic_setting(struct judging *judging, const struct config_record *record) {
    const char *subject = TEXT(judging, "topic %.*s", BYTES_ARG(record->resource_name));
    struct topic_config trial = judging->adoption->config->topic_defaults;
    struct config_error error;
    if (topic_config_set(&trial, record->name, record->value, &error) ||
        topic_key_is_harmless(record->name))
        return;
    if (bytes_equal_string(record->name, TIERED_KEY))
        adoption_report(judging->adoption, SEVERITY_OBSTACLE, subject, TIERED_PROBLEM, "%s",
                        tiered_remedy(&judging->arena, judging->server, record->resource_name));
    else
        adoption_report(judging->adoption, SEVERITY_OBSTACLE, subject, error.text,
                        "Run `kafka-configs.sh %s --alter --entity-type topics --entity-name %.*s "
                        "--delete-config %.*s`.",
                        judging->server, BYTES_ARG(record->resource_name), QUOTE_ARG(record->name));
}

static void judge_broker_setting(struct judging *judging, const struct config_record *record) {
    const struct config *config = judging->adoption->config;
    struct config_error error;
    int32_t id;
    if (!image_parse_broker_name(record->resource_name, &id) ||
        (id != WHOLE_CLUSTER && id != config->node_id) ||
        config_check_override(config, record->name, record->value, &error) ||
        config_key_only_tunes(record->name))
        return;
    bool is_own = id != WHOLE_CLUSTER;
    adoption_report(judging->adoption, SEVERITY_OBSTACLE,
                    is_own ? TEXT(judging, "broker %" PRId32, id) : "all brokers",
                    TEXT(judging, "klamm cannot honour a dynamic setting: %s", error.text),
                    "Move it into server.properties if klamm takes it there, and run "
                    "`kafka-configs.sh %s --alter --entity-type brokers %s --delete-config %.*s`.",
                    judging->server,
                    is_own ? TEXT(judging, "--entity-name %" PRId32, id) : "--entity-default",
                    QUOTE_ARG(record->name));
}

static void judge_setting(struct judging *judging, const struct config_record *record) {
    if (record->resource_type == RESOURCE_TOPIC) {
        judge_topic_setting(judging, record);
    } else if (record->resource_type == RESOURCE_BROKER) {
        judge_broker_setting(judging, record);
    } else if (judging->adoption->config->is_broker) {
        bool is_group = record->resource_type == RESOURCE_GROUP;
        adoption_report(
            judging->adoption, SEVERITY_CAUTION,
            TEXT(judging, "%s %.*s", is_group ? "group" : "client metrics",
                 QUOTE_ARG(record->resource_name)),
            TEXT(judging, "klamm keeps its %.*s, but does not apply it.", QUOTE_ARG(record->name)),
            "%s",
            is_group ? "The broker's group.consumer settings hold for every group."
                     : "Collect the clients' metrics in another way.");
    }
}

/* The records that rebuild an image are each of its settings once, without their history. */
static void judge_record(void *sink, struct bytes value) {
    struct judging *judging = sink;
    struct metadata_record record;
    if (metadata_record_decode(value, &judging->arena, &record) == STATUS_OK &&
        record.schema == &config_record_schema)
        judge_setting(judging, record.body);
    arena_free(&judging->arena);
}

/* The image keeps these records for Kafka's sake, and klamm does not act on them. */
static void judge_unused(struct judging *judging) {
    static const struct {
        int16_t type_id;
        enum severity severity;
        const char *subject, *problem, *remedy;
    } kinds[] = {
        {CLIENT_QUOTA_RECORD_TYPE_ID, SEVERITY_OBSTACLE, "quotas",
         "Some are of a kind that klamm does not enforce, such as one for a host's name.",
         "List them with kafka-configs.sh --describe, and give addresses in place of names."},
        {USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID, SEVERITY_OBSTACLE, "SCRAM credentials",
         "Some are of a kind that klamm cannot check.",
         "Set those users' passwords again with kafka-configs.sh."},
        {DELEGATION_TOKEN_RECORD_TYPE_ID, SEVERITY_CAUTION, "delegation tokens",
         "klamm keeps them, but nobody can log in to it with one.",
         "Give their users SCRAM passwords."},
    };
    const struct image *image = judging->adoption->image;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (image_count_unused(image, kinds[i].type_id) > 0)
            adoption_report(judging->adoption, kinds[i].severity, kinds[i].subject,
                            kinds[i].problem, "%s", kinds[i].remedy);
    if (image->unknown_record_count > 0)
        adoption_report(judging->adoption, SEVERITY_CAUTION, "metadata",
                        "It has records of a type that klamm keeps, but does not act on.",
                        "`klamm dump` shows them. A newer klamm may know them.");
}

/* Kafka may run with --override, and takes a missing host from the resolver. */
static void judge_addresses(struct judging *judging) {
    const struct config *config = judging->adoption->config;
    const struct image_broker *self = image_broker(judging->adoption->image, config->node_id);
    if (self == NULL || !config->is_broker) return;
    FOR_EACH (theirs, self->endpoints) {
        const struct endpoint *ours = config_advertised_listener(config, theirs->name);
        if (ours != NULL && strcmp(ours->host, theirs->host) == 0 &&
            (ours->port == theirs->port || ours->port == 0))
            continue;
        adoption_report(judging->adoption, SEVERITY_CAUTION, "advertised.listeners",
                        TEXT(judging, "This broker has advertised %s://%s:%d, and klamm would not.",
                             theirs->name, theirs->host, theirs->port),
                        "Unless that is meant, put that address into advertised.listeners.");
    }
}

void adoption_check_cluster(struct adoption *adoption) {
    struct env *env = adoption->task->env;
    const struct endpoint_array *advertised = &adoption->config->advertised_listeners;
    char *server = advertised->count > 0 && strchr(advertised->items[0].host, ':') == NULL
                       ? string_format(env, "--bootstrap-server %s:%d", advertised->items[0].host,
                                       advertised->items[0].port)
                       : string_format(env, "--bootstrap-server HOST:PORT");
    struct judging judging = {.adoption = adoption, .arena.env = env, .server = server};
    MAP_FOR_EACH (const struct image_feature, feature, &adoption->image->features)
        judge_feature(&judging, feature);
    image_write(adoption->image, judge_record, &judging);
    judge_unused(&judging);
    judge_addresses(&judging);
    arena_free(&judging.arena);
    memory_free(env, server);
}
