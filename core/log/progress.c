#include "log/progress.h"

void progress_begin(struct env *env) {
    int64_t now_ms = env_now_ms(env);
    env->meters.recovery =
        (struct recovery_progress){.is_running = true, .began_ms = now_ms, .told_ms = now_ms};
}

void progress_end(struct env *env) {
    env->meters.recovery.is_running = false;
    env->meters.recovery.ended_ms = env_now_ms(env);
}

static void progress_tell(struct env *env) {
    struct recovery_progress *progress = &env->meters.recovery;
    int64_t now_ms = env_now_ms(env);
    if (now_ms - progress->told_ms < PROGRESS_INTERVAL_MS) return;
    progress->told_ms = now_ms;
    log_info(env, "Recovering: %zu of %zu logs loaded and %" PRIu64 " MiB read in %" PRId64 " s",
             progress->loaded_count, progress->log_count, progress->read_size / MIB,
             (now_ms - progress->began_ms) / 1000);
}

void progress_expect_log(struct env *env) {
    if (env->meters.recovery.is_running) env->meters.recovery.log_count++;
}

void progress_note_log(struct env *env) {
    if (!env->meters.recovery.is_running) return;
    env->meters.recovery.loaded_count++;
    progress_tell(env);
}

void progress_note_read(struct env *env, size_t size) {
    if (!env->meters.recovery.is_running) return;
    env->meters.recovery.read_size += size;
    progress_tell(env);
}
