/* What the settings of requests, of new topics and of the offsets topic do. */
#include "tests/unit/support/effect.h"

#include "metadata/image.h"
#include "protocol/errors.h"
#include "protocol/frame.h"

enum { VALUE_SIZE = 1000, GROUP_KEY = 0 };

static void open_topic(struct lab *lab, int32_t partition_count) {
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, partition_count, "1");
}

/* New topics */

static const struct image_topic *mention_topic(struct lab *lab) {
    lab_launch(lab, 2, 1);
    struct metadata_request_topic topic = {.name = bytes_of_string("t")};
    lab_call(lab, 1, &metadata_api, 12, &(struct metadata_request){ONE(&topic), true});
    return lab_topic(lab, "t");
}

static int64_t partitions_of_a_mentioned_topic(struct lab *lab) {
    const struct image_topic *topic = mention_topic(lab);
    return topic != NULL ? (int64_t)topic->partitions.count : 0;
}

static int64_t replicas_of_a_mentioned_topic(struct lab *lab) {
    return (int64_t)mention_topic(lab)->partitions.items[0].replicas.count;
}

static int64_t error_for_a_deletion(struct lab *lab) {
    open_topic(lab, 1);
    struct delete_topics_request_topic topic = {bytes_of_string("t")};
    const struct delete_topics_response *response =
        lab_call(lab, 1, &delete_topics_api, 6,
                 &(struct delete_topics_request){ONE(&topic), .timeout_ms = 1000});
    return response->responses.items[0].error_code;
}

static const struct image_topic *find_coordinator(struct lab *lab) {
    lab_launch(lab, 2, 1);
    lab_call(lab, 1, &find_coordinator_api, 3,
             &(struct find_coordinator_request){bytes_of_string("g"), GROUP_KEY});
    lab_advance(lab, 1000);
    return lab_topic(lab, "__consumer_offsets");
}

static int64_t partitions_for_offsets(struct lab *lab) {
    return (int64_t)find_coordinator(lab)->partitions.count;
}

static int64_t replicas_for_offsets(struct lab *lab) {
    return (int64_t)find_coordinator(lab)->partitions.items[0].replicas.count;
}

static int64_t segment_size_for_offsets(struct lab *lab) {
    const struct image_topic *topic = find_coordinator(lab);
    const struct lab_node *node = &lab->nodes[1];
    return image_topic_config(node_image(node->node), topic, node->config).segment_bytes;
}

/* Requests */

static int64_t answers_a_kilobyte(struct lab *lab) {
    open_topic(lab, 1);
    return lab_produce(lab, (struct lab_batch){.value_size = VALUE_SIZE}) != NULL;
}

static bool has_hung_up(struct lab *lab) {
    return (int64_t)process_usage(lab->nodes[1].process).handles < lab->due;
}

static int64_t life_of_an_idle_connection(struct lab *lab) {
    lab_launch(lab, 1, 1);
    lab_call(lab, 1, &api_versions_api, 0, &(struct api_versions_request){0});
    lab->due = (int64_t)process_usage(lab->nodes[1].process).handles;
    return lab_await(lab, has_hung_up);
}

static const struct fetch_response *fetch_all(struct lab *lab) {
    struct fetch_request_partition partition = fetch_request_partition_default();
    partition.partition_max_bytes = INT32_MAX;
    struct fetch_request_topic topic = {bytes_of_string("t"), .partitions = ONE(&partition)};
    struct fetch_request request = fetch_request_default();
    request.session_epoch = 0;
    request.topics = (struct fetch_request_topic_array)ONE(&topic);
    return lab_call(lab, 1, &fetch_api, 12, &request);
}

static int64_t batches_in_a_fetch(struct lab *lab) {
    open_topic(lab, 1);
    lab_produce_many(lab, 10, (struct lab_batch){.value_size = VALUE_SIZE});
    struct bytes records = fetch_all(lab)->responses.items[0].partitions.items[0].records.bytes;
    return (int64_t)records.size / VALUE_SIZE;
}

static int64_t sessions_granted_of_five(struct lab *lab) {
    open_topic(lab, 1);
    int64_t count = 0;
    for (int i = 0; i < 5; i++) count += fetch_all(lab)->session_id != 0;
    return count;
}

static int64_t partitions_on_a_page(struct lab *lab) {
    open_topic(lab, 5);
    struct describe_topic_partitions_request request = describe_topic_partitions_request_default();
    const struct describe_topic_partitions_response *response =
        lab_call(lab, 1, &describe_topic_partitions_api, 0, &request);
    return (int64_t)response->topics.items[0].partitions.count;
}

static void send_ten_at_once(struct task *task, void *argument) {
    struct lab *lab = argument;
    struct produce_request_partition partition = {
        0, {lab_build(lab, (struct lab_batch){.value_size = VALUE_SIZE})}};
    struct produce_request_topic topic = {bytes_of_string("t"), .partition_data = ONE(&partition)};
    struct produce_request request = {.acks = -1, LAB_NEVER_MS, ONE(&topic)};
    struct writer frames = {.env = task->env};
    for (int i = 0; i < 10; i++)
        frame_write_request(&frames, &produce_api, 11, i, bytes_of_string("lab"), &request);
    io_handle socket =
        task_await(task, (struct io_op){.kind = IO_CONNECT, .address = {"n1", LAB_BROKER_PORT}})
            .handle;
    struct io_part part = {frames.data, frames.size};
    struct io_op send = {.kind = IO_SEND, .handle = socket, .send = {&part, 1}};
    assert_int_equal(task_await(task, send).size, frames.size);
}

/* They wait for a follower that is frozen. */
static int64_t pipelined_requests_taken(struct lab *lab) {
    lab_launch(lab, 2, 1);
    lab_create_topic(lab, 1, "12");
    process_pause(lab->nodes[2].process);
    fixture_run(lab->fixture, send_ten_at_once, lab);
    lab_advance(lab, 1000);
    return lab_files(lab, 1, "/data/t-0", ".log").size / VALUE_SIZE;
}

/* Groups */

static int64_t heartbeat_interval_told(struct lab *lab) {
    find_coordinator(lab);
    struct consumer_group_heartbeat_request request = {bytes_of_string("g"), bytes_of_string("m"),
                                                       .rebalance_timeout_ms = 1000};
    const struct consumer_group_heartbeat_response *response =
        lab_call(lab, lab_topic(lab, "__consumer_offsets")->partitions.items[0].leader,
                 &consumer_group_heartbeat_api, 1, &request);
    assert_int_equal(response->error_code, 0);
    return response->heartbeat_interval_ms;
}

static int64_t reads_to_load_offsets(struct lab *lab) {
    int32_t leader = find_coordinator(lab)->partitions.items[0].leader;
    lab_create_topic(lab, 1, "1");
    struct offset_commit_request_partition partition = {0};
    struct offset_commit_request_topic topic = {bytes_of_string("t"),
                                                .partitions = ONE(&partition)};
    struct offset_commit_request request = {bytes_of_string("g"), -1, .topics = ONE(&topic)};
    for (int i = 0; i < 100; i++) lab_call(lab, leader, &offset_commit_api, 8, &request);
    process_crash(lab->nodes[leader].process);
    assert_true(lab_start(lab, leader));
    lab_advance(lab, 20000);
    return lab->nodes[leader].ops[IO_READ];
}

#define SMALL_OFFSETS_TOPIC "offsets.topic.num.partitions=1\noffsets.topic.replication.factor=1"

/* clang-format off */
static struct effect effects[] = {
    {"auto.create.topics.enable", partitions_of_a_mentioned_topic, {{"false", EXACTLY(0)}, {"true", EXACTLY(1)}}},
    {"num.partitions", partitions_of_a_mentioned_topic, {{"2", EXACTLY(2)}, {"5", EXACTLY(5)}}},
    {"default.replication.factor", replicas_of_a_mentioned_topic, {{"1", EXACTLY(1)}, {"2", EXACTLY(2)}}},
    {"delete.topic.enable", error_for_a_deletion, {{"true", EXACTLY(0)}, {"false", EXACTLY(KAFKA_TOPIC_DELETION_DISABLED)}}},
    {"offsets.topic.num.partitions", partitions_for_offsets, {{"2", EXACTLY(2)}, {"5", EXACTLY(5)}}, SMALL_OFFSETS_TOPIC},
    {"offsets.topic.replication.factor", replicas_for_offsets, {{"1", EXACTLY(1)}, {"2", EXACTLY(2)}}, SMALL_OFFSETS_TOPIC},
    {"offsets.topic.segment.bytes", segment_size_for_offsets, {{"2000", EXACTLY(2000)}, {"5000", EXACTLY(5000)}}, SMALL_OFFSETS_TOPIC},
    {"offsets.load.buffer.size", reads_to_load_offsets, {{"100000", ANYTHING}, {"200", ANYTHING}}, SMALL_OFFSETS_TOPIC},

    {"socket.request.max.bytes", answers_a_kilobyte, {{"1000", EXACTLY(0)}, {"1200", EXACTLY(1)}}},
    {"queued.max.request.bytes", pipelined_requests_taken, {{"3000", 1, 3}, {"100000", EXACTLY(10)}}, "socket.request.max.bytes=2000"},
    {"connections.max.idle.ms", life_of_an_idle_connection, {{"5000", 4990, 5100}, {"9000", 8990, 9100}}},
    {"fetch.max.bytes", batches_in_a_fetch, {{"2500", EXACTLY(2)}, {"5500", EXACTLY(5)}}},
    {"max.incremental.fetch.session.cache.slots", sessions_granted_of_five, {{"0", EXACTLY(0)}, {"3", EXACTLY(3)}}},
    {"max.request.partition.size.limit", partitions_on_a_page, {{"2", EXACTLY(2)}, {"4", EXACTLY(4)}}},

    {"group.consumer.heartbeat.interval.ms", heartbeat_interval_told, {{"6000", EXACTLY(6000)}, {"7000", EXACTLY(7000)}}, SMALL_OFFSETS_TOPIC},
    {"group.consumer.min.heartbeat.interval.ms", effect_on_start, {{"5001", EXACTLY(0)}, {"5000", EXACTLY(1)}}},
    {"group.consumer.max.heartbeat.interval.ms", effect_on_start, {{"5999", EXACTLY(0)}, {"6000", EXACTLY(1)}}, "group.consumer.heartbeat.interval.ms=6000"},
    {"group.consumer.min.session.timeout.ms", effect_on_start, {{"45001", EXACTLY(0)}, {"45000", EXACTLY(1)}}},
    {"group.consumer.max.session.timeout.ms", effect_on_start, {{"49999", EXACTLY(0)}, {"50000", EXACTLY(1)}}, "group.consumer.session.timeout.ms=50000"},
};
/* clang-format on */

int main(void) {
    return effects_run(effects, COUNT_OF(effects));
}
