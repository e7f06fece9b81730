/* config_edits.h: an AlterConfigs or IncrementalAlterConfigs request, in one shape for both, as
 * it is answered one resource at a time. Everything lives in the request's arena. */
#pragma once

#include "net/request.h"
#include "protocol/errors.h"
#include "protocol/messages/incremental_alter_configs.h"

enum { EDIT_SET = 0, EDIT_DELETE = 1, EDIT_APPEND = 2, EDIT_SUBTRACT = 3 };

/* What is asked of one resource, and the verdict. */
struct config_edit {
    int8_t type;
    struct bytes name;
    struct incremental_alter_configs_request_config_array changes;
    int16_t error;
    struct bytes message;
};

struct config_edits {
    ARRAY_FIELDS(struct config_edit);
    bool replaces; /* AlterConfigs: the settings that it does not name are deleted. */
    bool validate_only;
};

/* One edit for each resource, in order. Those that are wrong whatever the state have their error.
 */
struct config_edits config_edits_read(struct request *request);

/* Gives the edit its error. Always false. */
bool config_edit_refuse(struct config_edit *edit, struct arena *arena, enum kafka_error error,
                        const char *format, ...) PRINTF_LIKE(4, 5);

/* The request that asks for just these edits, and the response that gives their verdicts. */
const void *config_edits_request(const struct config_edits *edits, struct arena *arena);
const void *config_edits_response(const struct config_edits *edits, struct arena *arena);
/* Takes the verdicts from the response to that request, whatever their order. */
void config_edits_settle(struct config_edits *edits, const void *response, struct arena *arena);
