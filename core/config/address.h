/* address.h: IP addresses as settings and quotas write them. A host name is not one: a limit that
 * followed the DNS would change without anyone having changed it. */
#pragma once

#include "base/bytes.h"

struct address {
    uint8_t data[16];
    uint8_t size; /* 4 or 16. An IPv4 address inside an IPv6 one is 4, as in struct io_peer. */
};

struct address_text {
    char text[46];
};

static inline struct bytes address_bytes(const struct address *address) {
    return bytes_make(address->data, address->size);
}

bool address_parse(struct bytes text, struct address *address);

/* An address of 4 or 16 bytes as Java prints it: IPv6 has all eight groups. */
struct address_text address_print_long(struct bytes address);
/* The same as everyone else prints it (RFC 5952). */
struct address_text address_print_short(struct bytes address);

/* One ADDRESS:COUNT of max.connections.per.ip.overrides. */
bool address_parse_count(struct bytes item, struct address *address, int64_t *count);
