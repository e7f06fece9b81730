/* cordon.h: log directories that take no new replicas, as before a disk is retired (KIP-1066). */
#pragma once

#include "config/config.h"

#define CORDONED_LOG_DIRS "cordoned.log.dirs"

/* `list` is * or some of log.dirs. False if it has anything else, which is then passed over. */
bool config_set_cordons(struct config *config, struct bytes list);
bool config_is_cordoned(const struct config *config, const char *path);
