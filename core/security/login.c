/* Who is on the other end of a connection: the subject of its certificate, or the user that SASL
 * has proved.
 *
 *     HANDSHAKE -> STEPS (or after version 0, TOKENS) -> DONE -> STEPS again (KIP-368) -> ...
 *
 * Outside DONE, a request that does not belong to the exchange closes the connection undecoded. */
#include "base/probe.h"
#include "protocol/messages/api_versions.h"
#include "protocol/messages/sasl_authenticate.h"
#include "protocol/messages/sasl_handshake.h"
#include "security/authorizer.h"
#include "security/jaas.h"
#include "security/secured.h"

enum { NAME_LOGGED_MAX = 100, DECOY_SALT_SIZE = 25 };

enum stage { STAGE_CERTIFICATE, STAGE_HANDSHAKE, STAGE_STEPS, STAGE_TOKENS, STAGE_DONE };

struct visitor {
    struct login login;
    struct secured *secured;
    io_handle socket;
    enum stage stage;
    char *principal; /* NULL at first, and then never changes. */
    int64_t expires_ms;

    /* Of the exchange in progress. */
    struct arena arena;
    struct scram scram;     /* Its mechanism and user serve PLAIN too. */
    bool began_early;       /* Before the passwords were loaded. */
    struct request *failed; /* Waits for the timer. */
    struct timer timer;
};

/* Checking a token */

/* [acting as] NUL user NUL password (RFC 4616) */
static const char *plain_check(struct visitor *visitor, struct bytes token) {
    struct bytes parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const uint8_t *end = token.size > 0 ? memchr(token.data, '\0', token.size) : NULL;
        if ((end == NULL) != (i == 2)) return "its PLAIN message is malformed";
        parts[i] = bytes_make(token.data, end != NULL ? (size_t)(end - token.data) : token.size);
        if (end != NULL) token = bytes_skip(token, parts[i].size + 1);
    }
    visitor->scram.user = parts[1];
    if (parts[0].size > 0 && !bytes_equal(parts[0], parts[1]))
        return "it asks to act as another user";
    const struct jaas_option *known = map_get(&visitor->secured->passwords, parts[1]);
    bool is_equal = secrets_equal(parts[2], known != NULL ? known->value : (struct bytes){0});
    return is_equal && parts[1].size > 0 && parts[2].size > 0 ? NULL
                                                              : "the user or the password is wrong";
}

/* A quorum cannot look its own members up in metadata that it has yet to agree on, so a controller
 * also knows the user that it calls others as. */
static const struct user_scram_credential_record *credential_find(const struct visitor *visitor) {
    const struct scram *scram = &visitor->scram;
    struct security *security = visitor->secured->security;
    const struct user_scram_credential_record *own = &visitor->secured->own_credential;
    const struct user_scram_credential_record *stored =
        image_credential(*security->image, scram->user, (int)scram->mechanism);
    if (stored != NULL && security_is_loaded(security)) return stored;
    return own->mechanism == (int)scram->mechanism && bytes_equal(own->name, scram->user) ? own
                                                                                          : NULL;
}

/* A user that does not exist gets a challenge too, and the same salt each time, so that it fails
 * as a wrong password does. No proof fits its empty key. */
static struct bytes challenge_make(struct visitor *visitor) {
    const struct user_scram_credential_record *credential = credential_find(visitor);
    if (credential != NULL) return scram_challenge(&visitor->scram, credential);
    struct scram_key noise =
        scram_hmac(visitor->scram.mechanism, BYTES_OF(visitor->secured->security->secret),
                   visitor->scram.user);
    for (size_t i = 0; i < DECOY_SALT_SIZE; i++) /* Kafka's tools make salts of such digits. */
        noise.data[i] = (uint8_t) "0123456789abcdefghijklmnopqrstuvwxyz"[noise.data[i] % 36];
    const struct user_scram_credential_record decoy = {
        .salt = bytes_make(noise.data, DECOY_SALT_SIZE), .iterations = SCRAM_ITERATIONS_MIN};
    return scram_challenge(&visitor->scram, &decoy);
}

static const char *visitor_finish(struct visitor *visitor) {
    struct env *env = visitor->arena.env;
    struct bytes principal =
        arena_format(&visitor->arena, "User:%.*s", BYTES_ARG(visitor->scram.user));
    if (visitor->principal == NULL)
        visitor->principal = string_copy(env, principal);
    else if (!bytes_equal_string(principal, visitor->principal))
        return "the connection belongs to another user";
    else
        PROBE(env, "authenticated-again");
    int64_t session_ms = visitor->secured->offers[visitor->scram.mechanism].session_ms;
    visitor->expires_ms = session_ms > 0 ? saturating_add(env_now_ms(env), session_ms) : FOREVER;
    visitor->stage = STAGE_DONE;
    visitor->login.request_size_max = INT64_MAX;
    return NULL;
}

/* NULL, or else a clause that says why the client is turned away. */
static const char *visitor_step(struct visitor *visitor, struct bytes token, struct bytes *answer) {
    struct scram *scram = &visitor->scram;
    const char *problem;
    if ((int64_t)token.size > visitor->secured->first_request_size_max)
        return "its token is larger than sasl.server.max.receive.size";
    if (scram->mechanism == MECHANISM_PLAIN) {
        problem = plain_check(visitor, token);
    } else if (scram->challenge.data != NULL) {
        problem = scram_check_proof(scram, token, answer);
    } else {
        visitor->began_early = !security_is_loaded(visitor->secured->security);
        problem = scram_read_first(scram, token);
        if (problem == NULL) *answer = challenge_make(visitor);
        return problem;
    }
    return problem != NULL ? problem : visitor_finish(visitor);
}

/* Answering */

static void failure_end(void *holder) {
    struct visitor *visitor = holder;
    struct request *request = visitor->failed;
    timer_stop(&visitor->timer);
    if (visitor->stage == STAGE_TOKENS) {
        request_reply_nothing(request);
        return;
    }
    const struct sasl_authenticate_response response = {
        KAFKA_SASL_AUTHENTICATION_FAILED,
        bytes_of_string("Authentication failed: Invalid username or password")};
    request_reply(request, &response);
}

static void failure_on_timer(struct timer *timer) {
    failure_end(CONTAINER_OF(timer, struct visitor, timer));
}

static void visitor_turn_away(struct visitor *visitor, struct request *request,
                              const char *problem) {
    const struct secured *secured = visitor->secured;
    struct bytes user = visitor->scram.user;
    user.size = MIN(user.size, NAME_LOGGED_MAX);
    /* Its password may be among those that its challenge knew nothing of, so it should try again.
     */
    if (visitor->began_early) {
        if (security_is_loaded(secured->security)) PROBE(request->env, "loaded-during-a-login");
        request_refuse(request, "user \"%.*s\" must wait until this node has loaded the passwords",
                       BYTES_ARG(user));
        return;
    }
    log_warn(request->env, "%s failed to authenticate as \"%.*s\" with %s on listener %s: %s.",
             request->peer->text, BYTES_ARG(user), mechanism_names[visitor->scram.mechanism],
             secured->name, problem);
    visitor->failed = request;
    request->is_last = true;
    request->on_abandoned = failure_end;
    request->holder = visitor;
    timer_start(request->env, &visitor->timer, secured->failure_delay_ms, failure_on_timer);
}

static void visitor_take_token(struct visitor *visitor, struct request *request,
                               struct bytes token) {
    bool is_bare = visitor->stage == STAGE_TOKENS;
    struct sasl_authenticate_response response = {0};
    const char *problem = visitor_step(visitor, token, &response.auth_bytes);
    if (problem != NULL) {
        visitor_turn_away(visitor, request, problem);
        return;
    }
    if (visitor->stage == STAGE_DONE)
        response.session_lifetime_ms =
            visitor->secured->offers[visitor->scram.mechanism].session_ms;
    if (is_bare)
        request_reply_encoded(request, response.auth_bytes);
    else
        request_reply(request, &response);
    if (visitor->stage == STAGE_DONE) arena_free(&visitor->arena);
}

/* NULL unless the request's listener uses SASL. */
static struct visitor *visitor_of(const struct request *request) {
    if (request->login == NULL) return NULL;
    struct visitor *visitor = CONTAINER_OF(request->login, struct visitor, login);
    return security_has_sasl(visitor->secured->protocol) ? visitor : NULL;
}

void security_handle_sasl_authenticate(struct security *security, struct request *request) {
    (void)security;
    const struct sasl_authenticate_request *body = request->body;
    struct visitor *visitor = visitor_of(request);
    if (visitor != NULL && visitor->stage == STAGE_STEPS)
        visitor_take_token(visitor, request, body->auth_bytes);
    else
        request_reply(request, &(struct sasl_authenticate_response){
                                   KAFKA_ILLEGAL_SASL_STATE,
                                   bytes_of_string("No SASL exchange is in progress.")});
}

void security_handle_sasl_handshake(struct security *security, struct request *request) {
    (void)security;
    const struct sasl_handshake_request *body = request->body;
    struct visitor *visitor = visitor_of(request);
    struct sasl_handshake_response response = {KAFKA_ILLEGAL_SASL_STATE};
    if (visitor == NULL) {
        request_reply(request, &response);
        return;
    }
    const struct offer *offers = visitor->secured->offers;
    for (size_t i = 0; i < MECHANISM_COUNT; i++)
        if (offers[i].is_enabled)
            *ARENA_PUSH(&request->arena, response.mechanisms) = bytes_of_string(mechanism_names[i]);
    enum mechanism mechanism = mechanism_find(body->mechanism);
    if (mechanism == MECHANISM_COUNT || !offers[mechanism].is_enabled) {
        log_warn(request->env, "%s asks for a SASL mechanism that listener %s lacks: \"%.*s\".",
                 request->peer->text, request->listener,
                 BYTES_ARG(
                     bytes_make(body->mechanism.data, MIN(body->mechanism.size, NAME_LOGGED_MAX))));
        response.error_code = KAFKA_UNSUPPORTED_SASL_MECHANISM;
    } else if (visitor->principal == NULL || mechanism == visitor->scram.mechanism) {
        response.error_code = KAFKA_NONE;
        visitor->scram = (struct scram){mechanism, &visitor->arena};
        visitor->stage = request->version == 0 ? STAGE_TOKENS : STAGE_STEPS;
    }
    request->is_last = response.error_code != KAFKA_NONE;
    request_reply(request, &response);
}

/* The gate */

static bool visitor_read_certificate(struct visitor *visitor, struct request *request) {
    struct io *io = request->env->io;
    char subject[TLS_SUBJECT_MAX] = "";
    enum status status = io->tls->subject(io, visitor->socket, subject);
    struct bytes name = {0};
    if (status == STATUS_OK)
        name = principal_rules_apply(visitor->secured->principal_rules, bytes_of_string(subject),
                                     &visitor->arena);
    if (name.size > 0)
        visitor->principal = string_format(request->env, "User:%.*s", BYTES_ARG(name));
    arena_free(&visitor->arena);
    if (name.size == 0 && status != STATUS_NOT_FOUND) {
        request_refuse(request, "ssl.principal.mapping.rules gives no name to its subject, \"%s\"",
                       subject);
        return false;
    }
    visitor->stage = STAGE_DONE;
    return true;
}

static bool login_admit(struct login *login, struct request *request) {
    struct visitor *visitor = CONTAINER_OF(login, struct visitor, login);
    if (visitor->stage == STAGE_CERTIFICATE && !visitor_read_certificate(visitor, request))
        return false;
    if (visitor->stage == STAGE_TOKENS) {
        visitor_take_token(visitor, request, request->frame);
        return false;
    }
    int key = request->frame.size >= sizeof(int16_t) ? load_u16(request->frame.data) : -1;
    request->principal = bytes_of_string(visitor->principal);
    if (visitor->stage == STAGE_DONE) {
        if (key == API_SASL_HANDSHAKE || env_now_ms(request->env) < visitor->expires_ms)
            return true;
        PROBE(request->env, "session-expired");
        request_refuse(request, "the session of %s has outlived connections.max.reauth.ms",
                       visitor->principal);
        return false;
    }
    if (visitor->stage == STAGE_STEPS ? key == API_SASL_AUTHENTICATE
                                      : key == API_SASL_HANDSHAKE || key == API_API_VERSIONS)
        return true;
    request_refuse(request, "listener %s wants SASL first, and it sent API key %d",
                   request->listener, key);
    return false;
}

static struct login *login_open(struct gate *gate, io_handle socket) {
    struct secured *secured = CONTAINER_OF(gate, struct secured, gate);
    struct env *env = secured->security->env;
    bool has_sasl = security_has_sasl(secured->protocol);
    struct visitor *visitor = MEMORY_NEW(env, struct visitor);
    visitor->login.request_size_max = has_sasl ? secured->first_request_size_max : INT64_MAX;
    visitor->secured = secured;
    visitor->socket = socket;
    visitor->stage = has_sasl ? STAGE_HANDSHAKE : STAGE_CERTIFICATE;
    visitor->expires_ms = FOREVER;
    visitor->arena.env = env;
    if (secured->tls != NULL) env->io->tls->begin(env->io, socket, secured->tls, NULL);
    return &visitor->login;
}

static void login_close(struct login *login) {
    struct visitor *visitor = CONTAINER_OF(login, struct visitor, login);
    struct env *env = visitor->arena.env;
    arena_free(&visitor->arena);
    memory_free(env, visitor->principal);
    memory_free(env, visitor);
}

struct gate login_gate(void) {
    return (struct gate){login_open, login_admit, login_close};
}
