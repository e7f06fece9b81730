#include "security/bootstrap.h"

#include "config/text.h"
#include "metadata/features.h"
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

struct transfer {
    struct arena *arena;
    struct credential_array credentials;
};

static void emit_record(struct env *env, const struct schema *schema, const void *body,
                        void (*emit)(void *sink, struct bytes record), void *sink) {
    struct writer record = {.env = env};
    metadata_record_encode(schema, body, &record);
    emit(sink, writer_bytes(&record));
    writer_free(&record);
}

/* Kafka, which may be the first controller, wants the features in the file too. */
static void transfer_emit(void *context, void (*emit)(void *sink, struct bytes record),
                          void *sink) {
    const struct transfer *transfer = context;
    struct env *env = transfer->arena->env;
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        emit_record(env, &feature_level_record_schema,
                    &(struct feature_level_record){bytes_of_string(features_supported[i].name),
                                                   features_supported[i].level_max},
                    emit, sink);
    FOR_EACH (credential, transfer->credentials)
        emit_record(env, &user_scram_credential_record_schema, credential, emit, sink);
}

bool bootstrap_write(struct task *task, const struct config *config,
                     const struct credential_array *credentials) {
    struct path path = path_format("%s/%s", config->metadata_log_dir, file_name);
    uint64_t size;
    if (credentials->count == 0 || fs_stat(task, path.text, &size) == STATUS_OK) return true;
    struct transfer transfer = {&(struct arena){.env = task->env}, *credentials};
    struct writer contents = {.env = task->env};
    snapshot_build(&contents, &(struct raft_listener){&transfer, .snapshot_write = transfer_emit},
                   0, 0);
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

static void transfer_nothing(void *context) {
    (void)context;
}

static enum status transfer_take(void *context, struct bytes value) {
    struct transfer *transfer = context;
    struct metadata_record record;
    enum status status =
        metadata_record_decode(arena_copy(transfer->arena, value), transfer->arena, &record);
    if (status != STATUS_OK || record.schema != &user_scram_credential_record_schema) return status;
    const struct user_scram_credential_record *credential = record.body;
    *ARENA_PUSH(transfer->arena, transfer->credentials) = *credential;
    return mechanism_is_scram(credential->mechanism) ? STATUS_OK : STATUS_UNSUPPORTED;
}

bool bootstrap_read(struct task *task, const struct config *config, struct arena *arena,
                    struct credential_array *credentials) {
    struct path path = path_format("%s/%s", config->metadata_log_dir, file_name);
    struct transfer transfer = {arena};
    const struct raft_listener listener = {&transfer, .snapshot_begin = transfer_nothing,
                                           .snapshot_record = transfer_take,
                                           .snapshot_end = transfer_nothing};
    struct writer contents = {.env = task->env};
    enum status status = fs_read_file(task, path.text, BOOTSTRAP_SIZE_MAX, &contents);
    if (status == STATUS_OK)
        status = snapshot_is_sound(writer_bytes(&contents))
                     ? snapshot_replay(writer_bytes(&contents), &listener)
                     : STATUS_MALFORMED;
    writer_free(&contents);
    *credentials = transfer.credentials;
    if (status == STATUS_OK || status == STATUS_NOT_FOUND) return true;
    log_error(task->env,
              "%s: cannot read it: %s. It holds the passwords that a new cluster starts with. If "
              "this cluster has run before, remove the file.",
              path.text, status_text(status));
    return false;
}
