/* tenant.h: what a scenario with a `tenant` does to its nodes. They get an authorizer and a second
 * listener with SASL, on which they replicate, and they use SASL to the controllers too. The other
 * clients stay on PLAINTEXT, where they are super users. */
#pragma once

#include "base/task.h"
#include "base/writer.h"
#include "config/config.h"
#include "metadata/features.h"
#include "sim/scenario.h"

enum { SASL_PORT = 9094 };

bool scenario_has_tenant(const struct scenario *scenario);

/* Each does nothing unless the scenario has a tenant. */

/* Appends to a node's server.properties, whose listeners have INNER on SASL_PORT. */
void tenants_write_properties(const struct scenario *scenario, struct writer *writer);
/* After storage_format. Without a tenant it still writes levels that are not the default. */
bool tenants_format(struct task *task, const struct scenario *scenario, const struct config *config,
                    struct feature_levels levels);
