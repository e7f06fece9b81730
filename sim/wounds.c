#include "sim/wounds.h"

#include <stdlib.h>
#include <xxhash.h>

#include "log/damage.h"
#include "log/guarded.h"
#include "log/lines.h"
#include "log/names.h"
#include "metadata/image.h"
#include "sim/directories.h"
#include "sim/inspector.h"
#include "sim/run.h"

#define METADATA_LOG "__cluster_metadata-0"

enum { WATCH_INTERVAL_MS = 250 };

static struct path parent_of(const char *path) {
    return path_format("%.*s", (int)(strrchr(path, '/') - path), path);
}

static struct host *wound_host(const struct run *run, const struct wound *wound) {
    return run->members[wound->node].host;
}

bool wound_is_in_compacted(const struct wound *wound) {
    return wound->set != NULL && (wound->set->partition->is_compacted || wound->set->is_internal);
}

/* Healing */

static uint64_t wound_digest(const struct run *run, const struct wound *wound) {
    struct bytes file = disk_read_synced(wound_host(run, wound), wound->path);
    if (file.data == NULL || file.size < wound->position) return 0;
    return XXH3_64bits(file.data + wound->position, MIN(wound->size, file.size - wound->position)) |
           1;
}

/* As far as the node knows. One that is ready has a whole metadata log. */
static bool wound_log_is_whole(const struct run *run, const struct wound *wound) {
    const struct member *member = &run->members[wound->node];
    if (member->state != MEMBER_READY) return false;
    if (wound->set == NULL) return true;
    const struct model_partition *partition = wound->set->partition;
    const struct image_topic *topic =
        image_topic_by_name(node_image(member->node), bytes_of_string(partition->topic));
    struct replica_view view;
    return topic != NULL && node_view_replica(member->node, topic->id, partition->index, &view) &&
           !view.is_damaged;
}

/* A power loss can leave half a patch, which the node has yet to find again. */
static bool wound_files_are_whole(struct run *run, const struct wound *wound) {
    if (wound->set == NULL) return true;
    struct writer log = {.env = &run->heap.env};
    bool is_whole = replica_read(wound_host(run, wound), wound->set->partition->name, &log);
    struct bytes rest = writer_bytes(&log);
    struct batch batch;
    for (int64_t end = -1; is_whole && rest.size > 0; end = batch.last_offset + 1) {
        if (batch_next(&rest, &batch) != STATUS_OK) break;
        is_whole = batch_crc_matches(&batch) &&
                   (end < 0 || batch.base_offset == end || wound_is_in_compacted(wound));
    }
    writer_free(&log);
    return is_whole && rest.size == 0;
}

static void wounds_close_healed(struct run *run) {
    struct wounds *wounds = &run->wounds;
    for (size_t i = wounds->open.count; i-- > 0;) {
        struct wound *wound = &wounds->open.items[i];
        bool has_changed = wound->is_removal || wound_digest(run, wound) != wound->digest;
        if (!has_changed || !wound_log_is_whole(run, wound) || !wound_files_are_whole(run, wound))
            continue;
        TRACE(run, "fault", "%s on node%d is damaged no more", wound->path, wound->node);
        if (wound_is_in_compacted(wound)) {
            /* It may have given up its copy, and counts until it is seen in the ISR. */
            wound->set->budget.spoilt &= ~host_bit(wound->node);
            wound->set->budget.damage.unclean |= host_bit(wound->node);
        }
        *wound = wounds->open.items[--wounds->open.count];
    }
    FOR_EACH (wound, wounds->open)
        if (wound_is_in_compacted(wound)) wound->set->budget.spoilt |= host_bit(wound->node);
}

static void wounds_watch(void *argument) {
    struct run *run = argument;
    wounds_close_healed(run);
    run->wounds.is_watched = run->wounds.open.count > 0 && !run->faults.over;
    if (run->wounds.is_watched)
        world_schedule(run->world, world_now_ms(run->world) + WATCH_INTERVAL_MS, wounds_watch, run);
}

void wounds_add(struct run *run, struct wound wound) {
    wound.digest = wound_digest(run, &wound);
    run->wounds.open.items[run->wounds.open.count++] = wound;
    if (run->wounds.is_watched) {
        wounds_close_healed(run);
    } else {
        wounds_watch(run);
    }
}

void wounds_find_open(struct run *run, struct verdict *verdict) {
    wounds_close_healed(run);
    FOR_EACH (wound, run->wounds.open)
        if (wound->kind == WOUND_SEGMENT || wound->kind == WOUND_METADATA_SNAPSHOT)
            verdict_fail(verdict, "not-repaired", "%s on node %d is still damaged at byte %zu",
                         wound->path, wound->node, wound->position);
}

/* Segments */

/* Above it, damage cannot be told from a torn write, which other faults make. */
static int64_t wound_recovery_point(const struct run *run, const struct wound *wound) {
    struct host *host = wound_host(run, wound);
    if (wound->set != NULL)
        return inspector_saved_offset(host, "recovery-point-offset-checkpoint",
                                      wound->set->partition);
    struct path path = path_format("%s/" OWN_RECOVERY_POINT_FILE, parent_of(wound->path).text);
    return lines_number(&(struct lines){.rest = disk_read(host, path.text)}, ' ', INT64_MAX);
}

/* Widens the wound to whole batches, and gives those. They are empty unless all lie below `end`. */
static struct bytes wound_take_batches(struct wound *wound, struct bytes file, int64_t end) {
    size_t first = wound->position, last = MIN(first + MIN(wound->size, file.size), file.size) - 1;
    struct bytes rest = file, taken = {0};
    struct batch batch = {0};
    wound->offsets = (struct range){-1, INT64_MAX};
    for (size_t at = 0; batch_next(&rest, &batch) == STATUS_OK; at += batch.size) {
        wound->offsets.high = batch.last_offset + 1;
        if (at > last) break;
        if (at + batch.size <= first || at == 0) wound->offsets.low = batch.base_offset - 1;
        if (at + batch.size <= first) continue;
        if (batch.last_offset >= end) return (struct bytes){0};
        if (taken.size == 0) taken.data = file.data + (wound->position = at);
        taken.size += batch.size;
    }
    if (wound->position + taken.size <= last) return (struct bytes){0};
    if (wound->size != SIZE_MAX) wound->size = taken.size;
    return taken;
}

static bool node_has_batches(struct run *run, int32_t id, const char *name, struct bytes batches) {
    struct host *host = run->members[id].host;
    struct path directory = path_format("%s/%s", replica_directory(host, name).text, name);
    struct io_listing *listing = disk_list(host, directory.text);
    struct writer log = {.env = &run->heap.env};
    for (size_t i = 0; listing != NULL && i < listing->count; i++) {
        struct path path = path_format("%s/%s", directory.text, listing->entries[i].name);
        if (name_has_suffix(path.text, ".log"))
            write_bytes(&log, disk_read_synced(host, path.text));
    }
    bool has = log.size > 0 && memmem(log.data, log.size, batches.data, batches.size) != NULL;
    writer_free(&log);
    free(listing);
    return has;
}

static bool wound_has_donor(struct run *run, const struct wound *wound, struct bytes batches) {
    host_set donors = wound->set != NULL ? wound->set->budget.replicas : run->controllers;
    const char *name = wound->set != NULL ? wound->set->partition->name : METADATA_LOG;
    for (int32_t id = 1; id <= run->node_count; id++)
        if (id != wound->node && (donors & host_bit(id)) &&
            node_has_batches(run, id, name, batches))
            return true;
    return false;
}

/* Then it can copy the leader's log again, whatever it loses. */
static bool wound_is_in_outsider(const struct run *run, const struct wound *wound) {
    if (wound->set == NULL || run->members[wound->set->leader].state != MEMBER_READY) return false;
    const struct model_partition *partition = wound->set->partition;
    const struct image *image = node_image(run->members[wound->set->leader].node);
    const struct image_partition *state = image_partition(
        image_topic_by_name(image, bytes_of_string(partition->topic)), partition->index);
    return state != NULL && state->leader == wound->set->leader && state->isr.count > 1 &&
           !ids_contain(&state->isr, wound->node) && !ids_contain(&state->elr, wound->node);
}

static bool wounds_admit_segment(struct run *run, struct wound *wound) {
    struct path directory = parent_of(wound->path);
    const char *name = strrchr(directory.text, '/') + 1;
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (strcmp(run->model.partitions[i].name, name) == 0) wound->set = &run->replica_sets[i];
    if (wound->set == NULL && strcmp(name, METADATA_LOG) != 0) return false;

    struct bytes file = disk_read_synced(wound_host(run, wound), wound->path);
    if (wound->position >= file.size) return false;
    struct bytes batches = wound_take_batches(wound, file, wound_recovery_point(run, wound));
    if (batches.size == 0) return false;
    FOR_EACH (other, run->wounds.open) {
        if (other->kind == WOUND_EVIDENCE && other->node == wound->node) return false;
        if (other->kind == WOUND_SEGMENT && other->set == wound->set &&
            other->offsets.low <= wound->offsets.high && wound->offsets.low <= other->offsets.high)
            return false;
    }
    if (wound_is_in_compacted(wound)) {
        host_set self = host_bit(wound->node);
        struct damage damage = {self, self, self};
        for (int32_t id = 1; id <= run->node_count; id++)
            if (run->members[id].state >= MEMBER_STOPPING && !run->members[id].was_ready)
                damage.unclean |= host_bit(id);
        /* A new partition may have had no second replica in its ISR yet. */
        if (((wound->set->isr | wound->set->elr) & ~self) == 0) return false;
        return wound->set->leader != 0 && budget_covers(&wound->set->budget, damage);
    }
    return wound_has_donor(run, wound, batches) || wound_is_in_outsider(run, wound);
}

/* Other files */

static bool wounds_have(const struct run *run, enum wound_kind kind, host_set nodes) {
    FOR_EACH (wound, run->wounds.open)
        if (wound->kind == kind && (nodes & host_bit(wound->node))) return true;
    return false;
}

/* A checksum mends one bit of a file, if it is itself sound. */
static bool file_fits_its_sum(struct run *run, const struct wound *wound) {
    size_t size = strlen(wound->path) - (name_has_suffix(wound->path, GUARD_SUFFIX) ? 4 : 0);
    struct path path = path_format("%.*s", (int)size, wound->path);
    struct writer text = {.env = &run->heap.env};
    write_bytes(&text, disk_read(wound_host(run, wound), path.text));
    struct bytes sums =
        disk_read(wound_host(run, wound), path_format("%s" GUARD_SUFFIX, path.text).text);
    bool fits = guarded_judge(sums, text.data, text.size) == GUARD_SOUND;
    writer_free(&text);
    return fits;
}

/* A node that has lost this file registers as unclean, and learns the rest from its leaders. */
static bool wound_may_cost_epoch(struct run *run, const struct wound *wound) {
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (run->replica_sets[i].leader == wound->node) return false;
    for (int32_t id = 1; id <= run->node_count; id++)
        if (id != wound->node && run->members[id].state != MEMBER_READY) return false;
    if (!replica_sets_can_afford(run, (struct damage){.unclean = host_bit(wound->node)}))
        return false;
    replica_sets_on_stop(run, &run->members[wound->node], false);
    return true;
}

static bool wounds_admit_other(struct run *run, struct wound *wound, bool is_one_bit) {
    const char *name = strrchr(wound->path, '/') + 1;
    bool is_identity = strstr(name, "meta") != NULL || strstr(name, "quorum-state") != NULL;
    bool is_evidence = strstr(name, "recovery-point") != NULL || strstr(name, "epoch") != NULL;
    bool is_guarded = is_identity || is_evidence || strstr(name, "-checkpoint") != NULL;
    wound->kind = is_evidence ? WOUND_EVIDENCE : WOUND_OTHER;
    if (is_guarded && !file_fits_its_sum(run, wound)) return false;
    if (is_guarded && is_one_bit && !(is_evidence && name_has_suffix(name, GUARD_SUFFIX)))
        return true;
    if (is_identity) return false; /* Nothing can rebuild it, and the node stops. */
    if (is_evidence) return !wounds_have(run, WOUND_SEGMENT, host_bit(wound->node));
    if (strstr(name, "cleanshutdown") != NULL || strstr(name, "log-start") != NULL)
        return wound_may_cost_epoch(run, wound);
    return true;
}

bool wounds_admit(struct run *run, struct wound *wound, bool is_one_bit) {
    if (run->wounds.open.count == WOUNDS_MAX) return false;
    /* One at a time in a file and its checksum. */
    FOR_EACH (other, run->wounds.open) {
        size_t size = MIN(strlen(other->path), strlen(wound->path));
        if (other->node == wound->node && strncmp(other->path, wound->path, size) == 0)
            return false;
    }
    if (name_has_suffix(wound->path, ".log")) {
        wound->kind = WOUND_SEGMENT;
        return wounds_admit_segment(run, wound);
    }
    if (!name_has_suffix(wound->path, ".checkpoint"))
        return wounds_admit_other(run, wound, is_one_bit);
    /* A voter can take a snapshot for another only while there is a quorum. */
    wound->kind = WOUND_METADATA_SNAPSHOT;
    return !wounds_have(run, WOUND_METADATA_SNAPSHOT, ~host_bit(wound->node)) &&
           __builtin_popcountll(run->controllers) > 2;
}
