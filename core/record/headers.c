#include "record/headers.h"

#include "record/layout.h"

struct reader record_headers(const struct record *record) {
    struct reader reader = reader_make(record->bytes);
    reader = reader_make(take_field(&reader));
    read_int8(&reader);
    take_varlong(&reader);
    take_varint(&reader);
    take_field(&reader);
    take_field(&reader);
    take_varint(&reader);
    return reader;
}

bool record_header_next(struct reader *headers, struct record_header *header) {
    header->key = take_field(headers);
    header->value = take_field(headers);
    return !headers->failed;
}
