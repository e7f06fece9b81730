/* embedded.h: the subscriptions and assignments that consumers put inside the classic protocol's
 * opaque fields. They name topics, so the image translates; a topic that it lacks is left out. */
#pragma once

#include "coordinator/group/partition_set.h"
#include "metadata/image.h"

#define PROTOCOL_TYPE_CONSUMER "consumer"

struct embedded_subscription {
    struct bytes_array topics;
    struct bytes rack_id;
    struct partition_set owned;
};

/* Each parser is false if the bytes are malformed. Results are views into them, or in the arena. */

/* Reads no further than the topics, which every version starts with. */
bool embedded_parse_topics(struct bytes encoded, struct arena *arena, struct bytes_array *topics);
bool embedded_parse_subscription(struct bytes encoded, const struct image *image,
                                 struct arena *arena, struct embedded_subscription *subscription);
/* No bytes are an empty assignment. One with user data is refused: only its assignor knows it. */
bool embedded_parse_assignment(struct bytes encoded, const struct image *image, struct arena *arena,
                               struct partition_set *assigned);

struct bytes embedded_format_subscription(const struct bytes_array *topics, struct arena *arena);
/* In the version of `subscription`, which the member that sent it is sure to read. */
struct bytes embedded_format_assignment(const struct partition_set *assigned,
                                        struct bytes subscription, const struct image *image,
                                        struct arena *arena);
