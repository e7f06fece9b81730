#include "tests/unit/support/effect.h"

#include <stdlib.h>

#include "config/setting.h"

int64_t effect_on_start(struct lab *lab) {
    lab_install(lab, 1, 1);
    return lab_start(lab, 1);
}

static int64_t effect_measure(const struct effect *effect, const struct effect_trial *trial,
                              const char *topic_key) {
    struct lab *lab = lab_create();
    if (effect->given != NULL) lab->settings = effect->given;
    lab->topic_key = topic_key;
    lab->topic_value = trial->value;
    if (topic_key == NULL)
        lab->settings = LAB_TEXT(lab, "%s\n%s=%s", lab->settings, effect->key, trial->value);
    int64_t figure = effect->measure(lab);
    lab_free(lab);
    if (figure < trial->least || figure > trial->most)
        fail_msg("%s=%s gives %" PRId64 ", and not %" PRId64 " to %" PRId64,
                 topic_key != NULL ? topic_key : effect->key, trial->value, figure, trial->least,
                 trial->most);
    return figure;
}

static void effect_compare(const struct effect *effect, const char *topic_key) {
    int64_t first = effect_measure(effect, &effect->trials[0], topic_key);
    int64_t second = effect_measure(effect, &effect->trials[1], topic_key);
    if (first >= second)
        fail_msg("%s gives %" PRId64 ", then %" PRId64, effect->key, first, second);
}

static void effect_test(void **state) {
    const struct effect *effect = *state;
    const struct setting *setting = setting_find(bytes_of_string(effect->key));
    if (setting != NULL) effect_compare(effect, NULL);
    if (setting == NULL || setting->topic_key != NULL)
        effect_compare(effect, setting != NULL ? setting->topic_key : effect->key);
}

int effects_run(struct effect *effects, size_t count) {
    struct CMUnitTest *tests = calloc(count, sizeof *tests);
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){effects[i].key, effect_test, .initial_state = &effects[i]};
    int failed = _cmocka_run_group_tests("effects", tests, count, NULL, NULL);
    free(tests);
    return failed;
}
