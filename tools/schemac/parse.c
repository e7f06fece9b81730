/* parse.c: builds the model by recursive descent over indented lines. Each function starts on its
 * first line and ends on the line after its last. */
#include "line.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct primitive primitives[] = {
    {"bool", "bool", NULL, "FIELD_BOOL", false, 0, 0},
    {"int8", "int8_t", "int8_array", "FIELD_INT8", false, INT8_MIN, INT8_MAX},
    {"int16", "int16_t", NULL, "FIELD_INT16", false, INT16_MIN, INT16_MAX},
    {"uint16", "uint16_t", NULL, "FIELD_INT16", false, 0, UINT16_MAX},
    {"int32", "int32_t", "int32_array", "FIELD_INT32", false, INT32_MIN, INT32_MAX},
    {"int64", "int64_t", "int64_array", "FIELD_INT64", false, INT64_MIN, INT64_MAX},
    {"float64", "uint64_t", NULL, "FIELD_INT64", false, 0, 0}, /* Its bits. */
    {"uuid", "struct uuid", "uuid_array", "FIELD_UUID", false, 0, 0},
    {"string", "struct bytes", "bytes_array", "FIELD_STRING", true, 0, 0},
    {"bytes", "struct bytes", NULL, "FIELD_BYTES", true, 0, 0},
    {"records", "struct records", NULL, "FIELD_RECORDS", true, 0, 0},
};

static const struct versions any_version = {0, VERSION_MAX};

struct parser {
    struct model *model;
    struct file *file;
    struct line line;
};

static bool equal(const char *left, const char *right) {
    return strcmp(left, right) == 0;
}

static const struct primitive *find_primitive(const char *name) {
    for (size_t i = 0; i < sizeof primitives / sizeof primitives[0]; i++) {
        if (equal(primitives[i].name, name)) return &primitives[i];
    }
    return NULL;
}

static struct structure *find_structure(struct model *model, const char *name) {
    for (size_t i = 0; i < model->structure_count; i++) {
        if (equal(model->structures[i].name, name)) return &model->structures[i];
    }
    return NULL;
}

static struct structure *add_structure(struct parser *parser, const struct message *message,
                                       const char *name) {
    struct model *model = parser->model;
    if (find_structure(model, name) != NULL)
        line_fail(&parser->line, "struct %s is already defined", name);
    if (model->structure_count == STRUCTURES_MAX)
        line_fail(&parser->line, "more than %d structs", STRUCTURES_MAX);
    struct structure *structure = &model->structures[model->structure_count++];
    snprintf(structure->name, sizeof structure->name, "%s", name);
    structure->message = message;
    return structure;
}

/* "N+", as the first version from which something holds. */
static int parse_from(const struct line *line, const char *text, struct versions within) {
    struct versions versions = line_parse_versions(line, text, within);
    if (strchr(text, '+') == NULL) line_fail(line, "'%s' must be open, as in 3+", text);
    return versions.min;
}

/* Returns the struct that this member is the first to name, whose fields must follow. */
static struct structure *parse_type(struct parser *parser, const struct message *message,
                                    struct member *member) {
    struct line *line = &parser->line;
    const char *type = line_take_word(line, 1, "type");
    member->is_array = strncmp(type, "[]", 2) == 0;
    if (member->is_array) type += 2;

    member->primitive = find_primitive(type);
    if (member->primitive != NULL) {
        if (member->is_array && member->primitive->array_type == NULL)
            line_fail(line, "there are no arrays of %s", type);
        return NULL;
    }

    char name[NAME_SIZE_MAX];
    line_parse_name(line, message->root->name, type, name);
    struct structure *structure = find_structure(parser->model, name);
    bool is_new = structure == NULL || structure->message != message;
    if (is_new) structure = add_structure(parser, message, name);
    if (!is_new && !structure->is_complete) line_fail(line, "'%s' contains itself", type);
    if (member->is_array) structure->is_in_array = true;
    member->structure = structure;
    return is_new ? structure : NULL;
}

static void parse_nullable(struct line *line, struct member *member) {
    const char *text = line_take_option(line, "nullable");
    member->nullable_from = VERSION_NEVER;
    if (text == NULL) return;
    if (!member->is_array && member->primitive != NULL && !member->primitive->can_be_null)
        line_fail(line, "only strings, bytes, records, arrays and structs can be null");
    if (!member->is_array && member->structure != NULL) member->structure->is_nullable = true;
    member->nullable_from = text[0] == '\0' ? 0 : parse_from(line, text, member->versions);
}

static bool holds_records(const struct member *member) {
    const struct structure *structure = member->structure;
    if (structure == NULL) return member->primitive == find_primitive("records");
    for (size_t i = 0; i < structure->member_count; i++) {
        if (holds_records(&structure->members[i])) return true;
    }
    return false;
}

static void parse_tag(struct line *line, const struct structure *owner, struct member *member) {
    const char *text = line_take_option(line, "tag");
    member->tag = NO_TAG;
    if (text == NULL) return;
    member->tag = (int)line_parse_integer(line, text, 0, TAG_MAX);
    if (member->versions.min < owner->message->flexible_from)
        line_fail(line, "version %d is not flexible, so it has no tags", member->versions.min);
    for (size_t i = 0; i < owner->member_count; i++) {
        if (owner->members[i].tag == member->tag)
            line_fail(line, "tag %d already belongs to %s", member->tag, owner->members[i].name);
    }
}

static void parse_integer_default(const struct line *line, const char *text,
                                  struct member *member) {
    const struct primitive *type = member->primitive;
    int64_t value = type->min;
    if (equal(text, "max"))
        value = type->max;
    else if (!equal(text, "min"))
        value = line_parse_integer(line, text, type->min, type->max);
    /* C has no literal for the smallest int64. */
    if (value == INT64_MIN)
        snprintf(member->default_value, sizeof member->default_value, "INT64_MIN");
    else
        snprintf(member->default_value, sizeof member->default_value, "%" PRId64, value);
}

static void parse_default(struct line *line, struct member *member) {
    const char *text = line_take_option(line, "default");
    if (text == NULL) return;
    if (member->is_array) {
        if (!equal(text, "null") || member->nullable_from > member->versions.min)
            line_fail(line, "an array's only default is null, and it must always be nullable");
        snprintf(member->default_value, sizeof member->default_value, "{.is_null = true}");
    } else if (member->primitive == find_primitive("bool")) {
        if (!equal(text, "true")) line_fail(line, "a bool's only default is true");
        snprintf(member->default_value, sizeof member->default_value, "true");
    } else if (member->primitive != NULL && member->primitive->max > 0) {
        parse_integer_default(line, text, member);
    } else {
        line_fail(line, "only integers, bools and arrays take a default");
    }
}

static void parse_options(struct line *line, const struct structure *owner, struct member *member) {
    struct versions within = owner->versions;
    const char *versions = line_take_versions(line);
    member->versions = versions == NULL ? within : line_parse_versions(line, versions, within);
    const struct structure *type = member->structure;
    if (type != NULL && type->is_complete &&
        (member->versions.min < type->versions.min || member->versions.max > type->versions.max))
        line_fail(line, "struct %s has only versions %d-%d", type->name, type->versions.min,
                  type->versions.max);
    parse_nullable(line, member);
    parse_tag(line, owner, member);
    parse_default(line, member);
    if (member->primitive == find_primitive("string") && !member->is_array)
        member->never_compact = line_take_option(line, "never_compact") != NULL;
    line_finish(line);
}

static void parse_members(struct parser *parser, struct structure *structure, int depth);

static void parse_member(struct parser *parser, struct structure *owner) {
    struct line *line = &parser->line;
    if (owner->member_count == FIELDS_MAX) line_fail(line, "more than %d fields", FIELDS_MAX);
    struct member *member = &owner->members[owner->member_count];
    line_parse_name(line, NULL, line_take_word(line, 0, "name"), member->name);
    for (size_t i = 0; i < owner->member_count; i++) {
        if (equal(owner->members[i].name, member->name))
            line_fail(line, "there is already a field %s", member->name);
    }
    struct structure *nested = parse_type(parser, owner->message, member);
    parse_options(line, owner, member);
    owner->member_count++;

    int depth = line->depth;
    struct line place = {.path = line->path, .number = line->number};
    line_next(line);
    if (nested != NULL) {
        if (line->depth <= depth)
            line_fail(&place, "unknown type '%s': if it is a struct, indent its fields below it",
                      nested->name + strlen(owner->message->root->name) + 1);
        nested->versions = member->versions;
        parse_members(parser, nested, depth + 1);
    }
    if (member->tag != NO_TAG && holds_records(member))
        line_fail(&place, "a tagged field cannot hold records");
}

static void parse_members(struct parser *parser, struct structure *structure, int depth) {
    struct line *line = &parser->line;
    if (depth > NESTING_MAX) line_fail(line, "nested more than %d deep", NESTING_MAX);
    while (line->depth == depth) parse_member(parser, structure);
    if (line->depth > depth) line_fail(line, "indented, but not below a new struct");
    structure->is_complete = true;
    parser->model->completed[parser->model->completed_count++] = structure;
    parser->file->structure_count++;
}

/* The options that every kind of message has. `id_key` is NULL if it has no id. */
static struct message parse_heading(struct parser *parser, enum message_kind kind,
                                    const char *id_key) {
    struct line *line = &parser->line;
    struct message message = {.kind = kind, .file = parser->file, .id = NO_ID};
    if (id_key != NULL) {
        message.id = (int)line_parse_integer(line, line_take_required(line, id_key), 0, INT16_MAX);
        for (size_t i = 0; i < parser->model->message_count; i++) {
            const struct message *other = &parser->model->messages[i];
            if (other->kind == kind && other->id == message.id)
                line_fail(line, "%s %d already belongs to %s", id_key, other->id,
                          other->root->name);
        }
    }
    const char *versions = line_take_required(line, "versions");
    message.versions = line_parse_versions(line, versions, any_version);
    if (strchr(versions, '+') != NULL) line_fail(line, "versions= needs a last version");
    const char *flexible = line_take_option(line, "flexible");
    message.flexible_from =
        flexible == NULL ? VERSION_NEVER : parse_from(line, flexible, any_version);
    line_finish(line);
    return message;
}

static const struct message *parse_body(struct parser *parser, struct message heading,
                                        const char *name) {
    struct model *model = parser->model;
    if (model->message_count == MESSAGES_MAX)
        line_fail(&parser->line, "more than %d messages", MESSAGES_MAX);
    struct message *message = &model->messages[model->message_count++];
    struct structure *root = add_structure(parser, message, name);
    *message = heading;
    message->root = root;
    root->versions = message->versions;
    line_next(&parser->line);
    parse_members(parser, root, 1);
    return message;
}

static const struct message *parse_direction(struct parser *parser, struct message heading,
                                             const char *direction) {
    struct line *line = &parser->line;
    if (line->word_count != 1 || line->depth != 0 || !equal(line->words[0], direction))
        line_fail(line, "expected '%s'", direction);
    char name[NAME_SIZE_MAX];
    line_parse_name(line, parser->file->api_name, direction, name);
    return parse_body(parser, heading, name);
}

static void parse_api(struct parser *parser) {
    struct line *line = &parser->line;
    struct file *file = parser->file;
    if (file->request != NULL) line_fail(line, "a file describes at most one API");
    line_parse_name(line, NULL, line_take_word(line, 1, "name"), file->api_name);
    struct message heading = parse_heading(parser, KIND_REQUEST, "key");
    line_next(line);
    file->request = parse_direction(parser, heading, "request");
    heading.kind = KIND_RESPONSE;
    file->response = parse_direction(parser, heading, "response");
}

static void parse_message(struct parser *parser, enum message_kind kind, const char *id_key) {
    char name[NAME_SIZE_MAX];
    line_parse_name(&parser->line, NULL, line_take_word(&parser->line, 1, "name"), name);
    parse_body(parser, parse_heading(parser, kind, id_key), name);
}

static void parse_definition(struct parser *parser) {
    struct line *line = &parser->line;
    if (line->depth != 0) line_fail(line, "a field outside any message");
    const char *keyword = line_take_word(line, 0, "keyword");
    if (equal(keyword, "api"))
        parse_api(parser);
    else if (equal(keyword, "metadata_record"))
        parse_message(parser, KIND_METADATA_RECORD, "type");
    else if (equal(keyword, "control_record"))
        parse_message(parser, KIND_CONTROL_RECORD, "type");
    else if (equal(keyword, "message"))
        parse_message(parser, KIND_PLAIN, NULL);
    else
        line_fail(line, "'%s' is not api, metadata_record, control_record or message", keyword);
}

static struct file *add_file(struct model *model, const struct line *line) {
    if (model->file_count == FILES_MAX) line_fail(line, "more than %d files", FILES_MAX);
    const char *slash = strrchr(line->path, '/');
    const char *base = slash == NULL ? line->path : slash + 1;
    char stem[LINE_SIZE_MAX];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(base, "."), base);
    if (equal(stem, "all") || equal(stem, "api_key"))
        line_fail(line, "the generator writes its own %s.h: rename this file", stem);

    struct file *file = &model->files[model->file_count++];
    line_parse_name(line, NULL, stem, file->name);
    file->first_structure = model->completed_count;
    return file;
}

void model_read_file(struct model *model, const char *path) {
    struct parser parser = {.model = model, .line = {.path = path}};
    parser.file = add_file(model, &parser.line);
    parser.line.stream = fopen(path, "r");
    if (parser.line.stream == NULL) line_fail(&parser.line, "cannot open: %s", strerror(errno));
    line_next(&parser.line);
    if (parser.line.word_count == 0) line_fail(&parser.line, "the file defines nothing");
    while (parser.line.word_count > 0) parse_definition(&parser);
    fclose(parser.line.stream);
}
