#include "io_real/offline.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static bool parse_dump_option(const char *word, struct dump_options *options) {
    static const char *const names[] = {
        [CONTENTS_DATA] = "--as-data",
        [CONTENTS_METADATA] = "--as-metadata",
        [CONTENTS_OFFSETS] = "--as-offsets",
        [CONTENTS_TRANSACTIONS] = "--as-transactions",
    };
    for (enum contents each = 0; each < COUNT_OF(names); each++) {
        if (strcmp(word, names[each]) != 0) continue;
        options->knows_contents = true;
        options->contents = each;
        return true;
    }
    options->skips_records |= strcmp(word, "--batches") == 0;
    return strcmp(word, "--batches") == 0;
}

const char *offline_parse(int count, char **words, struct offline_command *command) {
    *command = (struct offline_command){.dumps = strcmp(words[0], "dump") == 0, .paths = words + 1};
    for (int i = 1; i < count; i++) {
        if (words[i][0] != '-')
            command->paths[command->path_count++] = words[i];
        else if (strcmp(words[i], "--json") == 0)
            command->is_json = true;
        else if (!command->dumps || !parse_dump_option(words[i], &command->options))
            return words[i];
    }
    return NULL;
}

static bool emit(void *context, struct bytes line) {
    return fwrite(line.data, 1, line.size, context) == line.size;
}

struct printer offline_printer(struct env *env, bool is_json) {
    return (struct printer){.line.env = env, .is_json = is_json, .emit = emit, .context = stdout};
}

static bool run_on(struct task *task, const struct offline_command *command, const char *given,
                   struct printer *printer) {
    char *path = realpath(given, NULL);
    bool is_sound = false;
    if (path == NULL || strlen(path) > INSPECT_PATH_MAX)
        log_error(task->env, "%s: %s.", given, strerror(path == NULL ? errno : ENAMETOOLONG));
    else if (command->dumps)
        is_sound = inspect_dump(task, path, command->options, printer);
    else
        is_sound = inspect_check(task, path, printer);
    free(path);
    return is_sound;
}

bool offline_run(struct task *task, const struct offline_command *command) {
    struct printer printer = offline_printer(task->env, command->is_json);
    bool is_sound = true;
    for (int i = 0; i < command->path_count && !printer.has_failed; i++)
        is_sound &= run_on(task, command, command->paths[i], &printer);
    writer_free(&printer.line);
    return fflush(stdout) == 0 && !printer.has_failed && is_sound;
}
