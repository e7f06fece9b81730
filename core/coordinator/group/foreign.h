/* foreign.h: the share and streams groups that Apache Kafka has left in a shard. klamm reads only
 * the keys of their records, and keeps those records until an operator deletes the group.
 *
 * Such an id cannot be given to another kind of group meanwhile: a Kafka broker that met the
 * records of both would fail to load the whole partition. */
#pragma once

#include "coordinator/call.h"

struct groups;

/* For any record whose type klamm does not read. */
void foreign_replay(struct groups *groups, const struct record *record);
bool foreign_exists(const struct groups *groups, struct bytes group_id);
/* Gives `error`, and logs the way out, if the call is about such a group. */
enum kafka_error foreign_check_id(const struct groups *groups, struct call *call,
                                  enum kafka_error error);
/* Writes a tombstone for each of the group's records, if there is such a group. */
enum kafka_error foreign_delete(struct groups *groups, struct bytes group_id);
void foreign_free(struct groups *groups);
