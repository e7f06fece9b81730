/* batches.h: making and mutating record batches. */
#pragma once

#include "fuzz/support/workshop.h"
#include "record/builder.h"

enum { SAMPLE_RECORD_COUNT = 3 };
/* Just before the wall clock of a new world. */
#define SAMPLE_TIMESTAMP INT64_C(1767225599000)

struct bytes batch_sample(struct workshop *workshop, struct batch_fields fields, enum codec codec);
/* From producer 7, in its epoch 0. */
struct batch_fields batch_fields_idempotent(int32_t base_sequence);

/* Changes the header, the codec, the compressed bytes or the records of one batch in a series, and
 * nearly always mends its length and CRC. `mutate_value` is for the value of a data record. */
struct bytes mutate_batches(struct workshop *workshop, struct bytes input, mutate_fn *mutate_value);
