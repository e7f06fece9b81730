#include "fuzz/support/files.h"

#include <stdlib.h>

#include "base/fs.h"
#include "fuzz/support/batches.h"
#include "fuzz/support/pieces.h"

enum { RELATIVE_PATH_MAX = 200 };

/* Of a producer snapshot. */
enum {
    SNAPSHOT_CRC_AT = 2,
    SNAPSHOT_COUNT_AT = 6,
    SNAPSHOT_ENTRIES_AT = 10,
    SNAPSHOT_ENTRY_SIZE = 46
};

struct file {
    struct bytes name, contents;
};

static struct file file_of_piece(struct bytes piece) {
    size_t size = strnlen((const char *)piece.data, piece.size);
    return (struct file){bytes_make(piece.data, size),
                         bytes_skip(piece, MIN(size + 1, piece.size))};
}

static struct bytes piece_of_file(struct workshop *workshop, struct file file) {
    struct writer writer = {.env = workshop->env};
    write_bytes(&writer, file.name);
    write_int8(&writer, 0);
    write_bytes(&writer, file.contents);
    return workshop_take(workshop, &writer);
}

static void files_save(struct workshop *workshop, struct host *host, const char *directory,
                       size_t root_size, struct writer *input) {
    struct io_listing *listing = disk_list(host, directory);
    for (size_t i = 0; i < listing->count; i++) {
        struct path path = path_format("%s/%s", directory, listing->entries[i].name);
        if (listing->entries[i].is_directory) {
            files_save(workshop, host, path.text, root_size, input);
        } else {
            struct file file = {bytes_of_string(path.text + root_size + 1),
                                disk_read(host, path.text)};
            piece_write(input, piece_of_file(workshop, file));
        }
    }
    free(listing);
}

void files_add_seed(struct workshop *workshop, struct host *host, const char *root) {
    struct writer input = {.env = workshop->env};
    files_save(workshop, host, root, strlen(root), &input);
    workshop_add_seed(workshop, workshop_take(workshop, &input));
}

/* No part of the path may be empty or dots, nor a file stand where a directory does or the reverse.
 */
static bool path_is_free(struct host *host, struct path path) {
    struct io_listing *listing = disk_list(host, path.text);
    bool is_directory = listing != NULL;
    free(listing);
    for (char *slash; !is_directory && (slash = strrchr(path.text, '/')) != NULL;) {
        if (slash[1 + strspn(slash + 1, ".")] == '\0') return false;
        *slash = '\0';
        if (slash != path.text && disk_read(host, path.text).data != NULL) return false;
    }
    return !is_directory;
}

void files_restore(struct host *host, const char *root, struct bytes input) {
    for (struct bytes piece; piece_next(&input, &piece);) {
        struct file file = file_of_piece(piece);
        if (file.name.size > RELATIVE_PATH_MAX) continue;
        struct path path = path_format("%s/%.*s", root, BYTES_ARG(file.name));
        if (path_is_free(host, path)) disk_write(host, path.text, file.contents);
    }
}

static bool file_is(struct file file, const char *suffix) {
    size_t size = strlen(suffix);
    return file.name.size >= size &&
           bytes_equal_string(bytes_skip(file.name, file.name.size - size), suffix);
}

/* For rows of big-endian numbers, each of which starts at an even position. */
static struct writer mutate_table(struct workshop *workshop, struct bytes table) {
    size_t size = (size_t)2 << pick(workshop, 3);
    bool is_raw = table.size < size || one_in(workshop, 4);
    struct writer writer = {.env = workshop->env};
    write_bytes(&writer, is_raw ? mutate_raw(workshop, table) : table);
    if (!is_raw)
        mutate_number_at(workshop, writer.data + pick(workshop, table.size - size + 1) / 2 * 2,
                         size);
    return writer;
}

static void mend_producer_snapshot(struct writer *snapshot) {
    if (snapshot->size < SNAPSHOT_ENTRIES_AT) return;
    size_t count = (snapshot->size - SNAPSHOT_ENTRIES_AT) / SNAPSHOT_ENTRY_SIZE;
    snapshot->size = SNAPSHOT_ENTRIES_AT + count * SNAPSHOT_ENTRY_SIZE;
    store_u32(snapshot->data + SNAPSHOT_COUNT_AT, (uint32_t)count);
    store_u32(snapshot->data + SNAPSHOT_CRC_AT,
              crc32c(bytes_skip(writer_bytes(snapshot), SNAPSHOT_COUNT_AT)));
}

static struct bytes mutate_contents(struct workshop *workshop, struct file file,
                                    mutate_fn *mutate_value) {
    if (file_is(file, ".log") || file_is(file, ".checkpoint"))
        return mutate_batches(workshop, file.contents, mutate_value);
    if (!file_is(file, "index") && !file_is(file, ".snapshot"))
        return mutate_text(workshop, file.contents);

    struct writer table = mutate_table(workshop, file.contents);
    if (file_is(file, ".snapshot") && !one_in(workshop, 10)) mend_producer_snapshot(&table);
    return workshop_take(workshop, &table);
}

static struct bytes mutate_name(struct workshop *workshop, struct bytes name) {
    static const char *const suffixes[] = {".tmp", ".deleted", ".swap", ".part"};
    if (!one_in(workshop, 5)) return mutate_text(workshop, name);
    return arena_format(&workshop->arena, "%.*s%s", BYTES_ARG(name),
                        suffixes[pick(workshop, COUNT_OF(suffixes))]);
}

struct bytes mutate_file(struct workshop *workshop, struct bytes piece, mutate_fn *mutate_value) {
    struct file file = file_of_piece(piece);
    if (one_in(workshop, 8)) {
        file.name = mutate_name(workshop, file.name);
    } else {
        file.contents = mutate_contents(workshop, file, mutate_value);
    }
    return piece_of_file(workshop, file);
}
