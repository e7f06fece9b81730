/* frame.h: a request or a response as it crosses a connection.
 *
 *     | int32 size of the rest | header | body |
 *
 * Writing appends all three parts. Reading takes what follows the size, which is also what an
 * Envelope carries. */
#pragma once

#include "protocol/messages/headers.h"

enum { FRAME_PREFIX_SIZE = 4 };

/* `body` is the API's request or response struct, and the API must have `version`. The size counts
 * spliced file ranges, which the writer takes over. */
void frame_write_request(struct writer *writer, const struct api_schema *api, int16_t version,
                         int32_t correlation_id, struct bytes client_id, const void *body);
void frame_write_response(struct writer *writer, const struct api_schema *api, int16_t version,
                          int32_t correlation_id, const void *body);

/* Leaves `reader` at the body. STATUS_UNSUPPORTED means that there is no schema for the key or the
 * version; `header` is then still filled in, so that the caller can log it or answer it. */
enum status frame_read_request_header(struct reader *reader, struct request_header *header);

/* Reads the answer to a request that was sent in `version`. An ApiVersions answer with
 * UNSUPPORTED_VERSION is read as version 0, whatever was asked (KIP-511). Like Kafka, this ignores
 * bytes after the body. */
enum status frame_read_response(struct bytes frame, const struct api_schema *api, int16_t version,
                                struct arena *arena, int32_t *correlation_id, void *body);
