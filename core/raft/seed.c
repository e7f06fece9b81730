#include "raft/seed.h"

#include "config/text.h"
#include "raft/history.h"

struct voters_record_voter seed_describe(const struct config *config, struct uuid directory_id,
                                         struct arena *arena) {
    struct voters_record_voter self = {
        config->node_id, directory_id,
        .kraft_version_feature = {RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC}};
    FOR_EACH (own, config->controller_endpoints)
        if (own->port != 0)
            *ARENA_PUSH(arena, self.endpoints) = (struct voters_record_endpoint){
                bytes_of_string(own->name), bytes_of_string(own->host), own->port};
    return self;
}

static bool parse_voter(struct bytes text, struct arena *arena, struct voters_record_voter *voter,
                        struct voters_record_endpoint *endpoint) {
    struct bytes id_text = {0};
    text_split(&text, '@', &id_text);
    size_t id_at = text.size;
    while (id_at > 0 && text.data[id_at - 1] != ':') id_at--;
    int64_t id;
    if (id_at == 0 || !bytes_parse_int64(id_text, &id) || id < 0 || id > INT32_MAX) return false;
    voter->voter_id = (int32_t)id;
    return uuid_parse(bytes_skip(text, id_at), &voter->voter_directory_id) &&
           config_parse_address(bytes_make(text.data, id_at - 1), &endpoint->host,
                                &endpoint->port) &&
           endpoint->port != 0 &&
           !config_is_wildcard((const char *)arena_copy(arena, endpoint->host).data);
}

/* Kafka gives the ids from 0 to 99 other meanings. */
static bool is_reserved(struct uuid id) {
    bool is_small = id.bytes[15] < 100;
    id.bytes[15] = 0;
    return is_small && uuid_is_zero(id);
}

const char *seed_parse(const struct config *config, struct bytes text, struct arena *arena,
                       struct voters_record_voter_array *voters) {
    for (struct bytes item; text_next_item(&text, &item);) {
        struct voters_record_voter voter = {
            .kraft_version_feature = {RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC}};
        struct voters_record_endpoint *endpoint = ARENA_PUSH(arena, voter.endpoints);
        endpoint->name = bytes_of_string(config->controller_listener_names.items[0]);
        if (!parse_voter(item, arena, &voter, endpoint))
            return "each must be ID@HOST:PORT:DIRECTORY_ID, with a host that can be reached";
        if (is_reserved(voter.voter_directory_id))
            return "a directory id is reserved; `klamm random-uuid` makes one";
        FOR_EACH (other, *voters)
            if (other->voter_id == voter.voter_id ||
                uuid_equal(other->voter_directory_id, voter.voter_directory_id))
                return "two have the same id or directory id";
        if (voters->count == CONFIG_VOTERS_MAX) return "there are too many";
        *ARENA_PUSH(arena, *voters) = voter;
    }
    return voters->count > 0 ? NULL : "there are none";
}

static void emit_nothing(void *context, void (*emit)(void *sink, struct bytes record), void *sink) {
    (void)context, (void)emit, (void)sink;
}

/* Anything but a seed, whole or in the making. */
static enum status find_history(struct task *task, const char *directory, const char *seed_name,
                                bool *is_found) {
    struct io_listing *listing;
    enum status status = fs_list(task, directory, &listing);
    if (status != STATUS_OK) return status;
    for (size_t i = 0; i < listing->count; i++)
        *is_found |= !text_starts_with(bytes_of_string(listing->entries[i].name), seed_name);
    memory_free(task->env, listing);
    return STATUS_OK;
}

static enum status store(struct task *task, const char *directory, const char *name,
                         struct voters_record_voter_array voters) {
    struct writer contents = {.env = task->env};
    snapshot_build_with(&contents, &(struct raft_listener){.snapshot_write = emit_nothing},
                        &(struct voters_record){.voters = voters}, 0, env_wall_ms(task->env));
    enum status status = fs_make_directories(task, directory);
    if (status == STATUS_OK)
        status = fs_replace_file(task, directory, name, writer_bytes(&contents));
    writer_free(&contents);
    return status;
}

bool seed_write(struct task *task, const struct config *config,
                struct voters_record_voter_array voters) {
    struct path directory = path_format("%s/" METADATA_TOPIC_NAME "-0", config->metadata_log_dir);
    struct path path = snapshot_path(directory.text, (struct log_end){0});
    const char *name = strrchr(path.text, '/') + 1;
    bool has_history = false;
    enum status status = find_history(task, directory.text, name, &has_history);
    if (has_history && voters.count > 0) {
        log_error(task->env,
                  "%s holds a metadata log, so this node cannot start a quorum. Restore its "
                  "meta.properties, or format it with --no-initial-controllers.",
                  directory.text);
        return false;
    }
    if (voters.count > 0 && (status == STATUS_OK || status == STATUS_NOT_FOUND)) {
        status = store(task, directory.text, name, voters);
    } else if (status == STATUS_OK && !has_history) {
        status = fs_unlink(task, path.text);
        if (status == STATUS_OK) status = fs_sync_directory(task, directory.text);
    }
    if (status == STATUS_OK || (status == STATUS_NOT_FOUND && voters.count == 0)) return true;
    log_error(task->env, "%s: cannot write it: %s. Check the path, its permissions and its disk.",
              path.text, status_text(status));
    return false;
}
