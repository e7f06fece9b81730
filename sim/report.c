#include "sim/report.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "sim/heap.h"
#include "sim/plan.h"

static bool outcome_is_within_budget(const struct outcome *outcome) {
    return outcome->metrics[METRIC_PARTITIONS_OVER_BUDGET] == 0;
}

static double outcome_batches_per_second(const struct outcome *outcome) {
    return 1000.0 * (double)outcome->metrics[METRIC_ACKED_BATCHES] /
           (double)MAX(outcome->simulated_ms, 1);
}

/* False, after saying why, if the file could not be written. */
static bool report_write_repro(const struct report *report, uint64_t seed,
                               const struct outcome *outcome, const char *path) {
    struct heap heap;
    struct writer text = {.env = heap_init(&heap)};
    struct plan plan;
    plan_make(&plan, report->scenario, seed);
    write_text(&text, "# At %" PRId64 " ms, %s: %s\n", outcome->simulated_ms, outcome->verdict.name,
               outcome->verdict.text);
    plan_write_repro(&plan, report->bug, &text);

    mkdir(report->repro_directory, 0777);
    FILE *file = fopen(path, "w");
    bool written = file != NULL && fwrite(text.data, 1, text.size, file) == text.size;
    if (file != NULL && fclose(file) != 0) written = false;
    if (!written) fprintf(stderr, "klamm-sim: cannot write %s: %s\n", path, strerror(errno));
    writer_free(&text);
    return written;
}

static void print_json_string(FILE *out, const char *key, const char *text) {
    fprintf(out, ",\"%s\":\"", key);
    for (; *text != '\0'; text++) {
        unsigned char character = (unsigned char)*text;
        if (character == '"' || character == '\\') fputc('\\', out);
        if (character < ' ') {
            fprintf(out, "\\u%04x", character);
        } else {
            fputc(character, out);
        }
    }
    fputc('"', out);
}

static void report_print_json(const struct report *report, uint64_t seed,
                              const struct outcome *outcome, const char *repro) {
    FILE *out = report->runs;
    bool failed = verdict_is_bad(&outcome->verdict);
    fprintf(out,
            "{\"scenario\":\"%s\",\"seed\":%" PRIu64 ",\"result\":\"%s\",\"digest\":\"%016" PRIx64
            "\",\"events\":%" PRIu64 ",\"simulated_ms\":%" PRId64,
            report->scenario->name.text, seed, failed ? "fail" : "pass", outcome->digest,
            outcome->events, outcome->simulated_ms);
    for (size_t i = 0; i < METRIC_WORD_COUNT; i++)
        fprintf(out, ",\"%s\":%" PRIu64, metric_names[i], outcome->metrics[i]);
    fprintf(out, ",\"acked_batches_per_second\":%.1f,\"within_budget\":%s,\"faults\":",
            outcome_batches_per_second(outcome),
            outcome_is_within_budget(outcome) ? "true" : "false");
    for (size_t i = 0; i < FAULT_COUNTER_COUNT; i++)
        fprintf(out, "%c\"%s\":%" PRIu64, i == 0 ? '{' : ',', fault_names[i], outcome->faults[i]);
    fputc('}', out);
    if (report->bug != NULL) print_json_string(out, "bug", report->bug);
    if (failed) {
        print_json_string(out, "violation", outcome->verdict.name);
        print_json_string(out, "detail", outcome->verdict.text);
    }
    if (repro != NULL) print_json_string(out, "repro", repro);
    fputs("}\n", out);
}

static void report_print_text(const struct report *report, uint64_t seed,
                              const struct outcome *outcome, const char *repro) {
    FILE *out = report->runs;
    const char *name = report->scenario->name.text;
    double seconds = (double)outcome->simulated_ms / 1000;
    if (verdict_is_bad(&outcome->verdict)) {
        fprintf(out, "%s seed %" PRIu64 ": FAIL at %.3f s: %s\n    %s\n", name, seed, seconds,
                outcome->verdict.name, outcome->verdict.text);
        if (repro != NULL)
            fprintf(out, "    replay: %s replay %s --trace trace.txt\n", report->program, repro);
    } else if (report->each_run) {
        fprintf(out,
                "%s seed %" PRIu64 ": pass, %.3f s, %" PRIu64 " events, digest %016" PRIx64 "\n",
                name, seed, seconds, outcome->events, outcome->digest);
    }
}

static void report_add(struct report *report, const struct outcome *outcome) {
    report->run_count++;
    report->failure_count += verdict_is_bad(&outcome->verdict);
    report->within_budget_count += outcome_is_within_budget(outcome);
    report->leader_change_count += outcome->metrics[METRIC_LEADER_CHANGES_IN_FLIGHT] > 0;
    report->total.simulated_ms += outcome->simulated_ms;
    for (size_t i = 0; i < METRIC_WORD_COUNT; i++) report->total.metrics[i] += outcome->metrics[i];
    for (size_t i = 0; i < FAULT_COUNTER_COUNT; i++) report->total.faults[i] += outcome->faults[i];
}

void report_run(void *context, uint64_t seed, const struct outcome *outcome) {
    struct report *report = context;
    report_add(report, outcome);
    struct path path =
        path_format("%s/%s-%" PRIu64 "%s%s", report->repro_directory, report->scenario->name.text,
                    seed, report->bug != NULL ? "-" : "", report->bug != NULL ? report->bug : "");
    const char *repro = NULL;
    if (verdict_is_bad(&outcome->verdict)) {
        repro = report->repro;
        if (repro == NULL && report_write_repro(report, seed, outcome, path.text))
            repro = path.text;
    }
    (report->json ? report_print_json : report_print_text)(report, seed, outcome, repro);
    fflush(report->runs);
}

static bool scenario_has_fault(const struct scenario *scenario, enum fault_kind kind) {
    for (size_t i = 0; i < scenario->rates.count; i++)
        if (scenario->rates.items[i].model.kind == kind && scenario->rates.items[i].chance > 0)
            return true;
    for (size_t i = 0; i < scenario->script.count; i++)
        if (scenario->script.items[i].kind == kind) return true;
    return false;
}

static bool report_check_coverage(const struct report *report) {
    bool covered = true;
    for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        if (report->run_count < COVERAGE_RUNS_MIN || report->total.faults[kind] > 0 ||
            !scenario_has_fault(report->scenario, kind))
            continue;
        fprintf(report->summary, "    FAIL: %s is enabled and never struck\n", fault_names[kind]);
        covered = false;
    }
    return covered;
}

bool report_finish(struct report *report) {
    FILE *out = report->summary;
    double percent = 100.0 / (double)MAX(report->run_count, 1);
    fprintf(out,
            "%s: %" PRIu64 " passed, %" PRIu64 " failed\n"
            "    %.0f acked batches per simulated second; %.0f%% of runs within budget;\n"
            "    %.0f%% changed a leader with acks=all writes in flight\n",
            report->scenario->name.text, report->run_count - report->failure_count,
            report->failure_count, outcome_batches_per_second(&report->total),
            percent * (double)report->within_budget_count,
            percent * (double)report->leader_change_count);

    int column = fprintf(out, "    faults:");
    for (size_t i = 0; i < FAULT_COUNTER_COUNT; i++) {
        if (report->total.faults[i] == 0) continue;
        if (column > 72) column = fprintf(out, "\n           ");
        column += fprintf(out, " %s=%" PRIu64, fault_names[i], report->total.faults[i]);
    }
    fputc('\n', out);
    return report_check_coverage(report) && report->failure_count == 0;
}
