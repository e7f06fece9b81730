/* inbox.h: the bytes received on a connection, cut into frames where they lie.
 *
 *     | frames already taken, still in use | start .. end: not yet taken | room |
 *
 * Small frames share a buffer. A large one gets its own, so only its first bytes are ever copied.
 * Zeroed memory is an empty inbox. */
#pragma once

#include "base/buffer.h"

enum { INBOX_SHARED_SIZE = 8 * KIB, INBOX_BELIEVED_SIZE = 2 * MIB };

struct inbox {
    struct buffer *buffer;
    size_t start, end;
};

/* The size that the next frame declares, which may be any number; false before it has arrived. */
bool inbox_next_size(const struct inbox *inbox, uint32_t *size);
/* Its API key, or -1 before that has arrived. */
int inbox_next_key(const struct inbox *inbox);
/* The next frame, without its size, if all of it has arrived. */
bool inbox_peek(const struct inbox *inbox, struct bytes *frame);
/* Moves past the frame that inbox_peek gave. Returns a new reference to its buffer. */
struct buffer *inbox_take(struct inbox *inbox, struct bytes frame);

static inline size_t inbox_capacity(const struct inbox *inbox) {
    return inbox->buffer != NULL ? inbox->buffer->capacity : 0;
}

/* For a receive at `end`. After the plan has been followed, it is 0 only while whole frames fill
 * the buffer. */
static inline size_t inbox_room(const struct inbox *inbox) {
    return inbox_capacity(inbox) - inbox->end;
}

/* The capacity to move to before the next receive, or 0 to stay. With `believes`, a frame gets up
 * to INBOX_BELIEVED_SIZE on its word alone. The caller has checked inbox_next_size against its
 * limit. */
size_t inbox_plan(const struct inbox *inbox, bool believes);
/* No receive may be pending. */
void inbox_move(struct inbox *inbox, struct env *env, size_t capacity);
void inbox_free(struct inbox *inbox);
