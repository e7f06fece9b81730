#include "base/writer.h"

#include <stdio.h>

enum { CAPACITY_MIN = 256 };

void writer_grow(struct writer *writer, size_t room) {
    size_t doubled = MAX(2 * writer->capacity, CAPACITY_MIN);
    writer->capacity = MAX(doubled, writer->size + room + 1);
    writer->data = memory_resize(writer->env, writer->data, writer->capacity);
}

void write_text(struct writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    size_t size = (size_t)MAX(length, 0);
    va_start(arguments, format);
    vsnprintf((char *)writer_extend(writer, size), size + 1, format, arguments);
    va_end(arguments);
}

void writer_splice(struct writer *writer, struct file_range *range) {
    *ARRAY_PUSH(writer->env, writer->splices) = (struct writer_splice){writer->size, range};
    writer->spliced_size += range->size;
}

void writer_free(struct writer *writer) {
    FOR_EACH (splice, writer->splices) file_range_release(splice->range);
    ARRAY_FREE(writer->env, writer->splices);
    memory_free(writer->env, writer->data);
    *writer = (struct writer){.env = writer->env};
}
