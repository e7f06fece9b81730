#include "config/setting.h"

#include <stdio.h>

#include "config/text.h"

/* Room for the header of a batch. */
enum { SMALL_SEGMENT_SIZE_MIN = 61 };

bool config_error_set(struct config_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

const struct setting *setting_find(struct bytes key) {
    for (size_t i = 0; i < setting_count; i++)
        if (settings[i].key != NULL && bytes_equal_string(key, settings[i].key))
            return &settings[i];
    return NULL;
}

const struct setting *setting_find_for_topic(struct bytes topic_key) {
    for (const struct setting *setting = settings; setting->topic_key != NULL; setting++)
        if (bytes_equal_string(topic_key, setting->topic_key)) return setting;
    return NULL;
}

const struct setting *setting_principal(const struct setting *setting) {
    if (setting->synonym_of == NULL) return setting;
    return setting_find(bytes_of_string(setting->synonym_of));
}

static bool parse_integer(const struct setting *setting, struct bytes value,
                          bool allow_small_segments, int64_t *number, struct config_error *error) {
    bool lifted = setting->is_segment_size && allow_small_segments;
    int64_t min = lifted ? SMALL_SEGMENT_SIZE_MIN : setting->min;
    if (!bytes_parse_int64(value, number) || *number < min || *number > setting->max)
        return config_error_set(error, "it must be a whole number from %" PRId64 " to %" PRId64,
                                min, setting->max);

    if (setting->scale != 0) *number *= setting->scale; /* Synonyms with a unit have 32 bits. */
    if (setting_principal(setting)->is_limit && (*number < 0 || *number == INT64_MAX)) *number = -1;
    return true;
}

static bool parse_choice(const char *choices, struct bytes value, int64_t *number) {
    struct bytes rest = bytes_of_string(choices), choice;
    for (*number = 0; text_next_item(&rest, &choice); ++*number)
        if (text_equal_any_case(choice, value)) return true;
    return false;
}

static bool parse_choices(const char *choices, struct bytes value, int64_t *number) {
    *number = 0;
    for (struct bytes item; text_next_item(&value, &item);) {
        int64_t place;
        if (!parse_choice(choices, item, &place)) return false;
        *number |= INT64_C(1) << place;
    }
    return true;
}

static bool is_ratio(struct bytes value) {
    struct bytes whole = value, fraction = value;
    text_split(&fraction, '.', &whole);
    bool is_one = bytes_equal_string(whole, "1");
    for (size_t i = 0; i < fraction.size; i++)
        if (fraction.data[i] < '0' || fraction.data[i] > (is_one ? '0' : '9')) return false;
    return is_one || bytes_equal_string(whole, "0") || (whole.size == 0 && fraction.size > 0);
}

bool setting_parse(const struct setting *setting, struct bytes value, bool allow_small_segments,
                   int64_t *number, struct config_error *error) {
    value = text_trim(value);
    *number = value.size == 0;
    switch (setting->type) {
    case SETTING_INTEGER: return parse_integer(setting, value, allow_small_segments, number, error);
    case SETTING_BOOLEAN:
        return parse_choice(setting->choices, value, number) ||
               config_error_set(error, "it must be true or false");
    case SETTING_CHOICE:
        return parse_choice(setting->choices, value, number) ||
               config_error_set(error, "it must be one of %s", setting->choices);
    case SETTING_CHOICES:
        return parse_choices(setting->choices, value, number) ||
               config_error_set(error, "it must be a list drawn from %s", setting->choices);
    case SETTING_RATIO:
        return is_ratio(value) || config_error_set(error, "it must be a decimal from 0 to 1");
    case SETTING_TEXT: break;
    }
    return true;
}

int64_t setting_default(const struct setting *setting) {
    int64_t number = 0;
    struct config_error error;
    bool parsed =
        setting->fallback == NULL ||
        setting_parse(setting, bytes_of_string(setting->fallback), false, &number, &error);
    assert(parsed);
    return number;
}

static bool is_honoured(const struct setting *setting, int64_t number) {
    if (setting->lack == NULL) return true;
    int64_t honoured = setting_default(setting);
    return setting->type == SETTING_CHOICES ? (number & ~honoured) == 0 : number == honoured;
}

bool setting_apply(const struct setting *setting, int64_t number, void *fields,
                   struct config_error *error) {
    if (!is_honoured(setting, number))
        return config_error_set(error, "%s, so it must be %s", setting->lack,
                                setting->fallback[0] != '\0' ? setting->fallback : "empty");

    void *field = (char *)fields + setting->field.offset;
    switch (setting->field.size) {
    case sizeof(bool): *(bool *)field = number != 0; break;
    case sizeof(int32_t): *(int32_t *)field = (int32_t)number; break;
    case sizeof(int64_t): *(int64_t *)field = number; break;
    default: break;
    }
    return true;
}

void setting_format(const struct setting *setting, const void *fields, char *text, size_t size) {
    const void *field = (const char *)fields + setting->field.offset;
    if (setting->field.size == sizeof(int64_t)) {
        snprintf(text, size, "%" PRId64, *(const int64_t *)field);
    } else if (setting->field.size == sizeof(bool)) {
        struct bytes rest = bytes_of_string(setting->choices), choice = rest;
        text_next_item(&rest, &choice);
        if (*(const bool *)field) text_next_item(&rest, &choice);
        snprintf(text, size, "%.*s", BYTES_ARG(choice));
    } else {
        snprintf(text, size, "%s", setting->fallback);
    }
}
