/* transmit.h: turns the parts of a send into as few system calls and packets as it can. Any thread
 * may call it; it never waits for the socket, but may wait for the disk. */
#pragma once

#include "base/io.h"

struct transmission {
    size_t size;        /* Sent. */
    bool blocked;       /* The socket's buffer is full. */
    enum status status; /* Of the failure that ended it, if one did. */
};

/* Small file ranges are gathered in the stage, which may be empty. */
struct transmission transmit(int socket, const struct io_part *parts, size_t count, uint8_t *stage,
                             size_t stage_size);
