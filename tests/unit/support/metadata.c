#include "tests/unit/support/metadata.h"

struct int32_array test_ids(struct arena *arena, const char *digits) {
    struct int32_array ids = {0};
    for (; *digits != '\0'; digits++) *ARENA_PUSH(arena, ids) = *digits - '0';
    return ids;
}

const char *test_digits(const struct int32_array *ids) {
    static char buffers[4][REPLICAS_MAX + 1];
    static size_t turn;
    char *digits = buffers[turn++ % COUNT_OF(buffers)];
    size_t count = 0;
    FOR_EACH (id, *ids) digits[count++] = (char)('0' + *id);
    digits[count] = '\0';
    return digits;
}

struct uuid test_uuid(int32_t number) {
    struct uuid id = {{1}};
    store_u32(id.bytes + 12, (uint32_t)number);
    return id;
}

enum status test_replay(struct image *image, const struct schema *schema, const void *record) {
    struct writer writer = {.env = image->env};
    metadata_record_encode(schema, record, &writer);
    struct image_change change;
    enum status status = image_replay(image, writer_bytes(&writer), &change);
    writer_free(&writer);
    return status;
}

void test_add_broker(struct image *image, int32_t id, const char *rack, bool fenced) {
    struct register_broker_record_endpoint endpoint = {bytes_of_string("PLAINTEXT"),
                                                       bytes_of_string("broker"), 9092, 1};
    struct register_broker_record_feature feature = {bytes_of_string("group.version"), 0, 1};
    struct uuid directory = test_uuid(id);
    const struct register_broker_record record = {.broker_id = id,
                                                  .broker_epoch = 10 * (int64_t)id,
                                                  .end_points = {&endpoint, 1},
                                                  .features = {&feature, 1},
                                                  .rack = bytes_of_string(rack),
                                                  .fenced = fenced,
                                                  .log_dirs = {&directory, 1}};
    assert_int_equal(test_replay(image, &register_broker_record_schema, &record), STATUS_OK);
}

void test_add_setting(struct image *image, const char *topic, const char *name, const char *value) {
    const struct config_record record = {
        .resource_type = topic != NULL ? RESOURCE_TOPIC : RESOURCE_BROKER,
        .resource_name = bytes_of_string(topic != NULL ? topic : ""),
        .name = bytes_of_string(name),
        .value = bytes_of_string(value)};
    assert_int_equal(test_replay(image, &config_record_schema, &record), STATUS_OK);
}

static void dump_record(void *writer, struct bytes record) {
    write_int32(writer, (int32_t)record.size);
    write_bytes(writer, record);
}

void test_dump(const struct image *image, struct writer *writer) {
    image_write(image, dump_record, writer);
}
