/* newer.h: tells files in a later format from damaged ones. Damage is repaired, which would destroy
 * such a file, so it stops the node instead and stays as it is.
 *
 * Kafka's formats leave their version outside every checksum, and one flipped bit can raise it. So
 * a version counts as later only if a flipped bit is not a full explanation of what is there. */
#pragma once

#include "base/fs.h"

/* Stops the node. `what` is like "its version". */
void newer_refuse(struct env *env, const char *path, const char *what, int64_t version);

/* The number that follows `key` at the start of the text, or -1. */
int64_t newer_text_version(struct bytes text, const char *key);
bool newer_is_one_bit_from(int64_t version, int64_t known);

/* Each gives true if it has stopped the node. */

/* For a text file with checksums (guarded.h) that did not parse. Ours start with `key` and 0. */
bool newer_refuses_text(struct task *task, const char *path, struct bytes text, const char *key);
bool newer_refuses_producers(struct env *env, const char *path, struct bytes snapshot);
/* `checksum` is the contents of the .txncrc, which Kafka does not write. */
bool newer_refuses_txn_index(struct env *env, const char *path, struct bytes index,
                             struct bytes checksum);

/* `start` is at least the first batch of a metadata snapshot, and the start of the second. */
bool newer_refuses_snapshot(struct env *env, const char *path, struct bytes start);

/* How many bytes newer_batch_format wants, given at least the start of a batch. 0 if they could not
 * be one of a later format. */
size_t newer_batch_span(struct bytes start);
/* The magic of the batch that the bytes start with, if that is a later one; otherwise 0. */
int newer_batch_format(struct bytes bytes);
