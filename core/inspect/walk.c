#include "inspect/walk.h"

#include "record/message_set.h"

enum { WINDOW_SIZE = MIB, PATIENCE_FILES = 8 };

bool inspect_could_read(struct env *env, const char *path, enum status status) {
    if (status != STATUS_OK) log_error(env, "%s: cannot read it: %s.", path, status_text(status));
    return status == STATUS_OK;
}

struct walk walk_begin(struct task *task, const char *path) {
    struct walk walk = {.task = task, .path = path, .window.env = task->env};
    walk.status = fs_open(task, path, 0, &walk.file, &walk.size);
    walk.patience = walk.size * PATIENCE_FILES;
    return walk;
}

bool walk_end(struct walk *walk) {
    writer_free(&walk->window);
    fs_close(walk->task->env, &walk->file);
    return inspect_could_read(walk->task->env, walk->path, walk->status);
}

/* Empty if the file is too short, or cannot be read. */
static struct bytes walk_view(struct walk *walk, size_t size) {
    uint64_t left = walk->size - walk->position;
    if (size > left || walk->status != STATUS_OK) return (struct bytes){0};
    if (walk->position + size > walk->window_position + walk->window.size) {
        size_t read_size = MIN(left, size + WINDOW_SIZE);
        walk->window.size = 0;
        walk->window_position = walk->position;
        walk->status = fs_read(walk->task, walk->file, walk->position,
                               writer_extend(&walk->window, read_size), read_size);
        if (walk->status != STATUS_OK) return (struct bytes){0};
    }
    return bytes_make(walk->window.data + (walk->position - walk->window_position), size);
}

/* Why no sound batch starts here, or NULL. */
static const char *walk_peek(struct walk *walk, struct batch *batch) {
    enum status status = batch_parse_header(walk_view(walk, BATCH_HEADER_SIZE), batch);
    if (status == STATUS_MALFORMED) return "no batch header";
    if (status != STATUS_OK) return "the file ends inside a batch";
    if (batch->size > walk->patience) return "an impossible length";
    batch->bytes = walk_view(walk, batch->size);
    if (batch->bytes.size == 0) return "the file ends inside a batch";
    if (batch_crc_matches(batch)) return NULL;
    walk->patience -= batch->size;
    return "a bad checksum";
}

static bool walk_is_at_old_message(struct walk *walk) {
    size_t size = message_set_peek(walk_view(walk, MESSAGE_SIZE_MIN));
    if (size > walk->patience) return false;
    struct bytes bytes = walk_view(walk, size);
    walk->patience -= bytes.size;
    return message_set_next(&bytes, &(struct old_message){0}) == STATUS_OK;
}

bool walk_next(struct walk *walk, struct stretch *stretch) {
    if (walk->status != STATUS_OK || walk->position >= walk->size) return false;
    stretch->position = walk->position;
    stretch->problem = walk_peek(walk, &stretch->batch);
    if (stretch->problem == NULL) {
        walk->position += stretch->batch.size;
    } else {
        if (walk_is_at_old_message(walk))
            stretch->problem = "messages in format v0 or v1, which klamm does not read,";
        /* A length is outside the CRC, so the next batch may start anywhere. */
        do walk->position++;
        while (walk->status == STATUS_OK && walk->position < walk->size &&
               walk_peek(walk, &stretch->batch) != NULL);
    }
    stretch->size = walk->position - stretch->position;
    return walk->status == STATUS_OK;
}
