#include "fuzz/support/target.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t size_max, unsigned seed);
void profile_reset_counters(void) __asm__("__llvm_profile_reset_counters");

static struct workshop workshop;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    static const char seeds_option[] = "--seeds=";
    for (int i = 1; i < *count; i++) {
        const char *argument = (*arguments)[i];
        if (strncmp(argument, seeds_option, strlen(seeds_option)) == 0)
            workshop.seed_directory = argument + strlen(seeds_option);
        if (strcmp(argument, "--aims") != 0) continue;
        puts(fuzz_target.aims);
        fflush(stdout);
        _Exit(0); /* Without writing a profile. */
    }
    workshop.env = workshop.arena.env = sandbox_create()->env;
    workshop.scratch = env_scratch_make(workshop.env);
    fuzz_target.seed(&workshop);
    arena_free(&workshop.arena);
    profile_reset_counters(); /* Making the seeds is no coverage. */
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct sandbox *sandbox = sandbox_create();
    fuzz_target.run(sandbox, bytes_make(data, size));
    sandbox_free(sandbox);
    return 0;
}

static size_t deliver(struct bytes result, uint8_t *out, size_t size_max) {
    size_t size = MIN(result.size, size_max);
    if (size > 0) memmove(out, result.data, size);
    arena_free(&workshop.arena);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed) {
    workshop.rng = rng_make(seed, "mutate");
    return deliver(fuzz_target.mutate(&workshop, bytes_make(data, size)), data, size_max);
}

static struct bytes cross_anywhere(struct bytes first, struct bytes second) {
    struct bytes tail = bytes_skip(first, pick(&workshop, first.size + 1));
    return workshop_replace(&workshop, first, tail,
                            bytes_skip(second, pick(&workshop, second.size)));
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t size_max, unsigned seed) {
    workshop.rng = rng_make(seed, "cross");
    struct bytes a = bytes_make(first, first_size), b = bytes_make(second, second_size);
    /* libFuzzer asks for a cross half of the time, which is too often to make headway. */
    if (!one_in(&workshop, 4)) return deliver(fuzz_target.mutate(&workshop, a), out, size_max);
    if (fuzz_target.cross == NULL) return deliver(cross_anywhere(a, b), out, size_max);
    return deliver(fuzz_target.cross(&workshop, a, b), out, size_max);
}
