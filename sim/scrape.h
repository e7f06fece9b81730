/* scrape.h: a client of the metrics listener, and a reader of its pages. The simulator, the unit
 * tests and the fuzzer share it. */
#pragma once

#include "base/map.h"
#include "base/task.h"
#include "base/writer.h"

enum { SCRAPE_PORT = 9404, NO_SAMPLE = -2 };

#define HTTP_GET(path) bytes_of_string("GET " path " HTTP/1.1\r\nHost: node\r\n\r\n")

struct http_answer {
    int status;        /* 0 unless a whole answer came. */
    struct bytes body; /* Terminated, and in `text`. */
    struct writer text;
};

/* IO_NO_HANDLE if it could not connect. A failure to send shows in the answer. */
io_handle http_ask(struct task *task, const char *host, struct bytes request, int64_t deadline_ms);
/* Reads until the body is whole or the server hangs up, and closes the socket. The caller frees
 * `text`. */
struct http_answer http_await(struct task *task, io_handle socket, int64_t deadline_ms);

struct sample {
    double value;
    bool is_counter; /* Or part of a histogram: it may only rise. */
    char series[];   /* name{labels} */
};

/* Fills an empty map with `struct sample`, by series. Gives NULL, or the line that breaks the
 * format: a sample outside its family, a series given twice, or a histogram that does not add up.
 */
const char *samples_read(struct map *samples, struct bytes page);
/* Or NO_SAMPLE. */
double sample_value(const struct map *samples, const char *series);
void samples_free(struct map *samples);
