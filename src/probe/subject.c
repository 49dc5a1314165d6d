#include "probe/subject.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/format.h"
#include "journal/log.h"

#include <stdlib.h>
#include <string.h>

#define COMPILE_NS (120 * SECOND)
#define RUN_NS (30 * SECOND)

static timeout timeout_of(double ms, int64_t otherwise)
{
    return (timeout){.ns = ms < 1e9 ? (int64_t)(ms * MILLISECOND) : otherwise};
}

static deputy_status open_one(const options *o, const subject *s, const backend_spec *spec,
                              backend **out)
{
    backend_settings settings = {
        .spec = spec,
        .formats = 1U << s->format,
        .litert_library = o->litert_library,
        .onnxruntime_library = o->onnxruntime_library,
        .isolated = o->isolation == ISOLATION_PROCESS,
    };
    timeout limit = {.ns = s->compiling.ns > COMPILE_NS ? s->compiling.ns : COMPILE_NS};
    return status_context(backend_open(&settings, limit, out), "%s", spec->name);
}

/* DEPUTY_UNSUPPORTED if the backend does not take the format. Close the subject in any case. */
static deputy_status subject_open(const options *o, deputy_format format, subject *out)
{
    *out = (subject){
        .cpu_spec = {.name = "cpu", .kind = "cpu", .argument = ""},
        .format = format,
        .compiling = timeout_of(o->compile_timeout_ms, COMPILE_NS),
        .running = timeout_of(o->run_timeout_ms, RUN_NS),
        .threads = o->threads > 0 ? o->threads : 1,
    };
    if (!o->backends_named || o->backend_count > 1)
        return fail(DEPUTY_INVALID, "name exactly one backend");
    TRY(options_fill_spec(o, &out->pool, &out->cpu_spec));
    out->spec = o->backend_count ? o->backends[0] : out->cpu_spec;
    TRY(open_one(o, out, &out->spec, &out->backend));
    out->about = backend_capabilities(out->backend);
    if (!(out->about->formats & 1U << format))
        return fail(DEPUTY_UNSUPPORTED, "%s takes no %s model", out->spec.name,
                    format_of(format)->name);
    return open_one(o, out, &out->cpu_spec, &out->cpu);
}

static void subject_close(subject *s)
{
    backend_close(s->backend);
    backend_close(s->cpu);
    pool_free(&s->pool);
}

deputy_status subject_each_format(const options *o, deputy_status (*visit)(void *user, subject *s),
                                  void *user)
{
    char problem[MESSAGE_SIZE] = "";
    deputy_status worst = DEPUTY_UNSUPPORTED;
    bool visited = false;
    for (deputy_format format = DEPUTY_TFLITE; format <= DEPUTY_ONNX; format++) {
        subject s;
        deputy_status opened = subject_open(o, format, &s);
        if (opened != DEPUTY_OK && worst == DEPUTY_UNSUPPORTED) {
            worst = opened;
            text_format(problem, sizeof problem, "%s", status_message());
        }
        deputy_status status = opened == DEPUTY_OK ? visit(user, &s) : DEPUTY_OK;
        visited |= opened == DEPUTY_OK;
        subject_close(&s);
        TRY(status);
    }
    /* A board may well have the engine of only one format. */
    if (!visited || (worst != DEPUTY_UNSUPPORTED && worst != DEPUTY_UNAVAILABLE))
        return fail(worst, "%s", problem);
    if (worst == DEPUTY_UNAVAILABLE)
        log_line(DEPUTY_LOG_WARNING, "one format is left out: %s", problem);
    return DEPUTY_OK;
}

bool subject_has_target(const subject *s, uint32_t mode)
{
    return !(s->about->modes[mode].flags & DEPUTY_MODE_NOISE_FLOOR);
}

char *subject_target_name(const subject *s, uint32_t mode, char out[TARGET_NAME_SIZE])
{
    const char *name = s->about->modes[mode].name;
    return text_format(out, TARGET_NAME_SIZE, "%s%s%s", s->spec.name, name[0] ? "/" : "", name);
}

/* The floats between an ONNX op and its quantisation nodes never exist on a device. */
static bool is_notional(const graph *g, int32_t t)
{
    int32_t producer = g->producer[t];
    if (g->tensors[t].data || (producer != NO_NODE && g->constant[producer]) ||
        (producer != NO_NODE && g->nodes[producer].flags & DEPUTY_NODE_JOINS_CONSUMER))
        return true;
    for (uint32_t n = 0; n < g->view.node_count; n++)
        if (g->nodes[n].flags & DEPUTY_NODE_JOINS_PRODUCER && g->nodes[n].inputs[0] == t)
            return true;
    return false;
}

static bool breaks_limits(const deputy_capabilities *about, const graph *g, deputy_verdict *out)
{
    *out = (deputy_verdict){DEPUTY_SUPPORT_NO, "", ""};
    for (uint32_t i = 0; i < g->view.tensor_count && !out->reason[0]; i++) {
        const deputy_tensor *t = &g->tensors[i];
        if (is_notional(g, (int32_t)i))
            continue;
        if (about->types && !(about->types >> t->type & 1))
            text_format(out->reason, sizeof out->reason, "the device has no %s",
                        type_name(t->type));
        else if (about->max_rank && t->shape.rank > (int32_t)about->max_rank)
            text_format(out->reason, sizeof out->reason, "rank %d is over the device's limit of %u",
                        t->shape.rank, about->max_rank);
        else if (about->max_tensor_bytes && t->bytes > about->max_tensor_bytes)
            text_format(out->reason, sizeof out->reason, "a tensor is over the device's limit");
    }
    return out->reason[0];
}

deputy_status subject_accept(const subject *s, const slice_request *slice, deputy_verdict *out)
{
    if (breaks_limits(s->about, slice->graph, out))
        return DEPUTY_OK;
    uint32_t count = slice->graph->view.node_count;
    deputy_verdict *verdicts = calloc(count, sizeof *verdicts);
    if (!verdicts)
        return fail_memory();
    deputy_status status = backend_accept(s->backend, slice, s->compiling, verdicts);
    out->support = DEPUTY_SUPPORT_YES;
    for (uint32_t n = 0; status == DEPUTY_OK && n < count; n++)
        if (verdicts[n].support < out->support)
            *out = verdicts[n];
    free(verdicts);
    return status;
}
