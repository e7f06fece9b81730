#include "node/takeover.h"

#include "log/damage.h"
#include "log/guarded.h"
#include "log/names.h"
#include "log/store.h"

#define METADATA_LOG_NAME METADATA_TOPIC_NAME "-0"
#define MARK_NAME "klamm-was-here.deleted"

static bool exists(struct task *task, const char *directory, const char *name) {
    return fs_stat(task, path_format("%s/%s", directory, name).text, &(uint64_t){0}) == STATUS_OK;
}

enum tenant takeover_last_tenant(struct task *task, const struct config *config) {
    const char *directory = config->metadata_log_dir;
    if (exists(task, directory, METADATA_LOG_NAME "/" MARK_NAME)) return TENANT_KLAMM;
    if (exists(task, directory, METADATA_LOG_NAME "/quorum-state")) return TENANT_OTHER;
    /* Nobody has run here, but Kafka's format may have asked for features that klamm lacks. */
    bool has_first_records = exists(task, directory, METADATA_LOG_NAME) ||
                             exists(task, directory, "bootstrap.checkpoint");
    return has_first_records && !exists(task, directory, "meta.properties" GUARD_SUFFIX)
               ? TENANT_OTHER
               : TENANT_NONE;
}

static enum status create_empty(struct task *task, const char *path) {
    io_handle file;
    enum status status = fs_open(task, path, IO_OPEN_WRITE | IO_OPEN_CREATE, &file, NULL);
    fs_close(task->env, &file);
    return status;
}

/* A checksum of earlier contents is worse than none: where Kafka has changed a single bit, as from
 * epoch 2 to epoch 3, it would have the change undone. */
static bool is_outdated(const struct io_entry *entry) {
    int64_t offset;
    if (entry->is_directory) return false;
    return name_has_suffix(entry->name, "-checkpoint" GUARD_SUFFIX) ||
           strcmp(entry->name, "quorum-state" GUARD_SUFFIX) == 0 ||
           strcmp(entry->name, OWN_RECOVERY_POINT_FILE) == 0 ||
           strcmp(entry->name, OWN_RECOVERY_POINT_FILE GUARD_SUFFIX) == 0 ||
           file_kind_of(entry, &offset) == FILE_GAPS;
}

static enum status tidy(struct task *task, const char *directory, const struct io_listing *listing,
                        bool may_have_gaps) {
    enum status status = STATUS_OK;
    size_t segment_count = 0;
    int64_t offset, last_base = 0;
    bool has_changed = false;
    for (size_t i = 0; i < listing->count; i++) {
        enum file_kind kind = file_kind_of(&listing->entries[i], &offset);
        if (kind == FILE_SEGMENT || kind == FILE_SWAP) {
            segment_count++;
            last_base = offset;
        }
        may_have_gaps |= kind == FILE_GAPS;
    }
    /* The new note comes before the old one goes. */
    struct path note = path_format("%020" PRId64 GAPS_SUFFIX, last_base);
    if (may_have_gaps && segment_count > 1) {
        status = create_empty(task, path_format("%s/%s", directory, note.text).text);
        has_changed = true;
    }
    for (size_t i = 0; i < listing->count && status == STATUS_OK; i++) {
        const struct io_entry *entry = &listing->entries[i];
        if (!is_outdated(entry) || strcmp(entry->name, note.text) == 0) continue;
        status = fs_unlink(task, path_format("%s/%s", directory, entry->name).text);
        has_changed = true;
    }
    return status == STATUS_OK && has_changed ? fs_sync_directory(task, directory) : status;
}

static bool is_compacted(const struct config *config, const struct image *image, const char *name) {
    struct path plain = path_format("%s", name);
    future_name_parse(name, &plain);
    struct bytes topic_name;
    int32_t index;
    if (image == NULL || !partition_name_parse(plain.text, &topic_name, &index)) return false;
    const struct image_topic *topic = image_topic_by_name(image, topic_name);
    return topic != NULL &&
           (image_topic_config(image, topic, config).cleanup_policy & CLEANUP_COMPACT) != 0;
}

/* What cannot be listed is left to whoever opens it, and will take it offline. */
static enum status tidy_tree(struct task *task, const struct config *config,
                             const struct image *image, const char *root) {
    struct io_listing *listing, *inner;
    if (fs_list(task, root, &listing) != STATUS_OK) return STATUS_OK;
    enum status status = tidy(task, root, listing, false);
    for (size_t i = 0; i < listing->count && status == STATUS_OK; i++) {
        const struct io_entry *entry = &listing->entries[i];
        struct path path = path_format("%s/%s", root, entry->name);
        if (!entry->is_directory || fs_list(task, path.text, &inner) != STATUS_OK) continue;
        status = tidy(task, path.text, inner, is_compacted(config, image, entry->name));
        memory_free(task->env, inner);
    }
    memory_free(task->env, listing);
    return status;
}

static bool report(struct task *task, const char *directory, enum status status) {
    if (status != STATUS_OK)
        log_error(task->env,
                  "%s: cannot take the directory over: %s. Check its permissions and its disk.",
                  directory, status_text(status));
    return status == STATUS_OK;
}

static enum status mark(struct task *task, const char *directory) {
    enum status status = fs_make_directories(task, directory);
    if (status == STATUS_OK)
        status = create_empty(task, path_format("%s/" MARK_NAME, directory).text);
    if (status == STATUS_OK) status = fs_sync_directory(task, directory);
    return status == STATUS_NO_SPACE ? STATUS_OK : status; /* The next start does it all again. */
}

bool takeover_run(struct task *task, const struct config *config, const struct image *image) {
    const char *own = config->metadata_log_dir;
    if (!report(task, own, tidy_tree(task, config, image, own))) return false;
    FOR_EACH (directory, config->log_dirs)
        if (config->is_broker && strcmp(*directory, own) != 0 &&
            !report(task, *directory, tidy_tree(task, config, image, *directory)))
            return false;
    return report(task, own, mark(task, path_format("%s/" METADATA_LOG_NAME, own).text));
}
