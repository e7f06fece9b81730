#include "sim/source.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "config/describe.h"
#include "config/properties.h"
#include "sim/heap.h"
#include "sim/repro.h"
#include "sim/words.h"

bool complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("klamm-sim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

static bool complain_of(const char *file, const struct scenario_error *error) {
    return error->line > 0 ? complain("%s:%d: %s", file, error->line, error->text)
                           : complain("%s: %s", file, error->text);
}

/* Reads as much as fits. */
static bool file_read(const char *path, uint8_t *data, size_t capacity, size_t *size) {
    FILE *file = fopen(path, "r");
    if (file == NULL) return complain("cannot read %s: %s", path, strerror(errno));
    *size = fread(data, 1, capacity, file);
    bool whole = !ferror(file) || complain("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return whole;
}

static bool source_read(struct source *source) {
    struct stat status;
    if (stat(source->name, &status) == 0 && !S_ISDIR(status.st_mode))
        return file_read(source->name, source->text, sizeof source->text, &source->size);
    for (const struct builtin_scenario *builtin = builtin_scenarios; builtin->name; builtin++) {
        if (strcmp(builtin->name, source->name) != 0) continue;
        source->size = MIN(builtin->size, sizeof source->text);
        memcpy(source->text, builtin->text, source->size);
        return true;
    }
    return complain("%s is neither a file nor a built-in scenario; --help lists those",
                    source->name);
}

/* The file's own name, with anything that a name may not hold replaced. */
static struct name name_of_path(const char *path) {
    const char *slash = strrchr(path, '/');
    struct name name;
    snprintf(name.text, sizeof name.text, "%s", slash != NULL ? slash + 1 : path);
    for (char *at = name.text; *at != '\0'; at++)
        if (!is_name_character((uint8_t)*at) || (*at == '.' && at == name.text)) *at = '_';
    return name;
}

static bool source_parse(struct source *source, struct scenario_error *error) {
    struct scenario *scenario = &source->scenario;
    bool is_good = scenario_read(bytes_make(source->text, source->size), scenario, error);
    if (scenario->name.text[0] == '\0') scenario->name = name_of_path(source->name);
    return is_good;
}

/* What does not fit makes the text too long for a scenario. */
static void source_append(struct source *source, const char *line) {
    size_t room = sizeof source->text - source->size;
    int size = snprintf((char *)source->text + source->size, room, "\n%s", line);
    source->size += MIN((size_t)size, room);
}

bool source_add_line(struct source *source, const char *origin, const char *format, ...) {
    char line[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    source_append(source, line);
    struct scenario_error error;
    return (source_parse(source, &error) && scenario_check_settings(&source->scenario, &error)) ||
           complain("%s: %s", origin, error.text);
}

/* A server.properties becomes `set` lines, so that a repro needs no other file. */

struct importer {
    struct source *source;
    struct path path;
    struct arena arena;
    struct properties given, identity;
    struct config *defaults;
    struct config_entries known;
    int first_line;                   /* Of those that are added. */
    BOUNDED(int, SETTINGS_MAX) lines; /* Where each of them came from. */
    struct writer unused;
};

static void source_comment_out(struct source *source, int line) {
    struct bytes rest = source->scenario.text;
    while (--line > 0) text_next_line(&rest);
    source->text[rest.data - source->text] = '#';
}

/* Where a node is and whom it trusts are the simulator's to say. */
static bool importer_wants(const struct importer *importer, const char *key) {
    static const char *const words[] = {
        "broker.id",      "broker.rack", "log.dir",   "listener",    "controller.quorum.bootstrap",
        "ssl.",           "sasl.",       "security.", "authorizer.", "super.users",
        "allow.everyone", "principal."};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(key, words[i]) != NULL) return false;
    FOR_EACH (entry, importer->known)
        if (bytes_equal_string(entry->name, key))
            return properties_find(&importer->identity, key) == NULL;
    return false;
}

/* A `set` line with one value wins over the file, and one that leaves a choice gives way to it. */
static bool importer_make_room(struct importer *importer, const char *key) {
    const struct scenario *scenario = &importer->source->scenario;
    for (size_t i = 0; i < scenario->settings.count; i++) {
        const struct setting *setting = &scenario->settings.items[i];
        if (setting->topic != EVERY_NODE || !bytes_equal_string(setting->key, key)) continue;
        if (setting->choice_count == 1) return false;
        source_comment_out(importer->source, setting->line);
    }
    return true;
}

static bool importer_add(struct importer *importer, const struct property *property) {
    char line[LOG_LINE_MAX];
    size_t size = (size_t)snprintf(line, sizeof line, "set %s=", property->key);
    bool is_plain = strstr(property->value, "..") == NULL;
    for (const char *at = property->value; *at != '\0' && size < sizeof line - 1; at++) {
        bool is_padding = *at == ' ' && (line[size - 1] == ',' || strchr(", ", at[1]) != NULL);
        if (is_padding) continue;
        is_plain &= is_name_character((uint8_t)*at) || *at == ',';
        line[size++] = *at;
    }
    line[size] = '\0';
    if (!is_plain)
        return complain("%s:%d: a scenario cannot hold this value of %s: it takes letters, digits, "
                        "dots, commas, _ and -, without quotes",
                        importer->path.text, property->line, property->key);
    if (importer->lines.count == SETTINGS_MAX)
        return complain("%s: a scenario has at most %d settings", importer->path.text,
                        SETTINGS_MAX);
    importer->lines.items[importer->lines.count++] = property->line;
    source_append(importer->source, line);
    return true;
}

static bool importer_read(struct importer *importer) {
    const struct scenario *scenario = &importer->source->scenario;
    struct scenario *bare =
        memcpy(ARENA_NEW(&importer->arena, struct scenario), scenario, sizeof *bare);
    bare->settings.count = 0;
    struct plan *plan = ARENA_NEW(&importer->arena, struct plan);
    plan->scenario = bare;
    struct writer identity = {.env = importer->arena.env};
    plan_write_properties(plan, 1, &identity);
    properties_parse(&importer->arena, writer_bytes(&identity), &importer->identity);
    writer_free(&identity);

    struct config_error error;
    struct config *defaults = config_load(importer->arena.env, &(struct config_source){0}, &error);
    struct map none = {0};
    importer->known = config_describe_broker(&(struct config_layers){NULL, &none, &none, defaults},
                                             &importer->arena);
    importer->defaults = defaults;

    uint8_t *text = arena_allocate(&importer->arena, PROPERTIES_SIZE_MAX + 1);
    size_t size = 0;
    if (!file_read(importer->path.text, text, PROPERTIES_SIZE_MAX + 1, &size)) return false;
    return properties_parse(&importer->arena, bytes_make(text, size), &importer->given) ||
           complain("%s:%d: %s", importer->path.text, importer->given.problem_line,
                    importer->given.problem);
}

static bool importer_run(struct importer *importer) {
    struct source *source = importer->source;
    if (!importer_read(importer)) return false;
    source_append(source, "# From a server.properties:");
    importer->first_line = 1;
    for (struct bytes rest = bytes_make(source->text, source->size); rest.size > 0;
         text_next_line(&rest))
        importer->first_line++;
    source_comment_out(source, source->scenario.properties_line);

    FOR_EACH (property, importer->given) {
        if (property != properties_find(&importer->given, property->key)) continue;
        if (!importer_wants(importer, property->key) || property->value[0] == '\0') {
            write_text(&importer->unused, " %s", property->key);
        } else if (importer_make_room(importer, property->key) &&
                   !importer_add(importer, property)) {
            return false;
        }
    }
    for (size_t i = 0; i < importer->unused.size; i++)
        if (importer->unused.data[i] < ' ') importer->unused.data[i] = '?';
    if (importer->unused.size > 0)
        complain("%s: not simulated:%.*s", importer->path.text,
                 BYTES_ARG(writer_bytes(&importer->unused)));

    struct scenario_error error;
    if (source_parse(source, &error) && scenario_check_settings(&source->scenario, &error))
        return true;
    size_t index = (size_t)(error.line - importer->first_line);
    if (error.line < importer->first_line || index >= importer->lines.count)
        return complain_of(source->name, &error);
    error.line = importer->lines.items[index];
    return complain_of(importer->path.text, &error);
}

static bool source_import(struct source *source) {
    struct heap heap;
    struct env *env = heap_init(&heap);
    struct bytes file = source->scenario.properties;
    const char *slash = file.data[0] != '/' ? strrchr(source->name, '/') : NULL;
    int directory_size = slash != NULL ? (int)(slash + 1 - source->name) : 0;
    if ((size_t)directory_size + file.size >= IO_PATH_MAX)
        return complain("%s:%d: this path is too long", source->name,
                        source->scenario.properties_line);
    struct importer importer = {
        .source = source,
        .path = path_format("%.*s%.*s", directory_size, source->name, BYTES_ARG(file)),
        .arena.env = env,
        .unused.env = env};
    bool is_good = importer_run(&importer);
    config_free(importer.defaults);
    arena_free(&importer.arena);
    writer_free(&importer.unused);
    return is_good;
}

bool source_load(struct source *source, const char *name) {
    const struct scenario *scenario = &source->scenario;
    struct scenario_error error;
    source->name = name;
    if (!source_read(source)) return false;
    if (!source_parse(source, &error)) return complain_of(name, &error);
    if (scenario->build.text[0] != '\0' && strcmp(scenario->build.text, build_id) != 0)
        complain("warning: %s was written by build %s, and this is %s, so its seed may take "
                 "another course. If it passes, try: klamm-sim run %s --seeds 1..1000",
                 name, scenario->build.text, build_id, name);
    if (scenario->properties.size > 0) return source_import(source);
    return scenario_check_settings(scenario, &error) || complain_of(name, &error);
}
