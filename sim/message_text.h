/* message_text.h: any decoded message as one line of text, from its schema alone.
 *
 *     acks=-1 topic_data=[{name="orders" partition_data=[orders-1{records=(1 batch, ...)}]}]
 *
 * Fields that have their default are left out. */
#pragma once

#include "protocol/codec.h"

struct message_style {
    /* NULL for an id that is no topic's. */
    const char *(*topic_name)(void *context, struct uuid id);
    void *context;
    const char *partition; /* Such as "orders-1", to leave the others out. Or NULL. */
};

/* Appends printable ASCII. False if the style names a partition that the message does not. */
bool message_write_text(struct writer *writer, const struct schema *schema, int16_t version,
                        const void *message, const struct message_style *style);

/* Whether an error code at any depth of the message is `code`, which is not 0. */
bool message_has_error(const struct schema *schema, const void *message, int16_t code);
