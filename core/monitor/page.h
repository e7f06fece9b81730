/* page.h: writes one scrape in Prometheus's text format, version 0.0.4. Its samples come family by
 * family, and no function here waits but page_pace. */
#pragma once

#include "base/arena.h"
#include "base/histogram.h"
#include "base/task.h"
#include "base/writer.h"

#define PAGE_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    PAGE_SLICE = 256,           /* Steps of work between two yields. */
    LABEL_VALUE_SIZE_MAX = 255, /* Any topic's name fits. */
};

/* The caller sets the first two fields and `arena.env`, and frees the arena in the end. */
struct page {
    struct task *task;
    struct writer *text;
    struct arena arena; /* For labels, and for what is copied before a wait. */
    const char *family;
    size_t steps;
};

/* name="value", in the page's arena. Any bytes are safe, and different values give different
 * labels: a control character, a byte that is not UTF-8 and "%" become %XX, and the end of a value
 * that is too long gives way to a hash of all of it. */
const char *page_label(struct page *page, const char *name, struct bytes value);
const char *page_word(struct page *page, const char *name, const char *value);
const char *page_join(struct page *page, const char *labels, const char *more);

/* Begins a family of catalog.h. */
void page_family(struct page *page, const char *name);

/* Samples of that family. `labels` may be empty. */
void page_number(struct page *page, const char *labels, int64_t value);
void page_count(struct page *page, const char *labels, uint64_t value);
/* Also for microseconds, as seconds. */
void page_millionths(struct page *page, const char *labels, int64_t value);
void page_histogram(struct page *page, const char *labels, const struct histogram *histogram);

/* A whole family that has one sample. */
void page_sole_number(struct page *page, const char *name, int64_t value);
void page_sole_count(struct page *page, const char *name, uint64_t value);
void page_sole_seconds(struct page *page, const char *name, int64_t duration_us);

/* Counts one step of a long loop, and lets other work run after every PAGE_SLICE of them. */
void page_pace(struct page *page);
