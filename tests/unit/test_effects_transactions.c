/* What the settings of the transaction coordinator do. */
#include "tests/unit/support/effect.h"
#include "tests/unit/support/txn_client.h"

#include "metadata/image.h"

static int64_t error_for_a_minute(struct lab *lab) {
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_make(lab, "x", false);
    return txn_init(&client);
}

static bool has_expired(struct lab *lab) {
    struct txn_client client = txn_client_make(lab, "x", false);
    return txn_describe(&client)->error_code == KAFKA_TRANSACTIONAL_ID_NOT_FOUND;
}

static int64_t life_of_an_idle_id(struct lab *lab) {
    txn_lab_open(lab, 1);
    struct txn_client busy = txn_client_start(lab, "busy", true);
    txn_write(&busy, 0);
    txn_client_start(lab, "x", false);
    int64_t life_ms = lab_await(lab, has_expired);
    assert_true(txn_is(&busy, "Ongoing"));
    return life_ms;
}

static int64_t partitions_for_transactions(struct lab *lab) {
    txn_lab_open(lab, 1);
    return (int64_t)lab_topic(lab, TRANSACTIONS_TOPIC_NAME)->partitions.count;
}

static int64_t replicas_for_transactions(struct lab *lab) {
    txn_lab_open(lab, 2);
    return (int64_t)lab_topic(lab, TRANSACTIONS_TOPIC_NAME)->partitions.items[0].replicas.count;
}

static int64_t segments_after_many_producers(struct lab *lab) {
    txn_lab_open(lab, 1);
    for (int i = 0; i < 50; i++) txn_client_start(lab, "x", false);
    return lab_files(lab, 1, "/data/" TRANSACTIONS_TOPIC_NAME "-0", ".log").count;
}

static int64_t reads_to_load_transactions(struct lab *lab) {
    segments_after_many_producers(lab);
    txn_lab_restart(lab, 1);
    return lab->nodes[1].ops[IO_READ];
}

static int64_t error_with_one_of_two_replicas(struct lab *lab) {
    txn_lab_open(lab, 2);
    process_crash(lab->nodes[2].process);
    lab_advance(lab, 20000);
    struct txn_client client = txn_client_make(lab, "x", false);
    return txn_init(&client);
}

#define SWEEP "transaction.remove.expired.transaction.cleanup.interval.ms"

/* clang-format off */
static struct effect effects[] = {
    {"transaction.max.timeout.ms", error_for_a_minute, {{"60000", EXACTLY(0)}, {"59999", EXACTLY(KAFKA_INVALID_TRANSACTION_TIMEOUT)}}},
    {"transactional.id.expiration.ms", life_of_an_idle_id, {{"1000", 980, 1150}, {"3000", 2980, 3150}}, SWEEP "=100"},
    {"transaction.remove.expired.transaction.cleanup.interval.ms", life_of_an_idle_id, {{"100", 0, 150}, {"5000", 3000, 5000}}, "transactional.id.expiration.ms=1"},
    {"transaction.state.log.num.partitions", partitions_for_transactions, {{"2", EXACTLY(2)}, {"5", EXACTLY(5)}}},
    {"transaction.state.log.replication.factor", replicas_for_transactions, {{"1", EXACTLY(1)}, {"2", EXACTLY(2)}}},
    {"transaction.state.log.segment.bytes", segments_after_many_producers, {{"100000", EXACTLY(1)}, {"1000", 5, 8}}},
    {"transaction.state.log.load.buffer.size", reads_to_load_transactions, {{"100000", ANYTHING}, {"200", ANYTHING}}},
    {"transaction.state.log.min.isr", error_with_one_of_two_replicas, {{"1", EXACTLY(0)}, {"2", EXACTLY(KAFKA_COORDINATOR_NOT_AVAILABLE)}}},
};
/* clang-format on */

int main(void) {
    return effects_run(effects, COUNT_OF(effects));
}
