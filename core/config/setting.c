#include "config/setting.h"

#include <stdio.h>

#include "config/address.h"
#include "config/text.h"

/* Room for the header of a batch. */
enum { SMALL_SEGMENT_SIZE_MIN = 61 };
enum { RATIO_DIGITS = 6, RATIO_EXPONENT_MAX = 400 };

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

bool setting_is_dynamic(const struct setting *setting) {
    return setting->is_dynamic || setting->topic_key != NULL;
}

enum config_type setting_config_type(const struct setting *setting) {
    if (setting->config_type != CONFIG_UNKNOWN) return setting->config_type;
    switch (setting->type) {
    case SETTING_INTEGER: return setting->max > INT32_MAX ? CONFIG_LONG : CONFIG_INT;
    case SETTING_BOOLEAN: return CONFIG_BOOLEAN;
    case SETTING_CHOICES:
    case SETTING_REPLICAS: return CONFIG_LIST;
    case SETTING_RATIO: return CONFIG_DOUBLE;
    default: return CONFIG_STRING;
    }
}

static bool parse_integer(const struct setting *setting, struct bytes value,
                          bool allow_small_segments, int64_t *number, struct config_error *error) {
    bool lifted = setting->is_segment_size && allow_small_segments;
    int64_t min = lifted ? SMALL_SEGMENT_SIZE_MIN : setting->min;
    if (!bytes_parse_int64(value, number) || *number < min || *number > setting->max)
        return config_error_set(error, "it must be a whole number from %" PRId64 " to %" PRId64,
                                min, setting->max);
    if (setting->refuses_zero && *number == 0) return config_error_set(error, "it must not be 0");

    if (setting->scale != 0) *number *= setting->scale; /* Synonyms with a unit have 32 bits. */
    if (setting_principal(setting)->is_limit && *number < 0) *number = -1;
    return true;
}

static bool parse_choice(const struct setting *setting, struct bytes value, int64_t *number) {
    /* Kafka would fail on a topic's value in the wrong case, so none may get into the metadata. */
    bool any_case = setting->topic_key == NULL || setting->type == SETTING_BOOLEAN;
    struct bytes rest = bytes_of_string(setting->choices), choice;
    for (*number = 0; text_next_item(&rest, &choice); ++*number)
        if (any_case ? text_equal_any_case(choice, value) : bytes_equal(choice, value)) return true;
    return false;
}

static bool parse_choices(const struct setting *setting, struct bytes value, int64_t *number) {
    *number = 0;
    for (struct bytes item; text_next_item(&value, &item);) {
        int64_t place;
        if (!parse_choice(setting, item, &place)) return false;
        *number |= INT64_C(1) << place;
    }
    return true;
}

/* Takes off a power of ten: Java writes small numbers as 1.0E-4. */
static bool take_exponent(struct bytes *value, int64_t *exponent) {
    *exponent = 0;
    for (size_t i = 0; i < value->size; i++) {
        if (text_upper(value->data[i]) != 'E') continue;
        struct bytes digits = bytes_skip(*value, i + 1);
        value->size = i;
        return bytes_parse_int64(digits, exponent) && *exponent >= -RATIO_EXPONENT_MAX &&
               *exponent <= RATIO_EXPONENT_MAX;
    }
    return true;
}

/* Rounds down. */
static bool parse_ratio(struct bytes value, int64_t *number) {
    int64_t exponent;
    if (value.size == 0 || !take_exponent(&value, &exponent)) return false;
    const uint8_t *point = memchr(value.data, '.', value.size);
    int64_t places =
        (point != NULL ? point - value.data : (int64_t)value.size) + exponent + RATIO_DIGITS;
    bool is_rounded = false;
    *number = 0;
    for (const uint8_t *at = value.data; at < value.data + value.size; at++) {
        if (at == point) continue;
        if (*at < '0' || *at > '9' || *number > RATIO_WHOLE) return false;
        if (places-- > 0) {
            *number = *number * 10 + (*at - '0');
        } else {
            is_rounded |= *at != '0';
        }
    }
    for (; places > 0 && *number <= RATIO_WHOLE; places--) *number *= 10;
    return value.size > (point != NULL) && *number + is_rounded <= RATIO_WHOLE;
}

bool setting_parse_replica(struct bytes item, int64_t *partition, int64_t *broker_id) {
    struct bytes first = {0};
    text_split(&item, ':', &first);
    return bytes_parse_int64(first, partition) && bytes_parse_int64(item, broker_id) &&
           *partition >= 0 && *broker_id >= 0;
}

static bool is_replica_list(struct bytes value) {
    if (bytes_equal_string(value, "*")) return true;
    int64_t partition, broker_id;
    for (struct bytes item; text_next_item(&value, &item);)
        if (!setting_parse_replica(item, &partition, &broker_id)) return false;
    return true;
}

static bool is_address_count_list(struct bytes value) {
    struct address address;
    int64_t count;
    for (struct bytes item; text_next_item(&value, &item);)
        if (!address_parse_count(item, &address, &count)) return false;
    return true;
}

bool setting_parse(const struct setting *setting, struct bytes value, bool allow_small_segments,
                   int64_t *number, struct config_error *error) {
    value = text_trim(value);
    *number = value.size == 0;
    switch (setting->type) {
    case SETTING_INTEGER: return parse_integer(setting, value, allow_small_segments, number, error);
    case SETTING_BOOLEAN:
        return parse_choice(setting, value, number) ||
               config_error_set(error, "it must be true or false");
    case SETTING_CHOICE:
        return parse_choice(setting, value, number) ||
               config_error_set(error, "it must be one of %s", setting->choices);
    case SETTING_CHOICES:
        return parse_choices(setting, value, number) ||
               config_error_set(error, "it must be a list drawn from %s", setting->choices);
    case SETTING_RATIO:
        return parse_ratio(value, number) ||
               config_error_set(error, "it must be a decimal from 0 to 1");
    case SETTING_REPLICAS:
        return is_replica_list(value) ||
               config_error_set(error, "it must be * or a list of PARTITION:BROKER");
    case SETTING_ADDRESS_COUNTS:
        return is_address_count_list(value) ||
               config_error_set(error, "it must be a list of ADDRESS:COUNT, with IP addresses and "
                                       "not host names");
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

bool setting_set(const struct setting *setting, struct bytes key, struct bytes value,
                 bool allow_small_segments, void *fields, struct config_error *error) {
    if (value.data == NULL)
        return config_error_set(error, "%.*s has a null value.", QUOTE_ARG(key));

    int64_t number;
    struct config_error why;
    if (setting_parse(setting, value, allow_small_segments, &number, &why) &&
        setting_apply(setting_principal(setting), number, fields, &why))
        return true;
    return config_error_set(error, "%.*s=%.*s is not allowed: %s.", QUOTE_ARG(key),
                            QUOTE_ARG(value), why.text);
}

struct bytes setting_tidy_list(struct bytes list, struct bytes unwanted, struct arena *arena) {
    uint8_t *text = arena_allocate(arena, list.size + 1);
    size_t size = 0;
    struct map seen = {.env = arena->env};
    for (struct bytes item; text_next_item(&unwanted, &item);) map_put(&seen, item, text);
    for (struct bytes item; text_next_item(&list, &item);) {
        if (map_put(&seen, item, text) != NULL) continue;
        if (size > 0) text[size++] = ',';
        memcpy(text + size, item.data, item.size);
        size += item.size;
    }
    map_free(&seen);
    return bytes_make(text, size);
}
