/* inspect.h: reads the files of a node that is not running. Nothing here changes a file, and every
 * file may hold anything. */
#pragma once

#include "base/task.h"
#include "inspect/printer.h"

/* What the records of a log mean. */
enum contents { CONTENTS_DATA, CONTENTS_METADATA, CONTENTS_OFFSETS, CONTENTS_TRANSACTIONS };

struct dump_options {
    bool skips_records;
    bool knows_contents; /* Otherwise the name of the file's directory tells. */
    enum contents contents;
};

/* Leaves room for the names of a partition and a file. */
enum { INSPECT_PATH_MAX = IO_PATH_MAX / 2 - 16 };

/* Paths are absolute. Each gives false if something was damaged, or after logging why it could not
 * be read. */

/* Prints a segment, an index or a snapshot, or all the segments in a partition's directory. */
bool inspect_dump(struct task *task, const char *path, struct dump_options options,
                  struct printer *printer);
/* Prints what is wrong in a log directory, or in one partition of it, and then a summary. */
bool inspect_check(struct task *task, const char *path, struct printer *printer);
