#include "replica/old_fetch.h"

#include "base/fs.h"
#include "base/probe.h"
#include "record/convert.h"
#include "replica/partition.h"
#include "security/quota.h"

enum {
    TIMESTAMPS_VERSION = 2,     /* The first that takes magic 1. */
    RESPONSE_LIMIT_VERSION = 3, /* KIP-74 */
    TURN_RECHECK_MS = 1000,
    CONVERSION_COST_FACTOR = 1024, /* By the stored byte, which gzip can expand so much. */
};

/* Turns */

/* An empty range in a reply. The connection releases it once the reply has left. */
struct unsent_reply {
    struct file_range range;
    struct list_link link;
    struct replicas *replicas;
    size_t size;
    int64_t made_ms;
};

static void unsent_reply_release(struct file_range *range) {
    struct unsent_reply *reply = CONTAINER_OF(range, struct unsent_reply, range);
    struct old_fetches *all = &reply->replicas->old_fetches;
    all->unsent_size -= reply->size;
    list_remove(&reply->link);
    signal_raise(&all->eased);
    memory_free(reply->replicas->env, reply);
}

static void drop_slowest_reader(struct env *env, struct old_fetches *all) {
    struct unsent_reply *reply = LIST_FIRST(&all->unsent, struct unsent_reply, link);
    if (reply->range.revoked || env_now_ms(env) - reply->made_ms < OLD_FETCH_UNSENT_MS_MAX) return;
    log_warn(env,
             "Closing the connection of a consumer that has not taken %zu bytes of converted "
             "messages in %d s. Other consumers of the old formats are waiting for that memory.",
             reply->size, OLD_FETCH_UNSENT_MS_MAX / 1000);
    reply->range.revoked = true;
    if (reply->range.on_revoked != NULL) reply->range.on_revoked(reply->range.holder);
}

struct old_fetch old_fetch_begin(struct task *task, struct replicas *replicas,
                                 struct request *request) {
    struct old_fetches *all = &replicas->old_fetches;
    while (all->turns >= OLD_FETCH_TURNS_MAX || all->unsent_size >= OLD_FETCH_UNSENT_SIZE_MAX) {
        if (all->unsent_size >= OLD_FETCH_UNSENT_SIZE_MAX) drop_slowest_reader(task->env, all);
        if (signal_wait(task, &all->eased, TURN_RECHECK_MS) == STATUS_CANCELLED) break;
    }
    all->turns++;
    return (struct old_fetch){.replicas = replicas, .request = request};
}

void old_fetch_end(struct old_fetch *turn) {
    struct env *env = turn->replicas->env;
    struct old_fetches *all = &turn->replicas->old_fetches;
    all->turns--;
    signal_raise(&all->eased);
    if (turn->size == 0) return;
    struct unsent_reply *reply = MEMORY_NEW(env, struct unsent_reply);
    *reply = (struct unsent_reply){.range.release = unsent_reply_release,
                                   .replicas = turn->replicas,
                                   .size = turn->size,
                                   .made_ms = env_now_ms(env)};
    list_push(&all->unsent, &reply->link);
    all->unsent_size += reply->size;
    writer_splice(&turn->request->reply, &reply->range);
}

/* Converting */

/* As much of the range as the turn has room for, and at least its first batch. */
static enum status range_read(struct task *task, const struct file_range *range, size_t room,
                              struct writer *stored) {
    size_t size = MIN(range->size, MAX(room, (size_t)BATCH_HEADER_SIZE));
    enum status status =
        fs_read(task, range->file, range->position, writer_extend(stored, size), size);
    struct batch first;
    if (status != STATUS_OK || batch_parse_header(writer_bytes(stored), &first) != STATUS_OK ||
        first.size <= size || first.size > range->size || range->revoked)
        return status;
    size_t rest = first.size - size;
    return fs_read(task, range->file, range->position + size, writer_extend(stored, rest), rest);
}

/* False if the batches are no longer there, or the disk has failed. */
static bool answer_load(struct task *task, const struct old_fetch *turn,
                        const struct fetch_target *target, struct fetch_response_partition *answer,
                        struct writer *stored) {
    struct file_range *range = answer->records.range;
    answer->records.range = NULL;
    struct partition *partition =
        partition_resolve(turn->replicas, &target->name, &(enum kafka_error){0});
    bool loaded = false;
    if (partition != NULL) {
        partition_enter(partition);
        enum status status = range_read(task, range, OLD_FETCH_WORK_MAX - turn->work, stored);
        loaded =
            !range->revoked && status != STATUS_CLOSED && log_check(partition->log, status, "read");
        partition_leave(partition);
    }
    file_range_release(range);
    return loaded;
}

static void conversion_run(void *conversion, struct io_scratch *scratch) {
    convert_down(conversion, scratch);
}

/* Before version 3 only partitions have limits, and a client gives up on one that sends no whole
 * message. So each gets at least one. */
static struct down_conversion conversion_plan(const struct old_fetch *turn,
                                              const struct fetch_target *target, int64_t offset) {
    const struct fetch_request *body = turn->request->body;
    int16_t version = turn->request->version;
    int64_t response_max = MIN(body->max_bytes, turn->replicas->config->fetch_max_bytes);
    int64_t size_max = MIN(target->size_max, response_max - (int64_t)turn->size);
    return (struct down_conversion){.offset = offset,
                                    .magic = (int8_t)(version >= TIMESTAMPS_VERSION),
                                    .size_max = (size_t)MAX(size_max, 0),
                                    .at_least_one =
                                        turn->size == 0 || version < RESPONSE_LIMIT_VERSION,
                                    .work_max = OLD_FETCH_WORK_MAX - turn->work};
}

static void answer_fail(struct fetch_response_partition *answer, enum kafka_error error) {
    answer->error_code = (int16_t)error;
    answer->high_watermark = -1;
}

bool old_fetch_convert(struct task *task, struct old_fetch *turn, const struct fetch_target *target,
                       struct fetch_response_partition *answer, int64_t *passed_end) {
    struct env *env = task->env;
    struct down_conversion conversion =
        conversion_plan(turn, target, MAX(target->offset, *passed_end));
    struct writer stored = {.env = env};
    bool loaded = answer_load(task, turn, target, answer, &stored);
    if (loaded) {
        conversion.batches = writer_bytes(&stored);
        struct io_result result =
            task_await(task, (struct io_op){.kind = IO_JOB,
                                            .job = {conversion_run, &conversion,
                                                    stored.size * CONVERSION_COST_FACTOR}});
        stint_end(stint_begin(turn->request, result.size));
    }
    struct bytes messages = job_bytes_view(&conversion.messages);
    turn->work += MAX(stored.size, conversion.work);
    turn->size += messages.size;
    env->meters.conversions[CONVERSION_DOWN].batches += conversion.batch_count;
    env->meters.conversions[CONVERSION_DOWN].bytes += conversion.batches_size;
    writer_free(&stored);
    if (messages.size > 0) answer->records.bytes = arena_copy(&turn->request->arena, messages);
    memory_free(env, conversion.messages.data);

    if (!loaded) {
        answer_fail(answer, KAFKA_NOT_LEADER_OR_FOLLOWER);
    } else if (messages.size > 0) {
        PROBE(env, "fetch-converted");
    } else if (conversion.error != KAFKA_NONE) {
        answer_fail(answer, conversion.error);
    } else if (conversion.next_offset > conversion.offset) {
        PROBE(env, "old-fetch-passed-markers");
        *passed_end = conversion.next_offset;
        turn->has_passed = true;
        return true;
    }
    return false;
}
