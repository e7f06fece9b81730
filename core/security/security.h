/* security.h: a node's side of TLS, SASL and ACLs. It gives each listener its gate, secures the
 * node's calls to others through env->rpc_guard, and screens requests. docs/security.md has the
 * rules. */
#pragma once

#include "base/task.h"
#include "metadata/image.h"
#include "net/gate.h"
#include "net/rpc.h"
#include "protocol/errors.h"

struct raft;

/* The node sets the first three fields and zeroes the rest. */
struct security {
    struct env *env;
    const struct config *config;
    struct image *const *image; /* Where the node keeps its committed metadata. */
    struct raft *raft;          /* Once it is open. */

    /* Private. */
    struct map super_users;
    struct map listeners; /* struct secured, by name: those that are not PLAINTEXT. */
    struct map meters;    /* Of quotas. */
    struct list meters_by_use;
    struct rpc_guard guard;
    struct task_group reloader;
    struct signal settings_changed;
    uint64_t secret[4]; /* For the salts of users that do not exist. */
    bool is_loaded, has_new_settings;
};

/* Reads keys and certificates. False, with the reason in `error`, if a setting cannot be honoured.
 */
bool security_open(struct task *task, struct security *security, struct config_error *error);
/* After the last connection and call. Harmless if security_open failed or never ran. */
void security_close(struct task *task, struct security *security);

/* NULL for a PLAINTEXT listener. */
struct gate *security_gate(const struct security *security, const char *listener);

/* Whether the image has reached the present. Until then its ACLs and passwords may be those of any
 * earlier day, or none, and are not used. */
bool security_is_loaded(struct security *security);

/* Dynamic settings may name other keys or certificates. */
void security_on_settings(struct security *security);
/* Whether every listener could load its keys with these overrides above all others. */
bool security_try_settings(struct task *task, struct security *security,
                           const struct map *overrides, struct config_error *error);

/* Applies the API's rule to a decoded request, on a node with an authorizer. False if that has
 * ended the request. Otherwise its handler gets what is left of it. `fail` is as in the API table,
 * and may be NULL. */
bool security_screen(struct security *security, struct request *request, bool on_controller,
                     const void *(*fail)(struct request *request, enum kafka_error error));

void security_handle_sasl_handshake(struct security *security, struct request *request);
void security_handle_sasl_authenticate(struct security *security, struct request *request);
void security_handle_describe_acls(struct security *security, struct request *request);
void security_handle_describe_users(struct security *security, struct request *request);
