/* A tenant is given rights and has them taken away, and checks that no node ever goes back on what
 * it has once shown, whatever it loses or has yet to load.
 *
 * Each of its lots is a user and a topic name, and passes through these stages and no others:
 *
 *     UNLISTED: no ACL -> ALLOWED: a password, then an ACL that allows -> DENIED: one that denies
 *
 * So a change that arrives late or twice does no harm. The tenant also has a quota, and checks that
 * its connection stays mute for as long as a reply says. */
#include "sim/tenant.h"

#include "metadata/acls.h"
#include "metadata/quotas.h"
#include "net/rpc.h"
#include "protocol/messages/all.h"
#include "security/bootstrap.h"
#include "security/sasl_client.h"
#include "sim/client.h"

#define PLAIN_ENTRY                                                                                \
    "org.apache.kafka.common.security.plain.PlainLoginModule required username=node password=n "   \
    "user_node=n user_guest=g;"
#define SCRAM_ENTRY                                                                                \
    "org.apache.kafka.common.security.scram.ScramLoginModule required username=node password=n;"

enum { LOT_COUNT = 4, BYTES_PER_SECOND = 1000, JUNK_SIZE = 700 };
enum { AMBUSH_INTERVAL_MS = 4, AMBUSH_TRIES_MAX = 800 };
enum stage { UNLISTED, ALLOWED, DENIED };

/* The nodes */

bool scenario_has_tenant(const struct scenario *scenario) {
    for (size_t i = 0; i < scenario->workloads.count; i++)
        if (scenario->workloads.items[i].kind == CLIENT_TENANT) return true;
    return false;
}

void tenants_write_properties(const struct scenario *scenario, struct writer *writer) {
    if (!scenario_has_tenant(scenario)) return;
    write_text(writer,
               "inter.broker.listener.name=INNER\n"
               "listener.security.protocol.map=INNER:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT\n"
               "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512\n"
               "sasl.jaas.config=" SCRAM_ENTRY "\n"
               "listener.name.inner.plain.sasl.jaas.config=" PLAIN_ENTRY "\n"
               "listener.name.controller.plain.sasl.jaas.config=" PLAIN_ENTRY "\n"
               "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n");
    /* The other clients are anonymous. With a surveyor about, their requests are screened too. */
    write_text(writer, "%s",
               scenario_count_clients(scenario, CLIENT_SURVEYOR, 0) > 0
                   ? "super.users=User:node\nallow.everyone.if.no.acl.found=true\n"
                   : "super.users=User:node;User:ANONYMOUS\n");
}

bool tenants_format(struct task *task, const struct scenario *scenario, const struct config *config,
                    struct feature_levels levels) {
    if (!scenario_has_tenant(scenario) || !config->is_controller)
        return levels.of[0] == METADATA_DEFAULT ||
               bootstrap_write(task, config, levels, &(struct credential_array){0});
    /* "n", salted as this says, to spare each run the milliseconds. */
    static const char text[] = "SCRAM-SHA-256=[name=node,salt=c2FsdA==,"
                               "saltedpassword=b+tsifX9QwQEJsleRNhsPdPs8CgNZiRQaEyJuL4m+1Y=]";
    struct arena arena = {.env = task->env};
    struct user_scram_credential_record credential;
    bool is_written =
        bootstrap_parse(task, bytes_of_string(text), &arena, &credential) == NULL &&
        bootstrap_write(task, config, levels, &(struct credential_array){&credential, 1});
    arena_free(&arena);
    return is_written;
}

/* The tenant */

struct lot {
    struct name name;
    struct sasl_identity user;
    bool has_asked_for_password;
    enum stage asked, last;
    enum stage shown[NODES_MAX + 1]; /* The least that each node has been seen to have. */
};

struct tenant {
    struct client client;
    struct lot lots[LOT_COUNT];
    struct sasl_identity guest;
    bool opens_unlisted, is_granted;

    /* Of the visit in progress. */
    struct task *task;
    int32_t node;
    struct rpc_client connection;
    struct rpc rpc;
    bool is_refused; /* The node is down. */
};

/* As a super user. Each gives true once the change has committed. */

static bool ask_for_password(struct task *task, struct client *client, struct lot *lot,
                             struct arena *arena) {
    struct bytes salt = bytes_of_string("pepper");
    struct scram_key salted = scram_salt_password(task, lot->user.mechanism, lot->user.password,
                                                  salt, SCRAM_ITERATIONS_MIN);
    struct alter_user_scram_credentials_request request = {0};
    *ARENA_PUSH(arena, request.upsertions) =
        (struct alter_user_scram_credentials_request_upsertion){
            lot->user.user, (int8_t)lot->user.mechanism, SCRAM_ITERATIONS_MIN, salt,
            scram_key_bytes(&salted)};
    lot->has_asked_for_password = true;
    const struct api_schema *api = &alter_user_scram_credentials_api;
    const struct alter_user_scram_credentials_response *response =
        wire_call(task, client, client_pick_broker(client), api, 0, &request, arena);
    return response != NULL && response->results.count == 1 &&
           client_check_error(client, api, response->results.items[0].error_code) &&
           response->results.items[0].error_code == KAFKA_NONE;
}

static bool ask_for_acl(struct task *task, struct client *client, struct lot *lot,
                        struct arena *arena) {
    struct create_acls_request request = {0};
    *ARENA_PUSH(arena, request.creations) = (struct create_acls_request_creation){
        ACL_TOPIC,
        bytes_of_string(lot->name.text),
        rng_chance(&client->rng, 50 * PERCENT) ? ACL_LITERAL : ACL_PREFIXED,
        bytes_of_string("User:*"),
        bytes_of_string("*"),
        ACL_ALL,
        lot->asked == ALLOWED ? ACL_ALLOW : ACL_DENY};
    int32_t broker = client_pick_broker(client);
    const struct create_acls_response *response = wire_call(
        task, client, broker, &create_acls_api, client_pick_version(client, 1, 3), &request, arena);
    return response != NULL && response->results.count == 1 &&
           client_check_error(client, &create_acls_api, response->results.items[0].error_code) &&
           response->results.items[0].error_code == KAFKA_NONE;
}

static bool ask_for_quota(struct task *task, struct client *client, struct lot *lot,
                          struct arena *arena) {
    (void)lot;
    struct alter_client_quotas_request request = {0};
    struct alter_client_quotas_request_entry *entry = ARENA_PUSH(arena, request.entries);
    *ARENA_PUSH(arena, entry->entity) = (struct alter_client_quotas_request_entity){
        bytes_of_string("client-id"), bytes_of_string(client->name.text)};
    *ARENA_PUSH(arena, entry->ops) = (struct alter_client_quotas_request_op){
        bytes_of_string("producer_byte_rate"), bits_of_float(BYTES_PER_SECOND)};
    int32_t broker = client_pick_broker(client);
    const struct alter_client_quotas_response *response =
        wire_call(task, client, broker, &alter_client_quotas_api, client_pick_version(client, 0, 1),
                  &request, arena);
    return response != NULL && response->entries.count == 1 &&
           client_check_error(client, &alter_client_quotas_api,
                              response->entries.items[0].error_code) &&
           response->entries.items[0].error_code == KAFKA_NONE;
}

static void insist(struct task *task, struct client *client, struct lot *lot,
                   bool (*ask)(struct task *, struct client *, struct lot *, struct arena *)) {
    for (bool is_done = false; !is_done;) {
        client_back_off(task, client);
        struct arena arena = {.env = task->env};
        is_done = ask(task, client, lot, &arena);
        arena_free(&arena);
    }
}

static void tenant_grant(struct task *task, void *argument) {
    struct tenant *tenant = argument;
    struct client *client = &tenant->client;
    insist(task, client, NULL, ask_for_quota);
    for (struct lot *lot = tenant->lots; lot < tenant->lots + LOT_COUNT; lot++) {
        insist(task, client, lot, ask_for_password);
        while (lot->asked < lot->last) {
            if (!client->run->healed)
                task_sleep(task, rng_between(&client->rng, 0, 10 * client->workload->every_ms));
            lot->asked++;
            insist(task, client, lot, ask_for_acl);
            CLIENT_TRACE(client, "%s is %s", lot->name.text,
                         lot->asked == ALLOWED ? "allowed" : "denied");
        }
    }
    tenant->is_granted = true;
}

/* Visits. Each has one connection, and ends when that fails. */

static const void *visit_call(void *context, const struct api_schema *api, int16_t version,
                              const void *request) {
    struct tenant *tenant = context;
    rpc_release(&tenant->rpc);
    tenant->rpc = (struct rpc){api, version, request, tenant->client.timeout_ms};
    tenant->is_refused =
        rpc_call(tenant->task, &tenant->connection, &tenant->rpc) == STATUS_REFUSED;
    return tenant->rpc.response;
}

static struct sasl_outcome visit_log_in(struct tenant *tenant, struct sasl_identity *identity) {
    return sasl_log_in(tenant->task, identity, (struct sasl_carrier){tenant, visit_call});
}

/* The answer must fit a stage that has been asked for, and none before those already shown. */
static void visit_judge(struct tenant *tenant, struct lot *lot, const struct api_schema *api,
                        int16_t error) {
    bool is_denied = error == KAFKA_TOPIC_AUTHORIZATION_FAILED;
    enum stage *shown = &lot->shown[tenant->node];
    for (enum stage stage = *shown; stage <= lot->asked; stage++) {
        if (is_denied != (stage == DENIED || (stage == UNLISTED && !tenant->opens_unlisted)))
            continue;
        *shown = stage;
        return;
    }
    CLIENT_FAIL(&tenant->client, is_denied ? "right-lost" : "unauthorized-access",
                "node %d answers %s of %s with %s, against its ACLs", tenant->node, api->name,
                lot->name.text, kafka_error_name(error));
}

/* This and the next give false if the connection has failed. */
static bool visit_describe(struct tenant *tenant, struct lot *lot) {
    struct describe_configs_request_resource resource = {RESOURCE_TOPIC,
                                                         bytes_of_string(lot->name.text)};
    const struct describe_configs_request request = {.resources = {&resource, 1}};
    const struct describe_configs_response *response =
        visit_call(tenant, &describe_configs_api, 4, &request);
    if (response == NULL || response->results.count != 1) return false;
    visit_judge(tenant, lot, &describe_configs_api, response->results.items[0].error_code);
    return true;
}

/* The topic does not exist, so the bytes only count against the quota. */
static bool visit_produce(struct tenant *tenant, struct lot *lot) {
    static const uint8_t junk[JUNK_SIZE];
    struct produce_request_partition partition = {.records.bytes = BYTES_OF(junk)};
    struct produce_request_topic topic = {.name = bytes_of_string(lot->name.text),
                                          .partition_data = {&partition, 1}};
    const struct produce_request request = {.acks = 1, .topic_data = {&topic, 1}};
    for (int64_t mute_until_ms = 0, left = 3; left > 0; left--) {
        int64_t sent_ms = env_now_ms(tenant->task->env);
        const struct produce_response *response = visit_call(tenant, &produce_api, 9, &request);
        if (response == NULL) return false;
        if (env_now_ms(tenant->task->env) < mute_until_ms)
            CLIENT_FAIL(&tenant->client, "quota-ignored", "node %d answered during a throttle",
                        tenant->node);
        mute_until_ms = sent_ms + response->throttle_time_ms;
        FOR_EACH (answers, response->responses)
            FOR_EACH (answer, answers->partition_responses)
                visit_judge(tenant, lot, &produce_api, answer->error_code);
    }
    return true;
}

/* Lets the session run out, and then either renews it or finds it ended. */
static void visit_linger(struct tenant *tenant, struct lot *lot, struct sasl_identity *identity,
                         int64_t lifetime_ms) {
    task_sleep(tenant->task, lifetime_ms + 1);
    if (rng_chance(&tenant->client.rng, 50 * PERCENT)) {
        if (visit_describe(tenant, lot))
            CLIENT_FAIL(&tenant->client, "unauthorized-access",
                        "node %d answers after the session has ended", tenant->node);
        return;
    }
    enum status status = visit_log_in(tenant, identity).status;
    if (status == STATUS_OK) visit_describe(tenant, lot);
    if (status == STATUS_DENIED)
        CLIENT_FAIL(&tenant->client, "right-lost", "node %d does not renew a session",
                    tenant->node);
}

static void visit(struct tenant *tenant, struct lot *lot, bool as_broker) {
    struct rng *rng = &tenant->client.rng;
    struct sasl_identity impostor = {MECHANISM_PLAIN, tenant->guest.user, lot->user.password};
    struct sasl_identity *choices[] = {&tenant->guest, &tenant->guest, &lot->user, &lot->user,
                                       &impostor};
    struct sasl_identity *identity = choices[rng_below(rng, COUNT_OF(choices))];
    bool must_open = identity == &tenant->guest ||
                     (identity == &lot->user && lot->shown[tenant->node] >= ALLOWED);
    struct sasl_outcome outcome = visit_log_in(tenant, identity);
    if (outcome.status == STATUS_DENIED && must_open)
        CLIENT_FAIL(&tenant->client, "right-lost", "node %d turns %.*s away: %s", tenant->node,
                    BYTES_ARG(identity->user), outcome.problem);
    if (outcome.status != STATUS_OK) return;
    if (identity == &impostor || (identity == &lot->user && !lot->has_asked_for_password))
        CLIENT_FAIL(&tenant->client, "unauthorized-access",
                    "node %d lets %.*s in with a password that was never set", tenant->node,
                    BYTES_ARG(identity->user));

    bool is_open = as_broker && rng_chance(rng, 20 * PERCENT) ? visit_produce(tenant, lot)
                                                              : visit_describe(tenant, lot);
    if (is_open && outcome.lifetime_ms > 0 && !tenant->client.run->healed &&
        rng_chance(rng, 3 * PERCENT))
        visit_linger(tenant, lot, identity, outcome.lifetime_ms);
}

/* Once all is granted, every node must come to show each lot's last stage. Where that looks like
 * the first, the node may never be seen to pass through the one between. */
static bool lot_is_settled(const struct tenant *tenant, const struct lot *lot, int32_t node) {
    return lot->shown[node] == lot->last || tenant->opens_unlisted == (lot->last == ALLOWED);
}

static const char *tenant_unfinished(const struct client *client) {
    const struct tenant *tenant = (const struct tenant *)client;
    if (!tenant->is_granted) return "has not been given all its passwords and ACLs";
    for (int32_t node = 1; node <= client->run->node_count; node++)
        for (size_t i = 0; i < LOT_COUNT; i++)
            if (!lot_is_settled(tenant, &tenant->lots[i], node))
                return "has not seen its last ACLs on every node";
    return NULL;
}

static void tenant_visit(struct task *task, void *argument) {
    struct tenant *tenant = argument;
    struct client *client = &tenant->client;
    const struct run *run = client->run;
    tenant->task = task;
    for (;;) {
        task_sleep(task,
                   rng_between(&client->rng, 1, run->healed ? 20 : client->workload->every_ms));
        tenant->node = (int32_t)rng_between(&client->rng, 1, run->node_count);
        host_set bit = host_bit(tenant->node);
        bool as_broker = (run->controllers & bit) == 0 ||
                         ((run->brokers & bit) != 0 && rng_chance(&client->rng, 50 * PERCENT));
        rpc_client_aim(&tenant->connection, node_host_name(tenant->node).text,
                       as_broker ? SASL_PORT : CONTROLLER_PORT);
        struct lot *lot = &tenant->lots[rng_below(&client->rng, LOT_COUNT)];
        visit(tenant, lot, as_broker);
        /* A controller loads within moments of its start, so the tenant lies in wait for that. */
        for (int tries = 0; tenant->is_refused && !as_broker && tries < AMBUSH_TRIES_MAX; tries++) {
            task_sleep(task, AMBUSH_INTERVAL_MS);
            if (visit_log_in(tenant, &tenant->guest).status != STATUS_OK) continue;
            for (lot = tenant->lots; lot < tenant->lots + LOT_COUNT; lot++)
                if (!visit_describe(tenant, lot)) break;
        }
        rpc_client_close(&tenant->connection);
    }
}

void tenant_start(struct run *run, const struct workload *workload) {
    struct tenant *tenant = client_create(run, workload, "tenant", sizeof *tenant);
    struct client *client = &tenant->client;
    client->unfinished = tenant_unfinished;
    tenant->opens_unlisted = run->members[1].config->allow_everyone_if_no_acl_found;
    tenant->guest =
        (struct sasl_identity){MECHANISM_PLAIN, bytes_of_string("guest"), bytes_of_string("g")};
    tenant->connection = (struct rpc_client){.env = &client->env, .client_id = client->name.text};
    tenant->rpc.arena.env = &client->env;
    for (int i = 0; i < LOT_COUNT; i++) {
        struct lot *lot = &tenant->lots[i];
        snprintf(lot->name.text, sizeof lot->name.text, "lot-%zu-%d", client->index, i);
        lot->last = i % 2 == 0 ? DENIED : ALLOWED;
        lot->user = (struct sasl_identity){i == 0 ? MECHANISM_SCRAM_512 : MECHANISM_SCRAM_256,
                                           bytes_of_string(lot->name.text), bytes_of_string("p")};
    }
    task_spawn(&client->env, &client->tasks, tenant_grant, tenant);
    task_spawn(&client->env, &client->tasks, tenant_visit, tenant);
}
