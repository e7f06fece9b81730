/* txn_client.h: a transactional producer in the lab, which sends one request for each call and
 * gives its error. It writes to "t", and commits offsets of t-0 for the group "g". */
#pragma once

#include "tests/unit/support/lab.h"

#include "coordinator/txn/status.h"
#include "protocol/errors.h"

/* One partition for each internal topic, on all the nodes. */
#define TXN_LAB_SETTINGS "offsets.topic.num.partitions=1\ntransaction.state.log.num.partitions=1\n"

enum { TXN_TIMEOUT_MS = 60 * 1000, TXN_SETTLE_MS = 1000 };

struct txn_client {
    struct lab *lab;
    const char *id;
    bool is_v2;
    int32_t timeout_ms;
    struct producer_identity producer;
    int32_t sequences[2];
};

#define OK(call) assert_int_equal(call, KAFKA_NONE)

/* A cmocka test whose state is a lab. */
#define TXN_TEST(name) cmocka_unit_test_setup_teardown(name, txn_lab_setup, txn_lab_teardown)
int txn_lab_setup(void **state);
int txn_lab_teardown(void **state);

/* Launches the nodes with node 1 as the only voter, and creates the internal topics and "t", with
 * two partitions on node 1. */
void txn_lab_open(struct lab *lab, int32_t node_count);
/* The leader of partition 0, as node 1 sees it. */
int32_t txn_lab_leader(const struct lab *lab, const char *topic);
/* Crashes the node, starts it again and waits until it serves. */
void txn_lab_restart(struct lab *lab, int32_t id);
/* Restarts a lone node with this record as all of its __transaction_state. */
void txn_lab_plant(struct lab *lab, const char *id, struct txn_status status);
/* The end of a partition of "t" for a read_committed consumer. */
int64_t txn_lab_stable_end(struct lab *lab, int32_t partition);
/* The offset of "g" in t-0, or the error negated and less one. */
int64_t txn_lab_offset(struct lab *lab, bool requires_stable);
enum { TXN_LAB_UNSTABLE = -KAFKA_UNSTABLE_OFFSET_COMMIT - 1 };

/* Without a producer id. */
struct txn_client txn_client_make(struct lab *lab, const char *id, bool is_v2);
/* The same, after a successful txn_init. */
struct txn_client txn_client_start(struct lab *lab, const char *id, bool is_v2);

/* Names the id and epoch that the client has, if any. These two take up the ones in the answer. */
enum kafka_error txn_init(struct txn_client *client);
enum kafka_error txn_end(struct txn_client *client, bool commits);

enum kafka_error txn_add(struct txn_client *client, int32_t partition);
enum kafka_error txn_add_offsets(struct txn_client *client);
/* One record, with no AddPartitionsToTxn before it. */
enum kafka_error txn_produce(struct txn_client *client, int32_t partition);
/* With one if the flow calls for it. Fails the test on any error. */
void txn_write(struct txn_client *client, int32_t partition);
/* `member_id` may be NULL, for a producer outside the group. */
enum kafka_error txn_commit_offset(struct txn_client *client, int64_t offset, const char *member_id,
                                   int32_t generation);

/* Lasts until the lab's next call. */
const struct describe_transactions_response_state *txn_describe(const struct txn_client *client);
bool txn_is(const struct txn_client *client, const char *state);
