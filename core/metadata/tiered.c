#include "metadata/tiered.h"

#include "config/text.h"
#include "metadata/image.h"

bool topic_is_tiered(const struct image_topic *topic) {
    if (topic == NULL) return false;
    struct bytes value = override_find(&topic->overrides, bytes_of_string(TIERED_KEY));
    return text_equal_any_case(text_trim(value), bytes_of_string("true"));
}

const char *tiered_remedy(struct arena *arena, const char *server, struct bytes topic_name) {
    struct bytes remedy = arena_format(
        arena,
        "Copy what is only in the remote store to another topic, since this deletes it. Run "
        "`kafka-configs.sh %s --alter --entity-type topics --entity-name %.*s "
        "--add-config " TIERED_KEY "=false,remote.log.delete.on.disable=true`.",
        server, BYTES_ARG(topic_name));
    return (const char *)remedy.data;
}
