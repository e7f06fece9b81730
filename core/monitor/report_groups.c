/* The groups that this broker coordinates, and how far each is behind. The commits are copied first
 * and the ends found afterwards, so a lag can only seem larger than it was, by what was written
 * meanwhile. */
#include "monitor/reports.h"

#include "base/probe.h"
#include "coordinator/group/census.h"
#include "monitor/ends.h"

enum { REPORTED_COMMITS_MAX = 1000000 };

static const char *const state_names[] = {"Empty",  "PreparingRebalance", "CompletingRebalance",
                                          "Stable", "Assigning",          "Reconciling"};

struct commit {
    const struct end *end;
    int64_t offset;
    struct commit *next;
};

/* Of one group in one topic. */
struct lag {
    const char *labels;
    struct commit *commits;
};

struct tabulation {
    struct page *page;
    size_t state_counts[COUNT_OF(state_names)];
    struct ends ends;
    struct map lags; /* By their labels. */
    size_t commit_count, omitted_count;

    /* Of the group at hand. */
    struct bytes group_id;
    struct map group_lags; /* By topic id. */
    struct lag omitted;    /* Stands there for each that is left out. */
};

static void tabulation_on_group(void *context, struct bytes id, const char *state) {
    struct tabulation *table = context;
    for (size_t i = 0; i < COUNT_OF(state_names); i++)
        table->state_counts[i] += strcmp(state, state_names[i]) == 0;
    table->group_id = id;
    map_free(&table->group_lags);
}

static struct lag *tabulation_add_lag(struct tabulation *table, const struct image_topic *topic) {
    struct page *page = table->page;
    if (map_count(&table->lags) == REPORTED_LAGS_MAX ||
        table->commit_count + topic->partitions.count > REPORTED_COMMITS_MAX) {
        table->omitted_count++;
        return &table->omitted;
    }
    struct lag *lag = ARENA_NEW(&page->arena, struct lag);
    lag->labels = page_join(page, page_label(page, "group", table->group_id),
                            page_word(page, "topic", topic->name));
    /* A group that is deleted and made again during the census is met twice. The later counts. */
    map_put(&table->lags, bytes_of_string(lag->labels), lag);
    return lag;
}

static void tabulation_on_offset(void *context, const struct image_topic *topic, int32_t index,
                                 int64_t offset) {
    struct tabulation *table = context;
    struct lag *lag = map_get(&table->group_lags, BYTES_OF(topic->id));
    if (lag == NULL) {
        lag = tabulation_add_lag(table, topic);
        map_put(&table->group_lags, BYTES_OF(topic->id), lag);
    }
    if (lag == &table->omitted) return;
    struct commit *commit = ARENA_NEW(&table->page->arena, struct commit);
    *commit = (struct commit){ends_want(&table->ends, topic, index), offset, lag->commits};
    lag->commits = commit;
    table->commit_count++;
}

/* False if it is unknown: part of a sum would pass for a group that has caught up. */
static bool lag_report(const struct lag *lag, struct page *page) {
    int64_t sum = 0;
    for (const struct commit *commit = lag->commits; commit != NULL; commit = commit->next) {
        page_pace(page);
        if (commit->end->offset == END_UNKNOWN) return false;
        sum = saturating_add(sum, MAX(commit->end->offset - commit->offset, 0));
    }
    page_number(page, lag->labels, sum);
    return true;
}

size_t report_groups(const struct monitor *monitor, struct page *page) {
    struct env *env = monitor->env;
    struct tabulation table = {
        .page = page,
        .ends = {monitor->replicas, &page->arena, .by_key.env = env, .leaders.env = env},
        .lags.env = env,
        .group_lags.env = env};
    groups_take_census(page->task, monitor->groups,
                       &(struct census){&table, tabulation_on_group, tabulation_on_offset});
    map_free(&table.group_lags);
    ends_find(page->task, &table.ends);

    page_family(page, "klamm_groups");
    for (size_t i = 0; i < COUNT_OF(state_names); i++)
        page_count(page, page_word(page, "state", state_names[i]), table.state_counts[i]);
    size_t unknown_count = 0;
    page_family(page, "klamm_group_lag_offsets");
    MAP_FOR_EACH (const struct lag, lag, &table.lags) {
        unknown_count += !lag_report(lag, page);
        map_remove(&table.lags, bytes_of_string(lag->labels));
    }
    map_free(&table.lags);
    if (unknown_count > 0) PROBE(env, "scrape-lacks-a-lag");
    page_sole_count(page, "klamm_group_lags_unknown", unknown_count);
    return table.omitted_count;
}
