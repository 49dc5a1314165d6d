#include "session/tuner_queue.h"

#include <string.h>

#define LONGEST_SILENCE (20 * SECOND)
#define CANCEL_PERIOD (20 * MILLISECOND)

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const tuner_ticket *holder;
    int64_t heard_from_holder;
    tuner_ticket *waiting; /* They are in the order of their arrival. */
    backend_set idle;      /* Only its count and its open backends mean anything. */
    hash idle_key;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_queue(void)
{
    pthread_mutex_lock(&queue.lock);
}

static void unlock_queue(void)
{
    pthread_mutex_unlock(&queue.lock);
}

/* The jobs and the workers are the parent's. */
static void empty_in_child(void)
{
    queue.holder = queue.waiting = NULL;
    queue.idle = (backend_set){0};
    clock_init_condition(&queue.changed);
    unlock_queue();
}

__attribute__((constructor)) static void set_up(void)
{
    clock_init_condition(&queue.changed);
    pthread_atfork(lock_queue, unlock_queue, empty_in_child);
}

static bool is_due_locked(const tuner_ticket *ticket)
{
    if (queue.holder && clock_now() - queue.heard_from_holder < LONGEST_SILENCE)
        return false;
    const tuner_ticket *best = queue.waiting;
    for (const tuner_ticket *other = best->next; other; other = other->next)
        best = *other->priority > *best->priority ? other : best;
    return best == ticket;
}

static backend_set take_idle_locked(void)
{
    backend_set taken = queue.idle;
    queue.idle = (backend_set){0};
    return taken;
}

deputy_status tuner_queue_enter(tuner_ticket *ticket)
{
    lock_queue();
    tuner_ticket **link = &queue.waiting;
    while (*link)
        link = &(*link)->next;
    ticket->next = NULL;
    *link = ticket;
    bool is_cancelled = false;
    while (!(is_cancelled = *ticket->cancelled) && !is_due_locked(ticket))
        clock_wait(&queue.changed, &queue.lock, clock_now() + CANCEL_PERIOD);
    for (link = &queue.waiting; *link != ticket;)
        link = &(*link)->next;
    *link = ticket->next;
    backend_set left = {0};
    bool fits = hash_equal(queue.idle_key, ticket->workers_key);
    if (!is_cancelled) {
        queue.holder = ticket;
        queue.heard_from_holder = clock_now();
        left = take_idle_locked();
    }
    unlock_queue();
    if (fits)
        memcpy(ticket->workers->open, left.open, sizeof left.open);
    else
        backend_set_close(&left);
    return is_cancelled ? fail(DEPUTY_CANCELLED, "cancelled") : DEPUTY_OK;
}

void tuner_queue_leave(tuner_ticket *ticket)
{
    lock_queue();
    if (queue.holder == ticket) {
        queue.holder = NULL;
        queue.idle = *ticket->workers;
        queue.idle_key = ticket->workers_key;
        memset(ticket->workers->open, 0, sizeof ticket->workers->open);
        pthread_cond_broadcast(&queue.changed);
    }
    unlock_queue();
    backend_set_close(ticket->workers);
}

void tuner_queue_show_life(const tuner_ticket *ticket)
{
    lock_queue();
    if (queue.holder == ticket)
        queue.heard_from_holder = clock_now();
    unlock_queue();
}

void tuner_queue_close_idle_workers(void)
{
    lock_queue();
    backend_set idle = queue.waiting ? (backend_set){0} : take_idle_locked();
    unlock_queue();
    backend_set_close(&idle);
}
