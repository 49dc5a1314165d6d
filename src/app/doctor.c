/* deputy_doctor: which backends are tried, in what order, and under which options. */
#include "app/arguments.h"
#include "app/checkup.h"

#include "backend/scratch.h"
#include "base/text.h"
#include "journal/log.h"
#include "options/option_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The models are tiny, so these are far shorter than an application's deadlines. */
#define RUN_TIMEOUT_MS 10000
#define COMPILE_TIMEOUT_MS 60000
#define LEAST_PATIENCE_NS (30 * SECOND)
#define MOST_HANGS 3

typedef struct doctor {
    pool pool;
    const options *asked;
    deputy_options *in_force;
    diagnosis *diagnosis;
    deputy_doctor_callback *progress;
    void *user;
    char cache[SCRATCH_PATH_SIZE];

    /* The backend that is being tried. */
    const inventory_row *row;
    deputy_options *given;
    bool keeps_hanging;
} doctor;

/* ---- Options -------------------------------------------------------------------------------- */

/* Only what it takes to reach a device is the user's. Any other option could read their files,
 * write over them, or call their server. */
static bool is_kept(const char *key)
{
    static const char *const keys[] = {"litert_library", "onnxruntime_library",
                                       "threads",        "log_level",
                                       "run_timeout_ms", "compile_timeout_ms"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

static const char *spell_spec(pool *p, const backend_spec *spec)
{
    char *argument = pool_array(p, 2 * strlen(spec->argument) + 2, 1), *end = argument;
    for (const char *c = spec->argument; argument && *c; c++) {
        if (c == spec->argument || *c == ',')
            end = stpcpy(end, c == spec->argument ? ":" : "\\");
        *end++ = *c;
    }
    return argument ? pool_format(p, "%s=%s%s", spec->name, spec->kind, argument) : NULL;
}

static deputy_status set_default(deputy_options *given, const char *key, int value)
{
    char text[16];
    return given_get(given, key)[0]
               ? DEPUTY_OK
               : given_set(given, key, text_format(text, sizeof text, "%d", value), true);
}

static deputy_status set_backend_options(doctor *d, const char *name, deputy_options *out)
{
    for (uint32_t i = 0; i < d->asked->backend_option_count; i++) {
        const deputy_option *option = &d->asked->backend_options[i];
        char owner[64];
        text_format(owner, sizeof owner, "%.*s", (int)strcspn(option->key, "."), option->key);
        if (words_equal(owner, name))
            TRY(given_set(out, option->key, option->value, true));
    }
    return DEPUTY_OK;
}

static deputy_status fill_options(doctor *d, deputy_options *out)
{
    for (const option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        const char *value = is_kept(row->key) ? given_get(d->in_force, row->key) : NULL;
        TRY(given_set(out, row->key, value ? value : "", true));
    }
    TRY(set_default(out, "run_timeout_ms", RUN_TIMEOUT_MS));
    TRY(set_default(out, "compile_timeout_ms", COMPILE_TIMEOUT_MS));
    /* The user's list stays beneath, since the environment may have options for its names. */
    const char *listed = given_get(d->in_force, "backends");
    TRY(given_set(out, "backends", listed ? listed : "", false));
    const backend_spec *spec = &d->row->spec;
    bool is_cpu = strcmp(spec->name, "cpu") == 0;
    const char *only = is_cpu ? "cpu" : spell_spec(&d->pool, spec);
    TRY(only ? given_set(out, "backends", only, true) : fail_memory());
    TRY(set_backend_options(d, "cpu", out));
    TRY(set_backend_options(d, spec->name, out));
    TRY(given_set(out, "policy", is_cpu ? "cpu" : "coverage", true));
    TRY(given_set(out, "step_aside", "false", true));
    return given_set(out, "cache_dir", d->cache[0] ? d->cache : "off", true);
}

/* ---- The checks ----------------------------------------------------------------------------- */

static void tell(const doctor *d, const char *name, const char *step, char out[256])
{
    text_format(out, 256, "%s%s%s", name, name[0] ? ": " : "", step);
    if (d->progress)
        d->progress(d->user, out);
}

static deputy_status begin(const doctor *d, const char *name, const char *step)
{
    char text[256];
    tell(d, name, step, text);
    return diagnosis_save(d->diagnosis, text);
}

static bool may_try_case(void *user, const conformance *so_far, const char *name)
{
    const doctor *d = user;
    int hangs = 0;
    for (const conformance_row *r = so_far->rows; r; r = r->next)
        hangs += r->outcome == CASE_HUNG && !r->known;
    tell(d, d->row->spec.name, name, (char[256]){0});
    return hangs < MOST_HANGS;
}

static deputy_status check_conformance(doctor *d, const options *o)
{
    checkup_result result = {.check = "conformance", .outcome = CHECKUP_FAILED};
    conformance found;
    TRY(begin(d, d->row->spec.name, result.check));
    deputy_status status =
        conformance_run(o, &(conformance_terms){.may_try = may_try_case, .user = d}, &found);
    if (status != DEPUTY_OK)
        text_format(result.text, sizeof result.text, "%s", status_message());
    status = status == DEPUTY_OK ? diagnosis_of_conformance(&found, &result) : DEPUTY_OK;
    d->keeps_hanging = found.given_up;
    conformance_free(&found);
    TRY(status);
    return diagnosis_add_result(d->diagnosis, d->row->spec.name, &result);
}

typedef struct check {
    const char *name;
    deputy_status (*run)(const checkup *c, checkup_result *out);
    deputy_format format; /* These two are for checkup_model. */
    deputy_type type;
} check;

/* The last two use the first model that the backend has served. */
static const check checks[] = {
    {"TFLite float32 model", checkup_model, DEPUTY_TFLITE, DEPUTY_FLOAT32},
    {"TFLite int8 model", checkup_model, DEPUTY_TFLITE, DEPUTY_INT8},
    {"ONNX float32 model", checkup_model, DEPUTY_ONNX, DEPUTY_FLOAT32},
    {"ONNX int8 model", checkup_model, DEPUTY_ONNX, DEPUTY_INT8},
    {.name = "second model", .run = checkup_second_model},
    {.name = "crash", .run = checkup_crash},
};

static const char *reason_to_skip(const doctor *d, const check *model)
{
    return d->keeps_hanging                                 ? "the driver keeps hanging"
           : !(d->row->capabilities.features & DEPUTY_RUNS) ? "the backend only estimates"
           : !model                                         ? "the backend served no model"
                                                            : NULL;
}

static deputy_status run_checks(doctor *d, const options *o)
{
    const char *name = d->row->spec.name;
    bool is_cpu = strcmp(name, "cpu") == 0;
    const check *served = NULL;
    double patience = fmax(LEAST_PATIENCE_NS, 2 * fmin(o->compile_timeout_ms, 1e9) * MILLISECOND);
    TRY(check_conformance(d, o));
    for (const check *c = checks; c < checks + COUNT_OF(checks); c++) {
        const check *model = c->run == checkup_model ? c : served;
        if (model != c && is_cpu)
            continue;
        checkup_result result = {.check = c->name, .outcome = CHECKUP_SKIPPED};
        const char *reason = reason_to_skip(d, model);
        if (reason) {
            text_format(result.text, sizeof result.text, "%s", reason);
        } else {
            TRY(begin(d, name, c->name));
            const checkup terms = {d->given, is_cpu, (int64_t)patience, model->format, model->type};
            d->keeps_hanging = c->run(&terms, &result) == DEPUTY_TIMEOUT;
        }
        served = !served && result.outcome == CHECKUP_PASSED ? c : served;
        TRY(diagnosis_add_result(d->diagnosis, name, &result));
    }
    return DEPUTY_OK;
}

static deputy_status try_backend(doctor *d, const inventory_row *row)
{
    options *o = NULL;
    d->row = row;
    TRY(given_create(&d->given));
    deputy_status status = fill_options(d, d->given);
    if (status == DEPUTY_OK)
        status = options_resolve(d->given, NULL, &o);
    if (status == DEPUTY_OK)
        status = run_checks(d, o);
    options_release(o);
    given_destroy(d->given);
    return status;
}

/* ---- The backends --------------------------------------------------------------------------- */

static bool is_wanted(const doctor *d, const inventory_row *row)
{
    for (uint32_t i = 0; i < d->asked->backend_count; i++)
        if (strcmp(d->asked->backends[i].name, row->spec.name) == 0)
            return true;
    /* Software that is simply absent is no fault, but one that takes its worker down is. */
    bool is_found = row->by_default || (row->kind.by_default && backend_lost_worker(row->status));
    return strcmp(row->spec.name, "cpu") == 0 || (!d->asked->backends_named && is_found);
}

static deputy_status visit(doctor *d, const inventory_row *row)
{
    checkup_result result = {.check = "open"};
    if (row->problem) {
        result.outcome = CHECKUP_FAILED;
        text_format(result.text, sizeof result.text, "%s", row->problem);
    } else {
        text_format(result.text, sizeof result.text, "%s", row->capabilities.device);
    }
    TRY(diagnosis_add_result(d->diagnosis, row->spec.name, &result));
    return row->problem ? DEPUTY_OK : try_backend(d, row);
}

/* cpu goes first, since its answers are what the others are held to. */
static deputy_status visit_all(doctor *d, const inventory *all)
{
    TRY(diagnosis_add_inventory(d->diagnosis, all));
    for (int wants_cpu = 1; wants_cpu >= 0; wants_cpu--)
        for (const inventory_row *row = all->rows; row; row = row->next)
            if ((strcmp(row->spec.name, "cpu") == 0) == wants_cpu && is_wanted(d, row))
                TRY(visit(d, row));
    return diagnosis_save(d->diagnosis, NULL);
}

static deputy_status examine(doctor *d, const char *path)
{
    for (uint32_t i = 0; i < d->asked->backend_count; i++)
        if (strcmp(d->asked->backends[i].kind, "remote") == 0)
            return fail(DEPUTY_INVALID, "the doctor sends nothing anywhere, so it cannot try %s",
                        d->asked->backends[i].name);
    TRY(options_in_force(d->asked, &d->in_force));
    TRY(diagnosis_create(d->asked, path, &d->diagnosis));
    TRY(begin(d, "", "finding the devices"));
    inventory all;
    deputy_status status = inventory_take(d->asked, &all);
    if (status == DEPUTY_OK)
        status = visit_all(d, &all);
    pool_free(&all.pool);
    return status;
}

/* The user's cache is neither read nor written. With no room for another, there is none. */
static void make_cache(doctor *d)
{
    const char *scratch = NULL;
    if (scratch_folder(&scratch) != DEPUTY_OK ||
        !mkdtemp(text_format(d->cache, sizeof d->cache, "%s/doctor-XXXXXX", scratch)))
        d->cache[0] = '\0';
}

deputy_status deputy_doctor(const deputy_options *given, const char *path,
                            deputy_doctor_callback *progress, void *user)
{
    REQUIRE(path);
    deputy_options *isolated = NULL;
    options *asked = NULL;
    TRY(given_copy(given, &isolated));
    deputy_status status = given_set(isolated, "isolation", "process", true);
    if (status == DEPUTY_OK)
        status = options_resolve(isolated, NULL, &asked);
    given_destroy(isolated);
    TRY(status);
    log_set_level(asked->log_level);
    doctor d = {.asked = asked, .progress = progress, .user = user};
    make_cache(&d);
    status = examine(&d, path);
    if (d.cache[0])
        scratch_remove(d.cache);
    diagnosis_destroy(d.diagnosis);
    given_destroy(d.in_force);
    pool_free(&d.pool);
    options_release(asked);
    return status;
}
