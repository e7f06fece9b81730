#include "sim/console.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sim/cluster_view.h"
#include "sim/json.h"
#include "sim/run.h"
#include "sim/words.h"

/* Each command prints the members of its answer, or fails the words. */

static void command_status(struct run *run, FILE *out) {
    fprintf(out, ",\"controller\":%d,\"nodes\":[", run->quorum_leader);
    for (int32_t id = 1; id <= run->node_count; id++)
        fprintf(out, "%s{\"id\":%d,\"state\":\"%s\"}", id > 1 ? "," : "", id,
                member_state_name(&run->members[id]));
    fputs("],\"partitions\":[", out);
    for (size_t i = 0; i < run->model.partition_count; i++) {
        const struct model_partition *partition = &run->model.partitions[i];
        struct partition_view view;
        cluster_view_partition(run, partition, &view);
        fprintf(
            out,
            "%s{\"topic\":\"%s\",\"partition\":%d,\"leader\":%d,\"isr\":[%s],\"replicas\":[%s]}",
            i > 0 ? "," : "", partition->topic, partition->index,
            view.leader != 0 ? view.leader : -1, host_set_format(view.isr).text,
            host_set_format(view.replicas).text);
    }
    fputc(']', out);
}

static void words_end(struct words *words) {
    struct bytes word = words_next(words);
    if (word.size > 0) words_fail(words, "\"%.*s\" is one word too many", BYTES_ARG(word));
}

static void command_heal(struct run *run, struct words *words) {
    struct bytes word = words_need(words, "a node's id or \"all\"");
    host_set hosts = ~(host_set)0;
    if (!bytes_equal_string(word, "all"))
        hosts = host_bit(
            (int32_t)word_number(words, word, UNIT_NONE, (struct range){1, run->node_count}));
    words_end(words);
    if (!words->failed) faults_heal_hosts(run, hosts);
}

static bool fault_can_last(enum fault_kind kind) {
    return kind == FAULT_CRASH || kind == FAULT_POWER_LOSS || kind == FAULT_RESTART ||
           kind == FAULT_PAUSE || kind == FAULT_PARTITION || kind == FAULT_ONE_WAY_PARTITION;
}

static void command_strike(struct run *run, struct words *words, FILE *out) {
    struct bytes before, after;
    bool has_end = text_split(words->rest, "for=", &before, &after);
    struct fault fault = {0};
    fault_parse(words, run->scenario, &fault);
    if (words->failed) return;
    if (!has_end && fault_can_last(fault.kind)) fault.for_ms = FOREVER;
    const struct strike *strike = faults_strike(run, &fault);
    if (strike == NULL) {
        words_fail(words, "no node has that role, or too many faults are in force");
        return;
    }
    fprintf(out, ",\"nodes\":[%s]",
            host_set_format(strike->from & (run->brokers | run->controllers)).text);
}

static void command_cut_off(struct run *run, struct words *words, FILE *out) {
    char line[CONSOLE_LINE_MAX + 32];
    struct bytes target = words_need(words, "the target");
    if (words->failed) return;
    snprintf(line, sizeof line, "partition %.*s from=all %.*s", BYTES_ARG(target),
             BYTES_ARG(words->rest));
    words->rest = bytes_of_string(line);
    command_strike(run, words, out);
    words->rest = (struct bytes){0};
}

static void console_obey(struct run *run, struct bytes line, FILE *out) {
    struct scenario_error error = {0};
    struct words words = words_make(line, &error), ahead = words;
    struct bytes word = words_next(&ahead);
    if (word.size == 0) return;
    fprintf(out, "{\"ms\":%" PRId64, world_now_ms(run->world));
    if (bytes_equal_string(word, "status")) {
        words_end(&ahead);
        if (!ahead.failed) command_status(run, out);
    } else if (bytes_equal_string(word, "heal")) {
        command_heal(run, &ahead);
    } else if (bytes_equal_string(word, "cut-off")) {
        command_cut_off(run, &ahead, out);
    } else {
        command_strike(run, &words, out);
    }
    if (error.text[0] != '\0') json_print_member(out, "error", error.text);
    fprintf(out, ",\"ok\":%s}\n", error.text[0] == '\0' ? "true" : "false");
}

static void session_close(struct console_session *session) {
    close(session->socket);
    *session = (struct console_session){0};
}

/* A caller that sends a line too long, or does not read its answers, is hung up on. */
static void session_on_ready(void *context, short events) {
    (void)events;
    struct console_session *session = context;
    ssize_t size = recv(session->socket, session->input + session->size,
                        sizeof session->input - session->size, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    session->size += (size_t)MAX(size, 0);

    char *answers = NULL;
    size_t answers_size = 0;
    FILE *out = open_memstream(&answers, &answers_size);
    if (out == NULL) abort();
    struct bytes rest = bytes_make(session->input, session->size), line, after;
    for (; text_split(rest, "\n", &line, &after); rest = after)
        console_obey(session->console->run, line, out);
    bool is_too_long = rest.size == sizeof session->input;
    if (is_too_long) fputs("{\"error\":\"this line is too long\",\"ok\":false}\n", out);
    fclose(out);
    bool is_sent =
        send(session->socket, answers, answers_size, MSG_NOSIGNAL) == (ssize_t)answers_size;
    free(answers);

    memmove(session->input, rest.data, rest.size);
    session->size = rest.size;
    if (size <= 0 || is_too_long || !is_sent) session_close(session);
}

static void console_on_caller(void *context, short events) {
    (void)events;
    struct console *console = context;
    int caller = loopback_accept(console->listener);
    if (caller < 0) return;
    for (size_t i = 0; i < CONSOLE_SESSIONS_MAX; i++) {
        if (console->sessions[i].console != NULL) continue;
        console->sessions[i] = (struct console_session){console, caller};
        return;
    }
    close(caller);
}

bool console_open(struct console *console, uint16_t port) {
    console->listener = loopback_listen(&port);
    console->port = console->listener >= 0 ? port : 0;
    return console->listener >= 0;
}

void console_watch(struct console *console, struct loopback_round *round) {
    for (size_t i = 0; i < CONSOLE_SESSIONS_MAX; i++) {
        struct console_session *session = &console->sessions[i];
        if (session->console != NULL)
            loopback_watch(round, session->socket, POLLIN, session_on_ready, session);
    }
    loopback_watch(round, console->listener, POLLIN, console_on_caller, console);
}

void console_close(struct console *console) {
    for (size_t i = 0; i < CONSOLE_SESSIONS_MAX; i++)
        if (console->sessions[i].console != NULL) session_close(&console->sessions[i]);
    if (console->port != 0) close(console->listener);
    console->port = 0;
}
