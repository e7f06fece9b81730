#include "security/jaas.h"

#include "config/text.h"

enum token_kind { TOKEN_END, TOKEN_BAD, TOKEN_WORD, TOKEN_QUOTED, TOKEN_EQUALS, TOKEN_SEMICOLON };

struct token {
    enum token_kind kind;
    struct bytes text;
};

static struct bytes skip_past(struct bytes rest, const char *end) {
    while (rest.size > 0 && !text_starts_with(rest, end)) rest = bytes_skip(rest, 1);
    return bytes_skip(rest, MIN(rest.size, strlen(end)));
}

static struct bytes skip_blanks(struct bytes rest) {
    for (;;) {
        if (rest.size > 0 && rest.data[0] <= ' ')
            rest = bytes_skip(rest, 1);
        else if (text_starts_with(rest, "//"))
            rest = skip_past(rest, "\n");
        else if (text_starts_with(rest, "/*"))
            rest = skip_past(bytes_skip(rest, 2), "*/");
        else
            return rest;
    }
}

static bool is_octal(struct bytes text, size_t at) {
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '7';
}

/* Reads what follows a backslash, as Java does. */
static uint8_t read_escape(struct bytes text, size_t *at) {
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    if (!is_octal(text, *at)) {
        uint8_t character = text.data[(*at)++];
        const char *letter = memchr(letters, character, sizeof letters - 1);
        return letter != NULL ? (uint8_t)meanings[letter - letters] : character;
    }
    unsigned value = 0;
    for (int digits = text.data[*at] <= '3' ? 3 : 2; digits > 0 && is_octal(text, *at); digits--)
        value = value * 8 + (unsigned)(text.data[(*at)++] - '0');
    return (uint8_t)value;
}

static struct token read_quoted(struct bytes *rest, struct arena *arena) {
    size_t end = 1;
    while (end < rest->size && rest->data[end] != rest->data[0])
        end += rest->data[end] == '\\' ? 2 : 1;
    if (end >= rest->size) return (struct token){TOKEN_BAD};

    struct bytes inside = bytes_make(rest->data + 1, end - 1);
    uint8_t *text = arena_allocate(arena, inside.size + 1);
    size_t size = 0;
    for (size_t at = 0; at < inside.size;) {
        uint8_t character = inside.data[at++];
        text[size++] = character == '\\' ? read_escape(inside, &at) : character;
    }
    *rest = bytes_skip(*rest, end + 1);
    return (struct token){TOKEN_QUOTED, bytes_make(text, size)};
}

static struct token token_next(struct bytes *rest, struct arena *arena) {
    *rest = skip_blanks(*rest);
    if (rest->size == 0) return (struct token){TOKEN_END};
    uint8_t first = rest->data[0];
    if (first == '"' || first == '\'') return read_quoted(rest, arena);
    if (first == '=' || first == ';') {
        *rest = bytes_skip(*rest, 1);
        return (struct token){first == '=' ? TOKEN_EQUALS : TOKEN_SEMICOLON};
    }
    size_t size = 0;
    while (size < rest->size && rest->data[size] > ' ' && strchr("=;\"'", rest->data[size]) == NULL)
        size++;
    struct token word = {TOKEN_WORD, arena_copy(arena, bytes_make(rest->data, size))};
    *rest = bytes_skip(*rest, size);
    return word;
}

static bool token_is_text(struct token token) {
    return token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED;
}

static bool token_is_flag(struct token token) {
    static const char *const flags[] = {"required", "requisite", "sufficient", "optional"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (text_equal_any_case(token.text, bytes_of_string(flags[i]))) return true;
    return false;
}

const char *jaas_parse(struct bytes text, struct arena *arena, struct jaas *jaas) {
    struct token module = token_next(&text, arena);
    *jaas = (struct jaas){module.text};
    if (module.kind != TOKEN_WORD) return "it must begin with the name of a login module";
    if (!token_is_flag(token_next(&text, arena)))
        return "the login module must be followed by a flag, such as `required`";
    for (struct token name; (name = token_next(&text, arena)).kind != TOKEN_SEMICOLON;) {
        if (name.kind == TOKEN_END) return "it must end with a semicolon";
        bool is_named = token_is_text(name) && token_next(&text, arena).kind == TOKEN_EQUALS;
        struct token value = token_next(&text, arena);
        if (!is_named || !token_is_text(value)) return "each option must be name=\"value\"";
        if (jaas->options.count == JAAS_OPTIONS_MAX) return "it has too many options";
        *ARENA_PUSH(arena, jaas->options) = (struct jaas_option){name.text, value.text};
    }
    return token_next(&text, arena).kind == TOKEN_END ? NULL : "it must hold only one login module";
}
