#include "sim/sweep.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/interrupt.h"
#include "sim/run.h"

enum { RUN_TIME_MAX_S = 600, LAST_WORDS_MAX = 16 * KIB };

/* Worker n of k runs every k-th seed, and sends each outcome down its pipe. */
struct worker {
    pid_t pid; /* 0 if none runs. */
    int outcomes;
    int errors;              /* A file in memory that is its stderr. */
    struct outcome *current; /* Shared with it. */
    bool is_quiet;
};

/* The seeds that run twice are evenly spaced. */
static bool sweep_reruns(const struct sweep *sweep, uint64_t seed) {
    return seed % CERTAIN * sweep->rerun_chance % CERTAIN < sweep->rerun_chance;
}

static void sweep_run_seed(const struct sweep *sweep, uint64_t seed, struct outcome *outcome) {
    struct run_options options = {seed, sweep->bug, sweep->trace, sweep->view,
                                  .stop_event = sweep->stop_event};
    if (!sweep_reruns(sweep, seed)) {
        run_scenario(sweep->scenario, options, outcome);
        return;
    }
    struct journal journals[2] = {{0}};
    struct outcome outcomes[2];
    for (size_t i = 0; i < 2; i++) {
        options.journal = &journals[i];
        run_scenario(sweep->scenario, options, outcome);
        outcomes[i] = *outcome;
    }
    struct verdict difference = {0};
    journal_compare(journals, outcomes, &difference);
    if (verdict_is_bad(&difference)) outcome->verdict = difference;
    outcome->was_rerun = true;
    for (size_t i = 0; i < 2; i++) journal_free(&journals[i]);
}

static bool sweep_is_over(const struct sweep *sweep) {
    return interrupt_has_come() || (sweep->is_done != NULL && *sweep->is_done);
}

_Noreturn static void worker_main(const struct sweep *sweep, uint64_t seed, int outcomes,
                                  struct outcome *current) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    interrupt_ignore();
    signal(SIGPIPE, SIG_IGN); /* Whoever reads the trace may have seen enough. */
    /* Each run would otherwise give its memory back, for the next to fault in again. */
    mallopt(M_TRIM_THRESHOLD, 1024 * MIB);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    for (; seed <= sweep->last_seed; seed += sweep->job_count) {
        alarm(RUN_TIME_MAX_S);
        sweep_run_seed(sweep, seed, current);
        alarm(0);
        if (sweep->trace != NULL && sweep->trace != stdout && ferror(sweep->trace))
            fputs("klamm-sim: the trace could not all be written\n", stderr);
        if (write(outcomes, current, sizeof *current) != sizeof *current) _exit(EXIT_FAILURE);
    }
    exit(EXIT_SUCCESS);
}

static bool worker_start(struct worker *worker, const struct sweep *sweep, uint64_t seed) {
    int ends[2];
    worker->errors = memfd_create("stderr", 0);
    if (worker->errors < 0 || pipe(ends) != 0) return false;
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0) return false;
    if (pid == 0) {
        close(ends[0]);
        dup2(worker->errors, STDERR_FILENO);
        worker_main(sweep, seed, ends[1], worker->current);
    }
    close(ends[1]);
    worker->pid = pid;
    worker->outcomes = ends[0];
    return true;
}

/* Passes on what the worker wrote to stderr, and says in `verdict` how it died, if it did. */
static void worker_reap(struct worker *worker, struct verdict *verdict) {
    int status = 0;
    while (waitpid(worker->pid, &status, 0) < 0 && errno == EINTR) continue;
    char words[LAST_WORDS_MAX] = "";
    if (pread(worker->errors, words, sizeof words - 1, 0) > 0 && !worker->is_quiet)
        fputs(words, stderr);
    close(worker->outcomes);
    close(worker->errors);
    worker->pid = 0;

    const char *summary = strstr(words, "SUMMARY: "); /* Of a sanitizer's report. */
    if (summary == NULL) summary = words;
    int size = (int)strcspn(summary, "\n");
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
        verdict_fail(verdict, "hang", "the run was still going after %d s", RUN_TIME_MAX_S);
    } else if (WIFSIGNALED(status)) {
        verdict_fail(verdict, "crash", "%s. %.*s", strsignal(WTERMSIG(status)), size, summary);
    } else if (WEXITSTATUS(status) != 0) {
        verdict_fail(verdict, "crash", "exit code %d. %.*s", WEXITSTATUS(status), size, summary);
    }
}

/* False if an interrupt came first. */
static bool worker_collect(struct worker *worker, bool is_last, struct outcome *outcome) {
    _Static_assert(sizeof *outcome <= 4096, "a pipe must deliver an outcome whole");
    ssize_t size = read(worker->outcomes, outcome, sizeof *outcome);
    if (size < 0 && errno == EINTR) return false;
    bool delivered = size == sizeof *outcome;
    assert(worker->current != NULL);
    if (!delivered) *outcome = *worker->current;
    if (!delivered || is_last) worker_reap(worker, &outcome->verdict);
    if (!delivered) verdict_fail(&outcome->verdict, "crash", "the run ended its process");
    return true;
}

static void worker_dismiss(struct worker *worker) {
    if (worker->pid == 0) return;
    kill(worker->pid, SIGKILL);
    worker->is_quiet = true;
    worker_reap(worker, &(struct verdict){0});
}

static void sweep_run_here(const struct sweep *sweep) {
    for (uint64_t seed = sweep->first_seed; seed <= sweep->last_seed && !sweep_is_over(sweep);
         seed++) {
        struct outcome outcome;
        sweep_run_seed(sweep, seed, &outcome);
        sweep->on_outcome(sweep->context, seed, &outcome);
    }
}

bool sweep_run(const struct sweep *sweep) {
    size_t count = sweep->job_count;
    assert(count <= SWEEP_JOBS_MAX && sweep->last_seed <= INT64_MAX);
    if (count == 0) {
        sweep_run_here(sweep);
        return true;
    }
    struct outcome *shared = mmap(NULL, count * sizeof *shared, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return false;

    struct worker workers[SWEEP_JOBS_MAX] = {{0}};
    for (size_t i = 0; i < count; i++)
        workers[i] = (struct worker){.current = &shared[i], .is_quiet = sweep->is_quiet};
    bool working = true;
    for (size_t i = 0; working && i < count && sweep->first_seed + i <= sweep->last_seed; i++) {
        working = worker_start(&workers[i], sweep, sweep->first_seed + i);
    }
    for (uint64_t seed = sweep->first_seed; working && seed <= sweep->last_seed; seed++) {
        struct worker *worker = &workers[(seed - sweep->first_seed) % count];
        bool is_last = seed + count > sweep->last_seed;
        struct outcome outcome;
        if (!worker_collect(worker, is_last, &outcome)) break;
        sweep->on_outcome(sweep->context, seed, &outcome);
        if (sweep_is_over(sweep)) break;
        if (worker->pid == 0 && !is_last) working = worker_start(worker, sweep, seed + count);
    }
    int refusal = errno;
    for (size_t i = 0; i < count; i++) worker_dismiss(&workers[i]);
    munmap(shared, count * sizeof *shared);
    errno = refusal;
    return working;
}
