#include "metadata/users.h"

#include "metadata/parts.h"

const struct user_scram_credential_record *image_credential(const struct image *image,
                                                            struct bytes user, int mechanism) {
    const struct image_user *found = map_get(&image->users, user);
    if (found == NULL || !mechanism_is_scram(mechanism)) return NULL;
    const struct user_scram_credential_record *record = &found->credentials[mechanism].record;
    return record->mechanism != 0 ? record : NULL;
}

enum status users_set(struct image *image, const struct user_scram_credential_record *record) {
    assert(mechanism_is_scram(record->mechanism));
    struct image_user *user = map_get(&image->users, record->name);
    if (user == NULL) {
        user = MEMORY_NEW(image->env, struct image_user);
        map_put(&image->users, record->name, user);
    }
    struct image_credential *credential = &user->credentials[record->mechanism];
    struct arena *arena = &credential->arena;
    arena->env = image->env;
    arena_free(arena);
    credential->record = *record;
    credential->record.name = arena_copy(arena, record->name);
    credential->record.salt = arena_copy(arena, record->salt);
    credential->record.stored_key = arena_copy(arena, record->stored_key);
    credential->record.server_key = arena_copy(arena, record->server_key);
    return STATUS_OK;
}

static void user_free(struct env *env, struct image_user *user) {
    for (size_t i = 0; i < MECHANISM_COUNT; i++)
        if (user->credentials[i].arena.env != NULL) arena_free(&user->credentials[i].arena);
    memory_free(env, user);
}

enum status users_remove(struct image *image,
                         const struct remove_user_scram_credential_record *record) {
    if (image_credential(image, record->name, record->mechanism) == NULL) return STATUS_MALFORMED;
    struct image_user *user = map_get(&image->users, record->name);
    arena_free(&user->credentials[record->mechanism].arena);
    user->credentials[record->mechanism] = (struct image_credential){0};
    for (size_t i = 0; i < MECHANISM_COUNT; i++)
        if (user->credentials[i].record.mechanism != 0) return STATUS_OK;
    user_free(image->env, map_remove(&image->users, record->name));
    return STATUS_OK;
}

void users_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct image_user, user, &image->users)
        for (size_t i = 0; i < MECHANISM_COUNT; i++)
            if (user->credentials[i].record.mechanism != 0)
                image_emit(output, &user_scram_credential_record_schema,
                           &user->credentials[i].record);
}

void users_free(struct image *image) {
    MAP_FOR_EACH (struct image_user, user, &image->users) user_free(image->env, user);
    map_free(&image->users);
}
