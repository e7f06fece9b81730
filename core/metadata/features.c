#include "metadata/features.h"

#include "config/text.h"
#include "metadata/image.h"

const struct feature features_supported[FEATURE_COUNT] = {
    {FEATURE_METADATA_VERSION, METADATA_OLDEST, METADATA_NEWEST},
    {FEATURE_ELR_VERSION, 0, 1, .default_from = 26, .needs = METADATA_ELR},
    {FEATURE_GROUP_VERSION, 0, 1, .default_from = 22},       /* KIP-848. */
    {FEATURE_TRANSACTION_VERSION, 0, 2, .default_from = 24}, /* KIP-890. */
};

/* From METADATA_OLDEST on. */
static const struct {
    const char *name;
    bool changes_format;
} metadata_levels[METADATA_NEWEST - METADATA_OLDEST + 1] = {
    {"4.0-IV0"},       {"4.0-IV1", true}, {"4.0-IV2"},       {"4.0-IV3"},
    {"4.1-IV0"},       {"4.1-IV1"},       {"4.2-IV0"},       {"4.2-IV1"},
    {"4.3-IV0", true}, {"4.4-IV0"},       {"4.4-IV1", true}, {"4.4-IV2", true},
};

const struct feature *feature_find(struct bytes name) {
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        if (bytes_equal_string(name, features_supported[i].name)) return &features_supported[i];
    return NULL;
}

bool feature_is_supported(struct bytes name, int64_t level) {
    const struct feature *known = feature_find(name);
    return known != NULL ? level >= known->level_min && level <= known->level_max : level == 0;
}

bool feature_exists(struct bytes name) {
    static const char *const others[] = {"kraft.version", "share.version", "streams.version"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (bytes_equal_string(name, others[i])) return true;
    return feature_find(name) != NULL;
}

struct feature_levels feature_levels_default(int16_t metadata_level) {
    struct feature_levels levels = {{metadata_level}};
    for (size_t i = 1; i < FEATURE_COUNT; i++)
        if (metadata_level >= features_supported[i].default_from)
            levels.of[i] = features_supported[i].level_max;
    return levels;
}

const char *features_problem(const struct image *image, struct arena *arena) {
    MAP_FOR_EACH (const struct image_feature, feature, &image->features) {
        if (feature_is_supported(feature->name, feature->level)) continue;
        struct bytes problem =
            bytes_equal_string(feature->name, FEATURE_METADATA_VERSION)
                ? arena_format(arena,
                               "The cluster's metadata.version is %d, and klamm needs %d or later. "
                               "With Kafka 4 on every node, run `kafka-features.sh "
                               "--bootstrap-server HOST:PORT upgrade --release-version 4.0`.",
                               feature->level, METADATA_OLDEST)
                : arena_format(arena,
                               "The cluster has %.*s at level %d, which klamm lacks. If nothing "
                               "uses it, run `kafka-features.sh --bootstrap-server HOST:PORT "
                               "disable --feature %.*s`.",
                               QUOTE_ARG(feature->name), feature->level, QUOTE_ARG(feature->name));
        return (const char *)problem.data;
    }
    return NULL;
}

int16_t metadata_level_parse(struct bytes release) {
    enum { RELEASE_SIZE = sizeof "4.0" - 1 };
    if (release.size > RELEASE_SIZE && release.data[RELEASE_SIZE] == '.')
        release.size = RELEASE_SIZE;
    for (int16_t level = METADATA_NEWEST; level >= METADATA_OLDEST; level--) {
        const char *name = metadata_level_name(level);
        if (bytes_equal(release, bytes_make(name, RELEASE_SIZE)) ||
            bytes_equal_string(release, name))
            return level;
    }
    return 0;
}

const char *metadata_level_name(int16_t level) {
    assert(level >= METADATA_OLDEST && level <= METADATA_NEWEST);
    return metadata_levels[level - METADATA_OLDEST].name;
}

bool metadata_levels_differ_in_format(int16_t low, int16_t high) {
    assert(low >= METADATA_OLDEST && high <= METADATA_NEWEST);
    for (int level = low + 1; level <= high; level++)
        if (metadata_levels[level - METADATA_OLDEST].changes_format) return true;
    return false;
}
