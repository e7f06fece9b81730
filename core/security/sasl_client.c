#include "security/sasl_client.h"

#include "protocol/errors.h"
#include "protocol/messages/sasl_authenticate.h"
#include "protocol/messages/sasl_handshake.h"

enum { HANDSHAKE_VERSION = 1, AUTHENTICATE_VERSION = 2 };

struct attempt {
    struct task *task;
    struct sasl_identity *identity;
    struct sasl_carrier carrier;
    struct arena arena;
    struct sasl_outcome outcome;
    struct bytes answer; /* To the last token. */
};

static bool attempt_fail(struct attempt *attempt, const char *problem) {
    attempt->outcome = (struct sasl_outcome){STATUS_DENIED, problem};
    return false;
}

static bool attempt_shake_hands(struct attempt *attempt) {
    const struct sasl_handshake_request request = {
        bytes_of_string(mechanism_names[attempt->identity->mechanism])};
    const struct sasl_handshake_response *response = attempt->carrier.call(
        attempt->carrier.context, &sasl_handshake_api, HANDSHAKE_VERSION, &request);
    if (response == NULL) return false;
    return response->error_code == KAFKA_NONE ||
           attempt_fail(attempt, response->error_code == KAFKA_UNSUPPORTED_SASL_MECHANISM
                                     ? "its sasl.enabled.mechanisms lacks ours"
                                     : "its listener does not use SASL");
}

static bool attempt_send(struct attempt *attempt, struct bytes token) {
    const struct sasl_authenticate_response *response =
        attempt->carrier.call(attempt->carrier.context, &sasl_authenticate_api,
                              AUTHENTICATE_VERSION, &(struct sasl_authenticate_request){token});
    if (response == NULL) return false;
    if (response->error_code != KAFKA_NONE)
        return attempt_fail(attempt, "it refuses our user or password");
    attempt->answer = response->auth_bytes;
    attempt->outcome.lifetime_ms = MAX(response->session_lifetime_ms, 0);
    return true;
}

static bool attempt_plain(struct attempt *attempt) {
    const struct sasl_identity *identity = attempt->identity;
    return attempt_send(attempt,
                        arena_format(&attempt->arena, "%c%.*s%c%.*s", 0, BYTES_ARG(identity->user),
                                     0, BYTES_ARG(identity->password)));
}

/* Several tasks may share the identity, so it changes only between waits. */
static struct scram_key attempt_salt(struct attempt *attempt, struct bytes salt,
                                     int32_t iterations) {
    struct sasl_identity *identity = attempt->identity;
    struct scram_key wanted = scram_hmac(identity->mechanism, BYTES_OF(iterations), salt);
    if (!bytes_equal(scram_key_bytes(&wanted), scram_key_bytes(&identity->salted_for))) {
        struct scram_key salted = scram_salt_password(attempt->task, identity->mechanism,
                                                      identity->password, salt, iterations);
        identity->salted = salted;
        identity->salted_for = wanted;
    }
    return identity->salted;
}

static bool attempt_scram(struct attempt *attempt) {
    struct scram scram = {attempt->identity->mechanism, &attempt->arena, attempt->identity->user};
    if (!attempt_send(attempt, scram_write_first(&scram))) return false;
    struct bytes salt;
    int32_t iterations;
    if (!scram_read_challenge(&scram, attempt->answer, &salt, &iterations))
        return attempt_fail(attempt, "its SCRAM challenge is malformed");
    struct scram_key salted = attempt_salt(attempt, salt, iterations);
    if (!attempt_send(attempt, scram_prove(&scram, scram_key_bytes(&salted)))) return false;
    return scram_check_signature(&scram, attempt->answer) ||
           attempt_fail(attempt, "it cannot prove that it knows our password");
}

struct sasl_outcome sasl_log_in(struct task *task, struct sasl_identity *identity,
                                struct sasl_carrier carrier) {
    struct attempt attempt = {task, identity, carrier, {.env = task->env}, {STATUS_CLOSED}};
    if (attempt_shake_hands(&attempt) &&
        (identity->mechanism == MECHANISM_PLAIN ? attempt_plain : attempt_scram)(&attempt))
        attempt.outcome.status = STATUS_OK;
    arena_free(&attempt.arena);
    return attempt.outcome;
}
