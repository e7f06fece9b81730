/* topics.c: the image's topics and their partitions. */
#include "metadata/parts.h"

struct folded_name {
    uint8_t text[TOPIC_NAME_SIZE_MAX];
};

static struct bytes fold(struct bytes name, struct folded_name *folded) {
    size_t size = MIN(name.size, sizeof folded->text);
    for (size_t i = 0; i < size; i++) folded->text[i] = name.data[i] == '.' ? '_' : name.data[i];
    return bytes_make(folded->text, size);
}

const struct image_topic *image_topic_by_name(const struct image *image, struct bytes name) {
    return map_get(&image->topics, name);
}

const struct image_topic *image_topic_by_id(const struct image *image, struct uuid id) {
    return map_get(&image->topics_by_id, BYTES_OF(id));
}

const struct image_topic *image_topic_colliding(const struct image *image, struct bytes name) {
    struct folded_name folded;
    return map_get(&image->topics_by_folded_name, fold(name, &folded));
}

const struct image_partition *image_partition(const struct image_topic *topic, int32_t index) {
    if (topic == NULL || index < 0 || (size_t)index >= topic->partitions.count) return NULL;
    return &topic->partitions.items[index];
}

enum status topics_add(struct image *image, const struct topic_record *record) {
    if (topic_name_problem(record->name) != NULL ||
        bytes_equal_string(record->name, METADATA_TOPIC_NAME) || uuid_is_zero(record->topic_id) ||
        image_topic_by_name(image, record->name) != NULL ||
        image_topic_by_id(image, record->topic_id) != NULL)
        return STATUS_MALFORMED;

    struct image_topic *topic = MEMORY_NEW(image->env, struct image_topic);
    topic->name = string_copy(image->env, record->name);
    topic->id = record->topic_id;
    topic->overrides.env = image->env;
    struct folded_name folded;
    map_put(&image->topics, record->name, topic);
    map_put(&image->topics_by_id, BYTES_OF(topic->id), topic);
    map_put(&image->topics_by_folded_name, fold(record->name, &folded), topic);
    return STATUS_OK;
}

static void topic_free(struct env *env, struct image_topic *topic) {
    FOR_EACH (partition, topic->partitions) memory_free(env, partition->replicas.items);
    ARRAY_FREE(env, topic->partitions);
    overrides_free(&topic->overrides);
    memory_free(env, (char *)topic->name);
    memory_free(env, topic);
}

/* Our controller lets no names collide, but a log that it did not write may hold some that do. */
static void topics_forget_folded_name(struct image *image, const struct image_topic *removed) {
    struct folded_name folded, other_folded;
    struct bytes name = fold(bytes_of_string(removed->name), &folded);
    map_remove(&image->topics_by_folded_name, name);
    if (map_count(&image->topics_by_folded_name) == map_count(&image->topics)) return;
    MAP_FOR_EACH (struct image_topic, other, &image->topics)
        if (bytes_equal(fold(bytes_of_string(other->name), &other_folded), name))
            map_put(&image->topics_by_folded_name, name, other);
}

enum status topics_remove(struct image *image, const struct remove_topic_record *record,
                          struct image_change *change) {
    struct image_topic *topic = map_remove(&image->topics_by_id, BYTES_OF(record->topic_id));
    if (topic == NULL) return STATUS_MALFORMED;
    map_remove(&image->topics, bytes_of_string(topic->name));
    topics_forget_folded_name(image, topic);
    image->partition_count -= topic->partitions.count;
    *change = (struct image_change){.kind = IMAGE_TOPIC_REMOVED,
                                    .topic_id = record->topic_id,
                                    .partition_count = (int32_t)topic->partitions.count};
    topic_free(image->env, topic);
    return STATUS_OK;
}

static bool partition_is_valid(const struct image_partition *partition) {
    size_t directory_count = partition->directories.count;
    return partition->replicas.count > 0 && ids_are_valid(&partition->replicas, NULL) &&
           ids_are_valid(&partition->isr, &partition->replicas) &&
           ids_are_valid(&partition->elr, NULL) &&
           ids_are_valid(&partition->last_known_elr, NULL) &&
           ids_are_valid(&partition->adding_replicas, NULL) &&
           ids_are_valid(&partition->removing_replicas, NULL) &&
           (directory_count == 0 || directory_count == partition->replicas.count) &&
           (partition->leader == NO_LEADER || ids_contain(&partition->isr, partition->leader)) &&
           partition->leader_epoch >= 0 && partition->partition_epoch >= 0 &&
           (partition->leader_recovery_state == LEADER_RECOVERED ||
            partition->leader_recovery_state == LEADER_RECOVERING);
}

/* Replaces `*stored` with a copy of `next`, whose lists may be borrowed from it. All the lists of a
 * stored partition share one allocation, which starts with the replicas. */
static void partition_store(struct env *env, struct image_partition *stored,
                            struct image_partition next) {
    struct int32_array *lists[] = {
        &next.replicas,         &next.isr, &next.elr, &next.last_known_elr, &next.adding_replicas,
        &next.removing_replicas};
    size_t size = next.directories.count * sizeof(struct uuid);
    for (size_t i = 0; i < COUNT_OF(lists); i++) size += lists[i]->count * sizeof(int32_t);

    int32_t *ids = memory_resize(env, NULL, size);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct int32_array copy = {.items = ids, .count = lists[i]->count};
        FOR_EACH (id, *lists[i]) *ids++ = *id;
        *lists[i] = copy;
    }
    struct uuid_array directories = {.items = (struct uuid *)ids};
    FOR_EACH (directory, next.directories) directories.items[directories.count++] = *directory;
    next.directories = directories;

    memory_free(env, stored->replicas.items);
    *stored = next;
}

enum status topics_set_partition(struct image *image, const struct partition_record *record,
                                 struct image_change *change) {
    struct image_topic *topic = map_get(&image->topics_by_id, BYTES_OF(record->topic_id));
    const struct image_partition next = {.replicas = record->replicas,
                                         .isr = record->isr,
                                         .elr = record->eligible_leader_replicas,
                                         .last_known_elr = record->last_known_elr,
                                         .adding_replicas = record->adding_replicas,
                                         .removing_replicas = record->removing_replicas,
                                         .directories = record->directories,
                                         .leader = record->leader,
                                         .leader_epoch = record->leader_epoch,
                                         .partition_epoch = record->partition_epoch,
                                         .leader_recovery_state = record->leader_recovery_state};
    int32_t index = record->partition_id;
    if (topic == NULL || index < 0 || (size_t)index > topic->partitions.count ||
        !partition_is_valid(&next))
        return STATUS_MALFORMED;

    if ((size_t)index == topic->partitions.count) {
        (void)ARRAY_PUSH(image->env, topic->partitions);
        image->partition_count++;
    }
    partition_store(image->env, &topic->partitions.items[index], next);
    *change = (struct image_change){IMAGE_PARTITION, topic->id, index};
    return STATUS_OK;
}

static void replace_unless_null(struct int32_array *ids, const struct int32_array *replacement) {
    if (!replacement->is_null) *ids = *replacement;
}

enum status topics_change_partition(struct image *image,
                                    const struct partition_change_record *record,
                                    struct image_change *change) {
    struct image_topic *topic = map_get(&image->topics_by_id, BYTES_OF(record->topic_id));
    const struct image_partition *current = image_partition(topic, record->partition_id);
    if (current == NULL || current->partition_epoch == INT32_MAX ||
        current->leader_epoch == INT32_MAX)
        return STATUS_MALFORMED;

    struct image_partition next = *current;
    replace_unless_null(&next.replicas, &record->replicas);
    replace_unless_null(&next.isr, &record->isr);
    replace_unless_null(&next.elr, &record->eligible_leader_replicas);
    replace_unless_null(&next.last_known_elr, &record->last_known_elr);
    replace_unless_null(&next.adding_replicas, &record->adding_replicas);
    replace_unless_null(&next.removing_replicas, &record->removing_replicas);
    if (!record->directories.is_null) next.directories = record->directories;
    if (record->leader_recovery_state != -1)
        next.leader_recovery_state = record->leader_recovery_state;
    next.partition_epoch++;
    /* Naming the leader starts an epoch, even if it is the same broker. */
    if (record->leader != LEADER_UNCHANGED) {
        next.leader = record->leader;
        next.leader_epoch++;
    }
    if (!partition_is_valid(&next)) return STATUS_MALFORMED;

    partition_store(image->env, &topic->partitions.items[record->partition_id], next);
    *change = (struct image_change){IMAGE_PARTITION, topic->id, record->partition_id};
    return STATUS_OK;
}

static void clear_elr(struct image_topic *topic) {
    FOR_EACH (partition, topic->partitions) {
        if (partition->elr.count == 0 && partition->last_known_elr.count == 0) continue;
        partition->elr.count = partition->last_known_elr.count = 0;
        if (partition->partition_epoch < INT32_MAX) partition->partition_epoch++;
    }
}

enum status topics_clear_elr(struct image *image, const struct clear_elr_record *record,
                             struct image_change *change) {
    if (record->topic_name.size == 0) {
        MAP_FOR_EACH (struct image_topic, topic, &image->topics) clear_elr(topic);
    } else {
        struct image_topic *topic = map_get(&image->topics, record->topic_name);
        if (topic == NULL) return STATUS_MALFORMED;
        clear_elr(topic);
    }
    change->kind = IMAGE_EVERYTHING;
    return STATUS_OK;
}

static void partition_write(const struct image_topic *topic, int32_t index,
                            struct image_output *output) {
    const struct image_partition *partition = &topic->partitions.items[index];
    struct partition_record record = {.partition_id = index,
                                      .topic_id = topic->id,
                                      .replicas = partition->replicas,
                                      .isr = partition->isr,
                                      .eligible_leader_replicas = partition->elr,
                                      .last_known_elr = partition->last_known_elr,
                                      .adding_replicas = partition->adding_replicas,
                                      .removing_replicas = partition->removing_replicas,
                                      .directories = partition->directories,
                                      .leader = partition->leader,
                                      .leader_epoch = partition->leader_epoch,
                                      .partition_epoch = partition->partition_epoch,
                                      .leader_recovery_state = partition->leader_recovery_state};
    record.eligible_leader_replicas.is_null = partition->elr.count == 0;
    record.last_known_elr.is_null = partition->last_known_elr.count == 0;
    image_emit(output, &partition_record_schema, &record);
}

void topics_write(const struct image *image, struct image_output *output) {
    MAP_FOR_EACH (const struct image_topic, topic, &image->topics) {
        const struct topic_record record = {bytes_of_string(topic->name), topic->id};
        image_emit(output, &topic_record_schema, &record);
        overrides_write(&topic->overrides, RESOURCE_TOPIC, record.name, output);
        for (size_t i = 0; i < topic->partitions.count; i++)
            partition_write(topic, (int32_t)i, output);
    }
}

void topics_free(struct image *image) {
    MAP_FOR_EACH (struct image_topic, topic, &image->topics) topic_free(image->env, topic);
    map_free(&image->topics);
    map_free(&image->topics_by_id);
    map_free(&image->topics_by_folded_name);
}
