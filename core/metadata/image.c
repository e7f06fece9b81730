#include "metadata/image.h"

#include "metadata/features.h"
#include "metadata/parts.h"
#include "metadata/users.h"

enum { TRANSACTION_SIZE_MAX = 256 * MIB };

struct image *image_create(struct env *env) {
    const struct map empty = {.env = env};
    struct image *image = MEMORY_NEW(env, struct image);
    *image = (struct image){.env = env,
                            .features = empty,
                            .brokers = empty,
                            .controllers = empty,
                            .topics = empty,
                            .users = empty,
                            .quotas = empty,
                            .topics_by_id = empty,
                            .topics_by_folded_name = empty,
                            .resources = empty,
                            .unused = empty,
                            .tagged = empty,
                            .held_back.env = env};
    acls_init(image);
    return image;
}

void image_free(struct image *image) {
    if (image == NULL) return;
    brokers_free(image);
    topics_free(image);
    settings_free(image);
    acls_free(image);
    users_free(image);
    quotas_free(image);
    controllers_free(image);
    kept_free(image);
    writer_free(&image->held_back);
    memory_free(image->env, image);
}

static enum status claim_producer_ids(struct image *image,
                                      const struct producer_ids_record *record) {
    if (record->next_producer_id <= image->next_producer_id) return STATUS_MALFORMED;
    image->next_producer_id = record->next_producer_id;
    return STATUS_OK;
}

static enum status set_password(struct image *image, struct bytes value,
                                const struct user_scram_credential_record *record) {
    if (mechanism_is_scram(record->mechanism)) return users_set(image, record);
    return kept_set_unused(image, USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID, record, value);
}

static enum status remove_password(struct image *image,
                                   const struct remove_user_scram_credential_record *record) {
    if (mechanism_is_scram(record->mechanism)) return users_remove(image, record);
    const struct user_scram_credential_record subject = {record->name, record->mechanism};
    return kept_set_unused(image, USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID, &subject,
                           (struct bytes){0});
}

static enum status set_quota(struct image *image, struct bytes value,
                             const struct client_quota_record *record) {
    enum status status = quotas_set(image, record);
    if (status != STATUS_UNSUPPORTED) return status;
    return kept_set_unused(image, CLIENT_QUOTA_RECORD_TYPE_ID, record,
                           record->remove ? (struct bytes){0} : value);
}

static enum status remove_token(struct image *image,
                                const struct remove_delegation_token_record *record) {
    const struct delegation_token_record subject = {.token_id = record->token_id};
    return kept_set_unused(image, DELEGATION_TOKEN_RECORD_TYPE_ID, &subject, (struct bytes){0});
}

static enum status apply(struct image *image, struct bytes value,
                         const struct metadata_record *record, struct image_change *change) {
    const void *body = record->body;
    switch (record->schema->type_id) {
    case REGISTER_BROKER_RECORD_TYPE_ID: return brokers_register(image, value);
    case UNREGISTER_BROKER_RECORD_TYPE_ID: return brokers_unregister(image, body);
    case BROKER_REGISTRATION_CHANGE_RECORD_TYPE_ID: return brokers_change(image, body);
    case FENCE_BROKER_RECORD_TYPE_ID: {
        const struct fence_broker_record *fence = body;
        return brokers_set_fenced(image, fence->id, fence->epoch, true);
    }
    case UNFENCE_BROKER_RECORD_TYPE_ID: {
        const struct unfence_broker_record *unfence = body;
        return brokers_set_fenced(image, unfence->id, unfence->epoch, false);
    }
    case REGISTER_CONTROLLER_RECORD_TYPE_ID: return controllers_register(image, value);
    case UNREGISTER_CONTROLLER_RECORD_TYPE_ID: return controllers_unregister(image, body);
    case TOPIC_RECORD_TYPE_ID: return topics_add(image, body);
    case REMOVE_TOPIC_RECORD_TYPE_ID: return topics_remove(image, body, change);
    case PARTITION_RECORD_TYPE_ID: return topics_set_partition(image, body, change);
    case PARTITION_CHANGE_RECORD_TYPE_ID: return topics_change_partition(image, body, change);
    case CLEAR_ELR_RECORD_TYPE_ID: return topics_clear_elr(image, body, change);
    case CONFIG_RECORD_TYPE_ID: return settings_set(image, body, change);
    case FEATURE_LEVEL_RECORD_TYPE_ID: return settings_set_feature(image, body);
    case PRODUCER_IDS_RECORD_TYPE_ID: return claim_producer_ids(image, body);
    case ACCESS_CONTROL_ENTRY_RECORD_TYPE_ID:
        change->touches_acls = true;
        return acls_add(image, body);
    case REMOVE_ACCESS_CONTROL_ENTRY_RECORD_TYPE_ID:
        change->touches_acls = true;
        return acls_remove(image, ((const struct remove_access_control_entry_record *)body)->id);
    case USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID: return set_password(image, value, body);
    case REMOVE_USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID: return remove_password(image, body);
    case CLIENT_QUOTA_RECORD_TYPE_ID: return set_quota(image, value, body);
    case DELEGATION_TOKEN_RECORD_TYPE_ID:
        return kept_set_unused(image, DELEGATION_TOKEN_RECORD_TYPE_ID, body, value);
    case REMOVE_DELEGATION_TOKEN_RECORD_TYPE_ID: return remove_token(image, body);
    case BEGIN_TRANSACTION_RECORD_TYPE_ID: image->is_in_transaction = true; return STATUS_OK;
    case NO_OP_RECORD_TYPE_ID:
    case ZK_MIGRATION_STATE_RECORD_TYPE_ID: return STATUS_OK; /* Kafka 4 ignores it too. */
    default: return STATUS_MALFORMED; /* The end of a transaction that has not begun. */
    }
}

static enum status replay_now(struct image *image, struct bytes value,
                              struct image_change *change) {
    struct arena arena = {.env = image->env};
    struct metadata_record record;
    enum status status = metadata_record_decode(value, &arena, &record);
    if (status == STATUS_NOT_FOUND) {
        status = kept_add_unknown(image, value);
    } else if (status == STATUS_OK) {
        status = apply(image, value, &record, change);
        if (status == STATUS_OK) kept_note_tags(image, &record, value);
    }
    arena_free(&arena);
    return status;
}

/* Transactions */

static enum status replay_all(struct image *image, struct bytes held_back) {
    struct image_change change;
    enum status status = STATUS_OK;
    for (struct reader reader = reader_make(held_back);
         status == STATUS_OK && reader.remaining > 0;)
        status = replay_now(image, read_bytes(&reader, read_uvarint(&reader)), &change);
    return status;
}

static enum status transaction_close(struct image *image) {
    image->is_in_transaction = false;
    writer_free(&image->held_back);
    return STATUS_OK;
}

/* A trial on a copy keeps a bad record from leaving the image half changed. Transactions are rare:
 * Kafka starts a cluster with one. */
static enum status transaction_commit(struct image *image, struct image_change *change) {
    struct image *trial = image_clone(image);
    enum status status = replay_all(trial, writer_bytes(&image->held_back));
    image_free(trial);
    if (status == STATUS_OK) status = replay_all(image, writer_bytes(&image->held_back));
    if (status != STATUS_OK) return status;
    *change = (struct image_change){.kind = IMAGE_EVERYTHING, .touches_acls = true};
    return transaction_close(image);
}

static enum status replay_in_transaction(struct image *image, struct bytes value,
                                         struct image_change *change) {
    struct arena arena = {.env = image->env};
    struct metadata_record record = {0};
    enum status status = metadata_record_decode(value, &arena, &record);
    arena_free(&arena);
    if (status != STATUS_OK && status != STATUS_NOT_FOUND) return status;
    if (record.schema == &begin_transaction_record_schema) return STATUS_MALFORMED;
    if (record.schema == &end_transaction_record_schema) return transaction_commit(image, change);
    if (record.schema == &abort_transaction_record_schema) return transaction_close(image);
    if (image->held_back.size + value.size > TRANSACTION_SIZE_MAX) return STATUS_TOO_LARGE;
    write_uvarint(&image->held_back, value.size);
    write_bytes(&image->held_back, value);
    return STATUS_OK;
}

enum status image_replay(struct image *image, struct bytes record, struct image_change *change) {
    *change = (struct image_change){.kind = IMAGE_OTHER};
    return image->is_in_transaction ? replay_in_transaction(image, record, change)
                                    : replay_now(image, record, change);
}

/* Writing */

void image_emit(struct image_output *output, const struct schema *schema, const void *body) {
    int16_t level = output->image->metadata_level;
    output->writer.size = 0;
    metadata_record_encode_at((int16_t)(level > 0 ? level : METADATA_NEWEST), schema, body,
                              &output->writer);
    kept_restore_tags(output->image, schema, body, &output->writer);
    output->emit(output->sink, writer_bytes(&output->writer));
}

void image_write(const struct image *image, void (*emit)(void *sink, struct bytes record),
                 void *sink) {
    struct image_output output = {image, emit, sink, {.env = image->env}};
    settings_write(image, &output);
    brokers_write(image, &output);
    controllers_write(image, &output);
    topics_write(image, &output);
    acls_write(image, &output);
    users_write(image, &output);
    quotas_write(image, &output);
    if (image->next_producer_id > 0) {
        const struct producer_ids_record record = {
            .broker_id = -1, .broker_epoch = -1, .next_producer_id = image->next_producer_id};
        image_emit(&output, &producer_ids_record_schema, &record);
    }
    kept_write(image, &output);
    writer_free(&output.writer);
}

static void replay_into(void *clone, struct bytes record) {
    struct image_change change;
    enum status status = image_replay(clone, record, &change);
    /* A record can grow by a few bytes in a later version, and pass the limit on what is kept. */
    assert(status == STATUS_OK || status == STATUS_TOO_LARGE);
    (void)status;
}

struct image *image_clone(const struct image *image) {
    struct image *clone = image_create(image->env);
    image_write(image, replay_into, clone);
    clone->is_in_transaction = image->is_in_transaction;
    write_bytes(&clone->held_back, writer_bytes(&image->held_back));
    return clone;
}
