/* The first two filters: what a device's capabilities rule out, and what its backend refuses. */
#include "tune/tuning.h"

#include "base/text.h"

#include <stdlib.h>

/* A backend that fails on this many groups, and has answered for none, is broken. */
#define HOPELESS 6

typedef struct inquiry {
    tuning *tuning;
    int target;
    backend *backend;
    int32_t *groups;
    bool has_answered;
    uint32_t failures;
    char failure[300];
} inquiry;

static const char *hardware_objection(const tuning *t, const deputy_capabilities *about,
                                      const group *g, char *text, size_t size)
{
    if (about->memory_bytes && g->weight_bytes + g->activation_bytes > about->memory_bytes)
        return text_format(text, size, "it needs %zu bytes, and the device has %llu",
                           g->weight_bytes + g->activation_bytes,
                           (unsigned long long)about->memory_bytes);
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++) {
        int32_t number = i < g->input_count ? g->inputs[i] : g->outputs[i - g->input_count];
        const deputy_tensor *tensor = &t->gs->graph->tensors[number];
        /* What passes between a group's own nodes, such as a QDQ group's floats, never exists. */
        if (i >= g->input_count && g->own_count > 1 && i + 1 < g->input_count + g->output_count &&
            !t->gs->readers[number])
            continue;
        if (about->types && !(about->types & UINT64_C(1) << tensor->type))
            return text_format(text, size, "the device has no %s", type_name(tensor->type));
        if (about->max_rank && tensor->shape.rank > (int32_t)about->max_rank)
            return text_format(text, size, "rank %d is over the device's limit of %u",
                               tensor->shape.rank, about->max_rank);
        if (about->max_tensor_bytes && tensor->bytes > about->max_tensor_bytes)
            return text_format(text, size,
                               "a tensor of %zu bytes is over the device's limit of %llu",
                               tensor->bytes, (unsigned long long)about->max_tensor_bytes);
    }
    return NULL;
}

static void take_verdicts(inquiry *q, uint32_t first, uint32_t count,
                          const deputy_verdict *const *of_node)
{
    tuning *t = q->tuning;
    char text[300];
    for (uint32_t i = first; i < first + count; i++) {
        const group *g = &t->gs->groups[q->groups[i]];
        for (uint32_t k = 0; k < g->node_count; k++) {
            const deputy_verdict *v = of_node[g->nodes[k]];
            if (v->support == DEPUTY_SUPPORT_YES)
                continue;
            bool partly = v->support == DEPUTY_SUPPORT_PARTLY;
            text_format(text, sizeof text, "%s%s%s", partly ? v->parameter : "",
                        partly && v->parameter[0] ? ": " : "",
                        v->reason[0] ? v->reason : "the backend does not declare it");
            findings_forbid(&t->findings, (uint32_t)q->groups[i], q->target,
                            partly ? PARTLY_SUPPORTED : UNSUPPORTED, text);
            break;
        }
    }
}

static deputy_status ask_once(inquiry *q, uint32_t first, uint32_t count, bool *out_answered)
{
    tuning *t = q->tuning;
    const deputy_graph *view = &t->gs->graph->view;
    graph *slice = NULL;
    TRY(grouping_slice(t->gs, q->groups + first, count, view->outputs, view->output_count, &slice));
    deputy_verdict *verdicts = calloc(slice->view.node_count, sizeof *verdicts);
    const deputy_verdict **of_node = calloc(view->node_count, sizeof *of_node);
    deputy_status status = verdicts && of_node ? DEPUTY_OK : fail_memory();
    if (status == DEPUTY_OK) {
        slice_request request = {slice, t->table->targets[q->target].mode, t->env.threads};
        deputy_status asked =
            backend_accept(q->backend, &request, compile_timeout(&t->env), verdicts);
        *out_answered = asked == DEPUTY_OK;
        if (*out_answered) {
            for (uint32_t n = 0; n < slice->view.node_count; n++)
                of_node[slice->node_origin[n]] = &verdicts[n];
            take_verdicts(q, first, count, of_node);
        } else {
            text_format(q->failure, sizeof q->failure, "asking for support: %s", status_message());
            status = tuning_may_go_on(t);
        }
        if (!*out_answered && status == DEPUTY_OK && !q->has_answered && !q->failures && !first)
            journal_event(t->env.journal, DEPUTY_LOG_WARNING, status_name(asked),
                          name_of(t, q->target), "%s", q->failure);
    }
    free(verdicts);
    free(of_node);
    graph_release(slice);
    return status;
}

/* A query that fails is split, so that only the group that breaks it is lost. */
static deputy_status ask(inquiry *q, uint32_t first, uint32_t count)
{
    bool answered = false;
    bool hopeless = !q->has_answered && q->failures >= HOPELESS;
    if (!hopeless)
        TRY(ask_once(q, first, count, &answered));
    q->has_answered |= answered;
    if (answered)
        return DEPUTY_OK;
    if (count > 1 && !hopeless) {
        TRY(ask(q, first, count / 2));
        return ask(q, first + count / 2, count - count / 2);
    }
    q->failures++;
    for (uint32_t i = first; i < first + count; i++)
        findings_forbid(&q->tuning->findings, (uint32_t)q->groups[i], q->target, COMPILE_FAILED,
                        q->failure);
    return DEPUTY_OK;
}

deputy_status ask_for_support(tuning *t, int target_number)
{
    tuning_progress(t, "asking %s what it supports", name_of(t, target_number));
    inquiry q = {.tuning = t, .target = target_number};
    q.groups = POOL_NEW(&t->pool, int32_t, t->gs->count);
    if (!q.groups)
        return fail_memory();
    TRY(tuning_backend(t, target_number, &q.backend));
    uint32_t count = 0;
    char text[200];
    for (uint32_t g = 0; g < t->gs->count; g++) {
        if (hardware_objection(t, target_capabilities(t->table, target_number), &t->gs->groups[g],
                               text, sizeof text))
            findings_forbid(&t->findings, g, target_number, HARDWARE, text);
        else
            q.groups[count++] = (int32_t)g;
    }
    if (count)
        TRY(ask(&q, 0, count));
    t->findings.columns[target_number].asked = true;
    return DEPUTY_OK;
}
