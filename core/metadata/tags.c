#include "metadata/tags.h"

/* A body that has been decoded before, so it is known to be well-formed. */
struct source {
    struct reader reader;
    int16_t version;
};

struct merge {
    struct source original, fresh;
    struct arena *arena;
    struct writer *out;
};

/* The encoding of the next field: nothing, if the source's version lacks it. */
static struct bytes take_field(struct source *source, const struct schema *owner,
                               const struct field *field, struct arena *arena) {
    struct schema alone = *owner;
    alone.fields = field;
    alone.field_count = alone.untagged_count = 1;
    alone.flexible_from = alone.version_max = INT16_MAX;
    alone.version_min = 0;
    struct reader before = source->reader;
    message_decode(&alone, source->version, &source->reader, arena,
                   arena_allocate(arena, owner->size));
    return read_bytes(&before, before.remaining - source->reader.remaining);
}

static bool tag_is_known(const struct schema *schema, uint32_t tag, int16_t version) {
    for (size_t i = schema->untagged_count; i < schema->field_count; i++)
        if (schema->fields[i].tag == tag && field_has_version(&schema->fields[i], version))
            return true;
    return false;
}

struct tagged {
    uint32_t tag;
    struct bytes value;
};

static struct tagged take_tagged(struct reader *reader) {
    uint32_t tag = read_uvarint(reader);
    return (struct tagged){tag, read_bytes(reader, read_uvarint(reader))};
}

static void write_tagged(struct writer *out, struct tagged tagged) {
    write_uvarint(out, tagged.tag);
    write_uvarint(out, tagged.value.size);
    write_bytes(out, tagged.value);
}

/* Both sections are in order of their tags, and so is the result. */
static void merge_tags(struct merge *merge, const struct schema *schema) {
    ARRAY(struct tagged) unknown = {0};
    for (uint32_t left = read_uvarint(&merge->original.reader); left > 0; left--) {
        struct tagged tagged = take_tagged(&merge->original.reader);
        if (!tag_is_known(schema, tagged.tag, merge->original.version) &&
            !tag_is_known(schema, tagged.tag, merge->fresh.version))
            *ARENA_PUSH(merge->arena, unknown) = tagged;
    }
    uint32_t known_count = read_uvarint(&merge->fresh.reader);
    write_uvarint(merge->out, known_count + unknown.count);
    size_t next = 0;
    for (; known_count > 0; known_count--) {
        struct tagged known = take_tagged(&merge->fresh.reader);
        while (next < unknown.count && unknown.items[next].tag < known.tag)
            write_tagged(merge->out, unknown.items[next++]);
        write_tagged(merge->out, known);
    }
    while (next < unknown.count) write_tagged(merge->out, unknown.items[next++]);
}

static bool lists_run_parallel(const struct merge *merge, const struct field *field) {
    struct reader original = merge->original.reader, fresh = merge->fresh.reader;
    return field->type == FIELD_STRUCT && field->is_array &&
           field_has_version(field, merge->original.version) &&
           field_has_version(field, merge->fresh.version) &&
           read_uvarint(&original) == read_uvarint(&fresh);
}

/* The recursion follows the schema. */
static void merge_struct(struct merge *merge, const struct schema *schema) {
    for (size_t i = 0; i < schema->untagged_count; i++) {
        const struct field *field = &schema->fields[i];
        if (lists_run_parallel(merge, field)) {
            read_uvarint(&merge->original.reader);
            uint32_t count_plus_one = read_uvarint(&merge->fresh.reader);
            write_uvarint(merge->out, count_plus_one);
            for (; count_plus_one > 1; count_plus_one--) merge_struct(merge, field->schema);
        } else {
            take_field(&merge->original, schema, field, merge->arena);
            write_bytes(merge->out, take_field(&merge->fresh, schema, field, merge->arena));
        }
    }
    merge_tags(merge, schema);
}

void tags_merge(const struct metadata_record *original, const struct metadata_record *fresh,
                struct arena *arena, struct writer *out) {
    assert(original->schema == fresh->schema);
    struct merge merge = {{reader_make(original->encoded_body), original->version},
                          {reader_make(fresh->encoded_body), fresh->version},
                          arena,
                          out};
    merge_struct(&merge, fresh->schema);
}
