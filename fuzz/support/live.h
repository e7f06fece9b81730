/* live.h: a whole node in a sandbox, as broker 1 and the only voter, and a client beside it. Its
 * segments are tiny and its timeouts short, so that a small input reaches rolls and expiries. */
#pragma once

#include "fuzz/support/sandbox.h"
#include "fuzz/support/workshop.h"
#include "node/node.h"

enum { LIVE_BROKER_PORT = 9092, LIVE_CONTROLLER_PORT = 9093 };
#define LIVE_METADATA_DIRECTORY "/metadata"
#define LIVE_METADATA_DIRECTORY_ID "metametametametametamA"
#define LIVE_PEER_ID "the second node."

struct live {
    struct sandbox *sandbox;
    struct sandbox *client; /* On the host that broker 2 advertises. */
    struct node *node;
    bool ready, stopped;
    int32_t session_id; /* Of the fetch session that furnishing opens. */
};

/* Once, before the rest. It makes what every run shares. */
void live_prepare(struct workshop *workshop);
/* The same, with one more KEY=VALUE for the node. */
void live_prepare_with(struct workshop *workshop, const char *setting);

/* Formats the disk. Files may be replaced before live_start. */
void live_format(struct sandbox *sandbox);
/* False if the node halts, or does not get ready. */
bool live_start(struct live *live, struct sandbox *sandbox);
/* After live_stop, on the same disk and with the same client. */
bool live_start_again(struct live *live);
/* Formats and starts it, registers broker 2, which never runs, and makes two topics. "solo" is on
 * broker 1 and holds records in every codec. "pair" is on both: broker 1 leads partition 0, and
 * follows in partition 1. Ids and epochs are the same in every run. */
void live_start_furnished(struct live *live, struct sandbox *sandbox);
/* Upgrades the quorum of a furnished node. */
void live_make_dynamic(struct live *live);
/* Adds hints for the names, ids and epochs of a furnished node. Returns the id of "pair". */
struct uuid live_add_hints(struct workshop *workshop);
/* To partition 1. Any answer will do. */
void live_produce_to_pair(struct live *live);

/* Unless the node has halted, both of its listeners must answer. */
void live_require_answers(struct live *live);
/* Unless the node has halted, it must stop. The client can still be used. */
void live_stop(struct live *live);
/* After live_stop. */
void live_free(struct live *live);
