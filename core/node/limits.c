/* limits.c: turns a node's settings into the limits of its servers and their admission. */
#include "node/parts.h"

#include "config/listener.h"
#include "security/quota.h"

enum { QUEUED_REQUESTS_SIZE_DEFAULT = 256 * MIB };

struct server_limits node_server_limits(const struct config *config) {
    int64_t queued = config->queued_max_request_bytes, idle = config->connections_max_idle_ms;
    return (struct server_limits){.request_size_max = config->socket_request_max_bytes,
                                  .queued_size_max =
                                      queued > 0 ? queued : QUEUED_REQUESTS_SIZE_DEFAULT,
                                  .idle_ms = idle >= 0 ? idle : FOREVER,
                                  .unsent_size_max = config->klamm_queued_max_reply_bytes};
}

static enum rank listener_rank(const struct config *config, const char *name) {
    if (config_is_controller_listener(config, name)) return RANK_CONTROLLER;
    bool is_one_of_several = config->advertised_listeners.count > 1;
    return is_one_of_several && strcmp(name, config->inter_broker_listener_name) == 0 ? RANK_BROKER
                                                                                      : RANK_CLIENT;
}

/* A listener's own limit comes on top of the node's, and does not default to it. */
static int64_t own_limit(const struct listener_scope *scope, const char *key) {
    return listener_has_own(scope, key) ? listener_number(scope, key) : NO_CONNECTION_LIMIT;
}

static void openings_set(struct bucket *openings, int64_t rate, const struct config *config) {
    openings->rate = (double)rate;
    openings->window_ms = quota_window_ms(config);
}

void node_apply_limits(struct node *node) {
    static const char overrides_key[] = "max.connections.per.ip.overrides";
    const struct config *config = node->config;
    struct admission *admission = &node->admission;
    struct listener_scope scope = {
        config, .overrides = {image_broker_overrides(node->image, config->node_id),
                              image_broker_overrides(node->image, WHOLE_CLUSTER)}};
    struct bytes overrides = override_find(scope.overrides[0], bytes_of_string(overrides_key));
    if (overrides.data == NULL)
        overrides = override_find(scope.overrides[1], bytes_of_string(overrides_key));
    if (overrides.data == NULL) overrides = listener_text(&scope, overrides_key);

    for (size_t i = 0; i < admission->entrance_count; i++) {
        struct entrance *entrance = &admission->entrances[i];
        scope.listener = entrance->name;
        entrance->count_max = own_limit(&scope, "max.connections");
        openings_set(&entrance->openings, own_limit(&scope, "max.connection.creation.rate"),
                     config);
    }
    admission->count_max = config->max_connections;
    admission->address_count_max = config->max_connections_per_ip;
    openings_set(&admission->openings, config->max_connection_creation_rate, config);
    admission_on_limits(admission, overrides);
}

static int64_t meter_address(void *context, const struct io_peer *peer, enum rank rank) {
    struct node *node = context;
    return quota_admit_connection(&node->security, peer, (int)rank);
}

void node_open_admission(struct node *node) {
    const struct config *config = node->config;
    struct admission *admission = &node->admission;
    *admission = (struct admission){.env = node->env,
                                    .delay_max_ms = 1000 * config->quota_window_size_seconds,
                                    .meter_address = meter_address,
                                    .context = node};
    FOR_EACH (listener, config->listeners)
        admission->entrances[admission->entrance_count++] =
            (struct entrance){listener->name, listener_rank(config, listener->name)};
    node_apply_limits(node);
    node->broker_server.admission = node->controller_server.admission = admission;
    node->env->io->shed = admission_shed;
    node->env->io->shed_context = admission;
}

void node_close_admission(struct node *node) {
    node->env->io->shed = NULL;
    admission_free(&node->admission);
}
