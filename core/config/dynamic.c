#include "config/dynamic.h"

#include "config/cordon.h"
#include "config/keys.h"
#include "config/listener.h"
#include "config/setting.h"
#include "config/text.h"

struct bytes override_find(const struct map *overrides, struct bytes name) {
    const struct override *override = overrides != NULL ? map_get(overrides, name) : NULL;
    return override != NULL ? override->value : (struct bytes){0};
}

static bool check_foreign_override(struct bytes key, struct bytes value,
                                   struct config_error *error) {
    struct bytes owner;
    const struct setting *own = listener_setting_find(key, &owner);
    if (own != NULL && own->is_dynamic)
        return setting_set(own, key, value, false, &(struct config){0}, error);
    if (own != NULL)
        return own->is_reloaded ||
               config_error_set(error, "%.*s cannot change while a node runs.", QUOTE_ARG(key));
    const char *reason;
    enum key_verdict verdict = key_judge(key, &reason);
    if (verdict == KEY_REFUSED)
        return config_error_set(error, "%.*s cannot be set: %s.", QUOTE_ARG(key), reason);
    if (verdict == KEY_IGNORED && !key_is_dynamic(key))
        return config_error_set(error, "%.*s cannot change while a node runs.", QUOTE_ARG(key));
    return true;
}

bool config_check_override(const struct config *config, struct bytes key, struct bytes value,
                           struct config_error *error) {
    const struct setting *setting = setting_find(key);
    if (setting == NULL || key_is_dynamic(key)) return check_foreign_override(key, value, error);
    if (!setting_is_dynamic(setting))
        return config_error_set(error,
                                "%s cannot change while a node runs. Set it in server.properties "
                                "and restart the node.",
                                setting->key);

    struct config trial = *config;
    void *fields = setting->topic_key != NULL ? (void *)&trial.topic_defaults : &trial;
    return setting_set(setting, key, value, config->klamm_allow_small_segments, fields, error);
}

const char *config_override_futility(struct bytes key) {
    struct bytes owner;
    const struct setting *setting = setting_find(key);
    if (setting != NULL && key_is_dynamic(key)) return "klamm reads it only from its own settings";
    if (setting == NULL) setting = listener_setting_find(key, &owner);
    if (setting != NULL) return setting->idle;
    const char *reason;
    return key_judge(key, &reason) == KEY_UNKNOWN ? "it is not a broker setting" : reason;
}

void config_apply_overrides(struct config *config, const struct map *overrides) {
    struct config_error ignored; /* The controller checked each value before it wrote it. */
    MAP_FOR_EACH (const struct override, override, overrides) {
        const struct setting *setting = setting_find(override->name);
        if (bytes_equal_string(override->name, CORDONED_LOG_DIRS))
            config_set_cordons(config, override->value);
        else if (setting != NULL && setting->is_dynamic)
            setting_set(setting, override->name, override->value, false, config, &ignored);
    }
}

bool config_edit_list(bool is_topic, struct bytes key, bool adds, struct bytes items,
                      struct arena *arena, struct bytes *value) {
    const struct setting *setting = is_topic ? setting_find_for_topic(key) : setting_find(key);
    if (setting == NULL || setting_config_type(setting) != CONFIG_LIST) return false;
    struct bytes list = value->data != NULL ? *value : bytes_of_string(setting->fallback);
    if (adds) list = arena_format(arena, "%.*s,%.*s", BYTES_ARG(list), BYTES_ARG(items));
    *value = setting_tidy_list(list, adds ? (struct bytes){0} : items, arena);
    return true;
}

bool throttled_replicas_contain(struct bytes value, int32_t partition, int32_t broker_id) {
    int64_t listed_partition, listed_broker;
    for (struct bytes item; text_next_item(&value, &item);)
        if (bytes_equal_string(item, "*") ||
            (setting_parse_replica(item, &listed_partition, &listed_broker) &&
             listed_partition == partition && listed_broker == broker_id))
            return true;
    return false;
}
