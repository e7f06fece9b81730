#include "monitor/requests.h"

#include "monitor/page.h"
#include "protocol/frame.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/produce.h"

static const char *const staged_names[STAGED_COUNT] = {"Produce", "Fetch", "FetchFollower",
                                                       "other"};

/* Counting */

static struct request_meters *meters_of(struct request_observer *observer) {
    return observer->context;
}

static size_t kind_of(struct request_observer *observer, const struct request *request) {
    if (request->api == NULL || request->api->key >= KIND_FOLLOWER_FETCH) return KIND_UNKNOWN;
    if (request->api->key != API_FETCH) return (size_t)request->api->key;
    if (observer == &meters_of(observer)->controller_observer) return KIND_QUORUM_FETCH;
    const struct fetch_request *fetch = request->body;
    bool is_follower = fetch->replica_id >= 0 || fetch->replica_state.replica_id >= 0;
    return is_follower ? KIND_FOLLOWER_FETCH : API_FETCH;
}

static struct request_kind *kind_settle(struct request_observer *observer,
                                        struct request *request) {
    request->trace.kind = kind_of(observer, request);
    struct request_kind *kind = &meters_of(observer)->kinds[request->trace.kind];
    if (kind->name == NULL) kind->name = request->api->name;
    return kind;
}

static void meters_on_held(struct request_observer *observer, struct request *request) {
    kind_settle(observer, request)->held_count++;
}

static void meters_on_ended(struct request_observer *observer, struct request *request) {
    struct request_meters *meters = meters_of(observer);
    if (request->trace.is_held) meters->kinds[request->trace.kind].held_count--;
    struct request_kind *kind = kind_settle(observer, request);
    kind->count++;
    kind->request_size += FRAME_PREFIX_SIZE + request->frame.size;
    kind->response_size += request->reply.size + request->reply.spliced_size;
    kind->throttled_ms = saturating_add(kind->throttled_ms, request->mute_ms);
    meters->refused_count += request->refused;
    meters->unsent_count++;
    if (meters->logs) request_log(request, kind->name);
}

static enum staged_kind staged_kind_of(size_t kind) {
    switch (kind) {
    case API_PRODUCE: return STAGED_PRODUCE;
    case API_FETCH: return STAGED_FETCH;
    case KIND_FOLLOWER_FETCH: return STAGED_FOLLOWER_FETCH;
    default: return STAGED_OTHER;
    }
}

static void meters_on_left(struct request_observer *observer, struct request *request) {
    struct request_meters *meters = meters_of(observer);
    const struct request_trace *trace = &request->trace;
    struct histogram *stages = meters->stages[staged_kind_of(trace->kind)];
    int64_t total_us = 0;
    for (size_t stage = 0; stage < TRACE_STAGES; stage++) {
        histogram_add(&stages[stage], trace->stage_us[stage]);
        total_us += trace->stage_us[stage];
    }
    histogram_add(&meters->kinds[trace->kind].durations, total_us);
    meters->unsent_count--;
}

void request_meters_init(struct request_meters *meters) {
    meters->broker_observer = meters->controller_observer =
        (struct request_observer){meters, meters_on_held, meters_on_ended, meters_on_left};
    meters->kinds[API_PRODUCE].name = staged_names[STAGED_PRODUCE];
    meters->kinds[API_FETCH].name = staged_names[STAGED_FETCH];
    meters->kinds[KIND_FOLLOWER_FETCH].name = staged_names[STAGED_FOLLOWER_FETCH];
    meters->kinds[KIND_QUORUM_FETCH].name = "FetchQuorum";
    meters->kinds[KIND_UNKNOWN].name = "unknown";
}

/* Reporting */

#define FOR_EACH_KIND(kind, meters)                                                                \
    for (const struct request_kind *kind = (meters)->kinds; kind < (meters)->kinds + KIND_COUNT;   \
         kind++)                                                                                   \
        if (kind->name != NULL)

static const char *kind_label(struct page *page, const struct request_kind *kind) {
    return page_word(page, "api", kind->name);
}

static void report_stages(const struct request_meters *meters, struct page *page) {
    static const char *const names[TRACE_STAGES] = {"queue", "handle", "purgatory", "send"};
    page_family(page, "klamm_request_stage_seconds");
    for (size_t kind = 0; kind < STAGED_COUNT; kind++) {
        const char *api = page_word(page, "api", staged_names[kind]);
        for (size_t stage = 0; stage < TRACE_STAGES; stage++) {
            bool is_append = kind == STAGED_PRODUCE && stage == TRACE_HANDLE;
            const char *label = page_word(page, "stage", is_append ? "append" : names[stage]);
            page_histogram(page, page_join(page, api, label), &meters->stages[kind][stage]);
        }
        task_yield(page->task);
    }
}

void request_meters_report(const struct request_meters *meters, struct page *page) {
    page_family(page, "klamm_requests_total");
    FOR_EACH_KIND (kind, meters) page_count(page, kind_label(page, kind), kind->count);
    page_family(page, "klamm_request_bytes_total");
    FOR_EACH_KIND (kind, meters) page_count(page, kind_label(page, kind), kind->request_size);
    page_family(page, "klamm_response_bytes_total");
    FOR_EACH_KIND (kind, meters) page_count(page, kind_label(page, kind), kind->response_size);
    page_family(page, "klamm_request_throttle_seconds_total");
    FOR_EACH_KIND (kind, meters)
        page_millionths(page, kind_label(page, kind),
                        MIN(kind->throttled_ms, INT64_MAX / 1000) * 1000);
    page_family(page, "klamm_purgatory_requests");
    FOR_EACH_KIND (kind, meters) page_count(page, kind_label(page, kind), kind->held_count);
    page_sole_count(page, "klamm_refused_requests_total", meters->refused_count);
    page_sole_count(page, "klamm_response_queue_responses", meters->unsent_count);

    page_family(page, "klamm_request_seconds");
    FOR_EACH_KIND (kind, meters) {
        page_histogram(page, kind_label(page, kind), &kind->durations);
        task_yield(page->task);
    }
    report_stages(meters, page);
}
