/* lab.h: whole nodes in a simulated world, and a client whose calls block. Time is virtual, so a
 * test can measure minutes exactly, and in a moment. Nothing here may be called from a task.
 *
 * Node N runs on the host "nN", with its data in /data. The client has one topic in mind, "t". */
#pragma once

#include "tests/unit/support/fixture.h"

#include "net/rpc.h"
#include "node/node.h"
#include "protocol/messages/all.h"
#include "record/builder.h"

enum { LAB_NODES_MAX = 3, LAB_BROKER_PORT = 9092, LAB_API_KEYS = 128 };

/* What a wait gives when it runs out. */
enum { LAB_NEVER_MS = 100 * 1000 };

#define LAB_TEXT(lab, ...) ((const char *)arena_format(&(lab)->arena, __VA_ARGS__).data)
#define ONE(pointer)                                                                               \
    { .items = (pointer), .count = 1 }

struct lab_node {
    struct host *host;
    struct process *process;
    struct env env;
    struct config *config;
    struct node *node;
    bool is_ready, has_stopped;
    struct rpc_client client; /* The client's connection to it. */

    /* Since its process started, or lab_reset_counts. */
    int64_t ops[IO_FREE_SPACE + 1]; /* By enum io_kind. */
    int64_t requests[LAB_API_KEYS]; /* That it sent, by API key. */
    int64_t lines[LOG_ERROR + 1];   /* In its log, by level. */
};

struct lab {
    struct fixture *fixture;             /* The client's. */
    struct arena arena;                  /* Lasts as long as the lab. */
    const char *settings;                /* Lines for every node, which beat the lab's own. */
    const char *topic_key, *topic_value; /* A setting for "t", or NULL. */
    int32_t node_count, voter_count;
    struct lab_node nodes[LAB_NODES_MAX + 1]; /* By id. */
    int64_t due;                              /* For conditions, to compare with. */
    struct rpc rpc;
};

struct lab *lab_create(void);
void lab_free(struct lab *lab);

/* Formats nodes that are all brokers, of which the first `voter_count` are controllers too. */
void lab_install(struct lab *lab, int32_t node_count, int32_t voter_count);
/* False if the node refuses its settings. */
bool lab_start(struct lab *lab, int32_t id);
/* Installs and starts them all, and waits until they are ready. */
void lab_launch(struct lab *lab, int32_t node_count, int32_t voter_count);
void lab_reset_counts(struct lab *lab);

void lab_advance(struct lab *lab, int64_t duration_ms);
int64_t lab_now_ms(const struct lab *lab);
/* How long it takes until `holds` does, to within 10 ms, or LAB_NEVER_MS. */
int64_t lab_await(struct lab *lab, bool (*holds)(struct lab *lab));

/* The response lasts until the next call. NULL if the node hangs up. */
const void *lab_call(struct lab *lab, int32_t id, const struct api_schema *api, int16_t version,
                     const void *request);

/* Creates "t" on the nodes whose ids are these digits. The first leads all its partitions. */
void lab_create_topic(struct lab *lab, int32_t partition_count, const char *ids);
/* As node 1 sees it. */
const struct image_topic *lab_topic(const struct lab *lab, const char *name);

/* A batch of one record. The zeroed one has a null key and value, and is for partition 0. */
struct lab_batch {
    int32_t partition;
    const char *key;
    size_t value_size; /* Of text that compresses. */
    int64_t age_ms;
    int64_t producer_id;
    int32_t sequence;
    bool awaits_all;
};

struct bytes lab_build(struct lab *lab, struct lab_batch batch);
/* To the leader. NULL if it hangs up. */
const struct produce_response_partition *lab_produce(struct lab *lab, struct lab_batch batch);
/* Fails the test unless all are accepted. */
void lab_produce_many(struct lab *lab, int count, struct lab_batch batch);

struct lab_files {
    int64_t count, size;
};

/* Those in a directory of the node whose names end in `suffix`. */
struct lab_files lab_files(struct lab *lab, int32_t id, const char *directory, const char *suffix);
