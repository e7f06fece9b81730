/* A consumer that is assigned every partition of its topic, with one task for each broker. */
#include "protocol/messages/fetch.h"
#include "protocol/messages/offset_for_leader_epoch.h"
#include "sim/isolation.h"
#include "sim/old_messages.h"
#include "sim/removals.h"

enum {
    SESSION_VERSION_MIN = 7,
    EPOCH_VERSION_MIN = 9,
    EARLIEST_TIMESTAMP = -2,
    REWIND_CHANCE = PERCENT,
    /* What is dropped depends on where a fetch starts, and on what the cleaner has done since. */
    FILTERED_REWIND_CHANCE = 15 * PERCENT,
    REWIND_MAX = 1000,
    LEAVE_CHANCE = PERCENT / 2,
};

struct cursor {
    int64_t position;
    int32_t last_epoch;      /* Of the batch before the position, if that is known. */
    int32_t validated_epoch; /* Of the leader that last confirmed the position. */
    bool is_out_of_range;    /* In a log whose start moves: it must find that start. */
};

struct fetcher {
    struct consumer *consumer;
    int32_t broker;
    int32_t session_id, session_epoch;
    size_t fetched_size; /* Of the records in the latest reply. */
    struct asked {
        bool present;
        int64_t offset;
        int32_t epoch;
    } asked[PARTITIONS_MAX]; /* What the broker takes the latest fetch to be for. */
};

struct consumer {
    struct client client;
    int16_t version;
    bool uses_sessions, uses_epochs;
    int32_t partition_bytes_max, bytes_max;
    struct cursor cursors[PARTITIONS_MAX];
    struct fetcher fetchers[NODES_MAX + 1];
};

static void consumer_seek(struct consumer *consumer, int32_t partition, int64_t offset) {
    CLIENT_TRACE(&consumer->client, "%.*s-%d: seeks to offset %" PRId64,
                 BYTES_ARG(consumer->client.topic), partition, offset);
    consumer->cursors[partition] = (struct cursor){offset, NO_LEADER_EPOCH, NO_LEADER_EPOCH};
}

static void consumer_on_truncation(struct consumer *consumer, int32_t partition, int64_t offset) {
    struct client *client = &consumer->client;
    /* Without epochs, the broker may be a deposed leader that is merely behind. */
    if (consumer->uses_epochs)
        model_on_truncation(&client->run->model, client->replica_sets[partition].partition,
                            consumer->cursors[partition].position, client->name.text);
    consumer_seek(consumer, partition, offset);
}

static bool consumer_must_validate(const struct consumer *consumer, int32_t partition) {
    const struct cursor *cursor = &consumer->cursors[partition];
    return consumer->uses_epochs && cursor->last_epoch != NO_LEADER_EPOCH &&
           cursor->validated_epoch < consumer->client.routes[partition].epoch;
}

/* Asks a new leader whether its log still holds what was read from the old one (KIP-320). */
static void fetcher_validate(struct task *task, struct fetcher *fetcher, int32_t partition) {
    struct consumer *consumer = fetcher->consumer;
    struct client *client = &consumer->client;
    struct cursor *cursor = &consumer->cursors[partition], before = *cursor;
    struct arena arena = {.env = task->env};
    struct offset_for_leader_epoch_request request = offset_for_leader_epoch_request_default();
    request.replica_id = -1;
    struct offset_for_leader_epoch_request_topic *topic =
        offset_for_leader_epoch_request_topic_add(&arena, &request.topics);
    topic->topic = client->topic;
    struct offset_for_leader_epoch_request_partition *question =
        offset_for_leader_epoch_request_partition_add(&arena, &topic->partitions);
    question->partition = partition;
    question->current_leader_epoch = client->routes[partition].epoch;
    question->leader_epoch = cursor->last_epoch;

    const struct offset_for_leader_epoch_response *response =
        wire_call(task, client, fetcher->broker, &offset_for_leader_epoch_api,
                  client_pick_version(client, 2, 4), &request, &arena);
    if (response != NULL && response->topics.count == 1 &&
        response->topics.items[0].partitions.count == 1 && cursor->position == before.position) {
        const struct offset_for_leader_epoch_response_partition *answer =
            response->topics.items[0].partitions.items;
        if (answer->error_code != KAFKA_NONE) {
            client_check_error(client, &offset_for_leader_epoch_api, answer->error_code);
            client_on_refusal(client, fetcher->broker, partition, NO_ROUTE);
        } else if (answer->end_offset < cursor->position) {
            consumer_on_truncation(consumer, partition, MAX(answer->end_offset, 0));
        } else {
            cursor->validated_epoch = question->current_leader_epoch;
        }
    }
    arena_free(&arena);
}

static void consumer_find_start(struct task *task, struct consumer *consumer, int32_t partition) {
    struct client *client = &consumer->client;
    int64_t offset = client_list_offset(task, client, partition, EARLIEST_TIMESTAMP);
    if (offset == NO_OFFSET) return;
    removals_on_start(&client->run->model, client->replica_sets[partition].partition, offset,
                      client->name.text);
    consumer_seek(consumer, partition, offset);
}

static void fetcher_end_session(struct fetcher *fetcher) {
    fetcher->session_id = 0;
    fetcher->session_epoch = fetcher->consumer->uses_sessions ? 0 : -1;
}

static void fetcher_forget(struct fetcher *fetcher, struct arena *arena,
                           struct fetch_request *request, int32_t partition) {
    struct fetch_request_forgotten_topic_array *topics = &request->forgotten_topics_data;
    if (topics->count == 0) fetch_request_forgotten_topic_add(arena, topics);
    topics->items->topic = fetcher->consumer->client.topic;
    topics->items->topic_id = fetcher->consumer->client.topic_id;
    *ARENA_PUSH(arena, topics->items->partitions) = partition;
}

static void fetcher_ask(struct fetcher *fetcher, struct arena *arena, struct fetch_request *request,
                        int32_t partition) {
    if (request->topics.count == 0) fetch_request_topic_add(arena, &request->topics);
    struct fetch_request_topic *topic = request->topics.items;
    topic->topic = fetcher->consumer->client.topic;
    topic->topic_id = fetcher->consumer->client.topic_id;
    struct fetch_request_partition *part = fetch_request_partition_add(arena, &topic->partitions);
    part->partition = partition;
    part->current_leader_epoch = fetcher->asked[partition].epoch;
    part->fetch_offset = fetcher->asked[partition].offset;
    part->partition_max_bytes = fetcher->consumer->partition_bytes_max;
}

/* Within a session, lists only what has changed. False if there is nothing to fetch. */
static bool fetcher_build(struct fetcher *fetcher, struct arena *arena,
                          struct fetch_request *request) {
    struct consumer *consumer = fetcher->consumer;
    struct client *client = &consumer->client;
    bool incremental = fetcher->session_epoch > 0, any = false;
    /* Starting anywhere keeps a small limit from starving the last partitions. */
    int32_t first = (int32_t)rng_below(&client->rng, (uint64_t)client->partition_count);
    for (int32_t n = 0; n < client->partition_count; n++) {
        int32_t i = (first + n) % client->partition_count;
        struct asked before = fetcher->asked[i], *now = &fetcher->asked[i];
        now->present = client->routes[i].leader == fetcher->broker &&
                       !consumer_must_validate(consumer, i) &&
                       !consumer->cursors[i].is_out_of_range;
        now->offset = consumer->cursors[i].position;
        now->epoch = consumer->uses_epochs ? client->routes[i].epoch : NO_LEADER_EPOCH;
        bool same = before.present && before.offset == now->offset && before.epoch == now->epoch;
        if (now->present && !(incremental && same)) fetcher_ask(fetcher, arena, request, i);
        if (!now->present && before.present && incremental)
            fetcher_forget(fetcher, arena, request, i);
        any |= now->present;
    }
    request->max_wait_ms = 500;
    request->min_bytes = 1;
    if (client->workload->reads_committed) request->isolation_level = READ_COMMITTED;
    request->max_bytes = consumer->bytes_max;
    request->session_id = fetcher->session_id;
    request->session_epoch = fetcher->session_epoch;
    return any;
}

static void consumer_read(struct consumer *consumer,
                          const struct fetch_response_partition *answer) {
    struct client *client = &consumer->client;
    struct cursor *cursor = &consumer->cursors[answer->partition_index];
    struct model_partition *partition = client->replica_sets[answer->partition_index].partition;
    if (client->workload->reads_committed) {
        struct isolated_read read = {cursor->position, cursor->last_epoch};
        isolation_read(client, answer, &read);
        cursor->position = read.position;
        cursor->last_epoch = read.last_epoch;
        return;
    }
    struct bytes rest = answer->records.bytes;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;) {
        if (partition->is_compacted)
            removals_on_gap(&client->run->model, partition, cursor->position, batch.base_offset);
        if ((batch.base_offset > cursor->position && !partition->is_compacted) ||
            batch.last_offset < cursor->position)
            CLIENT_FAIL(client, "offset-gap",
                        "%s: asked for offset %" PRId64 " and got %" PRId64 " to %" PRId64,
                        partition->name, cursor->position, batch.base_offset, batch.last_offset);
        if (batch.last_offset >= answer->high_watermark)
            CLIENT_FAIL(client, "uncommitted-read",
                        "%s: got offset %" PRId64 " with the high watermark at %" PRId64,
                        partition->name, batch.last_offset, answer->high_watermark);
        uint32_t number = model_on_read(&client->run->model, partition, &batch, client->name.text);
        CLIENT_TRACE(client, "%s batch %u: read at offset %" PRId64 " of epoch %d", partition->name,
                     number, batch.base_offset, batch.leader_epoch);
        cursor->position = batch.last_offset + 1;
        cursor->last_epoch = batch.leader_epoch;
    }
}

static void fetcher_on_answer(struct fetcher *fetcher,
                              const struct fetch_response_partition *answer) {
    struct consumer *consumer = fetcher->consumer;
    int32_t partition = answer->partition_index;
    const struct asked *asked = &fetcher->asked[partition];
    if (!asked->present || asked->offset != consumer->cursors[partition].position) return;
    if (answer->error_code == KAFKA_NONE && consumer->client.workload->is_old) {
        bool was_crowded = consumer->version == OLD_FETCH_VERSION_MAX && fetcher->fetched_size > 0;
        consumer->cursors[partition].position = old_messages_read(
            &consumer->client, consumer->version, asked->offset, answer, was_crowded);
    } else if (answer->error_code == KAFKA_NONE) {
        consumer_read(consumer, answer);
        consumer->cursors[partition].validated_epoch = asked->epoch;
    } else if (answer->error_code == KAFKA_OFFSET_OUT_OF_RANGE &&
               consumer->client.replica_sets[partition].partition->may_shrink) {
        consumer->cursors[partition].is_out_of_range = true;
    } else if (answer->error_code == KAFKA_OFFSET_OUT_OF_RANGE) {
        consumer_on_truncation(consumer, partition, 0);
    } else {
        client_check_error(&consumer->client, &fetch_api, answer->error_code);
        client_on_refusal(
            &consumer->client, fetcher->broker, partition,
            (struct route){answer->current_leader.leader_id, answer->current_leader.leader_epoch});
    }
}

static void fetcher_on_response(struct fetcher *fetcher, const struct fetch_response *response) {
    struct client *client = &fetcher->consumer->client;
    if (response != NULL) client_check_error(client, &fetch_api, response->error_code);
    if (response == NULL || response->error_code != KAFKA_NONE || response->session_id == 0) {
        fetcher_end_session(fetcher);
    } else {
        fetcher->session_id = response->session_id;
        fetcher->session_epoch++;
    }
    if (response == NULL) return;
    fetcher->fetched_size = 0;
    FOR_EACH (topic, response->responses)
        FOR_EACH (answer, topic->partitions) fetcher->fetched_size += answer->records.bytes.size;
    FOR_EACH (topic, response->responses) {
        FOR_EACH (answer, topic->partitions)
            if (client_check_partition(client, answer->partition_index))
                fetcher_on_answer(fetcher, answer);
    }
}

/* False if there was nothing to ask this broker. */
static bool fetcher_fetch(struct task *task, struct fetcher *fetcher) {
    struct consumer *consumer = fetcher->consumer;
    struct arena arena = {.env = task->env};
    struct fetch_request request = fetch_request_default();
    bool any = fetcher_build(fetcher, &arena, &request);
    if (any) {
        fetcher_on_response(fetcher, wire_call(task, &consumer->client, fetcher->broker, &fetch_api,
                                               consumer->version, &request, &arena));
    } else {
        fetcher_end_session(fetcher);
    }
    arena_free(&arena);
    return any;
}

/* Reads from further back, where the broker needs its index, or walks away from a fetch. */
static void consumer_misbehave(struct consumer *consumer) {
    struct client *client = &consumer->client;
    if (rng_chance(&client->rng, LEAVE_CHANCE)) wire_close(client, client_pick_broker(client));
    bool is_filtered = client->workload->reads_committed || client->workload->is_old;
    if (!rng_chance(&client->rng, is_filtered ? FILTERED_REWIND_CHANCE : REWIND_CHANCE)) return;
    int32_t partition = (int32_t)rng_below(&client->rng, (uint64_t)client->partition_count);
    int64_t position = consumer->cursors[partition].position;
    consumer_seek(consumer, partition,
                  rng_between(&client->rng, MAX(position - REWIND_MAX, 0), position));
}

static void fetcher_run(struct task *task, void *argument) {
    struct fetcher *fetcher = argument;
    struct consumer *consumer = fetcher->consumer;
    struct client *client = &consumer->client;
    fetcher_end_session(fetcher);
    for (;;) {
        bool leads = false;
        for (int32_t i = 0; i < client->partition_count; i++)
            leads |= client->routes[i].leader == fetcher->broker;
        if (!leads) signal_wait(task, &client->routes_found, FOREVER);

        for (int32_t i = 0; i < client->partition_count; i++)
            if (client->routes[i].leader == fetcher->broker && consumer_must_validate(consumer, i))
                fetcher_validate(task, fetcher, i);
        for (int32_t i = 0; i < client->partition_count; i++)
            if (client->routes[i].leader == fetcher->broker && consumer->cursors[i].is_out_of_range)
                consumer_find_start(task, consumer, i);
        if (fetcher_fetch(task, fetcher) && !client->run->healed) consumer_misbehave(consumer);
        /* Once the faults have ended it hurries, so that a slow reader is not blamed on a broker.
         */
        int64_t pause_ms = client->run->healed ? 10 : client->workload->every_ms;
        task_sleep(task, rng_between(&client->rng, pause_ms / 2, pause_ms * 3 / 2));
    }
}

static const char *consumer_unfinished(const struct client *client) {
    const struct consumer *consumer = (const struct consumer *)client;
    if (client->workload->reads_committed && txn_model_is_excused(&client->run->transactions))
        return NULL;
    for (int32_t i = 0; i < client->partition_count; i++)
        if (consumer->cursors[i].position != client->replica_sets[i].settled_end)
            return "has not read to the end of every partition";
    return NULL;
}

void consumer_start(struct run *run, const struct workload *workload) {
    static const int32_t limits[] = {2 * KIB, 8 * KIB, MIB, MIB};
    struct consumer *consumer = client_create(run, workload, "consumer", sizeof *consumer);
    struct client *client = &consumer->client;
    client->unfinished = consumer_unfinished;
    client_follow_topic(client, client_pick_version(client, 0, 13));
    consumer->version = client_pick_version(client, 4, client_knows_topic_ids(client) ? 18 : 12);
    if (workload->is_old) {
        consumer->version = client_pick_version(client, 0, OLD_FETCH_VERSION_MAX);
        for (int32_t i = 0; i < client->partition_count; i++)
            client->replica_sets[i].partition->has_old_reader = true;
    }
    consumer->uses_epochs = client_knows_epochs(client) && consumer->version >= EPOCH_VERSION_MIN;
    consumer->uses_sessions =
        consumer->version >= SESSION_VERSION_MIN && rng_chance(&client->rng, 70 * PERCENT);
    consumer->partition_bytes_max = limits[rng_below(&client->rng, COUNT_OF(limits))];
    consumer->bytes_max = 2 * limits[rng_below(&client->rng, COUNT_OF(limits))];
    for (int32_t i = 0; i < client->partition_count; i++)
        consumer->cursors[i] = (struct cursor){0, NO_LEADER_EPOCH, NO_LEADER_EPOCH};

    for (int32_t broker = 1; broker <= run->node_count; broker++) {
        if ((run->brokers & host_bit(broker)) == 0) continue;
        consumer->fetchers[broker] = (struct fetcher){consumer, broker};
        task_spawn(&client->env, &client->tasks, fetcher_run, &consumer->fetchers[broker]);
    }
}
