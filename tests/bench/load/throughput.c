/* The loads that send a request whenever there is room for one. */
#include "kafka.h"
#include "loads.h"
#include "readers.h"

enum { PRODUCE_FRAMING_BYTES = 32 };

struct timed_writers {
    struct writers *writers;
    struct meter *meter;
};

static bool timed_prepare(void *context, struct link *link) {
    struct timed_writers *timed = context;
    return meter_is_running(timed->meter) && writers_prepare(timed->writers, link);
}

static void timed_on_reply(void *context, struct link *link, struct reader reply) {
    writers_on_reply(((struct timed_writers *)context)->writers, link, reply);
}

void load_produce(const struct plan *plan, struct meter *meter) {
    struct writers *writers = writers_open(plan);
    struct timed_writers timed = {writers, meter};
    int64_t untimed = writers->acknowledged;
    meter_start(meter);
    links_run(writers->links, plan->connections,
              &(struct driver){&timed, plan->in_flight, timed_prepare, timed_on_reply});
    meter_stop(meter, (writers->acknowledged - untimed) * plan->batch_records);
    readers_verify(writers, meter);
    writers_close(writers);
}

void load_fetch(const struct plan *plan, struct meter *meter) {
    struct writers *writers = writers_open(plan);
    links_run(writers->links, plan->connections,
              &(struct driver){writers, plan->in_flight, writers_prepare, writers_on_reply});
    readers_circle(writers, meter);
    readers_verify(writers, meter);
    writers_close(writers);
}

static bool frame_prepare(void *context, struct link *link) {
    (void)link;
    return meter_is_running(context);
}

/* The link has checked the correlation id, and the rest is padding. */
static void frame_on_reply(void *context, struct link *link, struct reader reply) {
    (void)context, (void)link, (void)reply;
}

void load_frames(const struct plan *plan, struct meter *meter) {
    struct batch batch = batch_make(plan);
    struct link *links = links_open(plan, plan->connections);
    for (int64_t i = 0; i < plan->connections; i++) {
        link_begin_request(&links[i], API_BARE_FRAME, 0);
        buffer_extend(&links[i].request, PRODUCE_FRAMING_BYTES + batch.bytes.size);
    }
    meter_start(meter);
    links_run(links, plan->connections,
              &(struct driver){meter, plan->in_flight, frame_prepare, frame_on_reply});
    int64_t answered = 0;
    for (int64_t i = 0; i < plan->connections; i++) answered += links[i].replies;
    meter_stop(meter, answered);
    links_close(links, plan->connections);
    buffer_free(&batch.bytes);
}
