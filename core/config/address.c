#include "config/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "config/text.h"

bool address_parse(struct bytes text, struct address *address) {
    static const uint8_t mapped_prefix[12] = {[10] = 0xff, 0xff};
    struct address_text copy = {0};
    if (text.size == 0 || text.size >= sizeof copy.text || memchr(text.data, 0, text.size) != NULL)
        return false;
    memcpy(copy.text, text.data, text.size);
    *address = (struct address){.size = 4};
    if (inet_pton(AF_INET, copy.text, address->data) == 1) return true;
    if (inet_pton(AF_INET6, copy.text, address->data) != 1) return false;
    if (memcmp(address->data, mapped_prefix, sizeof mapped_prefix) == 0)
        memcpy(address->data, address->data + sizeof mapped_prefix, 4);
    else
        address->size = 16;
    return true;
}

struct address_text address_print_short(struct bytes address) {
    struct address_text out;
    inet_ntop(address.size == 4 ? AF_INET : AF_INET6, address.data, out.text, sizeof out.text);
    return out;
}

struct address_text address_print_long(struct bytes address) {
    if (address.size == 4) return address_print_short(address);
    struct address_text out;
    const uint8_t *at = address.data;
    snprintf(out.text, sizeof out.text, "%x:%x:%x:%x:%x:%x:%x:%x", load_u16(at), load_u16(at + 2),
             load_u16(at + 4), load_u16(at + 6), load_u16(at + 8), load_u16(at + 10),
             load_u16(at + 12), load_u16(at + 14));
    return out;
}

bool address_parse_count(struct bytes item, struct address *address, int64_t *count) {
    size_t after_colon = item.size;
    while (after_colon > 0 && item.data[after_colon - 1] != ':') after_colon--;
    if (after_colon == 0) return false;
    struct bytes host = text_trim(bytes_make(item.data, after_colon - 1));
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = bytes_make(host.data + 1, host.size - 2);
    return address_parse(host, address) &&
           bytes_parse_int64(text_trim(bytes_skip(item, after_colon)), count) && *count >= 0 &&
           *count <= INT32_MAX;
}
