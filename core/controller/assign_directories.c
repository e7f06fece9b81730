/* assign_directories.c: a broker says in which directories its replicas are (KIP-858). One that it
 * puts in a failed directory, or in DIRECTORY_LOST, stops leading and leaves the ISR in the same
 * record. */
#include "controller/state.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "protocol/messages/assign_replicas_to_dirs.h"

struct assigning {
    struct controller *controller;
    int32_t broker_id;
    struct uuid directory;
    struct map seen; /* The partitions that the request has named so far. */
};

static struct uuid_array directories_after(const struct assigning *assigning,
                                           const struct image_partition *partition,
                                           struct arena *arena) {
    struct uuid_array directories = {0};
    FOR_EACH (id, partition->replicas)
        *ARENA_PUSH(arena, directories) = *id == assigning->broker_id
                                              ? assigning->directory
                                              : image_replica_directory(partition, *id);
    return directories;
}

static void assign_write(const struct assigning *assigning, const struct image_topic *topic,
                         int32_t index) {
    struct controller *controller = assigning->controller;
    struct arena arena = {.env = controller->env};
    struct image_partition next = *image_partition(topic, index);
    next.directories = directories_after(assigning, &next, &arena);

    struct election_rules rules = election_rules_make(controller->image, topic, controller->config);
    bool is_lost = uuid_equal(assigning->directory, DIRECTORY_LOST);
    if (is_lost) {
        PROBE(controller->env, "replica-assigned-to-lost");
        rules.unclean_broker = assigning->broker_id;
    }
    const struct election election = election_hold(&rules, &next, &next.isr, &arena);
    struct partition_change_record record;
    if (election_record(&election, topic, index, &record))
        election_log(controller->env, &election, topic, index,
                     is_lost ? "a broker has no usable copy of it"
                             : "a broker has put it in another directory");
    record.directories = election.directories;
    journal_write(controller, &partition_change_record_schema, &record);
    journal_flush_if_full(controller);
    arena_free(&arena);
}

static enum kafka_error assign(struct assigning *assigning, struct uuid topic_id, int32_t index) {
    struct controller *controller = assigning->controller;
    const struct image_topic *topic = image_topic_by_id(controller->image, topic_id);
    if (topic == NULL) return KAFKA_UNKNOWN_TOPIC_ID;
    if (image_partition(topic, index) == NULL) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    journal_flush_if_repeated(controller, &assigning->seen, topic_id, index);

    const struct image_partition *partition = image_partition(topic, index);
    if (!ids_contain(&partition->replicas, assigning->broker_id))
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (!uuid_equal(image_replica_directory(partition, assigning->broker_id), assigning->directory))
        assign_write(assigning, topic, index);
    return KAFKA_NONE;
}

static void assign_topic(struct assigning *assigning, struct arena *arena,
                         const struct assign_replicas_to_dirs_request_topic *asked,
                         struct assign_replicas_to_dirs_response_topic *results) {
    results->topic_id = asked->topic_id;
    FOR_EACH (partition, asked->partitions) {
        enum kafka_error error = assign(assigning, asked->topic_id, partition->partition_index);
        *ARENA_PUSH(arena, results->partitions) =
            (struct assign_replicas_to_dirs_response_partition){partition->partition_index,
                                                                (int16_t)error};
    }
}

static struct assign_replicas_to_dirs_response *respond(struct request *request,
                                                        enum kafka_error error) {
    struct assign_replicas_to_dirs_response *response =
        ARENA_NEW(&request->arena, struct assign_replicas_to_dirs_response);
    response->error_code = (int16_t)error;
    return response;
}

static const void *fail(struct request *request, enum kafka_error error) {
    return respond(request, error);
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct assign_replicas_to_dirs_request *body = call->request->body;
    if (broker_at_epoch(controller, body->broker_id, body->broker_epoch) == NULL)
        return fail(call->request, KAFKA_STALE_BROKER_EPOCH);

    struct arena *arena = &call->request->arena;
    struct assigning assigning = {controller, body->broker_id, .seen.env = controller->env};
    struct assign_replicas_to_dirs_response *response = respond(call->request, KAFKA_NONE);
    FOR_EACH (directory, body->directories) {
        struct assign_replicas_to_dirs_response_directory *results =
            ARENA_PUSH(arena, response->directories);
        results->id = assigning.directory = directory->id;
        FOR_EACH (topic, directory->topics)
            assign_topic(&assigning, arena, topic, ARENA_PUSH(arena, results->topics));
    }
    map_free(&assigning.seen);
    return response;
}

void controller_handle_assign_replicas_to_dirs(struct controller *controller,
                                               struct request *request) {
    static const struct handler handler = {decide, fail};
    controller_submit(controller, request, &handler, 0);
}
