/* postmark.h: keeps a late WriteTxnMarkers from ending the wrong transaction.
 *
 * A coordinator that hears nothing sends its markers again, and the first request may still be on
 * its way. In the old flow nothing in a marker tells one transaction from the next, so the
 * request's client id says when it was sent:
 *
 *     klamm-markers-BROKER-OFFSET-NUMBER      how far the sender had read the metadata; a count
 *
 * A second attempt went either to this broker, and then has a later postmark, or to another leader,
 * and then this broker has regained the partition since OFFSET. Either way the first is dropped.
 * Kafka ignores the client id, and requests without a postmark are always served. */
#pragma once

#include "base/map.h"
#include "metadata/image.h"

/* `struct postmarks postmarks = {.latest.env = env}` is a new one. */
struct postmarks {
    int64_t metadata_end, sent_count;
    int64_t led_since; /* The end of the metadata when this broker last gained a partition. */
    struct map latest; /* By the sender's id. */
    char text[80];
};

/* Before the image's change takes effect. */
void postmarks_on_metadata(struct postmarks *postmarks, int64_t end_offset);
/* After the image was replaced. Its end follows. */
void postmarks_on_snapshot(struct postmarks *postmarks);
void postmarks_on_led(struct postmarks *postmarks);
void postmarks_free(struct postmarks *postmarks);

/* The client id for the next request. It lasts until the next call. */
const char *postmarks_next(struct postmarks *postmarks, int32_t broker_id);
/* Takes note of a request, and tells whether it may have been overtaken. */
bool postmarks_is_late(struct postmarks *postmarks, const struct image *image,
                       struct bytes client_id);
