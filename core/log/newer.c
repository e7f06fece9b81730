#include "log/newer.h"

#include "log/guarded.h"
#include "record/batch.h"

enum {
    PRODUCERS_VERSION = 1,
    PRODUCERS_CRC_AT = 2,
    PRODUCERS_COUNT_AT = 6,
    PRODUCERS_HEADER_SIZE = 10,
    PRODUCER_SIZE = 46,
    TXN_INDEX_VERSION_MAX = 15, /* Anything above is more likely to be a stray write. */
    LENGTH_AT = 8,
    LENGTH_END = 12, /* Every format of batch has had its offset, length and magic in one place. */
    MAGIC_END = BATCH_MAGIC_AT + 1,
};

void newer_refuse(struct env *env, const char *path, const char *what, int64_t version) {
    env_fail(
        env,
        "%s is in a newer format than this version of klamm has: %s is %" PRId64 ". klamm "
        "goes no further, and the file is untouched. Run the program that wrote it, or a later "
        "version of klamm.",
        path, what, version);
}

int64_t newer_text_version(struct bytes text, const char *key) {
    size_t start = strlen(key), end = start;
    if (text.size <= start || memcmp(text.data, key, start) != 0) return -1;
    while (end < text.size && text.data[end] >= '0' && text.data[end] <= '9') end++;
    int64_t version;
    bool is_ended = end < text.size && text.data[end] != '\0' && strchr("\r\n,}", text.data[end]);
    return is_ended && bytes_parse_int64(bytes_make(text.data + start, end - start), &version)
               ? version
               : -1;
}

bool newer_is_one_bit_from(int64_t version, int64_t known) {
    return __builtin_popcountll((uint64_t)(version ^ known)) == 1;
}

static bool was_ours(struct task *task, const char *path, size_t size) {
    struct writer sums = {.env = task->env};
    bool fits = fs_read_file(task, path_format("%s" GUARD_SUFFIX, path).text, GUARD_SIZE, &sums) ==
                    STATUS_OK &&
                sums.size == GUARD_SIZE &&
                (load_u32(sums.data) == size || load_u32(sums.data + GUARD_SLOT_SIZE) == size);
    writer_free(&sums);
    return fits;
}

bool newer_refuses_text(struct task *task, const char *path, struct bytes text, const char *key) {
    int64_t version = newer_text_version(text, key);
    if (version <= 0 || (newer_is_one_bit_from(version, 0) && was_ours(task, path, text.size)))
        return false;
    newer_refuse(task->env, path, "its version", version);
    return true;
}

bool newer_refuses_producers(struct env *env, const char *path, struct bytes snapshot) {
    if (snapshot.size < PRODUCERS_HEADER_SIZE) return false;
    int16_t version = (int16_t)load_u16(snapshot.data);
    size_t count = load_u32(snapshot.data + PRODUCERS_COUNT_AT);
    if (version <= PRODUCERS_VERSION ||
        load_u32(snapshot.data + PRODUCERS_CRC_AT) !=
            crc32c(bytes_skip(snapshot, PRODUCERS_COUNT_AT)) ||
        (newer_is_one_bit_from(version, PRODUCERS_VERSION) &&
         snapshot.size == PRODUCERS_HEADER_SIZE + count * PRODUCER_SIZE))
        return false;
    newer_refuse(env, path, "its version", version);
    return true;
}

bool newer_refuses_txn_index(struct env *env, const char *path, struct bytes index,
                             struct bytes checksum) {
    if (index.size < sizeof(int16_t)) return false;
    uint16_t version = load_u16(index.data);
    bool is_vouched = checksum.size == sizeof(uint32_t) && load_u32(checksum.data) == crc32c(index);
    if (version == 0 || version > TXN_INDEX_VERSION_MAX || (checksum.size > 0 && !is_vouched))
        return false;
    newer_refuse(env, path, "its version", version);
    return true;
}

size_t newer_batch_span(struct bytes start) {
    if (start.size < MAGIC_END || (int8_t)start.data[BATCH_MAGIC_AT] <= BATCH_MAGIC) return 0;
    int32_t length = (int32_t)load_u32(start.data + LENGTH_AT);
    return length >= BATCH_ATTRIBUTES_AT ? LENGTH_END + (size_t)length + MAGIC_END : 0;
}

/* A later format may have another checksum, so two batches in a row are proof enough. */
int newer_batch_format(struct bytes bytes) {
    size_t span = newer_batch_span(bytes);
    if (span == 0 || bytes.size < span - MAGIC_END) return 0;
    int magic = bytes.data[BATCH_MAGIC_AT];
    struct bytes batch = bytes_make(bytes.data, span - MAGIC_END);
    const uint8_t *next = batch.data + batch.size;
    bool has_successor = bytes.size >= span && next[BATCH_MAGIC_AT] == magic &&
                         (int64_t)load_u64(next) > (int64_t)load_u64(batch.data) &&
                         load_u64(next) - load_u64(batch.data) <= INT32_MAX;
    bool is_sound = batch.size <= INT32_MAX && load_u32(batch.data + BATCH_CRC_AT) ==
                                                   crc32c(bytes_skip(batch, BATCH_ATTRIBUTES_AT));
    return has_successor || (is_sound && !newer_is_one_bit_from(magic, BATCH_MAGIC)) ? magic : 0;
}

bool newer_refuses_snapshot(struct env *env, const char *path, struct bytes start) {
    int magic = newer_batch_format(start);
    if (magic != 0) {
        newer_refuse(env, path, "the magic of a batch", magic);
        return true;
    }
    struct batch batch;
    if (batch_next(&start, &batch) != STATUS_OK || !batch_crc_matches(&batch) ||
        !batch_is_control(&batch) || batch_codec(&batch) != CODEC_NONE)
        return false;
    struct record_cursor cursor = record_cursor_make(&batch, batch_payload(&batch));
    struct record header;
    if (!record_next(&cursor, &header) || header.value.size < sizeof(int16_t)) return false;
    int16_t version = (int16_t)load_u16(header.value.data);
    if (version > 0) newer_refuse(env, path, "the version in its header", version);
    return version > 0;
}
