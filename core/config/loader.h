/* loader.h: one run of config_load, shared by the files that take part. Private to config/. */
#pragma once

#include "config/config.h"
#include "config/properties.h"

struct loader {
    struct config *config;
    const struct config_source *source;
    struct config_error *error;
    struct arena arena;      /* Dies with the loader. */
    struct properties given; /* The file's lines, variables, and overrides, whose line is 0. */
};

/* Where this setting, or else its strongest synonym, was last given. NULL if neither was. */
const struct property *loader_find(const struct loader *loader, const char *key);
/* Its value or its default, trimmed. Empty if it has neither. */
struct bytes loader_text(const struct loader *loader, const char *key);
/* A terminated copy that lasts as long as the config. */
char *loader_keep(struct loader *loader, struct bytes text);

/* Each says where `key` was given and with what value, and then the clause in `format`.
 * loader_fail always gives false. */
bool loader_fail(struct loader *loader, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
void loader_warn(struct loader *loader, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
/* After a failure that the other settings do not depend on: whether to go on all the same. */
bool loader_goes_on(struct loader *loader);

/* cluster.c: roles, listeners and voters, and whether they agree. */
bool loader_read_cluster(struct loader *loader);
bool loader_read_metrics_listener(struct loader *loader);
/* listener.c: the listeners' protocols and settings, and the authorizer's. */
bool loader_read_security(struct loader *loader);
bool config_listener_has_protocol(const struct config *config, const char *listener,
                                  struct bytes protocol);
