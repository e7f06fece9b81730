/* inbox.h: the bytes received on a connection, cut into frames where they lie.
 *
 *     | frames already taken, still in use | start .. end: not yet taken | room |
 *
 * Small frames share a buffer. A large one gets its own, so only its first bytes are ever copied.
 * Zeroed memory is an empty inbox. */
#pragma once

#include "base/buffer.h"

struct inbox {
    struct buffer *buffer;
    size_t start, end;
};

/* The size that the next frame declares, which may be any number; false before it has arrived. */
bool inbox_next_size(const struct inbox *inbox, uint32_t *size);
/* The next frame, without its size, if all of it has arrived. */
bool inbox_peek(const struct inbox *inbox, struct bytes *frame);
/* Moves past the frame that inbox_peek gave. Returns a new reference to its buffer. */
struct buffer *inbox_take(struct inbox *inbox, struct bytes frame);

/* Makes room at `end` for a receive, and returns how much; 0 while whole frames fill the buffer.
 * No receive may be pending, and the caller has checked inbox_next_size against its limit. */
size_t inbox_make_room(struct inbox *inbox, struct env *env);
void inbox_free(struct inbox *inbox);
