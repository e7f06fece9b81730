/* A broker's replicas, their topics and their directories. The walk copies what it needs, so that
 * writing the page can wait too. */
#include "monitor/reports.h"

#include "replica/partition.h"

struct topic_row {
    const char *label;
    uint64_t flows[FLOW_KINDS];
    uint64_t size;
};

struct survey {
    const struct replicas *replicas;
    struct page *page;
    size_t replica_count, led_count, under_replicated_count, under_min_isr_count, damaged_count;
    size_t queued_size;
    int64_t lag_max;
    struct map topics; /* struct topic_row, by name. */
};

/* Replicas that a reassignment is adding are not missed. */
static bool partition_is_under_replicated(const struct partition *partition) {
    if (partition->isr_size == partition->members.count) return false;
    const struct image_partition *state =
        image_partition(image_topic_by_id(partition->replicas->image, partition->key.topic_id),
                        partition->key.index);
    size_t adding_count = state != NULL ? state->adding_replicas.count : 0;
    return partition->isr_size + adding_count < partition->members.count;
}

static void survey_leader(struct survey *survey, const struct partition *partition) {
    survey->led_count++;
    survey->under_replicated_count += partition_is_under_replicated(partition);
    survey->under_min_isr_count += partition->isr_size < partition->isr_size_min;
    FOR_EACH (member, partition->members)
        if (member->end_offset >= 0)
            survey->lag_max =
                MAX(survey->lag_max, partition->log->written_end - member->end_offset);
}

static void survey_topic(struct survey *survey, const struct partition *partition) {
    struct bytes name = bytes_of_string(partition->log->topic);
    struct topic_row *row = map_get(&survey->topics, name);
    if (row == NULL && map_count(&survey->topics) == REPORTED_TOPICS_MAX) return;
    if (row == NULL) {
        row = ARENA_NEW(&survey->page->arena, struct topic_row);
        row->label = page_label(survey->page, "topic", name);
        memcpy(row->flows, partition->traffic->flows, sizeof row->flows);
        map_put(&survey->topics, name, row);
    }
    row->size += log_size(partition->log);
}

static void survey_walk(struct survey *survey) {
    const struct replicas *replicas = survey->replicas;
    struct map_walk walk = {0};
    for (const struct partition *partition;
         !replicas->stopped && (partition = map_walk_next(&replicas->partitions, &walk)) != NULL;) {
        survey->damaged_count += partition->log->is_damaged;
        survey->queued_size += partition->log->queued_size;
        if (partition->role == ROLE_LEADER) survey_leader(survey, partition);
        survey_topic(survey, partition);
        if (++survey->replica_count % PAGE_SLICE != 0) continue;
        map_walk_pause(replicas->env, &walk);
        task_yield(survey->page->task);
    }
    map_walk_free(replicas->env, &walk);
}

/* Frees the map. */
static void report_topics(struct map *topics, struct page *page) {
    static const char *const names[FLOW_KINDS] = {
        [FLOW_PRODUCED_BYTES] = "klamm_topic_produced_bytes_total",
        [FLOW_PRODUCED_RECORDS] = "klamm_topic_produced_records_total",
        [FLOW_CONSUMED_BYTES] = "klamm_topic_consumed_bytes_total",
        [FLOW_REPLICATED_IN_BYTES] = "klamm_topic_replicated_in_bytes_total",
        [FLOW_REPLICATED_OUT_BYTES] = "klamm_topic_replicated_out_bytes_total",
    };
    for (size_t flow = 0; flow < FLOW_KINDS; flow++) {
        page_family(page, names[flow]);
        MAP_FOR_EACH (const struct topic_row, row, topics) {
            page_count(page, row->label, row->flows[flow]);
            page_pace(page);
        }
    }
    page_family(page, "klamm_topic_size_bytes");
    MAP_FOR_EACH (const struct topic_row, row, topics) {
        page_count(page, row->label, row->size);
        page_pace(page);
    }
    map_free(topics);
}

static void report_directories(const struct log_dirs *dirs, struct page *page) {
    page_family(page, "klamm_directory_offline");
    FOR_EACH (dir, *dirs)
        page_number(page, page_word(page, "directory", (*dir)->volume.path),
                    (*dir)->volume.is_offline);
    page_family(page, "klamm_directory_full");
    FOR_EACH (dir, *dirs)
        page_number(page, page_word(page, "directory", (*dir)->volume.path),
                    (*dir)->volume.is_full);
}

size_t report_replicas(const struct monitor *monitor, struct page *page) {
    const struct replicas *replicas = monitor->replicas;
    if (!replicas->stopped) report_directories(replicas->log_dirs, page);
    struct survey survey = {replicas, page, .topics.env = monitor->env};
    survey_walk(&survey);
    page_sole_count(page, "klamm_replicas", survey.replica_count);
    page_sole_count(page, "klamm_led_partitions", survey.led_count);
    page_sole_count(page, "klamm_under_replicated_partitions", survey.under_replicated_count);
    page_sole_count(page, "klamm_under_min_isr_partitions", survey.under_min_isr_count);
    page_sole_number(page, "klamm_follower_max_lag_offsets", survey.lag_max);
    page_sole_count(page, "klamm_damaged_replicas", survey.damaged_count);
    page_sole_count(page, "klamm_write_queue_bytes", survey.queued_size);
    page_sole_count(page, "klamm_fetch_sessions", map_count(&replicas->sessions.by_id));

    size_t topic_count = map_count(&replicas->traffic);
    report_topics(&survey.topics, page);
    return topic_count - MIN(topic_count, (size_t)REPORTED_TOPICS_MAX);
}
