/* A candidate in shadow is a second session over the same regions. It gets a share of the calls
 * after they have been answered, and its own answers are only compared. All with shadow_lock. */
#include "session/internal.h"

#include <stdlib.h>

/* What belongs to the session that serves. */
static const char *const not_inherited[] = {"candidate", "report", "trace", "metrics"};

static deputy_status shadow_given(session *s, deputy_options **out)
{
    deputy_options *given = NULL;
    const char *candidate = s->options->candidate;
    TRY(session_given(s, &given));
    deputy_status status = candidate_given(given, candidate ? candidate : "", out);
    given_destroy(given);
    for (size_t i = 0; status == DEPUTY_OK && i < COUNT_OF(not_inherited); i++)
        status = given_set(*out, not_inherited[i], "", true);
    return status == DEPUTY_OK ? given_set(*out, "strict", "false", true) : status;
}

static deputy_status open_session(session *s, const deputy_options *given)
{
    session_host host = {.format = s->format, .name = s->host_name, .api = s->host_api};
    session *shadow = NULL;
    TRY(session_create(given, &host, &shadow));
    deputy_status status = session_identify_as(shadow, s->fingerprint);
    if (status == DEPUTY_OK)
        status = session_open_cpu(shadow);
    if (status != DEPUTY_OK) {
        session_release(shadow);
        return status;
    }
    pthread_mutex_lock(&s->lock);
    s->rollout.shadow = shadow;
    pthread_mutex_unlock(&s->lock);
    return DEPUTY_OK;
}

static deputy_status follow_options(session *s)
{
    const options *o = s->options;
    if (s->rollout.shadow_follows == o)
        return DEPUTY_OK;
    deputy_options *given = NULL;
    deputy_status status = shadow_given(s, &given);
    if (status == DEPUTY_OK)
        status = s->rollout.shadow ? session_replace_given(s->rollout.shadow, given)
                                   : open_session(s, given);
    given_destroy(given);
    s->rollout.shadow_follows = status == DEPUTY_OK ? o : NULL;
    return status;
}

static deputy_status open_region(region *r)
{
    session *shadow = r->session->rollout.shadow;
    if (r->shadow)
        return DEPUTY_OK;
    TRY(region_create(shadow, r->graph, r->threads, &r->shadow));
    r->shadow->takes_model_inputs = r->takes_model_inputs;
    pthread_mutex_lock(&shadow->lock);
    r->shadow->next = shadow->regions;
    shadow->regions = r->shadow;
    pthread_mutex_unlock(&shadow->lock);
    return DEPUTY_OK;
}

static deputy_status repeat_call(region *r, const deputy_call *answered)
{
    TRY(follow_options(r->session));
    TRY(open_region(r));
    const deputy_graph *view = &r->graph->view;
    sample *room = sample_create(answered->outputs, view->output_count);
    if (!room)
        return fail_memory();
    arm_tally call = {0};
    deputy_status status = region_answer(
        r->shadow, &(deputy_call){.inputs = answered->inputs, .outputs = room->buffers}, &call);
    for (uint32_t i = 0; status == DEPUTY_OK && i < view->output_count; i++) {
        deputy_tensor tensor = view->tensors[view->outputs[i]];
        tensor.shape = answered->outputs[i].shape;
        difference d =
            difference_between(&tensor, room->buffers[i].data, answered->outputs[i].data);
        call.error = fmax(call.error, budget_error(&(budget){0}, &d));
    }
    sample_release(room);
    if (status == DEPUTY_OK)
        session_count_call(r->session, r, true, call);
    return status;
}

void shadow_call(region *r, const deputy_call *answered)
{
    session *s = r->session;
    int64_t start = clock_now();
    if (pthread_mutex_trylock(&s->rollout.shadow_lock) != 0)
        return;
    /* The first region decides for the whole call, so that the regions' times add up. */
    if (leads_calls(r))
        s->rollout.is_repeating = start >= s->rollout.next_repeat;
    if (s->rollout.is_repeating) {
        double share = fmax(s->options->shadow_share, 1e-6);
        if (repeat_call(r, answered) != DEPUTY_OK)
            journal_event(s->journal, DEPUTY_LOG_WARNING, "shadow", NULL,
                          "the candidate did not run: %s", status_message());
        int64_t end = clock_now();
        int64_t rest = (int64_t)fmin((double)(end - start) * (1 / share - 1), 10 * SECOND);
        s->rollout.next_repeat =
            (s->rollout.next_repeat > end ? s->rollout.next_repeat : end) + rest;
    }
    pthread_mutex_unlock(&s->rollout.shadow_lock);
}
