/* The input is a series of steps in the life of a group coordinator, each | int8 kind | rest |:
 * records that are in its log at the start, and then requests, pauses and changes of leader.
 * Every request must be answered, and whatever the coordinator writes, it must be able to load. */
#include "coordinator/group/embedded.h"
#include "coordinator/group/records.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "node/api.h"
#include "protocol/messages/all.h"
#include "tests/unit/support/group_rig.h"

enum step {
    STEP_RECORD, /* | int32 size | key | value |, where no value is a tombstone */
    STEP_REQUEST,
    STEP_PAUSE,
    STEP_FAIL_OVER,
    STEP_REMOVE_TOPIC,
    STEP_COUNT,
};

enum { TIMEOUT_MS = 1000, PAUSE_MS = 600, VARIED_SEED_COUNT = 20, VARIED_STEP_COUNT = 12 };

static const char settings[] = "group.min.session.timeout.ms=1\n"
                               "group.initial.rebalance.delay.ms=50\n"
                               "group.max.size=3\n"
                               "group.consumer.max.size=3\n"
                               "group.consumer.min.heartbeat.interval.ms=1\n"
                               "group.consumer.heartbeat.interval.ms=1\n"
                               "group.consumer.min.session.timeout.ms=1\n"
                               "group.consumer.session.timeout.ms=1000\n"
                               "message.max.bytes=2000\n"
                               "offsets.load.buffer.size=500\n"
                               "offsets.retention.check.interval.ms=1000\n";

static const struct stored {
    enum group_record_type type;
    const struct schema *schema;
} stored[] = {
    {RECORD_OFFSET, &offset_commit_value_schema},
    {RECORD_CLASSIC_GROUP, &group_metadata_value_schema},
    {RECORD_GROUP_EPOCH, &consumer_group_metadata_value_schema},
    {RECORD_MEMBER, &consumer_group_member_metadata_value_schema},
    {RECORD_TARGET_EPOCH, &consumer_group_target_assignment_metadata_value_schema},
    {RECORD_TARGET, &consumer_group_target_assignment_member_value_schema},
    {RECORD_ASSIGNMENT, &consumer_group_current_member_assignment_value_schema},
    {RECORD_PATTERN, &consumer_group_regular_expression_value_schema},
};

/* Seeds */

static void add_hints(struct workshop *workshop) {
    static const uint8_t subscription[] = {0, 0, 0, 0, 0, 1, 0, 1, 'a', 0, 0, 0, 0};
    static const uint8_t assignment[] = {0, 0, 0, 0, 0, 1, 0, 1, 'a', 0, 0,
                                         0, 1, 0, 0, 0, 0, 0, 0, 0,   0};
    static const char *const texts[][4] = {
        {"group_id groups group_ids groups_names", "g"},
        {"member_id leader", "m", "n", ""},
        {"instance_id group_instance_id", "i"},
        {"protocol_type", PROTOCOL_TYPE_CONSUMER},
        {"protocol protocol_name protocol.name server_assignor", "range", "uniform"},
        {"topic.name topics subscribed_topic_names", "a", "b"},
        {"topic_id", GROUP_RIG_TOPIC_A, GROUP_RIG_TOPIC_B},
        {"subscribed_topic_regex", ".*", ""},
        {"states_filter types_filter", "stable", "classic"},
    };
    workshop->rare_fields = "instance_id group_instance_id subscribed_topic_regex "
                            "partitions_pending_revocation states_filter types_filter";
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        for (size_t j = 1; j < COUNT_OF(texts[i]) && texts[i][j] != NULL; j++)
            hint_text(workshop, texts[i][0], texts[i][j]);
    hint_bytes(workshop, "subscription protocol.metadata", BYTES_OF(subscription));
    hint_bytes(workshop, "assignment", BYTES_OF(assignment));
    hint_number(workshop,
                "session_timeout session_timeout_ms rebalance_timeout rebalance_timeout_ms",
                TIMEOUT_MS);
    static const int64_t small[] = {1, 0, 2, -1, -2};
    for (size_t i = 0; i < COUNT_OF(small); i++)
        hint_number(workshop,
                    "generation generation_id generation_id_or_member_epoch epoch member_epoch "
                    "assignment_epoch partitions partition_index partition_indexes",
                    small[i]);
}

static void add_step(struct workshop *workshop, struct writer *series, enum step step,
                     struct bytes rest) {
    struct writer piece = {.env = workshop->env};
    write_int8(&piece, (int8_t)step);
    write_bytes(&piece, rest);
    piece_write(series, workshop_take(workshop, &piece));
}

static void add_record(struct workshop *workshop, struct writer *series, const struct stored *kind,
                       const char *member_id, enum sample_kind sample) {
    const char *name = kind->type == RECORD_OFFSET    ? "a"
                       : kind->type == RECORD_PATTERN ? ".*"
                                                      : member_id;
    struct writer key = {.env = workshop->env}, record = {.env = workshop->env};
    group_key_encode(&(struct group_key){kind->type, bytes_of_string("g"), bytes_of_string(name)},
                     &key);
    piece_write(&record, workshop_take(workshop, &key));
    group_value_encode(kind->type,
                       message_sample(workshop, kind->schema, kind->schema->version_max, sample),
                       &record);
    add_step(workshop, series, STEP_RECORD, workshop_take(workshop, &record));
}

static void add_group(struct workshop *workshop, struct writer *series, bool is_classic,
                      enum sample_kind sample) {
    for (size_t i = 0; i < COUNT_OF(stored); i++) {
        if (is_classic && stored[i].type > RECORD_CLASSIC_GROUP) break;
        add_record(workshop, series, &stored[i], "m", sample);
        if (sample == SAMPLE_VARIED) add_record(workshop, series, &stored[i], "n", sample);
    }
}

static void add_varied_step(struct workshop *workshop, struct writer *series) {
    const struct api *api;
    do api = &apis[pick(workshop, api_count)];
    while (api->on_broker.groups == NULL);
    struct bytes request =
        request_sample(workshop, api->schema, api_version_max(api), SAMPLE_VARIED);
    add_step(workshop, series, STEP_REQUEST, request);
    if (one_in(workshop, 3))
        add_step(workshop, series,
                 (enum step)(STEP_PAUSE + pick(workshop, STEP_COUNT - STEP_PAUSE)),
                 (struct bytes){0});
}

static void seed(struct workshop *workshop) {
    add_hints(workshop);
    for (int is_classic = 0; is_classic <= 1; is_classic++) {
        for (const struct api *api = apis; api < apis + api_count; api++) {
            if (api->on_broker.groups == NULL) continue;
            struct writer series = {.env = workshop->env};
            add_group(workshop, &series, is_classic, SAMPLE_PLAIN);
            int16_t versions[] = {api->schema->version_min, api_version_max(api)};
            for (size_t i = 0; i < COUNT_OF(versions); i++)
                add_step(workshop, &series, STEP_REQUEST,
                         request_sample(workshop, api->schema, versions[i], SAMPLE_PLAIN));
            workshop_add_seed(workshop, workshop_take(workshop, &series));
        }
        for (int i = 0; i < VARIED_SEED_COUNT; i++) {
            struct writer series = {.env = workshop->env};
            add_group(workshop, &series, is_classic, SAMPLE_VARIED);
            for (int j = 0; j < VARIED_STEP_COUNT; j++) add_varied_step(workshop, &series);
            workshop_add_seed(workshop, workshop_take(workshop, &series));
        }
    }
}

/* Mutations */

static struct bytes mutate_record(struct workshop *workshop, struct bytes input) {
    struct bytes value = input, encoded_key;
    struct group_key key;
    if (!piece_next(&value, &encoded_key) || group_key_decode(encoded_key, &key) != STATUS_OK ||
        value.size < sizeof(int16_t) || one_in(workshop, 4))
        return mutate_raw(workshop, input);
    size_t value_at = input.size - value.size;
    for (size_t i = 0; i < COUNT_OF(stored); i++)
        if (stored[i].type == key.type && !one_in(workshop, 8))
            return mutate_message(workshop, input, value_at + sizeof(int16_t), stored[i].schema,
                                  (int16_t)load_u16(value.data));
    return bytes_make(input.data, value_at);
}

static struct bytes mutate_step(struct workshop *workshop, struct bytes input) {
    if (input.size == 0 || input.data[0] > STEP_REQUEST) return mutate_raw(workshop, input);
    struct bytes rest = bytes_skip(input, 1);
    mutate_fn *mutate_rest = input.data[0] == STEP_RECORD ? mutate_record : mutate_request;
    return workshop_replace(workshop, input, rest, mutate_rest(workshop, rest));
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    do input = mutate_pieces(workshop, input, mutate_step);
    while (one_in(workshop, 2));
    return input;
}

/* Running */

static bool lead_and_load(struct group_rig *rig) {
    group_rig_lead(rig);
    const struct shard *shard = coordinator_shard_for(&rig->coordinator, bytes_of_string("g"));
    while (shard_check(shard) == KAFKA_COORDINATOR_LOAD_IN_PROGRESS) group_rig_settle(rig);
    return shard_check(shard) == KAFKA_NONE;
}

static void take_step(struct group_rig *rig, uint8_t step, struct bytes rest) {
    if (step == STEP_REQUEST) {
        group_rig_send_frame(rig, rest);
        task_sleep(rig->task, 1);
    } else if (step == STEP_PAUSE) {
        task_sleep(rig->task, PAUSE_MS);
    } else if (step == STEP_FAIL_OVER) {
        require(lead_and_load(rig), "the coordinator cannot load what it wrote");
    } else if (step == STEP_REMOVE_TOPIC &&
               image_topic_by_name(rig->image, bytes_of_string("a")) != NULL) {
        group_rig_remove_topic(rig, "a");
    }
}

static void play(struct task *task, void *argument) {
    const struct bytes *input = argument;
    struct group_rig rig;
    group_rig_open(&rig, task, settings);
    for (struct bytes rest = *input, piece, key; piece_next(&rest, &piece);) {
        if (piece.size == 0 || piece.data[0] != STEP_RECORD) continue;
        struct bytes value = bytes_skip(piece, 1);
        if (piece_next(&value, &key))
            group_rig_append(&rig, key, value.size > 0 ? value : (struct bytes){0});
    }
    if (lead_and_load(&rig)) {
        for (struct bytes rest = *input, piece; piece_next(&rest, &piece);)
            if (piece.size > 0) take_step(&rig, piece.data[0], bytes_skip(piece, 1));
        task_sleep(task, 2 * (int64_t)TIMEOUT_MS);
        take_step(&rig, STEP_FAIL_OVER, *input);
    }
    group_rig_close(&rig);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    require(sandbox_run(sandbox, play, &input), "the node halted: %s", sandbox->last_error);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/coordinator", seed, mutate, cross_pieces, run};
