/* keys.h: what to say about a key that has no row in the table. Private to config/ and its tests.
 */
#pragma once

#include "base/bytes.h"

enum key_verdict {
    KEY_UNKNOWN, /* Kafka has no such setting either. */
    KEY_IGNORED, /* It tunes something that klamm does in its own way, or does not have. */
    KEY_REFUSED, /* It asks for a protection that klamm cannot give. */
};

/* Unless the key is unknown, `reason` is a clause that starts with "klamm". */
enum key_verdict key_judge(struct bytes key, const char **reason);
/* For an ignored key: whether Kafka lets it change while a node runs. */
bool key_is_dynamic(struct bytes key);

/* The broker setting, or the topic setting, that was probably meant. Null if none is close. */
struct bytes key_nearest(struct bytes key);
struct bytes key_nearest_for_topic(struct bytes key);
/* The security setting from which an unknown key differs by a slip or two, or the null view. */
struct bytes key_misspelt_protection(struct bytes key);
