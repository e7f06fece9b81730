#include "base/log_entry.h"

#include <stdio.h>

#include "base/utf8.h"

enum { ESCAPE_SIZE = 16, PUNCTUATION_SIZE = 8 };

static bool entry_is_json(const struct log_entry *entry) {
    return entry->env->io->log_format == LOG_JSON;
}

static void entry_put(struct log_entry *entry, const char *text) {
    size_t size = strlen(text);
    assert(entry->size + size < sizeof entry->text);
    memcpy(entry->text + entry->size, text, size + 1);
    entry->size += size;
}

/* Takes one character off `text`, and gives it as the log shows it. */
static void escape_next(struct bytes *text, bool is_json, bool is_quoted, char *out) {
    uint32_t code;
    size_t size = utf8_read(*text, &code);
    if (size == 0) {
        /* JSON cannot hold a stray byte, so there the escape itself is the text. */
        snprintf(out, ESCAPE_SIZE, "%s\\x%02x", is_json ? "\\" : "", text->data[0]);
    } else if (code == '\n') {
        snprintf(out, ESCAPE_SIZE, "\\n");
    } else if (utf8_is_control(code)) {
        snprintf(out, ESCAPE_SIZE, "\\u%04" PRIx32, code);
    } else {
        if (is_quoted && (code == '"' || code == '\\')) *out++ = '\\';
        memcpy(out, text->data, size);
        out[size] = '\0';
    }
    *text = bytes_skip(*text, MAX(size, 1));
}

static void entry_put_escaped(struct log_entry *entry, struct bytes text, bool is_quoted,
                              size_t size_max) {
    if (is_quoted) entry_put(entry, "\"");
    for (size_t end = entry->size + size_max; text.size > 0;) {
        char escaped[ESCAPE_SIZE];
        escape_next(&text, entry_is_json(entry), is_quoted, escaped);
        if (entry->size + strlen(escaped) > end) break;
        entry_put(entry, escaped);
    }
    if (is_quoted) entry_put(entry, "\"");
}

void log_entry_begin(struct log_entry *entry, struct env *env, const char *message) {
    entry->env = env;
    entry->size = 0;
    entry_put(entry, entry_is_json(entry) ? "\"message\":" : "");
    entry_put_escaped(entry, bytes_of_string(message), entry_is_json(entry), LOG_LINE_MAX - 1);
}

/* False if the field might not fit. */
static bool entry_put_name(struct log_entry *entry, const char *name) {
    if (entry->size + strlen(name) + PUNCTUATION_SIZE + LOG_FIELD_SIZE_MAX > sizeof entry->text)
        return false;
    entry_put(entry, entry_is_json(entry) ? ",\"" : " ");
    entry_put(entry, name);
    entry_put(entry, entry_is_json(entry) ? "\":" : "=");
    return true;
}

void log_entry_text(struct log_entry *entry, const char *name, struct bytes value) {
    if (entry_put_name(entry, name)) entry_put_escaped(entry, value, true, LOG_FIELD_SIZE_MAX);
}

void log_entry_number(struct log_entry *entry, const char *name, int64_t value) {
    char digits[sizeof "-9223372036854775808"];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    if (entry_put_name(entry, name)) entry_put(entry, digits);
}

void log_entry_end(struct log_entry *entry, enum log_level level) {
    struct env *env = entry->env;
    env->meters.warnings += level == LOG_WARN;
    env->meters.errors += level == LOG_ERROR;
    env->io->log(env->io, level, entry->text);
}
