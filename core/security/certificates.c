/* Takes a listener's keys and certificates from its settings and files to the backend. Connections
 * keep those that they began with, and a listener keeps its old ones until new ones load. */
#include "base/fs.h"
#include "config/setting.h"
#include "security/secured.h"

enum { STORE_SIZE_MAX = 16 * MIB };

/* The settings as of one moment. The image may change while a file is read. */
struct reading {
    struct tls_settings settings;
    struct arena arena;
    struct writer identity, trust;
    const char *identity_path, *trust_path; /* Or empty. */
};

static const char *reading_keep(struct reading *reading, const struct listener_scope *scope,
                                const char *key) {
    return (const char *)arena_copy(&reading->arena, listener_text(scope, key)).data;
}

static void reading_begin(struct reading *reading, const struct secured *secured,
                          const struct map *overrides) {
    const struct security *security = secured->security;
    const struct map *own = image_broker_overrides(*security->image, security->config->node_id);
    const struct map *shared = image_broker_overrides(*security->image, WHOLE_CLUSTER);
    const struct listener_scope scope = {
        security->config, secured->name,
        .overrides = {overrides != NULL ? overrides : own, own, shared}};
    struct env *env = security->env;
    *reading = (struct reading){.arena.env = env, .identity.env = env, .trust.env = env};
    reading->identity_path = reading_keep(reading, &scope, "ssl.keystore.location");
    reading->trust_path = reading_keep(reading, &scope, "ssl.truststore.location");
    write_bytes(&reading->identity, listener_text(&scope, "ssl.keystore.key"));
    write_bytes(&reading->identity, listener_text(&scope, "ssl.keystore.certificate.chain"));
    write_bytes(&reading->trust, listener_text(&scope, "ssl.truststore.certificates"));

    struct tls_settings *tls = &reading->settings;
    tls->identity.password = reading_keep(reading, &scope, "ssl.keystore.password");
    if (tls->identity.password[0] == '\0')
        tls->identity.password = reading_keep(reading, &scope, "ssl.key.password");
    tls->trust.password = reading_keep(reading, &scope, "ssl.truststore.password");
    tls->cipher_suites = reading_keep(reading, &scope, "ssl.cipher.suites");
    tls->versions = (unsigned)listener_number(&scope, "ssl.enabled.protocols");
    tls->outbound_versions = tls->versions;
    if (listener_number(&scope, "ssl.protocol") == 0) tls->outbound_versions &= TLS_VERSION_1_2;
    tls->checks_host_name = listener_text(&scope, "ssl.endpoint.identification.algorithm").size > 0;
    /* With SASL, only the listener's own value counts (KIP-684). */
    if (secured->is_served &&
        (secured->protocol == SECURITY_SSL || listener_has_own(&scope, "ssl.client.auth")))
        tls->client_auth = (enum tls_client_auth)listener_number(&scope, "ssl.client.auth");
}

static void reading_free(struct reading *reading) {
    writer_free(&reading->identity);
    writer_free(&reading->trust);
    arena_free(&reading->arena);
}

/* `contents` holds what the settings give as text. `kind` is "keystore" or "truststore". */
static bool store_read(struct task *task, const char *kind, const char *path,
                       struct writer *contents, struct tls_store *store,
                       struct config_error *error) {
    bool has_file = path[0] != '\0';
    store->name = has_file ? path : kind;
    if (has_file && contents->size > 0)
        return config_error_set(error, "its %s is given both as text and by ssl.%s.location", kind,
                                kind);
    enum status status = STATUS_OK;
    if (has_file)
        status = strlen(path) < IO_PATH_MAX ? fs_read_file(task, path, STORE_SIZE_MAX, contents)
                                            : STATUS_TOO_LARGE;
    if (status != STATUS_OK)
        return config_error_set(error, "cannot read ssl.%s.location, %s: %s", kind, path,
                                status_text(status));
    store->contents = writer_bytes(contents);
    return !has_file || contents->size > 0 || config_error_set(error, "%s is empty", path);
}

static bool reading_complete(struct task *task, struct reading *reading,
                             const struct secured *secured, struct config_error *error) {
    struct tls_settings *tls = &reading->settings;
    if (!store_read(task, "keystore", reading->identity_path, &reading->identity, &tls->identity,
                    error) ||
        !store_read(task, "truststore", reading->trust_path, &reading->trust, &tls->trust, error))
        return false;
    if (secured->is_served && reading->identity.size == 0)
        return config_error_set(error, "it needs a key and a certificate: set "
                                       "ssl.keystore.location to a PEM or PKCS#12 file");
    if (tls->client_auth != TLS_CLIENT_NONE && reading->trust.size == 0)
        return config_error_set(error, "ssl.client.auth needs ssl.truststore.location, or any "
                                       "public authority could name this cluster's users");
    if (tls->versions == 0 || (secured->is_called && tls->outbound_versions == 0))
        return config_error_set(error, "ssl.enabled.protocols and ssl.protocol leave no version");
    return true;
}

/* Of everything that can change while the node runs. */
static struct scram_key reading_digest(const struct reading *reading) {
    const struct bytes parts[] = {writer_bytes(&reading->identity), writer_bytes(&reading->trust),
                                  bytes_of_string(reading->settings.identity.password),
                                  bytes_of_string(reading->settings.trust.password)};
    struct scram_key digest = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digest = scram_hmac(MECHANISM_SCRAM_256, scram_key_bytes(&digest), parts[i]);
    return digest;
}

/* NULL, with a clause in `error`, if it fails. If `*digest` shows that nothing has changed, that is
 * NULL too, and the clause is empty. */
static struct tls_context *certificates_load(struct task *task, const struct secured *secured,
                                             const struct map *overrides, struct scram_key *digest,
                                             struct config_error *error) {
    static_assert(sizeof error->text >= TLS_PROBLEM_MAX, "the backend writes to it");
    struct io *io = task->env->io;
    struct reading reading;
    reading_begin(&reading, secured, overrides);
    bool is_read = reading_complete(task, &reading, secured, error);
    struct scram_key before = *digest;
    *digest = reading_digest(&reading);
    struct tls_context *context = NULL;
    if (bytes_equal(scram_key_bytes(&before), scram_key_bytes(digest)))
        error->text[0] = '\0';
    else if (is_read)
        context = io->tls->load(io, &reading.settings, error->text);
    reading_free(&reading);
    return context;
}

bool certificates_open(struct task *task, struct secured *secured, struct config_error *error) {
    if (task->env->io->tls == NULL) return config_error_set(error, "this program has no TLS");
    secured->tls = certificates_load(task, secured, NULL, &secured->tls_digest, error);
    return secured->tls != NULL;
}

static void certificates_refresh(struct task *task, struct secured *secured) {
    struct config_error why;
    struct tls_context *context =
        certificates_load(task, secured, NULL, &secured->tls_digest, &why);
    if (context != NULL) {
        task->env->io->tls->release(task->env->io, secured->tls);
        secured->tls = context;
        log_info(task->env, "Listener %s has loaded its new keys and certificates.", secured->name);
    } else if (why.text[0] != '\0') {
        log_error(task->env,
                  "Listener %s keeps its old keys and certificates, and would not start again: %s.",
                  secured->name, why.text);
    }
}

void certificates_watch(struct task *task, void *argument) {
    struct security *security = argument;
    int64_t interval_ms =
        listener_number(&(struct listener_scope){security->config}, "klamm.ssl.reload.interval.ms");
    while (!task_is_cancelled(task)) {
        if (!security->has_new_settings)
            signal_wait(task, &security->settings_changed, interval_ms > 0 ? interval_ms : FOREVER);
        security->has_new_settings = false;
        MAP_FOR_EACH (struct secured, secured, &security->listeners)
            if (secured->tls != NULL && !task_is_cancelled(task))
                certificates_refresh(task, secured);
    }
}

void security_on_settings(struct security *security) {
    security->has_new_settings = true;
    signal_raise(&security->settings_changed);
}

bool security_try_settings(struct task *task, struct security *security,
                           const struct map *overrides, struct config_error *error) {
    MAP_FOR_EACH (const struct secured, secured, &security->listeners) {
        if (secured->tls == NULL) continue;
        struct config_error why;
        struct tls_context *context =
            certificates_load(task, secured, overrides, &(struct scram_key){0}, &why);
        if (context == NULL)
            return config_error_set(error, "Listener %s: %s.", secured->name, why.text);
        task->env->io->tls->release(task->env->io, context);
    }
    return true;
}
