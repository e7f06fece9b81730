/* What a request may cost a real node, in counts and never in time. The node runs on a thread of
 * its own, and the linker routes its system calls through here. A node also keeps house, so each
 * figure is the median over many requests. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/io_tls.h"
#include "base/sort.h"
#include "config/config.h"
#include "metadata/image.h"
#include "net/rpc.h"
#include "node/node.h"
#include "protocol/errors.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/find_coordinator.h"
#include "protocol/messages/metadata.h"
#include "protocol/messages/offset_commit.h"
#include "protocol/messages/produce.h"
#include "record/builder.h"
#include "record/compression.h"
#include "tests/unit/support/contract.h"

enum { ROUNDS = 41, PATIENCE_MS = 60000, OLD_VERSION = 12 /* The last with topic names. */ };

/* Counting */

enum count {
    RECEIVES,
    SENDS,
    FILE_READS,
    FILE_WRITES,
    SYNCS,
    HAND_OVERS, /* Returns from a worker that had to wake the loop. */
    ALLOCATIONS,
    ALLOCATED_BYTES,
    COPIED_BYTES, /* Written from elsewhere than they were received into, or read from a file. */
    SPLICED_BYTES,
    AWAY_BYTES, /* Moved over a socket by another thread than the core's. */
    AWAY_WRITES,
    COUNTS,
};

static _Atomic int64_t counts[COUNTS];
static _Thread_local enum { THREAD_WORKER, THREAD_CORE, THREAD_CLIENT } thread_kind;

/* Where the core thread's latest receives have put their bytes. */
static _Thread_local struct bytes landings[256];
static _Thread_local size_t landing_count;

static void add(enum count count, ssize_t amount) {
    if (thread_kind != THREAD_CLIENT && amount > 0) counts[count] += amount;
}

static ssize_t add_transfer(enum count count, ssize_t size) {
    add(count, 1);
    if (thread_kind == THREAD_WORKER) add(AWAY_BYTES, size);
    return size;
}

/* Forgets the landings, since a copy could come to lie where an earlier request did. */
static size_t count_copied(const struct iovec *vector, int count) {
    size_t copied = 0;
    for (const struct iovec *part = vector; part < vector + count; part++) {
        uintptr_t start = (uintptr_t)part->iov_base, end = start + part->iov_len;
        size_t landed = 0;
        for (size_t i = 0; i < MIN(landing_count, COUNT_OF(landings)); i++) {
            uintptr_t from = MAX(start, (uintptr_t)landings[i].data);
            uintptr_t to = MIN(end, (uintptr_t)landings[i].data + landings[i].size);
            landed += to > from ? to - from : 0;
        }
        copied += part->iov_len - MIN(landed, part->iov_len);
    }
    landing_count = 0;
    return copied;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(recv);
WRAPPED(send);
WRAPPED(sendmsg);
WRAPPED(sendfile);
WRAPPED(pread);
WRAPPED(preadv2);
WRAPPED(pwritev);
WRAPPED(fdatasync);
WRAPPED(eventfd_write);

ssize_t __wrap_recv(int socket, void *data, size_t size, int flags) {
    ssize_t got = __real_recv(socket, data, size, flags);
    if (got > 0) landings[landing_count++ % COUNT_OF(landings)] = bytes_make(data, (size_t)got);
    return add_transfer(RECEIVES, got);
}

ssize_t __wrap_send(int socket, const void *data, size_t size, int flags) {
    add(SENDS, 1);
    return __real_send(socket, data, size, flags);
}

ssize_t __wrap_sendmsg(int socket, const struct msghdr *message, int flags) {
    add(SENDS, 1);
    return __real_sendmsg(socket, message, flags);
}

ssize_t __wrap_sendfile(int socket, int file, off_t *position, size_t size) {
    ssize_t sent = __real_sendfile(socket, file, position, size);
    add(SPLICED_BYTES, sent);
    return add_transfer(SENDS, sent);
}

ssize_t __wrap_pread(int file, void *data, size_t size, off_t position) {
    add(FILE_READS, 1);
    add(COPIED_BYTES, (ssize_t)size);
    return __real_pread(file, data, size, position);
}

ssize_t __wrap_preadv2(int file, const struct iovec *vector, int count, off_t position, int flags) {
    add(FILE_READS, vector->iov_len > 1); /* One byte only asks whether a page is cached. */
    add(COPIED_BYTES, (ssize_t)vector->iov_len - 1);
    return __real_preadv2(file, vector, count, position, flags);
}

ssize_t __wrap_pwritev(int file, const struct iovec *vector, int count, off_t position) {
    add(FILE_WRITES, 1);
    if (thread_kind == THREAD_CORE) add(COPIED_BYTES, (ssize_t)count_copied(vector, count));
    if (thread_kind == THREAD_WORKER) add(AWAY_WRITES, 1);
    return __real_pwritev(file, vector, count, position);
}

int __wrap_fdatasync(int file) {
    add(SYNCS, 1);
    return __real_fdatasync(file);
}

int __wrap_eventfd_write(int file, eventfd_t value) {
    add(HAND_OVERS, 1);
    return __real_eventfd_write(file, value);
}
// NOLINTEND(bugprone-reserved-identifier)

static void *(*plain_reallocate)(struct io *io, void *memory, size_t size);

static void *counted_reallocate(struct io *io, void *memory, size_t size) {
    add(ALLOCATIONS, 1);
    add(ALLOCATED_BYTES, (ssize_t)size);
    return plain_reallocate(io, memory, size);
}

/* The node and its client */

struct rig {
    struct task *task;
    struct path log_dirs, setting;
    pthread_t thread;
    sem_t is_ready;
    struct real *real;
    struct node *node;
    uint16_t port;

    struct rpc_client client;
    struct writer batch;
    int32_t session_id, session_epoch;
    int64_t fetched_offset;
    bool expects_away_writes;
};

static void rig_on_ready(void *context) {
    struct rig *rig = context;
    rig->port = image_broker_endpoint(image_broker(node_image(rig->node), 1), "PLAINTEXT")->port;
    sem_post(&rig->is_ready);
}

static void rig_on_signal(void *context, int signal_number) {
    (void)signal_number;
    node_shutdown(((struct rig *)context)->node);
}

static void rig_on_stopped(void *context) {
    real_stop(((struct rig *)context)->real);
}

static void *rig_serve(void *argument) {
    struct rig *rig = argument;
    thread_kind = THREAD_CORE;
    struct real *reader = real_create(&(struct real_options){.log_level = LOG_WARN});
    struct env reader_env, env;
    env_init(&reader_env, real_io(reader));
    const char *overrides[] = {"listeners=PLAINTEXT://127.0.0.1:0", rig->log_dirs.text,
                               rig->setting.text};
    struct config_source source = {.overrides = overrides, .override_count = COUNT_OF(overrides)};
    struct config *config = config_load(&reader_env, &source, &(struct config_error){""});
    assert(config != NULL);

    size_t network_threads = (size_t)config->num_network_threads;
    rig->real = real_create(&(struct real_options){
        .network_threads = network_threads > 0 ? network_threads : NETWORK_THREADS_NONE,
        .log_level = LOG_ERROR,
        .on_signal = rig_on_signal,
        .context = rig});
    env_init(&env, real_io(rig->real));
    plain_reallocate = env.io->reallocate;
    env.io->reallocate = counted_reallocate;
    struct node_hooks hooks = {.context = rig, .ready = rig_on_ready, .stopped = rig_on_stopped};
    rig->node = node_start(&env, config, &hooks);
    real_run(rig->real);
    env_close(&env);
    real_free(rig->real);
    config_free(config);
    real_free(reader);
    return NULL;
}

static struct rpc rig_call(struct rig *rig, const struct api_schema *api, int16_t version,
                           const void *request) {
    struct rpc rpc = {api, version, request, PATIENCE_MS};
    assert_int_equal(rpc_call(rig->task, &rig->client, &rpc), STATUS_OK);
    return rpc;
}

static void rig_build_batch(struct rig *rig, size_t count, size_t size, enum codec codec) {
    struct env_scratch scratch = env_scratch_make(rig->task->env);
    uint8_t *value = random_bytes(rig->task, size);
    struct batch_builder builder;
    rig->batch.size = 0;
    batch_builder_begin(&builder, &rig->batch, batch_fields_default());
    for (size_t i = 0; i < count; i++)
        batch_builder_add(&builder, env_wall_ms(rig->task->env), (struct bytes){0},
                          bytes_make(value, size));
    batch_builder_finish_compressed(&builder, codec, &scratch.scratch);
    env_scratch_free(&scratch);
    memory_free(rig->task->env, value);
}

static int16_t rig_try_produce(struct rig *rig, int32_t index) {
    struct produce_request_partition partition = {index, {writer_bytes(&rig->batch)}};
    struct produce_request_topic topic = {bytes_of_string("hot"),
                                          .partition_data = {&partition, 1}};
    struct produce_request request = {.acks = -1, PATIENCE_MS, {&topic, 1}};
    struct rpc rpc = rig_call(rig, &produce_api, OLD_VERSION, &request);
    const struct produce_response *response = rpc.response;
    int16_t error = response->responses.items[0].partition_responses.items[0].error_code;
    rpc_release(&rpc);
    return error;
}

static void rig_produce(struct rig *rig) {
    assert_int_equal(rig_try_produce(rig, 0), KAFKA_NONE);
}

/* Starts a node with one more setting, and waits until partition `last` of its topic is led. */
static void rig_open(struct rig *rig, struct task *task, const char *directory, const char *setting,
                     int32_t last) {
    thread_kind = THREAD_CLIENT;
    *rig = (struct rig){task, path_format("log.dirs=%s", directory), path_format("%s", setting),
                        .client = {task->env, "counter"}, .batch.env = task->env};
    sem_init(&rig->is_ready, 0, 0);
    assert_int_equal(pthread_create(&rig->thread, NULL, rig_serve, rig), 0);
    sem_wait(&rig->is_ready);
    rpc_client_aim(&rig->client, "127.0.0.1", rig->port);

    struct metadata_request_topic topic = {.name = bytes_of_string("hot")};
    struct metadata_request request = {{&topic, 1}, .allow_auto_topic_creation = true};
    rig_build_batch(rig, 1, 100, CODEC_NONE);
    int64_t deadline_ms = env_now_ms(task->env) + PATIENCE_MS;
    for (int32_t index = 0; index <= last; index++) {
        while (rig_try_produce(rig, index) != KAFKA_NONE) {
            assert_true(env_now_ms(task->env) < deadline_ms);
            struct rpc rpc = rig_call(rig, &metadata_api, OLD_VERSION, &request);
            rpc_release(&rpc);
            task_sleep(task, 10);
        }
    }
    rig->fetched_offset = 1;
}

static void rig_close(struct rig *rig) {
    rpc_client_close(&rig->client);
    writer_free(&rig->batch);
    pthread_kill(rig->thread, SIGINT);
    pthread_join(rig->thread, NULL);
}

/* Reads partition 0 from `fetched_offset`, and the next `more` from their ends. Gives the size of
 * what the first has. */
static size_t rig_fetch(struct rig *rig, int32_t more) {
    struct arena arena = {.env = rig->task->env};
    struct fetch_request request = fetch_request_default();
    request.session_id = rig->session_id;
    request.session_epoch = rig->session_epoch++;
    struct fetch_request_topic *topic = fetch_request_topic_add(&arena, &request.topics);
    topic->topic = bytes_of_string("hot");
    for (int32_t index = 0; index <= more; index++) {
        struct fetch_request_partition *asked =
            fetch_request_partition_add(&arena, &topic->partitions);
        asked->partition = index;
        asked->fetch_offset = index == 0 ? rig->fetched_offset : 1;
        asked->partition_max_bytes = MIB;
    }
    struct rpc rpc = rig_call(rig, &fetch_api, OLD_VERSION, &request);
    const struct fetch_response *response = rpc.response;
    assert_int_equal(response->error_code, KAFKA_NONE);
    rig->session_id = response->session_id;
    size_t size = response->responses.items[0].partitions.items[0].records.bytes.size;
    rpc_release(&rpc);
    arena_free(&arena);
    return size;
}

static void rig_fetch_again(struct rig *rig) {
    assert_int_equal(rig_fetch(rig, 0), rig->batch.size);
}

static void rig_produce_and_fetch(struct rig *rig) {
    rig_produce(rig);
    rig_fetch_again(rig);
    rig->fetched_offset++;
}

static int16_t rig_try_commit(struct rig *rig) {
    enum { VERSION = 8 };
    struct offset_commit_request_partition partition = {.committed_offset = rig->fetched_offset++};
    struct offset_commit_request_topic topic = {bytes_of_string("hot"),
                                                .partitions = {&partition, 1}};
    struct offset_commit_request request = offset_commit_request_default();
    request.group_id = bytes_of_string("counters");
    request.topics = (struct offset_commit_request_topic_array){&topic, 1};
    struct rpc rpc = rig_call(rig, &offset_commit_api, VERSION, &request);
    const struct offset_commit_response *response = rpc.response;
    int16_t error = response->topics.items[0].partitions.items[0].error_code;
    rpc_release(&rpc);
    return error;
}

static void rig_commit(struct rig *rig) {
    assert_int_equal(rig_try_commit(rig), KAFKA_NONE);
}

struct cost {
    int64_t of[COUNTS];
};

static int int64_order(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* After a write that was slow, as on a busy machine, the node leaves writes to workers for a while.
 * Such rounds are made again. */
static struct cost rig_measure(struct rig *rig, void (*step)(struct rig *rig)) {
    int64_t samples[COUNTS][ROUNDS], deadline_ms = env_now_ms(rig->task->env) + PATIENCE_MS;
    for (size_t round = 0; round < ROUNDS;) {
        assert_true(env_now_ms(rig->task->env) < deadline_ms);
        for (size_t i = 0; i < COUNTS; i++) samples[i][round] = -counts[i];
        step(rig);
        for (size_t i = 0; i < COUNTS; i++) samples[i][round] += counts[i];
        if (samples[AWAY_WRITES][round] == 0 || rig->expects_away_writes)
            round++;
        else
            task_sleep(rig->task, 100);
    }
    struct cost cost;
    for (size_t i = 0; i < COUNTS; i++) {
        sort(samples[i], ROUNDS, sizeof(int64_t), int64_order);
        cost.of[i] = samples[i][ROUNDS / 2];
    }
    return cost;
}

/* The rules */

/* Under the sanitizers an arena makes an allocation of every object. */
#ifdef KLAMM_SANITIZE
enum { PRODUCE_ALLOCATIONS = 9, FETCH_ALLOCATIONS = 13, COMMIT_ALLOCATIONS = 14 };
#else
enum { PRODUCE_ALLOCATIONS = 4, FETCH_ALLOCATIONS = 6, COMMIT_ALLOCATIONS = 7 };
#endif

static void a_small_produce_takes_three_calls(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "num.partitions=1", 0);
    for (enum codec codec = CODEC_NONE; codec < CODEC_COUNT; codec++) {
        rig_build_batch(&rig, codec == CODEC_NONE || codec == CODEC_GZIP ? 1 : 10, 20, codec);
        struct cost cost = rig_measure(&rig, rig_produce);
        assert_int_equal(cost.of[RECEIVES], 1);
        assert_int_equal(cost.of[FILE_WRITES], 1);
        assert_int_equal(cost.of[SENDS], 1);
        assert_int_equal(cost.of[FILE_READS] + cost.of[SYNCS] + cost.of[HAND_OVERS], 0);
        assert_int_equal(cost.of[COPIED_BYTES], 0);
        assert_in_range(cost.of[ALLOCATIONS], 1, PRODUCE_ALLOCATIONS);
    }
    rig_close(&rig);
}

static void a_large_produce_is_written_from_where_it_arrived(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "num.partitions=1", 0);
    rig_build_batch(&rig, 1000, 100, CODEC_NONE);
    struct cost cost = rig_measure(&rig, rig_produce);
    assert_int_equal(cost.of[FILE_WRITES], 1);
    assert_in_range(cost.of[COPIED_BYTES], 0, 8 * KIB);
    assert_in_range(cost.of[ALLOCATIONS], 1, PRODUCE_ALLOCATIONS + 2);
    assert_in_range(cost.of[ALLOCATED_BYTES], 1, rig.batch.size + 16 * KIB);
    rig_close(&rig);
}

static void a_synced_produce_takes_one_sync(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "log.flush.interval.messages=1", 0);
    struct cost cost = rig_measure(&rig, rig_produce);
    assert_int_equal(cost.of[FILE_WRITES], 1);
    assert_int_equal(cost.of[SYNCS], 1);
    assert_int_equal(cost.of[HAND_OVERS], 1);
    rig_close(&rig);
}

static void a_commit_takes_three_calls(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "offsets.topic.num.partitions=1", 0);
    struct find_coordinator_request request = {bytes_of_string("counters")};
    int64_t deadline_ms = env_now_ms(task->env) + PATIENCE_MS;
    while (rig_try_commit(&rig) != KAFKA_NONE) {
        assert_true(env_now_ms(task->env) < deadline_ms);
        struct rpc rpc = rig_call(&rig, &find_coordinator_api, 0, &request);
        rpc_release(&rpc);
        task_sleep(task, 10);
    }
    struct cost cost = rig_measure(&rig, rig_commit);
    assert_int_equal(cost.of[RECEIVES], 1);
    assert_int_equal(cost.of[FILE_WRITES], 1);
    assert_int_equal(cost.of[SENDS], 1);
    assert_int_equal(cost.of[FILE_READS] + cost.of[SYNCS] + cost.of[HAND_OVERS], 0);
    assert_in_range(cost.of[ALLOCATIONS], 1, COMMIT_ALLOCATIONS);
    rig_close(&rig);
}

static void a_fetch_of_recent_records_reads_no_file(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "num.partitions=1", 0);
    rig_build_batch(&rig, 1000, 100, CODEC_NONE);
    rig_produce(&rig);
    struct cost cost = rig_measure(&rig, rig_fetch_again);
    assert_int_equal(cost.of[SPLICED_BYTES], rig.batch.size);
    assert_int_equal(cost.of[RECEIVES], 1);
    assert_int_equal(cost.of[FILE_READS] + cost.of[HAND_OVERS], 0);
    assert_in_range(cost.of[ALLOCATIONS], 1, FETCH_ALLOCATIONS);
    rig_close(&rig);
}

static void idle_partitions_cost_a_session_nothing(struct task *task, void *directory) {
    enum { IDLE = 40 };
    struct rig rig;
    rig_open(&rig, task, directory, path_format("num.partitions=%d", IDLE + 1).text, IDLE);
    struct cost alone = rig_measure(&rig, rig_produce_and_fetch);
    rig_fetch(&rig, IDLE);
    struct cost among_many = rig_measure(&rig, rig_produce_and_fetch);
    assert_in_range(among_many.of[ALLOCATED_BYTES], 1, alone.of[ALLOCATED_BYTES]);
    rig_close(&rig);
}

static void large_transfers_leave_the_core_thread(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "num.network.threads=2", 0);
    assert_int_equal(rig_measure(&rig, rig_produce_and_fetch).of[HAND_OVERS], 0);
    rig_build_batch(&rig, 1, 500 * KIB, CODEC_NONE);
    rig.expects_away_writes = true;
    struct cost cost = rig_measure(&rig, rig_produce_and_fetch);
    /* All of the fetch, and of the produce at least what arrives first. */
    assert_true(cost.of[AWAY_BYTES] > (int64_t)rig.batch.size);
    assert_int_equal(cost.of[AWAY_WRITES], 1);
    rig_close(&rig);
}

/* There is no node here: the test's own thread is not counted, and its workers are. */
static void many_small_sends_share_a_hand_over(struct task *task, void *directory) {
    (void)directory;
    enum { FEW = 3, MANY = 30 };
    thread_kind = THREAD_CLIENT;
    struct io_part part = {(const uint8_t *)"reply", 5};
    struct pair pairs[MANY];
    struct aside sends[MANY];
    for (size_t i = 0; i < MANY; i++) pairs[i] = pair_open(task, "127.0.0.1");
    for (size_t count = FEW; count <= MANY; count += MANY - FEW) {
        int64_t sends_before = counts[SENDS], hand_overs_before = counts[HAND_OVERS];
        for (size_t i = 0; i < count; i++)
            aside_start(
                task, &sends[i],
                (struct io_op){.kind = IO_SEND, .handle = pairs[i].server, .send = {&part, 1}});
        for (size_t i = 0; i < count; i++) assert_int_equal(aside_wait(task, &sends[i]), STATUS_OK);
        assert_int_equal(counts[SENDS] - sends_before, count == MANY ? MANY : 0);
        assert_int_equal(counts[HAND_OVERS] - hand_overs_before, count == MANY ? 1 : 0);
    }
    for (size_t i = 0; i < MANY; i++) pair_close(task, &pairs[i]);
}

static void records_under_tls_share_a_send(struct task *task, void *directory) {
    (void)directory;
    enum { SIZE = 40 * KIB }; /* Three records. */
    thread_kind = THREAD_CLIENT;
    struct pair pair = tls_pair_establish(task, TLS_VERSION_1_3);
    uint8_t *data = random_bytes(task, SIZE);
    int64_t before = counts[SENDS];
    assert_int_equal(send_all(task, pair.server, &(struct io_part){data, SIZE}, 1), STATUS_OK);
    assert_int_equal(counts[SENDS] - before, 1);
    expect_stream(task, pair.client, bytes_make(data, SIZE));
    memory_free(task->env, data);
    pair_close(task, &pair);
}

/* False on a file system that keeps its pages, or cannot say whether it has them. */
static bool file_evict(int file) {
    uint8_t is_resident = 1;
    if (preadv2(file, &(struct iovec){&is_resident, 1}, 1, 0, RWF_NOWAIT) < 0 && errno != EAGAIN)
        return false;
    fdatasync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
    bool is_evicted = mincore(page, 1, &is_resident) == 0 && (is_resident & 1) == 0;
    munmap(page, 1);
    return is_evicted;
}

static void records_that_left_the_cache_are_sent_by_a_worker(struct task *task, void *directory) {
    struct rig rig;
    rig_open(&rig, task, directory, "num.partitions=1", 0);
    rig_build_batch(&rig, 1, 500 * KIB, CODEC_NONE);
    rig_produce(&rig);
    int file = open(inside(directory, "hot-0/00000000000000000000.log").text, O_RDONLY | O_CLOEXEC);
    assert_true(file >= 0);
    /* What has just been written is not looked for, and a quick disk can outrun the look. */
    int64_t before = counts[AWAY_BYTES], deadline_ms = env_now_ms(task->env) + PATIENCE_MS;
    while (counts[AWAY_BYTES] == before && file_evict(file)) {
        assert_true(env_now_ms(task->env) < deadline_ms);
        rig_fetch_again(&rig);
        task_sleep(task, 100);
    }
    close(file);
    rig_close(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_REAL(a_small_produce_takes_three_calls),
        ON_REAL(a_large_produce_is_written_from_where_it_arrived),
        ON_REAL(a_synced_produce_takes_one_sync),
        ON_REAL(a_commit_takes_three_calls),
        ON_REAL(a_fetch_of_recent_records_reads_no_file),
        ON_REAL(idle_partitions_cost_a_session_nothing),
        ON_REAL(large_transfers_leave_the_core_thread),
        ON_THREADS(many_small_sends_share_a_hand_over),
        ON_THREADS(records_under_tls_share_a_send),
        ON_REAL(records_that_left_the_cache_are_sent_by_a_worker),
    };
    return cmocka_run_group_tests_name("hot path", tests, NULL, NULL);
}
