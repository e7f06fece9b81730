#include "replica/verification.h"

#include "base/probe.h"
#include "log/transactions.h"
#include "replica/partition.h"

enum {
    /* While the producer's previous transaction is still getting its markers. Asking again from
     * here costs less than having the client send its batch again. */
    RETRY_BACKOFF_MS = 5,
    RETRY_TOTAL_MS = 100,
    SLOW_ANSWER_MS = 400, /* Under BUGGIFY. */
    VOIDED_MAX = 3,       /* Times that a marker may send us back to the coordinator. */
};

static struct txn_intent item_intent(const struct verification *verification,
                                     const struct verification_item *item) {
    return (struct txn_intent){verification->producer_id, verification->producer_epoch,
                               item->sequence, verification->adds};
}

/* NULL, with the item's error set, unless this broker leads it. */
static struct log *item_find_log(const struct verification *verification,
                                 struct verification_item *item) {
    const struct partition *partition = replicas_find(verification->replicas, item->key);
    if (partition != NULL && partition->role == ROLE_LEADER) return partition->log;
    item->error = KAFKA_NOT_LEADER_OR_FOLLOWER;
    return NULL;
}

/* Takes guards for the items that are asked. False if none needs the coordinator after all. */
static bool verification_ask(struct verification *verification) {
    struct replicas *replicas = verification->replicas;
    const struct transaction_hooks *hooks = &replicas->transactions;
    bool asks = false;
    FOR_EACH (item, verification->items) {
        struct log *log = item->is_asked ? item_find_log(verification, item) : NULL;
        item->is_asked = false;
        if (log == NULL) continue;
        item->error = log_take_guard(log, item_intent(verification, item), &item->guard);
        if (item->error != KAFKA_NONE || item->guard == 0) continue;
        if (!verification->adds && BUG(replicas->env, "unverified-first-append")) continue;
        if (hooks->ask_coordinator == NULL) item->error = KAFKA_COORDINATOR_NOT_AVAILABLE;
        item->is_asked = item->error == KAFKA_NONE;
        asks |= item->is_asked;
    }
    if (asks) hooks->ask_coordinator(hooks->context, verification);
    return asks;
}

bool verification_start(struct replicas *replicas, struct verification *verification) {
    verification->replicas = replicas;
    verification->retry_until_ms = env_now_ms(replicas->env) + RETRY_TOTAL_MS;
    FOR_EACH (item, verification->items) {
        item->is_asked = verification->producer_id >= 0;
        if (!item->is_asked) item->error = KAFKA_INVALID_PRODUCER_ID_MAPPING;
    }
    return verification_ask(verification);
}

static void verification_on_retry(struct timer *timer) {
    struct verification *verification = CONTAINER_OF(timer, struct verification, retry);
    if (!verification_ask(verification)) verification->done(verification);
}

/* As the producer's client expects it from a partition. */
static enum kafka_error verification_translate(const struct verification *verification,
                                               enum kafka_error error) {
    if (error == KAFKA_PRODUCER_FENCED) return KAFKA_INVALID_PRODUCER_EPOCH;
    if (error == KAFKA_CLUSTER_AUTHORIZATION_FAILED ||
        (error == KAFKA_TRANSACTION_ABORTABLE && !verification->knows_abortable))
        return KAFKA_INVALID_TXN_STATE;
    return error;
}

/* The marker may have ended this transaction, or been a late copy of the previous one's. Only the
 * coordinator can tell. */
static bool item_was_voided(const struct verification *verification,
                            struct verification_item *item) {
    const struct log *log = item->error == KAFKA_NONE ? item_find_log(verification, item) : NULL;
    return log != NULL && !log_honours_guard(log, item_intent(verification, item), item->guard);
}

static void verification_conclude(struct verification *verification) {
    struct env *env = verification->replicas->env;
    bool may_wait = verification->adds && env_now_ms(env) < verification->retry_until_ms;
    bool waits = false, is_voided = false;
    FOR_EACH (item, verification->items) {
        if (!item->is_asked) continue;
        item->error = verification_translate(verification, item->error);
        bool is_early = may_wait && item->error == KAFKA_CONCURRENT_TRANSACTIONS;
        bool is_late =
            verification->voided_count < VOIDED_MAX && item_was_voided(verification, item);
        item->is_asked = is_early || is_late;
        waits |= is_early;
        is_voided |= is_late;
    }
    if (is_voided) {
        PROBE(env, "marker-during-verification");
        verification->voided_count++;
    }
    if (waits) {
        PROBE(env, "verification-waits-for-markers");
        timer_start(env, &verification->retry, RETRY_BACKOFF_MS, verification_on_retry);
    } else if (is_voided) {
        timer_start(env, &verification->retry, 0, verification_on_retry);
    } else {
        verification->done(verification);
    }
}

static void verification_on_slow_answer(struct timer *timer) {
    verification_conclude(CONTAINER_OF(timer, struct verification, retry));
}

void verification_answered(struct verification *verification) {
    struct env *env = verification->replicas->env;
    if (BUGGIFY(env, "verification-answer-is-slow")) {
        timer_start(env, &verification->retry, SLOW_ANSWER_MS, verification_on_slow_answer);
    } else {
        verification_conclude(verification);
    }
}
