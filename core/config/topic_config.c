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

static bool set(struct topic_config *config, const struct setting *setting, struct bytes key,
                struct bytes value, struct config_error *error) {
    if (value.data == NULL)
        return config_error_set(error, "%.*s has a null value.", QUOTE_ARG(key));

    int64_t number;
    struct config_error why;
    if (setting_parse(setting, value, config->allow_small_segments, &number, &why) &&
        setting_apply(setting_principal(setting), number, config, &why))
        return true;
    return config_error_set(error, "%.*s=%.*s is not allowed: %s.", QUOTE_ARG(key),
                            QUOTE_ARG(value), why.text);
}

bool topic_config_set(struct topic_config *config, struct bytes key, struct bytes value,
                      struct config_error *error) {
    const struct setting *setting = setting_find_for_topic(key);
    if (setting != NULL) return set(config, setting, key, value, error);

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
    return set(config, setting, key, value, error);
}

bool topic_config_describe(const struct topic_config *config, size_t index,
                           struct topic_setting *setting) {
    if (index >= setting_count || settings[index].topic_key == NULL) return false;
    const struct setting *row = &settings[index];
    setting->key = row->topic_key;
    setting_format(row, config, setting->value, sizeof setting->value);
    setting->is_default = strcmp(setting->value, row->fallback) == 0;
    return true;
}
