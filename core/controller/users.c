/* users.c: AlterUserScramCredentials. As in Kafka, a request may name each user only once. */
#include "controller/state.h"

#include "protocol/messages/alter_user_scram_credentials.h"
#include "security/scram.h"

enum { USERS_MAX = 1000000, CHANGES_MAX = 10000, SALT_SIZE_MAX = KIB };

struct verdicts {
    struct alter_user_scram_credentials_response *response;
    struct map by_user; /* Its results. */
};

static void verdict_set(struct alter_user_scram_credentials_response_result *result,
                        struct refusal refusal) {
    result->error_code = (int16_t)refusal.error;
    result->error_message = bytes_of_string(refusal.reason);
}

static void verdicts_mention(struct verdicts *verdicts, struct arena *arena, struct bytes user) {
    struct alter_user_scram_credentials_response_result *result = map_get(&verdicts->by_user, user);
    if (result != NULL) {
        verdict_set(result, (struct refusal){KAFKA_DUPLICATE_RESOURCE,
                                             "The request names this user twice."});
        return;
    }
    result = ARENA_PUSH(arena, verdicts->response->results);
    result->user = user;
    map_put(&verdicts->by_user, user, result);
}

/* A result for each user. The caller frees the map. */
static void verdicts_make(struct verdicts *verdicts, struct request *request) {
    const struct alter_user_scram_credentials_request *body = request->body;
    struct arena *arena = &request->arena;
    *verdicts = (struct verdicts){ARENA_NEW(arena, struct alter_user_scram_credentials_response),
                                  {.env = request->env}};
    ARENA_RESERVE(arena, verdicts->response->results,
                  body->deletions.count + body->upsertions.count);
    FOR_EACH (deletion, body->deletions) verdicts_mention(verdicts, arena, deletion->name);
    FOR_EACH (upsertion, body->upsertions) verdicts_mention(verdicts, arena, upsertion->name);
}

const void *controller_fail_alter_users(struct request *request, enum kafka_error error) {
    struct verdicts verdicts;
    verdicts_make(&verdicts, request);
    map_free(&verdicts.by_user);
    FOR_EACH (result, verdicts.response->results) verdict_set(result, (struct refusal){error});
    return verdicts.response;
}

static struct refusal check_subject(struct bytes user, int8_t mechanism) {
    if (user.size == 0 || memchr(user.data, '\0', user.size) != NULL)
        return (struct refusal){KAFKA_UNACCEPTABLE_CREDENTIAL,
                                "The user's name is empty or not text."};
    if (!mechanism_is_scram(mechanism))
        return (struct refusal){KAFKA_UNSUPPORTED_SASL_MECHANISM, "The mechanism is unknown."};
    return (struct refusal){KAFKA_NONE};
}

static struct refusal
password_remove(struct controller *controller,
                const struct alter_user_scram_credentials_request_deletion *wish) {
    struct refusal refusal = check_subject(wish->name, wish->mechanism);
    if (refusal.error != KAFKA_NONE) return refusal;
    if (image_credential(controller->image, wish->name, wish->mechanism) == NULL)
        return (struct refusal){KAFKA_RESOURCE_NOT_FOUND, "The user has no such credential."};
    log_info(controller->env, "Removing the %s password of user %.*s.",
             mechanism_names[wish->mechanism], BYTES_ARG(wish->name));
    journal_write(controller, &remove_user_scram_credential_record_schema,
                  &(struct remove_user_scram_credential_record){wish->name, wish->mechanism});
    return refusal;
}

static struct refusal
password_set(struct controller *controller, struct arena *arena,
             const struct alter_user_scram_credentials_request_upsertion *wish) {
    struct refusal refusal = check_subject(wish->name, wish->mechanism);
    if (refusal.error != KAFKA_NONE) return refusal;
    if (wish->iterations < SCRAM_ITERATIONS_MIN || wish->iterations > SCRAM_ITERATIONS_MAX)
        return (struct refusal){KAFKA_UNACCEPTABLE_CREDENTIAL,
                                "The iterations must be from 4096 to 16384."};
    if (wish->salt.size > SALT_SIZE_MAX || wish->salted_password.size == 0)
        return (struct refusal){KAFKA_UNACCEPTABLE_CREDENTIAL,
                                "The salt is too long, or the salted password is empty."};
    const struct map *users = &controller->image->users;
    if (map_count(users) >= USERS_MAX && map_get(users, wish->name) == NULL)
        return (struct refusal){KAFKA_POLICY_VIOLATION, "The cluster has too many users."};

    struct user_scram_credential_record record = {.name = wish->name,
                                                  .mechanism = wish->mechanism,
                                                  .salt = wish->salt,
                                                  .iterations = wish->iterations};
    scram_set_keys(&record, wish->salted_password, arena);
    log_info(controller->env, "Setting the %s password of user %.*s.",
             mechanism_names[wish->mechanism], BYTES_ARG(wish->name));
    journal_write(controller, &user_scram_credential_record_schema, &record);
    return refusal;
}

static const void *decide(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct alter_user_scram_credentials_request *body = request->body;
    if (body->deletions.count + body->upsertions.count > CHANGES_MAX)
        return controller_fail_alter_users(request, KAFKA_POLICY_VIOLATION);

    struct verdicts verdicts;
    verdicts_make(&verdicts, request);
    struct alter_user_scram_credentials_response_result *result;
    FOR_EACH (wish, body->deletions) {
        result = map_get(&verdicts.by_user, wish->name);
        if (result->error_code == KAFKA_NONE)
            verdict_set(result, password_remove(controller, wish));
        journal_flush_if_full(controller);
    }
    FOR_EACH (wish, body->upsertions) {
        result = map_get(&verdicts.by_user, wish->name);
        if (result->error_code == KAFKA_NONE)
            verdict_set(result, password_set(controller, &request->arena, wish));
        journal_flush_if_full(controller);
    }
    map_free(&verdicts.by_user);
    return verdicts.response;
}

void controller_handle_alter_users(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_alter_users};
    controller_submit(controller, request, &handler, 0);
}
