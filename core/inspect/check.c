/* check.c: goes through a log directory: its own files, and then each partition. */
#include <stdio.h>

#include "config/properties.h"
#include "inspect/audit.h"
#include "log/checkpoints.h"
#include "log/guarded.h"
#include "log/lines.h"
#include "log/names.h"
#include "node/storage.h"

static const char finding_names[FINDING_KINDS][12] = {"damaged", "rebuildable", "unsynced"};

void audit_report(struct audit *audit, enum finding finding, const char *path, const char *format,
                  ...) {
    char problem[LOG_LINE_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    audit->findings[finding]++;
    print_begin(audit->printer, finding_names[finding]);
    print_string(audit->printer, "path", path);
    print_string(audit->printer, "problem", problem);
    print_end(audit->printer);
}

bool audit_could_read(struct audit *audit, const char *path, enum status status) {
    if (status != STATUS_OK)
        audit_report(audit, FINDING_DAMAGED, path, "it cannot be read: %s", status_text(status));
    return status == STATUS_OK;
}

bool audit_read(struct audit *audit, const char *path, size_t size_max, struct writer *text) {
    text->size = 0;
    enum status status = fs_read_file(audit->task, path, size_max, text);
    if (status == STATUS_NOT_FOUND || !audit_could_read(audit, path, status)) return false;
    struct writer sums = {.env = text->env};
    fs_read_file(audit->task, path_format("%s" GUARD_SUFFIX, path).text, GUARD_SIZE, &sums);
    if (guarded_judge(writer_bytes(&sums), text->data, text->size) == GUARD_MENDED)
        audit_report(audit, FINDING_REBUILDABLE, path, "one bit differs from its checksum");
    writer_free(&sums);
    return true;
}

static bool exists(struct task *task, const char *directory, const char *name) {
    return fs_stat(task, path_format("%s/%s", directory, name).text, &(uint64_t){0}) == STATUS_OK;
}

/* Keeps the node from starting meanwhile. Where the lock cannot be had, as on a disk that is
 * mounted for reading, it does without. */
static bool lock_out_node(struct task *task, const char *directory, io_handle *lock) {
    if (!exists(task, directory, ".lock")) return true;
    struct path path = path_format("%s/.lock", directory);
    struct io_result result =
        task_await(task, (struct io_op){.kind = IO_LOCK, .path.name = path.text});
    if (result.status == STATUS_OK) *lock = result.handle;
    if (result.status == STATUS_IN_USE)
        log_error(task->env, "%s is in use. Stop its node, or check a copy.", directory);
    return result.status != STATUS_IN_USE;
}

/* Fills `hints` as checkpoints_load does. */
static void check_own_files(struct audit *audit, const char *directory, struct map *hints) {
    struct writer text = {.env = audit->task->env};
    struct path path = path_format("%s/meta.properties", directory);
    if (audit_read(audit, path.text, PROPERTIES_SIZE_MAX, &text)) {
        struct arena arena = {.env = text.env};
        const char *problem =
            storage_parse_identity(&arena, writer_bytes(&text), &(struct storage_identity){0});
        if (problem != NULL) audit_report(audit, FINDING_DAMAGED, path.text, "%s", problem);
        arena_free(&arena);
    }
    for (enum checkpoint_kind kind = 0; kind < CHECKPOINT_KINDS; kind++) {
        path = path_format("%s/%s", directory, checkpoint_file_name(kind));
        /* Kafka leaves a checkpoint empty until it has something to say. */
        if (audit_read(audit, path.text, CHECKPOINT_SIZE_MAX, &text) && text.size > 0 &&
            !checkpoint_read(writer_bytes(&text), kind, hints))
            audit_report(audit, FINDING_REBUILDABLE, path.text, "it is malformed");
    }
    writer_free(&text);
}

/* Deleted and stray ones are left out. */
static bool names_partition(const char *name) {
    return name_has_suffix(name, "-future") || storage_names_partition(name);
}

static void check_partition(struct audit *audit, const char *directory, const char *name,
                            struct map *all) {
    struct path plain = path_format("%s", name);
    future_name_parse(name, &plain);
    struct recovery_hints *found = map_remove(all, bytes_of_string(plain.text));
    struct recovery_hints hints = found != NULL ? *found : (struct recovery_hints){0};
    hints.clean = found != NULL && exists(audit->task, directory, ".kafka_cleanshutdown");
    memory_free(all->env, found);
    audit_partition(audit, path_format("%s/%s", directory, name).text, hints);
}

static void check_partitions(struct audit *audit, const char *directory, struct map *hints) {
    struct io_listing *listing;
    if (!audit_could_read(audit, directory, fs_list(audit->task, directory, &listing))) return;
    for (size_t i = 0; i < listing->count && !audit->printer->has_failed; i++)
        if (listing->entries[i].is_directory && names_partition(listing->entries[i].name))
            check_partition(audit, directory, listing->entries[i].name, hints);
    memory_free(hints->env, listing);

    /* After a crash the checkpoints may still name a partition that had just been deleted. */
    if (!exists(audit->task, directory, ".kafka_cleanshutdown")) return;
    LIST_FOR_EACH (struct map_entry, entry, &hints->entries, link) {
        struct path path = path_format("%s/%.*s", directory, (int)entry->key_size, entry->key);
        if (((const struct recovery_hints *)entry->value)->recovery_point > 0)
            audit_report(audit, FINDING_DAMAGED, path.text, "the partition is missing");
    }
}

static void print_summary(const struct audit *audit, const char *path) {
    struct printer *printer = audit->printer;
    print_begin(printer, "checked");
    print_string(printer, "path", path);
    print_number(printer, "partitions", audit->partitions);
    print_number(printer, "segments", audit->segments);
    print_number(printer, "batches", audit->batches);
    print_number(printer, "records", audit->records);
    print_number(printer, "bytes", audit->bytes);
    for (size_t i = 0; i < FINDING_KINDS; i++)
        print_number(printer, finding_names[i], audit->findings[i]);
    print_end(printer);
}

bool inspect_check(struct task *task, const char *path, struct printer *printer) {
    const char *name = strrchr(path, '/') + 1;
    bool is_whole = exists(task, path, "meta.properties");
    struct path directory =
        path_format("%.*s", (int)(is_whole ? strlen(path) : (size_t)(name - 1 - path)), path);
    if (!is_whole && !exists(task, path, "partition.metadata") &&
        !(names_partition(name) && exists(task, directory.text, "meta.properties"))) {
        log_error(task->env,
                  "%s has no meta.properties. Name a directory from log.dirs or "
                  "metadata.log.dir, or one partition in it.",
                  path);
        return false;
    }
    io_handle lock = IO_NO_HANDLE;
    if (!lock_out_node(task, directory.text, &lock)) return false;

    struct audit audit = {.task = task, .printer = printer};
    struct map hints = {.env = task->env};
    check_own_files(&audit, directory.text, &hints);
    if (is_whole)
        check_partitions(&audit, directory.text, &hints);
    else
        check_partition(&audit, directory.text, name, &hints);
    print_summary(&audit, path);

    MAP_FOR_EACH (struct recovery_hints, each, &hints) memory_free(task->env, each);
    map_free(&hints);
    fs_close(task->env, &lock);
    return audit.findings[FINDING_DAMAGED] + audit.findings[FINDING_REBUILDABLE] == 0;
}
