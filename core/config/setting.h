/* setting.h: the table of the settings that klamm reads, and how a value is checked against its
 * row. Private to config/ and its tests. */
#pragma once

#include "config/describe.h"

enum setting_type {
    SETTING_INTEGER,
    SETTING_BOOLEAN,
    SETTING_CHOICE,         /* Its number is its place among the choices. */
    SETTING_CHOICES,        /* A list of them; its number has a bit for each. */
    SETTING_RATIO,          /* Its number is in parts of RATIO_WHOLE. */
    SETTING_REPLICAS,       /* "*", or a list of PARTITION:BROKER. */
    SETTING_ADDRESS_COUNTS, /* A list of ADDRESS:COUNT. */
    SETTING_TEXT, /* Its number is whether it is empty. Whoever wants more reads it by name. */
};

/* The narrowest thing that a setting can be given for: see listener.h. */
enum setting_scope { SCOPE_NODE, SCOPE_LISTENER, SCOPE_MECHANISM };

struct setting {
    const char *key;       /* In server.properties, or NULL. */
    const char *topic_key; /* Set if topics have it too: the field is then a topic_config's. */
    const char *fallback;  /* The default, or NULL if that depends on other settings. */

    enum setting_type type;
    bool is_segment_size; /* klamm.allow.small.segments lifts its minimum. */
    bool is_limit;        /* Any negative number, in any unit, is -1. */
    bool refuses_zero;
    bool is_dynamic; /* It may change while the node runs, as every default for topics may. */
    bool is_quota;   /* Kafka describes it only once it is set, and then as read-only. */
    enum config_type config_type; /* Kafka's, where it does not follow from the above. */
    enum setting_scope scope;
    bool is_reloaded; /* One listener's may change while the node runs. */
    int64_t min, max;
    const char *choices;

    /* At most one of these four. A setting with none is read by name. */
    struct {
        size_t offset, size;
    } field;
    const char *lack;       /* Why klamm can honour only the default. */
    const char *idle;       /* Why no value makes a difference. */
    const char *synonym_of; /* It counts if that key, and synonyms in earlier rows, are absent. */
    int64_t scale;          /* From a synonym's unit to the other key's, or 0. */
};

/* Topic settings come first, in order of their topic_key. */
extern const struct setting settings[];
extern const size_t setting_count;

/* Each gives NULL if there is none. */
const struct setting *setting_find(struct bytes key);
const struct setting *setting_find_for_topic(struct bytes topic_key);

/* The setting that `setting` is a synonym of, or itself. */
const struct setting *setting_principal(const struct setting *setting);

bool setting_is_dynamic(const struct setting *setting);
enum config_type setting_config_type(const struct setting *setting);

/* Gives the value's number, in the unit of the principal. Errors are the end of a sentence that
 * began with the key and the value. */
bool setting_parse(const struct setting *setting, struct bytes value, bool allow_small_segments,
                   int64_t *number, struct config_error *error);
int64_t setting_default(const struct setting *setting);

/* Stores a number in `fields`, the struct that the row refers to; or refuses it, if klamm lacks
 * what it asks for. */
bool setting_apply(const struct setting *setting, int64_t number, void *fields,
                   struct config_error *error);

/* Parses and applies. The error is a whole sentence, which calls the setting `key`. */
bool setting_set(const struct setting *setting, struct bytes key, struct bytes value,
                 bool allow_small_segments, void *fields, struct config_error *error);

/* One item of a SETTING_REPLICAS list. */
bool setting_parse_replica(struct bytes item, int64_t *partition, int64_t *broker_id);
/* The list without spaces, repeats, or the items of the list `unwanted`. */
struct bytes setting_tidy_list(struct bytes list, struct bytes unwanted, struct arena *arena);

/* Always false. */
bool config_error_set(struct config_error *error, const char *format, ...) PRINTF_LIKE(2, 3);
