#include "sim/scrape.h"

#include <stdlib.h>

#include "base/fs.h"
#include "config/text.h"

enum { RECEIVE_SIZE = 64 * KIB };

io_handle http_ask(struct task *task, const char *host, struct bytes request, int64_t deadline_ms) {
    struct io_op op = {.kind = IO_CONNECT, .address = {host, SCRAPE_PORT}};
    struct io_result result = task_await_until(task, op, deadline_ms);
    io_handle socket = result.status == STATUS_OK ? result.handle : IO_NO_HANDLE;
    while (result.status == STATUS_OK && request.size > 0) {
        struct io_part part = {.data = request.data, .size = request.size};
        op = (struct io_op){.kind = IO_SEND, .handle = socket, .send = {&part, 1}};
        result = task_await_until(task, op, deadline_ms);
        if (result.status == STATUS_OK) request = bytes_skip(request, result.size);
    }
    return socket;
}

/* Sets the status if the answer is whole. */
static void answer_parse(struct http_answer *answer) {
    static const char version[] = "HTTP/1.1 ", length_name[] = "\r\nContent-Length: ";
    const char *text = (const char *)answer->text.data;
    const char *end = strstr(text, "\r\n\r\n"), *length = strstr(text, length_name);
    if (end == NULL || length == NULL || !text_starts_with(writer_bytes(&answer->text), version))
        return;
    answer->body = bytes_skip(writer_bytes(&answer->text), (size_t)(end + 4 - text));
    if (answer->body.size == strtoull(length + strlen(length_name), NULL, 10))
        answer->status = (int)strtol(text + strlen(version), NULL, 10);
}

struct http_answer http_await(struct task *task, io_handle socket, int64_t deadline_ms) {
    struct http_answer answer = {.text.env = task->env};
    enum status status = socket != IO_NO_HANDLE ? STATUS_OK : STATUS_REFUSED;
    while (status == STATUS_OK && answer.status == 0) {
        uint8_t *room = writer_extend(&answer.text, RECEIVE_SIZE);
        struct io_op op = {.kind = IO_RECEIVE, .handle = socket, .read = {room, RECEIVE_SIZE}};
        struct io_result result = task_await_until(task, op, deadline_ms);
        status = result.status;
        answer.text.size -= RECEIVE_SIZE - (status == STATUS_OK ? result.size : 0);
        answer.text.data[answer.text.size] = '\0';
        answer_parse(&answer);
    }
    fs_close(task->env, &socket);
    return answer;
}

/* Pages */

struct reading {
    struct map *samples;
    struct bytes family, type;
    double bucket; /* The last of the histogram at hand. */
};

static bool reading_take_histogram(struct reading *reading, struct bytes suffix, double value) {
    double previous = reading->bucket;
    if (bytes_equal_string(suffix, "_sum")) return true;
    bool is_bucket = bytes_equal_string(suffix, "_bucket");
    reading->bucket = is_bucket ? value : 0;
    return is_bucket ? value >= previous
                     : bytes_equal_string(suffix, "_count") && value == previous;
}

static bool reading_take_sample(struct reading *reading, struct bytes line) {
    const char *text = (const char *)line.data, *space = memrchr(text, ' ', line.size);
    struct bytes name = bytes_make(text, strcspn(text, "{ "));
    if (space == NULL || reading->family.size == 0 || name.size < reading->family.size ||
        memcmp(text, reading->family.data, reading->family.size) != 0)
        return false;
    char *end;
    struct bytes series = bytes_make(text, (size_t)(space - text));
    struct bytes suffix = bytes_skip(name, reading->family.size);
    double value = strtod(space + 1, &end);
    if (end != text + line.size || map_get(reading->samples, series) != NULL) return false;

    struct sample *sample = memory_zeroed(reading->samples->env, sizeof *sample + series.size + 1);
    sample->value = value;
    sample->is_counter = !bytes_equal_string(reading->type, "gauge");
    memcpy(sample->series, series.data, series.size);
    map_put(reading->samples, series, sample);
    return bytes_equal_string(reading->type, "histogram")
               ? reading_take_histogram(reading, suffix, value)
               : suffix.size == 0;
}

const char *samples_read(struct map *samples, struct bytes page) {
    static const char type_line[] = "# TYPE ";
    struct reading reading = {samples};
    for (struct bytes line; page.size > 0 && text_split(&page, '\n', &line);) {
        if (text_starts_with(line, type_line)) {
            reading.type = bytes_skip(line, strlen(type_line));
            text_split(&reading.type, ' ', &reading.family);
        } else if (!text_starts_with(line, "# HELP ") && !reading_take_sample(&reading, line)) {
            return (const char *)line.data;
        }
    }
    return NULL;
}

double sample_value(const struct map *samples, const char *series) {
    const struct sample *sample = map_get(samples, bytes_of_string(series));
    return sample != NULL ? sample->value : NO_SAMPLE;
}

void samples_free(struct map *samples) {
    MAP_FOR_EACH (struct sample, sample, samples) memory_free(samples->env, sample);
    map_free(samples);
}
