/* postmortem.h: runs `klamm check`, `klamm dump` and a takeover on a copy of a stopped node's disk.
 * Whatever a crash or a power loss leaves behind, they must not call it damage. */
#pragma once

#include "sim/member.h"

/* Does nothing unless the scenario says `postmortem`. A disk that may have rotted gets only the
 * server's look for newer formats. It leaves no mark on the run. */
void postmortem_hold(struct member *member);
