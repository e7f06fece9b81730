/* Each check of transactions, on a planted fault and on the nearest history that is right. */
#include "tests/unit/support/fixture.h"

#include "record/txn_marker.h"
#include "sim/heap.h"
#include "sim/pipeline_model.h"
#include "sim/removals.h"

enum { PRODUCER_ID = 7, BROKER = 1, RETENTION_MS = 5000 };
enum circumstance { OLD, V2, EXCUSED, COMPACTED };

static struct heap heap;
static struct verdict verdict;
static struct model model;
static struct txn_model transactions;
static enum circumstance circumstance;
static int64_t wall_ms;

static int64_t read_wall_clock(struct io *io) {
    (void)io;
    return wall_ms;
}

/* One producer's batches, of one record each, which has the same key in all if it has one.
 *
 *     transaction   1      2    3   none
 *     partition 0   1, 3   4    6   7
 *     partition 1   2      5             */
static void begin(enum circumstance chosen) {
    static const struct topic_config config = {.delete_retention_ms = RETENTION_MS};
    static const uint32_t owners[] = {1, 1, 1, 2, 2, 3, 0}, places[] = {0, 1, 0, 0, 1, 0, 0};
    circumstance = chosen;
    verdict = (struct verdict){0};
    model_init(&model, heap_init(&heap), &verdict);
    heap.io.wall_ms = read_wall_clock;
    wall_ms = 1000;
    txn_model_init(&transactions, &model);
    for (int32_t i = 0; i < 2; i++) {
        struct model_partition *partition = model_add_partition(&model, "t", i);
        partition->config = &config;
        partition->has_transactions = partition->serves_transactions = true;
        partition->is_compacted = chosen == COMPACTED;
        partition->excused = chosen == EXCUSED;
    }
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        model_add_batch(&model, (struct model_batch){.partition = &model.partitions[places[i]],
                                                     .value_size = 8,
                                                     .key_count = chosen == COMPACTED,
                                                     .record_count = 1,
                                                     .idempotent = true,
                                                     .transaction = owners[i]});
}

static void end(const char *row, const char *violation) {
    txn_model_free(&transactions);
    model_free(&model);
    if (strcmp(verdict.name, violation) != 0)
        fail_msg("%s: \"%s\", not \"%s\": %s", row, verdict.name, violation, verdict.text);
}

/* One character an offset: a digit is that batch, C and A are markers, and '.' is a gap. */
static struct writer write_log(const char *picture) {
    struct writer log = {.env = model.env};
    for (int64_t offset = 0; picture[offset] != '\0'; offset++) {
        size_t start = log.size;
        if (picture[offset] == '.') continue;
        if (picture[offset] == 'C' || picture[offset] == 'A') {
            txn_marker_build(
                &log, (struct txn_marker){PRODUCER_ID, .commits = picture[offset] == 'C'}, 0);
        } else {
            uint32_t number = (uint32_t)(picture[offset] - '0');
            struct batch_fields fields = {.producer_id = PRODUCER_ID,
                                          .base_sequence = (int32_t)number};
            if (model_batch_of(&model, number)->transaction != 0)
                fields.attributes = BATCH_TRANSACTIONAL;
            model_send_batch(&model, number, fields, &log);
        }
        batch_stamp(log.data + start, offset, 1);
    }
    return log;
}

static void commit_log(struct model_partition *partition, const char *picture) {
    int64_t end_offset = (int64_t)strlen(picture);
    removals_on_commit(&model, partition, end_offset);
    partition->committed_end = end_offset;
    struct writer log = write_log(picture);
    struct bytes rest = writer_bytes(&log);
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;)
        model_on_read(&model, partition, &batch, "a reader");
    writer_free(&log);
}

static void audit_log(struct model_partition *partition, const char *picture) {
    struct writer log = write_log(picture);
    model_audit(&model, partition, writer_bytes(&log));
    writer_free(&log);
}

static void begin_transaction(void) {
    int16_t epoch = (int16_t)(circumstance == V2 ? transactions.transactions.count : 0);
    txn_model_begin(&transactions, 1, (struct txn_identity){PRODUCER_ID, epoch},
                    circumstance != V2);
}

static void play_poll(char action, uint32_t number, struct poll *poll) {
    const struct model_batch *batch = model_batch_of(&model, number);
    if (action == 'd' || action == 'x')
        *poll = (struct poll){batch->partition, "a reader", batch->offset};
    if (action == '>') poll->has_moved = false;
    txn_model_on_poll(&transactions, poll, number, action != 'x' && action != '-');
}

/* A history is a series of words.
 *   b   the next transaction begins       sN  transaction N asks to commit
 *   cN  it is committed     aN  aborted   fN  it has failed
 *   gE  epoch E is handed out             k   the broker ends
 *   i   InitProducerId is sent            FN  it is fenced, and knows N to be harmless
 *   CN, AN  a late commit or abort of transaction N sets off    y, n  it succeeds, or is refused
 *   dN, xN  a reader seeks to batch N, and gets it or drops it
 *   +N, -N  it gets or drops batch N in the same poll           >N  it gets N in its next poll
 *   lN  the poll's last stable offset is N    wN  only N offsets are committed
 *   u   the readers' time is up */
static void play(const char *history) {
    struct poll poll = {&model.partitions[0], "a reader"};
    size_t stray = 0;
    for (const char *word = history; *word != '\0'; word += strspn(word, " ")) {
        uint32_t number = (uint32_t)(word[1] - '0');
        switch (word[0]) {
        case 'b': begin_transaction(); break;
        case 's': txn_model_on_commit_sent(&transactions, number); break;
        case 'c':
        case 'a': txn_model_on_end(&transactions, number, word[0] == 'c'); break;
        case 'f': txn_model_on_failure(&transactions, number); break;
        case 'g':
            txn_model_on_identity(&transactions,
                                  (struct txn_identity){PRODUCER_ID, (int16_t)number});
            break;
        case 'i': txn_model_on_init_sent(&transactions, bytes_of_string("id")); break;
        case 'F': txn_model_on_fenced(&transactions, bytes_of_string("id"), number); break;
        case 'k': txn_model_on_broker_end(&transactions, BROKER); break;
        case 'C':
        case 'A': stray = txn_model_on_stray(&transactions, number, word[0] == 'C', BROKER); break;
        case 'y': txn_model_on_stray_answer(&transactions, stray, KAFKA_NONE); break;
        case 'n': txn_model_on_stray_answer(&transactions, stray, KAFKA_PRODUCER_FENCED); break;
        case 'l':
            txn_model_on_bounds(&transactions, &poll, number, poll.partition->committed_end);
            break;
        case 'w': poll.partition->committed_end = number; break;
        case 'u': txn_model_find_unseen(&transactions, poll.partition, &verdict); break;
        default: play_poll(word[0], number, &poll);
        }
        word += strcspn(word, " ");
    }
}

static void test_histories(void **state) {
    (void)state;
    static const struct {
        enum circumstance circumstance;
        const char *history, *first_log, *second_log, *violation;
    } rows[] = {
        {V2, "b s1 c1 d1 +3 d2 u", "13C", "2C", ""},
        {V2, "b a1 x1 -3 x2 u", "13A", "2A", ""},
        {V2, "b s1 d1", "1C", "2C", ""},
        {V2, "b s1 x1", "1A", "2A", ""},

        {V2, "b d1", "1C", "", "precommitted-read"},
        /* G1c: each of two transactions reads the other's write, so one of them reads too soon. */
        {V2, "b b d4 s1 d1 s2 c1 c2", "14C", "", "precommitted-read"},
        {V2, "b a1 d1", "1A", "", "G1a"},
        {V2, "b s1 d1 f1", "1C", "", "G1a"},
        {V2, "b a1", "1C", "", "G1a"},
        {V2, "b s1 d1", "1A", "", "torn-transaction"},
        {V2, "b s1", "1C", "2A", "torn-transaction"},
        {V2, "b s1 c1 x1", "1C", "", "lost-write"},
        {V2, "b s1 x1 c1", "1C", "", "lost-write"},
        {V2, "b s1 c1", "1C", "2A", "lost-write"},
        {V2, "b s1 c1 u", "1C", "", "unseen"},
        {V2, "b a1", "1A", "2", "hanging-transaction"},
        {EXCUSED, "b a1 d1", "1C", "2", ""},

        {V2, "b s1 g1 c1", "1C", "", ""},
        {V2, "b g1 s1 c1", "1C", "", "unfenced-zombie"},
        {V2, "b g1 s1", "1C", "", "unfenced-zombie"},
        {OLD, "i i i F2", "", "", ""},
        {OLD, "i i F2", "", "", "wrongly-fenced"},
        {V2, "g0 g1 g1", "", "", "reused-producer-id"},

        {V2, "b s1 c1 d1 >3", "173C", "", "poll-skip"},
        {V2, "b s1 c1 d1 +3", "173C", "", "int-poll-skip"},
        {V2, "b s1 c1 d1 x1", "1C", "", "poll-skip"},
        {V2, "b s1 c1 d3 d1 -3", "13C", "", "int-poll-skip"},
        {V2, "b s1 c1 d3 >1", "13C", "", "nonmonotonic-poll"},
        {V2, "b s1 c1 d1 +1", "1C", "", "int-nonmonotonic-poll"},
        {V2, "b s1 c1", "31C", "", "int-nonmonotonic-send"},
        {V2, "b s1 c1 b s2 c2", "4C1C", "", "nonmonotonic-send"},
        {V2, "b s1 c1", "11C", "", "duplicate"},

        {V2, "b s1 c1 d1 l2", "1C", "", ""},
        {V2, "b s1 c1 d1 l0", "1C", "", "uncommitted-read"},
        {V2, "b s1 c1 w1 l2", "1C", "", "uncommitted-read"},
        {V2, "b s1 c1 w1 l1", "1C", "", "stable-too-early"},

        /* A late EndTxn, and all that it does not excuse. */
        {OLD, "b s1 C1 c1 b y d4 a2", "1C4C", "5A", ""},
        {OLD, "b A1 a1 b y s2 c2 x4", "1A4A", "5C", ""},
        {OLD, "b A1 a1 b s2", "1A4A", "5C", ""},
        {V2, "b s1 C1 c1 b y a2", "1C4C", "", "G1a"},
        {OLD, "b s1 c1 b a2", "1C4C", "", "G1a"},
        {OLD, "b A1 a1 b a2", "1A4C", "", "G1a"},
        {OLD, "b s1 C1 c1 b s2 c2", "1C4A", "", "lost-write"},
        {OLD, "b s1 C1 c1 y b a2", "1C4C", "", "G1a"},
        {OLD, "b s1 C1 c1 k b a2", "1C4C", "", "G1a"},
        {OLD, "b s1 C1 c1 b n a2", "1C4C", "", "G1a"},
        {OLD, "b s1 c1 b a2 C1", "1C4C", "", "G1a"},
        {OLD, "b s1 C1 c1 b a2 b a3", "1C4C6C", "", "G1a"},
        {OLD, "b s1 C1 c1 b d4 a2", "1C4A", "", "G1a"},
        {OLD, "b A1 a1 b s2 c2 x4", "1A4C", "", "lost-write"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        begin(rows[i].circumstance);
        commit_log(&model.partitions[0], rows[i].first_log);
        commit_log(&model.partitions[1], rows[i].second_log);
        play(rows[i].history);
        audit_log(&model.partitions[0], rows[i].first_log);
        audit_log(&model.partitions[1], rows[i].second_log);
        txn_model_audit(&transactions);
        end(rows[i].history, rows[i].violation);
    }
}

static void test_compaction(void **state) {
    (void)state;
    static const struct {
        const char *written, *cleaned;
        int64_t after_ms;
        const char *violation;
    } rows[] = {
        {"1C4C", ".C4C", 1, ""},
        {"1C4A", "1C.A", 1, ""},
        {"1C4C7", "..4C7", RETENTION_MS, ""},
        {"1C4C7", "..4C7", RETENTION_MS - 1, "removed-early"},
        {"1C4A7", "1..A7", RETENTION_MS, "removed-early"},
        {"1A4C7", "1.4C7", RETENTION_MS, "removed-early"},
        {"1C4A", ".C.A", 1, "removed-early"},
        {"1C4", ".C4", 1, "removed-early"},
        {"1C46", "1C.6", 1, "removed-early"},
        {"1C4C", "1C.C", 1, "stale-value"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        begin(COMPACTED);
        struct model_partition *partition = &model.partitions[0];
        commit_log(partition, rows[i].written);
        wall_ms += rows[i].after_ms;
        struct writer log = write_log(rows[i].cleaned);
        removals_read_replica(&model, partition, writer_bytes(&log), 0, partition->committed_end,
                              "a replica");
        writer_free(&log);
        audit_log(partition, rows[i].cleaned);
        end(rows[i].cleaned, rows[i].violation);
    }
}

static void test_overdue_tombstones(void **state) {
    (void)state;
    static const struct {
        int16_t attributes;
        int64_t horizon_ms;
        const char *value;
        bool is_overdue;
    } rows[] = {
        {BATCH_DELETE_HORIZON, 999, NULL, true},
        {BATCH_DELETE_HORIZON, 1000, NULL, false},
        {BATCH_DELETE_HORIZON, 999, "value", false},
        {0, 999, NULL, false},
    };
    begin(COMPACTED);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct writer log = {.env = model.env};
        struct batch_builder builder;
        batch_builder_begin(&builder, &log,
                            (struct batch_fields){.attributes = rows[i].attributes});
        batch_builder_add(&builder, rows[i].horizon_ms, bytes_of_string("key"),
                          bytes_of_string(rows[i].value));
        batch_builder_finish(&builder);
        assert_int_equal(removals_are_overdue(&model, writer_bytes(&log), 0), rows[i].is_overdue);
        writer_free(&log);
    }
    end("overdue", "");
}

/* Step n is in transaction n, and takes the one input, at offset 0. Its output is batch 2 or 5.
 *   p   the next transaction begins, and stores its step's offset     P   a copy of that is lost
 *   rN  the offset of step N is read, or none for 0     RN  from a deposed coordinator
 *   XN  it is read with a wrong offset
 * Other words are as in play(). */
static void play_pipeline(struct pipeline_model *pipeline, const char *history) {
    int64_t clock = 0;
    for (const char *word = history; *word != '\0'; word += strspn(word, " ")) {
        char single[3] = {word[0], (char)(word[1] == ' ' ? '\0' : word[1])};
        int64_t number = word[1] - '0';
        clock += 2;
        if (word[0] == 'p' || word[0] == 'P') {
            begin_transaction();
            uint32_t transaction = (uint32_t)transactions.transactions.count;
            pipeline_model_add_step(pipeline, 0,
                                    (struct step){transaction, 0, 1, transaction == 1 ? 2 : 5,
                                                  clock, clock + 1, word[0] == 'P'});
        } else if (strchr("rRX", word[0]) != NULL) {
            int64_t offset = (number == NO_COMMIT ? NO_OFFSET : 1) + (word[0] == 'X');
            pipeline_model_on_read(pipeline, 0, number, offset,
                                   (struct span){clock, clock + 1, word[0] != 'R'});
        } else {
            play(single);
        }
        word += strcspn(word, " ");
    }
}

static void test_pipelines(void **state) {
    (void)state;
    static const struct {
        enum circumstance circumstance;
        const char *history, *output, *violation;
    } rows[] = {
        {V2, "r0 p s1 c1 r1", "2C", ""},
        {V2, "p a1 r0 p s2 c2 r2", "2A5C", ""},
        {V2, "p s1 c1 p s2 c2", "2C5C", "processed-twice"},
        {V2, "p a1", "2A", "unprocessed"},
        {EXCUSED, "p a1", "2A", ""},
        {V2, "p r1", "2C", "precommitted-read"},
        {V2, "p a1 r1", "2A", "G1a"},
        {V2, "p s1 c1 r0", "2C", "lost-write"},
        {V2, "p r0 s1 c1", "2C", "lost-write"},
        {V2, "p s1 r0", "2C", "torn-transaction"},
        {V2, "p s1 r1", "2A", "torn-transaction"},
        {V2, "p s1 c1 X1", "2C", "wrong-commit"},
        {V2, "p s1 c1 r2", "2C", "wrong-commit"},
        {V2, "p s1 c1 R0 p s2 c2", "2C5C", ""},
        {OLD, "p A1 a1 p s2 c2 r2", "2A5A", ""},
        {OLD, "P a1 p s2 c2 r1", "2A5C", ""},
        {OLD, "p a1 p s2 c2 r1", "2A5C", "G1a"},
        {OLD, "P a1 r1", "2A", "G1a"},
        {V2, "P a1 p s2 c2 r1", "2A5C", "G1a"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        begin(rows[i].circumstance);
        struct pipeline_model pipeline = {&transactions, &model.partitions[0], 1};
        play_pipeline(&pipeline, rows[i].history);
        audit_log(&model.partitions[0], "7");
        audit_log(&model.partitions[1], rows[i].output);
        txn_model_audit(&transactions);
        pipeline_model_audit(&pipeline);
        pipeline_model_free(&pipeline);
        end(rows[i].history, rows[i].violation);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_histories),
        cmocka_unit_test(test_compaction),
        cmocka_unit_test(test_overdue_tombstones),
        cmocka_unit_test(test_pipelines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
