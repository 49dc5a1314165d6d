/* Changing a running session's options, and checking its patterns against its nodes. */
#include "session/internal.h"

#include "options/option_table.h"

#include <stdlib.h>
#include <string.h>

deputy_status check_live_changes(const options *before, const options *after, bool *out_any)
{
    for (const option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (hash_equal(option_hash(row, before), option_hash(row, after)))
            continue;
        if (row->effect == NEEDS_RELOAD)
            return fail(DEPUTY_INVALID,
                        "%s%s cannot change while the model is loaded; load it again", row->key,
                        row->kind == OPTION_BACKENDS ? " and their options" : "");
        *out_any = true;
    }
    return DEPUTY_OK;
}

bool session_has_new_aims(const session *s)
{
    const options_link *first = s->all_options;
    while (first->next)
        first = first->next;
    for (const option_row *row = option_rows; row < option_rows + option_row_count; row++)
        if (row->effect == IS_AIM &&
            !hash_equal(option_hash(row, first->options), option_hash(row, s->options)))
            return true;
    return false;
}

void session_accept_config(session *s, const options *o)
{
    free(s->config_text);
    s->config_text = o->config_text ? strdup(o->config_text) : NULL;
}

/* With the lock. The config file is read if `config_text` is NULL. */
static deputy_status take_up(session *s, const deputy_options *given, const char *config_text)
{
    options *o = NULL;
    arm taken = BASELINE;
    bool differs = false;
    TRY(resolve_for_arm(s, given, config_text, &o, &taken));
    deputy_status status = check_live_changes(s->options, o, &differs);
    if (status == DEPUTY_OK)
        session_accept_config(s, o);
    if (status != DEPUTY_OK || (!differs && taken == s->rollout.arm)) {
        options_destroy(o);
        return status;
    }
    TRY(session_adopt_options(s, o, taken));
    journal_event(s->journal, DEPUTY_LOG_INFO, "reconfigured", NULL,
                  "new options are in force, with policy=%s", policy_name(o->policy));
    s->options_are_greeted = false;
    steer(s, 0);
    return DEPUTY_OK;
}

/* Puts `changes` over `base`, or with no base over what has been given so far. */
static deputy_status change(session *s, const deputy_options *base, const deputy_options *changes)
{
    if (session_is_inherited(s))
        return fail(DEPUTY_UNSUPPORTED, "in a forked child only cpu answers");
    deputy_options *given = NULL;
    pthread_mutex_lock(&s->lock);
    deputy_status status = given_copy(base ? base : s->given, &given);
    if (status == DEPUTY_OK)
        status = given_merge(given, changes);
    if (status == DEPUTY_OK)
        status = take_up(s, given, s->config_text);
    if (status == DEPUTY_OK) {
        deputy_options *old = s->given;
        s->given = given;
        given = old;
    }
    pthread_mutex_unlock(&s->lock);
    given_destroy(given);
    return status;
}

deputy_status session_reconfigure(session *s, const deputy_options *changes)
{
    return change(s, NULL, changes);
}

deputy_status session_replace_given(session *s, const deputy_options *given)
{
    return change(s, given, NULL);
}

deputy_status session_reread_config(session *s)
{
    pthread_mutex_lock(&s->lock);
    deputy_status status = take_up(s, s->given, NULL);
    pthread_mutex_unlock(&s->lock);
    return status;
}

static bool matches_a_claimed_node(const session *s, const pattern *p)
{
    for (const region *r = s->regions; r; r = r->next)
        for (uint32_t n = 0; r->references && n < r->graph->view.node_count; n++)
            if (pattern_matches(p, &r->graph->view, &r->graph->nodes[n]))
                return true;
    return false;
}

void session_greet_options(session *s)
{
    if (atomic_exchange(&s->options_are_greeted, true))
        return;
    const options *o = s->options;
    pthread_mutex_lock(&s->lock);
    for (uint32_t i = 0; i < o->excluded_count && i < 64; i++)
        if (!(s->excluded_matches & UINT64_C(1) << i))
            journal_event(s->journal, DEPUTY_LOG_WARNING, "no_match", NULL,
                          "exclude_ops: %s matches no node; `deputy inspect` lists the ops",
                          o->excluded[i].text);
    for (uint32_t i = 0; i < o->pin_count; i++)
        if (!matches_a_claimed_node(s, &o->pins[i]))
            journal_event(
                s->journal, DEPUTY_LOG_WARNING, "no_match", NULL,
                "pin: %s matches no node that Deputy runs; `deputy inspect` lists the ops",
                o->pins[i].text);
    s->has_news = true;
    if (o->metrics || o->config || o->candidate || s->watch.is_started || s->spec_count)
        watch_wake(s);
    pthread_mutex_unlock(&s->lock);
}
