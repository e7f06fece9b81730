#include "coordinator/txn/postmark.h"

#include "config/text.h"

#include <stdio.h>

#define PREFIX "klamm-markers-"

/* Both rise, and a broker that has restarted starts from a higher offset. */
struct postmark {
    int64_t offset, number;
};

void postmarks_on_metadata(struct postmarks *postmarks, int64_t end_offset) {
    postmarks->metadata_end = end_offset;
    postmarks->led_since = MIN(postmarks->led_since, end_offset);
}

/* Leadership may have left and come back within it. */
void postmarks_on_snapshot(struct postmarks *postmarks) {
    postmarks->led_since = INT64_MAX;
}

void postmarks_on_led(struct postmarks *postmarks) {
    postmarks->led_since = MAX(postmarks->led_since, postmarks->metadata_end);
}

void postmarks_free(struct postmarks *postmarks) {
    MAP_FOR_EACH (struct postmark, latest, &postmarks->latest)
        memory_free(postmarks->latest.env, latest);
    map_free(&postmarks->latest);
}

const char *postmarks_next(struct postmarks *postmarks, int32_t broker_id) {
    snprintf(postmarks->text, sizeof postmarks->text, PREFIX "%" PRId32 "-%" PRId64 "-%" PRId64,
             broker_id, postmarks->metadata_end, ++postmarks->sent_count);
    return postmarks->text;
}

static bool take_number(struct bytes *rest, int64_t *number) {
    struct bytes digits;
    return text_split(rest, '-', &digits) && bytes_parse_int64(digits, number);
}

static bool postmark_parse(struct bytes text, int32_t *sender, struct postmark *postmark) {
    if (!text_starts_with(text, PREFIX)) return false;
    struct bytes rest = bytes_skip(text, sizeof PREFIX - 1);
    int64_t id;
    if (!take_number(&rest, &id) || id > INT32_MAX) return false;
    *sender = (int32_t)id;
    return take_number(&rest, &postmark->offset) && take_number(&rest, &postmark->number);
}

bool postmarks_is_late(struct postmarks *postmarks, const struct image *image,
                       struct bytes client_id) {
    int32_t sender;
    struct postmark postmark;
    if (!postmark_parse(client_id, &sender, &postmark)) return false;
    if (image_broker(image, sender) == NULL) return true; /* This bounds the map. */

    struct postmark *latest = map_get(&postmarks->latest, BYTES_OF(sender));
    if (latest == NULL) {
        latest = MEMORY_NEW(postmarks->latest.env, struct postmark);
        map_put(&postmarks->latest, BYTES_OF(sender), latest);
    }
    if (postmark.offset < latest->offset ||
        (postmark.offset == latest->offset && postmark.number <= latest->number))
        return true;
    *latest = postmark;
    return postmark.offset < postmarks->led_since;
}
