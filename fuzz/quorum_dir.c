/* The input is a metadata directory: meta.properties, quorum-state, segments and snapshots. A node
 * that starts on it may halt with a reason; otherwise it must stop cleanly, and answer if it gets
 * ready. */
#include "fuzz/support/files.h"
#include "fuzz/support/inspection.h"
#include "fuzz/support/live.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"

enum { SERVING_MS = 1000 };

static void seed(struct workshop *workshop) {
    struct sandbox *sandbox = sandbox_create();
    struct live live;
    live_prepare(workshop);
    live_add_hints(workshop);
    live_start_furnished(&live, sandbox);
    files_add_seed(workshop, sandbox->host, LIVE_METADATA_DIRECTORY);
    live_stop(&live);
    files_add_seed(workshop, sandbox->host, LIVE_METADATA_DIRECTORY);
    live_free(&live);
    sandbox_free(sandbox);
}

static struct bytes mutate_metadata_file(struct workshop *workshop, struct bytes piece) {
    return mutate_file(workshop, piece, mutate_metadata_record);
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_pieces(workshop, input, mutate_metadata_file);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct live live;
    live_format(sandbox);
    files_restore(sandbox->host, LIVE_METADATA_DIRECTORY, input);
    sandbox_run(sandbox, inspect_everything, LIVE_METADATA_DIRECTORY);
    if (live_start(&live, sandbox)) {
        world_run_until(sandbox->world, world_now_ms(sandbox->world) + SERVING_MS);
        live_require_answers(&live);
    }
    live_stop(&live);
    live_free(&live);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/raft/apply.c core/raft/ballot_file.c core/raft/history.c core/raft/snapshot.c "
            "core/raft/history_damage.c core/node/storage.c core/inspect/adopt_files.c "
            "core/inspect/adopt_cluster.c",
    seed,
    mutate,
    cross_pieces,
    run};
