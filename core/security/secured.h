/* secured.h: a listener that uses TLS, SASL or both, as this node serves it and as it calls others
 * on it. Private to this folder. */
#pragma once

#include "base/io_tls.h"
#include "config/listener.h"
#include "security/principal_rules.h"
#include "security/sasl_client.h"
#include "security/security.h"

struct secured {
    struct gate gate;
    struct security *security;
    const char *name;
    enum security_protocol protocol;
    bool is_served, is_called;
    struct arena arena;

    struct tls_context *tls;
    struct scram_key tls_digest; /* Of what was last offered to the backend, loaded or not. */
    const struct principal_rules *principal_rules;

    struct offer {
        bool is_enabled;
        int64_t session_ms; /* 0 if sessions have no end. */
    } offers[MECHANISM_COUNT];
    struct map passwords; /* For PLAIN: a `struct jaas_option`, by user. */
    int64_t first_request_size_max, failure_delay_ms;

    struct sasl_identity identity;
    /* A controller's: the same, as SCRAM checks it. Its name is null if there is none. */
    struct user_scram_credential_record own_credential;
    int64_t quiet_until_ms; /* Of the log, about calls that fail. */
};

/* certificates.c */

/* Loads the listener's keys and certificates for the first time. */
bool certificates_open(struct task *task, struct secured *secured, struct config_error *error);
/* The task that loads them again whenever they have changed. Its argument is the security. */
void certificates_watch(struct task *task, void *argument);

/* login.c */

struct gate login_gate(void);
