/* One memory budget for every open model. A thread keeps it, so that no call pays for another
 * model's eviction. It runs only while there is a budget and a model. */
#include "app/model.h"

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
    deputy_model *models;
    size_t bytes;
    bool running, stopping, exceeded;
    pthread_t thread;
} budget = {.changing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

/* A forked child has none of these models, and perhaps a lock that nobody will release. */
static void forget_parent(void)
{
    size_t bytes = budget.bytes;
    memset(&budget, 0, sizeof budget);
    budget.bytes = bytes;
    pthread_mutex_init(&budget.changing, NULL);
    pthread_mutex_init(&budget.lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static size_t bytes_in_use(void)
{
    memory_tally tally = {0};
    for (deputy_model *m = budget.models; m; m = m->next) {
        version *v = model_retain_serving(m);
        if (version_session(v))
            session_tally_memory(version_session(v), &tally);
        model_release(m, v);
    }
    return tally.bytes;
}

/* The model that has been idle longest, of those whose last call came after `*since`. */
static deputy_model *next_idlest(int64_t *since)
{
    deputy_model *idlest = NULL;
    int64_t earliest = clock_now() - MIN_IDLE;
    for (deputy_model *m = budget.models; m; m = m->next) {
        pthread_mutex_lock(&m->lock);
        if (!m->calls && m->last_call > *since && m->last_call <= earliest) {
            idlest = m;
            earliest = m->last_call;
        }
        pthread_mutex_unlock(&m->lock);
    }
    *since = earliest;
    return idlest;
}

static void evict(deputy_model *m)
{
    version *v = model_retain_serving(m);
    if (version_session(v))
        session_evict_idle(version_session(v), MIN_IDLE);
    model_release(m, v);
}

static void keep_budget(void)
{
    size_t used = bytes_in_use();
    int64_t since = INT64_MIN;
    for (deputy_model *m; used > budget.bytes && (m = next_idlest(&since));) {
        evict(m);
        used = bytes_in_use();
    }
    /* Then the plans that busy models keep for shapes that they no longer see. */
    for (deputy_model *m = budget.models; m && used > budget.bytes; m = m->next) {
        evict(m);
        used = bytes_in_use();
    }
    if (used > budget.bytes && !budget.exceeded)
        log_line(DEPUTY_LOG_WARNING, "plans in use hold %.1f MB, over the budget of %.1f MB",
                 (double)used / MEBIBYTE, (double)budget.bytes / MEBIBYTE);
    budget.exceeded |= used > budget.bytes;
}

static void *watch(void *unused)
{
    pthread_mutex_lock(&budget.lock);
    while (!budget.stopping)
        if (!clock_wait(&budget.wake, &budget.lock, clock_now() + LOOK_EVERY) && budget.bytes)
            keep_budget();
    pthread_mutex_unlock(&budget.lock);
    return unused;
}

static void begin_change(void)
{
    pthread_mutex_lock(&budget.changing);
    pthread_mutex_lock(&budget.lock);
}

/* Starts or stops the thread to suit. */
static deputy_status end_change(void)
{
    deputy_status status = DEPUTY_OK;
    bool wanted = budget.bytes && budget.models;
    budget.stopping = budget.running && !wanted;
    if (budget.stopping)
        pthread_cond_signal(&budget.wake);
    pthread_mutex_unlock(&budget.lock);
    if (budget.running && !wanted) {
        pthread_join(budget.thread, NULL);
        pthread_cond_destroy(&budget.wake);
    } else if (wanted && !budget.running) {
        clock_init_condition(&budget.wake);
        status = system_start_thread(&budget.thread, "deputy-budget", watch, NULL);
    }
    budget.running = wanted && status == DEPUTY_OK;
    pthread_mutex_unlock(&budget.changing);
    return status;
}

deputy_status budget_add(deputy_model *m)
{
    begin_change();
    m->next = budget.models;
    budget.models = m;
    deputy_status status = end_change();
    if (status != DEPUTY_OK)
        budget_remove(m);
    return status;
}

void budget_remove(deputy_model *m)
{
    begin_change();
    deputy_model **link = &budget.models;
    while (*link != m)
        link = &(*link)->next;
    *link = m->next;
    end_change();
}

deputy_status deputy_set_memory_budget(size_t bytes)
{
    begin_change();
    budget.bytes = bytes;
    budget.exceeded = false;
    return end_change();
}
