/* sasl_client.h: the client's end of SASL, over whatever carries its requests. */
#pragma once

#include "security/scram.h"

/* Who the client is. It borrows the two views. */
struct sasl_identity {
    enum mechanism mechanism;
    struct bytes user, password;

    /* Private: the last salted password, which takes milliseconds to make, and what it is for. */
    struct scram_key salted, salted_for;
};

struct sasl_carrier {
    void *context;
    /* The API's response struct, good until the next call; or NULL if the connection has failed. */
    const void *(*call)(void *context, const struct api_schema *api, int16_t version,
                        const void *request);
};

struct sasl_outcome {
    enum status status;  /* STATUS_OK, STATUS_DENIED, or STATUS_CLOSED for a failed connection. */
    const char *problem; /* With STATUS_DENIED: a clause. */
    int64_t lifetime_ms; /* Of the session, or 0 if it has no end. */
};

/* Authenticates a new connection, or an old one again. */
struct sasl_outcome sasl_log_in(struct task *task, struct sasl_identity *identity,
                                struct sasl_carrier carrier);
