/* rpc_local.h: a request from a node to itself. It is encoded and served like any other, but needs
 * no socket, so it works even where a node cannot reach the address that it advertises. */
#pragma once

#include "net/request.h"
#include "net/rpc.h"

/* As rpc_call, but the wait ends only when the handler has ended the request. */
enum status rpc_call_local(struct task *task, const struct service *service, const char *listener,
                           struct rpc *rpc);
