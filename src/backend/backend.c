/* A backend's life: opening, sharing, closing, and what a fork does to it. */
#include "backend/backend.h"

#include "backend/channel.h"
#include "backend/queue.h"
#include "base/clock.h"
#include "base/words.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CANCEL_CHECK_NS (10 * MILLISECOND)

struct backend {
    /* These are constant once the backend is open. */
    pool pool;
    backend_settings settings;
    backend_settings worker_settings; /* For an exclusive device, they suit every use. */
    backend_spec spec;
    hash settings_key, device_key, identity;
    device_queue *queue;
    sharing *device;  /* Or NULL. */
    channel *channel; /* NULL if it has had a holder from the start. */

    /* These are guarded by `list_lock`. */
    int references;
    bool findable, is_opening;
    bool is_changing; /* Its own worker is opening or closing the device. */
    /* For an exclusive device, the backend whose worker they all use. That is itself, or one to
     * which it has a reference. It is set once, and may be read without the lock. */
    backend *_Atomic holder;
    backend *next;
};

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t opening_ended;
static backend *backends;

static void lock_list(void)
{
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&list_lock);
}

/* A child shares no backend with its parent: it opens its own. */
static void hide_in_child(void)
{
    for (backend *b = backends; b; b = b->next) {
        b->findable = false;
        b->device = NULL;
    }
    clock_init_condition(&opening_ended);
    unlock_list();
}

__attribute__((constructor)) static void watch_forks(void)
{
    clock_init_condition(&opening_ended);
    pthread_atfork(lock_list, unlock_list, hide_in_child);
}

static hash hash_spec(const backend_spec *spec)
{
    hash h = hash_text(hash_text(HASH_START, spec->kind), spec->argument);
    for (uint32_t i = 0; i < spec->option_count; i++)
        h = hash_text(hash_text(h, spec->options[i].key), spec->options[i].value);
    return h;
}

static hash hash_settings(const backend_settings *s)
{
    hash h = hash_text(hash_spec(s->spec), s->spec->name);
    h = hash_text(hash_text(h, s->litert_library), s->onnxruntime_library);
    int64_t facts[] = {s->formats, s->isolated, s->serving, s->yielding,
                       s->isolated ? 0 : (intptr_t)s->host_api};
    return hash_bytes(h, facts, sizeof facts);
}

static const char *copy_text(pool *p, const char *text)
{
    return text ? pool_text(p, text) : NULL;
}

static deputy_status copy_settings(backend *b, const backend_settings *s)
{
    pool *p = &b->pool;
    const backend_spec *spec = s->spec;
    deputy_option *copies = POOL_NEW(p, deputy_option, spec->option_count);
    uint32_t count = 0;
    for (uint32_t i = 0; copies && i < spec->option_count; i++)
        if (!words_equal(spec->options[i].key, EXCLUSIVE_KEY))
            copies[count++] = (deputy_option){pool_text(p, spec->options[i].key),
                                              pool_text(p, spec->options[i].value)};
    b->spec = (backend_spec){
        .name = pool_text(p, spec->name ? spec->name : spec->kind),
        .kind = pool_text(p, spec->kind),
        .argument = pool_text(p, spec->argument ? spec->argument : ""),
        .options = copies,
        .option_count = count,
    };
    b->settings.spec = &b->spec;
    b->settings.litert_library = copy_text(p, s->litert_library);
    b->settings.onnxruntime_library = copy_text(p, s->onnxruntime_library);
    return p->failed ? fail_memory() : DEPUTY_OK;
}

static backend *find_shared_locked(hash key)
{
    backend *b = backends;
    while (b && !(b->findable && hash_equal(b->settings_key, key)))
        b = b->next;
    return b;
}

/* Waits a little for another thread to open or close a backend. */
static deputy_status wait_locked(timeout limit, int64_t since)
{
    if (limit.cancelled && *limit.cancelled)
        return fail(DEPUTY_CANCELLED, "cancelled");
    if (clock_now() - since > limit.ns)
        return fail(DEPUTY_TIMEOUT, "no answer in %.0f ms while opening",
                    (double)limit.ns / MILLISECOND);
    clock_wait(&opening_ended, &list_lock, clock_now() + CANCEL_CHECK_NS);
    return DEPUTY_OK;
}

/* Gives a reference to the shared backend with b's settings, or NULL if `b` is to become it. While
 * another thread opens that one, this one waits, so that many sessions start only one worker. */
static deputy_status find_or_share(backend *b, timeout limit, backend **out)
{
    int64_t since = clock_now();
    deputy_status status = DEPUTY_OK;
    backend *first = NULL;
    lock_list();
    while (status == DEPUTY_OK && (first = find_shared_locked(b->settings_key)) &&
           first->is_opening)
        status = wait_locked(limit, since);
    *out = status == DEPUTY_OK ? first : NULL;
    if (*out)
        first->references++;
    b->findable = b->is_opening = !first;
    unlock_list();
    return status;
}

/* Models in different formats have different workers, and still take turns on one device. */
static deputy_status join_queue(backend *b)
{
    pthread_mutex_lock(&list_lock);
    b->device_key = hash_int(hash_text(hash_spec(&b->spec), b->spec.name), system_fork_count());
    for (backend *other = backends; other && b->settings.serving && !b->queue; other = other->next)
        if (other->queue && other->settings.serving && hash_equal(other->device_key, b->device_key))
            b->queue = device_queue_retain(other->queue);
    deputy_status status = b->queue ? DEPUTY_OK : device_queue_create(&b->queue);
    pthread_mutex_unlock(&list_lock);
    return status;
}

/* ---- Exclusive devices ---- */

static bool device_is_changing_locked(const sharing *device)
{
    const backend *b = backends;
    while (b && !(b->device == device && b->is_changing))
        b = b->next;
    return b != NULL;
}

/* Backends that opened before the device was known to be exclusive have workers of their own. One
 * that is still alive is kept. */
static backend *choose_holder_locked(const sharing *device)
{
    backend *chosen = NULL;
    for (backend *b = backends; b; b = b->next) {
        if (b->device != device || b->is_changing || !b->channel)
            continue;
        if (b->holder)
            return b->holder;
        if (!chosen || (!channel_process(chosen->channel) && channel_process(b->channel)))
            chosen = b;
    }
    return chosen;
}

static void join_holder_locked(backend *b)
{
    backend *holder = b->holder ? NULL : choose_holder_locked(b->device);
    if (!holder)
        return;
    holder->holder = holder;
    holder->references += holder != b;
    b->holder = holder;
}

/* Gives `b` a holder if the device is exclusive and has one, and else a worker of its own. */
static deputy_status find_worker(backend *b, sharing *device, timeout limit)
{
    int64_t since = clock_now();
    deputy_status status = DEPUTY_OK;
    lock_list();
    b->device = device;
    bool is_exclusive = sharing_is_exclusive(device);
    while (status == DEPUTY_OK && is_exclusive && device_is_changing_locked(device))
        status = wait_locked(limit, since);
    if (status == DEPUTY_OK && is_exclusive)
        join_holder_locked(b);
    bool needs_worker = b->is_changing = status == DEPUTY_OK && !b->holder;
    unlock_list();
    if (!needs_worker)
        return status;

    b->worker_settings = b->settings;
    if (is_exclusive) {
        b->worker_settings.formats = 1U << DEPUTY_TFLITE | 1U << DEPUTY_ONNX;
        b->worker_settings.serving = true;
        b->worker_settings.yielding = false;
    }
    channel *opened = NULL;
    status = channel_open(&b->worker_settings, device, limit, &opened);
    lock_list();
    b->channel = opened;
    b->is_changing = false;
    pthread_cond_broadcast(&opening_ended);
    unlock_list();
    return status;
}

static channel *current_channel(const backend *b)
{
    const backend *holder = b->holder;
    return holder ? holder->channel : b->channel;
}

struct channel *backend_channel(backend *b)
{
    if (!b->holder && sharing_is_exclusive(b->device)) {
        lock_list();
        join_holder_locked(b);
        unlock_list();
    }
    return current_channel(b);
}

bool backend_is_guest(const backend *b)
{
    return !b->settings.serving && sharing_is_exclusive(b->device);
}

/* ---- Opening and closing ---- */

static deputy_status start(backend *b, const backend_settings *settings, timeout limit)
{
    sharing *device = NULL;
    TRY(sharing_find(settings->spec, &device));
    device = settings->isolated ? device : NULL; /* One process may open it any number of times. */
    TRY(copy_settings(b, settings));
    TRY(join_queue(b));
    bool was_exclusive = sharing_is_exclusive(device);
    deputy_status status = find_worker(b, device, limit);
    if (status != DEPUTY_OK && !was_exclusive && sharing_is_exclusive(device))
        status = find_worker(b, device, limit);
    TRY(status);
    const deputy_capabilities *c = backend_capabilities(b);
    b->identity = hash_text(hash_text(hash_spec(&b->spec), c->device), c->version);
    return DEPUTY_OK;
}

deputy_status backend_open(const backend_settings *settings, timeout limit, backend **out)
{
    *out = NULL;
    backend *b = malloc(sizeof *b);
    if (!b)
        return fail_memory();
    *b = (backend){.settings = *settings, .settings_key = hash_settings(settings), .references = 1};
    lock_list();
    b->next = backends;
    backends = b;
    unlock_list();

    deputy_status status = settings->shared ? find_or_share(b, limit, out) : DEPUTY_OK;
    if (status == DEPUTY_OK && !*out) {
        status = start(b, settings, limit);
        *out = status == DEPUTY_OK ? b : NULL;
        lock_list();
        b->is_opening = false;
        b->findable &= status == DEPUTY_OK;
        pthread_cond_broadcast(&opening_ended);
        unlock_list();
    }
    if (*out != b)
        backend_close(b);
    return status;
}

void backend_retain(backend *b)
{
    pthread_mutex_lock(&list_lock);
    b->references++;
    pthread_mutex_unlock(&list_lock);
}

static bool drop_reference(backend *b)
{
    lock_list();
    bool last = --b->references == 0;
    if (last) {
        b->findable = false;
        b->is_changing = true;
    }
    unlock_list();
    return last;
}

void backend_close(backend *b)
{
    if (!b || !drop_reference(b))
        return;
    channel_close(b->channel);
    lock_list();
    backend **link = &backends;
    while (*link != b)
        link = &(*link)->next;
    *link = b->next;
    pthread_cond_broadcast(&opening_ended);
    unlock_list();
    if (b->holder != b)
        backend_close(b->holder);
    device_queue_release(b->queue);
    pool_free(&b->pool);
    free(b);
}

const deputy_capabilities *backend_capabilities(const backend *b)
{
    return channel_capabilities(b->channel ? b->channel : current_channel(b));
}

hash backend_identity(const backend *b)
{
    return b->identity;
}

bool backend_is_isolated(const backend *b)
{
    return b->settings.isolated;
}

struct device_queue *backend_queue(backend *b)
{
    return b->queue;
}

const char *backend_name(const backend *b)
{
    return b->spec.name;
}

int backend_process(const backend *b)
{
    return backend_is_isolated(b) ? channel_process(current_channel(b)) : getpid();
}

size_t backend_memory_bytes(backend *b)
{
    return channel_memory_bytes(current_channel(b));
}

deputy_status backend_check_growth(backend *b)
{
    return channel_check_growth(current_channel(b));
}

bool backend_was_reset_by_tuning(const backend *b, deputy_status status)
{
    return status == DEPUTY_RESET && channel_was_ended_by_guest(current_channel(b));
}

void backend_restart(backend *b)
{
    channel_restart(current_channel(b));
}
