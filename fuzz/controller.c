/* The input is a stream of frames to the controller listener of a live node. */
#include "fuzz/support/pieces.h"
#include "fuzz/support/stream.h"
#include "fuzz/support/target.h"

static void seed(struct workshop *workshop) {
    stream_seed(workshop, LIVE_CONTROLLER_PORT);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    stream_run(sandbox, LIVE_CONTROLLER_PORT, input);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/controller core/raft/serve.c core/raft/reconfigure.c core/node/forward.c",
    seed,
    stream_mutate,
    cross_pieces,
    run};
