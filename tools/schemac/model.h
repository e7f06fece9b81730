/* model.h: what the schema files say, checked and ready to be written out as C.
 *
 * schemac turns the files in core/protocol/schemas/ into structs and descriptor tables for
 * core/protocol/codec.c. docs/protocol.md describes the format. The model is one fixed-size block,
 * so nothing in it is freed on its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum {
    NAME_SIZE_MAX = 96,
    FILES_MAX = 256,
    MESSAGES_MAX = 512,
    STRUCTURES_MAX = 1024,
    FIELDS_MAX = 40, /* Below 128, so that a count of tags is one byte on the wire. */
    NESTING_MAX = 8, /* Also bounds the codec's recursion. */
    TAG_MAX = 127,
    VERSION_MAX = 126,
    VERSION_NEVER = 127,
    NO_TAG = -1,
    NO_ID = -1,
};

struct versions {
    int min;
    int max;
};

/* A type that is built into the format. */
struct primitive {
    const char *name;
    const char *c_type;
    const char *array_type; /* NULL where the codec has no array of it. */
    const char *field_type;
    bool can_be_null;
    int64_t min; /* Both are 0 unless it is an integer. */
    int64_t max;
};

struct member {
    char name[NAME_SIZE_MAX];
    const struct primitive *primitive; /* Exactly one of these two is set. */
    struct structure *structure;
    bool is_array;
    bool never_compact;
    struct versions versions;
    int nullable_from;
    int tag;
    char default_value[NAME_SIZE_MAX]; /* A C initializer, or empty for zero. */
};

struct structure {
    char name[NAME_SIZE_MAX];
    const struct message *message;
    struct versions versions;
    bool is_complete;
    bool is_in_array;
    bool is_nullable;
    struct member members[FIELDS_MAX];
    size_t member_count;
};

enum message_kind {
    KIND_REQUEST,
    KIND_RESPONSE,
    KIND_METADATA_RECORD,
    KIND_CONTROL_RECORD,
    KIND_PLAIN,
};

struct message {
    enum message_kind kind;
    const struct file *file;
    const struct structure *root;
    int id; /* The API key or the record type. */
    struct versions versions;
    int flexible_from;
};

struct file {
    char name[NAME_SIZE_MAX];     /* Without folder or suffix. */
    char api_name[NAME_SIZE_MAX]; /* Empty unless the file describes an API. */
    const struct message *request;
    const struct message *response;
    /* Its part of model.completed. */
    size_t first_structure;
    size_t structure_count;
};

struct model {
    struct file files[FILES_MAX];
    size_t file_count;
    struct message messages[MESSAGES_MAX];
    size_t message_count;
    struct structure structures[STRUCTURES_MAX];
    size_t structure_count;
    /* Every structure after those that it contains, which is the order C needs. */
    const struct structure *completed[STRUCTURES_MAX];
    size_t completed_count;
};

/* Adds one schema file. On a mistake, prints "path:line: cause" and ends the program. */
void model_read_file(struct model *model, const char *path);

/* The header and the source of one schema file. */
void emit_header(FILE *out, const struct model *model, const struct file *file);
void emit_source(FILE *out, const struct model *model, const struct file *file);

/* What spans all files: api_key.h, all.h and all.c. */
void emit_api_keys(FILE *out, const struct model *model);
void emit_index_header(FILE *out, const struct model *model);
void emit_index_source(FILE *out, const struct model *model);
