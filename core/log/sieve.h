/* sieve.h: the cleaner's two passes over a run of batches. The first notes each key's latest
 * offset, and the second drops the records that those displace. Both run as jobs, on any bytes.
 *
 * Each pass takes whole batches off the front of `input`, a bounded amount of work at a time. It
 * stops at one that it cannot read, with STATUS_MALFORMED if that fails its CRC and otherwise
 * STATUS_UNSUPPORTED.
 *
 * The records of an aborted transaction displace nothing, and are dropped. A marker is never judged
 * by its key: once nothing is left of its transaction, it gets a horizon and goes as a tombstone
 * does. Other control batches stay. */
#pragma once

#include "log/key_map.h"
#include "record/rewrite.h"

/* One transaction, as far as the sieve has come. */
struct sieve_txn {
    int64_t producer_id;
    bool is_aborted;
    bool had_batches; /* Before its marker, in the input. */
    bool has_remains; /* The second pass sets this when it keeps one of them, even as a header. */
};

/* What the caller knows of one batch. */
struct sieve_hint {
    bool is_anchor;        /* Its header must stay even if no record does. A marker stays whole. */
    struct sieve_txn *txn; /* The one that it is part of or ends, or NULL. */
};

struct sieve {
    struct key_map map;
    int64_t start_offset; /* Where noting begins. */
    int64_t end_offset;   /* Where it ends, which is lowered if the map fills. The second pass
                             leaves all from here on as it is. */
    int64_t now_ms;       /* Wall clock. Clean tombstones whose horizon has come are dropped... */
    int64_t horizon_ms;   /* ...and dirty ones are given this one. */

    struct bytes input;
    const struct sieve_hint *hints; /* One for each batch of the input. */
    bool markers_have_keys;         /* A bug, for the simulator to catch. */

    /* Results. The caller resets the last two when it likes. */
    enum status status;
    struct job_bytes output; /* What the latest call kept. */
    bool changed;
    int64_t next_horizon_ms; /* The earliest among the tombstones and markers that were kept. */

    struct job_bytes records; /* Private. */
};

void sieve_note(struct sieve *sieve, struct io_scratch *scratch);
void sieve_filter(struct sieve *sieve, struct io_scratch *scratch);
void sieve_free(struct sieve *sieve, struct io_scratch *scratch);
