#include "inspect/adopt.h"

#include <stdio.h>

#include "security/security.h"

void adoption_report(struct adoption *adoption, enum severity severity, const char *subject,
                     const char *problem, const char *remedy, ...) {
    char advice[LOG_LINE_MAX];
    va_list values;
    va_start(values, remedy);
    vsnprintf(advice, sizeof advice, remedy, values);
    va_end(values);
    bool is_obstacle = severity == SEVERITY_OBSTACLE;
    ++*(is_obstacle ? &adoption->obstacles : &adoption->cautions);

    struct printer *printer = adoption->printer;
    if (printer == NULL) {
        LOG_AT(adoption->task->env, is_obstacle ? LOG_ERROR : LOG_WARN, "%s: %s %s", subject,
               problem, advice);
        return;
    }
    print_begin(printer, is_obstacle ? "obstacle" : "caution");
    print_string(printer, "subject", subject);
    print_string(printer, "problem", problem);
    print_string(printer, "remedy", advice);
    print_end(printer);
}

static void on_refusal(void *context, const struct config_error *error) {
    adoption_report(context, SEVERITY_OBSTACLE, "settings", error->text,
                    "Change the file, and see that nothing relies on the setting.");
}

struct config *adoption_load_config(struct task *task, struct adoption *adoption,
                                    struct config_source source) {
    adoption->task = task;
    source.on_refusal = on_refusal;
    source.context = adoption;
    struct config_error error;
    struct config *config = config_load(task->env, &source, &error);
    if (config == NULL)
        adoption_report(adoption, SEVERITY_OBSTACLE, "settings", error.text,
                        "Change the file and check again: nothing after this was checked.");
    return config;
}

static void check_security(struct adoption *adoption) {
    struct security security = {adoption->task->env, adoption->config, &adoption->image};
    struct config_error error;
    if (!security_open(adoption->task, &security, &error))
        adoption_report(adoption, SEVERITY_OBSTACLE, "security", error.text,
                        "Make that change while the node still runs Kafka, and check again.");
    security_close(adoption->task, &security);
}

bool adoption_check(struct task *task, struct adoption *adoption, const struct config *config) {
    adoption->task = task;
    adoption->config = config;
    adoption->image = image_create(task->env);
    adoption_check_directories(adoption);
    adoption_read_metadata(adoption);
    adoption_check_cluster(adoption);
    check_security(adoption);
    return adoption->obstacles == 0;
}

void adoption_print_summary(const struct adoption *adoption) {
    struct printer *printer = adoption->printer;
    print_begin(printer, "checked");
    print_flag(printer, "adoptable", adoption->obstacles == 0);
    print_number(printer, "obstacles", adoption->obstacles);
    print_number(printer, "cautions", adoption->cautions);
    print_end(printer);
}
