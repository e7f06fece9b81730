/* Faults that damage what a disk has synced: a flipped bit, a sector that holds another's bytes, a
 * sector that was never stored, and a segment that is cut short or gone. wounds.h says when. */
#include <stdlib.h>

#include "sim/run.h"

enum {
    TRIES_MAX = 12,
    SEGMENT_CHANCE = 65 * PERCENT,
    HEADER_CHANCE = 35 * PERCENT, /* That a bit of a segment is one that no CRC covers. */
};

struct file_name {
    char text[WOUND_PATH_MAX];
};

struct file_names {
    ARRAY_FIELDS(struct file_name);
};

struct files {
    struct file_names segments, others;
};

/* Leaves out empty files, and the directories that are leaving or in the midst of an exchange. */
static void files_list(struct member *member, const char *directory, struct files *files) {
    struct io_listing *listing = disk_list(member->host, directory);
    bool is_settled = listing != NULL && strchr(directory, '.') == NULL;
    for (size_t i = 0; is_settled && i < listing->count; i++)
        is_settled = strstr(listing->entries[i].name, ".swap") == NULL;
    for (size_t i = 0; is_settled && i < listing->count; i++) {
        const struct io_entry *entry = &listing->entries[i];
        const char *suffix = strrchr(entry->name, '.');
        struct file_name name;
        if (snprintf(name.text, sizeof name.text, "%s/%s", directory, entry->name) >=
            WOUND_PATH_MAX)
            continue;
        bool is_segment = suffix != NULL && strcmp(suffix, ".log") == 0;
        struct file_names *names = is_segment ? &files->segments : &files->others;
        if (entry->is_directory) {
            files_list(member, name.text, files);
        } else if (entry->size > 0) {
            *ARRAY_PUSH(&member->run->heap.env, *names) = name;
        }
    }
    free(listing);
}

static const char *names_pick(const struct file_names *names, struct rng *rng) {
    return names->items[rng_below(rng, names->count)].text;
}

/* One try at a file. */
struct attempt {
    struct member *member;
    struct rng *rng;
    const struct files *files;
    struct wound wound;
    bool is_segment;
    struct bytes file;
};

static bool attempt_spoil(struct attempt *attempt, size_t position, struct bytes bytes) {
    struct wound *wound = &attempt->wound;
    wound->position = position;
    wound->size = bytes.size;
    if (memcmp(attempt->file.data + position, bytes.data, bytes.size) == 0 ||
        !wounds_admit(attempt->member->run, wound, bytes.size == 1))
        return false;
    disk_spoil(attempt->member->host, wound->path, position, bytes);
    TRACE(attempt->member->run, "fault", "%zu bytes are damaged at byte %zu of %s on %s",
          bytes.size, position, wound->path, attempt->member->name.text);
    return true;
}

/* Nothing can tell that a batch has moved within the gaps that compaction left around it. */
static bool flip_stays_in_gap(struct bytes file, int64_t end, size_t position, uint8_t mask) {
    struct bytes rest = file;
    struct batch batch, next;
    for (; batch_next(&rest, &batch) == STATUS_OK; end = batch.last_offset + 1) {
        size_t at = position - (size_t)(batch.bytes.data - file.data);
        if (at >= BATCH_LENGTH_AT) continue;
        int64_t base = batch.base_offset ^ (int64_t)((uint64_t)mask << (56 - 8 * at));
        bool is_last = batch_parse_header(rest, &next) != STATUS_OK;
        if (base < batch.base_offset) return base >= end;
        return !is_last && base - batch.base_offset < next.base_offset - batch.last_offset;
    }
    return false;
}

static size_t pick_header_byte(struct bytes file, size_t position, struct rng *rng) {
    struct bytes rest = file;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;)
        if (file.size - rest.size > position)
            return file.size - rest.size - batch.size + rng_below(rng, BATCH_CRC_AT);
    return position;
}

static bool attempt_flip(struct attempt *attempt) {
    size_t position = rng_below(attempt->rng, attempt->file.size);
    if (attempt->is_segment && rng_chance(attempt->rng, HEADER_CHANCE))
        position = pick_header_byte(attempt->file, position, attempt->rng);
    uint8_t mask = (uint8_t)(1U << rng_below(attempt->rng, 8));
    uint8_t byte = attempt->file.data[position] ^ mask;
    int64_t base = strtoll(strrchr(attempt->wound.path, '/') + 1, NULL, 10);
    return !(attempt->is_segment && flip_stays_in_gap(attempt->file, base, position, mask)) &&
           attempt_spoil(attempt, position, BYTES_OF(byte));
}

/* With zeros, or with what was meant for a sector at another position of any segment. */
static bool attempt_overwrite(struct attempt *attempt, bool is_misdirected) {
    uint8_t sector[SECTOR_SIZE] = {0};
    size_t position = rng_below(attempt->rng, attempt->file.size) / SECTOR_SIZE * SECTOR_SIZE;
    if (is_misdirected) {
        struct bytes source =
            disk_read(attempt->member->host, names_pick(&attempt->files->segments, attempt->rng));
        size_t from = rng_below(attempt->rng, source.size) / SECTOR_SIZE * SECTOR_SIZE;
        if (from == position || source.size == 0) return false;
        /* A whole batch in the place of another looks like what compaction leaves. */
        if (batch_parse_header(bytes_skip(source, from), &(struct batch){0}) == STATUS_OK)
            return false;
        memcpy(sector, source.data + from, MIN(source.size - from, SECTOR_SIZE));
    }
    size_t size = MIN(attempt->file.size - position, SECTOR_SIZE);
    return size > 1 && attempt_spoil(attempt, position, bytes_make(sector, size));
}

/* Its index is what shows that a segment at the head of a log was ever there. And a compacted one
 * that ends between two batches looks like the work of Kafka's cleaner. */
static bool attempt_lose(struct attempt *attempt) {
    struct member *member = attempt->member;
    struct wound *wound = &attempt->wound;
    struct path index = path_format("%.*s.index", (int)strlen(wound->path) - 4, wound->path);
    wound->is_removal = rng_chance(attempt->rng, 50 * PERCENT);
    size_t size = wound->is_removal ? 0 : rng_below(attempt->rng, attempt->file.size);
    wound->position = size;
    wound->size = SIZE_MAX;
    if ((wound->is_removal && disk_read(member->host, index.text).data == NULL) ||
        !wounds_admit(member->run, wound, false))
        return false;
    if (wound->is_removal) {
        disk_remove(member->host, wound->path);
    } else {
        size += wound_is_in_compacted(wound) && size == wound->position;
        disk_write(member->host, wound->path, bytes_make(attempt->file.data, size));
    }
    TRACE(member->run, "fault", "%s on %s is %s %zu bytes", wound->path, member->name.text,
          wound->is_removal ? "removed, leaving" : "cut to", size);
    return true;
}

static bool rot_try(struct member *member, struct rot *rot, const struct files *files) {
    struct attempt attempt = {member, &rot->rng, files, .wound.node = member->id};
    attempt.is_segment = rot->kind == FAULT_LOST_SEGMENT || rng_chance(&rot->rng, SEGMENT_CHANCE);
    const char *path =
        names_pick(attempt.is_segment ? &files->segments : &files->others, &rot->rng);
    memcpy(attempt.wound.path, path, sizeof attempt.wound.path);
    attempt.file = disk_read_synced(member->host, path);
    if (attempt.file.size == 0 || attempt.file.size > disk_read(member->host, path).size)
        return false;
    bool has_struck = rot->kind == FAULT_BIT_ROT ? attempt_flip(&attempt)
                      : rot->kind == FAULT_LOST_SEGMENT
                          ? attempt_lose(&attempt)
                          : attempt_overwrite(&attempt, rot->kind == FAULT_MISDIRECTED_WRITE);
    if (has_struck) wounds_add(member->run, attempt.wound);
    return has_struck;
}

void rot_surface(struct member *member) {
    struct run *run = member->run;
    size_t count = run->wounds.waiting_count[member->id];
    if (count == 0) return;
    run->wounds.waiting_count[member->id] = 0;
    struct files files = {0};
    files_list(member, DATA_DIRECTORY, &files);
    for (size_t i = 0; i < count && files.segments.count > 0; i++) {
        struct rot *rot = &run->wounds.waiting[member->id][i];
        bool has_struck = false;
        for (int tries = 0; !has_struck && tries < TRIES_MAX; tries++)
            has_struck = rot_try(member, rot, &files);
        run->outcome->faults[rot->kind] += has_struck;
    }
    ARRAY_FREE(&run->heap.env, files.segments);
    ARRAY_FREE(&run->heap.env, files.others);
}

static void rot_begin(struct strike *strike, struct member *member) {
    struct wounds *wounds = &strike->run->wounds;
    if (wounds->waiting_count[member->id] < ROT_WAITING_MAX)
        wounds->waiting[member->id][wounds->waiting_count[member->id]++] =
            (struct rot){strike->fault->kind, {rng_next(&strike->rng)}};
}

const struct fault_type fault_rot = {.hits_stopped = true, .begin = rot_begin};
