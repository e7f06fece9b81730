#include "sim/cluster_view.h"

#include "metadata/image.h"
#include "sim/run.h"

const struct image *member_image(const struct member *member) {
    return member->node != NULL ? node_image(member->node) : NULL;
}

static host_set host_set_of(const struct int32_array *ids) {
    host_set hosts = 0;
    FOR_EACH (id, *ids)
        if (*id >= 1 && *id <= NODES_MAX) hosts |= host_bit(*id);
    return hosts;
}

bool cluster_view_partition(const struct run *run, const struct model_partition *partition,
                            struct partition_view *view) {
    *view = (struct partition_view){.partition_epoch = -1};
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct image *image = member_image(&run->members[id]);
        const struct image_topic *topic =
            image != NULL ? image_topic_by_name(image, bytes_of_string(partition->topic)) : NULL;
        const struct image_partition *seen =
            topic != NULL ? image_partition(topic, partition->index) : NULL;
        if (seen == NULL || seen->partition_epoch <= view->partition_epoch) continue;
        *view = (struct partition_view){.topic_id = topic->id,
                                        .leader = MAX(seen->leader, 0),
                                        .leader_epoch = seen->leader_epoch,
                                        .partition_epoch = seen->partition_epoch,
                                        .replicas = host_set_of(&seen->replicas),
                                        .isr = host_set_of(&seen->isr)};
    }
    return view->partition_epoch >= 0;
}

bool cluster_is_ready(const struct run *run) {
    for (int32_t id = 1; id <= run->node_count; id++)
        if (run->members[id].state != MEMBER_READY) return false;
    return true;
}

const char *member_state_name(const struct member *member) {
    if (member->state == MEMBER_DOWN) return "down";
    if (member->state == MEMBER_STARTING) return "starting";
    return member->state == MEMBER_READY ? "ready" : "stopping";
}

struct name host_set_format(host_set nodes) {
    struct name list = {""};
    for (int32_t id = 1; id <= NODES_MAX; id++) {
        size_t size = strlen(list.text);
        if (nodes & host_bit(id))
            snprintf(list.text + size, sizeof list.text - size, "%s%d", size > 0 ? "," : "", id);
    }
    return list;
}
