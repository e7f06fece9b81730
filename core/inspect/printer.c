#include "inspect/printer.h"

#include "base/utf8.h"

static void put(struct printer *printer, const char *text) {
    write_bytes(&printer->line, bytes_of_string(text));
}

static void put_name(struct printer *printer, const char *name) {
    if (printer->needs_separator) put(printer, printer->is_json ? "," : " ");
    printer->needs_separator = true;
    if (name != NULL) write_text(&printer->line, printer->is_json ? "\"%s\":" : "%s=", name);
}

void print_begin(struct printer *printer, const char *type) {
    write_text(&printer->line, printer->is_json ? "{\"type\":\"%s\"" : "%s", type);
    printer->needs_separator = true;
}

void print_end(struct printer *printer) {
    put(printer, printer->is_json ? "}\n" : "\n");
    if (!printer->has_failed && !printer->emit(printer->context, writer_bytes(&printer->line)))
        printer->has_failed = true;
    printer->line.size = 0;
}

void print_number(struct printer *printer, const char *name, int64_t value) {
    put_name(printer, name);
    write_text(&printer->line, "%" PRId64, value);
}

void print_flag(struct printer *printer, const char *name, bool value) {
    put_name(printer, name);
    put(printer, value ? "true" : "false");
}

void print_open(struct printer *printer, const char *name, char bracket) {
    put_name(printer, name);
    write_int8(&printer->line, (int8_t)bracket);
    printer->needs_separator = false;
}

void print_close(struct printer *printer, char bracket) {
    write_int8(&printer->line, (int8_t)bracket);
    printer->needs_separator = true;
}

/* False, with part of it written, if the text is not UTF-8. */
static bool put_quoted(struct printer *printer, struct bytes text) {
    put(printer, "\"");
    while (text.size > 0) {
        uint32_t code;
        size_t size = utf8_read(text, &code);
        if (size == 0) return false;
        if (code == '"' || code == '\\') put(printer, "\\");
        if (code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029)
            write_text(&printer->line, "\\u%04" PRIx32, code);
        else
            write_bytes(&printer->line, bytes_make(text.data, size));
        text = bytes_skip(text, size);
    }
    put(printer, "\"");
    return true;
}

static void put_hex(struct printer *printer, struct bytes value) {
    static const char digits[] = "0123456789abcdef";
    put(printer, printer->is_json ? "{\"hex\":\"" : "0x");
    for (size_t i = 0; i < value.size; i++) {
        write_int8(&printer->line, (int8_t)digits[value.data[i] >> 4]);
        write_int8(&printer->line, (int8_t)digits[value.data[i] & 0xf]);
    }
    if (printer->is_json) put(printer, "\"}");
}

void print_bytes(struct printer *printer, const char *name, struct bytes value) {
    put_name(printer, name);
    size_t start = printer->line.size;
    if (value.data == NULL) {
        put(printer, "null");
    } else if (!put_quoted(printer, value)) {
        printer->line.size = start;
        put_hex(printer, value);
    }
}

/* Recursion follows the schema, never the input. */

static void print_value(struct printer *printer, const char *name, const struct field *field,
                        const void *value) {
    switch (field->type) {
    case FIELD_BOOL: print_flag(printer, name, *(const bool *)value); break;
    case FIELD_INT8: print_number(printer, name, *(const int8_t *)value); break;
    case FIELD_INT16: /* Only ports are unsigned. */
        print_number(printer, name,
                     strcmp(field->name, "port") == 0 ? *(const uint16_t *)value
                                                      : *(const int16_t *)value);
        break;
    case FIELD_INT32: print_number(printer, name, *(const int32_t *)value); break;
    case FIELD_INT64: print_number(printer, name, *(const int64_t *)value); break;
    case FIELD_UUID:
        print_string(printer, name, uuid_format(*(const struct uuid *)value).text);
        break;
    case FIELD_STRING:
    case FIELD_BYTES:
    case FIELD_RECORDS: print_bytes(printer, name, *(const struct bytes *)value); break;
    case FIELD_STRUCT: print_fields(printer, name, field->schema, value); break;
    }
}

static void print_array(struct printer *printer, const struct field *field, const void *value) {
    struct int8_array array; /* All arrays have one shape. */
    memcpy(&array, value, sizeof array);
    if (array.is_null && array.count == 0) {
        print_string(printer, field->name, NULL);
        return;
    }
    print_open(printer, field->name, '[');
    for (size_t i = 0; i < array.count; i++)
        print_value(printer, NULL, field, array.items + i * field_value_size(field));
    print_close(printer, ']');
}

void print_fields(struct printer *printer, const char *name, const struct schema *schema,
                  const void *message) {
    print_open(printer, name, '{');
    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++) {
        const void *value = (const uint8_t *)message + field->offset;
        if (field->is_array)
            print_array(printer, field, value);
        else
            print_value(printer, field->name, field, value);
    }
    print_close(printer, '}');
}
