/* listener.h: how each listener is secured. Most settings of TLS and SASL can be given for one
 * listener, as listener.name.NAME.KEY, and a few for one of its mechanisms, as
 * listener.name.NAME.MECHANISM.KEY. The narrowest counts. Two limits on connections can be given
 * for one listener too. */
#pragma once

#include "config/dynamic.h"

/* The numbers are the protocol's. */
enum security_protocol {
    SECURITY_PLAINTEXT,
    SECURITY_SSL,
    SECURITY_SASL_PLAINTEXT,
    SECURITY_SASL_SSL,
};

static inline bool security_has_tls(enum security_protocol protocol) {
    return protocol == SECURITY_SSL || protocol == SECURITY_SASL_SSL;
}

static inline bool security_has_sasl(enum security_protocol protocol) {
    return protocol >= SECURITY_SASL_PLAINTEXT;
}

/* For one of the node's listeners, or the first of controller.listener.names. */
enum security_protocol config_listener_protocol(const struct config *config, const char *listener);
/* Whether this node knows of such a listener, of its own or not. The name may be in any case. */
bool config_has_tls_listener(const struct config *config, struct bytes name);

/* Where to look a setting up. Only `config` is needed. */
struct listener_scope {
    const struct config *config;
    const char *listener, *mechanism;
    const struct map *overrides[3]; /* Dynamic settings, the strongest first. */
};

/* The value or its default, trimmed; empty if there is neither. `key` has a row in the table. */
struct bytes listener_text(const struct listener_scope *scope, const char *key);
/* The same as its row parses it. */
int64_t listener_number(const struct listener_scope *scope, const char *key);
/* Whether it was given for this listener, and not only for all. */
bool listener_has_own(const struct listener_scope *scope, const char *key);

struct setting;

/* The row that listener.name.NAME[.MECHANISM].KEY stands for, or NULL. `*owner` becomes what lies
 * between the prefix and KEY. */
const struct setting *listener_setting_find(struct bytes key, struct bytes *owner);
/* Whether this key's value must never be shown. */
bool config_key_is_secret(struct bytes key);
