#include "config/config.h"

#include <stdio.h>

#include "config/cordon.h"
#include "config/environment.h"
#include "config/keys.h"
#include "config/listener.h"
#include "config/loader.h"
#include "config/setting.h"
#include "config/text.h"

enum { WORD_SIZE_MAX = 15 }; /* An unknown key without dots is shown only if it is this short. */

/* "server.properties:12: " or "--override ", ready for a key. */
struct place {
    char text[QUOTE_SIZE_MAX + 16];
};

static struct place place_of(const struct loader *loader, int32_t line) {
    if (line == ENVIRONMENT_LINE) return (struct place){"From a KAFKA_ variable: "};
    struct place place = {"--override "};
    const char *file = loader->source->file_name != NULL ? loader->source->file_name : "settings";
    size_t cut = strlen(file) - MIN(strlen(file), (size_t)QUOTE_SIZE_MAX);
    if (line > 0) snprintf(place.text, sizeof place.text, "%s:%" PRId32 ": ", file + cut, line);
    return place;
}

const struct property *loader_find(const struct loader *loader, const char *key) {
    const struct property *given = properties_find(&loader->given, key);
    for (size_t i = 0; given == NULL && i < setting_count; i++)
        if (settings[i].synonym_of != NULL && strcmp(settings[i].synonym_of, key) == 0)
            given = properties_find(&loader->given, settings[i].key);
    return given;
}

struct bytes loader_text(const struct loader *loader, const char *key) {
    const struct property *given = loader_find(loader, key);
    const char *text = given != NULL ? given->value : setting_find(bytes_of_string(key))->fallback;
    return text_trim(bytes_of_string(text != NULL ? text : ""));
}

char *loader_keep(struct loader *loader, struct bytes text) {
    return (char *)arena_copy(&loader->config->arena, text).data;
}

PRINTF_LIKE(4, 0)
static void explain(const struct loader *loader, const char *key, struct config_error *out,
                    const char *format, va_list arguments) {
    struct config_error why;
    vsnprintf(why.text, sizeof why.text, format, arguments);
    const struct property *given = loader_find(loader, key);
    if (given == NULL) {
        config_error_set(out, "%s is not set: %s.", key, why.text);
        return;
    }
    struct bytes value = text_trim(bytes_of_string(given->value));
    if (config_key_is_secret(bytes_of_string(given->key))) value = bytes_of_string("[hidden]");
    config_error_set(out, "%s%s=%.*s: %s.", place_of(loader, given->line).text, given->key,
                     QUOTE_ARG(value), why.text);
}

bool loader_fail(struct loader *loader, const char *key, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    explain(loader, key, loader->error, format, arguments);
    va_end(arguments);
    return false;
}

void loader_warn(struct loader *loader, const char *key, const char *format, ...) {
    struct config_error warning;
    va_list arguments;
    va_start(arguments, format);
    explain(loader, key, &warning, format, arguments);
    va_end(arguments);
    log_warn(loader->arena.env, "%s", warning.text);
}

bool loader_goes_on(struct loader *loader) {
    const struct config_source *source = loader->source;
    if (source->on_refusal != NULL) source->on_refusal(source->context, loader->error);
    return source->on_refusal != NULL;
}

static bool read_source(struct loader *loader) {
    const struct config_source *source = loader->source;
    struct properties *given = &loader->given;
    if (!properties_parse(&loader->arena, source->text, given))
        return config_error_set(loader->error, "%s%s.", place_of(loader, given->problem_line).text,
                                given->problem);
    if (!environment_read(&loader->arena, source->environment, given))
        return config_error_set(loader->error, "There are more than %d KAFKA_ variables.",
                                PROPERTIES_COUNT_MAX);

    for (size_t i = 0; i < source->override_count; i++) {
        struct bytes value = bytes_of_string(source->overrides[i]), key = {0};
        text_split(&value, '=', &key);
        if (value.data == NULL || key.size == 0)
            return config_error_set(loader->error, "--override %.*s: it must be KEY=VALUE.",
                                    QUOTE_ARG(key));
        const char *key_copy = (const char *)arena_copy(&loader->arena, key).data;
        *ARENA_PUSH(&loader->arena, *given) =
            (struct property){.key = key_copy, .value = (const char *)value.data};
    }
    return true;
}

/* Never shows the value, which may be a password. */
static bool review_foreign_key(struct loader *loader, const struct property *given) {
    struct env *env = loader->arena.env;
    struct place place = place_of(loader, given->line);
    struct bytes key = bytes_of_string(given->key), owner;
    if (listener_setting_find(key, &owner) != NULL) return true;
    const char *reason;
    enum key_verdict verdict = key_judge(key, &reason);
    if (verdict == KEY_REFUSED && text_trim(bytes_of_string(given->value)).size > 0)
        return config_error_set(loader->error, "%s%.*s: %s, so it must not be set.", place.text,
                                QUOTE_ARG(key), reason);
    if (verdict != KEY_UNKNOWN) {
        log_info(env, "%s%.*s is ignored: %s.", place.text, QUOTE_ARG(key), reason);
        return true;
    }

    struct bytes nearest = key_misspelt_protection(key);
    if (nearest.data != NULL)
        return config_error_set(
            loader->error,
            "%s%.*s is not a broker setting, and would protect nothing. Did you "
            "mean %.*s?",
            place.text, QUOTE_ARG(key), BYTES_ARG(nearest));
    nearest = key_nearest(key);
    /* A private key that was pasted with its line breaks leaves such lines. */
    if (nearest.data == NULL && key.size > WORD_SIZE_MAX && memchr(key.data, '.', key.size) == NULL)
        log_warn(env, "%sthis is not a broker setting. Does the line before it lack a backslash?",
                 place.text);
    else if (nearest.data == NULL)
        log_warn(env, "%s%.*s is not a broker setting.", place.text, QUOTE_ARG(key));
    else
        log_warn(env, "%s%.*s is not a broker setting. Did you mean %.*s?", place.text,
                 QUOTE_ARG(key), BYTES_ARG(nearest));
    return true;
}

/* Says something, once, about each key that will not do what its writer may think. */
static bool review_keys(struct loader *loader) {
    struct env *env = loader->arena.env;
    FOR_EACH (given, loader->given) {
        const struct property *last = properties_find(&loader->given, given->key);
        const struct setting *setting = setting_find(bytes_of_string(given->key));
        bool is_read = setting != NULL && setting->idle == NULL;
        if (given != last) {
            if (is_read && last->line > 0)
                log_warn(env, "%s%s is set again on line %" PRId32 ", which wins.",
                         place_of(loader, given->line).text, given->key, last->line);
        } else if (setting == NULL) {
            if (!review_foreign_key(loader, given) && !loader_goes_on(loader)) return false;
        } else if (!is_read) {
            log_info(env, "%s%s is ignored: %s.", place_of(loader, given->line).text, given->key,
                     setting->idle);
        }
    }
    return true;
}

static bool parse_given(struct loader *loader, const struct property *given, int64_t *number) {
    struct config_error why;
    return setting_parse(setting_find(bytes_of_string(given->key)), bytes_of_string(given->value),
                         loader->config->klamm_allow_small_segments, number, &why) ||
           loader_fail(loader, given->key, "%s", why.text);
}

static bool read_setting(struct loader *loader, const struct setting *setting, void *fields) {
    const struct property *given = loader_find(loader, setting->key);
    int64_t number = setting_default(setting);
    if (given != NULL && !parse_given(loader, given, &number)) return false;

    struct config_error why;
    return setting_apply(setting, number, fields, &why) ||
           loader_fail(loader, setting->key, "%s", why.text) || loader_goes_on(loader);
}

/* The node's settings go first, because one of them bounds a topic's. */
static bool read_settings(struct loader *loader) {
    struct config *config = loader->config;
    for (size_t i = 0; i < setting_count; i++)
        if (settings[i].topic_key == NULL && !read_setting(loader, &settings[i], config))
            return false;
    for (const struct setting *setting = settings; setting->topic_key != NULL; setting++)
        if (setting->key != NULL && !read_setting(loader, setting, &config->topic_defaults))
            return false;
    config->topic_defaults.allow_small_segments = config->klamm_allow_small_segments;

    const struct property *broker_id = properties_find(&loader->given, "broker.id");
    int64_t id;
    if (broker_id != NULL && parse_given(loader, broker_id, &id) && id != config->node_id)
        return loader_fail(loader, "broker.id", "it must equal node.id, which is %" PRId32,
                           config->node_id);
    return true;
}

static bool read_directory(struct loader *loader, const char *key, struct bytes path,
                           const char **directory) {
    if (path.size == 0 || path.size > CONFIG_DIRECTORY_MAX)
        return loader_fail(loader, key, "it must be a path of 1 to %d bytes", CONFIG_DIRECTORY_MAX);
    while (path.size > 1 && path.data[path.size - 1] == '/') path.size--;
    *directory = loader_keep(loader, path);
    return true;
}

static bool add_log_dir(struct loader *loader, struct bytes path) {
    struct config *config = loader->config;
    const char *directory = "";
    if (config->log_dirs.count == CONFIG_LOG_DIRS_MAX)
        return loader_fail(loader, "log.dirs", "it may name at most %d directories",
                           CONFIG_LOG_DIRS_MAX);
    if (!read_directory(loader, "log.dirs", path, &directory)) return false;
    FOR_EACH (earlier, config->log_dirs)
        if (strcmp(*earlier, directory) == 0)
            return loader_fail(loader, "log.dirs", "it names %s twice", directory);
    *ARENA_PUSH(&config->arena, config->log_dirs) = directory;
    return true;
}

static bool read_directories(struct loader *loader) {
    struct config *config = loader->config;
    struct bytes rest = loader_text(loader, "log.dirs"), path = {0};
    text_next_item(&rest, &path);
    do {
        if (!add_log_dir(loader, path)) return false;
    } while (text_next_item(&rest, &path));
    config->log_dir = config->metadata_log_dir = config->log_dirs.items[0];
    if (!config_set_cordons(config, loader_text(loader, CORDONED_LOG_DIRS)))
        return loader_fail(loader, CORDONED_LOG_DIRS, "it must be * or a part of log.dirs");
    struct bytes metadata = loader_text(loader, "metadata.log.dir");
    return metadata.size == 0 ||
           read_directory(loader, "metadata.log.dir", metadata, &config->metadata_log_dir);
}

static bool read_rack(struct loader *loader) {
    struct bytes rack = loader_text(loader, "broker.rack");
    if (rack.size > CONFIG_NAME_MAX)
        return loader_fail(loader, "broker.rack", "it must be at most %d bytes", CONFIG_NAME_MAX);
    if (rack.size > 0) loader->config->broker_rack = loader_keep(loader, rack);
    return true;
}

static bool read_selector(struct loader *loader) {
    static const char by_rack[] = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    struct bytes name = loader_text(loader, "replica.selector.class");
    loader->config->selects_replica_by_rack = name.size > 0;
    return name.size == 0 || bytes_equal_string(name, by_rack) ||
           loader_fail(loader, "replica.selector.class",
                       "klamm cannot load Java classes, so it must be empty or %s", by_rack) ||
           loader_goes_on(loader);
}

/* Blames whichever of the two keys the operator wrote. */
static bool check_order(struct loader *loader, const char *low_key, int64_t low,
                        const char *high_key, int64_t high) {
    if (low <= high) return true;
    if (loader_find(loader, high_key) != NULL)
        return loader_fail(loader, high_key, "it must be at least %s, which is %" PRId64, low_key,
                           low);
    return loader_fail(loader, low_key, "it must be at most %s, which is %" PRId64, high_key, high);
}

static bool check_limits(struct loader *loader) {
    const struct config *config = loader->config;
    if (config->is_broker && config->is_controller &&
        config->broker_heartbeat_interval_ms >= config->broker_session_timeout_ms)
        loader_warn(loader, "broker.session.timeout.ms",
                    "a session of %" PRId64
                    " ms is no longer than broker.heartbeat.interval.ms, so "
                    "healthy brokers will be fenced",
                    config->broker_session_timeout_ms);

    if (config->max_connections_per_ip == 0 &&
        loader_text(loader, "max.connections.per.ip.overrides").size == 0)
        return loader_fail(loader, "max.connections.per.ip",
                           "nobody could connect, since max.connections.per.ip.overrides is empty");

    int64_t queued_max = config->queued_max_request_bytes;
    const struct topic_config *topic = &config->topic_defaults;
    return check_order(loader, "log.cleaner.min.compaction.lag.ms", topic->min_compaction_lag_ms,
                       "log.cleaner.max.compaction.lag.ms", topic->max_compaction_lag_ms) &&
           check_order(loader, "replica.fetch.wait.max.ms", config->replica_fetch_wait_max_ms,
                       "replica.lag.time.max.ms", config->replica_lag_time_max_ms) &&
           check_order(loader, "replica.fetch.wait.max.ms", config->replica_fetch_wait_max_ms,
                       "replica.socket.timeout.ms", config->replica_socket_timeout_ms) &&
           check_order(loader, "socket.request.max.bytes", config->socket_request_max_bytes,
                       "queued.max.request.bytes", queued_max > 0 ? queued_max : INT64_MAX);
}

static bool read_groups(struct loader *loader) {
    struct config *config = loader->config;
    struct bytes assignors = loader_text(loader, "group.consumer.assignors"), first;
    if (!text_next_item(&assignors, &first))
        return loader_fail(loader, "group.consumer.assignors", "it must name an assignor");
    config->group_consumer_default_assignor =
        text_equal_any_case(first, bytes_of_string("range")) ? ASSIGNOR_RANGE : ASSIGNOR_UNIFORM;
    return check_order(loader, "group.min.session.timeout.ms", config->group_min_session_timeout_ms,
                       "group.max.session.timeout.ms", config->group_max_session_timeout_ms) &&
           check_order(loader, "group.consumer.min.session.timeout.ms",
                       config->group_consumer_min_session_timeout_ms,
                       "group.consumer.session.timeout.ms",
                       config->group_consumer_session_timeout_ms) &&
           check_order(loader, "group.consumer.session.timeout.ms",
                       config->group_consumer_session_timeout_ms,
                       "group.consumer.max.session.timeout.ms",
                       config->group_consumer_max_session_timeout_ms) &&
           check_order(loader, "group.consumer.min.heartbeat.interval.ms",
                       config->group_consumer_min_heartbeat_interval_ms,
                       "group.consumer.heartbeat.interval.ms",
                       config->group_consumer_heartbeat_interval_ms) &&
           check_order(loader, "group.consumer.heartbeat.interval.ms",
                       config->group_consumer_heartbeat_interval_ms,
                       "group.consumer.max.heartbeat.interval.ms",
                       config->group_consumer_max_heartbeat_interval_ms) &&
           (config->group_consumer_heartbeat_interval_ms <
                config->group_consumer_session_timeout_ms ||
            loader_fail(loader, "group.consumer.heartbeat.interval.ms",
                        "it must be below group.consumer.session.timeout.ms"));
}

static void keep_given(struct loader *loader) {
    struct config *config = loader->config;
    config->given = arena_allocate(&config->arena, setting_count * sizeof(const char *));
    for (size_t i = 0; i < setting_count; i++) {
        const char *key = settings[i].key;
        if (key == NULL) continue;
        const struct property *given = properties_find(&loader->given, key);
        /* A node's id may follow from the voters. */
        if (strcmp(setting_principal(&settings[i])->key, "node.id") == 0)
            config->given[i] =
                (const char *)arena_format(&config->arena, "%" PRId32, config->node_id).data;
        else if (given != NULL)
            config->given[i] = loader_keep(loader, text_trim(bytes_of_string(given->value)));
    }
}

struct config *config_load(struct env *env, const struct config_source *source,
                           struct config_error *error) {
    struct config *config = MEMORY_NEW(env, struct config);
    config->arena.env = env;
    struct loader loader = {.config = config, .source = source, .error = error, .arena.env = env};
    bool loaded = read_source(&loader) && review_keys(&loader) && read_settings(&loader) &&
                  read_directories(&loader) && read_rack(&loader) && read_selector(&loader) &&
                  loader_read_cluster(&loader) && check_limits(&loader) && read_groups(&loader) &&
                  loader_read_metrics_listener(&loader);
    if (loaded) keep_given(&loader);
    arena_free(&loader.arena);
    if (loaded) return config;
    config_free(config);
    return NULL;
}

void config_free(struct config *config) {
    if (config == NULL) return;
    struct env *env = config->arena.env;
    arena_free(&config->arena);
    memory_free(env, config);
}

bool config_is_controller_listener(const struct config *config, const char *name) {
    FOR_EACH (listed, config->controller_listener_names)
        if (strcmp(*listed, name) == 0) return true;
    return false;
}

const struct endpoint *config_advertised_listener(const struct config *config, const char *name) {
    FOR_EACH (endpoint, config->advertised_listeners)
        if (strcmp(endpoint->name, name) == 0) return endpoint;
    return NULL;
}

const struct voter *config_voter(const struct config *config, int32_t id) {
    FOR_EACH (voter, config->voters)
        if (voter->id == id) return voter;
    return NULL;
}
