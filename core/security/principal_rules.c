#include "security/principal_rules.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/writer.h"
#include "config/text.h"

enum { NESTING_MAX = 32, MATCH_STEPS_MAX = 1000000, MATCH_HEAP_MAX_KIB = 1024, GROUPS_MAX = 10 };

struct principal_rule {
    pcre2_code *code; /* NULL for DEFAULT. */
    struct bytes replacement;
    uint8_t new_case; /* 'L', 'U' or 0. */
};

struct principal_rules {
    ARRAY_FIELDS(struct principal_rule);
};

/* All that PCRE2 allocates dies with an arena. */

static void *take_from_arena(PCRE2_SIZE size, void *arena) {
    return arena_allocate(arena, size);
}

static void leave_in_arena(void *memory, void *arena) {
    (void)memory, (void)arena;
}

/* Takes off what precedes the first slash that has no backslash, and the slash. */
static bool take_part(struct bytes *rest, struct bytes *part) {
    size_t end = 0;
    while (end < rest->size && rest->data[end] != '/') end += rest->data[end] == '\\' ? 2 : 1;
    if (end >= rest->size) return false;
    *part = bytes_make(rest->data, end);
    *rest = bytes_skip(*rest, end + 1);
    return true;
}

static const char *rule_parse(struct bytes *rest, pcre2_compile_context *context,
                              struct principal_rule *rule) {
    if (text_starts_with(*rest, "DEFAULT")) {
        *rest = bytes_skip(*rest, strlen("DEFAULT"));
        return NULL;
    }
    if (!text_starts_with(*rest, "RULE:")) return "each rule must be DEFAULT or begin with RULE:";
    *rest = bytes_skip(*rest, strlen("RULE:"));
    struct bytes pattern;
    if (!take_part(rest, &pattern) || !take_part(rest, &rule->replacement))
        return "a rule must be RULE:pattern/replacement/, and may end with L or U";
    if (text_starts_with(*rest, "L") || text_starts_with(*rest, "U")) {
        rule->new_case = rest->data[0];
        *rest = bytes_skip(*rest, 1);
    }
    int error;
    PCRE2_SIZE error_at;
    rule->code = pcre2_compile(pattern.data, pattern.size, PCRE2_ANCHORED | PCRE2_ENDANCHORED,
                               &error, &error_at, context);
    return rule->code != NULL ? NULL : "a rule's pattern is not a regular expression";
}

const struct principal_rules *principal_rules_parse(struct bytes text, struct arena *arena,
                                                    const char **problem) {
    pcre2_compile_context *context = pcre2_compile_context_create(
        pcre2_general_context_create(take_from_arena, leave_in_arena, arena));
    pcre2_set_parens_nest_limit(context, NESTING_MAX);
    struct principal_rules *rules = ARENA_NEW(arena, struct principal_rules);
    for (struct bytes rest = arena_copy(arena, text_trim(text));;) {
        *problem = rules->count == PRINCIPAL_RULES_MAX
                       ? "it has too many rules"
                       : rule_parse(&rest, context, ARENA_PUSH(arena, *rules));
        rest = text_trim(rest);
        if (*problem == NULL && rest.size > 0 && rest.data[0] != ',')
            *problem = "rules must have commas between them";
        if (*problem != NULL) return NULL;
        if (rest.size == 0) return rules;
        rest = text_trim(bytes_skip(rest, 1));
    }
}

static void replace(const struct principal_rule *rule, struct bytes subject,
                    const PCRE2_SIZE *groups, struct writer *name) {
    uint32_t group_count = 0;
    pcre2_pattern_info(rule->code, PCRE2_INFO_CAPTURECOUNT, &group_count);
    struct bytes text = rule->replacement;
    for (size_t at = 0; at < text.size; at++) {
        size_t group = at + 1 < text.size ? (size_t)text.data[at + 1] - '0' : GROUPS_MAX;
        if (text.data[at] == '$' && group < GROUPS_MAX && group <= group_count) {
            PCRE2_SIZE start = groups[2 * group], end = groups[2 * group + 1];
            if (start < end) write_bytes(name, bytes_make(subject.data + start, end - start));
            at++;
            continue;
        }
        if (text.data[at] == '\\' && at + 1 < text.size) at++;
        write_int8(name, (int8_t)text.data[at]);
    }
    for (uint8_t *at = name->data;
         rule->new_case != 0 && at != NULL && at < name->data + name->size; at++) {
        if (rule->new_case == 'U') *at = text_upper(*at);
        if (rule->new_case == 'L' && *at >= 'A' && *at <= 'Z') *at = (uint8_t)(*at - 'A' + 'a');
    }
}

struct bytes principal_rules_apply(const struct principal_rules *rules, struct bytes subject,
                                   struct arena *arena) {
    pcre2_general_context *memory =
        pcre2_general_context_create(take_from_arena, leave_in_arena, arena);
    pcre2_match_data *match = pcre2_match_data_create(GROUPS_MAX, memory);
    pcre2_match_context *limits = pcre2_match_context_create(memory);
    pcre2_set_match_limit(limits, MATCH_STEPS_MAX);
    pcre2_set_heap_limit(limits, MATCH_HEAP_MAX_KIB);
    FOR_EACH (rule, *rules) {
        if (rule->code == NULL) return arena_copy(arena, subject);
        int result = pcre2_match(rule->code, subject.data, subject.size, 0, 0, match, limits);
        if (result == PCRE2_ERROR_NOMATCH) continue;
        if (result < 0) break; /* A later rule might make it another user. */
        struct writer name = {.env = arena->env};
        replace(rule, subject, pcre2_get_ovector_pointer(match), &name);
        struct bytes copy = arena_copy(arena, writer_bytes(&name));
        writer_free(&name);
        return copy;
    }
    return (struct bytes){0};
}
