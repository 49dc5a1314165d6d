#include "session/internal.h"

#include "base/text.h"
#include "journal/log.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;
static session *sessions;
static int last_number;

static void lock_sessions(void)
{
    pthread_mutex_lock(&sessions_lock);
}

static void unlock_sessions(void)
{
    pthread_mutex_unlock(&sessions_lock);
}

__attribute__((constructor)) static void hold_sessions_over_forks(void)
{
    pthread_atfork(lock_sessions, unlock_sessions, unlock_sessions);
}

deputy_status session_adopt_options(session *s, options *o, arm taken)
{
    options_link *link = malloc(sizeof *link);
    if (!link) {
        options_destroy(o);
        return fail_memory();
    }
    *link = (options_link){s->all_options, o};
    s->all_options = link;
    s->options = o;
    log_set_level(o->log_level);
    rollout_adopt(s, taken);
    return DEPUTY_OK;
}

static deputy_status resolve_options(session *s)
{
    options *o = NULL;
    arm taken = BASELINE;
    TRY(resolve_for_arm(s, s->given, NULL, &o, &taken));
    session_accept_config(s, o);
    return session_adopt_options(s, o, taken);
}

static void destroy(session *s)
{
    for (region *r; (r = s->regions);) {
        s->regions = r->next;
        region_destroy(r);
    }
    for (listing *l; (l = s->listings);) {
        s->listings = l->next;
        listing_destroy(l);
    }
    for (options_link *link; (link = s->all_options);) {
        s->all_options = link->next;
        options_destroy(link->options);
        free(link);
    }
    governor_destroy(s->governor);
    session_release(s->rollout.shadow);
    backend_close(s->cpu);
    store_close(s->store);
    bundle_destroy(s->bundle);
    pool_free(&s->pool);
    json_decref(s->model);
    json_decref(s->backends);
    journal_destroy(s->journal);
    given_destroy(s->given);
    free(s->config_text);
    pthread_cond_destroy(&s->changed);
    pthread_cond_destroy(&s->jobs.wake);
    pthread_cond_destroy(&s->watch.wake);
    pthread_mutex_destroy(&s->rollout.shadow_lock);
    pthread_mutex_destroy(&s->work_lock);
    pthread_mutex_destroy(&s->listing_lock);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

static deputy_status set_up(session *s, const deputy_options *given)
{
    TRY(given_copy(given, &s->given));
    TRY(resolve_options(s));
    const options *o = s->options;
    TRY(journal_create(o->trace != NULL, o->metrics != NULL, &s->journal));
    return session_check_backends(s);
}

deputy_status session_create(const deputy_options *given, const session_host *host, session **out)
{
    *out = NULL;
    session *s = calloc(1, sizeof *s);
    if (!s)
        return fail_memory();
    s->references = 1;
    s->fork_count = system_fork_count();
    s->format = host->format;
    s->host_api = host->api;
    s->shares_regions = host->shares_regions;
    text_format(s->host_name, sizeof s->host_name, "%s", host->name);
    pthread_mutex_init(&s->rollout.shadow_lock, NULL);
    pthread_mutex_init(&s->work_lock, NULL);
    pthread_mutex_init(&s->listing_lock, NULL);
    pthread_mutex_init(&s->lock, NULL);
    clock_init_condition(&s->changed);
    clock_init_condition(&s->jobs.wake);
    clock_init_condition(&s->watch.wake);
    deputy_status status = set_up(s, given);
    if (status != DEPUTY_OK) {
        destroy(s);
        return status;
    }
    lock_sessions();
    s->number = ++last_number;
    s->next = sessions;
    sessions = s;
    unlock_sessions();
    *out = s;
    return DEPUTY_OK;
}

session *session_retain(session *s)
{
    s->references++;
    return s;
}

void session_release(session *s)
{
    if (!s || session_is_inherited(s))
        return;
    lock_sessions();
    bool last = --s->references == 0;
    for (session **link = &sessions; last; link = &(*link)->next) {
        if (*link == s) {
            *link = s->next;
            break;
        }
    }
    unlock_sessions();
    if (!last)
        return;
    watch_stop(s);
    jobs_stop(s);
    session_write_files(s);
    destroy(s);
}

session *session_find(int number)
{
    lock_sessions();
    session *s = sessions;
    while (s && s->number != number)
        s = s->next;
    if (s)
        session_retain(s);
    unlock_sessions();
    return s;
}

void sessions_notice_readings(void)
{
    lock_sessions();
    for (session *s = sessions; s; s = s->next) {
        if (session_is_inherited(s) || !s->spec_count)
            continue;
        pthread_mutex_lock(&s->lock);
        s->has_news = true;
        watch_wake(s);
        pthread_mutex_unlock(&s->lock);
    }
    unlock_sessions();
}

int session_number(const session *s)
{
    return s->number;
}

bool session_is_inherited(const session *s)
{
    return s->fork_count != system_fork_count();
}

journal *session_journal(session *s)
{
    return s->journal;
}

const options *session_options(session *s)
{
    return s->options;
}

deputy_status session_given(session *s, deputy_options **out)
{
    pthread_mutex_lock(&s->lock);
    deputy_status status = given_copy(s->given, out);
    pthread_mutex_unlock(&s->lock);
    return status;
}

deputy_status session_add_option(session *s, const char *key, const char *value)
{
    if (s->cpu)
        return DEPUTY_OK;
    pthread_mutex_lock(&s->lock);
    deputy_status status = given_set(s->given, key, value, false);
    if (status == DEPUTY_OK)
        status = resolve_options(s);
    pthread_mutex_unlock(&s->lock);
    return status;
}

deputy_status session_identify_as(session *s, const char *fingerprint)
{
    pthread_mutex_lock(&s->lock);
    text_format(s->fingerprint, sizeof s->fingerprint, "%s", fingerprint);
    deputy_status status =
        s->options->config || s->options->candidate ? resolve_options(s) : DEPUTY_OK;
    pthread_mutex_unlock(&s->lock);
    return status;
}

deputy_status session_identify(session *s, const deputy_graph *main_graph)
{
    if (s->fingerprint[0])
        return DEPUTY_OK;
    char fingerprint[HASH_TEXT_SIZE];
    json_t *model =
        describe_model(main_graph, hash_format(graph_fingerprint(main_graph), fingerprint));
    pthread_mutex_lock(&s->lock);
    json_decref(s->model);
    s->model = model;
    pthread_mutex_unlock(&s->lock);
    return session_identify_as(s, fingerprint);
}

deputy_status session_open_cpu(session *s)
{
    if (s->cpu)
        return DEPUTY_OK;
    const options *o = s->options;
    pool p = {0};
    backend_spec spec = {.name = "cpu", .kind = "cpu", .argument = ""};
    backend_settings settings = {.spec = &spec,
                                 .formats = 1U << s->format,
                                 .serving = true,
                                 .litert_library = o->litert_library,
                                 .onnxruntime_library = o->onnxruntime_library,
                                 .host_api = s->host_api};
    deputy_status status = options_fill_spec(o, &p, &spec);
    if (status == DEPUTY_OK)
        status = backend_open(&settings, NO_LIMIT, &s->cpu);
    pool_free(&p);
    return status;
}

environment session_environment(session *s, const region *r, const atomic_bool *cancelled)
{
    return (environment){
        .options = s->options,
        .journal = s->journal,
        .store = s->store,
        .slice_store = s->has_private_weights && !s->options->cache_dir_named ? NULL : s->store,
        .bundle = s->bundle,
        .format = s->format,
        .host_api = s->host_api,
        .threads = r ? r->threads : 1,
        .cancelled = cancelled,
        .deadline = NEVER,
    };
}
