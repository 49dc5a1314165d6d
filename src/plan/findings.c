#include "plan/findings.h"

const char *const rejection_codes[] = {"supported",        "hardware",       "unsupported",
                                       "partly_supported", "compile_failed", "run_failed",
                                       "inaccurate"};
const char *const rejection_filters[] = {NULL,      "hardware", "support", "support",
                                         "support", "fault",    "accuracy"};

void findings_forget_target(findings *f, int t)
{
    const layer_error unknown = {NAN, NAN, NAN};
    for (uint32_t g = 0; g < f->group_count; g++)
        *findings_cell(f, g, t) = (cell){NOT_REJECTED, "",  EVIDENCE_FIRM, NO_FIGURES, NAN, unknown,
                                         unknown,      NAN, NAN,           NAN,        NAN, 0};
    f->columns[t] = (column){.power_mw = NAN};
}

deputy_status findings_init(findings *f, uint32_t group_count, uint32_t target_count)
{
    *f = (findings){.group_count = group_count, .target_count = target_count, .standby_ns = NAN};
    size_t count = (size_t)group_count * target_count;
    f->cells = POOL_NEW(&f->pool, cell, count);
    if (!f->cells)
        return fail_memory();
    for (int t = 0; t < (int)target_count; t++)
        findings_forget_target(f, t);
    return DEPUTY_OK;
}

void findings_destroy(findings *f)
{
    pool_free(&f->pool);
}

void findings_reject(findings *f, uint32_t g, int t, rejection why, const char *text)
{
    cell *c = findings_cell(f, g, t);
    const char *copy = pool_text(&f->pool, text);
    c->rejection = why;
    c->text = copy ? copy : "";
}

void findings_blame(findings *f, uint32_t g, int t, rejection why, const char *text,
                    evidence how_firm)
{
    findings_reject(f, g, t, why, text);
    findings_cell(f, g, t)->evidence = how_firm;
    f->cures++;
}

void findings_reopen(cell *c)
{
    c->rejection = NOT_REJECTED;
    c->text = "";
    c->evidence = EVIDENCE_FIRM;
}

bool findings_rest_on(const findings *f, evidence kind)
{
    for (size_t i = 0; i < (size_t)f->group_count * f->target_count; i++)
        if (f->cells[i].rejection && f->cells[i].evidence == kind)
            return true;
    return false;
}

bool findings_model_is_slow(const findings *f)
{
    return f->standby_ns > SLOW_NS;
}
