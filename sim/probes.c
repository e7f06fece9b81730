#include "sim/probes.h"

#include <stdlib.h>

enum { COLUMNS = 96 };

static int compare_with_name(const void *key, const void *entry) {
    const struct bytes *text = key;
    const char *name = *(const char *const *)entry;
    size_t size = strlen(name);
    int order = memcmp(text->data, name, MIN(text->size, size));
    return order != 0 ? order : (text->size > size) - (text->size < size);
}

int probe_find(struct bytes name) {
    if (name.size == 0) return -1;
    const char *const *found =
        bsearch(&name, probe_names, (size_t)probe_count, sizeof *probe_names, compare_with_name);
    return found != NULL ? (int)(found - probe_names) : -1;
}

void probe_set_merge(struct probe_set *set, const struct probe_set *other) {
    for (size_t i = 0; i < COUNT_OF(set->words); i++) set->words[i] |= other->words[i];
}

void probes_report(const struct probe_set *reached, FILE *out) {
    int count = 0;
    for (int i = 0; i < probe_count; i++) count += probe_set_has(reached, i);
    fprintf(out, "probes: %d of %d reached%s", count, probe_count,
            count < probe_count ? "; no run reached" : "");
    for (int i = 0, column = COLUMNS; i < probe_count; i++) {
        if (probe_set_has(reached, i)) continue;
        if (column + (int)strlen(probe_names[i]) >= COLUMNS) column = fprintf(out, "\n   ");
        column += fprintf(out, " %s", probe_names[i]);
    }
    fputc('\n', out);
}
