/* The input is three pieces: a producer snapshot, a transaction index, and the batches that follow
 * them in a log, markers among them. Whatever is accepted must give the last stable offset and the
 * aborted transactions that a plain search does, and come back the same from its own files. */
#include "fuzz/support/batches.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "log/producers.h"
#include "record/txn_marker.h"

/* The two files are as of FIRST_OFFSET. */
enum { FIRST_OFFSET = 100, SNAPSHOT_CRC_AT = 2, SNAPSHOT_COUNT_AT = 6, SPANS_MAX = 200 };

struct state {
    struct env *env;
    struct producers *producers;
    struct outcomes outcomes;
    int64_t end_offset;
};

static void state_append(struct state *state, struct batch batch) {
    batch.last_offset += state->end_offset - batch.base_offset;
    batch.base_offset = state->end_offset;
    state->end_offset = batch.last_offset + 1;
    producers_check(state->producers, &batch, (struct txn_permit){0}, batch.base_offset,
                    &(struct log_appended){0});
    outcomes_note(state->env, &state->outcomes, producers_apply(state->producers, &batch, true), 0);
}

static void state_free(struct state *state) {
    producers_free(state->producers);
    outcomes_free(state->env, &state->outcomes);
}

/* Seeds */

/* A digit is a batch of that producer, and a letter its marker: 'A' aborts for 1, 'b' commits
 * for 2.
 */
static struct bytes story_batches(struct workshop *workshop, const char *story) {
    struct writer writer = {.env = workshop->env};
    for (const char *at = story; *at != '\0'; at++) {
        struct batch_fields fields = batch_fields_idempotent(0);
        fields.attributes = BATCH_TRANSACTIONAL;
        fields.producer_id = *at & 7;
        if (*at <= '9') {
            write_bytes(&writer, batch_sample(workshop, fields, CODEC_NONE));
        } else {
            txn_marker_build(&writer,
                             (struct txn_marker){fields.producer_id, .commits = *at >= 'a'},
                             SAMPLE_TIMESTAMP);
        }
    }
    return workshop_take(workshop, &writer);
}

static void seed(struct workshop *workshop) {
    static const char *const stories[] = {"", "1A", "12B3", "321aC1", "121BA2bC"};
    for (size_t i = 0; i < COUNT_OF(stories) * COUNT_OF(stories); i++) {
        struct state state = {workshop->env, producers_create(workshop->env)};
        struct bytes rest = story_batches(workshop, stories[i / COUNT_OF(stories)]);
        for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;)
            state_append(&state, batch);
        struct writer input = {.env = state.env}, snapshot = input, index = input;
        producers_encode(state.producers, &snapshot);
        outcomes_encode(&state.outcomes, 0, FIRST_OFFSET, &index);
        piece_write(&input, workshop_take(workshop, &snapshot));
        piece_write(&input, workshop_take(workshop, &index));
        piece_write(&input, story_batches(workshop, stories[i % COUNT_OF(stories)]));
        workshop_add_seed(workshop, workshop_take(workshop, &input));
        state_free(&state);
    }
}

static struct bytes mutate_piece(struct workshop *workshop, struct bytes piece) {
    return one_in(workshop, 2) ? mutate_raw(workshop, piece)
                               : mutate_batches(workshop, piece, mutate_raw);
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_pieces(workshop, input, mutate_piece);
}

/* Running */

struct search {
    struct arena *arena;
    struct txn_spans spans; /* An open one's marker is at INT64_MAX. */
    struct txn_spans aborted;
};

static void search_add_producer(void *context, struct log_producer producer) {
    struct search *search = context;
    require(producer.txn_first_offset < FIRST_OFFSET, "a snapshot tells of the future");
    if (producer.txn_first_offset >= 0)
        *ARENA_PUSH(search->arena, search->spans) =
            (struct txn_span){producer.id, producer.txn_first_offset, INT64_MAX};
}

static void search_add_batch(struct search *search, const struct batch *batch, int64_t offset) {
    struct txn_span *open = NULL;
    FOR_EACH (span, search->spans)
        if (span->producer_id == batch->producer_id && span->marker_offset == INT64_MAX)
            open = span;
    struct txn_marker marker;
    if (open != NULL && txn_marker_parse(batch, &marker)) {
        open->marker_offset = offset + (batch->last_offset - batch->base_offset);
        if (!marker.commits) *ARENA_PUSH(search->arena, search->aborted) = *open;
    } else if (open == NULL && batch->producer_id >= 0 && batch_is_transactional(batch) &&
               !batch_is_control(batch)) {
        *ARENA_PUSH(search->arena, search->spans) =
            (struct txn_span){batch->producer_id, offset, INT64_MAX};
    }
}

static void check_at(const struct state *state, const struct search *search, int64_t offset) {
    int64_t expected = offset, held = outcomes_held_offset(&state->outcomes, offset);
    FOR_EACH (span, search->spans)
        if (span->marker_offset >= offset) expected = MIN(expected, span->first_offset);
    held = MIN(held, producers_first_open_offset(state->producers));
    require(MIN(held, offset) == expected, "the last stable offset is wrong at %" PRId64, offset);

    const struct txn_span *listed = NULL;
    FOR_EACH (span, search->aborted) {
        if (span->first_offset > offset || span->marker_offset < offset) continue;
        listed = outcomes_next_aborted(&state->outcomes, listed, offset, offset + 1);
        require(listed != NULL && listed->producer_id == span->producer_id &&
                    listed->first_offset == span->first_offset,
                "an aborted transaction is missing at %" PRId64, offset);
    }
    require(outcomes_next_aborted(&state->outcomes, listed, offset, offset + 1) == NULL,
            "a transaction is wrongly listed as aborted at %" PRId64, offset);
}

static void check_files(const struct state *state) {
    struct writer first = {.env = state->env}, second = first;
    struct state copy = {state->env};
    producers_encode(state->producers, &first);
    copy.producers = producers_decode(state->env, writer_bytes(&first), state->end_offset);
    require(copy.producers != NULL && producers_first_open_offset(copy.producers) ==
                                          producers_first_open_offset(state->producers),
            "a snapshot does not come back");

    first.size = 0;
    outcomes_encode(&state->outcomes, 0, INT64_MAX, &first);
    require(outcomes_decode(state->env, &copy.outcomes, writer_bytes(&first), 0, INT64_MAX),
            "an index of our own is refused");
    outcomes_encode(&copy.outcomes, 0, INT64_MAX, &second);
    require(bytes_equal(writer_bytes(&first), writer_bytes(&second)),
            "an index comes back changed");
    writer_free(&first);
    writer_free(&second);
    state_free(&copy);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct bytes snapshot, index, batches;
    if (!piece_next(&input, &snapshot) || !piece_next(&input, &index) ||
        !piece_next(&input, &batches))
        return;
    struct arena arena = {.env = sandbox->env};
    snapshot = arena_copy(&arena, snapshot);
    if (snapshot.size >= SNAPSHOT_COUNT_AT)
        store_u32((uint8_t *)snapshot.data + SNAPSHOT_CRC_AT,
                  crc32c(bytes_skip(snapshot, SNAPSHOT_COUNT_AT)));
    struct state state = {sandbox->env, producers_decode(sandbox->env, snapshot, FIRST_OFFSET),
                          .end_offset = FIRST_OFFSET};
    if (state.producers == NULL) state.producers = producers_create(state.env);
    outcomes_decode(state.env, &state.outcomes, index, 0, FIRST_OFFSET);

    struct search search = {&arena};
    producers_visit(state.producers, search_add_producer, &search);
    for (struct batch batch;
         search.spans.count < SPANS_MAX && batch_next(&batches, &batch) == STATUS_OK;) {
        search_add_batch(&search, &batch, state.end_offset);
        state_append(&state, batch);
    }
    check_at(&state, &search, FIRST_OFFSET);
    FOR_EACH (span, search.spans) {
        int64_t offset = MIN(span->marker_offset, state.end_offset);
        check_at(&state, &search, offset);
        if (offset < state.end_offset) check_at(&state, &search, offset + 1);
    }
    check_files(&state);
    state_free(&state);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/log/outcomes.c core/log/producers.c core/log/producer_snapshot.c "
            "core/record/txn_marker.c",
    seed,
    mutate,
    cross_pieces,
    run};
