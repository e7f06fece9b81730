#include "tests/unit/support/fixture.h"

#include "base/fs.h"
#include "node/storage.h"

#define LONE "log.dirs=/data/logs\n"
#define SPLIT LONE "metadata.log.dir=/meta\n"
#define MEMBER LONE "node.id=4\nprocess.roles=broker\ncontroller.quorum.voters=1@a:1\n"

/* One step of a story, each in a process of its own. */
struct step {
    enum {
        END,
        OPEN,
        OPEN_TWICE,
        FORMAT,
        FORMAT_AGAIN,
        WRITE_META,
        REMOVE_META,
        MAKE_DIRECTORY
    } kind;
    const char *settings;
    const char *text;    /* A cluster id, the file's contents or a path. */
    const char *refusal; /* Part of the log, if the step must fail. */
};

struct run {
    struct step step;
    struct storage storage;
    bool succeeded;
};

static bool change_disk(struct task *task, const struct step *step) {
    if (step->kind == REMOVE_META)
        return fs_unlink(task, "/data/logs/meta.properties") == STATUS_OK;
    if (step->kind == MAKE_DIRECTORY) return fs_make_directories(task, step->text) == STATUS_OK;
    return fs_make_directories(task, "/data/logs") == STATUS_OK &&
           fs_replace_file(task, "/data/logs", "meta.properties", bytes_of_string(step->text)) ==
               STATUS_OK;
}

static void run_step(struct task *task, void *argument) {
    struct run *run = argument;
    const struct step *step = &run->step;
    if (step->settings == NULL) {
        run->succeeded = change_disk(task, step);
        return;
    }
    struct config_error error;
    struct config_source source = {.text = bytes_of_string(step->settings)};
    struct config *config = config_load(task->env, &source, &error);
    assert_non_null(config);
    if (step->kind == FORMAT || step->kind == FORMAT_AGAIN) {
        run->succeeded =
            storage_format(task, config, bytes_of_string(step->text), step->kind == FORMAT_AGAIN);
    } else {
        struct storage second = {0};
        run->succeeded = storage_open(task, config, &run->storage) &&
                         (step->kind == OPEN || storage_open(task, config, &second));
        storage_close(task->env, &second);
        storage_close(task->env, &run->storage);
    }
    config_free(config);
}

static struct storage take_step(struct fixture *fixture, const char *name, struct step step) {
    struct run run = {.step = step};
    fixture_run(fixture, run_step, &run);
    if (run.succeeded != (step.refusal == NULL) ||
        (step.refusal != NULL && !fixture_logged(fixture, step.refusal)))
        fail_msg("%s: %s: %s", name, run.succeeded ? "succeeded" : "failed", fixture->log);
    if (run.succeeded && step.kind == OPEN) {
        assert_false(uuid_is_zero(run.storage.directory_ids[0]));
        if (step.text != NULL) assert_string_equal(run.storage.cluster_id, step.text);
    }
    fixture_restart(fixture);
    return run.storage;
}

static void test_stories(void **state) {
    static const struct {
        const char *name;
        struct step steps[6];
    } rows[] = {
        {"a member is formatted first",
         {{OPEN, MEMBER, NULL, "klamm format"}, {FORMAT, MEMBER, "abc"}, {OPEN, MEMBER, "abc"}}},
        {"formatting twice",
         {{FORMAT, MEMBER, "abc"},
          {FORMAT, MEMBER, "abc", "--ignore-formatted"},
          {FORMAT_AGAIN, MEMBER, "abc"},
          {FORMAT_AGAIN, MEMBER, "xyz", "belongs to cluster abc"},
          {OPEN, MEMBER, "abc"}}},
        {"bad cluster ids",
         {{FORMAT, LONE, "", "not a cluster id"}, {FORMAT, LONE, "a\nb", "not a cluster id"}}},
        {"a second process", {{OPEN_TWICE, LONE, NULL, "is in use"}, {OPEN, LONE}}},
        {"another node's directory", {{OPEN, LONE}, {OPEN, LONE "node.id=2", NULL, "node.id 1"}}},
        {"as Kafka writes it",
         {{WRITE_META, NULL,
           "#\n#Mon Jan 05\ncluster.id=q1Sh-9_ISia_zwGINzRvyQ\n"
           "directory.id=8d6Qm3sBQ0Wj0Hn1R3bKTg\nnode.id=4\nversion=1\n"},
          {OPEN, MEMBER, "q1Sh-9_ISia_zwGINzRvyQ"}}},
        {"without a directory id",
         {{WRITE_META, NULL, "version=1\nnode.id=4\ncluster.id=abc"}, {OPEN, MEMBER, "abc"}}},
        {"damaged files",
         {{WRITE_META, NULL, ""},
          {OPEN, LONE, NULL, "version is not 1"},
          {WRITE_META, NULL, "version=1\nnode.id=1\ncluster.id=abc\ndirectory.id=?"},
          {OPEN, LONE, NULL, "directory.id is not an id"}}},
        {"logs without an owner",
         {{MAKE_DIRECTORY, NULL, "/data/logs/lost+found"},
          {OPEN, LONE},
          {MAKE_DIRECTORY, NULL, "/data/logs/orders-0"},
          {REMOVE_META},
          {OPEN, LONE, NULL, "/data/logs/orders-0"}}},
        {"one of two disks is missing",
         {{OPEN, SPLIT},
          {MAKE_DIRECTORY, NULL, "/meta/__cluster_metadata-0"},
          {REMOVE_META},
          {OPEN, SPLIT, NULL, "/data/logs has no meta.properties"}}},
        {"disks of two clusters",
         {{FORMAT, SPLIT, "abc"},
          {WRITE_META, NULL, "version=1\nnode.id=1\ncluster.id=xyz"},
          {OPEN, SPLIT, NULL, "belongs to cluster"}}},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct fixture *fixture = fixture_create(i);
        for (const struct step *step = rows[i].steps; step->kind != END; step++)
            take_step(fixture, rows[i].name, *step);
        fixture_free(fixture);
    }
}

/* Wherever the first start dies, the second succeeds, and what it saw outlasts a power loss. */
static void test_identity_survives_any_crash(void **state) {
    (void)state;
    struct step open = {OPEN, SPLIT};
    bool finished = false;
    for (uint64_t round = 0; !finished; round++) {
        struct fixture *fixture = fixture_create(round);
        finished = fixture_try(fixture, run_step, &(struct run){.step = open}, round / 4);
        if (round % 2 == 0)
            fixture_crash(fixture);
        else
            fixture_lose_power(fixture);

        struct storage before = take_step(fixture, "after the crash", open);
        fixture_lose_power(fixture);
        struct storage after = take_step(fixture, "after the power loss", open);
        assert_string_equal(before.cluster_id, after.cluster_id);
        assert_true(uuid_equal(before.directory_ids[0], after.directory_ids[0]));
        assert_true(uuid_equal(before.metadata_directory_id, after.metadata_directory_id));
        assert_false(uuid_equal(after.directory_ids[0], after.metadata_directory_id));
        fixture_free(fixture);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stories),
        cmocka_unit_test(test_identity_survives_any_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
