#include "base/status.h"

const char *status_text(enum status status) {
    switch (status) {
    case STATUS_OK: return "ok";
    case STATUS_CANCELLED: return "cancelled";
    case STATUS_TIMED_OUT: return "timed out";
    case STATUS_CLOSED: return "ended early";
    case STATUS_RESET: return "connection reset";
    case STATUS_REFUSED: return "connection refused";
    case STATUS_UNREACHABLE: return "unknown or unreachable address";
    case STATUS_NOT_FOUND: return "no such file or directory";
    case STATUS_EXISTS: return "already exists";
    case STATUS_NOT_EMPTY: return "directory not empty";
    case STATUS_IN_USE: return "in use by another process";
    case STATUS_DENIED: return "permission denied";
    case STATUS_NO_SPACE: return "no space left on the device";
    case STATUS_TOO_MANY_FILES: return "too many open files";
    case STATUS_IO_ERROR: return "input/output error";
    case STATUS_MALFORMED: return "malformed";
    case STATUS_TOO_LARGE: return "too large";
    case STATUS_UNSUPPORTED: return "not supported";
    }
    return "unknown status";
}
