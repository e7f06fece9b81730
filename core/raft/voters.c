#include "raft/voters.h"

#include "record/builder.h"

/* Voters */

/* It is given to the resolver and written to the log. */
bool voter_host_is_sound(struct bytes host) {
    for (size_t i = 0; i < host.size; i++)
        if (host.data[i] <= ' ' || host.data[i] > '~') return false;
    return host.size > 0 && host.size <= CONFIG_NAME_MAX;
}

bool voter_is_sound(const struct voters_record_voter *voter) {
    if (voter->voter_id < 0 || voter->endpoints.count > CONFIG_LISTENERS_MAX) return false;
    FOR_EACH (endpoint, voter->endpoints) {
        if (!voter_host_is_sound(endpoint->name) || !voter_host_is_sound(endpoint->host))
            return false;
        for (const struct voters_record_endpoint *other = voter->endpoints.items; other < endpoint;
             other++)
            if (bytes_equal(other->name, endpoint->name)) return false;
    }
    struct voters_record_kraft_version levels = voter->kraft_version_feature;
    return voter->endpoints.count > 0 && levels.min_supported_version >= 0 &&
           levels.min_supported_version <= levels.max_supported_version;
}

static const struct voters_record_endpoint *find_endpoint(const struct voters_record_voter *voter,
                                                          struct bytes listener) {
    FOR_EACH (endpoint, voter->endpoints)
        if (bytes_equal(endpoint->name, listener)) return endpoint;
    return NULL;
}

const struct voters_record_endpoint *voter_endpoint(const struct voters_record_voter *voter,
                                                    const char *listener) {
    return listener != NULL ? find_endpoint(voter, bytes_of_string(listener)) : NULL;
}

/* Kafka keeps the endpoints in no particular order. */
bool voter_equal(const struct voters_record_voter *a, const struct voters_record_voter *b) {
    FOR_EACH (endpoint, a->endpoints) {
        const struct voters_record_endpoint *other = find_endpoint(b, endpoint->name);
        if (other == NULL || other->port != endpoint->port ||
            !bytes_equal(other->host, endpoint->host))
            return false;
    }
    struct voters_record_kraft_version ours = a->kraft_version_feature;
    struct voters_record_kraft_version theirs = b->kraft_version_feature;
    return a->voter_id == b->voter_id && uuid_equal(a->voter_directory_id, b->voter_directory_id) &&
           a->endpoints.count == b->endpoints.count &&
           ours.min_supported_version == theirs.min_supported_version &&
           ours.max_supported_version == theirs.max_supported_version;
}

/* Sets */

const struct voters_record_voter *voter_set_find(const struct voter_set *set, int32_t id) {
    FOR_EACH (voter, set->voters)
        if (voter->voter_id == id) return voter;
    return NULL;
}

struct voters_record_voter_array voters_with(struct arena *arena, const struct voter_set *set,
                                             struct voters_record_voter voter) {
    struct voters_record_voter_array voters = {0};
    FOR_EACH (listed, set->voters)
        *ARENA_PUSH(arena, voters) = listed->voter_id == voter.voter_id ? voter : *listed;
    if (voter_set_find(set, voter.voter_id) == NULL) *ARENA_PUSH(arena, voters) = voter;
    return voters;
}

struct voters_record_voter_array voters_without(struct arena *arena, const struct voter_set *set,
                                                int32_t id) {
    struct voters_record_voter_array voters = {0};
    FOR_EACH (listed, set->voters)
        if (listed->voter_id != id) *ARENA_PUSH(arena, voters) = *listed;
    return voters;
}

struct voter_set voter_set_copy(struct env *env, struct voters_record_voter_array voters) {
    struct voter_set set = {.is_dynamic = true, .arena.env = env};
    FOR_EACH (voter, voters) {
        struct voters_record_voter copy = *voter;
        copy.endpoints = (struct voters_record_endpoint_array){0};
        FOR_EACH (endpoint, voter->endpoints)
            *ARENA_PUSH(&set.arena, copy.endpoints) = (struct voters_record_endpoint){
                arena_copy(&set.arena, endpoint->name), arena_copy(&set.arena, endpoint->host),
                endpoint->port};
        *ARENA_PUSH(&set.arena, set.voters) = copy;
    }
    return set;
}

static struct voter_set voter_set_of_config(struct env *env, const struct config *config) {
    struct voter_set set = {.arena.env = env};
    FOR_EACH (configured, config->voters) {
        struct voters_record_voter *voter = voters_record_voter_add(&set.arena, &set.voters);
        voter->voter_id = configured->id;
        *ARENA_PUSH(&set.arena, voter->endpoints) = (struct voters_record_endpoint){
            bytes_of_string(config->controller_listener_names.items[0]),
            bytes_of_string(configured->host), configured->port};
    }
    return set;
}

void voter_set_free(struct voter_set *set) {
    arena_free(&set->arena);
    set->voters = (struct voters_record_voter_array){0};
}

/* Records */

static enum status check_voters(const struct voters_record *record) {
    if (record->version != 0 || record->voters.count > CONFIG_VOTERS_MAX) return STATUS_UNSUPPORTED;
    const struct voter_set set = {.voters = record->voters};
    FOR_EACH (voter, record->voters)
        if (!voter_is_sound(voter) || voter_set_find(&set, voter->voter_id) != voter)
            return STATUS_MALFORMED;
    return record->voters.count > 0 ? STATUS_OK : STATUS_MALFORMED;
}

static enum status read_voters(struct roster *roster, const struct record *record) {
    struct arena arena = {.env = roster->env};
    struct reader reader = reader_make(record->value);
    struct voters_record decoded;
    enum status status = message_decode(&voters_record_schema, 0, &reader, &arena, &decoded);
    if (status == STATUS_OK) status = check_voters(&decoded);
    if (status == STATUS_OK) {
        struct voter_set set = voter_set_copy(roster->env, decoded.voters);
        set.from = record->offset + 1;
        *ARRAY_PUSH(roster->env, roster->sets) = set;
    }
    arena_free(&arena);
    return status;
}

/* Kafka writes level 1 and the first voters in one batch, so the level itself tells us nothing. */
static enum status read_level(const struct record *record) {
    struct reader reader = reader_make(record->value);
    struct kraft_version_record decoded;
    enum status status = message_decode(&kraft_version_record_schema, 0, &reader, NULL, &decoded);
    if (status != STATUS_OK) return status;
    return decoded.kraft_version <= RAFT_VERSION_DYNAMIC ? STATUS_OK : STATUS_UNSUPPORTED;
}

static enum status read_control_batch(struct roster *roster, const struct batch *batch) {
    if (batch_codec(batch) != CODEC_NONE) return STATUS_UNSUPPORTED;
    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    struct record record;
    enum status status = STATUS_OK;
    for (int16_t type; status == STATUS_OK && record_next(&cursor, &record);) {
        if (!record_control_type(&record, &type)) continue;
        if (type == KRAFT_VERSION_RECORD_TYPE_ID) status = read_level(&record);
        if (type == VOTERS_RECORD_TYPE_ID) status = read_voters(roster, &record);
    }
    return cursor.failed ? STATUS_MALFORMED : status;
}

enum status voter_set_of_snapshot(struct env *env, const struct config *config,
                                  struct bytes contents, struct voter_set *set) {
    struct roster found = {env};
    roster_rebase(&found, voter_set_of_config(env, config), 0);
    enum status status = STATUS_OK;
    struct batch batch;
    while (status == STATUS_OK && batch_next(&contents, &batch) == STATUS_OK &&
           batch_is_control(&batch))
        status = batch_crc_matches(&batch) ? read_control_batch(&found, &batch) : STATUS_MALFORMED;
    if (status == STATUS_OK) *set = found.sets.items[--found.sets.count];
    roster_free(&found);
    return status;
}

/* The roster */

static void roster_remove(struct roster *roster, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++) voter_set_free(&roster->sets.items[i]);
    if (count > 0) ARRAY_REMOVE(roster->sets, first, count);
}

/* How many have been in force in the log up to there. */
static size_t roster_reach(const struct roster *roster, int64_t end_offset) {
    size_t count = roster->sets.count;
    while (count > 0 && roster->sets.items[count - 1].from > end_offset) count--;
    return count;
}

void roster_rebase(struct roster *roster, struct voter_set set, int64_t end_offset) {
    roster_remove(roster, 0, roster_reach(roster, end_offset));
    ARRAY_PUSH(roster->env, roster->sets);
    memmove(roster->sets.items + 1, roster->sets.items, (roster->sets.count - 1) * sizeof set);
    set.from = end_offset;
    roster->sets.items[0] = set;
}

enum status roster_read(struct roster *roster, struct bytes batches, int64_t *end_offset) {
    struct batch batch;
    while (batch_next(&batches, &batch) == STATUS_OK && batch.base_offset <= *end_offset &&
           batch.last_offset >= *end_offset && batch_crc_matches(&batch)) {
        if (batch_is_control(&batch) && batch.base_offset == *end_offset) {
            enum status status = read_control_batch(roster, &batch);
            if (status != STATUS_OK) return status;
        }
        *end_offset = batch.last_offset + 1;
    }
    return STATUS_OK;
}

bool roster_truncate(struct roster *roster, int64_t end_offset) {
    size_t kept = MAX(roster_reach(roster, end_offset), (size_t)1), count = roster->sets.count;
    roster_remove(roster, kept, count - kept);
    return kept < count;
}

const struct voter_set *roster_at(const struct roster *roster, int64_t end_offset) {
    size_t count = roster_reach(roster, end_offset);
    return count > 0 ? &roster->sets.items[count - 1] : NULL;
}

void roster_forget_before(struct roster *roster, int64_t end_offset) {
    size_t count = roster_reach(roster, end_offset);
    if (count > 1) roster_remove(roster, 0, count - 1);
}

void roster_free(struct roster *roster) {
    roster_remove(roster, 0, roster->sets.count);
    ARRAY_FREE(roster->env, roster->sets);
}
