#include "sim/json.h"

void json_print_string(FILE *out, struct bytes text) {
    fputc('"', out);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t character = text.data[i];
        if (character == '"' || character == '\\') fputc('\\', out);
        if (character < ' ' || character == '<') {
            fprintf(out, "\\u%04x", character);
        } else {
            fputc(character, out);
        }
    }
    fputc('"', out);
}

void json_print_member(FILE *out, const char *key, const char *text) {
    fprintf(out, ",\"%s\":", key);
    json_print_string(out, bytes_of_string(text));
}
