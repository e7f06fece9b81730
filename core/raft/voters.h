/* voters.h: who votes at each point of the metadata log (KIP-853). No I/O.
 *
 *     | snapshot: set 0 | ... Voters record: set 1 ... Voters record: set 2 ... | end
 *
 * A set is in force as soon as its record is in the log, and goes if that record is truncated. Each
 * differs from the one before by at most one voter, so their majorities overlap. A voter is a
 * node's id together with the id of its metadata directory: the same node with a new disk is a
 * stranger. */
#pragma once

#include "protocol/messages/control_records.h"
#include "raft/raft.h"

struct voter_set {
    int64_t from; /* The end of the shortest log that has it. 0 for the settings' or the seed's. */
    bool is_dynamic; /* If not, it is controller.quorum.voters: no directory ids, perhaps empty. */
    struct voters_record_voter_array voters;
    struct arena arena;
};

struct roster {
    struct env *env;
    ARRAY(struct voter_set) sets; /* Oldest first. Never empty once it has a base. */
};

/* Takes any bytes. */
bool voter_host_is_sound(struct bytes host);
/* Whether a Voters record may hold it. */
bool voter_is_sound(const struct voters_record_voter *voter);
bool voter_equal(const struct voters_record_voter *a, const struct voters_record_voter *b);
/* NULL if it has no such listener. */
const struct voters_record_endpoint *voter_endpoint(const struct voters_record_voter *voter,
                                                    const char *listener);

/* NULL if there is none. */
const struct voters_record_voter *voter_set_find(const struct voter_set *set, int32_t id);
/* Both borrow the strings. The first replaces a voter that has the same id. */
struct voters_record_voter_array voters_with(struct arena *arena, const struct voter_set *set,
                                             struct voters_record_voter voter);
struct voters_record_voter_array voters_without(struct arena *arena, const struct voter_set *set,
                                                int32_t id);
/* A dynamic set of copies of sound voters. */
struct voter_set voter_set_copy(struct env *env, struct voters_record_voter_array voters);
/* Those that a snapshot lists, or else the static ones, which borrow from `config`. Takes any
 * bytes, and needs only as far as the first batch of records. There is nothing to free after an
 * error. */
enum status voter_set_of_snapshot(struct env *env, const struct config *config,
                                  struct bytes contents, struct voter_set *set);
/* Leaves it empty. */
void voter_set_free(struct voter_set *set);

/* Takes over `set`, which replaces all that were in force up to `end_offset`. */
void roster_rebase(struct roster *roster, struct voter_set set, int64_t end_offset);
/* Reads batches that continue the log at `*end_offset`, which it moves, up to the first that does
 * not or is damaged. Takes any bytes. An error means a record that this version cannot follow. */
enum status roster_read(struct roster *roster, struct bytes batches, int64_t *end_offset);
/* The log now ends there. True if a set went. */
bool roster_truncate(struct roster *roster, int64_t end_offset);
/* In force for the log up to there; NULL if that is forgotten. Valid until the roster changes. */
const struct voter_set *roster_at(const struct roster *roster, int64_t end_offset);
void roster_forget_before(struct roster *roster, int64_t end_offset);
void roster_free(struct roster *roster);
