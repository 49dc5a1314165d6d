/* A search stops at the first plan that passes, which on few samples may be luck. So what it has
 * looked at is no evidence here. Further samples are streamed, and only the worst are held. */
#include "tune/accept.h"

#include <stdlib.h>
#include <string.h>

#define SYNTHETIC_NS SECOND
#define MOST_HELD (ENOUGH_SAMPLES / 2)

typedef struct stream {
    accuracy *accuracy;
    trial *served, *standby, *other; /* `other` has the noise floor's kernels. */
    const plan *runnable;
    error_tally *unused; /* For each part, over the real samples that the search has not used. */
    uint32_t count;
    trial_fault fault;
    struct held {
        sample *inputs, *answer;
        double score;
    } worst[MOST_HELD]; /* The worst first. */
} stream;

static void hold_if_worse(stream *s, sample *inputs, sample *answer, double score)
{
    struct held new = {sample_retain(inputs), sample_retain(answer), score};
    for (uint32_t i = 0; i < MOST_HELD && i < s->accuracy->reference->room && new.inputs; i++) {
        struct held old = s->worst[i];
        if (old.inputs && old.score >= new.score)
            continue;
        s->worst[i] = new;
        new = old;
    }
    sample_release(new.inputs);
    sample_release(new.answer);
}

static deputy_status compare_sample(stream *s, sample *inputs, sample *answer)
{
    accuracy *acc = s->accuracy;
    reference *ref = acc->reference;
    double score = INFINITY;
    TRY(trials_run(acc->trials, s->served, inputs, &s->fault));
    if (!s->fault.rejection)
        TRY(accuracy_add_run(acc, s->served, acc->problem->gs->graph->view.output_count, answer,
                             &score));
    hold_if_worse(s, inputs, answer, score);
    if (s->fault.rejection)
        return DEPUTY_OK;
    s->count++;
    *(inputs->is_real ? &acc->real_samples : &acc->synthetic_samples) += 1;
    for (uint32_t k = 0; inputs->is_real && k < acc->criteria->list.count; k++)
        acceptance_add(&s->unused[k], &acc->criteria->tolerances[k], &acc->differences[k]);
    if (ref->floor && !s->other)
        TRY(reference_load_standby(ref, true, &s->other));
    return s->other ? reference_add_to_floor(ref, s->other, inputs, answer) : DEPUTY_OK;
}

static deputy_status take_sample(void *user, sample *inputs, bool *out_goes_on)
{
    stream *s = user;
    reference *ref = s->accuracy->reference;
    if (!s->standby) {
        trials_progress(ref->trials, "testing the plan on more samples");
        TRY(reference_load_standby(ref, false, &s->standby));
        TRY(trials_load(ref->trials, &(trial_request){.plan = s->runnable}, &s->served, &s->fault));
    }
    trial_fault unanswered = NO_TRIAL_FAULT;
    if (s->served)
        TRY(trials_run(ref->trials, s->standby, inputs, &unanswered));
    deputy_status status = DEPUTY_OK;
    if (s->served && !unanswered.rejection) {
        sample *answer =
            sample_create(reference_outputs(ref, s->standby, ref->tensor_count), ref->tensor_count);
        status = answer ? compare_sample(s, inputs, answer) : fail_memory();
        sample_release(answer);
    }
    *out_goes_on = !s->fault.rejection && !trials_are_late(ref->trials);
    return status;
}

static deputy_status take_unused_samples(stream *s, bool wants_synthetic)
{
    reference *ref = s->accuracy->reference;
    bool goes_on = !trials_are_late(ref->trials);
    sample *live[MAX_SAMPLES];
    uint32_t count = sample_set_take(ref->problem->samples, live);
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = 0; i < count; i++) {
        if (status == DEPUTY_OK && goes_on && live[i]->is_real &&
            !reference_has(ref, live[i]->digest))
            status = take_sample(s, live[i], &goes_on);
        sample_release(live[i]);
    }
    TRY(status);
    if (goes_on)
        TRY(reference_read_folder(ref, take_sample, s));
    /* Synthetic samples never outvote enough real ones. */
    wants_synthetic &=
        reference_wants_synthetic(ref, s->accuracy->real_samples) && !s->fault.rejection;
    uint32_t wanted = wants_synthetic ? reference_affordable(ref, SYNTHETIC_NS) : 0;
    for (uint32_t i = 0; goes_on && i < wanted; i++) {
        sample *made = reference_synthesize(ref);
        status = made ? take_sample(s, made, &goes_on) : fail_memory();
        sample_release(made);
        TRY(status);
    }
    return DEPUTY_OK;
}

static bool is_accepted(const stream *s)
{
    const criteria *c = s->accuracy->criteria;
    uint32_t output_count = s->accuracy->problem->gs->graph->view.output_count;
    for (uint32_t k = 0; k < c->list.count && c->list.parts[k].output < output_count; k++)
        if (acceptance_test(&s->unused[k], &c->tolerances[k], c->tolerances[k].later) != ACCEPTED)
            return false;
    return true;
}

static deputy_status decide(stream *s, assessment *out)
{
    accuracy *acc = s->accuracy;
    bool had_passed = out->score <= 1;
    accuracy_score(acc, acc->tallies, out);
    if (out->score > 1 && !acc->reference->floor_was_tried) {
        TRY(reference_measure_floor(acc->reference));
        accuracy_score(acc, acc->tallies, out);
    }
    if (s->fault.rejection)
        *out = (assessment){INFINITY, INFINITY, .fault = s->fault, .telling = out->telling};
    acc->is_accepted = out->score <= 1 && is_accepted(s);
    if (out->score <= 1 || !s->worst[0].inputs || !(had_passed || s->fault.rejection))
        return DEPUTY_OK;
    acc->hides_feeds = true;
    out->telling.count = 0;
    for (uint32_t i = 0; i < (s->fault.rejection ? 1 : MOST_HELD) && s->worst[i].inputs; i++)
        out->telling.samples[out->telling.count++] =
            reference_adopt(acc->reference, s->worst[i].inputs, s->worst[i].answer, i);
    return DEPUTY_OK;
}

deputy_status accept_plan(accuracy *acc, plan *p, assessment *out)
{
    TRY(accuracy_assess(acc, p, NULL, out));
    /* A failure that is in doubt gets the benefit of more samples, unless the feeds showed it. */
    bool is_in_doubt =
        out->fault.rejection == REJECTED_INACCURATE && !out->is_certain && acc->hides_feeds;
    if (!acc->criteria || (out->score > 1 && !is_in_doubt))
        return DEPUTY_OK;
    size_t bytes = acc->criteria->list.count * sizeof(error_tally);
    plan *runnable = accuracy_runnable(acc, p);
    stream s = {acc, .runnable = runnable, .unused = calloc(1, bytes), .fault = NO_TRIAL_FAULT};
    bool is_searched = acc->has_refused || acc->findings->cures;
    if (s.unused && !is_searched && !acc->synthetic_samples)
        memcpy(s.unused, acc->tallies, bytes);
    deputy_status status =
        runnable && s.unused ? take_unused_samples(&s, is_searched || is_in_doubt) : fail_memory();
    trials_release(acc->trials, s.other);
    trials_release(acc->trials, s.standby);
    trials_release(acc->trials, s.served);
    if (status == DEPUTY_OK)
        status = decide(&s, out);
    for (uint32_t i = 0; i < MOST_HELD; i++) {
        sample_release(s.worst[i].inputs);
        sample_release(s.worst[i].answer);
    }
    free(s.unused);
    free(runnable);
    return status;
}
