/* The input is a series of metadata records. The image that they build must keep the promises of
 * image.h, and must come back the same from a snapshot of it. */
#include "metadata/image.h"
#include "fuzz/support/messages.h"
#include "fuzz/support/pieces.h"
#include "fuzz/support/target.h"
#include "metadata/acls.h"
#include "metadata/features.h"
#include "metadata/quotas.h"
#include "metadata/subnet.h"
#include "protocol/messages/all.h"

static void add_hints(struct workshop *workshop) {
    workshop->rare_fields = "adding_replicas removing_replicas eligible_leader_replicas "
                            "last_known_elr";
    for (size_t i = 0; i < FEATURE_COUNT; i++) {
        hint_text(workshop, "feature_level_record.name feature.name", features_supported[i].name);
        hint_number(workshop, "feature_level", features_supported[i].level_max);
    }
    for (int64_t id = 1; id <= 3; id++) {
        hint_number(
            workshop,
            "broker_id controller_id id leader isr replicas adding_replicas removing_replicas "
            "eligible_leader_replicas last_known_elr fenced in_controlled_shutdown",
            id);
        hint_number(workshop, "partition_id leader_epoch partition_epoch broker_epoch epoch",
                    id - 1);
    }
    hint_number(workshop, "leader fenced", -1);
    hint_number(workshop, "next_producer_id", 1000);
    hint_number(workshop, "resource_type", RESOURCE_TOPIC);
    hint_number(workshop, "resource_type", RESOURCE_BROKER);
    hint_text(workshop, "topic_id directories log_dirs cordoned_log_dirs", "sixteen bytes: 1");
    hint_text(workshop, "topic_id directories log_dirs", "sixteen bytes: 2");
    hint_text(workshop, "topic_record.name topic_name resource_name", "a.b");
    hint_text(workshop, "topic_record.name topic_name resource_name", "a_b");
    hint_text(workshop, "topic_name resource_name", "");
    hint_text(workshop, "endpoint.name host rack", "PLAINTEXT");
    hint_text(workshop, "config_record.name", MIN_INSYNC_REPLICAS);
    hint_text(workshop, "config_record.name", "segment.bytes");
    hint_text(workshop, "config_record.name", "log.roll.ms");
    hint_text(workshop, "value", "2");
    hint_number(workshop, "pattern_type permission_type operation", ACL_LITERAL);
    hint_number(workshop, "pattern_type", ACL_PREFIXED);
    hint_number(workshop, "mechanism", 1);
    hint_number(workshop, "mechanism", 2);
    hint_number(workshop, "mechanism", 3);
    hint_number(workshop, "feature_level", METADATA_OLDEST);
    hint_text(workshop, "token_id client_quota_record.key", "unused");
    hint_text(workshop, "principal", "User:a");
    hint_text(workshop, "host", "10.0.0.0/8");
    hint_text(workshop, "host", "::/0");
    hint_text(workshop, "entity_type", "user");
    hint_text(workshop, "entity_type", "client-id");
    hint_text(workshop, "client_quota_record.key", "producer_byte_rate");
    hint_number(workshop, "client_quota_record.value", (int64_t)bits_of_float(1000));
}

static void write_sample(struct workshop *workshop, struct writer *series,
                         const struct schema *schema, int16_t version, bool has_unknown_tag) {
    struct writer record = {.env = workshop->env};
    write_uvarint(&record, 1);
    write_uvarint(&record, (uint64_t)schema->type_id);
    write_uvarint(&record, (uint64_t)version);
    message_encode(schema, version, message_sample(workshop, schema, version, SAMPLE_PLAIN),
                   &record);
    /* Unless the record has tags already, its last byte is their count. */
    if (has_unknown_tag && record.data[record.size - 1] == 0) {
        record.size--;
        write_bytes(&record, bytes_of_string("\1\77\2ab"));
    }
    piece_write(series, workshop_take(workshop, &record));
}

/* Each kind of record, after those that give it something to act on. */
static void seed(struct workshop *workshop) {
    static const struct schema *const cluster[] = {
        &feature_level_record_schema, &register_broker_record_schema, &topic_record_schema,
        &partition_record_schema, &config_record_schema};
    add_hints(workshop);
    for (size_t i = 0; i < METADATA_RECORD_SCHEMA_COUNT; i++) {
        const struct schema *schema = metadata_record_schemas[i];
        for (int16_t version = schema->version_min; version <= schema->version_max; version++) {
            struct writer series = {.env = workshop->env};
            bool is_in_transaction = i % 3 == 0;
            if (is_in_transaction)
                write_sample(workshop, &series, &begin_transaction_record_schema, 0, false);
            for (size_t j = 0; j < COUNT_OF(cluster); j++)
                write_sample(workshop, &series, cluster[j], cluster[j]->version_max, i % 2 == 0);
            write_sample(workshop, &series, schema, version, version == schema->version_max);
            if (is_in_transaction)
                write_sample(workshop, &series, &end_transaction_record_schema, 0, false);
            workshop_add_seed(workshop, workshop_take(workshop, &series));
        }
    }
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return mutate_pieces(workshop, input, mutate_metadata_record);
}

static void emit(void *sink, struct bytes record) {
    piece_write(sink, record);
}

static struct writer snapshot_take(const struct image *image) {
    struct writer snapshot = {.env = image->env};
    image_write(image, emit, &snapshot);
    return snapshot;
}

static void require_snapshot(const struct image *image, const struct writer *expected,
                             const char *problem) {
    struct writer actual = snapshot_take(image);
    require(bytes_equal(writer_bytes(&actual), writer_bytes(expected)), "%s", problem);
    writer_free(&actual);
}

static void require_sound_partition(const struct image_partition *partition) {
    require(partition->replicas.count > 0 && partition->replicas.count <= REPLICAS_MAX,
            "a partition has %zu replicas", partition->replicas.count);
    FOR_EACH (id, partition->isr)
        require(ids_contain(&partition->replicas, *id), "an ISR holds a stranger");
    require(partition->leader == NO_LEADER || ids_contain(&partition->isr, partition->leader),
            "a leader is outside its ISR");
    require(partition->leader_epoch >= 0 && partition->partition_epoch >= 0,
            "a partition has a negative epoch");
}

static void require_sound(const struct image *image) {
    const struct config config = {.topic_defaults = topic_config_default()};
    size_t partition_count = 0;
    MAP_FOR_EACH (const struct image_topic, topic, &image->topics) {
        struct bytes name = bytes_of_string(topic->name);
        require(topic_name_problem(name) == NULL, "a topic has an illegal name");
        require(image_topic_by_name(image, name) == topic &&
                    image_topic_by_id(image, topic->id) == topic &&
                    image_topic_colliding(image, name) != NULL,
                "topic %s cannot be looked up", topic->name);
        require(image_topic_config(image, topic, &config).min_insync_replicas >=
                    image_min_insync_replicas(image, topic),
                "the leaders of %s would need fewer replicas than the controller", topic->name);
        FOR_EACH (partition, topic->partitions) require_sound_partition(partition);
        partition_count += topic->partitions.count;
    }
    require(partition_count == image->partition_count, "the partitions are miscounted");
    MAP_FOR_EACH (const struct acl, acl, &image->acls->by_id)
        require(acl_problem(&acl->entry) == NULL &&
                    acls_of_pattern(image->acls, &acl->entry) == acl->link.list,
                "an ACL is unsound, or cannot be looked up");
    MAP_FOR_EACH (const struct acl, acl, &image->acls->by_id)
        require(!subnet_covers(acl->entry.host, "10.1.2.3") ||
                    !subnet_covers(acl->entry.host, "0:0:0:0:0:0:0:1"),
                "a range of hosts spans both families");
}

static void require_restorable(const struct image *image) {
    struct writer snapshot = snapshot_take(image);
    struct image *restored = image_create(image->env), *clone = image_clone(image);
    struct image_change change;
    for (struct bytes rest = writer_bytes(&snapshot), record; piece_next(&rest, &record);)
        require(image_replay(restored, record, &change) == STATUS_OK,
                "an image refuses a record of its own snapshot");
    require_snapshot(restored, &snapshot, "an image differs after a snapshot");
    require_snapshot(clone, &snapshot, "an image differs from its clone");
    image_free(restored);
    image_free(clone);
    writer_free(&snapshot);
}

/* The second image gets only the records that the first accepts. */
static void run(struct sandbox *sandbox, struct bytes input) {
    struct image *image = image_create(sandbox->env), *spared = image_create(sandbox->env);
    struct arena arena = {.env = sandbox->env};
    struct image_change change;
    for (struct bytes record; piece_next(&input, &record); arena_free(&arena))
        if (image_replay(image, arena_copy(&arena, record), &change) == STATUS_OK)
            image_replay(spared, record, &change);

    struct writer snapshot = snapshot_take(spared);
    require_snapshot(image, &snapshot, "a refused record changed the image");
    require_sound(image);
    require_restorable(image);
    writer_free(&snapshot);
    image_free(spared);
    image_free(image);
}

const struct fuzz_target fuzz_target = {.aims = "core/metadata", seed, mutate, cross_pieces, run};
