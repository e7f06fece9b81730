#include "replica/syncing.h"

#include "base/probe.h"
#include "metadata/topic_name.h"

static bool topic_sets_flush(const struct image_topic *topic) {
    return override_find(&topic->overrides, bytes_of_string("flush.messages")).data != NULL;
}

bool syncing_note_topic(struct replicas *replicas, struct uuid topic_id) {
    const struct image_topic *topic = image_topic_by_id(replicas->image, topic_id);
    bool had_any = map_count(&replicas->synced_topics) > 0;
    if (topic != NULL && topic_sets_flush(topic) &&
        image_topic_config(replicas->image, topic, replicas->config).flush_messages == 1) {
        map_put(&replicas->synced_topics, BYTES_OF(topic_id), replicas);
    } else {
        map_remove(&replicas->synced_topics, BYTES_OF(topic_id));
    }
    return had_any != (map_count(&replicas->synced_topics) > 0);
}

void syncing_note_all_topics(struct replicas *replicas) {
    map_free(&replicas->synced_topics);
    MAP_FOR_EACH (const struct image_topic, topic, &replicas->image->topics)
        syncing_note_topic(replicas, topic->id);
}

void syncing_apply(struct replicas *replicas, const struct image_topic *topic,
                   struct topic_config *config) {
    if (map_count(&replicas->synced_topics) > 0 &&
        !BUG(replicas->env, "internal-topics-unsynced") &&
        topic_is_internal(bytes_of_string(topic->name)) && !topic_sets_flush(topic))
        config->flush_messages = 1;
    if (replicas->pledge == PLEDGE_NONE || config->flush_messages == 1) return;
    config->flush_messages = 1;
    replicas->pledge = PLEDGE_ENDING;
    replicas_request_housekeeping(replicas);
}

void syncing_start(struct replicas *replicas, bool is_first) {
    bool syncs = image_topic_config(replicas->image, NULL, replicas->config).flush_messages == 1;
    if (is_first ? !syncs : replicas->pledge != PLEDGE_GIVEN) return;
    replicas->pledge = PLEDGE_DUE;
    replicas_request_housekeeping(replicas);
}

bool syncing_keep_pledge(struct task *task, struct replicas *replicas) {
    if (replicas->pledge == PLEDGE_DUE) {
        replicas->pledge = PLEDGE_GIVEN;
        log_dirs_pledge(task, replicas->log_dirs, replicas->broker_epoch);
        return false;
    }
    PROBE(task->env, "pledge-ended");
    log_dirs_pledge(task, replicas->log_dirs, -1);
    replicas->pledge = PLEDGE_NONE;
    return true;
}
