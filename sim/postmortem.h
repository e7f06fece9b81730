/* postmortem.h: runs `klamm check` and `klamm dump` on a copy of a stopped node's disk. Whatever a
 * crash or a power loss leaves behind, they must not call it damage. */
#pragma once

#include "sim/member.h"

/* Does nothing unless the scenario says `postmortem`, or once a disk has rotted. It leaves no mark
 * on the run. */
void postmortem_hold(struct member *member);
