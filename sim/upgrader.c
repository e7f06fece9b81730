#include "sim/upgrader.h"

#include "config/cordon.h"
#include "metadata/image.h"
#include "metadata/record.h"
#include "protocol/messages/api_versions.h"
#include "protocol/messages/describe_log_dirs.h"
#include "protocol/messages/incremental_alter_configs.h"
#include "protocol/messages/update_features.h"
#include "sim/client.h"

enum { UPGRADE = 1, SAFE_DOWNGRADE = 2, UNSAFE_DOWNGRADE = 3, DOWNGRADE_CHANCE = 35 * PERCENT };

struct upgrader {
    struct client client;
    bool has_finished;
};

/* The promises of the other clients need the ELR, which the oldest level lacks. */
struct feature_levels upgrader_first_levels(const struct run *run) {
    struct feature_levels levels = feature_levels_default(METADATA_DEFAULT);
    struct rng rng = world_rng(run->world, "first-levels");
    if (scenario_count_clients(run->scenario, CLIENT_UPGRADER, 0) > 0)
        levels.of[0] = (int16_t)rng_between(&rng, METADATA_ELR, METADATA_NEWEST - 1);
    return levels;
}

/* The facts are stated anew here, so that a mistake in the core's tables does not go unseen. */
static int format_of(int level) {
    return (level >= 23) + (level >= 30) + (level >= 32) + (level >= 33);
}

void upgrader_check_record(struct run *run, const struct image *image, struct bytes record) {
    int level = image->metadata_level, before = run->invariants.metadata_level;
    run->invariants.metadata_level = image->metadata_level;
    if (format_of(level) < format_of(before))
        verdict_fail(run->verdict, "metadata-version", "metadata.version fell from %d to %d",
                     before, level);
    struct reader reader = reader_make(record);
    read_uvarint(&reader);
    uint32_t type = read_uvarint(&reader), version = read_uvarint(&reader);
    if (level < 30 && ((type == REGISTER_BROKER_RECORD_TYPE_ID && version > 3) ||
                       (type == BROKER_REGISTRATION_CHANGE_RECORD_TYPE_ID && version > 2)))
        verdict_fail(run->verdict, "metadata-version",
                     "a record of type %" PRIu32 " has version %" PRIu32 " at metadata.version %d",
                     type, version, level);
}

/* As the broker knows it, or 0. */
static int level_ask(struct task *task, struct client *client, int32_t broker,
                     struct arena *arena) {
    const struct api_versions_request request = {bytes_of_string("upgrader"), bytes_of_string("1")};
    const struct api_versions_response *response =
        wire_call(task, client, broker, &api_versions_api, 4, &request, arena);
    if (response == NULL) return 0;
    FOR_EACH (feature, response->finalized_features)
        if (bytes_equal_string(feature->name, FEATURE_METADATA_VERSION))
            return feature->max_version_level;
    return 0;
}

static bool level_set(struct task *task, struct client *client, int level, int type,
                      struct arena *arena) {
    struct update_features_request_update update = {bytes_of_string(FEATURE_METADATA_VERSION),
                                                    (int16_t)level, .upgrade_type = (int8_t)type};
    const struct update_features_request request = {(int32_t)client->timeout_ms / 2, {&update, 1}};
    int32_t broker = client_pick_broker(client);
    const struct update_features_response *response =
        wire_call(task, client, broker, &update_features_api, client_pick_version(client, 1, 2),
                  &request, arena);
    if (response == NULL) return false;
    CLIENT_TRACE(client, "metadata.version %d: %s", level, kafka_error_name(response->error_code));
    if (response->error_code != KAFKA_INVALID_UPDATE_VERSION)
        client_check_error(client, &update_features_api, response->error_code);
    return response->error_code == KAFKA_NONE;
}

/* It leaves a broker with one directory alone, since topics may need a replica there. */
static void cordon_toggle(struct task *task, struct client *client, int32_t broker,
                          struct arena *arena) {
    const struct describe_log_dirs_response *dirs =
        wire_call(task, client, broker, &describe_log_dirs_api, 5,
                  &(struct describe_log_dirs_request){0}, arena);
    if (dirs == NULL || dirs->results.count < 2) return;
    const struct describe_log_dirs_response_result *last = &ARRAY_LAST(dirs->results);
    struct incremental_alter_configs_request_config change = {
        bytes_of_string(CORDONED_LOG_DIRS),
        .value = last->is_cordoned ? bytes_of_string("") : last->log_dir};
    struct incremental_alter_configs_request_resource resource = {
        RESOURCE_BROKER, arena_format(arena, "%" PRId32, broker), {&change, 1}};
    wire_call(task, client, broker, &incremental_alter_configs_api, 1,
              &(struct incremental_alter_configs_request){{&resource, 1}}, arena);
}

static void upgrader_step(struct task *task, struct client *client, struct arena *arena) {
    int32_t broker = client_pick_broker(client);
    int level = level_ask(task, client, broker, arena), step = (int)rng_between(&client->rng, 1, 2);
    if (level == 0) return;
    if (rng_chance(&client->rng, DOWNGRADE_CHANCE))
        level_set(task, client, MAX(level - step, METADATA_ELR),
                  (int)rng_between(&client->rng, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE), arena);
    else
        level_set(task, client, level + step, UPGRADE, arena);
    cordon_toggle(task, client, broker, arena);
}

static bool upgrader_finish(struct task *task, struct client *client, struct arena *arena) {
    return level_set(task, client, METADATA_NEWEST, UPGRADE, arena) &&
           level_ask(task, client, client_pick_broker(client), arena) == METADATA_NEWEST;
}

static void upgrader_run(struct task *task, void *argument) {
    struct upgrader *upgrader = argument;
    struct client *client = &upgrader->client;
    while (!client->run->healed) {
        int64_t pause_ms = client->workload->every_ms;
        task_sleep(task, rng_between(&client->rng, pause_ms / 2, pause_ms * 3 / 2));
        struct arena arena = {.env = task->env};
        upgrader_step(task, client, &arena);
        arena_free(&arena);
    }
    client_wait_until(task, client, upgrader_finish);
    upgrader->has_finished = true;
}

static const char *upgrader_unfinished(const struct client *client) {
    return ((const struct upgrader *)client)->has_finished
               ? NULL
               : "has not been able to reach the newest metadata.version";
}

void upgrader_start(struct run *run, const struct workload *workload) {
    struct upgrader *upgrader = client_create(run, workload, "upgrader", sizeof *upgrader);
    upgrader->client.unfinished = upgrader_unfinished;
    task_spawn(&upgrader->client.env, &upgrader->client.tasks, upgrader_run, upgrader);
}
