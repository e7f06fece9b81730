#include "coordinator/txn/status.h"

#include "base/sort.h"
#include "coordinator/names.h"
#include "protocol/messages/txn_records.h"
#include "record/batch.h"

enum { KEY_TYPE = 0, TAGGED_VERSION = 1 };

int txn_partition_compare(const void *a, const void *b) {
    const struct txn_partition *first = a, *second = b;
    int order = name_compare(first->topic, second->topic);
    return order != 0 ? order : (first->index > second->index) - (first->index < second->index);
}

struct txn_status txn_status_completed(struct txn_status status) {
    if (!txn_state_is_prepared(status.state)) return status;
    status.state = txn_state_commits(status.state) ? TXN_COMPLETE_COMMIT : TXN_COMPLETE_ABORT;
    status.partitions = (struct txn_partition_array){0};
    if (status.next_producer_id != NO_PRODUCER_ID) {
        status.previous_producer_id = status.producer.id;
        status.producer = (struct producer_identity){status.next_producer_id, 0};
        status.next_producer_id = NO_PRODUCER_ID;
    }
    return status;
}

bool txn_status_succeeds(const struct txn_status *status, struct producer_identity holder) {
    bool was_for_holder =
        status->state == TXN_EMPTY
            ? status->was_renewed
            : status->state != TXN_ONGOING && status->client_version >= TXN_VERSION_BUMPING;
    if (!was_for_holder || holder.id < 0 || holder.epoch < 0) return false;
    if (holder.id == status->producer.id) return holder.epoch + 1 == status->producer.epoch;
    return holder.id == status->previous_producer_id && holder.epoch >= PRODUCER_EPOCH_LAST &&
           status->producer.epoch == 0;
}

void txn_key_encode(struct bytes id, struct writer *writer) {
    write_int16(writer, KEY_TYPE);
    message_encode(&transaction_log_key_schema, 0, &(struct transaction_log_key){id}, writer);
}

/* Kafka has no field for `was_renewed`: it fences a producer that retries with a new coordinator.
 * An Empty state's partitions, which it writes as null and never reads, carry that bit. */
void txn_status_encode(const struct txn_status *status, int16_t feature_level,
                       struct writer *writer) {
    struct transaction_log_value value = transaction_log_value_default();
    value.producer_id = status->producer.id;
    value.producer_epoch = status->producer.epoch;
    value.previous_producer_id = status->previous_producer_id;
    value.next_producer_id = status->next_producer_id;
    value.transaction_timeout_ms = status->timeout_ms;
    value.transaction_status = (int8_t)status->state;
    value.transaction_partitions.is_null = status->state == TXN_EMPTY && !status->was_renewed;
    value.transaction_last_update_timestamp_ms = status->updated_ms;
    value.transaction_start_timestamp_ms = status->started_ms;
    value.client_transaction_version = status->client_version;

    struct arena arena = {.env = writer->env};
    struct transaction_log_value_topic *topic = NULL;
    FOR_EACH (partition, status->partitions) {
        if (topic == NULL || !bytes_equal(topic->topic, partition->topic))
            topic = ARENA_PUSH(&arena, value.transaction_partitions);
        topic->topic = partition->topic;
        *ARENA_PUSH(&arena, topic->partition_ids) = partition->index;
    }
    /* Clients keep to the new flow for a while after the feature has been lowered. */
    bool has_tags = status->client_version != 0 || status->previous_producer_id != NO_PRODUCER_ID;
    int16_t version = feature_level > 0 || has_tags ? TAGGED_VERSION : 0;
    write_int16(writer, version);
    message_encode(&transaction_log_value_schema, version, &value, writer);
    arena_free(&arena);
}

enum status txn_key_decode(struct bytes encoded, struct bytes *id) {
    struct reader reader = reader_make(encoded);
    int16_t type = read_int16(&reader);
    if (reader.failed) return STATUS_MALFORMED;
    if (type != KEY_TYPE) return STATUS_UNSUPPORTED;
    struct transaction_log_key key;
    enum status status = message_decode(&transaction_log_key_schema, 0, &reader, NULL, &key);
    *id = key.transactional_id;
    return status;
}

enum status txn_status_decode(struct bytes encoded, struct arena *arena,
                              struct txn_status *status) {
    struct reader reader = reader_make(encoded);
    int16_t version = read_int16(&reader);
    if (reader.failed) return STATUS_MALFORMED;
    struct transaction_log_value value;
    enum status result =
        message_decode(&transaction_log_value_schema, version, &reader, arena, &value);
    if (result != STATUS_OK) return result;
    if (value.transaction_status < 0 || value.transaction_status >= TXN_STATE_COUNT ||
        value.producer_id < 0 || value.producer_epoch < 0 ||
        value.next_producer_id < NO_PRODUCER_ID)
        return STATUS_MALFORMED;

    *status = (struct txn_status){.state = (enum txn_state)value.transaction_status,
                                  .producer = {value.producer_id, value.producer_epoch},
                                  .previous_producer_id = value.previous_producer_id,
                                  .next_producer_id = value.next_producer_id,
                                  .client_version = value.client_transaction_version,
                                  .timeout_ms = value.transaction_timeout_ms,
                                  .started_ms = value.transaction_start_timestamp_ms,
                                  .updated_ms = value.transaction_last_update_timestamp_ms};
    status->was_renewed = status->state == TXN_EMPTY && !value.transaction_partitions.is_null;
    if (txn_state_is_idle(status->state)) return STATUS_OK;
    FOR_EACH (topic, value.transaction_partitions)
        FOR_EACH (index, topic->partition_ids)
            *ARENA_PUSH(arena, status->partitions) = (struct txn_partition){topic->topic, *index};
    ARRAY_SORT_UNIQUE(status->partitions, txn_partition_compare);
    return STATUS_OK;
}
