#include "security/bootstrap.h"

#include "config/text.h"
#include "metadata/image.h"
#include "metadata/record.h"
#include "raft/snapshot.h"
#include "security/scram.h"

enum { BOOTSTRAP_SIZE_MAX = 4 * MIB }; /* All of it goes into one batch. */

static const char file_name[] = "bootstrap.checkpoint";

enum { NAME, PASSWORD, SALT, SALTED_PASSWORD, ITERATIONS, PART_COUNT };

static const char *parts_read(struct bytes list, struct bytes parts[PART_COUNT]) {
    static const char *const keys[] = {"name", "password", "salt", "saltedpassword", "iterations"};
    for (struct bytes value, key = {0}; text_next_item(&list, &value);) {
        text_split(&value, '=', &key);
        size_t part = 0;
        while (part < PART_COUNT && !bytes_equal_string(key, keys[part])) part++;
        if (part == PART_COUNT || value.data == NULL)
            return "its keys may be name, password, salt, saltedpassword and iterations";
        if (value.size >= 2 && value.data[0] == '"' && value.data[value.size - 1] == '"')
            value = bytes_make(value.data + 1, value.size - 2);
        parts[part] = value;
    }
    return NULL;
}

const char *bootstrap_parse(struct task *task, struct bytes text, struct arena *arena,
                            struct user_scram_credential_record *credential) {
    struct bytes name = {0}, parts[PART_COUNT] = {{0}};
    text_split(&text, '=', &name);
    enum mechanism mechanism = mechanism_find(name);
    if (!mechanism_is_scram((int)mechanism) || !text_starts_with(text, "[") ||
        text.data[text.size - 1] != ']' || text.size > MESSAGE_STRING_SIZE_MAX)
        return "it must be like SCRAM-SHA-256=[name=alice,password=secret]";
    const char *problem = parts_read(bytes_make(text.data + 1, text.size - 2), parts);
    if (problem != NULL) return problem;

    int64_t iterations = SCRAM_ITERATIONS_MIN;
    if (parts[NAME].size == 0) return "it needs a name";
    if (parts[ITERATIONS].data != NULL &&
        (!bytes_parse_int64(parts[ITERATIONS], &iterations) || iterations < SCRAM_ITERATIONS_MIN ||
         iterations > SCRAM_ITERATIONS_MAX))
        return "its iterations must be from 4096 to 16384";
    bool is_salted = parts[SALTED_PASSWORD].size > 0;
    if (is_salted ? parts[PASSWORD].size > 0 || parts[SALT].size == 0 : parts[PASSWORD].size == 0)
        return "it needs either a password, or a saltedpassword with its salt";

    struct bytes salt =
        parts[SALT].size > 0 ? base64_decode(parts[SALT], arena) : scram_nonce(arena);
    struct bytes salted = base64_decode(parts[SALTED_PASSWORD], arena);
    if (salt.data == NULL || salted.data == NULL)
        return "its salt and saltedpassword must be base64";
    struct scram_key made = {0};
    if (!is_salted)
        made = scram_salt_password(task, mechanism, parts[PASSWORD], salt, (int32_t)iterations);
    *credential = (struct user_scram_credential_record){.name = arena_copy(arena, parts[NAME]),
                                                        .mechanism = (int8_t)mechanism,
                                                        .salt = salt,
                                                        .iterations = (int32_t)iterations};
    scram_set_keys(credential, is_salted ? salted : scram_key_bytes(&made), arena);
    return NULL;
}

#define SENTENCE(arena, ...) ((const char *)arena_format(arena, __VA_ARGS__).data)

/* `*feature` is NULL for one that klamm lacks and that is to be off. */
static const char *wish_read(const char *wish, struct arena *arena, const struct feature **feature,
                             int16_t *level) {
    struct bytes rest = bytes_of_string(wish), name = {0};
    int64_t number;
    text_split(&rest, '=', &name);
    if (!bytes_parse_int64(rest, &number) || !feature_exists(name))
        return SENTENCE(arena, "--feature %s: it must be a feature and a level, like %s=0.", wish,
                        FEATURE_GROUP_VERSION);
    if (bytes_equal_string(name, RAFT_FEATURE) && number == RAFT_VERSION_DYNAMIC)
        return SENTENCE(arena,
                        "--feature %s: leave it out. It follows from --standalone, "
                        "--initial-controllers or --no-initial-controllers.",
                        wish);
    if (!feature_is_supported(name, number))
        return SENTENCE(arena, "--feature %s: klamm does not support that level.", wish);
    *feature = feature_find(name);
    *level = (int16_t)number;
    return NULL;
}

const char *bootstrap_choose_levels(const char *release, const char *const *wishes, size_t count,
                                    struct arena *arena, struct feature_levels *levels) {
    int16_t metadata_level = METADATA_DEFAULT;
    if (release != NULL) metadata_level = metadata_level_parse(bytes_of_string(release));
    if (metadata_level == 0)
        return SENTENCE(arena, "--release-version %s: klamm has %s to %s.", release,
                        metadata_level_name(METADATA_OLDEST), metadata_level_name(METADATA_NEWEST));
    const struct feature *feature = NULL;
    int16_t level = 0;
    for (size_t i = 0; i < count; i++) {
        const char *problem = wish_read(wishes[i], arena, &feature, &level);
        if (problem != NULL) return problem;
        if (feature != features_supported) continue;
        if (release != NULL) return "Give --release-version or metadata.version, not both.";
        metadata_level = level;
    }

    *levels = feature_levels_default(metadata_level);
    for (size_t i = 0; i < count; i++) {
        wish_read(wishes[i], arena, &feature, &level);
        if (feature == NULL) continue;
        if (level > 0 && metadata_level < feature->needs)
            return SENTENCE(arena, "--feature %s needs release %s or later.", wishes[i],
                            metadata_level_name(feature->needs));
        levels->of[feature - features_supported] = level;
    }
    return NULL;
}

static void image_add(struct image *image, const struct schema *schema, const void *body) {
    struct writer record = {.env = image->env};
    metadata_record_encode(schema, body, &record);
    enum status status = image_replay(image, writer_bytes(&record), &(struct image_change){0});
    assert(status == STATUS_OK);
    (void)status;
    writer_free(&record);
}

struct image *bootstrap_image(struct env *env, struct feature_levels levels) {
    struct image *image = image_create(env);
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        image_add(image, &feature_level_record_schema,
                  &(struct feature_level_record){bytes_of_string(features_supported[i].name),
                                                 levels.of[i]});
    return image;
}

static void first_write(void *first, void (*emit)(void *sink, struct bytes record), void *sink) {
    image_write(first, emit, sink);
}

bool bootstrap_write(struct task *task, const struct config *config, struct feature_levels levels,
                     const struct credential_array *credentials) {
    struct path path = path_format("%s/%s", config->metadata_log_dir, file_name);
    uint64_t size;
    if (!config->is_controller || fs_stat(task, path.text, &size) == STATUS_OK) return true;
    struct image *first = bootstrap_image(task->env, levels);
    FOR_EACH (credential, *credentials)
        image_add(first, &user_scram_credential_record_schema, credential);
    struct writer contents = {.env = task->env};
    snapshot_build(&contents, &(struct raft_listener){first, .snapshot_write = first_write}, 0, 0);
    image_free(first);
    enum status status =
        contents.size <= BOOTSTRAP_SIZE_MAX
            ? fs_replace_file(task, config->metadata_log_dir, file_name, writer_bytes(&contents))
            : STATUS_TOO_LARGE;
    writer_free(&contents);
    if (status != STATUS_OK)
        log_error(task->env, "%s: cannot write it: %s. Format again with --ignore-formatted.",
                  path.text, status_text(status));
    return status == STATUS_OK;
}

static void first_ignore(void *first) {
    (void)first;
}

static enum status first_take(void *first, struct bytes record) {
    return image_replay(first, record, &(struct image_change){0});
}

/* STATUS_NOT_FOUND also if the file sets no metadata.version. */
static enum status first_read(struct task *task, const char *path, struct image **result) {
    struct image *first = image_create(task->env);
    const struct raft_listener listener = {first, .snapshot_begin = first_ignore,
                                           .snapshot_record = first_take,
                                           .snapshot_end = first_ignore};
    struct writer contents = {.env = task->env};
    enum status status = fs_read_file(task, path, BOOTSTRAP_SIZE_MAX, &contents);
    if (status == STATUS_OK)
        status = snapshot_is_sound(writer_bytes(&contents))
                     ? snapshot_replay(writer_bytes(&contents), &listener)
                     : STATUS_MALFORMED;
    writer_free(&contents);
    if (status == STATUS_OK && first->metadata_level == 0) status = STATUS_NOT_FOUND;
    if (status != STATUS_OK) image_free(first);
    *result = status == STATUS_OK ? first : NULL;
    return status;
}

bool bootstrap_read(struct task *task, const struct config *config, struct image **first) {
    struct path directory = path_format("%s/" METADATA_TOPIC_NAME "-0", config->metadata_log_dir);
    struct path path = snapshot_path(directory.text, (struct log_end){0, 0});
    enum status status = first_read(task, path.text, first);
    /* What else may be wrong with a snapshot is for the quorum to find. */
    if (status != STATUS_OK && status != STATUS_UNSUPPORTED) {
        path = path_format("%s/%s", config->metadata_log_dir, file_name);
        status = first_read(task, path.text, first);
    }
    if (status == STATUS_OK || status == STATUS_NOT_FOUND) return true;
    if (status == STATUS_UNSUPPORTED)
        log_error(task->env,
                  "%s: it is in a newer format than this version of klamm has, and is untouched. "
                  "Run a later version.",
                  path.text);
    else
        log_error(task->env,
                  "%s: cannot read it: %s. It holds the feature levels and passwords that a new "
                  "cluster starts with. If this cluster has run before, remove the file.",
                  path.text, status_text(status));
    return false;
}
