/* What only the real backend does: signals, the log, locks that other programs see, IPv6, and
 * limits of the system. test_io_contract.c has the rest. */
#include <fcntl.h>
#include <regex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/support/contract.h"

static void locks_conflict_with_posix_locks(struct task *task, void *directory) {
    struct path path = inside(directory, ".lock");
    struct flock whole_file = {.l_type = F_WRLCK};
    io_handle lock = EXPECT(task, STATUS_OK, .kind = IO_LOCK, .path = {path.text}).handle;
    int java = open(path.text, O_RDWR | O_CLOEXEC);
    assert_true(java >= 0);
    assert_int_equal(fcntl(java, F_SETLK, &whole_file), -1);
    fs_close(task->env, &lock);
    assert_int_equal(fcntl(java, F_SETLK, &whole_file), 0);
    EXPECT(task, STATUS_IN_USE, .kind = IO_LOCK, .path = {path.text});
    close(java);
}

static void reads_reach_past_the_page_cache(struct task *task, void *directory) {
    struct path path = inside(directory, "file");
    uint8_t *data = random_bytes(task, MIB), *back = memory_zeroed(task->env, MIB);
    io_handle file = file_with(task, path, bytes_make(data, MIB));
    assert_int_equal(fs_sync(task, file), STATUS_OK);
    int other = open(path.text, O_RDONLY | O_CLOEXEC);
    assert_int_equal(posix_fadvise(other, 64 * KIB, 0, POSIX_FADV_DONTNEED), 0);
    close(other);
    assert_int_equal(fs_read(task, file, 0, back, MIB), STATUS_OK);
    assert_true(memcmp(data, back, MIB) == 0);
    fs_close(task->env, &file);
    memory_free(task->env, data);
    memory_free(task->env, back);
}

static void ipv6_works_where_the_machine_has_it(struct task *task, void *directory) {
    (void)directory;
    struct io_result result =
        task_await(task, (struct io_op){.kind = IO_LISTEN, .address = {"::1"}});
    if (result.status == STATUS_UNREACHABLE) return;
    assert_int_equal(result.status, STATUS_OK);
    io_handle client =
        EXPECT(task, STATUS_OK, .kind = IO_CONNECT, .address = {"::1", (uint16_t)result.size})
            .handle;
    struct io_peer peer;
    task->env->io->peer(task->env->io, client, &peer);
    assert_string_equal(peer.text, path_format("[::1]:%" PRIu64, result.size).text);
    assert_true(peer.address_size == 16 && peer.address[15] == 1);
}

static struct rlimit limit_lower(unsigned resource, rlim_t value) {
    struct rlimit before;
    assert_int_equal(getrlimit(resource, &before), 0);
    assert_int_equal(setrlimit(resource, &(struct rlimit){value, before.rlim_max}), 0);
    return before;
}

static void limits_of_the_system_are_errors(struct task *task, void *directory) {
    struct io_result listener =
        EXPECT(task, STATUS_OK, .kind = IO_LISTEN, .address = {"127.0.0.1"});
    EXPECT(task, STATUS_OK, .kind = IO_CONNECT, .address = {"127.0.0.1", (uint16_t)listener.size});
    io_handle file = file_with(task, inside(directory, "file"), (struct bytes){0});
    struct io_op accept = {.kind = IO_ACCEPT, .handle = listener.handle};

    struct rlimit before = limit_lower(RLIMIT_NOFILE, 0);
    enum status status = task_await(task, accept).status;
    setrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(status, STATUS_TOO_MANY_FILES);
    /* No new edge comes for the connection that is still waiting. */
    assert_int_equal(task_await_until(task, accept, env_now_ms(task->env) + 5000).status,
                     STATUS_OK);

    before = limit_lower(RLIMIT_FSIZE, 4);
    status = fs_write(task, file, 0, bytes_of_string("too long"));
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(status, STATUS_TOO_LARGE);
}

static void job_waits(void *semaphore, struct io_scratch *scratch) {
    (void)scratch;
    sem_wait(semaphore);
}

static void long_jobs_hold_up_nothing_else(struct task *task, void *directory) {
    struct aside jobs[64];
    sem_t release;
    sem_init(&release, 0, 0);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        aside_start(task, &jobs[i],
                    (struct io_op){.kind = IO_JOB, .job = {job_waits, &release, 64 * MIB}});
    assert_int_equal(fs_replace_file(task, directory, "file", bytes_of_string("text")), STATUS_OK);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) sem_post(&release);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) assert_int_equal(aside_wait(task, &jobs[i]), 0);
    sem_destroy(&release);
}

struct catcher {
    struct real *real;
    int signal_number;
};

static void catcher_on_signal(void *context, int signal_number) {
    struct catcher *catcher = context;
    catcher->signal_number = signal_number;
    real_stop(catcher->real);
}

static void test_signals_arrive_as_completions(void **state) {
    (void)state;
    static const int signals[] = {SIGTERM, SIGINT};
    struct catcher catcher;
    catcher.real =
        real_create(&(struct real_options){.on_signal = catcher_on_signal, .context = &catcher});
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        catcher.signal_number = 0;
        raise(signals[i]);
        assert_int_equal(catcher.signal_number, 0);
        real_run(catcher.real);
        assert_int_equal(catcher.signal_number, signals[i]);
    }
    raise(SIGTERM);
    real_free(catcher.real);
}

static void test_a_failure_is_logged_and_ends_the_process(void **state) {
    (void)state;
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        struct real_options options = {.log_level = LOG_WARN, .log_descriptor = ends[1]};
        struct env env;
        env_init(&env, real_io(real_create(&options)));
        log_info(&env, "below the level");
        env_fail(&env, "two\nlines");
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);

    char text[256] = {0};
    assert_true(read(ends[0], text, sizeof text - 1) > 0);
    close(ends[0]);
    regex_t line;
    regcomp(&line, "^[0-9-]{10}T[0-9:]{8}\\.[0-9]{3}Z ERROR two\\\\nlines\n$", REG_EXTENDED);
    assert_int_equal(regexec(&line, text, 0, NULL, 0), 0);
    regfree(&line);
}

static size_t count_open_descriptors(void) {
    size_t count = 0;
    for (int number = 0; number < 256; number++) count += fcntl(number, F_GETFD) >= 0;
    return count;
}

static void test_freeing_takes_pending_ops_along(void **state) {
    (void)state;
    struct io_op ops[] = {{.kind = IO_LISTEN, .address = {"127.0.0.1"}},
                          {.kind = IO_LISTEN, .address = {"localhost"}},
                          {.kind = IO_OPEN, .path = {"/dev/null"}},
                          {.kind = IO_LIST_DIRECTORY, .path = {"."}},
                          {.kind = IO_POST}};
    size_t before = count_open_descriptors();
    struct real *real = real_create(&(struct real_options){.io_threads = 1});
    for (size_t i = 0; i < COUNT_OF(ops); i++) real_io(real)->submit(real_io(real), &ops[i]);
    real_free(real);
    for (size_t i = 0; i < COUNT_OF(ops); i++) assert_true(ops[i].pending);
    assert_int_equal(count_open_descriptors(), before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_failure_is_logged_and_ends_the_process),
        cmocka_unit_test(test_signals_arrive_as_completions),
        cmocka_unit_test(test_freeing_takes_pending_ops_along),
        ON_REAL(locks_conflict_with_posix_locks),
        ON_REAL(reads_reach_past_the_page_cache),
        ON_REAL(ipv6_works_where_the_machine_has_it),
        ON_REAL(limits_of_the_system_are_errors),
        ON_REAL(long_jobs_hold_up_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
