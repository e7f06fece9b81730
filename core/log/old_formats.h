/* old_formats.h: what a log does for clients and files from before Kafka 0.11. */
#pragma once

#include "log/log.h"
#include "protocol/codec.h"

struct scan;

/* The answer to ListOffsets 0, which knows time only by the segment. It is the start of each
 * segment up to the last that was finished by `timestamp`, and then `end_offset` if that time has
 * passed: the newest `count_max` of them, newest first. INT64_MIN gives only the log's start. */
void log_list_offsets_before(const struct log *log, int64_t timestamp, int64_t end_offset,
                             int32_t count_max, struct arena *arena, struct int64_array *offsets);

/* For a scan that has found no batch where it stands. A sound message of magic 0 or 1 there is
 * neither damage nor a torn tail, and must not be cut or patched: this stops the node and gives
 * STATUS_IO_ERROR. Otherwise STATUS_MALFORMED, or what reading the file gave. */
enum status scan_refuse_old_message(struct scan *scan);
