#include "tune/tuned_plan.h"

#include <stdlib.h>

void tuned_plan_clear(tuned_plan *tuned)
{
    plan_summary_release(tuned->summary);
    criteria_destroy(tuned->criteria);
    free(tuned->plan);
    tuned->summary = NULL;
    tuned->criteria = NULL;
    tuned->plan = NULL;
}

void tuned_plan_destroy(tuned_plan *tuned)
{
    if (!tuned)
        return;
    grouping_destroy(tuned->grouping);
    bundle_destroy(tuned->blobs);
    tuned_plan_clear(tuned);
    free(tuned);
}

deputy_status tuned_plan_announce(const tuned_plan *tuned, journal *j)
{
    deputy_status status = DEPUTY_OK;
    for (uint32_t i = tuned->summary->notices_count; i-- > 0;) {
        const plan_notice *notice = &tuned->summary->notices[i];
        bool will_pass = notice->kind == NOTICE_UNCALIBRATED;
        journal_event(j, will_pass ? DEPUTY_LOG_INFO : DEPUTY_LOG_WARNING,
                      notice_kind_names[notice->kind], notice->target, "%s", notice->text);
        if (notice->kind != NOTICE_NO_POWER && !will_pass)
            status = fail(DEPUTY_UNSUPPORTED, "%s: %s", notice->target, notice->text);
    }
    return status;
}
