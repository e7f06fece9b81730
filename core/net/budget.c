#include "net/budget.h"

#include "base/probe.h"

enum { STALL_CHECK_MS = 100 };

static void budget_on_timer(struct timer *timer);

static struct claim *budget_first_waiter(const struct budget *budget) {
    const struct list *queue = budget->growers.count > 0 ? &budget->growers : &budget->newcomers;
    return LIST_FIRST(queue, struct claim, link);
}

void budget_add(struct budget *budget, int64_t size) {
    budget->used += size;
    assert(budget->used >= 0);
    if (size > 0) return;
    if (budget_first_waiter(budget) == NULL)
        timer_stop(&budget->timer);
    else if (budget->timer.deadline_ms > env_now_ms(budget->env) + 1)
        timer_start(budget->env, &budget->timer, 1, budget_on_timer);
}

bool budget_is_ample(const struct budget *budget, size_t size) {
    return budget->used + (int64_t)size <= budget->size_max / 2 &&
           budget_first_waiter(budget) == NULL;
}

static void claim_refresh(struct claim *claim) {
    list_remove(&claim->link);
    list_push(&claim->budget->holders, &claim->link);
    claim->progress_size = 0;
    claim->progress_ms = env_now_ms(claim->budget->env);
}

/* Gives the claim what it wants, if the budget allows. */
static bool claim_try(struct claim *claim) {
    struct budget *budget = claim->budget;
    int64_t growth = (int64_t)claim->wanted_size - (int64_t)claim->size;
    if (growth > 0 && budget->used + growth > budget->size_max && budget->overdrawn != claim) {
        if (budget->overdrawn != NULL || budget->used > budget->size_max) return false;
        PROBE(budget->env, "request-budget-overdrawn");
        budget->overdrawn = claim;
    }
    claim->size = claim->wanted_size;
    claim_refresh(claim);
    budget_add(budget, growth);
    return true;
}

bool claim_resize(struct claim *claim, struct budget *budget, size_t size) {
    assert(!claim_is_waiting(claim) && (claim->budget == NULL || claim->budget == budget));
    if (size == claim->size) return true;
    claim->budget = budget;
    claim->wanted_size = size;
    /* One that has begun goes ahead of newcomers, since it will give its memory back sooner. */
    if ((claim->size > 0 || budget_first_waiter(budget) == NULL) && claim_try(claim)) return true;

    PROBE(budget->env, "request-waits-for-memory");
    list_remove(&claim->link);
    list_push(claim->size > 0 ? &budget->growers : &budget->newcomers, &claim->link);
    if (!timer_is_running(&budget->timer))
        timer_start(budget->env, &budget->timer, STALL_CHECK_MS, budget_on_timer);
    return false;
}

void claim_release(struct claim *claim) {
    struct budget *budget = claim->budget;
    if (budget == NULL) return;
    list_remove(&claim->link);
    if (budget->overdrawn == claim) budget->overdrawn = NULL;
    budget_add(budget, -(int64_t)claim->size);
    claim->budget = NULL;
    claim->size = claim->wanted_size = 0;
}

void claim_note_arrival(struct claim *claim, size_t size) {
    if (claim->budget == NULL || claim_is_waiting(claim)) return;
    claim->progress_size += size;
    size_t due_size = MAX((size_t)CLAIM_PROGRESS_SIZE, claim->size / CLAIM_PROGRESS_PARTS);
    if (claim->progress_size >= due_size) claim_refresh(claim);
}

/* `judged_ms` is when this was due. If the node itself has been held up since, what the peers sent
 * meanwhile has not been counted. */
static void budget_serve(struct budget *budget, int64_t judged_ms) {
    for (struct claim *waiter; (waiter = budget_first_waiter(budget)) != NULL;) {
        if (claim_try(waiter)) {
            waiter->on_granted(waiter);
            continue;
        }
        struct claim *holder = LIST_FIRST(&budget->holders, struct claim, link);
        if (holder == NULL || judged_ms - holder->progress_ms < CLAIM_STALL_MS) return;
        claim_refresh(holder);
        holder->on_stalled(holder);
    }
}

static void budget_on_timer(struct timer *timer) {
    struct budget *budget = CONTAINER_OF(timer, struct budget, timer);
    budget_serve(budget, timer->deadline_ms);
    if (budget_first_waiter(budget) != NULL)
        timer_start(budget->env, timer, STALL_CHECK_MS, budget_on_timer);
}
