/* rpc.h: requests to another node, for tasks. A client is one connection that carries one call at a
 * time. It connects when first needed, and again after any failure. Callers pace their retries. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/task.h"
#include "protocol/codec.h"

enum { RPC_RESPONSE_SIZE_MAX = 256 * MIB, RPC_KEY_COUNT = 128 };

/* `struct rpc_client client = {.env = env, .client_id = "..."}` is a closed one. */
struct rpc_client {
    struct env *env;
    const char *client_id;
    bool calls_controllers; /* On their listener; otherwise brokers, on the inter-broker one. */
    char *host;
    uint16_t port;
    io_handle socket;
    int64_t expires_ms; /* When its SASL session is about to end, and it connects anew. */
    int32_t correlation_id;
    struct task *caller; /* During a call. */
    bool interrupted;
    bool knows_peer;                     /* It has answered ApiVersions on this connection. */
    int8_t peer_versions[RPC_KEY_COUNT]; /* Its newest of each API, or -1. */
};

struct rpc {
    const struct api_schema *api;
    int16_t version;
    const void *request;
    int64_t timeout_ms; /* For all of it: connecting, sending and the answer. */

    /* After STATUS_OK, until rpc_release: the api's response struct, and what its views point into.
     * A caller that keeps such a view takes a reference to the buffer. */
    void *response;
    struct buffer *buffer;
    struct arena arena;

    /* If set, the call lowers `version` to the peer's newest, which it asks for once on each
     * connection. STATUS_UNSUPPORTED then means that the two have no version in common. */
    bool negotiates;
};

/* Aims the client, closing a connection to anywhere else. No call may be in progress. */
void rpc_client_aim(struct rpc_client *client, const char *host, uint16_t port);
/* Closes the connection and forgets the address. No call may be in progress. */
void rpc_client_close(struct rpc_client *client);

/* Makes a call in progress, if there is one, time out now. */
void rpc_client_interrupt(struct rpc_client *client);

/* The request is encoded before the first wait. Anything but STATUS_OK closes the connection, and
 * leaves it unknown whether the peer acted. Cancelling the task ends the call. */
enum status rpc_call(struct task *task, struct rpc_client *client, struct rpc *rpc);
/* Harmless after a failed call. */
void rpc_release(struct rpc *rpc);

/* What a node with TLS or SASL between nodes puts in its env. security/ implements it. */
struct rpc_guard {
    /* Runs in the caller's task on each new connection, before the call. */
    enum status (*secure)(struct rpc_guard *guard, struct rpc_client *client, int64_t deadline_ms);
};

/* For the guard: a call on the connection that it is securing. Release `rpc` in any case. */
enum status rpc_call_securing(struct rpc_client *client, struct rpc *rpc, int64_t deadline_ms);
