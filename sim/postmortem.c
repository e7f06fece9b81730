#include "sim/postmortem.h"

#include "base/fs.h"
#include "inspect/adopt.h"
#include "inspect/inspect.h"
#include "inspect/survey.h"
#include "node/takeover.h"
#include "sim/run.h"

struct postmortem {
    struct member *member;
    bool may_be_damaged;
    struct printer printer;
    char first_line[300]; /* That told of a problem. */
};

static bool postmortem_on_line(void *context, struct bytes line) {
    struct postmortem *postmortem = context;
    if (postmortem->first_line[0] == '\0' && memmem(line.data, line.size, "problem", 7) != NULL)
        snprintf(postmortem->first_line, sizeof postmortem->first_line, "%.*s", (int)line.size - 1,
                 line.data);
    return true;
}

static void postmortem_on_log(void *context, enum log_level level, const char *line) {
    struct postmortem *postmortem = context;
    if (level == LOG_ERROR)
        snprintf(postmortem->first_line, sizeof postmortem->first_line, "%s", line);
}

static void postmortem_require(struct postmortem *postmortem, bool is_sound, const char *tool,
                               const char *path) {
    const struct member *member = postmortem->member;
    if (!is_sound)
        verdict_fail(member->run->verdict, "damage-reported", "klamm %s %s on node %d: %s", tool,
                     path, member->id, postmortem->first_line);
    postmortem->first_line[0] = '\0';
}

static void postmortem_on_halt(void *context, int exit_code) {
    (void)exit_code;
    postmortem_require(context, false, "serve", "would stop");
}

static void postmortem_dump(struct task *task, struct postmortem *postmortem,
                            const char *directory) {
    struct io_listing *listing;
    if (fs_list(task, directory, &listing) != STATUS_OK) return;
    for (size_t i = 0; i < listing->count; i++) {
        if (!listing->entries[i].is_directory) continue;
        struct path path = path_format("%s/%s", directory, listing->entries[i].name);
        postmortem->printer.is_json = i % 2 == 0;
        bool is_sound =
            inspect_dump(task, path.text, (struct dump_options){0}, &postmortem->printer);
        postmortem_require(postmortem, is_sound, "dump", path.text);
    }
    memory_free(task->env, listing);
}

static void postmortem_check(struct task *task, struct postmortem *postmortem) {
    struct io_listing *listing;
    if (fs_list(task, "/", &listing) != STATUS_OK) return;
    for (size_t i = 0; i < listing->count; i++) {
        struct path path = path_format("/%s", listing->entries[i].name);
        postmortem_require(postmortem, inspect_check(task, path.text, &postmortem->printer),
                           "check", path.text);
        /* It gives up at a torn tail, so it is for after a clean stop. */
        if (postmortem->member->run->faults.over) postmortem_dump(task, postmortem, path.text);
    }
    memory_free(task->env, listing);
}

/* What a crash or a rotten disk leaves must never pass for a newer format. Nor may a sound node
 * fail the checks that it would meet after Kafka had run on it. */
static void postmortem_run(struct task *task, void *argument) {
    struct postmortem *postmortem = argument;
    struct writer text = {.env = task->env};
    struct adoption adoption = {&postmortem->printer};
    struct config *config =
        adoption_load_config(task, &adoption, member_config_source(postmortem->member, &text));
    bool is_sound = !postmortem->may_be_damaged;
    if (config != NULL && survey_formats(task, config, is_sound) && is_sound) {
        postmortem_check(task, postmortem);
        bool is_adopted =
            adoption_check(task, &adoption, config) && takeover_run(task, config, adoption.image);
        postmortem_require(postmortem, is_adopted, "check", "--adopt");
    }
    image_free(adoption.image);
    config_free(config);
    writer_free(&text);
}

static bool member_may_be_damaged(const struct member *member) {
    const struct run *run = member->run;
    if (run->faults.over) return run->wounds.open.count > 0;
    for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++)
        if (fault_types[kind] == &fault_rot && run->outcome->faults[kind] > 0) return true;
    return member->has_given_up_a_log;
}

void postmortem_hold(struct member *member) {
    if (!member->run->scenario->holds_postmortems) return;
    struct world *morgue = world_create(0);
    struct host *host = world_add_host(morgue, member->name.text);
    disk_copy(host, member->host);

    struct env env;
    struct postmortem postmortem = {
        member, member_may_be_damaged(member), {.line.env = &env, .emit = postmortem_on_line}};
    postmortem.printer.context = &postmortem;
    env_init(&env, process_io(host_start_process(
                       host, (struct process_hooks){&postmortem, postmortem_on_log,
                                                    postmortem_on_halt})));
    struct task_group tasks = {0};
    task_spawn(&env, &tasks, postmortem_run, &postmortem);
    while (!task_group_is_empty(&tasks) && world_step(morgue)) continue;
    world_free(morgue);
}
