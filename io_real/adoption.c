#include "io_real/adoption.h"

#include <stdio.h>

#include "inspect/survey.h"
#include "io_real/offline.h"
#include "node/takeover.h"

bool adoption_command(struct task *task, const struct config_source *source, bool is_json) {
    struct printer printer = offline_printer(task->env, is_json);
    struct adoption adoption = {&printer};
    struct config *config = adoption_load_config(task, &adoption, *source);
    if (config != NULL && adoption_check(task, &adoption, config)) {
        /* A newer file ends the process here, as it would end a start. */
        printer.has_failed |= fflush(stdout) != 0;
        survey_formats(task, config, takeover_last_tenant(task, config) == TENANT_OTHER);
    }
    adoption_print_summary(&adoption);
    image_free(adoption.image);
    config_free(config);
    writer_free(&printer.line);
    return fflush(stdout) == 0 && !printer.has_failed && adoption.obstacles == 0;
}

bool adoption_may_open(struct task *task, struct adoption_start *start) {
    enum tenant tenant = takeover_last_tenant(task, start->config);
    start->is_due = tenant != TENANT_KLAMM;
    if (tenant != TENANT_OTHER) return survey_formats(task, start->config, false);

    struct adoption adoption = {0};
    if (adoption_check(task, &adoption, start->config)) {
        start->image = adoption.image;
        return survey_formats(task, start->config, true);
    }
    image_free(adoption.image);
    log_error(task->env,
              "klamm cannot take this node over, and has changed nothing. Start Kafka on it again, "
              "remove the obstacles above, and see `klamm check --adopt` pass.");
    return false;
}

bool adoption_claimed(struct task *task, struct adoption_start *start) {
    bool is_done = !start->is_due || takeover_run(task, start->config, start->image);
    image_free(start->image);
    start->image = NULL;
    return is_done;
}
