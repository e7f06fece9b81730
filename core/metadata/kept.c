/* kept.c: what the image holds only so that its snapshots lose nothing.
 *
 * `image->unused` has whole records: those of unknown types, delegation tokens, and quotas and
 * passwords of kinds that klamm lacks. `image->tagged` has the original of each record that klamm
 * uses but that had tags which it does not know. Both go by the record's subject, so that a later
 * record replaces or removes an earlier one. */
#include "metadata/parts.h"

#include "metadata/quotas.h"
#include "metadata/tags.h"

enum { KEPT_SIZE_MAX = 64 * MIB };

struct kept {
    size_t size;
    uint8_t data[];
};

static void write_name(struct writer *key, struct bytes name) {
    write_uvarint(key, name.data != NULL ? name.size + 1 : 0);
    if (name.data != NULL) write_bytes(key, name);
}

/* The parts of an entity come in any order. */
static void write_quota_subject(struct writer *key, const struct client_quota_record *record) {
    for (enum quota_part place = 0; place <= QUOTA_PART_COUNT; place++) {
        FOR_EACH (part, record->entity) {
            if (quota_part_find(part->entity_type) != place) continue;
            write_name(key, part->entity_type);
            write_name(key, part->entity_name);
        }
    }
    write_name(key, record->key);
}

#define AS(type) ((const struct type *)body)

/* What the record is about. False if no snapshot repeats such a record. */
static bool write_subject(struct writer *key, int16_t type_id, const void *body) {
    write_int16(key, type_id);
    switch (type_id) {
    case REGISTER_BROKER_RECORD_TYPE_ID:
        write_int32(key, AS(register_broker_record)->broker_id);
        return true;
    case REGISTER_CONTROLLER_RECORD_TYPE_ID:
        write_int32(key, AS(register_controller_record)->controller_id);
        return true;
    case TOPIC_RECORD_TYPE_ID: write_bytes(key, BYTES_OF(AS(topic_record)->topic_id)); return true;
    case PARTITION_RECORD_TYPE_ID:
        write_bytes(key, BYTES_OF(AS(partition_record)->topic_id));
        write_int32(key, AS(partition_record)->partition_id);
        return true;
    case CONFIG_RECORD_TYPE_ID:
        write_int8(key, AS(config_record)->resource_type);
        write_name(key, AS(config_record)->resource_name);
        write_name(key, AS(config_record)->name);
        return true;
    case FEATURE_LEVEL_RECORD_TYPE_ID: write_name(key, AS(feature_level_record)->name); return true;
    case ACCESS_CONTROL_ENTRY_RECORD_TYPE_ID:
        write_bytes(key, BYTES_OF(AS(access_control_entry_record)->id));
        return true;
    case USER_SCRAM_CREDENTIAL_RECORD_TYPE_ID:
        write_name(key, AS(user_scram_credential_record)->name);
        write_int8(key, AS(user_scram_credential_record)->mechanism);
        return true;
    case CLIENT_QUOTA_RECORD_TYPE_ID: write_quota_subject(key, body); return true;
    case DELEGATION_TOKEN_RECORD_TYPE_ID:
        write_name(key, AS(delegation_token_record)->token_id);
        return true;
    default: return type_id == PRODUCER_IDS_RECORD_TYPE_ID;
    }
}

/* The null view removes what is there. */
static void kept_put(struct image *image, struct map *map, struct bytes key, struct bytes value) {
    struct kept *kept = map_remove(map, key);
    if (kept != NULL) image->kept_size -= kept->size;
    memory_free(image->env, kept);
    if (value.data == NULL) return;
    kept = memory_zeroed(image->env, sizeof *kept + value.size);
    kept->size = value.size;
    memcpy(kept->data, value.data, value.size);
    image->kept_size += value.size;
    map_put(map, key, kept);
}

static void kept_put_by_subject(struct image *image, struct map *map, int16_t type_id,
                                const void *body, struct bytes value) {
    struct writer key = {.env = image->env};
    if (write_subject(&key, type_id, body)) kept_put(image, map, writer_bytes(&key), value);
    writer_free(&key);
}

static bool has_room(const struct image *image, struct bytes value) {
    return image->kept_size + value.size <= KEPT_SIZE_MAX;
}

enum status kept_add_unknown(struct image *image, struct bytes value) {
    if (!has_room(image, value)) return STATUS_TOO_LARGE;
    /* No subject starts with a negative type. */
    const int64_t key[] = {-1, (int64_t)image->unknown_record_count++};
    kept_put(image, &image->unused, BYTES_OF(key), value);
    return STATUS_OK;
}

enum status kept_set_unused(struct image *image, int16_t type_id, const void *subject,
                            struct bytes value) {
    if (value.data != NULL && !has_room(image, value)) return STATUS_TOO_LARGE;
    kept_put_by_subject(image, &image->unused, type_id, subject, value);
    return STATUS_OK;
}

size_t image_count_unused(const struct image *image, int16_t type_id) {
    size_t count = 0;
    MAP_FOR_EACH (const struct kept, kept, &image->unused) {
        struct reader reader = reader_make(bytes_make(kept->data, kept->size));
        read_uvarint(&reader);
        count += read_uvarint(&reader) == (uint32_t)type_id;
    }
    return count;
}

static bool has_unknown_tags(struct env *env, const struct metadata_record *record) {
    struct writer known = {.env = env};
    message_encode(record->schema, record->version, record->body, &known);
    bool has_more = known.size < record->encoded_body.size;
    writer_free(&known);
    return has_more;
}

void kept_note_tags(struct image *image, const struct metadata_record *record, struct bytes value) {
    bool keeps = has_unknown_tags(image->env, record) && has_room(image, value);
    if (keeps || map_count(&image->tagged) > 0)
        kept_put_by_subject(image, &image->tagged, record->schema->type_id, record->body,
                            keeps ? value : (struct bytes){0});
}

void kept_restore_tags(const struct image *image, const struct schema *schema, const void *body,
                       struct writer *value) {
    if (map_count(&image->tagged) == 0) return;
    struct writer key = {.env = image->env};
    write_subject(&key, schema->type_id, body);
    const struct kept *kept = map_get(&image->tagged, writer_bytes(&key));
    writer_free(&key);
    if (kept == NULL) return;

    struct arena arena = {.env = image->env};
    struct metadata_record original, fresh;
    if (metadata_record_decode(bytes_make(kept->data, kept->size), &arena, &original) ==
            STATUS_OK &&
        metadata_record_decode(arena_copy(&arena, writer_bytes(value)), &arena, &fresh) ==
            STATUS_OK) {
        value->size -= fresh.encoded_body.size;
        tags_merge(&original, &fresh, &arena, value);
    }
    arena_free(&arena);
}

void kept_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct kept, kept, &image->unused)
        output->emit(output->sink, bytes_make(kept->data, kept->size));
}

void kept_free(struct image *image) {
    MAP_FOR_EACH (struct kept, kept, &image->unused) memory_free(image->env, kept);
    MAP_FOR_EACH (struct kept, kept, &image->tagged) memory_free(image->env, kept);
    map_free(&image->unused);
    map_free(&image->tagged);
}
