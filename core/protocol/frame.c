#include "protocol/frame.h"

#include "protocol/errors.h"
#include "protocol/messages/all.h"

enum {
    REQUEST_HEADER_CLASSIC = 1,
    REQUEST_HEADER_FLEXIBLE = 2,
    RESPONSE_HEADER_CLASSIC = 0,
    RESPONSE_HEADER_FLEXIBLE = 1,
};

static int16_t request_header_version(const struct api_schema *api, int16_t version) {
    return version >= api->flexible_from ? REQUEST_HEADER_FLEXIBLE : REQUEST_HEADER_CLASSIC;
}

static int16_t response_header_version(const struct api_schema *api, int16_t version) {
    /* A client must find the error code of ApiVersions before it knows which versions we speak. */
    if (api->key == API_API_VERSIONS) return RESPONSE_HEADER_CLASSIC;
    return version >= api->flexible_from ? RESPONSE_HEADER_FLEXIBLE : RESPONSE_HEADER_CLASSIC;
}

struct frame_start {
    size_t at;
    size_t spliced_size;
};

static struct frame_start frame_begin(struct writer *writer) {
    struct frame_start start = {writer->size, writer->spliced_size};
    writer_extend(writer, FRAME_PREFIX_SIZE);
    return start;
}

static void frame_end(struct writer *writer, struct frame_start start) {
    size_t written = writer->size - start.at - FRAME_PREFIX_SIZE;
    size_t spliced = writer->spliced_size - start.spliced_size;
    store_u32(writer->data + start.at, (uint32_t)(written + spliced));
}

void frame_write_request(struct writer *writer, const struct api_schema *api, int16_t version,
                         int32_t correlation_id, struct bytes client_id, const void *body) {
    struct request_header header = {.request_api_key = api->key,
                                    .request_api_version = version,
                                    .correlation_id = correlation_id,
                                    .client_id = client_id};
    struct frame_start start = frame_begin(writer);
    message_encode(&request_header_schema, request_header_version(api, version), &header, writer);
    message_encode(api->request, version, body, writer);
    frame_end(writer, start);
}

void frame_write_response(struct writer *writer, const struct api_schema *api, int16_t version,
                          int32_t correlation_id, const void *body) {
    struct response_header header = {.correlation_id = correlation_id};
    struct frame_start start = frame_begin(writer);
    message_encode(&response_header_schema, response_header_version(api, version), &header, writer);
    message_encode(api->response, version, body, writer);
    frame_end(writer, start);
}

enum status frame_read_request_header(struct reader *reader, struct request_header *header) {
    struct reader ahead = *reader;
    const struct api_schema *api = api_schema_find(read_int16(&ahead));
    int16_t version = read_int16(&ahead);

    /* Every version of the header starts as the classic one does. */
    bool is_supported = api != NULL && schema_has_version(api->request, version);
    int16_t header_version = REQUEST_HEADER_CLASSIC;
    if (is_supported) header_version = request_header_version(api, version);

    enum status status =
        message_decode(&request_header_schema, header_version, reader, NULL, header);
    return status == STATUS_OK && !is_supported ? STATUS_UNSUPPORTED : status;
}

enum status frame_read_response(struct bytes frame, const struct api_schema *api, int16_t version,
                                struct arena *arena, int32_t *correlation_id, void *body) {
    struct reader reader = reader_make(frame);
    struct response_header header;
    /* If this fails, the reader remembers, and the body fails too. */
    message_decode(&response_header_schema, response_header_version(api, version), &reader, NULL,
                   &header);
    *correlation_id = header.correlation_id;

    struct reader ahead = reader;
    if (api->key == API_API_VERSIONS && read_int16(&ahead) == KAFKA_UNSUPPORTED_VERSION)
        version = 0;
    return message_decode(api->response, version, &reader, arena, body);
}
