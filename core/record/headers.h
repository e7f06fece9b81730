/* headers.h: the headers of a record. A broker checks their shape, and only tools look inside. */
#pragma once

#include "record/batch.h"

struct record_header {
    struct bytes key, value; /* The value may be null. */
};

/* Of a record that record_next gave. */
struct reader record_headers(const struct record *record);
/* False at the end. */
bool record_header_next(struct reader *headers, struct record_header *header);
