#include "tests/unit/support/lab.h"

#include "inspect/inspect.h"
#include "io_sim/disk.h"

#include <stdlib.h>

#define PARTITION "/data/t-0"

struct trial {
    const char *path;
    bool is_sound;
};

static bool discard(void *context, struct bytes line) {
    (void)context;
    return line.size > 0;
}

static void trial_run(struct task *task, void *argument) {
    struct trial *trial = argument;
    struct printer printer = {.line.env = task->env, .emit = discard};
    trial->is_sound = inspect_check(task, trial->path, &printer);
    writer_free(&printer.line);
}

static bool is_sound(struct fixture *fixture, const char *path) {
    struct trial trial = {path};
    fixture_run(fixture, trial_run, &trial);
    return trial.is_sound;
}

static void copy_files(struct lab *lab, const char *directory) {
    struct io_listing *listing = disk_list(lab->nodes[1].host, directory);
    for (size_t i = 0; i < listing->count; i++) {
        const char *path = LAB_TEXT(lab, "%s/%s", directory, listing->entries[i].name);
        if (!listing->entries[i].is_directory)
            disk_write(lab->fixture->host, path, disk_read(lab->nodes[1].host, path));
    }
    free(listing);
}

static bool has_stopped(struct lab *lab) {
    return lab->nodes[1].has_stopped;
}

/* Among them are the fields that the CRC leaves out, in a first and in a last batch. */
static void test_check_finds_a_flip_in_every_byte_of_a_log(void **state) {
    (void)state;
    struct lab *lab = lab_create();
    lab->settings = "klamm.allow.small.segments=true\nlog.segment.bytes=200\n";
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, 1, "1");
    lab_produce_many(lab, 4, (struct lab_batch){.key = "k", .value_size = 5});
    node_shutdown(lab->nodes[1].node);
    assert_true(lab_await(lab, has_stopped) < LAB_NEVER_MS);
    copy_files(lab, "/data");
    copy_files(lab, PARTITION);
    assert_true(is_sound(lab->fixture, PARTITION));

    for (int base_offset = 0; base_offset <= 2; base_offset += 2) {
        const char *path = LAB_TEXT(lab, PARTITION "/%020d.log", base_offset);
        struct bytes whole = arena_copy(&lab->arena, disk_read(lab->fixture->host, path));
        assert_true(whole.size > 2 * BATCH_HEADER_SIZE);
        for (size_t i = 0; i < whole.size; i++) {
            uint8_t *byte = (uint8_t *)whole.data + i;
            *byte ^= (uint8_t)(1 << (i + (size_t)base_offset) % 8);
            disk_write(lab->fixture->host, path, whole);
            if (is_sound(lab->fixture, PARTITION)) fail_msg("byte %zu of %s", i, path);
            *byte ^= (uint8_t)(1 << (i + (size_t)base_offset) % 8);
        }
        disk_write(lab->fixture->host, path, whole);
    }
    assert_true(is_sound(lab->fixture, PARTITION));
    lab_free(lab);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_check_finds_a_flip_in_every_byte_of_a_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
