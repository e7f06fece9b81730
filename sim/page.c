#include "sim/page.h"

#include <stdlib.h>

#include "sim/json.h"

static const char marker[] = "[\"rows go here\"]";

enum detail { DETAIL_MESSAGE, DETAIL_NOTE, DETAIL_NONE };

static enum detail row_detail(const char *row) {
    if (strncmp(row, "[\"message\"", 10) == 0) return DETAIL_MESSAGE;
    return strncmp(row, "[\"note\"", 7) == 0 ? DETAIL_NOTE : DETAIL_NONE;
}

/* True if some were left out. */
static bool page_copy_rows(FILE *out, FILE *rows) {
    size_t left[DETAIL_NONE + 1] = {0}, capacity = 0;
    char *row = NULL;
    bool is_cut = false;
    rewind(rows);
    for (ssize_t size; (size = getline(&row, &capacity, rows)) > 0;)
        left[row_detail(row)] += (size_t)size;
    rewind(rows);
    for (ssize_t size; (size = getline(&row, &capacity, rows)) > 0 && row[size - 1] == '\n';) {
        enum detail detail = row_detail(row);
        bool fits = detail == DETAIL_NONE || left[detail] <= PAGE_DETAIL_SIZE_MAX;
        if (fits) fputs(row, out);
        is_cut |= !fits;
        left[detail] -= (size_t)size;
    }
    free(row);
    return is_cut;
}

void page_print(FILE *out, FILE *rows, const struct scenario *scenario, uint64_t seed,
                const char *bug, const struct outcome *outcome) {
    const char *middle = strstr(page_template, marker);
    assert(middle != NULL);
    fwrite(page_template, 1, (size_t)(middle - page_template), out);
    bool is_cut = page_copy_rows(out, rows);

    const struct verdict *verdict = outcome_violation(outcome);
    fprintf(out,
            "[\"run\",{\"seed\":\"%" PRIu64 "\",\"ms\":%" PRId64 ",\"events\":%" PRIu64
            ",\"cut\":%d,\"expected\":%d",
            seed, outcome->simulated_ms, outcome->events, is_cut, verdict == &outcome->expected);
    json_print_member(out, "name", scenario->name.text);
    json_print_member(out, "bug", bug != NULL ? bug : "");
    json_print_member(out, "violation", verdict->name);
    json_print_member(out, "detail", verdict->text);
    fputs(",\"text\":", out);
    json_print_string(out, scenario->text);
    fputs(",\"roles\":[", out);
    for (size_t i = 0; i < scenario->nodes.count; i++) {
        const struct node_shape *node = &scenario->nodes.items[i];
        fprintf(out, "%s\"%s\"", i > 0 ? "," : "",
                !node->is_controller ? "broker"
                : node->is_broker    ? "combined"
                                     : "controller");
    }
    fputs("]}]", out);
    fputs(middle + strlen(marker), out);
}
