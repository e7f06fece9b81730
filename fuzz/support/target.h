/* target.h: what each fuzz/NAME.c defines. target.c hands it to libFuzzer, and adds two options:
 *
 *     --seeds=DIRECTORY   write the seed corpus there first
 *     --aims              print `aims` and stop */
#pragma once

#include "fuzz/support/sandbox.h"
#include "fuzz/support/workshop.h"

struct fuzz_target {
    /* The files and folders whose coverage is reported, between spaces. */
    const char *aims;
    /* Called once: adds the seeds and the hints. */
    void (*seed)(struct workshop *workshop);
    mutate_fn *mutate;
    /* Joins parts of two inputs. NULL cuts them anywhere. */
    struct bytes (*cross)(struct workshop *workshop, struct bytes first, struct bytes second);
    /* Runs one input in a new sandbox. It must leave nothing behind there, unless that halts. */
    void (*run)(struct sandbox *sandbox, struct bytes input);
};

extern const struct fuzz_target fuzz_target;
