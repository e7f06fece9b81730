/* brokers.c: the image's broker registrations. */
#include "metadata/directories.h"
#include "metadata/parts.h"

const struct image_broker *image_broker(const struct image *image, int32_t id) {
    return map_get(&image->brokers, BYTES_OF(id));
}

const struct endpoint *image_broker_endpoint(const struct image_broker *broker,
                                             const char *listener) {
    if (broker == NULL) return NULL;
    FOR_EACH (endpoint, broker->endpoints)
        if (strcmp(endpoint->name, listener) == 0) return endpoint;
    return NULL;
}

bool image_broker_is_active(const struct image *image, int32_t id) {
    const struct image_broker *broker = image_broker(image, id);
    return broker != NULL && !broker->fenced && !broker->in_controlled_shutdown;
}

bool image_broker_supports(const struct image_broker *broker, struct bytes feature, int16_t level) {
    FOR_EACH (known, broker->registration.features)
        if (bytes_equal(known->name, feature))
            return level >= known->min_supported_version && level <= known->max_supported_version;
    return level == 0;
}

bool image_broker_takes_replicas(const struct image_broker *broker) {
    FOR_EACH (directory, broker->directories)
        if (!directories_contain(&broker->cordoned, *directory)) return true;
    return broker->directories.count == 0;
}

static struct image_broker *find_incarnation(struct image *image, int32_t id, int64_t epoch) {
    struct image_broker *broker = map_get(&image->brokers, BYTES_OF(id));
    return broker != NULL && broker->epoch == epoch ? broker : NULL;
}

static void broker_free(struct env *env, struct image_broker *broker) {
    if (broker == NULL) return;
    arena_free(&broker->arena);
    ARRAY_FREE(env, broker->directories);
    ARRAY_FREE(env, broker->cordoned);
    memory_free(env, broker);
}

static void copy_directories(struct env *env, struct uuid_array *copy,
                             const struct uuid_array *directories) {
    copy->count = 0;
    copy->is_null = directories->is_null;
    FOR_EACH (directory, *directories) *ARRAY_PUSH(env, *copy) = *directory;
}

static const char *keep_string(struct image_broker *broker, struct bytes text) {
    return (const char *)arena_copy(&broker->arena, text).data;
}

static void adopt_registration(struct env *env, struct image_broker *broker,
                               const struct register_broker_record *registration) {
    broker->registration = *registration;
    broker->id = registration->broker_id;
    broker->epoch = registration->broker_epoch;
    broker->incarnation_id = registration->incarnation_id;
    broker->fenced = registration->fenced;
    broker->in_controlled_shutdown = registration->in_controlled_shutdown;
    broker->rack = keep_string(broker, registration->rack);
    copy_directories(env, &broker->directories, &registration->log_dirs);
    copy_directories(env, &broker->cordoned, &registration->cordoned_log_dirs);
    FOR_EACH (listed, registration->end_points) {
        struct endpoint *endpoint = ARENA_PUSH(&broker->arena, broker->endpoints);
        endpoint->name = keep_string(broker, listed->name);
        endpoint->host = keep_string(broker, listed->host);
        endpoint->port = listed->port;
    }
}

/* Decodes a copy of the record, so that a snapshot can repeat the fields that klamm never reads. */
enum status brokers_register(struct image *image, struct bytes record) {
    struct image_broker *broker = MEMORY_NEW(image->env, struct image_broker);
    broker->arena.env = image->env;
    struct metadata_record decoded;
    enum status status =
        metadata_record_decode(arena_copy(&broker->arena, record), &broker->arena, &decoded);
    if (status == STATUS_OK) adopt_registration(image->env, broker, decoded.body);
    if (status != STATUS_OK || broker->id < 0 || broker->epoch < 0) {
        broker_free(image->env, broker);
        return STATUS_MALFORMED;
    }
    broker_free(image->env, map_put(&image->brokers, BYTES_OF(broker->id), broker));
    return STATUS_OK;
}

enum status brokers_unregister(struct image *image, const struct unregister_broker_record *record) {
    if (find_incarnation(image, record->broker_id, record->broker_epoch) == NULL)
        return STATUS_MALFORMED;
    broker_free(image->env, map_remove(&image->brokers, BYTES_OF(record->broker_id)));
    return STATUS_OK;
}

enum status brokers_change(struct image *image,
                           const struct broker_registration_change_record *record) {
    struct image_broker *broker = find_incarnation(image, record->broker_id, record->broker_epoch);
    if (broker == NULL || record->fenced < FLAG_CLEAR || record->fenced > FLAG_SET)
        return STATUS_MALFORMED;
    /* Only a new registration ends a controlled shutdown. */
    if (record->in_controlled_shutdown != FLAG_UNCHANGED &&
        record->in_controlled_shutdown != FLAG_SET)
        return STATUS_MALFORMED;

    if (record->fenced != FLAG_UNCHANGED) broker->fenced = record->fenced == FLAG_SET;
    if (record->in_controlled_shutdown == FLAG_SET) broker->in_controlled_shutdown = true;
    if (record->log_dirs.count > 0)
        copy_directories(image->env, &broker->directories, &record->log_dirs);
    if (!record->cordoned_log_dirs.is_null)
        copy_directories(image->env, &broker->cordoned, &record->cordoned_log_dirs);
    return STATUS_OK;
}

enum status brokers_set_fenced(struct image *image, int32_t id, int64_t epoch, bool fenced) {
    struct image_broker *broker = find_incarnation(image, id, epoch);
    if (broker == NULL) return STATUS_MALFORMED;
    broker->fenced = fenced;
    return STATUS_OK;
}

void brokers_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct image_broker, broker, &image->brokers) {
        struct register_broker_record record = broker->registration;
        record.fenced = broker->fenced;
        record.in_controlled_shutdown = broker->in_controlled_shutdown;
        record.log_dirs = broker->directories;
        record.cordoned_log_dirs = broker->cordoned;
        image_emit(output, &register_broker_record_schema, &record);
    }
}

void brokers_free(struct image *image) {
    MAP_FOR_EACH (struct image_broker, broker, &image->brokers) broker_free(image->env, broker);
    map_free(&image->brokers);
}
