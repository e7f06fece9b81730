/* A seat that one transactional producer after another fills. Each writes to random partitions, and
 * commits or aborts. One that is paused is replaced, and wakes as a zombie beside its successor. */
#include "sim/txn_producer.h"

enum { ROUNDS_MAX = 3, WRITES_MAX = 3, NEW_ID_CHANCE = 25 * PERCENT };

struct transactor {
    struct client client;
    struct transactor_process *current; /* NULL once it has ended. */
    struct signal vacated;
    size_t process_count; /* Zombies too. */
    bool is_finished;     /* It has committed a transaction that began after the faults. */
};

struct transactor_process {
    struct txn_producer producer;
    struct transactor *seat;
};

static void transactor_think(struct task *task, struct client *client) {
    task_sleep(task, rng_between(&client->rng, 0, client->workload->every_ms / 2));
}

static bool process_transact(struct task *task, struct txn_producer *producer) {
    struct client *client = producer->client;
    for (int64_t left = rng_between(&client->rng, 1, ROUNDS_MAX);
         left > 0 && producer->state == TXN_PRODUCER_READY; left--) {
        uint32_t batches[WRITES_MAX];
        size_t count = (size_t)rng_between(&client->rng, 1, WRITES_MAX);
        txn_producer_make_batches(producer, batches, count);
        txn_producer_write(task, producer, batches, count);
        transactor_think(task, client);
    }
    bool aborts = !client->run->healed && rng_chance(&client->rng, client->workload->abort_chance);
    return txn_producer_end(task, producer, !aborts);
}

static void process_run(struct task *task, void *argument) {
    struct transactor_process *process = argument;
    struct transactor *seat = process->seat;
    struct client *client = &seat->client;
    while (!seat->is_finished && txn_producer_begin(task, &process->producer)) {
        bool is_last = client->run->healed;
        if (process_transact(task, &process->producer) && is_last) seat->is_finished = true;
        /* A zombie whose id nobody took is never fenced. */
        if (seat->current != process && rng_chance(&client->rng, 50 * PERCENT)) break;
        /* Half begin the next at once, while the markers are still on their way. */
        if (rng_chance(&client->rng, 50 * PERCENT)) transactor_think(task, client);
    }
    CLIENT_TRACE(client, "process %u ends", process->producer.process);
    if (seat->current == process) {
        seat->current = NULL;
        signal_raise(&seat->vacated);
    }
    seat->process_count--;
    memory_free(task->env, process);
}

/* Waits until the process ends or is paused, or kills it. */
static void transactor_watch(struct task *task, struct transactor *seat) {
    struct client *client = &seat->client;
    enum status status =
        signal_wait(task, &seat->vacated, range_pick(client->workload->life_ms, &client->rng));
    while (client->run->healed && seat->current != NULL) signal_wait(task, &seat->vacated, FOREVER);
    if (seat->current == NULL) return;
    seat->current->producer.on_pause = NULL;
    if (status == STATUS_TIMED_OUT) {
        CLIENT_TRACE(client, "process %u is killed", seat->current->producer.process);
        seat->current->producer.state = TXN_PRODUCER_DEAD;
        for (int32_t id = 1; id <= client->run->node_count; id++) wire_close(client, id);
    }
    seat->current = NULL;
}

static bool transactor_is_done(const struct transactor *seat) {
    const struct run *run = seat->client.run;
    return seat->is_finished || (run->healed && txn_model_is_excused(&run->transactions));
}

static void transactor_run(struct task *task, void *argument) {
    struct transactor *seat = argument;
    struct client *client = &seat->client;
    for (uint32_t id = 0; !transactor_is_done(seat);) {
        struct transactor_process *process = MEMORY_NEW(task->env, struct transactor_process);
        /* What is left open under the old id ends only by its timeout. */
        id += rng_chance(&client->rng, NEW_ID_CHANCE);
        txn_producer_init(&process->producer, client, id);
        process->producer.on_pause = &seat->vacated;
        process->seat = seat;
        seat->current = process;
        seat->process_count++;
        task_spawn(&client->env, &client->tasks, process_run, process);
        transactor_watch(task, seat);
        client_back_off(task, client);
    }
}

static const char *transactor_unfinished(const struct client *client) {
    const struct transactor *seat = (const struct transactor *)client;
    if (!transactor_is_done(seat)) return "has not committed its last transaction";
    return seat->process_count > 0 ? "has a process that is still in a transaction" : NULL;
}

void transactor_start(struct run *run, const struct workload *workload) {
    struct transactor *seat = client_create(run, workload, "transactor", sizeof *seat);
    seat->client.unfinished = transactor_unfinished;
    task_spawn(&seat->client.env, &seat->client.tasks, transactor_run, seat);
}
