/* Runs the generator on bad schema files: it must name the file, the line and the cause. */
#include "base/base.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static char schemac[PATH_MAX];
static char folder[] = "/tmp/klamm-schemac-XXXXXX";

static int enter_folder(void **state) {
    (void)state;
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) return -1;
    snprintf(schemac, sizeof schemac, "%s/../tools/schemac", dirname(self));
    return mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

static int remove_folder(void **state) {
    (void)state;
    unlink("bad.schema");
    unlink("errors");
    return rmdir(folder);
}

/* Gives the exit code. The output folder does not exist, so even a good file writes nothing. */
static int run_schemac(const char *text, char *errors, size_t errors_size) {
    FILE *file = fopen("bad.schema", "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "errors",
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
    char *arguments[] = {schemac, "missing", "bad.schema", NULL};
    pid_t child = 0;
    int status = 0;
    assert_int_equal(posix_spawn(&child, schemac, &actions, NULL, arguments, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    posix_spawn_file_actions_destroy(&actions);

    file = fopen("errors", "r");
    assert_non_null(file);
    errors[fread(errors, 1, errors_size - 1, file)] = '\0';
    fclose(file);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

#define MESSAGE "message m versions=1-4 flexible=3+\n"
#define API "api a key=1 versions=0\n"
#define FIFTY "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

static void test_mistakes_are_located_and_explained(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int line;
        const char *cause;
    } rows[] = {
        {"# Only a comment.\n", 1, "defines nothing"},
        {"\n\nmesage m\n", 3, "'mesage' is not api,"},
        {"    a int8\n", 1, "outside any message"},
        {"message\n", 1, "the name is missing"},
        {"message m\n", 1, "versions= is missing"},
        {"message Big versions=0\n", 1, "not a snake_case name"},
        {"message " FIFTY FIFTY " versions=0\n", 1, "is too long"},
        {"#" FIFTY FIFTY FIFTY FIFTY FIFTY FIFTY "\n", 1, "the line is longer"},
        {"message m versions=0+\n", 1, "needs a last version"},
        {"message m versions=3-1\n", 1, "not a range within"},
        {"message m versions=one\n", 1, "not a range of versions"},
        {"message m versions=0 flexible=0\n", 1, "must be open"},
        {MESSAGE MESSAGE, 2, "struct m is already defined"},
        {"control_record a type=2 versions=0\ncontrol_record b type=2 versions=0\n", 2,
         "type 2 already belongs to a"},
        {API "response\n", 2, "expected 'request'"},
        {API "request\n", 2, "expected 'response'"},
        {API "request\nresponse\n" API, 4, "at most one API"},
        {MESSAGE "  a int8\n", 2, "indent by 4"},
        {MESSAGE "\ta int8\n", 2, "indent by 4"},
        {MESSAGE "    a\n", 2, "the type is missing"},
        {MESSAGE "    a int33\n\n    b int8\n", 2, "unknown type 'int33'"},
        {MESSAGE "    a []bool\n", 2, "no arrays of bool"},
        {MESSAGE "    a int8\n        b int8\n", 3, "not below a new struct"},
        {MESSAGE "    a int8\n    a int16\n", 3, "already a field a"},
        {MESSAGE "    a int8 optional\n", 2, "unexpected 'optional'"},
        {MESSAGE "    a b c d e f g h i\n", 2, "more than 8 words"},
        {MESSAGE "    a int8 5+\n", 2, "within versions 1-4"},
        {MESSAGE "    a s 2+\n        b int8 1+\n", 3, "within versions 2-4"},
        {MESSAGE "    a s 2+\n        b int8\n    c s\n", 4, "has only versions 2-4"},
        {MESSAGE "    a []s\n        b []s\n", 3, "contains itself"},
        {MESSAGE "    a int8 nullable\n", 2, "can be null"},
        {MESSAGE "    a int8 tag=0\n", 2, "version 1 is not flexible"},
        {MESSAGE "    a int8 3+ tag=0\n    b int8 3+ tag=0\n", 3, "tag 0 already belongs to a"},
        {MESSAGE "    a s 3+ tag=0\n        b records\n", 2, "cannot hold records"},
        {MESSAGE "    a int8 default=128\n", 2, "from -128 to 127"},
        {MESSAGE "    a bool default=1\n", 2, "only default is true"},
        {MESSAGE "    a []int32 default=null\n", 2, "must always be nullable"},
        {MESSAGE "    a string default=x\n", 2, "take a default"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char errors[512];
        char place[32];
        int exit_code = run_schemac(rows[i].text, errors, sizeof errors);
        snprintf(place, sizeof place, "bad.schema:%d: ", rows[i].line);
        if (exit_code != 1 || strstr(errors, place) != errors ||
            strstr(errors, rows[i].cause) == NULL)
            fail_msg("%s%s: exit code %d, %s", place, rows[i].cause, exit_code, errors);
    }
}

static void test_an_unwritable_output_is_named(void **state) {
    (void)state;
    char errors[512];
    assert_int_equal(run_schemac(MESSAGE "    a int8 # Good.\r\n", errors, sizeof errors), 1);
    assert_string_equal(errors, "schemac: cannot write missing/bad.h: No such file or directory\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_mistakes_are_located_and_explained),
        cmocka_unit_test(test_an_unwritable_output_is_named),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
