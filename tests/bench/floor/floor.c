#include "floor.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/load/kafka.h"

enum {
    ACKS_LEADER = 1, /* Marks a frame that a leader has passed on. */
    SMALL_REPLY_BYTES = 48,
    PIECE_BYTES = 64 << 10,
    PRODUCE_ENTRY_BYTES = 4 + 2 + 8 + 8 + 8,
    FETCH_ENTRY_BYTES = 4 + 2 + 8 + 8 + 8 + 4 + 4 + 4,
};

struct request {
    int64_t api_key;
    int64_t correlation_id;
    struct reader body;
};

static struct request request_of(const uint8_t *frame, size_t size) {
    struct reader reader = {frame, size};
    reader_take(&reader, FRAME_SIZE_BYTES);
    int64_t api_key = reader_int(&reader, 2);
    reader_take(&reader, 2); /* version */
    int64_t correlation_id = reader_int(&reader, 4);
    reader_sized(&reader, 2); /* client id */
    return (struct request){api_key, correlation_id, reader};
}

static void put_head(struct buffer *out, const struct request *request, int64_t body_bytes) {
    buffer_put_int(out, FRAME_SIZE_BYTES, 4 + body_bytes);
    buffer_put_int(out, 4, request->correlation_id);
}

/* A floor has one topic, and its replies leave the name empty. */
static int64_t read_topic(struct reader *body) {
    reader_take(body, 4);
    reader_sized(body, 2);
    int64_t partitions = reader_int(body, 4);
    if (partitions < 1 || partitions > PLAN_PARTITIONS_MAX) fail("a bad count of partitions");
    return partitions;
}

enum { TOPIC_BYTES = 4 + 2 + 4 };

static void put_topic(struct buffer *out, int64_t partitions) {
    buffer_put_int(out, 4, 1);
    buffer_put_string(out, "");
    buffer_put_int(out, 4, partitions);
}

/* An error means that the other side has gone, which the next receive finds. */
static size_t send_some(const struct connection *to, const uint8_t *data, size_t size, int flags) {
    if (to->tls != NULL) {
        tls_send(to->tls, data, size, flags == MSG_MORE);
        return size;
    }
    ssize_t sent = send(to->socket, data, size, to->is_follower ? MSG_DONTWAIT : flags);
    return sent > 0 ? (size_t)sent : 0;
}

static void flush(struct connection *to, int flags) {
    if (to->output.size == 0) return;
    buffer_drop(&to->output, send_some(to, to->output.data, to->output.size, flags));
}

static void pass_on(struct floor *floor, const uint8_t *frame, size_t size) {
    for (int i = 0; i < floor->follower_count; i++) {
        struct connection *to = floor->followers[i];
        size_t sent = to->output.size == 0 ? send_some(to, frame, size, 0) : 0;
        buffer_put(&to->output, frame + sent, size - sent);
    }
    floor->passed_on++;
}

static void produce(struct floor *floor, struct connection *from, uint8_t *frame, size_t size) {
    struct request request = request_of(frame, size);
    reader_sized(&request.body, 2); /* transactional id */
    uint8_t *acks = frame + (reader_take(&request.body, 2 + 4) - frame);
    struct buffer *reply = &from->output;
    if (int_load(acks, 2) != ACKS_LEADER) {
        int_store(acks, 2, ACKS_LEADER);
        pass_on(floor, frame, size);
        reply = &floor->held;
        buffer_put_int(reply, 4, from->socket);
    }
    int64_t partitions = read_topic(&request.body);
    put_head(reply, &request, TOPIC_BYTES + partitions * PRODUCE_ENTRY_BYTES);
    put_topic(reply, partitions);
    for (int64_t i = 0; i < partitions; i++) {
        int64_t index = reader_int(&request.body, 4);
        struct reader batch = reader_sized(&request.body, 4);
        uint8_t *entry = buffer_extend(reply, PRODUCE_ENTRY_BYTES);
        int_store(entry, 4, index);
        int_store(entry + 4 + 2, 8,
                  store_append(&floor->store, index, frame + (batch.data - frame), batch.size));
    }
}

static void release_oldest(struct floor *floor, struct reader *held) {
    struct connection *client = &floor->connections[reader_int(held, 4)];
    struct reader reply = reader_sized(held, FRAME_SIZE_BYTES);
    if (client->socket != 0)
        buffer_put(&client->output, reply.data - FRAME_SIZE_BYTES, FRAME_SIZE_BYTES + reply.size);
    reader_take(&reply, 4 + TOPIC_BYTES);
    while (reply.size > 0)
        floor->store.partitions[int_load(reader_take(&reply, PRODUCE_ENTRY_BYTES), 4)].committed++;
    floor->released++;
}

struct range {
    int64_t index;
    const struct partition *partition;
    off_t position;
    int64_t size;
};

static struct range read_range(struct store *store, struct reader *body) {
    struct range range = {.index = reader_int(body, 4)};
    const struct partition *partition = range.partition = store_partition(store, range.index);
    reader_take(body, 4); /* leader epoch */
    int64_t offset = reader_int(body, 8);
    reader_take(body, 8); /* log start offset */
    int64_t max_bytes = reader_int(body, 4);
    if (offset < 0 || offset >= partition->committed * partition->batch_records) return range;
    range.position = offset / partition->batch_records * partition->batch_bytes;
    range.size = partition->committed * partition->batch_bytes - range.position;
    if (range.size > max_bytes) range.size = max_bytes;
    return range;
}

/* The last piece waits in the output, so that the end of the turn flushes it. */
static void send_range_encrypted(struct connection *to, struct range range) {
    while (range.size > 0) {
        size_t size = range.size < PIECE_BYTES ? (size_t)range.size : PIECE_BYTES;
        flush(to, MSG_MORE);
        buffer_reserve(&to->output, size);
        if (pread(range.partition->file, to->output.data, size, range.position) != (ssize_t)size)
            fail("a read failed");
        to->output.size = size;
        range.position += (off_t)size;
        range.size -= (int64_t)size;
    }
}

static void send_range(struct connection *to, struct range range) {
    uint8_t *entry = buffer_extend(&to->output, FETCH_ENTRY_BYTES);
    int_store(entry, 4, range.index);
    int_store(entry + 4 + 2, 8, range.partition->committed * range.partition->batch_records);
    int_store(entry + FETCH_ENTRY_BYTES - 4, 4, range.size);
    if (to->tls != NULL) {
        send_range_encrypted(to, range);
        return;
    }
    if (range.size > 0) flush(to, MSG_MORE);
    while (range.size > 0) {
        ssize_t sent =
            sendfile(to->socket, range.partition->file, &range.position, (size_t)range.size);
        if (sent <= 0) return;
        range.size -= sent;
    }
}

/* A fetch that is willing to wait does so until there is data, however long that takes. */
static void try_fetch(struct floor *floor, struct connection *client) {
    struct request request = request_of(client->waiting_fetch.data, client->waiting_fetch.size);
    reader_take(&request.body, 4); /* replica id */
    bool waits = reader_int(&request.body, 4) > 0;
    reader_take(&request.body, 4 + 4 + 1 + 4 + 4); /* limits, isolation, session */
    int64_t partitions = read_topic(&request.body);
    struct reader again = request.body;
    int64_t data_bytes = 0;
    for (int64_t i = 0; i < partitions; i++) data_bytes += read_range(&floor->store, &again).size;
    if (data_bytes == 0 && waits) return;

    enum { SESSION_BYTES = 4 + 2 + 4 };
    put_head(&client->output, &request,
             SESSION_BYTES + TOPIC_BYTES + partitions * FETCH_ENTRY_BYTES + data_bytes);
    buffer_extend(&client->output, SESSION_BYTES);
    put_topic(&client->output, partitions);
    for (int64_t i = 0; i < partitions; i++)
        send_range(client, read_range(&floor->store, &request.body));
    client->waiting_fetch.size = 0;
}

void floor_on_frame(struct floor *floor, struct connection *from, uint8_t *frame, size_t size) {
    if (from->is_follower) {
        from->acknowledged++;
        return;
    }
    struct request request = request_of(frame, size);
    if (request.api_key == API_PRODUCE) {
        produce(floor, from, frame, size);
    } else if (request.api_key == API_FETCH) {
        buffer_put(&from->waiting_fetch, frame, size);
    } else {
        put_head(&from->output, &request, SMALL_REPLY_BYTES);
        buffer_extend(&from->output, SMALL_REPLY_BYTES);
    }
}

void floor_end_turn(struct floor *floor) {
    int64_t replicated = floor->passed_on;
    for (int i = 0; i < floor->follower_count; i++) {
        struct connection *follower = floor->followers[i];
        flush(follower, 0);
        if (follower->acknowledged < replicated) replicated = follower->acknowledged;
    }
    if (floor->syncs) store_sync(&floor->store);

    struct reader held = {floor->held.data, floor->held.size};
    while (floor->released < replicated) release_oldest(floor, &held);
    buffer_drop(&floor->held, floor->held.size - held.size);

    for (int i = 0; i < floor->socket_limit; i++) {
        struct connection *client = &floor->connections[i];
        if (client->waiting_fetch.size > 0) try_fetch(floor, client);
        if (!client->is_follower) flush(client, 0);
    }
}
