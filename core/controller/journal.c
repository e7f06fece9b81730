/* journal.c: the only way from a decision to the log, and from there to the controller's image. */
#include "controller/state.h"

#include "base/probe.h"
#include "metadata/features.h"
#include "metadata/record.h"
#include "raft/raft.h"

enum { JOURNAL_FULL_SIZE = 256 * KIB };

void journal_write(struct controller *controller, const struct schema *schema, const void *record) {
    struct journal *journal = &controller->journal;
    size_t start = journal->bytes.size;
    int16_t level = controller->image->metadata_level;
    if (BUG(controller->env, "newest-record-versions")) level = METADATA_NEWEST;
    metadata_record_encode_at(level, schema, record, &journal->bytes);
    ARRAY_PUSH(controller->env, journal->records)->size = journal->bytes.size - start;
}

void journal_write_encoded(struct controller *controller, struct bytes record) {
    write_bytes(&controller->journal.bytes, record);
    ARRAY_PUSH(controller->env, controller->journal.records)->size = record.size;
}

static bool append_and_replay(struct controller *controller) {
    struct journal *journal = &controller->journal;
    const uint8_t *next = journal->bytes.data;
    FOR_EACH (record, journal->records) {
        record->data = next;
        next += record->size;
    }
    if (!raft_append(controller->raft, controller->epoch, journal->records.items,
                     journal->records.count))
        return false;
    controller->appended_end = raft_end_offset(controller->raft);

    FOR_EACH (record, journal->records) {
        struct image_change change;
        enum status status = image_replay(controller->image, *record, &change);
        if (status == STATUS_OK) continue;
        env_fail(controller->env,
                 "The controller cannot replay a record of its own, below offset %" PRId64
                 ": %s. This is a bug in klamm; report it with the metadata log.",
                 controller->appended_end, status_text(status));
        return false;
    }
    return true;
}

void journal_flush(struct controller *controller) {
    struct journal *journal = &controller->journal;
    if (journal->records.count == 0) return;
    if (!controller->deposed && !append_and_replay(controller)) controller->deposed = true;
    journal->records.count = journal->bytes.size = 0;
    journal_start_idling(controller);
}

void journal_flush_if_full(struct controller *controller) {
    if (controller->journal.bytes.size >= JOURNAL_FULL_SIZE) journal_flush(controller);
}

void journal_flush_if_repeated(struct controller *controller, struct map *seen,
                               struct uuid topic_id, int32_t index) {
    const struct {
        struct uuid topic_id;
        int32_t index;
    } key = {topic_id, index};
    if (map_put(seen, BYTES_OF(key), controller) != NULL) journal_flush(controller);
}

bool journal_write_election(struct controller *controller, const struct election *election,
                            const struct image_topic *topic, int32_t index, const char *cause) {
    struct partition_change_record record;
    if (!election_record(election, topic, index, &record)) return false;
    election_log(controller->env, election, topic, index, cause);
    journal_write(controller, &partition_change_record_schema, &record);
    journal_flush_if_full(controller);
    return true;
}

/* A log that always moves lets anyone tell a quiet quorum from a stuck one (KIP-835). */
static void on_idle(struct timer *timer) {
    struct controller *controller = CONTAINER_OF(timer, struct controller, idle_timer);
    const struct no_op_record record = no_op_record_default();
    journal_write(controller, &no_op_record_schema, &record);
    journal_flush(controller);
    controller_run(controller);
}

void journal_start_idling(struct controller *controller) {
    int64_t interval_ms = controller->config->metadata_max_idle_interval_ms;
    if (interval_ms > 0)
        timer_start(controller->env, &controller->idle_timer, interval_ms, on_idle);
}
