#include "node/api.h"

#include "metadata/features.h"
#include "node/parts.h"
#include "protocol/messages/all.h"
#include "security/quota.h"

static void handle_api_versions(struct node *node, struct request *request);

/* clang-format off */
#define FORWARDED(name) \
    {.node = node_forward}, {.controller = controller_handle_##name}, .fail = controller_fail_##name
#define EVERYWHERE(name) {.security = security_handle_##name}, {.security = security_handle_##name}

const struct api apis[] = {
    {&produce_api,                 {.replicas = replicas_handle_produce}},
    {&fetch_api,                   {.replicas = replicas_handle_fetch}, {.raft = raft_handle_fetch}},
    {&list_offsets_api,            {.replicas = replicas_handle_list_offsets}},
    {&metadata_api,                {.node = node_handle_metadata}},
    {&find_coordinator_api,        {.node = node_handle_find_coordinator}},
    {&api_versions_api,            {.node = handle_api_versions}, {.node = handle_api_versions}},
    {&create_topics_api,           FORWARDED(create_topics), .forwarded_from = 2},
    {&delete_topics_api,           FORWARDED(delete_topics), .forwarded_from = 1},
    {&delete_records_api,          {.replicas = replicas_handle_delete_records}},
    {&init_producer_id_api,        {.node = node_handle_init_producer_id}, .unstable_from = 6},
    {&offset_for_leader_epoch_api, {.replicas = replicas_handle_offset_for_leader_epoch}},
    {&write_txn_markers_api,       {.replicas = replicas_handle_write_txn_markers}},
    {&describe_producers_api,      {.replicas = replicas_handle_describe_producers}},
    {&vote_api,                    .on_controller = {.raft = raft_handle_vote}},
    {&begin_quorum_epoch_api,      .on_controller = {.raft = raft_handle_begin_quorum_epoch}},
    {&end_quorum_epoch_api,        .on_controller = {.raft = raft_handle_end_quorum_epoch}},
    {&describe_quorum_api,         {.node = node_forward}, {.raft = raft_handle_describe_quorum}, .fail = node_fail_describe_quorum},
    {&add_raft_voter_api,          {.node = node_forward}, {.raft = raft_handle_add_voter}, .fail = raft_fail_add_voter},
    {&remove_raft_voter_api,       {.node = node_forward}, {.raft = raft_handle_remove_voter}, .fail = raft_fail_remove_voter},
    {&update_raft_voter_api,       .on_controller = {.raft = raft_handle_update_voter}},
    {&alter_partition_api,         .on_controller = {.controller = controller_handle_alter_partition}},
    {&envelope_api,                .on_controller = {.node = node_handle_envelope}},
    {&fetch_snapshot_api,          .on_controller = {.raft = raft_handle_fetch_snapshot}},
    {&describe_cluster_api,        {.node = node_handle_describe_cluster}, {.node = node_handle_describe_cluster}},
    {&broker_registration_api,     .on_controller = {.controller = controller_handle_broker_registration}},
    {&broker_heartbeat_api,        .on_controller = {.controller = controller_handle_broker_heartbeat}},
    {&controller_registration_api, .on_controller = {.controller = controller_handle_controller_registration}},
    {&allocate_producer_ids_api,   .on_controller = {.controller = controller_handle_allocate_producer_ids}},
    {&assign_replicas_to_dirs_api, .on_controller = {.controller = controller_handle_assign_replicas_to_dirs}},

    /* Groups. */
    {&offset_commit_api,            {.groups = group_handle_offset_commit}},
    {&offset_fetch_api,             {.groups = group_handle_offset_fetch}},
    {&join_group_api,               {.groups = group_handle_join_group}},
    {&heartbeat_api,                {.groups = group_handle_heartbeat}},
    {&leave_group_api,              {.groups = group_handle_leave_group}},
    {&sync_group_api,               {.groups = group_handle_sync_group}},
    {&describe_groups_api,          {.groups = group_handle_describe_groups}},
    {&list_groups_api,              {.groups = group_handle_list_groups}},
    {&delete_groups_api,            {.groups = group_handle_delete_groups}},
    {&offset_delete_api,            {.groups = group_handle_offset_delete}},
    {&consumer_group_heartbeat_api, {.groups = group_handle_consumer_heartbeat}},
    {&consumer_group_describe_api,  {.groups = group_handle_consumer_describe}},

    /* Transactions. */
    {&add_partitions_to_txn_api, {.transactions = txn_handle_add_partitions}},
    {&add_offsets_to_txn_api,    {.transactions = txn_handle_add_offsets}},
    {&end_txn_api,               {.transactions = txn_handle_end}},
    {&txn_offset_commit_api,     {.groups = group_handle_txn_offset_commit}},
    {&describe_transactions_api, {.transactions = txn_handle_describe}},
    {&list_transactions_api,     {.transactions = txn_handle_list}},

    /* Administration. */
    {&describe_configs_api,               {.node = node_handle_describe_configs}, {.node = node_handle_describe_configs}},
    {&alter_configs_api,                  {.node = node_handle_alter_configs}, {.node = node_handle_alter_configs_as_controller},
                                         .fail = controller_fail_alter_configs},
    {&alter_replica_log_dirs_api,         {.node = node_handle_alter_replica_log_dirs}},
    {&describe_log_dirs_api,              {.node = node_handle_describe_log_dirs}, .newest_since = METADATA_CORDONS},
    {&create_partitions_api,              FORWARDED(create_partitions)},
    {&elect_leaders_api,                  FORWARDED(elect_leaders)},
    {&incremental_alter_configs_api,      {.node = node_handle_alter_configs}, {.node = node_handle_alter_configs_as_controller},
                                         .fail = controller_fail_alter_configs},
    {&alter_partition_reassignments_api,  FORWARDED(alter_reassignments), .newest_since = METADATA_KAFKA_4_1},
    {&list_partition_reassignments_api,   FORWARDED(list_reassignments)},
    {&update_features_api,                FORWARDED(update_features)},
    {&unregister_broker_api,              FORWARDED(unregister_broker)},
    {&unregister_controller_api,          FORWARDED(unregister_controller), .newest_since = METADATA_CONTROLLER_REMOVAL},
    {&list_config_resources_api,          {.node = node_handle_list_config_resources}},
    {&describe_topic_partitions_api,      {.node = node_handle_describe_topic_partitions}},

    /* Security. */
    {&sasl_handshake_api,                  EVERYWHERE(sasl_handshake)},
    {&sasl_authenticate_api,               EVERYWHERE(sasl_authenticate)},
    {&describe_acls_api,                   EVERYWHERE(describe_acls)},
    {&create_acls_api,                     FORWARDED(create_acls), .forwarded_from = 1},
    {&delete_acls_api,                     FORWARDED(delete_acls), .forwarded_from = 1},
    {&describe_user_scram_credentials_api, EVERYWHERE(describe_users)},
    {&alter_user_scram_credentials_api,    FORWARDED(alter_users)},
    {&describe_client_quotas_api,          {.security = security_handle_describe_quotas}},
    {&alter_client_quotas_api,             FORWARDED(alter_quotas)},
};
/* clang-format on */

const size_t api_count = COUNT_OF(apis);

bool api_handler_is_set(const struct api_handler *handler) {
    return handler->node != NULL || handler->replicas != NULL || handler->raft != NULL ||
           handler->controller != NULL || handler->groups != NULL ||
           handler->transactions != NULL || handler->security != NULL;
}

int16_t api_version_max(const struct api *api) {
    return (int16_t)(api->unstable_from > 0 ? api->unstable_from - 1 : api->schema->version_max);
}

static const struct api *api_find(int16_t key, int16_t version) {
    for (const struct api *api = apis; api < apis + api_count; api++)
        if (api->schema->key == key)
            return version >= api->schema->version_min && version <= api_version_max(api) ? api
                                                                                          : NULL;
    return NULL;
}

const struct api *api_of(const struct request *request) {
    return api_find(request->api->key, request->version);
}

/* Dispatch */

static void api_serve(struct node *node, const struct api_handler *handler,
                      struct request *request) {
    if (handler->replicas != NULL) {
        handler->replicas(&node->replicas, request);
    } else if (handler->groups != NULL) {
        handler->groups(&node->groups, request);
    } else if (handler->transactions != NULL) {
        handler->transactions(&node->transactions, request);
    } else if (handler->raft != NULL) {
        handler->raft(node->raft, request);
    } else if (handler->controller != NULL) {
        handler->controller(node->controller, request);
    } else if (handler->security != NULL) {
        handler->security(&node->security, request);
    } else {
        handler->node(node, request);
    }
}

static void api_dispatch(struct node *node, struct request *request, bool on_controller) {
    const struct api *api = api_of(request);
    const struct api_handler *handler = on_controller ? &api->on_controller : &api->on_broker;
    if (map_count(&node->image->quotas) > 0 && handler->raft == NULL &&
        !quota_attach(&node->security, request, on_controller))
        return;
    struct stint stint = stint_begin(request, 0);
    /* What a broker only forwards, the controller screens. */
    if (handler->node == node_forward || !node->config->has_authorizer ||
        security_screen(&node->security, request, on_controller, api->fail))
        api_serve(node, handler, request);
    stint_end(stint);
}

static void broker_handle(void *node, struct request *request) {
    api_dispatch(node, request, false);
}

static void own_handle(void *node, struct request *request) {
    api_serve(node, &api_of(request)->on_broker, request);
}

static void controller_handle(void *node, struct request *request) {
    api_dispatch(node, request, true);
}

static const struct api_schema *broker_find(void *node, int16_t key, int16_t version) {
    (void)node;
    const struct api *api = api_find(key, version);
    return api != NULL && api_handler_is_set(&api->on_broker) ? api->schema : NULL;
}

static const struct api_schema *controller_find(void *node, int16_t key, int16_t version) {
    (void)node;
    const struct api *api = api_find(key, version);
    return api != NULL && api_handler_is_set(&api->on_controller) ? api->schema : NULL;
}

static const struct api_schema *forwarded_find(void *node, int16_t key, int16_t version) {
    (void)node;
    const struct api *api = api_find(key, version);
    return api != NULL && api->fail != NULL ? api->schema : NULL;
}

struct service api_broker_service(struct node *node) {
    return (struct service){node, broker_find, broker_handle};
}

struct service api_own_service(struct node *node) {
    return (struct service){node, broker_find, own_handle};
}

struct service api_controller_service(struct node *node) {
    return (struct service){node, controller_find, controller_handle};
}

struct service api_forwarded_service(struct node *node) {
    return (struct service){node, forwarded_find, controller_handle};
}

/* ApiVersions */

enum { SOFTWARE_NAME_VERSION = 3, ZERO_FEATURE_LEVEL_VERSION = 4 };

/* KIP-511: letters and digits, with dots and dashes between them. */
static bool software_name_is_valid(struct bytes name) {
    for (size_t i = 0; i < name.size; i++) {
        int c = name.data[i], lower = c | 0x20;
        bool is_inner = i > 0 && i + 1 < name.size;
        if (!(c >= '0' && c <= '9') && !(lower >= 'a' && lower <= 'z') &&
            !(is_inner && (c == '.' || c == '-')))
            return false;
    }
    return name.size > 0;
}

static void api_versions_add_features(const struct node *node, struct request *request,
                                      struct api_versions_response *response) {
    for (const struct feature *feature = features_supported;
         feature < features_supported + FEATURE_COUNT; feature++)
        if (feature->level_min > 0 || request->version >= ZERO_FEATURE_LEVEL_VERSION)
            *ARENA_PUSH(&request->arena, response->supported_features) =
                (struct api_versions_response_supported_feature){
                    bytes_of_string(feature->name), feature->level_min, feature->level_max};
    if (request->version >= ZERO_FEATURE_LEVEL_VERSION)
        *ARENA_PUSH(&request->arena, response->supported_features) =
            (struct api_versions_response_supported_feature){
                bytes_of_string(RAFT_FEATURE), RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC};
    if (raft_version(node->raft) == RAFT_VERSION_DYNAMIC)
        *ARENA_PUSH(&request->arena, response->finalized_features) =
            (struct api_versions_response_finalized_feature){
                bytes_of_string(RAFT_FEATURE), RAFT_VERSION_DYNAMIC, RAFT_VERSION_DYNAMIC};
    response->finalized_features_epoch = node->applied_end_offset - 1;
    MAP_FOR_EACH (const struct image_feature, feature, &node->image->features)
        *ARENA_PUSH(&request->arena, response->finalized_features) =
            (struct api_versions_response_finalized_feature){feature->name, feature->level,
                                                             feature->level};
}

static void handle_api_versions(struct node *node, struct request *request) {
    const struct api_versions_request *body = request->body;
    struct api_versions_response response = api_versions_response_default();
    if (request->version >= SOFTWARE_NAME_VERSION &&
        !(software_name_is_valid(body->client_software_name) &&
          software_name_is_valid(body->client_software_version))) {
        response.error_code = KAFKA_INVALID_REQUEST;
        request_reply(request, &response);
        return;
    }

    bool is_controller = config_is_controller_listener(node->config, request->listener);
    for (const struct api *api = apis; api < apis + api_count; api++) {
        if (!api_handler_is_set(is_controller ? &api->on_controller : &api->on_broker)) continue;
        if (request->is_too_new && api->schema != &api_versions_api) continue;
        int16_t newest = api_version_max(api);
        if (!is_controller && node->image->metadata_level < api->newest_since) newest--;
        if (newest < api->schema->version_min) continue;
        *ARENA_PUSH(&request->arena, response.api_keys) =
            (struct api_versions_response_api){api->schema->key, api->schema->version_min, newest};
    }
    if (request->is_too_new) response.error_code = KAFKA_UNSUPPORTED_VERSION;
    api_versions_add_features(node, request, &response);
    request_reply(request, &response);
}
