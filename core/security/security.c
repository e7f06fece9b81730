#include "security/security.h"

#include "base/probe.h"
#include "config/setting.h"
#include "config/text.h"
#include "metadata/features.h"
#include "raft/raft.h"
#include "security/jaas.h"
#include "security/quota.h"
#include "security/secured.h"

enum { COMPLAINT_INTERVAL_MS = 5000 };

bool security_is_loaded(struct security *security) {
    /* A new cluster's first passwords come in the batch that has its version. */
    security->is_loaded = security->is_loaded ||
                          (security->raft != NULL && raft_has_caught_up(security->raft) &&
                           image_feature_level(*security->image, FEATURE_METADATA_VERSION) > 0);
    return security->is_loaded || BUG(security->env, "open-while-loading");
}

static struct secured *secured_find(const struct security *security, const char *listener) {
    return map_get(&security->listeners, bytes_of_string(listener));
}

struct gate *security_gate(const struct security *security, const char *listener) {
    struct secured *secured = secured_find(security, listener);
    return secured != NULL ? &secured->gate : NULL;
}

/* Calling other nodes */

struct securing {
    struct rpc_client *client;
    int64_t deadline_ms;
    struct rpc rpc;
    enum status status;
};

static const void *securing_call(void *context, const struct api_schema *api, int16_t version,
                                 const void *request) {
    struct securing *securing = context;
    rpc_release(&securing->rpc);
    securing->rpc = (struct rpc){api, version, request};
    securing->status = rpc_call_securing(securing->client, &securing->rpc, securing->deadline_ms);
    return securing->status == STATUS_OK ? securing->rpc.response : NULL;
}

static enum status guard_log_in(struct secured *secured, struct rpc_client *client,
                                int64_t deadline_ms) {
    struct env *env = client->env;
    int64_t began_ms = env_now_ms(env);
    struct securing securing = {client, deadline_ms, .rpc.arena.env = env};
    struct sasl_outcome outcome = sasl_log_in(client->caller, &secured->identity,
                                              (struct sasl_carrier){&securing, securing_call});
    rpc_release(&securing.rpc);
    /* A call that starts in time is answered, however long that takes. */
    if (outcome.lifetime_ms > 0)
        client->expires_ms =
            saturating_add(began_ms, outcome.lifetime_ms - outcome.lifetime_ms / 5);
    if (outcome.status == STATUS_DENIED && env_now_ms(env) >= secured->quiet_until_ms) {
        secured->quiet_until_ms = env_now_ms(env) + COMPLAINT_INTERVAL_MS;
        log_error(env, "Cannot authenticate to %s:%d as %.*s with %s on listener %s: %s.",
                  client->host, client->port, BYTES_ARG(secured->identity.user),
                  mechanism_names[secured->identity.mechanism], secured->name, outcome.problem);
    }
    return outcome.status == STATUS_CLOSED ? securing.status : outcome.status;
}

static enum status guard_secure(struct rpc_guard *guard, struct rpc_client *client,
                                int64_t deadline_ms) {
    const struct security *security = CONTAINER_OF(guard, struct security, guard);
    const struct config *config = security->config;
    struct secured *secured = secured_find(
        security, client->calls_controllers ? config->controller_listener_names.items[0]
                                            : config->inter_broker_listener_name);
    if (secured == NULL) return STATUS_OK;
    struct io *io = security->env->io;
    if (secured->tls != NULL) io->tls->begin(io, client->socket, secured->tls, client->host);
    return security_has_sasl(secured->protocol) ? guard_log_in(secured, client, deadline_ms)
                                                : STATUS_OK;
}

/* Reading the settings. Each error is a clause. */

static struct listener_scope scope_of(const struct secured *secured, const char *mechanism) {
    return (struct listener_scope){secured->security->config, secured->name, mechanism};
}

/* An entry that is given for all mechanisms counts only for those of its module. */
static bool read_jaas(struct secured *secured, enum mechanism mechanism, struct jaas *jaas,
                      struct config_error *error) {
    static const char *const modules[] = {
        "org.apache.kafka.common.security.plain.PlainLoginModule",
        "org.apache.kafka.common.security.scram.ScramLoginModule"};
    const char *name = mechanism_names[mechanism], *module = modules[mechanism != MECHANISM_PLAIN];
    const struct listener_scope scope = scope_of(secured, name);
    struct bytes text = listener_text(&scope, "sasl.jaas.config");
    *jaas = (struct jaas){0};
    const char *problem = text.size > 0 ? jaas_parse(text, &secured->arena, jaas) : NULL;
    if (problem != NULL)
        return config_error_set(error, "its sasl.jaas.config for %s is malformed: %s", name,
                                problem);
    if (text.size == 0 || bytes_equal_string(jaas->module, module)) return true;
    bool is_the_other = bytes_equal_string(jaas->module, modules[mechanism == MECHANISM_PLAIN]);
    *jaas = (struct jaas){0};
    return (is_the_other && !listener_has_own(&scope, "sasl.jaas.config")) ||
           config_error_set(error, "its sasl.jaas.config for %s must name %s", name, module);
}

static bool read_offer(struct secured *secured, enum mechanism mechanism,
                       struct config_error *error) {
    static const char prefix[] = "user_";
    const struct listener_scope scope = scope_of(secured, mechanism_names[mechanism]);
    secured->offers[mechanism] =
        (struct offer){true, listener_number(&scope, "connections.max.reauth.ms")};
    struct jaas jaas;
    if (!read_jaas(secured, mechanism, &jaas, error)) return false;
    if (mechanism != MECHANISM_PLAIN) return true;
    FOR_EACH (option, jaas.options)
        if (text_starts_with(option->name, prefix))
            map_put(&secured->passwords, bytes_skip(option->name, sizeof prefix - 1), option);
    return map_count(&secured->passwords) > 0 ||
           config_error_set(error, "PLAIN needs its users, as user_NAME=\"PASSWORD\" in "
                                   "listener.name.NAME.plain.sasl.jaas.config");
}

static bool read_offers(struct secured *secured, struct config_error *error) {
    const struct listener_scope scope = scope_of(secured, NULL);
    secured->first_request_size_max = listener_number(&scope, "sasl.server.max.receive.size");
    secured->failure_delay_ms =
        listener_number(&scope, "connection.failed.authentication.delay.ms");
    struct bytes names = listener_text(&scope, "sasl.enabled.mechanisms"), name;
    enum mechanism mechanism = MECHANISM_COUNT;
    while (text_next_item(&names, &name) && (mechanism = mechanism_find(name)) != MECHANISM_COUNT)
        if (!read_offer(secured, mechanism, error)) return false;
    return mechanism != MECHANISM_COUNT ||
           config_error_set(error, "sasl.enabled.mechanisms must be a list drawn from PLAIN, "
                                   "SCRAM-SHA-256 and SCRAM-SHA-512");
}

static bool read_identity(struct task *task, struct secured *secured, struct config_error *error) {
    bool is_controllers = config_is_controller_listener(secured->security->config, secured->name);
    const char *key = is_controllers ? "sasl.mechanism.controller.protocol"
                                     : "sasl.mechanism.inter.broker.protocol";
    const struct listener_scope scope = scope_of(secured, NULL);
    struct sasl_identity *identity = &secured->identity;
    identity->mechanism = mechanism_find(listener_text(&scope, key));
    if (identity->mechanism == MECHANISM_COUNT)
        return config_error_set(error, "%s must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", key);
    if (secured->is_served && !secured->offers[identity->mechanism].is_enabled)
        return config_error_set(error, "%s must be among its sasl.enabled.mechanisms", key);

    struct jaas jaas;
    if (!read_jaas(secured, identity->mechanism, &jaas, error)) return false;
    FOR_EACH (option, jaas.options) {
        if (bytes_equal_string(option->name, "username")) identity->user = option->value;
        if (bytes_equal_string(option->name, "password")) identity->password = option->value;
        if (bytes_equal_string(option->name, "tokenauth") &&
            text_equal_any_case(option->value, bytes_of_string("true")))
            return config_error_set(error, "klamm has no delegation tokens, so drop tokenauth");
    }
    if (identity->user.size == 0 || identity->password.size == 0)
        return config_error_set(error,
                                "to call other nodes it needs username and password in its "
                                "sasl.jaas.config for %s",
                                mechanism_names[identity->mechanism]);
    if (!is_controllers || !secured->is_served || identity->mechanism == MECHANISM_PLAIN)
        return true;

    struct user_scram_credential_record *own = &secured->own_credential;
    *own = (struct user_scram_credential_record){.name = identity->user,
                                                 .mechanism = (int8_t)identity->mechanism,
                                                 .salt = scram_nonce(&secured->arena),
                                                 .iterations = SCRAM_ITERATIONS_MIN};
    struct scram_key salted = scram_salt_password(task, identity->mechanism, identity->password,
                                                  own->salt, own->iterations);
    scram_set_keys(own, scram_key_bytes(&salted), &secured->arena);
    return true;
}

static bool read_tls(struct task *task, struct secured *secured, struct config_error *error) {
    const struct listener_scope scope = scope_of(secured, NULL);
    const char *problem;
    secured->principal_rules = principal_rules_parse(
        listener_text(&scope, "ssl.principal.mapping.rules"), &secured->arena, &problem);
    if (secured->principal_rules == NULL)
        return config_error_set(error, "ssl.principal.mapping.rules is malformed: %s", problem);
    struct bytes algorithm = listener_text(&scope, "ssl.endpoint.identification.algorithm");
    if (algorithm.size > 0 && !text_equal_any_case(algorithm, bytes_of_string("https")))
        return config_error_set(error,
                                "ssl.endpoint.identification.algorithm must be https or empty");
    if (secured->is_served && secured->protocol == SECURITY_SASL_SSL &&
        listener_number(&scope, "ssl.client.auth") != TLS_CLIENT_NONE &&
        !listener_has_own(&scope, "ssl.client.auth"))
        log_warn(task->env,
                 "Listener %s asks for no client certificates: with SASL_SSL, as in Kafka, only "
                 "listener.name.%s.ssl.client.auth counts.",
                 secured->name, secured->name);
    return certificates_open(task, secured, error);
}

static bool secured_open(struct task *task, struct security *security, const char *name,
                         bool is_served, struct config_error *error) {
    const struct config *config = security->config;
    enum security_protocol protocol = config_listener_protocol(config, name);
    if (protocol == SECURITY_PLAINTEXT || secured_find(security, name) != NULL) return true;

    struct secured *secured = MEMORY_NEW(security->env, struct secured);
    *secured = (struct secured){
        .gate = login_gate(),
        .security = security,
        .name = name,
        .protocol = protocol,
        .is_served = is_served,
        .is_called = strcmp(name, config->controller_listener_names.items[0]) == 0 ||
                     (config->is_broker && strcmp(name, config->inter_broker_listener_name) == 0),
        .arena.env = security->env,
        .passwords.env = security->env,
    };
    map_put(&security->listeners, bytes_of_string(name), secured);

    struct config_error why;
    bool has_sasl = security_has_sasl(protocol);
    return ((!security_has_tls(protocol) || read_tls(task, secured, &why)) &&
            (!has_sasl || !is_served || read_offers(secured, &why)) &&
            (!has_sasl || !secured->is_called || read_identity(task, secured, &why))) ||
           config_error_set(error, "Listener %s cannot be secured: %s.", name, why.text);
}

bool security_open(struct task *task, struct security *security, struct config_error *error) {
    const struct config *config = security->config;
    security->meters.env = security->super_users.env = security->listeners.env = security->env;
    struct bytes users = listener_text(&(struct listener_scope){config}, "super.users");
    for (struct bytes user; text_split(&users, ';', &user);)
        if (user.size > 0) map_put(&security->super_users, user, security);

    FOR_EACH (listener, config->listeners)
        if (!secured_open(task, security, listener->name, true, error)) return false;
    if (!secured_open(task, security, config->controller_listener_names.items[0], false, error))
        return false;
    if (map_count(&security->listeners) == 0) return true;

    for (size_t i = 0; i < COUNT_OF(security->secret); i++)
        security->secret[i] = security->env->io->random(security->env->io);
    security->guard.secure = guard_secure;
    security->env->rpc_guard = &security->guard;
    task_spawn(security->env, &security->reloader, certificates_watch, security);
    return true;
}

void security_close(struct task *task, struct security *security) {
    struct env *env = security->env;
    if (security->listeners.env == NULL) return;
    task_group_stop(task, &security->reloader);
    env->rpc_guard = NULL;
    MAP_FOR_EACH (struct secured, secured, &security->listeners) {
        if (secured->tls != NULL) env->io->tls->release(env->io, secured->tls);
        map_free(&secured->passwords);
        arena_free(&secured->arena);
        memory_free(env, secured);
    }
    quota_free_meters(security);
    map_free(&security->listeners);
    map_free(&security->super_users);
}
