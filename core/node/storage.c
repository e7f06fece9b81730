#include "node/storage.h"

#include "base/fs.h"
#include "base/probe.h"
#include "config/properties.h"
#include "config/text.h"
#include "log/guarded.h"
#include "raft/seed.h"

static const char meta_name[] = "meta.properties";

/* One of the node's directories, and what its meta.properties says. */
struct directory {
    const char *path;
    bool is_formatted;
    bool is_unreadable;
    char cluster_id[CLUSTER_ID_MAX + 1];
    struct uuid id;        /* Zero in a file from before Kafka 3.7. */
    struct uuid wanted_id; /* For one that has none, or zero for any. */
};

/* The metadata log's comes first. A node that is no broker has no other. */
struct directories {
    struct directory items[CONFIG_LOG_DIRS_MAX + 1];
    size_t count;
};

static bool report(struct task *task, const char *path, const char *action, enum status status) {
    if (status != STATUS_OK)
        log_error(task->env, "%s: cannot %s: %s. Check the path, its permissions and its disk.",
                  path, action, status_text(status));
    return status == STATUS_OK;
}

/* Kafka takes any text. These characters need no escape in a properties file or in JSON. */
static bool is_cluster_id(struct bytes id) {
    for (size_t i = 0; i < id.size; i++)
        if (id.data[i] <= ' ' || id.data[i] > '~' || id.data[i] == '\\' || id.data[i] == '"')
            return false;
    return id.size > 0 && id.size <= CLUSTER_ID_MAX;
}

static bool report_access(struct task *task, struct directory *directory, const char *path,
                          const char *action, enum status status) {
    directory->is_unreadable = status != STATUS_OK;
    return report(task, path, action, status);
}

static bool lock_directory(struct task *task, struct directory *directory, io_handle *lock) {
    const char *path = directory->path;
    if (!report_access(task, directory, path, "make the directory",
                       fs_make_directories(task, path)))
        return false;

    struct path file = path_format("%s/.lock", path);
    struct io_result result =
        task_await(task, (struct io_op){.kind = IO_LOCK, .path.name = file.text});
    if (result.status == STATUS_OK) *lock = result.handle;
    if (result.status != STATUS_IN_USE)
        return report_access(task, directory, file.text, "lock it", result.status);
    log_error(task->env,
              "%s is in use: another process holds the lock on %s. Stop that process, or give "
              "this node another directory in log.dirs.",
              path, file.text);
    return false;
}

static struct bytes meta_value(const struct properties *properties, const char *key) {
    const struct property *property = properties_find(properties, key);
    return text_trim(bytes_of_string(property != NULL ? property->value : NULL));
}

static const char is_newer[] = "the directory is in a newer format than this version of klamm has";

static bool is_above_one(struct bytes text) {
    int64_t number;
    return bytes_parse_int64(text, &number) && number > 1;
}

/* What is wrong with the file, or NULL. */
static const char *parse_meta(struct arena *arena, struct bytes text, struct directory *directory,
                              int64_t *node_id) {
    struct properties properties;
    if (!properties_parse(arena, text, &properties)) return properties.problem;
    /* A version of klamm that changes one of its own side files will say so in klamm.format. */
    if (is_above_one(meta_value(&properties, "version")) ||
        is_above_one(meta_value(&properties, "klamm.format")))
        return is_newer;
    if (!bytes_equal_string(meta_value(&properties, "version"), "1")) return "version is not 1";
    if (!bytes_parse_int64(meta_value(&properties, "node.id"), node_id))
        return "node.id is missing or not a number";

    struct bytes id = meta_value(&properties, "directory.id");
    if (id.data != NULL && !uuid_parse(id, &directory->id)) return "directory.id is not an id";
    struct bytes cluster_id = meta_value(&properties, "cluster.id");
    if (!is_cluster_id(cluster_id)) return "cluster.id is missing or malformed";
    memcpy(directory->cluster_id, cluster_id.data, cluster_id.size);
    return NULL;
}

const char *storage_parse_identity(struct arena *arena, struct bytes text,
                                   struct storage_identity *identity) {
    struct directory directory = {0};
    const char *problem = parse_meta(arena, text, &directory, &identity->node_id);
    memcpy(identity->cluster_id, directory.cluster_id, sizeof identity->cluster_id);
    return problem;
}

static bool read_meta(struct task *task, const struct config *config, struct directory *directory) {
    struct path path = path_format("%s/%s", directory->path, meta_name);
    struct writer text = {.env = task->env};
    struct arena arena = {.env = task->env};
    int64_t node_id = config->node_id;
    enum status status =
        guarded_read(task, directory->path, meta_name, PROPERTIES_SIZE_MAX, &text, NULL);
    directory->is_formatted = status == STATUS_OK;
    const char *problem =
        status == STATUS_OK ? parse_meta(&arena, writer_bytes(&text), directory, &node_id) : NULL;
    arena_free(&arena);
    writer_free(&text);

    if (problem == is_newer) {
        log_error(task->env,
                  "%s: %s, and is untouched. Run the program that wrote it, or a later version of "
                  "klamm.",
                  path.text, problem);
        return false;
    }
    if (problem != NULL) {
        log_error(task->env,
                  "%s: %s. The file is untouched; it needs the lines version=1, cluster.id, "
                  "node.id and directory.id.",
                  path.text, problem);
        return false;
    }
    if (node_id != config->node_id) {
        log_error(task->env,
                  "%s: the directory belongs to node.id %" PRId64 ", but this node's is %" PRId32
                  ". Correct node.id or log.dirs.",
                  path.text, node_id, config->node_id);
        return false;
    }
    return status == STATUS_NOT_FOUND ||
           report_access(task, directory, path.text, "read it", status);
}

static bool write_meta(struct task *task, const struct config *config, struct directory *directory,
                       bool awaits_space) {
    directory->id =
        uuid_is_zero(directory->wanted_id) ? uuid_random(task->env) : directory->wanted_id;
    struct writer text = {.env = task->env};
    write_text(&text, "version=1\ncluster.id=%s\nnode.id=%" PRId32 "\ndirectory.id=%s\n",
               directory->cluster_id, config->node_id, uuid_format(directory->id).text);
    enum status status;
    for (;;) {
        status = guarded_write(task, directory->path, meta_name, writer_bytes(&text));
        if (!awaits_space || !fs_await_space(task, status, directory->path)) break;
        PROBE(task->env, "directory-id-waits-for-space");
    }
    writer_free(&text);
    return report(task, directory->path, "write meta.properties", status);
}

static bool claim_directories(struct task *task, const struct config *config,
                              struct storage *storage, struct directories *directories,
                              bool may_leave_out) {
    directories->count = 0;
    for (size_t i = 0; i <= (config->is_broker ? config->log_dirs.count : 0); i++) {
        const char *path = i == 0 ? config->metadata_log_dir : config->log_dirs.items[i - 1];
        if (i > 0 && strcmp(path, config->metadata_log_dir) == 0) continue;
        struct directory *directory = &directories->items[directories->count];
        *directory = (struct directory){.path = path};
        if (lock_directory(task, directory, &storage->locks[i]) &&
            read_meta(task, config, directory)) {
            directories->count++;
        } else if (!may_leave_out || !directory->is_unreadable || i == 0 ||
                   config->log_dirs.count == 1) {
            return false;
        }
    }
    return true;
}

/* Gives every directory this cluster's id and an id of its own. */
static bool join_cluster(struct task *task, const struct config *config,
                         struct directories *directories, const char *cluster_id,
                         bool awaits_space) {
    FOR_EACH (directory, *directories) {
        if (!directory->is_formatted || strcmp(directory->cluster_id, cluster_id) == 0) continue;
        log_error(task->env,
                  "%s belongs to cluster %s, not to %s. Check log.dirs, metadata.log.dir and the "
                  "cluster id.",
                  directory->path, directory->cluster_id, cluster_id);
        return false;
    }
    FOR_EACH (directory, *directories) {
        if (!uuid_is_zero(directory->id)) continue;
        memcpy(directory->cluster_id, cluster_id, strlen(cluster_id) + 1);
        if (!write_meta(task, config, directory, awaits_space)) return false;
        if (!directory->is_formatted)
            log_info(task->env, "Formatted %s for node %" PRId32 " of cluster %s.", directory->path,
                     config->node_id, cluster_id);
    }
    return true;
}

static bool check_unformatted(struct task *task, const struct directories *directories) {
    FOR_EACH (directory, *directories) {
        if (!directory->is_formatted) continue;
        log_error(task->env,
                  "%s is already formatted, for cluster %s. To leave it as it is, add "
                  "--ignore-formatted.",
                  directory->path, directory->cluster_id);
        return false;
    }
    return true;
}

/* A node that has only lost its metadata disk is part of a quorum that has begun. */
static bool check_is_new_node(struct task *task, const struct directories *directories) {
    FOR_EACH (directory, *directories) {
        if (!directory->is_formatted) continue;
        log_error(task->env,
                  "%s already belongs to a cluster, so this node cannot start a quorum. Format it "
                  "with --no-initial-controllers, and add it as a voter.",
                  directory->path);
        return false;
    }
    return true;
}

static const char *first_voters_problem(const struct config *config, enum first_voters voters) {
    if (voters == VOTERS_OF_SETTINGS)
        return config->is_controller && config->voters.count == 0
                   ? "A controller without controller.quorum.voters needs --standalone or "
                     "--initial-controllers to start a cluster, or --no-initial-controllers to "
                     "join one."
                   : NULL;
    if (voters == VOTERS_NONE)
        return config->has_implied_voter ? "--no-initial-controllers needs another controller in "
                                           "controller.quorum.bootstrap.servers, or this node "
                                           "would start a quorum of its "
                                           "own."
                                         : NULL;
    if (!config->is_controller)
        return "Only a controller can be formatted with --standalone or --initial-controllers.";
    return config->voters.count > 0 && !config->has_implied_voter
               ? "--standalone and --initial-controllers make a dynamic quorum. Replace "
                 "controller.quorum.voters with controller.quorum.bootstrap.servers."
               : NULL;
}

/* Those to seed the quorum with, and the id that they give the metadata directory. */
static bool choose_first_voters(struct task *task, const struct config *config,
                                enum first_voters voters, struct bytes list, struct arena *arena,
                                struct voter_set *seed, struct uuid *own_id) {
    const char *problem = first_voters_problem(config, voters);
    if (problem == NULL && voters == VOTERS_STANDALONE) {
        *ARENA_PUSH(arena, seed->voters) = seed_describe(config, uuid_random(task->env), arena);
        if (voter_endpoint(seed->voters.items, config->controller_listener_names.items[0]) == NULL)
            problem = "--standalone needs a controller listener with a fixed port in `listeners`.";
    }
    if (problem == NULL && voters == VOTERS_LISTED) {
        const char *flaw = seed_parse(config, list, arena, &seed->voters);
        if (flaw == NULL && voter_set_find(seed, config->node_id) == NULL)
            flaw = "this node is not among them, so it needs --no-initial-controllers";
        if (flaw != NULL)
            problem = (const char *)arena_format(arena, "--initial-controllers: %s.", flaw).data;
    }
    if (problem != NULL) log_error(task->env, "%s", problem);
    if (problem == NULL && seed->voters.count > 0)
        *own_id = voter_set_find(seed, config->node_id)->voter_directory_id;
    return problem == NULL;
}

bool storage_format(struct task *task, const struct config *config, struct bytes cluster_id,
                    bool ignore_formatted) {
    return storage_format_with(task, config, cluster_id, ignore_formatted, VOTERS_OF_SETTINGS,
                               (struct bytes){0});
}

bool storage_format_with(struct task *task, const struct config *config, struct bytes cluster_id,
                         bool ignore_formatted, enum first_voters voters, struct bytes list) {
    if (!is_cluster_id(cluster_id)) {
        log_error(task->env,
                  "\"%.*s\" is not a cluster id, which is 1 to %d printable characters without "
                  "spaces, quotes or backslashes. `klamm random-uuid` makes one.",
                  QUOTE_ARG(cluster_id), CLUSTER_ID_MAX);
        return false;
    }
    struct storage storage = {0};
    struct directories directories;
    memcpy(storage.cluster_id, cluster_id.data, cluster_id.size);
    struct arena arena = {.env = task->env};
    struct voter_set seed = {0};
    struct uuid own_id = {{0}};
    bool formatted = choose_first_voters(task, config, voters, list, &arena, &seed, &own_id) &&
                     claim_directories(task, config, &storage, &directories, false) &&
                     (ignore_formatted || check_unformatted(task, &directories));
    /* The seed comes first, so that no crash leaves a formatted voter without it. */
    if (formatted && !directories.items[0].is_formatted && voters != VOTERS_OF_SETTINGS) {
        directories.items[0].wanted_id = own_id;
        formatted = (seed.voters.count == 0 || check_is_new_node(task, &directories)) &&
                    seed_write(task, config, seed.voters);
    }
    formatted = formatted && join_cluster(task, config, &directories, storage.cluster_id, false);
    arena_free(&arena);
    storage_close(task->env, &storage);
    return formatted;
}

bool storage_names_partition(const char *name) {
    const char *dash = strrchr(name, '-');
    int64_t index;
    return dash != NULL && bytes_parse_int64(bytes_of_string(dash + 1), &index);
}

/* Formatting over logs would orphan them, so only the operator may. */
static bool check_holds_no_logs(struct task *task, const char *path, const char *blank) {
    struct io_listing *listing;
    if (!report(task, path, "list it", fs_list(task, path, &listing))) return false;
    const char *found = NULL;
    for (size_t i = 0; found == NULL && i < listing->count; i++)
        if (listing->entries[i].is_directory && storage_names_partition(listing->entries[i].name))
            found = listing->entries[i].name;
    if (found != NULL)
        log_error(task->env,
                  "%s has no meta.properties, yet this node has logs, such as %s/%s. Restore that "
                  "file or its disk, or write it with `klamm format` and the cluster's id, or "
                  "choose an empty directory.",
                  blank, path, found);
    memory_free(task->env, listing);
    return found == NULL;
}

/* Whether a lone node may format this directory unasked. One that is blank beside another that has
 * been used is more likely a disk that is not mounted. */
static bool check_may_format(struct task *task, const struct config *config,
                             const struct directories *directories, const struct directory *blank) {
    if (!config_is_lone(config)) {
        log_error(task->env,
                  "%s is not formatted: it has no meta.properties. Run `klamm format --cluster-id "
                  "ID --config FILE` first, with the same ID on every node of the cluster.",
                  blank->path);
        return false;
    }
    FOR_EACH (directory, *directories)
        if (!check_holds_no_logs(task, directory->path, blank->path)) return false;
    return true;
}

static bool check_ids_differ(struct task *task, const struct directories *directories) {
    FOR_EACH (directory, *directories) {
        for (const struct directory *other = directories->items; other < directory; other++) {
            if (!uuid_equal(other->id, directory->id)) continue;
            log_error(task->env,
                      "%s and %s have the same directory.id. If one is a copy of the other, take "
                      "that line out of its meta.properties, and it will be given a new one.",
                      other->path, directory->path);
            return false;
        }
    }
    return true;
}

static bool settle_identity(struct task *task, const struct config *config,
                            struct directories *directories, struct storage *storage) {
    FOR_EACH (directory, *directories) {
        if (directory->is_formatted)
            memcpy(storage->cluster_id, directory->cluster_id, sizeof storage->cluster_id);
        else if (!check_may_format(task, config, directories, directory))
            return false;
    }
    if (storage->cluster_id[0] == '\0') {
        struct uuid_text id = uuid_format(uuid_random(task->env));
        memcpy(storage->cluster_id, id.text, sizeof id.text);
    }
    if (!join_cluster(task, config, directories, storage->cluster_id, true)) return false;

    /* The process that renamed meta.properties into place may have died before it synced. */
    FOR_EACH (directory, *directories) {
        if (!report(task, directory->path, "sync it", fs_sync_directory(task, directory->path))) {
            if (directory == directories->items) return false;
            continue;
        }
        for (size_t i = 0; i < config->log_dirs.count; i++)
            if (strcmp(directory->path, config->log_dirs.items[i]) == 0)
                storage->directory_ids[i] = directory->id;
    }
    storage->metadata_directory_id = directories->items[0].id;
    return check_ids_differ(task, directories);
}

bool storage_open(struct task *task, const struct config *config, struct storage *storage) {
    *storage = (struct storage){0};
    struct directories directories;
    if (claim_directories(task, config, storage, &directories, true) &&
        settle_identity(task, config, &directories, storage))
        return true;
    storage_close(task->env, storage);
    return false;
}

void storage_close(struct env *env, struct storage *storage) {
    for (size_t i = 0; i < COUNT_OF(storage->locks); i++) fs_close(env, &storage->locks[i]);
}
