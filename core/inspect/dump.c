/* dump.c: prints a file of a partition, one line for each batch, record or entry. */
#include "inspect/contents.h"
#include "inspect/entries.h"
#include "inspect/walk.h"
#include "log/producers.h"
#include "log/store.h"
#include "record/compression.h"
#include "record/headers.h"
#include "record/txn_marker.h"

enum { OFFSET_DIGITS = 20 };

struct dump {
    struct task *task;
    struct printer *printer;
    struct dump_options options;
    struct env_scratch codecs;
    bool is_sound;
};

static void dump_damage(struct dump *dump, uint64_t position, uint64_t size, const char *problem) {
    dump->is_sound = false;
    print_begin(dump->printer, "damage");
    print_number(dump->printer, "position", (int64_t)position);
    print_number(dump->printer, "size", (int64_t)size);
    print_string(dump->printer, "problem", problem);
    print_end(dump->printer);
}

static void print_batch(struct printer *printer, const struct stretch *stretch) {
    const struct batch *batch = &stretch->batch;
    print_begin(printer, "batch");
    print_number(printer, "position", (int64_t)stretch->position);
    print_number(printer, "size", (int64_t)stretch->size);
    print_number(printer, "base_offset", batch->base_offset);
    print_number(printer, "last_offset", batch->last_offset);
    print_number(printer, "records", batch->record_count);
    print_number(printer, "leader_epoch", batch->leader_epoch);
    print_number(printer, "max_timestamp", batch->max_timestamp);
    print_string(printer, "codec",
                 batch_codec(batch) < CODEC_COUNT ? codec_name(batch_codec(batch)) : NULL);
    if (batch->producer_id != NO_PRODUCER_ID) {
        print_number(printer, "producer_id", batch->producer_id);
        print_number(printer, "producer_epoch", batch->producer_epoch);
        print_number(printer, "base_sequence", batch->base_sequence);
    }
    if (batch_has_log_append_time(batch)) print_flag(printer, "log_append_time", true);
    if (batch_is_transactional(batch)) print_flag(printer, "transactional", true);
    if (batch_is_control(batch)) print_flag(printer, "control", true);
    if (batch_has_delete_horizon(batch))
        print_number(printer, "delete_horizon", batch->base_timestamp);
    print_end(printer);
}

static void print_part(struct printer *printer, const char *name, struct part part,
                       struct bytes raw) {
    if (part.schema != NULL)
        print_fields(printer, name, part.schema, part.message);
    else
        print_bytes(printer, name, raw);
}

static void print_headers(struct printer *printer, const struct record *record) {
    struct reader headers = record_headers(record);
    if (headers.remaining == 0) return;
    print_open(printer, "headers", '[');
    for (struct record_header header; record_header_next(&headers, &header);) {
        print_open(printer, NULL, '{');
        print_bytes(printer, "key", header.key);
        print_bytes(printer, "value", header.value);
        print_close(printer, '}');
    }
    print_close(printer, ']');
}

static bool dump_record(struct dump *dump, const struct batch *batch, const struct record *record) {
    struct printer *printer = dump->printer;
    struct arena arena = {.env = dump->task->env};
    struct meaning meaning;
    bool is_sound = contents_decode(dump->options.contents, batch, record, &arena, &meaning);
    const struct schema *kind =
        meaning.value.schema != NULL ? meaning.value.schema : meaning.key.schema;

    print_begin(printer, "record");
    print_number(printer, "offset", record->offset);
    print_number(printer, "timestamp", record->timestamp);
    struct txn_marker marker;
    if (txn_marker_parse(batch, &marker)) {
        print_string(printer, "kind", marker.commits ? "commit" : "abort");
        print_number(printer, "coordinator_epoch", marker.coordinator_epoch);
    } else {
        if (kind != NULL) print_string(printer, "kind", kind->name);
        if (kind == NULL || meaning.key.schema != NULL)
            print_part(printer, "key", meaning.key, record->key);
        print_part(printer, "value", meaning.value, record->value);
    }
    print_headers(printer, record);
    print_end(printer);
    arena_free(&arena);
    return is_sound;
}

static bool dump_records(struct dump *dump, const struct batch *batch) {
    /* A repair fills a hole below the start offset with an empty batch of the hole's size. */
    if (batch->record_count == 0) return true;
    struct bytes records;
    if (batch_decompress(batch, &dump->codecs.scratch, &records) != STATUS_OK) return false;
    struct record_cursor cursor = record_cursor_make(batch, records);
    bool is_sound = true;
    for (struct record record; record_next(&cursor, &record);)
        is_sound &= dump_record(dump, batch, &record);
    return is_sound && !cursor.failed;
}

static void dump_batches(struct dump *dump, const char *path) {
    struct walk walk = walk_begin(dump->task, path);
    for (struct stretch stretch; !dump->printer->has_failed && walk_next(&walk, &stretch);) {
        if (stretch.problem == NULL) {
            print_batch(dump->printer, &stretch);
            if (dump->options.skips_records || dump_records(dump, &stretch.batch)) continue;
            stretch.problem = "records that cannot be decoded";
        }
        dump_damage(dump, stretch.position, stretch.size, stretch.problem);
    }
    dump->is_sound &= walk_end(&walk);
}

static void dump_entries(struct dump *dump, const char *path, enum entry_kind kind) {
    struct env *env = dump->task->env;
    const char *name = strrchr(path, '/') + 1;
    int64_t base_offset = 0; /* For a copy under another name. */
    if (strspn(name, "0123456789") == OFFSET_DIGITS)
        bytes_parse_int64(bytes_make(name, OFFSET_DIGITS), &base_offset);

    struct entries entries;
    enum status status = entries_read(dump->task, path, kind, base_offset, &entries);
    while (!dump->printer->has_failed && entries_next(&entries)) {
        print_begin(dump->printer, entries.format->name);
        for (size_t i = 0; entries.format->columns[i].name != NULL; i++)
            print_number(dump->printer, entries.format->columns[i].name, entries.row[i]);
        print_end(dump->printer);
    }
    if (!inspect_could_read(env, path, status)) {
        dump->is_sound = false;
    } else if (entries.rest.failed) {
        dump_damage(dump, entries.file.size, 0, "the file ends inside an entry");
    } else if (kind == ENTRY_PRODUCER) {
        struct producers *producers = producers_decode(env, writer_bytes(&entries.file), INT64_MAX);
        if (producers == NULL) dump_damage(dump, 0, entries.file.size, "a bad checksum or entry");
        producers_free(producers);
    }
    writer_free(&entries.file);
}

/* A suffix may be followed by another, as in ".log.deleted". */
static bool is_named(const char *path, const char *suffix) {
    const char *found = strstr(strrchr(path, '/'), suffix);
    return found != NULL && (found[strlen(suffix)] == '\0' || found[strlen(suffix)] == '.');
}

static enum contents contents_beside(const char *path) {
    const char *directory = strrchr(path, '/');
    while (directory > path && directory[-1] != '/') directory--;
    return contents_of(directory);
}

static void dump_file(struct dump *dump, const char *path) {
    enum entry_kind kind = 0;
    while (kind < ENTRY_KINDS && !is_named(path, entry_formats[kind].suffix)) kind++;
    bool is_snapshot = is_named(path, ".checkpoint");
    if (kind == ENTRY_KINDS && !is_snapshot && !is_named(path, ".log")) {
        log_error(dump->task->env,
                  "%s: only .log, .index, .timeindex, .txnindex, .snapshot and .checkpoint files "
                  "can be dumped. The others are text.",
                  path);
        dump->is_sound = false;
        return;
    }
    if (!dump->options.knows_contents)
        dump->options.contents = is_snapshot ? CONTENTS_METADATA : contents_beside(path);
    print_begin(dump->printer, "file");
    print_string(dump->printer, "path", path);
    print_end(dump->printer);
    if (kind == ENTRY_KINDS)
        dump_batches(dump, path);
    else
        dump_entries(dump, path, kind);
}

static void dump_directory(struct dump *dump, const char *path, const struct io_listing *listing) {
    size_t count = 0;
    for (size_t i = 0; i < listing->count && !dump->printer->has_failed; i++) {
        int64_t offset;
        if (file_kind_of(&listing->entries[i], &offset) != FILE_SEGMENT) continue;
        dump_file(dump, path_format("%s/%s", path, listing->entries[i].name).text);
        count++;
    }
    if (count > 0) return;
    log_error(dump->task->env, "%s holds no segment. Name a partition's directory, or a file.",
              path);
    dump->is_sound = false;
}

bool inspect_dump(struct task *task, const char *path, struct dump_options options,
                  struct printer *printer) {
    struct dump dump = {task, printer, options, env_scratch_make(task->env), true};
    struct io_listing *listing;
    if (fs_list(task, path, &listing) == STATUS_OK) {
        dump_directory(&dump, path, listing);
        memory_free(task->env, listing);
    } else {
        dump_file(&dump, path);
    }
    env_scratch_free(&dump.codecs);
    return dump.is_sound;
}
