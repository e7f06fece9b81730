/* records.h: the records of __consumer_offsets.
 *     key:   int16 type    | body
 *     value: int16 version | body,   or null for a tombstone */
#pragma once

#include "protocol/messages/group_records.h"

enum group_record_type {
    RECORD_LEGACY_OFFSET = 0,
    RECORD_OFFSET = 1,
    RECORD_CLASSIC_GROUP = 2,
    RECORD_GROUP_EPOCH = 3,
    RECORD_LEGACY_TOPICS = 4, /* Only Kafka 4.0 gives it a value. We read none. */
    RECORD_MEMBER = 5,
    RECORD_TARGET_EPOCH = 6,
    RECORD_TARGET = 7,
    RECORD_ASSIGNMENT = 8,
    RECORD_PATTERN = 16,
};

struct group_key {
    enum group_record_type type;
    struct bytes group_id;
    struct bytes name; /* The topic, member id or pattern, in the types that have one. */
    int32_t partition; /* Of an offset. */
};

union group_value {
    struct offset_commit_value offset;
    struct group_metadata_value classic_group;
    struct consumer_group_metadata_value group_epoch;
    struct consumer_group_member_metadata_value member;
    struct consumer_group_target_assignment_metadata_value target_epoch;
    struct consumer_group_target_assignment_member_value target;
    struct consumer_group_current_member_assignment_value assignment;
    struct consumer_group_regular_expression_value pattern;
};

/* Leaves both as they are, or NULL, for a type that we do not read. */
void group_record_schemas(int16_t type, const struct schema **key, const struct schema **value);

void group_key_encode(const struct group_key *key, struct writer *writer);
/* `value` is the type's member of union group_value. The version is the one that Kafka writes. */
void group_value_encode(enum group_record_type type, const void *value, struct writer *writer);

/* STATUS_UNSUPPORTED for a type that belongs to share groups, streams groups or a later Kafka. */
enum status group_key_decode(struct bytes encoded, struct group_key *key);
/* Gives views into `encoded`, and arrays in the arena. */
enum status group_value_decode(enum group_record_type type, struct bytes encoded,
                               struct arena *arena, void *value);
