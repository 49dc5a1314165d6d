#include "policy/ladder.h"

#include <assert.h>

#define MOST_RECHECKS 2

/* The remedy that follows the latest one. Loading again cannot cure a wrong answer. */
static const struct {
    remedy for_failure, for_wrong_answer;
} after[REMEDY_COUNT] = {
    [REMEDY_NONE] = {REMEDY_RELOAD, REMEDY_REPLAY},
    [REMEDY_RELOAD] = {REMEDY_REPLAY, REMEDY_REPLAY},
    [REMEDY_REPLAY] = {REMEDY_AVOID, REMEDY_AVOID},
    [REMEDY_AVOID] = {REMEDY_DROP, REMEDY_DROP},
    [REMEDY_DROP] = {REMEDY_DROP, REMEDY_DROP},
};

remedy ladder_climb(ladder *l, fault_kind kind, ladder_means means)
{
    assert(kind == FAULT_FAILED || kind == FAULT_WRONG || kind == FAULT_DOUBTFUL);
    l->good_calls = l->good_checks = 0;
    if (kind == FAULT_DOUBTFUL && means.may_tune && l->rechecks < MOST_RECHECKS) {
        l->rechecks++;
        return REMEDY_RECHECK;
    }
    remedy next = REMEDY_NONE;
    if (kind == FAULT_FAILED)
        next = l->for_failure = after[l->for_failure].for_failure;
    else
        next = l->for_wrong_answer = after[l->for_wrong_answer].for_wrong_answer;
    assert(next >= REMEDY_RELOAD);
    bool is_possible =
        next == REMEDY_RELOAD || (means.may_tune && (next != REMEDY_AVOID || means.may_avoid));
    return is_possible ? next : REMEDY_DROP;
}

void ladder_credit(ladder *l, bool was_checked)
{
    if (l->for_failure != REMEDY_NONE && ++l->good_calls >= CALLS_TO_FORGIVE)
        l->for_failure = REMEDY_NONE;
    if (l->rechecks > 0 && was_checked && ++l->good_checks >= CALLS_TO_FORGIVE)
        l->rechecks = 0;
}

void ladder_cured(ladder *l)
{
    l->for_failure = l->for_wrong_answer = REMEDY_NONE;
}
