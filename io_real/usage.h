/* usage.h: times the event loop, and answers io->usage. */
#pragma once

#include "base/io.h"
#include "base/io_usage.h"

struct loop_usage {
    int64_t created_ns, turn_began_ns, idle_ns;
    struct histogram turns;
    int64_t longest_ns;
    int64_t window, longest_in_window_ns[2]; /* This one, and the one before. */
};

/* The loop has ended a turn at `ended_ns`, looked at its sockets, and now begins the next. */
void usage_next_turn(struct loop_usage *usage, int64_t ended_ns, bool has_waited);
void usage_read(struct io *io, struct io_usage *usage);
