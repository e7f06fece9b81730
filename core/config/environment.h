/* environment.h: settings from variables, named as Apache Kafka's container image names them. After
 * KAFKA_, one underscore is a dot, two are an underscore and three are a dash. */
#pragma once

#include "config/properties.h"

/* The `line` of a property that came from a variable. */
enum { ENVIRONMENT_LINE = -1 };

/* Appends the settings among `variables`, which are each NAME=VALUE and end with NULL. The values
 * are borrowed. False if there are more than PROPERTIES_COUNT_MAX. */
bool environment_read(struct arena *arena, const char *const *variables,
                      struct properties *properties);
