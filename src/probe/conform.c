/* Every case on every target of a backend. */
#include "base/text.h"
#include "base/words.h"
#include "journal/log.h"
#include "probe/known.h"
#include "probe/probe.h"

#include <fnmatch.h>

/* Each hang takes a whole deadline, so a backend that hangs on everything is given up. */
#define MOST_HANGS_IN_A_ROW 5

typedef struct conformance {
    pool pool;
    char **globs;
    const char *known_path;
    known_faults known;
    json_t *report, *results;
    uint32_t features;
    int hangs, unlisted;
} conformance;

static bool is_chosen(const conformance *c, const char *name)
{
    for (char **glob = c->globs; *glob; glob++)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

static deputy_status record(conformance *c, const exam *e, uint32_t mode, const exam_result *r)
{
    char target[TARGET_NAME_SIZE];
    subject_target_name(e->subject, mode, target);
    const char *outcome = exam_outcome_names[r->outcome];
    const char *reason = known_note(&c->known, e, mode, r->outcome);
    c->unlisted += r->outcome >= EXAM_WRONG && !reason;
    c->features |= r->features;
    if (r->outcome != EXAM_REFUSED)
        c->hangs = r->outcome == EXAM_HUNG && !reason ? c->hangs + 1 : 0;
    log_line(DEPUTY_LOG_INFO, "%s on %s: %s", e->the_case->name, target, outcome);
    json_t *row =
        json_pack("{s:s, s:o, s:s, s:b, s:s?, s:o, s:o, s:o}", "case", e->the_case->name, "target",
                  text_json(target), "outcome", outcome, "fault", r->outcome >= EXAM_WRONG, "known",
                  reason, "error", number_json(r->error), "allowed", number_json(r->allowed),
                  "text", text_json(r->text));
    return json_array_append_new(c->results, row) == 0 ? DEPUTY_OK : fail_memory();
}

/* The optional slots cost further compilations, so they see only the cases with several ops, and
 * each target's first that passes. */
static deputy_status sit_targets(conformance *c, exam *e, bool has_passed[DEPUTY_MAX_MODES])
{
    const deputy_capabilities *about = e->subject->about;
    for (uint32_t mode = 0; mode < about->mode_count; mode++) {
        if (!subject_has_target(e->subject, mode) ||
            (about->modes[mode].flags & DEPUTY_MODE_QUANTIZED_ONLY &&
             !graph_is_quantized(&e->specimen.graph->view)))
            continue;
        exam_result r = exam_sit(e, mode, !has_passed[mode] || case_is_net(e->the_case));
        has_passed[mode] |= r.outcome <= EXAM_COMPILED;
        TRY(record(c, e, mode, &r));
    }
    return DEPUTY_OK;
}

static deputy_status introduce(conformance *c, const subject *s)
{
    if (c->report)
        return DEPUTY_OK;
    c->report =
        json_pack("{s:i, s:o, s:o, s:o}", "schema", 1, "backend", text_json(s->spec.name), "device",
                  text_json(s->about->device), "version", text_json(s->about->version));
    return c->report ? known_read(c->known_path, s->spec.kind, &c->known) : fail_memory();
}

static deputy_status try_format(void *user, subject *s)
{
    conformance *c = user;
    bool has_passed[DEPUTY_MAX_MODES] = {false};
    TRY(introduce(c, s));
    for (probe_case next = {0}; c->hangs < MOST_HANGS_IN_A_ROW && case_next(s->format, &next);) {
        if (!is_chosen(c, next.name))
            continue;
        exam e;
        deputy_status status = exam_open(s, &next, &e);
        if (status == DEPUTY_OK)
            status = sit_targets(c, &e, has_passed);
        exam_close(&e);
        TRY(status);
    }
    return DEPUTY_OK;
}

static json_t *slots_json(uint32_t features)
{
    static const char *const names[] = {"runs",      "saves",         "node_times",
                                        "estimates", "estimates_cpu", "senses"};
    json_t *list = json_array();
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (features >> bit & 1 && json_array_append_new(list, json_string(names[bit])) != 0) {
            json_decref(list);
            return NULL;
        }
    return list;
}

static deputy_status conform(conformance *c, const options *o, const char *cases)
{
    uint32_t glob_count = 0;
    c->globs = words_split(&c->pool, cases, &glob_count);
    c->results = json_array();
    if (!c->globs || !c->results)
        return fail_memory();
    TRY(subject_each_format(o, try_format, c));
    if (json_array_size(c->results) == 0)
        return fail(DEPUTY_INVALID,
                    "\"%s\" matches none of this backend's cases, whose names are like "
                    "tflite/conv/3x3/int8 and onnx/add/plain/float32",
                    cases);
    json_t *rest =
        json_pack("{s:i, s:b, s:o, s:o, s:O}", "unlisted_faults", c->unlisted, "given_up",
                  c->hangs >= MOST_HANGS_IN_A_ROW, "features", slots_json(c->features), "stale",
                  known_stale(&c->known), "results", c->results);
    return json_object_update_new(c->report, rest) == 0 ? DEPUTY_OK : fail_memory();
}

deputy_status probe_conform(const options *o, const char *cases, const char *known_path,
                            json_t **out)
{
    conformance c = {.known_path = known_path};
    deputy_status status = conform(&c, o, cases ? cases : "*");
    *out = status == DEPUTY_OK ? json_incref(c.report) : NULL;
    json_decref(c.report);
    json_decref(c.results);
    pool_free(&c.known.pool);
    pool_free(&c.pool);
    return status;
}
