#include "net/trace.h"

#include "net/request.h"
#include "protocol/messages/produce.h"

/* The clock stands still while the handler runs, so the stopwatch takes over. */
static void trace_end_stage(struct request *request, enum trace_stage stage) {
    struct request_trace *trace = &request->trace;
    int64_t duration_us = MAX(env_now_us(request->env) - trace->stage_began_us, 0);
    if (trace->is_in_handler) {
        int64_t stopwatch_ns = env_stopwatch_ns(request->env);
        duration_us = (stopwatch_ns - trace->stopwatch_ns) / 1000;
        trace->stopwatch_ns = stopwatch_ns;
    }
    trace->stage_us[stage] += duration_us;
    trace->stage_began_us += duration_us;
}

void request_trace_start(struct request *request, struct request_observer *observer,
                         int64_t received_us) {
    if (observer == NULL) return;
    struct request_trace *trace = &request->trace;
    trace->observer = observer;
    trace->stage_began_us = received_us;
    trace_end_stage(request, TRACE_QUEUE);
    trace->is_in_handler = true;
    trace->stopwatch_ns = env_stopwatch_ns(request->env);
}

void request_trace_returned(struct request *request) {
    struct request_trace *trace = &request->trace;
    if (trace->observer == NULL) return;
    if (request->api == NULL || request->api->key != API_PRODUCE) request_trace_held(request);
    trace->is_in_handler = false;
}

void request_trace_held(struct request *request) {
    struct request_trace *trace = &request->trace;
    if (trace->observer == NULL || trace->is_held || trace->has_ended) return;
    trace_end_stage(request, TRACE_HANDLE);
    trace->is_held = true;
    trace->observer->on_held(trace->observer, request);
}

void request_trace_ended(struct request *request) {
    struct request_trace *trace = &request->trace;
    if (trace->observer == NULL) return;
    trace_end_stage(request, trace->is_held ? TRACE_PURGATORY : TRACE_HANDLE);
    trace->has_ended = true;
    trace->observer->on_ended(trace->observer, request);
}

void request_trace_left(struct request *request) {
    struct request_trace *trace = &request->trace;
    if (trace->observer == NULL) return;
    trace_end_stage(request, TRACE_SEND);
    trace->observer->on_left(trace->observer, request);
}
