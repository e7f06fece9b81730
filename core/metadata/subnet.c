#include "metadata/subnet.h"

#include <arpa/inet.h>

#include "config/text.h"

/* Kafka reads 010 as ten, where inet_pton refuses it. A denial must not be lost to that. */
static bool parse_ipv4(struct bytes text, uint8_t address[4]) {
    for (size_t i = 0; i < 4; i++) {
        struct bytes part = {0};
        int64_t number;
        if (!text_split(&text, '.', &part) || !bytes_parse_int64(part, &number) || part.size > 3 ||
            part.data[0] < '0' || number > UINT8_MAX)
            return false;
        address[i] = (uint8_t)number;
    }
    return text.data == NULL;
}

static bool parse_ipv6(struct bytes text, uint8_t address[16]) {
    char terminated[INET6_ADDRSTRLEN] = "";
    if (text.size == 0 || text.size >= sizeof terminated) return false;
    memcpy(terminated, text.data, text.size);
    return strlen(terminated) == text.size && inet_pton(AF_INET6, terminated, address) == 1;
}

static bool parse_address(struct bytes text, struct subnet *subnet) {
    *subnet = (struct subnet){.is_ipv6 = text.size > 0 && memchr(text.data, ':', text.size)};
    return subnet->is_ipv6 ? parse_ipv6(text, subnet->address) : parse_ipv4(text, subnet->address);
}

bool subnet_parse(struct bytes text, struct subnet *subnet) {
    struct bytes address = {0};
    int64_t bits;
    if (!subnet_is_meant(text)) return false;
    text_split(&text, '/', &address);
    if (!parse_address(address, subnet) || !bytes_parse_int64(text, &bits) || bits < 0 ||
        bits > (subnet->is_ipv6 ? 128 : 32))
        return false;
    subnet->prefix_bits = (size_t)bits;
    return true;
}

bool subnet_covers(struct bytes range, const char *address) {
    struct subnet subnet, host;
    if (!subnet_parse(range, &subnet) || !parse_address(bytes_of_string(address), &host) ||
        host.is_ipv6 != subnet.is_ipv6)
        return false;
    size_t whole = subnet.prefix_bits / 8, rest = subnet.prefix_bits % 8;
    return memcmp(subnet.address, host.address, whole) == 0 &&
           (rest == 0 || (subnet.address[whole] ^ host.address[whole]) >> (8 - rest) == 0);
}
