#include "check/criteria.h"

#include "base/text.h"
#include "check/feedback.h"
#include "format/tflite/loop.h"
#include "format/tflite/ops.h"

#include <stdlib.h>

#define LEAST_STEPS 8

/* A fused recurrent op with int8 weights rounds its state at every step, so the host's own answers
 * carry that noise from call to call. Unrolled on cpu it only rounds differently, and a call of
 * many steps shows what that adds up to. */
static bool is_rounded_at_every_step(const graph *g, int32_t n)
{
    if (n == NO_NODE || g->view.format != DEPUTY_TFLITE || tflite_is_loop(&g->nodes[n]))
        return false;
    const deputy_node *node = &g->nodes[n];
    const deputy_tensor *sequence = node_input(&g->view, node, 0);
    const deputy_tensor *weights = node_input(&g->view, node, 2); /* No such op lacks it. */
    return tflite_has_pure_form(node) && weights && weights->type == DEPUTY_INT8 && sequence &&
           sequence->shape.rank == 3 &&
           tensor_length(sequence, !node_int(node, "time_major", 0)) >= LEAST_STEPS;
}

static deputy_status fill(criteria *c, const criteria_request *request)
{
    TRY(parts_find(request->graph, request->tensors, request->tensor_count, &c->pool, &c->list));
    pool scratch = {0};
    const arithmetic *of = arithmetic_trace(request->graph, request->of_targets, &scratch);
    c->tolerances = of ? POOL_NEW(&c->pool, tolerance, c->list.count) : NULL;
    for (uint32_t i = 0; c->tolerances && i < c->list.count; i++) {
        output_part *p = &c->list.parts[i];
        tolerance_terms terms = request->terms;
        terms.arithmetic = of[p->source];
        /* Whatever moved the part to the output may have rounded it, though not as its neighbours
         * were computed. */
        int32_t mover = request->graph->producer[request->tensors[p->output]];
        arithmetic moved_in = mover != NO_NODE && request->of_targets ? request->of_targets[mover]
                                                                      : ARITHMETIC_FLOAT32;
        if (terms.arithmetic == ARITHMETIC_CALIBRATED || moved_in == ARITHMETIC_CALIBRATED)
            terms.arithmetic = ARITHMETIC_CALIBRATED;
        else if (p->step > 0)
            terms.arithmetic = ARITHMETIC_QUANTIZED;
        else if (terms.arithmetic == ARITHMETIC_FLOAT32 &&
                 (arithmetic_of_type(p->tensor) == ARITHMETIC_NARROW ||
                  moved_in == ARITHMETIC_NARROW))
            terms.arithmetic = ARITHMETIC_NARROW;
        p->is_coarse |= terms.arithmetic == ARITHMETIC_CALIBRATED;
        terms.is_state = p->output < request->graph->view.output_count &&
                         request->state_outputs & feedback_bit(p->output);
        terms.has_own_noise =
            request->is_all_on_cpu && is_rounded_at_every_step(request->graph, mover);
        c->tolerances[i] = tolerance_make(p, terms, (part_evidence){NO_NOISE_FLOOR, 0});
    }
    pool_free(&scratch);
    return c->tolerances ? DEPUTY_OK : fail_memory();
}

deputy_status criteria_create(const criteria_request *request, criteria **out)
{
    *out = calloc(1, sizeof **out);
    deputy_status status = *out ? fill(*out, request) : fail_memory();
    if (status != DEPUTY_OK) {
        criteria_destroy(*out);
        *out = NULL;
    }
    return status;
}

void criteria_destroy(criteria *c)
{
    if (c)
        pool_free(&c->pool);
    free(c);
}

void criteria_set_evidence(criteria *c, uint32_t part_number, part_evidence evidence)
{
    tolerance *t = &c->tolerances[part_number];
    *t = tolerance_make(&c->list.parts[part_number], t->terms, evidence);
}

const char *criteria_label(const criteria *c, uint32_t part_number, char *text, size_t size)
{
    const output_part *p = &c->list.parts[part_number];
    return p->name == p->tensor->name
               ? text_format(text, size, "\"%s\"", p->name)
               : text_format(text, size, "\"%s\" in \"%s\"", p->name, p->tensor->name);
}

void criteria_add_levels(criteria *c, const tensor_level *levels, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (levels[i].has_non_finite)
            return;
    if (!c->envelopes && (c->envelopes = POOL_NEW(&c->pool, envelope, count)))
        for (; c->envelope_count < count; c->envelope_count++)
            c->envelopes[c->envelope_count] = envelope_among(count);
    for (uint32_t i = 0; count == c->envelope_count && i < count; i++)
        envelope_widen(&c->envelopes[i], &levels[i]);
}

void criteria_copy_envelopes(criteria *c, const criteria *from)
{
    size_t bytes = from->envelope_count * sizeof *from->envelopes;
    c->envelopes = bytes ? pool_copy(&c->pool, from->envelopes, bytes) : NULL;
    c->envelope_count = c->envelopes ? from->envelope_count : 0;
}
