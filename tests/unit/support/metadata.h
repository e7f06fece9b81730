/* metadata.h: builds images record by record, for tests. */
#pragma once

#include "tests/unit/support/fixture.h"

#include "metadata/image.h"
#include "metadata/record.h"

/* "312" is brokers 3, 1 and 2. */
struct int32_array test_ids(struct arena *arena, const char *digits);
/* The reverse, in a buffer that the next call but three reuses. */
const char *test_digits(const struct int32_array *ids);

/* Never zero, and never a reserved id. */
struct uuid test_uuid(int32_t number);

/* Encodes the record and replays it. */
enum status test_replay(struct image *image, const struct schema *schema, const void *record);
/* These fail the test if the image refuses. The broker's epoch is 10 times its id, and a NULL
 * topic stands for the cluster. */
void test_add_broker(struct image *image, int32_t id, const char *rack, bool fenced);
void test_add_setting(struct image *image, const char *topic, const char *name, const char *value);

/* Appends the image's snapshot records, each after its size. */
void test_dump(const struct image *image, struct writer *writer);
