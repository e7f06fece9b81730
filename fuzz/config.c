/* The input is a server.properties. Each of its lines is also tried as the setting of a topic and
 * as a cluster-wide default. */
#include "config/config.h"
#include "config/describe.h"
#include "config/properties.h"
#include "config/setting.h"
#include "fuzz/support/target.h"

static const char *const files[] = {
    "process.roles=broker,controller\nnode.id=1\n"
    "controller.quorum.voters=1@one:9093,2@[::1]:9093,3@three:9093\n"
    "listeners=PLAINTEXT://:9092,INNER://0.0.0.0:9094,CONTROLLER://one:9093\n"
    "advertised.listeners=PLAINTEXT://one:9092,INNER://[::1]:9094\n"
    "controller.listener.names=CONTROLLER\ninter.broker.listener.name=INNER\n"
    "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT\n"
    "log.dirs=/data\nmetadata.log.dir=/metadata/\nbroker.rack=a\n",
    "process.roles=broker\nbroker.id=4\ncontroller.quorum.voters=1@one:9093\n"
    "controller.listener.names=CONTROLLER\nlisteners=PLAINTEXT://four:9092\n",
    "process.roles=controller\nnode.id=2\ncontroller.quorum.bootstrap.servers=one:9093,[::1]:1\n"
    "controller.listener.names=A,B\nlisteners=A://:9093,B://two:0\n",
    "process.roles=controller\nnode.id=1\ncontroller.quorum.voters=1@one:9093\n"
    "controller.listener.names=CONTROLLER\nlisteners=CONTROLLER://:9093\n",
    "\xef\xbb\xbf# comment\r\n! another\r\n  num.partitions : 3 \r\nlog.dir /a\\\r\n  b\\t\\u00e9"
    "\\ud83d\\ude00\rauto.create.topics.enable=FALSE",
    "listeners=A://:1,SASL_SSL://:2\nlistener.security.protocol.map=A:SSL\n"
    "listener.name.a.ssl.client.auth=required\nsecurity.inter.broker.protocol=SASL_SSL\n"
    "listener.name.sasl_ssl.plain.sasl.jaas.config=a required;\nsuper.users=User:a;User:b\n"
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n",
    "num.network.threads=3\nssl.keystore.location=/key\nnum.partitons=2\n",
};

static void seed(struct workshop *workshop) {
    for (size_t i = 0; i < COUNT_OF(files); i++)
        workshop_add_seed(workshop, bytes_of_string(files[i]));
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        const char *keys[] = {setting->key, setting->topic_key};
        const char *value = setting->fallback != NULL ? setting->fallback : "1";
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            if (keys[i] == NULL) continue;
            hint_text(workshop, "", keys[i]);
            workshop_add_seed(workshop, arena_format(&workshop->arena, "%s=%s\n", keys[i], value));
        }
        if (setting->choices != NULL) hint_text(workshop, "", setting->choices);
    }
}

static void require_complete(const struct config *config) {
    require(config->is_broker || config->is_controller, "a node has no role");
    require(config->voters.count + config->bootstrap_servers.count > 0 &&
                config->voters.count <= CONFIG_VOTERS_MAX &&
                config->listeners.count <= CONFIG_LISTENERS_MAX &&
                config->controller_listener_names.count > 0,
            "a list is empty or over its limit");
    require(strlen(config->log_dir) <= CONFIG_DIRECTORY_MAX &&
                strlen(config->metadata_log_dir) <= CONFIG_DIRECTORY_MAX,
            "a directory's name is too long");
    require(config->voters.count == 0 ||
                (config_voter(config, config->node_id) != NULL) == config->is_controller,
            "the voters disagree with the node's roles");
    require(!config->is_broker ||
                config_advertised_listener(config, config->inter_broker_listener_name) != NULL,
            "other brokers have no way in");
    FOR_EACH (listener, config->advertised_listeners)
        require(listener->host[0] != '\0' && strlen(listener->host) <= CONFIG_NAME_MAX,
                "an advertised listener has no usable host");
}

static void set_on_topic(const struct property *property, const struct config *defaults,
                         struct arena *arena) {
    struct bytes key = bytes_of_string(property->key), value = bytes_of_string(property->value);
    struct topic_config config = topic_config_default();
    struct config_error error;
    topic_config_set_default(&config, key, value, &error);
    if (!topic_config_set(&config, key, value, &error)) return;

    struct override override = {key, value};
    struct map overrides = {.env = arena->env}, none = {.env = arena->env};
    map_put(&overrides, key, &override);
    struct config_entries entries =
        config_describe_topic(&(struct config_layers){&overrides, &none, &none, defaults}, arena);
    FOR_EACH (entry, entries)
        require(
            !bytes_equal(entry->name, key) || topic_config_set(&config, key, entry->value, &error),
            "%s is described as %.*s, which cannot be set", property->key, BYTES_ARG(entry->value));
    map_free(&overrides);
}

static void count_refusal(void *context, const struct config_error *error) {
    require(error->text[0] != '\0', "a setting was refused without a reason");
    ++*(int *)context;
}

/* Going on after refusals, as `klamm check --adopt` does, must not change the verdict. */
static void survey(struct env *env, struct config_source source, bool was_accepted) {
    int refusals = 0;
    source.on_refusal = count_refusal;
    source.context = &refusals;
    struct config *config = config_load(env, &source, &(struct config_error){""});
    require(was_accepted == (config != NULL && refusals == 0), "the two verdicts differ");
    if (config != NULL) require_complete(config);
    config_free(config);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct config_error error = {""};
    struct config_source source = {.file_name = "server.properties", .text = input};
    struct config *config = config_load(sandbox->env, &source, &error);
    require(config != NULL || error.text[0] != '\0', "a file was refused without a reason");
    if (config != NULL) require_complete(config);
    survey(sandbox->env, source, config != NULL);
    config_free(config);

    struct arena arena = {.env = sandbox->env};
    struct properties properties;
    struct config *defaults = config_load(sandbox->env, &(struct config_source){0}, &error);
    if (properties_parse(&arena, input, &properties))
        FOR_EACH (property, properties) set_on_topic(property, defaults, &arena);
    config_free(defaults);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {.aims = "core/config", seed, mutate_text, .run = run};
