#include "inspect/entries.h"

const struct entry_format entry_formats[ENTRY_KINDS] = {
    [ENTRY_OFFSET] = {".index", "offset_entry", 0, {{"offset", 4, true}, {"position", 4}}},
    [ENTRY_TIME] = {".timeindex", "time_entry", 0, {{"timestamp", 8}, {"offset", 4, true}}},
    [ENTRY_ABORTED] = {".txnindex",
                       "aborted_transaction",
                       0,
                       {{"version", 2},
                        {"producer_id", 8},
                        {"first_offset", 8},
                        {"last_offset", 8},
                        {"last_stable_offset", 8}}},
    [ENTRY_PRODUCER] = {".snapshot",
                        "producer",
                        10,
                        {{"producer_id", 8},
                         {"producer_epoch", 2},
                         {"last_sequence", 4},
                         {"last_offset", 8},
                         {"offset_delta", 4},
                         {"timestamp", 8},
                         {"coordinator_epoch", 4},
                         {"transaction_first_offset", 8}}},
};

/* Kafka sizes the indexes of an active segment in advance, and a kill leaves the zeros there. */
static size_t size_without_padding(struct bytes file, size_t entry_size) {
    size_t size = file.size;
    while (size > 0 && file.data[size - 1] == 0) size--;
    return MIN(file.size, (size + entry_size - 1) / entry_size * entry_size);
}

enum status entries_read(struct task *task, const char *path, enum entry_kind kind,
                         int64_t base_offset, struct entries *entries) {
    const struct entry_format *format = &entry_formats[kind];
    *entries = (struct entries){format, base_offset, .file.env = task->env};
    enum status status = fs_read_file(task, path, ENTRIES_SIZE_MAX, &entries->file);
    if (status != STATUS_OK) return status;

    struct bytes file = writer_bytes(&entries->file);
    if (kind == ENTRY_OFFSET || kind == ENTRY_TIME)
        file.size =
            size_without_padding(file, (size_t)format->columns[0].size + format->columns[1].size);
    entries->rest = reader_make(file);
    read_bytes(&entries->rest, format->header_size);
    return STATUS_OK;
}

bool entries_next(struct entries *entries) {
    struct reader *rest = &entries->rest;
    if (rest->remaining == 0) return false;
    int64_t *value = entries->row;
    for (const struct entry_column *column = entries->format->columns; column->name != NULL;
         column++, value++) {
        if (column->size == sizeof(int16_t)) *value = read_int16(rest);
        if (column->size == sizeof(int32_t)) *value = read_int32(rest);
        if (column->size == sizeof(int64_t)) *value = read_int64(rest);
        if (column->is_relative) *value = saturating_add(*value, entries->base_offset);
    }
    return !rest->failed;
}
