#include "monitor/page.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/utf8.h"
#include "monitor/catalog.h"

enum { MILLION = 1000000, ESCAPE_SIZE_MAX = 4, NUMBER_SIZE = 32 };

/* Labels */

/* Takes a character, or a byte of one, off `value`. Gives the size of what stands for it. */
static size_t label_escape_next(struct bytes *value, char *out) {
    uint32_t code;
    size_t size = utf8_read(*value, &code), written = 0;
    if (size == 0 || code == '%' || utf8_is_control(code)) {
        size = 1;
        written = (size_t)snprintf(out, ESCAPE_SIZE_MAX, "%%%02X", value->data[0]);
    } else {
        if (code == '"' || code == '\\') out[written++] = '\\';
        memcpy(out + written, value->data, size);
        written += size;
    }
    *value = bytes_skip(*value, size);
    return written;
}

const char *page_label(struct page *page, const char *name, struct bytes value) {
    char text[LABEL_VALUE_SIZE_MAX + ESCAPE_SIZE_MAX + NUMBER_SIZE];
    struct bytes rest = value;
    size_t size = 0;
    while (rest.size > 0 && size < LABEL_VALUE_SIZE_MAX)
        size += label_escape_next(&rest, text + size);
    text[size] = '\0';
    if (rest.size > 0)
        snprintf(text + size, NUMBER_SIZE, "%%~%016" PRIx64,
                 (uint64_t)XXH3_64bits_withSeed(value.data, value.size, 0));
    return (const char *)arena_format(&page->arena, "%s=\"%s\"", name, text).data;
}

const char *page_word(struct page *page, const char *name, const char *value) {
    return page_label(page, name, bytes_of_string(value));
}

const char *page_join(struct page *page, const char *labels, const char *more) {
    if (labels[0] == '\0') return more;
    return (const char *)arena_format(&page->arena, "%s,%s", labels, more).data;
}

/* Samples */

struct number {
    char text[NUMBER_SIZE];
};

static struct number number_of_count(uint64_t value) {
    struct number number;
    snprintf(number.text, sizeof number.text, "%" PRIu64, value);
    return number;
}

/* Without zeros at the end, which is how queries spell the bounds of a histogram. */
static struct number number_of_millionths(int64_t value) {
    struct number number;
    value = MAX(value, 0);
    int size = snprintf(number.text, sizeof number.text, "%" PRId64 ".%06" PRId64, value / MILLION,
                        value % MILLION);
    while (number.text[size - 1] == '0') size--;
    number.text[size - (number.text[size - 1] == '.')] = '\0';
    return number;
}

static void page_sample(struct page *page, const char *suffix, const char *labels,
                        const char *value) {
    bool is_bare = labels[0] == '\0';
    const char *parts[] = {page->family, suffix, is_bare ? "" : "{", labels, is_bare ? " " : "} ",
                           value,        "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) write_bytes(page->text, bytes_of_string(parts[i]));
}

void page_family(struct page *page, const char *name) {
    const struct metric_family *family = metric_family_named(name);
    page->family = family->name;
    write_text(page->text, "# HELP %s %s\n# TYPE %s %s\n", name, family->help, name, family->type);
}

void page_number(struct page *page, const char *labels, int64_t value) {
    struct number number;
    snprintf(number.text, sizeof number.text, "%" PRId64, value);
    page_sample(page, "", labels, number.text);
}

void page_count(struct page *page, const char *labels, uint64_t value) {
    page_sample(page, "", labels, number_of_count(value).text);
}

void page_millionths(struct page *page, const char *labels, int64_t value) {
    page_sample(page, "", labels, number_of_millionths(value).text);
}

void page_histogram(struct page *page, const char *labels, const struct histogram *histogram) {
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        struct number bound = {"+Inf"};
        if (i < HISTOGRAM_BOUNDS) bound = number_of_millionths(histogram_bounds_us[i]);
        count += histogram->counts[i];
        page_sample(page, "_bucket", page_join(page, labels, page_word(page, "le", bound.text)),
                    number_of_count(count).text);
    }
    page_sample(page, "_sum", labels, number_of_millionths(histogram->sum_us).text);
    page_sample(page, "_count", labels, number_of_count(count).text);
}

void page_sole_number(struct page *page, const char *name, int64_t value) {
    page_family(page, name);
    page_number(page, "", value);
}

void page_sole_count(struct page *page, const char *name, uint64_t value) {
    page_family(page, name);
    page_count(page, "", value);
}

void page_sole_seconds(struct page *page, const char *name, int64_t duration_us) {
    page_family(page, name);
    page_millionths(page, "", duration_us);
}

void page_pace(struct page *page) {
    if (++page->steps % PAGE_SLICE == 0) task_yield(page->task);
}
