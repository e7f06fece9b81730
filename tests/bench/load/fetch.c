#include "fetch.h"

#include <inttypes.h>

#include "kafka.h"

enum { FETCH_VERSION = 11, FETCH_MAX_BYTES = 50 << 20 };

void fetch_begin(struct link *link, struct fetch fetch) {
    struct buffer *request = &link->request;
    link_begin_request(link, API_FETCH, FETCH_VERSION);
    buffer_put_int(request, 4, -1); /* replica id */
    buffer_put_int(request, 4, fetch.max_wait_ms);
    buffer_put_int(request, 4, 1); /* fewest bytes */
    buffer_put_int(request, 4, FETCH_MAX_BYTES);
    buffer_put_int(request, 1, fetch.committed_only);
    buffer_put_int(request, 4, 0);  /* session id */
    buffer_put_int(request, 4, -1); /* session epoch */
    buffer_put_int(request, 4, 1);
    buffer_put_string(request, fetch.topic);
    buffer_put_int(request, 4, fetch.partitions);
}

void fetch_add(struct link *link, int64_t partition, int64_t offset, size_t batch_bytes) {
    struct buffer *request = &link->request;
    size_t spare_bytes = FETCH_PARTITION_MAX_BYTES % batch_bytes;
    buffer_put_int(request, 4, partition);
    buffer_put_int(request, 4, -1); /* leader epoch */
    buffer_put_int(request, 8, offset);
    buffer_put_int(request, 8, -1); /* log start offset */
    buffer_put_int(request, 4, FETCH_PARTITION_MAX_BYTES - (int64_t)spare_bytes);
}

void fetch_end(struct link *link) {
    buffer_put_int(&link->request, 4, 0);  /* forgotten topics */
    buffer_put_string(&link->request, ""); /* rack */
}

int64_t fetch_read_head(struct reader *reply) {
    reader_take(reply, 4); /* throttle time */
    int64_t error = reader_int(reply, 2);
    reader_take(reply, 4); /* session id */
    if (error != 0 || reader_int(reply, 4) != 1) fail("a fetch failed: error %" PRId64, error);
    reader_sized(reply, 2);
    return reader_int(reply, 4);
}

struct fetched fetch_read_partition(struct reader *reply, const struct plan *plan) {
    struct fetched fetched = {.partition = reader_int(reply, 4)};
    int64_t error = reader_int(reply, 2);
    fetched.out_of_range = error == ERROR_OFFSET_OUT_OF_RANGE && plan->retention;
    if (fetched.partition < 0 || fetched.partition >= plan->partitions ||
        (error != 0 && !fetched.out_of_range))
        fail("partition %" PRId64 " refused a fetch: error %" PRId64, fetched.partition, error);
    fetched.high_watermark = reader_int(reply, 8);
    reader_take(reply, 8); /* last stable offset */
    fetched.start_offset = reader_int(reply, 8);
    if (reader_int(reply, 4) > 0) fail("a transaction was aborted");
    reader_take(reply, 4); /* preferred replica */
    fetched.records = reader_sized(reply, 4);
    return fetched;
}
