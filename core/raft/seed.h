/* seed.h: the voters that a dynamic quorum starts with. `klamm format` puts them in a snapshot at
 * offset 0, as Kafka's storage tool does, and the first leader copies them into the log. */
#pragma once

#include "raft/voters.h"

/* Reads ID@HOST:PORT:DIRECTORY_ID,... The voters borrow from `text` and `config`. NULL, or else a
 * clause that says what is wrong. */
const char *seed_parse(const struct config *config, struct bytes text, struct arena *arena,
                       struct voters_record_voter_array *voters);

/* A controller as its settings describe it. It has no listener if its ports are not fixed. */
struct voters_record_voter seed_describe(const struct config *config, struct uuid directory_id,
                                         struct arena *arena);

/* Durable on return. With no voters, it removes one that an unfinished format has left. It refuses
 * to put one beside a log. Logs why it returns false. */
bool seed_write(struct task *task, const struct config *config,
                struct voters_record_voter_array voters);
