/* The input is record batches, which go through both of the cleaner's passes. What comes out must
 * be readable, and hold exactly the records that a plain search says must stay, and every marker
 * whose transaction had a batch. */
#include "fuzz/support/batches.h"
#include "fuzz/support/target.h"
#include "log/producers.h"
#include "log/txn_walk.h"
#include "record/txn_marker.h"

enum { RECORDS_MAX = 400, KEYS = 5, HORIZON_MS = 1000 };

struct records {
    ARRAY_FIELDS(struct seen);
};

struct seen {
    struct record record;
    struct bytes headers;
    struct batch batch;
    bool is_aborted;
};

static void add_keyed_batch(struct workshop *workshop, struct writer *writer, enum codec codec,
                            int16_t attributes, int first_key) {
    struct env_scratch own = env_scratch_make(workshop->env);
    struct batch_fields fields = batch_fields_idempotent(0);
    fields.attributes = attributes;
    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);
    for (int i = 0; i < SAMPLE_RECORD_COUNT; i++) {
        uint8_t key = (uint8_t)((first_key + i) % KEYS);
        batch_builder_add(&builder, SAMPLE_TIMESTAMP + i, BYTES_OF(key),
                          i == 1 ? (struct bytes){0} : bytes_of_string("value"));
    }
    batch_builder_finish_compressed(&builder, codec, &own.scratch);
    env_scratch_free(&own);
}

static void add_marker(struct writer *writer, bool commits, bool has_horizon) {
    struct txn_marker marker = {batch_fields_idempotent(0).producer_id, .commits = commits};
    struct batch batch = txn_marker_build(writer, marker, SAMPLE_TIMESTAMP);
    uint8_t *data = (uint8_t *)batch.bytes.data;
    if (has_horizon) data[BATCH_ATTRIBUTES_AT + 1] |= BATCH_DELETE_HORIZON;
    batch_seal(data, batch.size);
}

static void seed(struct workshop *workshop) {
    static const int16_t attributes[] = {0, BATCH_DELETE_HORIZON, BATCH_LOG_APPEND_TIME,
                                         BATCH_TRANSACTIONAL};
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++) {
        for (size_t i = 0; i < COUNT_OF(attributes); i++) {
            struct writer writer = {.env = workshop->env};
            write_bytes(&writer, batch_sample(workshop, batch_fields_default(), codec));
            for (int key = 0; key < 3; key++)
                add_keyed_batch(workshop, &writer, codec, key == 1 ? attributes[i] : 0, 2 * key);
            for (unsigned marker = 0; marker < 2; marker++)
                add_marker(&writer, codec % 2 == marker, codec > CODEC_GZIP);
            workshop_add_seed(workshop, workshop_take(workshop, &writer));
        }
    }
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_batches(workshop, input, mutate_raw);
}

static struct bytes record_headers(const struct record *record) {
    struct reader reader = reader_make(record->bytes);
    read_varint(&reader);
    read_int8(&reader);
    read_varlong(&reader);
    for (int field = 0; field < 3; field++) {
        int32_t size = read_varint(&reader);
        if (field > 0 && size > 0) read_bytes(&reader, (size_t)size); /* The key and the value. */
    }
    return bytes_make(reader.next, reader.remaining);
}

/* `rest` follows the batch. */
static bool next_marker_aborts(const struct batch *batch, struct bytes rest) {
    struct txn_marker marker;
    for (struct batch later;
         batch_is_transactional(batch) && batch_next(&rest, &later) == STATUS_OK;)
        if (later.producer_id == batch->producer_id && txn_marker_parse(&later, &marker))
            return !marker.commits;
    return false;
}

/* Of the data batches below `end_offset`. False if they cannot be read, or are too many. */
static bool list_records(struct arena *arena, struct bytes batches, int64_t end_offset,
                         struct io_scratch *scratch, struct records *list) {
    for (struct batch batch; batches.size > 0;) {
        struct bytes records;
        if (batch_next(&batches, &batch) != STATUS_OK || !batch_crc_matches(&batch)) return false;
        if (batch_is_control(&batch) || batch.record_count == 0 || batch.base_offset >= end_offset)
            continue;
        if (batch_decompress(&batch, scratch, &records) != STATUS_OK) return false;
        bool is_aborted = next_marker_aborts(&batch, batches);
        struct record_cursor cursor = record_cursor_make(&batch, arena_copy(arena, records));
        for (struct record record; record_next(&cursor, &record);) {
            if (list->count == RECORDS_MAX) return false;
            *ARENA_PUSH(arena, *list) =
                (struct seen){record, record_headers(&record), batch, is_aborted};
        }
        if (cursor.failed) return false;
    }
    return true;
}

static bool horizon_stands(const struct sieve *sieve, const struct batch *batch) {
    return batch_has_delete_horizon(batch) && batch->last_offset < sieve->start_offset;
}

static bool must_stay(const struct sieve *sieve, const struct records *all,
                      const struct seen *seen) {
    const struct record *record = &seen->record;
    if (seen->is_aborted) return false;
    if (record->offset >= sieve->end_offset) return true;
    if (record->key.data == NULL) return false;
    FOR_EACH (other, *all) {
        int64_t offset = other->record.offset;
        if (!other->is_aborted && offset > record->offset && offset >= sieve->start_offset &&
            offset < sieve->end_offset && other->record.key.data != NULL &&
            bytes_equal(other->record.key, record->key))
            return false;
    }
    return record->value.data != NULL || !horizon_stands(sieve, &seen->batch) ||
           sieve->now_ms < seen->batch.base_timestamp;
}

static void require_same(const struct sieve *sieve, const struct seen *old,
                         const struct seen *new) {
    const struct batch *before = &old->batch, *after = &new->batch;
    require(old->record.offset == new->record.offset &&
                old->record.timestamp ==
                    new->record.timestamp &&bytes_equal(old->record.key, new->record.key) &&
                bytes_equal(old->record.value, new->record.value) &&
                (old->record.value.data == NULL) == (new->record.value.data == NULL) &&
                bytes_equal(old->headers, new->headers),
            "the record at offset %" PRId64 " has changed or gone", old->record.offset);
    require(before->base_offset == after->base_offset &&
                before->last_offset == after->last_offset &&
                before->producer_id == after->producer_id &&
                before->base_sequence == after->base_sequence &&
                (before->attributes | BATCH_DELETE_HORIZON) ==
                    (after->attributes | BATCH_DELETE_HORIZON),
            "a batch's header has changed");
    if (new->record.value.data != NULL || after->last_offset >= sieve->end_offset) return;
    int64_t horizon_ms = horizon_stands(sieve, before) ? before->base_timestamp : sieve->horizon_ms;
    require(batch_has_delete_horizon(after) && after->base_timestamp == horizon_ms &&
                sieve->next_horizon_ms <= horizon_ms,
            "a tombstone lacks its horizon");
}

/* Whether the producer has a transaction open at the end of those below `offset`. */
static bool is_open_at(struct bytes batches, int64_t producer_id, int64_t offset) {
    bool is_open = false;
    struct txn_marker marker;
    for (struct batch batch;
         batch_next(&batches, &batch) == STATUS_OK && batch.base_offset < offset;) {
        if (batch.producer_id != producer_id || !batch_is_transactional(&batch)) continue;
        is_open = batch_is_control(&batch) ? is_open && !txn_marker_parse(&batch, &marker) : true;
    }
    return is_open;
}

static void check_marker(const struct sieve *sieve, const struct batch *before, struct bytes input,
                         struct bytes output) {
    struct txn_marker old, new;
    if (!txn_marker_parse(before, &old) || before->base_offset >= sieve->end_offset) return;
    struct batch after = {.base_offset = -1};
    for (struct bytes rest = output;
         after.base_offset < before->base_offset && batch_next(&rest, &after) == STATUS_OK;) {
    }
    if (after.base_offset != before->base_offset) {
        require(!is_open_at(input, old.producer_id, before->base_offset) &&
                    horizon_stands(sieve, before) && sieve->now_ms >= before->base_timestamp,
                "the marker at offset %" PRId64 " has gone too early", before->base_offset);
        return;
    }
    require(txn_marker_parse(&after, &new) && new.commits == old.commits &&new.producer_id ==
                                                  old.producer_id &&new.producer_epoch ==
                                                  old.producer_epoch &&new.coordinator_epoch ==
                                                  old.coordinator_epoch,
            "a marker has changed");
    require(batch_has_delete_horizon(&after) !=
                is_open_at(output, old.producer_id, after.base_offset),
            "a marker has a horizon although its transaction has a batch, or neither");
}

static void check_output(struct arena *arena, const struct sieve *sieve, struct bytes input,
                         struct bytes output, struct io_scratch *scratch) {
    struct records before = {0}, after = {0};
    require(sieve->changed || bytes_equal(input, output), "a change was not reported");
    if (!list_records(arena, input, sieve->end_offset, scratch, &before)) return;
    require(list_records(arena, output, sieve->end_offset, scratch, &after),
            "the output cannot be read");
    size_t count = 0;
    FOR_EACH (old, before) {
        if (!must_stay(sieve, &before, old)) continue;
        require(count < after.count, "offset %" PRId64 " has gone", old->record.offset);
        require_same(sieve, old, &after.items[count++]);
    }
    require(count == after.count, "a record that should have gone has stayed");
    struct batch batch;
    for (struct bytes rest = input; batch_next(&rest, &batch) == STATUS_OK;)
        check_marker(sieve, &batch, input, output);
}

/* A scan hands over only batches whose offsets rise. Returns where they end. */
static int64_t renumber(struct bytes batches) {
    int64_t end = 0;
    for (struct batch batch; batch_next(&batches, &batch) == STATUS_OK;) {
        batch_stamp((uint8_t *)batch.bytes.data, end, batch.leader_epoch);
        end += batch.last_offset - batch.base_offset + 1;
    }
    return end;
}

/* What a log would know once it had appended the batches. */
static struct outcomes find_outcomes(struct env *env, struct bytes batches) {
    struct outcomes outcomes = {0};
    struct producers *producers = producers_create(env);
    for (struct batch batch; batch_next(&batches, &batch) == STATUS_OK;)
        outcomes_note(env, &outcomes, producers_apply(producers, &batch, false), 0);
    producers_free(producers);
    return outcomes;
}

static const struct sieve_hint *find_hints(struct arena *arena, struct txn_walk *walk,
                                           struct bytes batches, bool are_anchors) {
    ARRAY(struct sieve_hint) hints = {0};
    for (struct batch batch; batch_next(&batches, &batch) == STATUS_OK;)
        *ARENA_PUSH(arena, hints) = (struct sieve_hint){are_anchors, txn_walk_step(walk, &batch)};
    return hints.items;
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct arena arena = {.env = sandbox->env};
    struct env_scratch own = env_scratch_make(sandbox->env);
    struct writer output = {.env = sandbox->env};
    input = arena_copy(&arena, input);

    /* The settings come from the first leader epoch, which the sieve does not look at. */
    unsigned rules = input.size >= BATCH_MAGIC_AT ? ~(unsigned)input.data[BATCH_MAGIC_AT - 1] : 0;
    struct sieve sieve = {
        .map = key_map_make(sandbox->env, (rules & 1) != 0 ? KEY_MAP_SIZE_MIN : MIB),
        .start_offset = rules >> 4 & 15,
        .end_offset = renumber(input),
        .now_ms = SAMPLE_TIMESTAMP - ((rules & 2) != 0),
        .horizon_ms = (rules & 4) != 0 ? FOREVER : SAMPLE_TIMESTAMP + HORIZON_MS,
        .next_horizon_ms = FOREVER,
    };
    struct outcomes outcomes = find_outcomes(sandbox->env, input);
    struct txn_walk walk;
    txn_walk_init(&walk, sandbox->env, &outcomes);
    const struct sieve_hint *hints = sieve.hints =
        find_hints(&arena, &walk, input, (rules & 8) != 0);
    int64_t end_offset = sieve.end_offset;
    for (sieve.input = input; sieve.input.size > 0 && sieve.status == STATUS_OK;)
        sieve_note(&sieve, &own.scratch);
    require(sieve.end_offset == end_offset || sieve.end_offset > sieve.start_offset,
            "a pass gets nowhere");
    sieve.hints = hints;
    for (sieve.input = input; sieve.input.size > 0 && sieve.status == STATUS_OK;) {
        sieve_filter(&sieve, &own.scratch);
        write_bytes(&output, job_bytes_view(&sieve.output));
    }
    if (sieve.status == STATUS_OK)
        check_output(&arena, &sieve, input, writer_bytes(&output), &own.scratch);

    sieve_free(&sieve, &own.scratch);
    txn_walk_clear(&walk);
    outcomes_free(sandbox->env, &outcomes);
    writer_free(&output);
    env_scratch_free(&own);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/log/sieve.c core/log/key_map.c core/log/txn_walk.c core/record/rewrite.c "
            "core/record/txn_marker.c",
    seed,
    mutate,
    .run = run};
