/* main.c: the klamm program. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/writer.h"
#include "config/properties.h"
#include "io_real/adoption.h"
#include "io_real/local_cluster.h"
#include "io_real/memory.h"
#include "io_real/offline.h"
#include "io_real/real.h"
#include "node/node.h"
#include "node/storage.h"
#include "security/bootstrap.h"

enum { EXIT_USAGE = 2, OVERRIDES_MAX = PROPERTIES_COUNT_MAX };

static const char usage[] =
    "Usage: klamm serve [FILE] [--override KEY=VALUE]...\n"
    "       klamm format --cluster-id ID --config FILE [--ignore-formatted]\n"
    "                    [--override KEY=VALUE]... [--add-scram CREDENTIAL]...\n"
    "                    [--release-version RELEASE] [--feature NAME=LEVEL]...\n"
    "                    [--standalone | --initial-controllers LIST | --no-initial-controllers]\n"
    "       klamm cluster [DIRECTORY] [--port PORT] [--override KEY=VALUE]...\n"
    "       klamm check DIRECTORY... [--json]\n"
    "       klamm check --adopt FILE [--json] [--override KEY=VALUE]...\n"
    "       klamm dump FILE... [--json] [--batches] [--as-KIND]\n"
    "       klamm random-uuid\n"
    "       klamm --help | --version\n"
    "\n"
    "serve        Runs a node with the settings in FILE, a server.properties, until SIGTERM or\n"
    "             SIGINT. With no settings it is a cluster of one on 127.0.0.1:9092, with its\n"
    "             data in ./klamm-data.\n"
    "format       Prepares a node's directories. Each node of a larger cluster needs it once,\n"
    "             with the same ID. --ignore-formatted accepts directories that are prepared.\n"
    "             A CREDENTIAL, such as SCRAM-SHA-256=[name=admin,password=secret], is a user\n"
    "             that the new cluster starts with. Its feature levels are those of Kafka's\n"
    "             RELEASE, from 4.0 to 4.4 (4.2 by default), unless --feature says otherwise.\n"
    "             A controller of a dynamic quorum is its only first voter, or one of those in\n"
    "             LIST (ID@HOST:PORT:DIRECTORY_ID,...), or none.\n"
    "cluster      Runs three nodes as processes of their own, on 127.0.0.1 from PORT (9092) up,\n"
    "             with their data in DIRECTORY (./klamm-cluster).\n"
    "check        Verifies a stopped node's log directory, or one partition, and changes nothing.\n"
    "             With --adopt it says whether klamm can take over the Apache Kafka node that\n"
    "             has the settings in FILE, and what stands in the way. That node may be running.\n"
    "dump         Prints a segment, an index, a snapshot or a partition's directory. --batches\n"
    "             leaves out the records. KIND says what those are, where the directory's name\n"
    "             does not: data, metadata, offsets or transactions.\n"
    "random-uuid  Prints a new ID.\n"
    "\n"
    "A variable such as KAFKA_LOG_DIRS sets log.dirs. It beats FILE, and --override beats both.\n"
    "Exit status: 0 on success, 1 on failure or damage, 2 on bad usage.\n";

struct arguments {
    const char *file, *cluster_id;
    bool is_json;
    bool ignore_formatted;
    enum first_voters first_voters;
    const char *voter_list;
    const char *overrides[OVERRIDES_MAX];
    size_t override_count;
    const char *credentials[OVERRIDES_MAX];
    size_t credential_count;
    const char *release, *features[OVERRIDES_MAX];
    size_t feature_count;
    uint16_t port;
    struct offline_command offline;
};

PRINTF_LIKE(1, 2)
_Noreturn static void exit_with_usage(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("klamm: ", stderr);
    vfprintf(stderr, format, values);
    va_end(values);
    fprintf(stderr, "\n\n%s", usage);
    exit(EXIT_USAGE);
}

_Noreturn static void exit_after_printing(const char *text) {
    exit(fputs(text, stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* A backend, and the env on it. */
struct runtime {
    struct real *real;
    struct env env;
};

static void runtime_open(struct runtime *runtime, struct real_options options) {
    runtime->real = real_create(&options);
    if (runtime->real == NULL) {
        fprintf(stderr, "klamm: cannot start the event loop: %s\n", strerror(errno));
        exit(EXIT_FAILURE);
    }
    env_init(&runtime->env, real_io(runtime->real));
}

static void runtime_close(struct runtime *runtime) {
    env_close(&runtime->env);
    real_free(runtime->real);
}

/* Through stdio, so that the file may be a pipe. It stops once the text is too long to parse. */
static bool read_settings_file(const char *path, struct writer *text) {
    FILE *file = fopen(path, "re");
    uint8_t chunk[4 * KIB];
    for (size_t size; file != NULL && text->size <= PROPERTIES_SIZE_MAX &&
                      (size = fread(chunk, 1, sizeof chunk, file)) > 0;)
        write_bytes(text, bytes_make(chunk, size));

    bool is_read = file != NULL && ferror(file) == 0;
    if (!is_read) log_error(text->env, "%s: cannot read the settings: %s.", path, strerror(errno));
    if (file != NULL) fclose(file);
    return is_read;
}

/* Loading the settings logs warnings, so a silent load first learns their format. */
static void adopt_log_format(struct env *env, const struct config_source *source) {
    enum log_level level = env->io->log_level;
    env->io->log_level = LOG_ERROR;
    struct config *config = config_load(env, source, &(struct config_error){""});
    env->io->log_level = level;
    if (config != NULL) env->io->log_format = config->klamm_log_format;
    config_free(config);
}

/* Where the settings come from, and what that borrows. */
struct sources {
    struct config_source all;
    struct writer text; /* The owner sets its env, and frees it. */
    char host_name[CONFIG_NAME_MAX + 1];
};

/* False after logging why. */
static bool read_sources(const struct arguments *arguments, struct sources *sources) {
    if (arguments->file != NULL && !read_settings_file(arguments->file, &sources->text))
        return false;
    gethostname(sources->host_name, sizeof sources->host_name - 1);
    sources->all = (struct config_source){
        .file_name = arguments->file,
        .text = writer_bytes(&sources->text),
        .environment = (const char *const *)environ,
        .overrides = arguments->overrides,
        .override_count = arguments->override_count,
        .host_name = sources->host_name[0] != '\0' ? sources->host_name : NULL,
    };
    return true;
}

/* NULL after logging why. */
static struct config *load_config(struct env *env, const struct arguments *arguments) {
    struct sources sources = {.text.env = env};
    struct config *config = NULL;
    if (read_sources(arguments, &sources)) {
        struct config_error error;
        adopt_log_format(env, &sources.all);
        config = config_load(env, &sources.all, &error);
        if (config == NULL) log_error(env, "%s", error.text);
    }
    writer_free(&sources.text);
    return config;
}

struct server {
    struct runtime runtime;
    struct node *node; /* NULL once it has stopped. */
    struct adoption_start adoption;
};

static bool server_may_open(void *context, struct task *task) {
    return adoption_may_open(task, &((struct server *)context)->adoption);
}

static bool server_on_claimed(void *context, struct task *task) {
    return adoption_claimed(task, &((struct server *)context)->adoption);
}

static void server_on_signal(void *context, int signal_number) {
    struct server *server = context;
    if (server->node == NULL) return;
    log_info(&server->runtime.env, "Received %s.", signal_number == SIGINT ? "SIGINT" : "SIGTERM");
    node_shutdown(server->node);
}

static void server_on_stopped(void *context) {
    struct server *server = context;
    server->node = NULL;
    real_stop(server->runtime.real);
}

/* A node that cannot start, or cannot go on, ends the process itself. */
static void server_run(const struct config *config) {
    struct server server = {.adoption.config = config};
    runtime_open(&server.runtime, (struct real_options){
                                      .io_threads = (size_t)config->num_io_threads,
                                      .network_threads = (size_t)config->num_network_threads,
                                      .log_level = config->klamm_log_level,
                                      .on_signal = server_on_signal,
                                      .context = &server,
                                  });
    struct env *env = &server.runtime.env;
    env->io->log_format = config->klamm_log_format;
    struct node_hooks hooks = {.context = &server,
                               .may_open = server_may_open,
                               .claimed = server_on_claimed,
                               .stopped = server_on_stopped};
    server.node = node_start(env, config, &hooks);
    memory_drop_loader_tables();
    real_run(server.runtime.real);
    runtime_close(&server.runtime);
}

/* The settings shape the node's backend, so it cannot be the one on which they are read. */
static bool command_serve(struct runtime *runtime, const struct arguments *arguments) {
    struct config *config = load_config(&runtime->env, arguments);
    if (config == NULL) return false;
    server_run(config);
    config_free(config);
    return true;
}

/* A command that is one task. */
struct errand {
    struct runtime *runtime;
    const struct arguments *arguments;
    struct config *config;
    bool succeeded;
};

static bool errand_run(struct errand *errand, task_fn *run) {
    struct task_group tasks = {0};
    task_spawn(&errand->runtime->env, &tasks, run, errand);
    real_run(errand->runtime->real);
    return errand->succeeded;
}

static void formatting_run(struct task *task, void *argument) {
    struct errand *formatting = argument;
    const struct arguments *arguments = formatting->arguments;
    struct arena arena = {.env = task->env};
    struct credential_array credentials = {0};
    const char *problem = NULL;
    while (problem == NULL && credentials.count < arguments->credential_count) {
        struct bytes text = bytes_of_string(arguments->credentials[credentials.count]);
        problem = bootstrap_parse(task, text, &arena, ARENA_PUSH(&arena, credentials));
    }
    if (problem != NULL)
        log_error(task->env, "--add-scram number %zu: %s.", credentials.count, problem);
    struct feature_levels levels = {0};
    const char *misfit = bootstrap_choose_levels(arguments->release, arguments->features,
                                                 arguments->feature_count, &arena, &levels);
    if (misfit != NULL) log_error(task->env, "%s", misfit);
    formatting->succeeded =
        problem == NULL && misfit == NULL &&
        storage_format_with(task, formatting->config, bytes_of_string(arguments->cluster_id),
                            arguments->ignore_formatted, arguments->first_voters,
                            bytes_of_string(arguments->voter_list)) &&
        bootstrap_write(task, formatting->config, levels, &credentials);
    arena_free(&arena);
    real_stop(formatting->runtime->real);
}

static bool command_format(struct runtime *runtime, const struct arguments *arguments) {
    struct errand formatting = {runtime, arguments, load_config(&runtime->env, arguments)};
    if (formatting.config == NULL) return false;
    errand_run(&formatting, formatting_run);
    config_free(formatting.config);
    return formatting.succeeded;
}

static bool command_cluster(struct runtime *runtime, const struct arguments *arguments) {
    return local_cluster_run(&(struct local_cluster){
        .directory = arguments->file != NULL ? arguments->file : "klamm-cluster",
        .port = arguments->port != 0 ? arguments->port : 9092,
        .overrides = arguments->overrides,
        .override_count = arguments->override_count,
        .new_id = uuid_random(&runtime->env),
    });
}

static void reading_run(struct task *task, void *argument) {
    struct errand *reading = argument;
    reading->succeeded = offline_run(task, &reading->arguments->offline);
    real_stop(reading->runtime->real);
}

static bool command_read(struct runtime *runtime, const struct arguments *arguments) {
    return errand_run(&(struct errand){runtime, arguments}, reading_run);
}

static void adopting_run(struct task *task, void *argument) {
    struct errand *adopting = argument;
    struct sources sources = {.text.env = task->env};
    adopting->succeeded = read_sources(adopting->arguments, &sources) &&
                          adoption_command(task, &sources.all, adopting->arguments->is_json);
    writer_free(&sources.text);
    real_stop(adopting->runtime->real);
}

static bool command_adopt(struct runtime *runtime, const struct arguments *arguments) {
    return errand_run(&(struct errand){runtime, arguments}, adopting_run);
}

static bool command_random_uuid(struct runtime *runtime, const struct arguments *arguments) {
    (void)arguments;
    return puts(uuid_format(uuid_random(&runtime->env)).text) >= 0 && fflush(stdout) == 0;
}

/* The short forms are those of Kafka's storage tool. */
static const struct option options[] = {
    {"add-scram", required_argument, NULL, 'S'},
    {"adopt", no_argument, NULL, 'A'},
    {"cluster-id", required_argument, NULL, 't'},
    {"config", required_argument, NULL, 'c'},
    {"feature", required_argument, NULL, 'f'},
    {"release-version", required_argument, NULL, 'r'},
    {"ignore-formatted", no_argument, NULL, 'g'},
    {"initial-controllers", required_argument, NULL, 'I'},
    {"no-initial-controllers", no_argument, NULL, 'N'},
    {"standalone", no_argument, NULL, 's'},
    {"json", no_argument, NULL, 'J'},
    {"override", required_argument, NULL, 'o'},
    {"port", required_argument, NULL, 'p'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const struct command {
    const char *name;
    const char *options; /* Those that it takes, by letter. */
    bool takes_file;
    bool (*run)(struct runtime *runtime, const struct arguments *arguments);
} commands[] = {
    {"serve", "oh", true, command_serve},      {"format", "StcgINsohrf", false, command_format},
    {"cluster", "poh", true, command_cluster}, {"check", NULL, true, command_read},
    {"dump", NULL, true, command_read},        {"random-uuid", "h", false, command_random_uuid},
};

static const struct command adopt_command = {"check --adopt", "AJoh", true, command_adopt};

/* `words` starts with the command's name. */
static const struct command *find_command(int count, char **words) {
    const char *name = words[0];
    for (int i = 1; i < count && strcmp(name, "check") == 0; i++)
        if (strcmp(words[i], "--adopt") == 0) return &adopt_command;
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        exit_after_printing(usage);
    if (strcmp(name, "--version") == 0) exit_after_printing("klamm " KLAMM_VERSION "\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0) return &commands[i];
    exit_with_usage("%s is not a command", name);
}

static void add_override(struct arguments *arguments, const char *text) {
    assert(text != NULL); /* getopt has seen to it. */
    if (text[0] == '=' || strchr(text, '=') == NULL)
        exit_with_usage("--override needs KEY=VALUE, not \"%s\"", text);
    if (arguments->override_count == OVERRIDES_MAX) exit_with_usage("too many overrides");
    arguments->overrides[arguments->override_count++] = text;
}

static void choose_voters(struct arguments *arguments, enum first_voters voters, const char *list) {
    if (arguments->first_voters != VOTERS_OF_SETTINGS)
        exit_with_usage("give only one of --standalone, --initial-controllers and "
                        "--no-initial-controllers");
    arguments->first_voters = voters;
    arguments->voter_list = list;
}

static uint16_t parse_first_port(const char *text) {
    int64_t port, max = UINT16_MAX - 2 * LOCAL_CLUSTER_NODES + 1;
    if (!bytes_parse_int64(bytes_of_string(text), &port) || port < 1 || port > max)
        exit_with_usage("--port needs a number from 1 to %" PRId64, max);
    return (uint16_t)port;
}

/* `words` starts with the command's name. */
static void parse_arguments(const struct command *command, int count, char **words,
                            struct arguments *arguments) {
    for (int at = optind; at < count; at = optind) {
        /* The dash asks for operands in their place, as 1; the colon for no messages. */
        int letter = getopt_long(count, words, "-:S:t:c:r:f:gI:Nsh", options, NULL);
        if (letter == ':') exit_with_usage("%s needs a value", words[at]);
        if (letter == 1 && command->takes_file && arguments->file == NULL)
            letter = 'c';
        else if (letter == -1 || strchr(command->options, letter) == NULL)
            exit_with_usage("%s does not take %s", command->name, words[at]);

        switch (letter) {
        case 'S':
            if (arguments->credential_count == OVERRIDES_MAX) exit_with_usage("too many users");
            arguments->credentials[arguments->credential_count++] = optarg;
            break;
        case 'f':
            if (arguments->feature_count == OVERRIDES_MAX) exit_with_usage("too many features");
            arguments->features[arguments->feature_count++] = optarg;
            break;
        case 'r': arguments->release = optarg; break;
        case 'A': break;
        case 'J': arguments->is_json = true; break;
        case 't': arguments->cluster_id = optarg; break;
        case 'c': arguments->file = optarg; break;
        case 'g': arguments->ignore_formatted = true; break;
        case 's': choose_voters(arguments, VOTERS_STANDALONE, NULL); break;
        case 'I': choose_voters(arguments, VOTERS_LISTED, optarg); break;
        case 'N': choose_voters(arguments, VOTERS_NONE, NULL); break;
        case 'p': arguments->port = parse_first_port(optarg); break;
        case 'o': add_override(arguments, optarg); break;
        default: exit_after_printing(usage);
        }
    }
    if (command == &adopt_command && arguments->file == NULL && getenv("KAFKA_NODE_ID") == NULL)
        exit_with_usage("check --adopt needs a server.properties");
    if (command->run != command_format) return;
    if (arguments->cluster_id == NULL) exit_with_usage("format needs --cluster-id");
    if (arguments->file == NULL && arguments->override_count == 0 &&
        getenv("KAFKA_NODE_ID") == NULL)
        exit_with_usage("format needs --config");
}

static void parse_offline(int count, char **words, struct offline_command *command) {
    const char *refused = offline_parse(count, words, command);
    if (refused != NULL && (strcmp(refused, "--help") == 0 || strcmp(refused, "-h") == 0))
        exit_after_printing(usage);
    if (refused != NULL) exit_with_usage("%s does not take %s", words[0], refused);
    if (command->path_count == 0) exit_with_usage("%s needs a path", words[0]);
}

int main(int count, char **words) {
    if (count < 2) exit_with_usage("a command is needed");
    const struct command *command = find_command(count - 1, words + 1);
    struct arguments arguments = {0};
    if (command->run == command_read)
        parse_offline(count - 1, words + 1, &arguments.offline);
    else
        parse_arguments(command, count - 1, words + 1, &arguments);

    struct runtime runtime;
    runtime_open(&runtime, (struct real_options){.log_level = LOG_INFO});
    bool succeeded = command->run(&runtime, &arguments);
    runtime_close(&runtime);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
