#include "metadata/image.h"

#include "metadata/parts.h"
#include "metadata/record.h"

struct image *image_create(struct env *env) {
    const struct map empty = {.env = env};
    struct image *image = MEMORY_NEW(env, struct image);
    *image = (struct image){.env = env,
                            .features = empty,
                            .brokers = empty,
                            .topics = empty,
                            .users = empty,
                            .quotas = empty,
                            .topics_by_id = empty,
                            .topics_by_folded_name = empty,
                            .resources = empty};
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
    memory_free(image->env, image);
}

static enum status claim_producer_ids(struct image *image,
                                      const struct producer_ids_record *record) {
    if (record->next_producer_id <= image->next_producer_id) return STATUS_MALFORMED;
    image->next_producer_id = record->next_producer_id;
    return STATUS_OK;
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
    case USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID: return users_set(image, body);
    case REMOVE_USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID: return users_remove(image, body);
    case CLIENT_QUOTA_RECORD_TYPE_ID: return quotas_set(image, body);
    case NO_OP_RECORD_TYPE_ID:
    case ZK_MIGRATION_STATE_RECORD_TYPE_ID: return STATUS_OK; /* Kafka 4 ignores it too. */
    default: return STATUS_UNSUPPORTED;
    }
}

enum status image_replay(struct image *image, struct bytes record, struct image_change *change) {
    *change = (struct image_change){.kind = IMAGE_OTHER};
    struct arena arena = {.env = image->env};
    struct metadata_record decoded;
    enum status status = metadata_record_decode(record, &arena, &decoded);
    if (status == STATUS_OK) status = apply(image, record, &decoded, change);
    arena_free(&arena);
    return status;
}

void image_emit(struct image_output *output, const struct schema *schema, const void *body) {
    output->writer.size = 0;
    metadata_record_encode(schema, body, &output->writer);
    output->emit(output->sink, writer_bytes(&output->writer));
}

void image_write(const struct image *image, void (*emit)(void *sink, struct bytes record),
                 void *sink) {
    struct image_output output = {.emit = emit, .sink = sink, .writer = {.env = image->env}};
    settings_write(image, &output);
    brokers_write(image, &output);
    topics_write(image, &output);
    acls_write(image, &output);
    users_write(image, &output);
    quotas_write(image, &output);
    if (image->next_producer_id > 0) {
        const struct producer_ids_record record = {
            .broker_id = -1, .broker_epoch = -1, .next_producer_id = image->next_producer_id};
        image_emit(&output, &producer_ids_record_schema, &record);
    }
    writer_free(&output.writer);
}

static void replay_into(void *clone, struct bytes record) {
    struct image_change change;
    enum status status = image_replay(clone, record, &change);
    assert(status == STATUS_OK);
    (void)status;
}

struct image *image_clone(const struct image *image) {
    struct image *clone = image_create(image->env);
    image_write(image, replay_into, clone);
    return clone;
}
