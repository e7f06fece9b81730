#include "sim/journal.h"

#include <stdio.h>
#include <stdlib.h>

#include "io_sim/heap.h"

struct journal_entry {
    int64_t at_us;
    uint64_t digest_before;
    const char *what; /* NULL unless a process saw it. */
    uint32_t size;
    enum status status;
    char host[16];
};

void journal_on_event(struct journal *journal, const struct world *world) {
    if (journal->count == JOURNAL_EVENTS_MAX) return;
    journal->entries = must_reserve(journal->entries, &journal->capacity, journal->count + 1,
                                    sizeof *journal->entries);
    journal->entries[journal->count++] =
        (struct journal_entry){.at_us = world_now_us(world), .digest_before = world_digest(world)};
}

void journal_on_completion(struct journal *journal, const struct world *world,
                           struct process *process, const struct io_op *op,
                           struct io_result result) {
    if (journal->count != world_events(world)) return;
    struct journal_entry *entry = &journal->entries[journal->count - 1];
    entry->what = op != NULL ? world_kind_name(op->kind) : "timer";
    entry->size = (uint32_t)result.size;
    entry->status = result.status;
    const char *host = host_name(process_host(process));
    memcpy(entry->host, host, MIN(strlen(host), sizeof entry->host - 1));
}

void journal_free(struct journal *journal) {
    free(journal->entries);
    *journal = (struct journal){0};
}

struct description {
    char text[160];
};

static struct description journal_describe(const struct journal *journal, size_t index) {
    struct description words = {"the end of the run"};
    if (index >= journal->count) return words;
    const struct journal_entry *entry = &journal->entries[index];
    if (entry->what == NULL) {
        snprintf(words.text, sizeof words.text, "one of the simulator's own at %" PRId64 " us",
                 entry->at_us);
    } else {
        snprintf(words.text, sizeof words.text, "%s's %s (%s, size %u) at %" PRId64 " us",
                 entry->host, entry->what, status_text(entry->status), entry->size, entry->at_us);
    }
    return words;
}

void journal_compare(const struct journal journals[2], const struct outcome outcomes[2],
                     struct verdict *verdict) {
    if (outcomes[0].digest == outcomes[1].digest &&
        strcmp(outcomes[0].verdict.name, outcomes[1].verdict.name) == 0)
        return;
    /* The event before the first digest that differs is the one that made it so. */
    size_t shared = MIN(journals[0].count, journals[1].count), same = 0;
    while (same < shared &&
           journals[0].entries[same].digest_before == journals[1].entries[same].digest_before)
        same++;
    if (same == shared && (journals[0].count == journals[1].count || shared == 0)) {
        verdict_fail(verdict, "nondeterminism", "a rerun differs after its first %zu events", same);
        return;
    }
    size_t index = same == shared ? shared : MAX(same, 1) - 1;
    struct description first = journal_describe(&journals[0], index);
    struct description again = journal_describe(&journals[1], index);
    verdict_fail(verdict, "nondeterminism", "event %zu was %s, and in a rerun %s", index + 1,
                 first.text,
                 strcmp(first.text, again.text) != 0 ? again.text : "the same with other bytes");
}
