/* survey.h: looks for data in a newer format (log/newer.h) before a start has written anything. The
 * readers refuse such data too, but by then the quorum has voted and the logs are being opened. */
#pragma once

#include "base/task.h"
#include "config/config.h"

/* Changes nothing. False if it has stopped the node. It reads the metadata log and the files at the
 * top of each directory, and each partition's small files too if `another_has_run` there. */
bool survey_formats(struct task *task, const struct config *config, bool another_has_run);
