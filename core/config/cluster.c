/* cluster.c: a node's roles, listeners and voters. The rules are Kafka's, except that a lone node
 * has whatever it leaves out filled in. */
#include "config/loader.h"
#include "config/setting.h"
#include "config/text.h"

enum { ROLE_BROKER = 1, ROLE_CONTROLLER = 2 }; /* In the order of process.roles' choices. */

static const char loopback[] = "127.0.0.1";

static bool is_made_of(struct bytes text, const char *punctuation) {
    for (size_t i = 0; i < text.size; i++) {
        uint8_t upper = text_upper(text.data[i]);
        bool is_alphanumeric = (upper >= 'A' && upper <= 'Z') || (upper >= '0' && upper <= '9');
        if (!is_alphanumeric && (upper == '\0' || strchr(punctuation, upper) == NULL)) return false;
    }
    return text.size <= CONFIG_NAME_MAX;
}

static bool parse_name(struct loader *loader, struct bytes text, const char **name) {
    if (text.size == 0 || !is_made_of(text, "-_.")) return false;
    char *upper = loader_keep(loader, text);
    for (size_t i = 0; i < text.size; i++) upper[i] = (char)text_upper(text.data[i]);
    *name = upper;
    return true;
}

bool config_parse_address(struct bytes text, struct bytes *host, uint16_t *port) {
    size_t port_at = text.size;
    while (port_at > 0 && text.data[port_at - 1] != ':') port_at--;
    int64_t number;
    if (port_at == 0 || !bytes_parse_int64(bytes_skip(text, port_at), &number) || number < 0 ||
        number > UINT16_MAX)
        return false;

    struct bytes name = bytes_make(text.data, port_at - 1);
    if (name.size >= 2 && name.data[0] == '[' && name.data[name.size - 1] == ']')
        name = bytes_make(name.data + 1, name.size - 2);
    *host = name;
    *port = (uint16_t)number;
    return is_made_of(name, "-_.:%");
}

static bool parse_address(struct loader *loader, struct bytes text, const char **host,
                          uint16_t *port) {
    struct bytes name;
    if (!config_parse_address(text, &name, port)) return false;
    *host = loader_keep(loader, name);
    return true;
}

bool config_is_wildcard(const char *host) {
    return host[strspn(host, "0.:")] == '\0';
}

static bool is_loopback(const char *host) {
    return strcmp(host, "localhost") == 0 || strcmp(host, loopback) == 0 ||
           strcmp(host, "::1") == 0;
}

static const struct endpoint *endpoint_find(const struct endpoint_array *endpoints,
                                            const char *name) {
    FOR_EACH (endpoint, *endpoints)
        if (strcmp(endpoint->name, name) == 0) return endpoint;
    return NULL;
}

static bool parse_endpoints(struct loader *loader, const char *key, struct bytes list,
                            struct endpoint_array *endpoints) {
    for (struct bytes item; text_next_item(&list, &item);) {
        struct bytes rest = item, name = {0};
        struct endpoint endpoint;
        text_split(&rest, ':', &name);
        if (!text_starts_with(rest, "//") || !parse_name(loader, name, &endpoint.name) ||
            !parse_address(loader, bytes_skip(rest, 2), &endpoint.host, &endpoint.port))
            return loader_fail(loader, key,
                               "each listener must be NAME://host:port with a port from 0 to "
                               "65535, which \"%.*s\" is not",
                               QUOTE_ARG(item));
        if (endpoint_find(endpoints, endpoint.name) != NULL)
            return loader_fail(loader, key, "%s appears twice, and names must differ",
                               endpoint.name);
        if (endpoints->count == CONFIG_LISTENERS_MAX)
            return loader_fail(loader, key, "there may be at most %d", CONFIG_LISTENERS_MAX);
        *ARENA_PUSH(&loader->config->arena, *endpoints) = endpoint;
    }
    return true;
}

static bool read_roles(struct loader *loader) {
    int64_t roles;
    struct config_error unused; /* The value has been checked against its row. */
    setting_parse(setting_find(bytes_of_string("process.roles")),
                  loader_text(loader, "process.roles"), false, &roles, &unused);
    loader->config->is_broker = (roles & ROLE_BROKER) != 0;
    loader->config->is_controller = (roles & ROLE_CONTROLLER) != 0;
    return roles != 0 ||
           loader_fail(loader, "process.roles", "it must be broker, controller or both");
}

static bool read_controller_listener_names(struct loader *loader) {
    static const char key[] = "controller.listener.names";
    struct config *config = loader->config;
    for (struct bytes rest = loader_text(loader, key), item; text_next_item(&rest, &item);) {
        const char *name;
        if (!parse_name(loader, item, &name))
            return loader_fail(loader, key, "\"%.*s\" is not a listener's name", QUOTE_ARG(item));
        if (config->controller_listener_names.count == CONFIG_LISTENERS_MAX)
            return loader_fail(loader, key, "there may be at most %d", CONFIG_LISTENERS_MAX);
        *ARENA_PUSH(&config->arena, config->controller_listener_names) = name;
    }
    return config->controller_listener_names.count > 0 ||
           loader_fail(loader, key, "it must name a listener, such as CONTROLLER");
}

static bool read_voters(struct loader *loader) {
    static const char key[] = "controller.quorum.voters";
    struct config *config = loader->config;
    for (struct bytes list = loader_text(loader, key), item; text_next_item(&list, &item);) {
        struct bytes rest = item, id_text = {0};
        struct voter voter;
        int64_t id;
        text_split(&rest, '@', &id_text);
        if (!bytes_parse_int64(id_text, &id) || id < 0 || id > INT32_MAX ||
            !parse_address(loader, rest, &voter.host, &voter.port) || voter.port == 0)
            return loader_fail(loader, key,
                               "each voter must be id@host:port with a port from 1 to 65535, which "
                               "\"%.*s\" is not",
                               QUOTE_ARG(item));
        voter.id = (int32_t)id;
        if (config_is_wildcard(voter.host))
            return loader_fail(loader, key, "voter %" PRId32 " needs a host that can be reached",
                               voter.id);
        FOR_EACH (other, config->voters)
            if (other->id == voter.id ||
                (other->port == voter.port && strcmp(other->host, voter.host) == 0))
                return loader_fail(loader, key, "\"%.*s\" repeats another voter's id or address",
                                   QUOTE_ARG(item));
        if (config->voters.count == CONFIG_VOTERS_MAX)
            return loader_fail(loader, key, "there may be at most %d", CONFIG_VOTERS_MAX);
        *ARENA_PUSH(&config->arena, config->voters) = voter;
    }
    return true;
}

static bool read_bootstrap_servers(struct loader *loader) {
    static const char key[] = "controller.quorum.bootstrap.servers";
    struct config *config = loader->config;
    for (struct bytes list = loader_text(loader, key), item; text_next_item(&list, &item);) {
        struct voter server = {.id = -2 - (int32_t)config->bootstrap_servers.count};
        if (!parse_address(loader, item, &server.host, &server.port) || server.port == 0)
            return loader_fail(loader, key,
                               "each server must be host:port with a port from 1 to 65535, which "
                               "\"%.*s\" is not",
                               QUOTE_ARG(item));
        if (config->bootstrap_servers.count == CONFIG_VOTERS_MAX)
            return loader_fail(loader, key, "there may be at most %d", CONFIG_VOTERS_MAX);
        *ARENA_PUSH(&config->arena, config->bootstrap_servers) = server;
    }
    return true;
}

static bool check_membership(struct loader *loader) {
    struct config *config = loader->config;
    if (config->voters.count == 0)
        return (config->is_broker && config->is_controller) ||
               config->bootstrap_servers.count > 0 ||
               loader_fail(loader, "controller.quorum.voters",
                           "a node with one role needs the controllers, as id@host:port,... here "
                           "or as host:port,... in controller.quorum.bootstrap.servers");

    if (loader_find(loader, "node.id") == NULL) {
        if (config->voters.count > 1 || !config->is_controller)
            return loader_fail(loader, "node.id", "each node of a cluster needs its own");
        config->node_id = config->voters.items[0].id;
    }
    bool is_voter = config_voter(config, config->node_id) != NULL;
    if (config->is_controller && !is_voter)
        return loader_fail(loader, "node.id",
                           "a controller must be among controller.quorum.voters; add it there, or "
                           "set process.roles=broker");
    if (!config->is_controller && is_voter)
        return loader_fail(loader, "node.id",
                           "controller.quorum.voters has this id, but process.roles lacks "
                           "controller; give the broker another id, or that role too");
    return true;
}

static bool is_ipv6(const char *host) {
    return strchr(host, ':') != NULL;
}

static bool check_ports(struct loader *loader) {
    const struct endpoint_array *listeners = &loader->config->listeners;
    FOR_EACH (one, *listeners)
        for (const struct endpoint *other = listeners->items; other < one; other++)
            if (one->port != 0 && one->port == other->port &&
                is_ipv6(one->host) == is_ipv6(other->host))
                return loader_fail(loader, "listeners", "%s and %s need different ports",
                                   other->name, one->name);
    return true;
}

static bool check_listener_roles(struct loader *loader) {
    const struct config *config = loader->config;
    bool serves_clients = false;
    FOR_EACH (listener, config->listeners) {
        bool is_controllers = config_is_controller_listener(config, listener->name);
        serves_clients |= !is_controllers;
        if (is_controllers ? !config->is_controller : !config->is_broker)
            return loader_fail(
                loader, "listeners",
                "%s is %s controller.listener.names, so it needs %s in process.roles",
                listener->name, is_controllers ? "in" : "not in",
                is_controllers ? "controller" : "broker");
    }
    return serves_clients || !config->is_broker ||
           loader_fail(loader, "listeners",
                       "a broker needs a listener that is not in controller.listener.names");
}

/* A sole voter listens where the voters say it does, or else wherever it can. */
static bool complete_controller_listener(struct loader *loader) {
    struct config *config = loader->config;
    const char *name = config->controller_listener_names.items[0];
    if (!config->is_controller || endpoint_find(&config->listeners, name) != NULL) return true;
    bool is_dynamic = config->voters.count == 0 && config->bootstrap_servers.count > 0;
    if (config->voters.count > 1 || is_dynamic || config->listeners.count == CONFIG_LISTENERS_MAX)
        return loader_fail(loader, "listeners",
                           "a controller needs one named %s, as in controller.listener.names",
                           name);

    struct endpoint listener = {name, loopback, 0};
    FOR_EACH (voter, config->voters) listener = (struct endpoint){name, voter->host, voter->port};
    *ARENA_PUSH(&config->arena, config->listeners) = listener;
    return true;
}

static bool read_listeners(struct loader *loader) {
    struct config *config = loader->config;
    struct bytes list = loader_text(loader, "listeners");
    if (loader_find(loader, "listeners") == NULL && config->is_broker) {
        /* Kafka's default is every interface; a node that nobody has been told of stays private. */
        bool is_private = config->is_controller && config->voters.count <= 1 &&
                          loader_find(loader, "advertised.listeners") == NULL;
        list = bytes_of_string(is_private ? "PLAINTEXT://127.0.0.1:9092" : "PLAINTEXT://:9092");
    }
    return parse_endpoints(loader, "listeners", list, &config->listeners) &&
           complete_controller_listener(loader) && check_listener_roles(loader) &&
           check_ports(loader);
}

static const char *host_name(struct loader *loader) {
    const char *name = loader->source->host_name;
    return loader_keep(loader, bytes_of_string(name != NULL ? name : "localhost"));
}

static bool read_advertised_listeners(struct loader *loader, struct endpoint_array *given) {
    static const char key[] = "advertised.listeners";
    struct config *config = loader->config;
    if (!parse_endpoints(loader, key, loader_text(loader, key), given)) return false;
    FOR_EACH (endpoint, *given)
        if (endpoint_find(&config->listeners, endpoint->name) == NULL)
            return loader_fail(loader, key, "%s is not among the listeners", endpoint->name);

    FOR_EACH (listener, config->listeners) {
        const struct endpoint *own = endpoint_find(given, listener->name);
        bool is_controllers = config_is_controller_listener(config, listener->name);
        struct endpoint endpoint = own != NULL ? *own : *listener;
        if (endpoint.host[0] == '\0') endpoint.host = host_name(loader);
        if (config_is_wildcard(endpoint.host) && (own != NULL || !is_controllers))
            return loader_fail(loader, own != NULL ? key : "listeners",
                               "clients cannot connect to %s, so advertised.listeners must give %s "
                               "a host that they can reach",
                               endpoint.host, endpoint.name);
        if (endpoint.port == 0) endpoint.port = listener->port;
        if (!is_controllers) *ARENA_PUSH(&config->arena, config->advertised_listeners) = endpoint;
    }
    return true;
}

static bool read_inter_broker_listener(struct loader *loader) {
    static const char by_protocol[] = "security.inter.broker.protocol";
    const char *key = "inter.broker.listener.name";
    struct config *config = loader->config;
    if (!config->is_broker) return true;

    struct bytes text = loader_text(loader, key);
    struct bytes protocol = loader_text(loader, by_protocol);
    bool is_protected = !text_equal_any_case(protocol, bytes_of_string("PLAINTEXT"));
    if (is_protected && text.size > 0)
        return loader_fail(loader, by_protocol, "set either this or %s", key);
    if (is_protected) {
        text = protocol;
        key = by_protocol;
    }
    const char *name = "PLAINTEXT";
    const struct endpoint *listener = NULL;
    if (text.size == 0 || parse_name(loader, text, &name))
        listener = config_advertised_listener(config, name);
    if (listener == NULL && text.size == 0 &&
        (config->advertised_listeners.count == 1 || config->has_implied_voter))
        listener = config->advertised_listeners.items;
    if (listener == NULL)
        return loader_fail(loader, key,
                           "it must name a listener that is not in controller.listener.names");
    if (is_protected && !config_listener_has_protocol(config, listener->name, protocol))
        return loader_fail(loader, key, "listener.security.protocol.map gives %s another protocol",
                           listener->name);
    config->inter_broker_listener_name = listener->name;
    return true;
}

static bool names_only_itself(const struct config *config, const struct endpoint *listener,
                              const struct endpoint *advertised) {
    FOR_EACH (server, config->bootstrap_servers) {
        bool listens = server->port == listener->port &&
                       (is_loopback(server->host) || strcmp(server->host, listener->host) == 0);
        if (!listens && (advertised == NULL || server->port != advertised->port ||
                         strcmp(server->host, advertised->host) != 0))
            return false;
    }
    return true;
}

/* Kafka's own sample file gives a lone node itself as its bootstrap server, and no voters. Any
 * other server means a cluster, beside which this node must not start one of its own. */
static bool complete_voters(struct loader *loader, const struct endpoint_array *advertised) {
    struct config *config = loader->config;
    if (config->voters.count > 0) return true;

    const char *name = config->controller_listener_names.items[0];
    const struct endpoint *listener = endpoint_find(&config->listeners, name);
    config->has_implied_voter =
        config->is_controller &&
        names_only_itself(config, listener, endpoint_find(advertised, name));
    if (!config->has_implied_voter)
        return loader_find(loader, "node.id") != NULL ||
               loader_fail(loader, "node.id", "each node of a cluster needs its own");

    const char *host = listener->host;
    if (config_is_wildcard(host)) host = is_ipv6(host) ? "::1" : loopback;
    *ARENA_PUSH(&config->arena, config->voters) =
        (struct voter){config->node_id, host, listener->port};
    return true;
}

bool loader_read_metrics_listener(struct loader *loader) {
    static const char key[] = "klamm.metrics.listener";
    struct endpoint *own = &loader->config->klamm_metrics_listener;
    struct bytes text = loader_text(loader, key);
    if (text.size == 0) return true;
    if (!parse_address(loader, text, &own->host, &own->port))
        return loader_fail(loader, key, "it must be host:port with a port from 0 to 65535");
    FOR_EACH (other, loader->config->listeners)
        if (own->port != 0 && own->port == other->port &&
            is_ipv6(own->host) == is_ipv6(other->host))
            return loader_fail(loader, key, "listener %s has that port", other->name);
    return true;
}

/* What is advertised, or else where the static voters look for it, or else where it listens. */
static void complete_controller_endpoints(struct loader *loader,
                                          const struct endpoint_array *advertised) {
    struct config *config = loader->config;
    const struct voter *voter =
        config->has_implied_voter ? NULL : config_voter(config, config->node_id);
    FOR_EACH (name, config->controller_listener_names) {
        const struct endpoint *listener = endpoint_find(&config->listeners, *name);
        const struct endpoint *given = endpoint_find(advertised, *name);
        if (listener == NULL || endpoint_find(&config->controller_endpoints, *name) != NULL)
            continue;
        struct endpoint endpoint = given != NULL ? *given : *listener;
        if (given == NULL && voter != NULL && config->controller_endpoints.count == 0)
            endpoint = (struct endpoint){*name, voter->host, voter->port};
        if (config_is_wildcard(endpoint.host)) endpoint.host = host_name(loader);
        if (endpoint.port == 0) endpoint.port = listener->port;
        *ARENA_PUSH(&config->arena, config->controller_endpoints) = endpoint;
    }
}

bool loader_read_cluster(struct loader *loader) {
    struct endpoint_array advertised = {0};
    if (!read_roles(loader) || !read_controller_listener_names(loader) || !read_voters(loader) ||
        !read_bootstrap_servers(loader) || !check_membership(loader) || !read_listeners(loader) ||
        !loader_read_security(loader) || !read_advertised_listeners(loader, &advertised) ||
        !complete_voters(loader, &advertised))
        return false;
    complete_controller_endpoints(loader, &advertised);
    return read_inter_broker_listener(loader);
}
