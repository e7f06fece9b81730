#include "net/inbox.h"

#include "protocol/frame.h"

enum {
    SHARED_SIZE = 8 * KIB,
    ROOM_MIN = 1 * KIB,
    /* A frame is believed this far. Beyond it, memory follows the bytes that really arrive. */
    BELIEVED_SIZE = 2 * MIB,
    GROWTH_FACTOR = 4,
};

bool inbox_next_size(const struct inbox *inbox, uint32_t *size) {
    if (inbox->buffer == NULL || inbox->end - inbox->start < FRAME_PREFIX_SIZE) return false;
    *size = load_u32(inbox->buffer->data + inbox->start);
    return true;
}

bool inbox_peek(const struct inbox *inbox, struct bytes *frame) {
    uint32_t size;
    if (!inbox_next_size(inbox, &size) || inbox->end - inbox->start - FRAME_PREFIX_SIZE < size)
        return false;
    *frame = bytes_make(inbox->buffer->data + inbox->start + FRAME_PREFIX_SIZE, size);
    return true;
}

struct buffer *inbox_take(struct inbox *inbox, struct bytes frame) {
    inbox->start += FRAME_PREFIX_SIZE + frame.size;
    return buffer_ref(inbox->buffer);
}

static void inbox_move(struct inbox *inbox, struct env *env, size_t capacity) {
    struct buffer *old = inbox->buffer;
    size_t held = inbox->end - inbox->start;
    bool reusable = old != NULL && old->references == 1 && old->capacity == capacity;
    inbox->buffer = reusable ? buffer_ref(old) : buffer_create(env, capacity);
    if (old != NULL) memmove(inbox->buffer->data, old->data + inbox->start, held);
    buffer_unref(old);
    inbox->start = 0;
    inbox->end = held;
}

size_t inbox_make_room(struct inbox *inbox, struct env *env) {
    size_t capacity = inbox->buffer != NULL ? inbox->buffer->capacity : 0;
    size_t held = inbox->end - inbox->start;
    uint32_t size;
    if (!inbox_next_size(inbox, &size)) {
        /* An idle connection must not keep a large buffer alive. */
        if (capacity != SHARED_SIZE || capacity - inbox->end < ROOM_MIN)
            inbox_move(inbox, env, SHARED_SIZE);
    } else if (FRAME_PREFIX_SIZE + (size_t)size > capacity - inbox->start) {
        /* The extra room lets the next frame's size arrive with the end of this one. */
        size_t wanted = MAX(FRAME_PREFIX_SIZE + (size_t)size + ROOM_MIN, SHARED_SIZE);
        size_t allowed = MAX(BELIEVED_SIZE, GROWTH_FACTOR * held);
        if (inbox->end == capacity || capacity < BELIEVED_SIZE)
            inbox_move(inbox, env, MIN(wanted, allowed));
    }
    return inbox->buffer->capacity - inbox->end;
}

void inbox_free(struct inbox *inbox) {
    buffer_unref(inbox->buffer);
    *inbox = (struct inbox){0};
}
