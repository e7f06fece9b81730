#include "config/describe.h"

#include "config/listener.h"
#include "config/setting.h"
#include "config/text.h"

struct candidates {
    ARRAY_FIELDS(struct config_candidate);
};

/* A setting and its synonyms in other units, the strongest first. */
struct family {
    const struct setting *members[3];
    size_t count;
};

static struct family family_of(const struct setting *setting) {
    const struct setting *principal = setting_principal(setting);
    if (principal->topic_key == NULL) return (struct family){{setting}, 1};
    struct family family = {{principal}, 1};
    for (const struct setting *row = settings; row < settings + setting_count; row++) {
        if (row->synonym_of == NULL || strcmp(row->synonym_of, principal->key) != 0) continue;
        assert(family.count < COUNT_OF(family.members));
        family.members[family.count++] = row;
    }
    return family;
}

/* Kafka leaves a family's default to its weakest member: log.roll.hours, not log.roll.ms. */
static struct bytes default_of(const struct setting *setting, const struct family *family,
                               struct arena *arena) {
    if (family->count == 1) return bytes_of_string(setting_principal(setting)->fallback);
    if (setting != family->members[family->count - 1]) return (struct bytes){0};
    int64_t number = setting_default(family->members[0]);
    return arena_format(arena, "%" PRId64, number > 0 ? number / MAX(setting->scale, 1) : number);
}

static struct bytes value_from(enum config_origin origin, const struct setting *setting,
                               const struct family *family, const struct config_layers *layers,
                               struct arena *arena) {
    struct bytes key = bytes_of_string(setting->key);
    switch (origin) {
    case ORIGIN_BROKER: return override_find(layers->broker, key);
    case ORIGIN_CLUSTER: return override_find(layers->cluster, key);
    case ORIGIN_STATIC: return bytes_of_string(layers->config->given[setting - settings]);
    default: return default_of(setting, family, arena);
    }
}

static struct candidates candidates_for(const struct setting *setting,
                                        const struct config_layers *layers, struct arena *arena) {
    struct candidates found = {0};
    if (setting->key == NULL) return found;
    const struct family family = family_of(setting);
    for (enum config_origin origin = ORIGIN_BROKER; origin <= ORIGIN_DEFAULT; origin++) {
        for (size_t i = 0; i < family.count; i++) {
            const struct setting *member = family.members[i];
            struct bytes value =
                arena_copy(arena, value_from(origin, member, &family, layers, arena));
            if (value.data != NULL)
                *ARENA_PUSH(arena, found) =
                    (struct config_candidate){bytes_of_string(member->key), value, origin};
        }
    }
    return found;
}

/* As in Kafka, the list begins at the first value that has the setting's own name. */
static void add_synonyms(struct config_entry *entry, const struct candidates *candidates,
                         const char *key, struct arena *arena) {
    bool begun = false;
    FOR_EACH (candidate, *candidates) {
        begun |= bytes_equal_string(candidate->name, key);
        if (begun) *ARENA_PUSH(arena, entry->synonyms) = *candidate;
    }
    entry->origin = entry->synonyms.count > 0 ? entry->synonyms.items[0].origin : ORIGIN_DEFAULT;
}

static struct bytes tidy_ratio(struct bytes value, struct arena *arena) {
    if (memchr(value.data, 'E', value.size) != NULL || memchr(value.data, 'e', value.size) != NULL)
        return arena_copy(arena, value);
    struct bytes whole = value, fraction = value;
    text_split(&fraction, '.', &whole);
    while (fraction.size > 0 && fraction.data[fraction.size - 1] == '0') fraction.size--;
    if (whole.size == 0) whole = bytes_of_string("0");
    if (fraction.size == 0) fraction = bytes_of_string("0");
    return arena_format(arena, "%.*s.%.*s", BYTES_ARG(whole), BYTES_ARG(fraction));
}

/* The value as Kafka prints it once it has parsed it. */
static struct bytes tidy(const struct setting *setting, struct bytes value, struct arena *arena) {
    if (value.data == NULL) return value;
    value = text_trim(value);
    enum config_type type = setting_config_type(setting);
    int64_t number;
    if (type == CONFIG_LIST) return setting_tidy_list(value, (struct bytes){0}, arena);
    if (type == CONFIG_BOOLEAN)
        return bytes_of_string(text_equal_any_case(value, bytes_of_string("true")) ? "true"
                                                                                   : "false");
    if (setting->type == SETTING_RATIO) return tidy_ratio(value, arena);
    if (setting->type == SETTING_INTEGER && bytes_parse_int64(value, &number))
        return arena_format(arena, "%" PRId64, number);
    return arena_copy(arena, value);
}

static struct bytes inherited_value(const struct setting *setting,
                                    const struct candidates *candidates, struct arena *arena) {
    if (candidates->count == 0) return bytes_of_string(setting->fallback);
    const struct config_candidate *winner = &candidates->items[0];
    const struct setting *named = setting_find(winner->name);
    struct config_error ignored;
    int64_t number;
    if (named->scale != 0 && setting_parse(named, winner->value, true, &number, &ignored))
        return arena_format(arena, "%" PRId64, number);
    return tidy(setting, winner->value, arena);
}

struct config_entries config_describe_topic(const struct config_layers *layers,
                                            struct arena *arena) {
    struct config_entries entries = {0};
    for (const struct setting *setting = settings; setting->topic_key != NULL; setting++) {
        struct config_entry *entry = ARENA_PUSH(arena, entries);
        entry->name = bytes_of_string(setting->topic_key);
        entry->type = setting_config_type(setting);
        const struct candidates candidates = candidates_for(setting, layers, arena);
        entry->value = tidy(setting, override_find(layers->topic, entry->name), arena);
        if (entry->value.data != NULL)
            *ARENA_PUSH(arena, entry->synonyms) =
                (struct config_candidate){entry->name, entry->value, ORIGIN_TOPIC};
        else
            entry->value = inherited_value(setting, &candidates, arena);
        add_synonyms(entry, &candidates, setting->key, arena);
    }
    return entries;
}

static struct config_entry broker_entry(const struct setting *setting) {
    return (struct config_entry){.name = bytes_of_string(setting->key),
                                 .type = setting_config_type(setting),
                                 .is_read_only = !setting_is_dynamic(setting) || setting->is_quota};
}

/* Unless it is one listener's, nothing is known about it, so it is kept as secret as a password. */
static struct config_entry foreign_entry(const struct override *override, enum config_origin origin,
                                         struct arena *arena) {
    struct config_entry entry = {.name = arena_copy(arena, override->name),
                                 .origin = origin,
                                 .is_read_only = true,
                                 .is_sensitive = true};
    struct bytes owner;
    const struct setting *own = listener_setting_find(override->name, &owner);
    if (own != NULL) {
        entry.type = setting_config_type(own);
        entry.is_read_only = false;
        entry.is_sensitive = entry.type == CONFIG_PASSWORD;
        if (!entry.is_sensitive) entry.value = arena_copy(arena, override->value);
    }
    *ARENA_PUSH(arena, entry.synonyms) = (struct config_candidate){entry.name, entry.value, origin};
    return entry;
}

static void hide_if_secret(struct config_entry *entry) {
    entry->is_sensitive = entry->type == CONFIG_PASSWORD;
    if (!entry->is_sensitive) return;
    entry->value = (struct bytes){0};
    FOR_EACH (synonym, entry->synonyms) synonym->value = entry->value;
}

struct config_entries config_describe_broker(const struct config_layers *layers,
                                             struct arena *arena) {
    struct config_entries entries = {0};
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        const struct candidates candidates = candidates_for(setting, layers, arena);
        if (setting->key == NULL) continue;
        struct config_entry entry = broker_entry(setting);
        add_synonyms(&entry, &candidates, setting->key, arena);
        if (entry.synonyms.count > 0)
            entry.value = tidy(setting, entry.synonyms.items[0].value, arena);
        if (setting->is_quota && entry.synonyms.count > 0 &&
            ARRAY_LAST(entry.synonyms).origin == ORIGIN_DEFAULT)
            entry.synonyms.count--;
        hide_if_secret(&entry);
        if (!setting->is_quota || entry.synonyms.count > 0) *ARENA_PUSH(arena, entries) = entry;
    }
    MAP_FOR_EACH (const struct override, override, layers->broker) {
        if (setting_find(override->name) != NULL) continue;
        const struct config_entry entry = foreign_entry(override, ORIGIN_BROKER, arena);
        *ARENA_PUSH(arena, entries) = entry;
    }
    return entries;
}

struct config_entries config_describe_cluster(const struct map *cluster, struct arena *arena) {
    struct config_entries entries = {0};
    MAP_FOR_EACH (const struct override, override, cluster) {
        const struct setting *setting = setting_find(override->name);
        struct config_entry entry = setting != NULL
                                        ? broker_entry(setting)
                                        : foreign_entry(override, ORIGIN_CLUSTER, arena);
        if (setting != NULL) {
            entry.value = arena_copy(arena, override->value);
            entry.origin = ORIGIN_CLUSTER;
            *ARENA_PUSH(arena, entry.synonyms) =
                (struct config_candidate){entry.name, entry.value, entry.origin};
            hide_if_secret(&entry);
        }
        *ARENA_PUSH(arena, entries) = entry;
    }
    return entries;
}
