#include "sim/plan.h"

#include <stdio.h>

#include "config/config.h"
#include "sim/faults.h"
#include "sim/heap.h"
#include "sim/scrape.h"
#include "sim/swarm.h"
#include "sim/tenant.h"
#include "sim/words.h"

static struct name setting_value(const struct setting *setting, size_t choice, int64_t number) {
    struct name value;
    if (setting->choice_count > 0) {
        snprintf(value.text, sizeof value.text, "%.*s", BYTES_ARG(setting->choices[choice]));
    } else {
        snprintf(value.text, sizeof value.text, "%" PRId64, number);
    }
    return value;
}

/* After any that are due at the same time, so that a repro's lines keep their order. */
static void plan_add_fault(struct plan *plan, struct fault fault) {
    assert(plan->faults.count < FAULTS_MAX);
    struct fault *faults = plan->faults.items;
    size_t index = plan->faults.count++;
    for (; index > 0 && faults[index - 1].at_ms > fault.at_ms; index--)
        faults[index] = faults[index - 1];
    faults[index] = fault;
}

/* Times are independent of each other, so that faults bunch up and overlap now and then. */
static void plan_add_rate(struct plan *plan, const struct fault_rate *rate, int64_t boost,
                          bool overspends, struct rng *rng) {
    if (!rng_chance(rng, rate->chance)) return;
    /* Beyond the budget a partition may have to wait for an operator, who would never come. */
    if (overspends && fault_types[rate->model.kind]->harm == HARM_WIPED) return;
    int64_t duration_ms = plan->scenario->duration_ms;
    int64_t span_ms = boost * rng_between(rng, duration_ms / 2, duration_ms * 3 / 2);
    int64_t count = (span_ms + rng_between(rng, 0, rate->every_ms - 1)) / rate->every_ms;
    for (int64_t i = 0; i < count && plan->faults.count < FAULTS_MAX; i++) {
        struct fault fault = rate->model;
        fault.at_ms = rng_between(rng, 0, duration_ms - 1);
        fault.for_ms = range_pick(rate->for_ms, rng);
        fault.delay_ms = range_pick(rate->delay_ms, rng);
        if (overspends) fault.waits = false;
        plan_add_fault(plan, fault);
    }
}

void plan_make(struct plan *plan, const struct scenario *scenario, uint64_t seed) {
    plan->scenario = scenario;
    plan->seed = seed;
    plan->faults.count = 0;

    struct rng rng = rng_make(seed, "settings");
    for (size_t i = 0; i < scenario->settings.count; i++) {
        const struct setting *setting = &scenario->settings.items[i];
        size_t choice = rng_below(&rng, setting->choice_count);
        plan->values[i] = setting_value(setting, choice, range_pick(setting->range, &rng));
    }

    for (size_t i = 0; i < scenario->script.count; i++)
        plan_add_fault(plan, scenario->script.items[i]);
    rng = rng_make(seed, "schedule");
    bool overspends = rng_chance(&rng, scenario->overspend_chance);
    for (size_t i = 0; i < scenario->rates.count; i++)
        plan_add_rate(plan, &scenario->rates.items[i], swarm_boost(scenario, seed, i), overspends,
                      &rng);
}

const char *plan_log_dirs(const struct plan *plan) {
    const char *value = NULL;
    for (size_t i = 0; i < plan->scenario->settings.count; i++)
        if (bytes_equal_string(plan->scenario->settings.items[i].key, "log.dirs"))
            value = plan->values[i].text;
    return value;
}

struct name node_host_name(int32_t id) {
    struct name name;
    snprintf(name.text, sizeof name.text, "node%d", id);
    return name;
}

/* Every controller, at both of the addresses that it may have. */
static void write_bootstrap_servers(const struct scenario *scenario, struct writer *writer) {
    write_text(writer, "\ncontroller.quorum.bootstrap.servers=");
    for (int32_t id = 1; id <= (int32_t)scenario->nodes.count; id++)
        if (scenario->nodes.items[id - 1].is_controller)
            write_text(writer, "%s:%d,%s:%d,", node_host_name(id).text, CONTROLLER_PORT,
                       node_host_name(id).text, OTHER_CONTROLLER_PORT);
}

static void write_identity(const struct scenario *scenario, int32_t id, struct seat seat,
                           struct writer *writer) {
    const struct node_shape *node = &scenario->nodes.items[id - 1];
    const char *comma = node->is_broker && node->is_controller ? "," : "";
    write_text(writer, "node.id=%d\nprocess.roles=%s%s%s\n", id, node->is_broker ? "broker" : "",
               comma, node->is_controller ? "controller" : "");
    if (node->rack.text[0] != '\0') write_text(writer, "broker.rack=%s\n", node->rack.text);

    write_text(writer, "controller.listener.names=CONTROLLER\nlisteners=");
    if (node->is_broker && scenario_has_tenant(scenario))
        write_text(writer, "INNER://%s:%d,", node_host_name(id).text, SASL_PORT);
    if (node->is_broker) write_text(writer, "PLAINTEXT://:%d%s", BROKER_PORT, comma);
    if (node->is_controller)
        write_text(writer, "CONTROLLER://%s:%d", seat.lists_servers ? node_host_name(id).text : "",
                   seat.port);
    if (node->is_broker)
        write_text(writer, "\nadvertised.listeners=PLAINTEXT://%s:%d", node_host_name(id).text,
                   BROKER_PORT);

    if (seat.lists_servers) write_bootstrap_servers(scenario, writer);
    const char *separator = "\ncontroller.quorum.voters=";
    for (int32_t voter = 1; seat.lists_voters && voter <= (int32_t)scenario->nodes.count; voter++) {
        if (!scenario->nodes.items[voter - 1].is_controller) continue;
        write_text(writer, "%s%d@%s:%d", separator, voter, node_host_name(voter).text,
                   CONTROLLER_PORT);
        separator = ",";
    }
    /* An old client's Metadata request would make a topic before the admin does. */
    write_text(writer, "\nauto.create.topics.enable=false\nklamm.allow.small.segments=true\n");
    int offsets = scenario_offsets_topic(scenario);
    if (offsets >= 0)
        write_text(writer, "offsets.topic.num.partitions=%d\noffsets.topic.replication.factor=%d\n",
                   scenario->topics.items[offsets].partition_count,
                   scenario->topics.items[offsets].replica_count);
    int states = scenario_transactions_topic(scenario);
    if (states >= 0)
        write_text(writer,
                   "transaction.state.log.num.partitions=%d\n"
                   "transaction.state.log.replication.factor=%d\n",
                   scenario->topics.items[states].partition_count,
                   scenario->topics.items[states].replica_count);
}

/* Each setting goes on the line that it has in the scenario, which a complaint then names. */
void plan_write_seated(const struct plan *plan, int32_t id, struct seat seat,
                       struct writer *writer) {
    int line = 1;
    for (size_t i = 0; i < plan->scenario->settings.count; i++) {
        const struct setting *setting = &plan->scenario->settings.items[i];
        if (setting->topic != EVERY_NODE) continue;
        for (; line < setting->line; line++) write_int8(writer, '\n');
        write_text(writer, "%.*s=%s", BYTES_ARG(setting->key), plan->values[i].text);
    }
    write_int8(writer, '\n');
    swarm_write_settings(plan->scenario, plan->seed, writer);
    if (plan_log_dirs(plan) == NULL) write_text(writer, "log.dirs=" DATA_DIRECTORY "\n");
    write_identity(plan->scenario, id, seat, writer);
    tenants_write_properties(plan->scenario, writer);
    if (scenario_count_clients(plan->scenario, CLIENT_SCRAPER, 0) > 0)
        write_text(writer, "klamm.metrics.listener=:%d\n", SCRAPE_PORT);
}

static bool refuse(struct scenario_error *error, int line, const char *cause) {
    error->line = line;
    snprintf(error->text, sizeof error->text, "%s", cause);
    return false;
}

/* Takes the line from a complaint of the form "FILE:LINE: cause". */
static bool refuse_as_node(struct scenario_error *error, const char *complaint) {
    struct bytes place, cause, file, number;
    int64_t line;
    if (text_split(bytes_of_string(complaint), ": ", &place, &cause) &&
        text_split(place, ":", &file, &number) && bytes_parse_int64(number, &line))
        return refuse(error, (int)line, (const char *)cause.data);
    return refuse(error, 0, complaint);
}

/* A node only warns of a key that it does not know. Here that would test something unmeant. */
bool plan_resolve(const struct plan *plan, struct topic_config *topics,
                  struct scenario_error *error) {
    const struct scenario *scenario = plan->scenario;
    struct heap heap;
    struct writer text = {.env = heap_init(&heap)};
    plan_write_properties(plan, 1, &text);
    struct config_error cause;
    struct config_source source = {.file_name = "set", .text = writer_bytes(&text)};
    struct config *config = config_load(&heap.env, &source, &cause);
    writer_free(&text);
    if (config == NULL) return refuse_as_node(error, cause.text);
    for (size_t i = 0; i < scenario->topics.count; i++) topics[i] = config->topic_defaults;
    config_free(config);
    if (strncmp(heap.warning, "set:", 4) == 0) return refuse_as_node(error, heap.warning);

    for (size_t i = 0; i < scenario->settings.count; i++) {
        const struct setting *setting = &scenario->settings.items[i];
        struct bytes value = bytes_of_string(plan->values[i].text);
        if (setting->topic != EVERY_NODE &&
            !topic_config_set(&topics[setting->topic], setting->key, value, &cause))
            return refuse(error, setting->line, cause.text);
    }
    return true;
}

bool scenario_check_settings(const struct scenario *scenario, struct scenario_error *error) {
    struct plan plan = {.scenario = scenario};
    struct topic_config topics[TOPICS_MAX];
    for (size_t round = 0; round < CHOICES_MAX; round++) {
        for (size_t i = 0; i < scenario->settings.count; i++) {
            const struct setting *setting = &scenario->settings.items[i];
            plan.values[i] = setting_value(setting, round % MAX(setting->choice_count, 1),
                                           round == 0 ? setting->range.low : setting->range.high);
        }
        if (!plan_resolve(&plan, topics, error)) return false;
    }
    return true;
}
