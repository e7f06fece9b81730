/* Each piece of the input is the value of a Voters record. The first is a node's seed, and the rest
 * are its log. The node may halt with a reason, or never find a leader, but it must stop cleanly.
 * Each piece is also read as the list of `klamm format --initial-controllers`. */
#include "fuzz/support/live.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "raft/seed.h"
#include "raft/snapshot.h"
#include "record/builder.h"

#define LOG_DIRECTORY LIVE_METADATA_DIRECTORY "/__cluster_metadata-0"
#define ALONE "1@node:9093:" LIVE_METADATA_DIRECTORY_ID
#define OTHERS "2@peer:9093:b3VyLWZpcnN0LWRpc2stMQ,3@[::1]:1:b3VyLW90aGVyLWRpc2stMg"

static const char *parse_list(struct bytes text, struct arena *arena,
                              struct voters_record *record) {
    const char *names[] = {"CONTROLLER"};
    struct config config = {.controller_listener_names = {names, 1}};
    return seed_parse(&config, text, arena, &record->voters);
}

static void write_piece(struct workshop *workshop, struct writer *input, const char *list) {
    struct voters_record record = {0};
    require(parse_list(bytes_of_string(list), &workshop->arena, &record) == NULL, "%s", list);
    struct writer value = {.env = workshop->env};
    message_encode(&voters_record_schema, 0, &record, &value);
    piece_write(input, workshop_take(workshop, &value));
}

static void seed(struct workshop *workshop) {
    static const char *const histories[][3] = {
        {ALONE}, {ALONE "," OTHERS, ALONE}, {ALONE, ALONE "," OTHERS, OTHERS}};
    live_prepare(workshop);
    hint_text(workshop, "host", "node");
    hint_text(workshop, "name", "CONTROLLER");
    struct writer input = {.env = workshop->env};
    for (size_t i = 0; i < COUNT_OF(histories); i++) {
        for (size_t j = 0; j < COUNT_OF(histories[i]) && histories[i][j] != NULL; j++)
            write_piece(workshop, &input, histories[i][j]);
        workshop_add_seed(workshop, workshop_take(workshop, &input));
    }
    piece_write(&input, bytes_of_string(ALONE "," OTHERS));
    workshop_add_seed(workshop, workshop_take(workshop, &input));
}

static struct bytes mutate_value(struct workshop *workshop, struct bytes piece) {
    return one_in(workshop, 4) ? mutate_text(workshop, piece)
                               : mutate_message(workshop, piece, 0, &voters_record_schema, 0);
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_pieces(workshop, input, mutate_value);
}

static void write_voters(struct writer *file, int64_t offset, struct bytes value) {
    struct batch_fields fields = batch_fields_default();
    fields.base_offset = offset;
    fields.leader_epoch = 0;
    fields.attributes = BATCH_CONTROL;
    struct batch_builder builder;
    batch_builder_begin(&builder, file, fields);
    batch_builder_add_control(&builder, 0, VOTERS_RECORD_TYPE_ID, value);
    batch_builder_finish(&builder);
}

static void write_seed(struct sandbox *sandbox, struct bytes value) {
    struct writer file = {.env = sandbox->env};
    control_batch_write(&file, 0, 0, &snapshot_header_record_schema,
                        &(struct snapshot_header_record){0}, NULL);
    write_voters(&file, 1, value);
    control_batch_write(&file, 2, 0, &snapshot_footer_record_schema,
                        &(struct snapshot_footer_record){0}, NULL);
    disk_write(sandbox->host, snapshot_path(LOG_DIRECTORY, (struct log_end){0}).text,
               writer_bytes(&file));
    writer_free(&file);
}

static void require_sound_list(struct env *env, struct bytes text) {
    struct arena arena = {.env = env};
    struct voters_record record = {0};
    if (parse_list(text, &arena, &record) == NULL)
        FOR_EACH (voter, record.voters)
            require(voter_is_sound(voter), "format takes a voter that a start would refuse");
    arena_free(&arena);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    live_format(sandbox);
    struct writer segment = {.env = sandbox->env};
    struct bytes piece;
    for (int64_t offset = -1; piece_next(&input, &piece); offset++) {
        require_sound_list(sandbox->env, piece);
        if (offset < 0) write_seed(sandbox, piece);
        if (offset >= 0) write_voters(&segment, offset, piece);
    }
    if (segment.size > 0)
        disk_write(sandbox->host, LOG_DIRECTORY "/00000000000000000000.log",
                   writer_bytes(&segment));
    writer_free(&segment);

    struct live live;
    if (live_start(&live, sandbox)) live_require_answers(&live);
    live_stop(&live);
    live_free(&live);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/raft/voters.c core/raft/members.c", seed, mutate, cross_pieces, run};
