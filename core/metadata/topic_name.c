#include "metadata/topic_name.h"

static bool is_legal(uint8_t c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '_' || c == '-';
}

const char *topic_name_problem(struct bytes name) {
    if (name.size == 0) return "A topic name cannot be empty.";
    if (name.size > TOPIC_NAME_SIZE_MAX) return "A topic name can have at most 249 characters.";
    if (bytes_equal_string(name, ".") || bytes_equal_string(name, ".."))
        return "A topic cannot be named '.' or '..'.";
    for (size_t i = 0; i < name.size; i++)
        if (!is_legal(name.data[i]))
            return "A topic name can hold only ASCII letters, digits, '.', '_' and '-'.";
    return NULL;
}

bool topic_is_internal(struct bytes name) {
    return bytes_equal_string(name, OFFSETS_TOPIC_NAME) ||
           bytes_equal_string(name, TRANSACTIONS_TOPIC_NAME) ||
           bytes_equal_string(name, "__share_group_state");
}
