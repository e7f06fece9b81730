#include "net/inbox.h"

#include "protocol/frame.h"

enum {
    ROOM_MIN = 1 * KIB,
    /* Beyond what is believed, memory follows the bytes that really arrive. */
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

int inbox_next_key(const struct inbox *inbox) {
    if (inbox->end - inbox->start < FRAME_PREFIX_SIZE + sizeof(int16_t)) return -1;
    return load_u16(inbox->buffer->data + inbox->start + FRAME_PREFIX_SIZE);
}

struct buffer *inbox_take(struct inbox *inbox, struct bytes frame) {
    inbox->start += FRAME_PREFIX_SIZE + frame.size;
    return buffer_ref(inbox->buffer);
}

void inbox_move(struct inbox *inbox, struct env *env, size_t capacity) {
    struct buffer *old = inbox->buffer;
    size_t held = inbox->end - inbox->start;
    bool reusable = old != NULL && old->references == 1 && old->capacity == capacity;
    inbox->buffer = reusable ? buffer_ref(old) : buffer_create(env, capacity);
    if (old != NULL) memmove(inbox->buffer->data, old->data + inbox->start, held);
    buffer_unref(old);
    inbox->start = 0;
    inbox->end = held;
}

size_t inbox_plan(const struct inbox *inbox, bool believes) {
    size_t capacity = inbox_capacity(inbox), held = inbox->end - inbox->start;
    uint32_t size;
    if (!inbox_next_size(inbox, &size)) {
        /* An idle connection must not keep a large buffer alive. */
        bool will_do = capacity == INBOX_SHARED_SIZE && capacity - inbox->end >= ROOM_MIN;
        return will_do ? 0 : INBOX_SHARED_SIZE;
    }
    if (FRAME_PREFIX_SIZE + (size_t)size <= capacity - inbox->start) return 0;
    if (!believes && inbox->start > 0) return INBOX_SHARED_SIZE;
    if (inbox->end < capacity && (!believes || capacity >= INBOX_BELIEVED_SIZE)) return 0;
    /* The extra room lets the next frame's size arrive with the end of this one. */
    size_t wanted = MAX(FRAME_PREFIX_SIZE + (size_t)size + ROOM_MIN, INBOX_SHARED_SIZE);
    size_t allowed = MAX(believes ? INBOX_BELIEVED_SIZE : 0, GROWTH_FACTOR * held);
    return MIN(wanted, allowed);
}

void inbox_free(struct inbox *inbox) {
    buffer_unref(inbox->buffer);
    *inbox = (struct inbox){0};
}
