#include "config/topic_config.h"

#include "config/keys.h"
#include "config/setting.h"
#include "config/text.h"

struct topic_config topic_config_default(void) {
    struct topic_config config = {0};
    struct config_error unused;
    for (const struct setting *setting = settings; setting->topic_key != NULL; setting++)
        if (setting->field.size != 0)
            setting_apply(setting, setting_default(setting), &config, &unused);
    return config;
}

bool topic_config_set(struct topic_config *config, struct bytes key, struct bytes value,
                      struct config_error *error) {
    const struct setting *setting = setting_find_for_topic(key);
    if (setting != NULL)
        return setting_set(setting, key, value, config->allow_small_segments, config, error);

    struct bytes nearest = key_nearest_for_topic(key);
    if (nearest.data == NULL)
        return config_error_set(error, "%.*s is not a topic setting.", QUOTE_ARG(key));
    return config_error_set(error, "%.*s is not a topic setting. Did you mean %.*s?",
                            QUOTE_ARG(key), BYTES_ARG(nearest));
}

bool topic_config_set_default(struct topic_config *config, struct bytes key, struct bytes value,
                              struct config_error *error) {
    const struct setting *setting = setting_find(key);
    if (setting == NULL || setting_principal(setting)->topic_key == NULL)
        return config_error_set(error, "%.*s is not a default for topics.", QUOTE_ARG(key));
    return setting_set(setting, key, value, config->allow_small_segments, config, error);
}

bool topic_config_check(const struct topic_config *config, struct config_error *error) {
    if (config->min_compaction_lag_ms <= config->max_compaction_lag_ms) return true;
    return config_error_set(error,
                            "min.compaction.lag.ms (%" PRId64 ") must not be above "
                            "max.compaction.lag.ms (%" PRId64 ").",
                            config->min_compaction_lag_ms, config->max_compaction_lag_ms);
}
