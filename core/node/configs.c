/* A node's side of dynamic settings: it applies them, describes them, keeps the level of its own
 * log, and forwards every other change to the controller. */
#include "node/parts.h"

#include "config/cordon.h"
#include "config/listener.h"
#include "config/setting.h"
#include "controller/config_edits.h"
#include "protocol/messages/describe_configs.h"
#include "protocol/messages/list_config_resources.h"

/* The resources that a DescribeConfigs names once its reply has taken this much are refused. */
enum { DESCRIPTIONS_SIZE_MAX = 256 * MIB };

static void request_logger_apply(struct node *node);

void node_apply_settings(struct node *node) {
    struct config *live = &node->live_config;
    *live = *node->static_config;
    config_apply_overrides(live, image_broker_overrides(node->image, WHOLE_CLUSTER));
    config_apply_overrides(live, image_broker_overrides(node->image, live->node_id));
    security_on_settings(&node->security);
    node_apply_limits(node);
    request_logger_apply(node);
}

static bool names_this_node(const struct node *node, struct bytes name) {
    int32_t id;
    return image_parse_broker_name(name, &id) && id == node->config->node_id;
}

/* Log levels (KIP-412), which a node forgets when it stops. It has two loggers. The request log
 * follows klamm.log.requests while its own has no level. */

#define ROOT_LOGGER "root"
#define REQUEST_LOGGER "kafka.request.logger"

/* It starts with the levels' own names, in their order. */
static const struct level_name {
    const char *name;
    enum log_level level;
} level_names[] = {{"DEBUG", LOG_DEBUG}, {"INFO", LOG_INFO},   {"WARN", LOG_WARN},
                   {"ERROR", LOG_ERROR}, {"TRACE", LOG_DEBUG}, {"FATAL", LOG_ERROR}};

static const struct level_name *level_find(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(level_names); i++)
        if (bytes_equal_string(name, level_names[i].name)) return &level_names[i];
    return NULL;
}

static const struct level_name *request_level(const struct node *node) {
    if (node->request_level != NULL) return node->request_level;
    return &level_names[node->config->klamm_log_requests ? LOG_DEBUG : LOG_WARN];
}

static void request_logger_apply(struct node *node) {
    bool logs = request_level(node)->level == LOG_DEBUG;
    if (logs != node->monitor.requests.logs)
        log_info(node->env, "The request log is %s from now on.", logs ? "on" : "off");
    monitor_log_requests(&node->monitor, logs);
}

static struct config_entries logger_describe(const struct node *node, struct arena *arena) {
    const struct level_name *root = node->root_level;
    if (root == NULL) root = &level_names[node->env->io->log_level];
    struct config_entries entries = {0};
    *ARENA_PUSH(arena, entries) = (struct config_entry){
        bytes_of_string(REQUEST_LOGGER), bytes_of_string(request_level(node)->name), ORIGIN_LOGGER};
    *ARENA_PUSH(arena, entries) = (struct config_entry){bytes_of_string(ROOT_LOGGER),
                                                        bytes_of_string(root->name), ORIGIN_LOGGER};
    return entries;
}

static bool logger_check(const struct node *node, struct config_edit *edit, struct arena *arena) {
    if (!names_this_node(node, edit->name))
        return config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST,
                                  "This node can change only its own logger, whose name is %d.",
                                  node->config->node_id);
    FOR_EACH (change, edit->changes) {
        bool is_root = bytes_equal_string(change->name, ROOT_LOGGER);
        if (change->config_operation != EDIT_SET &&
            (is_root || change->config_operation != EDIT_DELETE))
            return config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST,
                                      "A log level can only be set.");
        if (!is_root && !bytes_equal_string(change->name, REQUEST_LOGGER))
            return config_edit_refuse(edit, arena, KAFKA_INVALID_CONFIG,
                                      "klamm has only the loggers " ROOT_LOGGER
                                      " and " REQUEST_LOGGER ".");
        if (change->config_operation == EDIT_SET && level_find(change->value) == NULL)
            return config_edit_refuse(
                edit, arena, KAFKA_INVALID_CONFIG,
                "The level must be TRACE, DEBUG, INFO, WARN, ERROR or FATAL.");
    }
    return true;
}

static void logger_alter(struct node *node, struct config_edit *edit, bool validate_only,
                         struct arena *arena) {
    if (!logger_check(node, edit, arena) || validate_only) return;
    FOR_EACH (change, edit->changes) {
        const struct level_name *level = level_find(change->value);
        if (bytes_equal_string(change->name, REQUEST_LOGGER)) {
            node->request_level = change->config_operation == EDIT_SET ? level : NULL;
            request_logger_apply(node);
            continue;
        }
        env_log(node->env, LOG_INFO, "The log level is %s from now on.", level->name);
        node->env->io->log_level = level->level;
        node->root_level = level;
    }
}

/* DescribeConfigs */

static struct config_entries describe_refused(struct describe_configs_response_result *result,
                                              enum kafka_error error, const char *message) {
    result->error_code = (int16_t)error;
    result->error_message = bytes_of_string(message);
    return (struct config_entries){0};
}

static struct config_entries describe_resource(const struct node *node,
                                               struct describe_configs_response_result *result,
                                               struct arena *arena) {
    struct bytes name = result->resource_name;
    const struct image_topic *topic = image_topic_by_name(node->image, name);
    const struct config_layers layers = image_config_layers(node->image, topic, node->config);
    int8_t type = result->resource_type;
    if (type == RESOURCE_TOPIC && topic != NULL) return config_describe_topic(&layers, arena);
    if (type == RESOURCE_TOPIC && topic_name_problem(name) != NULL)
        return describe_refused(result, KAFKA_INVALID_TOPIC_EXCEPTION, topic_name_problem(name));
    if (type == RESOURCE_TOPIC)
        return describe_refused(result, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "");
    if (type != RESOURCE_BROKER && type != RESOURCE_LOGGER)
        return describe_refused(result, KAFKA_INVALID_REQUEST,
                                "Only topics, brokers and loggers have settings in klamm.");
    if (type == RESOURCE_BROKER && name.size == 0)
        return config_describe_cluster(layers.cluster, arena);
    if (!names_this_node(node, name))
        return describe_refused(result, KAFKA_INVALID_REQUEST, "A node describes only itself.");
    return type == RESOURCE_BROKER ? config_describe_broker(&layers, arena)
                                   : logger_describe(node, arena);
}

static bool is_wanted(const struct bytes_array *keys, struct bytes name) {
    FOR_EACH (key, *keys)
        if (bytes_equal(*key, name)) return true;
    return keys->count == 0;
}

static void describe_entry(const struct config_entry *entry, bool with_synonyms,
                           struct arena *arena, struct describe_configs_response_config *out) {
    *out = (struct describe_configs_response_config){.name = entry->name,
                                                     .value = entry->value,
                                                     .read_only = entry->is_read_only,
                                                     .is_default = entry->origin == ORIGIN_DEFAULT,
                                                     .config_source = (int8_t)entry->origin,
                                                     .is_sensitive = entry->is_sensitive,
                                                     .config_type = (int8_t)entry->type};
    if (!with_synonyms) return;
    ARENA_RESERVE(arena, out->synonyms, entry->synonyms.count);
    FOR_EACH (synonym, entry->synonyms)
        *ARENA_PUSH(arena, out->synonyms) = (struct describe_configs_response_synonym){
            synonym->name, synonym->value, (int8_t)synonym->origin};
}

static void describe_one(const struct node *node, struct request *request,
                         const struct describe_configs_request_resource *asked,
                         struct describe_configs_response_result *result) {
    const struct describe_configs_request *body = request->body;
    struct arena *arena = &request->arena;
    const struct config_entries entries = describe_resource(node, result, arena);
    ARENA_RESERVE(arena, result->configs, entries.count);
    FOR_EACH (entry, entries)
        if (is_wanted(&asked->configuration_keys, entry->name))
            describe_entry(entry, body->include_synonyms, arena,
                           ARENA_PUSH(arena, result->configs));
}

void node_handle_describe_configs(struct node *node, struct request *request) {
    const struct describe_configs_request *body = request->body;
    struct describe_configs_response response = {0};
    ARENA_RESERVE(&request->arena, response.results, body->resources.count);
    FOR_EACH (asked, body->resources) {
        struct describe_configs_response_result *result =
            ARENA_PUSH(&request->arena, response.results);
        *result = (struct describe_configs_response_result){
            KAFKA_NONE, bytes_of_string(""), asked->resource_type, asked->resource_name};
        if (request->arena.used < DESCRIPTIONS_SIZE_MAX)
            describe_one(node, request, asked, result);
        else
            describe_refused(result, KAFKA_POLICY_VIOLATION, "Ask for fewer resources at once.");
    }
    request_reply(request, &response);
}

/* ListConfigResources */

static bool type_is_listed(const struct request *request, int8_t type) {
    const struct list_config_resources_request *body = request->body;
    FOR_EACH (asked, body->resource_types)
        if (*asked == type) return true;
    /* Version 0 knows only subscriptions to client metrics. */
    return body->resource_types.count == 0 && request->version > 0;
}

static void list_brokers(const struct node *node, struct request *request, int8_t type,
                         struct list_config_resources_response *response) {
    if (!type_is_listed(request, type)) return;
    MAP_FOR_EACH (const struct image_broker, broker, &node->image->brokers) {
        struct bytes name = arena_format(&request->arena, "%" PRId32, broker->id);
        *ARENA_PUSH(&request->arena, response->config_resources) =
            (struct list_config_resources_response_resource){name, type};
    }
}

void node_handle_list_config_resources(struct node *node, struct request *request) {
    const struct list_config_resources_request *body = request->body;
    struct list_config_resources_response response = {0};
    FOR_EACH (type, body->resource_types) {
        if (*type == RESOURCE_TOPIC || *type == RESOURCE_BROKER || *type == RESOURCE_LOGGER ||
            *type == RESOURCE_CLIENT_METRICS || *type == RESOURCE_GROUP)
            continue;
        response.error_code = KAFKA_UNSUPPORTED_VERSION;
        request_reply(request, &response);
        return;
    }
    list_brokers(node, request, RESOURCE_LOGGER, &response);
    list_brokers(node, request, RESOURCE_BROKER, &response);
    if (type_is_listed(request, RESOURCE_TOPIC)) {
        MAP_FOR_EACH (const struct image_topic, topic, &node->image->topics)
            *ARENA_PUSH(&request->arena, response.config_resources) =
                (struct list_config_resources_response_resource){bytes_of_string(topic->name),
                                                                 RESOURCE_TOPIC};
    }
    request_reply(request, &response);
}

/* AlterConfigs and IncrementalAlterConfigs */

/* Only the broker knows its directories. */
static bool cordons_check(const struct node *node, struct config_edit *edit, struct arena *arena) {
    FOR_EACH (change, edit->changes) {
        if (!bytes_equal_string(change->name, CORDONED_LOG_DIRS) ||
            (change->config_operation != EDIT_SET && change->config_operation != EDIT_APPEND))
            continue;
        struct config trial = *node->config;
        if (!config_set_cordons(&trial, change->value))
            return config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST,
                                      CORDONED_LOG_DIRS " must be * or a part of log.dirs.");
    }
    return true;
}

/* False if the edit is for the controller to judge. */
static bool settle_here(struct node *node, const struct config_edits *edits,
                        struct config_edit *edit, struct arena *arena) {
    if (edit->error != KAFKA_NONE) return true;
    if (edit->type == RESOURCE_TOPIC) return false;
    if (edit->type == RESOURCE_LOGGER && !edits->replaces) {
        logger_alter(node, edit, edits->validate_only, arena);
    } else if (edit->type != RESOURCE_BROKER) {
        config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST,
                           "This request cannot change resources of type %d.", edit->type);
    } else if (edit->name.size == 0 || names_this_node(node, edit->name)) {
        return !cordons_check(node, edit, arena);
    } else {
        config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST,
                           "This is broker %d. Send a broker's own settings to that broker.",
                           node->config->node_id);
    }
    return true;
}

/* Keys or certificates that this broker cannot load are refused before they are stored. */
static bool certificates_check(struct task *task, struct node *node, struct config_edit *edit,
                               struct arena *arena) {
    struct map wanted = {.env = node->env};
    struct config_error why = {""};
    FOR_EACH (change, edit->changes) {
        struct bytes owner;
        const struct setting *row = listener_setting_find(change->name, &owner);
        if (edit->type != RESOURCE_BROKER || row == NULL || row->is_dynamic ||
            change->config_operation != EDIT_SET)
            continue;
        if (!config_has_tls_listener(node->config, owner))
            config_error_set(&why, "No listener of that name uses TLS.");
        struct override *override = ARENA_NEW(arena, struct override);
        *override = (struct override){change->name, change->value};
        map_put(&wanted, change->name, override);
    }
    bool is_sound =
        map_count(&wanted) == 0 ||
        (why.text[0] == '\0' && security_try_settings(task, &node->security, &wanted, &why));
    map_free(&wanted);
    return is_sound || config_edit_refuse(edit, arena, KAFKA_INVALID_REQUEST, "%s", why.text);
}

static void alter_in_task(struct task *task, struct node *node, struct request *request) {
    struct arena *arena = &request->arena;
    struct config_edits edits = config_edits_read(request);
    struct config_edits rest = {.replaces = edits.replaces, .validate_only = edits.validate_only};
    ARRAY(struct config_edit *) origins = {0};
    FOR_EACH (edit, edits) {
        if (settle_here(node, &edits, edit, arena) || !certificates_check(task, node, edit, arena))
            continue;
        *ARENA_PUSH(arena, rest) = *edit;
        *ARENA_PUSH(arena, origins) = edit;
    }
    if (rest.count > 0) {
        const void *body = config_edits_request(&rest, arena);
        config_edits_settle(&rest, node_forward_instead(task, node, request, body), arena);
    }
    for (size_t i = 0; i < origins.count; i++) *origins.items[i] = rest.items[i];
    request_reply(request, config_edits_response(&edits, arena));
}

void node_handle_alter_configs(struct node *node, struct request *request) {
    node_handle_in_task(node, request, alter_in_task);
}

/* Any controller changes its own log level; only the active one changes anything else. */
void node_handle_alter_configs_as_controller(struct node *node, struct request *request) {
    struct config_edits edits = config_edits_read(request);
    FOR_EACH (edit, edits) {
        if (edit->type == RESOURCE_LOGGER) continue;
        controller_handle_alter_configs(node->controller, request);
        return;
    }
    FOR_EACH (edit, edits) settle_here(node, &edits, edit, &request->arena);
    request_reply(request, config_edits_response(&edits, &request->arena));
}
