/* The rules for reading and writing partitions. */
#include "protocol/messages/delete_records.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/list_offsets.h"
#include "protocol/messages/offset_for_leader_epoch.h"
#include "protocol/messages/produce.h"
#include "security/rules.h"

static bool check_produce(struct screen *screen) {
    struct produce_request *body = screen->request->body;
    struct produce_response *denials = screen->denials;
    bool may_transact =
        body->transactional_id.data == NULL ||
        screen_allows(screen, ACL_WRITE, ACL_TRANSACTIONAL_ID, body->transactional_id);
    enum kafka_error error = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    TAKE_OUT (topic, body->topic_data,
              !may_transact || (error = screen_topic(screen, ACL_WRITE, topic->name,
                                                     topic->topic_id)) != KAFKA_NONE) {
        struct produce_response_topic *out =
            ANSWER(screen, produce_response_topic, denials->responses);
        out->name = topic->name;
        out->topic_id = topic->topic_id;
        FOR_EACH (partition, topic->partition_data) {
            struct produce_response_partition *answer =
                ANSWER(screen, produce_response_partition, out->partition_responses);
            answer->index = partition->index;
            answer->error_code = (int16_t)error;
            answer->base_offset = -1;
        }
    }
    /* Only a closed connection can tell a producer that wants no reply. */
    screen->request->is_last = body->acks == 0 && denials->responses.count > 0;
    return may_transact;
}

/* A consumer's partitions may come from its session, so the handler asks about each. */
static bool check_fetch(struct screen *screen) {
    const struct fetch_request *body = screen->request->body;
    struct fetch_response *denials = screen->denials;
    if ((body->replica_id < 0 && body->replica_state.replica_id < 0) ||
        screen_allows_on_cluster(screen, ACL_CLUSTER_ACTION))
        return true;
    FOR_EACH (topic, body->topics) {
        struct fetch_response_topic *out = ANSWER(screen, fetch_response_topic, denials->responses);
        out->topic = topic->topic;
        out->topic_id = topic->topic_id;
        FOR_EACH (partition, topic->partitions) {
            struct fetch_response_partition *answer =
                ANSWER(screen, fetch_response_partition, out->partitions);
            answer->partition_index = partition->partition;
            answer->error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
            answer->high_watermark = -1;
        }
    }
    return false;
}

static bool check_list_offsets(struct screen *screen) {
    struct list_offsets_request *body = screen->request->body;
    struct list_offsets_response *denials = screen->denials;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_DESCRIBE, ACL_TOPIC, topic->name)) {
        struct list_offsets_response_topic *out =
            ANSWER(screen, list_offsets_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (partition, topic->partitions) {
            struct list_offsets_response_partition *answer =
                ANSWER(screen, list_offsets_response_partition, out->partitions);
            answer->partition_index = partition->partition_index;
            answer->error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        }
    }
    return true;
}

static bool check_epoch_ends(struct screen *screen) {
    struct offset_for_leader_epoch_request *body = screen->request->body;
    struct offset_for_leader_epoch_response *denials = screen->denials;
    if (screen_may_on_cluster(screen, ACL_CLUSTER_ACTION)) return true;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_DESCRIBE, ACL_TOPIC, topic->topic)) {
        struct offset_for_leader_epoch_response_topic *out =
            ANSWER(screen, offset_for_leader_epoch_response_topic, denials->topics);
        out->topic = topic->topic;
        FOR_EACH (partition, topic->partitions) {
            struct offset_for_leader_epoch_response_partition *answer =
                ANSWER(screen, offset_for_leader_epoch_response_partition, out->partitions);
            answer->partition = partition->partition;
            answer->error_code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        }
    }
    return true;
}

static bool check_delete_records(struct screen *screen) {
    struct delete_records_request *body = screen->request->body;
    struct delete_records_response *denials = screen->denials;
    TAKE_OUT (topic, body->topics, !screen_allows(screen, ACL_DELETE, ACL_TOPIC, topic->name)) {
        struct delete_records_response_topic *out =
            ANSWER(screen, delete_records_response_topic, denials->topics);
        out->name = topic->name;
        FOR_EACH (partition, topic->partitions)
            *ANSWER(screen, delete_records_response_partition, out->partitions) =
                (struct delete_records_response_partition){partition->partition_index, -1,
                                                           KAFKA_TOPIC_AUTHORIZATION_FAILED};
    }
    return true;
}

const struct rule rules_for_records[] = {
    {API_PRODUCE, .check = check_produce},
    {API_FETCH, ACL_CLUSTER_ACTION, .is_for_controllers = true},
    {API_FETCH, .check = check_fetch},
    {API_LIST_OFFSETS, .check = check_list_offsets},
    {API_OFFSET_FOR_LEADER_EPOCH, .check = check_epoch_ends},
    {API_DELETE_RECORDS, .check = check_delete_records},
    {-1},
};
