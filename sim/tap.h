/* tap.h: listens to every simulated connection, and decodes the requests and responses in it. A
 * message counts when its last byte is received, so one that is lost on the way is never seen. */
#pragma once

#include "base/map.h"
#include "io_sim/world.h"
#include "sim/message_text.h"

/* Zeroed memory, but for the map's env and the style, is a fresh one. */
struct tap {
    struct map conversations; /* By the connection's number. */
    struct message_style style;
};

/* Gives the bytes that one end has received, and calls `heard` for each message that they complete
 * and that the style wants. */
void tap_receive(struct tap *tap, const struct connection_view *connection, struct bytes data,
                 void (*heard)(void *context, struct bytes text), void *context);
void tap_free(struct tap *tap);
