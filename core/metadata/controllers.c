/* controllers.c: the image's controller registrations (KIP-919). */
#include "metadata/parts.h"

const struct image_controller *image_controller(const struct image *image, int32_t id) {
    return map_get(&image->controllers, BYTES_OF(id));
}

bool image_controller_supports(const struct image_controller *controller, struct bytes feature,
                               int16_t level) {
    FOR_EACH (known, controller->registration.features)
        if (bytes_equal(known->name, feature))
            return level >= known->min_supported_version && level <= known->max_supported_version;
    return level == 0;
}

static void controller_drop(struct env *env, struct image_controller *controller) {
    if (controller == NULL) return;
    arena_free(&controller->arena);
    memory_free(env, controller);
}

enum status controllers_register(struct image *image, struct bytes record) {
    struct image_controller *controller = MEMORY_NEW(image->env, struct image_controller);
    struct arena *arena = &controller->arena;
    arena->env = image->env;
    struct metadata_record decoded;
    if (metadata_record_decode(arena_copy(arena, record), arena, &decoded) != STATUS_OK) {
        controller_drop(image->env, controller);
        return STATUS_MALFORMED;
    }
    controller->registration = *(const struct register_controller_record *)decoded.body;
    int32_t id = controller->registration.controller_id;
    controller_drop(image->env, map_put(&image->controllers, BYTES_OF(id), controller));
    return STATUS_OK;
}

enum status controllers_unregister(struct image *image,
                                   const struct unregister_controller_record *record) {
    if (image_controller(image, record->controller_id) == NULL) return STATUS_MALFORMED;
    controller_drop(image->env, map_remove(&image->controllers, BYTES_OF(record->controller_id)));
    return STATUS_OK;
}

void controllers_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct image_controller, controller, &image->controllers)
        image_emit(output, &register_controller_record_schema, &controller->registration);
}

void controllers_free(struct image *image) {
    MAP_FOR_EACH (struct image_controller, controller, &image->controllers)
        controller_drop(image->env, controller);
    map_free(&image->controllers);
}
