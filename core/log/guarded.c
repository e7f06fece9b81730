#include "log/guarded.h"

#include <xxhash.h>

#include "base/probe.h"
#include "record/batch.h"

enum { SLOT_CRC_AT = 4, SLOT_HASH_AT = 8, HASH_ROTTED_BITS_MAX = 4, GUARDED_SIZE_MAX = 256 * MIB };

static const uint32_t crc32c_polynomial = 0x82F63B78;

static uint64_t hash_of(struct bytes contents) {
    return XXH3_64bits_withSeed(contents.data, contents.size, 0);
}

static void slot_fill(uint8_t *slot, struct bytes contents) {
    store_u32(slot, (uint32_t)contents.size);
    store_u32(slot + SLOT_CRC_AT, crc32c(contents));
    store_u64(slot + SLOT_HASH_AT, hash_of(contents));
}

/* A CRC is linear, so how a flipped bit changes it depends only on the bit's distance from the end.
 * Gives the number of the bit, or SIZE_MAX. */
static size_t find_flipped_bit(uint32_t change, size_t size) {
    uint32_t effect = crc32c_polynomial;
    for (size_t bit = size * 8; bit-- > 0;) {
        if (effect == change) return bit;
        effect = effect >> 1 ^ ((effect & 1) != 0 ? crc32c_polynomial : 0);
    }
    return SIZE_MAX;
}

/* The hash of other contents comes this close once in 10^13 times. */
static bool slot_hash_fits(const uint8_t *slot, struct bytes contents) {
    return __builtin_popcountll(load_u64(slot + SLOT_HASH_AT) ^ hash_of(contents)) <=
           HASH_ROTTED_BITS_MAX;
}

static bool slot_has_rotted(const uint8_t *slot, struct bytes contents) {
    return slot_hash_fits(slot, contents) &&
           (load_u32(slot) != contents.size || load_u64(slot + SLOT_HASH_AT) != hash_of(contents));
}

/* A slot rots too, so no one field may disown the contents: a sound file would then be judged by
 * the older slot, and "mended" into the older contents if those are one bit away. */
static enum guard_verdict slot_judge(const uint8_t *slot, uint8_t *data, size_t size) {
    struct bytes contents = bytes_make(data, size);
    if (slot_hash_fits(slot, contents)) return GUARD_SOUND;
    uint32_t change = load_u32(slot + SLOT_CRC_AT) ^ crc32c(contents);
    if (change == 0 && load_u32(slot) == size) return GUARD_SOUND;
    size_t bit = find_flipped_bit(change, size);
    if (bit == SIZE_MAX) return GUARD_FOREIGN;

    data[bit / 8] ^= (uint8_t)(1U << bit % 8);
    if (slot_hash_fits(slot, contents)) return GUARD_MENDED;
    data[bit / 8] ^= (uint8_t)(1U << bit % 8);
    return GUARD_FOREIGN;
}

/* The older contents may be one bit from the newer. Taking the newer is right either way. */
enum guard_verdict guarded_judge(struct bytes sums, uint8_t *data, size_t size) {
    if (sums.size != GUARD_SIZE || size == 0 || size > GUARDED_SIZE_MAX) return GUARD_FOREIGN;
    const uint8_t *older = sums.data + GUARD_SLOT_SIZE;
    bool is_older = slot_hash_fits(older, bytes_make(data, size));
    enum guard_verdict verdict = slot_judge(sums.data, data, size);
    if (verdict == GUARD_MENDED && is_older) return GUARD_OVERTAKEN;
    return verdict != GUARD_FOREIGN ? verdict : slot_judge(older, data, size);
}

static enum status read_and_judge(struct task *task, const char *path, size_t size_max,
                                  struct writer *contents, enum guard_verdict *verdict) {
    assert(contents->size == 0);
    *verdict = GUARD_FOREIGN;
    enum status status = fs_read_file(task, path, size_max, contents);
    if (status != STATUS_OK) return status;
    struct writer sums = {.env = task->env};
    status = fs_read_file(task, path_format("%s" GUARD_SUFFIX, path).text, GUARD_SIZE, &sums);
    if (status == STATUS_OK && !BUG(task->env, "believe-small-files"))
        *verdict = guarded_judge(writer_bytes(&sums), contents->data, contents->size);
    if (*verdict == GUARD_SOUND && slot_has_rotted(sums.data, writer_bytes(contents)))
        PROBE(task->env, "checksum-has-rotted");
    writer_free(&sums);
    return status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE ? STATUS_OK : status;
}

/* After a crash of the process alone, the checksum that has just decided may be only in memory. */
static enum status sync_sums(struct task *task, const char *path) {
    io_handle file;
    enum status status =
        fs_open(task, path_format("%s" GUARD_SUFFIX, path).text, IO_OPEN_WRITE, &file, NULL);
    if (status == STATUS_OK) status = fs_sync(task, file);
    fs_close(task->env, &file);
    return status;
}

enum status guarded_read(struct task *task, const char *directory, const char *name,
                         size_t size_max, struct writer *contents, enum guard_verdict *verdict) {
    struct path path = path_format("%s/%s", directory, name);
    enum guard_verdict found;
    enum status status = read_and_judge(task, path.text, size_max, contents, &found);
    if (verdict != NULL) *verdict = found;
    if (found == GUARD_FOREIGN || found == GUARD_SOUND) return status;

    if (found == GUARD_OVERTAKEN) {
        PROBE(task->env, "small-file-overtaken");
    } else {
        PROBE(task->env, "small-file-mended");
        log_warn(
            task->env,
            "%s differed from its checksum by one bit, which has been set right. Check the disk. "
            "If you edited the file, remove %s" GUARD_SUFFIX " and edit it again.",
            path.text, name);
    }
    status = sync_sums(task, path.text);
    if (status == STATUS_OK)
        status = fs_replace_file(task, directory, name, writer_bytes(contents));
    return status == STATUS_NO_SPACE ? STATUS_OK : status;
}

/* In place, since the slots share a sector. The older goes first, so that a write that is cut short
 * leaves one that fits the file. Its name is durable along with the file's. */
static enum status write_sums(struct task *task, const char *path, struct bytes sums) {
    io_handle file;
    uint64_t size = 0;
    enum status status = fs_open(task, path_format("%s" GUARD_SUFFIX, path).text,
                                 IO_OPEN_WRITE | IO_OPEN_CREATE, &file, &size);
    if (status == STATUS_OK)
        status = fs_write(task, file, GUARD_SLOT_SIZE, bytes_skip(sums, GUARD_SLOT_SIZE));
    if (status == STATUS_OK)
        status = fs_write(task, file, 0, bytes_make(sums.data, GUARD_SLOT_SIZE));
    if (status == STATUS_OK && size > sums.size) status = fs_truncate(task, file, sums.size);
    if (status == STATUS_OK) status = fs_sync(task, file);
    fs_close(task->env, &file);
    return status;
}

enum status guarded_write(struct task *task, const char *directory, const char *name,
                          struct bytes contents) {
    struct path path = path_format("%s/%s", directory, name);
    struct writer old = {.env = task->env};
    enum guard_verdict verdict;
    enum status status = read_and_judge(task, path.text, GUARDED_SIZE_MAX, &old, &verdict);
    uint8_t sums[GUARD_SIZE] = {0};
    slot_fill(sums, contents);
    if (verdict != GUARD_FOREIGN) slot_fill(sums + GUARD_SLOT_SIZE, writer_bytes(&old));
    writer_free(&old);

    if (status == STATUS_OK || status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE)
        status = write_sums(task, path.text, BYTES_OF(sums));
    return status == STATUS_OK ? fs_replace_file(task, directory, name, contents) : status;
}
