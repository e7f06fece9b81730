/* guarded.h: a checksum for the small files that Kafka's formats leave without one.
 *
 * NAME.sum has two slots, for the newest contents of NAME and for those before them, so that either
 * may outlive a crash. A slot is a size, a CRC32C, which locates a flipped bit, and an XXH3, which
 * confirms it. Contents that fit neither slot may be the work of Kafka or of an operator, so they
 * are left to their parser. */
#pragma once

#include "base/fs.h"

#define GUARD_SUFFIX ".sum"

enum { GUARD_SLOT_SIZE = 16, GUARD_SIZE = 2 * GUARD_SLOT_SIZE };

enum guard_verdict {
    GUARD_FOREIGN,
    GUARD_SOUND,
    GUARD_MENDED,
    GUARD_OVERTAKEN, /* The older contents, one bit from the newer: a crash is enough to explain it.
                      */
};

/* Takes any bytes. Under the last two verdicts it has flipped one bit of `data`. */
enum guard_verdict guarded_judge(struct bytes sums, uint8_t *data, size_t size);

/* As fs_read_file, into an empty writer. A file that is mended is saved again. `verdict` may be
 * NULL. */
enum status guarded_read(struct task *task, const char *directory, const char *name,
                         size_t size_max, struct writer *contents, enum guard_verdict *verdict);
/* As fs_replace_file. */
enum status guarded_write(struct task *task, const char *directory, const char *name,
                          struct bytes contents);
