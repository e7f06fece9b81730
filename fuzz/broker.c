/* The input is a stream of frames to the broker listener of a live node. */
#include "fuzz/support/pieces.h"
#include "fuzz/support/stream.h"
#include "fuzz/support/target.h"

static void seed(struct workshop *workshop) {
    stream_seed(workshop, LIVE_BROKER_PORT);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    stream_run(sandbox, LIVE_BROKER_PORT, input);
}

const struct fuzz_target fuzz_target = {.aims = "core/net core/node core/replica core/purgatory",
                                        seed,
                                        stream_mutate,
                                        cross_pieces,
                                        run};
