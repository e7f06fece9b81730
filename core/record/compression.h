/* compression.h: Kafka's four codecs, in the framings that its clients use.
 *
 * Contexts and one output buffer live in a worker's scratch, of which this module owns `state`, so
 * a steady stream of batches allocates nothing. A result lasts until the scratch's next use, and
 * must not be the input of that use. */
#pragma once

#include "base/env.h"
#include "record/batch.h"

/* What the records of one batch may decompress to. */
enum { DECOMPRESSED_SIZE_MAX = 64 * MIB };

/* As in `compression.type`. */
const char *codec_name(enum codec codec);

/* STATUS_MALFORMED, STATUS_TOO_LARGE or, for an unknown codec, STATUS_UNSUPPORTED. CODEC_NONE gives
 * the input back and leaves the scratch alone. */
enum status codec_decompress(enum codec codec, struct bytes input, struct io_scratch *scratch,
                             struct bytes *output);
/* What that can cost at worst, as the cost of a job. It reads only the headers of blocks. */
size_t codec_cost(enum codec codec, struct bytes input);

struct compression {
    enum codec codec;
    int level; /* As in Kafka's compression.*.level, or 0 for the codec's default. */
};

/* In a form that every client reads. The input is at most DECOMPRESSED_SIZE_MAX. */
struct bytes compression_apply(struct compression compression, struct bytes input,
                               struct io_scratch *scratch);

static inline struct bytes codec_compress(enum codec codec, struct bytes input,
                                          struct io_scratch *scratch) {
    return compression_apply((struct compression){.codec = codec}, input, scratch);
}

/* The records of a whole batch, for record_cursor_make. */
static inline enum status batch_decompress(const struct batch *batch, struct io_scratch *scratch,
                                           struct bytes *records) {
    return codec_decompress(batch_codec(batch), batch_payload(batch), scratch, records);
}

/* A scratch on the node's own memory, for use on the core thread: pass `&own->scratch`. */
struct env_scratch {
    struct io_scratch scratch;
    struct env *env;
};

struct env_scratch env_scratch_make(struct env *env);
/* Frees what the codecs kept. The scratch can be used again. */
void env_scratch_free(struct env_scratch *own);
