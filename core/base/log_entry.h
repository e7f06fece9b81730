/* log_entry.h: one line of the log, in the backend's format: a message, and then named fields.
 *
 *     text    Request api="Fetch" version=17
 *     JSON    "message":"Request","api":"Fetch","version":17
 *
 * Any bytes are safe. Control characters become \n or \u001b and bytes that are not UTF-8 become
 * \xff, so that a name from a client cannot forge a line or a field, or steer a terminal. A text
 * that is too long is cut between two characters, and a field for which no room is left is dropped.
 */
#pragma once

#include "base/env.h"

enum { LOG_FIELD_SIZE_MAX = 400 }; /* Of one value, once it is escaped. */

/* Private. */
struct log_entry {
    struct env *env;
    size_t size;
    char text[IO_LOG_LINE_MAX];
};

void log_entry_begin(struct log_entry *entry, struct env *env, const char *message);
/* A name is made of letters and underscores. */
void log_entry_text(struct log_entry *entry, const char *name, struct bytes value);
void log_entry_number(struct log_entry *entry, const char *name, int64_t value);
/* Writes it, whatever the log's level is. */
void log_entry_end(struct log_entry *entry, enum log_level level);
