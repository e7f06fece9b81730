#include "config/listener.h"

#include "config/loader.h"
#include "config/setting.h"
#include "config/text.h"

static const char prefix[] = "listener.name.";
static const char map_key[] = "listener.security.protocol.map";
static const char *const protocol_names[] = {"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"};
static const char *const mechanism_names[] = {"plain", "scram-sha-256", "scram-sha-512"};

/* Looking up */

const struct setting *listener_setting_find(struct bytes key, struct bytes *owner) {
    if (!text_starts_with(key, prefix)) return NULL;
    struct bytes rest = bytes_skip(key, sizeof prefix - 1);
    for (const struct setting *row = settings; row < settings + setting_count; row++) {
        if (row->scope == SCOPE_NODE || rest.size < strlen(row->key) + 2) continue;
        *owner = bytes_make(rest.data, rest.size - strlen(row->key) - 1);
        if (rest.data[owner->size] == '.' &&
            bytes_equal_string(bytes_skip(rest, owner->size + 1), row->key))
            return row;
    }
    return NULL;
}

bool config_key_is_secret(struct bytes key) {
    struct bytes owner;
    const struct setting *row = setting_find(key);
    if (row == NULL) row = listener_setting_find(key, &owner);
    return row != NULL && row->config_type == CONFIG_PASSWORD;
}

/* `mechanism` may be NULL. */
static bool owner_is(struct bytes owner, struct bytes listener, const char *mechanism) {
    if (mechanism == NULL) return text_equal_any_case(owner, listener);
    return owner.size > listener.size && owner.data[listener.size] == '.' &&
           text_equal_any_case(bytes_make(owner.data, listener.size), listener) &&
           text_equal_any_case(bytes_skip(owner, listener.size + 1), bytes_of_string(mechanism));
}

static bool key_is(struct bytes key, const char *listener, const char *mechanism,
                   const struct setting *row) {
    struct bytes owner = {0};
    return row != NULL && listener_setting_find(key, &owner) == row &&
           owner_is(owner, bytes_of_string(listener), mechanism);
}

static struct bytes own_value(const struct listener_scope *scope, const char *mechanism,
                              const struct setting *row) {
    struct bytes value = {0};
    if (scope->listener == NULL) return value;
    for (size_t i = 0; i < COUNT_OF(scope->overrides) && scope->overrides[i] != NULL; i++) {
        MAP_FOR_EACH (const struct override, override, scope->overrides[i])
            if (key_is(override->name, scope->listener, mechanism, row)) return override->value;
    }
    FOR_EACH (given, scope->config->listener_settings)
        if (key_is(bytes_of_string(given->key), scope->listener, mechanism, row))
            value = bytes_of_string(given->value);
    return value;
}

bool listener_has_own(const struct listener_scope *scope, const char *key) {
    const struct setting *row = setting_find(bytes_of_string(key));
    return own_value(scope, scope->mechanism, row).data != NULL ||
           own_value(scope, NULL, row).data != NULL;
}

struct bytes listener_text(const struct listener_scope *scope, const char *key) {
    const struct setting *row = setting_find(bytes_of_string(key));
    struct bytes value = own_value(scope, scope->mechanism, row);
    if (value.data == NULL) value = own_value(scope, NULL, row);
    if (value.data == NULL) value = bytes_of_string(scope->config->given[row - settings]);
    if (value.data == NULL) value = bytes_of_string(row->fallback != NULL ? row->fallback : "");
    return text_trim(value);
}

int64_t listener_number(const struct listener_scope *scope, const char *key) {
    const struct setting *row = setting_find(bytes_of_string(key));
    struct config_error unused; /* The value was checked when it was given. */
    int64_t number;
    return setting_parse(row, listener_text(scope, key), false, &number, &unused)
               ? number
               : setting_default(row);
}

enum security_protocol config_listener_protocol(const struct config *config, const char *listener) {
    FOR_EACH (entry, config->listener_protocols)
        if (strcmp(entry->listener, listener) == 0) return (enum security_protocol)entry->protocol;
    return SECURITY_PLAINTEXT;
}

/* Loading */

/* -1 if it is none. */
static int protocol_find(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(protocol_names); i++)
        if (text_equal_any_case(name, bytes_of_string(protocol_names[i]))) return (int)i;
    return -1;
}

bool config_listener_has_protocol(const struct config *config, const char *listener,
                                  struct bytes protocol) {
    return (int)config_listener_protocol(config, listener) == protocol_find(protocol);
}

static const struct listener_protocol *entry_find(const struct config *config, struct bytes name) {
    FOR_EACH (entry, config->listener_protocols)
        if (text_equal_any_case(name, bytes_of_string(entry->listener))) return entry;
    return NULL;
}

bool config_has_tls_listener(const struct config *config, struct bytes name) {
    const struct listener_protocol *entry = entry_find(config, name);
    return entry != NULL && security_has_tls((enum security_protocol)entry->protocol);
}

static void entry_add(struct loader *loader, struct bytes name, int protocol) {
    char *upper = loader_keep(loader, name);
    for (size_t i = 0; i < name.size; i++) upper[i] = (char)text_upper(name.data[i]);
    *ARENA_PUSH(&loader->config->arena, loader->config->listener_protocols) =
        (struct listener_protocol){upper, protocol};
}

static bool read_map(struct loader *loader) {
    for (struct bytes map = loader_text(loader, map_key), item; text_next_item(&map, &item);) {
        struct bytes name = {0};
        text_split(&item, ':', &name);
        int protocol = protocol_find(text_trim(item));
        if (protocol < 0)
            return loader_fail(loader, map_key,
                               "each entry must be NAME:PROTOCOL, with PLAINTEXT, SSL, "
                               "SASL_PLAINTEXT or SASL_SSL as the protocol");
        const struct listener_protocol *earlier = entry_find(loader->config, name);
        if (earlier != NULL && earlier->protocol != protocol)
            return loader_fail(loader, map_key, "%s has two protocols", earlier->listener);
        if (loader->config->listener_protocols.count == PROPERTIES_COUNT_MAX)
            return loader_fail(loader, map_key, "there may be at most %d", PROPERTIES_COUNT_MAX);
        if (earlier == NULL) entry_add(loader, name, protocol);
    }
    return true;
}

static bool complete_map(struct loader *loader, const char *listener) {
    struct bytes name = bytes_of_string(listener);
    if (entry_find(loader->config, name) != NULL) return true;
    int protocol = protocol_find(name);
    if (protocol < 0 && !config_is_controller_listener(loader->config, listener))
        return loader_fail(loader, map_key, "listener %s needs an entry, such as %s:PLAINTEXT",
                           listener, listener);
    entry_add(loader, name, MAX(protocol, 0));
    return true;
}

/* A setting that no listener could use would promise a protection that is not there. The listener
 * may be another node's, since nodes often share their settings. */
static bool protocol_uses(int protocol, const struct setting *row) {
    if (row->is_dynamic) return true; /* A limit on connections. */
    return text_starts_with(bytes_of_string(row->key), "ssl.")
               ? security_has_tls((enum security_protocol)protocol)
               : security_has_sasl((enum security_protocol)protocol);
}

static bool has_user(const struct config *config, const struct setting *row,
                     const struct bytes *owner) {
    FOR_EACH (entry, config->listener_protocols) {
        struct bytes name = bytes_of_string(entry->listener);
        bool is_meant = owner == NULL || owner_is(*owner, name, NULL);
        for (size_t i = 0; i < COUNT_OF(mechanism_names) && !is_meant; i++)
            is_meant = row->scope == SCOPE_MECHANISM && owner_is(*owner, name, mechanism_names[i]);
        if (is_meant && protocol_uses(entry->protocol, row)) return true;
    }
    return false;
}

static bool read_setting(struct loader *loader, const struct property *given) {
    struct bytes key = bytes_of_string(given->key), owner;
    struct bytes value = text_trim(bytes_of_string(given->value));
    const struct setting *own = listener_setting_find(key, &owner);
    const struct setting *row = own != NULL ? own : setting_find(key);
    if (row == NULL || row->scope == SCOPE_NODE) return true;

    struct config *config = loader->config;
    struct config_error why;
    int64_t number;
    if (!setting_parse(row, value, false, &number, &why))
        return loader_fail(loader, given->key, "%s", why.text);
    bool is_default = value.size == 0 || bytes_equal_string(value, row->fallback);
    if (own != NULL && row->is_dynamic && !has_user(config, row, &owner))
        return loader_fail(loader, given->key, "there is no listener of that name");
    if (!is_default && !has_user(config, row, own != NULL ? &owner : NULL))
        return loader_fail(loader, given->key,
                           "it would protect nothing, since no listener%s uses %s; check listeners "
                           "and %s",
                           own != NULL ? " (and mechanism) of that name" : "",
                           protocol_uses(SECURITY_SSL, row) ? "TLS" : "SASL", map_key);
    if (own != NULL)
        *ARENA_PUSH(&config->arena, config->listener_settings) =
            (struct listener_setting){loader_keep(loader, key), loader_keep(loader, value)};
    return true;
}

static bool read_authorizer(struct loader *loader) {
    static const char standard[] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    static const char *const dependants[] = {"super.users", "allow.everyone.if.no.acl.found"};
    struct bytes name = loader_text(loader, "authorizer.class.name");
    loader->config->has_authorizer = name.size > 0;
    if (name.size > 0 && !bytes_equal_string(name, standard))
        return loader_fail(loader, "authorizer.class.name",
                           "klamm cannot load Java classes, so it must be empty or %s", standard);
    for (size_t i = 0; i < COUNT_OF(dependants) && name.size == 0; i++)
        if (loader_find(loader, dependants[i]) != NULL &&
            loader_text(loader, dependants[i]).size > 0)
            return loader_fail(loader, dependants[i],
                               "everyone may do everything unless authorizer.class.name is %s",
                               standard);
    struct bytes users = loader_text(loader, "super.users");
    for (struct bytes user; text_split(&users, ';', &user);)
        if (user.size > 0 && memchr(user.data, ':', user.size) == NULL)
            return loader_fail(loader, "super.users",
                               "each must be like User:name, with semicolons between them");
    return true;
}

bool loader_read_security(struct loader *loader) {
    const struct config *config = loader->config;
    if (!read_map(loader)) return false;
    FOR_EACH (listener, config->listeners)
        if (!complete_map(loader, listener->name)) return false;
    /* A broker does not listen on this one, but connects to it. */
    complete_map(loader, config->controller_listener_names.items[0]);

    FOR_EACH (given, loader->given)
        if (given == properties_find(&loader->given, given->key) && !read_setting(loader, given) &&
            !loader_goes_on(loader))
            return false;
    return read_authorizer(loader) || loader_goes_on(loader);
}
