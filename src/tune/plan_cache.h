/* Keeps plans and findings in the cache, and finds them there or in a bundle. See docs/formats.md.
 */
#ifndef DEPUTY_TUNE_PLAN_CACHE_H
#define DEPUTY_TUNE_PLAN_CACHE_H

#include "tune/choices.h"
#include "tune/tuned_plan.h"

/* What an earlier tuning of the same region and shapes left, as the cache would hold it. */
typedef struct memo {
    struct memo_entry {
        hash key;
        char *text;
    } entries[ENTRY_FINDINGS + 1];
} memo;

void memo_clear(memo *m);

/* One tuning's view of the cache. The caller sets every field. */
typedef struct plan_cache {
    const environment *env;
    memo *memo;
    choices *choices;
    tuned_plan *result;
} plan_cache;

/* Sets the result's keys, and the backends that the choices ban. */
void plan_cache_make_keys(const plan_cache *cache);
/* Each fills in the result, and says whether it found a plan. */
bool plan_cache_recall_bundled(const plan_cache *cache);
bool plan_cache_recall_plan(const plan_cache *cache);
/* True if a longer timeout has reopened any rejection. */
bool plan_cache_recall_findings(const plan_cache *cache);
void plan_cache_store_findings(const plan_cache *cache);

/* Puts the plan into the cache and the memo, unless it is steered or unfinished. */
void tuned_plan_store(const environment *env, const tuned_plan *tuned, memo *m);
MUST_CHECK deputy_status tuned_plan_bundle(const tuned_plan *tuned, const char *model, bundle *b);

/* A backend that has faulted at three starts in a row is left out, until its version changes. Never
 * note a shortage as a fault. */
void tuned_plan_note_fault(const environment *env, const tuned_plan *tuned, int b);
void tuned_plan_forget_faults(const environment *env, const tuned_plan *tuned, int b);

#endif
