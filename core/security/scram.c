#include "security/scram.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/writer.h"
#include "config/text.h"

const char *const mechanism_names[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"};

enum mechanism mechanism_find(struct bytes name) {
    enum mechanism mechanism = MECHANISM_PLAIN;
    while (mechanism < MECHANISM_COUNT && !bytes_equal_string(name, mechanism_names[mechanism]))
        mechanism++;
    return mechanism;
}

/* Keys. OpenSSL fails here only for want of memory, which stops a node anyway. */

static const EVP_MD *digest_of(enum mechanism mechanism) {
    return mechanism == MECHANISM_SCRAM_512 ? EVP_sha512() : EVP_sha256();
}

static const uint8_t *never_null(struct bytes view) {
    return view.data != NULL ? view.data : (const uint8_t *)"";
}

static struct scram_key scram_hash(enum mechanism mechanism, struct bytes text) {
    struct scram_key hash = {0};
    unsigned size = 0;
    int worked =
        EVP_Digest(never_null(text), text.size, hash.data, &size, digest_of(mechanism), NULL);
    assert(worked == 1);
    hash.size = size;
    return hash;
}

struct scram_key scram_hmac(enum mechanism mechanism, struct bytes key, struct bytes text) {
    struct scram_key mac = {0};
    unsigned size = 0;
    const uint8_t *made = HMAC(digest_of(mechanism), never_null(key), (int)key.size,
                               never_null(text), text.size, mac.data, &size);
    assert(made != NULL);
    mac.size = size;
    return mac;
}

bool secrets_equal(struct bytes a, struct bytes b) {
    struct scram_key one = scram_hash(MECHANISM_SCRAM_256, a);
    struct scram_key other = scram_hash(MECHANISM_SCRAM_256, b);
    return CRYPTO_memcmp(one.data, other.data, one.size) == 0;
}

struct salting {
    const EVP_MD *digest;
    struct bytes password, salt;
    int32_t iterations;
    struct scram_key result;
};

static void salting_run(void *argument, struct io_scratch *scratch) {
    (void)scratch;
    struct salting *job = argument;
    int size = EVP_MD_get_size(job->digest);
    int worked = PKCS5_PBKDF2_HMAC((const char *)never_null(job->password), (int)job->password.size,
                                   never_null(job->salt), (int)job->salt.size, job->iterations,
                                   job->digest, size, job->result.data);
    assert(worked == 1);
    job->result.size = (size_t)size;
}

struct scram_key scram_salt_password(struct task *task, enum mechanism mechanism,
                                     struct bytes password, struct bytes salt, int32_t iterations) {
    struct salting job = {digest_of(mechanism), password, salt, iterations};
    task_await(
        task, (struct io_op){.kind = IO_JOB, .job = {salting_run, &job, (size_t)iterations * KIB}});
    return job.result;
}

struct keys {
    struct scram_key client, stored, server;
};

static struct keys keys_derive(enum mechanism mechanism, struct bytes salted_password) {
    struct keys keys;
    keys.client = scram_hmac(mechanism, salted_password, bytes_of_string("Client Key"));
    keys.stored = scram_hash(mechanism, scram_key_bytes(&keys.client));
    keys.server = scram_hmac(mechanism, salted_password, bytes_of_string("Server Key"));
    return keys;
}

void scram_set_keys(struct user_scram_credential_record *record, struct bytes salted_password,
                    struct arena *arena) {
    struct keys keys = keys_derive((enum mechanism)record->mechanism, salted_password);
    record->stored_key = arena_copy(arena, scram_key_bytes(&keys.stored));
    record->server_key = arena_copy(arena, scram_key_bytes(&keys.server));
}

/* Text */

struct bytes scram_nonce(struct arena *arena) {
    struct io *io = arena->env->io;
    uint64_t high = io->random(io), low = io->random(io);
    return arena_format(arena, "%016" PRIx64 "%016" PRIx64, high, low);
}

static struct bytes base64_encode(struct bytes data, struct arena *arena) {
    uint8_t *text = arena_allocate(arena, (data.size + 2) / 3 * 4 + 1);
    return bytes_make(text, (size_t)EVP_EncodeBlock(text, never_null(data), (int)data.size));
}

struct bytes base64_decode(struct bytes text, struct arena *arena) {
    uint8_t *data = arena_allocate(arena, text.size + 1);
    int size = EVP_DecodeBlock(data, never_null(text), (int)text.size);
    for (size_t i = 1; i <= 2 && i <= text.size && text.data[text.size - i] == '='; i++) size--;
    /* OpenSSL lets through more than one spelling. */
    struct bytes decoded = bytes_make(data, (size_t)MAX(size, 0));
    return bytes_equal(base64_encode(decoded, arena), text) ? decoded : (struct bytes){0};
}

/* Takes the next attribute off `rest`, if it starts with `name`; or else gives the null view. */
static struct bytes take(struct bytes *rest, const char *name) {
    if (!text_starts_with(*rest, name)) return (struct bytes){0};
    struct bytes value = bytes_skip(*rest, strlen(name));
    const uint8_t *comma = memchr(value.data, ',', value.size);
    size_t size = comma != NULL ? (size_t)(comma - value.data) : value.size;
    *rest = comma != NULL ? bytes_skip(value, size + 1) : (struct bytes){0};
    return bytes_make(value.data, size);
}

/* Messages are text, and are kept as terminated strings. */
static bool message_keep(struct scram *scram, struct bytes *message) {
    if (message->size == 0 || memchr(message->data, '\0', message->size) != NULL) return false;
    *message = arena_copy(scram->arena, *message);
    return true;
}

/* Null if it has an equals sign that stands for nothing. */
static struct bytes name_unescape(struct bytes text, struct arena *arena) {
    uint8_t *name = arena_allocate(arena, text.size + 1);
    size_t size = 0;
    while (text.size > 0) {
        bool is_comma = text_starts_with(text, "=2C"), is_escape = text.data[0] == '=';
        if (is_escape && !is_comma && !text_starts_with(text, "=3D")) return (struct bytes){0};
        name[size++] = is_comma ? ',' : text.data[0];
        text = bytes_skip(text, is_escape ? 3 : 1);
    }
    return bytes_make(name, size);
}

/* What both ends sign. `last` is the client's second message without its proof. */
static struct bytes transcript(const struct scram *scram, struct bytes last) {
    return arena_format(scram->arena, "%.*s,%.*s,%.*s", BYTES_ARG(scram->first),
                        BYTES_ARG(scram->challenge), BYTES_ARG(last));
}

/* The server */

const char *scram_read_first(struct scram *scram, struct bytes message) {
    static const char malformed[] = "its first SCRAM message is malformed";
    if (!message_keep(scram, &message)) return malformed;
    struct bytes rest = message, binding = take(&rest, ""), acting_as = take(&rest, "");
    if (!bytes_equal_string(binding, "n") && !bytes_equal_string(binding, "y"))
        return "it asks for channel binding, or does not speak SCRAM";
    scram->header = bytes_make(message.data, message.size - rest.size);
    scram->first = rest;
    struct bytes name = take(&rest, "n=");
    scram->client_nonce = take(&rest, "r=");
    scram->user = name_unescape(name, scram->arena);
    if (scram->user.size == 0 || scram->client_nonce.size == 0) return malformed;
    if (acting_as.size > 0 && !bytes_equal(take(&acting_as, "a="), name))
        return "it asks to act as another user";
    while (rest.data != NULL)
        if (text_equal_any_case(take(&rest, ""), bytes_of_string("tokenauth=true")))
            return "it offers a delegation token, and klamm has none";
    return NULL;
}

struct bytes scram_challenge(struct scram *scram,
                             const struct user_scram_credential_record *credential) {
    struct arena *arena = scram->arena;
    struct bytes ours = scram_nonce(arena), salt = base64_encode(credential->salt, arena);
    scram->stored_key = arena_copy(arena, credential->stored_key);
    scram->server_key = arena_copy(arena, credential->server_key);
    scram->nonce = arena_format(arena, "%.*s%.*s", BYTES_ARG(scram->client_nonce), BYTES_ARG(ours));
    scram->challenge = arena_format(arena, "r=%.*s,s=%.*s,i=%" PRId32, BYTES_ARG(scram->nonce),
                                    BYTES_ARG(salt), credential->iterations);
    return scram->challenge;
}

/* librdkafka before 2.6.1 puts its own nonce in front once more. */
static bool nonce_is_ours(const struct scram *scram, struct bytes nonce) {
    size_t extra = scram->client_nonce.size;
    return bytes_equal(nonce, scram->nonce) ||
           (nonce.size > extra && bytes_equal(bytes_make(nonce.data, extra), scram->client_nonce) &&
            bytes_equal(bytes_skip(nonce, extra), scram->nonce));
}

const char *scram_check_proof(struct scram *scram, struct bytes message, struct bytes *answer) {
    static const char malformed[] = "its second SCRAM message is malformed";
    if (!message_keep(scram, &message)) return malformed;
    struct arena *arena = scram->arena;
    struct bytes rest = message, binding = take(&rest, "c="), nonce = take(&rest, "r=");
    if (!bytes_equal(binding, base64_encode(scram->header, arena))) return malformed;
    if (!nonce_is_ours(scram, nonce)) return "it answers with another nonce";
    while (rest.data != NULL && !text_starts_with(rest, "p=")) take(&rest, "");
    if (rest.data == NULL) return malformed;

    struct bytes text = transcript(scram, bytes_make(message.data, message.size - rest.size - 1));
    struct bytes proof = base64_decode(bytes_skip(rest, 2), arena);
    struct scram_key client_key = scram_hmac(scram->mechanism, scram->stored_key, text);
    if (proof.size != client_key.size) return malformed;
    for (size_t i = 0; i < proof.size; i++) client_key.data[i] ^= proof.data[i];
    struct scram_key hash = scram_hash(scram->mechanism, scram_key_bytes(&client_key));
    if (!secrets_equal(scram_key_bytes(&hash), scram->stored_key))
        return "the user or the password is wrong";

    struct scram_key signature = scram_hmac(scram->mechanism, scram->server_key, text);
    *answer = arena_format(arena, "v=%s", base64_encode(scram_key_bytes(&signature), arena).data);
    return NULL;
}

/* The client */

struct bytes scram_write_first(struct scram *scram) {
    struct writer name = {.env = scram->arena->env};
    for (size_t i = 0; i < scram->user.size; i++) {
        uint8_t character = scram->user.data[i];
        write_text(&name, character == ',' || character == '=' ? "=%02X" : "%c", character);
    }
    scram->client_nonce = scram_nonce(scram->arena);
    struct bytes message =
        arena_format(scram->arena, "n,,n=%.*s,r=%.*s", BYTES_ARG(writer_bytes(&name)),
                     BYTES_ARG(scram->client_nonce));
    writer_free(&name);
    scram->first = bytes_skip(message, strlen("n,,"));
    return message;
}

bool scram_read_challenge(struct scram *scram, struct bytes message, struct bytes *salt,
                          int32_t *iterations) {
    if (message.size > MESSAGE_STRING_SIZE_MAX || !message_keep(scram, &message)) return false;
    scram->challenge = message;
    scram->nonce = take(&message, "r=");
    *salt = base64_decode(take(&message, "s="), scram->arena);
    int64_t count;
    if (!bytes_parse_int64(take(&message, "i="), &count) || count < SCRAM_ITERATIONS_MIN ||
        count > SCRAM_ITERATIONS_MAX)
        return false;
    *iterations = (int32_t)count;
    return salt->data != NULL && scram->nonce.size > scram->client_nonce.size &&
           text_starts_with(scram->nonce, (const char *)scram->client_nonce.data);
}

struct bytes scram_prove(struct scram *scram, struct bytes salted_password) {
    struct keys keys = keys_derive(scram->mechanism, salted_password);
    struct bytes last = arena_format(scram->arena, "c=biws,r=%.*s", BYTES_ARG(scram->nonce));
    struct bytes text = transcript(scram, last);
    struct scram_key proof = scram_hmac(scram->mechanism, scram_key_bytes(&keys.stored), text);
    for (size_t i = 0; i < proof.size; i++) proof.data[i] ^= keys.client.data[i];
    scram->server_signature = scram_hmac(scram->mechanism, scram_key_bytes(&keys.server), text);
    struct bytes encoded = base64_encode(scram_key_bytes(&proof), scram->arena);
    return arena_format(scram->arena, "%.*s,p=%.*s", BYTES_ARG(last), BYTES_ARG(encoded));
}

bool scram_check_signature(const struct scram *scram, struct bytes message) {
    return message.size <= MESSAGE_STRING_SIZE_MAX &&
           secrets_equal(base64_decode(take(&message, "v="), scram->arena),
                         scram_key_bytes(&scram->server_signature));
}
