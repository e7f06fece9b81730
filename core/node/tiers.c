#include "node/tiers.h"

#include "metadata/record.h"
#include "metadata/tiered.h"
#include "node/parts.h"

/* The command does not name this broker, which may be about to exit. */
static void report(const struct node *node, const struct image_topic *topic, const char *outcome) {
    struct arena arena = {.env = node->env};
    log_error(node->env, "topic %s: " TIERED_PROBLEM " %s%s", topic->name,
              tiered_remedy(&arena, "--bootstrap-server HOST:PORT", bytes_of_string(topic->name)),
              outcome);
    arena_free(&arena);
}

static void report_while_running(const struct node *node, const struct image_topic *topic) {
    if (node->config->is_broker && node->replicas.broker_epoch >= 0)
        report(node, topic,
               " Until then this broker applies no retention to it, and cannot be restarted.");
}

bool tiers_allow_start(const struct node *node) {
    bool has_any = false;
    MAP_FOR_EACH (const struct image_topic, topic, &node->image->topics) {
        if (!topic_is_tiered(topic)) continue;
        report(node, topic, "");
        has_any = true;
    }
    if (has_any)
        env_fail(node->env, "Broker %" PRId32 " cannot start while a topic is tiered.",
                 node->config->node_id);
    return !has_any;
}

void tiers_on_record(const struct node *node, struct bytes record,
                     const struct image_change *change) {
    if (change->kind != IMAGE_TOPIC_CONFIG) return;
    const struct image_topic *topic = image_topic_by_id(node->image, change->topic_id);
    if (!topic_is_tiered(topic)) return;
    struct arena arena = {.env = node->env};
    struct metadata_record decoded;
    if (metadata_record_decode(record, &arena, &decoded) == STATUS_OK &&
        decoded.schema == &config_record_schema &&
        bytes_equal_string(((const struct config_record *)decoded.body)->name, TIERED_KEY))
        report_while_running(node, topic);
    arena_free(&arena);
}

void tiers_on_snapshot(const struct node *node, const struct image *next) {
    MAP_FOR_EACH (const struct image_topic, topic, &next->topics)
        if (topic_is_tiered(topic) && !topic_is_tiered(image_topic_by_id(node->image, topic->id)))
            report_while_running(node, topic);
}
