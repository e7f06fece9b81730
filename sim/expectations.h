/* expectations.h: holds a run to its scenario's `expect` lines. */
#pragma once

#include "protocol/codec.h"
#include "sim/scenario.h"

struct run;

/* Sees each answer that a client decodes. */
void expectations_on_answer(struct run *run, const struct api_schema *api, const void *response);
/* Once the run has ended. A violation that was expected moves to outcome->expected. */
void expectations_judge(struct run *run);
