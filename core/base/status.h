/* status.h: how an operation inside the node ended. What a client is told is a kafka_error. */
#pragma once

enum status {
    STATUS_OK,
    STATUS_CANCELLED,
    STATUS_TIMED_OUT,
    STATUS_CLOSED, /* The peer closed the connection, or a file ended early. */
    STATUS_RESET,
    STATUS_REFUSED,
    STATUS_UNREACHABLE, /* No route, or a name that does not resolve. */
    STATUS_NOT_FOUND,
    STATUS_EXISTS,
    STATUS_NOT_EMPTY,
    STATUS_IN_USE, /* A lock or an address that another process holds. */
    STATUS_DENIED,
    STATUS_NO_SPACE,
    STATUS_TOO_MANY_FILES,
    STATUS_IO_ERROR,
    STATUS_MALFORMED,
    STATUS_TOO_LARGE,
    STATUS_UNSUPPORTED,
};

/* A few lower-case words, for the end of a log line. */
const char *status_text(enum status status);
