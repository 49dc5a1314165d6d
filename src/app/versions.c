#include "app/versions.h"

#include "base/clock.h"
#include "base/text.h"
#include "options/option_table.h"

#include <stdlib.h>
#include <string.h>

#define TRIAL_CALLS 16

typedef struct pair {
    version *serving;
    version *previous; /* It is kept while `serving` is on trial. */
    int serving_number, previous_number;
} pair;

struct versions {
    pthread_mutex_t lock; /* Guards the rest, and is never held over a call of the host. */
    pair now;
    int last_number;
    int trial_calls; /* How many more calls end the trial. */
    int calls_under_way;
    int64_t last_call_end;
};

deputy_status versions_open(const version_origin *origin, const deputy_options *given,
                            versions **out)
{
    *out = NULL;
    version *first = NULL;
    TRY(version_open(origin, given, &first));
    versions *all = *out = calloc(1, sizeof *all);
    if (!all) {
        version_release(first);
        return fail_memory();
    }
    pthread_mutex_init(&all->lock, NULL);
    all->now = (pair){.serving = first, .serving_number = 1};
    all->last_number = 1;
    all->last_call_end = clock_now();
    return DEPUTY_OK;
}

void versions_close(versions *all)
{
    if (!all)
        return;
    /* The serving version goes last, so that the report left on disk is its own. */
    version_release(all->now.previous);
    version_release(all->now.serving);
    pthread_mutex_destroy(&all->lock);
    free(all);
}

version *versions_retain_serving(versions *all)
{
    pthread_mutex_lock(&all->lock);
    version *v = version_retain(all->now.serving);
    pthread_mutex_unlock(&all->lock);
    return v;
}

void versions_release(versions *all, version *v)
{
    /* A session writes its files as it ends, over those of the one that is serving. */
    while (version_release(v)) {
        v = versions_retain_serving(all);
        if (version_session(v))
            session_write_files(version_session(v));
    }
}

int versions_number(versions *all)
{
    pthread_mutex_lock(&all->lock);
    int number = all->now.serving_number;
    pthread_mutex_unlock(&all->lock);
    return number;
}

int64_t versions_idle_since(versions *all)
{
    pthread_mutex_lock(&all->lock);
    int64_t since = all->calls_under_way ? NEVER : all->last_call_end;
    pthread_mutex_unlock(&all->lock);
    return since;
}

/* ---- Swapping and rolling back ---- */

static deputy_status find_changes(const deputy_options *before, const deputy_options *after,
                                  deputy_options *changes, bool *out_any)
{
    for (size_t i = 0; i < option_row_count; i++) {
        const char *key = option_rows[i].key;
        const char *was = given_get(before, key);
        const char *is = given_get(after, key);
        if (is && (!was || strcmp(was, is) != 0)) {
            TRY(given_set(changes, key, is, false));
            *out_any = true;
        }
    }
    return DEPUTY_OK;
}

/* Gives `to` the reconfigurations that `from` has had since its options were `before`, so that a
 * swap cannot undo one. */
static void carry_changes(version *from, const deputy_options *before, version *to)
{
    deputy_options *after = NULL;
    deputy_options *changes = NULL;
    bool any = false;
    if (version_copy_options(from, &after) != DEPUTY_OK || given_create(&changes) != DEPUTY_OK ||
        find_changes(before, after, changes, &any) != DEPUTY_OK ||
        (any && session_reconfigure(version_session(to), changes) != DEPUTY_OK))
        journal_event(version_journal(to), DEPUTY_LOG_WARNING, "update", NULL,
                      "the latest reconfiguration was not carried over: %s", status_message());
    given_destroy(changes);
    given_destroy(after);
}

void versions_swap(versions *all, version *fresh, version *old, const deputy_options *before)
{
    pthread_mutex_lock(&all->lock);
    pair was = all->now;
    int number = ++all->last_number;
    all->now = (pair){version_retain(fresh), was.serving, number, was.serving_number};
    all->trial_calls = TRIAL_CALLS;
    pthread_mutex_unlock(&all->lock);
    versions_release(all, was.previous);
    journal_event(version_journal(fresh), DEPUTY_LOG_INFO, "update", NULL, "version %d is serving",
                  number);
    carry_changes(old, before, fresh);
}

/* Counts a call that `v` has answered, and ends its trial after enough of them. */
static void note_success(versions *all, version *v)
{
    version *retired = NULL;
    pthread_mutex_lock(&all->lock);
    if (all->now.serving == v && all->now.previous && --all->trial_calls == 0) {
        retired = all->now.previous;
        all->now.previous = NULL;
    }
    pthread_mutex_unlock(&all->lock);
    versions_release(all, retired);
}

/* The previous version of `used` has answered a call that its serving version could not. */
static void roll_back(versions *all, const pair *used, const char *why)
{
    pthread_mutex_lock(&all->lock);
    bool rolled = all->now.serving == used->serving && all->now.previous == used->previous;
    if (rolled)
        all->now = (pair){.serving = used->previous, .serving_number = used->previous_number};
    pthread_mutex_unlock(&all->lock);
    if (!rolled)
        return;
    journal_event(version_journal(used->previous), DEPUTY_LOG_WARNING, "rollback", NULL,
                  "version %d failed a call, so the one before it serves again: %s",
                  used->serving_number, why);
    carry_changes(used->serving, version_first_options(used->serving), used->previous);
    versions_release(all, used->serving);
}

/* ---- Calls ---- */

static deputy_status ask(versions *all, const pair *used, answer *a, int *out_number)
{
    *out_number = used->serving_number;
    deputy_status status = version_run(used->serving, a);
    if (!used->previous || a->lacks_room)
        return status;
    if (status == DEPUTY_OK) {
        note_success(all, used->serving);
        return status;
    }
    /* An input that neither version can take says nothing against the new one. */
    char why[MESSAGE_SIZE];
    text_format(why, sizeof why, "%s", status_message());
    TRY(version_run(used->previous, a));
    *out_number = used->previous_number;
    roll_back(all, used, why);
    return DEPUTY_OK;
}

deputy_status versions_run(versions *all, answer *a, int *out_number)
{
    pthread_mutex_lock(&all->lock);
    pair used = all->now;
    version_retain(used.serving);
    if (used.previous)
        version_retain(used.previous);
    all->calls_under_way++;
    pthread_mutex_unlock(&all->lock);

    deputy_status status = answer_close(a, ask(all, &used, a, out_number));

    pthread_mutex_lock(&all->lock);
    all->calls_under_way--;
    all->last_call_end = clock_now();
    pthread_mutex_unlock(&all->lock);
    versions_release(all, used.previous);
    versions_release(all, used.serving);
    return status;
}
