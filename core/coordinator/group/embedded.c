#include "coordinator/group/embedded.h"

#include "protocol/messages/consumer_protocol.h"

/* A later version only adds fields at the end, so it reads as the latest that we know. */
static int16_t version_of(struct bytes encoded, const struct schema *schema) {
    struct reader reader = reader_make(encoded);
    int16_t version = read_int16(&reader);
    return (int16_t)MIN(version, schema->version_max);
}

static bool parse(const struct schema *schema, int16_t version, struct bytes encoded,
                  struct arena *arena, void *out) {
    struct reader reader = reader_make(encoded);
    read_int16(&reader);
    return message_decode(schema, version, &reader, arena, out) == STATUS_OK;
}

static struct bytes format(const struct schema *schema, int16_t version, const void *message,
                           struct arena *arena) {
    struct writer writer = {.env = arena->env};
    write_int16(&writer, version);
    message_encode(schema, version, message, &writer);
    struct bytes encoded = arena_copy(arena, writer_bytes(&writer));
    writer_free(&writer);
    return encoded;
}

static void add_named(struct partition_set *set, const struct image *image, struct bytes name,
                      const struct int32_array *indexes, struct arena *arena) {
    const struct image_topic *topic = image_topic_by_name(image, name);
    if (topic != NULL) partition_set_add(arena, set, topic->id, indexes);
}

bool embedded_parse_topics(struct bytes encoded, struct arena *arena, struct bytes_array *topics) {
    struct consumer_protocol_subscription message;
    if (!parse(&consumer_protocol_subscription_schema, 0, encoded, arena, &message)) return false;
    *topics = message.topics;
    return true;
}

bool embedded_parse_subscription(struct bytes encoded, const struct image *image,
                                 struct arena *arena, struct embedded_subscription *subscription) {
    const struct schema *schema = &consumer_protocol_subscription_schema;
    struct consumer_protocol_subscription message;
    if (!parse(schema, version_of(encoded, schema), encoded, arena, &message)) return false;
    *subscription = (struct embedded_subscription){.topics = message.topics};
    if (message.rack_id.size > 0) subscription->rack_id = message.rack_id;
    FOR_EACH (owned, message.owned_partitions)
        add_named(&subscription->owned, image, owned->topic, &owned->partitions, arena);
    partition_set_sort(&subscription->owned);
    return true;
}

bool embedded_parse_assignment(struct bytes encoded, const struct image *image, struct arena *arena,
                               struct partition_set *assigned) {
    const struct schema *schema = &consumer_protocol_assignment_schema;
    struct consumer_protocol_assignment message;
    *assigned = (struct partition_set){0};
    if (encoded.size == 0) return true;
    if (!parse(schema, version_of(encoded, schema), encoded, arena, &message)) return false;
    FOR_EACH (named, message.assigned_partitions)
        add_named(assigned, image, named->topic, &named->partitions, arena);
    partition_set_sort(assigned);
    return message.user_data.size == 0;
}

struct bytes embedded_format_subscription(const struct bytes_array *topics, struct arena *arena) {
    struct consumer_protocol_subscription message = {.topics = *topics};
    return format(&consumer_protocol_subscription_schema, 0, &message, arena);
}

struct bytes embedded_format_assignment(const struct partition_set *assigned,
                                        struct bytes subscription, const struct image *image,
                                        struct arena *arena) {
    const struct schema *schema = &consumer_protocol_assignment_schema;
    struct consumer_protocol_assignment message = {0};
    struct partition_run_array runs = partition_set_runs(arena, assigned);
    FOR_EACH (run, runs) {
        const struct image_topic *topic = image_topic_by_id(image, run->topic_id);
        if (topic == NULL) continue;
        *ARENA_PUSH(arena, message.assigned_partitions) =
            (struct consumer_protocol_assignment_assigned_partition){bytes_of_string(topic->name),
                                                                     run->indexes};
    }
    int16_t version = version_of(subscription, schema);
    return format(schema, (int16_t)MAX(version, 0), &message, arena);
}
