/* subnet.h: the host of an ACL may be a range of addresses, like 10.0.0.0/8 or 2001:db8::/32. */
#pragma once

#include "base/bytes.h"

struct subnet {
    uint8_t address[16];
    bool is_ipv6;
    size_t prefix_bits;
};

static inline bool subnet_is_meant(struct bytes host) {
    return host.size > 0 && memchr(host.data, '/', host.size) != NULL;
}

bool subnet_parse(struct bytes text, struct subnet *subnet);
/* False if `range` is no range, or is of the other family than `address`. */
bool subnet_covers(struct bytes range, const char *address);
