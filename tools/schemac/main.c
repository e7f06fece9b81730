/* main.c: schemac OUTPUT_FOLDER SCHEMA_FILE... Nothing is written unless every file is good. */
#include "model.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_SIZE_MAX = 4096, EXIT_USAGE = 2 };

struct output {
    const char *folder;
    char path[PATH_SIZE_MAX];
    FILE *stream;
};

static _Noreturn void output_fail(const struct output *output) {
    fprintf(stderr, "schemac: cannot write %s: %s\n", output->path, strerror(errno));
    _Exit(EXIT_FAILURE);
}

static void output_close(struct output *output) {
    if (output->stream == NULL) return;
    if (ferror(output->stream) || fclose(output->stream) != 0) output_fail(output);
    output->stream = NULL;
}

/* Finishes the file before, and starts the next. */
static FILE *output_open(struct output *output, const char *name, const char *suffix) {
    output_close(output);
    int size = snprintf(output->path, PATH_SIZE_MAX, "%s/%s.%s", output->folder, name, suffix);
    errno = ENAMETOOLONG;
    if (size < PATH_SIZE_MAX) output->stream = fopen(output->path, "w");
    if (output->stream == NULL) output_fail(output);
    return output->stream;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: schemac OUTPUT_FOLDER SCHEMA_FILE...\n", stderr);
        return EXIT_USAGE;
    }
    static struct model model;
    for (int i = 2; i < argc; i++) model_read_file(&model, argv[i]);

    struct output output = {.folder = argv[1]};
    for (size_t i = 0; i < model.file_count; i++) {
        const struct file *file = &model.files[i];
        emit_header(output_open(&output, file->name, "h"), &model, file);
        emit_source(output_open(&output, file->name, "c"), &model, file);
    }
    emit_api_keys(output_open(&output, "api_key", "h"), &model);
    emit_index_header(output_open(&output, "all", "h"), &model);
    emit_index_source(output_open(&output, "all", "c"), &model);
    output_close(&output);
    return EXIT_SUCCESS;
}
