/* A thread keeps the limit, so that no call pays for another model's eviction. The thread runs
 * only while there is a limit and a model. */
#include "app/memory_limit.h"

#include "base/clock.h"
#include "journal/log.h"
#include "os/system.h"

#include <string.h>

#define LOOK_EVERY (100 * MILLISECOND)
#define MIN_IDLE (500 * MILLISECOND) /* Models that take turns must not evict each other. */
#define MEBIBYTE 1048576.0

static struct {
    pthread_mutex_t changing; /* Held while the thread starts or stops. Taken before `lock`. */
    pthread_mutex_t lock;     /* Held over an eviction, which keeps its model open. */
    pthread_cond_t wake;
    memory_user *models;
    size_t bytes;
    bool running, stopping, exceeded;
    pthread_t thread;
} limit = {.changing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

/* A forked child has none of these models, and perhaps a lock that nobody will release. */
static void forget_parent(void)
{
    size_t bytes = limit.bytes;
    memset(&limit, 0, sizeof limit);
    limit.bytes = bytes;
    pthread_mutex_init(&limit.changing, NULL);
    pthread_mutex_init(&limit.lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static size_t bytes_in_use(void)
{
    memory_tally tally = {0};
    for (memory_user *m = limit.models; m; m = m->next) {
        version *v = versions_retain_serving(m->versions);
        if (version_session(v))
            session_tally_memory(version_session(v), &tally);
        versions_release(m->versions, v);
    }
    return tally.bytes;
}

/* The model that has been idle longest, of those whose last call came after `*since`. */
static memory_user *next_idlest(int64_t *since)
{
    memory_user *idlest = NULL;
    int64_t earliest = clock_now() - MIN_IDLE;
    for (memory_user *m = limit.models; m; m = m->next) {
        int64_t idle_since = versions_idle_since(m->versions);
        if (idle_since > *since && idle_since <= earliest) {
            idlest = m;
            earliest = idle_since;
        }
    }
    *since = earliest;
    return idlest;
}

static void evict(memory_user *m)
{
    version *v = versions_retain_serving(m->versions);
    if (version_session(v))
        session_evict_idle(version_session(v), MIN_IDLE);
    versions_release(m->versions, v);
}

static void keep_limit(void)
{
    size_t used = bytes_in_use();
    int64_t since = INT64_MIN;
    for (memory_user *m; used > limit.bytes && (m = next_idlest(&since));) {
        evict(m);
        used = bytes_in_use();
    }
    /* Busy models may still hold plans for shapes that they no longer see. */
    for (memory_user *m = limit.models; m && used > limit.bytes; m = m->next) {
        evict(m);
        used = bytes_in_use();
    }
    if (used > limit.bytes && !limit.exceeded)
        log_line(DEPUTY_LOG_WARNING, "plans in use hold %.1f MB, over the budget of %.1f MB",
                 (double)used / MEBIBYTE, (double)limit.bytes / MEBIBYTE);
    limit.exceeded |= used > limit.bytes;
}

static void *watch(void *unused)
{
    pthread_mutex_lock(&limit.lock);
    while (!limit.stopping)
        if (!clock_wait(&limit.wake, &limit.lock, clock_now() + LOOK_EVERY) && limit.bytes)
            keep_limit();
    pthread_mutex_unlock(&limit.lock);
    return unused;
}

static void begin_change(void)
{
    pthread_mutex_lock(&limit.changing);
    pthread_mutex_lock(&limit.lock);
}

/* Starts or stops the thread to suit. */
static deputy_status end_change(void)
{
    deputy_status status = DEPUTY_OK;
    bool wanted = limit.bytes && limit.models;
    limit.stopping = limit.running && !wanted;
    if (limit.stopping)
        pthread_cond_signal(&limit.wake);
    pthread_mutex_unlock(&limit.lock);
    if (limit.running && !wanted) {
        pthread_join(limit.thread, NULL);
        pthread_cond_destroy(&limit.wake);
    } else if (wanted && !limit.running) {
        clock_init_condition(&limit.wake);
        status = system_start_thread(&limit.thread, "deputy-budget", watch, NULL);
    }
    limit.running = wanted && status == DEPUTY_OK;
    pthread_mutex_unlock(&limit.changing);
    return status;
}

deputy_status memory_limit_add(memory_user *m)
{
    begin_change();
    m->next = limit.models;
    limit.models = m;
    deputy_status status = end_change();
    if (status != DEPUTY_OK)
        memory_limit_remove(m);
    return status;
}

void memory_limit_remove(memory_user *m)
{
    begin_change();
    memory_user **link = &limit.models;
    while (*link != m)
        link = &(*link)->next;
    *link = m->next;
    end_change();
}

deputy_status deputy_set_memory_budget(size_t bytes)
{
    begin_change();
    limit.bytes = bytes;
    limit.exceeded = false;
    return end_change();
}
