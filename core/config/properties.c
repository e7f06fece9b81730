#include "config/properties.h"

#include "config/text.h"

enum {
    END = -1, /* Of the logical line, or of the text. */
    HIGH_SURROGATE = 0xd800,
    LOW_SURROGATE = 0xdc00,
    SURROGATES_END = 0xe000,
    REPLACEMENT_CHARACTER = 0xfffd,
};

struct scanner {
    struct bytes rest;
    int32_t line;
    uint8_t *out; /* Unescaping never lengthens, so one buffer holds every key and value. */
    const char *problem;
};

static int peek_raw(const struct scanner *scanner, size_t ahead) {
    return ahead < scanner->rest.size ? scanner->rest.data[ahead] : END;
}

static void advance(struct scanner *scanner) {
    scanner->rest = bytes_skip(scanner->rest, 1);
}

static bool is_blank(int character) {
    return character == ' ' || character == '\t' || character == '\f';
}

static bool ends_line(int character) {
    return character == '\n' || character == '\r' || character == END;
}

static void skip_rest_of_line(struct scanner *scanner) {
    while (!ends_line(peek_raw(scanner, 0))) advance(scanner);
    if (peek_raw(scanner, 0) == '\r') advance(scanner);
    if (peek_raw(scanner, 0) == '\n') advance(scanner);
    scanner->line++;
}

/* The next character of the logical line: a backslash at the end of a line joins the next to it,
 * less its indentation. */
static int peek(struct scanner *scanner) {
    while (peek_raw(scanner, 0) == '\\' && ends_line(peek_raw(scanner, 1))) {
        skip_rest_of_line(scanner);
        while (is_blank(peek_raw(scanner, 0))) advance(scanner);
    }
    return ends_line(peek_raw(scanner, 0)) ? END : peek_raw(scanner, 0);
}

static void skip_blanks(struct scanner *scanner) {
    while (is_blank(peek(scanner))) advance(scanner);
}

/* The four digits that follow \u. */
static uint32_t take_code_unit(struct scanner *scanner) {
    static const char digits[] = "0123456789ABCDEF";
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        const char *digit = memchr(digits, text_upper((uint8_t)peek(scanner)), sizeof digits - 1);
        if (digit == NULL) {
            scanner->problem = "\\u must be followed by four hexadecimal digits (a backslash is "
                               "written \\\\)";
            return REPLACEMENT_CHARACTER;
        }
        unit = unit << 4 | (uint32_t)(digit - digits);
        advance(scanner);
    }
    return unit;
}

static uint32_t take_code_point(struct scanner *scanner) {
    uint32_t high = take_code_unit(scanner);
    if (high < HIGH_SURROGATE || high >= SURROGATES_END) return high;
    if (high >= LOW_SURROGATE || peek(scanner) != '\\' || peek_raw(scanner, 1) != 'u')
        return REPLACEMENT_CHARACTER;

    struct scanner ahead = *scanner;
    ahead.rest = bytes_skip(ahead.rest, 2);
    uint32_t low = take_code_unit(&ahead);
    if (low < LOW_SURROGATE || low >= SURROGATES_END) return REPLACEMENT_CHARACTER;
    *scanner = ahead;
    return 0x10000 + ((high - HIGH_SURROGATE) << 10) + (low - LOW_SURROGATE);
}

static void put(struct scanner *scanner, uint32_t byte) {
    if (byte == 0) scanner->problem = "there is a NUL character; save the file as UTF-8";
    *scanner->out++ = (uint8_t)byte;
}

static void put_utf8(struct scanner *scanner, uint32_t point) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    put(scanner, leads[tail] | point >> (6 * tail));
    while (tail-- > 0) put(scanner, 0x80 | (point >> (6 * tail) & 0x3f));
}

static void take_escape(struct scanner *scanner) {
    uint8_t character = scanner->rest.data[0];
    advance(scanner);
    switch (character) {
    case 't': put(scanner, '\t'); break;
    case 'n': put(scanner, '\n'); break;
    case 'r': put(scanner, '\r'); break;
    case 'f': put(scanner, '\f'); break;
    case 'u': {
        uint32_t point = take_code_point(scanner);
        if (scanner->problem == NULL) put_utf8(scanner, point);
        break;
    }
    default: put(scanner, character);
    }
}

static const char *take_string(struct scanner *scanner, bool is_key) {
    const char *string = (const char *)scanner->out;
    for (int next; scanner->problem == NULL && (next = peek(scanner)) != END;) {
        if (is_key && (next == '=' || next == ':' || is_blank(next))) break;
        advance(scanner);
        if (next == '\\')
            take_escape(scanner);
        else
            put(scanner, (uint32_t)next);
    }
    *scanner->out++ = '\0';
    return string;
}

static struct property take_property(struct scanner *scanner) {
    struct property property = {.line = scanner->line};
    property.key = take_string(scanner, true);
    skip_blanks(scanner);
    if (peek(scanner) == '=' || peek(scanner) == ':') advance(scanner);
    skip_blanks(scanner);
    property.value = take_string(scanner, false);
    return property;
}

static bool fail(struct properties *properties, int32_t line, const char *problem) {
    *properties = (struct properties){.problem = problem, .problem_line = line};
    return false;
}

bool properties_parse(struct arena *arena, struct bytes text, struct properties *properties) {
    *properties = (struct properties){0};
    if (text.size > PROPERTIES_SIZE_MAX)
        return fail(properties, 1, "the file is too large to be a properties file");
    if (text_starts_with(text, "\xef\xbb\xbf")) text = bytes_skip(text, 3);

    /* A line's two terminators take the place of its separator and its end, which it may lack. */
    size_t terminators = MIN(text.size, (size_t)PROPERTIES_COUNT_MAX) + 1;
    struct scanner scanner = {text, 1, arena_allocate(arena, text.size + terminators), NULL};
    for (; scanner.rest.size > 0; skip_rest_of_line(&scanner)) {
        skip_blanks(&scanner);
        int first = peek(&scanner);
        if (first == END || first == '#' || first == '!') continue;
        if (properties->count == PROPERTIES_COUNT_MAX)
            return fail(properties, scanner.line, "the file has too many settings");

        struct property property = take_property(&scanner);
        if (scanner.problem != NULL) return fail(properties, scanner.line, scanner.problem);
        *ARENA_PUSH(arena, *properties) = property;
    }
    return true;
}

const struct property *properties_find(const struct properties *properties, const char *key) {
    for (size_t i = properties->count; i-- > 0;)
        if (strcmp(properties->items[i].key, key) == 0) return &properties->items[i];
    return NULL;
}
