/* The rules for the cluster as a whole, and for what nodes ask of each other. */
#include "protocol/messages/all.h"
#include "security/rules.h"

static void filter_describe_cluster(struct screen *screen, void *reply) {
    struct describe_cluster_response *response = reply;
    response->cluster_authorized_operations =
        screen_cluster_operations(screen, response->cluster_authorized_operations);
}

/* Its clients look for errors among the users. */
static bool check_describe_users(struct screen *screen) {
    const struct describe_user_scram_credentials_request *body = screen->request->body;
    struct describe_user_scram_credentials_response *denials = screen->denials;
    if (screen_allows_on_cluster(screen, ACL_DESCRIBE)) return true;
    for (size_t i = 0; i < body->users.count; i++)
        ANSWER(screen, describe_user_scram_credentials_response_result, denials->results)
            ->error_code = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    return screen_admit(screen, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
}

static bool check_describe_quotas(struct screen *screen) {
    ((struct describe_client_quotas_response *)screen->denials)->entries.is_null = true;
    return screen_allows_on_cluster(screen, ACL_DESCRIBE_CONFIGS) ||
           screen_admit(screen, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
}

static bool check_list_moves(struct screen *screen) {
    const struct list_partition_reassignments_request *body = screen->request->body;
    struct list_partition_reassignments_response *denials = screen->denials;
    if (screen_allows_on_cluster(screen, ACL_DESCRIBE)) return true;
    FOR_EACH (topic, body->topics) {
        struct list_partition_reassignments_response_topic *out =
            ANSWER(screen, list_partition_reassignments_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (index, topic->partition_indexes)
            ANSWER(screen, list_partition_reassignments_response_partition, out->partitions)
                ->partition_index = *index;
    }
    return screen_admit(screen, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
}

static bool check_move_replicas(struct screen *screen) {
    const struct alter_replica_log_dirs_request *body = screen->request->body;
    struct alter_replica_log_dirs_response *denials = screen->denials;
    if (screen_allows_on_cluster(screen, ACL_ALTER)) return true;
    FOR_EACH (directory, body->dirs)
        FOR_EACH (topic, directory->topics) {
            struct alter_replica_log_dirs_response_result *out =
                ANSWER(screen, alter_replica_log_dirs_response_result, denials->results);
            out->topic_name = topic->name;
            FOR_EACH (index, topic->partitions)
                *ANSWER(screen, alter_replica_log_dirs_response_partition, out->partitions) =
                    (struct alter_replica_log_dirs_response_partition){
                        *index, KAFKA_CLUSTER_AUTHORIZATION_FAILED};
        }
    return false;
}

const struct rule rules_for_cluster[] = {
    {API_API_VERSIONS, .is_open = true},
    {API_SASL_HANDSHAKE, .is_open = true},
    {API_SASL_AUTHENTICATE, .is_open = true},

    {API_DESCRIBE_CLUSTER, ACL_ALTER, .filter = filter_describe_cluster,
     .is_for_controllers = true},
    {API_DESCRIBE_CLUSTER, .filter = filter_describe_cluster},
    {API_DESCRIBE_QUORUM, ACL_DESCRIBE},
    {API_ADD_RAFT_VOTER, ACL_ALTER},
    {API_REMOVE_RAFT_VOTER, ACL_ALTER},
    {API_DESCRIBE_LOG_DIRS, ACL_DESCRIBE},
    {API_LIST_PARTITION_REASSIGNMENTS, .check = check_list_moves},
    {API_DESCRIBE_ACLS, ACL_DESCRIBE},
    {API_DESCRIBE_USER_SCRAM_CREDENTIALS, .check = check_describe_users},
    {API_LIST_CONFIG_RESOURCES, ACL_DESCRIBE_CONFIGS},
    {API_DESCRIBE_CLIENT_QUOTAS, .check = check_describe_quotas},
    {API_ALTER_CLIENT_QUOTAS, ACL_ALTER_CONFIGS},

    {API_ALTER_REPLICA_LOG_DIRS, .check = check_move_replicas},
    {API_ELECT_LEADERS, ACL_ALTER},
    {API_ALTER_PARTITION_REASSIGNMENTS, ACL_ALTER},
    {API_UPDATE_FEATURES, ACL_ALTER},
    {API_UNREGISTER_BROKER, ACL_ALTER},
    {API_UNREGISTER_CONTROLLER, ACL_ALTER},
    {API_CREATE_ACLS, ACL_ALTER},
    {API_DELETE_ACLS, ACL_ALTER},
    {API_ALTER_USER_SCRAM_CREDENTIALS, ACL_ALTER},

    {API_VOTE, ACL_CLUSTER_ACTION},
    {API_BEGIN_QUORUM_EPOCH, ACL_CLUSTER_ACTION},
    {API_END_QUORUM_EPOCH, ACL_CLUSTER_ACTION},
    {API_UPDATE_RAFT_VOTER, ACL_CLUSTER_ACTION},
    {API_FETCH_SNAPSHOT, ACL_CLUSTER_ACTION},
    {API_BROKER_REGISTRATION, ACL_CLUSTER_ACTION},
    {API_CONTROLLER_REGISTRATION, ACL_CLUSTER_ACTION},
    {API_BROKER_HEARTBEAT, ACL_CLUSTER_ACTION},
    {API_ALTER_PARTITION, ACL_CLUSTER_ACTION},
    {API_ALLOCATE_PRODUCER_IDS, ACL_CLUSTER_ACTION},
    {API_ASSIGN_REPLICAS_TO_DIRS, ACL_CLUSTER_ACTION},
    {API_ENVELOPE, ACL_CLUSTER_ACTION}, /* What it carries is screened again, as its client's. */
    {-1},
};
