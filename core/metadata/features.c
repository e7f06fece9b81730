#include "metadata/features.h"

const struct feature features_supported[FEATURE_COUNT] = {
    {FEATURE_METADATA_VERSION, 29, 29}, /* Kafka 4.2. */
    {FEATURE_ELR_VERSION, 0, 1},
    {FEATURE_GROUP_VERSION, 0, 1},       /* KIP-848. */
    {FEATURE_TRANSACTION_VERSION, 0, 2}, /* KIP-890. */
};

const struct feature *feature_find(struct bytes name) {
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        if (bytes_equal_string(name, features_supported[i].name)) return &features_supported[i];
    return NULL;
}
