/* settings.c: the image's feature levels and dynamic settings. */
#include "metadata/features.h"
#include "metadata/parts.h"
#include "metadata/tiered.h"

#include <stdio.h>

/* Something other than a topic that has settings. The broker named "" stands for the cluster. */
struct resource {
    struct bytes key; /* The type in one byte, then the name. */
    struct map overrides;
};

static struct bytes text_copy(struct env *env, struct bytes text) {
    uint8_t *copy = memory_zeroed(env, text.size + 1);
    if (text.size > 0) memcpy(copy, text.data, text.size);
    return bytes_make(copy, text.size);
}

static void text_free(struct env *env, struct bytes text) {
    memory_free(env, (uint8_t *)text.data);
}

static void feature_free(struct env *env, struct image_feature *feature) {
    if (feature == NULL) return;
    text_free(env, feature->name);
    memory_free(env, feature);
}

int16_t image_feature_level(const struct image *image, const char *name) {
    const struct image_feature *feature = map_get(&image->features, bytes_of_string(name));
    return (int16_t)(feature != NULL ? feature->level : 0);
}

enum status settings_set_feature(struct image *image, const struct feature_level_record *record) {
    int16_t level = record->feature_level;
    if (level < 0) return STATUS_MALFORMED;
    const struct feature *known = feature_find(record->name);
    /* Whether klamm can run at the levels in force is for features_problem to say: the log may go
     * on to change them. But the records that follow a later level could mean anything. */
    if (known != NULL && level > known->level_max) return STATUS_UNSUPPORTED;
    if (bytes_equal_string(record->name, FEATURE_METADATA_VERSION)) {
        if (level == 0) return STATUS_MALFORMED;
        image->metadata_level = level;
    }

    feature_free(image->env, map_remove(&image->features, record->name));
    if (level == 0) return STATUS_OK;
    struct image_feature *feature = MEMORY_NEW(image->env, struct image_feature);
    *feature = (struct image_feature){text_copy(image->env, record->name), level};
    map_put(&image->features, record->name, feature);
    return STATUS_OK;
}

static void setting_free(struct env *env, struct override *setting) {
    if (setting == NULL) return;
    text_free(env, setting->name);
    text_free(env, setting->value);
    memory_free(env, setting);
}

/* A null value removes the setting. */
static void overrides_set(struct map *overrides, const struct config_record *record) {
    struct env *env = overrides->env;
    setting_free(env, map_remove(overrides, record->name));
    if (record->value.data == NULL) return;
    struct override *setting = MEMORY_NEW(env, struct override);
    setting->name = text_copy(env, record->name);
    setting->value = text_copy(env, record->value);
    map_put(overrides, record->name, setting);
}

void overrides_free(struct map *overrides) {
    MAP_FOR_EACH (struct override, setting, overrides) setting_free(overrides->env, setting);
    map_free(overrides);
}

static void resource_free(struct env *env, struct resource *resource) {
    overrides_free(&resource->overrides);
    text_free(env, resource->key);
    memory_free(env, resource);
}

static void resource_set(struct image *image, const struct config_record *record) {
    struct writer key = {.env = image->env};
    write_int8(&key, record->resource_type);
    write_bytes(&key, record->resource_name);
    struct resource *resource = map_get(&image->resources, writer_bytes(&key));
    if (resource == NULL) {
        resource = MEMORY_NEW(image->env, struct resource);
        resource->key = text_copy(image->env, writer_bytes(&key));
        resource->overrides.env = image->env;
        map_put(&image->resources, resource->key, resource);
    }
    writer_free(&key);

    overrides_set(&resource->overrides, record);
    if (map_count(&resource->overrides) == 0)
        resource_free(image->env, map_remove(&image->resources, resource->key));
}

enum status settings_set(struct image *image, const struct config_record *record,
                         struct image_change *change) {
    if (record->resource_type != RESOURCE_TOPIC) {
        resource_set(image, record);
        int32_t id;
        if (record->resource_type == RESOURCE_BROKER &&
            image_parse_broker_name(record->resource_name, &id))
            *change = (struct image_change){.kind = id == WHOLE_CLUSTER ? IMAGE_EVERYTHING
                                                                        : IMAGE_BROKER_CONFIG,
                                            .broker_id = id};
        return STATUS_OK;
    }
    struct image_topic *topic = map_get(&image->topics, record->resource_name);
    if (topic == NULL) return STATUS_MALFORMED;
    overrides_set(&topic->overrides, record);
    *change = (struct image_change){.kind = IMAGE_TOPIC_CONFIG, .topic_id = topic->id};
    return STATUS_OK;
}

/* Only one spelling of an id is allowed, since the name is the key to its settings. */
bool image_parse_broker_name(struct bytes name, int32_t *id) {
    *id = WHOLE_CLUSTER;
    if (name.size == 0) return true;
    int64_t number;
    if (!bytes_parse_int64(name, &number) || number > INT32_MAX || name.data[0] < '0' ||
        (name.data[0] == '0' && name.size > 1))
        return false;
    *id = (int32_t)number;
    return true;
}

const struct map *image_broker_overrides(const struct image *image, int32_t id) {
    static const struct map none;
    char key[16] = {RESOURCE_BROKER};
    if (id != WHOLE_CLUSTER) snprintf(key + 1, sizeof key - 1, "%" PRId32, id);
    const struct resource *resource = map_get(&image->resources, bytes_of_string(key));
    return resource != NULL ? &resource->overrides : &none;
}

struct bytes image_cluster_setting(const struct image *image, const char *name) {
    return override_find(image_broker_overrides(image, WHOLE_CLUSTER), bytes_of_string(name));
}

struct config_layers image_config_layers(const struct image *image, const struct image_topic *topic,
                                         const struct config *config) {
    return (struct config_layers){.topic = topic != NULL ? &topic->overrides : NULL,
                                  .broker = image_broker_overrides(image, config->node_id),
                                  .cluster = image_broker_overrides(image, WHOLE_CLUSTER),
                                  .config = config};
}

/* The controller checked each value before it wrote it. One that is refused here has no effect. */
static void apply_defaults(const struct map *overrides, struct topic_config *config) {
    struct config_error ignored;
    MAP_FOR_EACH (const struct override, setting, overrides)
        topic_config_set_default(config, setting->name, setting->value, &ignored);
}

static void apply_own(const struct image_topic *topic, struct topic_config *config) {
    if (topic == NULL) return;
    struct config_error ignored;
    MAP_FOR_EACH (const struct override, setting, &topic->overrides)
        topic_config_set(config, setting->name, setting->value, &ignored);
}

int64_t image_min_insync_replicas(const struct image *image, const struct image_topic *topic) {
    struct topic_config config = topic_config_default();
    apply_defaults(image_broker_overrides(image, WHOLE_CLUSTER), &config);
    apply_own(topic, &config);
    return config.min_insync_replicas;
}

struct topic_config image_topic_config(const struct image *image, const struct image_topic *topic,
                                       const struct config *config) {
    struct topic_config result = config->topic_defaults;
    apply_defaults(image_broker_overrides(image, WHOLE_CLUSTER), &result);
    apply_defaults(image_broker_overrides(image, config->node_id), &result);
    apply_own(topic, &result);
    /* A start offset that klamm raised would make Kafka delete from the remote store too. */
    if (topic_is_tiered(topic)) result.retention_ms = result.retention_bytes = -1;
    return result;
}

void overrides_write(const struct map *overrides, int8_t resource_type, struct bytes resource_name,
                     struct image_output *output) {
    MAP_FOR_EACH (const struct override, setting, overrides) {
        const struct config_record record = {.resource_type = resource_type,
                                             .resource_name = resource_name,
                                             .name = setting->name,
                                             .value = setting->value};
        image_emit(output, &config_record_schema, &record);
    }
}

/* Kafka needs metadata.version before any other record. */
static void features_write(const struct image *image, bool metadata_version,
                           struct image_output *output) {
    MAP_FOR_EACH (const struct image_feature, feature, &image->features) {
        const struct feature_level_record record = {feature->name, feature->level};
        if (bytes_equal_string(feature->name, FEATURE_METADATA_VERSION) == metadata_version)
            image_emit(output, &feature_level_record_schema, &record);
    }
}

void settings_write(const struct image *image, struct image_output *output) {
    features_write(image, true, output);
    features_write(image, false, output);
    MAP_FOR_EACH (const struct resource, resource, &image->resources)
        overrides_write(&resource->overrides, (int8_t)resource->key.data[0],
                        bytes_skip(resource->key, 1), output);
}

void settings_free(struct image *image) {
    MAP_FOR_EACH (struct image_feature, feature, &image->features)
        feature_free(image->env, feature);
    MAP_FOR_EACH (struct resource, resource, &image->resources) resource_free(image->env, resource);
    map_free(&image->features);
    map_free(&image->resources);
}
