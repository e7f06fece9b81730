#include "metadata/quotas.h"

#include "metadata/parts.h"

const char *const quota_part_names[] = {"user", "client-id", "ip"};
const char *const quota_kind_names[] = {"producer_byte_rate", "consumer_byte_rate",
                                        "controller_mutation_rate", "request_percentage",
                                        "connection_creation_rate"};

static size_t name_find(const char *const *names, size_t count, struct bytes name) {
    size_t index = 0;
    while (index < count && !bytes_equal_string(name, names[index])) index++;
    return index;
}

enum quota_part quota_part_find(struct bytes name) {
    return (enum quota_part)name_find(quota_part_names, QUOTA_PART_COUNT, name);
}

enum quota_kind quota_kind_find(struct bytes name) {
    return (enum quota_kind)name_find(quota_kind_names, QUOTA_KIND_COUNT, name);
}

bool quota_entity_add(struct quota_entity *entity, struct bytes type, struct bytes name) {
    enum quota_part part = quota_part_find(type);
    if (part == QUOTA_PART_COUNT || entity->has[part]) return false;
    entity->has[part] = true;
    entity->names[part] = name;
    return true;
}

void quota_entity_key(const struct quota_entity *entity, struct writer *key) {
    key->size = 0;
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++) {
        bool is_named = entity->has[part] && entity->names[part].data != NULL;
        write_uvarint(key, is_named ? entity->names[part].size + 2 : entity->has[part]);
        if (is_named) write_bytes(key, entity->names[part]);
    }
}

static struct image_quota *quota_create(struct env *env, const struct quota_entity *entity) {
    struct image_quota *quota = MEMORY_NEW(env, struct image_quota);
    quota->arena.env = env;
    quota->entity = *entity;
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++)
        quota->entity.names[part] = arena_copy(&quota->arena, entity->names[part]);
    return quota;
}

static void quota_free(struct env *env, struct image_quota *quota) {
    arena_free(&quota->arena);
    memory_free(env, quota);
}

enum status quotas_set(struct image *image, const struct client_quota_record *record) {
    struct quota_entity entity = {0};
    FOR_EACH (part, record->entity)
        if (!quota_entity_add(&entity, part->entity_type, part->entity_name))
            return STATUS_UNSUPPORTED;
    enum quota_kind kind = quota_kind_find(record->key);
    double rate = record->remove ? 0 : float_of_bits(record->value);
    if (kind == QUOTA_KIND_COUNT) return STATUS_UNSUPPORTED;
    if (record->entity.count == 0 || (!record->remove && !quota_rate_is_valid(rate)))
        return STATUS_MALFORMED;

    struct writer key = {.env = image->env};
    quota_entity_key(&entity, &key);
    struct image_quota *quota = map_get(&image->quotas, writer_bytes(&key));
    if (quota == NULL) {
        quota = quota_create(image->env, &entity);
        map_put(&image->quotas, writer_bytes(&key), quota);
    }
    quota->rates[kind] = rate;
    bool is_empty = true;
    for (size_t each = 0; each < QUOTA_KIND_COUNT; each++) is_empty &= quota->rates[each] == 0;
    if (is_empty) quota_free(image->env, map_remove(&image->quotas, writer_bytes(&key)));
    writer_free(&key);
    return STATUS_OK;
}

void quotas_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct image_quota, quota, &image->quotas) {
        struct client_quota_record_entity parts[QUOTA_PART_COUNT];
        struct client_quota_record record = {.entity.items = parts};
        for (size_t part = 0; part < QUOTA_PART_COUNT; part++)
            if (quota->entity.has[part])
                parts[record.entity.count++] = (struct client_quota_record_entity){
                    bytes_of_string(quota_part_names[part]), quota->entity.names[part]};
        for (size_t kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
            record.key = bytes_of_string(quota_kind_names[kind]);
            record.value = bits_of_float(quota->rates[kind]);
            if (quota->rates[kind] > 0) image_emit(output, &client_quota_record_schema, &record);
        }
    }
}

void quotas_free(struct image *image) {
    MAP_FOR_EACH (struct image_quota, quota, &image->quotas) quota_free(image->env, quota);
    map_free(&image->quotas);
}
