/* klamm-tables prints the table of APIs, settings or metrics, a row a line with tabs between its
 * cells, for tools/update_docs.py; or the keys of the settings that have an effect, for the lint.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "config/setting.h"
#include "monitor/catalog.h"
#include "node/api.h"

/* Key, name, first and last version, and the listeners that serve it. */
static void print_api(const struct api *api) {
    bool on_broker = api_handler_is_set(&api->on_broker);
    bool on_controller = api_handler_is_set(&api->on_controller);
    const char *sole_listener = on_broker ? "broker" : "controller";
    printf("%d\t%s\t%d\t%d\t%s\n", api->schema->key, api->schema->name, api->schema->version_min,
           api_version_max(api), on_broker && on_controller ? "both" : sole_listener);
}

static void print_name(const char *name) {
    if (name == NULL || name[0] == '\0') {
        printf("%s\t", name == NULL ? "none" : "empty");
    } else {
        printf("`%s`\t", name);
    }
}

static void print_allowed(const struct setting *row) {
    if (row->synonym_of != NULL) {
        printf("as `%s`\t", row->synonym_of);
    } else if (row->lack != NULL) {
        printf("the default\t");
    } else if (row->type == SETTING_INTEGER && row->max >= INT32_MAX) {
        printf("%" PRId64 " or more\t", row->min);
    } else if (row->type == SETTING_INTEGER) {
        printf("%" PRId64 " to %" PRId64 "\t", row->min, row->max);
    } else {
        const char *other = row->type == SETTING_RATIO ? "0 to 1" : "text";
        printf("%s\t", row->choices != NULL ? row->choices : other);
    }
}

/* The topic's key if it has one, the node's, the default, what is allowed, and the meaning if the
 * table knows it. */
static void print_setting(const struct setting *row) {
    if (row->topic_key != NULL) print_name(row->topic_key);
    print_name(row->key);
    print_name(row->fallback);
    print_allowed(row);
    if (row->lack != NULL) printf("%s.", row->lack);
    if (row->idle != NULL) printf("No effect: %s.", row->idle);
    printf("\n");
}

static void print_if_honoured(const struct setting *row) {
    if (row->lack == NULL && row->idle == NULL && row->synonym_of == NULL)
        printf("%s\n", row->key != NULL ? row->key : row->topic_key);
}

static void print_metric(const struct metric_family *family) {
    printf("`%s`\t%s\t%s\t%s\n", family->name, family->type, family->labels, family->help);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "apis") == 0) {
        for (size_t i = 0; i < api_count; i++) print_api(&apis[i]);
    } else if (argc == 2 && strcmp(argv[1], "settings") == 0) {
        for (size_t i = 0; i < setting_count; i++) print_setting(&settings[i]);
    } else if (argc == 2 && strcmp(argv[1], "metrics") == 0) {
        for (size_t i = 0; i < metric_family_count; i++) print_metric(&metric_families[i]);
    } else if (argc == 2 && strcmp(argv[1], "honoured") == 0) {
        for (size_t i = 0; i < setting_count; i++) print_if_honoured(&settings[i]);
    } else {
        fprintf(stderr, "Usage: klamm-tables apis|settings|metrics|honoured\n");
        return 2;
    }
    return 0;
}
