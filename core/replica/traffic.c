#include "replica/traffic.h"

struct traffic *traffic_ref(struct map *topics, const char *topic) {
    struct bytes name = bytes_of_string(topic);
    struct traffic *traffic = map_get(topics, name);
    if (traffic == NULL) {
        traffic = memory_zeroed(topics->env, sizeof *traffic + name.size + 1);
        memcpy(traffic->topic, topic, name.size);
        map_put(topics, name, traffic);
    }
    traffic->references++;
    return traffic;
}

void traffic_unref(struct map *topics, struct traffic **reference) {
    struct traffic *traffic = *reference;
    *reference = NULL;
    if (traffic == NULL || --traffic->references > 0) return;
    map_remove(topics, bytes_of_string(traffic->topic));
    memory_free(topics->env, traffic);
}
