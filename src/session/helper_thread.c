#include "session/helper_thread.h"

#include "os/system.h"

void helper_thread_init(helper_thread *h, const char *name, helper_step *step, void *user)
{
    *h = (helper_thread){.name = name, .step = step, .user = user};
    pthread_mutex_init(&h->lock, NULL);
    clock_init_condition(&h->woken);
}

void helper_thread_destroy(helper_thread *h)
{
    pthread_cond_destroy(&h->woken);
    pthread_mutex_destroy(&h->lock);
}

/* Gives false once the thread is to end. */
static bool sleep_until(helper_thread *h, int64_t due)
{
    pthread_mutex_lock(&h->lock);
    while (!h->is_wanted && !h->is_stopping && clock_now() < due)
        clock_wait(&h->woken, &h->lock, due);
    h->is_wanted = false;
    bool goes_on = !h->is_stopping;
    pthread_mutex_unlock(&h->lock);
    return goes_on;
}

static void *run(void *argument)
{
    helper_thread *h = argument;
    for (int64_t due = 0; sleep_until(h, due);)
        due = h->step(h->user);
    return NULL;
}

deputy_status helper_thread_wake(helper_thread *h)
{
    deputy_status status = DEPUTY_OK;
    pthread_mutex_lock(&h->lock);
    h->is_wanted = true;
    if (!h->has_started && !h->is_stopping) {
        status = system_start_thread(&h->thread, h->name, run, h);
        h->has_started = status == DEPUTY_OK;
    }
    pthread_cond_signal(&h->woken);
    pthread_mutex_unlock(&h->lock);
    return status;
}

void helper_thread_stop(helper_thread *h)
{
    pthread_mutex_lock(&h->lock);
    h->is_stopping = true;
    pthread_cond_signal(&h->woken);
    pthread_mutex_unlock(&h->lock);
    if (h->has_started)
        pthread_join(h->thread, NULL);
}
