/* holes.c: finds where a segment's damage begins and where its sound batches go on. */
#include "log/holes.h"

#include "base/probe.h"

/* Batches after a break may belong to a block that was meant for another place. They count once
 * they have gone on for longer than a block, or to the end of the file. */
enum { ISLAND_SIZE_MIN = 8 * KIB };

struct survey {
    struct scan scan;
    int64_t end_offset; /* Where the batches should end. */
    bool ends_file;     /* And the file with them. */
    bool has_met_batch; /* Since the latest break, whether or not it counted. */
    struct holes holes;
    struct index index;
};

const struct hole *segment_next_hole(const struct segment *segment, int64_t offset) {
    FOR_EACH (hole, segment->holes)
        if (hole->end_offset > offset) return hole;
    return NULL;
}

struct hole *store_hole(const struct store *store, size_t number, struct segment **segment) {
    FOR_EACH (slot, store->segments) {
        *segment = *slot;
        if (number < (*slot)->holes.count) return &(*slot)->holes.items[number];
        number -= (*slot)->holes.count;
    }
    return NULL;
}

void store_count_holes(struct store *store) {
    struct holes *last = &store_active(store)->holes;
    while (last->count > 0 && ARRAY_LAST(*last).offset >= store->log.written_end) last->count--;
    struct segment *segment;
    store->log.is_damaged = store->log.is_unrecovered || store_hole(store, 0, &segment) != NULL;
    if (!store->log.is_damaged) store->log.is_frozen = false;
}

bool log_first_hole(const struct log *log, struct log_hole *found) {
    struct segment *segment;
    const struct hole *hole = store_hole(store_of(log), 0, &segment);
    if (hole == NULL) return false;
    *found = (struct log_hole){segment->path, hole->position, hole->offset, hole->end_offset};
    return true;
}

static enum status survey_peek(struct survey *survey, struct batch *batch) {
    enum status status = scan_peek_whole(&survey->scan, batch);
    bool overshoots =
        status == STATUS_OK && survey->ends_file && batch->last_offset >= survey->end_offset;
    return overshoots ? STATUS_MALFORMED : status;
}

/* What lies beyond the recovery point of an unrecovered log may be torn. */
static bool survey_is_over(const struct survey *survey) {
    return !survey->ends_file && survey->scan.offset >= survey->end_offset;
}

/* Moves to `position`. STATUS_OK if the sound batches after the hole go on from there. */
static enum status survey_try(struct survey *survey, const struct hole *hole, uint32_t position) {
    struct scan *scan = &survey->scan;
    scan->position = position;
    scan->offset = OFFSET_UNKNOWN;
    struct batch batch;
    enum status status = survey_peek(survey, &batch);
    if (status != STATUS_OK) return status == STATUS_CLOSED ? STATUS_MALFORMED : status;
    int64_t offset = batch.base_offset;
    if (offset <= hole->offset) return STATUS_MALFORMED;
    survey->has_met_batch = true;
    while (status == STATUS_OK) {
        scan_skip(scan, &batch);
        if (scan->position - position >= ISLAND_SIZE_MIN) break;
        status = survey_peek(survey, &batch);
    }
    scan->position = position;
    scan->offset = offset;
    return status == STATUS_CLOSED ? STATUS_OK : status;
}

/* Most damage spares the length of the batch. Sets `*search_from` for the case that this did not.
 */
static enum status survey_step_over(struct survey *survey, const struct hole *hole,
                                    uint32_t *search_from) {
    struct scan *scan = &survey->scan;
    struct bytes bytes;
    struct batch batch;
    *search_from = hole->position + BATCH_HEADER_SIZE;
    enum status status = scan_fill(scan, BATCH_HEADER_SIZE, &bytes);
    if (status == STATUS_OK) status = batch_parse_header(bytes, &batch);
    if (status != STATUS_OK) return status;
    if (batch.size >= scan->end_position - hole->position) return STATUS_MALFORMED;
    status = scan_fill(scan, batch.size, &bytes);
    if (status != STATUS_OK) return status;
    batch.bytes = bytes_make(bytes.data, batch.size);
    bool has_its_span = batch_crc_matches(&batch);
    status = survey_try(survey, hole, hole->position + (uint32_t)batch.size);

    /* Where two batches overlap, either base offset may be the wrong one. */
    int64_t span = batch.last_offset - batch.base_offset + 1;
    if (status != STATUS_OK || !has_its_span || scan->offset > batch.last_offset ||
        scan->offset - hole->offset == span)
        return status;
    *search_from = scan->position + BATCH_HEADER_SIZE;
    return STATUS_MALFORMED;
}

/* Moves to the first sound batch after the hole. STATUS_CLOSED if there is none. */
static enum status survey_resume(struct survey *survey, const struct hole *hole) {
    struct scan *scan = &survey->scan;
    uint32_t position;
    enum status status = survey_step_over(survey, hole, &position);
    while (status == STATUS_MALFORMED) {
        struct bytes bytes;
        if (position >= scan->end_position) return STATUS_CLOSED;
        scan->position = position;
        status = scan_fill(scan, BATCH_HEADER_SIZE, &bytes);
        if (status != STATUS_OK) return status == STATUS_MALFORMED ? STATUS_CLOSED : status;
        size_t count = bytes.size - BATCH_MAGIC_AT;
        const uint8_t *first = bytes.data + BATCH_MAGIC_AT;
        const uint8_t *magic = memchr(first, BATCH_MAGIC, count);
        position += (uint32_t)(magic != NULL ? (size_t)(magic - first) : count);
        status = magic != NULL ? survey_try(survey, hole, position++) : STATUS_MALFORMED;
    }
    return status;
}

/* Notes the hole at which the scan stands. STATUS_OK if there is more to check after it. */
static enum status survey_cross_hole(struct survey *survey) {
    struct scan *scan = &survey->scan;
    struct hole hole = {.offset = scan->offset,
                        .end_offset = survey->end_offset,
                        .position = scan->position,
                        .end_position = scan->end_position,
                        .extent = scan->segment->sealed ? HOLE_ENDS_FILE : HOLE_EXACT};
    survey->has_met_batch = false;
    enum status status = scan->segment->exists ? survey_resume(survey, &hole) : STATUS_CLOSED;
    if (status == STATUS_OK) {
        hole.extent = scan->offset <= hole.end_offset ? HOLE_EXACT : HOLE_OPEN;
        hole.end_offset = MIN(hole.end_offset, scan->offset);
        hole.end_position = scan->position;
    } else if (survey->has_met_batch && !survey->ends_file) {
        PROBE(scan->store->env, "stray-batch-in-a-hole");
        hole.extent = HOLE_OPEN;
    }
    *ARRAY_PUSH(scan->store->env, survey->holes) = hole;
    return status;
}

static enum status survey_run(struct survey *survey) {
    struct scan *scan = &survey->scan;
    struct store *store = scan->store;
    enum status status = scan_open_file(scan);
    if (status == STATUS_MALFORMED) status = survey_cross_hole(survey);
    struct hole previous = {0}; /* Where the last sound batch begins. */
    for (int32_t epoch = -1; status == STATUS_OK && !survey_is_over(survey);) {
        struct batch batch;
        status = survey_peek(survey, &batch);
        if (status == STATUS_OK && batch.leader_epoch >= epoch) {
            epoch = batch.leader_epoch;
            previous = (struct hole){.offset = scan->offset, .position = scan->position};
            index_add(store->env, &survey->index, &batch, scan->position,
                      store->log.config.index_interval_bytes);
            scan_skip(scan, &batch);
        } else if (status == STATUS_OK) {
            /* The epochs are not known here, so either of the two may be the wrong one. */
            status = survey_cross_hole(survey);
            ARRAY_LAST(survey->holes).offset = previous.offset;
            ARRAY_LAST(survey->holes).position = previous.position;
            epoch = -1;
        } else if (status == STATUS_MALFORMED ||
                   (status == STATUS_CLOSED && scan->offset < survey->end_offset)) {
            status = survey_cross_hole(survey);
            epoch = -1;
        }
    }
    return status == STATUS_CLOSED ? STATUS_OK : status;
}

static void survey_report(const struct survey *survey) {
    const struct segment *segment = survey->scan.segment;
    FOR_EACH (hole, survey->holes) {
        const struct hole *known = segment_next_hole(segment, hole->offset);
        if (known != NULL && known->position == hole->position) continue;
        PROBE(segment->env, "log-hole-found");
        segment->env->meters.holes_found++;
        log_warn(segment->env,
                 "%s: damaged or missing data at byte %" PRIu32 " (offset %" PRId64
                 "), inside synced data. The offsets from there up to %" PRId64
                 " are quarantined until another replica supplies them. Check the disk.",
                 segment->path, hole->position, hole->offset, hole->end_offset);
    }
}

static void survey_conclude(struct survey *survey) {
    struct store *store = survey->scan.store;
    struct segment *segment = survey->scan.segment;
    bool has_holes = survey->holes.count > 0;
    survey_report(survey);
    struct holes former = segment->holes;
    segment->holes = survey->holes;
    survey->holes = former;
    if (!segment->index_is_loaded) {
        ARRAY_FREE(store->env, survey->index.recent);
        segment_adopt_index(segment, survey->index, !has_holes);
        survey->index = index_make(segment->base_offset);
    }
    if (!has_holes) return;
    store->log.is_damaged = true;
    if (store->log.on_damage != NULL) store->log.on_damage(store->log.owner);
}

enum status segment_survey(struct task *task, struct store *store, struct segment *segment) {
    const struct log *log = &store->log;
    bool has_doubtful_tail = log->is_unrecovered && (segment == store_active(store) ||
                                                     segment->end_offset > log->written_end);
    struct survey survey = {.scan = scan_begin(task, store, segment, SCAN_WINDOW_LARGE),
                            .end_offset = MIN(segment->end_offset, log->written_end),
                            .ends_file = !has_doubtful_tail,
                            .index = index_make(segment->base_offset)};
    survey.scan.ignores_holes = true;
    enum status status = survey_run(&survey);
    if (status == STATUS_OK) survey_conclude(&survey);
    ARRAY_FREE(store->env, survey.holes);
    index_unload(store->env, &survey.index);
    scan_end(&survey.scan);
    return status;
}
