#include "net/admission.h"

#include "base/fs.h"
#include "base/probe.h"
#include "config/address.h"
#include "config/text.h"

enum {
    /* Clients leave one handle in so many to files and other nodes, which leave half of that. */
    RESERVE_SHARE = 8,
    RESERVE_MAX = 1024,
    EXPENDABLE_IDLE_MS =
        5000, /* When handles are short, a newcomer displaces one that is so idle. */
    SHED_AT_ONCE = 4,
    RECHECK_MS = 100, /* Nothing signals that a file has closed, or that time has passed. */
    DETAINED_MAX = 64,
    COMPLAINT_INTERVAL_MS = 5000,
};

struct entrance *admission_entrance(struct admission *admission, const char *listener) {
    for (size_t i = 0; i < admission->entrance_count; i++)
        if (strcmp(admission->entrances[i].name, listener) == 0) return &admission->entrances[i];
    return NULL;
}

static bool may_complain(struct env *env, int64_t *quiet_until_ms) {
    if (env_now_ms(env) < *quiet_until_ms) return false;
    *quiet_until_ms = env_now_ms(env) + COMPLAINT_INTERVAL_MS;
    return true;
}

/* Addresses. Each rank has its own count, so that a client cannot lock out a broker on its host. */

struct tally_key {
    uint8_t rank, address_size, address[16];
};

static struct tally_key tally_key(const struct io_peer *peer, enum rank rank) {
    struct tally_key key = {(uint8_t)rank, peer->address_size};
    memcpy(key.address, peer->address, peer->address_size);
    return key;
}

static bool admission_tallies(const struct admission *admission, enum rank rank) {
    return rank != RANK_CONTROLLER && (admission->address_count_max != NO_CONNECTION_LIMIT ||
                                       map_count(&admission->overrides) > 0);
}

static int64_t *number_at(struct map *numbers, struct bytes key) {
    int64_t *number = map_get(numbers, key);
    if (number == NULL) map_put(numbers, key, number = MEMORY_NEW(numbers->env, int64_t));
    return number;
}

static void numbers_free(struct map *numbers) {
    MAP_FOR_EACH (int64_t, number, numbers) memory_free(numbers->env, number);
    map_free(numbers);
}

static void seat_tally(const struct seat *seat, int change) {
    struct admission *admission = seat->admission;
    if (!admission_tallies(admission, seat->entrance->rank)) return;
    struct tally_key key = tally_key(seat->peer, seat->entrance->rank);
    if ((*number_at(&admission->tallies, BYTES_OF(key)) += change) == 0)
        memory_free(admission->env, map_remove(&admission->tallies, BYTES_OF(key)));
}

static bool address_is_full(const struct admission *admission, const struct io_peer *peer,
                            enum rank rank) {
    if (!admission_tallies(admission, rank)) return false;
    struct tally_key key = tally_key(peer, rank);
    const int64_t *count = map_get(&admission->tallies, BYTES_OF(key));
    const int64_t *own_max =
        map_get(&admission->overrides, bytes_make(peer->address, peer->address_size));
    return (count != NULL ? *count : 0) >=
           (own_max != NULL ? *own_max : admission->address_count_max);
}

/* Seats */

void seat_take(struct seat *seat) {
    seat->used_ms = env_now_ms(seat->admission->env);
    list_push(&seat->admission->seats[seat->entrance->rank], &seat->link);
    seat->entrance->count++;
    seat_tally(seat, 1);
}

static bool seat_is_held(const struct seat *seat) {
    return seat->link.list != NULL && seat->link.list != &seat->admission->leaving;
}

void seat_use(struct seat *seat) {
    if (!seat_is_held(seat)) return;
    struct list *seats = seat->link.list;
    list_remove(&seat->link);
    list_push(seats, &seat->link);
    seat->used_ms = env_now_ms(seat->admission->env);
}

void seat_leave(struct seat *seat) {
    if (!seat_is_held(seat)) return;
    list_remove(&seat->link);
    list_push(&seat->admission->leaving, &seat->link);
    seat->entrance->count--;
    seat_tally(seat, -1);
}

void seat_free(struct seat *seat) {
    if (seat->link.list == NULL) return;
    list_remove(&seat->link);
    signal_raise(&seat->admission->room_made);
}

static struct seat *admission_idlest(const struct admission *admission, enum rank rank) {
    return LIST_FIRST(&admission->seats[rank], struct seat, link);
}

static void seat_evict(struct seat *seat, const char *reason) {
    struct admission *admission = seat->admission;
    PROBE(admission->env, "connection-evicted");
    if (may_complain(admission->env, &admission->quiet_until_ms))
        log_warn(admission->env,
                 "Closing the connections that have been idle longest, such as that from %s: %s.",
                 seat->peer->text, reason);
    admission->env->meters.refused_connections++;
    seat->evict(seat);
}

/* Counts */

static int64_t admission_count(const struct admission *admission) {
    return (int64_t)(admission->seats[RANK_CLIENT].count + admission->seats[RANK_BROKER].count);
}

static void admission_trim(struct admission *admission, int64_t count_max) {
    while (admission_count(admission) > count_max && admission->seats[RANK_CLIENT].count > 0)
        seat_evict(admission_idlest(admission, RANK_CLIENT), "this broker is at max.connections");
}

void admission_on_limits(struct admission *admission, struct bytes overrides) {
    admission->overrides.env = admission->tallies.env = admission->env;
    numbers_free(&admission->overrides);
    numbers_free(&admission->tallies);
    struct address address;
    int64_t count;
    for (struct bytes item; text_next_item(&overrides, &item);)
        if (address_parse_count(item, &address, &count))
            *number_at(&admission->overrides, address_bytes(&address)) = count;
    for (size_t rank = 0; rank < RANK_COUNT; rank++)
        LIST_FOR_EACH (struct seat, seat, &admission->seats[rank], link) seat_tally(seat, 1);
    admission_trim(admission, admission->count_max);
    signal_raise(&admission->room_made);
}

/* Handles */

#define HANDLES_ARE_SHORT "the process is short of file descriptors (ulimit -n)"

static bool handles_are_short(const struct admission *admission, enum rank rank) {
    const struct io *io = admission->env->io;
    int64_t reserve = MIN(io->handles_max / RESERVE_SHARE, RESERVE_MAX);
    int64_t free_count = io->handles_max - io->handles_open + (int64_t)admission->leaving.count;
    return free_count < (rank == RANK_CLIENT ? reserve : reserve / 2);
}

/* The newcomer has its handle already, so one that leaves makes up for it. */
static bool admission_find_handle(struct admission *admission, enum rank rank) {
    if (!handles_are_short(admission, rank)) return true;
    for (enum rank lowest = RANK_CLIENT; lowest <= rank; lowest++) {
        struct seat *seat = admission_idlest(admission, lowest);
        if (seat == NULL) continue;
        if (lowest == rank && env_now_ms(admission->env) - seat->used_ms < EXPENDABLE_IDLE_MS)
            return false;
        seat_evict(seat, HANDLES_ARE_SHORT);
        return true;
    }
    return true;
}

bool admission_shed(void *context) {
    struct admission *admission = context;
    for (enum rank rank = RANK_CLIENT; rank < RANK_COUNT && admission->leaving.count == 0; rank++)
        for (int i = 0; i < (rank == RANK_CLIENT ? SHED_AT_ONCE : 1); i++)
            if (admission->seats[rank].count > 0)
                seat_evict(admission_idlest(admission, rank), HANDLES_ARE_SHORT);
    return admission->leaving.count > 0;
}

/* Sockets from an address that is over its quota. Keeping one for a while slows a client that
 * would otherwise try again at once (KIP-612). */

struct detainee {
    struct list_link link;
    struct env *env;
    io_handle socket;
    struct timer timer;
};

static void detainee_dismiss(struct timer *timer) {
    struct detainee *detainee = CONTAINER_OF(timer, struct detainee, timer);
    timer_stop(timer);
    list_remove(&detainee->link);
    fs_close(detainee->env, &detainee->socket);
    memory_free(detainee->env, detainee);
}

static void admission_detain(struct admission *admission, io_handle socket, int64_t delay_ms) {
    struct env *env = admission->env;
    if (admission->detained.count == DETAINED_MAX || handles_are_short(admission, RANK_CLIENT)) {
        fs_close(env, &socket);
        return;
    }
    struct detainee *detainee = MEMORY_NEW(env, struct detainee);
    *detainee = (struct detainee){.env = env, .socket = socket};
    list_push(&admission->detained, &detainee->link);
    timer_start(env, &detainee->timer, MIN(delay_ms, admission->delay_max_ms), detainee_dismiss);
}

void admission_free(struct admission *admission) {
    LIST_FOR_EACH (struct detainee, detainee, &admission->detained, link)
        detainee_dismiss(&detainee->timer);
    numbers_free(&admission->overrides);
    numbers_free(&admission->tallies);
}

/* Judging */

/* A socket that has waited as long as any may has paid, so the debt never exceeds that. */
static int64_t admission_pace(const struct admission *admission, struct bucket *openings) {
    if (openings->rate >= NO_CONNECTION_LIMIT) return 0;
    int64_t now_ms = env_now_ms(admission->env), delay_ms = bucket_spend(openings, now_ms, 1);
    if (delay_ms <= admission->delay_max_ms) return delay_ms;
    openings->spent =
        bucket_capacity(openings) + openings->rate * (double)admission->delay_max_ms / 1000;
    return admission->delay_max_ms;
}

/* NULL, or else a clause that says why the socket has to wait. */
static const char *admission_make_room(struct admission *admission,
                                       const struct entrance *entrance) {
    if (entrance->count >= entrance->count_max) return "it is at its own max.connections";
    if (entrance->rank == RANK_CLIENT && admission_count(admission) >= admission->count_max &&
        !BUG(admission->env, "no-connection-limit"))
        return "this broker is at max.connections";
    if (entrance->rank == RANK_BROKER) admission_trim(admission, admission->count_max - 1);
    return admission_find_handle(admission, entrance->rank) ? NULL : HANDLES_ARE_SHORT;
}

static bool admission_await_room(struct task *task, struct admission *admission,
                                 struct entrance *entrance) {
    int64_t delay_ms = admission_pace(admission, &entrance->openings);
    int64_t shared_delay_ms =
        entrance->rank == RANK_CLIENT ? admission_pace(admission, &admission->openings) : 0;
    if (delay_ms > 0 || shared_delay_ms > 0) {
        PROBE(task->env, "connection-paced");
        task_sleep(task, MAX(delay_ms, shared_delay_ms));
    }
    while (!task_is_cancelled(task)) {
        const char *reason = admission_make_room(admission, entrance);
        if (reason == NULL) return true;
        PROBE(task->env, "connection-waits-for-room");
        if (may_complain(task->env, &entrance->quiet_until_ms))
            log_warn(task->env, "New connections to listener %s have to wait: %s.", entrance->name,
                     reason);
        signal_wait(task, &admission->room_made, RECHECK_MS);
    }
    return false;
}

static void entrance_note_refusal(struct env *env, struct entrance *entrance,
                                  const struct io_peer *peer, const char *limit) {
    env->meters.refused_connections++;
    if (may_complain(env, &entrance->quiet_until_ms))
        log_warn(env, "Listener %s turns %s away: its address is at its %s.", entrance->name,
                 peer->text, limit);
}

bool admission_judge(struct task *task, struct admission *admission, struct entrance *entrance,
                     io_handle socket) {
    struct env *env = admission->env;
    struct io_peer peer;
    env->io->peer(env->io, socket, &peer);
    int64_t delay_ms = entrance->rank != RANK_CONTROLLER
                           ? admission->meter_address(admission->context, &peer, entrance->rank)
                           : 0;
    if (delay_ms > 0) {
        PROBE(env, "address-too-fast");
        entrance_note_refusal(env, entrance, &peer, "connection_creation_rate");
        admission_detain(admission, socket, delay_ms);
        return false;
    }
    /* Before the wait, so that nobody is evicted or kept waiting for it; and after, since another
     * listener may have let the address in meanwhile. */
    if (address_is_full(admission, &peer, entrance->rank) ||
        (admission_await_room(task, admission, entrance) &&
         address_is_full(admission, &peer, entrance->rank))) {
        PROBE(env, "address-full");
        entrance_note_refusal(env, entrance, &peer, "max.connections.per.ip");
    } else if (!task_is_cancelled(task)) {
        return true;
    }
    fs_close(env, &socket);
    return false;
}
