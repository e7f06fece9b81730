/* Each request commits its own number for partition 0, so a group must end at its last one. */
#include <inttypes.h>
#include <stdlib.h>

#include "coordinator.h"
#include "kafka.h"
#include "loads.h"

enum {
    OFFSET_COMMIT_VERSION = 7,
    OFFSET_FETCH_VERSION = 5,
    OFFSET_FROM_END = 8 + 4 + 2, /* The offset, the leader epoch and empty metadata. */
};

static void put_partition(struct buffer *request, const char *topic) {
    buffer_put_int(request, 4, 1);
    buffer_put_string(request, topic);
    buffer_put_int(request, 4, 1);
    buffer_put_int(request, 4, 0);
}

static void skip_to_partition(struct reader *reply) {
    reader_take(reply, 4 + 4); /* throttle time, one topic */
    reader_sized(reply, 2);
    reader_take(reply, 4 + 4); /* one partition, its index */
}

static int64_t commit_error(struct reader reply) {
    skip_to_partition(&reply);
    return reader_int(&reply, 2);
}

static void set_offset(struct link *link) {
    int_store(link->request.data + link->request.size - OFFSET_FROM_END, 8, link->requests);
}

static void commit_first(struct link *link, const char *group, const char *topic) {
    struct buffer *request = &link->request;
    link_begin_request(link, API_OFFSET_COMMIT, OFFSET_COMMIT_VERSION);
    buffer_put_string(request, group);
    buffer_put_int(request, 4, -1); /* generation */
    buffer_put_string(request, ""); /* member id */
    buffer_put_int(request, 2, -1); /* instance id */
    put_partition(request, topic);
    buffer_put_int(request, 8, 0);
    buffer_put_int(request, 4, -1); /* leader epoch */
    buffer_put_string(request, ""); /* metadata */
    int attempt = 0;
    do set_offset(link);
    while (coordinator_is_starting(commit_error(link_call(link)), attempt++));
}

struct run {
    struct meter *meter;
    int64_t commits;
};

static bool prepare(void *context, struct link *link) {
    set_offset(link);
    return meter_is_running(((struct run *)context)->meter);
}

static void on_reply(void *context, struct link *link, struct reader reply) {
    (void)link;
    int64_t error = commit_error(reply);
    if (error != 0) fail("a commit failed: error %" PRId64, error);
    ((struct run *)context)->commits++;
}

static void verify(struct link *link, const char *group, const char *topic) {
    int64_t committed = link->replies - 1;
    link_begin_request(link, API_OFFSET_FETCH, OFFSET_FETCH_VERSION);
    buffer_put_string(&link->request, group);
    put_partition(&link->request, topic);
    struct reader reply = link_call(link);
    skip_to_partition(&reply);
    int64_t stored = reader_int(&reply, 8);
    if (stored != committed)
        fail("%s committed offset %" PRId64 ", but has %" PRId64, group, committed, stored);
}

void load_commit(const struct plan *plan, struct meter *meter) {
    struct link *links = allocate((size_t)plan->connections, sizeof *links);
    struct coordinated *groups = allocate((size_t)plan->connections, sizeof *groups);
    for (int64_t i = 0; i < plan->connections; i++) {
        groups[i] = coordinator_connect(&links[i], plan, i, COORDINATOR_GROUP);
        commit_first(&links[i], groups[i].name, plan->topic);
    }
    struct run run = {meter};
    meter_start(meter);
    links_run(links, plan->connections, &(struct driver){&run, plan->in_flight, prepare, on_reply});
    meter_stop(meter, run.commits);

    for (int64_t i = 0; i < plan->connections; i++) verify(&links[i], groups[i].name, plan->topic);
    meter_note(meter, "verified_groups", (double)plan->connections);
    links_close(links, plan->connections);
    free(groups);
}
