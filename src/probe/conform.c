#include "probe/conform.h"

#include "base/words.h"
#include "journal/log.h"

#include <fnmatch.h>

/* Each hang takes a whole deadline, so a backend that hangs on everything is given up. */
#define MOST_HANGS_IN_A_ROW 5

typedef struct progress {
    conformance *found;
    conformance_row **end;
    char **globs;
    const conformance_terms *terms;
    int hangs;
} progress;

static bool is_chosen(const progress *c, const char *name)
{
    for (char **glob = c->globs; *glob; glob++)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

static deputy_status record(progress *c, const case_run *e, uint32_t mode, const case_result *r)
{
    char target[TARGET_NAME_SIZE];
    subject_target_name(e->subject, mode, target);
    conformance *found = c->found;
    const char *reason = known_note(&found->known, e, mode, r->outcome);
    found->unlisted_faults += case_is_fault(r->outcome) && !reason;
    found->features |= r->features;
    if (r->outcome != CASE_REFUSED)
        c->hangs = r->outcome == CASE_HUNG && !reason ? c->hangs + 1 : 0;
    found->given_up = c->hangs >= MOST_HANGS_IN_A_ROW;
    log_line(DEPUTY_LOG_INFO, "%s on %s: %s", e->the_case->name, target,
             case_outcome_names[r->outcome]);
    conformance_row *row = POOL_NEW(&found->pool, conformance_row, 1);
    if (!row)
        return fail_memory();
    *row = (conformance_row){.case_name = pool_text(&found->pool, e->the_case->name),
                             .target = pool_text(&found->pool, target),
                             .text = pool_text(&found->pool, r->text),
                             .known = reason,
                             .outcome = r->outcome,
                             .error = r->error,
                             .allowed = r->allowed};
    *c->end = row;
    c->end = &row->next;
    return found->pool.failed ? fail_memory() : DEPUTY_OK;
}

/* The optional slots cost further compilations, so they see only the cases with several ops, and
 * each target's first that passes. */
static deputy_status try_targets(progress *c, case_run *e, bool has_passed[DEPUTY_MAX_MODES])
{
    const deputy_capabilities *about = e->subject->about;
    for (uint32_t mode = 0; mode < about->mode_count; mode++) {
        if (!subject_has_target(e->subject, mode) ||
            (about->modes[mode].flags & DEPUTY_MODE_QUANTIZED_ONLY &&
             !graph_is_quantized(&e->model.graph->view)))
            continue;
        case_result r = case_run_on_target(e, mode, !has_passed[mode] || case_is_net(e->the_case));
        has_passed[mode] |= r.outcome <= CASE_COMPILED;
        TRY(record(c, e, mode, &r));
    }
    return DEPUTY_OK;
}

static deputy_status introduce(progress *c, const subject *s)
{
    conformance *found = c->found;
    if (found->backend)
        return DEPUTY_OK;
    found->backend = pool_text(&found->pool, s->spec.name);
    found->device = pool_text(&found->pool, s->about->device);
    found->version = pool_text(&found->pool, s->about->version);
    return known_read(c->terms->known_path, s->spec.kind, &found->known);
}

static deputy_status try_format(void *user, subject *s)
{
    progress *c = user;
    bool has_passed[DEPUTY_MAX_MODES] = {false};
    TRY(introduce(c, s));
    for (probe_case next = {0}; !c->found->given_up && case_next(s->format, &next);) {
        if (!is_chosen(c, next.name))
            continue;
        c->found->given_up =
            c->terms->may_try && !c->terms->may_try(c->terms->user, c->found, next.name);
        if (c->found->given_up)
            break;
        case_run e;
        deputy_status status = case_run_open(s, &next, &e);
        if (status == DEPUTY_OK)
            status = try_targets(c, &e, has_passed);
        case_run_close(&e);
        TRY(status);
    }
    return DEPUTY_OK;
}

deputy_status conformance_run(const options *o, const conformance_terms *terms, conformance *out)
{
    *out = (conformance){0};
    const char *cases = terms->cases ? terms->cases : "*";
    uint32_t glob_count = 0;
    progress c = {out, &out->rows, words_split(&out->pool, cases, &glob_count), terms, 0};
    TRY(c.globs ? subject_each_format(o, try_format, &c) : fail_memory());
    if (!out->rows)
        return fail(DEPUTY_INVALID,
                    "\"%s\" matches none of this backend's cases, whose names are like "
                    "tflite/conv/3x3/int8 and onnx/add/plain/float32",
                    cases);
    return DEPUTY_OK;
}

void conformance_free(conformance *c)
{
    pool_free(&c->known.pool);
    pool_free(&c->pool);
}
