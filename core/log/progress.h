/* progress.h: how far a starting node has come with loading its logs. It is kept in
 * env->meters.recovery, and told in a line of the log every PROGRESS_INTERVAL_MS. */
#pragma once

#include "base/env.h"

enum { PROGRESS_INTERVAL_MS = 2000 };

void progress_begin(struct env *env);
void progress_end(struct env *env);

/* Each does nothing outside those two. */
void progress_expect_log(struct env *env);
void progress_note_log(struct env *env);
void progress_note_read(struct env *env, size_t size);
