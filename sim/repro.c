#include "sim/repro.h"

#include <errno.h>
#include <stdio.h>

#include "sim/words.h"

enum {
    COMMENT_WIDTH = 98,
    /* The time of a crash is that of the event before it. */
    CRASH_MARGIN_MS = 1000,
};

static void write_comment(struct writer *writer, const char *text) {
    for (size_t size; (size = strlen(text)) > 0; text += strspn(text, " ")) {
        if (size > COMMENT_WIDTH) {
            const char *space = memrchr(text, ' ', COMMENT_WIDTH);
            size = space != NULL ? (size_t)(space - text) : COMMENT_WIDTH;
        }
        write_text(writer, "# ");
        for (; size > 0; size--, text++) write_int8(writer, *text >= ' ' ? (int8_t)*text : '?');
        write_int8(writer, '\n');
    }
}

static bool line_belongs_in_repro(struct words words) {
    static const char *const replaced[] = {"",    "name",  "seed", "seeds",     "build",
                                           "bug", "fault", "at",   "overspend", "duration"};
    struct bytes directive = words_next(&words);
    for (size_t i = 0; i < COUNT_OF(replaced); i++)
        if (bytes_equal_string(directive, replaced[i])) return false;
    /* These are about a sweep, but one that allows a violation also changes a run's result. */
    return !bytes_equal_string(directive, "expect") ||
           !bytes_equal_string(words_next(&words), "sometimes") ||
           bytes_equal_string(words_next(&words), "violation");
}

/* With the plan's value for each setting in it. */
static void write_line(const struct plan *plan, struct words words, struct writer *writer) {
    const struct scenario *scenario = plan->scenario;
    const char *separator = "";
    for (struct bytes word; (word = words_next(&words)).size > 0; separator = " ") {
        size_t index = 0;
        while (index < scenario->settings.count &&
               scenario->settings.items[index].key.data != word.data)
            index++;
        if (index == scenario->settings.count) {
            write_text(writer, "%s%.*s", separator, BYTES_ARG(word));
        } else {
            write_text(writer, " %.*s=%s", BYTES_ARG(scenario->settings.items[index].key),
                       plan->values[index].text);
        }
    }
    write_int8(writer, '\n');
}

void repro_write(const struct plan *plan, const char *bug, const struct outcome *outcome,
                 struct writer *writer) {
    const struct scenario *scenario = plan->scenario;
    int64_t until_ms = FOREVER;
    if (outcome != NULL) {
        const struct verdict *verdict = &outcome->verdict;
        char story[sizeof *verdict + 64];
        snprintf(story, sizeof story, "At %" PRId64 " ms, %s: %s", outcome->simulated_ms,
                 verdict->name, verdict->text);
        write_comment(writer, story);
        bool has_died = strcmp(verdict->name, "crash") == 0 || strcmp(verdict->name, "hang") == 0;
        until_ms = outcome->simulated_ms + (has_died ? CRASH_MARGIN_MS : 0);
    }
    write_text(writer, "name %s\nseed %" PRIu64 "\nbuild %s\n", scenario->name.text, plan->seed,
               build_id);
    if (bug != NULL) write_text(writer, "bug %s\n", bug);
    write_text(writer, "\nduration %" PRId64 "ms\n", scenario->duration_ms);
    for (struct bytes rest = scenario->text; rest.size > 0;) {
        struct words words = words_make(text_next_line(&rest), NULL);
        if (line_belongs_in_repro(words)) write_line(plan, words, writer);
    }
    write_int8(writer, '\n');
    for (size_t i = 0; i < plan->faults.count && plan->faults.items[i].at_ms <= until_ms; i++)
        fault_write(scenario, &plan->faults.items[i], writer);
}

bool repro_save(const char *path, struct bytes text) {
    FILE *file = fopen(path, "w");
    bool written = file != NULL && fwrite(text.data, 1, text.size, file) == text.size;
    if (file != NULL && fclose(file) != 0) written = false;
    if (!written) fprintf(stderr, "klamm-sim: cannot write %s: %s\n", path, strerror(errno));
    return written;
}
