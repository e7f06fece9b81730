#include "fuzz/support/inspection.h"

#include "base/fs.h"
#include "config/config.h"
#include "inspect/adopt.h"
#include "inspect/inspect.h"

static bool require_one_line(void *context, struct bytes line) {
    (void)context;
    for (size_t i = 0; i + 1 < line.size; i++)
        require(line.data[i] >= ' ', "a control character was printed");
    return true;
}

static void inspect_tree(struct task *task, const char *path, int depth, struct printer *printer) {
    struct io_listing *listing;
    if (strlen(path) > INSPECT_PATH_MAX) return;
    if (fs_list(task, path, &listing) != STATUS_OK) {
        enum contents contents = (enum contents)env_random_below(task->env, 4);
        struct dump_options options = {.knows_contents = contents != CONTENTS_DATA,
                                       .contents = contents};
        printer->is_json = !printer->is_json;
        inspect_dump(task, path, options, printer);
        return;
    }
    inspect_check(task, path, printer);
    for (size_t i = 0; i < listing->count && depth > 0; i++)
        inspect_tree(task, path_format("%s/%s", path, listing->entries[i].name).text, depth - 1,
                     printer);
    memory_free(task->env, listing);
}

static void check_adoption(struct task *task, const char *root, struct printer *printer) {
    struct path settings = path_format("log.dirs=%s", root);
    struct adoption adoption = {printer};
    struct config *config = adoption_load_config(
        task, &adoption, (struct config_source){.text = bytes_of_string(settings.text)});
    adoption_check(task, &adoption, config);
    image_free(adoption.image);
    config_free(config);
}

void inspect_everything(struct task *task, void *root) {
    struct printer printer = {.line.env = task->env, .emit = require_one_line};
    inspect_tree(task, root, 2, &printer);
    check_adoption(task, root, &printer);
    writer_free(&printer.line);
}
