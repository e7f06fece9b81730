/* The rules for producer ids and transactions. */
#include "protocol/messages/all.h"
#include "security/rules.h"

enum { BROKERS_ADD_VERSION = 4 }; /* From here on only brokers send AddPartitionsToTxn. */

/* Whoever may write to some topic may do so idempotently (KIP-679). */
static bool check_init_producer_id(struct screen *screen) {
    const struct init_producer_id_request *body = screen->request->body;
    ((struct init_producer_id_response *)screen->denials)->producer_epoch = -1;
    if (body->transactional_id.data != NULL)
        return screen_admit(screen, screen_transaction(screen, ACL_WRITE, body->transactional_id));
    return acls_allow_on_some((*screen->security->image)->acls, &screen->subject, ACL_WRITE,
                              ACL_TOPIC) ||
           screen_allows_on_cluster(screen, ACL_IDEMPOTENT_WRITE) ||
           screen_admit(screen, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
}

/* A client's partitions are added all or not at all. */
static bool check_add_partitions(struct screen *screen) {
    const struct add_partitions_to_txn_request *body = screen->request->body;
    struct add_partitions_to_txn_response *denials = screen->denials;
    if (screen->request->version >= BROKERS_ADD_VERSION)
        return screen_allows_on_cluster(screen, ACL_CLUSTER_ACTION) ||
               screen_admit(screen, KAFKA_CLUSTER_AUTHORIZATION_FAILED);

    enum kafka_error of_id =
        screen_transaction(screen, ACL_WRITE, body->v3_and_below_transactional_id);
    bool is_allowed = of_id == KAFKA_NONE;
    FOR_EACH (topic, body->v3_and_below_topics)
        is_allowed = is_allowed && screen_allows(screen, ACL_WRITE, ACL_TOPIC, topic->name);
    if (is_allowed) return true;

    FOR_EACH (topic, body->v3_and_below_topics) {
        struct add_partitions_to_txn_response_old_topic *out =
            ANSWER(screen, add_partitions_to_txn_response_old_topic,
                   denials->results_by_topic_v3_and_below);
        out->name = topic->name;
        enum kafka_error of_topic =
            of_id != KAFKA_NONE ? of_id
                                : screen_topic(screen, ACL_WRITE, topic->name, (struct uuid){{0}});
        const struct image_topic *known =
            image_topic_by_name(*screen->security->image, topic->name);
        FOR_EACH (index, topic->partitions) {
            enum kafka_error error = of_topic != KAFKA_NONE ? of_topic
                                     : image_partition(known, *index) == NULL
                                         ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                                         : KAFKA_OPERATION_NOT_ATTEMPTED;
            *ANSWER(screen, add_partitions_to_txn_response_old_partition,
                    out->results_by_partition) =
                (struct add_partitions_to_txn_response_old_partition){*index, (int16_t)error};
        }
    }
    return false;
}

static enum kafka_error offsets_error(struct screen *screen, struct bytes transactional_id,
                                      struct bytes group_id) {
    enum kafka_error error = screen_transaction(screen, ACL_WRITE, transactional_id);
    return error != KAFKA_NONE ? error : screen_group(screen, ACL_READ, group_id);
}

static bool check_add_offsets(struct screen *screen) {
    const struct add_offsets_to_txn_request *body = screen->request->body;
    return screen_admit(screen, offsets_error(screen, body->transactional_id, body->group_id));
}

static bool check_txn_offset_commit(struct screen *screen) {
    struct txn_offset_commit_request *body = screen->request->body;
    struct txn_offset_commit_response *denials = screen->denials;
    enum kafka_error of_all = offsets_error(screen, body->transactional_id, body->group_id);
    int16_t error = (int16_t)(of_all != KAFKA_NONE ? of_all : KAFKA_TOPIC_AUTHORIZATION_FAILED);
    TAKE_OUT (topic, body->topics,
              of_all != KAFKA_NONE || !screen_allows(screen, ACL_READ, ACL_TOPIC, topic->name)) {
        struct txn_offset_commit_response_topic *out =
            ANSWER(screen, txn_offset_commit_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (partition, topic->partitions)
            *ANSWER(screen, txn_offset_commit_response_partition, out->partitions) =
                (struct txn_offset_commit_response_partition){partition->partition_index, error};
    }
    return body->topics.count > 0;
}

static bool check_end_txn(struct screen *screen) {
    const struct end_txn_request *body = screen->request->body;
    return screen_admit(screen, screen_transaction(screen, ACL_WRITE, body->transactional_id));
}

static bool check_describe_transactions(struct screen *screen) {
    struct describe_transactions_request *body = screen->request->body;
    struct describe_transactions_response *denials = screen->denials;
    TAKE_OUT (id, body->transactional_ids,
              !screen_allows(screen, ACL_DESCRIBE, ACL_TRANSACTIONAL_ID, *id))
        *ANSWER(screen, describe_transactions_response_state, denials->transaction_states) =
            (struct describe_transactions_response_state){
                KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, *id};
    return true;
}

static void filter_describe_transactions(struct screen *screen, void *reply) {
    FOR_EACH (state, ((struct describe_transactions_response *)reply)->transaction_states) {
        TAKE_OUT (topic, state->topics,
                  !screen_may(screen, ACL_DESCRIBE, ACL_TOPIC, topic->topic)) {
        }
    }
}

static void filter_list_transactions(struct screen *screen, void *reply) {
    struct list_transactions_response *response = reply;
    TAKE_OUT (state, response->transaction_states,
              !screen_may(screen, ACL_DESCRIBE, ACL_TRANSACTIONAL_ID, state->transactional_id)) {
    }
}

/* An operator who aborts a hung transaction sends it too. */
static bool check_markers(struct screen *screen) {
    const struct write_txn_markers_request *body = screen->request->body;
    struct write_txn_markers_response *denials = screen->denials;
    if (screen_may_on_cluster(screen, ACL_ALTER) ||
        screen_allows_on_cluster(screen, ACL_CLUSTER_ACTION))
        return true;
    FOR_EACH (marker, body->markers) {
        struct write_txn_markers_response_marker *result =
            ANSWER(screen, write_txn_markers_response_marker, denials->markers);
        result->producer_id = marker->producer_id;
        FOR_EACH (topic, marker->topics) {
            struct write_txn_markers_response_topic *out =
                ANSWER(screen, write_txn_markers_response_topic, result->topics);
            out->name = topic->name;
            FOR_EACH (index, topic->partition_indexes)
                *ANSWER(screen, write_txn_markers_response_partition, out->partitions) =
                    (struct write_txn_markers_response_partition){
                        *index, KAFKA_CLUSTER_AUTHORIZATION_FAILED};
        }
    }
    return false;
}

static bool check_describe_producers(struct screen *screen) {
    struct describe_producers_request *body = screen->request->body;
    struct describe_producers_response *denials = screen->denials;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_READ, ACL_TOPIC, topic->name)) {
        struct describe_producers_response_topic *out =
            ANSWER(screen, describe_producers_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (index, topic->partition_indexes)
            *ANSWER(screen, describe_producers_response_partition, out->partitions) =
                (struct describe_producers_response_partition){*index,
                                                               KAFKA_TOPIC_AUTHORIZATION_FAILED};
    }
    return true;
}

const struct rule rules_for_transactions[] = {
    {API_INIT_PRODUCER_ID, .check = check_init_producer_id},
    {API_ADD_PARTITIONS_TO_TXN, .check = check_add_partitions},
    {API_ADD_OFFSETS_TO_TXN, .check = check_add_offsets},
    {API_TXN_OFFSET_COMMIT, .check = check_txn_offset_commit},
    {API_END_TXN, .check = check_end_txn},
    {API_WRITE_TXN_MARKERS, .check = check_markers},
    {API_DESCRIBE_PRODUCERS, .check = check_describe_producers},
    {API_DESCRIBE_TRANSACTIONS, .check = check_describe_transactions,
     .filter = filter_describe_transactions},
    {API_LIST_TRANSACTIONS, .filter = filter_list_transactions},
    {-1},
};
