/* printer.h: lines of named values, for people or as JSON.
 *
 *     record offset=7 key="a" value=0xff00 ids=[1 2]
 *     {"type":"record","offset":7,"key":"a","value":{"hex":"ff00"},"ids":[1,2]}
 *
 * A name is a literal, or NULL inside a list. No bytes can break a line or reach a terminal raw. */
#pragma once

#include "protocol/codec.h"

struct printer {
    struct writer line; /* The owner sets its env, and frees it. */
    bool is_json;
    /* Gets each line with its newline. After false, `has_failed` tells long loops to end. */
    bool (*emit)(void *context, struct bytes line);
    void *context;
    bool has_failed;

    bool needs_separator; /* Private. */
};

void print_begin(struct printer *printer, const char *type);
void print_end(struct printer *printer);

void print_number(struct printer *printer, const char *name, int64_t value);
void print_flag(struct printer *printer, const char *name, bool value);
/* As null, as text if it is UTF-8, or in hexadecimal. */
void print_bytes(struct printer *printer, const char *name, struct bytes value);

static inline void print_string(struct printer *printer, const char *name, const char *value) {
    print_bytes(printer, name, bytes_of_string(value));
}

/* `bracket` is { or [, and then } or ]. */
void print_open(struct printer *printer, const char *name, char bracket);
void print_close(struct printer *printer, char bracket);

/* Every field of a decoded message. */
void print_fields(struct printer *printer, const char *name, const struct schema *schema,
                  const void *message);
