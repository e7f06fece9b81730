/* producer_ids.c: hands out producer ids in blocks, each once (KIP-730). */
#include "controller/state.h"

#include "protocol/messages/allocate_producer_ids.h"

enum { PRODUCER_ID_BLOCK_SIZE = 1000 };

static const void *respond(struct request *request, struct allocate_producer_ids_response value) {
    return memcpy(arena_allocate(&request->arena, sizeof value), &value, sizeof value);
}

static const void *fail(struct request *request, enum kafka_error error) {
    return respond(request, (struct allocate_producer_ids_response){.error_code = (int16_t)error});
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct allocate_producer_ids_request *wish = call->request->body;
    if (broker_at_epoch(controller, wish->broker_id, wish->broker_epoch) == NULL)
        return fail(call->request, KAFKA_STALE_BROKER_EPOCH);
    int64_t start = controller->image->next_producer_id;
    if (start > INT64_MAX - PRODUCER_ID_BLOCK_SIZE)
        return fail(call->request, KAFKA_UNKNOWN_SERVER_ERROR);

    const struct producer_ids_record record = {.broker_id = wish->broker_id,
                                               .broker_epoch = wish->broker_epoch,
                                               .next_producer_id = start + PRODUCER_ID_BLOCK_SIZE};
    journal_write(controller, &producer_ids_record_schema, &record);
    return respond(call->request,
                   (struct allocate_producer_ids_response){
                       .producer_id_start = start, .producer_id_len = PRODUCER_ID_BLOCK_SIZE});
}

void controller_handle_allocate_producer_ids(struct controller *controller,
                                             struct request *request) {
    static const struct handler handler = {decide, fail};
    controller_submit(controller, request, &handler, 0);
}
