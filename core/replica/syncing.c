#include "replica/syncing.h"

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

void syncing_apply(const struct replicas *replicas, const struct image_topic *topic,
                   struct topic_config *config) {
    if (map_count(&replicas->synced_topics) > 0 &&
        topic_is_internal(bytes_of_string(topic->name)) && !topic_sets_flush(topic))
        config->flush_messages = 1;
}
