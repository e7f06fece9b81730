/* The input is what a client sends to the metrics listener of a live node. It is also tried as the
 * value of a label, and as a name in the log. */
#include "monitor/http.h"
#include "base/log_entry.h"
#include "base/utf8.h"
#include "fuzz/support/live.h"
#include "fuzz/support/target.h"
#include "monitor/page.h"
#include "sim/scrape.h"

enum { TIMEOUT_MS = 2 * HTTP_RECEIVE_TIMEOUT_MS };

static void seed(struct workshop *workshop) {
    static const char *const requests[] = {
        "GET /metrics HTTP/1.1\r\nHost: node\r\nAccept: text/plain\r\n\r\n",
        "GET http://node:9404/readyz?verbose HTTP/1.0\n\n",
        "HEAD /healthz HTTP/1.1\r\n\r\n",
        "POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "GET /\xc3\xa9\xe2\x80\xa8\xff\"\\%",
    };
    live_prepare_with(workshop, "klamm.metrics.listener=node:9404");
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        workshop_add_seed(workshop, bytes_of_string(requests[i]));
}

/* Gives how many strings it has. */
static size_t require_escaped(struct bytes text) {
    size_t quotes = 0;
    for (bool is_escaped = false; text.size > 0;) {
        uint32_t code;
        size_t size = utf8_read(text, &code);
        require(size > 0 && !utf8_is_control(code), "byte %d is not escaped", text.data[0]);
        quotes += code == '"' && !is_escaped;
        is_escaped = code == '\\' && !is_escaped;
        text = bytes_skip(text, size);
    }
    require(quotes % 2 == 0, "a string does not end");
    return quotes / 2;
}

static void try_as_name(struct task *task, struct bytes input) {
    struct page page = {.arena.env = task->env};
    require(require_escaped(bytes_of_string(page_label(&page, "group", input))) == 1,
            "a label has forged another");
    for (enum log_format format = LOG_TEXT; format <= LOG_JSON; format++) {
        struct log_entry entry;
        task->env->io->log_format = format;
        log_entry_begin(&entry, task->env, "Request");
        log_entry_text(&entry, "client_id", input);
        require(require_escaped(bytes_make(entry.text, entry.size)) == (format == LOG_JSON ? 4 : 1),
                "a field has forged another");
    }
    arena_free(&page.arena);
}

static struct http_answer exchange(struct task *task, struct bytes request) {
    int64_t deadline_ms = env_now_ms(task->env) + TIMEOUT_MS;
    return http_await(task, http_ask(task, "node", request, deadline_ms), deadline_ms);
}

static void converse(struct task *task, void *argument) {
    const struct bytes *input = argument;
    struct http_answer answer = exchange(task, *input);
    /* The answer to a HEAD lacks the body that it announces. */
    require(answer.status != 0 || (answer.body.data != NULL && answer.body.size == 0),
            "there was no answer");
    if (answer.status == HTTP_OK && answer.body.data[0] == '#') {
        struct map samples = {.env = task->env};
        const char *line = samples_read(&samples, answer.body);
        require(line == NULL, "the page is malformed at: %.200s", line);
        samples_free(&samples);
    }
    writer_free(&answer.text);

    answer = exchange(task, HTTP_GET("/readyz"));
    require(answer.status == HTTP_OK, "/readyz gives %d afterwards", answer.status);
    writer_free(&answer.text);
    try_as_name(task, *input);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct live live;
    live_format(sandbox);
    require(live_start(&live, sandbox), "the node does not start: %s", sandbox->last_error);
    sandbox_run(live.client, converse, &input);
    live_stop(&live);
    live_free(&live);
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return one_in(workshop, 4) ? mutate_text(workshop, input) : mutate_raw(workshop, input);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/monitor/http.c core/monitor/page.c core/base/log_entry.c",
    seed,
    mutate,
    NULL,
    run};
