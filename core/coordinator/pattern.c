#include "coordinator/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    NESTING_MAX = 32, /* The compiler recurses, on a task's small stack. */
    MATCH_STEPS_MAX = 100000,
    MATCH_HEAP_MAX_KIB = 1024,
};

struct pattern {
    struct env *env;
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *match;
};

static void *pattern_allocate(PCRE2_SIZE size, void *env) {
    return memory_resize(env, NULL, size);
}

static void pattern_release(void *memory, void *env) {
    memory_free(env, memory);
}

static pcre2_code *code_compile(struct bytes text, pcre2_general_context *memory) {
    pcre2_compile_context *context = pcre2_compile_context_create(memory);
    pcre2_set_parens_nest_limit(context, NESTING_MAX);
    int error;
    PCRE2_SIZE error_at;
    pcre2_code *code = pcre2_compile(text.data, text.size, PCRE2_ANCHORED | PCRE2_ENDANCHORED,
                                     &error, &error_at, context);
    pcre2_compile_context_free(context);

    uint32_t last_reference = 0;
    if (code != NULL) pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &last_reference);
    if (last_reference == 0) return code;
    pcre2_code_free(code);
    return NULL;
}

struct pattern *pattern_compile(struct env *env, struct bytes text) {
    pcre2_general_context *memory =
        pcre2_general_context_create(pattern_allocate, pattern_release, env);
    pcre2_code *code = code_compile(text, memory);
    struct pattern *pattern = NULL;
    if (code != NULL) {
        pattern = MEMORY_NEW(env, struct pattern);
        pattern->env = env;
        pattern->code = code;
        pattern->limits = pcre2_match_context_create(memory);
        pattern->match = pcre2_match_data_create(1, memory);
        pcre2_set_match_limit(pattern->limits, MATCH_STEPS_MAX);
        pcre2_set_heap_limit(pattern->limits, MATCH_HEAP_MAX_KIB);
    }
    pcre2_general_context_free(memory);
    return pattern;
}

bool pattern_matches(struct pattern *pattern, struct bytes name) {
    return pcre2_match(pattern->code, name.data, name.size, 0, 0, pattern->match,
                       pattern->limits) >= 0;
}

void pattern_free(struct pattern *pattern) {
    if (pattern == NULL) return;
    pcre2_match_data_free(pattern->match);
    pcre2_match_context_free(pattern->limits);
    pcre2_code_free(pattern->code);
    memory_free(pattern->env, pattern);
}
