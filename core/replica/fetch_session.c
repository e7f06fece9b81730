#include "replica/fetch_session.h"

#include "base/probe.h"
#include "replica/isr.h"

enum { EPOCH_OPEN = 0, EPOCH_CLOSE = -1, NAME_SIZE_MAX = 255 };

struct session_entry {
    struct list_link link;
    struct fetch_target target;
    int64_t told_watermark, told_stable_offset, told_start_offset;

    struct session *session;
    struct partition *partition; /* While it rests. */
    struct delayed rest;
    struct watch watch;
    uint8_t topic[];
};

/* What an answer depends on, besides the partition and the target. */
struct viewpoint {
    int32_t replica_id;
    int64_t replica_epoch;
    int8_t isolation_level;
    uint64_t rules_version;
};

struct session {
    struct list_link link;
    int32_t id, next_epoch;
    bool uses_topic_ids;
    int64_t used_ms;
    struct map by_name;
    struct viewpoint viewpoint;
    struct list entries; /* In the order of reading: those that got records go to the back. */
    struct list resting, woken;
    struct purgatory_key changed;
};

struct entry_key {
    uint8_t data[sizeof(struct partition_key) + NAME_SIZE_MAX];
};

/* No topic has a name longer than NAME_SIZE_MAX, and a session keeps no more of one. */
static struct bytes entry_key(const struct partition_name *name, struct entry_key *storage) {
    size_t size = MIN(name->topic.size, NAME_SIZE_MAX);
    memcpy(storage->data, &name->key, sizeof name->key);
    if (size > 0) memcpy(storage->data + sizeof name->key, name->topic.data, size);
    return bytes_make(storage->data, sizeof name->key + size);
}

static struct fetch_target target_make(const struct fetch_request_topic *topic,
                                       const struct fetch_request_partition *partition) {
    return (struct fetch_target){.name = {topic->topic, {topic->topic_id, partition->partition}},
                                 .leader_epoch = MAX(partition->current_leader_epoch, -1),
                                 .last_fetched_epoch = partition->last_fetched_epoch,
                                 .offset = partition->fetch_offset,
                                 .start_offset = partition->log_start_offset,
                                 .size_max = partition->partition_max_bytes};
}

/* Each request of the session has vouched for the resting entry, though none looked at it. */
static void entry_wake(struct session_entry *entry) {
    struct session *session = entry->session;
    if (entry->partition == NULL) return;
    isr_on_standstill(entry->partition, session->viewpoint.replica_id, entry->target.offset,
                      session->used_ms);
    entry->partition = NULL;
    watch_drop(&entry->watch);
    list_remove(&entry->rest.ready_link);
    list_remove(&entry->link);
    list_push(&session->woken, &entry->link);
}

static bool entry_is_disturbed(struct watch *watch) {
    (void)watch;
    return true;
}

static void entry_on_disturbed(struct delayed *rest, bool expired) {
    (void)expired;
    struct session_entry *entry = CONTAINER_OF(rest, struct session_entry, rest);
    entry_wake(entry);
    purgatory_check(&entry->session->changed);
}

static void session_wake_all(struct session *session) {
    LIST_FOR_EACH (struct session_entry, entry, &session->resting, link) entry_wake(entry);
}

static void session_put(struct fetch_sessions *sessions, struct session *session,
                        struct fetch_target target) {
    struct entry_key storage;
    struct bytes key = entry_key(&target.name, &storage);
    size_t name_size = key.size - sizeof target.name.key;
    struct session_entry *entry = map_get(&session->by_name, key);
    if (entry == NULL) {
        entry = memory_zeroed(sessions->env, sizeof *entry + name_size);
        memcpy(entry->topic, key.data + sizeof target.name.key, name_size);
        entry->told_watermark = -1;
        entry->session = session;
        entry->rest = (struct delayed){entry_is_disturbed, entry_on_disturbed};
        map_put(&session->by_name, key, entry);
        list_push(&session->entries, &entry->link);
        sessions->partition_count++;
    }
    entry_wake(entry);
    if (entry->target.leader_epoch != target.leader_epoch) entry->told_watermark = -1;
    entry->target = target;
    if (!session->uses_topic_ids) entry->target.name.topic = bytes_make(entry->topic, name_size);
}

static void session_forget(struct fetch_sessions *sessions, struct session *session,
                           const struct partition_name *name) {
    struct entry_key storage;
    struct session_entry *entry = map_remove(&session->by_name, entry_key(name, &storage));
    if (entry == NULL) return;
    entry_wake(entry);
    list_remove(&entry->link);
    memory_free(sessions->env, entry);
    sessions->partition_count--;
}

static void session_update(struct fetch_sessions *sessions, struct session *session,
                           const struct fetch_request *request) {
    struct viewpoint old = session->viewpoint;
    struct viewpoint now = {fetch_replica_id(request), request->replica_state.replica_epoch,
                            request->isolation_level, sessions->rules_version};
    if (now.replica_id != old.replica_id || now.replica_epoch != old.replica_epoch ||
        now.isolation_level != old.isolation_level || now.rules_version != old.rules_version)
        session_wake_all(session);
    session->viewpoint = now;

    FOR_EACH (topic, request->topics)
        FOR_EACH (partition, topic->partitions)
            session_put(sessions, session, target_make(topic, partition));
    FOR_EACH (topic, request->forgotten_topics_data)
        FOR_EACH (index, topic->partitions)
            session_forget(sessions, session,
                           &(struct partition_name){topic->topic, {topic->topic_id, *index}});

    struct list *list = session->link.list;
    list_remove(&session->link);
    list_push(list, &session->link);
    session->used_ms = env_now_ms(sessions->env);
    session->next_epoch = session->next_epoch % INT32_MAX + 1;
    purgatory_check(&session->changed);
}

static void session_close(struct fetch_sessions *sessions, struct session *session) {
    session_wake_all(session);
    purgatory_check(&session->changed);
    sessions->partition_count -= map_count(&session->by_name);
    MAP_FOR_EACH (struct session_entry, entry, &session->by_name) memory_free(sessions->env, entry);
    map_free(&session->by_name);
    map_remove(&sessions->by_id, BYTES_OF(session->id));
    list_remove(&session->link);
    memory_free(sessions->env, session);
}

static bool session_is_idle(const struct fetch_sessions *sessions, const struct session *session) {
    return session != NULL && env_now_ms(sessions->env) - session->used_ms > FETCH_SESSION_IDLE_MS;
}

/* Evicts idle sessions, and for a follower's sake any consumer's. */
static bool sessions_make_room(struct fetch_sessions *sessions, size_t partition_count,
                               bool is_follower) {
    while (map_count(&sessions->by_id) >= sessions->slots ||
           sessions->partition_count + partition_count > FETCH_SESSIONS_PARTITIONS_MAX) {
        struct session *follower = LIST_FIRST(&sessions->followers, struct session, link);
        struct session *consumer = LIST_FIRST(&sessions->consumers, struct session, link);
        if (session_is_idle(sessions, follower)) {
            session_close(sessions, follower);
        } else if (session_is_idle(sessions, consumer) || (consumer != NULL && is_follower)) {
            session_close(sessions, consumer);
        } else {
            return false;
        }
    }
    return true;
}

static struct session *session_open(struct fetch_sessions *sessions, bool uses_topic_ids,
                                    bool is_follower) {
    struct session *session = MEMORY_NEW(sessions->env, struct session);
    session->uses_topic_ids = uses_topic_ids;
    session->by_name.env = sessions->env;
    do {
        session->id = (int32_t)env_random_below(sessions->env, INT32_MAX) + 1;
    } while (map_get(&sessions->by_id, BYTES_OF(session->id)) != NULL);
    map_put(&sessions->by_id, BYTES_OF(session->id), session);
    list_push(is_follower ? &sessions->followers : &sessions->consumers, &session->link);
    return session;
}

void fetch_sessions_init(struct fetch_sessions *sessions, struct env *env, size_t slots) {
    *sessions = (struct fetch_sessions){.env = env, .slots = slots, .by_id.env = env};
}

void fetch_sessions_free(struct fetch_sessions *sessions) {
    MAP_FOR_EACH (struct session, session, &sessions->by_id) session_close(sessions, session);
    map_free(&sessions->by_id);
}

static enum kafka_error session_continue(struct fetch_sessions *sessions, struct session *session,
                                         const struct fetch_request *request, bool uses_topic_ids) {
    if (session == NULL) return KAFKA_FETCH_SESSION_ID_NOT_FOUND;
    if (session->next_epoch != request->session_epoch) return KAFKA_INVALID_FETCH_SESSION_EPOCH;
    if (session->uses_topic_ids != uses_topic_ids) return KAFKA_FETCH_SESSION_TOPIC_ID_ERROR;
    session_update(sessions, session, request);
    if (map_count(&session->by_name) <= REQUEST_PARTITIONS_MAX &&
        sessions->partition_count <= FETCH_SESSIONS_PARTITIONS_MAX)
        return KAFKA_NONE;
    session_close(sessions, session);
    return KAFKA_FETCH_SESSION_ID_NOT_FOUND;
}

static void plan_add(struct fetch_plan *plan, const struct session_entry *entry,
                     struct arena *arena) {
    struct fetch_target *target = ARENA_PUSH(arena, plan->targets);
    *target = entry->target;
    target->name.topic = arena_copy(arena, target->name.topic);
}

static void plan_add_woken(struct fetch_plan *plan, struct session *session, struct arena *arena) {
    while (session->woken.count > 0) {
        struct session_entry *entry = LIST_POP(&session->woken, struct session_entry, link);
        list_push(&session->entries, &entry->link);
        plan_add(plan, entry, arena);
    }
}

enum kafka_error fetch_plan_make(struct fetch_sessions *sessions,
                                 const struct fetch_request *request, bool uses_topic_ids,
                                 bool is_follower, struct arena *arena, struct fetch_plan *plan) {
    struct session *session = map_get(&sessions->by_id, BYTES_OF(request->session_id));
    *plan = (struct fetch_plan){.is_incremental = request->session_epoch != EPOCH_OPEN &&
                                                  request->session_epoch != EPOCH_CLOSE};
    if (plan->is_incremental) {
        enum kafka_error error = session_continue(sessions, session, request, uses_topic_ids);
        if (error != KAFKA_NONE) return error;
        ARENA_RESERVE(arena, plan->targets, session->entries.count + session->woken.count);
        LIST_FOR_EACH (struct session_entry, entry, &session->entries, link)
            plan_add(plan, entry, arena);
        plan_add_woken(plan, session, arena);
    } else {
        if (session != NULL) session_close(sessions, session);
        session = NULL;
        FOR_EACH (topic, request->topics)
            FOR_EACH (partition, topic->partitions)
                *ARENA_PUSH(arena, plan->targets) = target_make(topic, partition);
        if (request->session_epoch == EPOCH_OPEN &&
            sessions_make_room(sessions, plan->targets.count, is_follower)) {
            session = session_open(sessions, uses_topic_ids, is_follower);
            session_update(sessions, session, request);
        }
    }
    if (plan->is_incremental && map_count(&session->by_name) == 0) {
        session_close(sessions, session);
    } else if (session != NULL) {
        plan->session_id = session->id;
        plan->session_epoch = session->next_epoch;
    }
    return KAFKA_NONE;
}

/* NULL if it has none, or if the session has gone or has moved on to a later request. */
static struct session *plan_session(const struct fetch_sessions *sessions,
                                    const struct fetch_plan *plan) {
    if (plan->session_id == 0) return NULL;
    struct session *session = map_get(&sessions->by_id, BYTES_OF(plan->session_id));
    return session != NULL && session->next_epoch == plan->session_epoch ? session : NULL;
}

static struct session_entry *plan_entry(const struct fetch_sessions *sessions,
                                        const struct fetch_plan *plan,
                                        const struct fetch_target *target) {
    const struct session *session = plan_session(sessions, plan);
    struct entry_key storage;
    return session != NULL ? map_get(&session->by_name, entry_key(&target->name, &storage)) : NULL;
}

bool fetch_plan_extend(struct fetch_sessions *sessions, struct fetch_plan *plan,
                       struct arena *arena) {
    struct session *session = plan_session(sessions, plan);
    if (session != NULL) plan_add_woken(plan, session, arena);
    return session != NULL || !plan->is_incremental;
}

struct purgatory_key *fetch_plan_key(struct fetch_sessions *sessions,
                                     const struct fetch_plan *plan) {
    struct session *session = plan_session(sessions, plan);
    return session != NULL && session->woken.count == 0 ? &session->changed : NULL;
}

void fetch_plan_rest(struct fetch_sessions *sessions, const struct fetch_plan *plan,
                     const struct fetch_target *target, struct partition *partition) {
    struct session_entry *entry = plan_entry(sessions, plan, target);
    PROBE(sessions->env, "fetch-session-partition-rests");
    entry->partition = partition;
    watch_add(&entry->rest, &entry->watch, &partition->waiters);
    list_remove(&entry->link);
    list_push(&entry->session->resting, &entry->link);
}

bool fetch_plan_note(struct fetch_sessions *sessions, const struct fetch_plan *plan,
                     const struct fetch_target *target,
                     const struct fetch_response_partition *answer) {
    struct session_entry *entry = plan_entry(sessions, plan, target);
    if (entry == NULL) return true;
    struct session *session = entry->session;

    bool has_records = answer->records.range != NULL;
    bool has_diverged = answer->diverging_epoch.end_offset >= 0;
    /* It may have passed over an answer, and cannot join the ISR until it takes our start. */
    bool lacks_start = session->link.list == &sessions->followers && target->start_offset >= 0 &&
                       target->start_offset < answer->log_start_offset;
    if (has_diverged && lacks_start) PROBE(sessions->env, "diverged-with-an-old-start");
    bool is_news = has_records || answer->error_code != KAFKA_NONE || has_diverged || lacks_start ||
                   answer->preferred_read_replica >= 0 ||
                   answer->high_watermark != entry->told_watermark ||
                   answer->last_stable_offset != entry->told_stable_offset ||
                   answer->log_start_offset != entry->told_start_offset;
    /* Whoever has to truncate believes nothing else in that answer. */
    entry->told_watermark = has_diverged ? -1 : answer->high_watermark;
    entry->told_stable_offset = answer->last_stable_offset;
    entry->told_start_offset = answer->log_start_offset;
    if (has_records) {
        list_remove(&entry->link);
        list_push(&session->entries, &entry->link);
    }
    return is_news || !plan->is_incremental;
}
