/* scram.h: SCRAM (RFC 5802 and 7677), both ends, as functions from one message to the next. As in
 * Kafka, there is no channel binding, and names and passwords are taken as the bytes they are.
 *
 *     client: n,,n=USER,r=NONCE               server: r=NONCE+MORE,s=SALT,i=ITERATIONS
 *     client: c=biws,r=NONCE+MORE,p=PROOF     server: v=SIGNATURE
 *
 * Any bytes are safe as a message. All that these functions give lives in the arena. */
#pragma once

#include "base/task.h"
#include "metadata/users.h"

enum { SCRAM_ITERATIONS_MIN = 4096, SCRAM_ITERATIONS_MAX = 16384, SCRAM_KEY_SIZE_MAX = 64 };

/* As on the wire, and as in listener.name.NAME.MECHANISM. */
extern const char *const mechanism_names[MECHANISM_COUNT];
/* MECHANISM_COUNT if there is none. */
enum mechanism mechanism_find(struct bytes name);

/* A hash, an HMAC or a derived key. */
struct scram_key {
    uint8_t data[SCRAM_KEY_SIZE_MAX];
    size_t size;
};

static inline struct bytes scram_key_bytes(const struct scram_key *key) {
    return bytes_make(key->data, key->size);
}

struct scram_key scram_hmac(enum mechanism mechanism, struct bytes key, struct bytes text);
/* Takes the same time wherever they differ, and tells nothing of their sizes but by hashing them.
 */
bool secrets_equal(struct bytes a, struct bytes b);

/* PBKDF2, in a job. */
struct scram_key scram_salt_password(struct task *task, enum mechanism mechanism,
                                     struct bytes password, struct bytes salt, int32_t iterations);
/* Fills in the two keys of a record that has its mechanism. */
void scram_set_keys(struct user_scram_credential_record *record, struct bytes salted_password,
                    struct arena *arena);
/* Printable, without a comma, and good as a salt too. */
struct bytes scram_nonce(struct arena *arena);

/* The null view for text that is not base64. */
struct bytes base64_decode(struct bytes text, struct arena *arena);

/* One exchange, at either end. Zeroed memory with a mechanism and an arena is a new one. */
struct scram {
    enum mechanism mechanism;
    struct arena *arena;
    struct bytes user;

    /* Private. */
    struct bytes header, first, challenge, client_nonce, nonce;
    struct bytes stored_key, server_key;
    struct scram_key server_signature;
};

/* The server. Each that gives a string gives NULL, or else a clause that says what is wrong. */

/* Sets `user`. */
const char *scram_read_first(struct scram *scram, struct bytes message);
/* Copies what it needs of the credential. */
struct bytes scram_challenge(struct scram *scram,
                             const struct user_scram_credential_record *credential);
const char *scram_check_proof(struct scram *scram, struct bytes message, struct bytes *answer);

/* The client. It sets `user` first. */

struct bytes scram_write_first(struct scram *scram);
bool scram_read_challenge(struct scram *scram, struct bytes message, struct bytes *salt,
                          int32_t *iterations);
struct bytes scram_prove(struct scram *scram, struct bytes salted_password);
/* Whether the server knows the password too. */
bool scram_check_signature(const struct scram *scram, struct bytes message);
