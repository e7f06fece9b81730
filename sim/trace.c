#include "sim/trace.h"

#include <ctype.h>

#include "metadata/image.h"
#include "sim/json.h"
#include "sim/run.h"
#include "sim/tap.h"
#include "sim/timeline.h"
#include "sim/words.h"

enum { ROW_MESSAGE_MAX = 400 };

struct tracer {
    struct run *run;
    struct env *env;
    const struct trace_view *view;
    struct tap tap;
    struct timeline timeline;
    struct map topic_names; /* By id. */
    struct map paths;       /* By struct open_file. */
};

struct open_file {
    const struct process *process;
    int64_t handle;
};

bool text_mentions(struct bytes text, const char *name) {
    size_t size = strlen(name);
    for (size_t at = 0; at + size <= text.size; at++) {
        if (memcmp(text.data + at, name, size) != 0) continue;
        bool begins = at == 0 || !is_name_character(text.data[at - 1]);
        if (begins && (at + size == text.size || !isalnum(text.data[at + size]))) return true;
    }
    return false;
}

static bool tracer_wants_now(const struct tracer *tracer) {
    const struct trace_view *view = tracer->view;
    int64_t now_ms = world_now_ms(tracer->run->world);
    return now_ms >= view->from_ms && (view->until_ms == 0 || now_ms <= view->until_ms);
}

/* A node also goes by its id. */
static bool tracer_wants_host(const struct tracer *tracer, const char *name) {
    struct bytes hosts = bytes_of_string(tracer->view->hosts);
    return hosts.data == NULL || text_mentions(hosts, name) ||
           (strncmp(name, "node", 4) == 0 && text_mentions(hosts, name + 4));
}

static bool tracer_wants_note(const struct tracer *tracer, const char *who, struct bytes text) {
    if (!tracer_wants_now(tracer)) return strcmp(who, "VIOLATION") == 0;
    if (text_mentions(bytes_of_string("fault step run VIOLATION"), who)) return true;
    bool is_host = isdigit((unsigned char)who[strlen(who) - 1]);
    const char *partition = tracer->view->partition;
    return (!is_host || tracer_wants_host(tracer, who)) &&
           (partition == NULL || text_mentions(text, partition));
}

static void tracer_begin_line(const struct tracer *tracer, const char *kind, const char *who) {
    const struct world *world = tracer->run->world;
    FILE *out = tracer->run->options.trace;
    int64_t now_us = world_now_us(world);
    if (tracer->view->as_rows) {
        fprintf(out, "[\"%s\",%" PRId64 ",%" PRIu64 ",\"%s\",", kind, now_us, world_events(world),
                who);
    } else {
        fprintf(out, "%4" PRId64 ".%06" PRId64 " #%-7" PRIu64 " %-10s ", now_us / 1000000,
                now_us % 1000000, world_events(world), who);
    }
}

static void tracer_end_line(const struct tracer *tracer, struct bytes text) {
    FILE *out = tracer->run->options.trace;
    if (tracer->view->as_rows) {
        json_print_string(out, text);
        fputs("],\n", out);
    } else {
        fprintf(out, "%.*s\n", BYTES_ARG(text));
    }
}

void run_trace(struct run *run, const char *who, const char *format, ...) {
    char line[2 * LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (!tracer_wants_note(run->tracer, who, bytes_of_string(line))) return;
    tracer_begin_line(run->tracer, "note", who);
    tracer_end_line(run->tracer, bytes_of_string(line));
}

/* Messages. */

static const char *tracer_topic_name(void *context, struct uuid id) {
    static const struct uuid metadata_id = {{[15] = 1}};
    struct tracer *tracer = context;
    if (uuid_equal(id, metadata_id)) return "__cluster_metadata";
    char *name = map_get(&tracer->topic_names, BYTES_OF(id));
    for (int32_t node = 1; name == NULL && node <= tracer->run->node_count; node++) {
        const struct image *image = member_image(&tracer->run->members[node]);
        const struct image_topic *topic = image != NULL ? image_topic_by_id(image, id) : NULL;
        if (topic == NULL) continue;
        name = string_copy(tracer->env, bytes_of_string(topic->name));
        map_put(&tracer->topic_names, BYTES_OF(id), name);
    }
    return name;
}

struct receipt {
    const struct tracer *tracer;
    const char *receiver;
    struct connection_view connection;
};

static void receipt_on_message(void *context, struct bytes text) {
    const struct receipt *receipt = context;
    const struct tracer *tracer = receipt->tracer;
    const char *sender = host_name(receipt->connection.remote);
    if (!tracer_wants_now(tracer) ||
        !(tracer_wants_host(tracer, sender) || tracer_wants_host(tracer, receipt->receiver)))
        return;
    FILE *out = tracer->run->options.trace;
    tracer_begin_line(tracer, "message", receipt->receiver);
    if (tracer->view->as_rows) {
        fprintf(out, "\"%s\",%" PRId64 ",", sender, receipt->connection.sent_us);
        text.size = MIN(text.size, ROW_MESSAGE_MAX);
    } else {
        fprintf(out, "< %s ", sender);
    }
    tracer_end_line(tracer, text);
}

static void tracer_on_socket(struct tracer *tracer, struct process *process, const struct io_op *op,
                             struct io_result result) {
    struct receipt receipt = {tracer, host_name(process_host(process))};
    if (result.status == STATUS_CANCELLED ||
        !process_view_connection(process, op->handle, &receipt.connection))
        return;
    if (result.status != STATUS_OK) {
        TRACE(tracer->run, receipt.receiver, "%s, with %s: %s", world_kind_name(op->kind),
              host_name(receipt.connection.remote), status_text(result.status));
    } else if (op->kind == IO_RECEIVE) {
        tap_receive(&tracer->tap, &receipt.connection, bytes_make(op->read.data, result.size),
                    receipt_on_message, &receipt);
    }
}

/* Disks. */

static void tracer_on_disk(struct tracer *tracer, struct process *process, const struct io_op *op,
                           struct io_result result) {
    struct open_file file = {process, op->kind == IO_OPEN ? result.handle : op->handle};
    if (op->kind == IO_OPEN && result.status == STATUS_OK) {
        char *copy = string_copy(tracer->env, bytes_of_string(op->path.name));
        memory_free(tracer->env, map_put(&tracer->paths, BYTES_OF(file), copy));
    }
    bool has_handle = op->kind >= IO_READ && op->kind <= IO_TRUNCATE;
    const char *path = has_handle ? map_get(&tracer->paths, BYTES_OF(file)) : op->path.name;

    struct writer text = {.env = tracer->env};
    write_text(&text, "%s %s", world_kind_name(op->kind), path != NULL ? path : "?");
    if (op->kind == IO_RENAME) write_text(&text, " to %s", op->path.target);
    if (op->kind == IO_TRUNCATE) write_text(&text, " to %" PRIu64 " bytes", op->truncate_size);
    if (op->kind == IO_READ) write_text(&text, " at %" PRIu64, op->read.position);
    if (op->kind == IO_WRITE) write_text(&text, " at %" PRIu64, op->write.position);
    if (result.status != STATUS_OK) {
        write_text(&text, ": %s", status_text(result.status));
    } else if (op->kind == IO_READ || op->kind == IO_WRITE) {
        write_text(&text, ": %" PRIu64 " bytes", result.size);
    }
    TRACE(tracer->run, host_name(process_host(process)), "%.*s", BYTES_ARG(writer_bytes(&text)));
    writer_free(&text);
}

void tracer_on_completion(struct tracer *tracer, struct process *process, const struct io_op *op,
                          struct io_result result) {
    if (op->kind == IO_RECEIVE || op->kind == IO_SEND) {
        tracer_on_socket(tracer, process, op, result);
    } else if (op->kind == IO_CONNECT && !tracer->view->as_rows) {
        TRACE(tracer->run, host_name(process_host(process)), "connect to %s:%d: %s",
              op->address.host, op->address.port, status_text(result.status));
    } else if (op->kind >= IO_OPEN && !tracer->view->as_rows) {
        tracer_on_disk(tracer, process, op, result);
    }
}

struct tracer *tracer_create(struct run *run) {
    static const struct trace_view everything = {0};
    struct env *env = &run->heap.env;
    struct tracer *tracer = MEMORY_NEW(env, struct tracer);
    tracer->run = run;
    tracer->env = tracer->topic_names.env = tracer->paths.env = tracer->tap.conversations.env = env;
    tracer->view = run->options.view != NULL ? run->options.view : &everything;
    tracer->tap.style = (struct message_style){tracer_topic_name, tracer, tracer->view->partition};
    timeline_init(&tracer->timeline, run, tracer->view->as_rows ? run->options.trace : NULL);
    return tracer;
}

void tracer_on_event(struct tracer *tracer) {
    timeline_sample(&tracer->timeline);
}

static void strings_free(struct map *strings) {
    MAP_FOR_EACH (char, string, strings) memory_free(strings->env, string);
    map_free(strings);
}

void tracer_finish(struct tracer *tracer) {
    const struct verdict *verdict = outcome_violation(tracer->run->outcome);
    timeline_finish(&tracer->timeline);
    if (verdict_is_bad(verdict))
        TRACE(tracer->run, "VIOLATION", "%s: %s", verdict->name, verdict->text);
    tap_free(&tracer->tap);
    strings_free(&tracer->topic_names);
    strings_free(&tracer->paths);
    tracer->run->options.trace = NULL;
    tracer->run->tracer = NULL;
    memory_free(tracer->env, tracer);
}
