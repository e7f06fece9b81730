/* entries.h: the files beside a segment that are rows of numbers, read as they are. */
#pragma once

#include "base/fs.h"
#include "base/reader.h"

enum { ENTRY_COLUMNS_MAX = 8, ENTRIES_SIZE_MAX = 1024 * MIB };

enum entry_kind { ENTRY_OFFSET, ENTRY_TIME, ENTRY_ABORTED, ENTRY_PRODUCER, ENTRY_KINDS };

struct entry_format {
    const char *suffix, *name;
    size_t header_size;
    struct entry_column {
        const char *name; /* NULL after the last. */
        uint8_t size;
        bool is_relative; /* To the offset in the file's name. */
    } columns[ENTRY_COLUMNS_MAX + 1];
};

extern const struct entry_format entry_formats[ENTRY_KINDS];

struct entries {
    const struct entry_format *format;
    int64_t base_offset;
    struct writer file;
    struct reader rest; /* Has failed if the file ends inside an entry. */
    int64_t row[ENTRY_COLUMNS_MAX];
};

/* The caller frees `file`, whatever the status. */
enum status entries_read(struct task *task, const char *path, enum entry_kind kind,
                         int64_t base_offset, struct entries *entries);
/* Fills `row`. False at the end. */
bool entries_next(struct entries *entries);
