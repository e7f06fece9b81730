/* The input is a byte that picks a mechanism, and then the tokens of a client, with a line feed
 * after each. A byte of 1 stands for the nonce of the server's challenge. Only the one right
 * message of PLAIN may open the gate: no proof can be guessed. The tokens are also given to a
 * client, as if from a server. */
#include "fuzz/support/target.h"
#include "metadata/record.h"
#include "protocol/messages/metadata.h"
#include "protocol/messages/sasl_handshake.h"
#include "security/scram.h"
#include "security/security.h"

#define TEXT(literal) bytes_make(literal, sizeof(literal) - 1)
#define PROOF "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="

static const struct config *config;

static void seed(struct workshop *workshop) {
    static const char settings[] =
        "listeners=PLAINTEXT://a:1,SASL_PLAINTEXT://a:2\nsasl.server.max.receive.size=4000\n"
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512\nsasl.jaas.config="
        "org.apache.kafka.common.security.plain.PlainLoginModule required user_a=secret;\n";
    struct config_error error;
    config = config_load(workshop->env, &(struct config_source){.text = TEXT(settings)}, &error);
    require(config != NULL, "%s", error.text);
    workshop_add_seed(workshop, TEXT("\0\0a\0secret\n"));
    workshop_add_seed(workshop, TEXT("\0a\0a\0wrong\n"));
    workshop_add_seed(workshop, TEXT("\1n,,n=a,r=x\nc=biws,r=\1,p=" PROOF "\n"));
    workshop_add_seed(workshop, TEXT("\1y,,n=a=2Cb=3D,r=x,e=1\nc=eSws,r=x\1,e=2,p=" PROOF "\n"));
    workshop_add_seed(workshop, TEXT("\2n,a=a,n=a,r=x,tokenauth=true\n"));
    workshop_add_seed(workshop, TEXT("\1r=\1more,s=c2FsdA==,i=4096\nv=" PROOF "\n"));
}

/* Takes the next token off the input. */
static struct bytes token_next(struct bytes *rest, struct bytes nonce, struct arena *arena) {
    struct writer token = {.env = arena->env};
    for (; rest->size > 0 && rest->data[0] != '\n'; *rest = bytes_skip(*rest, 1))
        write_bytes(&token, rest->data[0] == 1 ? nonce : bytes_make(rest->data, 1));
    *rest = bytes_skip(*rest, MIN(rest->size, 1));
    struct bytes copy = arena_copy(arena, token.size > 0 ? writer_bytes(&token) : TEXT(""));
    writer_free(&token);
    return copy;
}

struct caller {
    struct request request;
    struct security security;
    struct image *image;
    struct arena arena;
    struct bytes input, reply;
    bool is_closed;
};

static void caller_on_ended(struct request *request) {
    struct caller *caller = CONTAINER_OF(request, struct caller, request);
    caller->is_closed = request->refused || request->is_last;
    caller->reply = arena_copy(&caller->arena, writer_bytes(&request->reply));
    request->on_abandoned = NULL;
    request_release(request);
    writer_free(&request->reply);
}

static struct request *caller_ask(struct caller *caller, struct login *login, struct bytes frame) {
    static const struct io_peer peer = {.address_size = 4};
    struct env *env = caller->arena.env;
    caller->request = (struct request){env,
                                       {env},
                                       .frame = frame,
                                       .listener = "",
                                       .peer = &peer,
                                       .login = login,
                                       .on_ended = caller_on_ended,
                                       .reply.env = env};
    return &caller->request;
}

static void play_client(struct caller *caller, enum mechanism mechanism, struct bytes tokens) {
    struct gate *gate = security_gate(&caller->security, "SASL_PLAINTEXT");
    struct login *login = gate->open(gate, IO_NO_HANDLE);
    struct request *request = caller_ask(caller, login, TEXT(""));
    request->api = &sasl_handshake_api;
    request->body = &(struct sasl_handshake_request){bytes_of_string(mechanism_names[mechanism])};
    security_handle_sasl_handshake(&caller->security, request);

    for (struct bytes nonce = {0}, last = {0}; tokens.size > 0 && !caller->is_closed;) {
        struct bytes token = token_next(&tokens, nonce, &caller->arena);
        if (gate->admit(login, caller_ask(caller, login, token))) {
            require(mechanism == MECHANISM_PLAIN && (bytes_equal(last, TEXT("\0a\0secret")) ||
                                                     bytes_equal(last, TEXT("a\0a\0secret"))),
                    "the gate opened without the password");
            require(bytes_equal_string(request->principal, "User:a"), "it is another user");
            break;
        }
        if (request->on_abandoned != NULL) request->on_abandoned(request->holder);
        const size_t nonce_at = sizeof(int32_t) + strlen("r=");
        if (caller->reply.size > nonce_at)
            nonce = bytes_make(caller->reply.data + nonce_at,
                               strcspn((const char *)caller->reply.data + nonce_at, ","));
        last = token;
    }
    gate->close(login);
}

static void play_server(struct arena *arena, enum mechanism mechanism, struct bytes tokens) {
    struct scram scram = {mechanism, arena, TEXT("a,=")};
    scram_write_first(&scram);
    struct bytes salt;
    int32_t iterations;
    if (!scram_read_challenge(&scram, token_next(&tokens, scram.client_nonce, arena), &salt,
                              &iterations))
        return;
    require(iterations <= SCRAM_ITERATIONS_MAX, "a server could keep a worker busy for long");
    scram_prove(&scram, salt);
    require(!scram_check_signature(&scram, token_next(&tokens, TEXT(""), arena)),
            "a server passed without the password");
}

static void play(struct task *task, void *argument) {
    struct caller *caller = argument;
    struct user_scram_credential_record credential = {TEXT("a"), MECHANISM_SCRAM_256, TEXT("salt"),
                                                      .iterations = SCRAM_ITERATIONS_MIN};
    scram_set_keys(&credential, TEXT("salted"), &caller->arena);
    struct writer record = {.env = task->env};
    metadata_record_encode(&user_scram_credential_record_schema, &credential, &record);
    image_replay(caller->image, writer_bytes(&record), &(struct image_change){0});
    writer_free(&record);

    struct config_error error;
    caller->security = (struct security){task->env, config, &caller->image, .is_loaded = true};
    require(security_open(task, &caller->security, &error), "%s", error.text);
    enum mechanism mechanism = (enum mechanism)(caller->input.data[0] % MECHANISM_COUNT);
    play_client(caller, mechanism, bytes_skip(caller->input, 1));
    play_server(&caller->arena, mechanism, bytes_skip(caller->input, 1));
    security_close(task, &caller->security);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    if (input.size == 0) return;
    struct caller caller = {
        .image = image_create(sandbox->env), .arena.env = sandbox->env, .input = input};
    sandbox_run(sandbox, play, &caller);
    image_free(caller.image);
    arena_free(&caller.arena);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/security/login.c core/security/scram.c", seed, mutate_text, .run = run};
