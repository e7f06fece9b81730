/* codec.h: turns bytes into message structs and back, guided by the tables that schemac generates
 * from schemas/. docs/protocol.md describes the schema files and the generated code.
 *
 * One struct serves all versions of a message. Decoding leaves the fields that a version lacks at
 * their defaults; encoding leaves them out. Start a message from X_default(), since many defaults
 * are -1 and a tagged field is sent whenever it differs from its default.
 *
 * A decoded message owns nothing: strings, bytes and records are views into the input, and arrays
 * live in the arena. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/bytes.h"
#include "base/reader.h"
#include "base/status.h"
#include "base/uuid.h"
#include "base/writer.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* Kafka's limit in both encodings. A longer string is refused when decoding. It is cut when
     * encoding, because an error message may quote a string that was already this long. */
    MESSAGE_STRING_SIZE_MAX = INT16_MAX,
    /* What the arrays of one message may take from the arena. An element can be tens of times
     * larger as a struct than on the wire, so the size of the frame is no useful bound. */
    MESSAGE_DECODED_SIZE_MAX = 32 << 20,
};

/* An array is sent as null if `is_null` is set, it is empty, and the version allows null. */
struct int8_array {
    ARRAY_FIELDS(int8_t);
    bool is_null;
};

struct int32_array {
    ARRAY_FIELDS(int32_t);
    bool is_null;
};

struct int64_array {
    ARRAY_FIELDS(int64_t);
    bool is_null;
};

struct uuid_array {
    ARRAY_FIELDS(struct uuid);
    bool is_null;
};

struct bytes_array {
    ARRAY_FIELDS(struct bytes);
    bool is_null;
};

/* Record batches. Decoding sets `bytes`. Encoding splices `range` into the writer if it is set, and
 * otherwise copies `bytes`. It never sends null, which some clients cannot read. */
struct records {
    struct bytes bytes;
    struct file_range *range;
};

enum field_type {
    FIELD_BOOL,
    FIELD_INT8,
    FIELD_INT16, /* Signed or not. */
    FIELD_INT32,
    FIELD_INT64,
    FIELD_UUID,
    FIELD_STRING,
    FIELD_BYTES,
    FIELD_RECORDS,
    FIELD_STRUCT,
};

/* Each `_from` is the first version for which it holds, or INT8_MAX if it never does. */
struct field {
    const char *name;
    const struct schema *schema; /* For FIELD_STRUCT. */
    enum field_type type;        /* Of the elements, in an array. */
    uint16_t offset;
    bool is_array;
    uint8_t tag;
    int16_t version_min;
    int16_t version_max;
    int16_t nullable_from;
    int16_t compact_from;
};

/* Describes one struct: a whole message, or a part of one. */
struct schema {
    const char *name;
    size_t size;
    const void *defaults;
    const struct field *fields; /* As on the wire: the untagged ones, then the rest by tag. */
    uint16_t field_count;
    uint16_t untagged_count;
    int16_t version_min;
    int16_t version_max;
    int16_t flexible_from;
    int16_t type_id; /* Of a metadata or control record; otherwise -1. */
};

struct api_schema {
    int16_t key;
    const char *name;
    int16_t version_min;
    int16_t version_max;
    int16_t flexible_from;
    const struct schema *request;
    const struct schema *response;
};

static inline bool schema_has_version(const struct schema *schema, int64_t version) {
    return version >= schema->version_min && version <= schema->version_max;
}

static inline bool field_has_version(const struct field *field, int16_t version) {
    return version >= field->version_min && version <= field->version_max;
}

/* Such a struct begins with `bool is_present`, and is null without it. */
static inline bool field_is_nullable_struct(const struct field *field, int16_t version) {
    return field->type == FIELD_STRUCT && !field->is_array && version >= field->nullable_from;
}

/* The size in memory of the field's value, or of one element if it is an array. */
size_t field_value_size(const struct field *field);

/* Reads one message into `out`, the struct that `schema` describes, and leaves `reader` after it:
 * whether bytes may follow is the caller's decision. Any bytes and any version are safe. Unknown
 * tags are skipped. On failure `out` is safe to walk but means nothing. `arena` may be NULL if the
 * message has no arrays. */
enum status message_decode(const struct schema *schema, int16_t version, struct reader *reader,
                           struct arena *arena, void *out);

/* Appends `message` in `version`, which the schema must have. A null value in a field that cannot
 * be null is sent as empty. */
void message_encode(const struct schema *schema, int16_t version, const void *message,
                    struct writer *writer);

/* Behind each generated X_add(): appends an element with its defaults to a `struct X_array`. The
 * array may move, so the pointer is good until the next append to it. */
void *message_array_add(struct arena *arena, void *array, const struct schema *element);
